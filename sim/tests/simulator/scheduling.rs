//! What the scheduler must keep to over time.

use serde_json::json;

use crate::building::{deployment, manifests, with_base};
use crate::{example, passing_run};

#[test]
fn spot_nodes_that_arrive_one_at_a_time_are_spread_too() {
    for pause in [1_200, 20_000] {
        let mut own = manifests("spot-diversity");
        own[1]["spec"]["replicas"] = json!(0);
        own[0]["spec"]["disruption"] = json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s"});
        let steps = (1..=50)
            .map(|count| json!({"at": format!("{}ms", count * pause), "scale": {"name": "web", "replicas": count}}));
        let mut expect =
            vec![json!({"measure": "mostOfOneType", "atMost": 13}), json!({"measure": "launches", "equals": 50})];
        expect.extend(
            ["a", "b", "c"].map(
                |zone| json!({"measure": "instances", "where": {"zone": format!("us-east-1{zone}")}, "atLeast": 15}),
            ),
        );
        passing_run(&with_base(own, Vec::from_iter(steps), json!(expect)), pause);
    }
}

#[test]
fn the_loss_of_the_most_used_type_takes_at_most_13_of_50_nodes_and_the_type_is_then_avoided() {
    let mut document = example("spot-diversity");
    let launches = passing_run(&document, 1)
        .timeline
        .into_iter()
        .filter(|entry| entry.what == "InstanceLaunched" && entry.at < 180.0);
    let types = Vec::from_iter(launches.map(|entry| entry.detail.split(' ').next().unwrap().to_owned()));
    let most_used = types.iter().max_by_key(|kind| types.iter().filter(|other| other == kind).count()).unwrap();
    document["timeline"][1]["fault"]["match"]["instanceType"] = json!(most_used);
    let avoided = json!({"measure": "launches", "since": "3m", "where": {"instanceType": most_used}, "equals": 0});
    document["timeline"].as_array_mut().unwrap().push(json!({"at": "17m55s", "expect": [avoided]}));
    passing_run(&document, 1);
}

#[test]
fn a_first_choice_without_capacity_gives_way_within_the_claim() {
    let fault = json!([{"at": "0s", "fault": {"kind": "NoCapacity", "match": {"instanceType": "m5.large"}}}]);
    let expect = json!([{"measure": "runningPods", "equals": 50}, {"measure": "mostOfOneType", "atMost": 13}, {"measure": "longestWaitSeconds", "atMost": 55}]);
    passing_run(&with_base(manifests("spot-diversity"), fault, expect), 1);
}

#[test]
fn a_pool_that_cannot_be_diverse_serves_its_pods_and_says_so() {
    let scale = json!([{"at": "0s", "scale": {"name": "web", "replicas": 6}}]);
    let told = json!({"type": "SpotDiversified", "status": "False", "contains": "c7g.large 100%"});
    let expect =
        json!([{"measure": "runningPods", "equals": 6}, {"measure": "conditions", "where": told, "equals": 1}]);
    passing_run(&with_base(manifests("zone-fallback"), scale, expect), 1);
}

#[test]
fn hopeless_pods_delay_no_other_and_are_served_once_a_pool_suits_them() {
    let hopeless = deployment("odd", 1500, "1m", &json!({"nodeSelector": {"team": "odd"}}));
    let mut pool = manifests("web").remove(0);
    json_patch::merge(
        &mut pool,
        &json!({"metadata": {"name": "odd"}, "spec": {"limits": null, "template": {"metadata": {"labels": {"team": "odd"}}}}}),
    );
    let timeline = json!([
        {"at": "20s", "scale": {"name": "odd", "replicas": 1600}},
        {"at": "20s", "apply": manifests("workers")},
        {"at": "2m", "expect": [
            {"measure": "secondsToLaunch", "since": "20s", "atMost": 2.5},
            {"measure": "events", "where": {"reason": "FailedScheduling", "contains": "team in [odd]"}, "atLeast": 1600},
        ]},
        {"at": "2m", "apply": [pool]},
        {"at": "3m30s", "expect": [{"measure": "pendingPods", "equals": 0}]},
    ]);
    let mut document = with_base(vec![manifests("web").remove(0), hopeless], timeline, json!([]));
    (document["duration"], document["watchReplayPercent"]) = (json!("4m"), json!(0));
    passing_run(&document, 1);
}

#[test]
fn the_clusters_limit_holds_over_all_pools() {
    let expect = json!([{"measure": "launches", "equals": 3}, {"measure": "events", "where": {"contains": "the cluster's limits"}, "atLeast": 1}]);
    let mut document = with_base([manifests("workers"), manifests("zone-fallback")].concat(), json!([]), expect);
    document["settings"] = json!({"provisioner": {"limits": {"nodes": 3}}});
    (1..=3).for_each(|seed| _ = passing_run(&document, seed));
}

#[test]
fn a_spread_is_kept_when_a_zone_has_no_capacity_or_the_controller_restarts() {
    let spread = json!({"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "api"}}});
    let own =
        vec![manifests("web").remove(0), deployment("api", 12, "1", &json!({"topologySpreadConstraints": [spread]}))];
    for (step, zones) in [
        (json!({"at": "20s", "crash": {}}), 3),
        (json!({"at": "0s", "fault": {"kind": "NoCapacity", "match": {"zone": "us-east-1c"}}}), 2),
    ] {
        let expect = json!([{"measure": "runningPods", "equals": 12}, {"measure": "launches", "atLeast": zones, "atMost": 8}, {"measure": "longestWaitSeconds", "atMost": 60}]);
        passing_run(&with_base(own.clone(), json!([step]), expect), 1);
    }
}

#[test]
fn a_taint_put_on_a_node_that_has_served_does_not_close_its_pool() {
    let pod = |name: &str| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": manifests("snug")[1]["spec"]});
    let first = passing_run(&with_base(manifests("snug"), json!([]), json!([])), 1);
    let instance = &first.timeline.iter().find(|entry| entry.what == "InstanceLaunched").unwrap().subject;
    let spec = json!({"providerID": null, "taints": [{"key": "maintenance", "effect": "NoSchedule"}]});
    let mut node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("{instance}.ec2.internal")}, "spec": spec});
    let launch = first.timeline.iter().find(|entry| entry.what == "Launched").unwrap();
    node["spec"]["providerID"] = json!(format!("aws:///{}/{instance}", launch.detail.rsplit(' ').next().unwrap()));
    let timeline = json!([
        {"at": "2m", "apply": [node]},
        {"at": "2m", "delete": {"kind": "Pod", "name": "cache"}},
        {"at": "2m1s", "apply": [pod("again")]},
    ]);
    let expect = json!([{"measure": "launches", "equals": 2}, {"measure": "longestWaitSeconds", "atMost": 50}]);
    passing_run(&with_base(manifests("snug"), timeline, expect), 1);
}

#[test]
fn a_type_that_was_too_small_once_is_tried_again() {
    let mut own = manifests("snug");
    own[0]["spec"]["template"]["spec"]["requirements"][1] =
        json!({"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large"]});
    let fault = json!([{"at": "0s", "fault": {"kind": "SmallerNode", "percent": 10, "for": "20s"}}]);
    let mut document =
        with_base(own, fault, json!([{"measure": "runningPods", "equals": 1}, {"measure": "launches", "equals": 2}]));
    document["duration"] = json!("1h");
    passing_run(&document, 1);
}

#[test]
fn a_deleted_pool_launches_nothing_more() {
    for seed in 1..=8 {
        let timeline = json!([{"at": "20s", "delete": {"kind": "NodePool", "name": "primary"}}]);
        let expect = json!([{"measure": "launches", "since": "20s", "where": {"nodePool": "primary"}, "equals": 0}, {"measure": "instances", "equals": 2}]);
        passing_run(&with_base(manifests("zone-fallback"), timeline, expect), seed);
    }
}

#[test]
fn another_providers_claim_is_left_alone() {
    let class = json!({"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"});
    let claim = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "theirs"}, "spec": {"nodeClassRef": class, "requirements": []}});
    let expect = json!([{"measure": "claims", "equals": 1}, {"measure": "conditions", "where": {"kind": "NodeClaim"}, "equals": 0}]);
    passing_run(&with_base(vec![claim], json!([]), expect), 1);
}
