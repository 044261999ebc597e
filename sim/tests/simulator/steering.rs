//! Holding new nodes until their pods are nominated.

use serde_json::{Value, json};

use crate::building::{equals, manifests, merged, with_base};
use crate::passing_run;

fn jigsaw(timeline: Value, expect: Value) -> Value {
    merged(with_base(manifests("jigsaw"), timeline, expect), json!({"duration": "8m"}))
}

fn as_planned() -> Value {
    json!([equals("launches", 20), equals("runningPods", 60)])
}

#[test]
fn an_exact_packing_holds_only_if_its_pods_are_steered() {
    for seed in 1..=3 {
        passing_run(&jigsaw(json!([]), as_planned()), seed);
        passing_run(&merged(jigsaw(json!([]), as_planned()), json!({"replicas": 3})), seed);
    }
    let stranded = json!([{"measure": "launches", "atLeast": 21}, equals("runningPods", 60)]);
    passing_run(&merged(jigsaw(json!([]), stranded), json!({"settings": {"claim": {"longestHold": "0s"}}})), 1);
}

#[test]
fn no_crash_during_a_hold_leaves_a_node_closed() {
    for (seed, at) in (33_000..46_000).step_by(700).enumerate() {
        let timeline = json!([{"at": format!("{at}ms"), "crash": {"for": "3s"}}]);
        let expected = json!([equals("runningPods", 60), {"measure": "longestWaitSeconds", "atMost": 120}]);
        passing_run(&jigsaw(timeline, expected), seed as u64);
    }
}

#[test]
fn a_claim_opens_its_node_when_the_usher_does_not() {
    let timeline = json!([
        {"at": "0s", "fault": {"kind": "NeverJoins", "match": {"zone": "us-east-1a"}}},
        {"at": "100s", "expect": [equals("runningPods", 0)]},
        {"at": "150s", "expect": [{"measure": "runningPods", "atLeast": 20}]},
    ]);
    // The usher then waits for the nodes that never come.
    passing_run(&merged(jigsaw(timeline, json!([])), json!({"settings": {"usher": {"gatherFor": "1h"}}})), 1);
}
