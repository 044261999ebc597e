//! The price of large plans, as a ratio to a lower bound.
#![cfg(test)]

use fleetwright_benches::bound::lower_bound;
use fleetwright_benches::cluster::{self, Cluster, price};
use fleetwright_benches::reference;
use fleetwright_benches::workloads::{self, Replicas};
use fleetwright_engine::catalog::Market;

fn assert_within(most: f64, workload: &[Replicas], market: &Market) {
    let cluster = Cluster::serving(workload).unwrap();
    let plan = cluster.plan(cluster.pools(market)).unwrap();
    for purchase in &plan.purchases {
        let pods = purchase.pods.iter().map(|pod| pod.class.requests);
        let daemons = cluster.snapshot.daemons().iter().map(|daemon| daemon.class.requests);
        let load: fleetwright_engine::resources::Resources = pods.chain(daemons).sum();
        assert!(load.fits_in(&purchase.node.allocatable), "a {} is overfull", purchase.node.instance_types[0]);
    }
    let ratio = price(&plan) / lower_bound(&cluster, market).unwrap();
    println!("{ratio:.4} on {} nodes", plan.purchases.len());
    assert!((1.0..=most).contains(&ratio), "{ratio}");
}

fn assert_within_for_any_seed(most: f64, generate: fn(usize, u64) -> Vec<Replicas>) {
    let estimated = cluster::market().unwrap();
    (1..=3).for_each(|seed| assert_within(most, &generate(10_000, seed), &estimated));
}

fn listed_market() -> Market {
    reference::with_list_prices(&cluster::market().unwrap()).unwrap()
}

#[test]
fn services_are_within_3_percent() {
    assert_within_for_any_seed(1.03, workloads::services);
}

#[test]
fn pods_of_distinct_sizes_are_within_5_percent() {
    assert_within_for_any_seed(1.05, workloads::distinct);
}

#[test]
fn constrained_services_are_within_5_percent() {
    assert_within_for_any_seed(1.05, workloads::constrained);
}

#[test]
#[ignore = "needs EC2_REFERENCE_CSV: a table of list prices and allocatable values"]
fn list_prices_keep_within_the_same_limits() {
    let market = listed_market();
    assert_within(1.03, &workloads::services(10_000, 4), &market);
    assert_within(1.05, &workloads::distinct(10_000, 4), &market);
    assert_within(1.05, &workloads::constrained(10_000, 4), &market);
}

#[test]
#[ignore = "needs EC2_REFERENCE_CSV and ALIBABA_PODS_CSV: list prices, and the pods of the trace"]
fn the_alibaba_trace_is_within_15_percent() {
    assert_within(1.15, &reference::alibaba(8152).unwrap(), &listed_market());
}
