//! The conditions of a run.

use std::time::Duration;

use fleetwright_actors::settings::Settings;
use fleetwright_engine::duration::until;
use jiff::Timestamp;

/// What a scenario has put the controller through, which decides how much can be asked of it.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    pub settings: Settings,
    pub watch_delay: Duration,
    /// From when until when some watch showed no change.
    pub stale_watches: Vec<(Timestamp, Timestamp)>,
    /// The most that a replica's clock is ahead or behind.
    pub clock_skew: Duration,
    /// The longest that a sound node takes, with the time that a slow AWS adds.
    pub boot_time: Duration,
    /// When the controller finished its first sync. `None` while it is down or starting.
    pub synced_at: Option<Timestamp>,
    /// The last moment at which the input changes, a fault begins or ends, or the controller cannot work. It may be ahead.
    pub disturbed_at: Timestamp,
    /// The last moment at which the controller was down or a fault struck its calls.
    pub cut_off_at: Option<Timestamp>,
    /// When the actor that writes Events last panicked.
    pub events_lost_at: Option<Timestamp>,
}

impl Conditions {
    pub fn is_stale(&self, now: Timestamp) -> bool {
        self.stale_watches.iter().any(|(_, end)| now < *end)
    }

    /// How old the controller's view of the cluster may be, in what it does now.
    pub(super) fn lag(&self, now: Timestamp) -> Duration {
        /// What was decided on a stale view is carried out within this time.
        const AFTERMATH: Duration = Duration::from_secs(30);
        let stale = self.stale_watches.iter().filter(|(_, end)| until(*end, now) <= AFTERMATH);
        stale.map(|(from, _)| until(*from, now)).max().unwrap_or_default().saturating_add(self.watch_delay)
    }

    /// The longest from a change in the cluster until the last write that was decided without it.
    pub fn deciding_time(&self, now: Timestamp) -> Duration {
        self.lag(now).saturating_add(Duration::from_secs(5))
    }

    pub fn disturb_until(&mut self, time: Timestamp) {
        self.disturbed_at = self.disturbed_at.max(time);
    }
}
