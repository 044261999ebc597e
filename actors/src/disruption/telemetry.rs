//! The spans that begin a disruption's trace, and its metrics in Karpenter's terms.

use std::time::Duration;

use fleetwright_engine::api::DisruptionReason;
use fleetwright_engine::disruption::Move;
use fleetwright_engine::model::Cause;
use tracing::Span;

use crate::telemetry::{meters, trace};

fn labels(cause: Cause, nodes: usize) -> [(&'static str, &'static str); 2] {
    let kind = match cause.budget() {
        DisruptionReason::Empty => "empty",
        DisruptionReason::Drifted => "",
        DisruptionReason::Underutilized if nodes > 1 => "multi",
        DisruptionReason::Underutilized => "single",
    };
    [("reason", meters::reason_label(cause)), ("consolidation_type", kind)]
}

pub(super) fn count(meter: &'static str, decision: &'static str, cause: Cause, nodes: usize) {
    let [reason, kind] = labels(cause, nodes);
    metrics::counter!(meter, &[("decision", decision), reason, kind]).increment(1);
}

pub(super) fn time_search(cause: Cause, nodes: usize, took: Duration) {
    metrics::histogram!(meters::SEARCH_TIME, &labels(cause, nodes)).record(took);
}

/// Counts a move, and starts its trace.
pub(super) fn decided(found: &Move) -> Span {
    count(meters::DECISIONS, if found.new.is_empty() { "delete" } else { "replace" }, found.cause, found.old.len());
    trace::span!(
        parent: None,
        "disruption",
        fleetwright.cause = found.cause.name(),
        fleetwright.nodes_removed = found.old.len() as i64,
        fleetwright.nodes = found.new.len() as i64,
        fleetwright.price_removed_per_hour = found.old_price.dollars(),
        fleetwright.price_per_hour = found.new_price().dollars(),
    )
}
