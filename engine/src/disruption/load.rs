//! How a group's load has risen and fallen, and so how soon spare room is likely to be needed again.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;

use crate::duration;
use crate::resources::{Resource, Resources};

/// Long enough to show that a daily peak comes back.
const KEPT_FOR: Duration = Duration::from_hours(48);
/// With no sign that the load will rise, a saving is counted for this long. Workloads and nodes change in other ways too.
pub(super) const LONGEST_HORIZON: Duration = Duration::from_hours(24);
/// One rise is no rate, as a cluster that was scaled up once need not be scaled up again. Right after it, a saving is
/// counted for `FIRST_HORIZON`. That grows to the longest within `SETTLES_IN`, so that a quiet cluster soon comes to rest.
const FIRST_HORIZON: Duration = Duration::from_hours(4);
const SETTLES_IN: Duration = Duration::from_mins(25);
/// It is added to each stretch of time, so that a few rises in quick succession do not pass for a rate.
const LEAST_STRETCH: Duration = Duration::from_mins(30);

/// CPU, memory and devices.
pub(super) type Load = [i64; 3];

pub(super) fn load_of(amounts: &Resources) -> Load {
    [amounts[Resource::Cpu], amounts[Resource::Memory], amounts.devices()]
}

/// What a group's pods asked for, as it last stood in each minute in which it changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadHistory(VecDeque<(Timestamp, Load)>);

impl LoadHistory {
    pub fn note(&mut self, now: Timestamp, requests: &Resources) {
        let (load, minute) = (load_of(requests), |time: Timestamp| time.as_second().div_euclid(60));
        if self.0.back().is_some_and(|(_, last)| *last == load) {
            return;
        }
        if self.0.is_empty() {
            // Nothing is known of the time before, so the load counts as having just come.
            self.0.push_back((Timestamp::MIN, Load::default()));
        }
        self.0.pop_back_if(|(at, _)| minute(*at) == minute(now));
        self.0.push_back((now, load));
        // The last sample from before the window is the level at which the window begins.
        while self.0.get(1).is_some_and(|(at, _)| duration::until(*at, now) > KEPT_FOR) {
            self.0.pop_front();
        }
    }

    /// The time to expect until the load next rises by more than `margin` in some resource.
    ///
    /// That is the mean time between such rises, over whichever stretch up to now had them most often.
    pub(super) fn until_rise(&self, margin: Load, now: Timestamp) -> Duration {
        let (mut soonest, mut rises, mut high) = (LONGEST_HORIZON, 0, Load::default());
        let mut left_at = now;
        for (at, load) in self.0.iter().rev() {
            let age = duration::until(left_at, now);
            if age > KEPT_FOR {
                break;
            }
            if (0..load.len()).any(|resource| high[resource].saturating_sub(load[resource]) > margin[resource]) {
                rises += 1;
                // The load that was first seen has come at no known time, so it says nothing of a rate.
                soonest = soonest.min(if rises == 1 || *at == Timestamp::MIN {
                    FIRST_HORIZON + (LONGEST_HORIZON - FIRST_HORIZON).mul_f64(age.div_duration_f64(SETTLES_IN))
                } else {
                    (age + LEAST_STRETCH) / rises
                });
                high = *load;
            }
            high = std::array::from_fn(|resource| high[resource].max(load[resource]));
            left_at = *at;
        }
        soonest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    /// The time until a rise of over `margin` CPUs, at the last of these hourly loads.
    fn until_rise(cpus: &[i64], margin: i64) -> Duration {
        let (mut history, mut now) = (LoadHistory::default(), Timestamp::UNIX_EPOCH);
        for cpus in cpus {
            now = duration::after(now, HOUR);
            history.note(now, &Resources::default().with(Resource::Cpu, *cpus));
        }
        history.until_rise([margin, 0, 0], now)
    }

    #[test]
    fn a_load_that_came_once_is_soon_trusted_to_stay() {
        assert_eq!(until_rise(&[100], 10), FIRST_HORIZON);
        assert_eq!(until_rise(&[100, 30], 10), LONGEST_HORIZON);
        assert_eq!(until_rise(&[100, 200, 30], 10), LONGEST_HORIZON);
    }

    #[test]
    fn only_rises_beyond_the_margin_count() {
        let restless = Vec::from_iter([100, 105].repeat(30));
        assert!(until_rise(&restless, 4) < 3 * HOUR);
        assert_eq!(until_rise(&restless, 5), LONGEST_HORIZON);
    }

    #[test]
    fn a_slow_climb_counts_once_for_each_margin() {
        let climb = Vec::from_iter([100; 50].into_iter().chain(100..149));
        assert!((9 * HOUR..11 * HOUR).contains(&until_rise(&climb, 9)));
    }
}
