//! How much faster than the clock the simulator runs a day of a cluster of about 100 nodes.

mod workload;

use std::time::Instant;

use fleetwright_sim::aws;
use fleetwright_sim::scenario::Scenario;
use serde_json::{Value, json};

use self::workload::SERVICES;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each hour, five services are scaled and an instance is interrupted.
fn day() -> anyhow::Result<Value> {
    let manifests = workload::manifests()?;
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
