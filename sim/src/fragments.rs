//! Pieces from which objects are put together as JSON.

use std::borrow::Borrow;

use fleetwright_actors::ports::cluster::Kind;
use serde_json::{Value, json};

pub(crate) fn manifest(kind: Kind, metadata: &Value, spec: &Value) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec})
}

/// `base` with `extra` laid over it as a JSON merge patch.
pub fn merged(mut base: Value, extra: impl Borrow<Value>) -> Value {
    json_patch::merge(&mut base, extra.borrow());
    base
}

pub fn is_in(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}
