//! Many Deployments of unlike shapes and sizes.

use serde_json::{Value, json};

use crate::{fleetwright, manifest, run};

/// A pool that consolidates, and `count` Deployments whose replicas are divided by `shrink`.
pub fn services(count: usize, shrink: usize) -> Vec<Value> {
    let deployment = |at: usize| {
        let (labels, cpu) = (json!({"app": format!("svc{at}")}), [100, 250, 500, 1000, 2000][at % 5]);
        let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{}Mi", cpu << (at % 4))});
        let spec = json!({"containers": [{"name": "main", "image": "pause", "resources": {"requests": requests}}]});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": labels["app"]},
            "spec": {"replicas": (2 * at + 1).div_ceil(shrink), "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
        })
    };
    let mut pool: Value = serde_saphyr::from_str(manifest("web").split("---").next().unwrap()).unwrap();
    json_patch::merge(
        &mut pool["spec"],
        &json!({"limits": null, "disruption": {"consolidationPolicy": null, "consolidateAfter": "0s", "budgets": [{"nodes": "50%"}]}}),
    );
    [pool].into_iter().chain((0..count).map(deployment)).collect()
}

pub fn list(objects: impl IntoIterator<Item = Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)}).to_string()
}

/// With the class and the daemons of `base.yaml`.
pub fn planned_price(objects: Vec<Value>) -> f64 {
    let plan = run(fleetwright(&["plan", "-f", "manifests/base.yaml", "-f", "-", "-o", "json"]), list(objects));
    plan.json()["pricePerHour"].as_f64().unwrap()
}
