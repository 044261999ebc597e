//! The right to act for a while.

use std::sync::{Arc, Mutex};
use std::task::Poll;

use tokio::time::Instant;

use super::lock;

/// It is checked each time that code under it is about to run, so a process that wakes from a freeze does nothing more
/// in its name. Once it has ended it never holds again.
#[derive(Clone, Debug, Default)]
pub struct LeaseGuard(Arc<Mutex<Term>>);

#[derive(Clone, Copy, Debug, Default)]
enum Term {
    #[default]
    Unlimited,
    Until(Instant),
    Ended,
}

impl Term {
    fn holds(self) -> bool {
        match self {
            Self::Unlimited => true,
            Self::Until(end) => Instant::now() < end,
            Self::Ended => false,
        }
    }
}

impl LeaseGuard {
    pub fn until(end: Instant) -> Self {
        Self(Arc::new(Mutex::new(Term::Until(end))))
    }

    pub fn holds(&self) -> bool {
        lock(&self.0).holds()
    }

    /// Moves its end, or with `None` ends it now. Returns whether it holds.
    pub fn set_end(&self, end: Option<Instant>) -> bool {
        let mut term = lock(&self.0);
        *term = match end {
            Some(end) if term.holds() => Term::Until(end),
            _ => Term::Ended,
        };
        term.holds()
    }

    /// Runs `work` for as long as this holds.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|cx| if self.holds() { work.as_mut().poll(cx).map(Some) } else { Poll::Ready(None) }).await
    }
}
