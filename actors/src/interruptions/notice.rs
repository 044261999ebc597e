//! What a message from the queue says.

use std::time::Duration;

use fleetwright_engine::duration;
use jiff::Timestamp;
use serde_json::Value;

use crate::ports::cloud::InstanceState;

const WARNING: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// With the time at which the instance ends.
    Spot(Timestamp),
    /// The same, for an instance in a reservation that its owner takes back.
    Reclaimed(Timestamp),
    Stopping(InstanceState),
    /// With the time at which it begins, if that is given.
    Maintenance(Option<Timestamp>),
    Rebalance,
}

impl Notice {
    /// As Karpenter's metrics name it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Spot(_) => "spot_interrupted",
            Self::Reclaimed(_) => "capacity_reservation_interrupted",
            Self::Stopping(state) if state.is_ending() => "instance_terminated",
            Self::Stopping(_) => "instance_stopped",
            Self::Maintenance(_) => "scheduled_change",
            Self::Rebalance => "rebalance_recommendation",
        }
    }
}

pub fn sent_at(body: &str) -> Option<Timestamp> {
    serde_json::from_str::<Value>(body).ok()?["time"].as_str()?.parse().ok()
}

/// The instances that a message is about, if it bears on any.
pub fn parse(body: &str, now: Timestamp) -> Option<(Vec<String>, Notice)> {
    let event: Value = serde_json::from_str(body).ok()?;
    let (detail, text) = (&event["detail"], |value: &Value| value.as_str().map(str::to_owned));
    // AWS's time counts even if it is a little ahead, or a slow clock here would cut the drain short.
    let sent = sent_at(body).filter(|sent| *sent <= duration::after(now, WARNING)).unwrap_or(now);
    let ends = duration::after(sent, WARNING);
    let notice = match (event["source"].as_str()?, event["detail-type"].as_str()?) {
        ("aws.ec2", "EC2 Spot Instance Interruption Warning") => Notice::Spot(ends),
        ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning") => Notice::Reclaimed(ends),
        ("aws.ec2", "EC2 Instance Rebalance Recommendation") => Notice::Rebalance,
        ("aws.ec2", "EC2 Instance State-change Notification") => {
            Notice::Stopping(InstanceState::named(detail["state"].as_str()?).filter(|state| !state.is_alive())?)
        }
        ("aws.health", "AWS Health Event")
            if detail["service"] == "EC2"
                && detail["eventTypeCategory"] == "scheduledChange"
                && detail["statusCode"] != "closed" =>
        {
            let rfc2822 = jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true);
            let start = detail["startTime"].as_str();
            let begins = start.and_then(|time| time.parse().ok().or_else(|| rfc2822.parse_timestamp(time).ok()));
            let instances =
                detail["affectedEntities"].as_array()?.iter().filter_map(|entity| text(&entity["entityValue"]));
            // A time that has passed may be that of the announcement, and must not cut a drain short.
            return Some((instances.collect(), Notice::Maintenance(begins.filter(|begins| *begins > now))));
        }
        _ => return None,
    };
    Some((vec![text(&detail["instance-id"])?], notice))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn only_notices_that_bear_on_an_instance_count() {
        let read = |kind: &str, state: &str| {
            let detail = json!({"instance-id": "i-1", "state": state});
            parse(
                &json!({"source": "aws.ec2", "detail-type": kind, "time": at(70), "detail": detail}).to_string(),
                at(100),
            )
            .map(|(_, notice)| notice)
        };
        let change = "EC2 Instance State-change Notification";
        assert_eq!(read("EC2 Spot Instance Interruption Warning", ""), Some(Notice::Spot(at(190))));
        assert_eq!(read(change, "stopping"), Some(Notice::Stopping(InstanceState::Stopping)));
        assert_eq!(read("EC2 Instance Rebalance Recommendation", ""), Some(Notice::Rebalance));
        assert_eq!(read(change, "running"), None);
        for malformed in ["[", "7", "", r#"{"source": "aws.health", "detail-type": "AWS Health Event", "detail": 1}"#] {
            assert_eq!(parse(malformed, at(0)), None);
        }
    }

    #[test]
    fn a_slow_clock_takes_no_time_off_a_warning() {
        let (kind, detail) = ("EC2 Spot Instance Interruption Warning", json!({"instance-id": "i-1"}));
        let body = json!({"source": "aws.ec2", "detail-type": kind, "time": at(1000), "detail": detail}).to_string();
        assert_eq!(parse(&body, at(910)).unwrap().1, Notice::Spot(at(1120)));
        assert_eq!(parse(&body, at(100)).unwrap().1, Notice::Spot(at(220)));
    }

    #[test]
    fn maintenance_has_a_deadline_only_if_that_lies_ahead() {
        let detail = json!({
            "service": "EC2", "eventTypeCategory": "scheduledChange", "startTime": "Thu, 01 Jan 1970 01:00:00 GMT",
            "affectedEntities": [{"entityValue": "i-1"}, {"entityValue": "i-2"}],
        });
        let body = json!({"source": "aws.health", "detail-type": "AWS Health Event", "detail": detail}).to_string();
        assert_eq!(parse(&body, at(0)), Some((vec!["i-1".into(), "i-2".into()], Notice::Maintenance(Some(at(3600))))));
        assert_eq!(parse(&body, at(4000)).unwrap().1, Notice::Maintenance(None));
    }
}
