//! Once things have settled, nothing is left half done.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_actors::ports::cloud::instance_id;
use fleetwright_engine::model::Claim;
use fleetwright_engine::taints::Taint;
use jiff::Timestamp;

use super::{BYSTANDER, Check, Step, Verdict, World};

/// Longer than any of these states lasts in the usual course.
const PASSES_WITHIN: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct NoLeftovers {
    /// Since when each has been so.
    seen: BTreeMap<String, Timestamp>,
}

impl Check for NoLeftovers {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        if !matches!(step, Step::Tick) {
            return Ok(());
        }
        let found = if world.settled_for().is_zero() { Vec::new() } else { leftovers(world) };
        let since = |what: &String| self.seen.get(what).copied().unwrap_or(world.now);
        self.seen = found.into_iter().map(|what| (what.clone(), since(&what))).collect();
        self.seen
            .iter()
            .find(|(_, since)| world.since(**since) > PASSES_WITHIN)
            .map_or(Ok(()), |(what, _)| Err(what.clone()))
    }
}

fn leftovers(world: &World<'_>) -> Vec<String> {
    let model = world.model;
    let has_ended = |provider_id: &str| instance_id(provider_id).is_some_and(|id| !world.machines.contains_key(id));
    let of_claim = |claim: &Claim| {
        let node = model.node_of(claim);
        let is_held_up = claim.blocked_since().is_some()
            && node.is_some_and(|node| model.pods_on(&node.name).any(|pod| model.blocker(pod, world.now).is_some()));
        match claim.provider_id() {
            None if claim.problem.is_none() => Some("has neither an instance nor an end"),
            Some(id) if has_ended(id) => Some("has outlived its instance"),
            _ if claim.is_retiring() => (!is_held_up).then_some("is still being retired, and no pod blocks that"),
            _ => node
                .is_some_and(|node| node.is_held || node.taints.contains(&Taint::disrupted()))
                .then_some("stays, and its node is still closed"),
        }
    };
    let claims =
        model.claims().values().filter_map(|claim| Some(format!("NodeClaim {} {}", claim.name, of_claim(claim)?)));
    let nodes = model.nodes().values().filter(|node| {
        node.provider_id.as_deref().is_some_and(has_ended)
            && node.taints.iter().all(|taint| taint.key.as_str() != BYSTANDER)
    });
    let classes = model
        .classes
        .values()
        .filter(|class| class.is_deleting() && model.claims().values().all(|claim| claim.class_name() != class.name()));
    claims
        .chain(nodes.map(|node| format!("Node {} has outlived its instance", node.name)))
        .chain(
            classes.map(|class| format!("EC2NodeClass {} is still being deleted, and no claim uses it", class.name())),
        )
        .collect()
}
