//! NodePool: which nodes may be launched, and when they may go.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::rules::{self, cel};
use super::{Column, Conditions, LabelRequirement, NodeClassRef, Object, ResourceList, Spec, Taint};

pub type NodePool = Object<NodePoolSpec>;

impl Spec for NodePoolSpec {
    type Status = NodePoolStatus;

    const GROUP: &'static str = "karpenter.sh";
    const KIND: &'static str = "NodePool";
    const PLURAL: &'static str = "nodepools";
    const DESCRIPTION: &'static str = "A family of nodes that may be launched for pending pods.";
    const SCALE: Option<(&'static str, &'static str)> = Some((".spec.replicas", ".status.nodes"));
    const COLUMNS: &'static [Column] = &[
        Column::text("NodeClass", ".spec.template.spec.nodeClassRef.name"),
        Column::text("Nodes", ".status.nodes"),
        Column::READY,
        Column::AGE,
        Column::integer("Weight", ".spec.weight").wide(),
        Column::text("CPU", ".status.resources.cpu").wide(),
        Column::text("Memory", ".status.resources.memory").wide(),
    ];
}

/// What the pool's nodes are like, how many there may be, and when they may be removed.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel(
    "has(self.replicas) == has(oldSelf.replicas)",
    "replicas cannot be added to or removed from a pool",
))]
#[schemars(transform = cel(
    "!has(self.replicas) || !has(self.limits) || size(self.limits) == ('nodes' in self.limits ? 1 : 0)",
    "a pool with replicas can limit only nodes",
))]
#[schemars(transform = cel("!has(self.replicas) || !has(self.weight)", "a pool with replicas cannot have a weight"))]
pub struct NodePoolSpec {
    /// What every node of the pool has in common.
    pub template: Template,
    /// When nodes may be removed, and how many at once.
    #[serde(default)]
    #[schemars(extend("default" = {"consolidateAfter": "0s"}))]
    pub disruption: Disruption,
    /// The most capacity that the pool's nodes may have in total, by resource. The key nodes caps their number.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: ResourceList,
    /// Pods go to the pool with the highest weight that can take them. No weight counts as 0.
    #[schemars(range(min = 1, max = 100), extend("format" = "int32"))]
    pub weight: Option<i32>,
    /// Makes the pool static: it keeps this many nodes, whatever pods there are.
    #[schemars(range(min = 0))]
    pub replicas: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// Labels and annotations for each claim and its node.
    #[serde(default)]
    #[schemars(extend("default" = null))]
    pub metadata: TemplateMetadata,
    /// The part of each claim's spec that comes from the pool.
    pub spec: TemplateSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Labels that pods can select on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 100, "x-kubernetes-map-type" = "atomic"), transform = rules::template_labels)]
    pub labels: BTreeMap<String, String>,
    /// Annotations, copied as they are.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "granular"))]
    pub annotations: BTreeMap<String, String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateSpec {
    /// The node class that holds the AWS settings.
    #[schemars(transform = cel("self.group == oldSelf.group", "group cannot change"))]
    #[schemars(transform = cel("self.kind == oldSelf.kind", "kind cannot change"))]
    pub node_class_ref: NodeClassRef,
    /// Bounds on a node's labels, and so on its instance type, zone and capacity type. All must hold.
    #[schemars(length(max = 100), transform = rules::pool_requirements)]
    pub requirements: Vec<LabelRequirement>,
    /// Taints that stay on each node. Only pods that tolerate them get a node from this pool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = rules::atomic_list)]
    pub taints: Vec<Taint>,
    /// Taints that something else lifts once the node is set up. Pods need not tolerate them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = rules::atomic_list)]
    pub startup_taints: Vec<Taint>,
    /// The age at which a node is retired, or Never.
    #[serde(default = "default_expire_after")]
    #[schemars(regex(pattern = rules::DURATION_OR_NEVER))]
    pub expire_after: String,
    /// How long a drain may last before the pods that remain are deleted. Without it, a drain waits for good.
    #[schemars(regex(pattern = rules::DURATION))]
    pub termination_grace_period: Option<String>,
}

pub(super) fn default_expire_after() -> String {
    "720h".to_owned()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    /// Which nodes may be removed to save money.
    #[serde(default)]
    pub consolidation_policy: ConsolidationPolicy,
    /// How long a node must go without a pod arriving or leaving before it may be removed, or Never.
    #[schemars(regex(pattern = rules::DURATION_OR_NEVER))]
    pub consolidate_after: String,
    /// Caps on how many nodes are disrupted at once. The lowest of those in force applies.
    #[serde(default = "default_budgets")]
    #[schemars(length(max = 50), transform = rules::budgets)]
    pub budgets: Vec<Budget>,
}

impl Default for Disruption {
    fn default() -> Self {
        let consolidation_policy = ConsolidationPolicy::default();
        Self { consolidation_policy, consolidate_after: "0s".to_owned(), budgets: default_budgets() }
    }
}

fn default_budgets() -> Vec<Budget> {
    vec![Budget { nodes: default_budget_nodes(), reasons: Vec::new(), schedule: None, duration: None }]
}

fn default_budget_nodes() -> String {
    "10%".to_owned()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConsolidationPolicy {
    WhenEmpty,
    #[default]
    WhenEmptyOrUnderutilized,
    Balanced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DisruptionReason {
    Underutilized,
    Empty,
    Drifted,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    /// A count, or a percentage of the pool's initialized nodes, which is rounded up.
    #[serde(default = "default_budget_nodes")]
    #[schemars(regex(pattern = r"^((100|[0-9]{1,2})%|[0-9]+)$"))]
    pub nodes: String,
    /// The kinds of disruption that the budget caps. None listed means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50), extend("x-kubernetes-list-type" = "set"))]
    pub reasons: Vec<DisruptionReason>,
    /// A cron schedule, in UTC, of when the budget comes into force. Without it, the budget always is.
    #[schemars(regex(
        pattern = r"^(@(annually|yearly|monthly|weekly|daily|midnight|hourly))|((.+)\s(.+)\s(.+)\s(.+)\s(.+))$"
    ))]
    pub schedule: Option<String>,
    /// How long the budget stays in force each time, in hours and minutes.
    #[schemars(regex(pattern = r"^((([0-9]+(h|m))|([0-9]+h[0-9]+m))(0s)?)$"))]
    pub duration: Option<String>,
}

/// What the pool has now, and whether it can launch more.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The capacity that counts against the limits.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: ResourceList,
    /// The number of nodes that count against the limits.
    #[serde(default)]
    pub nodes: i64,
    /// The generation of the node class that the pool last saw.
    pub node_class_observed_generation: Option<i64>,
    /// Ready, and what it rests on.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    #[schemars(transform = rules::list_by_type)]
    pub conditions: Conditions,
}

impl NodePoolStatus {
    pub const VALIDATION_SUCCEEDED: &'static str = "ValidationSucceeded";
    pub const NODE_CLASS_READY: &'static str = "NodeClassReady";
    /// False while its nodes fail to join.
    pub const NODE_REGISTRATION_HEALTHY: &'static str = "NodeRegistrationHealthy";
    /// Informs only: false while failures keep the pool from launching some of its offerings.
    pub const LAUNCHES_HEALTHY: &'static str = "LaunchesHealthy";
    /// Informs only: present while so many nodes look unhealthy that none is retired by choice.
    pub const DISRUPTION_PAUSED: &'static str = "DisruptionPaused";
    /// Informs only: the spot mix and its price, and false while one type has more than its share.
    pub const SPOT_DIVERSIFIED: &'static str = "SpotDiversified";
    /// Informs only: false while the pool's own settings cannot be read.
    pub const ALL_SETTINGS_APPLIED: &'static str = "AllSettingsApplied";
}
