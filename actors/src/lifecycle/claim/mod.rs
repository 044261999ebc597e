//! One actor for each NodeClaim. It asks [`step::next`] what to do, does that, and asks again.

mod act;
mod drain;
pub mod evictions;
mod launch;
mod retire;
mod step;
mod telemetry;
#[cfg(test)]
mod tests;
mod upkeep;

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Pod, Snapshot};
use fleetwright_engine::names;
use imbl::OrdMap;
use jiff::Timestamp;
use tokio::sync::{Mutex, Notify};

use self::act::Task;
use self::evictions::{Evicting, Evictions};
use self::step::{Facts, Memory, Next, Step};
use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::clients::{Computations, Events, Kube, is_newer};
use crate::lifecycle::launcher::LauncherMessage;
use crate::ports::{Clock, StepError, Tracer};
use crate::protocol::{
    ClassOfferings, ClusterView, InstancesClient, Leadership, Ownership, Planning, Reporter, Retirements, SettingsView,
};
use crate::runtime::{Backoff, Behavior, Ctx, EntryPublisher, LogLevelIn, Mailbox, Subscriber};
use crate::settings::{Retry, Settings};

/// A wait that has lasted this long is told in an Event.
const SILENT_WAIT: Duration = Duration::from_secs(30);

pub struct Handles {
    pub kube: Kube,
    pub aws: Aws,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub cluster_info: ClusterInfo,
    pub market: Subscriber<Option<Arc<Market>>>,
    pub planning: Planning,
    pub leadership: Leadership,
    pub ownership: Subscriber<Ownership>,
    pub instances: InstancesClient,
    pub reporter: Reporter,
    pub retirements: Retirements,
    pub compute: Computations,
    pub events: Events,
    pub tracer: Arc<dyn Tracer>,
    pub launcher: Mailbox<LauncherMessage>,
    /// Held by the drain that is looking for room. Hundreds at once would each hold a layout of the cluster.
    pub room_search: Rc<Mutex<()>>,
    pub evicting: EntryPublisher<Evicting>,
    pub all_evicting: Subscriber<OrdMap<Symbol, Evicting>>,
}

pub struct ClaimActor {
    handles: Rc<Handles>,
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

impl ClaimActor {
    pub fn new(handles: Rc<Handles>, name: Symbol) -> Self {
        let memory = Some(Memory::new(handles.clock.now()));
        Self {
            handles,
            name,
            claim: None,
            memory,
            news: Arc::default(),
            retry: Backoff::default(),
            not_before: Timestamp::MIN,
            failing_since: None,
        }
    }
}

impl Behavior for ClaimActor {
    const KIND: &'static str = "claim";
    const LOG_LEVEL: LogLevelIn = |settings| settings.claim.log_level;
    type Message = Infallible;

    fn own_settings(&self) -> Option<Arc<Settings>> {
        Some(self.handles.settings.of_pool(self.claim.as_ref().and_then(|claim| claim.pool.as_ref())))
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, snapshot) = (self.handles.clone(), self.handles.view.snapshot());
        let Some(claim) = self.refresh(&snapshot) else { return ctx.finish() };
        if handles.clock.now() < self.not_before {
            return ctx.wake_at(self.not_before);
        }
        let Some(mut memory) = self.memory.take_if(|memory| !memory.is_gone) else { return self.news.notify_one() };
        let node = snapshot.node_of(&claim).cloned();
        let bound_pods = node.as_ref().and_then(|node| snapshot.bound_pods(&node.name)).cloned().unwrap_or_default();
        let is_orphan = !claim.bought_for.0.is_empty()
            && claim.pool.as_ref().is_some_and(|pool| !snapshot.pools.contains_key(pool));
        let present = snapshot.classes.get(&Symbol::from(claim.class_name()));
        let is_present = |own: &Arc<ClassOfferings>| present.is_some_and(|class| Arc::ptr_eq(class, &own.class));
        let class = handles.planning.offerings.of_claim(&claim).filter(is_present);
        let settings = handles.settings.of_pool(claim.pool.as_ref());
        let evictions = match claim.is_deleting() {
            true => Evictions {
                by_claim: handles.all_evicting.get(),
                shards_served: handles.ownership.read(Ownership::shards_served),
            },
            false => Evictions::default(),
        };
        let term = claim.object.annotation(names::LEADER_TERM).and_then(|term| term.parse::<i32>().ok());
        let leader_term = handles.ownership.read(|ownership| ownership.leader_term);
        let facts = Facts {
            is_view_stale: handles.view.is_stale(),
            is_from_former_leader: term.zip(leader_term).is_some_and(|(own, present)| own < present),
            launches_wait_until: handles.aws.launches_wait_until(handles.clock.now()),
            extra_launch_time: handles.aws.extra_launch_time(),
            settings,
            claim,
            node,
            bound_pods,
            is_orphan,
            class,
            evictions,
            snapshot,
            now: handles.clock.now(),
        };
        ctx.wake_at(telemetry::trace_binding(&handles, &facts, &mut memory));
        let next = step::next(&facts, &mut memory);
        if let Next::Do(Step::Evict(pods)) = &next {
            // At once, so that no other drain counts on these pods.
            let evicted = pods.iter().filter(|pod| pod.occupies()).map(|pod| pod.uid.clone());
            handles.evicting.update(|uids| uids.extend(evicted));
        }
        match next {
            Next::Wait(until) => {
                self.memory = Some(memory);
                ctx.wake_at(until);
            }
            Next::FindRoom(pods) => self.resume_after(facts.claim, ctx, async move {
                memory.drain.room = Some(find_room(&handles, pods).await);
                memory
            }),
            Next::FindTurn => self.resume_after(facts.claim.clone(), ctx, async move {
                let Facts { snapshot, claim, settings, now, .. } = facts;
                let rank = move || snapshot.must_give_way(&claim, settings.disruption.max_forced, now);
                memory.drain.must_give_way = Some(handles.compute.run(rank).await);
                memory
            }),
            Next::Do(step) => self.start(step, facts, memory, ctx),
        }
    }
}

async fn find_room(handles: &Handles, pods: Vec<Arc<Pod>>) -> drain::Room {
    let _turn = handles.room_search.lock().await;
    let snapshot = handles.view.snapshot();
    let context = handles.planning.placement_context(&snapshot);
    handles.compute.run(move || drain::Room::find(pods, &snapshot, context)).await
}

impl ClaimActor {
    /// Lends the memory to a computation over the whole cluster, and then goes on.
    fn resume_after(&self, claim: Arc<Claim>, ctx: &mut Ctx<'_, Self>, work: impl Future<Output = Memory> + 'static) {
        ctx.perform(work, move |actor, memory, ctx| {
            if actor.is_still_for(&claim) {
                actor.memory = Some(memory);
            }
            actor.wake(ctx);
        });
    }

    /// Another claim may have taken the name meanwhile.
    fn is_still_for(&self, claim: &Claim) -> bool {
        self.claim.as_ref().is_some_and(|held| held.object.metadata.uid == claim.object.metadata.uid)
    }

    fn start(&mut self, step: Step, facts: Facts, memory: Memory, ctx: &mut Ctx<'_, Self>) {
        self.news = Arc::default();
        let claim = facts.claim.clone();
        let task = Task { handles: self.handles.clone(), claim, memory, facts, news: self.news.clone() };
        ctx.perform(task.run(step), |actor, (mut task, result), ctx| {
            match result {
                Ok(()) => {
                    actor.retry.reset();
                    actor.failing_since = None;
                }
                Err(error) => actor.back_off(&mut task, &error),
            }
            if actor.is_still_for(&task.claim) {
                (actor.claim, actor.memory) = (Some(task.claim), Some(task.memory));
            }
            actor.wake(ctx);
        });
    }

    fn back_off(&mut self, task: &mut Task, error: &StepError) {
        let clock = self.handles.clock;
        let waited = clock.since(*self.failing_since.get_or_insert(clock.now()));
        if matches!(error, StepError::NotYet(_)) && waited >= SILENT_WAIT {
            task.warn("Waiting", format!("The claim cannot go on: {error}"));
        }
        tracing::debug!(%error, "step failed; trying again");
        self.not_before = clock.after(self.retry.next_delay(Retry::USUAL));
        if matches!(error, StepError::Cluster(error) if error.is_transient()) && task.claim.provider_id().is_none() {
            // The launch timeout is for EC2's silence. The instance may be up and in use by the outage's end.
            task.memory.since = self.not_before;
        }
    }

    fn refresh(&mut self, snapshot: &Snapshot) -> Option<Arc<Claim>> {
        let seen = snapshot.claims().get(&self.name)?;
        match &self.claim {
            // Another claim has taken the name.
            Some(held) if held.object.metadata.uid != seen.object.metadata.uid => {
                self.memory = Some(Memory::new(self.handles.clock.now()));
            }
            // At equal versions the index's copy serves, so that there is only one.
            Some(held) if is_newer(&held.object, &seen.object) => return Some(held.clone()),
            _ => {}
        }
        Some(self.claim.insert(seen.clone()).clone())
    }
}
