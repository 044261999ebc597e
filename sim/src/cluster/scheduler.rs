//! Binds pods as kube-scheduler's defaults do: one at a time, each to the emptiest node that suits it.
//!
//! It knows the constraints that the engine's pod classes hold. A pod with any other stays Pending.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetwright_engine::model::{Node, Pod, PodId, Role, Snapshot};
use fleetwright_engine::resources::{Resource, Resources};
use serde_json::json;

use super::Store;
use super::store::key_of;

pub fn schedule(store: &mut Store, unbound: &BTreeSet<PodId>) {
    let mut queue: Vec<_> =
        unbound.iter().filter_map(|id| store.model.pod(id)).filter(|pod| pod.node.is_none()).cloned().collect();
    if queue.is_empty() {
        return;
    }
    queue.sort_by_key(|pod| (pod.role == Role::Workload, !pod.critical));
    let free = |node: &Arc<Node>| {
        (node.clone(), node.allocatable - store.model.pods_on(&node.name).map(|pod| pod.class.requests).sum())
    };
    let mut nodes: Vec<_> = store.model.nodes().values().map(free).collect();
    // Binding only takes room away, so a pod like one that failed in this pass fails too.
    let mut failed = BTreeSet::new();
    for pod in queue {
        let likeness = (pod.class.clone(), pod.id.namespace.clone(), pod.labels.clone());
        let is_hopeless = failed.contains(&likeness) || (pod.class.unsupported.is_some() && pod.role == Role::Workload);
        let suitable = nodes.iter_mut().take(if is_hopeless { 0 } else { usize::MAX });
        let suitable =
            suitable.filter(|(node, free)| pod.class.requests.fits_in(free) && suits(&store.model, node, &pod));
        match suitable.max_by_key(|(node, free)| emptiness(node, &(*free - pod.class.requests))) {
            Some((node, free)) => {
                *free -= pod.class.requests;
                store.edit(&key_of(&pod.id), |pod| {
                    pod["spec"]["nodeName"] = json!(node.name.as_str());
                    pod["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "True"}]);
                });
            }
            None => {
                failed.insert(likeness);
                if !pod.unschedulable {
                    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
                    store.edit(&key_of(&pod.id), |pod| pod["status"]["conditions"] = json!([condition]));
                }
            }
        }
    }
}

fn suits(model: &Snapshot, node: &Node, pod: &Pod) -> bool {
    let placement = &pod.class.placement;
    let repels = |holder: &Pod, other: &Pod| {
        holder
            .class
            .anti_affinity
            .iter()
            .any(|term| term.is_by_host() && term.selects(&other.id.namespace, &other.labels))
    };
    placement.tolerates(&node.taints)
        && placement.terms.iter().any(|term| term.matches(&node.labels))
        && !model.pods_on(&node.name).any(|tenant| repels(tenant, pod) || repels(pod, tenant))
}

fn emptiness(node: &Node, free: &Resources) -> i64 {
    let share = |resource| 1000.0 * free[resource] as f64 / node.allocatable[resource].max(1) as f64;
    (share(Resource::Cpu) + share(Resource::Memory)) as i64
}
