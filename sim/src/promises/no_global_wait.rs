//! After the first sync, each pending pod gets a decision and each Node its registration, whatever else is stuck.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::PodId;
use jiff::Timestamp;

use super::{Check, Step, Verdict, World};

const SLACK: Duration = Duration::from_secs(10);
/// The longest back-off after a failed call.
const RETRY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct NoGlobalWait {
    /// Since when each pending pod has waited for a decision. `None` once it has one.
    pods: BTreeMap<PodId, Option<Timestamp>>,
    last_decision: Timestamp,
    /// When more pods last waited than the queue of Events holds.
    flooded_at: Timestamp,
    unregistered: BTreeMap<Symbol, Timestamp>,
}

impl Check for NoGlobalWait {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        if let Some((id, change)) = step.pod() {
            if change.new.is_some() && world.model.pending().contains_key(&id) {
                self.pods.entry(id).or_insert(Some(world.now));
            } else {
                self.pods.remove(&id);
            }
        }
        if step.word_on_pod().and_then(|(id, _)| self.pods.get_mut(&id)?.take()).is_some() {
            self.last_decision = world.now;
        }
        if self.pods.len() > world.conditions.settings.events.mailbox {
            self.flooded_at = world.now;
        }
        let (Step::Tick, Some(synced_at)) = (step, world.conditions.synced_at) else { return Ok(()) };
        // The Events of a flood are dropped, so for its pods the claims that were bought tell of the decision.
        let booting = world.model.claims().values().filter(|claim| !claim.is(NodeClaimStatus::INITIALIZED));
        let bought: BTreeSet<_> = booting.flat_map(|claim| claim.bought_for.0.keys()).collect();
        for (id, since) in self.pods.iter_mut().filter(|(_, since)| since.is_some_and(|at| at <= self.flooded_at)) {
            since.take_if(|_| world.model.pod(id).is_some_and(|pod| bought.contains(&pod.class.key())));
        }
        self.pods.values_mut().for_each(|since| _ = since.take_if(|since| world.may_have_lost_word(*since)));
        let watch_delay = world.conditions.watch_delay.saturating_mul(3).saturating_add(world.lag());

        let settings = &world.conditions.settings.provisioner;
        let rounds = u32::try_from(settings.late_rounds).unwrap_or(u32::MAX).saturating_add(1);
        let late_pools = settings.bid_deadline.saturating_mul(2).saturating_mul(rounds);
        let limit = [settings.batch_max, late_pools, watch_delay].into_iter().fold(SLACK, Duration::saturating_add);
        // Decisions are seen as Events, which take a while to be written for a large batch.
        let is_writing = world.since(self.last_decision) < Duration::from_secs(1);
        for (pod, since) in self.pods.iter().filter_map(|(pod, since)| Some((pod, (*since)?.max(synced_at)))) {
            if !is_writing && world.since(since) > limit {
                return Err(format!("pod {pod} has had no decision for {} s", world.since(since).as_secs()));
            }
        }

        let waiting = world.model.claims().values().filter(|claim| {
            !claim.is(NodeClaimStatus::REGISTERED) && !claim.is_retiring() && world.model.node_of(claim).is_some()
        });
        let since = |name: &Symbol| self.unregistered.get(name).copied().unwrap_or(world.now).max(synced_at);
        self.unregistered = waiting.map(|claim| (claim.name.clone(), since(&claim.name))).collect();
        match self
            .unregistered
            .iter()
            .find(|(_, since)| world.since(**since) > (RETRY + SLACK).saturating_add(watch_delay))
        {
            Some((claim, since)) => {
                Err(format!("the Node of {claim} has not been registered for {} s", world.since(*since).as_secs()))
            }
            None => Ok(()),
        }
    }
}
