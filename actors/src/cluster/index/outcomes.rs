//! Reads off the claims how their launches go. Their actors may be on any replica.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::health::Stage;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Snapshot};

use super::Handles;
use crate::protocol::{LaunchFailure, Report, Shortage};
use crate::telemetry::trace;

const SHORTAGE_REPORTS_KEPT: usize = 32;

#[derive(Default)]
pub struct Outcomes {
    /// The claims whose nodes have been seen to take a pod.
    served: HashSet<Symbol>,
    /// Every member of a batch carries the same report.
    heard: VecDeque<Report<Vec<Shortage>>>,
}

impl Outcomes {
    pub fn observe(&mut self, handles: &Handles, name: &Symbol, old: Option<&Claim>, new: Option<&Arc<Claim>>) {
        let Some(new) = new else {
            self.served.remove(name);
            return;
        };
        if !handles.view.is_synced() {
            return;
        }
        if let Some(report) = handles.reporter.news::<Vec<Shortage>>(old, new)
            && !self.heard.contains(&report)
        {
            handles.reporter.shortages(&report.what);
            self.heard.push_front(report);
            self.heard.truncate(SHORTAGE_REPORTS_KEPT);
        }
        if handles.leadership.is_leading()
            && let Some(Report { what: LaunchFailure { stage, message, traceparent }, .. }) =
                handles.reporter.news(old, new)
        {
            let span = traceparent.map_or_else(tracing::Span::none, |parent| {
                let span = trace::span!(parent: None, "setback", fleetwright.nodeclaim = name.as_str());
                handles.tracer.set_parent(&span, &parent);
                span
            });
            span.in_scope(|| handles.reporter.failure(new, stage, message));
        }
        for (condition, stage) in [(Status::LAUNCHED, Stage::Launch), (Status::INITIALIZED, Stage::Boot)] {
            if new.is(condition) && !old.is_some_and(|old| old.is(condition)) {
                handles.reporter.pass(new, stage);
            }
        }
        self.look_at_bound_pods(handles, new);
    }

    pub fn look_at_bound_pods(&mut self, handles: &Handles, claim: &Claim) {
        let has_pods = |view: &Snapshot| view.occupants_of(claim).next().is_some();
        if !self.served.contains(&claim.name) && claim.is(Status::INITIALIZED) && handles.view.read(has_pods) {
            self.served.insert(claim.name.clone());
            handles.reporter.pass(claim, Stage::Fit);
        }
    }
}
