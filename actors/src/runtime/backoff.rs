//! Delays that double.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    /// For a failed call: soon at first, then often enough to notice a recovery.
    pub const fn for_calls() -> Self {
        Self::new(Duration::from_millis(200), Duration::from_secs(30))
    }

    pub fn next_delay(&mut self) -> Duration {
        let delay = self.next;
        self.next = (delay * 2).min(self.longest);
        delay
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}
