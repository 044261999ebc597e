//! The way over from Karpenter and back, on a stored fleet that Karpenter v1.14.1 made.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::peer::Peer;
use super::recording::{KINDS, LEASE, Recording, name_of};
use super::replica::Replica;
use super::{Sandbox, condition};
use crate::{items, manifest, needed_path};

const HASHES: [(&str, &str); 2] =
    [("NodePool", "karpenter.sh/nodepool-hash"), ("EC2NodeClass", "karpenter.k8s.aws/ec2nodeclass-hash")];

/// Karpenter does without these on a claim that it did not make. It works the first two out again, and the third only
/// labels a metric.
const OPTIONAL: [&str; 3] = [
    r#"condition "Consolidatable""#,
    "/status lastPodEventTime",
    "/metadata/annotations karpenter.sh/nodeclaim-min-values-relaxed",
];

/// Each is a pool and its Deployment: three on-demand nodes, and a spot node whose drain is to be blocked.
fn manifests() -> [String; 2] {
    [
        manifest("fleet").replace("replicas: 10", "replicas: 3").replace("30s", "5s"),
        manifest("workers").replace("replicas: 4", "replicas: 1").replace("[on-demand]", "[spot]"),
    ]
}

fn protect_worker(sandbox: &Sandbox) {
    sandbox.until_running(4);
    sandbox.kubectl(&["create", "pdb", "worker", "--selector=app=worker", "--min-available=1"], "").text();
}

fn pool_of(object: &Value) -> &Value {
    &object["metadata"]["labels"]["karpenter.sh/nodepool"]
}

fn is_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// The fields that an object has, with the finalizers, the kinds of its owners and the conditions that hold.
fn shape(object: &Value) -> BTreeSet<String> {
    let mut parts = BTreeSet::new();
    for path in ["/metadata/labels", "/metadata/annotations", "/spec", "/status"] {
        let keys = object.pointer(path).and_then(Value::as_object).into_iter().flat_map(|fields| fields.keys());
        parts.extend(keys.map(|key| format!("{path} {key}")));
    }
    parts.extend(items(&object["metadata"]["finalizers"]).iter().map(|name| format!("finalizer {name}")));
    parts.extend(items(&object["metadata"]["ownerReferences"]).iter().map(|owner| format!("owner {}", owner["kind"])));
    // Karpenter looks for consistency only every ten minutes, so it is chance whether a young claim has that condition.
    let conditions = items(&object["status"]["conditions"]).iter().filter(|own| own["type"] != "ConsistentStateFound");
    let holding = conditions.filter(|own| own["status"] == "True");
    parts.extend(holding.map(|own| format!("condition {}", own["type"])));
    parts
}

/// With `PEER_BIN`, this also leaves a new recording in the target folder.
#[test]
#[ignore = "needs PEER_BIN: Karpenter's controller"]
fn the_stored_fleet_has_the_shape_that_karpenter_writes() {
    let program = needed_path("PEER_BIN");
    let sandbox = Sandbox::start(&["--no-controller"]);
    let karpenter = Peer::start(&program, &sandbox);
    manifests().iter().for_each(|own| sandbox.apply(own));
    protect_worker(&sandbox);
    let all_hold = |kinds: &str, of: &str| sandbox.list(kinds).iter().all(|own| condition(own, of)["status"] == "True");
    sandbox.until("Karpenter has done all that it does for a node", || {
        all_hold("nodeclaims", "Consolidatable")
            && all_hold("nodepools", "NodeRegistrationHealthy")
            && sandbox.launched().iter().all(|own| own["tags"]["Name"].is_string())
    });
    sandbox.kubectl(&["delete", "nodeclaims", "-l", "karpenter.sh/nodepool=workers", "--wait=false"], "").text();
    sandbox.until("Karpenter drains", || {
        sandbox.list("nodeclaims").iter().any(|claim| !condition(claim, "Drained").is_null())
    });
    let fresh = Recording::take(&sandbox, || karpenter.stop());
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/fleet.json");
    std::fs::write(path, serde_json::to_string_pretty(&fresh).unwrap() + "\n").unwrap();

    let shapes = |recording: &Recording| {
        let tags = recording.instances.iter().map(|own| own.tags.keys().cloned().collect());
        BTreeSet::from_iter(recording.objects.iter().map(shape).chain(tags))
    };
    assert_eq!(shapes(&fresh), shapes(&Recording::stored()), "the new recording is in {path}");
}

/// Starts a controller while the Lease is renewed as Karpenter would, and gives it a pending pod to be tempted by.
fn start_beside_karpenter(sandbox: &Sandbox) -> Replica {
    let versions = || {
        let all = sandbox.list("ec2nodeclasses,nodepools,nodeclaims");
        Vec::from_iter(all.iter().map(|own| own["metadata"]["resourceVersion"].clone()))
    };
    let renew = || {
        sandbox.patch(&LEASE, &json!({"spec": {"renewTime": format!("{:.6}", Timestamp::now())}}));
        std::thread::sleep(Duration::from_secs(2));
    };
    let (before, settings) = (versions(), sandbox.dir.path().join("settings.yaml"));
    std::fs::write(&settings, "{disruption: {nominationWindow: 2s}, garbage: {interval: 2s, minAge: 5s}}").unwrap();
    let command = sandbox.command(env!("CARGO_BIN_EXE_fleetwright"), &["run", "--config", settings.to_str().unwrap()]);
    sandbox.scale("app", 4);
    let controller = std::thread::scope(|scope| {
        let starting = scope.spawn(|| Replica::start(sandbox, command, "fleetwright".to_owned(), "/readyz"));
        while !starting.is_finished() {
            renew();
        }
        starting.join().unwrap()
    });
    (0..3).for_each(|_| renew());
    assert_eq!((controller.leads(), controller.shards(), versions()), (false, 0, before));
    controller
}

/// The nodes that stay have not drifted, have been judged for consolidation, and have their instances' tags.
fn until_judged(sandbox: &Sandbox, count: usize) {
    sandbox.until(&format!("{count} claims are judged"), || {
        let claims = sandbox.list("nodeclaims");
        assert!(claims.iter().all(|claim| condition(claim, "Drifted").is_null()), "{claims:#?}");
        // Drift of the subnet and the groups is judged once this annotation has them.
        let is_judged = |claim: &Value| {
            claim["metadata"]["annotations"]["fleetwright.io/network"].is_string()
                && ["Ready", "Retained"].iter().all(|of| condition(claim, of)["status"] == "True")
        };
        claims.len() == count
            && claims.iter().all(is_judged)
            && sandbox.alive().iter().all(|own| own["tags"]["Name"].is_string())
    });
}

/// Karpenter calls a claim drifted if its hash differs from its owner's at the same version. Where the owner has another
/// version than Karpenter's, it first gives new hashes to the owner and to those claims that have another version too.
fn assert_karpenter_would_rehash(theirs: &[Value], now: &[Value]) {
    for (kind, hash) in HASHES {
        let version = |object: &Value| object["metadata"]["annotations"][format!("{hash}-version")].clone();
        let karpenters = version(theirs.iter().find(|own| own["kind"] == kind).unwrap());
        for object in now.iter().filter(|own| own["kind"] == kind || own["kind"] == "NodeClaim") {
            assert!(version(object).is_string() && version(object) != karpenters, "{hash} of {object:#}");
        }
    }
}

/// What Karpenter made is as it left it, and what Fleetwright made has all that Karpenter's like has.
fn assert_objects_suit_karpenter(theirs: &[Value], now: &[Value]) {
    for object in now {
        let mut of_kind = theirs.iter().filter(|own| own["kind"] == object["kind"]);
        let same = of_kind.clone().find(|own| name_of(own) == name_of(object));
        let model = same.or_else(|| of_kind.find(|own| !is_deleted(own))).unwrap();
        let mut lacking = &shape(model) - &shape(object);
        lacking.retain(|part| same.is_some() || !OPTIONAL.contains(&part.as_str()));
        assert!(lacking.is_empty(), "{} {} lacks {lacking:#?}", object["kind"], name_of(object));
        let Some(same) = same else { continue };
        for path in [
            "/spec",
            "/metadata/uid",
            "/metadata/generation",
            "/metadata/labels",
            "/metadata/finalizers",
            "/metadata/ownerReferences",
            "/status/providerID",
            "/status/nodeName",
            "/status/imageID",
        ] {
            assert_eq!(object.pointer(path), same.pointer(path), "{path} of {}", name_of(object));
        }
    }
}

fn assert_tags_suit_karpenter(theirs: &[Value], now: &[Value]) {
    for instance in now {
        match theirs.iter().find(|own| own["id"] == instance["id"]) {
            Some(same) => assert_eq!(instance["tags"], same["tags"]),
            None => {
                let model = theirs.iter().find(|own| own["nodePool"] == instance["nodePool"]).unwrap();
                for (key, value) in model["tags"].as_object().unwrap() {
                    let is_its_own = ["Name", "karpenter.sh/nodeclaim"].contains(&key.as_str());
                    let tag = &instance["tags"][key];
                    assert!(if is_its_own { tag.is_string() } else { tag == value }, "{key} of {instance}");
                }
            }
        }
    }
}

#[test]
fn a_stored_fleet_is_taken_over_scaled_and_left_fit_for_karpenter() {
    let (recording, sandbox) = (Recording::stored(), Sandbox::start_empty(&["--no-controller", "--boot-time=2s"]));
    let without_first = |manifests: &str| manifests.split_once("---").unwrap().1.to_owned();
    sandbox.apply(&without_first(&manifest("base")));
    recording.restore(&sandbox, || {
        manifests().iter().for_each(|own| sandbox.apply(&without_first(own)));
        protect_worker(&sandbox);
    });
    let (theirs, their_instances, their_pods) = (sandbox.objects(), sandbox.alive(), sandbox.pod_uids());
    let mut controller = start_beside_karpenter(&sandbox);

    // From here on nothing renews Karpenter's Lease.
    sandbox.until_running(5);
    sandbox.until_event("NodeClaim", "FailedDraining", "PodDisruptionBudget worker");
    assert!(sandbox.pod_uids().is_superset(&their_pods));
    sandbox.kubectl(&["delete", "pdb", "worker"], "").text();
    sandbox.until("the drain that Karpenter began has ended", || !sandbox.list(KINDS).iter().any(is_deleted));
    sandbox.until_running(5);
    until_judged(&sandbox, 5);
    let ended = || {
        let all = sandbox.launched().into_iter().filter(|own| own["state"] != "running");
        Vec::from_iter(all.map(|own| own["nodePool"].clone()))
    };
    assert_eq!((sandbox.launched().len(), ended()), (6, vec![json!("workers")]));

    // The pod that goes is one on a node of Karpenter's.
    let node = name_of(theirs.iter().find(|own| own["kind"] == "Node" && pool_of(own) == "fleet").unwrap());
    let pod = sandbox.list("pods").into_iter().find(|pod| pod["spec"]["nodeName"] == node).unwrap();
    sandbox.kubectl(&["annotate", "pod", name_of(&pod), "controller.kubernetes.io/pod-deletion-cost=-1"], "").text();
    sandbox.scale("app", 3);
    sandbox.until("the empty node is gone", || sandbox.list("nodes").iter().all(|own| name_of(own) != node));
    until_judged(&sandbox, 4);
    sandbox.until_nothing_leaks();
    assert_eq!((sandbox.launched().len(), ended().len()), (6, 2));

    assert_ne!(sandbox.lease()["holderIdentity"], recording.lease["holderIdentity"]);
    controller.stop();
    assert_eq!(sandbox.lease()["holderIdentity"], Value::Null);
    let now = sandbox.objects();
    assert_karpenter_would_rehash(&theirs, &now);
    assert_objects_suit_karpenter(&theirs, &now);
    assert_tags_suit_karpenter(&their_instances, &sandbox.alive());
    assert!(sandbox.instance_profile(recording.instance_profile()).contains("<RoleName>"));
}
