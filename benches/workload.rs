//! What the benchmarks run.

use serde_json::{Value, json};

pub const SERVICES: u32 = 20;

fn deployment(at: u32) -> Value {
    let (labels, cpu) = (json!({"app": format!("svc{at}")}), [250, 500, 1000, 1500][at as usize % 4]);
    let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{}Mi", cpu * (1 + at % 3))});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "pause", "resources": {"requests": requests}}]}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": labels["app"]},
        "spec": {"replicas": 50, "selector": {"matchLabels": labels}, "template": template},
    })
}

/// A thousand pods, for about a hundred 8-CPU spot nodes.
pub fn manifests() -> anyhow::Result<Vec<Value>> {
    let mut manifests: Vec<Value> = serde_saphyr::from_multiple(include_str!("../examples/manifests/base.yaml"))?;
    let requirements = [("karpenter.k8s.aws/instance-cpu", "8"), ("karpenter.sh/capacity-type", "spot")]
        .map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    manifests.push(json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"},
        "spec": {
            "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1m"},
            "template": {"spec": {"nodeClassRef": class, "requirements": requirements}},
        },
    }));
    manifests.extend((0..SERVICES).map(deployment));
    Ok(manifests)
}
