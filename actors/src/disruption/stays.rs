//! Records on each claim why its node stays.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus as Status};
use fleetwright_engine::disruption::Stay;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Claim;
use futures::StreamExt;

use super::Disruption;
use crate::env::Env;
use crate::ports::cluster::{ClusterResult, Part};
use crate::runtime::Ctx;

const WRITES_IN_FLIGHT: usize = 16;

#[derive(Default)]
pub struct Stays {
    by_claim: BTreeMap<Symbol, Stay>,
    is_writing: bool,
}

fn lacks(claim: &Claim, stay: &Stay) -> bool {
    let written = claim.object.status.conditions.get(Status::RETAINED);
    !claim.is_retiring()
        && written.is_none_or(|written| written.reason != stay.reason || written.message != stay.message)
}

impl Disruption {
    pub(super) fn publish(&mut self, mut stays: BTreeMap<Symbol, Stay>, ctx: &mut Ctx<'_, Self>) {
        let (env, held) = (&self.env, &mut self.stays.by_claim);
        // A new leader spares every node for a while. Saying so would take two writes for each.
        let window = env.settings().disruption.nomination_window;
        let is_new = env.leading_since().is_some_and(|since| env.clock.since(since) <= window);
        stays.retain(|_, stay| !is_new || stay.reason != Stay::RECENTLY_CHANGED);
        let changed =
            stays.into_iter().filter(|(claim, stay)| held.insert(claim.clone(), stay.clone()).as_ref() != Some(stay));
        if changed.count() > 0 {
            self.write_stays(ctx);
        }
    }

    pub(super) fn write_stays(&mut self, ctx: &mut Ctx<'_, Self>) {
        if self.stays.is_writing {
            return;
        }
        let (env, snapshot) = (self.env.clone(), self.env.snapshot());
        self.stays.by_claim.retain(|claim, _| snapshot.claims().contains_key(claim));
        // A write here would void the precondition of an order that is on its way.
        let free = self.stays.by_claim.iter().filter(|(name, _)| !self.ordered.contains_key(*name));
        let due = Vec::from_iter(free.filter_map(|(name, stay)| {
            snapshot.claims().get(name).filter(|claim| lacks(claim, stay)).map(|claim| (claim.clone(), stay.clone()))
        }));
        if due.is_empty() {
            return;
        }
        self.stays.is_writing = true;
        let round = async move {
            let results = futures::stream::iter(due)
                .map(|(claim, stay)| write(&env, claim, stay))
                .buffer_unordered(WRITES_IN_FLIGHT);
            results.fold(false, async |any, result| any || result.is_err_and(|error| error.is_failure())).await
        };
        ctx.perform(round, |actor, has_failed, ctx| {
            actor.stays.is_writing = false;
            let settings = &actor.env.settings().disruption;
            // For what has failed, or has changed meanwhile.
            ctx.wake_in(if has_failed { settings.order_retry } else { settings.search.sweep_interval });
        });
    }
}

async fn write(env: &Env, claim: Arc<Claim>, stay: Stay) -> ClusterResult<()> {
    let finding = Finding::new(Status::RETAINED, ConditionStatus::True, stay.reason, &stay.message);
    let written = env.kube.update(&claim.object, Part::Status, |claim| {
        claim.status.conditions.set(finding, claim.metadata.generation, env.now());
    });
    written.await.map(drop)
}
