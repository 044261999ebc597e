//! Makes the objects that tests need. Each takes JSON that is laid over a plain one of its kind.

use fleetwright_engine::error::decode;
use fleetwright_engine::model::{Claim, NamespacedName, Node, Pod};
use jiff::Timestamp;
use serde_json::{Value, json};

/// So many seconds into the test.
pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

pub fn id(name: &str) -> NamespacedName {
    NamespacedName { namespace: "default".into(), name: name.into() }
}

pub fn merged(mut base: Value, extra: Value) -> Value {
    json_patch::merge(&mut base, &extra);
    base
}

/// One that has held from the start.
pub fn condition(kind: &str, reason: &str) -> Value {
    json!({"type": kind, "status": "True", "reason": reason, "message": "", "lastTransitionTime": at(0)})
}

fn metadata(name: &str) -> Value {
    json!({"name": name, "uid": name, "creationTimestamp": at(0)})
}

/// It waits for a node.
pub fn pod(name: &str, extra: Value) -> Pod {
    let plain = json!({
        "metadata": merged(metadata(name), json!({"namespace": "default"})),
        "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]},
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
    });
    Pod::of(&decode(&merged(plain, extra)).unwrap()).unwrap().unwrap()
}

/// It has just been created.
pub fn claim(name: &str, extra: Value) -> Claim {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let plain = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata(name),
        "spec": {"nodeClassRef": class, "requirements": [], "expireAfter": "Never"},
    });
    Claim::of(decode(&merged(plain, extra)).unwrap())
}

/// It is Ready, and is the instance of its own name.
pub fn node(name: &str, extra: Value) -> Node {
    let plain = json!({
        "metadata": metadata(name),
        "spec": {"providerID": format!("aws:///zone/i-{name}")},
        "status": {
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(0)}],
            "capacity": {"cpu": "4", "memory": "8Gi", "pods": "10"},
        },
    });
    Node::of(&decode(&merged(plain, extra)).unwrap()).unwrap()
}
