//! A Node, without the parts that change with every heartbeat.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

use super::amounts;
use crate::error::FieldError;
use crate::extensions::{self, Extended};
use crate::labels::{Labels, Symbol};
use crate::names;
use crate::resources::Resources;
use crate::taints::Taint;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: Symbol,
    pub uid: String,
    /// `None` too if its name shows that to be false.
    pub provider_id: Option<Symbol>,
    /// Includes its name, under [`names::NODE_NAME_FIELD`].
    pub labels: Labels,
    /// Without those that Fleetwright steers pods with.
    pub taints: Vec<Taint>,
    /// It is cordoned until its pods have been nominated to it.
    pub is_held: bool,
    /// It has the taint [`names::RESERVED_TAINT`].
    pub is_reserved: bool,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub extended: Extended,
    /// Its Ready condition. A manifest may have none.
    pub ready: Option<bool>,
    /// What is wrong with it, if anything, and from when that calls for its replacement.
    pub ailment: Option<(Timestamp, String)>,
    pub deleted_at: Option<Timestamp>,
    pub has_finalizer: bool,
    pub do_not_disrupt: bool,
}

/// The conditions that the kubelet and EKS's monitoring agent set, and how long each may be bad.
fn ailment(condition: &core::NodeCondition) -> Option<(Timestamp, String)> {
    let minutes = match (condition.type_.as_str(), condition.status.as_str()) {
        ("AcceleratedHardwareReady", "False") => 10,
        ("Ready", "False" | "Unknown")
        | ("StorageReady" | "NetworkingReady" | "KernelReady" | "ContainerRuntimeReady", "False") => 30,
        _ => return None,
    };
    let due =
        crate::duration::after(condition.last_transition_time.as_ref()?.0, std::time::Duration::from_mins(minutes));
    Some((due, format!("its condition {} has been {} for {minutes} minutes", condition.type_, condition.status)))
}

impl Node {
    pub fn of(node: &core::Node) -> Result<Self, FieldError> {
        let (meta, spec, status) = (&node.metadata, node.spec.as_ref(), node.status.as_ref());
        let name = Symbol::from(meta.name.as_deref().unwrap_or_default());
        let mut taints = Vec::new();
        for (at, taint) in spec.iter().flat_map(|spec| spec.taints.iter().flatten()).enumerate() {
            taints.push(Taint::from_core(taint).map_err(|error| error.under(format_args!("spec.taints[{at}]")))?);
        }
        let (cordon, is_held) =
            (Taint::cordon(), meta.annotations.as_ref().is_some_and(|all| all.contains_key(names::HELD)));
        let is_cordoned = spec.is_some_and(|spec| spec.unschedulable == Some(true));
        // Kubernetes derives the taint from the field, and may be so late that it taints a node whose hold has ended.
        let may_have_been_held = meta.labels.as_ref().is_some_and(|all| all.contains_key(names::REGISTERED));
        if is_held || (may_have_been_held && !is_cordoned) {
            taints.retain(|taint| *taint != cordon);
        } else if is_cordoned && !taints.contains(&cordon) {
            taints.push(cordon);
        }
        let is_reserved = taints.extract_if(.., |taint| *taint == Taint::reserved()).count() > 0;
        let capacity = Resources::parse(status.iter().flat_map(|status| amounts(&status.capacity)))
            .map_err(|error| error.under("status.capacity"))?;
        let allocatable = match status.filter(|status| status.allocatable.is_some()) {
            Some(status) => {
                Resources::parse(amounts(&status.allocatable)).map_err(|e| e.under("status.allocatable"))?
            }
            None => capacity,
        };
        let ready = status.iter().flat_map(|status| status.conditions.iter().flatten()).find(|c| c.type_ == "Ready");
        let given = || meta.labels.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str()));
        let renamed = given().map(|(key, value)| (names::canonical(key), value));
        Ok(Self {
            uid: meta.uid.clone().unwrap_or_default(),
            provider_id: spec
                .and_then(|spec| spec.provider_id.as_deref())
                .filter(|id| !id.is_empty() && !super::identity::belies(&name, id))
                .map(Symbol::from),
            labels: renamed.chain(given()).chain([(names::NODE_NAME_FIELD, name.as_str())]).collect(),
            name,
            taints,
            is_held,
            is_reserved,
            capacity,
            allocatable,
            extended: extensions::extended(
                status
                    .iter()
                    .flat_map(|own| amounts(if own.allocatable.is_some() { &own.allocatable } else { &own.capacity })),
            ),
            ready: ready.map(|condition| condition.status == "True"),
            ailment: status.iter().flat_map(|status| status.conditions.iter().flatten()).filter_map(ailment).min(),
            deleted_at: meta.deletion_timestamp.as_ref().map(|time| time.0),
            has_finalizer: meta.finalizers.iter().flatten().any(|name| name == names::TERMINATION_FINALIZER),
            do_not_disrupt: meta.annotations.iter().flatten().any(|(k, v)| k == names::DO_NOT_DISRUPT && v == "true"),
        })
    }

    /// Its kubelet has fallen silent.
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
