//! A launch template.

use fleetwright_engine::api::{BlockDeviceMapping, ConnectionTracking, MetadataOptions, Switch, Tags};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LaunchTemplate {
    pub image_id: String,
    pub instance_profile: String,
    /// For each of its interfaces.
    pub security_group_ids: Vec<String>,
    /// As the node reads it, not in base64.
    pub user_data: String,
    pub block_devices: Vec<BlockDeviceMapping>,
    pub metadata_options: MetadataOptions,
    pub detailed_monitoring: bool,
    pub interfaces: Vec<Interface>,
    pub addressing: Addressing,
    pub placement_group: Option<String>,
    pub partition: Option<i32>,
    pub is_dedicated: bool,
    pub is_spot: bool,
    pub reservation: ReservationUse,
    pub has_enclaves: bool,
    pub nested_virtualization: Option<Switch>,
    /// For the template, its network interfaces and its spot requests.
    pub tags: Tags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Interface {
    /// `None` leaves it to EC2.
    pub card: Option<i32>,
    pub device: i32,
    pub kind: Option<InterfaceKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum InterfaceKind {
    Interface,
    Efa,
    /// It has no address.
    EfaOnly,
}

/// For each interface that has addresses.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Addressing {
    pub is_public: Option<bool>,
    pub is_ipv6: bool,
    pub prefixes: Option<i32>,
    pub connection_tracking: Option<ConnectionTracking>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum ReservationUse {
    /// EC2 takes any open reservation that matches.
    Open,
    None,
    Only(String, Option<ReservedMarket>),
}

/// The reservations that are not bought as on-demand capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum ReservedMarket {
    CapacityBlock,
    Interruptible,
}
