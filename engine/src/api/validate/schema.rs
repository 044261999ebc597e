//! Holds a manifest against its CRD's schema, for when there is no API server to do so.

use regex_lite::Regex;
use serde_json::{Map, Value};

use super::ensure;
use crate::api::{Spec, crd};
use crate::error::FieldError;

/// Checks field names, patterns and bounds in the object's spec, and drops nulls as the API server does.
///
/// Types and required fields are left to decoding.
pub fn check_schema<S: Spec>(object: &mut Value) -> Result<(), FieldError> {
    const TOP_LEVEL: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
    let Some(fields) = object.as_object_mut() else { return Ok(()) };
    if let Some(field) = fields.keys().find(|field| !TOP_LEVEL.contains(&field.as_str())) {
        return Err(FieldError::new(field, "unknown field"));
    }
    let spec = fields.get_mut("spec").ok_or_else(|| FieldError::new("spec", "is required"))?;
    check(spec, &crd::schema::<S>(), "spec")
}

fn check(value: &mut Value, schema: &Value, path: &str) -> Result<(), FieldError> {
    let within = |size: i64, low: &str, high: &str, what: &str| {
        if let Some(low) = schema[low].as_i64() {
            ensure(size >= low, path, format!("{what} at least {low}"))?;
        }
        schema[high].as_i64().map_or(Ok(()), |high| ensure(size <= high, path, format!("{what} at most {high}")))
    };
    match value {
        Value::Number(number) => number.as_i64().map_or(Ok(()), |n| within(n, "minimum", "maximum", "must be")),
        Value::String(text) => {
            within(text.chars().count() as i64, "minLength", "maxLength", "its length must be")?;
            let pattern = schema["pattern"].as_str().and_then(|pattern| Regex::new(pattern).ok());
            pattern.map_or(Ok(()), |form| ensure(form.is_match(text), path, format!("{text:?} does not match {form}")))
        }
        Value::Array(items) => {
            within(items.len() as i64, "minItems", "maxItems", "its number of items must be")?;
            items
                .iter_mut()
                .enumerate()
                .try_for_each(|(at, item)| check(item, &schema["items"], &format!("{path}[{at}]")))
        }
        Value::Object(fields) => {
            within(fields.len() as i64, "minProperties", "maxProperties", "its number of keys must be")?;
            check_fields(fields, schema, path)
        }
        Value::Null | Value::Bool(_) => Ok(()),
    }
}

fn check_fields(fields: &mut Map<String, Value>, schema: &Value, path: &str) -> Result<(), FieldError> {
    fields.retain(|_, value| !value.is_null());
    for (name, value) in fields {
        let path = format!("{path}.{name}");
        let inner = match schema["properties"].as_object() {
            None => &schema["additionalProperties"],
            Some(known) => known.get(name).ok_or_else(|| {
                let known: Vec<_> = known.keys().map(String::as_str).collect();
                FieldError::new(&path, format!("unknown field; the fields here are {}", known.join(", ")))
            })?,
        };
        check(value, inner, &path)?;
    }
    Ok(())
}
