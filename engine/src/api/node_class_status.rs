//! What an EC2NodeClass's selectors were found to mean.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Conditions, rules};

/// The AWS resources that the selectors match now.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeClassStatus {
    /// The subnets selected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<SubnetStatus>,
    /// The security groups selected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<SecurityGroupStatus>,
    /// The images selected. An instance type gets the first whose requirements it meets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub amis: Vec<AmiStatus>,
    /// The instance profile that nodes are launched with.
    pub instance_profile: Option<String>,
    /// The capacity reservations selected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capacity_reservations: Vec<ReservationStatus>,
    /// Ready, and what it rests on.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl NodeClassStatus {
    pub const VALIDATION_SUCCEEDED: &'static str = "ValidationSucceeded";
    pub const SUBNETS_READY: &'static str = "SubnetsReady";
    pub const SECURITY_GROUPS_READY: &'static str = "SecurityGroupsReady";
    pub const AMIS_READY: &'static str = "AMIsReady";
    pub const INSTANCE_PROFILE_READY: &'static str = "InstanceProfileReady";
    pub const PLACEMENT_GROUP_READY: &'static str = "PlacementGroupReady";
    pub const RESERVATIONS_READY: &'static str = "CapacityReservationsReady";
    pub const READY_WHEN: [&'static str; 7] = [
        Self::VALIDATION_SUCCEEDED,
        Self::SUBNETS_READY,
        Self::SECURITY_GROUPS_READY,
        Self::AMIS_READY,
        Self::INSTANCE_PROFILE_READY,
        Self::PLACEMENT_GROUP_READY,
        Self::RESERVATIONS_READY,
    ];
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubnetStatus {
    /// The subnet's id.
    pub id: String,
    /// The name of its zone.
    pub zone: String,
    /// The id of its zone, which is the same in every account.
    #[serde(rename = "zoneID")]
    pub zone_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecurityGroupStatus {
    /// The group's id.
    pub id: String,
    /// The group's name.
    pub name: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AmiStatus {
    /// The image's id.
    pub id: String,
    /// The image's name.
    pub name: Option<String>,
    /// Whether its owner has deprecated it.
    pub deprecated: Option<bool>,
    /// The labels that an instance type needs in order to boot it.
    pub requirements: Vec<AmiRequirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AmiRequirement {
    /// A node label.
    pub key: String,
    /// How the label must relate to the values.
    pub operator: String,
    /// The values, for operators that take some.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = rules::atomic_list)]
    pub values: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReservationStatus {
    /// The reservation's id.
    #[schemars(regex(pattern = "^cr-[0-9a-z]+$"))]
    pub id: String,
    /// The zone that it is in.
    pub availability_zone: String,
    /// The instance type that it holds.
    pub instance_type: String,
    /// Whether it takes any matching instance, or only those that name it.
    pub instance_match_criteria: InstanceMatchCriteria,
    /// The account that owns it.
    #[serde(rename = "ownerID")]
    #[schemars(regex(pattern = "^[0-9]{12}$"))]
    pub owner_id: String,
    /// When it ends, if it does.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub end_time: Option<Time>,
    /// An ordinary reservation or a capacity block.
    #[serde(default)]
    pub reservation_type: ReservationType,
    /// Whether its owner may take it back.
    pub interruptible: Option<bool>,
    /// Whether it still takes launches.
    #[serde(default)]
    pub state: ReservationState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReservationType {
    #[default]
    Default,
    CapacityBlock,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReservationState {
    #[default]
    Active,
    Expiring,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InstanceMatchCriteria {
    Open,
    Targeted,
}
