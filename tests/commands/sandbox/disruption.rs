//! Expiry, drift and consolidation, on a real control plane.

use serde_json::Value;

use super::{Sandbox, condition};
use crate::manifest;
use crate::services::{list, planned_price, services};

/// The node of each of the app's pods that is not being deleted.
fn hosts(sandbox: &Sandbox, app: &str) -> Vec<Value> {
    let pods =
        sandbox.kubectl(&["get", "pods", "--all-namespaces", "-l", &format!("app={app}"), "-o", "json"], "").json();
    let staying = crate::items(&pods["items"]).iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    staying.map(|pod| pod["spec"]["nodeName"].clone()).collect()
}

/// Runs the case until all but `db` have left the first node, and returns that.
fn until_db_is_left(sandbox: &Sandbox, manifests: &str, blocker: &str) -> Value {
    sandbox.apply(manifests);
    sandbox.until_running(4);
    let first = hosts(sandbox, "db").remove(0);
    sandbox.until("api and dns are on one other node", || {
        let moved = [hosts(sandbox, "api"), hosts(sandbox, "dns")].concat();
        moved.len() == 4 && moved.iter().all(|host| host.is_string() && *host != first && *host == moved[0])
    });
    sandbox.until("the claim names what blocks it", || {
        sandbox
            .list("nodeclaims")
            .iter()
            .any(|claim| condition(claim, "Drained")["message"].to_string().contains(blocker))
    });
    assert_eq!((hosts(sandbox, "db"), sandbox.alive().len()), (vec![first.clone()], 2));
    first
}

fn until_db_has_left(sandbox: &Sandbox, first: &Value) {
    sandbox.until("db has moved and its node is gone", || {
        let is_gone = sandbox.list("nodes").iter().all(|node| node["metadata"]["name"] != *first);
        is_gone && matches!(&hosts(sandbox, "db")[..], [host] if host.is_string() && host != first)
    });
    sandbox.until_nothing_leaks();
}

#[test]
#[ignore = "slow: waits for a node to expire"]
fn a_budget_holds_back_only_its_own_pod_on_an_expired_node() {
    let sandbox = Sandbox::start(&[]);
    let first = until_db_is_left(&sandbox, &manifest("blocked-expiry"), "PodDisruptionBudget db");
    sandbox.kubectl(&["delete", "pdb", "db"], "").text();
    until_db_has_left(&sandbox, &first);
}

#[test]
#[ignore = "slow: waits for a node to expire"]
fn do_not_disrupt_holds_back_only_its_own_pod_on_an_expired_node() {
    let sandbox = Sandbox::start(&[]);
    let protected = "metadata: {labels: {app: db}, annotations: {karpenter.sh/do-not-disrupt: 'true'}}";
    let case = manifest("blocked-expiry")
        .replace("minAvailable: 1", "minAvailable: 0")
        .replace("metadata: {labels: {app: db}}", protected);
    let first = until_db_is_left(&sandbox, &case, "do-not-disrupt");
    sandbox.kubectl(&["annotate", "pods", "-l", "app=db", "karpenter.sh/do-not-disrupt-"], "").text();
    until_db_has_left(&sandbox, &first);
}

#[test]
#[ignore = "slow: waits for a node to expire"]
fn a_grace_period_ends_a_blocked_drain() {
    let sandbox = Sandbox::start(&[]);
    let case =
        manifest("blocked-expiry").replace("expireAfter: 90s", "expireAfter: 90s\n      terminationGracePeriod: 100s");
    let first = until_db_is_left(&sandbox, &case, "PodDisruptionBudget db");
    until_db_has_left(&sandbox, &first);
}

#[test]
#[ignore = "slow: consolidates 400 pods"]
fn a_shrunken_workload_settles_near_the_price_of_a_fresh_plan() {
    let sandbox = Sandbox::start(&[]);
    sandbox.apply(&list(services(20, 1)));
    sandbox.until_running(400);
    sandbox.apply(&list(services(20, 3)));
    let ceiling = 1.1 * planned_price(services(20, 3));
    sandbox.until("the fleet costs at most 10% more than a fresh plan, and each node says why it stays", || {
        let price: f64 = sandbox.alive().iter().map(|instance| instance["pricePerHour"].as_f64().unwrap()).sum();
        let stays = |claim: &Value| {
            ["NotCheaper", "Settled"].iter().any(|reason| condition(claim, "Retained")["reason"] == *reason)
        };
        price <= ceiling && sandbox.list("nodeclaims").iter().all(stays)
    });
    sandbox.until_running(140);
    sandbox.until_nothing_leaks();
}
