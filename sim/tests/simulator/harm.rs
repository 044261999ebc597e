//! Nodes that look idle or out of date, and that a workload still needs.

use serde_json::{Value, json};

use crate::building::{conditions, deployment, equals, fleet_pool, merged, with_base};
use crate::passing_run;

/// It has the default `consolidateAfter`.
fn eager_pool() -> Value {
    fleet_pool(json!({"disruption": {"consolidateAfter": "0s"}}))
}

fn volume(source: Value) -> Value {
    let spec = merged(json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}), source);
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": spec})
}

/// A StatefulSet of one pod, with a volume that any node can attach.
fn database() -> Vec<Value> {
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

fn scale_database(at: &str, replicas: u32) -> Value {
    json!({"at": at, "scale": {"name": "db", "kind": "StatefulSet", "replicas": replicas}})
}

/// A finalizer stands in for the time that the pod takes to stop.
fn finalize(at: &str, finalizers: Value) -> Value {
    json!({"at": at, "patch": {"kind": "Pod", "name": "db-0", "with": {"metadata": {"finalizers": finalizers}}}})
}

#[test]
fn a_node_that_has_no_pod_for_five_seconds_stays_and_an_empty_one_goes() {
    let timeline = json!([
        scale_database("5m", 0),
        scale_database("5m5s", 1),
        scale_database("8m", 0),
        {"at": "8m10s", "expect": [equals("launches", 1), equals("instances", 1)]},
    ]);
    run("8m30s", database(), timeline, json!([equals("instances", 0)]));
}

#[test]
fn a_pod_that_is_slow_to_stop_comes_back_to_its_node() {
    let timeline = json!([
        finalize("4m", json!(["example.com/stopping"])),
        {"at": "5m", "delete": {"kind": "Pod", "name": "db-0"}},
        finalize("5m40s", Value::Null),
    ]);
    run("10m", database(), timeline, json!([equals("launches", 1), equals("runningPods", 1)]));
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
    let spec =
        json!({"attacher": "ebs.csi.aws.com", "nodeName": first_node(), "source": {"persistentVolumeName": "pv"}});
    let attachment = json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "va"}, "spec": spec});
    let timeline = json!([
        {"at": "2m", "apply": [attachment]},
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
    let protected =
        json!({"spec": {"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}});
    let own = vec![fleet_pool(spec), merged(deployment("db", 4, "1500m", &json!({})), protected)];
    let timeline =
        json!([{"at": "5m", "fault": {"kind": "NewImage"}}, {"at": "45m", "expect": [equals("taintedNodes", 1)]}]);
    let forced = json!({"measure": "events", "where": {"kind": "Pod", "reason": "Disrupted"}, "equals": 1});
    run("100m", own, timeline, json!([forced]));
}
