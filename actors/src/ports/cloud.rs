//! The AWS calls.

use async_trait::async_trait;
use fleetwright_engine::api::{PlacementGroupSelector, ReservationStatus, Tags};
use fleetwright_engine::catalog::{Arch, CapacityType, InstanceType};
use fleetwright_engine::offerings::places::PlacementGroup;
use fleetwright_engine::price::Price;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::error_codes::{ErrorKind, Meaning, Subject};
use super::template::{LaunchTemplate, ReservedMarket};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CloudError {
    /// The call had no effect. Its [meaning](Self::meaning) tells whether it may have one later.
    #[error("{code}: {message}")]
    Refused { code: String, message: String },
    /// The call had no effect.
    #[error("AWS throttled the call")]
    Throttled,
    /// The call had no effect, and may work once the credentials are renewed.
    #[error("the AWS credentials have expired")]
    Expired,
    /// The call may or may not have had its effect.
    #[error("no answer from AWS: {0}")]
    Unknown(String),
}

impl CloudError {
    pub fn refused(code: &str, message: impl ToString) -> Self {
        Self::Refused { code: code.to_owned(), message: message.to_string() }
    }

    /// For an error at the top of a reply. Its HTTP status decides only about a code that is not listed.
    pub fn answered(code: &str, message: &str, status: u16) -> Self {
        let unlisted = if (400..500).contains(&status) { ErrorKind::WrongRequest } else { ErrorKind::OutcomeUnknown };
        match Meaning::listed(code, message).map_or(unlisted, |meaning| meaning.kind) {
            _ if status == 429 => Self::Throttled,
            ErrorKind::OutcomeUnknown => Self::Unknown(format!("{code}: {message}")),
            // The metrics have one name for each of these two, whatever a service calls them.
            ErrorKind::Passing if code.contains("Expired") => Self::Expired,
            ErrorKind::Passing if code.contains("Throttl") || code.contains("Request") => Self::Throttled,
            _ => Self::refused(code, message),
        }
    }

    pub fn meaning(&self) -> Meaning {
        match self {
            Self::Refused { code, message } => Meaning::of(code, message),
            Self::Throttled | Self::Expired => Meaning { kind: ErrorKind::Passing, subject: Subject::Other },
            Self::Unknown(_) => Meaning { kind: ErrorKind::OutcomeUnknown, subject: Subject::Other },
        }
    }

    /// Whether it would be the same if the call were made again.
    pub fn is_lasting(&self) -> bool {
        !self.meaning().kind.is_worth_repeating()
    }

    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused { code, .. } => Some(code),
            Self::Throttled | Self::Expired | Self::Unknown(_) => None,
        }
    }
}

pub type CloudResult<T> = Result<T, CloudError>;
/// The token that names a page of a list. `None` is the first page.
pub type Token = Option<String>;

#[derive(Clone, Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Token,
}

/// An EC2 filter. Any of its values may match, and they may hold the wildcards `*` and `?`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    pub name: String,
    pub values: Vec<String>,
}

impl Filter {
    pub fn new(name: impl Into<String>, values: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { name: name.into(), values: values.into_iter().map(|value| value.to_string()).collect() }
    }

    pub fn tag(key: &str, value: &str) -> Self {
        if value == "*" { Self::new("tag-key", [key]) } else { Self::new(format!("tag:{key}"), [value]) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TypeInZone {
    pub instance_type: String,
    pub zone: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SpotPrice {
    pub offering: TypeInZone,
    pub price: Price,
    pub since: Timestamp,
}

/// The price list keeps bare metal apart from other instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Shared,
    BareMetal,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subnet {
    pub id: String,
    pub zone: String,
    pub zone_id: Option<String>,
    pub free_addresses: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SecurityGroup {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ami {
    pub id: String,
    pub name: String,
    pub arch: Arch,
    pub created: Option<Timestamp>,
    pub deprecated_from: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub value: String,
    pub changed_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EksCluster {
    pub arn: String,
    pub endpoint: String,
    /// Base64 of the PEM.
    pub certificate_authority: String,
    pub service_cidr: String,
    pub version: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FleetOverride {
    /// Where EC2 is to follow an order rather than its own prices. The lowest comes first.
    pub priority: Option<u32>,
    /// Its first version is launched, as anyone may have added the others.
    pub template: String,
    pub instance_type: String,
    pub zone: String,
    pub subnet_id: String,
}

/// An instant fleet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetRequest {
    pub client_token: String,
    pub count: u32,
    pub capacity_type: CapacityType,
    pub overrides: Vec<FleetOverride>,
    /// For the fleet, its instances and their volumes.
    pub tags: Tags,
    pub market: Option<ReservedMarket>,
    pub context: Option<String>,
}

impl FleetRequest {
    /// For no instance.
    pub fn of(capacity_type: CapacityType) -> Self {
        let (client_token, count, overrides, tags, market, context) = Default::default();
        Self { client_token, count, capacity_type, overrides, tags, market, context }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FleetResult {
    pub instances: Vec<(String, FleetOverride)>,
    pub errors: Vec<FleetError>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FleetError {
    pub code: String,
    pub message: String,
    pub tried: Option<FleetOverride>,
}

impl FleetError {
    pub fn meaning(&self) -> Meaning {
        Meaning::of(&self.code, &self.message)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum InstanceState {
    Pending,
    Running,
    ShuttingDown,
    Terminated,
    Stopping,
    Stopped,
}

impl InstanceState {
    pub const ALL: [Self; 6] =
        [Self::Pending, Self::Running, Self::ShuttingDown, Self::Terminated, Self::Stopping, Self::Stopped];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }

    /// Whether a kubelet can be running on it, now or soon.
    pub fn is_alive(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }

    pub fn is_ending(self) -> bool {
        matches!(self, Self::ShuttingDown | Self::Terminated)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub id: String,
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: CapacityType,
    pub image_id: String,
    pub state: InstanceState,
    pub launched_at: Timestamp,
    pub tags: Tags,
    pub subnet_id: String,
    pub private_address: Option<std::net::Ipv4Addr>,
    pub security_group_ids: Vec<String>,
    /// The capacity reservation that it runs in.
    pub reservation: Option<String>,
    /// Why it has stopped or ended, in EC2's words.
    pub state_reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InstanceHealth {
    pub id: String,
    /// Since when the instance or its host cannot be reached.
    pub impaired_since: Option<Timestamp>,
    /// When each scheduled event that is still to come may begin.
    pub events: Vec<Timestamp>,
}

/// A zonal shift that is applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Shift {
    pub zone_id: String,
    pub expires: Timestamp,
}

pub fn provider_id(zone: &str, instance_id: &str) -> String {
    format!("aws:///{zone}/{instance_id}")
}

/// The instance that a provider id names, if it names one.
pub fn instance_id(provider_id: &str) -> Option<&str> {
    let id = provider_id.strip_prefix("aws://")?.rsplit('/').next()?;
    id.strip_prefix("i-")
        .is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|b| b.is_ascii_alphanumeric()))
        .then_some(id)
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueMessage {
    pub receipt: String,
    pub body: String,
}

#[async_trait]
pub trait Cloud: Send + Sync {
    fn region(&self) -> &str;

    /// Only types with HVM and an architecture that Kubernetes runs on.
    async fn describe_instance_types(&self, page: Token) -> CloudResult<Page<InstanceType>>;
    async fn describe_instance_type_offerings(&self, page: Token) -> CloudResult<Page<TypeInZone>>;
    /// The Linux prices in force at `at`.
    async fn describe_spot_price_history(&self, at: Timestamp, page: Token) -> CloudResult<Page<SpotPrice>>;
    /// On-demand Linux prices, by instance type.
    async fn get_products(&self, product: Product, page: Token) -> CloudResult<Page<(String, Price)>>;

    async fn describe_subnets(&self, filters: &[Filter], page: Token) -> CloudResult<Page<Subnet>>;
    async fn describe_security_groups(&self, filters: &[Filter], page: Token) -> CloudResult<Page<SecurityGroup>>;
    async fn describe_images(&self, filters: &[Filter], owners: &[String], page: Token) -> CloudResult<Page<Ami>>;
    async fn get_parameter(&self, name: &str) -> CloudResult<Parameter>;
    async fn describe_cluster(&self, name: &str) -> CloudResult<EksCluster>;
    async fn get_zonal_shifts(&self, cluster_arn: &str) -> CloudResult<Vec<Shift>>;
    /// Each with the number of instances that it has to spare.
    async fn describe_capacity_reservations(
        &self,
        id: Option<&str>,
        filters: &[Filter],
        page: Token,
    ) -> CloudResult<Page<(ReservationStatus, u32)>>;
    /// `None` if it is not available.
    async fn describe_placement_group(&self, selector: &PlacementGroupSelector) -> CloudResult<Option<PlacementGroup>>;

    /// The profile's role, if it has one.
    async fn get_instance_profile(&self, name: &str) -> CloudResult<Option<String>>;
    /// The names of the profiles under a path.
    async fn list_instance_profiles(&self, path: &str, page: Token) -> CloudResult<Page<String>>;
    async fn create_instance_profile(&self, name: &str, path: &str, tags: &Tags) -> CloudResult<()>;
    async fn add_role_to_instance_profile(&self, name: &str, role: &str) -> CloudResult<()>;
    async fn remove_role_from_instance_profile(&self, name: &str, role: &str) -> CloudResult<()>;
    async fn delete_instance_profile(&self, name: &str) -> CloudResult<()>;

    async fn create_launch_template(&self, name: &str, template: &LaunchTemplate) -> CloudResult<()>;
    /// The names of the templates that match.
    async fn describe_launch_templates(&self, filters: &[Filter], page: Token) -> CloudResult<Page<String>>;
    async fn delete_launch_template(&self, name: &str) -> CloudResult<()>;

    async fn create_fleet(&self, request: &FleetRequest) -> CloudResult<FleetResult>;
    /// Succeeds if CreateFleet would be allowed.
    async fn dry_run_fleet(&self, request: &FleetRequest) -> CloudResult<()>;
    /// Succeeds if RunInstances would be allowed for the first override, as a fleet needs it to be.
    async fn dry_run_instance(&self, request: &FleetRequest) -> CloudResult<()>;
    async fn create_tags(&self, instance: &str, tags: &Tags) -> CloudResult<()>;
    async fn describe_instance_status(&self, filters: &[Filter], page: Token) -> CloudResult<Page<InstanceHealth>>;
    async fn describe_instances(&self, filters: &[Filter], page: Token) -> CloudResult<Page<Instance>>;
    /// Unlike a list, it is refused if there is no such instance.
    async fn describe_instance(&self, id: &str) -> CloudResult<Instance>;
    async fn terminate_instances(&self, ids: &[String]) -> CloudResult<()>;

    async fn get_queue_url(&self, name: &str) -> CloudResult<String>;
    /// Waits up to `wait_seconds` for the first message.
    async fn receive_messages(&self, queue_url: &str, wait_seconds: u32) -> CloudResult<Vec<QueueMessage>>;
    async fn delete_message(&self, queue_url: &str, receipt: &str) -> CloudResult<()>;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_code_of_a_reply_counts_for_more_than_its_status() {
        let kind = |code, status| CloudError::answered(code, "", status).meaning().kind;
        assert_eq!(kind("InsufficientInstanceCapacity", 500), ErrorKind::NoCapacity);
        assert_eq!(kind("RequestTimeout", 400), ErrorKind::OutcomeUnknown);
        assert_eq!(kind("AuthFailure", 401), ErrorKind::Passing);
        assert_eq!([400, 502].map(|status| kind("New", status)), [ErrorKind::WrongRequest, ErrorKind::OutcomeUnknown]);
        assert_eq!(CloudError::answered("RequestLimitExceeded", "", 503), CloudError::Throttled);
        assert_eq!(CloudError::answered("RequestExpired", "", 400), CloudError::Expired);
    }
}
