//! Outcomes that must not depend on when something happens.

use serde_json::{Value, json};

use crate::{example, passing_run};

fn millis(count: u64) -> String {
    format!("{count}ms")
}

/// The node registers at about 34 s, is Ready at 42 s, and is whole at 102 s.
fn slow_gpu(timeline: &[Value], launches: u32) -> Value {
    let slow = json!({"at": "0s", "fault": {"kind": "SlowBoot", "delay": "1m"}});
    json!({
        "duration": "25m",
        "manifests": ["../manifests/base.yaml", "../manifests/slow-gpu-boot.yaml"],
        "timeline": ([&[slow], timeline].concat()),
        "expect": [{"measure": "launches", "equals": launches}, {"measure": "pendingPods", "equals": 0}],
    })
}

#[test]
fn a_slow_gpu_node_gets_no_twin_whenever_its_kubelet_restarts() {
    let around_initialization = (101_000..104_000).step_by(125);
    for (seed, at) in (30_000..130_000).step_by(7_000).chain(around_initialization).enumerate() {
        let fault = json!({"kind": "KubeletRestart", "down": "90s", "delay": "2m", "retaint": seed % 2 == 0});
        passing_run(&slow_gpu(&[json!({"at": millis(at), "fault": fault})], 1), seed as u64);
    }
}

#[test]
fn a_crash_during_a_lapse_buys_no_twin() {
    for at in ["50s", "80s", "3m"] {
        let restart = json!({"at": "70s", "fault": {"kind": "KubeletRestart", "down": "3m", "delay": "1m"}});
        passing_run(&slow_gpu(&[restart, json!({"at": at, "crash": {"for": "5s"}})], 1), 1);
    }
}

#[test]
fn a_crash_at_any_moment_of_a_launch_leaks_nothing_and_repeats_nothing() {
    for (seed, at) in (10_900..13_000).step_by(45).enumerate() {
        let document = json!({
            "duration": "8m",
            "manifests": ["../manifests/base.yaml"],
            "timeline": [
                {"at": "10s", "apply": ["../manifests/workers.yaml"]},
                {"at": millis(at), "crash": {"for": if seed % 3 == 0 { "2m" } else { "0s" }}},
            ],
            "expect": [
                {"measure": "launches", "equals": 4},
                {"measure": "claims", "equals": 4},
                {"measure": "runningPods", "equals": 4},
            ],
        });
        passing_run(&document, seed as u64);
    }
}

#[test]
fn a_hung_launch_in_one_pool_does_not_delay_another() {
    let seconds_to_launch = |is_hung: bool, seed| {
        let mut document = example("hung-launch");
        document["watchDelay"] = json!("0s");
        document["timeline"].as_array_mut().unwrap().retain(|step| is_hung || step["fault"].is_null());
        passing_run(&document, seed).expectations[0].actual.unwrap()
    };
    for seed in 1..=3 {
        // Each call to the API server takes a random 2 to 10 ms, and the two runs draw differently.
        let (hung, free) = (seconds_to_launch(true, seed), seconds_to_launch(false, seed));
        assert!(hung <= free + 0.05, "{hung} s against {free} s");
    }
}

#[test]
fn only_a_young_node_counts_as_room_for_new_pods_through_a_lapse() {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "late"},
        "spec": {
            "tolerations": [{"key": "team", "operator": "Exists"}],
            "containers": [{"name": "main", "resources": {"requests": {"cpu": "100m"}}}],
        },
    });
    for (minute, launches) in [(5, 0), (20, 1)] {
        let at = |seconds: u64| format!("{}s", minute * 60 + seconds);
        let document = json!({
            "duration": "30m",
            "manifests": ["../manifests/base.yaml", "../manifests/workers.yaml"],
            "timeline": [
                {"at": at(0), "fault": {"kind": "KubeletRestart", "down": "3m"}},
                {"at": at(10), "apply": [pod]},
            ],
            "expect": [{"measure": "launches", "since": at(0), "equals": launches}, {"measure": "runningPods", "equals": 5}],
        });
        passing_run(&document, 1);
    }
}

#[test]
fn a_pool_sets_its_own_grace() {
    let mut pool = crate::read(&crate::folder().join("../manifests/slow-gpu-boot.yaml")).remove(0);
    pool["metadata"]["annotations"] = json!({"fleetwright.io/config": "claim: {notReadyGrace: 1m}"});
    let timeline = [
        json!({"at": "0s", "apply": [pool]}),
        json!({"at": "1m", "fault": {"kind": "KubeletRestart"}}),
        json!({"at": "1m55s", "expect": [{"measure": "launches", "equals": 1}]}),
        json!({"at": "2m15s", "expect": [{"measure": "launches", "equals": 2}]}),
    ];
    passing_run(&slow_gpu(&timeline, 2), 1);
}

#[test]
fn a_kubelet_that_never_returns_is_replaced_after_the_grace_whenever_it_stops() {
    // Before its first Ready, only its silence tells it from a slow one.
    for (at, replaced_by) in [("37s", "7m"), ("50s", "6m10s"), ("101s", "7m")] {
        let timeline = [
            json!({"at": at, "fault": {"kind": "KubeletRestart"}}),
            json!({"at": "5m30s", "expect": [{"measure": "launches", "equals": 1}]}),
            json!({"at": replaced_by, "expect": [{"measure": "launches", "equals": 2}]}),
        ];
        passing_run(&slow_gpu(&timeline, 2), 1);
    }
}

#[test]
fn a_young_node_counts_with_devices_that_no_pod_had_asked_for() {
    let [pool, cuda] =
        <[Value; 2]>::try_from(crate::read(&crate::folder().join("../manifests/slow-gpu-boot.yaml"))).unwrap();
    let mut plain = cuda.clone();
    (plain["metadata"]["name"], plain["spec"]["containers"][0]["resources"]) = (json!("plain"), json!({}));
    plain["spec"]["nodeSelector"] = json!({"node.kubernetes.io/instance-type": "g5.xlarge"});
    let restart = json!({"at": "3m", "fault": {"kind": "KubeletRestart", "down": "5s", "delay": "2m"}});
    let mut document = slow_gpu(&[restart, json!({"at": "3m30s", "apply": [cuda]})], 1);
    document["manifests"] = json!(["../manifests/base.yaml", pool, plain]);
    passing_run(&document, 1);
}
