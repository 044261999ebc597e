//! What a pool's disruption budgets allow. Schedules are tried minute by minute.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::cluster::items;
use crate::promises::records::span;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const DAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// Any schedule that ever fires does so within eight years, February 29 included.
const LONGEST_GAP: Duration = Duration::from_secs(8 * 366 * 86_400);

/// How many of so many nodes may be out of service for the reason, at that time.
pub fn allowed(spec: &Value, reason: &str, nodes: u64, at: Timestamp) -> u64 {
    allowed_by(spec, reason, nodes, |budget| is_in_force(budget, at))
}

/// The same for the reason and the time that allow the most nodes to be replaced.
pub fn most_allowed(spec: &Value, nodes: u64) -> u64 {
    let always = |reason| allowed_by(spec, reason, nodes, |budget| budget["schedule"].is_null());
    always("Drifted").max(always("Underutilized"))
}

fn allowed_by(spec: &Value, reason: &str, nodes: u64, applies: impl Fn(&Value) -> bool) -> u64 {
    let Some(budgets) = spec["disruption"]["budgets"].as_array() else { return size("10%", nodes) };
    let mut least = u64::MAX;
    for budget in budgets {
        let reasons = items(&budget["reasons"]);
        if (reasons.is_empty() || reasons.iter().any(|own| own == reason)) && applies(budget) {
            least = least.min(size(budget["nodes"].as_str().unwrap_or("10%"), nodes));
        }
    }
    least
}

/// A percentage is the fewest nodes that make up at least so much of them all.
fn size(text: &str, nodes: u64) -> u64 {
    match text.strip_suffix('%').map(str::parse::<u64>) {
        Some(Ok(percent)) => (0..nodes).find(|count| count * 100 >= nodes.saturating_mul(percent)).unwrap_or(nodes),
        _ => text.parse().unwrap_or(0),
    }
}

/// One that cannot be read is always in force.
fn is_in_force(budget: &Value, at: Timestamp) -> bool {
    let schedule = budget["schedule"].as_str().and_then(Schedule::parse);
    let Some((schedule, lasts)) = schedule.zip(span(&budget["duration"])) else { return true };
    let into_minute = Duration::new(at.as_second().rem_euclid(60) as u64, at.subsec_nanosecond().unsigned_abs());
    let mut ago = into_minute;
    while ago < lasts.min(LONGEST_GAP) {
        let start = SignedDuration::try_from(ago).ok().and_then(|ago| at.checked_sub(ago).ok());
        if start.is_some_and(|start| schedule.fires_at(Offset::UTC.to_datetime(start))) {
            return true;
        }
        ago += Duration::from_secs(60);
    }
    false
}

struct Schedule {
    minutes: Vec<i8>,
    hours: Vec<i8>,
    days: Vec<i8>,
    months: Vec<i8>,
    weekdays: Vec<i8>,
    /// Cron's rule when both kinds of day are given.
    takes_either_day: bool,
}

impl Schedule {
    fn parse(text: &str) -> Option<Self> {
        let text = match text {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            fields => fields,
        };
        let text = text.to_lowercase().replace('?', "*");
        let [minute, hour, day, month, weekday] = Vec::from_iter(text.split_whitespace())[..] else { return None };
        Some(Self {
            minutes: field(minute, 0, 59, &[])?,
            hours: field(hour, 0, 23, &[])?,
            days: field(day, 1, 31, &[])?,
            months: field(month, 1, 12, &MONTHS)?,
            weekdays: field(weekday, 0, 7, &DAYS)?.into_iter().map(|day| day % 7).collect(),
            takes_either_day: day != "*" && weekday != "*",
        })
    }

    fn fires_at(&self, time: DateTime) -> bool {
        let on_date = self.days.contains(&time.day());
        let on_weekday = self.weekdays.contains(&time.weekday().to_sunday_zero_offset());
        let is_the_day = if self.takes_either_day { on_date || on_weekday } else { on_date && on_weekday };
        is_the_day
            && self.months.contains(&time.month())
            && self.hours.contains(&time.hour())
            && self.minutes.contains(&time.minute())
    }
}

/// The values that a field such as `1,5-20/5` lists. `names` stand for the values from `least` on.
fn field(text: &str, least: i8, most: i8, names: &[&str]) -> Option<Vec<i8>> {
    let value = |text: &str| match names.iter().position(|name| *name == text) {
        Some(at) => Some(least + at as i8),
        None => text.parse().ok(),
    };
    let mut values = Vec::new();
    for part in text.split(',') {
        let (range, step) = match part.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<usize>().ok().filter(|step| *step > 0)?)),
            None => (part, None),
        };
        let listed = match range.split_once('-') {
            _ if range == "*" => least..=most,
            Some((first, last)) => value(first)?..=value(last)?,
            None if step.is_some() => value(range)?..=most,
            None => value(range)?..=value(range)?,
        };
        values.extend(listed.step_by(step.unwrap_or(1)));
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::api::DisruptionReason;
    use fleetwright_engine::budgets::{self, Budget};
    use serde_json::json;

    use super::*;

    fn spec(budget: &Value) -> Value {
        json!({"disruption": {"budgets": [budget]}})
    }

    #[test]
    fn a_window_holds_from_its_start_until_just_before_its_end() {
        let spec = spec(&json!({"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}));
        let is_closed = |time: &str| allowed(&spec, "Empty", 5, time.parse().unwrap()) == 0;
        let times = ["2026-01-05T08:59:59Z", "2026-01-05T09:00:00Z", "2026-01-05T16:59:59Z", "2026-01-05T17:00:00Z"];
        assert_eq!(times.map(is_closed), [false, true, true, false]);
        assert!(!is_closed("2026-01-04T12:00:00Z"));
    }

    #[test]
    fn the_engine_agrees_on_sizes_and_schedules() {
        let schedules = ["@weekly", "*/20 8-18 * * *", "30 22 1,15 * fri", "5/10 3 * jan-feb 6-7", "0 0 */5 * *"];
        for (schedule, nodes) in schedules.into_iter().zip(["0", "10%", "33%", "2", "100%"]) {
            let budget = json!({"nodes": nodes, "schedule": schedule, "duration": "7m"});
            let parsed = [Budget::parse(&serde_json::from_value(budget.clone()).unwrap()).unwrap()];
            let (spec, mut times_in_force) = (spec(&budget), 0);
            for step in 0..9000 {
                let at = Timestamp::from_second(1_767_225_600 + step * 293).unwrap();
                let own = allowed(&spec, "Empty", step as u64 % 40, at);
                assert_eq!(
                    own,
                    budgets::allowed(&parsed, DisruptionReason::Empty, step as u64 % 40, at),
                    "{schedule}, {at}"
                );
                times_in_force += u32::from(own < u64::MAX);
            }
            assert!(times_in_force > 0, "{schedule}");
        }
    }
}
