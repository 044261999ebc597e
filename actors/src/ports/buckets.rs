//! AWS's token buckets, as the settings name them.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What draws on a bucket of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
    // These two count instances.
    Launches,
    Terminations,
    Eks,
    Iam,
    Pricing,
    Sqs,
    Ssm,
    ZonalShift,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bucket {
    pub size: NonZeroU32,
    /// Tokens a second.
    pub refill: NonZeroU32,
}
