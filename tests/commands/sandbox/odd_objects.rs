//! Objects that the API server accepts, however odd, under a running controller. This build panics where a sum overflows.

use std::thread::sleep;
use std::time::Duration;

use fleetwright_engine::names;
use fleetwright_sim::fragments::merged;
use serde_json::{Value, json};

use super::{Sandbox, get};
use crate::hostile::{damaged, thousands_of_terms};
use crate::{cases, manifest};

const SETTINGS: &str = "{provisioner: {batchIdle: 100ms, limits: {nodes: 30}}}";
const LONGEST: &str = "2562047h";

fn pod(name: &str, spec: &Value) -> Value {
    let plain = json!({"containers": [{"name": "main", "image": "pause"}], "nodeSelector": {"odd": "true"}});
    let metadata = json!({"name": name, "namespace": "odd", "labels": {"app": "odd"}, "annotations": {names::DO_NOT_DISRUPT: LONGEST}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": merged(plain, spec)})
}

fn extremes() -> Vec<Value> {
    let (most, selector) = (i64::MAX.to_string(), json!({"matchLabels": {"app": "odd"}}));
    let amounts = json!({"cpu": most, "memory": "8Ei", "ephemeral-storage": "1e30"});
    let huge =
        json!(["a", "b"].map(|name| json!({"name": name, "image": "pause", "resources": {"requests": amounts}})));
    let spread = |key| json!({"topologyKey": key, "maxSkew": i32::MAX, "minDomains": i32::MAX, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    let patient = json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": i64::MAX}]);
    let template = json!({
        "metadata": {"labels": {"odd": "true"}},
        "spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
            "requirements": [{"key": "karpenter.k8s.aws/instance-cpu", "operator": "Lt", "values": [most]}],
            "expireAfter": LONGEST, "terminationGracePeriod": LONGEST,
        },
    });
    let budgets = json!([{"nodes": "2147483647", "schedule": "59 23 29 2 *", "duration": LONGEST}]);
    let pool = json!({"template": template, "limits": amounts, "disruption": {"consolidateAfter": LONGEST, "budgets": budgets}});
    let daemon = json!({"metadata": {"labels": {"app": "daemon"}}, "spec": {"nodeSelector": {names::ARCH: "arm64", "odd": "true"}, "containers": huge}});
    let size = merged(amounts.clone(), json!({"pods": most}));
    let ready = json!([{"type": "Ready", "status": "True", "lastTransitionTime": "9999-12-31T23:59:59Z"}]);
    let mut all = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "odd"}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "odd"}}),
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "odd"}, "spec": pool}),
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "odd", "namespace": "odd"}, "spec": {"selector": {"matchLabels": {"app": "daemon"}}, "template": daemon}}),
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "odd", "namespace": "odd"}, "spec": {"selector": selector, "maxUnavailable": i32::MAX}}),
        json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": "vast", "labels": {names::NODE_POOL: "odd"}},
            "spec": {"providerID": "aws:///*/é?"}, "status": {"capacity": size, "allocatable": size, "conditions": ready},
        }),
        pod("huge", &json!({"containers": huge})),
        pod("huge-bound", &json!({"containers": huge, "nodeName": "vast"})),
        pod("huge-bound-too", &json!({"containers": huge, "nodeName": "vast"})),
        pod("patient", &json!({"terminationGracePeriodSeconds": i64::MAX, "tolerations": patient})),
        pod("spread", &json!({"topologySpreadConstraints": [spread(names::ZONE), spread(names::HOSTNAME)]})),
    ];
    let terms = thousands_of_terms().into_iter().enumerate();
    all.extend(terms.map(|(at, affinity)| pod(&format!("terms-{at}"), &json!({"affinity": affinity}))));
    all
}

#[track_caller]
fn assert_still_serves(sandbox: &Sandbox) {
    sandbox.apply_example("workers");
    sandbox.until_running(4);
    assert_eq!(get(&format!("{}/healthz", sandbox.variable("FLEETWRIGHT_PROBES_URL"))), (200, "ok\n".to_owned()));
    assert_eq!(get(&format!("{}/overview.json", sandbox.variable("FLEETWRIGHT_VIEW_URL"))).0, 200);
    sandbox.assert_never_restarted();
}

/// It may fail only for an object that has gone since it was listed.
fn is_patched(sandbox: &Sandbox, object: &str, edit: &str) -> bool {
    let ran = sandbox.kubectl(&["patch", object, "--type=merge", "-p", edit], "");
    assert!(ran.status == Some(0) || ran.errors.contains("(NotFound)"), "{object}: {}", ran.errors);
    ran.status == Some(0)
}

#[test]
#[ignore = "slow: thousands of affinity terms"]
fn extreme_objects_and_spoilt_annotations_stop_nothing() {
    let sandbox = Sandbox::start_set_to(SETTINGS, &[]);
    let all = json!({"apiVersion": "v1", "kind": "List", "items": extremes()});
    sandbox.kubectl(&["apply", "--server-side", "-f", "-"], &all.to_string()).text();
    sandbox.until("the pods that fit a node run", || {
        let running =
            sandbox.kubectl(&["get", "pods", "-n", "odd", "--field-selector=status.phase=Running", "-o", "name"], "");
        // kube-scheduler's own sums overflow, so it may bind the huge one.
        running.text().lines().filter(|name| !name.contains("huge")).count() == 6
    });
    let last = u64::MAX.to_string();
    for text in ["", "é{[", &last, "-1e999", "9999-12-31T23:59:59Z", &format!("1={last},2={last}"), "{}"] {
        let keys = names::OF_CLAIM_ONLY.into_iter().chain([names::POOL_CONFIG, names::POOL_BULLETIN, names::HELD]);
        let edit = json!({"metadata": {"annotations": Value::from_iter(keys.map(|key| (key, text)))}}).to_string();
        for kind in ["nodeclaims", "nodepools", "nodes"] {
            let objects = sandbox.kubectl(&["get", kind, "-o", "name"], "").text();
            let spoilt = objects.lines().filter(|object| is_patched(&sandbox, object, &edit)).count();
            assert!(spoilt > 0, "none of the {kind} got {text:?}");
        }
        sleep(Duration::from_secs(1));
    }
    sandbox.kubectl(&["delete", "nodepool", "odd"], "").text();
    assert_still_serves(&sandbox);
}

#[test]
#[ignore = "slow: twenty rounds of manifests"]
fn damaged_manifests_stop_nothing() {
    let sandbox = Sandbox::start_set_to(SETTINGS, &[]);
    // A damaged number of replicas would else keep the control plane busy.
    sandbox.kubectl(&["create", "quota", "few", "--hard=pods=30"], "").text();
    let runtime = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "boxed"}, "handler": "boxed", "overhead": {"podFixed": {"cpu": "1m"}}});
    sandbox.apply(&runtime.to_string());
    sandbox.kubectl(&["create", "priorityclass", "some", "--value=1", "--global-default"], "").text();
    let mut accepted = 0;
    for seed in cases(0..20) {
        accepted += sandbox
            .kubectl(&["apply", "-f", "-"], &format!("apiVersion: v1\nkind: List\nitems:\n{}", damaged(seed)))
            .out
            .matches("pod/waiting created")
            .count();
        sleep(Duration::from_secs(1));
        sandbox
            .kubectl(&["delete", "deployments,statefulsets,pdb,pods", "--all", "--force", "--wait=false"], "")
            .text();
        sandbox.kubectl(&["delete", "node", "old", "--ignore-not-found", "--wait=false"], "").text();
    }
    assert!(accepted > 0 && !sandbox.launched().is_empty());
    sandbox
        .kubectl(
            &["delete", "nodepools,ec2nodeclasses,daemonsets,quota", "--all", "--all-namespaces", "--timeout=400s"],
            "",
        )
        .text();
    sandbox.apply(&manifest("base"));
    assert_still_serves(&sandbox);
}
