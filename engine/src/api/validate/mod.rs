//! Validation of pools and classes: what the API server would check, and what it cannot.
//!
//! The checks are in Rust, and do not run the CRDs' CEL rules with kube-cel. A CEL rule fails at the field that holds
//! the rule, not at the item at fault, and many of these checks go beyond the CRDs'.

mod class;
mod pool;
mod schema;

pub use class::check_class;
pub use pool::check_pool;
pub use schema::check_schema;

use crate::error::FieldError;

fn ensure(holds: bool, field: impl std::fmt::Display, problem: impl ToString) -> Result<(), FieldError> {
    if holds { Ok(()) } else { Err(FieldError::new(field.to_string(), problem)) }
}
