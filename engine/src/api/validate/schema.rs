//! Checks a manifest against its CRD's schema, for when there is no API server to do so.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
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
    let mut given = fields.get("metadata").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    let known = schemars::schema_for!(ObjectMeta);
    if let Some(field) = given.find(|field| known.as_value()["properties"].get(field).is_none()) {
        return Err(FieldError::new(format!("metadata.{field}"), "unknown field"));
    }
    let spec = fields.get_mut("spec").ok_or_else(|| FieldError::new("spec", "is required"))?;
    let schema = crd::schema::<S>();
    check(spec, &schema, "spec").map_err(|error| {
        if !error.problem.starts_with("unknown field; the") {
            return error;
        }
        match error.field.rsplit('.').next().and_then(|name| home_of(name, &schema)) {
            Some(home) => FieldError::new(&error.field, format!("unknown field here; it belongs at spec{home}")),
            None => error,
        }
    })
}

/// The shortest path at which the schema has a field of this name.
fn home_of(name: &str, schema: &Value) -> Option<String> {
    let fields = schema["properties"].as_object().into_iter().flatten();
    let paths = fields.filter_map(|(own, inner)| {
        Some(format!(".{own}{}", if own == name { String::new() } else { home_of(name, inner)? }))
    });
    let in_items = schema.get("items").and_then(|items| home_of(name, items)).map(|path| format!("[]{path}"));
    paths.chain(in_items).min_by_key(String::len)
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
            for (at, item) in items.iter_mut().enumerate() {
                check(item, &schema["items"], &format!("{path}[{at}]"))?;
            }
            Ok(())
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
            Some(known) => known.get(name).ok_or_else(|| FieldError::new(&path, unknown_field(name, known)))?,
        };
        check(value, inner, &path)?;
    }
    Ok(())
}

fn unknown_field(name: &str, known: &Map<String, Value>) -> String {
    let stem = |name: &str| name.trim_end_matches('s').to_lowercase();
    match known.keys().find(|own| stem(own) == stem(name)) {
        Some(meant) => format!("unknown field; did you mean {meant}?"),
        None => format!("unknown field; the fields here are {}", Vec::from_iter(known.keys().cloned()).join(", ")),
    }
}
