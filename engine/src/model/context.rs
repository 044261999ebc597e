//! The built-in kinds that scheduling and draining read, other than pods and nodes.

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::storage::{self, Class, Volume, VolumeClaim};
use super::{Admission, DaemonTemplate, NamespacedName, PodBudget, Snapshot, put};
use crate::error::{FieldError, decode};
use crate::labels::{Labels, Symbol};
use crate::resources::Resources;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ContextKind {
    DaemonSet,
    LimitRange,
    RuntimeClass,
    PriorityClass,
    Namespace,
    VolumeClaim,
    Volume,
    StorageClass,
    CsiNode,
    PodBudget,
    VolumeAttachment,
}

impl ContextKind {
    pub fn named(group: &str, kind: &str) -> Option<Self> {
        Some(match (group, kind) {
            ("apps", "DaemonSet") => Self::DaemonSet,
            ("", "LimitRange") => Self::LimitRange,
            ("node.k8s.io", "RuntimeClass") => Self::RuntimeClass,
            ("scheduling.k8s.io", "PriorityClass") => Self::PriorityClass,
            ("", "Namespace") => Self::Namespace,
            ("", "PersistentVolumeClaim") => Self::VolumeClaim,
            ("", "PersistentVolume") => Self::Volume,
            ("storage.k8s.io", "StorageClass") => Self::StorageClass,
            ("storage.k8s.io", "CSINode") => Self::CsiNode,
            ("policy", "PodDisruptionBudget") => Self::PodBudget,
            ("storage.k8s.io", "VolumeAttachment") => Self::VolumeAttachment,
            _ => return None,
        })
    }
}

fn read<T: DeserializeOwned>(object: Option<&Value>) -> Result<Option<T>, FieldError> {
    object.map(decode).transpose()
}

impl Snapshot {
    /// Stores an object, or with `None` removes it, and returns whether that may have changed anything.
    pub fn set_context(
        &mut self,
        kind: ContextKind,
        id: &NamespacedName,
        object: Option<&Value>,
    ) -> Result<bool, FieldError> {
        let (name, entry) = (&id.name, (kind, id.clone()));
        _ = if object.is_some() { self.context_ids.insert(entry) } else { self.context_ids.remove(&entry) };
        let has_changed = match kind {
            ContextKind::DaemonSet => {
                self.daemons.set_template(id, read::<DaemonSet>(object)?.map(DaemonTemplate::from), &self.admission)?
            }
            ContextKind::LimitRange => self.readmit(|rules| rules.set_limit_range(id, read(object)?))?,
            ContextKind::RuntimeClass => self.readmit(|rules| rules.set_runtime_class(name, read(object)?))?,
            ContextKind::PriorityClass => self.admission.set_priority_class(name, read(object)?.as_ref()),
            ContextKind::Namespace => {
                let labels =
                    |namespace: Namespace| name_label(name).with(namespace.metadata.labels.unwrap_or_default());
                put(&mut self.namespaces, name, read(object)?.map(labels))
            }
            ContextKind::VolumeClaim => self.storage.set_claim(id, read(object)?.map(VolumeClaim::of)),
            ContextKind::Volume => self.storage.set_volume(name, read(object)?.map(Volume::of).transpose()?),
            ContextKind::StorageClass => put(&mut self.storage.classes, name, read(object)?.as_ref().map(Class::of)),
            ContextKind::CsiNode => put(&mut self.storage.limits, name, read(object)?.map(storage::attach_limits)),
            ContextKind::VolumeAttachment => {
                let ends = |own: VolumeAttachment| {
                    Some((own.spec.node_name.into(), own.spec.source.persistent_volume_name?.into()))
                };
                put(&mut self.storage.attachments, name, read(object)?.and_then(ends))
            }
            ContextKind::PodBudget => put(&mut self.pod_budgets, id, read(object)?.map(PodBudget::of).transpose()?),
        };
        let affects_scheduling = !matches!(kind, ContextKind::PodBudget | ContextKind::VolumeAttachment);
        self.revision += u64::from(has_changed && affects_scheduling);
        Ok(has_changed)
    }

    fn readmit(&mut self, change: impl FnOnce(&mut Admission) -> Result<(), FieldError>) -> Result<bool, FieldError> {
        let before = self.admission.clone();
        let result = change(&mut self.admission).map(|()| self.admission != before);
        if self.admission != before {
            self.daemons.readmit(&self.admission);
        }
        result
    }

    /// Records what the API server made of a daemon's template in a dry run.
    pub fn set_dry_run(&mut self, id: &NamespacedName, template: &DaemonTemplate, requests: Resources) {
        self.revision += u64::from(self.daemons.set_dry_run(id, template, requests, &self.admission));
    }

    pub fn context_ids(&self, kind: ContextKind) -> impl Iterator<Item = &NamespacedName> {
        self.context_ids.iter().filter(move |(own, _)| *own == kind).map(|(_, id)| id)
    }

    pub fn namespace_labels(&self, name: &Symbol) -> Labels {
        self.namespaces.get(name).cloned().unwrap_or_else(|| name_label(name))
    }
}

/// The API server gives every namespace this label.
fn name_label(namespace: &Symbol) -> Labels {
    [("kubernetes.io/metadata.name", namespace.clone())].into_iter().collect()
}
