//! A stand-in for the EBS driver's provisioner: it makes a volume for each claim, in the zone of the claim's pod.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::Cluster;
use fleetwright_actors::ports::cluster::{ClusterError, ClusterResult, Key, Kind, Part, WatchEvent};
use fleetwright_engine::names::{self, SELECTED_NODE};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::aws::ZONES;

const AT_ONCE: usize = 16;

/// Runs until it is dropped.
pub async fn provision_all(cluster: Arc<dyn Cluster>) {
    let serve = |event| {
        let cluster = cluster.clone();
        async move {
            while let WatchEvent::Applied(claim) = &event
                && let Err(ClusterError::Unknown(_) | ClusterError::Refused { code: 429, .. }) =
                    provision(&*cluster, claim).await
            {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    };
    cluster.watch(Kind::VolumeClaim).for_each_concurrent(AT_ONCE, serve).await;
}

async fn provision(cluster: &dyn Cluster, claim: &Value) -> ClusterResult<()> {
    let (meta, spec) = (&claim["metadata"], &claim["spec"]);
    let Some(class_name) =
        spec["storageClassName"].as_str().filter(|name| !name.is_empty() && spec["volumeName"].is_null())
    else {
        return Ok(());
    };
    let class = cluster.get(&Key::new(Kind::StorageClass, class_name)).await?;
    let zone = match meta["annotations"][SELECTED_NODE].as_str() {
        _ if class["provisioner"] != names::EBS_DRIVER && class["provisioner"] != "kubernetes.io/aws-ebs" => {
            return Ok(());
        }
        Some(node) => match cluster.get(&Key::new(Kind::Node, node)).await {
            // That has kube-scheduler choose again.
            Err(ClusterError::NotFound) => {
                let withdrawal = json!({"metadata": {"uid": meta["uid"], "annotations": {SELECTED_NODE: null}}});
                return cluster.patch(&Key::of(Kind::VolumeClaim, claim), Part::Main, &withdrawal).await.map(drop);
            }
            node => node?["metadata"]["labels"][names::ZONE].clone(),
        },
        None if class["volumeBindingMode"] == "WaitForFirstConsumer" => return Ok(()),
        None => {
            class.pointer("/allowedTopologies/0/matchLabelExpressions/0/values/0").cloned().unwrap_or(json!(ZONES[0]))
        }
    };
    let name = format!("pvc-{}", meta["uid"].as_str().unwrap_or_default());
    let term = json!({"matchExpressions": [{"key": names::ZONE, "operator": "In", "values": [zone]}]});
    let volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"], "volumeMode": spec["volumeMode"],
            "storageClassName": class_name,
            "claimRef": {"namespace": meta["namespace"], "name": meta["name"], "uid": meta["uid"]},
            "csi": {"driver": names::EBS_DRIVER, "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        },
    });
    match cluster.create(Kind::Volume, &volume).await {
        Ok(_) | Err(ClusterError::Conflict(_)) => {}
        Err(error) => return Err(error),
    }
    let binding = json!({"metadata": {"uid": meta["uid"]}, "spec": {"volumeName": name}});
    cluster.patch(&Key::of(Kind::VolumeClaim, claim), Part::Main, &binding).await.map(drop)
}
