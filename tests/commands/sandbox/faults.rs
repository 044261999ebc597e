//! Launches that fail, and nodes that boot slowly, flap or die.

use serde_json::Value;

use super::{Sandbox, condition};
use crate::manifest;

fn pools(instances: &[Value]) -> Vec<&str> {
    instances.iter().map(|instance| instance["nodePool"].as_str().unwrap()).collect()
}

fn falls_back_and_returns(fault: &str) {
    let sandbox = Sandbox::start_set_to(
        "{offerings: {unavailableFor: 20s}, pool: {firstBackoff: 10s, longestBackoff: 20s}}",
        &[],
    );
    sandbox.fault(fault);
    sandbox.apply_example("zone-fallback");
    sandbox.until_running(2);
    assert_eq!(pools(&sandbox.launched()), ["fallback"; 2]);
    sandbox.until_event("NodePool", "FailedLaunch", "us-east-1a");

    sandbox.fault("{kind: Clear}");
    std::thread::sleep(std::time::Duration::from_secs(21));
    for replicas in [3, 5] {
        sandbox.scale("web", replicas);
        sandbox.until_running(replicas);
    }
    assert_eq!(pools(&sandbox.launched()[2..]), ["primary"; 3]);
    sandbox.until_nothing_leaks();
}

#[test]
fn a_zone_without_capacity_gives_way_to_the_fallback_pool() {
    falls_back_and_returns("{kind: NoCapacity, match: {zone: us-east-1a}}");
}

#[test]
#[ignore = "slow: waits out a back-off"]
fn a_zone_that_refuses_launches_gives_way_to_the_fallback_pool() {
    falls_back_and_returns("{kind: LaunchError, code: UnauthorizedOperation, match: {zone: us-east-1a}}");
}

#[test]
#[ignore = "slow: waits out a launch"]
fn another_pool_is_served_while_a_launch_hangs() {
    let sandbox = Sandbox::start(&[]);
    sandbox.fault("{kind: Outage, action: CreateFleet, match: {capacityType: spot}}");
    let patient = "{name: primary, annotations: {fleetwright.io/config: 'claim: {launchTimeout: 1h}'}}";
    sandbox.apply(&manifest("zone-fallback").replace("{name: primary}", patient));
    sandbox.until("the primary pool has claims", || !sandbox.list("nodeclaims").is_empty());
    sandbox.apply_example("workers");
    sandbox.until("the workers run", || {
        sandbox.list("pods").iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 4
    });
    assert_eq!(pools(&sandbox.launched()), ["workers"; 4]);
    sandbox.fault("{kind: Clear}");
    sandbox.until_running(6);
    assert_eq!(sandbox.launched().len(), 6);
}

fn until_claim(sandbox: &Sandbox, kind: &str, status: &str) {
    sandbox.until(&format!("{kind} is {status}"), || {
        sandbox.list("nodeclaims").iter().any(|claim| condition(claim, kind)["status"] == status)
    });
}

#[test]
#[ignore = "slow: waits for a slow boot"]
fn a_slow_gpu_node_whose_kubelet_restarts_gets_no_twin() {
    let sandbox = Sandbox::start(&[]);
    sandbox.fault("{kind: SlowBoot, delay: 15s}");
    sandbox.apply_example("slow-gpu-boot");
    until_claim(&sandbox, "NodeHealthy", "True");
    sandbox.fault("{kind: KubeletRestart, down: 15s, delay: 15s}");
    sandbox.until_running(1);
    until_claim(&sandbox, "Initialized", "True");

    // The startup taint comes back and evicts the pod, which is then made again.
    sandbox.fault("{kind: KubeletRestart, down: 15s, delay: 15s, retaint: true}");
    until_claim(&sandbox, "NodeHealthy", "False");
    sandbox.kubectl(&["delete", "pod", "cuda", "--force", "--ignore-not-found"], "").text();
    sandbox.apply_example("slow-gpu-boot");
    sandbox.until_running(1);
    assert_eq!(sandbox.launched().len(), 1);
}

#[test]
#[ignore = "slow: waits for a kubelet to be missed"]
fn a_kubelet_that_never_returns_is_replaced_once() {
    let sandbox = Sandbox::start(&[]);
    sandbox.fault("{kind: SlowBoot, delay: 20s}");
    let impatient = "{name: gpu, annotations: {fleetwright.io/config: 'claim: {notReadyGrace: 20s}'}}";
    sandbox.apply(&manifest("slow-gpu-boot").replace("{name: gpu}", impatient));
    until_claim(&sandbox, "NodeHealthy", "True");
    sandbox.fault("{kind: KubeletRestart}");
    until_claim(&sandbox, "NodeHealthy", "False");
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let lapsed = time(&condition(&sandbox.list("nodeclaims")[0], "NodeHealthy")["lastTransitionTime"]);
    sandbox.until_running(1);
    let launched = sandbox.launched();
    assert_eq!(launched.len(), 2);
    assert!(time(&launched[1]["launchedAt"]).duration_since(lapsed).as_secs() >= 20);
}

#[test]
#[ignore = "slow: waits for a second launch"]
fn a_pod_that_needed_the_missing_memory_runs_on_the_second_launch() {
    let sandbox = Sandbox::start(&[]);
    sandbox.fault("{kind: SmallerNode, percent: 10}");
    sandbox.apply_example("snug");
    sandbox.until_running(1);
    assert_eq!(sandbox.launched().len(), 2);
    sandbox.until_event("NodeClaim", "FailedConsistencyCheck", "smaller");
}

#[test]
#[ignore = "slow: waits for a kubelet to be missed"]
fn interrupted_dead_and_absent_nodes_are_replaced() {
    let sandbox = Sandbox::start(&[]);
    sandbox.fault("[{kind: NeverJoins, match: {zone: us-east-1a}}, {kind: Throttle, action: CreateFleet, for: 5s}]");
    let impatient = "{name: primary, annotations: {fleetwright.io/config: '{claim: {registrationTimeout: 10s}}'}}";
    sandbox.apply(&manifest("zone-fallback").replace("{name: primary}", impatient));
    sandbox.until_event("NodeClaim", "FailedLaunch", "RegistrationTimeout");
    sandbox.fault("{kind: Clear}");
    sandbox.kubectl(&["delete", "nodepool", "primary"], "").text();
    for fault in ["SpotInterruption", "Terminate"] {
        sandbox.until_running(2);
        sandbox.until("two instances are left", || sandbox.alive().len() == 2 && sandbox.list("nodeclaims").len() == 2);
        let before = sandbox.launched().len();
        sandbox.fault(&format!("{{kind: {fault}, count: 1}}"));
        sandbox.until("one more is launched", || sandbox.launched().len() == before + 1);
    }
    sandbox.until_running(2);
    sandbox.until_nothing_leaks();
    sandbox.until_event("NodeClaim", "SpotInterrupted", "");
}
