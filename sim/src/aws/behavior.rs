//! The ways in which AWS differs from day to day, without being at fault.

use std::time::Duration;

use serde::Deserialize;

use crate::faults::Span;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Behavior {
    /// From a CreateFleet call until its answer.
    pub fleet_time: Span,
    /// From that answer until the instances are listed.
    pub listing_delay: Span,
    pub shutdown_time: Span,
    /// From an instance's end until EC2 has forgotten it, and so its tags.
    pub forgets_after: Span,
    /// From when an instance profile gets its role until EC2 knows both.
    pub profile_delay: Span,
    /// From when a launch template is made until a launch finds it.
    pub template_delay: Span,
    pub repeated_fleet: RepeatedFleet,
    pub spot_choice: SpotChoice,
}

/// What a CreateFleet call answers whose token has been used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum RepeatedFleet {
    Whole,
    Empty,
}

/// Which of its offerings a spot fleet without priorities takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum SpotChoice {
    Cheapest,
    Any,
}

const fn seconds(count: u64) -> Span {
    Span(Duration::from_secs(count))
}

impl Default for Behavior {
    fn default() -> Self {
        Self {
            fleet_time: seconds(1),
            listing_delay: seconds(1),
            shutdown_time: seconds(2),
            forgets_after: seconds(3600),
            profile_delay: seconds(0),
            template_delay: seconds(0),
            repeated_fleet: RepeatedFleet::Whole,
            spot_choice: SpotChoice::Cheapest,
        }
    }
}

impl Behavior {
    /// As unkind as it can be without making a user wait.
    pub(crate) fn of_sandbox() -> Self {
        Self { profile_delay: seconds(1), repeated_fleet: RepeatedFleet::Empty, ..Self::default() }
    }

    /// How much longer than usual it takes to replace a node, for AWS's part alone.
    pub(crate) fn extra_time(&self) -> Duration {
        let sum = |own: &Self| {
            let spans = [own.fleet_time, own.listing_delay, own.shutdown_time, own.profile_delay, own.template_delay];
            spans.iter().fold(Duration::ZERO, |sum, span| sum.saturating_add(span.0))
        };
        sum(self).saturating_sub(sum(&Self::default()))
    }
}
