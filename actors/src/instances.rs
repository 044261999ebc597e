//! Gathers the claims' questions about single instances, and their terminations, into few EC2 calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Span;

use crate::aws::Call;
use crate::env::Env;
use crate::ports::cloud::{CloudError, CloudResult, Filter, Instance};
use crate::runtime::{Behavior, Ctx, Reply};
use crate::settings::LogLevel;
use crate::{meters, trace};

/// EC2's limit on the values of one filter.
const MAX_BATCH: usize = 200;
pub const NOT_FOUND: &str = "InvalidInstanceID.NotFound";
const MALFORMED: &str = "InvalidInstanceID.Malformed";

pub enum Message {
    Describe(String, Reply<CloudResult<Option<Instance>>>),
    Terminate(String, Reply<CloudResult<()>>),
}

type Waiting<T> = BTreeMap<String, Vec<Reply<CloudResult<T>>>>;

pub struct Instances {
    env: Arc<Env>,
    describes: Waiting<Option<Instance>>,
    terminations: Waiting<()>,
    /// The spans of those who wait for a termination.
    spans: Vec<Span>,
    first_asked: Option<Instant>,
}

impl Env {
    /// `None` if EC2 says that it knows no such instance, which may only mean that it is new.
    pub async fn instance(&self, id: &str) -> CloudResult<Option<Instance>> {
        if let listed @ Some(_) = self.ask_instances(|reply| Message::Describe(id.to_owned(), reply)).await? {
            return Ok(listed);
        }
        // A list that leaves it out is not enough to end a node on.
        match self.aws.call(Call::DescribeInstances, |cloud| cloud.describe_instance(id)).await {
            Err(error) if [Some(NOT_FOUND), Some(MALFORMED)].contains(&error.code()) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn terminate(&self, id: &str) -> CloudResult<()> {
        if self.is_misdirected() {
            return Err(CloudError::refused("WrongCluster", "the API server is not that of this EKS cluster"));
        }
        self.ask_instances(|reply| Message::Terminate(id.to_owned(), reply)).await
    }

    async fn ask_instances<T>(&self, message: impl FnOnce(Reply<CloudResult<T>>) -> Message) -> CloudResult<T> {
        let deadline = 2 * self.settings().calls.aws_timeout + Duration::from_secs(5);
        self.actors.instances.ask(deadline, message).await.map_err(|error| CloudError::Unknown(error.to_string()))?
    }
}

impl Instances {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, describes: Waiting::new(), terminations: Waiting::new(), spans: Vec::new(), first_asked: None }
    }
}

impl Behavior for Instances {
    const KIND: &'static str = "instances";
    type Message = Message;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().instances.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (waited, members) =
            (self.first_asked.take().map(|at| at.elapsed()).unwrap_or_default(), std::mem::take(&mut self.spans));
        let span = trace::gathered(
            &members,
            |first| trace::span!(parent: first, "terminations", fleetwright.instances = self.terminations.len() as i64),
        );
        while !self.describes.is_empty() {
            let batch = next_batch(&mut self.describes);
            meters::batched("describe_instances", batch.len(), waited);
            ctx.perform(describe(self.env.clone(), batch), |_, (), _| {});
        }
        while !self.terminations.is_empty() {
            let (env, batch) = (self.env.clone(), next_batch(&mut self.terminations));
            meters::batched("terminate_instances", batch.len(), waited);
            let paced = async move {
                env.aws.take_turn(Call::Terminations, batch.len()).await;
                terminate(env, batch).await;
            };
            ctx.perform_in(span.clone(), paced, |_, (), _| {});
        }
    }

    fn span(&self, message: &Message, sender: &Span) -> Option<Span> {
        matches!(message, Message::Terminate(..)).then(|| trace::span!(parent: sender, "enqueue"))
    }

    fn handle(&mut self, message: Message, ctx: &mut Ctx<'_, Self>) {
        match message {
            Message::Describe(id, reply) => self.describes.entry(id).or_default().push(reply),
            Message::Terminate(id, reply) => {
                self.terminations.entry(id).or_default().push(reply);
                self.spans.push(Span::current());
            }
        }
        self.first_asked.get_or_insert_with(Instant::now);
        ctx.wake_in(self.env.settings().instances.batch_window);
    }
}

fn next_batch<T>(waiting: &mut Waiting<T>) -> Waiting<T> {
    std::iter::from_fn(|| waiting.pop_first()).take(MAX_BATCH).collect()
}

fn answer<T: Clone>(replies: Vec<Reply<T>>, answer: &T) {
    replies.into_iter().for_each(|reply| _ = reply.send(answer.clone()));
}

async fn describe(env: Arc<Env>, batch: Waiting<Option<Instance>>) {
    // As a filter, an unknown id is left out of the answer. As an argument, it would fail the call.
    let filters = [Filter::new("instance-id", batch.keys())];
    let found = env.aws.list(Call::DescribeInstances, |cloud, page| cloud.describe_instances(&filters, page)).await;
    for (id, replies) in batch {
        let instance = found.as_ref().map(|found| found.iter().find(|instance| instance.id == id).cloned());
        answer(replies, &instance.map_err(Clone::clone));
    }
}

/// One bad id fails a whole call, so a refused batch is halved until the bad ids stand alone.
async fn terminate(env: Arc<Env>, mut batch: Waiting<()>) {
    let ids: Vec<_> = batch.keys().cloned().collect();
    match env.aws.call(Call::TerminateInstances, |cloud| cloud.terminate_instances(&ids)).await {
        Err(CloudError::Refused { .. }) if ids.len() > 1 => {
            let second = batch.split_off(&ids[ids.len() / 2]);
            futures::join!(Box::pin(terminate(env.clone(), batch)), Box::pin(terminate(env, second)));
        }
        result => batch.into_values().for_each(|replies| answer(replies, &result)),
    }
}
