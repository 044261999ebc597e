//! Reads EC2's notices from the SQS queue, and orders the claims that they concern to retire.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{NodeClaim, NodeClaimStatus};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::health::Stage;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use fleetwright_engine::offerings::scarcity::Scarcity;
use serde_json::Value;

use crate::env::Env;
use crate::offerings::Shortage;
use crate::ports::cloud::{self, CloudResult, FleetOverride, InstanceState, QueueMessage};
use crate::ports::cluster::{ClusterError, ClusterResult, Key, Kind};
use crate::runtime::{Backoff, Behavior, Ctx};

/// SQS's longest poll.
const WAIT_SECONDS: u32 = 20;

#[derive(Debug, PartialEq)]
enum Notice {
    Spot,
    Stopping(InstanceState),
}

/// The instance that a message is about, if the message calls for a drain.
fn parse(body: &str) -> Option<(String, Notice)> {
    let event: Value = serde_json::from_str(body).ok().filter(|event: &Value| event["source"] == "aws.ec2")?;
    let notice = match event["detail-type"].as_str()? {
        "EC2 Spot Instance Interruption Warning" => Notice::Spot,
        "EC2 Instance State-change Notification" => Notice::Stopping(
            InstanceState::named(event["detail"]["state"].as_str()?).filter(|state| !state.is_alive())?,
        ),
        _ => return None,
    };
    Some((event["detail"]["instance-id"].as_str()?.to_owned(), notice))
}

pub struct Interruptions {
    env: Arc<Env>,
    url: Option<String>,
    retry: Backoff,
}

impl Interruptions {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, url: None, retry: Backoff::for_calls() }
    }
}

impl Behavior for Interruptions {
    const KIND: &'static str = "interruptions";
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, url) = (self.env.clone(), self.url.clone());
        let Some(queue) = env.identity.interruption_queue.clone() else { return ctx.finish() };
        // Before the first sync every notice would seem to be about another cluster, and be deleted.
        if !env.is_synced() {
            return ctx.wake_in(Duration::from_millis(250));
        }
        let receiver = env.clone();
        ctx.perform(async move { receive(&receiver, &queue, url).await }, move |actor, result, ctx| match result {
            Ok((url, messages)) => {
                for message in messages {
                    ctx.perform(act_on(env.clone(), url.clone(), message), |_, (), _| {});
                }
                actor.url = Some(url);
                actor.retry.reset();
                ctx.wake_in(Duration::from_millis(10));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read the interruption queue");
                ctx.wake_in(actor.retry.next_delay());
            }
        });
    }
}

async fn receive(env: &Env, queue: &str, url: Option<String>) -> CloudResult<(String, Vec<QueueMessage>)> {
    let url = if let Some(url) = url { url } else { env.aws.call(|cloud| cloud.get_queue_url(queue)).await? };
    let wait = Duration::from_secs(WAIT_SECONDS.into());
    let messages = env.aws.once(wait, |cloud| cloud.receive_messages(&url, WAIT_SECONDS)).await?;
    Ok((url, messages))
}

/// A message is deleted only once its order is on the claim. Otherwise SQS delivers it again.
async fn act_on(env: Arc<Env>, url: String, message: QueueMessage) {
    if let Some((instance, notice)) = parse(&message.body)
        && let Err(error) = interrupt(&env, &instance, &notice).await
    {
        return tracing::warn!(%error, instance, "cannot act on a notice yet");
    }
    if let Err(error) = env.aws.call(|cloud| cloud.delete_message(&url, &message.receipt)).await {
        tracing::debug!(%error, "cannot delete a notice");
    }
}

async fn interrupt(env: &Env, instance: &str, notice: &Notice) -> ClusterResult<()> {
    let is_its_claim = |claim: &&Arc<Claim>| claim.provider_id().and_then(cloud::instance_id) == Some(instance);
    let Some(mut claim) = env.snapshot().claims().values().find(is_its_claim).cloned() else { return Ok(()) };
    let (reason, message) = match notice {
        Notice::Spot => ("SpotInterrupted", "EC2 takes the spot instance back within two minutes".to_owned()),
        Notice::Stopping(state) => ("InstanceTerminating", format!("the instance is {}", state.name())),
    };
    if *notice == Notice::Spot {
        let label = |key| claim.labels.get(key).map(ToString::to_string).unwrap_or_default();
        let tried = FleetOverride {
            instance_type: label(names::INSTANCE_TYPE),
            zone: label(names::ZONE),
            template: String::new(),
            subnet_id: String::new(),
        };
        let cause = "a spot interruption".to_owned();
        env.report_shortages(vec![Shortage {
            scarcity: Scarcity::Interruption,
            tried,
            capacity_type: CapacityType::Spot,
            cause,
        }]);
    }
    // The instances that Fleetwright ends itself are announced too.
    while !claim.is_interrupted()
        && !claim.is(NodeClaimStatus::DRAINED)
        && !claim.is(NodeClaimStatus::INSTANCE_TERMINATING)
    {
        match env.order_retirement(&claim, NodeClaimStatus::INTERRUPTED, &message).await {
            Ok(()) => {
                env.warn(&claim.object, reason, &message);
                if *notice != Notice::Spot && !claim.is(NodeClaimStatus::INITIALIZED) && !claim.is_deleting() {
                    env.report_failure(
                        &claim,
                        Stage::Boot,
                        format!("InstanceGone: {message} before its node was initialized"),
                    );
                }
                break;
            }
            Err(ClusterError::NotFound) => break,
            Err(ClusterError::Conflict(_)) => {
                claim = Arc::new(Claim::of(env.kube.get::<NodeClaim>(&Key::new(Kind::NodeClaim, &claim.name)).await?));
                if !is_its_claim(&&claim) {
                    break;
                }
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_notices_that_end_an_instance_count() {
        let body = |kind: &str, state: &str| {
            json!({"source": "aws.ec2", "detail-type": kind, "detail": {"instance-id": "i-1", "state": state}})
                .to_string()
        };
        let change = "EC2 Instance State-change Notification";
        assert_eq!(parse(&body("EC2 Spot Instance Interruption Warning", "")), Some(("i-1".into(), Notice::Spot)));
        assert_eq!(parse(&body(change, "stopping")), Some(("i-1".into(), Notice::Stopping(InstanceState::Stopping))));
        for other in
            [body(change, "running"), body("EC2 Instance Rebalance Recommendation", ""), "[".into(), "7".into()]
        {
            assert_eq!(parse(&other), None, "{other}");
        }
    }
}
