//! What actix lacks: bounded mail, spans that cross mailboxes, and supervision that survives a panic.
//!
//! An actor is a plain struct that implements [`Behavior`]. One generic actix actor, `ActorHost`, runs it.

mod acting;
mod directory;
mod host;
mod lease_guard;
mod mailbox;
mod published;
mod rounds;
mod stats;
mod supervisor;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use acting::Acting;
pub use directory::Directory;
pub use host::{Behavior, Ctx, LogLevelIn};
pub use lease_guard::LeaseGuard;
pub use mailbox::{MailError, Mailbox, Reply};
pub use published::{EntryPublisher, PublishedMap, Publisher, Subscriber};
pub use rounds::{Backoff, Rounds, Throttle};
pub use stats::ActorStats;
pub use supervisor::Supervisor;

/// A panic ends one actor, and must not lock the others out.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a future on an actix system whose clock stands still, and jumps whenever every task waits.
#[cfg(any(test, feature = "simulation"))]
pub fn in_virtual_time<T>(future: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    Ok(actix::System::with_tokio_rt(|| runtime).block_on(future))
}
