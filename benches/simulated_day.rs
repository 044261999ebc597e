//! How much faster than the clock the simulator runs a day of a cluster of about 100 nodes.

use std::time::Instant;

use fleetwright_sim::aws;
use fleetwright_sim::scenario::Scenario;
use serde_json::{Value, json};

const SERVICES: u32 = 20;

fn deployment(at: u32) -> Value {
    let (labels, cpu) = (json!({"app": format!("svc{at}")}), [250, 500, 1000, 1500][at as usize % 4]);
    let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{}Mi", cpu * (1 + at % 3))});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "resources": {"requests": requests}}]}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": labels["app"]},
        "spec": {"replicas": 50, "selector": {"matchLabels": labels}, "template": template},
    })
}

/// A thousand pods on 8-CPU spot nodes. Each hour, five services are scaled and an instance is interrupted.
fn day() -> anyhow::Result<Value> {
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
    let mut timeline = Vec::new();
    for hour in 1..24 {
        for turn in 0..5 {
            let scale = json!({"name": format!("svc{}", (hour * 5 + turn) % SERVICES), "replicas": 35 + (hour * 7 + turn * 11) % 31});
            timeline.push(json!({"at": format!("{hour}h{}m", turn * 5), "scale": scale}));
        }
        timeline.push(json!({"at": format!("{hour}h40m"), "fault": {"kind": "SpotInterruption", "count": 1}}));
    }
    let expect = json!([{"measure": "nodes", "atLeast": 100}, {"measure": "pendingPods", "equals": 0}]);
    Ok(json!({"duration": "24h", "manifests": manifests, "timeline": timeline, "expect": expect}))
}

fn main() -> anyhow::Result<()> {
    let scenario = Scenario::parse(&day()?, aws::market()?, &|object| Ok(vec![object.clone()]))?;
    for seed in 1..=3 {
        let started = Instant::now();
        let report = scenario.run(seed)?;
        let (took, summary) = (started.elapsed().as_secs_f64(), &report.summary);
        println!(
            "seed {seed}: a day in {took:.2} s, {:.0} times real time ({} nodes at the end, {} launches, {} pods made)",
            summary.seconds / took,
            summary.instances,
            summary.launches,
            summary.pod_wait_seconds.pods
        );
        anyhow::ensure!(report.passed, "{}", json!([report.promises, report.expectations]));
    }
    Ok(())
}
