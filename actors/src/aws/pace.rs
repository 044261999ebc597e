//! Keeps the calls within AWS's token buckets, which the whole account shares.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

/// The part of each bucket of requests that is taken. The rest is left to the account's other callers.
const OWN_SHARE: f64 = 0.8;

/// What draws on a bucket of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    CreateFleet,
    CreateLaunchTemplate,
    CreateTags,
    DeleteLaunchTemplate,
    DescribeAvailabilityZones,
    DescribeCapacityReservations,
    DescribeImages,
    DescribeInstanceStatus,
    DescribeInstanceTypeOfferings,
    DescribeInstanceTypes,
    DescribeInstances,
    DescribeLaunchTemplates,
    DescribePlacementGroups,
    DescribeSecurityGroups,
    DescribeSpotPriceHistory,
    DescribeSubnets,
    RunInstances,
    TerminateInstances,
    /// Counted by the instance.
    Launches,
    Terminations,
    Eks,
    Iam,
    Pricing,
    Sqs,
    Ssm,
    ZonalShift,
}

impl Call {
    /// The bucket's size, and its refill each second.
    fn bucket(self) -> (f64, f64) {
        let (size, refill) = match self {
            Self::Launches => return (1000.0, 2.0),
            Self::Terminations => return (1000.0, 20.0),
            Self::CreateFleet | Self::CreateLaunchTemplate | Self::DeleteLaunchTemplate => (50.0, 5.0),
            Self::CreateTags => (100.0, 10.0),
            Self::RunInstances => (5.0, 2.0),
            Self::TerminateInstances => (100.0, 5.0),
            Self::Eks | Self::Iam | Self::Pricing | Self::ZonalShift => (20.0, 10.0),
            Self::Ssm => (40.0, 40.0),
            Self::Sqs => (3000.0, 300.0),
            _ => (100.0, 20.0),
        };
        (size * OWN_SHARE, refill * OWN_SHARE)
    }
}

pub(super) struct Pace {
    /// When each bucket will be full again.
    full_at: BTreeMap<Call, Instant>,
    /// When the last launch that has had to wait goes ahead.
    pub launches_wait_until: Option<Instant>,
    rng: Xoshiro256PlusPlus,
}

impl Pace {
    pub fn new(seed: u64) -> Self {
        Self { full_at: BTreeMap::new(), launches_wait_until: None, rng: Xoshiro256PlusPlus::seed_from_u64(seed) }
    }

    /// Takes so many tokens, and returns how long it is until they are there.
    pub fn take(&mut self, call: Call, tokens: usize) -> Duration {
        let ((size, refill), now) = (call.bucket(), Instant::now());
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
        let time = Duration::from_secs_f64(tokens as f64 / call.bucket().1);
        self.full_at.entry(call).and_modify(|at| *at = at.checked_sub(time).unwrap_or_else(Instant::now));
    }

    /// From half of the delay to all of it, so that calls which failed together do not return together.
    pub fn jitter(&mut self, delay: Duration) -> Duration {
        delay.mul_f64(self.rng.random_range(0.5..=1.0))
    }
}
