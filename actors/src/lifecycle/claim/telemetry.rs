//! The spans of a claim's steps. Each span's parent is read from the claim, so its trace outlives the process.

use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::model::Claim;
use fleetwright_engine::{duration, names};
use jiff::Timestamp;
use tracing::Span;
use tracing::field::Empty;

use super::Handles;
use super::act::{StepResult, Task};
use super::step::{Facts, Memory, Step, drain_blocker};
use crate::ports::cloud;
use crate::telemetry::trace;

const PODS_NAMED: usize = 20;

#[derive(Debug, Default)]
pub struct Marks {
    /// Finer than the time of a condition, which is cut to the second.
    pub stage_began: Option<Timestamp>,
    is_binding_traced: bool,
    /// The trace of a retirement that no order began, in case it could not be written on the claim.
    retirement: Option<String>,
}

fn step_span(handles: &Handles, claim: &Claim, name: &str, traceparent: &str) -> Span {
    let label = |key| claim.labels.get(key).map(|value| value.as_str());
    let span = trace::span!(
        parent: None,
        "step",
        otel.name = name,
        fleetwright.nodeclaim = claim.name.as_str(),
        fleetwright.nodepool = claim.pool.as_deref(),
        k8s.node.name = claim.object.status.node_name.as_deref(),
        host.id = claim.provider_id().and_then(cloud::instance_id),
        "host.type" = label(names::INSTANCE_TYPE),
        cloud.availability_zone = label(names::ZONE),
        fleetwright.pods = Empty,
        fleetwright.pod_names = Empty,
        fleetwright.blocker = Empty,
    );
    handles.tracer.set_parent(&span, traceparent);
    span
}

/// Ends the trace of a purchase once its pods are bound, or have had their time. Returns when that time is up.
pub fn trace_binding(handles: &Handles, facts: &Facts, memory: &mut Memory) -> Option<Timestamp> {
    let Facts { claim, bound_pods, settings, now, .. } = facts;
    if memory.marks.is_binding_traced {
        return None;
    }
    let traceparent = claim.object.annotation(names::TRACE)?;
    let initialized = memory.marks.stage_began.max(Some(claim.since(Status::INITIALIZED)?))?;
    let due = duration::after(initialized, settings.disruption.nomination_window);
    let bound = Vec::from_iter(bound_pods.pods.values().filter(|pod| pod.occupies()));
    if *now < due && bound.len() < claim.bought_for.pods() {
        return Some(due);
    }
    memory.marks.is_binding_traced = true;
    if memory.since <= due {
        let span = step_span(handles, claim, "binding", traceparent);
        let named = Vec::from_iter(bound.iter().take(PODS_NAMED).map(|pod| pod.id.to_string()));
        span.record("fleetwright.pods", bound.len() as i64).record("fleetwright.pod_names", named.join(" "));
        trace::backdate(&span, initialized);
    }
    None
}

impl Task {
    pub(super) async fn span_for(&mut self, step: &Step) -> Span {
        let blocker = if let Step::Report(status) = step { drain_blocker(status) } else { None };
        let (name, is_retiring) = match step {
            Step::Launch(_) => ("launch", false),
            Step::Register => ("registration", false),
            Step::Initialize => ("initialization", false),
            Step::Fail(..) => ("failure", false),
            Step::Retire => ("confirmation", true),
            Step::Delete(_) => ("deletion", true),
            Step::Cordon => ("cordon", true),
            Step::Evict(_) => ("drain", true),
            Step::Force(_) => ("force", true),
            Step::Report(_) if blocker.is_some() => ("blocked", true),
            Step::Terminate if !self.claim.is(Status::INSTANCE_TERMINATING) => ("termination", true),
            Step::Release => ("release", true),
            _ => return Span::none(),
        };
        // The end of a claim that never served belongs to the trace that bought it.
        let traceparent = match is_retiring && (self.claim.is(Status::INITIALIZED) || self.claim.order().is_some()) {
            true => self.retirement().await,
            false => self.claim.object.annotation(names::TRACE).map(str::to_owned),
        };
        let span = traceparent.map_or_else(Span::none, |parent| step_span(&self.handles, &self.claim, name, &parent));
        span.record("fleetwright.blocker", blocker);
        span
    }

    /// The trace of the order, or a new one for a claim that expires or is deleted without any.
    async fn retirement(&mut self) -> Option<String> {
        let stored =
            if self.claim.is_retiring() { self.claim.object.annotation(names::RETIREMENT_TRACE) } else { None };
        if let Some(known) = stored.or(self.memory.marks.retirement.as_deref()) {
            return Some(known.to_owned());
        }
        let cause = self.claim.end_cause(self.handles.clock.now()).name();
        let traceparent = self.handles.tracer.traceparent(&self.handles.retirements.span(&self.claim, cause, None))?;
        self.memory.marks.retirement = Some(traceparent.clone());
        let note = (names::RETIREMENT_TRACE.to_owned(), traceparent.clone());
        // Tracing must hold up no drain.
        _ = self.annotate([note]).await;
        Some(traceparent)
    }

    pub(super) async fn forget_retirement(&mut self) -> StepResult {
        self.memory.marks.retirement = None;
        self.remove_annotation(names::RETIREMENT_TRACE).await
    }

    /// Has the current span cover the whole wait since the condition became true.
    pub(super) fn end_stage(&mut self, since: &str) {
        let (span, began) = (Span::current(), self.memory.marks.stage_began.replace(self.handles.clock.now()));
        span.record("k8s.node.name", self.node_name());
        if let Some(began) = began.or(self.claim.since(since)) {
            trace::backdate(&span, began);
        }
    }
}
