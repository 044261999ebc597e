//! Pods get nodes, and empty nodes go.

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::{Sandbox, condition};
use crate::items;
use crate::services::{list, services};

#[test]
fn many_pods_get_nodes_and_leave_nothing_behind() {
    let mut sandbox = Sandbox::start(&[]);
    sandbox.apply(&list(services(20, 1)));
    sandbox.until_running(400);
    sandbox.until("every claim is Ready", || {
        sandbox.list("nodeclaims").iter().all(|claim| condition(claim, "Ready")["status"] == "True")
    });
    sandbox.until_nothing_leaks();

    sandbox.kubectl(&["delete", "deployments", "--all"], "").text();
    sandbox.until("nothing is left", || sandbox.alive().is_empty() && sandbox.list("nodes,nodeclaims").is_empty());

    let children = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "controller"]
        .map(|name| sandbox.pid(name));
    assert_eq!(sandbox.stop(), Some(0));
    assert!(children.iter().all(|pid| kill(*pid, None).is_err()));
}

#[test]
#[ignore = "slow: a control plane of its own"]
fn daemons_that_fill_the_smallest_types_lead_to_a_t3_small() {
    let sandbox = Sandbox::start(&["-f", "manifests/daemon-overhead.yaml"]);
    sandbox.until_running(1);
    let launched = sandbox.launched();
    assert_eq!((launched.len(), &launched[0]["instanceType"]), (1, &json!("t3.small")));
}

#[test]
fn a_kill_in_mid_launch_leaks_nothing_and_repeats_nothing() {
    let sandbox = Sandbox::start(&[]);
    // With the answer lost, the controller dies after EC2 has launched and before it can know.
    sandbox.fault("{kind: LostReply, action: CreateFleet}");
    sandbox.apply_example("workers");
    sandbox.until("an instance is launched", || !sandbox.launched().is_empty());
    kill(sandbox.pid("controller"), Signal::SIGKILL).unwrap();
    sandbox.fault("{kind: Clear}");
    sandbox.until_running(4);
    sandbox.until_nothing_leaks();
    let ask = |subcommand: &str| sandbox.ask(&["sandbox", subcommand, "-o", "json"], "").json();
    assert_eq!(items(&ask("instances")).len(), 4);
    assert!(ask("calls")["CreateFleet"].is_u64());
}

#[test]
fn a_deleted_node_is_drained_as_far_as_its_budget_allows() {
    let sandbox = Sandbox::start(&["-f", "manifests/workers.yaml"]);
    sandbox.kubectl(&["create", "pdb", "worker", "--selector=app=worker", "--min-available=4"], "").text();
    sandbox.until_running(4);
    let node = sandbox.list("nodes")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    sandbox.kubectl(&["delete", "node", &node, "--wait=false"], "").text();
    sandbox.until_event("NodeClaim", "FailedDraining", "PodDisruptionBudget worker");
    assert_eq!((sandbox.alive().len(), sandbox.launched().len()), (4, 4));

    sandbox.kubectl(&["delete", "pdb", "worker"], "").text();
    sandbox.until("the node is gone", || sandbox.list("nodes").iter().all(|other| other["metadata"]["name"] != node));
    sandbox.until_running(4);
    sandbox.until_nothing_leaks();
    assert_eq!(sandbox.launched().len(), 5);
}
