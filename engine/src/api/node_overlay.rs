//! NodeOverlay: corrections to what is known of instance types.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::rules::{self, cel};
use super::{Column, Conditions, LabelRequirement, Object, ResourceList, Spec};

pub type NodeOverlay = Object<NodeOverlaySpec>;

impl Spec for NodeOverlaySpec {
    type Status = NodeOverlayStatus;

    const GROUP: &'static str = "karpenter.sh";
    const VERSION: &'static str = "v1alpha1";
    const KIND: &'static str = "NodeOverlay";
    const PLURAL: &'static str = "nodeoverlays";
    const SHORT_NAMES: &'static [&'static str] = &["overlays"];
    const DESCRIPTION: &'static str = "Another price, or further resources, for some instance types.";
    const COLUMNS: &'static [Column] = &[Column::READY, Column::AGE, Column::integer("Weight", ".spec.weight").wide()];
}

/// Which offerings are changed, and how.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel("!(has(self.price) && has(self.priceAdjustment))", "price cannot go with priceAdjustment"))]
pub struct NodeOverlaySpec {
    /// The labels of the nodes that it applies to. All must hold.
    #[schemars(length(max = 100), transform = rules::overlay_requirements)]
    pub requirements: Vec<LabelRequirement>,
    /// The price for an hour, in place of AWS's.
    #[schemars(regex(pattern = r"^\d+(\.\d+)?$"))]
    pub price: Option<String>,
    /// A signed amount or percentage to add to AWS's price, such as -15%.
    #[schemars(regex(pattern = r"^([+-]\d*\.?\d+|\+\d*\.?\d+%|-\d{1,2}(\.\d+)?%|-100%)$"))]
    pub price_adjustment: Option<String>,
    /// Extended resources that such nodes will report.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = cel(
        "self.all(name, !(name in ['cpu', 'memory', 'ephemeral-storage', 'pods']))",
        "only extended resources can be set",
    ))]
    pub capacity: ResourceList,
    /// Where several overlays set the same thing, the highest weight wins. No weight counts as 0.
    #[schemars(range(min = 1, max = 10_000), extend("format" = "int32"))]
    pub weight: Option<i32>,
}

/// Whether the overlay is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeOverlayStatus {
    /// Ready, and what it rests on.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    #[schemars(transform = rules::list_by_type)]
    pub conditions: Conditions,
}

impl NodeOverlayStatus {
    pub const VALIDATION_SUCCEEDED: &'static str = "ValidationSucceeded";
}
