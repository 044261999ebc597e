//! Spread, pod affinity, host ports and volumes.

use std::collections::BTreeMap;

use fleetwright_engine::model::ContextKind;
use fleetwright_engine::schedule::{Batch, PlacementContext};
use serde_json::{Value, json};

use crate::cluster::{Cluster, HOST, Planned, TYPE, ZONE, asking, is_in, merged};

fn small(extra: Value) -> Value {
    asking("100m", "100Mi", extra)
}

fn spread(key: &str, extra: Value) -> Value {
    let own = json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}}});
    json!({"topologySpreadConstraints": [merged(own, extra)]})
}

fn affinity(field: &str, key: &str, app: &str, extra: Value) -> Value {
    let term = merged(json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}), extra);
    json!({"affinity": {field: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn in_zones(zones: &[&str], extra: Value) -> Value {
    let zones: Vec<_> = zones.iter().map(|zone| format!("us-east-1{zone}")).collect();
    let requirements = [
        is_in(TYPE, &["m5.large", "m5.2xlarge"]),
        is_in("karpenter.sh/capacity-type", &["on-demand"]),
        json!({"key": ZONE, "operator": "In", "values": zones}),
    ];
    merged(json!({"template": {"spec": {"requirements": requirements}}}), extra)
}

fn three_zones() -> Cluster {
    Cluster::new().pool("p", &[], in_zones(&["a", "b", "c"], json!({})))
}

fn zoned(zone: &str) -> Value {
    json!({"metadata": {"labels": {ZONE: format!("us-east-1{zone}")}}})
}

/// Such as `a2 b1`: how many of the app's pods are on new nodes that are sure to be in each zone.
fn zones(plan: &Planned, app: &str) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for purchase in &plan.0.purchases {
        let count = purchase.pods.iter().filter(|pod| pod.labels.is("app", app)).count();
        let zone = if purchase.node.zones.len() == 1 { &purchase.node.zone[9..] } else { "?" };
        *counts.entry(zone).or_default() += count;
    }
    Vec::from_iter(counts.iter().filter(|(_, count)| **count > 0).map(|(zone, count)| format!("{zone}{count}")))
        .join(" ")
}

#[test]
fn a_spread_divides_over_pools_and_counts_running_pods() {
    let cluster = Cluster::new().pool("near", &[], in_zones(&["a"], json!({"weight": 9}))).pool(
        "far",
        &[],
        in_zones(&["b", "c"], json!({})),
    );
    let cluster = cluster.node("old", "400m", zoned("b")).pods("web", 4, small(json!({"nodeName": "old"})));
    assert_eq!(zones(&cluster.pods("web", 9, small(spread(ZONE, json!({})))).plan(), "web"), "a5 c4");
}

#[test]
fn a_pool_that_is_closed_to_the_pod_brings_no_domain_and_a_live_node_does() {
    let taint = json!({"taints": [{"key": "other", "effect": "NoSchedule"}]});
    let cluster = Cluster::new().pool("open", &[], in_zones(&["a", "b"], json!({}))).pool(
        "closed",
        &[],
        in_zones(&["c"], json!({"template": {"spec": taint}})),
    );
    let plan = |cluster: &Cluster, extra| cluster.clone().pods("web", 6, small(spread(ZONE, extra))).plan();
    assert_eq!(zones(&plan(&cluster, json!({})), "web"), "a3 b3");
    assert_eq!(zones(&plan(&cluster, json!({"minDomains": 3, "maxSkew": 2})), "web"), "a2 b2");

    let cluster = cluster.node("old", "8", merged(zoned("c"), json!({"spec": taint})));
    let stuck = plan(&cluster, json!({}));
    assert!(
        zones(&stuck, "web") == "a1 b1" && stuck.reason().contains("us-east-1c has the fewest pods"),
        "{}",
        stuck.reason()
    );
    assert_eq!(zones(&plan(&cluster, json!({"nodeTaintsPolicy": "Honor"})), "web"), "a3 b3");
}

#[test]
fn a_domain_needs_a_whole_offering_that_suits_the_pod() {
    // us-east-1e offers no m5, though the pool allows both the type and the zone.
    let cluster = Cluster::new().pool("p", &[], in_zones(&["a", "e"], json!({})));
    assert_eq!(zones(&cluster.pods("web", 4, small(spread(ZONE, json!({})))).plan(), "web"), "a4");
}

#[test]
fn a_limit_leaves_a_spread_even() {
    let cluster = Cluster::new().pool("p", &[], in_zones(&["a", "b", "c"], json!({"limits": {"cpu": 12}})));
    let plan = cluster.pods("web", 30, asking("900m", "0", spread(ZONE, json!({})))).plan();
    assert_eq!((zones(&plan, "web").as_str(), plan.refused()), ("a4 b4 c4", 18));
}

#[test]
fn a_spread_can_be_by_host_or_by_a_label_that_the_pool_chooses() {
    assert_eq!(three_zones().pods("web", 5, small(spread(HOST, json!({"maxSkew": 2})))).plan().nodes(), "3 p/m5.large");
    let pool =
        json!({"template": {"spec": {"requirements": [is_in(TYPE, &["m5.large"]), is_in("rack", &["1", "2"])]}}});
    let plan = Cluster::new().pool("p", &[], pool).pods("web", 4, small(spread("rack", json!({})))).plan();
    let mut racks = Vec::from_iter(
        plan.0.purchases.iter().map(|node| (node.node.labels.get("rack").unwrap().as_str(), node.pods.len())),
    );
    racks.sort_unstable();
    assert_eq!(racks, [("1", 2), ("2", 2)]);
}

#[test]
fn anti_affinity_by_zone_binds_both_sides_across_namespaces() {
    let avoiding = |extra| small(affinity("podAntiAffinity", ZONE, "db", extra));
    let plan = three_zones().pods("db", 4, avoiding(json!({}))).plan();
    assert_eq!((zones(&plan, "db").as_str(), plan.refused()), ("a1 b1 c1", 1));

    let guard =
        merged(avoiding(json!({"namespaceSelector": {"matchLabels": {"team": "data"}}})), json!({"nodeName": "old"}));
    let cluster = Cluster::new()
        .pool("p", &[], in_zones(&["a"], json!({})))
        .node("old", "100m", zoned("a"))
        .pods("guard", 1, guard);
    let cluster = cluster.with(ContextKind::Namespace, "ours", json!({"metadata": {"labels": {"team": "data"}}}));
    let plan = cluster.pods("ours/db", 1, small(json!({}))).pods("theirs/db", 1, small(json!({}))).plan();
    assert_eq!(Vec::from_iter(plan.0.unschedulable.iter().map(|(pod, _)| pod.id.to_string())), ["ours/db-0"]);
}

#[test]
fn affinity_by_zone_follows_a_running_or_a_planned_pod() {
    let follower = small(affinity("podAffinity", ZONE, "db", json!({})));
    let running = three_zones().node("old", "100m", zoned("c")).pods("db", 1, small(json!({"nodeName": "old"})));
    assert_eq!(zones(&running.pods("web", 3, follower.clone()).plan(), "web"), "c3");

    let choosy = merged(follower.clone(), json!({"nodeSelector": {ZONE: "us-east-1b"}}));
    let plan = three_zones().pods("db", 1, small(json!({}))).pods("web", 3, choosy).plan();
    assert_eq!([zones(&plan, "db"), zones(&plan, "web")], ["b1", "b3"]);
    assert!(three_zones().pods("web", 1, follower).plan().reason().contains("its affinity asks for"));
}

#[test]
fn affinity_by_host_buys_the_partner_a_node_with_room() {
    let beside = |app| asking("1", "0", affinity("podAffinity", HOST, app, json!({})));
    let plan = three_zones().pods("db", 1, asking("1", "0", json!({}))).pods("web", 3, beside("db")).plan();
    assert_eq!((plan.nodes().as_str(), plan.refused()), ("1 p/m5.2xlarge", 0));
    let plan = three_zones().pods("web", 9, beside("web")).plan();
    assert_eq!((plan.nodes().as_str(), plan.refused()), ("1 p/m5.2xlarge", 2));
    let plan = three_zones().daemon("cache", small(json!({}))).pods("web", 1, beside("cache")).plan();
    assert_eq!(plan.nodes(), "1 p/m5.large");
}

#[test]
fn host_ports_clash_by_port_protocol_and_address() {
    let listening = |extra| json!({"containers": [{"name": "main", "ports": [merged(json!({"containerPort": 1, "hostPort": 80}), extra)]}]});
    for (first, second, nodes) in [
        (json!({}), json!({}), 2),
        (json!({}), json!({"protocol": "UDP"}), 1),
        (json!({"hostIP": "10.0.0.1"}), json!({"hostIP": "10.0.0.2"}), 1),
        (json!({"hostIP": "10.0.0.1"}), json!({"hostIP": "0.0.0.0"}), 2),
    ] {
        assert_eq!(
            three_zones().pods("a", 1, listening(first)).pods("b", 1, listening(second)).plan().0.purchases.len(),
            nodes
        );
    }
    let plan = three_zones().daemon("ingress", listening(json!({}))).pods("web", 1, listening(json!({}))).plan();
    assert!(plan.reason().contains("DaemonSet default/ingress"), "{}", plan.reason());
}

fn with_claim(name: &str) -> Value {
    small(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}))
}

fn with_volume(cluster: Cluster, name: &str, driver: &str) -> Cluster {
    let terms = json!([{"matchExpressions": [is_in("topology.ebs.csi.aws.com/zone", &["us-east-1b"])]}]);
    let volume = json!({"csi": {"driver": driver, "volumeHandle": name}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
    cluster.with(ContextKind::Volume, name, json!({"spec": volume})).with(
        ContextKind::VolumeClaim,
        name,
        json!({"spec": {"volumeName": name}}),
    )
}

#[test]
fn attachment_limits_hold_on_existing_and_on_planned_nodes() {
    for (driver, new_nodes) in [("ebs.csi.aws.com", 1), ("other.example.com", 2)] {
        let limits = json!({"spec": {"drivers": [{"name": driver, "nodeID": "old", "allocatable": {"count": 2}}]}});
        let mut cluster = three_zones().node("old", "8", zoned("b")).with(ContextKind::CsiNode, "old", limits);
        cluster =
            with_volume(cluster, "held", driver).pods("old", 1, merged(with_claim("held"), json!({"nodeName": "old"})));
        for name in ["v1", "v2", "v3", "v4"] {
            cluster = with_volume(cluster, name, driver).pods("db", 1, with_claim(name));
        }
        let plan = cluster.plan();
        assert_eq!(
            (plan.on_existing(), zones(&plan, "db").as_str(), plan.0.purchases.len()),
            (vec![("old", 1)], "b3", new_nodes)
        );
    }
}

#[test]
fn a_pod_whose_claim_cannot_be_served_is_told_why() {
    let cluster = three_zones().with(ContextKind::StorageClass, "eager", json!({"provisioner": "ebs.csi.aws.com"}));
    for (claim, words) in [
        (json!({"spec": {"storageClassName": "eager"}}), "does not wait for a pod"),
        (json!({"spec": {"storageClassName": "absent"}}), "StorageClass absent does not exist"),
        (json!({"spec": {"volumeName": "absent"}}), "PersistentVolume absent"),
        (json!({"spec": {"volumeName": "x"}, "status": {"phase": "Lost"}}), "has lost its volume"),
    ] {
        let plan =
            cluster.clone().with(ContextKind::VolumeClaim, "data", claim).pods("db", 1, with_claim("data")).plan();
        assert!(plan.reason().contains(words), "{}", plan.reason());
    }
    assert_eq!(
        cluster.pods("db", 1, with_claim("data")).plan().reason(),
        "its PersistentVolumeClaim data does not exist"
    );
}

fn pinned(zone: &str, extra: Value) -> Value {
    small(merged(json!({"nodeSelector": {ZONE: format!("us-east-1{zone}")}}), extra))
}

#[test]
fn a_pod_with_a_choice_of_zones_leaves_others_the_only_ones_that_they_have() {
    for zone in ["a", "b", "c"] {
        let cluster = three_zones().pods("free", 1, small(affinity("podAntiAffinity", ZONE, "fixed", json!({}))));
        assert_eq!(cluster.pods("fixed", 1, pinned(zone, json!({}))).plan().refused(), 0, "{zone}");
    }
    let follower = |zone| pinned(zone, affinity("podAffinity", ZONE, "free", json!({})));
    let plan =
        three_zones().pods("free", 2, small(json!({}))).pods("b", 1, follower("b")).pods("c", 1, follower("c")).plan();
    assert_eq!((zones(&plan, "free").as_str(), plan.refused()), ("b1 c1", 0));
}

#[test]
fn affinity_by_host_holds_along_a_chain() {
    let after = |app| asking("2", "0", affinity("podAffinity", HOST, app, json!({})));
    let cluster = three_zones().pods("c", 1, after("b")).pods("b", 1, after("a")).pods("a", 1, small(json!({})));
    let plan = cluster.plan();
    assert_eq!((plan.nodes().as_str(), plan.refused()), ("1 p/m5.2xlarge", 0));
}

#[test]
fn pods_that_share_an_unbound_claim_get_nodes_in_one_zone() {
    let class = json!({"provisioner": "ebs.csi.aws.com", "volumeBindingMode": "WaitForFirstConsumer"});
    let cluster = three_zones().with(ContextKind::StorageClass, "gp3", class);
    let cluster = cluster.with(ContextKind::VolumeClaim, "data", json!({"spec": {"storageClassName": "gp3"}}));
    let volumes = json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]});
    let plan =
        cluster.pods("web", 2, asking("5", "0", volumes.clone())).pods("job", 1, asking("6", "0", volumes)).plan();
    assert_eq!((zones(&plan, "web").as_str(), zones(&plan, "job").as_str()), ("a2", "a1"));
}

#[test]
fn a_pod_whose_volume_is_being_made_for_a_node_waits_for_that_node() {
    let class = json!({"provisioner": "ebs.csi.aws.com", "volumeBindingMode": "WaitForFirstConsumer"});
    let cluster = three_zones().node("first", "8", zoned("a")).node("second", "8", zoned("b"));
    for (node, seats) in [("second", vec![("second", 1)]), ("gone", vec![])] {
        let meta = json!({"annotations": {"volume.kubernetes.io/selected-node": node}});
        let claim = json!({"metadata": meta, "spec": {"storageClassName": "gp3"}});
        let cluster = cluster.clone().with(ContextKind::StorageClass, "gp3", class.clone());
        let plan = cluster.with(ContextKind::VolumeClaim, "data", claim).pods("db", 1, with_claim("data")).plan();
        assert_eq!((plan.on_existing(), plan.0.purchases.len()), (seats, 0));
    }
}

#[test]
fn of_two_workloads_whose_spreads_count_each_other_the_larger_holds_once_both_are_bound() {
    let watching = |app: &str, skew: u32| {
        let mut spec = spread(ZONE, json!({"maxSkew": skew}));
        spec["topologySpreadConstraints"][0]["labelSelector"] = json!({"matchLabels": {"app": app}});
        spec
    };
    let cluster = three_zones().pods("many", 7, asking("200m", "100Mi", watching("few", 1)));
    let plan = cluster.pods("few", 2, small(watching("many", 9))).plan();
    let (few, many) = (zones(&plan, "few"), zones(&plan, "many"));
    assert!(plan.refused() == 0 && few.ends_with('2') && !many.contains(&few[..1]), "few {few}, many {many}");
}

#[test]
fn a_pod_that_a_running_node_would_take_now_gets_no_second_promise() {
    let mut watching = spread(ZONE, json!({}));
    watching["topologySpreadConstraints"][0]["labelSelector"] = json!({"matchLabels": {"app": "lead"}});
    let cluster = three_zones().node("roomy", "8", zoned("a")).node("tiny", "10m", zoned("b"));
    let Cluster(snapshot) = cluster.pods("lead", 2, pinned("a", json!({}))).pods("watch", 1, small(watching));
    let pods = Vec::from_iter(snapshot.pending().values().cloned());
    let nominations = pods.iter().map(|pod| (pod.id.clone(), "taken".into())).collect();
    let homeless = |placement_context| Batch::new(&snapshot, &pods, &placement_context).classes.len();
    assert_eq!(homeless(PlacementContext::default()), 1);
    assert_eq!(homeless(PlacementContext { nominations, ..PlacementContext::default() }), 0);
}

#[test]
fn among_equal_weights_the_pool_that_is_cheaper_for_a_whole_spread_wins() {
    let pool = |kind| {
        let mut spec = in_zones(&["a", "b", "c"], json!({}));
        spec["template"]["spec"]["requirements"][0] = is_in(TYPE, &[kind]);
        spec
    };
    let cluster = Cluster::new().pool("big", &[], pool("c6i.4xlarge")).pool("small", &[], pool("c6i.large"));
    assert_eq!(cluster.pods("web", 12, asking("1", "0", spread(ZONE, json!({})))).plan().nodes(), "12 small/c6i.large");
}
