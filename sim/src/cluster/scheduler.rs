//! Binds pods as kube-scheduler's defaults do: by priority, one at a time, each to the emptiest node that suits it.
//!
//! A pod's nominated node comes first, and keeps room for it until an attempt fails. The scheduler neither preempts nor
//! scores preferences.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Node, Pod, PodId, Role};
use fleetwright_engine::names::SELECTED_NODE;
use fleetwright_engine::resources::{Resource, Resources};
use fleetwright_engine::taints::Taint;
use serde_json::json;

use super::filters::Filters;
use super::store::Store;

pub fn schedule(store: &mut Store, unbound: &BTreeSet<PodId>) {
    let mut queue: Vec<_> =
        unbound.iter().filter_map(|id| store.model.pod(id)).filter(|pod| pod.node.is_none()).cloned().collect();
    if queue.is_empty() {
        return;
    }
    queue.sort_by_key(|pod| (pod.role == Role::Workload, Reverse(pod.class.priority)));
    let free = |node: &Arc<Node>| {
        (node.clone(), node.allocatable - store.model.pods_on(&node.name).map(|pod| pod.class.requests).sum())
    };
    let mut nodes: Vec<_> = store.model.nodes().values().map(free).collect();
    let mut nominees = BTreeMap::<Symbol, Vec<Arc<Pod>>>::new();
    for (node, pod) in queue.iter().filter_map(|pod| Some((pod.nominated.clone()?, pod))) {
        nominees.entry(node).or_default().push(pod.clone());
    }
    // A pod like one that failed is left for the next pass, which every binding brings about.
    let mut failed = BTreeSet::new();
    for pod in queue {
        let claims: Vec<_> = pod.volumes.iter().filter_map(|volume| volume.claim(&pod.id)).collect();
        let likeness = (pod.class.clone(), pod.id.namespace.clone(), pod.labels.clone(), claims.clone());
        if let Some(others) = pod.nominated.as_ref().and_then(|node| nominees.get_mut(node)) {
            others.retain(|other| other.id != pod.id);
        }
        let is_hopeless = (failed.contains(&likeness) && pod.nominated.is_none())
            || (pod.class.obstacle.is_some() && pod.role == Role::Workload);
        let admits = |node: &Node, free: &Resources| {
            let ahead = nominees.get(&node.name).into_iter().flatten();
            let kept =
                ahead.filter(|other| other.class.priority >= pod.class.priority).map(|other| other.class.requests);
            pod.class.requests.fits_in(free)
                && pod.class.requests.fits_in(&(*free - kept.sum()))
                && (!node.is_held || pod.class.placement.tolerates(&[Taint::cordon()]))
        };
        let best = (!is_hopeless).then(|| Filters::new(&store.model, &pod)).flatten().and_then(|filters| {
            let suitable = nodes.iter_mut().filter(|(node, free)| admits(node, free) && filters.pass(node));
            suitable.max_by_key(|(node, free)| {
                (pod.nominated.as_ref() == Some(&node.name), emptiness(node, &(*free - pod.class.requests)))
            })
        });
        let Some((node, free)) = best else {
            failed.insert(likeness);
            if !pod.unschedulable || pod.nominated.is_some() {
                let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
                store.edit(&Key::pod(&pod.id), |pod| {
                    json_patch::merge(
                        &mut pod["status"],
                        &json!({"conditions": [condition], "nominatedNodeName": null}),
                    );
                });
            }
            continue;
        };
        *free -= pod.class.requests;
        for claim in claims {
            store.edit(&Key::namespaced(Kind::VolumeClaim, &claim.namespace, &claim.name), |claim| {
                json_patch::merge(claim, &json!({"metadata": {"annotations": {SELECTED_NODE: node.name.as_str()}}}));
            });
        }
        store.edit(&Key::pod(&pod.id), |pod| {
            pod["spec"]["nodeName"] = json!(node.name.as_str());
            pod["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "True"}]);
        });
    }
}

fn emptiness(node: &Node, free: &Resources) -> i64 {
    let share = |resource| 1000.0 * free[resource] as f64 / node.allocatable[resource].max(1) as f64;
    (share(Resource::Cpu) + share(Resource::Memory)) as i64
}
