//! The time of a consolidation pass over about 5,000 nodes and 150,000 pods. Arguments choose rows.

use fleetwright_benches::cluster::{self, Cluster, general_families, on_demand};
use fleetwright_benches::fleet::Pass;
use fleetwright_benches::timing::{self, is_chosen};
use fleetwright_benches::workloads::{self, Replicas};
use fleetwright_engine::catalog::Market;
use serde_json::json;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// On nodes of up to 16 CPUs. The pods are shrunk so that about thirty share one.
fn running(workload: &[Replicas], market: &Market) -> anyhow::Result<Cluster> {
    let shrunk = |set: &Replicas| Replicas {
        millicores: set.millicores * 2 / 3,
        mebibytes: set.mebibytes * 2 / 3,
        ..set.clone()
    };
    let cluster = Cluster::with_daemons()?.pool("default", &on_demand(&general_families(), 16), json!({}))?;
    cluster.pods(&Vec::from_iter(workload.iter().map(shrunk)))?.launch(market)
}

fn pass(name: &str, cluster: &Cluster, market: &Market) -> anyhow::Result<()> {
    let pass = Pass::over(cluster, market)?;
    let (seconds, findings) = timing::median(|| pass.run())?;
    let old: usize = findings.moves.iter().map(|found| found.old.len()).sum();
    let new: usize = findings.moves.iter().map(|found| found.new.len()).sum();
    let waiting = findings.partial.map_or(0, |(taken, of)| of.saturating_sub(taken));
    let (nodes, pods) = (cluster.snapshot.nodes().len(), cluster.snapshot.pod_count());
    println!("{name}: {seconds:.2} s for {nodes} nodes and {pods} pods; {old} go, {new} come, {waiting} await a trial");
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let market = cluster::market()?;
    let rows = [("services", workloads::services(150_000, 1)), ("constrained", workloads::constrained(150_000, 1))];
    for (name, workload) in rows.into_iter().filter(|(name, _)| is_chosen(name)) {
        let cluster = running(&workload, &market)?;
        pass(&format!("{name}, as planned"), &cluster, &market)?;
        pass(&format!("{name}, less one pod in 50"), &cluster.clone().thinned(50), &market)?;
        pass(&format!("{name}, less one pod in 3"), &cluster.thinned(3), &market)?;
    }
    Ok(())
}
