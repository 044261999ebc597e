//! Nominated pods, and slack for those that cannot be steered.

use fleetwright_engine::error::decode;
use fleetwright_engine::model::{Pod, Snapshot};
use fleetwright_engine::resources::Resource;
use fleetwright_engine::schedule::{Batch, Flexibility, PlacementContext, Policy, Purchase};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Planned, ZONE, asking};

fn pod(object: Value) -> Pod {
    Pod::of(&decode(&object).unwrap()).unwrap().unwrap()
}

#[test]
fn a_nominated_pod_needs_a_node_unless_pods_are_making_way() {
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let nominee = pod(json!({
        "metadata": {"name": "nominee"}, "spec": {"containers": [], "priority": 1},
        "status": {"nominatedNodeName": "full", "conditions": [refused]},
    }));
    let tenant = |ends: Option<&str>, priority: i32| {
        let spec = json!({"containers": [], "nodeName": "full", "priority": priority});
        pod(json!({"metadata": {"name": "tenant", "deletionTimestamp": ends}, "spec": spec}))
    };
    let ends = Some("2026-01-01T00:00:00Z");
    for (other, pending) in [(tenant(ends, 0), 0), (tenant(ends, 1), 1), (tenant(None, 0), 1)] {
        for order in [[&nominee, &other], [&other, &nominee]] {
            let mut snapshot = Snapshot::default();
            order.iter().for_each(|pod| _ = snapshot.set_pod(&pod.id, Some(Pod::clone(pod)), Timestamp::UNIX_EPOCH));
            assert_eq!(snapshot.pending().len(), pending);
            snapshot.set_pod(&other.id, None, Timestamp::UNIX_EPOCH);
            assert_eq!(snapshot.pending().len(), 1);
        }
    }
}

#[test]
fn a_cordons_taint_that_comes_after_the_hold_has_ended_closes_no_node() {
    for (is_cordoned, launches) in [(false, 0), (true, 1)] {
        let spec = json!({"unschedulable": is_cordoned, "taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]});
        let node = json!({"metadata": {"labels": {"karpenter.sh/registered": "true"}}, "spec": spec});
        let cluster = Cluster::new().pool("default", &[], json!({})).node("opened", "4", node);
        assert_eq!(cluster.pods("web", 1, asking("1", "1Gi", json!({}))).plan().0.purchases.len(), launches);
    }
}

#[test]
fn an_evicted_pod_that_tolerates_the_soft_taint_is_expected_on_the_emptying_node() {
    let taints = json!([{"key": "fleetwright.io/emptying", "effect": "PreferNoSchedule"}]);
    for (tolerations, stranded) in [(json!([]), 0), (json!([{"operator": "Exists"}]), 1)] {
        let Cluster(snapshot) = Cluster::new()
            .node("emptying", "2", json!({"spec": {"taints": taints}}))
            .node("other", "1500m", json!({}))
            .pods("large", 1, asking("1500m", "1Gi", json!({"tolerations": tolerations})))
            .pods("tied", 1, asking("1", "1Gi", json!({"nodeSelector": {"kubernetes.io/hostname": "emptying"}})));
        let pods = Vec::from_iter(snapshot.pending().values().cloned());
        assert_eq!(Batch::simulate_kube_scheduler(&snapshot, &pods, &PlacementContext::default()).len(), stranded);
    }
}

#[test]
fn an_evicted_pod_is_expected_on_the_node_whose_scarcer_resource_is_least_used() {
    // With the pod, `lopsided` has 10% of its CPU and 98% of its memory free, and `even` has 40% of each.
    let Cluster(snapshot) = Cluster::new()
        .node("lopsided", "1", json!({}))
        .node("even", "1500m", json!({"status": {"capacity": {"memory": "1700Mi"}}}))
        .pods("large", 1, asking("900m", "1Gi", json!({})))
        .pods("tied", 1, asking("800m", "1Gi", json!({"nodeSelector": {"kubernetes.io/hostname": "even"}})));
    let pods = Vec::from_iter(snapshot.pending().values().cloned());
    let stranded = Batch::simulate_kube_scheduler(&snapshot, &pods, &PlacementContext::default());
    assert_eq!(Vec::from_iter(stranded.iter().map(|pod| pod.id.name.as_str())), ["tied-0"]);
}

/// Plain pods, and for each size a workload that is spread over zones.
fn mix(sizes: &[&str]) -> Cluster {
    let cluster = Cluster::new().pool("default", &["m5.2xlarge", "m5.4xlarge"], json!({}));
    sizes.iter().fold(cluster.pods("plain", 200, asking("700m", "1Gi", json!({}))), |cluster, cpu| {
        let app = format!("spread-{cpu}");
        let rule = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": app}}});
        cluster.pods(&app, 90, asking(cpu, "1Gi", json!({"topologySpreadConstraints": [rule]})))
    })
}

fn tight(cluster: &Cluster) -> Planned {
    cluster.plan_with(Policy::default(), Flexibility { slack: 0.0, ..Flexibility::default() })
}

#[test]
fn spread_pods_of_several_sizes_get_nodes_of_their_own_with_room_to_spare() {
    let has_slack = |purchase: &Purchase| {
        let asked: i64 = purchase.pods.iter().map(|pod| pod.class.requests[Resource::Cpu]).sum();
        let size = if purchase.node.instance_types[0].contains("4xlarge") { 15_890 } else { 7_910 };
        purchase.pods.iter().all(|pod| pod.class.has_wide_spread()) && asked * 105 <= size * 100
    };
    let all_have_slack = |plan: Planned| {
        assert_eq!(plan.refused(), 0);
        plan.0.purchases.iter().filter(|own| own.pods.iter().any(|pod| pod.class.has_wide_spread())).all(has_slack)
    };
    let cluster = mix(&["300m", "1100m", "2900m"]);
    assert!(all_have_slack(cluster.plan()));
    assert!(!all_have_slack(tight(&cluster)));
}

#[test]
fn spread_pods_of_one_size_fit_in_any_order_and_get_no_slack() {
    let cluster = mix(&["1100m"]);
    assert_eq!(cluster.plan().nodes(), tight(&cluster).nodes());
}
