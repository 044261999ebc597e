//! One actor for each EC2NodeClass: it resolves the selectors into the status, and cleans up after the class.

mod capacity;
mod profile;
mod resolve;
mod selectors;
mod validation;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{Conditions, Finding, NodeClass};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::names;
use futures::TryFutureExt;
use jiff::Timestamp;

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
use crate::settings::{LiveSettings, LogLevel, NodeClassSettings};

/// What need not be done with each refresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    Images,
    Subnets,
    Profile,
    DryRun,
}

type Chores = BTreeSet<Chore>;

impl Chore {
    const ALL: [Self; 4] = [Self::Images, Self::Subnets, Self::Profile, Self::DryRun];

    fn interval(self, settings: &NodeClassSettings) -> Duration {
        match self {
            Self::Images => settings.ami_refresh_interval,
            Self::Subnets => settings.subnet_refresh_interval,
            Self::Profile => settings.profile_interval,
            Self::DryRun => settings.dry_run_interval,
        }
    }
}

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
    /// When each was last done for the present version.
    done: BTreeMap<Chore, Timestamp>,
    /// The version of the class that was last worked on, and when that is due again.
    last: Option<(Version, Timestamp)>,
}

/// A class's uid and generation, and since when this replica leads.
type Version = (Option<String>, Option<i64>, Option<Timestamp>);

impl NodeClassActor {
    pub fn new(handles: Rc<Handles>, name: Symbol) -> Self {
        Self { handles, name, is_busy: false, retry: Backoff::default(), done: BTreeMap::new(), last: None }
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
        let version = (class.metadata.uid.clone(), class.metadata.generation, handles.leadership.since());
        if self.is_busy {
            return;
        }
        if let Some((_, due)) = self.last.as_ref().filter(|(last, due)| *last == version && *due > handles.clock.now())
        {
            return ctx.wake_in(handles.clock.until(*due));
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
        if self.last.as_ref().is_none_or(|(last, _)| *last != version) {
            self.done.clear();
        }
        let is_due = |chore: &Chore| {
            self.done
                .get(chore)
                .is_none_or(|at| handles.clock.since(*at) >= chore.interval(&handles.settings.get().node_class))
        };
        let due = Chore::ALL.into_iter().filter(is_due).collect();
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
                    actor.done.extend(done.into_iter().map(|chore| (chore, actor.handles.clock.now())));
                    let settings = &actor.handles.settings.get().node_class;
                    if is_in_use && looks_ready && is_leading {
                        settings.retry.first
                    } else {
                        settings.refresh_interval
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "node class is not settled; trying again");
                    actor.retry.next_delay(actor.handles.settings.get().node_class.retry)
                }
            };
            (actor.is_busy, actor.last) = (false, Some((version, actor.handles.clock.after(wait))));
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
