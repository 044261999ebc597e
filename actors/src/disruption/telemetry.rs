//! The spans that begin a disruption's trace, and its metrics in Karpenter's terms.

use std::time::Duration;

use fleetwright_engine::api::DisruptionReason;
use fleetwright_engine::disruption::Move;
use fleetwright_engine::model::{Cause, Claim};
use fleetwright_engine::names;
use tracing::Span;

use crate::env::Env;
use crate::{meters, trace};

pub fn reason_label(cause: Cause) -> &'static str {
    match cause.budget() {
        DisruptionReason::Empty => "empty",
        DisruptionReason::Underutilized => "underutilized",
        DisruptionReason::Drifted => "drifted",
    }
}

fn labels(cause: Cause, nodes: usize) -> [(&'static str, &'static str); 2] {
    let kind = match cause.budget() {
        DisruptionReason::Empty => "empty",
        DisruptionReason::Drifted => "",
        DisruptionReason::Underutilized if nodes > 1 => "multi",
        DisruptionReason::Underutilized => "single",
    };
    [("reason", reason_label(cause)), ("consolidation_type", kind)]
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

impl Env {
    /// The span of one claim's retirement, within that of its move if it is part of one. It is linked to its purchase.
    pub fn retirement_span(&self, claim: &Claim, cause: &str, of_move: Option<&str>) -> Span {
        let span = trace::span!(
            parent: None,
            "retirement",
            fleetwright.cause = cause,
            fleetwright.nodeclaim = claim.name.as_str(),
            fleetwright.nodepool = claim.pool.as_deref(),
            k8s.node.name = claim.object.status.node_name.as_deref(),
        );
        of_move.inspect(|parent| self.tracer.set_parent(&span, parent));
        let earlier =
            [names::TRACE, names::RETIREMENT_TRACE].into_iter().filter_map(|key| claim.object.annotation(key));
        earlier.for_each(|traceparent| self.tracer.link(&span, traceparent));
        span
    }
}
