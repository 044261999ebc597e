//! Makes scenarios.

pub use fleetwright_sim::fragments::merged;
use serde_json::{Value, json};

use crate::{folder, read};

pub fn manifests(name: &str) -> Vec<Value> {
    read(&folder().join(format!("../manifests/{name}.yaml")))
}

/// `extra` is laid over the pod's spec.
pub fn deployment(name: &str, replicas: u32, cpu: &str, extra: &Value) -> Value {
    let spec =
        merged(json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}), extra.clone());
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    })
}

/// The workload, with an annotation on its pods.
pub fn annotated(workload: Value, key: &str, value: &str) -> Value {
    merged(workload, json!({"spec": {"template": {"metadata": {"annotations": {key: value}}}}}))
}

/// The pool of `fleet.yaml`, with `spec` laid over its own.
pub fn fleet_pool(spec: Value) -> Value {
    merged(manifests("fleet").remove(0), json!({"spec": spec}))
}

/// A PodDisruptionBudget for an app.
pub fn budget(app: &str, max_unavailable: u32) -> Value {
    let spec = json!({"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": app}}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
}

pub fn with_base(own: Vec<Value>, timeline: impl Into<Value>, expect: Value) -> Value {
    json!({"duration": "25m", "manifests": ([manifests("base"), own].concat()), "timeline": timeline.into(), "expect": expect})
}

pub fn equals(measure: &str, value: impl Into<Value>) -> Value {
    json!({"measure": measure, "equals": value.into()})
}

/// Expects so many conditions of this type and reason.
pub fn conditions(kind: &str, reason: &str, count: u32) -> Value {
    json!({"measure": "conditions", "where": {"type": kind, "reason": reason}, "equals": count})
}

/// Expects an Event with this reason on an object of this kind.
pub fn events(kind: &str, reason: &str) -> Value {
    json!({"measure": "events", "where": {"kind": kind, "reason": reason}, "atLeast": 1})
}
