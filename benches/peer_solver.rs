//! The time to plan for 10,000 pods, beside that of Karpenter's scheduler benchmark.
//!
//! `PEER_SOLVER_BIN` names the Go test binary that holds `BenchmarkScheduling10000`.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Context;
use fleetwright_benches::cluster::{self, Cluster, is_in};
use fleetwright_benches::timing::{cpu_seconds, is_chosen};
use fleetwright_benches::workloads::{self, ZONE};
use fleetwright_engine::catalog::{InstanceType, Market, Zone};
use fleetwright_engine::price::Price;
use nix::sys::resource::UsageWho;
use serde_json::{Value, json};

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

/// Types of 1 to 400 CPUs with 2 GiB to each, priced by size. Two zones sell them as spot too, for the same.
fn graded_types(real: &Market) -> anyhow::Result<Market> {
    let model = real.instance_type("c5.large").context("the catalog has no c5.large")?;
    let sized =
        |vcpus| InstanceType { name: format!("c5.{vcpus:03}"), vcpus, memory_mib: vcpus * 2048, ..model.clone() };
    let types: Vec<_> = (1..=400).map(sized).collect();
    let names: BTreeSet<_> = types.iter().map(|kind| kind.name.clone()).collect();
    let prices = || types.iter().map(|kind| (kind.name.clone(), Price::near(0.315 * f64::from(kind.vcpus))));
    // A zone with no spot price at all would get estimates.
    let spot = |at: usize| if at < 2 { prices().collect() } else { [("none".to_owned(), Price::near(1.0))].into() };
    let zone = |at: usize| (ZONES[at].to_owned(), Zone { id: None, types: names.clone(), spot_prices: spot(at) });
    Ok(Market { zones: (0..3).map(zone).collect(), on_demand_prices: prices().collect(), types, ..real.clone() })
}

/// The seconds of one solve as Karpenter's benchmark reports them, or its process's CPU time if that is less.
fn peer_seconds(binary: &str) -> anyhow::Result<f64> {
    let arguments = ["-test.run=^$", "-test.bench=^BenchmarkScheduling10000$", "-test.benchtime=1x"];
    let output = Command::new(binary).args(arguments).output().with_context(|| format!("running {binary}"))?;
    let (text, cpu) = (String::from_utf8(output.stdout)?, cpu_seconds(UsageWho::RUSAGE_CHILDREN)?);
    let words: Vec<_> = text.split_whitespace().collect();
    let figure = |unit: &str| {
        let pair = words.windows(2).find(|pair| pair[1] == unit).with_context(|| format!("no {unit} in: {text}"))?;
        anyhow::Ok(pair[0].parse::<f64>()?)
    };
    let (seconds, nodes) = (figure("ns/op")? / 1e9, figure("nodes")?);
    println!("Karpenter, 400 types: {seconds:.2} s on the clock, {cpu:.2} s of CPU in its process; {nodes} nodes");
    Ok(seconds.min(cpu))
}

fn main() -> anyhow::Result<()> {
    let peer = std::env::var("PEER_SOLVER_BIN").ok().map(|binary| peer_seconds(&binary)).transpose()?;
    if peer.is_none() {
        println!("SKIPPED: Karpenter's benchmark, since PEER_SOLVER_BIN is not set");
    }
    let real = cluster::market()?;
    let mut bare = Cluster::new(&json!({
        "maxPods": 4000, "podsPerCore": 10,
        "kubeReserved": {"cpu": "100m", "memory": "10Mi"}, "evictionHard": {"memory.available": "0"},
    }))?;
    bare.sizing.memory_overhead = 0.0;
    let (zones, on_demand) = (is_in(ZONE, &ZONES), is_in("karpenter.sh/capacity-type", &["on-demand"]));
    let rows = [
        ("graded", graded_types(&real)?, bare, vec![]),
        ("real-on-demand", real.clone(), Cluster::new(&Value::Null)?, vec![zones.clone(), on_demand]),
        ("real-spot", real, Cluster::new(&Value::Null)?, vec![zones]),
    ];
    for (name, market, cluster, requirements) in rows.into_iter().filter(|(name, ..)| is_chosen(name)) {
        let limits = json!({"limits": {"cpu": "10000000", "memory": "10000000Gi"}});
        let cluster = cluster.pool("default", &requirements, limits)?.pods(&workloads::entangled(10_000, 1))?;
        let (seconds, plan) = cluster.time_plan(&market)?;
        let ratio = peer.map(|peer| format!(", {:.0} times as fast", peer / seconds)).unwrap_or_default();
        let (types, nodes, price) = (market.types.len(), plan.purchases.len(), cluster::price(&plan));
        println!("Fleetwright, {types} types, {name}: {seconds:.3} s{ratio}; {nodes} nodes, ${price:.2} an hour");
    }
    Ok(())
}
