//! How many of a pool's nodes may be disrupted at once.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::api::{self, DisruptionReason};
use crate::duration;
use crate::error::FieldError;

#[derive(Clone, Debug)]
pub struct Budget {
    size: Size,
    reasons: Vec<DisruptionReason>,
    when: When,
}

#[derive(Clone, Debug)]
enum When {
    Always,
    Window(Box<Cron>, Duration),
    /// A schedule that never fires, such as February 31. That is found out once, at parsing, because every search for
    /// its next time would scan centuries.
    Never,
}

#[derive(Clone, Copy, Debug)]
enum Size {
    Nodes(u64),
    Percent(u64),
}

impl Budget {
    pub fn parse(budget: &api::Budget) -> Result<Self, FieldError> {
        let size = match budget.nodes.strip_suffix('%') {
            Some(percent) => percent.parse().map(Size::Percent),
            None => budget.nodes.parse().map(Size::Nodes),
        };
        let when = match (&budget.schedule, &budget.duration) {
            (None, None) => When::Always,
            (Some(schedule), Some(length)) => {
                let schedule = parse_schedule(schedule)?;
                let length = duration::parse(length).map_err(|e| FieldError::new("duration", e))?;
                match schedule.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned(TimeZone::UTC), true) {
                    Ok(_) => When::Window(Box::new(schedule), length),
                    Err(_) => When::Never,
                }
            }
            _ => return Err(FieldError::new("schedule", "schedule and duration go together")),
        };
        let size = size.map_err(|_| FieldError::new("nodes", "must be a count or a percentage"))?;
        Ok(Self { size, reasons: budget.reasons.clone(), when })
    }

    /// The start of the window that is open at `now`, or else of the next one.
    fn window_start(&self, now: Timestamp) -> Option<Timestamp> {
        let When::Window(schedule, length) = &self.when else { return None };
        let earliest = now.checked_sub(*length).unwrap_or(Timestamp::UNIX_EPOCH).to_zoned(TimeZone::UTC);
        schedule.find_next_occurrence(&earliest, false).ok().map(|start| start.timestamp())
    }

    fn is_active(&self, now: Timestamp) -> bool {
        matches!(self.when, When::Always) || self.window_start(now).is_some_and(|start| start <= now)
    }

    /// When this budget may next come into force or lapse.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let When::Window(_, length) = self.when else { return None };
        let start = self.window_start(now)?;
        Some(if start > now { start } else { duration::after(start, length) })
    }
}

fn parse_schedule(schedule: &str) -> Result<Cron, FieldError> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
    parser
        .parse(if schedule == "@midnight" { "@daily" } else { schedule })
        .map_err(|error| FieldError::new("schedule", format!("{schedule:?} is not a cron schedule: {error}")))
}

/// How many of a pool's `nodes` may be disrupted at once for `reason`: the lowest of the active budgets.
pub fn allowed(budgets: &[Budget], reason: DisruptionReason, nodes: u64, now: Timestamp) -> u64 {
    budgets
        .iter()
        .filter(|budget| (budget.reasons.is_empty() || budget.reasons.contains(&reason)) && budget.is_active(now))
        .map(|budget| match budget.size {
            Size::Nodes(count) => count,
            Size::Percent(percent) => nodes.saturating_mul(percent).div_ceil(100),
        })
        .min()
        .unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(budgets: Value) -> Vec<Budget> {
        let budgets: Vec<api::Budget> = serde_json::from_value(budgets).unwrap();
        budgets.iter().map(|budget| Budget::parse(budget).unwrap()).collect()
    }

    fn empty_nodes_allowed(budgets: &[Budget], nodes: u64, time: &str) -> u64 {
        allowed(budgets, DisruptionReason::Empty, nodes, time.parse().unwrap())
    }

    #[test]
    fn the_least_budget_for_the_reason_counts_and_percentages_round_up() {
        let budgets = parse(json!([{"nodes": "10%"}, {"nodes": "3"}, {"nodes": "0", "reasons": ["Drifted"]}]));
        let allowed = [1, 11, 100].map(|nodes| empty_nodes_allowed(&budgets, nodes, "2026-01-05T00:00:00Z"));
        assert_eq!(allowed, [1, 2, 3]);
    }

    #[test]
    fn a_schedule_holds_from_each_hit_for_its_duration() {
        let budgets = parse(json!([{"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}]));
        for (time, expected) in [
            ("2026-01-05T08:59:59.5Z", u64::MAX),
            ("2026-01-05T09:00:00Z", 0),
            ("2026-01-05T16:59:59.5Z", 0),
            ("2026-01-05T17:00:00Z", u64::MAX),
            ("2026-01-04T12:00:00Z", u64::MAX),
        ] {
            assert_eq!(empty_nodes_allowed(&budgets, 5, time), expected, "{time}");
        }
        let next = |time: &str| budgets[0].next_change(time.parse().unwrap()).unwrap().to_string();
        assert_eq!(next("2026-01-04T12:00:00Z"), "2026-01-05T09:00:00Z");
        assert_eq!(next("2026-01-05T12:00:00.25Z"), "2026-01-05T17:00:00Z");
    }

    #[test]
    fn a_date_that_never_comes_is_not_searched_for_again() {
        for (schedule, is_never) in [("0 0 31 2 *", true), ("0 0 29 2 *", false)] {
            let budgets = parse(json!([{"nodes": "0", "schedule": schedule, "duration": "1h"}]));
            assert_eq!(matches!(budgets[0].when, When::Never), is_never, "{schedule}");
            assert_eq!(empty_nodes_allowed(&budgets, 5, "2028-02-29T00:30:00Z"), if is_never { u64::MAX } else { 0 });
        }
    }

    #[test]
    fn every_macro_of_the_crd_parses() {
        for name in ["annually", "yearly", "monthly", "weekly", "daily", "midnight", "hourly"] {
            assert!(parse_schedule(&format!("@{name}")).is_ok(), "{name}");
        }
    }
}
