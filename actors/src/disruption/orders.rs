//! Writes the orders to retire claims.

use std::sync::Arc;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus};
use fleetwright_engine::disruption::Cause;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use jiff::Timestamp;
use tracing::Span;

use super::Disruption;
use crate::env::Env;
use crate::ports::cluster::{ClusterError, ClusterResult, Part};
use crate::runtime::{Behavior, Ctx};

/// On a NodeClaim: the last version on which an order was called off.
const CALLED_OFF: &str = "fleetwright.io/called-off";

impl Env {
    /// Writes the order, if the claim is still as it was when that was decided. An earlier deadline stands.
    ///
    /// `claim` becomes the version that the order itself is written on. `report` is an annotation to go with it.
    pub async fn order_retirement(
        &self,
        claim: &mut Arc<Claim>,
        reason: &str,
        message: &str,
        deadline: Option<Timestamp>,
        report: Option<(String, String)>,
    ) -> ClusterResult<()> {
        let deadline = deadline.filter(|new| claim.drain_deadline().is_none_or(|old| *new < old));
        let notes = [
            (names::TERMINATION_TIMESTAMP, deadline.map(|deadline| format!("{deadline:.0}"))),
            (names::RETIREMENT_TRACE, self.tracer.traceparent(&Span::current())),
        ];
        let stamped = self.kube.update(&claim.object, Part::Main, |object| {
            for (key, value) in
                notes.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).chain(report)
            {
                object.metadata.annotations.get_or_insert_default().insert(key, value);
            }
        });
        let (order, now) =
            (Finding::new(NodeClaimStatus::DISRUPTION_REASON, ConditionStatus::True, reason, message), self.now());
        *claim = Arc::new(Claim::of(stamped.await?));
        let ordered = self.kube.update(&claim.object, Part::Status, |claim| {
            claim.status.conditions.set(order, claim.metadata.generation, now);
        });
        ordered.await.map(drop)
    }
}

impl Disruption {
    /// `of_move` is the trace of the move that the order is part of.
    pub(super) fn order(&mut self, claim: Arc<Claim>, cause: Cause, of_move: Option<&str>, ctx: &mut Ctx<'_, Self>) {
        let message = match cause {
            Cause::Empty => "only daemons run on the node",
            Cause::Underutilized => "its pods can run elsewhere for less",
            Cause::Concentrated => "its spot type has over its share",
            Cause::Drifted => claim.drift().map_or("it has drifted", |found| &found.message),
            Cause::Expiring => "it is about to expire",
        };
        let span = self.env.retirement_span(&claim, cause.name(), of_move);
        self.write_order(claim.clone(), cause.name(), message.to_owned(), None, span, ctx);
    }

    /// Its pods cannot be counted on to stop, so the drain has no time at all.
    pub(super) fn order_repair(&mut self, claim: Arc<Claim>, ailment: String, ctx: &mut Ctx<'_, Self>) {
        self.env.warn(&claim.object, "NodeRepair", format!("Replacing the node, as {ailment}"));
        let span = self.env.retirement_span(&claim, NodeClaimStatus::UNHEALTHY, None);
        self.write_order(claim, NodeClaimStatus::UNHEALTHY, ailment, Some(self.env.now()), span, ctx);
    }

    fn write_order(
        &mut self,
        mut claim: Arc<Claim>,
        reason: &'static str,
        message: String,
        deadline: Option<Timestamp>,
        span: Span,
        ctx: &mut Ctx<'_, Self>,
    ) {
        self.ordered.insert(claim.name.clone(), None);
        let env = self.env.clone();
        let write = async move {
            let result = env.order_retirement(&mut claim, reason, &message, deadline, None).await;
            if is_unsettled(&result) {
                call_off(&env, &claim).await;
            }
            (claim, result.is_ok())
        };
        ctx.perform_in(span, write, |disruption, (claim, was_written), ctx| {
            disruption.ordered.insert(claim.name.clone(), Some(claim));
            if !was_written {
                disruption.records.values_mut().for_each(super::Record::forget_search);
            }
            disruption.wake(ctx);
        });
    }
}

fn is_unsettled<T>(result: &ClusterResult<T>) -> bool {
    matches!(result, Err(ClusterError::Unknown(_) | ClusterError::Refused { .. }))
}

/// Ends once the claim is past the version that an order was written on, so that the order has landed or never will.
/// Until then it counts against the budget. To repeat it instead would carry it into a time that no budget allows.
async fn call_off(env: &Env, claim: &Claim) {
    let version = claim.object.metadata.resource_version.clone().unwrap_or_default();
    loop {
        tokio::time::sleep(env.settings_of(claim.pool.as_ref()).disruption.order_retry).await;
        let marked = env.kube.update(&claim.object, Part::Main, |object| {
            object.metadata.annotations.get_or_insert_default().insert(CALLED_OFF.to_owned(), version.clone());
        });
        if !is_unsettled(&marked.await) {
            return;
        }
    }
}
