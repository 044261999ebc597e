//! Replacements that fail, or whose room is taken by others.

use serde_json::{Value, json};

use crate::building::{budget, conditions, deployment, equals, fleet_pool, merged, with_base};
use crate::moves::{app, of_types, pool_of};
use crate::passing_run;

fn run(duration: &str, own: Vec<Value>, timeline: Value, expect: Value) {
    passing_run(&merged(with_base(own, timeline, expect), json!({"duration": duration})), 1);
}

fn fault(at: &str, fault: Value) -> Value {
    json!({"at": at, "fault": fault})
}

fn new_image() -> Value {
    fault("5m", json!({"kind": "NewImage"}))
}

fn scale(at: &str, name: &str, replicas: u32) -> Value {
    json!({"at": at, "scale": {"name": name, "replicas": replicas}})
}

fn running(app: &str, count: u32) -> Value {
    json!({"measure": "runningPods", "where": {"app": app}, "equals": count})
}

fn labelled(labels: Value) -> Value {
    json!({"spec": {"template": {"metadata": {"labels": labels}}}})
}

#[test]
fn an_image_that_never_joins_takes_no_node_whatever_its_pods_are() {
    let pool = fleet_pool(json!({"template": {"spec": {"terminationGracePeriod": "10m"}}}));
    let pinned = json!({"spec": {"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}});
    let bare = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": app(1)["spec"]["template"]["spec"]});
    for (workload, pods) in [(vec![merged(app(4), pinned)], 4), (vec![app(4), budget("app", 0)], 4), (vec![bare], 1)] {
        let timeline = json!([fault("5m", json!({"kind": "NeverJoins"})), new_image()]);
        let expect = json!([equals("runningPods", pods), equals("nodes", pods), equals("taintedNodes", 0)]);
        run("1h", [vec![pool.clone()], workload].concat(), timeline, expect);
    }
}

#[test]
fn a_pool_at_its_limit_does_not_roll_into_the_hands_of_waiting_pods() {
    let own = vec![fleet_pool(json!({"limits": {"cpu": 10}})), app(8)];
    let full = json!({"at": "29m", "expect": [equals("launches", 5), conditions("Retained", "NoPlace", 5)]});
    let timeline = json!([new_image(), full, scale("30m", "app", 5)]);
    run("1h", own, timeline, json!([equals("instances", 5), conditions("Drifted", "AMIDrift", 0)]));
}

#[test]
fn no_pod_is_evicted_to_room_that_a_newcomer_has_taken() {
    for (types, cpu, pods, limit, newcomers, at) in
        [("m5.large", "1500m", 6, 12, 2, "5m20s"), ("m5.2xlarge", "300m", 50, 16, 1, "5m50s")]
    {
        let budgets = json!([{"nodes": if newcomers == 1 { "1" } else { "3" }}]);
        let pool =
            merged(pool_of(&[types]), json!({"spec": {"limits": {"cpu": limit}, "disruption": {"budgets": budgets}}}));
        let own = vec![pool, deployment("app", pods, cpu, &json!({})), deployment("new", 0, cpu, &json!({}))];
        run("40m", own, json!([new_image(), scale(at, "new", newcomers)]), json!([running("app", pods)]));
    }
}

#[test]
fn a_pool_whose_replacements_never_join_holds_up_no_other() {
    let other =
        merged(merged(pool_of(&["c5.large"]), labelled(json!({"team": "b"}))), json!({"metadata": {"name": "other"}}));
    let own = vec![
        fleet_pool(json!({"weight": 10})),
        other,
        app(6),
        deployment("bound", 2, "1500m", &json!({"nodeSelector": {"team": "b"}})),
    ];
    let timeline =
        json!([fault("5m", json!({"kind": "NeverJoins", "match": {"instanceType": "c5.large"}})), new_image()]);
    let rolled = json!({"measure": "launches", "where": {"nodePool": "fleet"}, "since": "5m", "equals": 6});
    run("19m", own, timeline, json!([rolled, equals("evictions", 6), equals("runningPods", 8)]));
}

#[test]
fn nodes_that_cannot_be_replaced_keep_none_waiting_behind_them() {
    let pool = |version| {
        merged(fleet_pool(json!({"disruption": {"budgets": [{"nodes": "1"}]}})), labelled(json!({"v": version})))
    };
    let own = vec![pool("1"), deployment("stuck", 24, "1500m", &json!({"nodeSelector": {"v": "1"}})), app(0)];
    let timeline = json!([scale("2m", "app", 3), {"at": "5m", "apply": [pool("2")]}]);
    run("30m", own, timeline, json!([equals("evictions", 3), conditions("Drifted", "NodePoolDrifted", 24)]));
}

#[test]
fn consolidation_goes_on_once_launches_work_again() {
    let broken = fault("3m", json!({"kind": "LaunchError", "code": "InternalError", "for": "40m"}));
    let own = vec![pool_of(&["m5.large", "m5.2xlarge"]), app(5)];
    run("1h", own, json!([broken, scale("4m", "app", 1)]), json!([equals("pricePerHour", 0.096)]));
}

#[test]
fn a_pod_that_was_blocked_for_long_gets_a_node_before_it_is_evicted() {
    let pool = fleet_pool(json!({"template": {"spec": {"terminationGracePeriod": "2h"}}}));
    let blocked = json!({"at": "19m", "expect": [equals("instances", 1), conditions("Drained", "Blocked", 1)]});
    let timeline = json!([new_image(), blocked, {"at": "20m", "apply": [budget("app", 1)]}]);
    let expect = json!([equals("evictions", 1), {"measure": "longestWaitSeconds", "since": "5m", "atMost": 2}]);
    run("25m", vec![pool, app(1), budget("app", 0)], timeline, expect);
}

/// The pods of the interrupted zone are pending while the roll is planned, so their zone looks the emptiest of the spread.
#[test]
fn a_roll_buys_no_spare_nodes_in_a_zone_whose_pods_are_on_their_way() {
    let types = ["m5", "m6i", "c5", "c6i"].map(|family| ["large", "xlarge"].map(|size| format!("{family}.{size}")));
    let types = Vec::from_iter(types.as_flattened().iter().map(String::as_str));
    let pool = fleet_pool(merged(of_types("spot", &types), json!({"disruption": {"budgets": [{"nodes": "30%"}]}})));
    let spread = |name: &str, replicas: u32, cpu: &str| {
        let rule = json!({
            "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": name}},
        });
        deployment(name, replicas, cpu, &json!({"topologySpreadConstraints": [rule]}))
    };
    for replicas in [18, 30] {
        let timeline = json!([
            scale("5m", "web", replicas),
            fault("5m20s", json!({"kind": "NewImage"})),
            fault("7m", json!({"kind": "SpotInterruption", "match": {"zone": "us-east-1c"}})),
        ]);
        let went_unused =
            json!({"measure": "events", "where": {"contains": "only daemons run on the node"}, "equals": 0});
        let expect = json!([went_unused, running("web", replicas), conditions("Drifted", "AMIDrift", 0)]);
        run("25m", vec![pool.clone(), spread("web", 9, "500m"), spread("api", 6, "1")], timeline, expect);
    }
}
