//! After the first sync, each pending pod gets a decision and each Node its registration, whatever else is stuck.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::model::{ClassKey, NamespacedName};
use jiff::Timestamp;

use super::records::Pod;
use super::{Allowance, Allowances, Check, Step, Verdict, World};
use crate::faults::Fault;

const SLACK: Duration = Duration::from_secs(10);
/// A pod waits through three auctions for a pool that would win it by weight, and is placed in the fourth.
const AUCTIONS_WITH_A_LATE_POOL: u32 = 4;
/// The longest back-off after a failed call.
const RETRY: Duration = Duration::from_secs(30);
/// Decisions are seen as Events, which are written no slower than this.
const EVENTS_A_SECOND: u64 = 50;

#[derive(Default)]
pub struct NoGlobalWait {
    /// The pending pods that have had no decision.
    undecided: BTreeMap<NamespacedName, Timestamp>,
    last_decision: Timestamp,
    /// The most pods that have waited for a decision at once, since none did.
    longest_queue: usize,
    /// When more pods last waited than the queue of Events holds.
    flooded_at: Timestamp,
    /// By pod class, how many pods claims were bought for since the queue was last empty, and how many of those have been
    /// counted as the decision for a pod whose Event was dropped.
    places: BTreeMap<ClassKey, (u64, u64)>,
    unregistered: BTreeMap<String, Timestamp>,
    /// When EC2 last failed to describe instances.
    undescribed_at: Option<Timestamp>,
}

impl Check for NoGlobalWait {
    fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        if let Some((id, _)) = step.pod() {
            let was_pending = world.records.pod_before.as_ref().is_some_and(|pod| pod.pending_since.is_some());
            if !world.records.pending.contains(&id) {
                self.undecided.remove(&id);
            } else if !was_pending {
                self.undecided.insert(id, world.now);
            }
        }
        if step.event_on_pod().is_some_and(|(id, _)| self.undecided.remove(&id).is_some()) {
            self.last_decision = world.now;
        }
        if let Some((claim, change)) = step.claim(world)
            && change.old.is_none()
        {
            for (class, count) in &claim.bought_for {
                self.places.entry(*class).or_default().0 += u64::from(*count);
            }
        }
        if self.undecided.is_empty() {
            self.longest_queue = 0;
            self.places.clear();
        }
        self.longest_queue = self.longest_queue.max(self.undecided.len());
        if self.undecided.len() > world.conditions.settings.events.mailbox {
            self.flooded_at = world.now;
        }
        let hides_addresses = |fault: &Fault| {
            fault.kind.strikes_calls() && fault.action.as_ref().is_none_or(|own| own == "DescribeInstances")
        };
        if matches!(step, Step::Tick) && world.aws.active_faults().iter().any(hides_addresses) {
            self.undescribed_at = Some(world.now);
        }
        let (Step::Tick, Some(synced_at)) = (step, world.conditions.synced_at) else { return Ok(()) };
        self.check_pods(synced_at, world, allowances)?;
        self.check_nodes(synced_at, world, allowances)
    }

    fn unjudged(&self, world: &World<'_>) -> Option<String> {
        if world.conditions.synced_at.is_some() {
            return None;
        }
        let (pod, _) = self.undecided.first_key_value()?;
        Some(format!("pod {pod} waits for a decision, and the controller cannot work"))
    }
}

/// The time that the work itself takes, with slack and with time for late watches.
fn deadline(work: Duration, world: &World<'_>) -> Duration {
    let watch_delay = world.conditions.watch_delay.saturating_mul(3).saturating_add(world.lag());
    work.saturating_add(SLACK).saturating_add(watch_delay)
}

/// Whether kube-scheduler is making room for the pod, which then needs no node.
fn is_preempting(pod: &Pod, world: &World<'_>) -> bool {
    let priority = |pod: &Pod| pod.object["spec"]["priority"].as_i64().unwrap_or(0);
    let Some(node) = pod.object["status"]["nominatedNodeName"].as_str() else { return false };
    world.records.pods_on(node).any(|other| other.is_deleting && priority(other) < priority(pod))
}

impl NoGlobalWait {
    fn check_pods(&mut self, synced_at: Timestamp, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let settings = &world.conditions.settings.provisioner;
        let late_pools = settings.bid_deadline.saturating_mul(2).saturating_mul(AUCTIONS_WITH_A_LATE_POOL);
        let limit = deadline(settings.batch_max.saturating_add(late_pools), world);
        let is_writing = world.since(self.last_decision) < Duration::from_secs(1);
        let queue_time = (self.longest_queue as u64).div_ceil(EVENTS_A_SECOND);
        for (id, since) in self.undecided.clone() {
            if world.records.pods.get(&id).is_some_and(|pod| is_preempting(pod, world)) {
                self.undecided.insert(id, world.now);
                continue;
            }
            let waited = world.since(since.max(synced_at));
            if waited <= limit {
                continue;
            }
            if is_writing && allowances.covers(Allowance::QueuedEvent, &id, (waited - limit).as_secs(), queue_time) {
                continue;
            }
            if world.event_lost_at(since).is_some() {
                allowances.count(Allowance::LostEvent, &id);
            } else if since > self.flooded_at || !self.takes_a_place(&id, world, allowances) {
                return Err(format!("pod {id} has had no decision for {} s", waited.as_secs()));
            }
            self.undecided.remove(&id);
        }
        Ok(())
    }

    /// When more pods wait than the queue of Events holds, some get none. A claim that was bought for them counts instead.
    fn takes_a_place(&mut self, id: &NamespacedName, world: &World<'_>, allowances: &mut Allowances) -> bool {
        let Some((bought, taken)) = world.records.pods.get(id).and_then(|pod| self.places.get_mut(&pod.class)) else {
            return false;
        };
        *taken += 1;
        allowances.covers(Allowance::DroppedEvent, id, *taken, *bought)
    }

    fn check_nodes(&mut self, synced_at: Timestamp, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let records = world.records;
        let booting = records.claims.values().filter(|claim| claim.initialized_at.is_none() && !claim.is_retiring());
        let waiting = booting.filter(|claim| records.node_of(claim).is_some() && !claim.has("Registered", "True"));
        let since = |name: &String| self.unregistered.get(name).copied().unwrap_or(world.now).max(synced_at);
        self.unregistered = waiting.map(|claim| (claim.name.clone(), since(&claim.name))).collect();
        for (claim, since) in &self.unregistered {
            let (waited, limit) = (world.since(*since), deadline(RETRY, world));
            // Only EC2 can tell whether a Node that is named for an address is the instance that it states.
            let node = records.claims.get(claim).and_then(|own| own.node.as_ref());
            let hidden_at = if node.is_some_and(|name| name.starts_with("ip-")) { self.undescribed_at } else { None };
            let cap = limit.saturating_add(world.conditions.settings.calls.aws_timeout.saturating_mul(2)).as_secs();
            let is_excused = |at| allowances.covers(Allowance::UnknownAddress, claim, world.since(at).as_secs(), cap);
            if waited > limit && !hidden_at.is_some_and(is_excused) {
                return Err(format!("the Node of {claim} has not been registered for {} s", waited.as_secs()));
            }
        }
        Ok(())
    }
}
