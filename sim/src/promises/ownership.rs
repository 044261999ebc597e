//! What is not the controller's is never touched, and what is its own is ended only for a reason.

use fleetwright_actors::ports::cloud::instance_id;
use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::labels::Symbol;
use serde_json::Value;

use super::{Check, Step, Verdict, World};
use crate::aws::Happening;
use crate::cluster::{Change, Writer, is_deleting};
use crate::kubelet::node_name;

/// The annotation of a Node or a pod that a scenario has put there to be left alone, and the taint of such a Node.
pub const BYSTANDER: &str = "example.com/bystander";

pub struct Ownership;

impl Check for Ownership {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        match step {
            Step::Cluster(change) if change.by != Writer::Other => {
                if change.old.as_ref().is_some_and(|old| {
                    old["metadata"]["annotations"][BYSTANDER].is_string() && !is_ours_to_release(old, world)
                }) {
                    return Err(format!("{} is a bystander, and was changed", change.key));
                }
                if change.key.kind == Kind::NodeClaim && change.starts_deletion() {
                    has_reason(change, world)
                } else {
                    Ok(())
                }
            }
            Step::Cloud(Happening::Ends { id, was_asked: true, .. }) => {
                let Some(machine) = world.machines.get(id) else { return Ok(()) };
                let dealt = world.recorded_on(machine).filter(|(_, record)| record["instanceId"] == id.as_str());
                match dealt.map(|(claim, _)| claim).chain(world.claim_of(machine)).find(|claim| !claim.is_deleting()) {
                    Some(claim) => Err(format!("{id} was terminated, and {} is not being deleted", claim.name)),
                    None => Ok(()),
                }
            }
            Step::Tick => match world.aws.trespass() {
                Some((action, id)) => Err(format!("{action} was called for {id}, which is a bystander")),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }
}

/// A Node that has copied the finalizer, and states an instance that has ended, would else never be deleted.
fn is_ours_to_release(node: &Value, world: &World<'_>) -> bool {
    let instance = node["spec"]["providerID"].as_str().and_then(instance_id);
    is_deleting(node) && instance.is_some_and(|id| !world.machines.contains_key(id) && !world.aws.is_bystander(id))
}

/// The node is found by its instance's name, so that no other can stand in for it.
fn has_reason(change: &Change, world: &World<'_>) -> Verdict {
    let Some(claim) = world.model.claims().get(&Symbol::from(&change.key.name)) else { return Ok(()) };
    let instance = claim.provider_id().and_then(instance_id).filter(|id| world.machines.contains_key(*id));
    let node = instance.and_then(|id| world.model.nodes().get(&Symbol::from(node_name(id))));
    let has_expired = claim.expires_at().is_some_and(|time| time <= world.latest());
    let has_failed =
        claim.object.annotation(fleetwright_engine::names::FAILURE).is_some() && !claim.is(Status::INITIALIZED);
    let pool = claim.pool.as_ref().and_then(|pool| world.model.pools.get(pool)?.parsed.as_ref().ok());
    let is_surplus = pool.is_some_and(|pool| {
        pool.replicas
            .is_some_and(|wanted| world.model.claims_of(&pool.name).filter(|own| !own.is_deleting()).count() >= wanted)
    });
    match node.filter(|node| !(node.deleting || claim.order().is_some() || has_expired || has_failed || is_surplus)) {
        Some(node) => Err(format!("{} was deleted for no reason, with its node {}", claim.name, node.name)),
        None => Ok(()),
    }
}
