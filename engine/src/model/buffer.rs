//! The virtual pods of a CapacityBuffer. They exist only in memory, and are never bound.

use std::sync::Arc;

use internment::ArcIntern;
use k8s_openapi::api::core::v1 as core;
use serde_json::Value;

use super::{Admission, NamespacedName, Owner, Pod, PodClass};
use crate::api::{CapacityBuffer, CapacityBufferSpec, Spec};
use crate::error::{FieldError, FieldResult, decode};
use crate::resources::Resources;

const MOST_PODS: u32 = 20_000;

impl CapacityBuffer {
    /// The kind and the name of the object that has its pod template.
    pub fn source(&self) -> Result<(&str, &str), FieldError> {
        if self.spec.provisioning_strategy != CapacityBufferSpec::ACTIVE {
            let problem = format!("must be {}", CapacityBufferSpec::ACTIVE);
            return Err(FieldError::new("spec.provisioningStrategy", problem));
        }
        match (&self.spec.pod_template_ref, &self.spec.scalable_ref) {
            (Some(template), None) => Ok(("PodTemplate", &template.name)),
            (None, Some(own)) => match (own.api_group.as_deref(), own.kind.as_str()) {
                (None | Some("" | "apps"), "Deployment" | "StatefulSet" | "ReplicaSet") => Ok((&own.kind, &own.name)),
                _ => {
                    let problem = "must be a Deployment, StatefulSet or ReplicaSet of the group apps";
                    Err(FieldError::new("spec.scalableRef", problem))
                }
            },
            _ => Err(FieldError::new("spec", "needs exactly one of podTemplateRef and scalableRef")),
        }
    }

    /// `source` is the object that [`Self::source`] names.
    pub fn pods(&self, source: &Value, admission: &Admission) -> Result<Vec<Arc<Pod>>, FieldError> {
        let is_workload = self.spec.scalable_ref.is_some();
        let template: core::PodTemplateSpec =
            decode(if is_workload { &source["spec"]["template"] } else { &source["template"] })?;
        let namespace = self.metadata.namespace.as_deref().unwrap_or("default");
        let mut pod = core::Pod { metadata: template.metadata.unwrap_or_default(), spec: template.spec, status: None };
        pod.metadata.namespace = Some(namespace.to_owned());
        if let Some(spec) = &mut pod.spec {
            // No controller would remove the gates of a virtual pod.
            spec.scheduling_gates = None;
            admission.admit(namespace, spec);
        }
        let Some(pod) = Pod::of(&pod)? else { return Ok(Vec::new()) };
        let sample = Pod {
            class: ArcIntern::new(PodClass { priority: PodClass::VIRTUAL_PRIORITY, ..PodClass::clone(&pod.class) }),
            owner: Some(Owner {
                api_version: CapacityBufferSpec::api_version().into(),
                kind: CapacityBufferSpec::KIND.into(),
                name: self.name().into(),
            }),
            unschedulable: true,
            node: None,
            protected_until: None,
            // The template's PersistentVolumeClaims either do not exist yet, or belong to the real pods.
            volumes: Vec::new(),
            ..pod
        };
        let size =
            self.size(&sample.class.requests, is_workload.then(|| source["spec"]["replicas"].as_u64().unwrap_or(1)))?;
        // No real pod has a space in its name.
        let numbered = |at| Pod {
            id: NamespacedName { name: format!("{} buffer {at}", self.name()).into(), ..sample.id.clone() },
            ..sample.clone()
        };
        Ok((0..size).map(numbered).map(Arc::new).collect())
    }

    fn size(&self, each: &Resources, workload: Option<u64>) -> Result<u32, FieldError> {
        let (spec, count) = (&self.spec, |number: i32| u64::try_from(number).unwrap_or(0));
        let share_of = |(percent, replicas)| count(percent).saturating_mul(replicas).div_ceil(100);
        let share = spec.percentage.zip(workload).map(share_of);
        let limits =
            Resources::UNLIMITED.overlaid(spec.limits.iter().flat_map(crate::api::amounts)).under("spec.limits")?;
        let is_limited = each.present().any(|(resource, _)| limits[resource] < Resources::UNLIMITED[resource]);
        let fitting = is_limited.then(|| u64::from(each.times_in(&limits)));
        let size = spec.replicas.map(count).max(share).into_iter().chain(fitting).min();
        let problem = "needs replicas, percentage, or limits on a resource that its pods ask for";
        let size = size.ok_or_else(|| FieldError::new("spec", problem))?;
        if size > MOST_PODS.into() {
            return Err(FieldError::new("spec", format!("comes to over {MOST_PODS} pods")));
        }
        Ok(size as u32)
    }
}

impl PodClass {
    /// The lowest there is, so that real pods are placed before virtual ones.
    pub const VIRTUAL_PRIORITY: i32 = i32::MIN;
}

impl Pod {
    pub fn is_virtual(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind.as_str() == CapacityBufferSpec::KIND)
    }
}
