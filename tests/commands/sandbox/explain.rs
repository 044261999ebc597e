//! Each known failure, as `explain` alone tells it.

use super::{Sandbox, condition};
use crate::manifest;

/// Waits until one answer has all the words.
#[track_caller]
fn until_told(sandbox: &Sandbox, kind: &str, name: &str, words: &[&str]) {
    let mut last = String::new();
    sandbox.until(&format!("explain {kind} {name} says {words:?}"), || {
        let told = sandbox.on_laptop(&["explain", kind, name]);
        if std::mem::replace(&mut last, told.out.lines().next().unwrap_or_default().to_owned()) != last {
            println!("{}{}", told.out, told.errors);
        }
        words.iter().all(|word| told.out.contains(word))
    });
}

fn first_pod(sandbox: &Sandbox, app: &str) -> serde_json::Value {
    let find = || sandbox.list("pods").into_iter().find(|pod| pod["metadata"]["labels"]["app"] == app);
    sandbox.until("the pod exists", || find().is_some());
    find().unwrap()
}

#[test]
fn a_refused_pod_gets_a_line_for_each_pool_and_a_node_says_why_it_is_no_smaller() {
    let sandbox = Sandbox::start(&[]);
    sandbox.apply_example("daemon-overhead");
    sandbox.apply(manifest("workers").split("---").next().unwrap());
    let pod = |name: &str, spec: &str, cpu: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{{spec}, containers: [{{name: main, image: pause, resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}"
        )
    };
    sandbox.apply(&format!("---\n{}", pod("huge", "tolerations: [{key: team, value: blue}]", "8")));
    sandbox.apply(&format!("---\n{}", pod("gated", "schedulingGates: [{name: example.com/quota}]", "1")));
    sandbox.apply(&format!(
        "---\n{}",
        pod(
            "far",
            "tolerations: [{operator: Exists}], nodeSelector: {topology.kubernetes.io/zone: us-east-1c, owner: team}",
            "1"
        )
    ));
    let sized = "needs 8 CPUs; the largest type in pool team has 7.73 CPUs after its daemons. Nearest: t3.2xlarge";
    until_told(
        &sandbox,
        "pod",
        "huge",
        &["no pool can serve it", sized, "0.27 CPUs short", "does not tolerate the taint team=workers"],
    );
    until_told(
        &sandbox,
        "pod",
        "default/far",
        &["zone in [us-east-1c], which pool team cannot launch", "has topology.kubernetes.io/zone=us-east-1"],
    );
    until_told(&sandbox, "pod", "gated", &["scheduling gates example.com/quota"]);
    let as_plugin =
        sandbox.kubectl(&["fleetwright", "explain", "pod", "huge", "-n", "default", "-o", "json"], "").json();
    assert_eq!(as_plugin["pools"].as_array().unwrap().len(), 2);

    sandbox.until("web runs", || first_pod(&sandbox, "web")["status"]["phase"] == "Running");
    let node = first_pod(&sandbox, "web")["spec"]["nodeName"].as_str().unwrap().to_owned();
    let price = format!("${:.4} an hour", sandbox.alive()[0]["pricePerHour"].as_f64().unwrap());
    until_told(
        &sandbox,
        "node",
        &node,
        &[
            "1 like default/web",
            "t3.small",
            &price,
            "1 pod slot short (it has 4, and its daemons take 4)",
            "nothing would make pod default/web again",
        ],
    );
    until_told(&sandbox, "nodepool", "team", &["cpu 2 of 100", "may retire 1 as Empty"]);
    for (kind, name) in [("pod", "absent"), ("node", "absent"), ("nodepool", "absent"), ("pod", "../secrets/x")] {
        sandbox.on_laptop(&["explain", kind, name]).assert_bad_input(&[name]);
    }
}

#[test]
#[ignore = "slow: waits for a kubelet to be missed"]
fn a_failing_zone_and_a_slow_gpu_node() {
    let sandbox = Sandbox::start(&[]);
    sandbox.fault("[{kind: NoCapacity}, {kind: SlowBoot, delay: 1h}]");
    sandbox.apply(
        &manifest("zone-fallback")
            .replace("values: [us-east-1b, us-east-1c]", "values: [us-east-1a]")
            .replace("replicas: 2", "replicas: 1"),
    );
    let web = first_pod(&sandbox, "web")["metadata"]["name"].as_str().unwrap().to_owned();
    until_told(
        &sandbox,
        "pod",
        &web,
        &[
            "all that pool primary could launch for it is unavailable: InsufficientInstanceCapacity",
            "in us-east-1a, until",
        ],
    );
    sandbox.fault("[{kind: Clear}, {kind: NoCapacity, match: {zone: us-east-1a}}, {kind: SlowBoot, delay: 1h}]");
    sandbox.apply(&manifest("zone-fallback").replace("replicas: 2", "replicas: 1"));
    until_told(&sandbox, "pod", &web, &["runs on node", "of pool fallback", "FailedLaunch"]);
    until_told(
        &sandbox,
        "nodepool",
        "primary",
        &["next pool by weight", "InsufficientInstanceCapacity for c7g.large (spot) in us-east-1a"],
    );

    sandbox.apply_example("slow-gpu-boot");
    until_told(
        &sandbox,
        "pod",
        "cuda",
        &[
            "waits for NodeClaim gpu-",
            "not yet: the node has the taint node.cilium.io/agent-not-ready",
            "It is given up in",
        ],
    );
    sandbox.fault("{kind: KubeletRestart}");
    until_told(
        &sandbox,
        "pod",
        "cuda",
        &["waits for NodeClaim gpu-", "the node is not Ready. It keeps its pods, and no other node is bought"],
    );
}

#[test]
#[ignore = "slow: waits for a node to expire"]
fn a_blocked_expiry() {
    let sandbox = Sandbox::start(&[]);
    sandbox.apply_example("blocked-expiry");
    sandbox.until_running(4);
    let db = first_pod(&sandbox, "db");
    sandbox.until("a drain is blocked", || {
        sandbox.list("nodeclaims").iter().any(|claim| condition(claim, "Drained")["reason"] == "Blocked")
    });
    let blocker = "PodDisruptionBudget db allows no disruption";
    until_told(
        &sandbox,
        "pod",
        db["metadata"]["name"].as_str().unwrap(),
        &["holds up its drain", blocker, "gets no new node until it can move"],
    );
    until_told(
        &sandbox,
        "node",
        db["spec"]["nodeName"].as_str().unwrap(),
        &["its drain is blocked", "it has expired, after 90s", blocker, "no terminationGracePeriod"],
    );
}

#[test]
#[ignore = "slow: a control plane of its own"]
fn a_spot_fleet_that_is_spread_over_types() {
    let sandbox = Sandbox::start(&[]);
    sandbox.apply(&manifest("instance-type-spread").replace("replicas: 50", "replicas: 9"));
    until_told(&sandbox, "nodepool", "default", &["Spot vCPUs: m5", "22%", "11%", "no type over 25%"]);

    let eight_types = manifest("instance-type-spread")
        .replace("web", "wide")
        .replace("- maxSkew: 1", "- minDomains: 8\n          maxSkew: 1");
    sandbox.apply(&eight_types.replace("replicas: 50", "replicas: 8"));
    let unbound = || Vec::from_iter(sandbox.list("pods").into_iter().filter(|pod| pod["spec"]["nodeName"].is_null()));
    sandbox.until("all pods but one are bound", || sandbox.list("pods").len() == 17 && unbound().len() == 1);
    let line = "default   0        its spread over node.kubernetes.io/instance-type, with maxSkew 1";
    until_told(
        &sandbox,
        "pod",
        unbound()[0]["metadata"]["name"].as_str().unwrap(),
        &["no pool can serve it", line, "minDomains 8, and there are 7"],
    );
}
