//! Static pools, overlays and buffers.

use serde_json::{Value, json};

use crate::building::{budget, conditions, deployment, equals, fleet_pool, merged, with_base};
use crate::classes::{asking, nodes};
use crate::moves::{app, pool_of};
use crate::passing_run;

fn run(gate: &str, own: Vec<Value>, timeline: Value, expect: Value) {
    passing_run(&merged(with_base(own, timeline, expect), json!({"settings": {"features": {gate: true}}})), 1);
}

fn fixed(replicas: u32) -> Value {
    fleet_pool(json!({"replicas": replicas}))
}

fn overlay(name: &str, kind: &str, spec: Value) -> Value {
    let requirements = json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": [kind]}]);
    let spec = merged(json!({"requirements": requirements}), spec);
    json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name}, "spec": spec})
}

fn buffer(spec: Value) -> Value {
    let spec = merged(json!({"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "app"}}), spec);
    json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": {"name": "spare"}, "spec": spec})
}

#[test]
fn a_static_pool_has_its_replicas_whatever_the_pods_and_sheds_empty_nodes_first() {
    let timeline = json!([
        {"at": "3m", "expect": [equals("instances", 3), equals("pendingPods", 1)]},
        {"at": "3m", "apply": [fixed(6)]},
        {"at": "8m", "expect": [equals("instances", 6), equals("runningPods", 4)]},
        {"at": "8m", "fault": {"kind": "Terminate", "count": 1, "announced": true}},
        {"at": "12m", "expect": [equals("instances", 6)]},
        {"at": "12m", "apply": [fixed(4)]},
    ]);
    let expect =
        json!([equals("instances", 4), equals("launches", 7), {"measure": "evictions", "since": "12m", "equals": 0}]);
    run("staticCapacity", vec![fixed(3), app(4)], timeline, expect);
}

#[test]
fn a_static_pool_rolls_with_replacements_first_and_not_at_all_to_a_bad_image() {
    let new_image = json!({"at": "3m", "fault": {"kind": "NewImage"}});
    let rolled = json!([equals("launches", 10), equals("instances", 5), {"measure": "longestWaitSeconds", "since": "3m", "atMost": 2}]);
    run("staticCapacity", vec![fixed(5), app(5)], json!([new_image]), rolled);
    let timeline = json!([{"at": "3m", "fault": {"kind": "NeverJoins"}}, new_image]);
    run("staticCapacity", vec![fixed(5), app(5)], timeline, json!([equals("evictions", 0), equals("nodes", 5)]));
}

#[test]
fn a_static_pool_keeps_its_replacements_while_a_disruption_budget_is_spent() {
    let pool = merged(fixed(6), json!({"spec": {"disruption": {"budgets": [{"nodes": "3"}]}}}));
    let timeline = json!([{"at": "3m", "fault": {"kind": "NewImage"}}]);
    let expect = json!([equals("launches", 12), equals("instances", 6), conditions("Drifted", "AMIDrift", 0)]);
    run("staticCapacity", vec![pool, app(6), budget("app", 1)], timeline, expect);
}

#[test]
fn a_static_pool_says_why_it_lacks_replicas() {
    let pool = merged(fixed(3), json!({"spec": {"limits": {"nodes": 2}}}));
    let told = json!({"measure": "events", "where": {"reason": "ReplicasLacking"}, "atLeast": 1});
    run("staticCapacity", vec![pool], json!([]), json!([equals("launches", 2), told]));
}

#[test]
fn overlays_are_judged_by_the_pools_that_there_are() {
    let needing = |name: &str, key: &str, value: &str| {
        let requirements = json!([{"key": key, "operator": "In", "values": [value]}]);
        let dear = overlay(name, "c5.large", json!({"price": "9"}));
        let both = [dear["spec"]["requirements"][0].clone(), requirements[0].clone()];
        merged(dear, json!({"spec": {"requirements": both}}))
    };
    let mut pool = pool_of(&["m5.large", "c5.large"]);
    let teams = json!({"key": "team", "operator": "In", "values": ["a", "b"]});
    pool["spec"]["template"]["spec"]["requirements"].as_array_mut().unwrap().push(teams);
    let own = vec![pool, app(1), needing("one", "team", "a"), needing("two", "karpenter.sh/nodepool", "absent")];
    let expect = json!([
        nodes("node.kubernetes.io/instance-type=c5.large", 1),
        conditions("ValidationSucceeded", "Conflict", 0)
    ]);
    run("nodeOverlay", own, json!([]), expect);
}

#[test]
fn a_closed_gate_leaves_a_static_pool_not_ready_and_overlays_and_buffers_unread() {
    run(
        "nodeOverlay",
        vec![fixed(2)],
        json!([]),
        json!([equals("launches", 0), conditions("ValidationSucceeded", "UnsupportedField", 1)]),
    );
    let own = vec![
        pool_of(&["m5.large", "c5.large"]),
        app(1),
        overlay("dear", "c5.large", json!({"price": "9"})),
        buffer(json!({"replicas": 3})),
    ];
    run(
        "staticCapacity",
        own,
        json!([]),
        json!([equals("launches", 1), nodes("node.kubernetes.io/instance-type=c5.large", 1)]),
    );
}

#[test]
fn an_overlays_price_decides_what_ec2_launches_and_what_is_consolidated() {
    let own = vec![
        pool_of(&["m5.large", "c5.large"]),
        app(2),
        overlay("discount", "m5.large", json!({"priceAdjustment": "-15%"})),
    ];
    let timeline = json!([
        {"at": "3m", "expect": [nodes("node.kubernetes.io/instance-type=m5.large", 2)]},
        {"at": "3m", "apply": [overlay("heavier", "m5.large", json!({"price": "1", "weight": 5})), overlay("a-rival", "m5.large", json!({"price": "0"}))]},
    ]);
    let expect = json!([
        nodes("node.kubernetes.io/instance-type=c5.large", 2),
        conditions("ValidationSucceeded", "Conflict", 1),
        equals("launches", 4)
    ]);
    run("nodeOverlay", own, timeline, expect);
}

#[test]
fn an_overlays_resource_gets_pods_the_nodes_that_have_it() {
    let own = vec![pool_of(&["m5.large", "c5.large"]), asking("example.com/fuse", 5)];
    let timeline = json!([
        {"at": "2m", "expect": [equals("launches", 0)]},
        {"at": "2m", "apply": [overlay("fuse", "m5.large", json!({"capacity": {"example.com/fuse": "2"}}))]},
    ]);
    // No simulated node ever reports it.
    let expect = json!([
        nodes("node.kubernetes.io/instance-type=m5.large", 3),
        conditions("Initialized", "ResourceNotRegistered", 3)
    ]);
    let document = merged(
        with_base(own, timeline, expect),
        json!({"duration": "5m", "settings": {"features": {"nodeOverlay": true}}}),
    );
    passing_run(&document, 1);
}

#[test]
fn a_buffer_keeps_room_that_new_pods_take_at_once_and_that_is_then_made_again() {
    let own = vec![fleet_pool(json!({})), app(2), buffer(json!({"replicas": 2, "percentage": 50}))];
    let timeline = json!([
        {"at": "8m", "expect": [equals("launches", 4), equals("instances", 4), conditions("Provisioning", "FitsExistingCapacity", 1)]},
        {"at": "8m", "scale": {"name": "app", "replicas": 4}},
        {"at": "12m", "expect": [equals("instances", 6), {"measure": "longestWaitSeconds", "since": "8m", "atMost": 1}]},
        {"at": "12m", "crash": {"for": "10s"}},
        {"at": "16m", "expect": [equals("launches", 6), equals("instances", 6)]},
        {"at": "16m", "apply": [buffer(json!({"replicas": 0}))]},
    ]);
    run(
        "capacityBuffer",
        own,
        timeline,
        json!([equals("instances", 4), equals("evictions", 0), conditions("Provisioning", "BufferEmpty", 1)]),
    );
}

#[test]
fn a_buffer_outlasts_a_roll_and_says_when_its_workload_is_missing() {
    let own = vec![
        fleet_pool(json!({})),
        deployment("other", 1, "1500m", &json!({})),
        buffer(json!({"limits": {"cpu": "3"}})),
    ];
    let timeline = json!([
        {"at": "2m", "expect": [conditions("ReadyForProvisioning", "ScalableRefNotFound", 1)]},
        {"at": "2m", "apply": [app(0)]},
        {"at": "5m", "fault": {"kind": "NewImage"}},
    ]);
    run(
        "capacityBuffer",
        own,
        timeline,
        json!([equals("instances", 3), equals("launches", 6), conditions("Drifted", "AMIDrift", 0)]),
    );
}

#[test]
fn no_node_is_removed_whose_pods_would_be_bound_to_a_buffers_room() {
    // Beside the buffer's pod and the large one, each node has room for one small pod. Both would go to the buffer's.
    let own = vec![pool_of(&["m5.large"]), deployment("small", 2, "400m", &json!({}))];
    let timeline = json!([
        {"at": "2m", "apply": [deployment("app", 1, "1", &json!({}))]},
        {"at": "4m", "apply": [buffer(json!({"replicas": 1}))]},
    ]);
    run("capacityBuffer", own, timeline, json!([equals("launches", 3), equals("evictions", 0)]));
}

#[test]
fn a_buffers_pods_neither_draw_nor_repel_real_ones() {
    let zone = "topology.kubernetes.io/zone";
    let term = json!([{"topologyKey": zone, "labelSelector": {"matchLabels": {"app": "app"}}}]);
    // Pods that avoid the buffer's take every zone, which leaves it none.
    for (field, replicas, instances) in [("podAffinity", 1, 9), ("podAntiAffinity", 0, 5)] {
        let rule = json!({"affinity": {field: {"requiredDuringSchedulingIgnoredDuringExecution": term}}});
        let spread = json!({"topologySpreadConstraints": [{
            "maxSkew": 1, "topologyKey": zone, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": term[0]["labelSelector"],
        }]});
        let own =
            vec![fleet_pool(json!({})), deployment("app", replicas, "1500m", &spread), buffer(json!({"replicas": 3}))];
        let timeline = json!([{"at": "3m", "apply": [deployment("other", 5, "1500m", &rule)]}]);
        run(
            "capacityBuffer",
            own,
            timeline,
            json!([equals("runningPods", 5 + replicas), equals("instances", instances)]),
        );
    }
}

#[test]
fn a_buffer_that_can_get_no_node_says_why() {
    let own = vec![fleet_pool(json!({})), deployment("app", 0, "99", &json!({})), buffer(json!({"replicas": 1}))];
    let told =
        json!({"measure": "conditions", "where": {"type": "Provisioning", "contains": "needs 99 CPUs"}, "equals": 1});
    run("capacityBuffer", own, json!([]), json!([told]));
}

#[test]
fn under_a_flat_price_the_smallest_type_that_will_do_is_launched() {
    for spec in [json!({"price": "0.1"}), json!({"priceAdjustment": "-100%"})] {
        let all = merged(overlay("flat", "", spec), json!({"spec": {"requirements": []}}));
        let own = vec![pool_of(&["m5.large", "m5.12xlarge"]), app(1), all];
        run("nodeOverlay", own, json!([]), json!([nodes("node.kubernetes.io/instance-type=m5.large", 1)]));
    }
}
