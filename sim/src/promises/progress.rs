//! Once things have settled, a pod is pending only if no pool can serve it, and it has been told why.

use std::collections::{BTreeMap, BTreeSet};

use fleetwright_engine::model::{PodId, Snapshot};
use fleetwright_engine::offerings::Exclusion;
use fleetwright_engine::schedule::Offline;
use jiff::Timestamp;

use super::{Check, Step, Verdict, World};
use crate::aws::ZONES;

#[derive(Default)]
pub struct Progress {
    pending_since: BTreeMap<PodId, Timestamp>,
    explained: BTreeSet<PodId>,
    /// Pods that were found beyond help, and the disturbance after which they were.
    excused: BTreeMap<PodId, Timestamp>,
}

impl Check for Progress {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        if let Some((id, change)) = step.pod() {
            if change.new.is_some() && world.model.pending().contains_key(&id) {
                self.pending_since.entry(id).or_insert(world.now);
            } else {
                _ = (self.pending_since.remove(&id), self.explained.remove(&id), self.excused.remove(&id));
            }
        }
        if let Some((id, "FailedScheduling" | "FailedLaunch")) = step.word_on_pod() {
            self.explained.insert(id);
        }
        if !matches!(step, Step::Tick) || self.pending_since.is_empty() {
            return Ok(());
        }
        let (limit, disturbed_at) = (world.settling_time(), world.conditions.disturbed_at);
        let is_overdue = |(pod, since): &(&PodId, &Timestamp)| {
            world.since(disturbed_at.max(**since)) > limit && self.excused.get(*pod) != Some(&disturbed_at)
        };
        let overdue: Vec<_> = self.pending_since.iter().filter(is_overdue).collect();
        let servable = if overdue.is_empty() { BTreeSet::new() } else { servable(world) };
        for (pod, since) in overdue {
            let waited = world.since(*since).as_secs();
            if servable.contains(pod) {
                return Err(format!("pod {pod} has been pending for {waited} s, and a pool could serve it"));
            }
            if !self.explained.contains(pod) {
                return Err(format!("pod {pod} has been pending for {waited} s, and nothing says why"));
            }
            self.excused.insert(pod.clone(), disturbed_at);
        }
        Ok(())
    }
}

/// The pending pods for which a plan buys a node that no fault covers.
fn servable(world: &World<'_>) -> BTreeSet<PodId> {
    let mut market = world.aws.market.clone();
    market.zones.retain(|zone, _| ZONES.contains(&zone.as_str()));
    // A claim that never delivers must not count as room, and a pool that says that it is not Ready has said why.
    let mut model: Snapshot = world.model.clone();
    for claim in world.model.claims().values().filter(|claim| world.model.node_of(claim).is_none()) {
        model.set_claim(&claim.name, None);
    }
    for (name, _) in world.model.pools.iter().filter(|(_, pool)| {
        pool.object.status.conditions.get("Ready").is_some() && !pool.object.status.conditions.is_true("Ready")
    }) {
        model.pools.remove(name);
    }
    let mut offline = Offline::new(&model, &market, world.conditions.settings.sizing(), |pool| {
        world.settings_of(Some(&pool.object.name().into())).flexibility()
    });
    for fault in world.aws.active_faults() {
        offline.exclude(&Exclusion { scope: fault.scope.requirements(), reason: String::new() });
    }
    let purchases = offline.plan(&model, world.conditions.settings.policy(), world.now).purchases;
    purchases.iter().flat_map(|purchase| &purchase.pods).map(|pod| pod.id.clone()).collect()
}
