//! Voluntary disruption breaks no budget, no PodDisruptionBudget and no `do-not-disrupt`.
//!
//! The Eviction API enforces PodDisruptionBudgets, so the check is that no pod leaves in any other way.

use std::collections::BTreeSet;
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::disruption::Cause;
use fleetwright_engine::duration::after;
use fleetwright_engine::error::decode;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Pod};
use fleetwright_engine::{budgets, names};

use super::{Check, Step, Verdict, World};
use crate::aws::Happening;
use crate::cluster::{Change, Writer};

#[derive(Default)]
pub struct Consent {
    /// The claims whose voluntary order has been held against the budget.
    ordered: BTreeSet<Symbol>,
}

fn is_voluntary(claim: &Claim) -> bool {
    claim.cause().is_some()
}

/// Whether the claim has a deadline that leaves no more than this many seconds.
fn is_out_of_time(claim: &Claim, seconds: u64, world: &World<'_>) -> bool {
    claim.drain_deadline().is_some_and(|deadline| deadline <= after(world.now, Duration::from_secs(seconds)))
}

impl Check for Consent {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        match step {
            Step::Cluster(change) if change.key.kind == Kind::Pod && change.starts_deletion() => {
                pod_leaves(change, world)
            }
            Step::Cluster(change) if change.key.kind == Kind::NodeClaim => self.claim_changes(change, world),
            Step::Cloud(Happening::Ends { id, was_asked: true, .. }) => {
                let claim = world
                    .machines
                    .get(id)
                    .and_then(|machine| world.claim_of(machine))
                    .filter(|claim| is_voluntary(claim) && !is_out_of_time(claim, 0, world));
                let node = claim.and_then(|claim| world.model.node_of(claim));
                let stays = |pod: &&std::sync::Arc<Pod>| {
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

fn pod_leaves(change: &Change, world: &World<'_>) -> Verdict {
    let is_protected = || Some(Pod::of(&decode(change.old.as_ref()?).ok()?).ok()??.is_protected(world.now));
    let node = change.old.as_ref().and_then(|pod| pod["spec"]["nodeName"].as_str());
    let is_alive = world.machines.keys().any(|id| Some(crate::kubelet::node_name(id).as_str()) == node);
    let grace = change.old.as_ref().and_then(|pod| pod["spec"]["terminationGracePeriodSeconds"].as_u64()).unwrap_or(30);
    let claim = node.and_then(|node| world.model.claim_of(world.model.nodes().get(&Symbol::from(node))?));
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
            if is_pinned || (!is_overridden && world.model.pods_on(&node.name).any(|pod| pod.is_protected(world.now))) {
                return Err(format!("{name} is being removed despite {}", names::DO_NOT_DISRUPT));
            }
        }
        let pool = claim.pool.as_ref().and_then(|pool| world.model.pools.get(pool)?.parsed.as_ref().ok());
        let Some(pool) = pool.filter(|_| self.ordered.insert(name)) else { return Ok(()) };
        // A node that is ending counts in the total, as the order may have been decided before it began to.
        let nodes: Vec<_> = world.model.claims_of(&pool.name).filter(|claim| claim.is(Status::INITIALIZED)).collect();
        let stalled_after = world.settings_of(Some(&pool.name)).disruption.stalled_after;
        let has_stalled =
            |claim: &Claim| claim.blocked_since().is_some_and(|since| world.since(since) >= stalled_after);
        let disrupted = nodes
            .iter()
            .filter(|claim| is_voluntary(claim) && !claim.is(Status::INSTANCE_TERMINATING) && !has_stalled(claim))
            .count() as u64;
        match budgets::allowed(
            &pool.budgets,
            claim.cause().unwrap_or(Cause::Empty).budget(),
            nodes.len() as u64,
            world.now,
        ) {
            allowed if disrupted > allowed => Err(format!(
                "pool {} has {disrupted} nodes under disruption, and its budget allows {allowed}",
                pool.name
            )),
            _ => Ok(()),
        }
    }
}
