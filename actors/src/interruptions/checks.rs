//! Asks EC2 which instances fail their status checks or have maintenance ahead. It needs no queue.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use fleetwright_engine::duration;
use fleetwright_engine::labels::Symbol;
use jiff::Timestamp;

use super::{Responder, respond};
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudResult, Filter, InstanceHealth};
use crate::ports::error_codes::ErrorKind;
use crate::protocol::{Change, Changes};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Publisher};
use crate::telemetry::meters;

/// How often EC2 is asked while the IAM policy forbids the call.
const FORBIDDEN_INTERVAL: Duration = Duration::from_hours(1);
const EVENTS: [&str; 5] =
    ["instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"];
/// After the others the instance runs on, with its disks.
const FINAL_EVENTS: [&str; 2] = ["instance-retirement", "instance-stop"];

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
    const LOG_LEVEL: LogLevelIn = |settings| settings.status_checks.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        ctx.perform(async move { check(&handles).await }, |actor, result, ctx| match result {
            // Older versions of Karpenter's policy lack the call.
            Err(error) if error.meaning().kind == ErrorKind::Denied => {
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

/// The instances that have failed their checks for at least so long.
fn impaired_for(least: Duration, mut listed: Vec<InstanceHealth>, now: Timestamp) -> Vec<String> {
    listed.retain(|own| own.impaired_since.is_some_and(|since| duration::until(since, now) >= least));
    listed.into_iter().map(|own| own.id).collect()
}

async fn check(handles: &Handles) -> CloudResult<Unhealthy> {
    let responder = &handles.responder;
    let (mut unhealthy, mut impaired) = (Unhealthy::new(), BTreeSet::new());
    if !responder.view.is_synced() || responder.view.read(|view| view.claims().is_empty()) {
        return Ok(unhealthy);
    }
    for (category, status) in [("InstanceStatus", "instance-status.status"), ("SystemStatus", "system-status.status")] {
        let listed = list(responder, Filter::new(status, ["impaired"])).await?;
        for id in impaired_for(responder.settings.get().status_checks.impaired_for, listed, responder.clock.now()) {
            impaired.extend(respond::claim_of(responder, &id).await.map(|claim| claim.name.clone()));
            unhealthy.insert((id, category));
        }
    }
    if handles.impaired.replace(impaired) {
        handles.changes.announce(Change::ImpairedInstances);
    }
    for InstanceHealth { id, events, .. } in list(responder, Filter::new("event.code", EVENTS)).await? {
        let Some(begins) = events.into_iter().min() else { continue };
        if let Some(claim) = respond::claim_of(responder, &id).await
            && let Err(error) = respond::maintenance(responder, claim, Some(begins), true).await
        {
            tracing::warn!(%error, instance = id, "cannot act on scheduled maintenance yet");
        }
        unhealthy.insert((id, "EventStatus"));
    }
    Ok(unhealthy)
}

async fn list(responder: &Responder, filter: Filter) -> CloudResult<Vec<InstanceHealth>> {
    let filters = [filter];
    responder.aws.list(Call::DescribeInstanceStatus, |cloud, page| cloud.describe_instance_status(&filters, page)).await
}

/// When EC2 says that the instance's maintenance begins.
pub(super) async fn maintenance_of(responder: &Responder, instance: &str) -> CloudResult<Option<Timestamp>> {
    let found = list(responder, Filter::new("event.code", EVENTS)).await?;
    Ok(found.into_iter().filter(|own| own.id == instance).flat_map(|own| own.events).min())
}

/// Whether the instance's maintenance will be its end.
pub(super) async fn ends_in_maintenance(responder: &Responder, instance: &str) -> CloudResult<bool> {
    Ok(list(responder, Filter::new("event.code", FINAL_EVENTS)).await?.iter().any(|own| own.id == instance))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::objects::at;

    #[test]
    fn an_instance_that_may_only_be_rebooting_is_not_impaired_yet() {
        let listed = [("long", Some(0)), ("short", Some(1)), ("undated", None)].map(|(id, since)| InstanceHealth {
            id: id.to_owned(),
            impaired_since: since.map(at),
            events: Vec::new(),
        });
        assert_eq!(impaired_for(Duration::from_mins(2), listed.into(), at(120)), ["long"]);
    }
}
