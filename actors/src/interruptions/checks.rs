//! Asks EC2 which instances fail their status checks or have maintenance ahead. It needs no queue.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::interrupt;
use super::notice::Notice;
use crate::aws::Call;
use crate::env::Env;
use crate::ports::cloud::{CloudResult, Filter, InstanceHealth};
use crate::runtime::{Behavior, Ctx};

const INTERVAL: Duration = Duration::from_secs(60);
/// A reboot fails the checks for a while too.
const IMPAIRED_FOR: Duration = Duration::from_secs(120);
const EVENTS: [&str; 5] =
    ["instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"];

pub struct StatusChecks(Arc<Env>);

impl StatusChecks {
    pub fn new(env: Arc<Env>) -> Self {
        Self(env)
    }
}

impl Behavior for StatusChecks {
    const KIND: &'static str = "status-checks";
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let env = self.0.clone();
        ctx.perform(async move { check(&env).await }, |_, result, ctx| match result {
            // Older versions of Karpenter's policy lack the call.
            Err(error) if error.code() == Some("UnauthorizedOperation") => {
                tracing::warn!(%error, "status checks are not followed, as ec2:DescribeInstanceStatus is not allowed");
                ctx.wake_in(60 * INTERVAL);
            }
            _ => ctx.wake_in(INTERVAL),
        });
    }
}

async fn check(env: &Env) -> CloudResult<()> {
    if !env.is_synced() || env.view.read(|view| view.claims().is_empty()) {
        return Ok(());
    }
    for filter in [
        Filter::new("instance-status.status", ["impaired"]),
        Filter::new("system-status.status", ["impaired"]),
        Filter::new("event.code", EVENTS),
    ] {
        let filters = [filter];
        let found = env
            .aws
            .list(Call::DescribeInstanceStatus, |cloud, page| cloud.describe_instance_status(&filters, page))
            .await?;
        for InstanceHealth { id, impaired_since, events } in found {
            let notice = match (impaired_since, events.into_iter().min()) {
                (Some(since), _) if env.clock.since(since) >= IMPAIRED_FOR => Notice::Impaired,
                (_, Some(begins)) => Notice::Maintenance(Some(begins).filter(|begins| *begins > env.now())),
                _ => continue,
            };
            if let Err(error) = interrupt(env, &id, &notice).await {
                tracing::warn!(%error, instance = id, "cannot act on a status check yet");
            }
        }
    }
    Ok(())
}
