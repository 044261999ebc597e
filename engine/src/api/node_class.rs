//! EC2NodeClass: the AWS side of a node.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::{EnumString, IntoStaticStr};

use super::rules::{self, cel};
use super::{Column, InstanceMatchCriteria, NodeClassStatus, Object, Spec};

pub type NodeClass = Object<NodeClassSpec>;
pub type Tags = BTreeMap<String, String>;

impl Spec for NodeClassSpec {
    type Status = NodeClassStatus;

    const GROUP: &'static str = "karpenter.k8s.aws";
    const KIND: &'static str = "EC2NodeClass";
    const PLURAL: &'static str = "ec2nodeclasses";
    const SHORT_NAMES: &'static [&'static str] = &["ec2nc", "ec2ncs"];
    const DESCRIPTION: &'static str = "The AWS settings that the nodes of one or more pools are launched with.";
    const COLUMNS: &'static [Column] = &[Column::READY, Column::AGE, Column::text("Role", ".spec.role").wide()];
}

/// Where instances run, what they boot, and how their kubelet is set up.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel(
    "has(self.role) != has(self.instanceProfile)",
    "set exactly one of role and instanceProfile",
))]
#[schemars(transform = cel(
    "has(self.amiFamily) || self.amiSelectorTerms.exists(t, has(t.alias))",
    "amiFamily is required unless amiSelectorTerms has an alias",
))]
#[schemars(transform = cel(
    "!has(self.amiFamily) || self.amiFamily == 'Custom' || \
     self.amiSelectorTerms.all(t, !has(t.alias) || t.alias.find('^[^@]+') == self.amiFamily.lowerAscii())",
    "amiFamily must be Custom or the family of the alias",
))]
pub struct NodeClassSpec {
    /// The subnets to launch in. A subnet is selected if it matches any term.
    #[schemars(transform = rules::subnet_terms)]
    pub subnet_selector_terms: Vec<SubnetTerm>,
    /// The security groups to attach: all that match any term.
    #[schemars(transform = rules::security_group_terms)]
    pub security_group_selector_terms: Vec<SecurityGroupTerm>,
    /// The images to boot. Of those that match any term, an instance gets the newest that suits its type.
    #[schemars(length(min = 1), transform = rules::ami_terms)]
    pub ami_selector_terms: Vec<AmiTerm>,
    /// The image's operating system, which decides the form of the user data. An alias implies it.
    pub ami_family: Option<AmiFamily>,
    /// The IAM role of the nodes. An instance profile is made for it.
    #[schemars(transform = rules::not_empty)]
    pub role: Option<String>,
    /// An instance profile of your own, in place of role.
    #[schemars(transform = rules::not_empty)]
    pub instance_profile: Option<String>,
    /// The capacity reservations to launch into.
    #[schemars(transform = rules::reservation_terms)]
    pub capacity_reservation_selector_terms: Option<Vec<ReservationTerm>>,
    /// The placement group to launch into.
    pub placement_group_selector: Option<PlacementGroupSelector>,
    /// Kubelet settings, some of which change how much room a node has.
    pub kubelet: Option<Kubelet>,
    /// The volumes to attach. Without any, a node gets the encrypted gp3 volumes that are usual for its family.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    #[schemars(transform = cel(
        "self.filter(d, has(d.rootVolume) && d.rootVolume).size() <= 1",
        "only one device can be the root volume",
    ))]
    pub block_device_mappings: Vec<BlockDeviceMapping>,
    /// Access to the instance metadata service.
    #[serde(default)]
    pub metadata_options: MetadataOptions,
    /// The network interfaces to create at launch.
    #[schemars(length(max = 150))]
    #[schemars(transform = cel(
        "self.size() == 0 || self.exists(n, n.networkCardIndex == 0 && n.deviceIndex == 0 && n.interfaceType == 'interface')",
        "device 0 of card 0 must be listed, with the type interface",
    ))]
    #[schemars(transform = cel(
        "self.all(n, self.exists_one(m, m.networkCardIndex == n.networkCardIndex && \
         (m.deviceIndex == n.deviceIndex || (m.interfaceType == 'efa-only' && n.interfaceType == 'efa-only'))))",
        "a card takes each device index once, and one efa-only interface at most",
    ))]
    pub network_interfaces: Option<Vec<NetworkInterface>>,
    /// How long security groups remember idle connections.
    pub connection_tracking: Option<ConnectionTracking>,
    /// Processor settings.
    pub cpu_options: Option<CpuOptions>,
    /// Your own boot configuration, merged with the generated one.
    pub user_data: Option<String>,
    /// Tags for the instances, volumes, launch templates and instance profile.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = rules::instance_tags)]
    pub tags: Tags,
    /// Passed to CreateFleet as its Context.
    pub context: Option<String>,
    /// RAID0 joins the instance store disks and gives them to pods as ephemeral storage.
    pub instance_store_policy: Option<InstanceStorePolicy>,
    /// Turns on CloudWatch metrics at one-minute intervals.
    pub detailed_monitoring: Option<bool>,
    /// Whether instances get a public address. Without it, the subnet decides.
    #[serde(rename = "associatePublicIPAddress")]
    pub associate_public_ip_address: Option<bool>,
    /// How many address prefixes the primary interface gets at launch.
    #[schemars(range(min = 0))]
    pub ip_prefix_count: Option<i32>,
}

impl NodeClassSpec {
    /// The family and version of the alias term, if there is one.
    pub fn alias(&self) -> Option<(&str, &str)> {
        self.ami_selector_terms.iter().find_map(|term| term.alias.as_deref()?.split_once('@'))
    }

    pub fn efa_only_interfaces(&self) -> impl Iterator<Item = &NetworkInterface> {
        self.network_interfaces.iter().flatten().filter(|own| own.interface_type == InterfaceType::EfaOnly)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubnetTerm {
    /// Tags that must all be present. The value * matches any value.
    #[schemars(transform = rules::selector_tags)]
    pub tags: Option<Tags>,
    /// A subnet's id.
    #[schemars(regex(pattern = "subnet-[0-9a-z]+"))]
    pub id: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecurityGroupTerm {
    /// Tags that must all be present. The value * matches any value.
    #[schemars(transform = rules::selector_tags)]
    pub tags: Option<Tags>,
    /// A security group's id.
    #[schemars(regex(pattern = "sg-[0-9a-z]+"))]
    pub id: Option<String>,
    /// The group's own name, not its Name tag.
    pub name: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AmiTerm {
    /// The EKS-optimized images of a family, such as al2023@latest or al2023@v20250915.
    #[schemars(length(max = 30))]
    #[schemars(transform = cel(
        "self.matches('^(al2|al2023|bottlerocket|windows2019|windows2022|windows2025)@.+$')",
        "an alias is FAMILY@VERSION, with al2, al2023, bottlerocket, windows2019, windows2022 or windows2025",
    ))]
    #[schemars(transform = cel(
        "!self.startsWith('windows') || self.endsWith('@latest')",
        "a Windows alias must end in @latest",
    ))]
    pub alias: Option<String>,
    /// Tags that must all be present. The value * matches any value.
    #[schemars(transform = rules::selector_tags)]
    pub tags: Option<Tags>,
    /// An image's id.
    #[schemars(regex(pattern = "ami-[0-9a-z]+"))]
    pub id: Option<String>,
    /// An image's name, which may hold wildcards.
    pub name: Option<String>,
    /// An account id, self or amazon. A search by name covers self and amazon unless this is set.
    pub owner: Option<String>,
    /// An SSM parameter whose value is an image's id.
    pub ssm_parameter: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum AmiFamily {
    AL2,
    AL2023,
    Bottlerocket,
    Custom,
    Windows2019,
    Windows2022,
    Windows2025,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReservationTerm {
    /// Tags that must all be present. The value * matches any value.
    #[schemars(transform = rules::selector_tags)]
    pub tags: Option<Tags>,
    /// A reservation's id.
    #[schemars(regex(pattern = "^cr-[0-9a-z]+$"))]
    pub id: Option<String>,
    /// The account that owns the reservation.
    #[serde(rename = "ownerID")]
    #[schemars(regex(pattern = "^[0-9]{12}$"))]
    pub owner_id: Option<String>,
    /// Whether the reservation takes any matching instance, or only those that name it.
    pub instance_match_criteria: Option<InstanceMatchCriteria>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = cel("has(self.name) != has(self.id)", "set exactly one of name and id"))]
pub struct PlacementGroupSelector {
    /// The group's name.
    #[schemars(length(min = 1))]
    pub name: Option<String>,
    /// The group's id.
    #[schemars(regex(pattern = "^pg-[0-9a-z]+$"))]
    pub id: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::kubelet)]
pub struct Kubelet {
    /// The most pods that a node runs. Without it, the type's network interfaces decide.
    #[schemars(range(min = 0))]
    pub max_pods: Option<i32>,
    /// A further cap on pods, for each vCPU. 0 turns it off.
    #[schemars(range(min = 0))]
    pub pods_per_core: Option<i32>,
    /// The DNS servers that pods are given.
    #[serde(rename = "clusterDNS")]
    pub cluster_dns: Option<Vec<String>>,
    /// Resources held back for the operating system.
    #[schemars(transform = rules::reserved)]
    pub system_reserved: Option<BTreeMap<String, String>>,
    /// Resources held back for the kubelet and the container runtime.
    #[schemars(transform = rules::reserved)]
    pub kube_reserved: Option<BTreeMap<String, String>>,
    /// By signal, the level at which the kubelet evicts pods at once.
    #[schemars(transform = rules::eviction_thresholds)]
    pub eviction_hard: Option<BTreeMap<String, String>>,
    /// By signal, the level at which the kubelet evicts pods after a grace period.
    #[schemars(transform = rules::eviction_thresholds)]
    pub eviction_soft: Option<BTreeMap<String, String>>,
    /// By signal, how long a soft level must be crossed before pods are evicted.
    #[schemars(transform = rules::eviction_signals)]
    pub eviction_soft_grace_period: Option<BTreeMap<String, String>>,
    /// The most seconds that a pod gets to stop in a soft eviction.
    pub eviction_max_pod_grace_period: Option<i32>,
    /// The disk usage at which unused images start to be removed.
    #[serde(rename = "imageGCHighThresholdPercent")]
    #[schemars(range(min = 0, max = 100))]
    pub image_gc_high_threshold_percent: Option<i32>,
    /// The disk usage at which their removal stops.
    #[serde(rename = "imageGCLowThresholdPercent")]
    #[schemars(range(min = 0, max = 100))]
    pub image_gc_low_threshold_percent: Option<i32>,
    /// Whether CPU limits are enforced by CFS quotas.
    #[serde(rename = "cpuCFSQuota")]
    pub cpu_cfs_quota: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlockDeviceMapping {
    /// The device's path, such as /dev/xvda.
    pub device_name: Option<String>,
    /// The volume to create.
    pub ebs: Option<Ebs>,
    /// Marks the volume that holds the kubelet's data, whose size is the node's ephemeral storage.
    pub root_volume: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel("has(self.snapshotID) || has(self.volumeSize)", "needs snapshotID or volumeSize"))]
#[schemars(transform = cel(
    "!has(self.volumeInitializationRate) || (has(self.snapshotID) && self.snapshotID != '')",
    "volumeInitializationRate needs snapshotID",
))]
pub struct Ebs {
    /// The size, in Gi, G, Ti or T.
    #[schemars(regex(pattern = rules::VOLUME_SIZE))]
    pub volume_size: Option<String>,
    /// The EBS volume type.
    pub volume_type: Option<VolumeType>,
    /// Provisioned operations per second.
    pub iops: Option<i64>,
    /// Provisioned MiB per second, for gp3.
    pub throughput: Option<i64>,
    /// Whether the volume is encrypted.
    pub encrypted: Option<bool>,
    /// The KMS key to encrypt with.
    #[serde(rename = "kmsKeyID")]
    pub kms_key_id: Option<String>,
    /// The snapshot to start from.
    #[serde(rename = "snapshotID")]
    pub snapshot_id: Option<String>,
    /// Whether the volume goes with its instance.
    pub delete_on_termination: Option<bool>,
    /// MiB per second at which the snapshot is loaded.
    #[schemars(range(min = 100, max = 300))]
    pub volume_initialization_rate: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VolumeType {
    Standard,
    Io1,
    Io2,
    Gp2,
    Sc1,
    St1,
    Gp3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Switch {
    Enabled,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HttpTokens {
    Required,
    Optional,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MetadataOptions {
    /// Whether the service answers at all.
    pub http_endpoint: Switch,
    /// Whether it also answers over IPv6.
    #[serde(rename = "httpProtocolIPv6")]
    pub http_protocol_ipv6: Switch,
    /// How many network hops a token may travel. At 1, pods off the host network cannot get one.
    #[schemars(range(min = 1, max = 64))]
    pub http_put_response_hop_limit: i64,
    /// Whether requests must carry a session token.
    pub http_tokens: HttpTokens,
}

impl Default for MetadataOptions {
    fn default() -> Self {
        Self {
            http_endpoint: Switch::Enabled,
            http_protocol_ipv6: Switch::Disabled,
            http_put_response_hop_limit: 1,
            http_tokens: HttpTokens::Required,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkInterface {
    /// The network card to attach to.
    #[schemars(range(min = 0))]
    pub network_card_index: i32,
    /// The position on that card.
    #[schemars(range(min = 0))]
    pub device_index: i32,
    /// An ordinary interface, or an Elastic Fabric Adapter with no IP address.
    pub interface_type: InterfaceType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InterfaceType {
    Interface,
    EfaOnly,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel(
    "has(self.tcpEstablishedTimeout) || has(self.udpStreamTimeout) || has(self.udpTimeout)",
    "needs at least one timeout",
))]
pub struct ConnectionTracking {
    /// Seconds, for an established TCP connection.
    #[schemars(range(min = 60, max = 432_000))]
    pub tcp_established_timeout: Option<i32>,
    /// Seconds, for a UDP flow with several exchanges.
    #[schemars(range(min = 60, max = 180))]
    pub udp_stream_timeout: Option<i32>,
    /// Seconds, for any other UDP flow.
    #[schemars(range(min = 30, max = 60))]
    pub udp_timeout: Option<i32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CpuOptions {
    /// Whether the instance may run virtual machines of its own.
    pub nested_virtualization: Option<Switch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum InstanceStorePolicy {
    RAID0,
}
