//! The controllers that make pods.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_actors::ports::cluster::{ClusterResult, Key, Kind};
use fleetwright_engine::duration;
use fleetwright_engine::hash::stable_hash;
use fleetwright_engine::labels::Symbol;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Store, Writer, is_deleting, is_ready, items, uid};
use crate::fragments::manifest;

const REVISION: &str = "controller-revision-hash";

pub fn controller_of(key: &Key, object: &Value) -> Option<Key> {
    let owner = items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)?;
    Some(Key::namespaced(Kind::named(owner["kind"].as_str()?)?, &key.namespace, owner["name"].as_str()?))
}

pub fn replicas(workload: &Value) -> usize {
    workload["spec"]["replicas"].as_u64().map_or(1, |count| count as usize)
}

/// The metadata of something that the workload makes from its template. `naming` is `name` or `generateName`.
fn offspring(key: &Key, workload: &Value, naming: &str, name: &str) -> Value {
    let mut meta = json!({
        naming: name,
        "namespace": key.namespace,
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": key.kind.name(), "name": key.name, "uid": uid(workload), "controller": true}],
    });
    let template = &workload["spec"]["template"]["metadata"];
    json_patch::merge(&mut meta, &json!({"labels": template["labels"], "annotations": template["annotations"]}));
    meta
}

fn pod(key: &Key, workload: &Value, naming: &str, name: &str) -> Value {
    manifest(Kind::Pod, &offspring(key, workload, naming, name), &workload["spec"]["template"]["spec"])
}

pub fn reconcile(store: &mut Store, key: &Key) {
    let Ok(workload) = store.get(key) else { return };
    match key.kind {
        Kind::Deployment => deployment(store, key, &workload),
        Kind::ReplicaSet => replica_set(store, key, &workload),
        Kind::StatefulSet => stateful_set(store, key, &workload),
        Kind::DaemonSet => store.model.clone().nodes().keys().for_each(|node| run_daemons_on(store, node)),
        _ => {}
    }
}

/// A new template replaces all pods at once.
fn deployment(store: &mut Store, key: &Key, deployment: &Value) {
    let spec = &deployment["spec"];
    let name = format!("{}-{}", key.name, revision(deployment));
    let own = json!({"replicas": replicas(deployment), "selector": spec["selector"], "template": spec["template"]});
    _ = store.apply(Kind::ReplicaSet, &manifest(Kind::ReplicaSet, &offspring(key, deployment, "name", &name), &own));
    for (old, _) in store.dependents(uid(deployment)).iter().filter(|(set, _)| set.name != name) {
        store.edit(old, |set| set["spec"]["replicas"] = json!(0));
    }
}

fn replica_set(store: &mut Store, key: &Key, set: &Value) {
    let mut pods = store.dependents(uid(set));
    pods.retain(|(_, pod)| !is_deleting(pod));
    for _ in pods.len()..replicas(set) {
        _ = store.create(Kind::Pod, pod(key, set, "generateName", &format!("{}-", key.name)), Writer::Other);
    }
    let surplus = pods.len().saturating_sub(replicas(set));
    if surplus == 0 {
        return;
    }
    let mut by_node = BTreeMap::<String, usize>::new();
    pods.iter().for_each(|(_, pod)| *by_node.entry(pod["spec"]["nodeName"].to_string()).or_default() += 1);
    let now = store.now();
    pods.sort_by_cached_key(|(_, pod)| deletion_order(pod, by_node[&pod["spec"]["nodeName"].to_string()], now));
    pods.iter().take(surplus).for_each(|(pod, _)| _ = store.delete(pod, "", None, Writer::Other));
}

/// A ReplicaSet deletes first the pods that have got least far, then those with the lowest deletion cost, and then those
/// that share their node with most of its others. So a scale-down thins all nodes, and empties none. Ages count only by
/// their power of two, and chance decides the rest.
fn deletion_order(pod: &Value, on_its_node: usize, now: Timestamp) -> impl Ord + use<> {
    let progress = (pod["spec"]["nodeName"].is_string(), pod["status"]["phase"] == "Running", is_ready(pod));
    let cost = pod["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"].as_str();
    let created = pod["metadata"]["creationTimestamp"].as_str().and_then(|time| time.parse().ok());
    let age = duration::until(created.unwrap_or(now), now).as_nanos().checked_ilog2();
    (
        progress,
        cost.and_then(|cost| cost.parse::<i32>().ok()).unwrap_or(0),
        Reverse(on_its_node),
        age,
        stable_hash(uid(pod)),
    )
}

fn revision(workload: &Value) -> String {
    format!("{:06x}", stable_hash(&workload["spec"]["template"].to_string()) >> 40)
}

/// A pod is made again only once the last of its name is gone. A new template restarts them in turn, the last first.
fn stateful_set(store: &mut Store, key: &Key, set: &Value) {
    let wanted: Vec<_> = (0..replicas(set)).map(|ordinal| format!("{}-{ordinal}", key.name)).collect();
    for (surplus, _) in store.dependents(uid(set)).iter().filter(|(pod, _)| !wanted.contains(&pod.name)) {
        _ = store.delete(surplus, "", None, Writer::Other);
    }
    let (mut outdated, mut are_all_up) = (None, true);
    for name in &wanted {
        let existing = store.get(&Key::namespaced(Kind::Pod, &key.namespace, name));
        let current = existing.or_else(|_| create_with_volumes(store, key, set, name));
        are_all_up &= current.as_ref().is_ok_and(|pod| is_ready(pod) && !is_deleting(pod));
        if !are_all_up && set["spec"]["podManagementPolicy"] != "Parallel" {
            return;
        }
        outdated = current.ok().filter(|pod| pod["metadata"]["labels"][REVISION] != revision(set)).or(outdated);
    }
    if are_all_up
        && set["spec"]["updateStrategy"]["type"] != "OnDelete"
        && let Some(pod) = outdated
    {
        _ = store.delete(&Key::of(Kind::Pod, &pod), "", None, Writer::Other);
    }
}

fn create_with_volumes(store: &mut Store, key: &Key, set: &Value, name: &str) -> ClusterResult<Arc<Value>> {
    let mut pod = pod(key, set, "name", name);
    let mut volumes = items(&pod["spec"]["volumes"]).to_vec();
    for template in items(&set["spec"]["volumeClaimTemplates"]) {
        let own = &template["metadata"]["name"];
        let claim = format!("{}-{name}", own.as_str().unwrap_or_default());
        let metadata = json!({"name": claim, "namespace": key.namespace});
        _ = store.create(Kind::VolumeClaim, manifest(Kind::VolumeClaim, &metadata, &template["spec"]), Writer::Other);
        volumes.push(json!({"name": own, "persistentVolumeClaim": {"claimName": claim}}));
    }
    let own = json!({"metadata": {"labels": {REVISION: revision(set)}}, "spec": {"volumes": volumes}});
    json_patch::merge(&mut pod, &own);
    store.create(Kind::Pod, pod, Writer::Other)
}

pub fn daemon_pod(set: &Key, node: &str) -> Key {
    Key::namespaced(Kind::Pod, &set.namespace, &format!("{}-{node}", set.name))
}

pub fn run_daemons_on(store: &mut Store, name: &str) {
    let Some(node) = store.model.nodes().get(&Symbol::from(name)).cloned() else { return };
    for daemon in store.model.daemons().iter().cloned().collect::<Vec<_>>() {
        let key = Key::namespaced(Kind::DaemonSet, &daemon.id.namespace, &daemon.id.name);
        let placement = &daemon.class.placement;
        let (own, Ok(set)) = (daemon_pod(&key, name), store.get(&key)) else { continue };
        if !placement.terms.iter().any(|term| term.matches(&node.labels)) {
            _ = store.delete(&own, "", None, Writer::Other);
        } else if placement.tolerates(&node.taints) && store.get(&own).is_err() {
            let mut pod = pod(&key, &set, "name", &own.name);
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
            let pinned = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
            let added = [("not-ready", "NoExecute"), ("unreachable", "NoExecute"), ("unschedulable", "NoSchedule")]
                .map(|(name, effect)| json!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists", "effect": effect}));
            let tolerations = [items(&pod["spec"]["tolerations"]), &added].concat();
            let own = json!({"affinity": {"nodeAffinity": pinned}, "tolerations": tolerations});
            json_patch::merge(&mut pod["spec"], &own);
            _ = store.create(Kind::Pod, pod, Writer::Other);
        }
    }
}
