//! Asks EC2 which instances fail their status checks or have maintenance ahead. It needs no queue.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use super::interrupt;
use super::notice::Notice;
use crate::aws::Call;
use crate::env::Env;
use crate::meters;
use crate::ports::cloud::{CloudResult, Filter, InstanceHealth};
use crate::runtime::{Behavior, Ctx};
use crate::settings::LogLevel;

const EVENTS: [&str; 5] =
    ["instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"];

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

async fn check(env: &Env) -> CloudResult<Unhealthy> {
    let mut unhealthy = Unhealthy::new();
    if !env.is_synced() || env.view.read(|view| view.claims().is_empty()) {
        return Ok(unhealthy);
    }
    for (category, filter) in [
        ("InstanceStatus", Filter::new("instance-status.status", ["impaired"])),
        ("SystemStatus", Filter::new("system-status.status", ["impaired"])),
        ("EventStatus", Filter::new("event.code", EVENTS)),
    ] {
        let filters = [filter];
        let found = env
            .aws
            .list(Call::DescribeInstanceStatus, |cloud, page| cloud.describe_instance_status(&filters, page))
            .await?;
        for InstanceHealth { id, impaired_since, events } in found {
            let notice = match (impaired_since, events.into_iter().min()) {
                (Some(since), _) if env.clock.since(since) >= env.settings().status_checks.impaired_for => {
                    Notice::Impaired
                }
                (_, Some(begins)) => Notice::Maintenance(Some(begins).filter(|begins| *begins > env.now())),
                _ => continue,
            };
            unhealthy.insert((id.clone(), category));
            if let Err(error) = interrupt(env, &id, &notice).await {
                tracing::warn!(%error, instance = id, "cannot act on a status check yet");
            }
        }
    }
    Ok(unhealthy)
}
