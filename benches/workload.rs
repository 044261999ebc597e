//! What the benchmarks run.

use fleetwright_benches::cluster::{CPUS, is_in, node_pool};
use fleetwright_benches::workloads::Replicas;
use serde_json::{Value, json};

pub const SERVICES: u32 = 20;

fn deployment(at: u32) -> Value {
    let millicores = [250, 500, 1000, 1500][at as usize % 4];
    let (app, mebibytes) = (format!("svc{at}"), millicores * (1 + at % 3));
    Replicas { count: 50, app, millicores, mebibytes, ..Replicas::default() }.deployment()
}

/// A thousand pods, for about a hundred 8-CPU spot nodes.
pub fn manifests() -> anyhow::Result<Vec<Value>> {
    let mut manifests: Vec<Value> = serde_saphyr::from_multiple(include_str!("../examples/manifests/base.yaml"))?;
    let requirements = [is_in(CPUS, &[8]), is_in("karpenter.sh/capacity-type", &["spot"])];
    let disruption = json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1m"});
    manifests.push(node_pool("default", &requirements, json!({"disruption": disruption})));
    manifests.extend((0..SERVICES).map(deployment));
    Ok(manifests)
}
