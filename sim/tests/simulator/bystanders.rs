//! What is not Fleetwright's is left alone, and cannot have its nodes ended. The ownership check watches every run.

use serde_json::{Value, json};

use crate::building::{equals, manifests, with_base};
use crate::passing_run;

/// Four nodes are launched within two seconds, and join after 33.
fn workers(timeline: Vec<Value>) -> Value {
    let counts = [("launches", 4), ("instances", 4), ("claims", 4), ("evictions", 0)];
    with_base(manifests("workers"), timeline, Value::from_iter(counts.map(|(measure, count)| equals(measure, count))))
}

#[test]
fn instances_of_another_cluster_and_nodes_of_a_node_group_are_never_touched() {
    let arrive = |kind| json!({"at": "2m", "bystander": {"kind": kind}});
    let mut timeline = Vec::from(["OtherCluster", "Unmanaged", "CopiesLabels", "NamesOtherCluster"].map(arrive));
    timeline.push(json!({"at": "5m", "crash": {}}));
    timeline.push(json!({"at": "10m", "delete": {"kind": "NodePool", "name": "*"}}));
    let expect = json!([equals("instances", 0), equals("claims", 0), equals("nodes", 3), equals("runningPods", 0)]);
    passing_run(&with_base(manifests("workers"), timeline, expect), 1);
}

#[test]
fn a_node_that_states_anothers_instance_or_labels_gets_no_instance_terminated() {
    for kind in ["CopiesProviderId", "CopiesProviderIdByAddress", "CopiesLabels", "NamesOtherCluster"] {
        // It comes and goes before the true node, overtakes it, and comes after it.
        for (at, lasts) in [("5s", "10s"), ("20s", "2m"), ("2m", "1m")] {
            passing_run(&workers(vec![json!({"at": at, "bystander": {"kind": kind, "for": lasts}})]), 1);
        }
    }
}

/// No kubelet joins. After the trouble, at 40 s, a Node of this name states the first instance.
fn with_joiner(name: &str, trouble: Value) -> Value {
    let mut document = workers(vec![json!({"at": "0s", "fault": {"kind": "NeverJoins"}})]);
    (document["duration"], document["expect"]) = (json!("2m"), json!([]));
    let report = passing_run(&document, 1);
    let first = report.timeline.iter().find(|entry| entry.what == "InstanceLaunched").unwrap();
    let zone = first.detail.split(' ').find(|word| word.starts_with("us-east-1")).unwrap();
    let spec = json!({"providerID": format!("aws:///{zone}/{}", first.subject)});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec});
    document["timeline"].as_array_mut().unwrap().extend([trouble, json!({"at": "40s", "apply": [node]})]);
    document
}

fn registered(count: u32) -> Value {
    json!({"measure": "events", "where": {"reason": "Registered"}, "equals": count})
}

#[test]
fn a_node_that_is_named_for_its_instances_address_registers_even_while_ec2_is_silent() {
    for (name, count) in [("ip-198-18-0-1.ec2.internal", 1), ("ip-198-18-0-2.ec2.internal", 0)] {
        let mut document = with_joiner(name, json!({"at": "30s", "fault": {"kind": "Outage"}}));
        document["expect"] = json!([registered(count)]);
        passing_run(&document, 1);
    }
}

#[test]
fn a_node_that_is_named_for_its_address_and_joined_while_no_controller_ran_is_not_timed_out() {
    let down = json!({"at": "20s", "crash": {"for": "90s"}});
    let mut document = with_joiner("ip-198-18-0-1.ec2.internal", down);
    document["settings"] = json!({"claim": {"registrationTimeout": "1m"}});
    document["expect"] = json!([registered(1), {"measure": "events", "where": {"kind": "NodeClaim", "reason": "FailedLaunch"}, "equals": 3}]);
    passing_run(&document, 1);
}
