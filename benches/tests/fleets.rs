//! Consolidation of fleets that are too large for a trial of each node, and its agreement with the plan.
#![cfg(test)]

use std::sync::Arc;

use fleetwright_benches::cluster::{self, Cluster, general_families, is_in, on_demand};
use fleetwright_benches::fleet::Pass;
use fleetwright_benches::workloads::{self, Replicas};
use fleetwright_engine::model::{Pod, Role};
use fleetwright_engine::price::Price;
use fleetwright_engine::schedule::{Batch, HostIndex, PlacementContext};
use serde_json::json;

fn of_types(types: &[&str], workload: &[Replicas]) -> Cluster {
    let requirements =
        [is_in("node.kubernetes.io/instance-type", types), is_in("karpenter.sh/capacity-type", &["on-demand"])];
    Cluster::with_daemons().unwrap().pool("default", &requirements, json!({})).unwrap().pods(workload).unwrap()
}

fn replicas(count: usize, millicores: u32) -> Replicas {
    Replicas { count, app: format!("of-{millicores}"), millicores, mebibytes: 1024, ..Replicas::default() }
}

#[test]
fn consolidation_keeps_a_node_that_was_chosen_for_the_fixed_cost() {
    let (market, mut cluster) =
        (cluster::market().unwrap(), of_types(&["m5.large", "m5.2xlarge"], &[replicas(3, 1500)]));
    cluster.sizing.fixed_cost = Price::near(0.05);
    let mut cluster = cluster.launch(&market).unwrap();
    assert_eq!(cluster.snapshot.nodes().len(), 1);
    assert_eq!(Pass::over(&cluster, &market).unwrap().run().unwrap().moves.len(), 0);

    cluster.sizing.fixed_cost = Price::default();
    let moves = Pass::over(&cluster, &market).unwrap().run().unwrap().moves;
    assert_eq!(Vec::from_iter(moves.iter().map(|found| found.new.len())), [3]);
}

#[test]
fn consolidation_does_not_count_on_room_that_pending_pods_will_take() {
    let market = cluster::market().unwrap();
    let moves = |cluster: &Cluster| Pass::over(cluster, &market).unwrap().run().unwrap().moves.len();
    let half_full = of_types(&["m5.xlarge"], &[replicas(4, 1500)]).launch(&market).unwrap().thinned(2);
    assert_eq!(moves(&half_full), 1);
    // The empty set keeps the new pods' names apart from the others'.
    assert_eq!(moves(&half_full.pods(&[replicas(0, 1500), replicas(2, 1500)]).unwrap()), 0);
}

#[test]
fn one_pass_finds_the_one_node_among_hundreds_that_can_be_cheaper() {
    let market = cluster::market().unwrap();
    // Each pod wastes a third of its node, but for the smaller one a smaller node will do.
    let fleet = of_types(&["m5.xlarge"], &[replicas(400, 2300), replicas(1, 1500)]).launch(&market).unwrap();
    let mut cluster = of_types(&["m5.large", "m5.xlarge"], &[]);
    let pools = cluster.snapshot.pools.clone();
    cluster.snapshot = fleet.snapshot;
    cluster.snapshot.pools = pools;
    assert_eq!(cluster.snapshot.nodes().len(), 401);

    let findings = Pass::over(&cluster, &market).unwrap().run().unwrap();
    let new = findings.moves.iter().flat_map(|found| &found.new).map(|new| new.node.instance_types[0].as_str());
    assert_eq!((Vec::from_iter(new), findings.partial), (vec!["m5.large"], None));
}

#[test]
fn a_host_index_places_pods_as_a_fresh_count_of_the_cluster_does() {
    let market = cluster::market().unwrap();
    let names = |pods: &[Arc<Pod>]| Vec::from_iter(pods.iter().map(|pod| pod.id.to_string()));
    let hosts = |batch: Batch| Vec::from_iter(batch.placed().into_iter().map(|own| (own.host, names(&own.pods))));
    let (mut placed, mut stranded) = (0, 0);
    for workload in [workloads::constrained(1000, 1), workloads::entangled(300, 1)] {
        let cluster = Cluster::with_daemons().unwrap().pool("default", &on_demand(&general_families(), 16), json!({}));
        let snapshot = cluster.unwrap().pods(&workload).unwrap().launch(&market).unwrap().thinned(12).snapshot;
        let placement_context = PlacementContext { now: cluster::NOW, ..PlacementContext::default() };
        let host_index = HostIndex::new(&snapshot, &placement_context);
        for nodes in Vec::from_iter(snapshot.nodes().keys().cloned()).windows(3) {
            let (leaving, closed) = (nodes[..2].iter().cloned().collect(), [nodes[2].clone()].into());
            let trial = PlacementContext { leaving, closed, ..placement_context.clone() };
            let pods = nodes[..2].iter().flat_map(|node| snapshot.pods_on(node));
            let pods = Vec::from_iter(pods.filter(|pod| pod.role == Role::Workload).cloned());
            let (taken, left) =
                (hosts(Batch::new(&snapshot, &pods, &trial)), Batch::simulate_kube_scheduler(&snapshot, &pods, &trial));
            assert_eq!(hosts(host_index.batch(&pods, &trial)), taken);
            assert_eq!(names(&host_index.simulate_kube_scheduler(&pods, &trial, &[])), names(&left));
            (placed, stranded) = (placed + taken.len(), stranded + left.len());
        }
    }
    assert!(placed > 100 && stranded > 100, "the trials are one-sided: {placed} hosts and {stranded} stranded pods");
}
