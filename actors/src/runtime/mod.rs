//! What actix lacks: bounded mail, spans that cross mailboxes, and supervision that survives a panic.
//!
//! An actor is a plain struct that implements [`Behavior`]. One generic actix actor, `ActorHost`, runs it.

mod acting;
mod backoff;
mod directory;
mod host;
mod lease_guard;
mod mailbox;
mod published;
mod stats;
mod supervisor;
#[cfg(test)]
mod tests;
mod throttle;

pub use acting::Acting;
pub use backoff::Backoff;
pub use directory::Directory;
pub use host::{Behavior, Ctx};
pub use lease_guard::LeaseGuard;
pub use mailbox::{MailError, Mailbox, Reply};
pub use published::{EntryPublisher, PublishedMap, Publisher, Subscriber};
pub use stats::ActorStats;
pub use supervisor::Supervisor;
pub use throttle::Throttle;

/// Runs a future on an actix system whose clock stands still, and jumps whenever every task waits.
#[cfg(any(test, feature = "simulation"))]
pub fn in_virtual_time<T>(future: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    Ok(actix::System::with_tokio_rt(|| runtime).block_on(future))
}
