//! The time of a consolidation pass over about 5,000 nodes and 150,000 pods. Arguments choose rows.

use std::collections::BTreeMap;

use anyhow::Context;
use fleetwright_benches::cluster::{self, Cluster, NOW, general_families, on_demand};
use fleetwright_benches::timing::{self, is_chosen};
use fleetwright_benches::workloads::{self, Replicas};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::disruption::{Licence, Scene, Search, Terms};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::schedule::{Circumstances, OfferingsByClass, Policy};
use serde_json::json;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// On nodes of up to 16 CPUs. The pods are shrunk so that about thirty share one.
fn running(workload: &[Replicas], market: &Market) -> anyhow::Result<Cluster> {
    let shrunk = |set: &Replicas| Replicas {
        millicores: set.millicores * 3 / 5,
        mebibytes: set.mebibytes * 3 / 5,
        ..set.clone()
    };
    let cluster = Cluster::with_daemons()?.pool("default", &on_demand(&general_families(), 16), json!({}))?;
    cluster.pods(&Vec::from_iter(workload.iter().map(shrunk)))?.launch(market)
}

/// A sweep, a survey and a search, as the controller makes them after a change.
fn pass(name: &str, cluster: &Cluster, market: &Market) -> anyhow::Result<()> {
    let (pool, pools) = (Symbol::from("default"), cluster.pools(market));
    let bidder = pools.bidder(&pool).context("the pool is not Ready")?;
    let offerings = OfferingsByClass([((bidder.pool.class_name.clone(), None), bidder.offerings.clone())].into());
    let scene = Scene {
        snapshot: cluster.snapshot.clone(),
        circumstances: Circumstances { now: NOW, offerings, ..Circumstances::default() },
        policy: Policy::default(),
        terms: [(pool.clone(), Terms { min_savings: 0.05, max_unhealthy: 0.2, ..Terms::default() })].into(),
        spared: Default::default(),
        ordered: Default::default(),
    };
    let bids = BTreeMap::from([(pool, bidder.clone().bid(&[]))]);
    let (seconds, (candidates, findings)) = timing::median(|| {
        std::hint::black_box(scene.sweep());
        let group = scene.survey().groups.pop().context("the survey has no group")?;
        Ok((group.eligible().count(), Search::run(&scene, &group, &bids, &Licence::default())))
    })?;
    let retired: usize = findings.moves.iter().map(|found| found.old.len()).sum();
    let waiting = findings.partial.map_or(0, |(taken, of)| of.saturating_sub(taken));
    println!(
        "{name}: {seconds:.2} s for {candidates} nodes and {} pods; {retired} nodes go, {waiting} wait for a later pass",
        scene.snapshot.pod_count()
    );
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
