//! Which nodes consolidation removes when the load changes, and what a run reports of that.

use serde_json::{Value, json};

use crate::building::{deployment, equals, fleet_pool, merged, with_base};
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
fn a_run_reports_its_evictions_for_each_pod() {
    let timeline = json!([{"at": "5m", "fault": {"kind": "NewImage"}}]);
    let document = with_base(vec![fleet_pool(json!({})), plain("app", 4, "1500m")], timeline, json!([]));
    let summary = passing_run(&document, 1).summary;
    assert_eq!((summary.mean_pods, summary.evictions, summary.evictions_per_pod), (4.0, 4, 1.0));
}
