//! Keeps the calls within AWS's token buckets, which the whole account shares.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

use crate::ports::buckets::Call;
use crate::settings::{CallSettings, LiveSettings};

/// How long a slow launch lengthens the deadlines of others.
const SLOW_LAUNCH_COUNTS_FOR: Duration = Duration::from_hours(1);
const MOST_EXTRA_LAUNCH_TIME: Duration = Duration::from_mins(3);

impl Call {
    /// Receiving from SQS hides a message from other readers, and some of IAM's calls write.
    pub(super) fn only_reads(self) -> bool {
        format!("{self:?}").starts_with("Describe")
            || matches!(self, Self::Eks | Self::Pricing | Self::Ssm | Self::ZonalShift)
    }

    fn is_leaders_alone(self) -> bool {
        use Call::*;
        matches!(
            self,
            CreateTags
                | DeleteLaunchTemplate
                | DescribeImages
                | DescribeInstanceStatus
                | DescribeLaunchTemplates
                | DescribeSecurityGroups
                | RunInstances
                | Iam
                | Sqs
                | Ssm
        )
    }

    /// The part of the bucket that is one replica's: its size, and its refill each second.
    fn bucket(self, settings: &CallSettings, replicas: usize) -> (f64, f64) {
        let given = settings.aws_buckets.get(&self).map(|own| (own.size.get().into(), own.refill.get().into()));
        let (size, refill) = given.unwrap_or(self.usual_bucket());
        let share = if matches!(self, Self::Launches | Self::Terminations) { 1.0 } else { settings.aws_share };
        let share = if self.is_leaders_alone() { share } else { share / replicas as f64 };
        (size * share, refill * share)
    }

    fn usual_bucket(self) -> (f64, f64) {
        match self {
            Self::Launches => (1000.0, 2.0),
            Self::Terminations => (1000.0, 20.0),
            Self::CreateFleet | Self::CreateLaunchTemplate | Self::DeleteLaunchTemplate => (50.0, 5.0),
            Self::CreateTags => (100.0, 10.0),
            Self::RunInstances => (5.0, 2.0),
            Self::TerminateInstances => (100.0, 5.0),
            Self::Eks | Self::Iam | Self::Pricing | Self::ZonalShift => (20.0, 10.0),
            Self::Ssm => (40.0, 40.0),
            Self::Sqs => (3000.0, 300.0),
            _ => (100.0, 20.0),
        }
    }
}

pub(super) struct Pace {
    /// When each bucket will be full again.
    full_at: BTreeMap<Call, Instant>,
    /// When the last launch that has had to wait goes ahead.
    pub launches_wait_until: Option<Instant>,
    /// How long the last slow launch took, and when it was seen.
    slow_launch: Option<(Duration, Instant)>,
    pub replicas: usize,
    rng: Xoshiro256PlusPlus,
    settings: LiveSettings,
}

impl Pace {
    pub fn new(settings: LiveSettings, seed: u64) -> Self {
        let rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self { full_at: BTreeMap::new(), launches_wait_until: None, slow_launch: None, replicas: 1, rng, settings }
    }

    /// Takes so many tokens, and returns how long it is until they are there.
    pub fn take(&mut self, call: Call, tokens: usize) -> Duration {
        let ((size, refill), now) = (call.bucket(&self.settings.get().calls, self.replicas), Instant::now());
        let time_for = |tokens: f64| Duration::from_secs_f64(tokens / refill);
        let full_at = self.full_at.entry(call).or_insert(now);
        *full_at = now.max(*full_at) + time_for(tokens as f64);
        let wait = (*full_at - now).saturating_sub(time_for(size));
        if wait.is_zero() {
            return wait;
        }
        let wait = wait + self.jitter(time_for(1.0));
        if matches!(call, Call::CreateFleet | Call::CreateLaunchTemplate | Call::Launches) {
            self.launches_wait_until = self.launches_wait_until.max(Some(now + wait));
        }
        wait
    }

    pub fn give_back(&mut self, call: Call, tokens: usize) {
        let time = Duration::from_secs_f64(tokens as f64 / call.bucket(&self.settings.get().calls, self.replicas).1);
        self.full_at.entry(call).and_modify(|at| *at = at.checked_sub(time).unwrap_or_else(Instant::now));
    }

    pub fn note_slow_launch(&mut self, took: Duration) {
        self.slow_launch = Some((took.min(MOST_EXTRA_LAUNCH_TIME), Instant::now()));
    }

    pub fn extra_launch_time(&self) -> Duration {
        self.slow_launch
            .filter(|(_, at)| at.elapsed() < SLOW_LAUNCH_COUNTS_FOR)
            .map_or(Duration::ZERO, |(took, _)| took)
    }

    /// From half of the delay to all of it, so that calls which failed together do not return together.
    pub fn jitter(&mut self, delay: Duration) -> Duration {
        delay.mul_f64(self.rng.random_range(0.5..=1.0))
    }
}
