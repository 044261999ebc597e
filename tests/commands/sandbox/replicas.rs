//! Three replicas of a release, and what may befall them in the middle of a burst.

use nix::sys::signal::Signal;
use serde_json::json;

use super::Sandbox;
use super::release::Release;
use super::replica::Replica;
use crate::{items, manifest};

const NODES: usize = 200;

/// Waits until one leads and each has its share, and puts the leader first.
#[track_caller]
fn until_balanced(sandbox: &Sandbox, replicas: &mut [Replica]) {
    sandbox.until("one replica leads, and the shards are evenly divided", || {
        replicas.sort_by_cached_key(|own| !own.leads());
        replicas.iter().enumerate().all(|(at, own)| own.leads() == (at == 0) && own.shards() == 12 / replicas.len())
    });
}

/// `mishap` comes as soon as the first instance is launched. The leader is first.
fn burst(mishap: impl FnOnce(&Sandbox, &Release<'_>, &mut Vec<Replica>)) {
    let sandbox = Sandbox::start_alone(&["--no-controller"]);
    // The control plane would spend most of its time on their pods.
    sandbox.kubectl(&["delete", "daemonsets", "--all", "-n", "kube-system"], "").text();
    let release = sandbox.install("fleetwright", &json!({"replicas": 3, "rbac": {"dryRunPods": false}}));
    let mut replicas = Vec::from_iter((0..3).map(|_| release.start_pod()));
    until_balanced(&sandbox, &mut replicas);
    sandbox.apply(&manifest("fleet").replace("replicas: 10", &format!("replicas: {NODES}")));
    sandbox.until("an instance is launched", || !sandbox.launched().is_empty());
    mishap(&sandbox, &release, &mut replicas);
    sandbox.until_running(NODES);
    until_balanced(&sandbox, &mut replicas);
    sandbox.until_nothing_leaks();
    assert_eq!((sandbox.launched().len(), sandbox.alive().len()), (NODES, NODES));
    release.assert_nothing_was_forbidden();
}

#[test]
#[ignore = "needs helm"]
fn a_burst_survives_the_death_of_the_leader() {
    burst(|_, _, replicas| drop(replicas.remove(0)));
}

#[test]
#[ignore = "needs helm"]
fn a_burst_survives_the_death_of_a_follower() {
    burst(|_, _, replicas| drop(replicas.remove(1)));
}

#[test]
#[ignore = "needs helm"]
fn a_burst_survives_a_frozen_leader_that_returns() {
    burst(|sandbox, _, replicas| {
        replicas[0].signal(Signal::SIGSTOP);
        until_balanced(sandbox, &mut replicas[1..]);
        replicas[0].signal(Signal::SIGCONT);
        sandbox.until("it has noticed", || replicas[0].metric("fleetwright_lease_lapses_total", &[]) >= 1.0);
    });
}

#[test]
#[ignore = "needs helm"]
fn a_burst_survives_a_rolling_restart() {
    burst(|_, release, replicas| {
        for replica in replicas {
            replica.stop();
            *replica = release.start_pod();
        }
    });
}

#[test]
#[ignore = "needs helm"]
fn a_follower_answers_for_the_whole_cluster() {
    let sandbox = Sandbox::start(&["--no-controller", "-f", "manifests/fleet.yaml"]);
    let release = sandbox.install("fleetwright", &json!({}));
    let mut replicas = [release.start_pod(), release.start_pod()];
    until_balanced(&sandbox, &mut replicas);
    sandbox.until_running(10);
    sandbox
        .kubectl(&["run", "huge", "--image=pause", r#"--overrides={"spec":{"nodeSelector":{"no":"such"}}}"#], "")
        .text();
    sandbox.until("the follower shows the leader's refusals and auctions, and the actors of both", || {
        let overview = replicas[1].overview();
        let count = |kind: &str| {
            items(&overview["actors"]).iter().find(|own| own["kind"] == kind).map(|own| own["count"].clone())
        };
        let leader = items(&overview["replicas"]).iter().find(|own| own["isLeader"] == true && own["isSelf"] == false);
        items(&overview["waiting"]["rows"])
            .iter()
            .any(|row| row["example"] == "default/huge" && row["state"] == "refused")
            && !items(&overview["auctions"]).is_empty()
            && [count("claim"), count("provisioner"), count("index")] == [10, 1, 2].map(|count| Some(json!(count)))
            && leader.is_some_and(|own| own["name"].as_str().unwrap().starts_with(&replicas[0].name))
            && (&overview["nodeCount"], &overview["problems"]) == (&json!(10), &json!([]))
    });
    // As on the claims that Karpenter has made.
    let networks = || {
        Vec::from_iter(
            sandbox
                .list("nodeclaims")
                .iter()
                .map(|claim| claim["metadata"]["annotations"]["fleetwright.io/network"].clone()),
        )
    };
    let at_launch = networks();
    sandbox.kubectl(&["annotate", "nodeclaims", "--all", "fleetwright.io/network-"], "").text();
    sandbox.until("EC2 has told each instance's subnet and groups", || {
        networks() == at_launch && at_launch[0].is_string()
    });
    // A sum over both counts each node once.
    assert_eq!(replicas.each_ref().map(|own| own.metric("fleetwright_instances", &[])), [10.0, 0.0]);
    sandbox.until("each node says why it stays, whichever replica has it", || {
        sandbox.list("nodeclaims").iter().all(|claim| super::condition(claim, "Retained")["status"] == "True")
    });
}
