//! Records on each claim why its node stays.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus as Status};
use fleetwright_engine::disruption::{RetainKind, RetainReason};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Claim;
use futures::StreamExt;

use super::orders::WRITE_RETRY;
use super::{Disruption, Handles};
use crate::ports::cluster::{ClusterResult, Part};
use crate::runtime::Ctx;

const WRITES_IN_FLIGHT: usize = 16;

#[derive(Default)]
pub struct RetainReasons {
    by_claim: BTreeMap<Symbol, RetainReason>,
    is_writing: bool,
}

fn lacks(claim: &Claim, retain_reason: &RetainReason) -> bool {
    let written = claim.object.status.conditions.get(Status::RETAINED);
    !claim.is_retiring()
        && written.is_none_or(|written| {
            written.reason != retain_reason.kind.name() || written.message != retain_reason.message
        })
}

impl Disruption {
    pub(super) fn publish(&mut self, mut retain_reasons: BTreeMap<Symbol, RetainReason>, ctx: &mut Ctx<'_, Self>) {
        let (handles, held) = (&self.handles, &mut self.retain_reasons.by_claim);
        // A new leader spares every node for a while. Saying so would take two writes for each.
        let window = handles.settings.get().disruption.nomination_window;
        let is_new = handles.clock.since(handles.leading_since) <= window;
        retain_reasons.retain(|_, retain_reason| !is_new || retain_reason.kind != RetainKind::RecentlyChanged);
        let changed = retain_reasons.into_iter().filter(|(claim, retain_reason)| {
            held.insert(claim.clone(), retain_reason.clone()).as_ref() != Some(retain_reason)
        });
        if changed.count() > 0 {
            self.write_retain_reasons(ctx);
        }
    }

    pub(super) fn write_retain_reasons(&mut self, ctx: &mut Ctx<'_, Self>) {
        if self.retain_reasons.is_writing {
            return;
        }
        let (handles, snapshot) = (self.handles.clone(), self.handles.view.snapshot());
        self.retain_reasons.by_claim.retain(|claim, _| snapshot.claims().contains_key(claim));
        // A write here would void the precondition of an order that is on its way.
        let free = self.retain_reasons.by_claim.iter().filter(|(name, _)| !self.ordered.contains_key(*name));
        let due = Vec::from_iter(free.filter_map(|(name, retain_reason)| {
            snapshot
                .claims()
                .get(name)
                .filter(|claim| lacks(claim, retain_reason))
                .map(|claim| (claim.clone(), retain_reason.clone()))
        }));
        if due.is_empty() {
            return;
        }
        self.retain_reasons.is_writing = true;
        let round = async move {
            let results = futures::stream::iter(due)
                .map(|(claim, retain_reason)| write(&handles, claim, retain_reason))
                .buffer_unordered(WRITES_IN_FLIGHT);
            results.fold(false, async |any, result| any || result.is_err_and(|error| error.is_failure())).await
        };
        ctx.perform(round, |actor, has_failed, ctx| {
            actor.retain_reasons.is_writing = false;
            let settings = &actor.handles.settings.get().disruption;
            // For what has failed, or has changed meanwhile.
            ctx.wake_in(if has_failed { WRITE_RETRY } else { settings.search.sweep_interval });
        });
    }
}

async fn write(handles: &Handles, claim: Arc<Claim>, retain_reason: RetainReason) -> ClusterResult<()> {
    let finding =
        Finding::new(Status::RETAINED, ConditionStatus::True, retain_reason.kind.name(), &retain_reason.message);
    let written = handles.kube.update(&claim.object, Part::Status, |claim| {
        claim.status.conditions.set(finding, claim.metadata.generation, handles.clock.now());
    });
    written.await.map(drop)
}
