//! Small cases of faults that random scenarios have shown, and of the steps that those are made of.

use serde_json::{Value, json};

use crate::building::{budget, conditions, deployment, equals, fleet_pool, manifests, merged, with_base};
use crate::passing_run;

#[test]
fn a_pod_hears_its_refusal_though_the_api_server_fails_at_that_time() {
    let timeline = json!([
        {"at": "1m", "flakyApi": {"percent": 100, "for": "3m"}},
        {"at": "1m", "apply": [deployment("huge", 8, "9000", &json!({}))]},
    ]);
    let told = json!([{"measure": "events", "where": {"reason": "FailedScheduling"}, "equals": 8}]);
    passing_run(&with_base(manifests("workers"), timeline, told), 1);
}

#[test]
fn a_crash_or_a_panic_after_any_write_of_a_launch_leaks_nothing_and_repeats_nothing() {
    for writes in 1..=20 {
        let actor = ["claim", "launcher", "pool"][writes % 3];
        for mut step in [json!({"crash": {}}), json!({"panic": {"actor": actor}})] {
            (step["at"], step["afterWrites"]) = (json!("10s"), json!(writes));
            let timeline = json!([{"at": "10s", "apply": manifests("workers")}, step]);
            let expect = json!([equals("launches", 4), equals("runningPods", 4), equals("panics", 0)]);
            let mut document = with_base(Vec::new(), timeline, expect);
            document["duration"] = json!("3m");
            let report = passing_run(&document, 1);
            let struck = report
                .timeline
                .iter()
                .find(|entry| ["ControllerCrashed", "ActorsPanic"].contains(&entry.what.as_str()));
            assert!(struck.is_some_and(|entry| 10.0 < entry.at && entry.at < 60.0), "{struck:?}");
        }
    }
}

#[test]
fn a_stale_watch_and_a_skewed_clock_reach_the_controller() {
    let timeline = json!([{"at": "10s", "staleWatch": {"kind": "Pod", "for": "1m"}}, {"at": "10s", "apply": manifests("workers")}]);
    passing_run(
        &with_base(Vec::new(), timeline, json!([{"measure": "secondsToLaunch", "atLeast": 59, "atMost": 65}])),
        1,
    );

    let expiry = json!({"spec": {"template": {"spec": {"expireAfter": "30m"}}}});
    let timeline = json!([{"at": "0s", "patch": {"kind": "NodePool", "name": "*", "with": expiry}}]);
    for (skew, launches) in [("0s", 4), ("3m", 5)] {
        let mut document = with_base(manifests("workers"), timeline.clone(), json!([equals("launches", launches)]));
        (document["duration"], document["clockSkew"]) = (json!("26m"), json!([skew]));
        passing_run(&document, 1);
    }
}

#[test]
fn an_order_that_got_no_answer_is_not_carried_into_a_budgets_closed_window() {
    let budgets = json!([{"nodes": "100%"}, {"nodes": "0", "schedule": "5 * * * *", "duration": "10m"}]);
    let timeline = json!([
        {"at": "0s", "patch": {"kind": "NodePool", "name": "*", "with": {"spec": {"disruption": {"budgets": budgets}}}}},
        {"at": "4m", "scale": {"name": "worker", "replicas": 0}},
        {"at": "4m10s", "cutOff": {"for": "2m"}},
        {"at": "14m", "expect": [equals("instances", 4)]},
    ]);
    passing_run(&with_base(manifests("workers"), timeline, json!([equals("instances", 0)])), 1);
}

#[test]
fn a_batch_that_its_other_members_have_left_is_never_called() {
    for seed in 1..=18 {
        let timeline = json!([{"at": "10s", "flakyApi": {"percent": 40, "for": "1m"}}, {"at": "10s", "apply": manifests("workers")}]);
        let mut document = with_base(Vec::new(), timeline, json!([]));
        document["duration"] = json!("4m");
        let report = passing_run(&document, seed);
        // A claim that runs out of time may have had an instance.
        let of_claims = report.timeline.iter().filter(|entry| entry.subject.starts_with("NodeClaim"));
        let failures = of_claims.filter(|entry| entry.what == "FailedLaunch");
        let failed = std::collections::BTreeSet::from_iter(failures.map(|entry| &entry.subject)).len();
        assert!((4..=4 + failed).contains(&report.summary.launches), "seed {seed}: {}", report.summary.launches);
    }
}

#[test]
fn saving_and_spreading_do_not_undo_each_other_for_ever() {
    let document: serde_json::Value = serde_saphyr::from_str(include_str!("spot-cycle.yaml")).unwrap();
    let report = passing_run(&document, document["seed"].as_u64().unwrap());
    assert!(report.timeline.iter().any(|entry| entry.detail.starts_with("Concentrated")));
}

#[test]
fn an_inherited_node_that_never_initializes_stays_while_it_is_in_use_and_keeps_no_pod_waiting() {
    let mut own = manifests("slow-gpu-boot");
    own[0]["spec"]["template"]["spec"]["startupTaints"] = json!([]);
    let inherit = json!({"metadata": {"annotations": {"fleetwright.io/launch": null}}});
    let lodger =
        deployment("lodger", 1, "100m", &json!({"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]}));
    let timeline = json!([
        {"at": "0s", "fault": {"kind": "SlowBoot", "delay": "24h", "for": "1m"}},
        {"at": "2m", "patch": {"kind": "NodeClaim", "name": "*", "with": inherit}},
        {"at": "2m", "apply": [lodger]},
        {"at": "10m", "expect": [equals("launches", 1), equals("runningPods", 1)]},
        {"at": "15m", "expect": [equals("instances", 2), equals("runningPods", 2), equals("evictions", 0)]},
        {"at": "15m", "scale": {"name": "lodger", "replicas": 0}},
    ]);
    let document = with_base(own, timeline, json!([equals("launches", 2), equals("instances", 1)]));
    passing_run(&merged(document, json!({"settings": {"claim": {"initializationTimeout": "10m"}}})), 1);
}

#[test]
fn a_question_that_ec2_leaves_unanswered_holds_up_no_registration() {
    let mut document = with_base(manifests("workers"), json!([]), json!([equals("runningPods", 4)]));
    document["duration"] = json!("3m");
    let last_registration = |document: &Value| {
        let timeline = passing_run(document, 1).timeline;
        timeline.iter().rfind(|entry| entry.what == "Registered").unwrap().at
    };
    let undisturbed = last_registration(&document);
    // The first question tells the addresses, which most Nodes are named for.
    document["timeline"] = json!([{"at": "20s", "fault": {"kind": "LostReply", "action": "DescribeInstances"}}]);
    assert!(last_registration(&document) <= undisturbed + 3.0);
}

#[test]
fn a_node_that_fails_its_status_checks_keeps_a_protected_pod_for_as_long_as_it_is_ready() {
    let own = vec![fleet_pool(json!({})), deployment("db", 1, "1", &json!({})), budget("db", 0)];
    let timeline = json!([
        {"at": "3m", "fault": {"kind": "Impaired"}},
        {"at": "15m", "expect": [equals("launches", 1), equals("runningPods", 1), conditions("Drained", "Blocked", 1)]},
        {"at": "15m", "fault": {"kind": "KubeletRestart"}},
        {"at": "19m", "expect": [equals("launches", 2), equals("instances", 1), equals("runningPods", 1)]},
    ]);
    passing_run(&with_base(own, timeline, json!([])), 1);
}
