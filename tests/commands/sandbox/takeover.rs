//! Shadow mode, and the way over from Karpenter and back.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::peer::Peer;
use super::release::Release;
use super::{Sandbox, condition};
use crate::{items, manifest, needed_path};

fn shadow_values() -> Value {
    json!({"shadow": true, "config": {"shadow": {"interval": "2s"}, "disruption": {"nominationWindow": "1s"}}})
}

/// Neither the API server nor AWS has been asked to change anything. No other controller may run meanwhile.
fn assert_shadow_alone_only_reads(sandbox: &Sandbox, release: &Release<'_>, until: impl Fn(&Value) -> bool) {
    let before = sandbox.aws_calls();
    let mut shadow = release.start_pod();
    sandbox.until("the shadow has its say", || shadow.printed().iter().any(&until));
    shadow.stop();
    let after = sandbox.aws_calls();
    let called = Vec::from_iter(
        after.as_object().unwrap().iter().filter(|(action, count)| before[action] != **count).map(|(action, _)| action),
    );
    assert!(
        called.len() > 3 && called.iter().all(|action| action.starts_with("Describe") || *action == "GetProducts"),
        "{called:?}"
    );
    let verbs = BTreeSet::from_iter(release.requests().iter().map(|entry| entry["verb"].as_str().unwrap().to_owned()));
    assert_eq!(Vec::from_iter(verbs), ["get", "list", "watch"]);
    release.assert_nothing_was_forbidden();
}

fn nodes_in(nodes: &Value) -> u64 {
    items(&nodes["nodes"]).iter().map(|like| like["count"].as_u64().unwrap()).sum()
}

#[test]
#[ignore = "needs helm"]
fn a_shadow_says_what_it_would_launch_and_retire_and_writes_nothing() {
    let sandbox = Sandbox::start(&["--no-controller"]);
    let (shadows, actors) = (sandbox.install("shadow", &shadow_values()), sandbox.install("actor", &json!({})));
    let mut actor = actors.start_pod();
    sandbox.until("the class is Ready", || condition(&sandbox.list("ec2nodeclasses")[0], "Ready")["status"] == "True");
    let mut shadow = shadows.start_pod();
    sandbox.until("the shadow has seen the empty fleet", || !shadow.printed().is_empty());
    sandbox.apply(&manifest("fleet").replace("30s", "0s").replace("replicas: 10", "replicas: 4"));
    sandbox.until_running(4);
    sandbox.until("the shadow has replayed the scale-up, at the same price", || {
        let replays = Vec::from_iter(shadow.printed().into_iter().filter(|report| report["kind"] == "scaleUp"));
        let total = |side: &str| replays.iter().map(|report| nodes_in(&report[side])).sum::<u64>();
        (total("observed"), total("proposed")) == (4, 4)
            && replays.iter().all(|report| report["differencePerHour"] == 0.0)
    });
    shadow.stop();
    actor.stop();

    let price = sandbox.alive()[0]["pricePerHour"].as_f64().unwrap();
    let differs_by =
        |report: &Value, nodes: f64| (report["differencePerHour"].as_f64().unwrap() - nodes * price).abs() < 1e-6;
    sandbox.scale("app", 6);
    assert_shadow_alone_only_reads(&sandbox, &shadows, |report| {
        nodes_in(&report["launch"]) == 2 && differs_by(report, 2.0)
    });
    sandbox.scale("app", 2);
    sandbox.until_running(2);
    assert_shadow_alone_only_reads(&sandbox, &shadows, |report| {
        items(&report["retire"]).iter().filter(|old| old["cause"] == "Empty").count() == 2 && differs_by(report, -2.0)
    });
    sandbox.scale("app", 0);
    sandbox.until_running(0);
    for (name, node) in ["a", "b", "c", "d"].into_iter().zip(sandbox.list("nodes")) {
        let spec = json!({"nodeName": node["metadata"]["name"], "containers": [{"name": "main", "image": "pause"}]});
        let owner = json!({"apiVersion": "apps/v1", "kind": "Unknown", "name": name, "uid": name, "controller": true});
        let metadata = json!({"name": name, "ownerReferences": [owner]});
        sandbox.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string());
    }
    assert_shadow_alone_only_reads(&sandbox, &shadows, |report| {
        let underused = items(&report["retire"]).iter().filter(|old| old["cause"] == "Underutilized");
        let count = underused.map(|old| items(&old["nodeClaims"]).len()).sum::<usize>();
        (1..=3).contains(&count) && differs_by(report, -(count as f64))
    });
    assert_eq!(sandbox.launched().len(), 4);
}

fn is_read(request: &Value) -> bool {
    ["get", "list", "watch"].iter().any(|verb| request["verb"] == *verb)
}

fn claims_of(sandbox: &Sandbox, pool: &str) -> Vec<Value> {
    let all = sandbox.list("nodeclaims").into_iter();
    all.filter(|claim| claim["metadata"]["labels"]["karpenter.sh/nodepool"] == pool).collect()
}

/// What GitOps manages.
fn specs(sandbox: &Sandbox) -> Vec<[Value; 3]> {
    let own = |object: &Value| {
        [&object["spec"], &object["metadata"]["generation"], &object["metadata"]["labels"]].map(Value::clone)
    };
    sandbox.list("nodepools,ec2nodeclasses").iter().map(own).collect()
}

/// Waits until whoever leads has put its own hash on every claim, and so has judged each for drift.
fn until_adopted(sandbox: &Sandbox, is_by_fleetwright: bool) {
    sandbox.until("every claim is adopted and Ready", || {
        claims_of(sandbox, "fleet").iter().all(|claim| {
            let versions = ["karpenter.sh/nodepool-hash-version", "karpenter.k8s.aws/ec2nodeclass-hash-version"];
            let is_ours = |key| claim["metadata"]["annotations"][key].to_string().contains("fleetwright");
            versions.map(is_ours) == [is_by_fleetwright; 2] && condition(claim, "Ready")["status"] == "True"
        })
    });
}

#[test]
#[ignore = "needs PEER_BIN and helm: Karpenter's controller, beside the chart"]
fn karpenters_fleet_is_shadowed_taken_over_scaled_and_given_back_whole() {
    let program = needed_path("PEER_BIN");
    let sandbox = Sandbox::start(&["--no-controller"]);
    let karpenter = Peer::start(&program, &sandbox);
    let shadows = sandbox.install("shadow", &shadow_values());
    let mut shadow = shadows.start_pod();
    sandbox.until("the shadow has seen the empty fleet", || !shadow.printed().is_empty());
    sandbox.apply(&manifest("fleet").replace("replicas: 10", "replicas: 6"));
    sandbox.until_running(6);
    until_adopted(&sandbox, false);
    sandbox.until("the shadow has replayed Karpenter's scale-up", || {
        shadow.printed().iter().any(|report| report["kind"] == "scaleUp" && nodes_in(&report["proposed"]) > 0)
    });
    shadow.stop();
    assert!(shadows.requests().iter().all(is_read));
    let original = sandbox.alive();

    // In another pool, Karpenter is left with a drain that it cannot finish.
    let in_other = |arguments: &[&str], input: &str| {
        sandbox.kubectl(&[arguments, &["--namespace=kube-public"]].concat(), input).text()
    };
    in_other(&["apply", "-f", "-"], &manifest("workers").replace("replicas: 4", "replicas: 1"));
    in_other(&["create", "pdb", "worker", "--selector=app=worker", "--min-available=1"], "");
    in_other(&["rollout", "status", "deployment/worker"], "");
    let drained = claims_of(&sandbox, "workers").remove(0)["metadata"]["name"].clone();
    sandbox.kubectl(&["delete", "nodeclaim", drained.as_str().unwrap(), "--wait=false"], "").text();
    sandbox.until("Karpenter drains", || {
        claims_of(&sandbox, "workers").iter().any(|claim| !condition(claim, "Drained").is_null())
    });
    let managed = specs(&sandbox);

    let release = sandbox.install("fleetwright", &json!({}));
    let replicas = [release.start_pod(), release.start_pod()];
    sandbox.scale("app", 7);
    sandbox.until_running(7);
    assert!(replicas.iter().all(|own| !own.leads() && own.shards() == 0));
    let only_waits = |entry: &Value| {
        is_read(entry)
            || entry["objectRef"]["resource"] == "leases"
            || entry["requestURI"].to_string().contains("dryRun=All")
    };
    assert!(release.requests().iter().all(only_waits));

    // Each handover comes while a node is on its way.
    let until_launched = |count| {
        sandbox.until("a node is on its way", || {
            claims_of(&sandbox, "fleet").iter().filter(|claim| claim["status"]["providerID"].is_string()).count()
                == count
        });
    };
    sandbox.scale("app", 8);
    until_launched(8);
    karpenter.stop();
    sandbox.until_running(8);
    until_adopted(&sandbox, true);
    sandbox.scale("app", 11);
    sandbox.until_running(11);
    sandbox.until_event("NodeClaim", "FailedDraining", "PodDisruptionBudget worker");
    in_other(&["delete", "pdb", "worker"], "");
    sandbox.until("the drain has ended", || {
        claims_of(&sandbox, "workers").iter().all(|claim| claim["metadata"]["name"] != drained)
    });
    let has_network = |claim: &Value| claim["metadata"]["annotations"]["fleetwright.io/network"].is_string();
    sandbox.until("each claim has its subnet and groups, for drift", || {
        claims_of(&sandbox, "fleet").iter().all(has_network)
    });

    let _karpenter = Peer::start(&program, &sandbox);
    sandbox.scale("app", 12);
    until_launched(12);
    replicas.iter().for_each(|own| own.signal(Signal::SIGTERM));
    sandbox.until_running(12);
    until_adopted(&sandbox, false);
    sandbox.scale("app", 13);
    sandbox.until_running(13);
    sandbox.until("Karpenter has judged every node for consolidation", || {
        claims_of(&sandbox, "fleet").iter().all(|claim| condition(claim, "Consolidatable")["status"] == "True")
    });

    let (claims, alive) = (claims_of(&sandbox, "fleet"), sandbox.alive());
    assert!(claims.iter().all(|claim| condition(claim, "Drifted").is_null()), "{claims:#?}");
    assert!(original.iter().all(|old| alive.iter().any(|own| own["id"] == old["id"])));
    let of_fleet = |all: &[Value]| all.iter().filter(|own| own["nodePool"] == "fleet").count();
    assert_eq!((original.len(), of_fleet(&alive), of_fleet(&sandbox.launched())), (6, 13, 13));
    assert_eq!(specs(&sandbox), managed);
    release.assert_nothing_was_forbidden();
}
