//! Several replicas, and Karpenter's hold on the leader Lease.

use serde_json::{Value, json};

use crate::building::{budget, deployment, equals, fleet_pool, merged, with_base};
use crate::{example, passing_run};

fn on_three(document: Value) -> Value {
    let mut document = merged(document, json!({"replicas": 3}));
    let expected = document["expect"].take();
    document["expect"] = expected.as_array().into_iter().flatten().cloned().chain([equals("overlaps", 0)]).collect();
    document
}

fn app(replicas: u32) -> Value {
    deployment("app", replicas, "1500m", &json!({}))
}

#[test]
#[ignore = "slow: a run for each moment and mishap"]
fn no_mishap_at_any_moment_of_a_burst_loses_or_repeats_a_launch() {
    let mishaps = [("stop", 2), ("crash", 17), ("cutOff", 17)];
    let cases = mishaps.into_iter().flat_map(|mishap| ["leader", "follower"].map(|which| (mishap, which)));
    for (case, ((mishap, within), which)) in cases.enumerate() {
        for (seed, at) in (20_900 + 13 * case..21_900).step_by(170).enumerate() {
            let lasts = ["12s", "40s", "2m"][seed % 3];
            let timeline = [
                json!({"at": "20s", "apply": [app(12)]}),
                json!({"at": format!("{at}ms"), mishap: {"replica": which, "for": lasts}}),
            ];
            let handover = json!({"measure": "longestHandoverSeconds", "atMost": within});
            let expected = json!([equals("launches", 12), equals("claims", 12), equals("runningPods", 12), handover]);
            let document = with_base(vec![fleet_pool(json!({}))], timeline, expected);
            passing_run(&on_three(merged(document, json!({"duration": "5m"}))), (100 * case + seed) as u64);
        }
    }
}

#[test]
fn a_replica_that_returns_does_not_act_on_what_it_saw_before() {
    // When it is cut off it has seen pods that wait, and by its return they are gone and it is the only one left.
    let timeline = json!([
        {"at": "20s", "apply": [app(6)]},
        {"at": "20500ms", "cutOff": {"replica": "follower", "for": "4m"}},
        {"at": "2m", "scale": {"name": "app", "replicas": 0}},
        {"at": "4m", "crash": {"replica": "leader", "for": "1h"}},
        {"at": "8m", "scale": {"name": "app", "replicas": 1}},
    ]);
    let expected = json!([equals("launches", 7), equals("runningPods", 1), equals("instances", 1)]);
    let document = with_base(vec![fleet_pool(json!({}))], timeline, expected);
    for seed in 1..=4 {
        passing_run(&merged(document.clone(), json!({"replicas": 2, "duration": "12m"})), seed);
    }
}

#[test]
fn a_follower_whose_watches_lag_takes_no_node_or_pool_for_gone() {
    let timeline = json!([
        {"at": "20s", "apply": [fleet_pool(json!({})), app(24)]},
        {"at": "62s", "stop": {"replica": "follower", "for": "2s"}},
        {"at": "66s", "stop": {"replica": "leader", "for": "2s"}},
        {"at": "70s", "stop": {"replica": "leader", "for": "2s"}},
    ]);
    let document = with_base(Vec::new(), timeline, json!([equals("launches", 24), equals("runningPods", 24)]));
    for seed in 1..=4 {
        passing_run(&on_three(merged(document.clone(), json!({"watchDelay": "4s", "duration": "6m"}))), seed);
    }
}

#[test]
fn failures_and_blocked_drains_reach_the_leader_from_any_replica() {
    for name in ["no-capacity", "launch-error", "quota", "full-subnet", "never-joins", "blocked-expiry", "reservation"]
    {
        passing_run(&on_three(example(name)), 1);
    }
}

#[test]
fn a_pod_that_a_followers_drain_will_force_out_gets_its_node_first() {
    let pool = fleet_pool(json!({"template": {"spec": {"terminationGracePeriod": "10m"}}}));
    let timeline = json!([
        {"at": "3m", "delete": {"kind": "NodeClaim", "name": "*"}},
        {"at": "9m", "expect": [equals("launches", 6)]},
        {"at": "12m", "expect": [equals("launches", 12), equals("evictions", 0)]},
    ]);
    let mut document = with_base(vec![pool, app(6), budget("app", 0)], timeline, json!([]));
    document["duration"] = json!("15m");
    passing_run(&on_three(document), 1);
}

#[test]
fn replicas_that_stop_together_leave_no_lease_to_wait_for() {
    let timeline = json!([{"at": "20s", "stop": {"for": "1s"}}]);
    // The new ones must list the cluster and the instance types first.
    let document = with_base(Vec::new(), timeline, json!([{"measure": "longestHandoverSeconds", "atMost": 8}]));
    for seed in 1..=12 {
        passing_run(&on_three(merged(document.clone(), json!({"duration": "45s"}))), seed);
    }
}

fn karpenters_lease(holder: &str) -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "karpenter-leader-election", "namespace": "kube-system"},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": 3600},
    })
}

#[test]
fn no_replica_acts_while_karpenter_holds_the_lease() {
    let timeline = json!([
        {"at": "2m", "expect": [equals("claims", 0), equals("events", 0)]},
        {"at": "2m", "apply": [karpenters_lease("")]},
        {"at": "4m", "expect": [equals("runningPods", 12)]},
        {"at": "4m", "apply": [karpenters_lease("karpenter-2")]},
        {"at": "4m2s", "delete": {"kind": "NodeClaim", "name": "*"}},
        {"at": "6m", "expect": [equals("evictions", 0), equals("taintedNodes", 0), equals("launches", 12)]},
        {"at": "6m", "apply": [karpenters_lease("")]},
    ]);
    let manifests = vec![karpenters_lease("karpenter-1"), fleet_pool(json!({})), app(12)];
    let document = with_base(manifests, timeline, json!([equals("launches", 24), equals("instances", 12)]));
    passing_run(&on_three(merged(document, json!({"duration": "10m"}))), 1);
}

#[test]
fn a_claim_of_a_former_leader_is_not_launched() {
    let claim = |name: &str, term: &str| {
        let mut spec = fleet_pool(json!({}))["spec"]["template"]["spec"].take();
        spec["resources"] = json!({"requests": {"cpu": "1"}});
        let metadata = json!({
            "name": name, "labels": {"karpenter.sh/nodepool": "fleet"}, "annotations": {"fleetwright.io/leader-term": term},
        });
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec})
    };
    let timeline = json!([
        {"at": "1m", "crash": {"replica": "leader", "for": "10s"}},
        {"at": "3m", "apply": [claim("late", "0"), claim("present", "1")]},
    ]);
    let document =
        with_base(vec![fleet_pool(json!({}))], timeline, json!([equals("launches", 1), equals("claims", 1)]));
    passing_run(&on_three(merged(document, json!({"duration": "3m20s"}))), 1);
}

#[test]
fn claims_that_were_planned_as_an_outage_began_are_not_made_for_pods_that_have_gone() {
    let timeline = json!([
        {"at": "20s", "apply": [app(4)]},
        {"at": "20600ms", "cutOff": {"for": "2m"}},
        {"at": "1m", "scale": {"name": "app", "replicas": 0}},
    ]);
    let document = with_base(vec![fleet_pool(json!({}))], timeline, json!([equals("launches", 0)]));
    passing_run(&merged(document, json!({"replicas": 1, "duration": "6m"})), 1);
}
