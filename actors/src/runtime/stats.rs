//! What can be seen of an actor from outside.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::time::Instant;

#[derive(Debug, Default)]
pub struct ActorStats {
    pub kind: &'static str,
    pub capacity: AtomicUsize,
    pub(super) letters: AtomicUsize,
    pub(super) wake_is_queued: AtomicBool,
    /// It has ended for good, and reads no more mail.
    pub(super) has_finished: AtomicBool,
    pub tasks: AtomicUsize,
    pub handled: AtomicU64,
    pub restarts: AtomicU64,
    /// It is to panic in place of its next handler, to test its supervision.
    pub(super) panic_is_due: AtomicBool,
    /// The first ping that has had no answer.
    pub(super) pinged_at: Mutex<Option<Instant>>,
}

/// actix's own capacity refuses nothing, so each letter holds one of these until it is handled.
pub(super) struct Place(Arc<ActorStats>);

/// Held by work that runs beside the mailbox.
pub(super) struct Task(Arc<ActorStats>);

impl ActorStats {
    /// The letters that wait, and the wake if one does.
    pub fn depth(&self) -> usize {
        self.letters.load(SeqCst) + usize::from(self.wake_is_queued.load(SeqCst))
    }

    pub(super) fn take_place(self: &Arc<Self>) -> Option<Place> {
        let (waiting, place) = (self.letters.fetch_add(1, SeqCst), Place(self.clone()));
        (waiting < self.capacity.load(SeqCst)).then_some(place)
    }

    pub(super) fn start_task(self: &Arc<Self>) -> Task {
        self.tasks.fetch_add(1, SeqCst);
        Task(self.clone())
    }

    pub(super) fn ping(&self) -> MutexGuard<'_, Option<Instant>> {
        super::lock(&self.pinged_at)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.letters.fetch_sub(1, SeqCst);
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.tasks.fetch_sub(1, SeqCst);
    }
}
