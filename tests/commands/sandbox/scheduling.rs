//! Spot diversity, spread, volumes and admission, on a real control plane.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Sandbox, condition};
use crate::manifest;

fn counts(instances: &[Value], field: &str) -> Vec<usize> {
    let mut counts = BTreeMap::<String, usize>::new();
    instances.iter().for_each(|instance| *counts.entry(instance[field].to_string()).or_default() += 1);
    counts.into_values().collect()
}

#[test]
#[ignore = "slow: fifty nodes"]
fn a_spot_fleet_is_spread_over_types_and_zones() {
    let sandbox = Sandbox::start(&["-f", "manifests/spot-diversity.yaml"]);
    sandbox.until_running(50);
    let launched = sandbox.launched();
    let (types, zones) = (counts(&launched, "instanceType"), counts(&launched, "zone"));
    assert!(launched.len() == 50 && types.iter().all(|count| *count <= 13), "{types:?}");
    assert!(zones.len() == 3 && zones.iter().all(|count| (15..=18).contains(count)), "{zones:?}");
    sandbox.until("the pool shows its mix", || {
        let shown = condition(&sandbox.list("nodepools")[0], "SpotDiversified").clone();
        shown["status"] == "True" && shown["message"].to_string().contains("an hour")
    });
}

#[test]
#[ignore = "slow: fifty nodes"]
fn a_spread_over_instance_types_has_only_the_pools_types_as_domains() {
    let sandbox = Sandbox::start(&["-f", "manifests/instance-type-spread.yaml"]);
    sandbox.until_running(50);
    let mut types = counts(&sandbox.launched(), "instanceType");
    types.sort_unstable();
    assert_eq!(types, [7, 7, 7, 7, 7, 7, 8]);
}

#[test]
fn an_exact_packing_survives_kube_scheduler() {
    // One batch, however slowly the pods are made.
    let folder = tempfile::tempdir().unwrap();
    let settings = folder.path().join("settings.yaml");
    std::fs::write(&settings, "{provisioner: {batchIdle: 10s, batchMax: 2m}, usher: {gatherFor: 20s}}").unwrap();
    let sandbox = Sandbox::start_alone(&["--config", settings.to_str().unwrap(), "-f", "manifests/jigsaw.yaml"]);
    sandbox.until_running(60);
    let launched = sandbox.launched().len();
    assert!(launched <= 21, "{launched} nodes are over 5% more than the 20 planned");
    let is_steered = |pod: &&Value| pod["status"]["nominatedNodeName"] == pod["spec"]["nodeName"];
    let steered = sandbox.list("pods").iter().filter(is_steered).count();
    println!("{launched} nodes, and {steered} pods on their nominated ones");
    assert!(steered > 30, "only {steered} of 60 pods are on their nominated nodes");
    sandbox.until("every node is open", || {
        sandbox.list("nodes").iter().all(|node| node["spec"]["unschedulable"].is_null())
    });
}

#[test]
#[ignore = "slow: a control plane of its own"]
fn volumes_decide_the_zone_and_the_number_of_nodes() {
    let sandbox = Sandbox::start(&["-f", "manifests/volumes.yaml"]);
    sandbox.until_running(30);
    let launched = sandbox.launched();
    assert!(launched.len() == 2 && launched.iter().all(|instance| instance["zone"] == "us-east-1b"), "{launched:?}");
}

#[test]
#[ignore = "slow: a control plane of its own"]
fn the_first_node_allows_for_what_admission_adds_to_a_daemon() {
    let sandbox = Sandbox::start(&[]);
    let range = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "1500m"}}]});
    let labels = json!({"app": "agent"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "pause"}]}});
    for (version, kind, spec) in [
        ("v1", "LimitRange", range),
        ("apps/v1", "DaemonSet", json!({"selector": {"matchLabels": labels}, "template": template})),
    ] {
        sandbox.apply(
            &json!({"apiVersion": version, "kind": kind, "metadata": {"name": "agent"}, "spec": spec}).to_string(),
        );
    }
    sandbox.apply(&manifest("web").replace("replicas: 6", "replicas: 1"));
    sandbox.until_running(2);
    let launched = sandbox.launched();
    assert!(launched.len() == 1 && launched[0]["instanceType"].to_string().contains(".xlarge"), "{launched:?}");
}
