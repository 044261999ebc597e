//! Validation of pools and classes: what the API server would check, and what it cannot.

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
