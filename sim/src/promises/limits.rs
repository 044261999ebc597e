//! No launch takes a pool over its limits.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use fleetwright_engine::resources::{Resource, Resources};
use jiff::Timestamp;

use super::{Check, Step, Verdict, World};
use crate::aws::{Happening, Machine};

/// A launch may be for a claim that was made under the earlier limits, for as long as its token lives.
const EARLIER_LIMITS_LAST: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Limits {
    changed_at: BTreeMap<String, Timestamp>,
}

impl Check for Limits {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        if let Some(change) = step.change_of(Kind::NodePool)
            && let (Some(old), Some(new)) = (&change.old, &change.new)
            && old["spec"]["limits"] != new["spec"]["limits"]
        {
            self.changed_at.insert(change.key.name.clone(), world.now);
        }
        let Step::Cloud(Happening::Launched(launched)) = step else { return Ok(()) };
        let Some(name) = launched.tags.get(names::NODE_POOL) else { return Ok(()) };
        let Some(pool) = world.model.pools.get(&Symbol::from(name)).and_then(|entry| entry.parsed.as_ref().ok()) else {
            return Ok(());
        };
        if !pool.limits.is_limited()
            || self.changed_at.get(name).is_some_and(|at| world.since(*at) < EARLIER_LIMITS_LAST)
        {
            return Ok(());
        }
        // For the launch of a replacement, the nodes that are being replaced count as being retired.
        let is_replacement = world.recorded_on(launched).any(|(claim, _)| claim.replacement.is_some());
        let moves =
            world.model.claims().values().filter_map(|claim| claim.replacement.as_ref()).filter(|_| is_replacement);
        let replaced: Vec<_> = moves.flat_map(|own| &own.claims).map(String::as_str).collect();
        // A replacement may overtake a claim that had its room first.
        let claimed_at = world.recorded_on(launched).find_map(|(claim, _)| claim.created()).filter(|_| !is_replacement);
        let has_overtaken =
            |claim: &Claim| claim.replacement.is_some() && claimed_at.is_some_and(|at| claim.created() >= Some(at));
        let counts = |machine: &&std::sync::Arc<Machine>| {
            let is_in_service = match world.claim_of(machine) {
                Some(claim) => {
                    !claim.is_deleting() && !has_overtaken(claim) && !replaced.contains(&claim.name.as_str())
                }
                None => world.recorded_on(machine).any(|(claim, _)| !has_overtaken(claim)),
            };
            is_in_service && machine.tags.get(names::NODE_POOL) == Some(name)
        };
        let sizes: Vec<_> = world.machines.values().filter(counts).map(|machine| capacity(machine, world)).collect();
        if sizes.len() as i64 > pool.limits.nodes {
            return Err(format!(
                "with {}, pool {name} has {} nodes, and its limit is {}",
                launched.id,
                sizes.len(),
                pool.limits.nodes
            ));
        }
        let total: Resources = sizes.into_iter().sum();
        match total.present().find(|(resource, amount)| *amount > pool.limits.resources[*resource]) {
            Some((resource, amount)) => {
                let (has, limit) = (resource.describe(amount), resource.describe(pool.limits.resources[resource]));
                Err(format!("with {}, pool {name} has {has}, and its limit is {limit}", launched.id))
            }
            None => Ok(()),
        }
    }
}

/// Memory is known only once a node reports it, so until then a launch is held to the estimate.
fn capacity(machine: &Machine, world: &World<'_>) -> Resources {
    let estimate = f64::from(machine.kind.memory_mib.saturating_sub(64))
        * (1.0 - world.conditions.settings.offerings.vm_memory_overhead);
    let memory = world.claim_of(machine).map_or((estimate as i64) << 20, |claim| claim.capacity[Resource::Memory]);
    machine.kind.devices().with(Resource::Cpu, 1000 * i64::from(machine.kind.vcpus)).with(Resource::Memory, memory)
}
