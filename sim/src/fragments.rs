//! Pieces from which objects are put together as JSON.

use std::borrow::Borrow;

use serde_json::{Value, json};

/// `base` with `extra` laid over it as a JSON merge patch.
pub fn merged(mut base: Value, extra: impl Borrow<Value>) -> Value {
    json_patch::merge(&mut base, extra.borrow());
    base
}

pub fn is_in(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}
