//! Which fields Fleetwright acts on. A field outside these lists is reported, never passed over.

use serde::Serialize;
use serde_json::Value;

use super::{AmiFamily, NodeClaimSpec, NodeClassRef, NodeClassSpec, NodePool, Spec};
use crate::api::LabelRequirement;
use crate::error::FieldError;
use crate::names;
use crate::requirements::Requirement;

fn unsupported(field: impl Into<String>) -> FieldError {
    FieldError::new(field, "Fleetwright does not support this field yet, and launches no node without it")
}

/// Fails for the first field that is set in `value` and is not among `known`.
fn only(value: &impl Serialize, path: &str, known: &[&str]) -> Result<(), FieldError> {
    let Ok(Value::Object(fields)) = serde_json::to_value(value) else { return Ok(()) };
    match fields.keys().find(|field| !known.contains(&field.as_str())) {
        Some(field) => Err(unsupported(format!("{path}.{field}"))),
        None => Ok(()),
    }
}

/// Fails if the class would shape a node in a way that Fleetwright cannot.
pub fn check_class(spec: &NodeClassSpec) -> Result<(), FieldError> {
    const ACTED_ON: [&str; 11] = [
        "subnetSelectorTerms",
        "securityGroupSelectorTerms",
        "amiSelectorTerms",
        "amiFamily",
        "role",
        "instanceProfile",
        "kubelet",
        "blockDeviceMappings",
        "metadataOptions",
        "tags",
        "detailedMonitoring",
    ];
    only(spec, "spec", &ACTED_ON)?;
    only(&spec.kubelet, "spec.kubelet", &["maxPods"])?;
    if let Some(family) = spec.ami_family.filter(|family| *family != AmiFamily::AL2023) {
        return Err(FieldError::new("spec.amiFamily", format!("Fleetwright supports only AL2023 yet, not {family:?}")));
    }
    if let Some((family, _)) = spec.alias().filter(|(family, _)| *family != "al2023") {
        let problem = format!("Fleetwright supports only al2023 yet, not {family}");
        return Err(FieldError::new("spec.amiSelectorTerms[0].alias", problem));
    }
    Ok(())
}

/// Fails if the pool would shape a node in a way that Fleetwright cannot.
pub fn check_pool(pool: &NodePool) -> Result<(), FieldError> {
    only(&pool.spec, "spec", &["template", "disruption", "limits", "weight"])?;
    let template = &pool.spec.template.spec;
    check_node(&template.node_class_ref, &template.requirements).map_err(|error| error.under("spec.template.spec"))
}

pub fn check_claim(spec: &NodeClaimSpec) -> Result<(), FieldError> {
    check_node(&spec.node_class_ref, &spec.requirements).map_err(|error| error.under("spec"))
}

fn check_node(class: &NodeClassRef, requirements: &[LabelRequirement]) -> Result<(), FieldError> {
    if class.group != NodeClassSpec::GROUP || class.kind != NodeClassSpec::KIND {
        let problem = format!("must have the group {} and the kind {}", NodeClassSpec::GROUP, NodeClassSpec::KIND);
        return Err(FieldError::new("nodeClassRef", problem));
    }
    for (at, item) in requirements.iter().enumerate() {
        let allows_shared = |requirement: Requirement| requirement.allows(Some(&"default".into()));
        if item.key == names::INSTANCE_TENANCY
            && !Requirement::new(item.operator, &item.values).is_ok_and(allows_shared)
        {
            return Err(FieldError::new(
                format!("requirements[{at}]"),
                "Fleetwright supports only default tenancy yet",
            ));
        }
    }
    Ok(())
}
