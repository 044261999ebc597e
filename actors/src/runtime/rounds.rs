//! Keeps a chore from being done at every wake, or retried too soon.

use std::time::Duration;

use jiff::Timestamp;

use super::{Behavior, Ctx};
use crate::ports::Clock;
use crate::settings::Retry;

/// A chore of which one round runs at a time. A round works on the state at its beginning, so a wake that comes during
/// it is owed another.
#[derive(Debug, Default)]
pub struct Rounds {
    is_running: bool,
    is_owed: bool,
    throttle: Throttle,
}

impl Rounds {
    /// Returns false if one is running.
    pub fn begin(&mut self) -> bool {
        self.is_owed = std::mem::replace(&mut self.is_running, true);
        !self.is_owed
    }

    /// Also returns false, and asks for a wake, if the last began less than `pause` ago.
    pub fn begin_paced(&mut self, pause: Duration, ctx: &mut Ctx<'_, impl Behavior>) -> bool {
        if !self.is_running
            && let Some(wait) = self.throttle.wait(&ctx.clock, pause)
        {
            ctx.wake_in(wait);
            return false;
        }
        self.begin()
    }

    /// Returns whether another is owed.
    pub fn end(&mut self) -> bool {
        self.is_running = false;
        std::mem::take(&mut self.is_owed)
    }
}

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

/// A delay that doubles. It counts only the failures, so that new bounds apply at once.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_wakes_during_a_round_are_owed_one_more() {
        let mut rounds = Rounds::default();
        assert_eq!([(); 3].map(|()| rounds.begin()), [true, false, false]);
        assert!(rounds.end());
        assert!(rounds.begin() && !rounds.end());
    }
}
