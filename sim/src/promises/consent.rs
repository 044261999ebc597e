//! Voluntary disruption breaks no budget, no PodDisruptionBudget and no `do-not-disrupt`.
//!
//! The Eviction API enforces PodDisruptionBudgets, so the check is that no pod leaves in any other way.

use std::collections::BTreeSet;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::api::{DisruptionReason, NodeClaimStatus as Status};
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
    claim.order().is_some() && !claim.is_interrupted()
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
                    .filter(|claim| is_voluntary(claim));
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
    match change.by {
        Writer::Controller if is_alive => Err(format!("{} was deleted rather than evicted", change.key)),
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
            if is_pinned || world.model.pods_on(&node.name).any(|pod| pod.is_protected(world.now)) {
                return Err(format!("{name} is being removed despite {}", names::DO_NOT_DISRUPT));
            }
        }
        let pool = claim.pool.as_ref().and_then(|pool| world.model.pools.get(pool)?.parsed.as_ref().ok());
        let Some(pool) = pool.filter(|_| self.ordered.insert(name)) else { return Ok(()) };
        // A node that is ending counts in the total, as the order may have been decided before it began to.
        let nodes: Vec<_> = world.model.claims_of(&pool.name).filter(|claim| claim.is(Status::INITIALIZED)).collect();
        let disrupted =
            nodes.iter().filter(|claim| is_voluntary(claim) && !claim.is(Status::INSTANCE_TERMINATING)).count() as u64;
        match budgets::allowed(&pool.budgets, DisruptionReason::Empty, nodes.len() as u64, world.now) {
            allowed if disrupted > allowed => Err(format!(
                "pool {} has {disrupted} nodes under disruption, and its budget allows {allowed}",
                pool.name
            )),
            _ => Ok(()),
        }
    }
}
