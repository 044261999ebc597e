//! Requests, selectors, taints, daemons, weights, limits and existing nodes.

use fleetwright_engine::resources::Resource;
use serde_json::{Value, json};

use crate::cluster::{Cluster, HOST, TYPE, ZONE, asking, is_in};

fn small() -> Value {
    asking("100m", "100Mi", json!({}))
}

fn requiring(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

#[test]
fn pods_of_opposite_shapes_share_the_type_between_them() {
    let cluster = Cluster::new().pool("p", &["c5.xlarge", "m5.xlarge", "r5.xlarge"], json!({}));
    let cluster =
        cluster.pods("cpu", 10, asking("3", "1Gi", json!({}))).pods("memory", 10, asking("500m", "12Gi", json!({})));
    assert_eq!(cluster.plan().nodes(), "10 p/m5.xlarge");
}

#[test]
fn two_small_gpu_nodes_beat_one_large() {
    let spec = json!({"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    let cluster = Cluster::new().pool("p", &["m5.large", "g5.xlarge", "g5.12xlarge"], json!({})).pods("train", 2, spec);
    assert_eq!(cluster.plan().nodes(), "2 p/g5.xlarge");
}

#[test]
fn a_daemon_counts_only_where_it_will_run() {
    let plan = |daemon: Value, pool: Value| {
        let cluster =
            Cluster::new().pool("p", &["m5.large", "m5.xlarge"], pool).daemon("agent", asking("1", "0", daemon));
        cluster.pods("web", 1, asking("1500m", "0", json!({"tolerations": [{"operator": "Exists"}]}))).plan().nodes()
    };
    let tainted = json!({"template": {"spec": {"taints": [{"key": "team", "effect": "NoExecute"}]}}});
    assert_eq!(plan(json!({}), json!({})), "1 p/m5.xlarge");
    assert_eq!(plan(json!({"nodeSelector": {TYPE: "m5.xlarge"}}), json!({})), "1 p/m5.large");
    assert_eq!(plan(json!({"nodeSelector": {"team": "other"}}), json!({})), "1 p/m5.large");
    assert_eq!(plan(json!({}), tainted.clone()), "1 p/m5.large");
    assert_eq!(plan(json!({"tolerations": [{"operator": "Exists"}]}), tainted), "1 p/m5.xlarge");
    let either =
        json!([{"matchExpressions": [is_in("team", &["other"])]}, {"matchExpressions": [is_in(TYPE, &["m5.large"])]}]);
    assert_eq!(plan(requiring(either), json!({})), "1 p/m5.xlarge");
}

#[test]
fn weight_decides_before_price_and_price_before_name() {
    let plan = |weight: i32| {
        let cluster = Cluster::new().pool("a", &["m5.xlarge"], json!({"weight": weight}));
        cluster.pool("b", &["m5.large"], json!({"weight": 5})).pods("web", 1, small()).plan().nodes()
    };
    assert_eq!([plan(6), plan(5)], ["1 a/m5.xlarge", "1 b/m5.large"]);
}

#[test]
fn what_a_limit_leaves_over_goes_to_the_next_pool() {
    let cluster = Cluster::new().pool("first", &["m5.large"], json!({"weight": 9, "limits": {"cpu": 5}}));
    let cluster = cluster.pods("web", 5, asking("1500m", "0", json!({})));
    let alone = cluster.plan();
    assert_eq!((alone.nodes().as_str(), alone.refused()), ("2 first/m5.large", 3));
    assert!(alone.reason().contains("limits of pool first"), "{}", alone.reason());
    assert_eq!(cluster.pool("second", &["m5.large"], json!({})).plan().nodes(), "2 first/m5.large, 3 second/m5.large");
}

#[test]
fn no_alternative_type_can_break_a_limit() {
    let cluster = Cluster::new().pool("p", &[], json!({"limits": {"cpu": 9, "memory": "20Gi"}}));
    let plan = cluster.pods("web", 40, asking("1", "1Gi", json!({}))).plan();
    let largest = |resource: Resource| {
        let size = |name: &str| {
            let kind = crate::cluster::MARKET.instance_type(name).unwrap();
            if resource == Resource::Cpu { kind.vcpus } else { kind.memory_mib * 37 / 40 - 64 }
        };
        let nodes = plan.0.purchases.iter();
        nodes.map(|purchase| purchase.node.instance_types.iter().map(|name| size(name)).max().unwrap()).sum::<u32>()
    };
    assert!((1..=9).contains(&largest(Resource::Cpu)) && largest(Resource::Memory) <= 20 * 1024, "{}", plan.nodes());
    assert_eq!(plan.refused(), 33);
}

#[test]
fn existing_room_is_used_first_where_the_pod_accepts_it() {
    let cluster = Cluster::new()
        .pool("p", &["m5.large"], json!({}))
        .node("free", "3", json!({}))
        .node("tainted", "8", json!({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}))
        .node("cordoned", "8", json!({"spec": {"unschedulable": true}}))
        .pods("old", 1, asking("1", "0", json!({"nodeName": "free"})));
    let plan = cluster.pods("web", 3, asking("1", "0", json!({}))).plan();
    assert_eq!((plan.on_existing(), plan.nodes().as_str()), (vec![("free", 2)], "1 p/m5.large"));
}

#[test]
fn pods_that_want_other_zones_or_label_values_get_other_nodes() {
    let pool =
        json!({"template": {"spec": {"requirements": [is_in(TYPE, &["m5.large"]), is_in("team", &["red", "blue"])]}}});
    for (key, values) in [(ZONE, ["us-east-1a", "us-east-1b"]), ("team", ["blue", "red"])] {
        let mut cluster = Cluster::new().pool("p", &[], pool.clone()).pods("any", 2, small());
        for value in values {
            cluster = cluster.pods(value, 1, asking("100m", "0", json!({"nodeSelector": {key: value}})));
        }
        let purchases = cluster.plan().0.purchases;
        assert_eq!(purchases.len(), 2);
        for value in values {
            let node =
                &purchases.iter().find(|node| node.pods.iter().any(|pod| pod.labels.is("app", value))).unwrap().node;
            assert!(node.labels.is(key, value) || node.zones == [value.into()].into(), "{value}");
        }
    }
}

#[test]
fn anti_affinity_by_host_holds_in_both_directions() {
    let avoiding = |app: &str| {
        let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}});
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
    };
    let cluster = Cluster::new().pool("p", &["m5.large"], json!({}));
    assert_eq!(cluster.clone().pods("web", 3, asking("1m", "0", avoiding("web"))).plan().nodes(), "3 p/m5.large");
    let mut tenant = asking("1m", "0", avoiding("web"));
    tenant["nodeName"] = json!("old");
    let plan = cluster
        .node("old", "8", json!({}))
        .pods("db", 1, tenant)
        .pods("web", 3, small())
        .pods("api", 1, small())
        .plan();
    assert_eq!((plan.on_existing(), plan.nodes().as_str()), (vec![("old", 1)], "1 p/m5.large"));
}

#[test]
fn a_pod_that_fits_nowhere_is_told_the_cause() {
    let taint = json!({"template": {"spec": {"taints": [{"key": "team", "value": "a", "effect": "NoSchedule"}]}}});
    let claims = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
    for (pool, pod, words) in [
        (json!({}), asking("900", "0", json!({})), "needs 900 CPUs; the largest type in pool p has 1.93 CPUs"),
        (taint, small(), "does not tolerate the taint team=a:NoSchedule of pool p"),
        (
            json!({}),
            asking("1", "0", json!({"nodeSelector": {ZONE: "mars-1a"}})),
            "mars-1a], which pool p cannot launch",
        ),
        (json!({}), asking("1", "0", claims), "dynamic resource allocation"),
        (json!({"replicas": 0}), small(), "pool p is static"),
    ] {
        let plan = Cluster::new().pool("p", &["m5.large"], pool).pods("web", 1, pod).plan();
        assert!(plan.nodes().is_empty() && plan.reason().contains(words), "{}", plan.reason());
    }
}
