//! No instance is ended under a pod that runs, is arriving or will come back, nor with data that is still wanted. Nor are
//! many nodes that serve ended at once.
//!
//! What the user has asked for is no harm, and neither is what AWS does anyway.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::duration::after;
use fleetwright_engine::names;
use jiff::Timestamp;
use serde_json::Value;

use super::drains::{Drains, ROUNDING};
use super::oracle::volumes;
use super::records::{Claim, Pod, annotation, time};
use super::{Allowance, Allowances, Check, Step, Verdict, World};
use crate::aws::Happening;
use crate::cluster::{Change, Writer};

/// A node that has been without a pod for less than this is not empty.
const GAP: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct NoHarm {
    drains: Drains,
    /// The nodes that the user has deleted, through the Node, its claim, its pool or its pool's replicas.
    given_up: BTreeSet<String>,
    /// By node, when the last pod that has left it had come, and when it was gone.
    last_bound_pods: BTreeMap<String, (Timestamp, Timestamp)>,
    /// The claims whose nodes run pods, and that the controller is ending outside the budgets and without a deadline from AWS.
    forced: BTreeSet<String>,
    /// By pool, the most instances that it has had since none of them was being ended so.
    sizes: BTreeMap<String, usize>,
}

impl Check for NoHarm {
    fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let records = world.records;
        self.drains.follow(step, world);
        if let Some((claim, change)) = step.claim(world) {
            return self.on_claim(claim, change, world, allowances);
        }
        if let Some((_, change)) = step.pod()
            && let Some(pod) = records.pod_before.as_ref().filter(|pod| pod.is_workload)
        {
            return self.on_pod(pod, change, world);
        }
        match step {
            // A Node without a claim is deleted by Kubernetes' garbage collector, so that does not count as the user's doing.
            Step::Cluster(change) if change.key.kind == Kind::Node && change.by == Writer::Other => {
                let name = &change.key.name;
                if change.new.is_none() || (change.starts_deletion() && records.claim_of_node(name).is_some()) {
                    self.given_up.insert(name.clone());
                }
                Ok(())
            }
            Step::Cloud(Happening::Ends { id, was_asked: true, .. }) => self.instance_ends(id, world, allowances),
            _ => Ok(()),
        }
    }
}

impl NoHarm {
    /// Whether the user has asked for the node's end, or AWS has set it for soon.
    fn is_bound_to_end(&self, node: &str, world: &World<'_>) -> bool {
        /// No maintenance is announced later than this, short of an emergency.
        const SOON: Duration = Duration::from_secs(3600);
        let Some(machine) = world.records.machine_of_node(node) else { return true };
        let notice = world.records.notices.get(&machine.id);
        self.given_up.contains(node) || notice.is_some_and(|end| *end <= after(world.latest(), SOON))
    }

    fn on_pod(&mut self, pod: &Pod, change: &Change, world: &World<'_>) -> Verdict {
        let Some((node, bound_at)) = pod.node.as_ref().zip(pod.bound_at) else { return Ok(()) };
        if !world.records.pods.contains_key(&pod.id) && !is_stuck(pod, world) {
            self.last_bound_pods.insert(node.clone(), (bound_at, world.now));
        }
        let is_taken_off = change.by != Writer::Other && change.starts_deletion();
        if is_taken_off
            && !pod.has_controller()
            && let Some(claim) = world.records.claim_of_node(node)
            && !self.is_bound_to_end(node, world)
            && was_foreseeable(bound_at, claim, world)
        {
            let is_down = world.records.node_of(claim).is_none_or(|own| own.last_down_at >= claim.retiring_since);
            if !is_down && !has_set_lifetime(claim) {
                return Err(format!("pod {} was taken off its node, and nothing will make it again", pod.id));
            }
        }
        Ok(())
    }

    fn on_claim(&mut self, claim: &Claim, change: &Change, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let (records, Some(node)) = (world.records, &claim.node) else { return Ok(()) };
        self.forced.retain(|name| records.claims.get(name).is_some_and(Claim::is_doomed));
        if change.new.is_none() {
            return Ok(());
        }
        let has_replicas = records.spec_of(&claim.pool)["replicas"].is_number();
        let has_expired = claim.expires_at.is_some_and(|time| time <= world.latest());
        let is_surplus = has_replicas && claim.order.is_none() && !has_expired;
        if change.starts_deletion() && (change.by == Writer::Other || is_surplus) {
            self.given_up.insert(node.clone());
        }
        if self.is_bound_to_end(node, world) {
            return Ok(());
        }
        if change.starts_deletion() && claim.order.as_deref() == Some("Empty") {
            return self.is_empty(node, claim, world).map_err(|how| format!("{} went as empty, {how}", claim.name));
        }
        let was_doomed = records.claim_before.as_ref().is_some_and(Claim::is_doomed);
        if was_doomed || !claim.is_doomed() || claim.budget_reason().is_some() || !serves(claim, world) {
            return Ok(());
        }
        if annotation(&claim.object, names::FAILURE).is_some() && claim.order.is_none() {
            return Err(format!("{} was given up as a failed launch, and its node runs pods", claim.name));
        }
        self.count_ending(claim, world, allowances)
    }

    fn is_empty(&self, node: &str, claim: &Claim, world: &World<'_>) -> Verdict {
        let is_ready = world.records.node_of(claim).is_some_and(|own| own.is_ready && own.last_down_at.is_none());
        let is_there = |pod: &&Pod| {
            pod.is_workload && !pod.tolerates_drain() && (!pod.is_deleting || (is_ready && !is_stuck(pod, world)))
        };
        if let Some(pod) = world.records.pods_on(node).find(is_there) {
            return Err(format!("while pod {} was on its node", pod.id));
        }
        match self.last_bound_pods.get(node).filter(|(came, _)| is_ready && was_foreseeable(*came, claim, world)) {
            Some((_, gone)) if world.since(*gone) < GAP => {
                Err(format!("{} s after its last pod was gone", world.since(*gone).as_secs()))
            }
            _ => Ok(()),
        }
    }

    fn count_ending(&mut self, new: &Claim, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let own = || world.records.claims_of(&new.pool);
        let others = Vec::from_iter(own().filter(|other| self.forced.contains(&other.name)));
        let (size, present) = (self.sizes.entry(new.pool.clone()).or_default(), own().count());
        *size = if others.is_empty() { present } else { present.max(*size) };
        let share = world.settings_of(&new.pool).disruption.max_forced;
        let allowed = ((*size as f64 * share - 1e-9).ceil() as usize).max(1);

        let from = world.ago(world.deciding_time());
        let is_capped = |other: &&Claim| other.node.as_ref().is_some_and(|node| !self.is_bound_to_end(node, world));
        let under_way = others.into_iter().filter(|other| serves(other, world)).filter(is_capped);
        let (stalled, moving): (Vec<_>, Vec<_>) =
            under_way.partition(|other| self.drains.has_stalled(other, from, world));
        self.forced.insert(new.name.clone());
        if moving.len() >= allowed {
            let (pool, count) = (&new.pool, moving.len() + 1);
            return Err(format!("pool {pool} ends {count} nodes that serve at once, and may end {allowed}"));
        }
        if moving.len() + stalled.len() >= allowed {
            stalled.iter().for_each(|claim| allowances.count(Allowance::StalledEnding, &claim.name));
        }
        Ok(())
    }

    fn instance_ends(&self, id: &str, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let records = world.records;
        // Kubernetes has given up the pods of a Node that is gone, and the controller may not have seen one that has just joined.
        let is_known = |node: &&String| records.nodes.get(*node).is_some_and(|own| !world.is_news(own.joined_at));
        let Some(node) = records.node_names.get(id).filter(is_known) else { return Ok(()) };
        let claim = records.claim_of_node(node);
        if !self.is_bound_to_end(node, world) && !claim.is_some_and(has_set_lifetime) {
            let is_known = |created| claim.is_none_or(|claim| was_foreseeable(created, claim, world));
            let is_old = |volume: &Value| time(&volume["metadata"]["creationTimestamp"]).is_none_or(is_known);
            if let Some((key, _)) = volumes::stored_on(node, world.store).find(|(_, volume)| is_old(volume)) {
                return Err(format!("{id} was terminated with the data of {key}"));
            }
        }
        if self.drains.is_out_of_time(node, Duration::ZERO, world) {
            return Ok(());
        }
        for pod in records.pods_on(node).filter(|pod| pod.is_workload && !pod.names_drain()) {
            let stopped_by = time(&pod.object["metadata"]["deletionTimestamp"]);
            if stopped_by.is_some_and(|end| end <= after(world.latest(), ROUNDING)) {
                continue;
            }
            if !claim.is_some_and(|claim| has_only_just_returned(pod, claim, world)) {
                return Err(format!("{id} was terminated under pod {}", pod.id));
            }
            allowances.count(Allowance::ReturnedPod, &pod.id);
        }
        let assumed = world.store.assumed.iter().filter(|(_, own)| own.node.as_str() == node);
        let mut arriving = assumed.filter_map(|(pod, _)| records.pods.get(pod));
        match arriving.find(|pod| pod.is_workload && !pod.tolerates_drain()) {
            Some(pod) => Err(format!("{id} was terminated while pod {} was being bound to it", pod.id)),
            None => Ok(()),
        }
    }
}

/// Whether its node is Ready and runs a workload, and the controller must know both.
fn serves(claim: &Claim, world: &World<'_>) -> bool {
    let is_old = |time: Timestamp| !world.is_news(time);
    world.records.node_of(claim).is_some_and(|node| node.ready_since.is_some_and(is_old))
        && world.records.workloads_of(claim).any(|pod| pod.bound_at.is_some_and(is_old))
}

/// Whether the controller could know of what happened then, when it decided to end the node.
fn was_foreseeable(at: Timestamp, claim: &Claim, world: &World<'_>) -> bool {
    after(at, claim.view_age_at_order.saturating_add(ROUNDING)) < claim.retiring_since.unwrap_or(world.now)
}

/// With a `terminationGracePeriod`, the user has said how long after its expiry a node must be gone, whatever is on it.
fn has_set_lifetime(claim: &Claim) -> bool {
    claim.grace_period().is_some() && claim.order.as_deref().is_none_or(|order| order == "Expired")
}

/// Whether it has outlived its grace period for long, by the fastest clock.
fn is_stuck(pod: &Pod, world: &World<'_>) -> bool {
    let patience = world.conditions.settings.claim.stuck_after;
    time(&pod.object["metadata"]["deletionTimestamp"]).is_some_and(|end| after(end, patience) <= world.latest())
}

/// No taint keeps such a pod off a node, so its successors come back for as long as the drain goes on.
fn has_only_just_returned(pod: &Pod, claim: &Claim, world: &World<'_>) -> bool {
    let last_look = claim.drained_at.unwrap_or(world.now);
    let was_serving = !pod.is_deleting && pod.ready_since.is_some_and(|since| after(since, ROUNDING) < last_look);
    let has_come_since = claim.deleted_at.is_some_and(|began| pod.bound_at.is_some_and(|bound| began < bound));
    pod.tolerates_drain() && has_come_since && !was_serving
}
