//! Stand-ins for two provisioners. The EBS driver makes a volume in the zone of the claim's pod, and the local one makes
//! it on the pod's node, so that it dies with the instance.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::Cluster;
use fleetwright_actors::ports::cluster::{ClusterError, ClusterResult, Key, Kind, Part, WatchEvent};
use fleetwright_engine::names::{self, SELECTED_NODE};
use futures::StreamExt;
use serde_json::{Value, json};

use super::items;
use crate::aws::ZONES;
use crate::fragments::{manifest, merged};

pub const LOCAL_PROVISIONER: &str = "rancher.io/local-path";

/// The PersistentVolumeClaims that a pod names.
pub fn claims_of(pod: &Value) -> impl Iterator<Item = Key> {
    let namespace = pod["metadata"]["namespace"].as_str().unwrap_or_default();
    let names =
        items(&pod["spec"]["volumes"]).iter().filter_map(|own| own["persistentVolumeClaim"]["claimName"].as_str());
    names.map(move |name| Key::namespaced(Kind::VolumeClaim, namespace, name))
}

/// The StorageClass of a claim that has no volume yet.
pub fn awaited_class(claim: &Value) -> Option<Key> {
    let name = claim["spec"]["storageClassName"].as_str().filter(|name| !name.is_empty())?;
    claim["spec"]["volumeName"].is_null().then(|| Key::new(Kind::StorageClass, name))
}

pub fn is_served(class: &Value) -> bool {
    [names::EBS_DRIVER, "kubernetes.io/aws-ebs", LOCAL_PROVISIONER].iter().any(|name| class["provisioner"] == *name)
}

/// Runs until it is dropped. Each volume `takes` so long to make.
pub async fn provision_all(cluster: Arc<dyn Cluster>, takes: Duration) {
    let serve = |event| {
        let cluster = cluster.clone();
        async move {
            while let WatchEvent::Applied(claim) = &event
                && provision(&*cluster, claim, takes).await.is_err_and(|error| error.is_transient())
            {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    };
    cluster.watch(Kind::VolumeClaim).for_each_concurrent(None, serve).await;
}

async fn provision(cluster: &dyn Cluster, claim: &Value, takes: Duration) -> ClusterResult<()> {
    let (key, meta, spec) = (Key::of(Kind::VolumeClaim, claim), &claim["metadata"], &claim["spec"]);
    let Some(class) = awaited_class(claim) else { return Ok(()) };
    let (class, selected) = (cluster.get(&class).await?, &meta["annotations"][SELECTED_NODE]);
    let is_local = class["provisioner"] == LOCAL_PROVISIONER;
    let needs_node = is_local || class["volumeBindingMode"] == "WaitForFirstConsumer";
    if !is_served(&class) || (needs_node && selected.is_null()) {
        return Ok(());
    }
    tokio::time::sleep(takes).await;
    if cluster.get(&key).await?["metadata"]["annotations"][SELECTED_NODE] != *selected {
        return Ok(());
    }
    let topology = if is_local { names::HOSTNAME } else { names::ZONE };
    let place = match selected.as_str() {
        Some(node) => match cluster.get(&Key::new(Kind::Node, node)).await {
            // Without the annotation, kube-scheduler chooses another node.
            Err(ClusterError::NotFound) => {
                let withdrawal = json!({"metadata": {"uid": meta["uid"], "annotations": {SELECTED_NODE: null}}});
                return cluster.patch(&key, Part::Main, &withdrawal).await.map(drop);
            }
            node => node?["metadata"]["labels"][topology].clone(),
        },
        None => {
            class.pointer("/allowedTopologies/0/matchLabelExpressions/0/values/0").cloned().unwrap_or(json!(ZONES[0]))
        }
    };
    let name = format!("pvc-{}", meta["uid"].as_str().unwrap_or_default());
    let source = match is_local {
        true => json!({"local": {"path": format!("/mnt/{name}")}}),
        false => json!({"csi": {"driver": names::EBS_DRIVER, "volumeHandle": name}}),
    };
    let term = json!({"matchExpressions": [{"key": topology, "operator": "In", "values": [place]}]});
    let common = json!({
        "capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"], "volumeMode": spec["volumeMode"],
        "storageClassName": spec["storageClassName"],
        "claimRef": {"namespace": meta["namespace"], "name": meta["name"], "uid": meta["uid"]},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let volume = manifest(Kind::Volume, &json!({"name": name}), &merged(common, &source));
    match cluster.create(Kind::Volume, &volume).await {
        Ok(_) | Err(ClusterError::Conflict(_)) => {}
        Err(error) => return Err(error),
    }
    let binding = json!({"metadata": {"uid": meta["uid"]}, "spec": {"volumeName": name}});
    cluster.patch(&key, Part::Main, &binding).await.map(drop)
}
