//! Gathers the claims' questions about single instances, and their terminations, into few EC2 calls.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Span;

use crate::clients::aws::Aws;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudResult, Filter, Instance};
use crate::protocol::InstancesMessage;
use crate::runtime::{Behavior, Ctx, LogLevelIn, Reply};
use crate::telemetry::{meters, trace};

/// EC2's limit on the values of one filter.
const MAX_BATCH: usize = 200;
/// How long questions and terminations gather for one call.
const BATCH_WINDOW: Duration = Duration::from_millis(100);

type Waiting<T> = BTreeMap<String, Vec<Reply<CloudResult<T>>>>;

pub struct Handles {
    pub aws: Aws,
}

pub struct Instances {
    handles: Rc<Handles>,
    describes: Waiting<Option<Instance>>,
    terminations: Waiting<()>,
    /// The spans of those who wait for a termination.
    spans: Vec<Span>,
    first_asked: Option<Instant>,
}

impl Instances {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, describes: Waiting::new(), terminations: Waiting::new(), spans: Vec::new(), first_asked: None }
    }
}

impl Behavior for Instances {
    const KIND: &'static str = "instances";
    const LOG_LEVEL: LogLevelIn = |settings| settings.instances.log_level;
    type Message = InstancesMessage;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let waited = self.first_asked.take().map(|at| at.elapsed()).unwrap_or_default();
        let members = std::mem::take(&mut self.spans);
        let span = trace::gathered(
            &members,
            |first| trace::span!(parent: first, "terminations", fleetwright.instances = self.terminations.len() as i64),
        );
        while !self.describes.is_empty() {
            let batch = next_batch(&mut self.describes);
            meters::batched("describe_instances", batch.len(), waited);
            ctx.perform(describe(self.handles.clone(), batch), |_, (), _| {});
        }
        while !self.terminations.is_empty() {
            let (handles, batch) = (self.handles.clone(), next_batch(&mut self.terminations));
            meters::batched("terminate_instances", batch.len(), waited);
            let paced = async move {
                handles.aws.take_turn(Call::Terminations, batch.len()).await;
                terminate(handles, batch).await;
            };
            ctx.perform_in(span.clone(), paced, |_, (), _| {});
        }
    }

    fn span(&self, message: &InstancesMessage, sender: &Span) -> Option<Span> {
        matches!(message, InstancesMessage::Terminate(..)).then(|| trace::span!(parent: sender, "enqueue"))
    }

    fn handle(&mut self, message: InstancesMessage, ctx: &mut Ctx<'_, Self>) {
        match message {
            InstancesMessage::Describe(id, reply) => self.describes.entry(id).or_default().push(reply),
            InstancesMessage::Terminate(id, reply) => {
                self.terminations.entry(id).or_default().push(reply);
                self.spans.push(Span::current());
            }
        }
        self.first_asked.get_or_insert_with(Instant::now);
        ctx.wake_in(BATCH_WINDOW);
    }
}

fn next_batch<T>(waiting: &mut Waiting<T>) -> Waiting<T> {
    std::iter::from_fn(|| waiting.pop_first()).take(MAX_BATCH).collect()
}

fn answer<T: Clone>(replies: Vec<Reply<T>>, answer: &T) {
    replies.into_iter().for_each(|reply| _ = reply.send(answer.clone()));
}

async fn describe(handles: Rc<Handles>, batch: Waiting<Option<Instance>>) {
    // As a filter, an unknown id is left out of the answer. As an argument, it would fail the call.
    let filters = [Filter::new("instance-id", batch.keys())];
    let found = handles.aws.list(Call::DescribeInstances, |cloud, page| cloud.describe_instances(&filters, page)).await;
    for (id, replies) in batch {
        let instance = found.as_ref().map(|found| found.iter().find(|instance| instance.id == id).cloned());
        answer(replies, &instance.map_err(Clone::clone));
    }
}

/// One bad id fails a whole call, so a refused batch is halved until the bad ids stand alone.
async fn terminate(handles: Rc<Handles>, mut batch: Waiting<()>) {
    let ids: Vec<_> = batch.keys().cloned().collect();
    match handles.aws.call(Call::TerminateInstances, |cloud| cloud.terminate_instances(&ids)).await {
        Err(error) if error.is_lasting() && ids.len() > 1 => {
            let second = batch.split_off(&ids[ids.len() / 2]);
            futures::join!(Box::pin(terminate(handles.clone(), batch)), Box::pin(terminate(handles, second)));
        }
        result => batch.into_values().for_each(|replies| answer(replies, &result)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_call_names_more_instances_than_a_filter_can_hold() {
        let mut waiting = Waiting::<()>::from_iter((0..450).map(|number| (format!("i-{number}"), Vec::new())));
        assert_eq!([(); 4].map(|()| next_batch(&mut waiting).len()), [200, 200, 50, 0]);
    }
}
