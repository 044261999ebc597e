//! Decoding objects, and the error for a bad value in one.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::de::value::{self, StrDeserializer};
use serde_json::Value;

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

/// Kubernetes accepts times up to the last day of the year 9999, and jiff stops a day short of that. Replaces each
/// time that is too late with the latest that jiff has, and returns whether there was any.
fn clamp_times(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            let typed = fields.iter_mut().filter(|(key, _)| !["labels", "annotations"].contains(&key.as_str()));
            typed.fold(false, |any, (_, field)| clamp_times(field) | any)
        }
        Value::Array(items) => items.iter_mut().fold(false, |any, item| clamp_times(item) | any),
        Value::String(text) if text.starts_with("9999-12-3") && text.parse::<Timestamp>().is_err() => {
            *text = format!("{:.0}", Timestamp::MAX);
            true
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use serde_json::json;

    use super::decode;

    #[test]
    fn the_latest_time_that_kubernetes_accepts_is_read_and_other_faults_are_still_named() {
        let taint = json!({"key": "a", "effect": "NoExecute", "timeAdded": "9999-12-31T23:59:59Z"});
        let mut node = json!({"spec": {"taints": [taint]}});
        let read = json!(decode::<Node>(&node).unwrap());
        assert_eq!(read["spec"]["taints"][0]["timeAdded"], "9999-12-30T22:00:00Z");
        node["spec"]["unschedulable"] = json!("yes");
        assert_eq!(decode::<Node>(&node).unwrap_err().field, "spec.unschedulable");
    }
}
