//! Voluntary disruption breaks no budget, no PodDisruptionBudget and no `do-not-disrupt`.
//!
//! The Eviction API enforces PodDisruptionBudgets, so the check is that no pod leaves in any other way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_engine::duration::after;
use fleetwright_engine::names;
use jiff::Timestamp;

use super::drains::Drains;
use super::oracle::budgets;
use super::records::{Claim, Pod, annotation};
use super::{Allowance, Allowances, Check, Step, Verdict, World};
use crate::cluster::{Change, Writer};

#[derive(Default)]
pub struct Consent {
    /// The claims whose voluntary order has already been checked against the budget.
    ordered: BTreeSet<String>,
    drains: Drains,
    /// By pool.
    sizes: BTreeMap<String, PoolSize>,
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
        self.drains.follow(step, world);
        if let Some((claim, change)) = step.claim(world) {
            self.follow_size(claim, change, world);
            return self.on_claim(claim, change, world, allowances);
        }
        if let Some((_, change)) = step.pod()
            && change.starts_deletion()
            && let Some(pod) = &world.records.pod_before
        {
            return self.pod_leaves(pod, change, world);
        }
        Ok(())
    }
}

impl Consent {
    fn follow_size(&mut self, claim: &Claim, change: &Change, world: &World<'_>) {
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
    }

    fn pod_leaves(&self, pod: &Pod, change: &Change, world: &World<'_>) -> Verdict {
        let Some(node) = &pod.node else { return Ok(()) };
        let is_alive = world.records.machine_of_node(node).is_some();
        match change.by {
            Writer::Controller if is_alive && !self.drains.is_out_of_time(node, pod.grace_period(), world) => {
                Err(format!("{} was deleted rather than evicted", change.key))
            }
            Writer::Eviction if pod.is_protected(world.latest()) => {
                Err(format!("{} was evicted despite {}", change.key, names::DO_NOT_DISRUPT))
            }
            _ => Ok(()),
        }
    }

    fn on_claim(&mut self, claim: &Claim, change: &Change, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let (Some(reason), Some(_)) = (claim.budget_reason(), &change.new) else {
            self.ordered.remove(&claim.name);
            return Ok(());
        };
        if change.starts_deletion() && change.by == Writer::Controller && is_shielded(claim, world) {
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
        let Tally { out, allowed, .. } = present;
        Err(format!("pool {} has {out} nodes under disruption, and its budget allows {allowed}", claim.pool))
    }

    /// The controller may have decided on a view of any moment since `from`, so each fact is taken at its most lenient.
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
        let (mut out, mut stalled) = (0, Vec::new());
        for claim in records.claims_of(pool).filter(|claim| claim.initialized_at.is_some()) {
            if claim.has("InstanceTerminating", "True") || records.machine_of(claim).is_none() {
                continue;
            }
            // The controller knows of its own orders at once.
            let is_leaving = claim.budget_reason().is_some() || claim.retiring_since.is_some_and(|since| since <= from);
            let is_down = records.node_of(claim).is_some_and(|node| node.down_since.is_some_and(|since| since <= from));
            if claim.is_retiring() && self.drains.has_stalled(claim, from, world) {
                stalled.push(claim.name.clone());
            } else if is_leaving || (is_down && !was_down) {
                out += 1;
            }
        }
        if out + stalled.len() as u64 <= allowed {
            stalled.clear();
        }
        Tally { out, allowed, stalled }
    }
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

/// A `terminationGracePeriod` overrides a pod's protection for a node that has drifted.
fn is_shielded(claim: &Claim, world: &World<'_>) -> bool {
    let Some((name, node)) = claim.node.as_ref().zip(world.records.node_of(claim)) else { return false };
    let is_pinned =
        [&claim.object, &node.object].iter().any(|object| annotation(object, names::DO_NOT_DISRUPT) == Some("true"));
    let is_overridden = claim.order.as_deref() == Some("Drifted") && claim.grace_period().is_some();
    is_pinned || (!is_overridden && world.records.pods_on(name).any(|pod| pod.is_protected(world.latest())))
}
