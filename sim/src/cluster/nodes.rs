//! What kube-controller-manager does about nodes and the pods on them.

use std::time::Duration;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::duration::after;
use fleetwright_engine::error::decode;
use fleetwright_engine::taints::{Taint, Toleration};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::{Store, Writer, is_ready, items, readiness, workloads};

pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

fn pods_on(store: &Store, node: &str) -> Vec<Key> {
    store.model.pods_on(&node.into()).map(|pod| Key::pod(&pod.id)).collect()
}

pub fn mark_unreachable(store: &mut Store, node: &str) {
    let condition = json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown", "lastTransitionTime": Time(store.now())});
    store.edit(&Key::new(Kind::Node, node), |node| node["status"]["conditions"] = json!([condition]));
}

/// Gives a node the taints that its Ready condition calls for, and its pods the condition.
pub fn reflect_readiness(store: &mut Store, name: &str) {
    let (key, now) = (Key::new(Kind::Node, name), json!(Time(store.now())));
    let Ok(node) = store.get(&key) else { return };
    let wanted = match readiness(&node) {
        Some("False") => Some(NOT_READY),
        Some("Unknown") => Some(UNREACHABLE),
        _ => None,
    };
    let old = items(&node["spec"]["taints"]);
    let is_outdated =
        |taint: &Value| [NOT_READY, UNREACHABLE].into_iter().any(|key| taint["key"] == key && wanted != Some(key));
    let mut taints: Vec<_> = old.iter().filter(|taint| !is_outdated(taint)).cloned().collect();
    if let Some(key) = wanted.filter(|key| taints.iter().all(|taint| taint["key"] != *key)) {
        taints.extend([
            json!({"key": key, "effect": "NoSchedule"}),
            json!({"key": key, "effect": "NoExecute", "timeAdded": now}),
        ]);
    }
    if taints != old {
        store.edit(&key, |node| node["spec"]["taints"] = json!(taints));
    }
    if wanted.is_none() {
        return;
    }
    for pod in &pods_on(store, name) {
        if store.get(pod).is_ok_and(|pod| is_ready(&pod)) {
            store.edit(pod, |pod| {
                pod["status"]["conditions"] = json!([{"type": "Ready", "status": "False", "lastTransitionTime": now}]);
            });
        }
    }
}

/// Deletes the pods whose toleration of a NoExecute taint has run out, and returns when the next one will.
pub fn evict_intolerant(store: &mut Store, name: &str) -> Option<Timestamp> {
    let (node, now) = (store.get(&Key::new(Kind::Node, name)).ok()?, store.now());
    let taints = items(&node["spec"]["taints"]).iter().filter(|taint| taint["effect"] == "NoExecute");
    let taints: Vec<core::Taint> = taints.filter_map(|taint| decode(taint).ok()).collect();
    if taints.is_empty() {
        return None;
    }
    let mut next = None::<Timestamp>;
    for key in pods_on(store, name) {
        let Ok(pod) = store.get(&key) else { continue };
        let tolerations: Vec<core::Toleration> = decode(&pod["spec"]["tolerations"]).unwrap_or_default();
        match taints.iter().filter_map(|taint| tolerated_until(&tolerations, taint, now)).min() {
            Some(end) if end <= now => _ = store.delete(&key, "", None, Writer::Other),
            end => next = next.into_iter().chain(end).min(),
        }
    }
    next
}

/// `None` if the taint is tolerated for ever.
fn tolerated_until(tolerations: &[core::Toleration], taint: &core::Taint, now: Timestamp) -> Option<Timestamp> {
    let parsed = Taint::from_core(taint).ok()?;
    let matching = tolerations.iter().find(|own| Toleration::from_core(own).is_ok_and(|own| own.tolerates(&parsed)));
    let seconds = matching.map_or(Some(0), |own| own.toleration_seconds)?;
    let added = taint.time_added.as_ref().map_or(now, |time| time.0);
    Some(after(added, Duration::from_secs(seconds.try_into().unwrap_or(0))))
}

/// Removes the pods of a Node that is gone.
pub fn collect_orphans(store: &mut Store, node: &str) {
    if store.get(&Key::new(Kind::Node, node)).is_err() {
        let daemons: Vec<_> = store.list(Kind::DaemonSet).map(|(set, _)| workloads::daemon_pod(set, node)).collect();
        for pod in pods_on(store, node).iter().chain(&daemons) {
            _ = store.delete(pod, "", Some(0), Writer::Other);
        }
    }
}
