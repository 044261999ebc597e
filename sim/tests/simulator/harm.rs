//! Nodes that look idle or out of date, and that a workload still needs.

use serde_json::{Value, json};

use crate::building::{annotated, budget, conditions, deployment, equals, events, fleet_pool, merged, with_base};
use crate::drains::times_of;
use crate::passing_run;

const PIN: &str = "karpenter.sh/do-not-disrupt";

/// It has the default `consolidateAfter`.
fn eager_pool() -> Value {
    fleet_pool(json!({"disruption": {"consolidateAfter": "0s"}}))
}

fn volume(source: Value) -> Value {
    let spec = merged(json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}), source);
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": spec})
}

/// A StatefulSet of one pod, with a volume that any node can attach.
pub fn database() -> Vec<Value> {
    let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let set =
        merged(deployment("db", 1, "1500m", &volumes), json!({"kind": "StatefulSet", "spec": {"serviceName": "db"}}));
    let spec =
        json!({"volumeName": "pv", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec});
    vec![eager_pool(), volume(json!({"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}})), claim, set]
}

fn run(duration: &str, own: Vec<Value>, timeline: Value, expect: Value) {
    passing_run(&merged(with_base(own, timeline, expect), json!({"duration": duration})), 1);
}

/// The name that the database's node gets.
fn first_node() -> String {
    let report = passing_run(&merged(with_base(database(), json!([]), json!([])), json!({"duration": "1m"})), 1);
    let launch = report.timeline.iter().find(|entry| entry.what == "InstanceLaunched").unwrap();
    format!("{}.ec2.internal", launch.subject)
}

pub fn scale_database(at: &str, replicas: u32) -> Value {
    json!({"at": at, "scale": {"name": "db", "kind": "StatefulSet", "replicas": replicas}})
}

fn finalize(at: &str, finalizers: Value) -> Value {
    json!({"at": at, "patch": {"kind": "Pod", "name": "db-0", "with": {"metadata": {"finalizers": finalizers}}}})
}

#[test]
fn a_node_that_has_no_pod_for_five_seconds_stays_and_an_empty_one_goes() {
    let timeline = json!([
        scale_database("5m", 0),
        scale_database("5m35s", 1),
        scale_database("8m", 0),
        {"at": "8m40s", "expect": [equals("launches", 1), equals("instances", 1)]},
    ]);
    run("10m", database(), timeline, json!([equals("instances", 0)]));
}

#[test]
fn a_pod_that_is_slow_to_stop_comes_back_to_its_node() {
    let slow = json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 300}}}});
    let restart = |at| json!({"at": at, "patch": {"kind": "StatefulSet", "name": "db", "with": annotated(slow.clone(), "restarted", at)}});
    let timeline = json!([restart("3m"), restart("5m"), {"at": "9m", "expect": [equals("runningPods", 0)]}]);
    run("15m", database(), timeline, json!([equals("launches", 1), equals("runningPods", 1)]));
}

#[test]
fn a_pod_that_is_stuck_keeps_no_node() {
    let timeline = json!([finalize("4m", json!(["example.com/stopping"])), scale_database("5m", 0)]);
    run("8m", database(), timeline, json!([equals("instances", 0)]));
}

#[test]
fn a_local_volume_keeps_its_node_for_as_long_as_it_is_claimed() {
    let node = first_node();
    let by_label = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    let by_field = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    for term in [by_label, by_field] {
        let mut local =
            volume(json!({"local": {"path": "/mnt"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}));
        local["spec"]["csi"] = Value::Null;
        let timeline = json!([
            {"at": "2m", "apply": [local]},
            scale_database("5m", 0),
            {"at": "6m", "fault": {"kind": "NewImage"}},
            {"at": "14m", "expect": [conditions("Drifted", "AMIDrift", 1), conditions("Retained", "LocalVolume", 1)]},
            scale_database("15m", 1),
            {"at": "16m", "expect": [equals("runningPods", 1), equals("launches", 1)]},
            scale_database("17m", 0),
            {"at": "18m", "delete": {"kind": "PersistentVolumeClaim", "name": "data"}},
        ]);
        run("20m", database(), timeline, json!([equals("instances", 0)]));
    }
}

#[test]
fn a_dead_node_does_not_wait_for_the_volume_of_a_pod_that_was_given_up() {
    let timeline = json!([
        {"at": "4m", "fault": {"kind": "KubeletRestart"}},
        {"at": "5m", "delete": {"kind": "NodeClaim", "name": "*"}},
    ]);
    run("8m", database(), timeline, json!([equals("launches", 2), equals("instances", 1)]));
}

#[test]
fn a_new_image_ends_no_pod_that_nothing_would_make_again() {
    let spec = deployment("notebook", 1, "1500m", &json!({}))["spec"]["template"]["spec"].take();
    let bare = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "notebook"}, "spec": spec});
    for grace in [Value::Null, json!("10m")] {
        let pool = fleet_pool(json!({"template": {"spec": {"terminationGracePeriod": grace}}}));
        let own = vec![pool, deployment("web", 1, "1500m", &json!({})), bare.clone()];
        let expect = json!([equals("runningPods", 2), equals("evictions", 1), conditions("Retained", "Blocked", 1)]);
        run("30m", own, json!([{"at": "5m", "fault": {"kind": "NewImage"}}]), expect);
    }
}

#[test]
fn a_budget_of_one_starts_one_deadline_at_a_time() {
    let spec =
        json!({"disruption": {"budgets": [{"nodes": "1"}]}, "template": {"spec": {"terminationGracePeriod": "1h"}}});
    let own = vec![fleet_pool(spec), annotated(deployment("db", 4, "1500m", &json!({})), PIN, "true")];
    let timeline =
        json!([{"at": "5m", "fault": {"kind": "NewImage"}}, {"at": "45m", "expect": [equals("taintedNodes", 1)]}]);
    let forced = json!({"measure": "events", "where": {"kind": "Pod", "reason": "Disrupted"}, "equals": 1});
    run("100m", own, timeline, json!([forced]));
}

/// A StatefulSet of one pod, whose volume a provisioner makes in two minutes.
pub fn with_new_volume(provisioner: &str) -> Vec<Value> {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "own"},
        "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer",
    });
    let spec = json!({"storageClassName": "own", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let own = json!({"serviceName": "db", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]});
    let set = merged(deployment("db", 1, "1500m", &json!({})), json!({"kind": "StatefulSet", "spec": own}));
    vec![eager_pool(), class, set]
}

#[test]
fn a_node_waits_for_a_pod_whose_volume_takes_minutes_to_make() {
    let own = with_base(
        with_new_volume("ebs.csi.aws.com"),
        json!([]),
        json!([equals("launches", 1), equals("runningPods", 1)]),
    );
    passing_run(&merged(own, json!({"volumeTime": "8m"})), 1);
}

#[test]
fn an_expired_node_keeps_its_local_data_unless_its_pool_has_set_it_a_deadline() {
    for (grace, launches) in [(Value::Null, 1), (json!("5m"), 0)] {
        let mut own = with_new_volume("rancher.io/local-path");
        own[0] = fleet_pool(json!({"template": {"spec": {"expireAfter": "10m", "terminationGracePeriod": grace}}}));
        run("25m", own, json!([]), json!([equals("instances", launches), equals("runningPods", launches)]));
    }
}

#[test]
fn a_node_stays_for_the_pod_that_has_preempted_its_only_one() {
    let pool = merged(eager_pool(), json!({"spec": {"limits": {"nodes": 1}}}));
    let batch = deployment("batch", 1, "1500m", &json!({"terminationGracePeriodSeconds": 120}));
    let timeline = json!([
        {"at": "3m", "apply": [deployment("urgent", 1, "1500m", &json!({"priority": 1000}))]},
        {"at": "3m10s", "scale": {"name": "batch", "replicas": 0}},
    ]);
    run("10m", vec![pool, batch], timeline, json!([equals("launches", 1), equals("runningPods", 1)]));
}

/// A node whose startup taint stays for a day, and a pod that tolerates it.
pub fn never_initialized(expect: Value) -> Value {
    let pool = fleet_pool(json!({"template": {"spec": {"startupTaints": [{"key": "agent", "effect": "NoSchedule"}]}}}));
    let train = deployment("train", 1, "1500m", &json!({"tolerations": [{"key": "agent", "operator": "Exists"}]}));
    let timeline = json!([{"at": "0s", "fault": {"kind": "SlowBoot", "delay": "24h"}}]);
    merged(with_base(vec![pool, train], timeline, expect), json!({"duration": "2h"}))
}

#[test]
fn a_node_that_runs_a_pod_stays_although_it_is_never_initialized() {
    let expect = json!([equals("launches", 1), equals("evictions", 0), events("NodeClaim", "NotInitialized")]);
    passing_run(&never_initialized(expect), 1);
}

#[test]
fn pods_that_tolerate_every_taint_are_evicted_within_their_budget_and_with_their_grace() {
    let edge = json!({"tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 120});
    let own = |most| {
        let pool = fleet_pool(json!({"disruption": {"budgets": [{"nodes": "100%"}]}}));
        vec![pool, deployment("edge", 4, "1500m", &edge), budget("edge", most)]
    };
    let timeline = json!([{"at": "5m", "fault": {"kind": "NewImage"}}]);
    let rolled =
        json!([{"measure": "evictions", "atLeast": 4}, equals("runningPods", 4), conditions("Drifted", "AMIDrift", 0)]);
    let report = passing_run(&with_base(own(1), timeline, rolled), 1);
    assert!(times_of(&report, "InstanceTerminated")[0] >= times_of(&report, "Evicted")[0] + 120.0);
    let deleted = json!([{"at": "5m", "delete": {"kind": "NodeClaim", "name": "*"}}]);
    run("20m", own(0), deleted, json!([equals("evictions", 0), equals("runningPods", 4), equals("launches", 4)]));
}

#[test]
fn a_daemon_that_tolerates_nothing_gets_its_room_before_the_waiting_pods() {
    let daemon =
        merged(deployment("agent", 1, "700m", &json!({})), json!({"kind": "DaemonSet", "spec": {"replicas": null}}));
    let own = vec![fleet_pool(json!({"limits": {"cpu": 2}})), daemon, deployment("runner", 6, "500m", &json!({}))];
    run("25m", own, json!([]), json!([equals("instances", 1), equals("runningPods", 2)]));
}

#[test]
fn a_pin_from_the_pools_template_can_be_lifted_on_the_node() {
    let pool = fleet_pool(json!({"template": {"metadata": {"annotations": {PIN: "true"}}}}));
    let timeline = json!([
        {"at": "3m", "scale": {"name": "web", "replicas": 0}},
        {"at": "9m", "expect": [equals("instances", 1)]},
        {"at": "9m", "patch": {"kind": "Node", "name": "*", "with": {"metadata": {"annotations": {PIN: null}}}}},
    ]);
    run("12m", vec![pool, deployment("web", 1, "1500m", &json!({}))], timeline, json!([equals("instances", 0)]));
}

#[test]
fn a_pod_whose_grace_would_outlast_its_node_is_given_a_shorter_one() {
    let pool = fleet_pool(json!({"template": {"spec": {"terminationGracePeriod": "2m"}}}));
    let slow = deployment("slow", 1, "1500m", &json!({"terminationGracePeriodSeconds": 3600}));
    let timeline = json!([{"at": "5m", "delete": {"kind": "NodeClaim", "name": "*"}}]);
    run("9m", vec![pool, slow], timeline, json!([events("Pod", "Disrupted"), equals("instances", 1)]));
}

#[test]
fn a_restart_does_not_put_consolidation_off() {
    let pool = merged(
        crate::moves::pool_of(&["m5.large", "m5.xlarge"]),
        json!({"spec": {"disruption": {"consolidateAfter": "20m"}}}),
    );
    let timeline = json!([
        {"at": "0s", "apply": [deployment("big", 1, "2500m", &json!({})), deployment("small", 1, "100m", &json!({}))]},
        {"at": "5m", "scale": {"name": "big", "replicas": 0}},
        {"at": "20m", "crash": {"for": "10s"}},
        {"at": "24m", "expect": [equals("launches", 1)]},
    ]);
    run("28m", vec![pool], timeline, json!([equals("launches", 2), equals("evictions", 1)]));
}

#[test]
fn a_class_that_is_being_deleted_is_not_ready_and_a_pool_says_whether_its_nodes_join() {
    let health = |status: &str| json!({"measure": "conditions", "where": {"type": "NodeRegistrationHealthy", "status": status}, "equals": 1});
    let timeline = json!([
        {"at": "0s", "fault": {"kind": "NeverJoins", "for": "20m"}},
        {"at": "19m", "expect": [health("False")]},
        {"at": "55m", "expect": [health("True")]},
        {"at": "55m", "delete": {"kind": "EC2NodeClass", "name": "*"}},
    ]);
    let own = vec![fleet_pool(json!({})), deployment("web", 3, "1500m", &json!({}))];
    run("57m", own, timeline, json!([conditions("Ready", "Deleting", 1)]));
}

#[test]
fn a_device_that_a_node_does_not_list_counts_as_there_once_a_pod_has_got_it() {
    let gpu = crate::classes::asking("nvidia.com/gpu", 1);
    // As kube-scheduler binds one to a device of a DRA driver.
    let spec = merged(gpu["spec"]["template"]["spec"].clone(), json!({"nodeName": first_node()}));
    let bound = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train"}, "spec": spec});
    let timeline = json!([
        {"at": "0s", "fault": {"kind": "SlowBoot", "delay": "24h"}},
        {"at": "3m", "expect": [conditions("Initialized", "ResourceNotRegistered", 1)]},
        {"at": "3m", "scale": {"name": "app", "replicas": 0}},
        {"at": "3m", "apply": [bound]},
    ]);
    let own = vec![crate::moves::pool_of(&["g5.xlarge"]), gpu];
    run("45m", own, timeline, json!([equals("launches", 1), events("NodeClaim", "Initialized")]));
}

fn local(pool: Value) -> Vec<Value> {
    let mut own = with_new_volume("rancher.io/local-path");
    own[0] = fleet_pool(pool);
    own
}

#[test]
fn a_node_whose_local_volume_is_being_made_as_it_expires_keeps_it() {
    let own = local(json!({"template": {"spec": {"expireAfter": "160s"}}}));
    let document = with_base(own, json!([]), json!([equals("launches", 1), equals("runningPods", 1)]));
    passing_run(&merged(document, json!({"volumeTime": "5m"})), 1);
}

#[test]
fn a_failed_status_check_does_not_keep_a_node_beyond_its_deadline() {
    let own = local(json!({"template": {"spec": {"expireAfter": "15m", "terminationGracePeriod": "5m"}}}));
    let timeline =
        json!([{"at": "5m", "fault": {"kind": "Impaired"}}, {"at": "14m", "expect": [equals("instances", 1)]}]);
    run("22m", own, timeline, json!([equals("instances", 0)]));
}

#[test]
fn local_data_outlasts_a_reboot_and_its_pod_is_evicted_before_a_retirement() {
    for (code, evictions) in [("system-reboot", 0), ("instance-retirement", 1)] {
        let timeline = json!([{"at": "5m", "fault": {"kind": "Maintenance", "delay": "5m", "code": code}}]);
        run(
            "15m",
            local(json!({})),
            timeline,
            json!([equals("evictions", evictions), equals("instances", 1 - evictions)]),
        );
    }
}

#[test]
fn a_local_volume_that_goes_with_its_pod_keeps_no_node() {
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "db-0", "uid": "its-own"});
    let claim =
        json!({"kind": "PersistentVolumeClaim", "name": "*", "with": {"metadata": {"ownerReferences": [owner]}}});
    run(
        "9m",
        local(json!({})),
        json!([{"at": "5m", "patch": claim}, scale_database("5m", 0)]),
        json!([equals("instances", 0)]),
    );
}

#[test]
fn a_node_whose_claim_was_lost_long_ago_can_be_deleted_by_hand() {
    let timeline = json!([
        {"at": "5m", "crash": {"for": "10s"}},
        {"at": "5m1s", "patch": {"kind": "Node", "name": "*", "with": {"metadata": {"ownerReferences": null}}}},
        {"at": "5m2s", "delete": {"kind": "NodeClaim", "name": "*", "force": true}},
        {"at": "15m", "expect": [equals("claims", 1), equals("runningPods", 1), equals("launches", 1)]},
        {"at": "15m", "delete": {"kind": "Node", "name": "*"}},
    ]);
    run("18m", local(json!({})), timeline, json!([equals("instances", 0)]));
}

#[test]
fn pods_that_keep_coming_back_to_a_draining_node_are_not_evicted_for_ever() {
    let edge = deployment("edge", 4, "100m", &json!({"tolerations": [{"operator": "Exists"}]}));
    let own = vec![fleet_pool(json!({})), edge, budget("edge", 1), deployment("web", 2, "600m", &json!({}))];
    let told =
        json!({"measure": "conditions", "where": {"type": "Drained", "contains": "keep coming back"}, "equals": 1});
    let expect = json!([{"measure": "evictions", "atMost": 24}, equals("runningPods", 6), told]);
    run("1h", own, json!([{"at": "5m", "fault": {"kind": "NewImage"}}]), expect);
}
