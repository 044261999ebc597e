//! Which nodes consolidation removes when the load changes, and what a run reports of that.

use serde_json::{Value, json};

use crate::building::{annotated, deployment, equals, fleet_pool, merged, with_base};
use crate::drains::times_of;
use crate::moves::{of_types, pool_of};
use crate::passing_run;

fn plain(name: &str, replicas: u32, cpu: &str) -> Value {
    deployment(name, replicas, cpu, &json!({}))
}

fn scale(minute: u32, name: &str, replicas: u32) -> Value {
    json!({"at": format!("{minute}m"), "scale": {"name": name, "replicas": replicas}})
}

fn waiting(pool: Value, consolidate_after: &str) -> Value {
    merged(pool, json!({"spec": {"disruption": {"consolidateAfter": consolidate_after}}}))
}

fn lasting(duration: &str, document: Value) -> Value {
    merged(document, json!({"duration": duration}))
}

#[test]
fn a_node_that_its_pods_have_just_left_goes_rather_than_a_busy_one() {
    let own = vec![
        waiting(pool_of(&["m5.2xlarge"]), "5m"),
        plain("busy", 21, "1"),
        plain("batch", 0, "6"),
        plain("straggler", 0, "200m"),
    ];
    let timeline = [scale(10, "batch", 1), scale(13, "straggler", 1), scale(20, "batch", 0)];
    let expect = json!([equals("instances", 3), equals("launches", 4), equals("evictions", 1)]);
    passing_run(&lasting("45m", with_base(own, timeline.to_vec(), expect)), 1);
}

/// A large node with one small pod, and a job of this size that runs for a minute in every ten.
fn with_recurring_job(cpu: &str, launches: u32) -> Value {
    let pool = waiting(pool_of(&["m5.large", "m5.4xlarge"]), "15m");
    let own = vec![pool, plain("large", 1, "12"), plain("small", 1, "500m"), plain("job", 0, cpu)];
    let runs = (1..6).flat_map(|run| [scale(run * 10, "job", 1), scale(run * 10 + 1, "job", 0)]);
    let timeline = Vec::from_iter([scale(4, "large", 0)].into_iter().chain(runs));
    lasting("1h", with_base(own, timeline, json!([equals("launches", launches), equals("instances", 1)])))
}

#[test]
fn a_small_recurring_job_does_not_keep_a_large_node() {
    let report = passing_run(&with_recurring_job("10m", 2), 1);
    assert!(report.summary.price_per_hour.dollars() < 0.2);
}

#[test]
fn a_large_recurring_job_keeps_its_node() {
    passing_run(&with_recurring_job("8", 1), 1);
}

/// Five nodes with two pods each of a spread by host, once the pods that they were bought for have gone.
fn with_host_spread(when_unsatisfiable: &str, taints_policy: &str, instances: u32) -> Value {
    let spread = json!({"topologySpreadConstraints": [{
        "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": when_unsatisfiable,
        "labelSelector": {"matchLabels": {"app": "spread"}}, "nodeTaintsPolicy": taints_policy,
    }]});
    let own = vec![fleet_pool(json!({})), plain("filler", 5, "1200m"), deployment("spread", 0, "250m", &spread)];
    let timeline = vec![scale(3, "spread", 10), scale(6, "filler", 0)];
    lasting("40m", with_base(own, timeline, json!([equals("instances", instances), equals("launches", 5)])))
}

#[test]
fn a_hard_spread_by_host_shrinks_onto_fewer_nodes() {
    passing_run(&with_host_spread("DoNotSchedule", "Honor", 2), 1);
}

/// The node that is being drained would be the spread's emptiest, and its pods would have nowhere to go.
#[test]
fn a_spread_that_counts_tainted_hosts_keeps_its_nodes() {
    assert_eq!(passing_run(&with_host_spread("DoNotSchedule", "Ignore", 5), 1).summary.evictions, 0);
}

#[test]
fn a_preferred_spread_by_host_keeps_its_nodes() {
    assert_eq!(passing_run(&with_host_spread("ScheduleAnyway", "Honor", 5), 1).summary.evictions, 0);
}

#[test]
fn fallback_nodes_return_to_spot_when_the_shortage_is_over() {
    let spot = fleet_pool(merged(of_types("spot", &["m5.large", "m6i.large", "c5.large"]), json!({"weight": 100})));
    let fallback = merged(pool_of(&["m5.large"]), json!({"metadata": {"name": "fallback"}}));
    let on_demand =
        |count: u32| json!({"measure": "instances", "where": {"capacityType": "on-demand"}, "equals": count});
    let timeline = json!([
        {"at": "0s", "fault": {"kind": "NoCapacity", "match": {"capacityType": "spot"}, "for": "10m"}},
        {"at": "9m", "expect": [on_demand(4)]},
    ]);
    let expect = json!([on_demand(0), equals("runningPods", 4)]);
    let document = lasting("90m", with_base(vec![spot, fallback, plain("app", 4, "1500m")], timeline, expect));
    (1..=3).for_each(|seed| _ = passing_run(&document, seed));
}

#[test]
fn a_scale_down_takes_the_pods_that_share_a_node_and_so_empties_none() {
    let pool = merged(pool_of(&["m5.large"]), json!({"spec": {"disruption": {"consolidationPolicy": "WhenEmpty"}}}));
    // The fourth pod is the youngest, and has a node to itself.
    let timeline = vec![scale(5, "app", 4), scale(10, "app", 3)];
    passing_run(&with_base(vec![pool, plain("app", 3, "500m")], timeline, json!([equals("instances", 2)])), 1);
}

#[test]
fn room_that_keeps_being_needed_stays_until_the_load_has_been_low_for_hours() {
    // Each node has one pod of `wave`, and three of `base`. The lows are too short for `consolidateAfter`, but for the last.
    let own = vec![waiting(pool_of(&["m5.large"]), "8m"), plain("wave", 4, "1"), plain("base", 0, "200m")];
    let waves = (1..6).flat_map(|wave| [scale(wave * 10, "wave", 0), scale(wave * 10 + 5, "wave", 4)]);
    let kept = json!({"at": "90m", "expect": [equals("evictions", 0), equals("instances", 4)]});
    let timeline = Vec::from_iter([scale(3, "base", 12)].into_iter().chain(waves).chain([scale(60, "wave", 0), kept]));
    passing_run(&lasting("8h", with_base(own, timeline, json!([equals("instances", 2)]))), 1);
}

#[test]
fn a_pool_that_grows_a_few_pods_at_a_time_buys_room_ahead() {
    let pool = waiting(pool_of(&["m5.large", "m5.xlarge", "m5.2xlarge", "m5.4xlarge"]), "Never");
    let steps = Vec::from_iter((1..=36).map(|step| scale(step * 5, "app", 120 + 3 * step)));
    // Each step would fill one m5.large.
    let expect = json!([{"measure": "launches", "since": "4m", "atMost": 18}, equals("runningPods", 228)]);
    passing_run(&lasting("190m", with_base(vec![pool, plain("app", 120, "500m")], steps, expect)), 1);
}

#[test]
fn a_fallback_node_returns_to_a_spot_pool_that_is_buying_room_ahead() {
    let sizes = ["m5.large", "m5.xlarge", "m5.2xlarge", "m5.4xlarge"];
    let spot = waiting(fleet_pool(merged(of_types("spot", &sizes), json!({"weight": 100}))), "Never");
    let fallback = merged(pool_of(&["m5.large"]), json!({"metadata": {"name": "fallback"}}));
    let app = |(name, replicas, zone): (&str, u32, &str)| {
        let containers = json!([{"name": "main", "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}}]);
        let spec = json!({"containers": containers, "nodeSelector": {"topology.kubernetes.io/zone": zone}});
        deployment(name, replicas, "500m", &spec)
    };
    let apps = [("app", 200, "us-east-1a"), ("late", 0, "us-east-1b")].map(app);
    let on_demand =
        |count: u32| json!({"measure": "instances", "where": {"capacityType": "on-demand"}, "equals": count});
    let shortage = json!({"kind": "NoCapacity", "match": {"capacityType": "spot", "zone": "us-east-1b"}, "for": "10m"});
    let mut timeline = Vec::from_iter((1..=10).map(|step| scale(step * 5, "app", 200 + 10 * step)));
    timeline.extend([
        json!({"at": "51m", "fault": shortage}),
        scale(52, "late", 2),
        json!({"at": "60m", "expect": [on_demand(1)]}),
    ]);
    let own = [spot, fallback].into_iter().chain(apps).collect();
    passing_run(&lasting("2h", with_base(own, timeline, json!([on_demand(0)]))), 1);
}

#[test]
fn a_pool_that_was_scaled_up_once_or_has_a_node_for_each_pod_buys_no_room_ahead() {
    let pool = || waiting(pool_of(&["m5.large", "m5.xlarge", "m5.2xlarge", "m5.4xlarge"]), "Never");
    let small = |count: u32| json!([{"measure": "launches", "since": "4m", "where": {"instanceType": "m5.large"}, "equals": count}]);
    passing_run(&with_base(vec![pool(), plain("app", 120, "1500m")], vec![scale(5, "app", 121)], small(1)), 1);
    let port = json!({"containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}], "resources": {"requests": {"cpu": "1"}}}]});
    let steps = Vec::from_iter((1..=20).map(|step| scale(step * 5, "app", 30 + step)));
    passing_run(&lasting("110m", with_base(vec![pool(), deployment("app", 30, "1", &port)], steps, small(20))), 1);
}

/// A busy node, and one whose last pod ends three minutes after a further pod of this size has come.
fn with_emptying_node(cpu: &str, instances: u32) -> Value {
    let pool = merged(pool_of(&["m5.2xlarge"]), json!({"spec": {"disruption": {"consolidationPolicy": "WhenEmpty"}}}));
    let zone = json!({"nodeSelector": {"topology.kubernetes.io/zone": "us-east-1a"}});
    let apps = [("busy", 1, "5500m"), ("batch", 0, "5"), ("straggler", 0, "500m"), ("next", 0, cpu)];
    let own = [pool].into_iter().chain(apps.map(|(name, replicas, cpu)| deployment(name, replicas, cpu, &zone)));
    let steps = [(3, "batch", 1), (6, "straggler", 1), (9, "batch", 0), (12, "next", 1), (15, "straggler", 0)];
    let no_wait = json!({"measure": "longestWaitSeconds", "since": "10m", "atMost": 2});
    let expect = json!([equals("instances", instances), equals("launches", 2), equals("evictions", 0), no_wait]);
    with_base(own.collect(), Vec::from(steps.map(|(minute, name, replicas)| scale(minute, name, replicas))), expect)
}

#[test]
fn new_pods_keep_off_a_node_that_is_emptying_unless_they_would_wait() {
    passing_run(&with_emptying_node("500m", 1), 1);
    passing_run(&with_emptying_node("5", 2), 1);
}

#[test]
fn a_move_whose_room_on_another_node_was_taken_is_planned_again_at_once() {
    let small = json!({"nodeSelector": {"node.kubernetes.io/instance-type": "m5.large"}});
    let own = vec![
        pool_of(&["m5.large", "m5.2xlarge"]),
        annotated(deployment("kept", 1, "300m", &small), "karpenter.sh/do-not-disrupt", "true"),
        deployment("plug", 1, "1500m", &small),
        plain("app", 0, "1500m"),
        plain("batch", 0, "4"),
    ];
    let mut timeline = vec![scale(3, "app", 2), scale(3, "batch", 1), scale(6, "plug", 0), scale(6, "batch", 0)];
    let moves = |timeline: &[Value]| {
        times_of(&passing_run(&with_base(own.clone(), timeline, json!([])), 1), "DisruptionLaunching")
    };
    let planned_at = moves(&timeline)[0];
    timeline.push(json!({"at": format!("{:.0}s", planned_at + 10.0), "scale": {"name": "plug", "replicas": 1}}));
    let times = moves(&timeline);
    // The first move's node takes 40 seconds to boot.
    assert!(times.len() == 2 && times[1] - times[0] < 75.0, "{times:?}");
}

#[test]
fn a_run_reports_its_evictions_for_each_pod() {
    let timeline = json!([{"at": "5m", "fault": {"kind": "NewImage"}}]);
    let document = with_base(vec![fleet_pool(json!({})), plain("app", 4, "1500m")], timeline, json!([]));
    let summary = passing_run(&document, 1).summary;
    assert_eq!((summary.mean_pods, summary.evictions, summary.evictions_per_pod), (4.0, 4, 1.0));
}

#[test]
fn a_recurring_gpu_job_does_not_keep_other_nodes_from_returning_to_spot() {
    let spot = fleet_pool(merged(of_types("spot", &["m5.large", "m6i.large", "c5.large"]), json!({"weight": 100})));
    let fallback = merged(pool_of(&["m5.large", "g5.xlarge"]), json!({"metadata": {"name": "fallback"}}));
    let gpu = json!({"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    let own = vec![spot, fallback, plain("app", 4, "1500m"), deployment("job", 0, "1", &gpu)];
    let shortage =
        json!({"at": "0s", "fault": {"kind": "NoCapacity", "match": {"capacityType": "spot"}, "for": "30m"}});
    let runs = (1..9).flat_map(|run| [scale(run * 6, "job", 1), scale(run * 6 + 3, "job", 0)]);
    let expect = json!([{"measure": "instances", "where": {"capacityType": "on-demand"}, "equals": 0}]);
    passing_run(&lasting("1h", with_base(own, Vec::from_iter([shortage].into_iter().chain(runs)), expect)), 1);
}
