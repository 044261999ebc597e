//! The drains that are under way: by when each must end, and which have stalled.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::duration::{after, until};
use jiff::Timestamp;

use super::oracle::placement::has_nowhere_to_go;
use super::records::{Claim, Node, Pod};
use super::{Step, World};
use crate::cluster::{Change, Writer};

/// Stored times are cut to the second.
pub const ROUNDING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Drains {
    /// By node name, when its drain must end. A deadline that only the controller has stated does not count.
    deadlines: BTreeMap<String, Timestamp>,
    by_claim: BTreeMap<String, Drain>,
}

struct Drain {
    /// When it began, and when each pod has left.
    advances: Vec<Timestamp>,
    is_blocked: bool,
    last_blocked_at: Option<Timestamp>,
}

impl Drains {
    pub fn follow(&mut self, step: Step<'_>, world: &World<'_>) {
        let records = world.records;
        if let Some((claim, change)) = step.claim(world) {
            self.follow_claim(claim, change, world);
        }
        if step.pod().is_some_and(|(_, change)| change.starts_deletion())
            && let Some(Pod { is_workload: true, node: Some(node), .. }) = &records.pod_before
            && let Some(drain) = records.claim_of_node(node).and_then(|claim| self.by_claim.get_mut(&claim.name))
        {
            drain.advances.push(world.now);
        }
        match step {
            Step::Tick => {
                self.deadlines.retain(|node, _| records.machine_of_node(node).is_some());
                self.note_blocks(world, |claim| is_blocked(claim, world));
            }
            // A PodDisruptionBudget can close and open again between two ticks.
            Step::Cluster(change) if change.key.kind == Kind::PodDisruptionBudget => {
                self.note_blocks(world, |claim| records.is_blocked(claim, world.now));
            }
            _ => {}
        }
    }

    fn note_blocks(&mut self, world: &World<'_>, is_blocked: impl Fn(&Claim) -> bool) {
        for (name, drain) in &mut self.by_claim {
            let was_blocked = drain.is_blocked;
            drain.is_blocked = world.records.claims.get(name).is_some_and(&is_blocked);
            if was_blocked || drain.is_blocked {
                drain.last_blocked_at = Some(world.now);
            }
        }
    }

    fn follow_claim(&mut self, claim: &Claim, change: &Change, world: &World<'_>) {
        if change.new.is_none() {
            self.by_claim.remove(&claim.name);
        } else if change.starts_deletion() {
            let is_blocked = world.records.is_blocked(claim, world.now);
            let drain = Drain { advances: vec![world.now], is_blocked, last_blocked_at: None };
            self.by_claim.insert(claim.name.clone(), drain);
        }

        let Some(node) = &claim.node else { return };
        let mut deadlines = vec![claim.grace_ends_at()];
        let stated_before = world.records.claim_before.as_ref().and_then(Claim::stated_deadline);
        if change.by == Writer::Other && stated_before != claim.stated_deadline() {
            deadlines.push(claim.stated_deadline());
        }
        // The pods of an unhealthy node that is down cannot be counted on to stop, so its drain has no time at all.
        if is_unhealthy(claim, world) {
            deadlines.push(Some(world.now));
        }
        if let Some(deadline) = deadlines.into_iter().flatten().chain(self.deadlines.get(node).copied()).min() {
            self.deadlines.insert(node.clone(), deadline);
        }
    }

    /// Whether the node has a deadline that leaves no more than this, by the fastest clock.
    pub fn is_out_of_time(&self, node: &str, needed: Duration, world: &World<'_>) -> bool {
        let notice = world.records.machine_of_node(node).and_then(|machine| world.records.notices.get(&machine.id));
        let horizon = after(world.latest(), needed.saturating_add(ROUNDING));
        self.deadlines.get(node).into_iter().chain(notice).any(|deadline| *deadline <= horizon)
    }

    /// Whether, at some moment from then on, its drain was blocked and had moved no pod for `stalledAfter`.
    pub fn has_stalled(&self, claim: &Claim, from: Timestamp, world: &World<'_>) -> bool {
        let Some(drain) = self.by_claim.get(&claim.name) else { return false };
        // One replica stores the time, and another reads it.
        let slack = ROUNDING.saturating_add(world.conditions.clock_skew.saturating_mul(2));
        let needed = world.settings_of(&claim.pool).disruption.stalled_after.saturating_sub(slack);
        let ends = drain.advances.iter().skip(1).chain([&world.now]);
        let has_paused =
            drain.advances.iter().zip(ends).any(|(start, end)| from <= *end && until(*start, *end) >= needed);
        has_paused && (is_blocked(claim, world) || drain.last_blocked_at >= Some(from))
    }
}

/// A drain that the controller has begun of its own accord also waits for a pod that has no node to move to.
pub fn is_blocked(claim: &Claim, world: &World<'_>) -> bool {
    let mut pods = world.records.workloads_of(claim);
    let waits_for_room = claim.order.is_some();
    world.records.is_blocked(claim, world.now) || (waits_for_room && pods.any(|pod| has_nowhere_to_go(&pod.id, world)))
}

/// Whether it is to be repaired or fails its status checks, and its kubelet does not answer.
fn is_unhealthy(claim: &Claim, world: &World<'_>) -> bool {
    let is_impaired = || claim.instance.as_ref().is_some_and(|id| world.aws.is_impaired(id));
    let is_down = |node: &Node| !node.is_ready || node.last_down_at.is_some_and(|time| world.is_news(time));
    claim.order.as_deref().is_some_and(|order| order == "Unhealthy" || is_impaired())
        && world.records.node_of(claim).is_some_and(is_down)
}
