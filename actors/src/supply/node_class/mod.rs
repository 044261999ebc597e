//! One actor for each EC2NodeClass: it resolves the selectors into the status, and cleans up after the class.

mod capacity;
mod preview;
mod profile;
mod resolve;
mod sample;
mod schedule;
mod selectors;
mod validation;

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{Conditions, Finding, NodeClass};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use jiff::Timestamp;

pub use self::preview::{Preview, Selection};
pub use self::sample::Sample;
use self::schedule::{Chores, Schedule, Version};
use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::clients::{Computations, Events, Kube, LaunchTemplates, ignore_not_found, set_finalizer};
use crate::ports::cloud::CloudError;
use crate::ports::cluster::Part;
use crate::ports::error_codes::Subject;
use crate::ports::{Clock, StepError};
use crate::protocol::{Changes, ClassDetails, ClusterView, InstancesClient, Leadership, Retirements, SettingsView};
use crate::runtime::{Backoff, Behavior, Ctx, EntryPublisher, LogLevelIn, Rounds, Subscriber};
use crate::settings::Retry;

/// How long AWS must go on refusing what has worked for a class, before the class is no longer Ready.
const REFUSED_FOR: Duration = Duration::from_secs(30);
/// While a class waits for IAM to spread its profile.
const PROFILE_POLL: Retry = Retry::new(Duration::from_secs(1), Duration::from_secs(2));

pub(crate) struct Handles {
    pub kube: Kube,
    pub aws: Aws,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub compute: Computations,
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

pub(crate) struct NodeClassActor {
    handles: Rc<Handles>,
    name: Symbol,
    rounds: Rounds,
    retry: Backoff,
    schedule: Schedule,
    /// Since when each refresh has met a refusal that the status does not show yet.
    refused_since: Option<Timestamp>,
}

impl NodeClassActor {
    pub fn new(handles: Rc<Handles>, name: Symbol) -> Self {
        let (rounds, retry, schedule) = Default::default();
        Self { handles, name, rounds, retry, schedule, refused_since: None }
    }
}

impl Behavior for NodeClassActor {
    const KIND: &'static str = "node-class";
    const LOG_LEVEL: LogLevelIn = |settings| settings.node_class.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        let Some(class) = handles.view.class(&self.name) else {
            handles.details.clear();
            return ctx.finish();
        };
        let version = Version {
            uid: class.metadata.uid.clone(),
            generation: class.metadata.generation,
            leading_since: handles.leadership.since(),
        };
        if let Some(due) = self.schedule.next_refresh(&version).filter(|due| handles.clock.now() < *due) {
            return ctx.wake_at(due);
        }
        if !self.rounds.begin() {
            return;
        }
        if !class.is_deleting() {
            return self.refresh(class, version, false, ctx);
        }
        // No pool plans a claim for a class that is being deleted, so one that is found unused stays so.
        let claims = claims_of(&handles, &class, |_| true);
        ctx.perform(claims, |actor, claims, ctx| actor.refresh(class, version, !claims.is_empty(), ctx));
    }
}

impl NodeClassActor {
    /// `is_in_use` is known only of a class that is being deleted.
    fn refresh(&mut self, class: Arc<NodeClass>, version: Version, is_in_use: bool, ctx: &mut Ctx<'_, Self>) {
        let (handles, leadership) = (self.handles.clone(), self.handles.leadership.lease_guard());
        let looks_ready = class.status.conditions.is_true(Conditions::READY);
        let is_leading = leadership.is_some();
        if is_leading && is_in_use && !looks_ready {
            let message = "The class stays until its NodeClaims are gone";
            handles.events.note(&*class, "WaitingOnNodeClaimTermination", message);
            if self.rounds.end() {
                self.wake(ctx);
            }
            return;
        }
        let due = self.schedule.begin(version, &handles.settings.get().node_class, handles.clock.now());
        let believes_refusals = self.refused_since.is_some_and(|since| handles.clock.since(since) >= REFUSED_FOR);
        let work = async move {
            let Some(lease_guard) = leadership else { return resolve::follow(&handles, &class, due).await };
            let lead = async {
                match (is_in_use, class.is_deleting()) {
                    (true, _) => mark_deleting(&handles, &class).await.map(|()| Chores::new()),
                    (false, true) => clean_up(&handles, &class).await.map(|()| Chores::new()),
                    (false, false) => resolve::resolve(&handles, &class, due, believes_refusals).await,
                }
            };
            lease_guard.during(lead).await.unwrap_or(Ok(Chores::new()))
        };
        ctx.perform(work, move |actor, result, ctx| {
            let is_refused =
                matches!(&result, Err(StepError::Cloud(error)) if error.is_lasting() || is_about_profile(error));
            actor.refused_since = is_refused.then(|| actor.refused_since.unwrap_or(actor.handles.clock.now()));
            let wait = match result {
                Ok(done) => {
                    actor.retry.reset();
                    actor.schedule.note_done(done, actor.handles.clock.now());
                    let settings = &actor.handles.settings.get().node_class;
                    if is_in_use && looks_ready && is_leading { Retry::USUAL.first } else { settings.refresh_interval }
                }
                Err(StepError::Cloud(error)) if is_about_profile(&error) => actor.retry.next_delay(PROFILE_POLL),
                Err(error) => {
                    tracing::warn!(%error, "node class is not settled; trying again");
                    actor.retry.next_delay(Retry::USUAL)
                }
            };
            actor.rounds.end();
            actor.schedule.refresh_at(actor.handles.clock.after(wait));
            actor.wake(ctx);
        });
    }
}

fn is_about_profile(error: &CloudError) -> bool {
    error.meaning().subject == Subject::Profile
}

/// Those of the class's claims, the planned ones too, that `is_wanted` picks.
fn claims_of(
    handles: &Handles,
    class: &NodeClass,
    is_wanted: fn(&Claim) -> bool,
) -> impl Future<Output = Vec<Arc<Claim>>> + use<> {
    let (snapshot, class) = (handles.leadership.with_planned(handles.view.snapshot()), class.name().to_owned());
    handles.compute.run(move || {
        snapshot().claims().values().filter(|claim| claim.class_name() == class && is_wanted(claim)).cloned().collect()
    })
}

async fn mark_deleting(handles: &Handles, class: &NodeClass) -> Result<(), StepError> {
    let finding = Finding::fails(Conditions::READY, "Deleting", "it is being deleted, once its NodeClaims are gone");
    let mark =
        |class: &mut NodeClass| class.status.conditions.set(finding, class.metadata.generation, handles.clock.now());
    Ok(ignore_not_found(handles.kube.update(class, Part::Status, mark).await.map(drop))?)
}

async fn clean_up(handles: &Handles, class: &NodeClass) -> Result<(), StepError> {
    handles.templates.delete(&handles.templates.list(class.name()).await?).await?;
    profile::delete_all(handles, class).await?;
    let release =
        |class: &mut NodeClass| set_finalizer(&mut class.metadata.finalizers, names::NODE_CLASS_FINALIZER, false);
    Ok(ignore_not_found(handles.kube.update(class, Part::Main, release).await.map(drop))?)
}
