//! The bill and the evictions of services that scale up and down, in the simulator.
//!
//! The bill is set against that of a fleet which is planned anew whenever the load changes. Each argument is the seed of a
//! made-up day, or a scenario file in JSON whose timeline only scales Deployments.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use fleetwright_actors::cluster::index::Loader;
use fleetwright_actors::ports::cluster::Kind;
use fleetwright_benches::cluster::{Cluster, NOW, price};
use fleetwright_benches::day;
use fleetwright_benches::timing::cpu_seconds;
use fleetwright_engine::duration;
use fleetwright_engine::error::decode;
use fleetwright_engine::model::{NamespacedName, Pod};
use fleetwright_sim::aws;
use fleetwright_sim::scenario::Scenario;
use nix::sys::resource::UsageWho;
use serde_json::{Value, json};

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn hours(time: &Value) -> anyhow::Result<f64> {
    Ok(duration::parse(time.as_str().context("a time is no string")?)?.as_secs_f64() / 3600.0)
}

/// The dollars that the scenario would cost if its fleet were always the plan for the pods of the moment.
fn repacked(scenario: &Value) -> anyhow::Result<f64> {
    let (mut loader, mut services) = (Loader::default(), BTreeMap::new());
    for object in scenario["manifests"].as_array().context("there are no manifests")? {
        match object["kind"].as_str().and_then(Kind::named).context("an object has no known kind")? {
            Kind::Deployment => {
                let pod = Pod::of(&decode(&object["spec"]["template"])?)?.context("a template has finished")?;
                services.insert(object["metadata"]["name"].to_string(), (pod, object["spec"]["replicas"].clone()));
            }
            kind => loader.add(kind, object)?,
        }
    }
    let empty = Cluster { snapshot: loader.0, sizing: Default::default() };
    let pools = empty.pools(&aws::market()?);
    let end = json!({"at": scenario["duration"]});
    let (mut bill, mut billed_until) = (0.0, 0.0);
    for step in scenario["timeline"].as_array().context("there is no timeline")?.iter().chain([&end]) {
        let at = hours(&step["at"])?;
        if at > billed_until {
            let mut cluster = empty.clone();
            for (service, (pod, replicas)) in &services {
                for replica in 0..replicas.as_u64().unwrap_or(1) {
                    let id = NamespacedName { name: format!("{service}-{replica}").into(), ..pod.id.clone() };
                    cluster.snapshot.set_pod(&id.clone(), Some(Pod { id, unschedulable: true, ..pod.clone() }), NOW);
                }
            }
            bill += price(&cluster.plan(pools.clone())?) * (at - billed_until);
            billed_until = at;
        }
        if let Some((_, replicas)) = services.get_mut(&step["scale"]["name"].to_string()) {
            *replicas = step["scale"]["replicas"].clone();
        }
    }
    Ok(bill)
}

fn main() -> anyhow::Result<()> {
    let mut loads = Vec::from_iter(std::env::args().skip(1).filter(|own| own != "--bench"));
    if loads.is_empty() {
        loads.extend(["11", "12", "13"].map(str::to_owned));
    }
    println!("| load | bill | over repacked | evictions | for each pod | launches | pod-seconds of waiting | CPU s |");
    println!("|---|---|---|---|---|---|---|---|");
    for load in loads {
        let text = match load.parse() {
            Ok(seed) => day::scenario(86_400, seed)?,
            Err(_) => serde_json::from_slice(&std::fs::read(&load).with_context(|| format!("cannot read {load}"))?)?,
        };
        let scenario = Scenario::parse(&text, aws::market()?, &|object| Ok(vec![object.clone()]))?;
        let before = cpu_seconds(UsageWho::RUSAGE_SELF)?;
        let report = scenario.run(1)?;
        let (took, summary) = (cpu_seconds(UsageWho::RUSAGE_SELF)? - before, &report.summary);
        println!(
            "| {load} | {:.2} | {:.3} | {} | {:.2} | {} | {:.0} | {took:.0} |",
            summary.cost,
            summary.cost / repacked(&text)?,
            summary.evictions,
            summary.evictions_per_pod,
            summary.launches,
            summary.pod_wait_seconds.total,
        );
        ensure!(report.passed, "{}", json!(report.promises));
    }
    Ok(())
}
