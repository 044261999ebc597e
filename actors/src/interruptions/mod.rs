//! Reads EC2's notices from the SQS queue, and orders the claims that they concern to retire.

mod checks;
pub mod notice;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{NodeClaim, NodeClaimStatus};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::health::Stage;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use fleetwright_engine::offerings::scarcity::Scarcity;
use tracing::Instrument;

pub use self::checks::StatusChecks;
use self::notice::Notice;
use crate::aws::Call;
use crate::env::Env;
use crate::meters;
use crate::offerings::Shortage;
use crate::ports::cloud::{self, CloudResult, QueueMessage};
use crate::ports::cluster::{ClusterError, ClusterResult, Key, Kind};
use crate::reports::Report;
use crate::runtime::{Backoff, Behavior, Ctx};
use crate::settings::LogLevel;

pub struct Interruptions {
    env: Arc<Env>,
    url: Option<String>,
    retry: Backoff,
}

impl Interruptions {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, url: None, retry: Backoff::default() }
    }
}

impl Behavior for Interruptions {
    const KIND: &'static str = "interruptions";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().interruptions.log_level
    }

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
                ctx.wake_in(actor.retry.next_delay(env.settings().interruptions.retry));
            }
        });
    }
}

async fn receive(env: &Env, queue: &str, url: Option<String>) -> CloudResult<(String, Vec<QueueMessage>)> {
    let url =
        if let Some(url) = url { url } else { env.aws.call(Call::Sqs, |cloud| cloud.get_queue_url(queue)).await? };
    let wait = env.settings().interruptions.poll_time;
    let messages = env.aws.once(Call::Sqs, wait, |cloud| cloud.receive_messages(&url, wait.as_secs() as u32)).await?;
    Ok((url, messages))
}

/// A message is deleted only once its order is on the claim. Otherwise SQS delivers it again.
async fn act_on(env: Arc<Env>, url: String, message: QueueMessage) {
    let read = notice::parse(&message.body, env.now());
    let kind = read.as_ref().map_or("no_op", |(_, notice)| notice.kind());
    metrics::counter!(meters::NOTICES_RECEIVED, "message_type" => kind).increment(1);
    notice::sent_at(&message.body)
        .inspect(|sent| metrics::histogram!(meters::NOTICE_AGE).record(env.clock.since(*sent)));
    if let Some((instances, notice)) = read {
        for instance in instances {
            if let Err(error) = interrupt(&env, &instance, &notice).await {
                return tracing::warn!(%error, instance, "cannot act on a notice yet");
            }
        }
    }
    match env.aws.call(Call::Sqs, |cloud| cloud.delete_message(&url, &message.receipt)).await {
        Ok(()) => metrics::counter!(meters::NOTICES_DELETED).increment(1),
        Err(error) => tracing::debug!(%error, "cannot delete a notice"),
    }
}

async fn interrupt(env: &Env, instance: &str, notice: &Notice) -> ClusterResult<()> {
    let is_its_claim = |claim: &&Arc<Claim>| claim.provider_id().and_then(cloud::instance_id) == Some(instance);
    let snapshot = env.snapshot();
    let Some(mut claim) = snapshot.claims().values().find(is_its_claim).cloned() else { return Ok(()) };
    let (reason, message, deadline) = match notice {
        Notice::Spot(ends) => {
            ("SpotInterrupted", "EC2 takes the spot instance back within two minutes".to_owned(), Some(*ends))
        }
        Notice::Reclaimed(ends) => (
            "CapacityReservationInstanceInterrupted",
            "the reservation's owner takes the instance back".to_owned(),
            Some(*ends),
        ),
        Notice::Impaired => {
            // While its kubelet answers, its pods can be stopped in order. The notice comes again with each round of checks.
            let is_down = !snapshot.node_of(&claim).is_some_and(|node| node.is_ready());
            ("InstanceUnhealthy", "the instance fails its status checks".to_owned(), is_down.then(|| env.now()))
        }
        Notice::Stopping(state) => {
            ("InstanceTerminating", format!("the instance is {}", state.name()), Some(env.now()))
        }
        Notice::Maintenance(begins) => {
            ("InstanceUnhealthy", "EC2 has scheduled maintenance of the instance".to_owned(), *begins)
        }
        Notice::Rebalance => {
            ("SpotRebalanceRecommendation", "EC2 advises that the spot instance is at risk".to_owned(), None)
        }
    };
    if *notice == Notice::Rebalance && !env.settings_of(claim.pool.as_ref()).disruption.drain_on_rebalance {
        env.note(&claim.object, reason, message);
        return Ok(());
    }
    let loss = match notice {
        Notice::Spot(_) | Notice::Rebalance => Some((Scarcity::Interruption, CapacityType::Spot)),
        Notice::Reclaimed(_) => Some((Scarcity::Offering, CapacityType::Reserved)),
        _ => None,
    };
    let report = loss.map(|(scarcity, capacity_type)| {
        let label = |key| claim.labels.get(key).map(ToString::to_string).unwrap_or_default();
        let mut pins = claim.labels.to_map();
        pins.retain(|key, _| names::PINS.contains(&key.as_str()));
        let (types, zone, cause) =
            (vec![label(names::INSTANCE_TYPE)], label(names::ZONE), "an interruption".to_owned());
        let shortages = vec![Shortage { scarcity, types, zone, subnet: String::new(), capacity_type, pins, cause }];
        env.report_shortages(&shortages);
        Report::annotation(env, shortages)
    });
    // The instances that Fleetwright ends itself are announced too.
    let is_news = |claim: &Claim| {
        !claim.is_interrupted()
            || deadline.is_some_and(|new| claim.drain_deadline().is_none_or(|old| new.as_second() < old.as_second()))
    };
    while is_news(&claim) && !claim.is(NodeClaimStatus::DRAINED) && !claim.is(NodeClaimStatus::INSTANCE_TERMINATING) {
        let span = env.retirement_span(&claim, reason, None);
        match env
            .order_retirement(&mut claim, NodeClaimStatus::INTERRUPTED, &message, deadline, report.clone())
            .instrument(span)
            .await
        {
            Ok(()) => {
                env.warn(&claim.object, reason, &message);
                if matches!(notice, Notice::Stopping(_))
                    && !claim.is_interrupted()
                    && !claim.is(NodeClaimStatus::INITIALIZED)
                    && !claim.is_deleting()
                {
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
