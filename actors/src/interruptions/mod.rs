//! Reads EC2's notices from the SQS queue, and acts on the claims that they concern.

pub mod checks;
pub mod notice;
mod respond;

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

pub use self::respond::Responder;
use crate::clients::cluster_info::ClusterInfo;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudResult, QueueMessage};
use crate::runtime::{Backoff, Behavior, Ctx, LogLevelIn};
use crate::settings::Retry;
use crate::telemetry::meters;

const EKS_PATIENCE: Duration = Duration::from_secs(5);
/// How long one poll of the queue waits. SQS allows no more.
const POLL_TIME: Duration = Duration::from_secs(20);

pub struct Handles {
    pub cluster_info: ClusterInfo,
    pub responder: Responder,
}

pub struct Interruptions {
    handles: Rc<Handles>,
    url: Option<String>,
    retry: Backoff,
}

impl Interruptions {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, url: None, retry: Backoff::default() }
    }
}

impl Behavior for Interruptions {
    const KIND: &'static str = "interruptions";
    const LOG_LEVEL: LogLevelIn = |settings| settings.interruptions.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, url) = (self.handles.clone(), self.url.clone());
        let Some(queue) = handles.cluster_info.interruption_queue().map(str::to_owned) else { return ctx.finish() };
        // Before the first sync every notice would seem to be about another cluster, and be deleted.
        if !handles.responder.view.is_synced() || handles.cluster_info.is_misdirected() {
            return ctx.wake_in(Duration::from_millis(250));
        }
        let receiver = handles.clone();
        ctx.perform(async move { receive(&receiver, &queue, url).await }, move |actor, result, ctx| match result {
            Ok((url, messages)) => {
                for message in messages {
                    ctx.perform(act_on(handles.clone(), url.clone(), message), |_, (), _| {});
                }
                actor.url = Some(url);
                actor.retry.reset();
                ctx.wake_in(Duration::from_millis(10));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read the interruption queue");
                ctx.wake_in(actor.retry.next_delay(Retry::USUAL));
            }
        });
    }
}

async fn receive(handles: &Handles, queue: &str, url: Option<String>) -> CloudResult<(String, Vec<QueueMessage>)> {
    let aws = &handles.responder.aws;
    let Some(url) = url else {
        // The queue of another cluster must not be emptied. That EKS is slow to tell must not hold a notice up for long.
        _ = tokio::time::timeout(EKS_PATIENCE, handles.cluster_info.eks()).await;
        return Ok((aws.call(Call::Sqs, |cloud| cloud.get_queue_url(queue)).await?, Vec::new()));
    };
    let seconds = POLL_TIME.as_secs() as u32;
    let messages = aws.once(Call::Sqs, POLL_TIME, |cloud| cloud.receive_messages(&url, seconds)).await?;
    Ok((url, messages))
}

/// A message is deleted only once its order or its mark is on the claim. Otherwise SQS delivers it again.
async fn act_on(handles: Rc<Handles>, url: String, message: QueueMessage) {
    let responder = &handles.responder;
    let read = notice::parse(&message.body, responder.clock.now());
    let kind = read.as_ref().map_or("no_op", |(_, notice)| notice.kind());
    metrics::counter!(meters::NOTICES_RECEIVED, "message_type" => kind).increment(1);
    if let Some(sent) = notice::sent_at(&message.body) {
        metrics::histogram!(meters::NOTICE_AGE).record(responder.clock.since(sent));
    }
    if let Some((instances, notice)) = read {
        for instance in instances {
            if let Err(error) = respond::to_message(responder, &instance, &notice).await {
                return tracing::warn!(%error, instance, "cannot act on a notice yet");
            }
        }
    }
    match responder.aws.call(Call::Sqs, |cloud| cloud.delete_message(&url, &message.receipt)).await {
        Ok(()) => metrics::counter!(meters::NOTICES_DELETED).increment(1),
        Err(error) => tracing::debug!(%error, "cannot delete a notice"),
    }
}
