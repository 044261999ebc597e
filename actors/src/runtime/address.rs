//! An actor's address, which outlives its restarts.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use actix::Addr;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::Span;

use super::host::{ActorHost, Mail};
use super::{ActorStats, Behavior};
use crate::meters;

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

pub struct Address<B: Behavior>(Arc<Slot<B>>);

struct Slot<B: Behavior> {
    current: RwLock<Option<Addr<ActorHost<B>>>>,
    stats: Arc<ActorStats>,
}

impl<B: Behavior> Clone for Address<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: Behavior> Address<B> {
    /// An address with no actor behind it yet.
    pub fn new(capacity: usize) -> Self {
        let stats = Arc::new(ActorStats { kind: B::KIND, capacity: capacity.into(), ..ActorStats::default() });
        Self(Arc::new(Slot { current: RwLock::new(None), stats }))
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
        self.host().inspect(|host| host.do_send(Mail::Ping));
        silent_for
    }

    pub(super) fn point_at(&self, host: Option<Addr<ActorHost<B>>>) {
        *self.0.current.write().unwrap_or_else(PoisonError::into_inner) = host;
        self.wake_arrived();
    }

    pub(super) fn wake_arrived(&self) {
        self.0.stats.wake_is_queued.store(false, Ordering::SeqCst);
    }

    fn host(&self) -> Option<Addr<ActorHost<B>>> {
        self.0.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Says that state has changed. Any number of calls take one place in the mailbox, and none is refused:
    /// an actor that is down wakes when it starts.
    pub fn wake(&self) {
        if let Some(host) = self.host()
            && !self.0.stats.wake_is_queued.swap(true, Ordering::SeqCst)
        {
            host.do_send(Mail::Wake(Instant::now()));
        }
    }

    pub fn tell(&self, message: B::Message) -> Result<(), MailError> {
        let host = self.host().ok_or(MailError::Down(B::KIND))?;
        let Some(place) = self.0.stats.take_place() else {
            metrics::counter!(meters::MAIL_REFUSED, "actor" => B::KIND).increment(1);
            return Err(MailError::Full(B::KIND));
        };
        host.do_send(Mail::Letter { message, sender: Span::current(), sent: Instant::now(), _place: place });
        Ok(())
    }

    pub async fn ask<T>(
        &self,
        deadline: Duration,
        message: impl FnOnce(Reply<T>) -> B::Message,
    ) -> Result<T, MailError> {
        let (reply, answer) = oneshot::channel();
        self.tell(message(reply))?;
        let answer = tokio::time::timeout(deadline, answer).await.map_err(|_| MailError::Late(B::KIND))?;
        answer.map_err(|_| MailError::Down(B::KIND))
    }
}
