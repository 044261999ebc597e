//! Voluntary disruption breaks no budget, no PodDisruptionBudget and no `do-not-disrupt`.
//!
//! The Eviction API enforces PodDisruptionBudgets, so the check is that no pod leaves in any other way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::duration::{after, until};
use fleetwright_engine::names;
use jiff::Timestamp;

use super::oracle::budgets;
use super::oracle::placement::has_nowhere_to_go;
use super::records::{Claim, Node, Pod, annotation};
use super::{Allowance, Allowances, Check, Step, Verdict, World};
use crate::aws::Happening;
use crate::cluster::{Change, Writer};
use crate::kubelet::node_name;

/// Stored times are cut to the second.
const ROUNDING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Consent {
    /// The claims whose voluntary order has been held against the budget.
    ordered: BTreeSet<String>,
    /// By node name, when its drain must end for a reason that the controller has not made up.
    deadlines: BTreeMap<String, Timestamp>,
    /// By claim.
    drains: BTreeMap<String, Drain>,
    /// By pool.
    sizes: BTreeMap<String, PoolSize>,
}

struct Drain {
    /// When it began, and when each pod has left.
    advances: Vec<Timestamp>,
    is_blocked: bool,
    last_blocked_at: Option<Timestamp>,
}

/// A pool's initialized nodes.
#[derive(Default)]
struct PoolSize {
    now: u64,
    /// Each time that it has shrunk, with what it was until then.
    earlier: Vec<(Timestamp, u64)>,
}

impl Check for Consent {
    fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        if let Some((claim, change)) = step.claim(world) {
            self.follow_claim(claim, change, world);
            return self.claim_changes(claim, change, world, allowances);
        }
        if let Some((_, change)) = step.pod().filter(|(_, change)| change.starts_deletion())
            && let Some(pod) = &world.records.pod_before
        {
            return self.pod_leaves(pod, change, world);
        }
        match step {
            Step::Cloud(Happening::Ends { id, was_asked: true, .. }) => self.instance_ends(id, world),
            Step::Tick => {
                self.deadlines.retain(|node, _| world.records.machine_of_node(node).is_some());
                self.note_blocks(world, |claim| is_blocked(claim, world));
                Ok(())
            }
            // A PodDisruptionBudget can close and open again between two ticks.
            Step::Cluster(change) if change.key.kind == Kind::PodDisruptionBudget => {
                self.note_blocks(world, |claim| world.records.is_blocked(claim, world.now));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl Consent {
    fn note_blocks(&mut self, world: &World<'_>, is_blocked: impl Fn(&Claim) -> bool) {
        for (name, drain) in &mut self.drains {
            let was_blocked = drain.is_blocked;
            drain.is_blocked = world.records.claims.get(name).is_some_and(&is_blocked);
            if was_blocked || drain.is_blocked {
                drain.last_blocked_at = Some(world.now);
            }
        }
    }

    fn follow_claim(&mut self, claim: &Claim, change: &Change, world: &World<'_>) {
        let before = world.records.claim_before.as_ref();
        let was_counted = before.is_some_and(|before| before.initialized_at.is_some());
        let is_counted = change.new.is_some() && claim.initialized_at.is_some();
        let size = self.sizes.entry(claim.pool.clone()).or_default();
        if is_counted && !was_counted {
            size.now += 1;
        } else if was_counted && !is_counted {
            size.earlier.push((world.now, size.now));
            size.now = size.now.saturating_sub(1);
        }

        if change.new.is_none() {
            self.drains.remove(&claim.name);
        } else if change.starts_deletion() {
            let is_blocked = world.records.is_blocked(claim, world.now);
            self.drains
                .insert(claim.name.clone(), Drain { advances: vec![world.now], is_blocked, last_blocked_at: None });
        }

        let Some(node) = &claim.node else { return };
        let mut deadlines = vec![claim.grace_ends_at()];
        if change.by == Writer::Other && before.and_then(Claim::stated_deadline) != claim.stated_deadline() {
            deadlines.push(claim.stated_deadline());
        }
        // The pods of an unhealthy node cannot be counted on to stop, so its drain has no time at all.
        if is_unhealthy(claim, world) {
            deadlines.push(Some(world.now));
        }
        if let Some(deadline) = deadlines.into_iter().flatten().chain(self.deadlines.get(node).copied()).min() {
            self.deadlines.insert(node.clone(), deadline);
        }
    }

    /// Whether the node has a deadline that leaves no more than this, by the fastest clock.
    fn is_out_of_time(&self, node: &str, needed: Duration, world: &World<'_>) -> bool {
        let notice = world.records.machine_of_node(node).and_then(|machine| world.records.notices.get(&machine.id));
        let horizon = after(world.latest(), needed.saturating_add(ROUNDING));
        self.deadlines.get(node).into_iter().chain(notice).any(|deadline| *deadline <= horizon)
    }

    fn pod_leaves(&mut self, pod: &Pod, change: &Change, world: &World<'_>) -> Verdict {
        let Some(node) = &pod.node else { return Ok(()) };
        if let Some(drain) = world.records.claim_of_node(node).and_then(|claim| self.drains.get_mut(&claim.name))
            && pod.is_workload
        {
            drain.advances.push(world.now);
        }
        let is_alive = world.records.machine_of_node(node).is_some();
        match change.by {
            Writer::Controller if is_alive && !self.is_out_of_time(node, pod.grace_period(), world) => {
                Err(format!("{} was deleted rather than evicted", change.key))
            }
            Writer::Eviction if pod.is_protected(world.latest()) => {
                Err(format!("{} was evicted despite {}", change.key, names::DO_NOT_DISRUPT))
            }
            _ => Ok(()),
        }
    }

    fn instance_ends(&self, id: &str, world: &World<'_>) -> Verdict {
        let (records, node) = (world.records, node_name(id));
        // Without its claim or its Node, there is no drain to wait for.
        let Some(claim) = records.claim_of_node(&node).filter(|claim| records.node_of(claim).is_some()) else {
            return Ok(());
        };
        match records.workloads_of(claim).find(|pod| !pod.tolerates_drain()) {
            Some(pod) if !self.is_out_of_time(&node, Duration::ZERO, world) => {
                Err(format!("{id} was terminated under pod {}", pod.id))
            }
            _ => Ok(()),
        }
    }

    fn claim_changes(
        &mut self,
        claim: &Claim,
        change: &Change,
        world: &World<'_>,
        allowances: &mut Allowances,
    ) -> Verdict {
        let Some(reason) = claim.budget_reason().filter(|_| change.new.is_some()) else {
            self.ordered.remove(&claim.name);
            return Ok(());
        };
        if change.starts_deletion() && change.by == Writer::Controller && is_shielded(claim, reason, world) {
            return Err(format!("{} is being removed despite {}", claim.name, names::DO_NOT_DISRUPT));
        }
        if !self.ordered.insert(claim.name.clone()) || !world.records.pools.contains_key(&claim.pool) {
            return Ok(());
        }
        let present = self.tally(claim, reason, world.now, world);
        if present.out <= present.allowed {
            present.stalled.iter().for_each(|stalled| allowances.count(Allowance::StalledDrain, stalled));
            return Ok(());
        }
        let seen = self.tally(claim, reason, world.ago(world.deciding_time()), world);
        if seen.out <= seen.allowed {
            allowances.count(Allowance::LateBudgetWatch, &claim.name);
            seen.stalled.iter().for_each(|stalled| allowances.count(Allowance::StalledDrain, stalled));
            return Ok(());
        }
        Err(format!(
            "pool {} has {} nodes under disruption, and its budget allows {}",
            claim.pool, present.out, present.allowed
        ))
    }

    /// Takes each fact as it was most in the order's favour, at any moment from then on.
    fn tally(&self, ordered: &Claim, reason: &str, from: Timestamp, world: &World<'_>) -> Tally {
        let (records, pool) = (world.records, &ordered.pool);
        let size = self.sizes.get(pool);
        let earlier = size.into_iter().flat_map(|size| size.earlier.iter().rev()).take_while(|(at, _)| from < *at);
        let nodes = earlier.map(|(_, nodes)| *nodes).chain(size.map(|size| size.now)).max().unwrap_or(0);

        let mut allowed = 0;
        for spec in records.specs_since(pool, from) {
            for time in times_from(from, world) {
                allowed = allowed.max(budgets::allowed(spec, reason, nodes, time));
            }
        }

        // Removing a node that is down takes nothing out of service, so others that are down do not hold it back.
        let was_down =
            records.node_of(ordered).is_none_or(|node| node.down_since.is_some() || node.last_down_at >= Some(from));
        let mut tally = Tally { out: 0, allowed, stalled: Vec::new() };
        let mut stalled = Vec::new();
        for claim in records.claims_of(pool).filter(|claim| claim.initialized_at.is_some()) {
            if claim.has("InstanceTerminating", "True") || records.machine_of(claim).is_none() {
                continue;
            }
            // The controller knows of its own orders at once.
            let is_leaving = claim.budget_reason().is_some() || claim.retiring_since.is_some_and(|since| since <= from);
            let is_down = records.node_of(claim).is_some_and(|node| node.down_since.is_some_and(|since| since <= from));
            if claim.is_retiring() && self.has_stalled(claim, from, world) {
                stalled.push(claim.name.clone());
            } else if is_leaving || (is_down && !was_down) {
                tally.out += 1;
            }
        }
        if tally.out + stalled.len() as u64 > allowed {
            tally.stalled = stalled;
        }
        tally
    }

    /// Whether, at some moment from then on, its drain was blocked and had moved no pod for `stalledAfter`.
    fn has_stalled(&self, claim: &Claim, from: Timestamp, world: &World<'_>) -> bool {
        let Some(drain) = self.drains.get(&claim.name) else { return false };
        // One replica stores the time, and another reads it.
        let slack = ROUNDING.saturating_add(world.conditions.clock_skew.saturating_mul(2));
        let needed = world.settings_of(&claim.pool).disruption.stalled_after.saturating_sub(slack);
        let ends = drain.advances.iter().skip(1).chain([&world.now]);
        let has_paused =
            drain.advances.iter().zip(ends).any(|(start, end)| from <= *end && until(*start, *end) >= needed);
        has_paused && (is_blocked(claim, world) || drain.last_blocked_at >= Some(from))
    }
}

/// A drain by choice also waits for a pod that has no node to move to.
fn is_blocked(claim: &Claim, world: &World<'_>) -> bool {
    let mut pods = world.records.workloads_of(claim);
    world.records.is_blocked(claim, world.now)
        || (claim.budget_reason().is_some() && pods.any(|pod| has_nowhere_to_go(&pod.id, world)))
}

/// A pool's nodes that are out of service, beside what its budgets allow.
struct Tally {
    out: u64,
    allowed: u64,
    /// The drains that are not counted, if that makes a difference.
    stalled: Vec<String>,
}

/// One time in each minute that some replica's clock has shown from then on. Schedules change only with the minute.
fn times_from(from: Timestamp, world: &World<'_>) -> Vec<Timestamp> {
    if from == world.now {
        return vec![from];
    }
    let first = from.checked_sub(world.conditions.clock_skew).unwrap_or(from);
    let minutes = std::iter::successors(Some(first), |time| Some(after(*time, Duration::from_secs(60))));
    minutes.take_while(|time| *time < world.latest()).chain([world.latest()]).collect()
}

/// Whether it is to be repaired or fails its status checks, and its kubelet does not answer.
fn is_unhealthy(claim: &Claim, world: &World<'_>) -> bool {
    let is_impaired = || claim.instance.as_ref().is_some_and(|id| world.aws.is_impaired(id));
    let is_down = |node: &Node| !node.is_ready || node.last_down_at.is_some_and(|time| world.is_news(time));
    claim.order.as_deref().is_some_and(|order| order == "Unhealthy" || is_impaired())
        && world.records.node_of(claim).is_some_and(is_down)
}

/// A `terminationGracePeriod` overrides a pod's protection for a node that must go sooner or later.
fn is_shielded(claim: &Claim, reason: &str, world: &World<'_>) -> bool {
    let Some((name, node)) = claim.node.as_ref().zip(world.records.node_of(claim)) else { return false };
    let is_pinned =
        [&claim.object, &node.object].iter().any(|object| annotation(object, names::DO_NOT_DISRUPT) == Some("true"));
    let is_overridden = reason == "Drifted" && claim.grace_period().is_some();
    is_pinned || (!is_overridden && world.records.pods_on(name).any(|pod| pod.is_protected(world.latest())))
}
