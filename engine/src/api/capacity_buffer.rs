//! CapacityBuffer: room that is kept free for pods to come.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::rules::{self, cel};
use super::{Column, Conditions, Object, ResourceList, Spec};

pub type CapacityBuffer = Object<CapacityBufferSpec>;

impl Spec for CapacityBufferSpec {
    type Status = CapacityBufferStatus;

    const GROUP: &'static str = "autoscaling.x-k8s.io";
    const VERSION: &'static str = "v1beta1";
    const KIND: &'static str = "CapacityBuffer";
    const PLURAL: &'static str = "capacitybuffers";
    const SHORT_NAMES: &'static [&'static str] = &["cb"];
    const CATEGORY: &'static str = "autoscaling";
    const SCOPE: &'static str = "Namespaced";
    const DESCRIPTION: &'static str = "Room for a number of pods that do not exist yet.";
    const COLUMNS: &'static [Column] = &[
        Column::text("Strategy", ".spec.provisioningStrategy"),
        Column::text("PodTemplate", ".status.podTemplateRef.name"),
        Column::integer("Replicas", ".status.replicas"),
        Column::text("ConditionsType", ".status.conditions[*].type"),
        Column::text("ConditionsStatus", ".status.conditions[*].status"),
        Column::text("ConditionsReason", ".status.conditions[*].reason"),
        Column::AGE,
    ];
}

/// What the pods are like, and for how many there is to be room.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel(
    "!(has(self.podTemplateRef) && has(self.scalableRef))",
    "podTemplateRef cannot go with scalableRef",
))]
#[schemars(transform = cel(
    "has(self.replicas) || has(self.limits) || !has(self.podTemplateRef)",
    "podTemplateRef needs replicas or limits",
))]
pub struct CapacityBufferSpec {
    /// How the room is kept. Only running nodes are supported.
    #[serde(default = "active_capacity")]
    pub provisioning_strategy: String,
    /// A PodTemplate of the same namespace that the pods are like.
    pub pod_template_ref: Option<TemplateRef>,
    /// A Deployment, StatefulSet or ReplicaSet of the same namespace whose pods they are like.
    pub scalable_ref: Option<ScalableRef>,
    /// The number of pods. With percentage, the larger counts.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// The number of pods as a share of the workload's replicas, rounded up.
    #[schemars(range(min = 0))]
    pub percentage: Option<i32>,
    /// The most that the pods may ask for together. By itself, it means as many as fit.
    pub limits: Option<ResourceList>,
}

impl CapacityBufferSpec {
    pub const ACTIVE: &'static str = "buffer.x-k8s.io/active-capacity";
}

fn active_capacity() -> String {
    CapacityBufferSpec::ACTIVE.to_owned()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateRef {
    /// The PodTemplate's name.
    #[schemars(length(min = 1))]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalableRef {
    /// The workload's API group: apps.
    pub api_group: Option<String>,
    /// The workload's kind.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// The workload's name.
    #[schemars(length(min = 1))]
    pub name: String,
}

/// What the spec comes to now.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityBufferStatus {
    /// The PodTemplate in use.
    pub pod_template_ref: Option<TemplateRef>,
    /// Its generation.
    pub pod_template_generation: Option<i64>,
    /// The number of pods that room is kept for.
    pub replicas: Option<i32>,
    /// The strategy in use.
    pub provisioning_strategy: Option<String>,
    /// Whether the spec can be used, and whether all its pods have room.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    #[schemars(transform = rules::list_by_type)]
    pub conditions: Conditions,
}

impl CapacityBufferStatus {
    pub const READY_FOR_PROVISIONING: &'static str = "ReadyForProvisioning";
    pub const PROVISIONING: &'static str = "Provisioning";
}
