//! One actor for each NodeClaim. It asks [`step::next`] what to do, does that, and asks again.

mod act;
mod drain;
mod launch;
mod retire;
mod step;
mod telemetry;
mod upkeep;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Snapshot};
use fleetwright_engine::names;
use jiff::Timestamp;
use tokio::sync::Notify;

use self::act::{StepError, Task};
use self::step::{Facts, Memory, Next, Step};
use crate::env::Env;
use crate::kube::is_newer;
use crate::registry::PerObject;
use crate::runtime::{Backoff, Behavior, Ctx, LeaseGuard};
use crate::settings::LogLevel;

/// A wait that has lasted this long is told in an Event.
const SILENT_WAIT: Duration = Duration::from_secs(30);

pub struct ClaimActor {
    env: Arc<Env>,
    name: Symbol,
    /// The latest version known: from the index, or from this actor's own writes, which the index sees later.
    claim: Option<Arc<Claim>>,
    /// Lent to the step that is running, if one is.
    memory: Option<Memory>,
    /// Tells that step of a wake.
    news: Arc<Notify>,
    retry: Backoff,
    not_before: Timestamp,
    /// Since when no step has succeeded.
    failing_since: Option<Timestamp>,
}

impl PerObject for ClaimActor {
    fn new(env: Arc<Env>, name: Symbol) -> Self {
        let memory = Some(Memory::new(env.now()));
        Self {
            env,
            name,
            claim: None,
            memory,
            news: Arc::default(),
            retry: Backoff::default(),
            not_before: Timestamp::MIN,
            failing_since: None,
        }
    }

    fn lease_guard(env: &Env, name: &Symbol) -> Option<LeaseGuard> {
        env.lease_guard_for(name)
    }
}

impl Behavior for ClaimActor {
    const KIND: &'static str = "claim";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings_of(self.claim.as_ref().and_then(|claim| claim.pool.as_ref())).claim.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, snapshot) = (self.env.clone(), self.env.snapshot());
        let Some(claim) = self.refresh(&snapshot) else { return env.actors.claims.leave(&self.name, ctx) };
        if env.now() < self.not_before {
            return ctx.wake_in(env.clock.until(self.not_before));
        }
        let Some(mut memory) = self.memory.take_if(|memory| !memory.is_gone) else { return self.news.notify_one() };
        let node = snapshot.node_of(&claim).cloned();
        let bound_pods = node.as_ref().and_then(|node| snapshot.bound_pods(&node.name)).cloned().unwrap_or_default();
        let is_orphan = !claim.bought_for.0.is_empty()
            && claim.pool.as_ref().is_some_and(|pool| !snapshot.pools.contains_key(pool));
        let class = env.offerings_for(&claim).filter(|class_offerings| {
            snapshot
                .classes
                .get(&Symbol::from(claim.class_name()))
                .is_some_and(|class| Arc::ptr_eq(class, &class_offerings.class))
        });
        let settings = env.settings_of(claim.pool.as_ref());
        let evicting = env.evicting.get().union(evicted_elsewhere(&env, &claim, &snapshot));
        let room = claim.plan_lapses_at().filter(|time| *time <= env.now()).map(|_| env.placement_context(&snapshot));
        let term = claim.object.annotation(names::LEADER_TERM).and_then(|term| term.parse::<i32>().ok());
        let facts = Facts {
            is_view_stale: env.is_view_stale(),
            is_from_former_leader: term.zip(env.leader_term()).is_some_and(|(own, present)| own < present),
            launches_wait_until: env.aws.launches_wait_until(env.now()),
            room,
            settings,
            claim,
            node,
            bound_pods,
            is_orphan,
            class,
            evicting,
            snapshot,
            now: env.now(),
        };
        telemetry::trace_binding(&env, &facts, &mut memory).inspect(|due| ctx.wake_in(env.clock.until(*due)));
        let next = step::next(&facts, &mut memory);
        if let Next::Do(Step::Evict(pods)) = &next {
            // At once, so that no other drain counts on these pods.
            env.evicting
                .change(|uids| uids.extend(pods.iter().filter(|pod| pod.occupies()).map(|pod| pod.uid.clone())));
        }
        match next {
            Next::Wait(until) => {
                self.memory = Some(memory);
                until.into_iter().for_each(|until| ctx.wake_in(env.clock.until(until)));
            }
            Next::Do(step) => self.start(Task::new(env, facts, memory), step, ctx),
        }
    }
}

/// The uids of the pods that other replicas may be evicting unseen. Of two drains that would each count on the other's
/// pod, the one whose claim sorts later gives way.
fn evicted_elsewhere(env: &Env, claim: &Claim, snapshot: &Snapshot) -> imbl::HashSet<String> {
    if !claim.is_deleting() || !claim.drains_gently() || env.serves_all_shards() {
        return imbl::HashSet::new();
    }
    let earlier = snapshot.claims().range(..claim.name.clone()).map(|(_, other)| other);
    let foreign = earlier.filter(|other| other.is_retiring() && env.lease_guard_for(&other.name).is_none());
    let pods = foreign.filter_map(|other| snapshot.node_of(other)).flat_map(|node| snapshot.pods_on(&node.name));
    pods.map(|pod| pod.uid.clone()).collect()
}

impl ClaimActor {
    fn start(&mut self, task: Task, step: Step, ctx: &mut Ctx<'_, Self>) {
        self.news = task.news.clone();
        ctx.perform(task.run(step), |actor, (mut task, result), ctx| {
            match result {
                Ok(()) => {
                    actor.retry.reset();
                    actor.failing_since = None;
                }
                Err(error) => {
                    let waited = actor.env.clock.since(*actor.failing_since.get_or_insert(actor.env.now()));
                    if matches!(error, StepError::NotYet(_)) && waited >= SILENT_WAIT {
                        actor.env.warn(&task.claim.object, "Waiting", format!("The claim cannot go on: {error}"));
                    }
                    tracing::debug!(%error, "step failed; trying again");
                    actor.not_before = actor.env.clock.after(actor.retry.next_delay(task.facts.settings.claim.retry));
                    let is_outage = matches!(
                        error,
                        StepError::Cluster(ref error) if error.is_transient()
                    );
                    if is_outage && task.claim.provider_id().is_none() {
                        // The launch timeout is for EC2's silence. The instance may be up and in use by the outage's end.
                        task.memory.since = actor.not_before;
                    }
                }
            }
            if actor.claim.as_ref().is_some_and(|held| held.object.metadata.uid == task.claim.object.metadata.uid) {
                (actor.claim, actor.memory) = (Some(task.claim), Some(task.memory));
            }
            actor.wake(ctx);
        });
    }

    fn refresh(&mut self, snapshot: &Snapshot) -> Option<Arc<Claim>> {
        let seen = snapshot.claims().get(&self.name)?;
        match &self.claim {
            // Another claim has taken the name.
            Some(held) if held.object.metadata.uid != seen.object.metadata.uid => {
                self.memory = Some(Memory::new(self.env.now()));
            }
            // At equal versions the index's copy serves, so that there is only one.
            Some(held) if is_newer(&held.object, &seen.object) => return Some(held.clone()),
            _ => {}
        }
        Some(self.claim.insert(seen.clone()).clone())
    }
}
