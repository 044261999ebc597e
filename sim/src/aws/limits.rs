//! EC2's token buckets, at their default sizes.

use std::collections::BTreeMap;

use fleetwright_actors::ports::cloud::{CloudError, CloudResult};
use fleetwright_engine::duration::until;
use jiff::Timestamp;

/// The buckets that count instances. AWS does not say whether fleets draw on the first, so here they do.
pub(super) const LAUNCHED: &str = "launched instances";
pub(super) const TERMINATED: &str = "terminated instances";

/// The size and the refill each second. `None` for a call of another service.
pub(super) fn bucket(action: &str) -> Option<(f64, f64)> {
    match action {
        LAUNCHED => Some((1000.0, 2.0)),
        TERMINATED => Some((1000.0, 20.0)),
        "CreateFleet" | "CreateLaunchTemplate" | "DeleteLaunchTemplate" => Some((50.0, 5.0)),
        "CreateTags" => Some((100.0, 10.0)),
        "RunInstances" => Some((5.0, 2.0)),
        "TerminateInstances" => Some((100.0, 5.0)),
        "DescribeAccessEntry" | "DescribeCluster" | "DescribeRule" => None,
        _ => action.starts_with("Describe").then_some((100.0, 20.0)),
    }
}

#[derive(Default)]
pub(super) struct Buckets {
    /// The tokens that each had at some time.
    levels: BTreeMap<String, (f64, Timestamp)>,
    pub refusals: usize,
}

impl Buckets {
    pub fn draw(&mut self, action: &str, tokens: usize, now: Timestamp) -> CloudResult<()> {
        let Some((size, refill)) = bucket(action) else { return Ok(()) };
        let (level, at) = self.levels.entry(action.to_owned()).or_insert((size, now));
        (*level, *at) = (size.min(*level + refill * until(*at, now).as_secs_f64()), now);
        if *level < tokens as f64 {
            self.refusals += 1;
            return Err(CloudError::Throttled);
        }
        *level -= tokens as f64;
        Ok(())
    }
}
