//! References to a node class that the schema allows, but Fleetwright cannot serve.

use super::{NodeClassRef, NodeClassSpec, Spec};
use crate::error::FieldError;

/// One of Karpenter's examples has the API version in place of the group.
pub fn is_class_group(group: &str) -> bool {
    group.strip_suffix("/v1").unwrap_or(group) == NodeClassSpec::GROUP
}

pub fn check_class_ref(class: &NodeClassRef) -> Result<(), FieldError> {
    if !is_class_group(&class.group) || class.kind != NodeClassSpec::KIND {
        let problem = format!("must have the group {} and the kind {}", NodeClassSpec::GROUP, NodeClassSpec::KIND);
        return Err(FieldError::new("nodeClassRef", problem));
    }
    Ok(())
}
