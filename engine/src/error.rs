//! The error for a bad value in an object.

use serde::de::DeserializeOwned;
use serde::de::value::{self, StrDeserializer};
use serde_json::Value;

use crate::late_dates::clamp_times;

/// What is wrong, and at which path of the object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct FieldError {
    pub field: String,
    pub problem: String,
}

impl FieldError {
    pub fn new(field: impl Into<String>, problem: impl ToString) -> Self {
        Self { field: field.into(), problem: problem.to_string() }
    }

    /// The same error, seen from the object that holds this one at `parent`.
    pub fn under(self, parent: impl std::fmt::Display) -> Self {
        Self { field: format!("{parent}.{}", self.field), problem: self.problem }
    }
}

pub(crate) trait FieldResult {
    /// Applies [`FieldError::under`] to the error.
    fn under(self, parent: impl std::fmt::Display) -> Self;
}

impl<T> FieldResult for Result<T, FieldError> {
    fn under(self, parent: impl std::fmt::Display) -> Self {
        self.map_err(|error| error.under(parent))
    }
}

/// Reads a variant of an enum from its name. The error lists the names that there are.
pub(crate) fn parse_variant<T: DeserializeOwned>(field: &str, name: &str) -> Result<T, FieldError> {
    T::deserialize(StrDeserializer::<value::Error>::new(name)).map_err(|error| FieldError::new(field, error))
}

/// Decodes an object, and names the field at fault if it cannot.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(value).or_else(|error| {
        let mut mended = value.clone();
        if clamp_times(&mut mended) {
            decode(&mended)
        } else {
            Err(FieldError::new(error.path().to_string(), error.inner()))
        }
    })
}
