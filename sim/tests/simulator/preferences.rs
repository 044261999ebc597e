//! Pods that prefer to be apart, or to be somewhere.

use serde_json::{Value, json};

use crate::building::{deployment, equals, merged, with_base};
use crate::moves::pool_of;
use crate::passing_run;

const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";

fn spread(app: &str, key: &str, when: &str) -> Value {
    let selector = json!({"matchLabels": {"app": app}});
    json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": selector}]})
}

fn apart(app: &str, key: &str) -> Value {
    let term =
        json!({"weight": 100, "podAffinityTerm": {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}});
    json!({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn pool() -> Value {
    pool_of(&["m5.large", "m5.xlarge", "m5.2xlarge", "m5.4xlarge"])
}

fn one_in_each_zone() -> Value {
    let zones = ["us-east-1a", "us-east-1b", "us-east-1c"];
    Value::from_iter(zones.map(|zone| json!({"measure": "instances", "where": {"zone": zone}, "equals": 1})))
}

#[test]
fn consolidation_does_not_bring_together_replicas_that_prefer_to_be_apart() {
    let soft = |key| spread("web", key, "ScheduleAnyway");
    for wish in [
        soft(ZONE),
        soft(HOST),
        apart("web", ZONE),
        apart("web", HOST),
        merged(soft(ZONE), apart("web", HOST)),
        json!({}),
    ] {
        let fill = deployment("fill", 3, "1", &spread("fill", ZONE, "DoNotSchedule"));
        let timeline = json!([
            {"at": "2m", "scale": {"name": "web", "replicas": 3}},
            {"at": "4m", "expect": one_in_each_zone()},
            {"at": "5m", "scale": {"name": "fill", "replicas": 0}},
        ]);
        let expect = json!([equals("instances", if wish == json!({}) { 1 } else { 3 }), equals("runningPods", 3)]);
        passing_run(&with_base(vec![pool(), fill, deployment("web", 0, "400m", &wish)], timeline, expect), 1);
    }
}

#[test]
fn replicas_that_prefer_a_spread_over_zones_get_it_and_keep_it_through_a_roll() {
    for wish in [spread("web", ZONE, "ScheduleAnyway"), apart("web", ZONE)] {
        let timeline =
            json!([{"at": "9m", "expect": one_in_each_zone()}, {"at": "10m", "fault": {"kind": "NewImage"}}]);
        let report =
            passing_run(&with_base(vec![pool(), deployment("web", 3, "500m", &wish)], timeline, one_in_each_zone()), 1);
        assert_eq!(report.summary.launches, 6);
    }
}

#[test]
fn a_preferred_capacity_type_is_bought_whatever_it_adds_and_is_kept() {
    let mut pool = pool();
    pool["spec"]["template"]["spec"]["requirements"][1]["values"] = json!(["spot", "on-demand"]);
    let on_demand = json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]});
    let term = json!({"weight": 1, "preference": {"matchExpressions": [on_demand]}});
    let wish = json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let expect =
        json!([equals("launches", 1), {"measure": "instances", "where": {"capacityType": "on-demand"}, "equals": 1}]);
    passing_run(&with_base(vec![pool, deployment("web", 1, "1", &wish)], json!([]), expect), 1);
}

#[test]
fn sixty_small_pods_that_prefer_a_node_each_do_not_get_one_each() {
    let expect = json!([{"measure": "launches", "atMost": 4}, equals("runningPods", 60)]);
    passing_run(&with_base(vec![pool(), deployment("web", 60, "50m", &apart("web", HOST))], json!([]), expect), 1);
}

#[test]
fn a_spread_over_the_pods_of_several_workloads_is_kept() {
    let shard = |name: &str| {
        let label = json!({"spec": {"template": {"metadata": {"labels": {"tier": "cache"}}}}});
        let mut wish = spread(name, ZONE, "ScheduleAnyway");
        wish["topologySpreadConstraints"][0]["labelSelector"] = json!({"matchLabels": {"tier": "cache"}});
        merged(deployment(name, 1, "400m", &wish), label)
    };
    passing_run(&with_base(vec![pool(), shard("a"), shard("b"), shard("c")], json!([]), one_in_each_zone()), 1);
}
