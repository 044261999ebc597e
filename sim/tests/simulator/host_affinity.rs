//! Pods that must share a host with others.

use serde_json::{Value, json};

use crate::building::{conditions, deployment, equals, merged, with_base};
use crate::moves::pool_of;
use crate::passing_run;

pub fn beside(app: &str) -> Value {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

/// Pairs of workloads of unlike sizes. kube-scheduler takes pods by name here, so in every other pair it tries the
/// follower first, and drops its nomination.
fn pairs(count: usize, replicas: u32) -> Vec<Value> {
    let cpu = |at: usize| format!("{}m", 100 + 150 * (at % 6));
    let pair = |at: usize| {
        let partner = format!("p{at}-m");
        let follower = format!("p{at}-{}", ["z", "a"][at % 2]);
        [
            deployment(&partner, replicas, &cpu(2 * at), &json!({})),
            deployment(&follower, replicas, &cpu(2 * at + 1), &beside(&partner)),
        ]
    };
    (0..count).flat_map(pair).collect()
}

fn scenario(workloads: Vec<Value>, timeline: Value, expect: Value) -> Value {
    let own = [vec![pool_of(&["c5.xlarge", "m5.xlarge"])], workloads].concat();
    merged(with_base(own, timeline, expect), json!({"instanceTypes": ["c5.*", "m5.*"]}))
}

#[test]
fn every_pod_runs_beside_a_partner_and_is_left_there() {
    for (count, replicas) in [(3, 2), (12, 2), (4, 9)] {
        let all = equals("runningPods", 2 * count as u32 * replicas);
        let timeline = json!([{"at": "2m", "expect": [all]}]);
        let calm = json!({"measure": "evictions", "since": "15m", "equals": 0});
        for seed in 1..=3 {
            passing_run(&scenario(pairs(count, replicas), timeline.clone(), json!([all, calm])), seed);
        }
    }
}

#[test]
fn a_restart_while_the_nodes_boot_strands_no_follower() {
    // The partners are all of one class, which is all that a claim records of them.
    let pair = |at: u32| {
        let partner = format!("partner{at}");
        let follower = deployment(&format!("then{at}"), 2, &format!("{}m", 1500 - 150 * at), &beside(&partner));
        [deployment(&partner, 2, "300m", &json!({})), follower]
    };
    let timeline = json!([{"at": "15s", "crash": {"for": "5s"}}]);
    passing_run(&scenario((0..8).flat_map(pair).collect(), timeline, json!([equals("runningPods", 32)])), 1);
}

#[test]
fn a_roll_keeps_followers_with_their_partners() {
    let timeline = json!([{"at": "3m", "fault": {"kind": "NewImage"}}]);
    let expect = json!([equals("runningPods", 24), conditions("Drifted", "AMIDrift", 0)]);
    passing_run(&merged(scenario(pairs(6, 2), timeline, expect), json!({"duration": "45m"})), 1);
}

#[test]
fn a_partner_that_comes_late_is_bought_room_for_the_pods_that_waited() {
    let workloads = vec![deployment("db", 0, "2", &json!({})), deployment("web", 3, "1500m", &beside("db"))];
    let own = [vec![pool_of(&["c5.xlarge", "c5.2xlarge"])], workloads].concat();
    let timeline = json!([{"at": "2m3s", "scale": {"name": "db", "replicas": 1}}]);
    let document = with_base(own, timeline, json!([equals("runningPods", 4), equals("launches", 1)]));
    passing_run(&merged(document, json!({"settings": {"provisioner": {"maxBlockedInBatch": 1}}})), 1);
}

#[test]
fn a_pod_whose_partner_runs_on_a_full_node_is_told_so() {
    let workloads = vec![deployment("db", 1, "3", &json!({})), deployment("web", 0, "2", &beside("db"))];
    let timeline = json!([{"at": "3m", "scale": {"name": "web", "replicas": 1}}]);
    let filter = json!({"reason": "FailedScheduling", "contains": "a new node would have no such pod"});
    let told = json!({"measure": "events", "where": filter, "atLeast": 1});
    passing_run(&scenario(workloads, timeline, json!([equals("launches", 1), equals("pendingPods", 1), told])), 1);
}
