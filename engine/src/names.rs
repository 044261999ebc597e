//! Label, annotation, taint and tag keys. Those outside `fleetwright.io` are shared with Karpenter.

pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const NODE_CLAIM: &str = "karpenter.sh/nodeclaim";
pub const NODE_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const REGISTERED: &str = "karpenter.sh/registered";
pub const INITIALIZED: &str = "karpenter.sh/initialized";
pub const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const UNREGISTERED_TAINT: &str = "karpenter.sh/unregistered";
pub const DO_NOT_REPAIR: &str = "karpenter.sh/do-not-repair";
pub const DISRUPTION_COST: &str = "karpenter.sh/disruption-cost";
pub const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";
pub const TERMINATION_FINALIZER: &str = "karpenter.sh/termination";
pub const NODE_CLASS_FINALIZER: &str = "karpenter.k8s.aws/termination";
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const MIN_VALUES_RELAXED: &str = "karpenter.sh/nodeclaim-min-values-relaxed";
pub const TERMINATION_TIMESTAMP: &str = "karpenter.sh/nodeclaim-termination-timestamp";
pub const EBS_DRIVER: &str = "ebs.csi.aws.com";
pub const CLUSTER_NAME_TAG: &str = "eks:eks-cluster-name";

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// Stands for a node's name in `matchFields`. No label can have this key, as it holds a space.
pub const NODE_NAME_FIELD: &str = "field metadata.name";

pub const INSTANCE_CATEGORY: &str = "karpenter.k8s.aws/instance-category";
pub const INSTANCE_FAMILY: &str = "karpenter.k8s.aws/instance-family";
pub const INSTANCE_GENERATION: &str = "karpenter.k8s.aws/instance-generation";
pub const INSTANCE_SIZE: &str = "karpenter.k8s.aws/instance-size";
pub const INSTANCE_CPU: &str = "karpenter.k8s.aws/instance-cpu";
pub const INSTANCE_CPU_MANUFACTURER: &str = "karpenter.k8s.aws/instance-cpu-manufacturer";
pub const INSTANCE_CPU_CLOCK: &str = "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz";
pub const INSTANCE_MEMORY: &str = "karpenter.k8s.aws/instance-memory";
pub const INSTANCE_HYPERVISOR: &str = "karpenter.k8s.aws/instance-hypervisor";
pub const INSTANCE_ENCRYPTION: &str = "karpenter.k8s.aws/instance-encryption-in-transit-supported";
pub const INSTANCE_FLEX: &str = "karpenter.k8s.aws/instance-capability-flex";
pub const INSTANCE_LOCAL_NVME: &str = "karpenter.k8s.aws/instance-local-nvme";
pub const INSTANCE_EBS_BANDWIDTH: &str = "karpenter.k8s.aws/instance-ebs-bandwidth";
pub const INSTANCE_NETWORK_BANDWIDTH: &str = "karpenter.k8s.aws/instance-network-bandwidth";
pub const INSTANCE_TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
pub const GPU_NAME: &str = "karpenter.k8s.aws/instance-gpu-name";
pub const GPU_MANUFACTURER: &str = "karpenter.k8s.aws/instance-gpu-manufacturer";
pub const GPU_COUNT: &str = "karpenter.k8s.aws/instance-gpu-count";
pub const GPU_MEMORY: &str = "karpenter.k8s.aws/instance-gpu-memory";
pub const ACCELERATOR_NAME: &str = "karpenter.k8s.aws/instance-accelerator-name";
pub const ACCELERATOR_MANUFACTURER: &str = "karpenter.k8s.aws/instance-accelerator-manufacturer";
pub const ACCELERATOR_COUNT: &str = "karpenter.k8s.aws/instance-accelerator-count";
pub const RESERVATION: &str = "karpenter.k8s.aws/capacity-reservation-id";
pub const RESERVATION_TYPE: &str = "karpenter.k8s.aws/capacity-reservation-type";
pub const RESERVATION_INTERRUPTIBLE: &str = "karpenter.k8s.aws/capacity-reservation-interruptible";
pub const PLACEMENT_GROUP: &str = "karpenter.k8s.aws/placement-group-id";
pub const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";

/// The labels that must have one value for a whole CreateFleet call, so that a claim cannot leave EC2 a choice of them.
pub const PINS: [&str; 6] =
    [RESERVATION, RESERVATION_TYPE, RESERVATION_INTERRUPTIBLE, PLACEMENT_GROUP, PARTITION, INSTANCE_TENANCY];
/// A value of [`INSTANCE_TENANCY`].
pub const DEDICATED: &str = "dedicated";
/// A value of [`RESERVATION_TYPE`].
pub const CAPACITY_BLOCK: &str = "capacity-block";
/// A node whose pods ask for this resource has Nitro Enclaves turned on.
pub const ENCLAVE_SLOTS: &str = "eks.amazonaws.com/nip-slots";
/// On a NodeClaim: its instance has been tagged with the names of its node, its claim and the cluster.
pub const TAGGED: [&str; 2] = ["karpenter.k8s.aws/tagged", "compatibility.karpenter.k8s.aws/cluster-name-tagged"];
/// On a NodeClaim: the instance profile that it was launched with.
pub const INSTANCE_PROFILE: &str = "karpenter.k8s.aws/instance-profile-name";

/// On a NodeClaim: how many pods of each class it was bought for.
pub const BOUGHT_FOR: &str = "fleetwright.io/bought-for";
/// On a NodeClaim: its launch record. On an instance: the batch that launched it.
pub const LAUNCH: &str = "fleetwright.io/launch";
/// On a spot NodeClaim: the types and zones that EC2 is asked for first.
pub const SPOT_CHOICE: &str = "fleetwright.io/spot-choice";
/// On a NodeClaim: the move that it was bought for.
pub const REPLACES: &str = "fleetwright.io/replaces";
/// On a NodeClaim: its instance's subnet and security groups.
pub const NETWORK: &str = "fleetwright.io/network";
/// On a NodeClaim: its instance's private IPv4 address, or `none`. It is set once a Node that is named after an address
/// has the claim's provider ID.
pub const ADDRESS: &str = "fleetwright.io/address";
/// On a NodeClaim: why it was bought, in words.
pub const REASON: &str = "fleetwright.io/reason";
/// On a NodeClaim: its instance's price at launch, in dollars an hour.
pub const PRICE: &str = "fleetwright.io/price";
/// On a NodeClaim: the W3C context of the span that bought it.
pub const TRACE: &str = "fleetwright.io/traceparent";
/// On a NodeClaim: the W3C context of the span that retires it.
pub const RETIREMENT_TRACE: &str = "fleetwright.io/retirement-traceparent";
/// On a NodeClaim: the launch templates that EC2 was offered, with commas between.
pub const TEMPLATES: &str = "fleetwright.io/launch-templates";
/// On a NodeClaim: what EC2 had run out of at its launch, for the other replicas.
pub const SHORTAGES: &str = "fleetwright.io/shortages";
/// On a NodeClaim: how it has failed, for the leader.
pub const FAILURE: &str = "fleetwright.io/failure";
/// On a NodeClaim: the time of the last order that Fleetwright gave, which tells it from another controller's.
pub const ORDERED_AT: &str = "fleetwright.io/ordered-at";
/// On a NodeClaim: its resource version when an order to retire it was last called off. Writing it makes any write of
/// that order that is still under way fail with a conflict.
pub const CALLED_OFF: &str = "fleetwright.io/called-off";
/// On a NodeClaim: when EC2's maintenance of its instance begins.
pub const MAINTENANCE: &str = "fleetwright.io/maintenance";
/// On a NodeClaim: why EC2 may end its instance soon.
pub const AT_RISK: &str = "fleetwright.io/at-risk";
/// On a NodeClaim: it was created for a running node whose original claim was lost.
pub const RECOVERED: &str = "fleetwright.io/recovered";
/// On a NodeClaim: how often the leader Lease had changed hands when the claim was planned.
pub const LEADER_TERM: &str = "fleetwright.io/leader-term";
/// A `PreferNoSchedule` taint on a Node that has just been uncordoned. It keeps the node's room for the pods with
/// affinity by host name that it was bought for.
pub const RESERVED_TAINT: &str = "fleetwright.io/reserved";
/// On a Node that is emptying by itself, or being replaced: new pods should go elsewhere if they can.
pub const EMPTYING_TAINT: &str = "fleetwright.io/emptying";
/// On a Node: its cordon is Fleetwright's, and lasts until its pods have been nominated to it.
pub const HELD: &str = "fleetwright.io/held";
/// On a replica's Lease: a summary of its own state, which the other replicas show in their live views.
pub const DIGEST: &str = "fleetwright.io/digest";
/// The annotations of a claim that are neither taken from its pool's template nor copied to its node.
pub const OF_CLAIM_ONLY: [&str; 20] = [
    BOUGHT_FOR,
    LAUNCH,
    SPOT_CHOICE,
    REPLACES,
    NETWORK,
    ADDRESS,
    TERMINATION_TIMESTAMP,
    REASON,
    PRICE,
    TRACE,
    RETIREMENT_TRACE,
    TEMPLATES,
    SHORTAGES,
    FAILURE,
    ORDERED_AT,
    CALLED_OFF,
    MAINTENANCE,
    AT_RISK,
    RECOVERED,
    LEADER_TERM,
];
/// On a NodePool: settings for that pool alone.
pub const POOL_CONFIG: &str = "fleetwright.io/config";
/// On a NodePool: what `explain` and `config` need from its actor, and its status has no field for.
pub const POOL_BULLETIN: &str = "fleetwright.io/bulletin";
/// On a NodePool: for how long its spot types have run, and how often they were interrupted.
pub const POOL_INTERRUPTIONS: &str = "fleetwright.io/interruptions";
/// On the nodes of EKS managed node groups: `ON_DEMAND` or `SPOT`.
pub const EKS_CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";

/// Every key in the `karpenter.k8s.aws` domain that pools and claims may name.
pub const AWS_LABELS: [&str; 28] = [
    NODE_CLASS,
    INSTANCE_CATEGORY,
    INSTANCE_FAMILY,
    INSTANCE_GENERATION,
    INSTANCE_SIZE,
    INSTANCE_CPU,
    INSTANCE_CPU_MANUFACTURER,
    INSTANCE_CPU_CLOCK,
    INSTANCE_MEMORY,
    INSTANCE_HYPERVISOR,
    INSTANCE_ENCRYPTION,
    INSTANCE_FLEX,
    INSTANCE_LOCAL_NVME,
    INSTANCE_EBS_BANDWIDTH,
    INSTANCE_NETWORK_BANDWIDTH,
    INSTANCE_TENANCY,
    GPU_NAME,
    GPU_MANUFACTURER,
    GPU_COUNT,
    GPU_MEMORY,
    ACCELERATOR_NAME,
    ACCELERATOR_MANUFACTURER,
    ACCELERATOR_COUNT,
    RESERVATION,
    RESERVATION_TYPE,
    RESERVATION_INTERRUPTIBLE,
    PLACEMENT_GROUP,
    PARTITION,
];

/// Whether the choice of instance type, zone and capacity type decides this label.
pub fn is_offering_label(key: &str) -> bool {
    key != NODE_CLASS
        && ([ARCH, OS, INSTANCE_TYPE, WINDOWS_BUILD, REGION, ZONE, ZONE_ID, CAPACITY_TYPE].contains(&key)
            || AWS_LABELS.contains(&key))
}

/// Whether the instance type alone decides this label, whatever the class.
pub fn is_type_label(key: &str) -> bool {
    [ARCH, INSTANCE_TYPE].contains(&key) || (key.starts_with("karpenter.k8s.aws/instance-") && key != INSTANCE_TENANCY)
}

/// The current name of a label that also goes by an older or a driver's name.
pub fn canonical(key: &str) -> &str {
    match key {
        "beta.kubernetes.io/arch" => ARCH,
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        "failure-domain.beta.kubernetes.io/region" => REGION,
        "failure-domain.beta.kubernetes.io/zone" | "topology.ebs.csi.aws.com/zone" => ZONE,
        other => other,
    }
}
