//! AWS at its least polite: its errors, its delays and its limits.

use serde_json::{Value, json};

use crate::building::{conditions, equals, events, manifests, merged, with_base};
use crate::passing_run;

fn workers(class: &Value, timeline: Value, expect: Value) -> Value {
    let mut scenario = with_base(manifests("workers"), timeline, expect);
    scenario["manifests"][0] = merged(scenario["manifests"][0].take(), json!({"spec": class}));
    scenario
}

fn run(scenario: Value, more: Value) {
    let scenario = merged(scenario, more);
    (1..=3).for_each(|seed| drop(passing_run(&scenario, seed)));
}

fn no_events(reason: &str) -> Value {
    json!({"measure": "events", "where": {"kind": "NodeClaim", "reason": reason}, "equals": 0})
}

fn event_with(reason: &str, words: &str) -> Value {
    json!({"measure": "events", "where": {"reason": reason, "contains": words}, "atLeast": 1})
}

fn scale(at: &str, replicas: u32) -> Value {
    json!({"at": at, "scale": {"name": "worker", "replicas": replicas}})
}

fn class_is(status: &str, words: &str) -> Value {
    let filter = json!({"kind": "EC2NodeClass", "type": "Ready", "status": status, "contains": words});
    json!({"measure": "conditions", "where": filter, "equals": 1})
}

#[test]
fn the_claim_of_an_instance_that_ec2_has_forgotten_is_released() {
    let outage =
        [json!({"at": "3m", "stop": {"for": "80m"}}), json!({"at": "4m", "fault": {"kind": "Terminate", "count": 1}})];
    let denied = json!({"at": "70m", "fault": {"kind": "Denied", "action": "TerminateInstances"}});
    for timeline in [json!(outage), json!([outage[0], outage[1], denied])] {
        let expect = json!([equals("claims", 4), equals("nodes", 4), no_events("Retrying")]);
        run(workers(&json!({}), timeline, expect), json!({"duration": "2h"}));
    }
}

#[test]
fn a_claim_stays_while_the_end_of_its_living_instance_is_denied() {
    let timeline = json!([{"at": "3m", "fault": {"kind": "Denied", "action": "TerminateInstances"}}, scale("3m", 3)]);
    run(workers(&json!({}), timeline, json!([equals("claims", 4), events("NodeClaim", "Retrying")])), json!({}));
}

#[test]
fn an_error_that_passes_fails_no_launch_wherever_it_stands() {
    let codes = [
        "RequestLimitExceeded",
        "InternalError",
        "ServiceUnavailable",
        "InvalidLaunchTemplateId.NotFound",
        "AuthFailure",
    ];
    for code in codes {
        for fault in [json!({"kind": "LaunchError"}), json!({"kind": "CallError", "action": "CreateFleet"})] {
            let timeline =
                json!([{"at": "3m", "fault": merged(fault, json!({"code": code, "for": "5s"}))}, scale("3m", 10)]);
            let soon = json!({"measure": "secondsToLaunch", "since": "3m", "atMost": 10});
            let expect = json!([no_events("FailedLaunch"), soon, equals("launches", 10)]);
            run(workers(&json!({}), timeline, expect), json!({"duration": "6m"}));
        }
    }
}

#[test]
fn a_shortage_at_the_top_of_a_reply_is_one_too() {
    let fault = json!({"kind": "CallError", "action": "CreateFleet", "code": "VcpuLimitExceeded", "for": "1m"});
    let expect = json!([
        event_with("FailedScheduling", "VcpuLimitExceeded"),
        no_events("FailedLaunch"),
        equals("runningPods", 10)
    ]);
    run(workers(&json!({}), json!([{"at": "3m", "fault": fault}, scale("3m", 10)]), expect), json!({}));
}

#[test]
fn a_class_is_ready_only_once_ec2_knows_its_profile() {
    for (delay, status) in [("20s", "Unknown"), ("3m", "False")] {
        let at = if status == "False" { "2m" } else { "15s" };
        let timeline = json!([{"at": at, "expect": [class_is(status, "instance profile"), equals("claims", 0)]}]);
        let expect = json!([equals("launches", 4), equals("runningPods", 4), no_events("FailedLaunch")]);
        run(workers(&json!({}), timeline, expect), json!({"aws": {"profileDelay": delay}}));
    }
}

#[test]
fn a_slow_or_throttled_dry_run_does_not_make_a_class_ready_before_its_profile() {
    for fault in [
        json!({"kind": "SlowCalls", "action": "RunInstances", "delay": "5s"}),
        json!({"kind": "Throttle", "action": "CreateLaunchTemplate", "for": "8s"}),
        json!({"kind": "Throttle", "action": "RunInstances", "for": "8s"}),
    ] {
        let timeline = json!([{"at": "0s", "fault": fault}, {"at": "25s", "expect": [equals("claims", 0)]}]);
        let expect = json!([equals("launches", 4), no_events("FailedLaunch")]);
        run(workers(&json!({}), timeline, expect), json!({"aws": {"profileDelay": "45s"}}));
    }
}

#[test]
fn a_launch_waits_for_a_template_that_ec2_has_yet_to_know() {
    let expect = json!([equals("launches", 4), equals("launchTemplates", 1), no_events("FailedLaunch")]);
    run(workers(&json!({}), json!([]), expect), json!({"duration": "3m", "aws": {"templateDelay": "8s"}}));
}

#[test]
fn no_image_of_an_earlier_spec_is_kept_while_its_successor_is_new() {
    let edit = json!({"spec": {"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}});
    let timeline = json!([
        {"at": "5m", "fault": {"kind": "NewImage", "age": "0s"}},
        {"at": "6m", "fault": {"kind": "Throttle", "action": "DescribeImages", "for": "20s"}},
        {"at": "6m1s", "patch": {"kind": "EC2NodeClass", "name": "default", "with": edit}},
    ]);
    run(
        workers(&json!({}), timeline, json!([class_is("True", ""), equals("launches", 8)])),
        json!({"duration": "30m"}),
    );
}

#[test]
fn no_node_gets_the_old_role_after_an_edit() {
    let edit = json!({"at": "5m", "patch": {"kind": "EC2NodeClass", "name": "default", "with": {"spec": {"role": "sandbox-node-2"}}}});
    let waits = json!({"at": "5m15s", "expect": [class_is("Unknown", "instance profile"), equals("launches", 4)]});
    let expect = json!([equals("launches", 9), equals("instanceProfiles", 1), no_events("FailedLaunch")]);
    run(
        workers(&json!({}), json!([edit, scale("5m2s", 5), waits]), expect),
        json!({"duration": "40m", "aws": {"profileDelay": "20s"}}),
    );
}

#[test]
fn what_the_dry_run_refuses_shows_on_the_class() {
    let disk = |name, size| json!({"blockDeviceMappings": [{"deviceName": name, "ebs": {"volumeSize": size}}]});
    // One too many only with the tag of a launch.
    let tags = Value::from_iter((0..46).map(|at| (format!("own{at}"), "a")));
    for (class, words) in [
        (json!({"role": null, "instanceProfile": "misspelt"}), "Invalid IAM Instance Profile"),
        (disk("/dev/xvda", "4Gi"), "InvalidBlockDeviceMapping"),
        (disk("/dev/nvme0n1", "40Gi"), "no name for a device"),
        (json!({"tags": tags}), "TagLimitExceeded"),
    ] {
        let expect = json!([
            class_is("False", words),
            equals("claims", 0),
            no_events("FailedLaunch"),
            equals("launchTemplates", 0)
        ]);
        run(workers(&class, json!([]), expect), json!({"duration": "5m30s"}));
    }
}

#[test]
fn a_refusal_that_may_be_the_samples_alone_stops_no_class() {
    let fault = json!({"kind": "CallError", "action": "RunInstances", "code": "InvalidParameterCombination"});
    let expect =
        json!([events("EC2NodeClass", "DryRunRefused"), conditions("Ready", "Ready", 6), equals("runningPods", 4)]);
    run(workers(&json!({}), json!([{"at": "0s", "fault": fault}]), expect), json!({"duration": "5m"}));
}

#[test]
fn a_class_stays_ready_through_a_short_refusal_and_not_through_a_long_one() {
    for (code, lasts, status) in [
        ("UnauthorizedOperation", "20s", "True"),
        ("AuthFailure", "5m", "True"),
        ("UnauthorizedOperation", "5m", "False"),
    ] {
        let fault = json!({"kind": "CallError", "action": "DescribeSubnets", "code": code, "for": lasts});
        // The class is resolved again within the fault's first seconds.
        let at = if lasts == "20s" { "3m15s" } else { "5m" };
        let timeline = json!([{"at": "2m58s", "fault": fault}, {"at": at, "expect": [class_is(status, "")]}]);
        run(workers(&json!({}), timeline, json!([class_is("True", "")])), json!({}));
    }
}

#[test]
fn a_repeat_that_lists_nothing_is_checked_by_the_tag() {
    let timeline =
        json!([{"at": "3m", "fault": {"kind": "LostReply", "action": "CreateFleet", "for": "5s"}}, scale("3m", 10)]);
    let expect = json!([equals("launches", 10), no_events("FailedLaunch")]);
    run(workers(&json!({}), timeline, expect), json!({"aws": {"repeatedFleet": "Empty", "listingDelay": "23s"}}));
}

#[test]
fn launches_that_are_slower_than_their_deadline_get_more_time() {
    let expect = json!([equals("runningPods", 4), json!({"measure": "launches", "atMost": 8})]);
    run(workers(&json!({}), json!([]), expect), json!({"aws": {"fleetTime": "45s"}}));
}

#[test]
fn lists_that_are_slower_than_their_deadline_are_still_read() {
    let timeline = json!([{"at": "0s", "fault": {"kind": "SlowCalls", "action": "DescribeSubnets", "delay": "45s"}}]);
    run(workers(&json!({}), timeline, json!([equals("runningPods", 4)])), json!({}));
}

#[test]
fn a_fleet_stays_within_ec2s_limits_however_many_types_a_claim_lists() {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let claim = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "any"},
        "spec": {"nodeClassRef": class, "requirements": [{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}]},
    });
    let scenario = with_base(vec![claim], json!([]), json!([equals("launches", 1), no_events("FailedLaunch")]));
    run(scenario, json!({"duration": "3m", "settings": {"pool": {"maxTypes": 2000}}}));
}

#[test]
fn bare_metal_may_take_minutes_to_boot() {
    let mut scenario = workers(
        &json!({}),
        json!([{"at": "9m", "expect": [equals("runningPods", 0)]}]),
        json!([equals("launches", 1), equals("runningPods", 4)]),
    );
    let pool = &mut scenario["manifests"][5]["spec"];
    (pool["limits"], pool["template"]["spec"]["requirements"][1]["values"]) = (json!({}), json!(["c5.metal"]));
    run(scenario, json!({"metalBootTime": "12m", "duration": "45m"}));
}

#[test]
fn why_an_instance_died_at_once_is_told() {
    let timeline = json!([{"at": "10s", "fault": {"kind": "Terminate", "code": "Client.InvalidKMSKey.InvalidState"}}]);
    run(workers(&json!({}), timeline, json!([event_with("FailedLaunch", "InvalidKMSKey")])), json!({}));
}

#[test]
fn a_new_image_is_taken_up_within_a_day_and_not_at_once_even_after_a_restart() {
    let release = json!({"at": "5m", "fault": {"kind": "NewImage", "age": "0s"}});
    let timeline = json!([release, {"at": "10m", "crash": {}}, {"at": "20m", "expect": [equals("launches", 4)]}]);
    passing_run(&merged(workers(&json!({}), timeline, json!([equals("launches", 8)])), json!({"duration": "25h"})), 1);
    let at_once = json!({"settings": {"nodeClass": {"newImagesWithin": "0s"}}});
    run(workers(&json!({}), json!([release]), json!([equals("launches", 8)])), at_once);
}
