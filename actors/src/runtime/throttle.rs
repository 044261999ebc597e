//! Keeps a chore from being done at every wake.

use std::time::Duration;

use jiff::Timestamp;

use crate::ports::Clock;

#[derive(Debug, Default)]
pub struct Throttle {
    not_before: Timestamp,
}

impl Throttle {
    /// What is left of the pause. If nothing is, the chore is due, and the next pause begins.
    pub fn wait(&mut self, clock: &Clock, pause: Duration) -> Option<Duration> {
        // The pause may have been shortened since it began.
        let left = clock.until(self.not_before).min(pause);
        self.not_before = clock.after(if left.is_zero() { pause } else { left });
        (!left.is_zero()).then_some(left)
    }
}
