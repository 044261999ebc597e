//! One actor for each EC2NodeClass: it resolves the selectors into the status, and cleans up after the class.

mod capacity;
mod profile;
mod resolve;
mod selectors;
mod validation;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{ConditionStatus, Conditions, Finding, NodeClass};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::names;
use futures::TryFutureExt;
use jiff::Timestamp;

pub use self::capacity::Capacity;
use crate::env::Env;
use crate::kube::{ignore_not_found, set_finalizer};
use crate::ports::cloud::CloudError;
use crate::ports::cluster::{ClusterError, Part};
use crate::registry::PerObject;
use crate::runtime::{Backoff, Behavior, Ctx};
use crate::settings::{LogLevel, NodeClassSettings};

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Its present spec has not been looked at yet.
    Unresolved,
    NotReady(String),
}

pub fn readiness(class: &NodeClass) -> Readiness {
    let ready = class.status.conditions.get(Conditions::READY);
    match ready.filter(|ready| ready.observed_generation == class.metadata.generation) {
        _ if class.is_deleting() => Readiness::NotReady("it is being deleted".to_owned()),
        None => Readiness::Unresolved,
        Some(ready) if ready.status == ConditionStatus::True => Readiness::Ready,
        Some(ready) => Readiness::NotReady(ready.message.clone()),
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

pub struct NodeClassActor {
    env: Arc<Env>,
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

impl PerObject for NodeClassActor {
    fn new(env: Arc<Env>, name: Symbol) -> Self {
        Self { env, name, is_busy: false, retry: Backoff::default(), done: BTreeMap::new(), last: None }
    }
}

impl Behavior for NodeClassActor {
    const KIND: &'static str = "node-class";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().node_class.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, snapshot) = (self.env.clone(), self.env.snapshot_with_planned());
        let Some(class) = snapshot.classes.get(&self.name).cloned() else {
            env.capacities.remove(&self.name);
            return env.actors.classes.leave(&self.name, ctx);
        };
        let version = (class.metadata.uid.clone(), class.metadata.generation, env.leading_since());
        if self.is_busy {
            return;
        }
        if let Some((_, due)) = self.last.as_ref().filter(|(last, due)| *last == version && *due > env.now()) {
            return ctx.wake_in(env.clock.until(*due));
        }
        let leadership = env.leadership();
        let is_in_use =
            class.is_deleting() && snapshot.claims().values().any(|claim| claim.class_name() == class.name());
        let looks_ready = class.status.conditions.is_true(Conditions::READY);
        if leadership.is_some() && is_in_use && !looks_ready {
            return env.note(&*class, "WaitingOnNodeClaimTermination", "The class stays until its NodeClaims are gone");
        }
        self.is_busy = true;
        let is_leading = leadership.is_some();
        if self.last.as_ref().is_none_or(|(last, _)| *last != version) {
            self.done.clear();
        }
        let is_due = |chore: &Chore| {
            self.done.get(chore).is_none_or(|at| env.clock.since(*at) >= chore.interval(&env.settings().node_class))
        };
        let due = Chore::ALL.into_iter().filter(is_due).collect();
        let work = async move {
            let done = match leadership {
                None => return resolve::follow(&env, &class, due).await,
                Some(lease_guard) if is_in_use => {
                    lease_guard.during(mark_deleting(&env, &class).map_ok(|()| Chores::new())).await
                }
                Some(lease_guard) if class.is_deleting() => {
                    lease_guard.during(clean_up(&env, &class).map_ok(|()| Chores::new())).await
                }
                Some(lease_guard) => lease_guard.during(resolve::resolve(&env, &class, due)).await,
            };
            done.unwrap_or(Ok(Chores::new()))
        };
        ctx.perform(work, move |actor, result, ctx| {
            let wait = match result {
                Ok(done) => {
                    actor.retry.reset();
                    actor.done.extend(done.into_iter().map(|chore| (chore, actor.env.now())));
                    let settings = &actor.env.settings().node_class;
                    if is_in_use && looks_ready && is_leading {
                        settings.retry.first
                    } else {
                        settings.refresh_interval
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "node class is not settled; trying again");
                    actor.retry.next_delay(actor.env.settings().node_class.retry)
                }
            };
            (actor.is_busy, actor.last) = (false, Some((version, actor.env.clock.after(wait))));
            actor.wake(ctx);
        });
    }
}

async fn mark_deleting(env: &Env, class: &NodeClass) -> Result<(), Error> {
    let finding = Finding::fails(Conditions::READY, "Deleting", "it is being deleted, once its NodeClaims are gone");
    let mark = |class: &mut NodeClass| class.status.conditions.set(finding, class.metadata.generation, env.now());
    Ok(ignore_not_found(env.kube.update(class, Part::Status, mark).await.map(drop))?)
}

async fn clean_up(env: &Env, class: &NodeClass) -> Result<(), Error> {
    env.delete_templates(&env.list_templates(class.name()).await?).await?;
    profile::delete_all(env, class).await?;
    let release =
        |class: &mut NodeClass| set_finalizer(&mut class.metadata.finalizers, names::NODE_CLASS_FINALIZER, false);
    Ok(ignore_not_found(env.kube.update(class, Part::Main, release).await.map(drop))?)
}
