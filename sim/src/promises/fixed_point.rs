//! With unchanged input, launches and evictions stop.

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::labels::Symbol;

use super::{Check, Step, Verdict, World};
use crate::aws::Happening;
use crate::faults::FaultKind;

pub struct FixedPoint;

impl Check for FixedPoint {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        let what = match step {
            Step::Cloud(Happening::Launched(machine)) => format!("{} was launched", machine.id),
            // A drain that began earlier may go on for as long as it is blocked.
            Step::Cluster(change) if change.key.kind == Kind::NodeClaim && change.starts_deletion() => {
                let node = world
                    .model
                    .claims()
                    .get(&Symbol::from(&change.key.name))
                    .and_then(|claim| world.model.node_of(claim));
                match node.and_then(|node| world.model.pods_on(&node.name).find(|pod| pod.occupies())) {
                    Some(pod) => format!("the node of pod {} began to be drained", pod.id),
                    None => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        // While new nodes are of no use, a pool goes on with its trials.
        let spoils_nodes = |kind| !matches!(kind, FaultKind::NoCapacity | FaultKind::LaunchError);
        let calm = world.since(world.conditions.disturbed_at);
        if calm <= world.settling_time() || world.aws.active_faults().iter().any(|fault| spoils_nodes(fault.kind)) {
            return Ok(());
        }
        Err(format!("{what} {} s after the last change", calm.as_secs()))
    }
}
