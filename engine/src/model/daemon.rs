//! What a DaemonSet will run on each node that it selects.

use internment::ArcIntern;
use k8s_openapi::api::core::v1::PodTemplateSpec;

use super::{Admission, Placement, PodClass, PodId};
use crate::error::FieldError;
use crate::labels::Labels;
use crate::taints::{Effect, Toleration};

#[derive(Clone, Debug, PartialEq)]
pub struct Daemon {
    /// The DaemonSet's namespace and name.
    pub id: PodId,
    pub labels: Labels,
    pub class: PodClass,
}

impl Daemon {
    pub fn of(id: PodId, template: &PodTemplateSpec, admission: &Admission) -> Result<Self, FieldError> {
        let mut spec = template.spec.clone().ok_or_else(|| FieldError::new("spec.template.spec", "is required"))?;
        admission.admit(&id.namespace, &mut spec);
        let labels = template.metadata.iter().flat_map(|meta| meta.labels.iter().flatten()).collect();
        let mut class =
            PodClass::of(&spec, &id.namespace, &labels).map_err(|error| error.under("spec.template.spec"))?;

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
