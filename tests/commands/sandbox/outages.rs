//! The API server, etcd and AWS fail under a running controller. It recovers by itself, and ends nothing meanwhile.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use super::Sandbox;
use super::relay::{Ailment, Relay};
use super::replica::Replica;
use crate::{manifest, needed_variable};

/// Quick to give a connection up and to end what seems unowned, and slow to give a launch up.
const SETTINGS: &str = "
    index: {watchTimeout: 5s, listTimeout: 10s, retry: {first: 200ms, longest: 2s}}
    calls: {kubernetesTimeout: 5s}
    garbage: {interval: 2s, minAge: 5s}
    claim: {launchTimeout: 5m}";
/// A node is soon taken for empty, though not while pods are still promised to it.
const HASTE: &str = "
    disruption: {nominationWindow: 5s}
    provisioner: {retryInterval: 1s}";
/// Longer than a Lease lasts, and than it takes to end a node that seems empty or unowned.
const AILS_FOR: Duration = Duration::from_secs(20);

/// Four pods with a node each, which goes as soon as it is empty.
fn start_workers(sandbox: &Sandbox) {
    sandbox.apply(&manifest("workers").replace("30s", "0s").replace("cpu: 20", "cpu: 200"));
    sandbox.until_running(4);
}

fn until_tagged(sandbox: &Sandbox) {
    let is_tagged = |instance: &Value| instance["tags"]["karpenter.sh/nodeclaim"].is_string();
    sandbox.until("each instance has the name of its claim", || sandbox.alive().iter().all(is_tagged));
}

#[track_caller]
fn assert_exactly(sandbox: &Sandbox, nodes: usize) {
    sandbox.until_running(nodes);
    sandbox.until_nothing_leaks();
    assert_eq!((sandbox.launched().len(), sandbox.alive().len()), (nodes, nodes));
}

struct Relayed {
    controller: Replica,
    relay: Relay,
    sandbox: Sandbox,
}

fn start_controller(sandbox: &Sandbox, relay: &Relay, flags: &[&str]) -> Replica {
    let settings = sandbox.dir.path().join("relayed.yaml");
    std::fs::write(&settings, [SETTINGS, HASTE].concat()).unwrap();
    let mut command = sandbox.command("env", &[&format!("KUBECONFIG={}", relay.kubeconfig.display())]);
    command.args([env!("CARGO_BIN_EXE_fleetwright"), "run", "--config"]).arg(settings).args(flags);
    Replica::start(sandbox, command, "relayed".to_owned(), "/readyz")
}

impl Relayed {
    fn start(flags: &[&str]) -> Self {
        let sandbox = Sandbox::start(&["--no-controller"]);
        let relay = Relay::start(&sandbox);
        let controller = start_controller(&sandbox, &relay, flags);
        start_workers(&sandbox);
        Self { controller, relay, sandbox }
    }

    /// During each, one more pod comes.
    fn outlasts(&self, ailments: &[Ailment]) {
        let Self { controller, relay, sandbox } = self;
        for (nodes, &ailment) in (5..).zip(ailments) {
            let before = sandbox.pod_uids();
            relay.set(Some(ailment));
            if ![Ailment::TooManyRequests, Ailment::Hangs].contains(&ailment) {
                let has_listed = || ["pods", "nodes", "nodeclaims"].iter().all(|kind| relay.was_asked_for(kind));
                sandbox.until("the watches have listed again", has_listed);
            }
            sandbox.scale("worker", nodes);
            sleep(AILS_FOR);
            assert_eq!(sandbox.aws_calls()["TerminateInstances"], Value::Null, "{ailment:?}");
            // Of these, only expiry leaves the controller a way to see the pod.
            assert!(
                ailment == Ailment::ExpiredWatches || sandbox.launched().len() < nodes,
                "{ailment:?} had no effect"
            );
            relay.set(None);
            assert_exactly(sandbox, nodes);
            assert!(sandbox.pod_uids().is_superset(&before), "{ailment:?}");
        }
        assert_eq!(controller.metric("fleetwright_actor_restarts_total", &[]), 0.0);
    }
}

#[test]
#[ignore = "slow: waits out three outages"]
fn a_leader_outlasts_an_api_server_that_throttles_hangs_or_lists_nothing() {
    let cluster = Relayed::start(&[]);
    cluster.outlasts(&[Ailment::TooManyRequests, Ailment::Hangs, Ailment::EmptyLists]);
    assert!(cluster.controller.metric("fleetwright_lease_lapses_total", &[]) >= 2.0);
}

/// With no Lease to lose, the controller goes on acting throughout.
#[test]
#[ignore = "slow: waits out five outages"]
fn no_expired_watch_or_bad_list_is_read_as_everything_being_gone() {
    let flags = ["--disable-leader-election"];
    let cluster = Relayed::start(&flags);
    cluster.outlasts(&[
        Ailment::EmptyLists,
        Ailment::ExpiredWatches,
        Ailment::FailedLists,
        Ailment::TornLists,
        Ailment::Hangs,
    ]);

    // One that starts on empty lists has only the instances' tags to hold against them.
    let Relayed { controller, relay, sandbox } = cluster;
    until_tagged(&sandbox);
    drop(controller);
    relay.set(Some(Ailment::EmptyLists));
    let controller = start_controller(&sandbox, &relay, &flags);
    sandbox.until("it has caught the list out", || controller.has_logged("gives an empty list, but has NodeClaim"));
    relay.set(None);
    sandbox.scale("worker", 10);
    assert_exactly(&sandbox, 10);
}

#[test]
#[ignore = "slow: restarts the control plane three times"]
fn bursts_survive_restarts_of_the_api_server_and_etcd() {
    let sandbox = Sandbox::start_set_to(SETTINGS, &[]);
    start_workers(&sandbox);
    for (round, victims) in (1..).zip([&["kube-apiserver"][..], &["etcd"], &["etcd", "kube-apiserver"]]) {
        let (before, nodes) = (sandbox.pod_uids(), 4 + 12 * round);
        sandbox.scale("worker", nodes);
        sandbox.until("an instance is launched", || sandbox.launched().len() > before.len());
        let killed = Vec::from_iter(victims.iter().map(|name| sandbox.pid(name)));
        killed.iter().for_each(|pid| kill(*pid, Signal::SIGKILL).unwrap());
        sandbox.until("the control plane is back", || {
            victims.iter().all(|name| !killed.contains(&sandbox.pid(name)))
                && [["get", "--raw=/readyz"], ["get", "nodeclaims,pods"]]
                    .iter()
                    .all(|ask| sandbox.kubectl(ask, "").status == Some(0))
        });
        assert_exactly(&sandbox, nodes);
        assert!(sandbox.pod_uids().is_superset(&before), "{victims:?}");
    }
    sandbox.assert_never_restarted();
}

fn waiting_work_is_done_after_aws_was_away(away: Duration) {
    let sandbox = Sandbox::start(&[]);
    start_workers(&sandbox);
    sandbox.fault("{kind: Outage}");
    let node = sandbox.list("nodes")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    sandbox.kubectl(&["delete", "node", &node, "--wait=false"], "").text();
    sandbox.scale("worker", 6);
    // A node that is not Ready has its instance asked about.
    sandbox.fault("{kind: KubeletRestart, down: 20s}");
    sleep(away);
    assert_eq!((sandbox.alive().len(), sandbox.list("nodes").len()), (4, 4));
    sandbox.until_event("NodeClaim", "Retrying", "unavailable");
    let claims = sandbox.list("nodeclaims").len();

    sandbox.fault("{kind: Clear}");
    let returned = Instant::now();
    sandbox.until_running(6);
    println!("{claims} claims as AWS returned; all pods ran {:.0?} later", returned.elapsed());
    sandbox.until("the deleted node's instance has ended", || sandbox.alive().len() == 6);
    sandbox.until_nothing_leaks();
    assert_eq!(sandbox.launched().len(), 7);
    sandbox.assert_never_restarted();
}

#[test]
#[ignore = "slow: waits out an outage"]
fn work_that_waits_while_aws_is_away_is_done_when_it_returns() {
    waiting_work_is_done_after_aws_was_away(Duration::from_secs(40));
}

#[test]
#[ignore = "needs FLEETWRIGHT_LONG: it takes a quarter of an hour"]
fn work_that_waits_for_ten_minutes_without_aws_is_done_too() {
    needed_variable("FLEETWRIGHT_LONG");
    waiting_work_is_done_after_aws_was_away(Duration::from_mins(10));
}
