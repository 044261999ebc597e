//! When a class is resolved again, and which of the costlier lookups are then due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_engine::duration;
use jiff::Timestamp;

use crate::settings::NodeClassSettings;

/// How often the instance profile is checked. IAM's rate limits are low.
const PROFILE_INTERVAL: Duration = Duration::from_mins(10);
/// How often a class's dry runs are repeated.
const DRY_RUN_INTERVAL: Duration = Duration::from_mins(30);

/// What need not be done with each refresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chore {
    Images,
    Subnets,
    Profile,
    DryRun,
}

pub type Chores = BTreeSet<Chore>;

impl Chore {
    const ALL: [Self; 4] = [Self::Images, Self::Subnets, Self::Profile, Self::DryRun];

    fn interval(self, settings: &NodeClassSettings) -> Duration {
        match self {
            Self::Images => settings.ami_refresh_interval,
            Self::Subnets => settings.subnet_refresh_interval,
            Self::Profile => PROFILE_INTERVAL,
            Self::DryRun => DRY_RUN_INTERVAL,
        }
    }
}

/// When any of this changes, everything is due at once.
#[derive(Clone, Default, PartialEq)]
pub struct Version {
    pub uid: Option<String>,
    pub generation: Option<i64>,
    pub leading_since: Option<Timestamp>,
}

#[derive(Default)]
pub struct Schedule {
    version: Version,
    refresh_at: Option<Timestamp>,
    /// When each was last done for that version.
    done: BTreeMap<Chore, Timestamp>,
}

impl Schedule {
    /// `None` if this version has not been resolved.
    pub fn next_refresh(&self, version: &Version) -> Option<Timestamp> {
        if self.version == *version { self.refresh_at } else { None }
    }

    /// Returns the chores that are due in the refresh that begins.
    pub fn begin(&mut self, version: Version, settings: &NodeClassSettings, now: Timestamp) -> Chores {
        if self.version != version {
            *self = Self { version, ..Self::default() };
        }
        let is_due =
            |chore: &Chore| self.done.get(chore).is_none_or(|at| duration::until(*at, now) >= chore.interval(settings));
        Chore::ALL.into_iter().filter(is_due).collect()
    }

    pub fn note_done(&mut self, chores: Chores, now: Timestamp) {
        self.done.extend(chores.into_iter().map(|chore| (chore, now)));
    }

    pub fn refresh_at(&mut self, time: Timestamp) {
        self.refresh_at = Some(time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::objects::at;

    #[test]
    fn the_calls_to_iam_and_the_dry_runs_wait_their_turn_unless_the_class_is_edited() {
        let (mut schedule, settings) = (Schedule::default(), NodeClassSettings::default());
        let version = |generation| Version { generation: Some(generation), ..Version::default() };
        let all = schedule.begin(version(1), &settings, at(0));
        schedule.note_done(all.clone(), at(0));
        schedule.refresh_at(at(60));
        assert_eq!([1, 2].map(|generation| schedule.next_refresh(&version(generation))), [Some(at(60)), None]);
        assert_eq!(schedule.begin(version(1), &settings, at(60)), [Chore::Images, Chore::Subnets].into());
        assert!(schedule.begin(version(1), &settings, at(600)).contains(&Chore::Profile));
        assert_eq!((all.len(), schedule.begin(version(2), &settings, at(60))), (4, all));
    }
}
