//! A pod, reduced to what scheduling and draining need.

use std::fmt;
use std::time::Duration;

use internment::ArcIntern;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

use super::{Placement, PodClass, PodVolume, requests};
use crate::error::{FieldError, FieldResult};
use crate::labels::{Labels, Symbol};
use crate::requirements::Requirements;
use crate::resources::Resources;
use crate::taints::Taint;
use crate::{duration, names};

/// A pod that turned Ready later than this after its start has more likely failed a probe in between.
const LONGEST_STARTUP: Duration = Duration::from_mins(30);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NamespacedName {
    pub namespace: Symbol,
    pub name: Symbol,
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Workload,
    /// A pod of the DaemonSet with this name.
    Daemon(Symbol),
    /// A static pod, which only its kubelet can stop.
    Mirror,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub id: NamespacedName,
    pub uid: String,
    pub labels: Labels,
    pub class: ArcIntern<PodClass>,
    /// The sum of its containers' limits. Only the metrics read it.
    pub limits: ArcIntern<Resources>,
    pub role: Role,
    pub node: Option<Symbol>,
    /// kube-scheduler has found no node for it.
    pub unschedulable: bool,
    /// The node that kube-scheduler tries first, and where it keeps room for the pod.
    pub nominated: Option<Symbol>,
    /// Its resource version, if it is unbound and Fleetwright may nominate it. That excludes a pod with
    /// `preemptionPolicy: Never`, whose nomination kube-scheduler never clears, and the pods of other schedulers.
    pub steerable_version: Option<u64>,
    /// When its grace period ends, once it is being deleted.
    pub deleted_by: Option<Timestamp>,
    /// Until when `karpenter.sh/do-not-disrupt` shields it.
    pub protected_until: Option<Timestamp>,
    pub critical: bool,
    /// Its controller, which will recreate it.
    pub owner: Option<Owner>,
    pub volumes: Vec<PodVolume>,
    pub created: Option<Timestamp>,
    /// When its kubelet took it on.
    pub start_time: Option<Timestamp>,
    /// How long it took from then to be Ready, if it is.
    pub startup: Duration,
    /// It is a job of some kind, which begins anew if it is evicted.
    pub runs_to_completion: bool,
    /// It is past the phase Pending, so disruption budgets guard it.
    pub has_started: bool,
    pub is_ready: bool,
    pub grace_seconds: u32,
    pub disruption_cost: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub api_version: Symbol,
    pub kind: Symbol,
    pub name: Symbol,
}

impl Pod {
    /// `None` for a pod that has finished, and so holds nothing.
    pub fn of(pod: &core::Pod) -> Result<Option<Self>, FieldError> {
        let (meta, status) = (&pod.metadata, pod.status.as_ref());
        let spec = pod.spec.as_ref().ok_or_else(|| FieldError::new("spec", "is required"))?;
        let phase = status.and_then(|status| status.phase.as_deref());
        if matches!(phase, Some("Succeeded" | "Failed")) {
            return Ok(None);
        }
        let namespace = Symbol::from(meta.namespace.as_deref().unwrap_or("default"));
        let labels: Labels = meta.labels.iter().flatten().collect();
        let role = meta.owner_references.iter().flatten().find_map(|owner| match owner.kind.as_str() {
            "DaemonSet" => Some(Role::Daemon((&owner.name).into())),
            "Node" => Some(Role::Mirror),
            _ => None,
        });
        let node = spec.node_name.as_deref().filter(|name| !name.is_empty()).map(Symbol::from);
        let mut class = match PodClass::of(spec, &namespace, &labels) {
            Ok(class) => class,
            // A pod that runs takes room and must be drained, whatever its affinity says.
            Err(_) if node.is_some() && (spec.affinity.is_some() || spec.tolerations.is_some()) => {
                let plain = core::PodSpec { affinity: None, tolerations: None, ..spec.clone() };
                PodClass::of(&plain, &namespace, &labels).under("spec")?
            }
            Err(error) => return Err(error.under("spec")),
        };
        if node.is_some()
            && let Some(status) = status
        {
            class.requests = requests::held(spec, status).unwrap_or(class.requests);
        }
        if node.is_some() && matches!(role, Some(Role::Daemon(_))) {
            // Each DaemonSet pod has affinity to its own node, which would make a pod class of every one.
            let tolerations = class.placement.tolerations.clone();
            class.placement = ArcIntern::new(Placement { terms: vec![Requirements::default()], tolerations });
        }
        let owner = meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let conditions = || status.into_iter().flat_map(|status| status.conditions.iter().flatten());
        let is_steerable = node.is_none()
            && spec.preemption_policy.as_deref() != Some("Never")
            && spec.scheduler_name.as_deref().is_none_or(|name| name == "default-scheduler");
        let version = if is_steerable { meta.resource_version.as_ref() } else { None };
        let nominated = if node.is_none() { status.and_then(|own| own.nominated_node_name.as_deref()) } else { None };
        let cost = |key: &str| meta.annotations.as_ref()?.get(key)?.parse().ok();
        let priority_class = spec.priority_class_name.as_deref();
        let start_time = status.and_then(|status| status.start_time.as_ref()).map(|time| time.0);
        let ready = conditions().find(|condition| condition.type_ == "Ready" && condition.status == "True");
        let ready_at = ready.and_then(|condition| condition.last_transition_time.as_ref()).map(|time| time.0);
        let startup = start_time.zip(ready_at).map(|(from, to)| duration::until(from, to));
        Ok(Some(Self {
            steerable_version: version.and_then(|text| text.parse().ok()),
            class: ArcIntern::new(class),
            limits: ArcIntern::new(requests::limits(spec)),
            id: NamespacedName { namespace, name: meta.name.as_deref().unwrap_or_default().into() },
            uid: meta.uid.clone().unwrap_or_default(),
            labels,
            role: role.unwrap_or(Role::Workload),
            nominated: nominated.filter(|name| !name.is_empty()).map(Symbol::from),
            node,
            unschedulable: conditions()
                .any(|own| own.type_ == "PodScheduled" && own.reason.as_deref() == Some("Unschedulable")),
            deleted_by: meta.deletion_timestamp.as_ref().map(|time| time.0),
            protected_until: protected_until(pod),
            owner: owner.map(|owner| Owner {
                api_version: (&owner.api_version).into(),
                kind: (&owner.kind).into(),
                name: (&owner.name).into(),
            }),
            disruption_cost: cost(names::DISRUPTION_COST)
                .or(cost("controller.kubernetes.io/pod-deletion-cost"))
                .unwrap_or(0),
            volumes: PodVolume::all_of(spec),
            created: meta.creation_timestamp.as_ref().map(|time| time.0),
            start_time,
            startup: startup.filter(|time| *time <= LONGEST_STARTUP).unwrap_or_default(),
            runs_to_completion: matches!(spec.restart_policy.as_deref(), Some("Never" | "OnFailure")),
            has_started: phase.is_some_and(|phase| phase != "Pending"),
            is_ready: ready.is_some(),
            grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30).clamp(0, u32::MAX.into()) as u32,
            critical: matches!(priority_class, Some("system-cluster-critical" | "system-node-critical")),
        }))
    }

    /// Whether the pod is waiting for a node that does not exist yet, unless it is [preempting](super::Snapshot::pending).
    pub fn needs_node(&self) -> bool {
        self.node.is_none() && self.unschedulable && self.role == Role::Workload && self.deleted_by.is_none()
    }

    pub fn is_protected(&self, now: Timestamp) -> bool {
        self.deleted_by.is_none() && self.protected_until.is_some_and(|until| now < until)
    }

    /// Whether a drain evicts the pod. A workload stays only if it names the drain's taint, as many tolerate every taint.
    pub fn is_drainable(&self) -> bool {
        match self.role {
            Role::Workload => !self.class.placement.tolerations.iter().any(|own| own.names(&Taint::disrupted())),
            Role::Daemon(_) => !self.tolerates_drain(),
            Role::Mirror => false,
        }
    }

    /// Whether it, or its successor, can be bound to a node that is being drained.
    pub fn tolerates_drain(&self) -> bool {
        self.class.placement.tolerates(&[Taint::disrupted()])
    }

    /// Whether its PodDisruptionBudget can block its node's removal. It can even if the pod is not evicted, since the
    /// pod still ends with the instance.
    pub fn heeds_budget(&self) -> bool {
        self.is_drainable() || self.occupies()
    }

    /// Whether its controller has yet to create its successor. Most do that as soon as a pod starts to terminate, but a
    /// StatefulSet waits until it is gone.
    pub fn will_return(&self) -> bool {
        let waits_for_name = |owner: &Owner| owner.kind.as_str() == "StatefulSet";
        self.role == Role::Workload
            && self.owner.as_ref().is_some_and(|owner| self.deleted_by.is_none() || waits_for_name(owner))
    }

    /// Whether the pod keeps its node from counting as empty.
    pub fn occupies(&self) -> bool {
        self.role == Role::Workload && self.deleted_by.is_none()
    }
}

/// The annotation is "true", or a duration from the pod's start. Any other value protects nothing.
fn protected_until(pod: &core::Pod) -> Option<Timestamp> {
    let value = pod.metadata.annotations.as_ref()?.get(names::DO_NOT_DISRUPT)?;
    if value == "true" {
        return Some(Timestamp::MAX);
    }
    let span = duration::parse(value).ok().filter(|span| !span.is_zero())?;
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    Some(started.map_or(Timestamp::MAX, |start| duration::after(start.0, span)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_disruption_cost_supersedes_the_deletion_cost() {
        for (stated, cost) in [(Some("-5"), -5), (Some("0"), 0), (Some("high"), 7), (None, 7)] {
            let mut annotations = json!({"controller.kubernetes.io/pod-deletion-cost": "7"});
            stated.into_iter().for_each(|text| annotations[names::DISRUPTION_COST] = text.into());
            let pod = json!({"metadata": {"name": "a", "annotations": annotations}, "spec": {"containers": []}});
            assert_eq!(Pod::of(&serde_json::from_value(pod).unwrap()).unwrap().unwrap().disruption_cost, cost);
        }
    }
}
