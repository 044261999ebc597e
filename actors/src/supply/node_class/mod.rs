//! One actor for each EC2NodeClass: it resolves the selectors into the status, and cleans up after the class.

mod capacity;
mod profile;
mod resolve;
mod schedule;
mod selectors;
mod validation;

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use fleetwright_engine::api::{Conditions, Finding, NodeClass};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::names;
use futures::TryFutureExt;

use self::schedule::{Chores, Schedule, Version};
use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::clients::events::Events;
use crate::clients::kube::{Kube, ignore_not_found, set_finalizer};
use crate::clients::launch_templates::LaunchTemplates;
use crate::ports::Clock;
use crate::ports::cloud::CloudError;
use crate::ports::cluster::{ClusterError, Part};
use crate::protocol::changes::Changes;
use crate::protocol::cluster_view::ClusterView;
use crate::protocol::instances::InstancesClient;
use crate::protocol::leadership::Leadership;
use crate::protocol::node_class::ClassDetails;
use crate::protocol::retirement::Retirements;
use crate::runtime::{Backoff, Behavior, Ctx, EntryPublisher, Subscriber};
use crate::settings::{LiveSettings, LogLevel, Retry};

/// After a class could not be resolved.
const RETRY: Retry = Retry::USUAL;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

pub struct Handles {
    pub kube: Kube,
    pub aws: Aws,
    pub clock: Clock,
    pub settings: LiveSettings,
    pub view: ClusterView,
    pub events: Events,
    pub cluster_info: ClusterInfo,
    pub templates: LaunchTemplates,
    pub instances: InstancesClient,
    pub retirements: Retirements,
    pub market: Subscriber<Option<Arc<Market>>>,
    pub leadership: Leadership,
    pub changes: Changes,
    pub details: EntryPublisher<ClassDetails>,
}

pub struct NodeClassActor {
    handles: Rc<Handles>,
    name: Symbol,
    is_busy: bool,
    retry: Backoff,
    schedule: Schedule,
}

impl NodeClassActor {
    pub fn new(handles: Rc<Handles>, name: Symbol) -> Self {
        Self { handles, name, is_busy: false, retry: Backoff::default(), schedule: Schedule::default() }
    }
}

impl Behavior for NodeClassActor {
    const KIND: &'static str = "node-class";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.settings.get().node_class.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, snapshot) =
            (self.handles.clone(), self.handles.leadership.with_planned(self.handles.view.snapshot()));
        let Some(class) = snapshot.classes.get(&self.name).cloned() else {
            handles.details.clear();
            return ctx.finish();
        };
        let version = Version {
            uid: class.metadata.uid.clone(),
            generation: class.metadata.generation,
            leading_since: handles.leadership.since(),
        };
        if self.is_busy {
            return;
        }
        if let Some(due) = self.schedule.next_refresh(&version).filter(|due| handles.clock.now() < *due) {
            return ctx.wake_in(handles.clock.until(due));
        }
        let leadership = handles.leadership.lease_guard();
        let is_in_use =
            class.is_deleting() && snapshot.claims().values().any(|claim| claim.class_name() == class.name());
        let looks_ready = class.status.conditions.is_true(Conditions::READY);
        if leadership.is_some() && is_in_use && !looks_ready {
            return handles.events.note(
                &*class,
                "WaitingOnNodeClaimTermination",
                "The class stays until its NodeClaims are gone",
            );
        }
        self.is_busy = true;
        let is_leading = leadership.is_some();
        let due = self.schedule.begin(version, &handles.settings.get().node_class, handles.clock.now());
        let work = async move {
            let done = match leadership {
                None => return resolve::follow(&handles, &class, due).await,
                Some(lease_guard) if is_in_use => {
                    lease_guard.during(mark_deleting(&handles, &class).map_ok(|()| Chores::new())).await
                }
                Some(lease_guard) if class.is_deleting() => {
                    lease_guard.during(clean_up(&handles, &class).map_ok(|()| Chores::new())).await
                }
                Some(lease_guard) => lease_guard.during(resolve::resolve(&handles, &class, due)).await,
            };
            done.unwrap_or(Ok(Chores::new()))
        };
        ctx.perform(work, move |actor, result, ctx| {
            let wait = match result {
                Ok(done) => {
                    actor.retry.reset();
                    actor.schedule.note_done(done, actor.handles.clock.now());
                    let settings = &actor.handles.settings.get().node_class;
                    if is_in_use && looks_ready && is_leading { RETRY.first } else { settings.refresh_interval }
                }
                Err(error) => {
                    tracing::warn!(%error, "node class is not settled; trying again");
                    actor.retry.next_delay(RETRY)
                }
            };
            actor.is_busy = false;
            actor.schedule.refresh_at(actor.handles.clock.after(wait));
            actor.wake(ctx);
        });
    }
}

async fn mark_deleting(handles: &Handles, class: &NodeClass) -> Result<(), Error> {
    let finding = Finding::fails(Conditions::READY, "Deleting", "it is being deleted, once its NodeClaims are gone");
    let mark =
        |class: &mut NodeClass| class.status.conditions.set(finding, class.metadata.generation, handles.clock.now());
    Ok(ignore_not_found(handles.kube.update(class, Part::Status, mark).await.map(drop))?)
}

async fn clean_up(handles: &Handles, class: &NodeClass) -> Result<(), Error> {
    handles.templates.delete(&handles.templates.list(class.name()).await?).await?;
    profile::delete_all(handles, class).await?;
    let release =
        |class: &mut NodeClass| set_finalizer(&mut class.metadata.finalizers, names::NODE_CLASS_FINALIZER, false);
    Ok(ignore_not_found(handles.kube.update(class, Part::Main, release).await.map(drop))?)
}
