//! Durations as Kubernetes users write them: `90s`, `1h30m`, `1.5h`, `100ms`.

use std::time::Duration;

use jiff::Timestamp;

/// Go's limit, about 292 years. Any clock can add this much without overflow.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration of under 292 years; write it like 30s, 5m or 1h30m")]
pub struct DurationError(String);

pub fn parse(text: &str) -> Result<Duration, DurationError> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    sum_of_parts(text).filter(|total| *total <= LONGEST).ok_or_else(|| DurationError(text.to_owned()))
}

/// As [`parse`], with `None` for `Never`.
pub fn parse_or_never(text: &str) -> Result<Option<Duration>, DurationError> {
    if text == "Never" { Ok(None) } else { parse(text).map(Some) }
}

fn sum_of_parts(mut rest: &str) -> Option<Duration> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = Duration::ZERO;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit_seconds = match unit {
            "h" => 3600.0,
            "m" => 60.0,
            "s" => 1.0,
            "ms" => 1e-3,
            "us" | "µs" => 1e-6,
            "ns" => 1e-9,
            _ => return None,
        };
        total = total.checked_add(Duration::try_from_secs_f64(number.parse::<f64>().ok()? * unit_seconds).ok()?)?;
        rest = after;
        if rest.is_empty() {
            return Some(total);
        }
    }
}

/// A short form for messages, such as `1m 30s`.
pub fn display(duration: Duration) -> String {
    format!("{:#}", jiff::SignedDuration::try_from(duration).unwrap_or(jiff::SignedDuration::MAX))
}

/// The form that [`parse`] reads, such as `1m30s`.
pub fn format(duration: Duration) -> String {
    display(duration).replace(' ', "")
}

/// `start + wait`, or the end of time.
pub fn after(start: Timestamp, wait: Duration) -> Timestamp {
    start.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// The time from `now` to `deadline`, or zero if that has passed.
pub fn until(now: Timestamp, deadline: Timestamp) -> Duration {
    Duration::try_from(deadline.duration_since(now)).unwrap_or_default()
}

pub fn before(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_sub(span).unwrap_or(Timestamp::MIN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_add_up_in_any_order() {
        for (text, millis) in [("0", 0), ("90s", 90_000), ("30s1m", 90_000), ("1.5h", 5_400_000), ("35ms", 35)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["0s", "100µs", "1s500ms", "1h30m"] {
            assert_eq!(format(parse(text).unwrap()), text);
        }
        assert_eq!(parse_or_never("Never"), Ok(None));
    }

    #[test]
    fn nonsense_and_overflow_are_refused() {
        for text in ["", "5", "1d", "h", "-1s", "1h30", "1..5s", "99999999999999999999999h", "3000000h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
