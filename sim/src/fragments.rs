//! Pieces from which objects are put together as JSON.

use serde_json::{Value, json};

pub fn merged(mut base: Value, extra: &Value) -> Value {
    json_patch::merge(&mut base, extra);
    base
}

pub fn is_in(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}
