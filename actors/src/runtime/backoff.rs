//! Delays that double.

use std::time::Duration;

use crate::settings::Retry;

/// It counts only the failures, so that new bounds apply at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff(u32);

impl Backoff {
    pub fn next_delay(&mut self, bounds: Retry) -> Duration {
        let delay = bounds.first.saturating_mul(2u32.saturating_pow(self.0));
        self.0 = self.0.saturating_add(1);
        delay.min(bounds.longest.max(bounds.first))
    }

    pub fn reset(&mut self) {
        self.0 = 0;
    }
}
