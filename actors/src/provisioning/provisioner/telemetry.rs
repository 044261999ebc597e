//! What the provisioner tells of its batches: their spans, their metrics and the live view's notes.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetwright_engine::model::{Pod, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::price::Price;
use jiff::Timestamp;
use tracing::Span;

use super::auction::Report;
use super::waiting::Status;
use super::{Provisioner, Turn};
use crate::protocol::provisioner::AuctionNote;
use crate::telemetry::{meters, trace};

/// How many auctions the live view shows.
const AUCTIONS_KEPT: usize = 20;

impl Provisioner {
    /// The root of a trace, linked to the failures and drains that its pods come from. A batch that only confirms
    /// promises has none.
    pub(super) fn batch_span(&mut self, snapshot: &Snapshot, pods: &[Arc<Pod>], turn: Turn) -> Span {
        let is_promised =
            |pod: &Pod| self.waiting.active.get(&pod.id).is_some_and(|own| matches!(own.status, Status::Promised(_)));
        let homeless = Vec::from_iter(pods.iter().filter(|pod| turn.is_for(pod) && !is_promised(pod)));
        if homeless.is_empty() {
            return Span::none();
        }
        let span = trace::span!(parent: None, "batch", fleetwright.pods = homeless.len() as i64);
        let drain_of = |pod: &Pod| {
            snapshot.claim_of(snapshot.nodes().get(pod.node.as_ref()?)?)?.object.annotation(names::RETIREMENT_TRACE)
        };
        let launch_failures = std::mem::take(&mut self.launch_failures);
        let causes = BTreeSet::from_iter(
            homeless.iter().filter_map(|pod| drain_of(pod)).chain(launch_failures.iter().map(String::as_str)),
        );
        causes.into_iter().for_each(|cause| self.handles.tracer.link(&span, cause));
        span
    }

    pub(super) fn gauge_auctions(&self) {
        metrics::gauge!(meters::QUEUE_DEPTH, "controller" => "provisioner").set(self.at_auction.len() as f64);
    }

    pub(super) fn note_auction(&self, Report { outcome, bids, .. }: &Report, pods: usize, at: Timestamp) {
        let (nodes, refused, took) =
            (outcome.purchases.len(), outcome.unschedulable.len(), self.handles.clock.since(at));
        let price: Price = outcome.purchases.iter().map(|purchase| purchase.node.price).sum();
        Span::current()
            .record("fleetwright.nodes", nodes as i64)
            .record("fleetwright.price_per_hour", price.dollars())
            .record("fleetwright.pods_refused", refused as i64);
        metrics::histogram!(meters::SCHEDULING_TIME, "controller" => "provisioner").record(took);
        for bid in bids {
            metrics::counter!(meters::BIDS, "nodepool" => bid.pool.to_string(), "outcome" => bid.outcome.name())
                .increment(1);
        }
        let note = AuctionNote {
            at,
            seconds: took.as_secs_f64(),
            pods,
            nodes,
            price_per_hour: price,
            refused,
            bids: bids.clone(),
        };
        self.handles.auctions.update(|notes| {
            // Pods that are blocked are retried every few seconds, and would push out all else.
            notes.pop_front_if(|last| nodes == 0 && (last.nodes, last.pods, last.refused) == (0, pods, refused));
            notes.push_front(note);
            notes.truncate(AUCTIONS_KEPT);
        });
    }
}
