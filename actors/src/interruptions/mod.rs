//! Reads EC2's notices from the SQS queue, and acts on the claims that they concern.

mod checks;
pub mod notice;
mod respond;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

pub use self::checks::StatusChecks;
use crate::aws::Call;
use crate::env::Env;
use crate::meters;
use crate::ports::cloud::{CloudResult, QueueMessage};
use crate::runtime::{Backoff, Behavior, Ctx};
use crate::settings::LogLevel;

const EKS_PATIENCE: Duration = Duration::from_secs(5);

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
        if !env.is_synced() || env.is_misdirected() {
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
    let Some(url) = url else {
        // The queue of another cluster must not be emptied. That EKS is slow to tell must not hold a notice up for long.
        _ = tokio::time::timeout(EKS_PATIENCE, env.eks()).await;
        return Ok((env.aws.call(Call::Sqs, |cloud| cloud.get_queue_url(queue)).await?, Vec::new()));
    };
    let wait = env.settings().interruptions.poll_time;
    let messages = env.aws.once(Call::Sqs, wait, |cloud| cloud.receive_messages(&url, wait.as_secs() as u32)).await?;
    Ok((url, messages))
}

/// A message is deleted only once its order or its mark is on the claim. Otherwise SQS delivers it again.
async fn act_on(env: Arc<Env>, url: String, message: QueueMessage) {
    let read = notice::parse(&message.body, env.now());
    let kind = read.as_ref().map_or("no_op", |(_, notice)| notice.kind());
    metrics::counter!(meters::NOTICES_RECEIVED, "message_type" => kind).increment(1);
    notice::sent_at(&message.body)
        .inspect(|sent| metrics::histogram!(meters::NOTICE_AGE).record(env.clock.since(*sent)));
    if let Some((instances, notice)) = read {
        for instance in instances {
            if let Err(error) = respond::to_message(&env, &instance, &notice).await {
                return tracing::warn!(%error, instance, "cannot act on a notice yet");
            }
        }
    }
    match env.aws.call(Call::Sqs, |cloud| cloud.delete_message(&url, &message.receipt)).await {
        Ok(()) => metrics::counter!(meters::NOTICES_DELETED).increment(1),
        Err(error) => tracing::debug!(%error, "cannot delete a notice"),
    }
}
