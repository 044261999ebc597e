//! The order to retire a claim, which disruption, interruptions and node classes all give.

use std::sync::Arc;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus};
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use jiff::Timestamp;
use tracing::Span;

use crate::clients::kube::Kube;
use crate::ports::cluster::{ClusterResult, Part};
use crate::ports::{Clock, Tracer};
use crate::telemetry::trace;

#[derive(Clone)]
pub struct Retirements {
    pub kube: Kube,
    pub clock: Clock,
    pub tracer: Arc<dyn Tracer>,
}

impl Retirements {
    /// The span of one claim's retirement, within that of its move if it is part of one. It is linked to its purchase.
    pub fn span(&self, claim: &Claim, cause: &str, of_move: Option<&str>) -> Span {
        let span = trace::span!(
            parent: None,
            "retirement",
            fleetwright.cause = cause,
            fleetwright.nodeclaim = claim.name.as_str(),
            fleetwright.nodepool = claim.pool.as_deref(),
            k8s.node.name = claim.object.status.node_name.as_deref(),
        );
        if let Some(parent) = of_move {
            self.tracer.set_parent(&span, parent);
        }
        let earlier =
            [names::TRACE, names::RETIREMENT_TRACE].into_iter().filter_map(|key| claim.object.annotation(key));
        earlier.for_each(|traceparent| self.tracer.link(&span, traceparent));
        span
    }

    /// Writes the order, if the claim is still as it was when that was decided. An earlier deadline stands.
    ///
    /// The deadline is written first and stays if the order fails, so it must be one that holds either way.
    /// `claim` becomes the version that the order itself is written on. `report` is an annotation to go with it.
    pub async fn order(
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
        let (order, now) = (
            Finding::new(NodeClaimStatus::DISRUPTION_REASON, ConditionStatus::True, reason, message),
            self.clock.now(),
        );
        *claim = Arc::new(Claim::of(stamped.await?));
        let ordered = self.kube.update(&claim.object, Part::Status, |claim| {
            claim.status.conditions.set(order, claim.metadata.generation, now);
        });
        ordered.await.map(drop)
    }
}
