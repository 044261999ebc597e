//! How the time to plan grows with the pods and with the pools. Arguments choose rows.

use fleetwright_benches::cluster::{self, Cluster, general_families, on_demand, price};
use fleetwright_benches::timing::is_chosen;
use fleetwright_benches::workloads::{self, Replicas};
use fleetwright_benches::{bound, reference};
use fleetwright_engine::catalog::Market;
use serde_json::json;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const POOLS: usize = 200;

type Generator = fn(usize) -> anyhow::Result<Vec<Replicas>>;

fn by_pods(name: &str, generate: Generator, market: &Market) -> anyhow::Result<()> {
    let mut before = None;
    for pods in [1000, 10_000, 100_000] {
        let workload = generate(pods)?;
        let cluster = Cluster::serving(&workload)?;
        let (seconds, plan) = cluster.time_plan(market)?;
        let growth = before.replace(seconds).map(|before| format!(", {:.1} times as long", seconds / before));
        let (nodes, ratio) = (plan.purchases.len(), price(&plan) / bound::lower_bound(&cluster, market)?);
        let growth = growth.unwrap_or_default();
        println!("{name:12} {pods:6} pods: {seconds:.3} s{growth}; {nodes} nodes at {ratio:.3} times the bound");
    }
    Ok(())
}

/// Every pool can serve every pod. Each lacks another fifth of the families, and some lack the largest sizes.
fn by_pools(kind: &str, generate: Generator, market: &Market) -> anyhow::Result<()> {
    let workload = generate(10_000)?;
    let (alone, plan) = Cluster::serving(&workload)?.time_plan(market)?;
    println!("{kind}, one pool: {alone:.3} s, ${:.2} an hour", price(&plan));
    for (name, weights) in [("of one weight", 1), ("of 100 weights", 100)] {
        let mut cluster = Cluster::with_daemons()?.pods(&workload)?;
        for at in 0..POOLS {
            let mut families = general_families();
            let (all, most_cpus) = (families.len(), [192, 96, 64, 48][at % 4]);
            families.rotate_left(at % all);
            let requirements = on_demand(&families[all / 5..], most_cpus);
            cluster = cluster.pool(&format!("pool-{at}"), &requirements, json!({"weight": 1 + at % weights}))?;
        }
        let (seconds, plan) = cluster.time_plan(market)?;
        println!(
            "{kind}, {POOLS} pools {name}: {seconds:.3} s, {:.1} times one; ${:.2} an hour",
            seconds / alone,
            price(&plan)
        );
    }
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let market = cluster::market()?;
    let rows: [(_, Generator); 5] = [
        ("services", |pods| Ok(workloads::services(pods, 1))),
        ("distinct", |pods| Ok(workloads::distinct(pods, 1))),
        ("constrained", |pods| Ok(workloads::constrained(pods, 1))),
        ("training", |pods| Ok(workloads::training(pods, 1))),
        ("alibaba", reference::alibaba),
    ];
    for (name, generate) in
        rows.into_iter().filter(|(name, _)| is_chosen(name) && (*name != "alibaba" || reference::has_trace()))
    {
        by_pods(name, generate, &market)?;
    }
    if is_chosen("pools") {
        rows[..3].iter().try_for_each(|(name, generate)| by_pools(name, *generate, &market))?;
    }
    Ok(())
}
