//! Asks EC2 which instances fail their status checks or have maintenance ahead. It needs no queue.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use fleetwright_engine::labels::Symbol;

use super::health::{EVENTS, list};
use super::{Responder, respond};
use crate::ports::cloud::{CloudResult, Filter, InstanceHealth};
use crate::protocol::changes::{Change, Changes};
use crate::runtime::{Behavior, Ctx, Publisher};
use crate::settings::LogLevel;
use crate::telemetry::meters;

/// How often EC2 is asked while the IAM policy forbids the call.
const FORBIDDEN_INTERVAL: Duration = Duration::from_hours(1);

/// Instances, each with the category of what was found.
type Unhealthy = BTreeSet<(String, &'static str)>;

pub struct Handles {
    pub responder: Responder,
    pub changes: Changes,
    /// The claims whose instances have failed their status checks for a while.
    pub impaired: Publisher<BTreeSet<Symbol>>,
}

pub struct StatusChecks {
    handles: Rc<Handles>,
    /// What the last round found, so that each is counted once.
    counted: Unhealthy,
}

impl StatusChecks {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, counted: Unhealthy::new() }
    }
}

impl Behavior for StatusChecks {
    const KIND: &'static str = "status-checks";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.responder.settings.get().status_checks.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        ctx.perform(async move { check(&handles).await }, |actor, result, ctx| match result {
            // Older versions of Karpenter's policy lack the call.
            Err(error) if error.code() == Some("UnauthorizedOperation") => {
                tracing::warn!(%error, "status checks are not followed, as ec2:DescribeInstanceStatus is not allowed");
                ctx.wake_in(FORBIDDEN_INTERVAL);
            }
            result => {
                if let Ok(found) = result {
                    for (_, category) in found.difference(&actor.counted) {
                        metrics::counter!(meters::UNHEALTHY_INSTANCES, "category" => *category).increment(1);
                    }
                    actor.counted = found;
                }
                ctx.wake_in(actor.handles.responder.settings.get().status_checks.interval);
            }
        });
    }
}

async fn check(handles: &Handles) -> CloudResult<Unhealthy> {
    let responder = &handles.responder;
    let (mut unhealthy, mut impaired) = (Unhealthy::new(), BTreeSet::new());
    if !responder.view.is_synced() || responder.view.read(|view| view.claims().is_empty()) {
        return Ok(unhealthy);
    }
    for (category, status) in [("InstanceStatus", "instance-status.status"), ("SystemStatus", "system-status.status")] {
        for InstanceHealth { id, impaired_since, .. } in list(responder, Filter::new(status, ["impaired"])).await? {
            if impaired_since.is_some_and(|since| {
                responder.clock.since(since) >= responder.settings.get().status_checks.impaired_for
            }) {
                impaired.extend(respond::claim_of(responder, &id).map(|claim| claim.name.clone()));
                unhealthy.insert((id, category));
            }
        }
    }
    if handles.impaired.replace(impaired) {
        handles.changes.announce(Change::ImpairedInstances);
    }
    for InstanceHealth { id, events, .. } in list(responder, Filter::new("event.code", EVENTS)).await? {
        let Some(begins) = events.into_iter().min() else { continue };
        if let Some(claim) = respond::claim_of(responder, &id)
            && let Err(error) = respond::maintenance(responder, claim, Some(begins), true).await
        {
            tracing::warn!(%error, instance = id, "cannot act on scheduled maintenance yet");
        }
        unhealthy.insert((id, "EventStatus"));
    }
    Ok(unhealthy)
}
