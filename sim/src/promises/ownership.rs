//! What is not the controller's is never touched, and what is its own is ended only for a reason.

use fleetwright_engine::names;
use serde_json::Value;

use super::records::{Claim, annotation};
use super::{Allowance, Allowances, Check, Step, Verdict, World};
use crate::aws::Happening;
use crate::cluster::{Writer, is_deleting};

/// The annotation of a Node or a pod that a scenario has put there to be left alone, and the taint of such a Node.
pub const BYSTANDER: &str = "example.com/bystander";

pub struct Ownership;

impl Check for Ownership {
    fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let records = world.records;
        match step {
            Step::Cluster(change) if change.by != Writer::Other => {
                if let Some(old) = change.old.as_ref().filter(|old| annotation(old, BYSTANDER).is_some()) {
                    if !is_ours_to_release(old, world) {
                        return Err(format!("{} is a bystander, and was changed", change.key));
                    }
                    allowances.count(Allowance::CopiedFinalizer, &change.key);
                }
                match step.claim(world) {
                    Some((claim, _)) if change.starts_deletion() => has_reason(claim, world),
                    _ => Ok(()),
                }
            }
            Step::Cloud(Happening::Ends { id, was_asked: true, .. }) => {
                let Some(machine) = records.machines.get(id) else { return Ok(()) };
                let is_dealt = |claim: &&Claim| claim.launch.as_ref().is_some_and(|record| record["instanceId"] == *id);
                let mut claims = records.recorded_on(machine).filter(is_dealt).chain(records.claim_of(machine));
                match claims.find(|claim| !claim.is_deleting()) {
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

/// The controller may take its finalizer off a Node that has copied it and names an ended instance, as nothing else would.
fn is_ours_to_release(node: &Value, world: &World<'_>) -> bool {
    let instance = node["spec"]["providerID"].as_str().and_then(|id| id.rsplit('/').next());
    is_deleting(node)
        && instance.is_some_and(|id| !world.records.machines.contains_key(id) && !world.aws.is_bystander(id))
}

fn has_reason(claim: &Claim, world: &World<'_>) -> Verdict {
    let records = world.records;
    let (Some(name), Some(node), Some(_)) = (&claim.node, records.node_of(claim), records.machine_of(claim)) else {
        return Ok(());
    };
    let has_expired = claim.expires_at.is_some_and(|time| time <= world.latest());
    let has_failed = annotation(&claim.object, names::FAILURE).is_some() && claim.initialized_at.is_none();
    let wanted = records.spec_of(&claim.pool)["replicas"].as_u64();
    let others = || records.claims_of(&claim.pool).filter(|other| other.name != claim.name && !other.is_deleting());
    let is_surplus = wanted.is_some_and(|wanted| others().count() as u64 >= wanted);
    if is_deleting(&node.object) || claim.order.is_some() || has_expired || has_failed || is_surplus {
        return Ok(());
    }
    Err(format!("{} was deleted for no reason, with its node {name}", claim.name))
}
