//! Reads off the claims how their launches go. Their actors may be on any replica.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::health::Stage;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Claim;

use crate::env::Env;
use crate::offerings::Shortage;
use crate::reports::{LaunchFailure, Report};
use crate::trace;

const SHORTAGE_REPORTS_KEPT: usize = 32;

#[derive(Default)]
pub struct Outcomes {
    /// The claims whose nodes have been seen to take a pod.
    served: HashSet<Symbol>,
    /// Every member of a batch carries the same report.
    heard: VecDeque<Report<Vec<Shortage>>>,
}

impl Outcomes {
    pub fn observe(&mut self, env: &Env, name: &Symbol, old: Option<&Claim>, new: Option<&Arc<Claim>>) {
        let Some(new) = new else {
            self.served.remove(name);
            return;
        };
        if !env.is_synced() {
            return;
        }
        if let Some(report) = Report::<Vec<Shortage>>::news(env, old, new).filter(|report| !self.heard.contains(report))
        {
            env.report_shortages(&report.what);
            self.heard.push_front(report);
            self.heard.truncate(SHORTAGE_REPORTS_KEPT);
        }
        if let Some(Report { what: LaunchFailure { stage, message, traceparent }, .. }) =
            Report::news(env, old, new).filter(|_| env.is_leading())
        {
            let span = traceparent.map_or_else(tracing::Span::none, |parent| {
                let span = trace::span!(parent: None, "setback", fleetwright.nodeclaim = name.as_str());
                env.tracer.set_parent(&span, &parent);
                span
            });
            span.in_scope(|| env.report_failure(new, stage, message));
        }
        for (condition, stage) in [(Status::LAUNCHED, Stage::Launch), (Status::INITIALIZED, Stage::Boot)] {
            if new.is(condition) && !old.is_some_and(|old| old.is(condition)) {
                env.report_pass(new, stage);
            }
        }
        self.look_at_bound_pods(env, new);
    }

    pub fn look_at_bound_pods(&mut self, env: &Env, claim: &Claim) {
        let has_pods = || {
            env.view
                .read(|view| view.node_of(claim).is_some_and(|node| view.pods_on(&node.name).any(|pod| pod.occupies())))
        };
        if !self.served.contains(&claim.name) && claim.is(Status::INITIALIZED) && has_pods() {
            self.served.insert(claim.name.clone());
            env.report_pass(claim, Stage::Fit);
        }
    }
}
