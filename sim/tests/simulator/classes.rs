//! What an EC2NodeClass can ask for, and how AWS answers.

use serde_json::{Value, json};

use crate::building::{conditions, deployment, equals, events, fleet_pool, manifests, merged, with_base};
use crate::moves::{app, pool_of};
use crate::passing_run;

fn class(spec: Value) -> Value {
    merged(manifests("base").remove(0), json!({"spec": spec}))
}

fn alias(alias: &str) -> Value {
    class(json!({"amiSelectorTerms": [{"alias": alias}]}))
}

fn tagged(value: &str) -> Value {
    json!([{"tags": {"karpenter.sh/discovery": value}}])
}

pub fn nodes(label: &str, count: u32) -> Value {
    json!({"measure": "nodes", "where": {"label": label}, "equals": count})
}

pub fn asking(resource: &str, replicas: u32) -> Value {
    deployment(
        "app",
        replicas,
        "1",
        &json!({"containers": [{"name": "main", "resources": {"limits": {resource: "1"}}}]}),
    )
}

fn run(duration: &str, own: Vec<Value>, timeline: Value, expect: Value) {
    passing_run(&merged(with_base(own, timeline, expect), json!({"duration": duration})), 1);
}

fn with_reservation(name: &str, types: &[&str]) -> Vec<Value> {
    let mut pool = pool_of(types);
    pool["spec"]["template"]["spec"]["requirements"][1]["values"] = json!(["reserved", "on-demand"]);
    vec![class(json!({"capacityReservationSelectorTerms": tagged(name)})), pool]
}

#[test]
fn each_family_boots_on_each_kind_of_hardware() {
    let al2 = class(
        json!({"amiFamily": "AL2", "amiSelectorTerms": [{"name": "amazon-eks-gpu-node-*"}, {"name": "amazon-eks-arm64-node-*"}]}),
    );
    let linux = [alias("al2023@v20260101"), alias("bottlerocket@latest"), alias("bottlerocket@v1.50.0"), al2];
    let hardware = [
        ("m6g.large", "cpu"),
        ("g5.xlarge", "nvidia.com/gpu"),
        ("inf2.xlarge", "aws.amazon.com/neuron"),
        ("c5n.18xlarge", "vpc.amazonaws.com/efa"),
        ("m5.large", "vpc.amazonaws.com/pod-eni"),
    ];
    let on_linux =
        linux.iter().flat_map(|class| hardware.map(|(kind, resource)| (class.clone(), kind, resource, "linux")));
    for (class, kind, resource, os) in
        on_linux.chain([(alias("windows2022@latest"), "m5.large", "vpc.amazonaws.com/PrivateIPv4Address", "windows")])
    {
        let expect = json!([
            equals("runningPods", 1),
            equals("launches", 1),
            nodes(&format!("kubernetes.io/os={os}"), 1),
            conditions("Initialized", "Initialized", 1)
        ]);
        run("2m", vec![class, pool_of(&[kind]), asking(resource, 1)], json!([]), expect);
    }
}

#[test]
fn a_class_that_cannot_work_says_why() {
    for (spec, kind, reason) in [
        (json!({"userData": "x".repeat(16_300)}), "ValidationSucceeded", "InvalidUserData"),
        (
            json!({"amiSelectorTerms": [{"alias": "bottlerocket@latest"}], "userData": "a = "}),
            "ValidationSucceeded",
            "InvalidUserData",
        ),
        (json!({"amiSelectorTerms": [{"alias": "al2@latest"}]}), "AMIsReady", "NotFound"),
        (json!({"placementGroupSelector": {"name": "absent"}}), "PlacementGroupReady", "NotFound"),
    ] {
        run(
            "2m",
            vec![class(spec), fleet_pool(json!({})), app(1)],
            json!([]),
            json!([conditions(kind, reason, 1), equals("claims", 0)]),
        );
    }
}

#[test]
fn a_pool_may_name_its_classs_api_version_as_the_group() {
    let pool = fleet_pool(json!({"template": {"spec": {"nodeClassRef": {"group": "karpenter.k8s.aws/v1"}}}}));
    run("2m", vec![pool, app(1)], json!([]), json!([equals("runningPods", 1)]));
}

#[test]
fn a_refusal_stands_until_aws_takes_it_back() {
    let refused = conditions("ValidationSucceeded", "RunInstancesAuthCheckFailed", 1);
    let timeline = json!([
        {"at": "0s", "fault": {"kind": "Denied", "action": "RunInstances", "for": "6m"}},
        {"at": "2m", "fault": {"kind": "Throttle", "action": "CreateFleet", "for": "3m"}},
        {"at": "4m", "expect": [refused, equals("claims", 0)]},
    ]);
    run("10m", vec![fleet_pool(json!({})), app(1)], timeline, json!([equals("runningPods", 1)]));
}

#[test]
fn the_kubelets_settings_and_the_instance_store_decide_what_fits() {
    let disk = json!({"containers": [{"name": "main", "resources": {"requests": {"ephemeral-storage": "30Gi"}}}]});
    for (spec, pod, launches) in [
        (json!({"kubelet": {"systemReserved": {"cpu": "1"}}}), deployment("app", 4, "400m", &json!({})), 4),
        (json!({"kubelet": {"podsPerCore": 3}}), deployment("app", 4, "10m", &json!({})), 2),
        (json!({"instanceStorePolicy": "RAID0"}), deployment("app", 4, "10m", &disk), 2),
    ] {
        run(
            "3m",
            vec![class(spec), pool_of(&["m5d.large"]), pod],
            json!([]),
            json!([equals("runningPods", 4), equals("launches", launches)]),
        );
    }
}

#[test]
fn a_capacity_block_is_drained_before_ec2_takes_it_back() {
    let own = [with_reservation("sandbox-block", &["p4d.24xlarge"]), vec![asking("nvidia.com/gpu", 1)]].concat();
    let in_block = nodes("karpenter.k8s.aws/capacity-reservation-type=capacity-block", 1);
    let timeline = json!([{"at": "79m", "expect": [in_block, equals("launches", 1)]}]);
    run(
        "85m",
        own,
        timeline,
        json!([nodes("karpenter.sh/capacity-type=on-demand", 1), equals("instances", 1), equals("evictions", 1)]),
    );
}

#[test]
fn a_reservation_that_its_owner_takes_back_is_left_in_time() {
    let own = [with_reservation("sandbox-interruptible", &["c5.large"]), vec![app(2)]].concat();
    let timeline = json!([{"at": "3m", "expect": [nodes("karpenter.sh/capacity-type=reserved", 2)]}, {"at": "3m", "fault": {"kind": "ReservationEnds"}}]);
    run("4m55s", own, timeline, json!([nodes("karpenter.sh/capacity-type=on-demand", 2), equals("runningPods", 2)]));
}

#[test]
fn on_demand_nodes_move_into_a_reservation() {
    let timeline = json!([{"at": "3m", "apply": with_reservation("sandbox", &["m5.large"])}]);
    run(
        "15m",
        vec![fleet_pool(json!({})), app(4)],
        timeline,
        json!([nodes("karpenter.sh/capacity-type=reserved", 3), equals("instances", 4)]),
    );
}

#[test]
fn each_kind_of_placement_group_is_filled_as_far_as_it_goes() {
    let partitions =
        [1, 2, 3].map(|number| nodes(&format!("karpenter.k8s.aws/placement-group-partition={number}"), 2)).to_vec();
    for (strategy, pods, expect) in [("partition", 6, partitions), ("spread", 21, vec![]), ("cluster", 4, vec![])] {
        let class = class(json!({"placementGroupSelector": {"name": format!("sandbox-{strategy}")}}));
        let all = [
            nodes("karpenter.k8s.aws/placement-group-id", pods),
            equals("runningPods", pods),
            equals("launches", pods),
        ];
        run("5m", vec![class, fleet_pool(json!({})), app(pods)], json!([]), json!([expect, all.to_vec()].concat()));
    }
}

#[test]
fn a_burst_is_shared_among_small_subnets_and_a_fleet_may_be_filled_in_part() {
    let own = vec![class(json!({"subnetSelectorTerms": tagged("sandbox-small")})), fleet_pool(json!({})), app(20)];
    let calm = json!({"at": "2m", "expect": [equals("runningPods", 20), {"measure": "events", "where": {"type": "Warning"}, "equals": 0}]});
    let timeline = json!([calm, {"at": "2m", "scale": {"name": "app", "replicas": 30}}]);
    run("4m", own, timeline, json!([equals("runningPods", 22), equals("launches", 22), equals("claims", 22)]));
}

#[test]
fn templates_are_shared_and_what_is_no_longer_used_is_deleted() {
    let timeline = json!([
        {"at": "3m", "expect": [equals("launchTemplates", 1), equals("instanceProfiles", 1)]},
        {"at": "3m", "apply": [class(json!({"role": "sandbox-node-2"}))]},
        {"at": "3m20s", "expect": [equals("instanceProfiles", 2)]},
    ]);
    run(
        "25m",
        vec![fleet_pool(json!({})), app(10)],
        timeline,
        json!([equals("launchTemplates", 0), equals("instanceProfiles", 1), equals("launches", 20)]),
    );
}

#[test]
#[ignore = "slow: a thousand nodes"]
fn a_thousand_nodes_are_launched_within_the_token_buckets() {
    // Each team's nodes need a template and a fleet of their own, which is more calls than a bucket holds.
    let mut pool = fleet_pool(json!({}));
    pool["spec"]["template"]["spec"]["requirements"]
        .as_array_mut()
        .unwrap()
        .push(json!({"key": "team", "operator": "Exists"}));
    let teams = (0..200)
        .map(|at| deployment(&format!("team{at}"), 5, "1500m", &json!({"nodeSelector": {"team": at.to_string()}})));
    let own = Vec::from_iter([manifests("base").remove(0), pool].into_iter().chain(teams));
    let warnings = json!({"measure": "events", "where": {"type": "Warning"}, "equals": 0});
    let expect = json!([equals("launches", 1000), equals("runningPods", 1000), equals("throttledCalls", 0), warnings]);
    passing_run(&json!({"duration": "4m", "manifests": own, "expect": expect}), 1);
}

#[test]
fn a_claim_that_waits_for_more_than_half_a_minute_has_an_event() {
    let waits = |lasts: &str, expectation: Value| {
        let fault = json!({"kind": "LaunchError", "code": "InvalidLaunchTemplateName.NotFoundException", "for": lasts});
        let expect = json!([expectation, equals("runningPods", 1)]);
        let document = with_base(vec![fleet_pool(json!({})), app(1)], json!([{"at": "0s", "fault": fault}]), expect);
        passing_run(&merged(document, json!({"settings": {"claim": {"launchTimeout": "5m"}}})), 1);
    };
    waits("10s", json!({"measure": "events", "where": {"reason": "Waiting"}, "equals": 0}));
    waits("2m", events("NodeClaim", "Waiting"));
}
