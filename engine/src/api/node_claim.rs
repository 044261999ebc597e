//! NodeClaim: one node, from the decision to buy it until its instance is gone.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::node_pool::default_expire_after;
use super::rules::{self, cel};
use super::{Column, Conditions, LabelRequirement, NodeClassRef, Object, ResourceList, Spec, Taint};

pub type NodeClaim = Object<NodeClaimSpec>;

impl Spec for NodeClaimSpec {
    type Status = NodeClaimStatus;

    const GROUP: &'static str = "karpenter.sh";
    const KIND: &'static str = "NodeClaim";
    const PLURAL: &'static str = "nodeclaims";
    const DESCRIPTION: &'static str = "A request for one node. Deleting it drains the node and ends its instance.";
    const COLUMNS: &'static [Column] = &[
        Column::text("Type", r".metadata.labels.node\.kubernetes\.io/instance-type"),
        Column::text("Capacity", r".metadata.labels.karpenter\.sh/capacity-type"),
        Column::text("Zone", r".metadata.labels.topology\.kubernetes\.io/zone"),
        Column::text("Node", ".status.nodeName"),
        Column::READY,
        Column::AGE,
        Column::text("ImageID", ".status.imageID").wide(),
        Column::text("ID", ".status.providerID").wide(),
        Column::text("NodePool", r".metadata.labels.karpenter\.sh/nodepool").wide(),
        Column::text("NodeClass", ".spec.nodeClassRef.name").wide(),
        Column::text("Drifted", r#".status.conditions[?(@.type=="Drifted")].status"#).wide(),
    ];
}

/// The node that is wanted. It cannot be changed.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel("self == oldSelf", "a claim's spec cannot change"))]
pub struct NodeClaimSpec {
    /// The node class that holds the AWS settings.
    pub node_class_ref: NodeClassRef,
    /// Bounds on the node's labels, which leave EC2 a choice of instance types and zones.
    #[schemars(length(max = 100), transform = rules::claim_requirements)]
    pub requirements: Vec<LabelRequirement>,
    /// What the node must have room for.
    pub resources: Option<ClaimResources>,
    /// Taints that stay on the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = rules::atomic_list)]
    pub taints: Vec<Taint>,
    /// Taints that must be lifted before the node counts as initialized.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = rules::atomic_list)]
    pub startup_taints: Vec<Taint>,
    /// The age at which the node is retired, or Never.
    #[serde(default = "default_expire_after")]
    #[schemars(regex(pattern = rules::DURATION_OR_NEVER))]
    pub expire_after: String,
    /// How long a drain may last before the pods that remain are deleted. Without it, a drain waits for good.
    #[schemars(regex(pattern = rules::DURATION))]
    pub termination_grace_period: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimResources {
    /// The requests of the pods that the node is bought for, and of its daemons.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: ResourceList,
}

/// How far the node has come.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeClaimStatus {
    /// The name of the Node, once it has registered.
    pub node_name: Option<String>,
    /// The instance, as aws:///ZONE/INSTANCE_ID.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// The AMI that the instance booted from.
    #[serde(rename = "imageID")]
    pub image_id: Option<String>,
    /// What the instance type is expected to have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity: ResourceList,
    /// The part of the capacity that is expected to be open to pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub allocatable: ResourceList,
    /// When a pod last came to the node or left it, daemons aside.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_pod_event_time: Option<Time>,
    /// Ready, the steps that lead to it, and the steps of termination.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    #[schemars(transform = rules::claim_conditions)]
    pub conditions: Conditions,
}

impl NodeClaimStatus {
    pub const LAUNCHED: &'static str = "Launched";
    pub const REGISTERED: &'static str = "Registered";
    pub const INITIALIZED: &'static str = "Initialized";
    /// True while only daemons run on the node.
    pub const EMPTY: &'static str = "Empty";
    /// The disruption actor's order to retire the node.
    pub const DISRUPTION_REASON: &'static str = "DisruptionReason";
    /// Present while the node is not what its pool would launch.
    pub const DRIFTED: &'static str = "Drifted";
    /// Why the node was not retired when it was last considered.
    pub const RETAINED: &'static str = "Retained";
    /// Set once the node has been Ready. It is not true while the node is NotReady, has its startup taints back or
    /// lacks its devices.
    pub const NODE_HEALTHY: &'static str = "NodeHealthy";
    pub const DRAINED: &'static str = "Drained";
    pub const INSTANCE_TERMINATING: &'static str = "InstanceTerminating";
    pub const READY_WHEN: [&'static str; 3] = [Self::LAUNCHED, Self::REGISTERED, Self::INITIALIZED];
}
