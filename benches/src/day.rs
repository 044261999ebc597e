//! A made-up day of autoscaled services.

use std::f64::consts::TAU;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::cluster::{general_families, node_pool, on_demand};
use crate::workloads::{HOST, Replicas, Rule, ZONE};

const SERVICES: usize = 30;
/// An autoscaler looks at its service every five minutes of the day, and at most every 15 seconds of a compressed one.
const LOOKS: usize = 288;
const LEAST_PAUSE: usize = 15;

/// Thirty services whose load at night is a third of that at noon, with the day lasting so many seconds.
///
/// A third have no rule, a third a spread by zone, and a third anti-affinity by host. All have a disruption budget.
pub fn scenario(seconds: usize, seed: u64) -> anyhow::Result<Value> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut manifests: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../examples/manifests/base.yaml"))?;
    let disruption = json!({"disruption": {"consolidateAfter": "1m"}});
    manifests.push(node_pool("default", &on_demand(&general_families(), 192), disruption));
    let mut steps = Vec::new();
    for at in 0..SERVICES {
        let app = format!("service-{at}");
        let (rule, peak) = match at % 3 {
            0 => (None, random.random_range(6.0..32.0)),
            1 => (Some(Rule::Spread { key: ZONE, app: app.clone() }), random.random_range(6.0..32.0)),
            _ => (Some(Rule::Avoid { key: HOST, app: app.clone() }), random.random_range(4.0..8.0)),
        };
        let millicores = 125 << random.random_range(0..5);
        let mebibytes = millicores << random.random_range(0..4);
        let noon = 0.5 + random.random_range(-0.06..0.06);
        let mut wanted = |second: usize| {
            let load = (2.0 + (TAU * (second as f64 / seconds as f64 - noon)).cos()) / 3.0;
            (peak * load * random.random_range(0.9..1.1_f64)).round().max(2.0) as usize
        };
        let mut count = wanted(0);
        manifests.push(Replicas { count, app: app.clone(), millicores, mebibytes, gpus: 0, rule }.deployment());
        manifests.push(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app},
            "spec": {"maxUnavailable": "25%", "selector": {"matchLabels": {"app": app}}},
        }));
        for second in (0..seconds).step_by(LEAST_PAUSE.max(seconds / LOOKS)).skip(1) {
            let next = wanted(second);
            // A HorizontalPodAutoscaler has this tolerance.
            if next.abs_diff(count) * 10 > count {
                count = next;
                steps.push((second, json!({"at": format!("{second}s"), "scale": {"name": app, "replicas": count}})));
            }
        }
    }
    steps.sort_by_key(|(second, _)| *second);
    let timeline = Vec::from_iter(steps.into_iter().map(|(_, step)| step));
    Ok(json!({"duration": format!("{seconds}s"), "manifests": manifests, "timeline": timeline}))
}
