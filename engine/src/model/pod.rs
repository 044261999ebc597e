//! A pod, reduced to what scheduling and draining need.

use std::fmt;

use internment::ArcIntern;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

use super::PodClass;
use crate::error::FieldError;
use crate::labels::{Labels, Symbol};
use crate::{duration, names};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId {
    pub namespace: Symbol,
    pub name: Symbol,
}

impl fmt::Display for PodId {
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
    pub id: PodId,
    pub uid: String,
    pub labels: Labels,
    pub class: ArcIntern<PodClass>,
    pub role: Role,
    pub node: Option<Symbol>,
    /// kube-scheduler has found no node for it, and is not making room by preemption.
    pub unschedulable: bool,
    /// When its grace period ends, once it is being deleted.
    pub deleted_by: Option<Timestamp>,
    /// Until when `karpenter.sh/do-not-disrupt` shields it.
    pub protected_until: Option<Timestamp>,
    pub critical: bool,
    /// Something will make another pod in its place.
    pub has_controller: bool,
}

impl Pod {
    /// `None` for a pod that has finished, and so holds nothing.
    pub fn of(pod: &core::Pod) -> Result<Option<Self>, FieldError> {
        let (meta, status) = (&pod.metadata, pod.status.as_ref());
        let spec = pod.spec.as_ref().ok_or_else(|| FieldError::new("spec", "is required"))?;
        if matches!(status.and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed")) {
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
        let class = match PodClass::of(spec, &namespace, &labels) {
            Ok(class) => class,
            // A pod that runs takes room and must be drained, whatever its affinity says.
            Err(_) if node.is_some() && (spec.affinity.is_some() || spec.tolerations.is_some()) => {
                let plain = core::PodSpec { affinity: None, tolerations: None, ..spec.clone() };
                PodClass::of(&plain, &namespace, &labels).map_err(|error| error.under("spec"))?
            }
            Err(error) => return Err(error.under("spec")),
        };
        Ok(Some(Self {
            class: ArcIntern::new(class),
            id: PodId { namespace, name: meta.name.as_deref().unwrap_or_default().into() },
            uid: meta.uid.clone().unwrap_or_default(),
            labels,
            role: role.unwrap_or(Role::Workload),
            node,
            unschedulable: status.is_some_and(is_unschedulable),
            deleted_by: meta.deletion_timestamp.as_ref().map(|time| time.0),
            protected_until: protected_until(pod),
            has_controller: meta.owner_references.iter().flatten().any(|owner| owner.controller == Some(true)),
            critical: matches!(
                spec.priority_class_name.as_deref(),
                Some("system-cluster-critical" | "system-node-critical")
            ),
        }))
    }

    /// Whether the pod is waiting for a node that does not exist yet.
    pub fn needs_node(&self) -> bool {
        self.node.is_none() && self.unschedulable && self.role == Role::Workload && self.deleted_by.is_none()
    }

    pub fn is_protected(&self, now: Timestamp) -> bool {
        self.deleted_by.is_none() && self.protected_until.is_some_and(|until| now < until)
    }

    /// Whether the pod keeps its node from counting as empty.
    pub fn occupies(&self) -> bool {
        self.role == Role::Workload && self.deleted_by.is_none()
    }
}

fn is_unschedulable(status: &core::PodStatus) -> bool {
    let refused = |c: &core::PodCondition| c.type_ == "PodScheduled" && c.reason.as_deref() == Some("Unschedulable");
    status.conditions.iter().flatten().any(refused) && status.nominated_node_name.as_deref().is_none_or(str::is_empty)
}

/// The annotation is "true", or a time from the pod's start. Any other value shields nothing.
fn protected_until(pod: &core::Pod) -> Option<Timestamp> {
    let value = pod.metadata.annotations.as_ref()?.get(names::DO_NOT_DISRUPT)?;
    if value == "true" {
        return Some(Timestamp::MAX);
    }
    let span = duration::parse(value).ok().filter(|span| !span.is_zero())?;
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    Some(started.map_or(Timestamp::MAX, |start| duration::after(start.0, span)))
}
