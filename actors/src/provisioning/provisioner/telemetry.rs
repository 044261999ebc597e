//! What the provisioner tells of its batches: their spans, their metrics and the live view's notes.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetwright_engine::model::{Pod, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::price::Price;
use jiff::Timestamp;
use tracing::Span;
use tracing::field::Empty;

use super::auction::Report;
use super::pending::Handles;
use crate::protocol::provisioner::AuctionNote;
use crate::telemetry::{meters, trace};

/// How many auctions the live view shows.
const AUCTIONS_KEPT: usize = 20;

/// The root of a trace, linked to the drains and the `failures` that its pods come from, which it then clears.
pub fn batch_span(handles: &Handles, snapshot: &Snapshot, homeless: &[&Arc<Pod>], failures: &mut Vec<String>) -> Span {
    // A batch that only confirms nominations has no trace.
    if homeless.is_empty() {
        return Span::none();
    }
    let span = trace::span!(parent: None, "batch", fleetwright.pods = homeless.len() as i64);
    let drain_of = |pod: &Pod| {
        snapshot.claim_of(snapshot.nodes().get(pod.node.as_ref()?)?)?.object.annotation(names::RETIREMENT_TRACE)
    };
    let drains = homeless.iter().filter_map(|pod| drain_of(pod));
    for cause in BTreeSet::from_iter(drains.chain(failures.iter().map(String::as_str))) {
        handles.tracer.link(&span, cause);
    }
    failures.clear();
    span
}

pub fn auction_span(pods: usize) -> Span {
    if pods == 0 {
        return Span::none();
    }
    trace::child!(
        "auction",
        fleetwright.pods = pods as i64,
        fleetwright.nodes = Empty,
        fleetwright.price_per_hour = Empty,
        fleetwright.pods_refused = Empty
    )
}

pub fn gauge_auctions(pods: usize) {
    metrics::gauge!(meters::QUEUE_DEPTH, "controller" => "provisioner").set(pods as f64);
}

pub fn note_auction(handles: &Handles, Report { outcome, bids, .. }: &Report, pods: usize, at: Timestamp) {
    let (nodes, refused, took) = (outcome.purchases.len(), outcome.unschedulable.len(), handles.clock.since(at));
    let price: Price = outcome.purchases.iter().map(|purchase| purchase.node.price).sum();
    Span::current()
        .record("fleetwright.nodes", nodes as i64)
        .record("fleetwright.price_per_hour", price.dollars())
        .record("fleetwright.pods_refused", refused as i64);
    metrics::histogram!(meters::SCHEDULING_TIME, "controller" => "provisioner").record(took);
    for bid in bids {
        metrics::counter!(meters::BIDS, "nodepool" => bid.pool.to_string(), "outcome" => bid.outcome.to_string())
            .increment(1);
    }
    let seconds = took.as_secs_f64();
    let note = AuctionNote { at, seconds, pods, nodes, price_per_hour: price, refused, bids: bids.clone() };
    handles.auctions.update(|notes| {
        // Pods that are blocked are retried every few seconds, and would push out all else.
        notes.pop_front_if(|last| nodes == 0 && (last.nodes, last.pods, last.refused) == (0, pods, refused));
        notes.push_front(note);
        notes.truncate(AUCTIONS_KEPT);
    });
}
