//! Which pods to evict from a node next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::duration;
use fleetwright_engine::model::{Blocker, Pod, Role, Snapshot};
use fleetwright_engine::schedule::{Batch, PlacementContext};
use jiff::Timestamp;

use super::step::{BINDING_LANDS_WITHIN, Facts};
use crate::runtime::Backoff;
use crate::settings::Retry;

/// A budget that is closed for less than this is waiting for the last evicted pod's successor.
const FIRST_ASK_AFTER: Duration = Duration::from_secs(10);
/// A volume that takes longer to detach is said to block the drain.
const USUAL_DETACH: Duration = Duration::from_secs(60);
/// For each pod that a drain has evicted, it evicts so many that have come back.
const RETURNS: usize = 3;
/// In a drain by choice, how long larger pods have to take their places before smaller ones follow.
const HEAD_START: Duration = Duration::from_millis(500);
/// How often a drain that can wait looks for room for a pod that has none.
const ROOM_POLL: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
enum Attempt {
    /// The index will soon show the pod as terminating.
    Accepted,
    /// It has been deleted with what time was left.
    Forced,
    Refused {
        reason: String,
        retry_at: Timestamp,
        backoff: Backoff,
    },
    /// Since then it has been kept for being its workload's last Ready pod.
    Kept(Timestamp),
}

#[derive(Clone, Debug, Default)]
pub struct Drain {
    /// By pod uid.
    attempts: BTreeMap<String, Attempt>,
    /// The size of the pods last evicted, and when smaller ones may follow.
    head_start: Option<(u32, Timestamp)>,
    waits_for_volumes_since: Option<Timestamp>,
    evictions_before_returns: Option<usize>,
    waits_for_binding_since: Option<Timestamp>,
    /// When the pod that was being bound will have landed.
    binding_lands_by: Option<Timestamp>,
    /// By the uid of a pod that a budget holds, when its eviction is next asked for all the same.
    asks: BTreeMap<String, Timestamp>,
    /// By pod uid, since when it has had no place to go.
    without_room: BTreeMap<String, Timestamp>,
    /// The answer to [`Progress::FindRoom`]. It serves for one look.
    pub room: Option<Room>,
    /// The answer to [`Progress::FindTurn`]. It too serves for one look.
    pub must_give_way: Option<bool>,
}

/// Whether some pods would find a place on the nodes that are up.
#[derive(Clone, Debug)]
pub struct Room {
    pods: Vec<Arc<Pod>>,
    stranded: Vec<Arc<Pod>>,
}

impl Room {
    pub fn find(pods: Vec<Arc<Pod>>, snapshot: &Snapshot, context: PlacementContext) -> Self {
        let booting = snapshot.claims().values().filter(|claim| !claim.is(NodeClaimStatus::INITIALIZED));
        let context = PlacementContext { closed: booting.map(|claim| claim.name.clone()).collect(), ..context };
        Self { stranded: Batch::simulate_kube_scheduler(snapshot, &pods, &context), pods }
    }

    fn is_for(&self, pods: &[Arc<Pod>]) -> bool {
        self.pods.iter().map(|pod| &pod.uid).eq(pods.iter().map(|pod| &pod.uid))
    }
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    Evict(Vec<Arc<Pod>>),
    /// The deadline leaves these no more than their grace period.
    Force(Vec<Arc<Pod>>),
    /// These are due, and may go only if they have a place.
    FindRoom(Vec<Arc<Pod>>),
    /// Pods are due, and may go only if few enough of the pool's other nodes are being forced out.
    FindTurn,
    Waiting {
        until: Option<Timestamp>,
        blocker: Option<String>,
    },
    Done,
}

impl Facts {
    /// Whether the drain must see the pod go. Waiting for each that has come back to stop would never end, so such a pod
    /// is evicted last if it has turned Ready, which keeps its budget, and the instance ends at once.
    pub fn must_leave(&self, pod: &Pod) -> bool {
        let serves = pod.deleted_by.is_none() && (pod.is_ready || pod.is_protected(self.now));
        pod.is_drainable() && !self.is_stuck(pod) && (serves || !self.claim.has_got_back(pod))
    }

    /// One that long outlives its grace has a kubelet that will never confirm its end.
    pub fn is_stuck(&self, pod: &Pod) -> bool {
        pod.deleted_by.is_some_and(|end| duration::after(end, self.settings.claim.stuck_after) <= self.now)
    }
}

/// What one look at a node's pods finds.
#[derive(Default)]
struct Look {
    due: Vec<Arc<Pod>>,
    /// Those whose eviction is expected to be refused.
    asks: Vec<Arc<Pod>>,
    times: Vec<Timestamp>,
    blocker: Option<String>,
    is_moving: bool,
}

/// Whether the pod can wait for another look, and still have its grace period before the node's deadline.
fn has_time(pod: &Pod, facts: &Facts) -> bool {
    let next_look = duration::after(facts.now, ROOM_POLL);
    facts.claim.forces_at(pod).is_none_or(|time| next_look < time)
}

impl Drain {
    pub fn accepted(&mut self, pod: &Pod) {
        self.attempts.insert(pod.uid.clone(), Attempt::Accepted);
    }

    pub fn forced(&mut self, pod: &Pod) {
        self.attempts.insert(pod.uid.clone(), Attempt::Forced);
    }

    pub fn refused(&mut self, pod: &Pod, reason: String, now: Timestamp, bounds: Retry) {
        let mut backoff = match self.attempts.get(&pod.uid) {
            Some(Attempt::Refused { backoff, .. }) => *backoff,
            _ => Backoff::default(),
        };
        let retry_at = duration::after(now, backoff.next_delay(bounds));
        self.attempts.insert(pod.uid.clone(), Attempt::Refused { reason, retry_at, backoff });
    }

    /// Ordinary pods go first, then critical ones, then those that could come back, then daemons, since each kind may need
    /// the later ones while it stops.
    /// A pod that cannot be evicted holds back only the daemons.
    pub fn progress(&mut self, facts: &Facts) -> Progress {
        let (claim, now) = (&facts.claim, facts.now);
        let (room, must_give_way) = (self.room.take(), self.must_give_way.take());
        if claim.drain_deadline().is_some_and(|deadline| deadline <= now) {
            return Progress::Done;
        }
        let pods: Vec<_> = facts.bound_pods.pods.values().filter(|pod| facts.must_leave(pod)).collect();
        let forced = Vec::from_iter(pods.iter().copied().filter(|pod| self.must_force(pod, facts)).cloned());
        if !forced.is_empty() {
            return Progress::Force(forced);
        }
        let mut look = Look::default();
        look.times.extend(pods.iter().flat_map(|pod| [claim.forces_at(pod), claim.displaces_at(pod)]).flatten());
        look.times.extend(claim.drain_deadline());
        let (returned, others): (Vec<_>, Vec<_>) = pods.iter().copied().partition(|pod| facts.claim.has_got_back(pod));
        let (workloads, daemons): (Vec<_>, Vec<_>) = others.into_iter().partition(|pod| pod.role == Role::Workload);
        if !workloads.is_empty() {
            self.look_at(&workloads, facts, &mut look);
        } else if !self.waits_for_binding(facts, &mut look) && !self.waits_for_volumes(facts, &mut look) {
            match (&daemons[..], &returned[..]) {
                ([], []) => return Progress::Done,
                ([], _) => self.look_at_returned(&returned, facts, &mut look),
                _ => self.look_at(&daemons, facts, &mut look),
            }
        }
        if claim.drains_gently() {
            if claim.is_forced() && !look.due.is_empty() {
                // The search for room may have taken long, so the turn is asked for again after it.
                let Some(must_give_way) = must_give_way else {
                    self.room = room;
                    return Progress::FindTurn;
                };
                if must_give_way {
                    look.due.retain(|pod| !has_time(pod, facts));
                    look.times.push(duration::after(now, ROOM_POLL));
                }
            }
            let returning = Vec::from_iter(look.due.iter().filter(|pod| pod.will_return()).cloned());
            // The move was planned with a place for each of them, and that plan is trusted until it lapses.
            if returning.is_empty() || claim.plan_lapses_at().is_none_or(|time| now < time) {
                look.times.extend(claim.plan_lapses_at());
            } else if let Some(room) = room.filter(|room| room.is_for(&returning)) {
                self.wait_for_room(room.stranded, facts, &mut look);
            } else {
                return Progress::FindRoom(returning);
            }
            self.largest_first(facts, &mut look);
        }
        if !look.due.is_empty() {
            return Progress::Evict(look.due);
        }
        if !look.asks.is_empty() {
            let again = duration::after(now, facts.settings.claim.eviction_retry.longest);
            self.asks.extend(look.asks.iter().map(|pod| (pod.uid.clone(), again)));
            return Progress::Evict(look.asks);
        }
        let until = look.times.into_iter().filter(|time| now < *time && *time < Timestamp::MAX).min();
        Progress::Waiting { until, blocker: if look.is_moving { None } else { look.blocker } }
    }

    /// Whether the node's deadline requires the pod to be deleted now.
    fn must_force(&self, pod: &Pod, facts: &Facts) -> bool {
        let attempt = self.attempts.get(&pod.uid);
        match (attempt, pod.deleted_by) {
            (Some(Attempt::Forced), _) | (Some(Attempt::Accepted), None) => false,
            // Behind a long preStop hook, a pod that stops after the deadline would else never get its SIGTERM.
            (_, Some(end)) => facts.claim.drain_deadline().is_some_and(|due| duration::until(due, end).as_secs() > 1),
            // With a long grace period of its own a pod is due at once, and still gets the chance to go by eviction.
            (_, None) => {
                let is_due = facts.claim.forces_at(pod).is_some_and(|time| time <= facts.now);
                is_due && (attempt.is_some() || facts.snapshot.blocker(pod, facts.now).is_some())
            }
        }
    }

    fn look_at(&mut self, pods: &[&Arc<Pod>], facts: &Facts, look: &mut Look) {
        for turn in [(false, false), (false, true), (true, false), (true, true)] {
            if look.is_moving || !look.due.is_empty() {
                return;
            }
            for &pod in pods.iter().filter(|pod| (pod.tolerates_drain(), pod.critical) == turn) {
                let blocker = facts.snapshot.blocker(pod, facts.now);
                let why = match (pod.deleted_by, self.attempts.get(&pod.uid).cloned(), blocker) {
                    (Some(_), ..) | (_, Some(Attempt::Accepted | Attempt::Forced), _) => {
                        let stuck_after = facts.settings.claim.stuck_after;
                        look.times.extend(pod.deleted_by.map(|deadline| duration::after(deadline, stuck_after)));
                        look.is_moving = true;
                        continue;
                    }
                    (.., Some(blocker)) => {
                        // The index tells when the blocker changes, and the next try is then at once.
                        self.attempts.remove(&pod.uid);
                        look.times.extend(pod.protected_until);
                        if blocker != Blocker::DoNotDisrupt {
                            self.ask_anyway(pod, facts, look);
                        }
                        blocker.to_string()
                    }
                    (_, Some(Attempt::Refused { reason, retry_at, .. }), None) if facts.now < retry_at => {
                        look.times.push(retry_at);
                        reason
                    }
                    _ if self.keeps_as_last(pod, facts, look) => continue,
                    _ => {
                        look.due.push(pod.clone());
                        continue;
                    }
                };
                look.blocker.get_or_insert_with(|| format!("pod {} cannot be evicted: {why}", pod.id));
            }
        }
    }

    /// Under a budget, enough of them may keep coming back for the node never to be free. Evicting them then stops.
    fn look_at_returned(&mut self, pods: &[&Arc<Pod>], facts: &Facts, look: &mut Look) {
        let is_evicted = |attempt: &&Attempt| matches!(attempt, Attempt::Accepted);
        let evictions = self.attempts.values().filter(is_evicted).count();
        let before = *self.evictions_before_returns.get_or_insert(evictions);
        if evictions < (1 + RETURNS) * before.max(1) || !has_time(pods[0], facts) {
            return self.look_at(pods, facts, look);
        }
        look.blocker = Some(format!("pod {} tolerates every taint, and its like keep coming back", pods[0].id));
    }

    /// Admission runs before the budget is checked, and some operators move a pod only when they see that it is to be evicted.
    fn ask_anyway(&mut self, pod: &Arc<Pod>, facts: &Facts, look: &mut Look) {
        let due = *self.asks.entry(pod.uid.clone()).or_insert(duration::after(facts.now, FIRST_ASK_AFTER));
        look.asks.extend((due <= facts.now).then(|| pod.clone()));
        look.times.push(due);
    }

    /// Whether the pod is kept for now, as the last Ready one of a workload that has others.
    fn keeps_as_last(&mut self, pod: &Arc<Pod>, facts: &Facts, look: &mut Look) -> bool {
        let is_service =
            pod.role == Role::Workload && pod.owner.as_ref().is_some_and(|owner| owner.kind.as_str() != "Job");
        if !facts.claim.drains_gently() || !pod.is_ready || !is_service {
            return false;
        }
        let due: BTreeSet<_> = look.due.iter().map(|pod| &pod.uid).collect();
        let mut others = facts.snapshot.siblings(pod).peekable();
        let serves = |other: &Arc<Pod>| {
            other.is_ready
                && other.deleted_by.is_none()
                && !due.contains(&other.uid)
                && !facts.evictions.may_include(other, &facts.claim, &facts.snapshot)
        };
        if others.peek().is_none() || others.any(serves) {
            return false;
        }
        let since = if let Some(Attempt::Kept(since)) = self.attempts.get(&pod.uid) { *since } else { facts.now };
        self.attempts.insert(pod.uid.clone(), Attempt::Kept(since));
        let until = duration::after(since, facts.settings.disruption.last_replica_wait);
        look.times.push(until);
        facts.now < until
    }

    /// Holds the pods that have no place now, while the provisioner buys them one.
    fn wait_for_room(&mut self, stranded: Vec<Arc<Pod>>, facts: &Facts, look: &mut Look) {
        for pod in stranded {
            let since = *self.without_room.entry(pod.uid.clone()).or_insert(facts.now);
            if facts.now < duration::after(since, facts.settings.claim.registration_timeout) && has_time(&pod, facts) {
                look.due.retain(|due| due.uid != pod.uid);
                look.times.push(duration::after(facts.now, ROOM_POLL));
                look.blocker.get_or_insert_with(|| format!("pod {} waits for a node to move to", pod.id));
            }
        }
    }

    /// Keeps only the largest of the pods that are due, and holds them while larger ones have their head start.
    fn largest_first(&mut self, facts: &Facts, look: &mut Look) {
        let Some(largest) = look.due.iter().map(|pod| pod.class.size_rank()).max() else { return };
        match self.head_start.filter(|(size, until)| largest < *size && facts.now < *until) {
            Some((_, until)) => {
                look.due.clear();
                look.times.push(until);
                look.is_moving = true;
            }
            None => {
                look.due.retain(|pod| pod.class.size_rank() == largest);
                self.head_start = Some((largest, duration::after(facts.now, HEAD_START)));
            }
        }
    }

    /// kube-scheduler gives up on a volume after ten minutes, which is the default of `claim.detachTimeout`.
    fn waits_for_binding(&mut self, facts: &Facts, look: &mut Look) -> bool {
        let until = if facts.node.as_ref().is_some_and(|node| facts.snapshot.binding_to(&node.name).is_some()) {
            self.binding_lands_by = None;
            duration::after(*self.waits_for_binding_since.get_or_insert(facts.now), facts.settings.claim.detach_timeout)
        } else if self.waits_for_binding_since.is_some() {
            *self.binding_lands_by.get_or_insert(duration::after(facts.now, BINDING_LANDS_WITHIN))
        } else {
            return false;
        };
        look.times.push(until);
        facts.now < until
    }

    /// The storage driver is a daemon, and a volume that is still attached when its instance ends is slow to come free.
    fn waits_for_volumes(&mut self, facts: &Facts, look: &mut Look) -> bool {
        let Some(node) = &facts.node else { return false };
        let stays =
            |pod: &&Arc<Pod>| pod.role != Role::Workload || !facts.must_leave(pod) || facts.claim.has_got_back(pod);
        let staying = facts.bound_pods.pods.values().filter(stays).map(Arc::as_ref);
        let Some(volume) = facts.snapshot.storage().left_attached(&node.name, staying) else { return false };
        let since = *self.waits_for_volumes_since.get_or_insert(facts.now);
        let slow_from = duration::after(since, USUAL_DETACH);
        let until = duration::after(since, facts.settings.claim.detach_timeout);
        look.times.extend([slow_from, until]);
        if (slow_from..until).contains(&facts.now) {
            look.blocker = Some(format!("PersistentVolume {volume} is still attached"));
        }
        facts.now < until
    }
}
