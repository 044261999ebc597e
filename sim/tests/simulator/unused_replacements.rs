//! Replacements that come up and cannot take the pods of their move.

use serde_json::{Value, json};

use crate::building::{conditions, deployment, equals, merged, with_base};
use crate::moves::pool_of;
use crate::passing_run;

const TYPES: [&str; 2] = ["c5.2xlarge", "c6i.2xlarge"];

/// Five fill a node, and only four fit one with a fifth less memory.
pub fn tight(replicas: u32) -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "1500m", "memory": "2560Mi"}}});
    deployment("app", replicas, "1500m", &json!({"containers": [container]}))
}

pub fn smaller() -> Value {
    json!({"at": "10m", "fault": {"kind": "SmallerNode", "percent": 20}})
}

pub fn new_image() -> Value {
    json!({"at": "10m", "fault": {"kind": "NewImage"}})
}

fn warnings(why: &str, count: u32) -> Value {
    let filter = json!({"type": "Warning", "reason": "DisruptionFailed", "contains": why});
    json!({"measure": "events", "where": filter, "equals": count})
}

fn launches_at_most(count: u32) -> Value {
    json!({"measure": "launches", "atMost": count})
}

fn run(duration: &str, own: Vec<Value>, timeline: Value, expect: Value) {
    let limits = json!({"duration": duration, "instanceTypes": ["c5.*", "c6i.*"]});
    passing_run(&merged(with_base(own, timeline, expect), limits), 1);
}

#[test]
fn a_roll_to_nodes_with_less_room_ends_after_one_unused_replacement() {
    let daemon = json!({"at": "10m", "fault": {"kind": "UnknownDaemon", "percent": 20}});
    for (fault, why) in [(smaller(), "it is smaller than"), (daemon, "static pods take")] {
        // Of three replacements none goes unused, since together they hold the pods of two nodes.
        for (pods, unused, launches) in [(5, 1, 4), (15, 0, 9)] {
            let expect = json!([
                conditions("Drifted", "AMIDrift", 0),
                equals("runningPods", pods),
                warnings(why, unused),
                launches_at_most(launches),
            ]);
            run("30m", vec![pool_of(&TYPES), tight(pods)], json!([fault, new_image()]), expect);
        }
    }
}

#[test]
fn a_roll_to_smaller_nodes_ends_across_a_restart() {
    for at in ["10m30s", "11m", "11m30s", "12m", "13m"] {
        let timeline = json!([smaller(), new_image(), {"at": at, "crash": {"for": "10s"}}]);
        let expect = json!([conditions("Drifted", "AMIDrift", 0), equals("runningPods", 15), launches_at_most(12)]);
        run("35m", vec![pool_of(&TYPES), tight(15)], timeline, expect);
    }
}

#[test]
fn nodes_that_expire_are_replaced_in_time_by_smaller_ones_of_the_same_image() {
    let pool = merged(pool_of(&TYPES), json!({"spec": {"template": {"spec": {"expireAfter": "1h"}}}}));
    let lead = json!({"fleetwright.io/config": "disruption: {expiryLead: 10m}"});
    let pool = merged(pool, json!({"metadata": {"annotations": lead}}));
    let never_waited = json!({"measure": "longestWaitSeconds", "since": "10m", "atMost": 5});
    let expect = json!([equals("runningPods", 15), never_waited, launches_at_most(10)]);
    run("65m", vec![pool, tight(15)], json!([smaller()]), expect);
}

#[test]
fn a_node_is_given_up_after_three_unused_replacements_until_its_class_changes() {
    let timeline = json!([
        {"at": "10m", "fault": {"kind": "UnknownTaint", "for": "4h"}},
        new_image(),
        // A change to another workload is no reason to try again.
        {"at": "2h", "scale": {"name": "job", "replicas": 1}},
        {"at": "4h", "expect": [equals("launches", 5), warnings("example.com/unknown", 3), conditions("Retained", "Halted", 1)]},
        {"at": "4h11m", "fault": {"kind": "NewImage"}},
    ]);
    let expect = json!([equals("launches", 7), conditions("Drifted", "AMIDrift", 0), equals("runningPods", 6)]);
    let job =
        deployment("job", 0, "7", &json!({"tolerations": [{"key": "example.com/unknown", "operator": "Exists"}]}));
    run("4h30m", vec![pool_of(&TYPES), tight(5), job], timeline, expect);
}

#[test]
fn consolidation_stops_buying_a_node_that_is_too_small() {
    let own = vec![pool_of(&["c5.2xlarge", "c5.4xlarge"]), tight(5), deployment("job", 1, "7", &json!({}))];
    let timeline = json!([smaller(), {"at": "11m", "scale": {"name": "job", "replicas": 0}}]);
    run("6h", own, timeline, json!([equals("runningPods", 5), launches_at_most(5)]));
}
