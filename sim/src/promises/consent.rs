//! Voluntary disruption breaks no budget, no PodDisruptionBudget and no `do-not-disrupt`.
//!
//! The Eviction API enforces PodDisruptionBudgets, so the check is that no pod leaves in any other way.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::disruption::Cause;
use fleetwright_engine::duration::after;
use fleetwright_engine::error::decode;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Pod, Snapshot};
use fleetwright_engine::{budgets, names};
use jiff::Timestamp;

use super::{Check, Step, Verdict, World};
use crate::aws::Happening;
use crate::cluster::{Change, Writer};

#[derive(Default)]
pub struct Consent {
    /// The claims whose voluntary order has been held against the budget.
    ordered: BTreeSet<Symbol>,
    /// The states of the pools and claims on which an order may have been decided, each with its start.
    views: VecDeque<(Timestamp, Snapshot)>,
}

fn is_voluntary(claim: &Claim) -> bool {
    claim.cause().is_some()
}

/// Whether the claim has a deadline that leaves no more than this many seconds, by the fastest clock.
fn is_out_of_time(claim: &Claim, seconds: u64, world: &World<'_>) -> bool {
    claim.drain_deadline().is_some_and(|deadline| deadline <= after(world.latest(), Duration::from_secs(seconds)))
}

impl Check for Consent {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        if step.change_of(Kind::NodeClaim).or(step.change_of(Kind::NodePool)).is_some() {
            self.remember(world);
        }
        match step {
            Step::Cluster(change) if change.key.kind == Kind::Pod && change.starts_deletion() => {
                pod_leaves(change, &self.views, world)
            }
            Step::Cluster(change) if change.key.kind == Kind::NodeClaim => self.claim_changes(change, world),
            Step::Cloud(Happening::Ends { id, was_asked: true, .. }) => {
                let claim = world
                    .machines
                    .get(id)
                    .and_then(|machine| world.claim_of(machine))
                    .filter(|claim| !is_out_of_time(claim, 0, world));
                let node = claim.and_then(|claim| world.model.node_of(claim));
                let stays = |pod: &&Arc<Pod>| {
                    pod.occupies() && !pod.class.placement.tolerates(&[fleetwright_engine::taints::Taint::disrupted()])
                };
                match node.and_then(|node| world.model.pods_on(&node.name).find(stays)) {
                    Some(pod) => Err(format!("{id} was terminated under pod {}", pod.id)),
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }
}

fn pod_leaves(change: &Change, views: &VecDeque<(Timestamp, Snapshot)>, world: &World<'_>) -> Verdict {
    let is_protected = || Some(Pod::of(&decode(change.old.as_ref()?).ok()?).ok()??.is_protected(world.latest()));
    let node = change.old.as_ref().and_then(|pod| pod["spec"]["nodeName"].as_str());
    let is_alive = world.machines.keys().any(|id| Some(crate::kubelet::node_name(id).as_str()) == node);
    let grace = change.old.as_ref().and_then(|pod| pod["spec"]["terminationGracePeriodSeconds"].as_u64()).unwrap_or(30);
    // The claim or the Node may just have been removed by hand.
    let mut models = [world.model].into_iter().chain(views.iter().rev().map(|(_, view)| view));
    let claim = node.and_then(|node| models.find_map(|model| model.claim_of(model.nodes().get(&Symbol::from(node))?)));
    match change.by {
        Writer::Controller if is_alive && !claim.is_some_and(|claim| is_out_of_time(claim, grace, world)) => {
            Err(format!("{} was deleted rather than evicted", change.key))
        }
        Writer::Eviction if is_protected() == Some(true) => {
            Err(format!("{} was evicted despite {}", change.key, names::DO_NOT_DISRUPT))
        }
        _ => Ok(()),
    }
}

impl Consent {
    fn claim_changes(&mut self, change: &Change, world: &World<'_>) -> Verdict {
        let name = Symbol::from(&change.key.name);
        let Some(claim) = world.model.claims().get(&name).filter(|claim| is_voluntary(claim)) else {
            self.ordered.remove(&name);
            return Ok(());
        };
        if change.starts_deletion()
            && change.by == Writer::Controller
            && let Some(node) = world.model.node_of(claim)
        {
            let is_pinned = node.do_not_disrupt || claim.object.annotation(names::DO_NOT_DISRUPT) == Some("true");
            let is_overridden = claim.cause().is_some_and(Cause::is_pressing) && claim.grace_period.is_some();
            if is_pinned
                || (!is_overridden && world.model.pods_on(&node.name).any(|pod| pod.is_protected(world.latest())))
            {
                return Err(format!("{name} is being removed despite {}", names::DO_NOT_DISRUPT));
            }
        }
        let Some(pool) = claim.pool.as_ref().filter(|_| self.ordered.insert(name)) else { return Ok(()) };
        let was_allowed = self.views.iter().any(|(_, view)| overdraft(claim, pool, view, world).is_none());
        overdraft(claim, pool, world.model, world).filter(|_| !was_allowed).map_or(Ok(()), Err)
    }

    fn remember(&mut self, world: &World<'_>) {
        self.views.pop_back_if(|(at, _)| *at == world.now);
        self.views.push_back((world.now, world.model.clone()));
        while self.views.get(1).is_some_and(|(next, _)| world.since(*next) > world.deciding_time()) {
            self.views.pop_front();
        }
    }
}

/// How the orders that there are now overdraw the pool's budget, if the last was decided on this view of the cluster.
fn overdraft(claim: &Claim, pool: &Symbol, view: &Snapshot, world: &World<'_>) -> Option<String> {
    let Some(budgets) = view.pools.get(pool).and_then(|entry| entry.parsed.as_ref().ok()).map(|pool| &pool.budgets)
    else {
        return world.model.pools.contains_key(pool).then(|| format!("pool {pool} has no budget that can be read"));
    };
    // A node that is ending counts in the total, as the order may have been decided before it began to.
    let nodes = view.claims_of(pool).filter(|claim| claim.is(Status::INITIALIZED)).count() as u64;
    let (stalled_after, skew) = (world.settings_of(Some(pool)).disruption.stalled_after, world.conditions.clock_skew);
    // One replica stores the time, and another reads it.
    let has_stalled =
        |claim: &Claim| claim.blocked_since().is_some_and(|since| world.since(since) + 2 * skew >= stalled_after);
    let counts = |claim: &&Arc<Claim>| {
        claim.is(Status::INITIALIZED)
            && is_voluntary(claim)
            && !claim.is(Status::INSTANCE_TERMINATING)
            && !view.claims().get(&claim.name).is_some_and(|seen| has_stalled(seen))
    };
    let disrupted = world.model.claims_of(pool).filter(counts).count() as u64;
    let earliest = world.now.checked_sub(world.deciding_time().saturating_add(skew)).unwrap_or(world.now);
    let allowed_at = |time| budgets::allowed(budgets, claim.cause().unwrap_or(Cause::Empty).budget(), nodes, time);
    let allowed = [earliest, world.now, world.latest()].into_iter().map(allowed_at).max().unwrap_or(0);
    (disrupted > allowed)
        .then(|| format!("pool {pool} has {disrupted} nodes under disruption, and its budget allows {allowed}"))
}
