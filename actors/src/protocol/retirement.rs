//! The order to retire a claim, which disruption, interruptions and node classes all give.

use std::sync::Arc;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus};
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use jiff::Timestamp;
use tracing::Span;

use crate::clients::{Kube, annotations_of};
use crate::ports::Tracer;
use crate::ports::cluster::{ClusterResult, Part};
use crate::telemetry::trace;

#[derive(Clone)]
pub struct Order {
    pub reason: &'static str,
    pub message: String,
    /// When the cluster was as the decision saw it. The claim's actor answers for the pods that have come since.
    pub decided_at: Timestamp,
    /// For the drain. It is written first and stays if the order fails, so it must be one that holds either way.
    pub deadline: Option<Timestamp>,
    /// An annotation to go with it.
    pub report: Option<(String, String)>,
}

impl Order {
    pub fn new(reason: &'static str, message: &str, decided_at: Timestamp) -> Self {
        Self { reason, message: message.to_owned(), decided_at, deadline: None, report: None }
    }
}

/// Whether the claim's order is Fleetwright's, and not one that another controller has left behind.
pub fn has_own_order(claim: &Claim) -> bool {
    let Some(order) = claim.object.status.conditions.get(NodeClaimStatus::DISRUPTION_REASON) else { return false };
    match claim.object.annotation(names::ORDERED_AT) {
        // The annotation outlives an order that is withdrawn, so it names the one that it is for.
        Some(stamp) => {
            claim.since(NodeClaimStatus::DISRUPTION_REASON).is_some_and(|since| format!("{since:.0}") == stamp)
        }
        // Release 0.1 wrote none. Karpenter gives the reason again as its message.
        None => !order.message.is_empty() && order.message != order.reason,
    }
}

#[derive(Clone)]
pub struct Retirements {
    pub kube: Kube,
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
    /// `claim` becomes the version that the order itself is written on.
    pub async fn order(&self, claim: &mut Arc<Claim>, order: Order) -> ClusterResult<()> {
        let Order { reason, message, decided_at, deadline, report } = order;
        let deadline = deadline.filter(|new| claim.drain_deadline().is_none_or(|old| *new < old));
        let notes = annotations_of([
            (names::TERMINATION_TIMESTAMP, deadline.map(|deadline| format!("{deadline:.0}"))),
            (names::RETIREMENT_TRACE, self.tracer.traceparent(&Span::current())),
            // An order that takes the place of another keeps that one's time.
            (names::ORDERED_AT, claim.order().is_none().then(|| format!("{decided_at:.0}"))),
        ]);
        *claim = Arc::new(Claim::of(self.kube.annotate(&claim.object, notes.chain(report)).await?));
        let finding = Finding::new(NodeClaimStatus::DISRUPTION_REASON, ConditionStatus::True, reason, message);
        let ordered = self.kube.update(&claim.object, Part::Status, |claim| {
            claim.status.conditions.set(finding, claim.metadata.generation, decided_at);
        });
        ordered.await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tests::objects::{at, claim, condition, merged};

    #[test]
    fn an_order_is_known_by_its_annotation_or_else_as_release_0_1_wrote_it() {
        let is_own = |stamp: Option<i64>, message: &str| {
            let order = merged(condition("DisruptionReason", "Drifted"), json!({"message": message}));
            let metadata = json!({"annotations": {names::ORDERED_AT: stamp.map(at)}});
            has_own_order(&claim("a", json!({"metadata": metadata, "status": {"conditions": [order]}})))
        };
        assert!(is_own(Some(0), "Drifted") && is_own(None, "it has drifted"));
        assert!(!is_own(None, "Drifted") && !is_own(None, ""));
        // The annotation is that of an earlier order, which was withdrawn.
        assert!(!is_own(Some(-60), "it has drifted"));
    }
}
