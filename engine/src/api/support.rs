//! What a schema allows and Fleetwright cannot act on.

use super::{NodeClassRef, NodeClassSpec, Spec};
use crate::error::FieldError;

pub fn check_class_ref(class: &NodeClassRef) -> Result<(), FieldError> {
    if class.group != NodeClassSpec::GROUP || class.kind != NodeClassSpec::KIND {
        let problem = format!("must have the group {} and the kind {}", NodeClassSpec::GROUP, NodeClassSpec::KIND);
        return Err(FieldError::new("nodeClassRef", problem));
    }
    Ok(())
}
