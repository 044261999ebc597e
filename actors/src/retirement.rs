//! The order to retire a claim, which disruption, interruptions and node classes all give.

use std::sync::Arc;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus};
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use jiff::Timestamp;
use tracing::Span;

use crate::env::Env;
use crate::ports::cluster::{ClusterResult, Part};

impl Env {
    /// Writes the order, if the claim is still as it was when that was decided. An earlier deadline stands.
    ///
    /// The deadline is written first and stays if the order fails, so it must be one that holds either way.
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
