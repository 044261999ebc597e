//! Asks EC2 which instances fail their status checks or have maintenance ahead. It needs no queue.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use jiff::Timestamp;

use super::respond;
use crate::aws::Call;
use crate::env::Env;
use crate::meters;
use crate::ports::cloud::{CloudResult, Filter, InstanceHealth};
use crate::runtime::{Behavior, Ctx};
use crate::settings::LogLevel;

const EVENTS: [&str; 5] =
    ["instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"];
/// After the others the instance runs on, with its disks.
const FINAL_EVENTS: [&str; 2] = ["instance-retirement", "instance-stop"];

/// Instances, each with the category of what was found.
type Unhealthy = BTreeSet<(String, &'static str)>;

pub struct StatusChecks {
    env: Arc<Env>,
    /// What the last round found, so that each is counted once.
    counted: Unhealthy,
}

impl StatusChecks {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, counted: Unhealthy::new() }
    }
}

impl Behavior for StatusChecks {
    const KIND: &'static str = "status-checks";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().status_checks.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let env = self.env.clone();
        ctx.perform(async move { check(&env).await }, |actor, result, ctx| match result {
            // Older versions of Karpenter's policy lack the call.
            Err(error) if error.code() == Some("UnauthorizedOperation") => {
                tracing::warn!(%error, "status checks are not followed, as ec2:DescribeInstanceStatus is not allowed");
                ctx.wake_in(actor.env.settings().status_checks.forbidden_interval);
            }
            result => {
                if let Ok(found) = result {
                    for (_, category) in found.difference(&actor.counted) {
                        metrics::counter!(meters::UNHEALTHY_INSTANCES, "category" => *category).increment(1);
                    }
                    actor.counted = found;
                }
                ctx.wake_in(actor.env.settings().status_checks.interval);
            }
        });
    }
}

async fn list(env: &Env, filter: Filter) -> CloudResult<Vec<InstanceHealth>> {
    let filters = [filter];
    env.aws.list(Call::DescribeInstanceStatus, |cloud, page| cloud.describe_instance_status(&filters, page)).await
}

/// When EC2 says that the instance's maintenance begins.
pub async fn maintenance_of(env: &Env, instance: &str) -> CloudResult<Option<Timestamp>> {
    let found = list(env, Filter::new("event.code", EVENTS)).await?;
    Ok(found.into_iter().filter(|own| own.id == instance).flat_map(|own| own.events).min())
}

/// Whether the instance's maintenance will be its end.
pub async fn ends_in_maintenance(env: &Env, instance: &str) -> CloudResult<bool> {
    Ok(list(env, Filter::new("event.code", FINAL_EVENTS)).await?.iter().any(|own| own.id == instance))
}

async fn check(env: &Env) -> CloudResult<Unhealthy> {
    let (mut unhealthy, mut impaired) = (Unhealthy::new(), BTreeSet::new());
    if !env.is_synced() || env.view.read(|view| view.claims().is_empty()) {
        return Ok(unhealthy);
    }
    for (category, status) in [("InstanceStatus", "instance-status.status"), ("SystemStatus", "system-status.status")] {
        for InstanceHealth { id, impaired_since, .. } in list(env, Filter::new(status, ["impaired"])).await? {
            if impaired_since.is_some_and(|since| env.clock.since(since) >= env.settings().status_checks.impaired_for) {
                impaired.extend(respond::claim_of(env, &id).map(|claim| claim.name.clone()));
                unhealthy.insert((id, category));
            }
        }
    }
    if env.impaired.replace(impaired) {
        env.actors.disruption.wake();
    }
    for InstanceHealth { id, events, .. } in list(env, Filter::new("event.code", EVENTS)).await? {
        let Some(begins) = events.into_iter().min() else { continue };
        if let Some(claim) = respond::claim_of(env, &id)
            && let Err(error) = respond::maintenance(env, claim, Some(begins), true).await
        {
            tracing::warn!(%error, instance = id, "cannot act on scheduled maintenance yet");
        }
        unhealthy.insert((id, "EventStatus"));
    }
    Ok(unhealthy)
}
