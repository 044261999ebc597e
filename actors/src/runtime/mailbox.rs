//! Where an actor's mail goes. It outlives the actor's restarts, and its type names only the messages.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix::Recipient;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::Span;

use super::host::Mail;
use super::{ActorStats, Behavior, lock};
use crate::telemetry::meters;

pub type Reply<T> = oneshot::Sender<T>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MailError {
    #[error("the {0} actor's mailbox is full")]
    Full(&'static str),
    #[error("the {0} actor is restarting or has stopped")]
    Down(&'static str),
    #[error("the {0} actor did not answer in time")]
    Late(&'static str),
}

pub struct Mailbox<M: Send + 'static>(Arc<Slot<M>>);

struct Slot<M: Send + 'static> {
    /// `None` while no actor runs.
    host: Mutex<Option<Recipient<Mail<M>>>>,
    stats: Arc<ActorStats>,
}

impl<M: Send> Clone for Mailbox<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Send> Mailbox<M> {
    /// One with no actor behind it yet. `capacity` is how many letters may wait.
    pub fn of<B: Behavior<Message = M>>(capacity: usize) -> Self {
        let stats = Arc::new(ActorStats { kind: B::KIND, capacity: capacity.into(), ..ActorStats::default() });
        Self(Arc::new(Slot { host: Mutex::new(None), stats }))
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn stats(&self) -> &Arc<ActorStats> {
        &self.0.stats
    }

    /// Letters that wait already stay.
    pub fn set_capacity(&self, capacity: usize) {
        self.0.stats.capacity.store(capacity, Ordering::SeqCst);
    }

    /// Asks for a sign of life, and returns for how long earlier pings have had none.
    pub fn ping(&self) -> Duration {
        let silent_for = self.0.stats.ping().get_or_insert_with(Instant::now).elapsed();
        if let Some(host) = &*lock(&self.0.host) {
            host.do_send(Mail::Ping);
        }
        silent_for
    }

    pub(super) fn point_at(&self, host: Option<Recipient<Mail<M>>>) {
        *lock(&self.0.host) = host;
        self.wake_arrived();
    }

    pub(super) fn wake_arrived(&self) {
        self.0.stats.wake_is_queued.store(false, Ordering::SeqCst);
    }

    /// Says that state has changed. Any number of calls take one place in the mailbox, and none is refused:
    /// an actor that is down wakes when it starts.
    pub fn wake(&self) {
        if let Some(host) = &*lock(&self.0.host)
            && !self.0.stats.wake_is_queued.swap(true, Ordering::SeqCst)
        {
            host.do_send(Mail::Wake(Instant::now()));
        }
    }

    pub fn tell(&self, message: M) -> Result<(), MailError> {
        let (host, kind) = (lock(&self.0.host), self.0.stats.kind);
        let host = host.as_ref().ok_or(MailError::Down(kind))?;
        let Some(place) = self.0.stats.take_place() else {
            metrics::counter!(meters::MAIL_REFUSED, "actor" => kind).increment(1);
            return Err(MailError::Full(kind));
        };
        host.do_send(Mail::Letter { message, sender: Span::current(), sent: Instant::now(), _place: place });
        Ok(())
    }

    pub async fn ask<T>(&self, deadline: Duration, message: impl FnOnce(Reply<T>) -> M) -> Result<T, MailError> {
        let (reply, answer) = oneshot::channel();
        self.tell(message(reply))?;
        let answer = tokio::time::timeout(deadline, answer).await.map_err(|_| MailError::Late(self.0.stats.kind))?;
        answer.map_err(|_| MailError::Down(self.0.stats.kind))
    }
}
