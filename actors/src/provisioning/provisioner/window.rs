//! When the next batch starts.

use fleetwright_engine::duration;
use jiff::Timestamp;

use crate::settings::ProvisionerSettings;

#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    /// When arrivals will have been quiet for long enough. Each arrival moves it.
    quiet: Option<Timestamp>,
    /// When the first arrival will have waited long enough.
    full: Option<Timestamp>,
    /// When pods that are known already must be looked at again.
    due: Option<Timestamp>,
}

impl Window {
    pub fn arrival(&mut self, now: Timestamp, settings: &ProvisionerSettings) {
        self.quiet = Some(duration::after(now, settings.batch_idle));
        self.full.get_or_insert(duration::after(now, settings.batch_max));
    }

    pub fn by(&mut self, deadline: Timestamp) {
        self.due = Some(self.due.map_or(deadline, |due| due.min(deadline)));
    }

    pub fn closes_at(&self) -> Option<Timestamp> {
        [self.quiet, self.full, self.due].into_iter().flatten().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrivals_hold_the_window_open_up_to_its_longest() {
        let mut window = Window::default();
        let mut arrive = |millis| {
            window.arrival(Timestamp::from_millisecond(millis).unwrap(), &ProvisionerSettings::default());
            window.closes_at().unwrap().as_millisecond()
        };
        assert_eq!([0, 800, 9_500].map(&mut arrive), [1_000, 1_800, 10_000]);
    }
}
