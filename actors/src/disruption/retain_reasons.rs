//! Records on each claim why its node stays.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus as Status};
use fleetwright_engine::disruption::{RetainKind, RetainReason};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Snapshot};
use futures::StreamExt;

use super::orders::WRITE_RETRY;
use super::{Disruption, Handles};
use crate::clients::Offloaded;
use crate::ports::cluster::{ClusterResult, Part};
use crate::runtime::{Ctx, Rounds};

const WRITES_IN_FLIGHT: usize = 16;

#[derive(Default)]
pub struct RetainReasons {
    by_claim: Offloaded<BTreeMap<Symbol, RetainReason>>,
    writes: Rounds,
}

fn lacks(claim: &Claim, retain_reason: &RetainReason) -> bool {
    let written = claim.object.status.conditions.get(Status::RETAINED);
    !claim.is_retiring()
        && written.is_none_or(|written| {
            written.reason != retain_reason.kind.name() || written.message != retain_reason.message
        })
}

/// Forgets the claims that are gone, and returns those that do not show their reason yet.
fn unwritten(by_claim: &mut BTreeMap<Symbol, RetainReason>, snapshot: &Snapshot) -> Vec<(Arc<Claim>, RetainReason)> {
    let mut due = Vec::new();
    by_claim.retain(|name, reason| {
        let Some(claim) = snapshot.claims().get(name) else { return false };
        if lacks(claim, reason) {
            due.push((claim.clone(), reason.clone()));
        }
        true
    });
    due
}

impl Disruption {
    pub(super) fn publish(&mut self, mut retain_reasons: BTreeMap<Symbol, RetainReason>, ctx: &mut Ctx<'_, Self>) {
        let handles = &self.handles;
        // A new leader spares every node for a while. Saying so would take two writes for each.
        let window = handles.settings.get().disruption.nomination_window;
        let is_new = handles.clock.since(handles.leading_since) <= window;
        let merge = handles.compute.run_on(&self.retain_reasons.by_claim, move |held| {
            retain_reasons.retain(|_, reason| !is_new || reason.kind != RetainKind::RecentlyChanged);
            let has_news = retain_reasons.iter().any(|(claim, reason)| held.get(claim) != Some(reason));
            held.extend(retain_reasons);
            has_news
        });
        ctx.perform(merge, |actor, has_news, ctx| {
            if has_news {
                actor.write_retain_reasons(ctx);
            }
        });
    }

    pub(super) fn write_retain_reasons(&mut self, ctx: &mut Ctx<'_, Self>) {
        if !self.retain_reasons.writes.begin() {
            return;
        }
        let snapshot = self.handles.view.snapshot();
        let find = self.handles.compute.run_on(&self.retain_reasons.by_claim, move |held| unwritten(held, &snapshot));
        ctx.perform(find, |actor, mut due, ctx| {
            // A write here would void the precondition of an order that is on its way.
            due.retain(|(claim, _)| !actor.ordered.contains_key(&claim.name));
            if !due.is_empty() {
                actor.write_all(due, ctx);
            } else if actor.retain_reasons.writes.end() {
                actor.write_retain_reasons(ctx);
            }
        });
    }

    fn write_all(&self, due: Vec<(Arc<Claim>, RetainReason)>, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        let round = async move {
            let results = futures::stream::iter(due)
                .map(|(claim, retain_reason)| write(&handles, claim, retain_reason))
                .buffer_unordered(WRITES_IN_FLIGHT);
            results.fold(false, async |any, result| any || result.is_err_and(|error| error.is_failure())).await
        };
        ctx.perform(round, |actor, has_failed, ctx| {
            actor.retain_reasons.writes.end();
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
