//! Instances and Nodes that are not the controller's, some of which pass themselves off as its own.

use fleetwright_actors::ports::cloud::{Instance, provider_id};
use fleetwright_actors::ports::cluster::{ClusterResult, Key, Kind};
use fleetwright_engine::api::Tags;
use fleetwright_engine::names;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::aws::{CLUSTER_NAME, SimulatedAws, dns_name};
use crate::cluster::{Store, Writer};
use crate::fragments::merged;
use crate::promises::BYSTANDER;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Bystander {
    /// An instance that another cluster's autoscaler has launched for a pool of the same name.
    OtherCluster,
    /// A node of this cluster from a node group, with a pod.
    Unmanaged,
    /// Such a node with the labels and the finalizer of the newest claim.
    CopiesLabels,
    /// With its provider ID too.
    CopiesProviderId,
    /// The same, where nodes are named for their address rather than their instance.
    CopiesProviderIdByAddress,
    /// With those labels and that finalizer, and the provider ID of another cluster's instance.
    NamesOtherCluster,
}

fn tags(cluster: &str, more: &[(&str, &str)]) -> Tags {
    let owner = format!("kubernetes.io/cluster/{cluster}");
    let own = [(names::CLUSTER_NAME_TAG, cluster), (owner.as_str(), "owned")];
    own.iter().chain(more).map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

impl Bystander {
    /// The name of its Node, or else the id of its instance. `None` if there is no launched claim to copy.
    pub(super) fn arrive(self, store: &mut Store, aws: &SimulatedAws) -> Option<ClusterResult<String>> {
        let launched = store.model.claims().values().filter(|claim| claim.provider_id().is_some());
        let newest = launched.max_by_key(|claim| claim.created()).cloned();
        let abroad = || {
            let pool = newest.as_ref().and_then(|claim| claim.pool.as_deref()).unwrap_or("default");
            aws.add_bystander(tags("other", &[(names::NODE_POOL, pool), (names::NODE_CLASS, "default")]))
        };
        let id_of = |instance: &Instance| provider_id(&instance.zone, &instance.id);
        let disguise =
            || Some(json!({"labels": newest.as_ref()?.labels.to_map(), "finalizers": [names::TERMINATION_FINALIZER]}));
        let (metadata, stated) = match self {
            Self::OtherCluster => return Some(Ok(abroad().id)),
            Self::Unmanaged => (json!({}), None),
            Self::CopiesLabels => (disguise()?, None),
            Self::CopiesProviderId | Self::CopiesProviderIdByAddress => {
                (disguise()?, newest.as_ref()?.provider_id().map(str::to_owned))
            }
            Self::NamesOtherCluster => (disguise()?, Some(id_of(&abroad()))),
        };
        let own = aws.add_bystander(tags(CLUSTER_NAME, &[("eks:nodegroup-name", "system")]));
        let address = if self == Self::CopiesProviderIdByAddress { own.private_address } else { None };
        let name = dns_name(&own.id, address);
        let metadata = merged(json!({"labels": {names::ZONE: own.zone}}), &metadata);
        Some(join(store, &name, &metadata, &stated.unwrap_or_else(|| id_of(&own))).map(|()| name))
    }
}

/// It has no kubelet, so a taint keeps other workloads off it.
fn join(store: &mut Store, name: &str, metadata: &Value, provider_id: &str) -> ClusterResult<()> {
    let (marked, size) =
        (json!({"name": name, "annotations": {BYSTANDER: "true"}}), json!({"cpu": "2", "memory": "8Gi", "pods": "29"}));
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": merged(merged(marked.clone(), metadata), json!({"labels": {names::HOSTNAME: name}})),
        "spec": {"providerID": provider_id, "taints": [{"key": BYSTANDER, "effect": "NoSchedule"}]},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    store.create(Kind::Node, node, Writer::Other)?;
    let spec = json!({"nodeName": name, "containers": [{"name": "main", "image": "pause"}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": marked, "spec": spec});
    let pod = store.create(Kind::Pod, pod, Writer::Other)?;
    store.edit(&Key::of(Kind::Pod, &pod), |pod| pod["status"]["phase"] = json!("Running"));
    Ok(())
}
