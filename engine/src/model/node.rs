//! A Node, without the parts that change with every heartbeat.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

use super::{amounts, identity};
use crate::error::{FieldError, FieldResult};
use crate::extensions::{self, Extended};
use crate::labels::{Labels, Symbol};
use crate::resources::Resources;
use crate::taints::Taint;
use crate::{duration, names};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: Symbol,
    pub uid: String,
    /// Also `None` if the node's name shows it to be a different instance.
    pub provider_id: Option<Symbol>,
    /// Includes its name, under [`names::NODE_NAME_FIELD`].
    pub labels: Labels,
    /// Without Fleetwright's own cordon and reservation, which `is_held` and `is_reserved` stand for.
    pub taints: Vec<Taint>,
    /// It is cordoned until its pods have been nominated to it.
    pub is_held: bool,
    /// It has the taint [`names::RESERVED_TAINT`].
    pub is_reserved: bool,
    /// It has the taint [`names::EMPTYING_TAINT`].
    pub is_emptying: bool,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub extended: Extended,
    /// Its Ready condition. A manifest may have none.
    pub ready: Option<bool>,
    /// If a condition is bad: when the node is due for repair, and a description.
    pub ailment: Option<(Timestamp, String)>,
    pub deleted_at: Option<Timestamp>,
    pub has_finalizer: bool,
    pub do_not_disrupt: bool,
    pub do_not_repair: bool,
}

/// The conditions that the kubelet and EKS's monitoring agent set, and how long each may be bad.
fn ailment(condition: &core::NodeCondition) -> Option<(Timestamp, String)> {
    let minutes = match (condition.type_.as_str(), condition.status.as_str()) {
        ("AcceleratedHardwareReady", "False") => 10,
        ("Ready", "False" | "Unknown")
        | ("StorageReady" | "NetworkingReady" | "KernelReady" | "ContainerRuntimeReady", "False") => 30,
        _ => return None,
    };
    let due = duration::after(condition.last_transition_time.as_ref()?.0, Duration::from_mins(minutes));
    Some((due, format!("its condition {} has been {} for {minutes} minutes", condition.type_, condition.status)))
}

impl Node {
    pub fn of(node: &core::Node) -> Result<Self, FieldError> {
        let (meta, no_spec, no_status) = (&node.metadata, core::NodeSpec::default(), core::NodeStatus::default());
        let (spec, status) = (node.spec.as_ref().unwrap_or(&no_spec), node.status.as_ref().unwrap_or(&no_status));
        let annotation = |key: &str| meta.annotations.as_ref()?.get(key);
        let name = Symbol::from(meta.name.as_deref().unwrap_or_default());
        let mut taints = Vec::new();
        for (at, taint) in spec.taints.iter().flatten().enumerate() {
            taints.push(Taint::from_core(taint).under(format_args!("spec.taints[{at}]"))?);
        }
        let cordon = Taint::cordon();
        let is_held = annotation(names::HELD).is_some();
        let is_cordoned = spec.unschedulable == Some(true);
        // Kubernetes derives this taint from `spec.unschedulable` with a delay, so it may appear after a hold has
        // ended.
        let may_have_been_held = meta.labels.as_ref().is_some_and(|all| all.contains_key(names::REGISTERED));
        if is_held || (may_have_been_held && !is_cordoned) {
            taints.retain(|taint| *taint != cordon);
        } else if is_cordoned && !taints.contains(&cordon) {
            taints.push(cordon);
        }
        let is_reserved = taints.extract_if(.., |taint| *taint == Taint::reserved()).count() > 0;
        let is_emptying = taints.extract_if(.., |taint| *taint == Taint::emptying()).count() > 0;
        let capacity = Resources::parse(amounts(&status.capacity)).under("status.capacity")?;
        let allocatable = if status.allocatable.is_some() { &status.allocatable } else { &status.capacity };
        let conditions = || status.conditions.iter().flatten();
        let provider_id = spec.provider_id.as_ref().filter(|id| !id.is_empty() && !identity::belies(&name, id));
        let given = || meta.labels.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str()));
        let renamed = given().map(|(key, value)| (names::canonical(key), value));
        Ok(Self {
            uid: meta.uid.clone().unwrap_or_default(),
            provider_id: provider_id.map(Symbol::from),
            labels: renamed.chain(given()).chain([(names::NODE_NAME_FIELD, name.as_str())]).collect(),
            name,
            taints,
            is_held,
            is_reserved,
            is_emptying,
            capacity,
            allocatable: Resources::parse(amounts(allocatable)).under("status.allocatable")?,
            extended: extensions::extended(amounts(allocatable)),
            ready: conditions().find(|own| own.type_ == "Ready").map(|own| own.status == "True"),
            ailment: conditions().filter_map(ailment).min(),
            deleted_at: meta.deletion_timestamp.as_ref().map(|time| time.0),
            has_finalizer: meta.finalizers.iter().flatten().any(|name| name == names::TERMINATION_FINALIZER),
            do_not_disrupt: annotation(names::DO_NOT_DISRUPT).is_some_and(|value| value == "true"),
            do_not_repair: annotation(names::DO_NOT_REPAIR).is_some_and(|value| value == "true"),
        })
    }

    /// Whether its kubelet has stopped reporting.
    pub fn is_unreachable(&self) -> bool {
        self.taints.iter().any(|taint| taint.key.as_str() == "node.kubernetes.io/unreachable")
    }

    pub fn is_deleting(&self) -> bool {
        self.deleted_at.is_some()
    }

    pub fn is_ready(&self) -> bool {
        self.ready == Some(true)
    }
}
