//! What each DaemonSet will run on the nodes that it selects.

use std::sync::Arc;

use imbl::OrdMap;
use internment::ArcIntern;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::PodTemplateSpec;

use super::{Admission, NamespacedName, Placement, Pod, PodClass, Role};
use crate::error::{FieldError, FieldResult};
use crate::labels::Labels;
use crate::resources::Resources;
use crate::taints::{Effect, Toleration};

#[derive(Clone, Debug, PartialEq)]
pub struct Daemon {
    /// The DaemonSet's namespace and name.
    pub id: NamespacedName,
    pub labels: Labels,
    pub class: PodClass,
}

impl Daemon {
    pub fn owns(&self, pod: &Pod) -> bool {
        matches!(&pod.role, Role::Daemon(set) if *set == self.id.name) && pod.id.namespace == self.id.namespace
    }

    fn of(id: NamespacedName, template: &PodTemplateSpec, admission: &Admission) -> Result<Self, FieldError> {
        let mut spec = template.spec.clone().ok_or_else(|| FieldError::new("spec.template.spec", "is required"))?;
        admission.admit(&id.namespace, &mut spec);
        let labels = template.metadata.iter().flat_map(|meta| meta.labels.iter().flatten()).collect();
        let mut class = PodClass::of(&spec, &id.namespace, &labels).under("spec.template.spec")?;

        // The DaemonSet controller adds these to every pod that it makes.
        let mut placement = Placement::clone(&class.placement);
        let mut tolerate = |name, effect| {
            placement.tolerations.push(Toleration::any_value(&format!("node.kubernetes.io/{name}"), effect));
        };
        for name in ["not-ready", "unreachable"] {
            tolerate(name, Effect::NoExecute);
        }
        for name in ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"] {
            tolerate(name, Effect::NoSchedule);
        }
        if spec.host_network == Some(true) {
            tolerate("network-unavailable", Effect::NoSchedule);
        }
        class.placement = ArcIntern::new(placement);
        Ok(Self { id, labels, class })
    }
}

/// A DaemonSet, without its status.
#[derive(Clone, Debug, PartialEq)]
pub struct DaemonTemplate {
    pub uid: String,
    pub pod: PodTemplateSpec,
    /// Its pods carry this in the label `pod-template-generation`.
    generation: Option<String>,
}

impl From<DaemonSet> for DaemonTemplate {
    fn from(set: DaemonSet) -> Self {
        let generation =
            set.metadata.annotations.and_then(|mut all| all.remove("deprecated.daemonset.template.generation"));
        Self { uid: set.metadata.uid.unwrap_or_default(), pod: set.spec.template, generation }
    }
}

/// Predicts each DaemonSet's pods. Webhooks can change those in any way, so their requests are corrected from dry runs
/// and from live pods. Nothing else is, as a live pod's affinity and tolerations are specific to its node.
#[derive(Clone, Debug, Default)]
pub struct Daemons {
    templates: OrdMap<NamespacedName, Arc<DaemonTemplate>>,
    /// The requests of the pod that a dry run of the current template returned.
    dry_runs: OrdMap<NamespacedName, Resources>,
    newest_pods: OrdMap<NamespacedName, (Option<Timestamp>, Labels, Resources)>,
    resolved: OrdMap<NamespacedName, Arc<Daemon>>,
}

impl Daemons {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Daemon>> {
        self.resolved.values()
    }

    pub fn templates(&self) -> &OrdMap<NamespacedName, Arc<DaemonTemplate>> {
        &self.templates
    }

    /// A template that cannot be read counts as no daemon.
    pub(super) fn set_template(
        &mut self,
        id: &NamespacedName,
        template: Option<DaemonTemplate>,
        admission: &Admission,
    ) -> Result<bool, FieldError> {
        if self.templates.get(id).map(Arc::as_ref) == template.as_ref() {
            return Ok(false);
        }
        self.dry_runs.remove(id);
        match template {
            Some(template) => _ = self.templates.insert(id.clone(), Arc::new(template)),
            None => _ = (self.templates.remove(id), self.newest_pods.remove(id)),
        }
        self.resolve(id, admission)
    }

    pub(super) fn set_dry_run(
        &mut self,
        id: &NamespacedName,
        of: &DaemonTemplate,
        requests: Resources,
        admission: &Admission,
    ) -> bool {
        self.templates.get(id).is_some_and(|present| **present == *of)
            && self.dry_runs.insert(id.clone(), requests) != Some(requests)
            && self.resolve(id, admission) == Ok(true)
    }

    pub(super) fn observe(&mut self, pod: &Pod, admission: &Admission) -> bool {
        let Role::Daemon(name) = &pod.role else { return false };
        let id = NamespacedName { namespace: pod.id.namespace.clone(), name: name.clone() };
        let seen = (pod.created, pod.labels.clone(), pod.class.requests);
        // Terminating pods are ignored, or those of a deleted DaemonSet would leave an entry that nothing removes.
        if pod.deleted_by.is_some() || self.newest_pods.get(&id).is_some_and(|newest| newest.0 > seen.0) {
            return false;
        }
        let earlier = self.newest_pods.insert(id.clone(), seen);
        earlier.is_none_or(|(_, labels, requests)| labels != pod.labels || requests != pod.class.requests)
            && self.resolve(&id, admission) == Ok(true)
    }

    pub(super) fn readmit(&mut self, admission: &Admission) {
        self.dry_runs.clear();
        self.templates.clone().keys().for_each(|id| _ = self.resolve(id, admission));
    }

    /// Returns whether the daemon has changed.
    fn resolve(&mut self, id: &NamespacedName, admission: &Admission) -> Result<bool, FieldError> {
        let old = self.resolved.remove(id);
        let Some(template) = self.templates.get(id) else { return Ok(old.is_some()) };
        let mut daemon = Daemon::of(id.clone(), &template.pod, admission)?;
        let is_current = |labels: &Labels| {
            let generations = labels.get("pod-template-generation").zip(template.generation.as_ref());
            generations.is_none_or(|(own, set)| own.as_str() == set)
        };
        let live = self.newest_pods.get(id).filter(|(_, labels, _)| is_current(labels)).map(|(.., requests)| *requests);
        // Either the live pod or the dry run may predate a change to a webhook or a LimitRange, so the larger counts.
        let foreseen = self.dry_runs.get(id).copied().unwrap_or(daemon.class.requests);
        daemon.class.requests = foreseen.each_max(&live.unwrap_or_default());
        let has_changed = old.as_deref() != Some(&daemon);
        self.resolved.insert(id.clone(), Arc::new(daemon));
        Ok(has_changed)
    }
}
