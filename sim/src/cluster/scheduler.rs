//! Chooses nodes as kube-scheduler's defaults do: by priority, one pod at a time, each to the node that best meets its
//! preferences and then has the most room, and the most even use of CPU and memory.
//!
//! A pod's nominated node comes first, and keeps room for it. A pod that fits nowhere preempts others if it may.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{ContextKind, NamespacedName, Node, Pod, Role, Snapshot};
use fleetwright_engine::names::SELECTED_NODE;
use fleetwright_engine::resources::{Resource, Resources};
use fleetwright_engine::taints::Taint;
use serde_json::json;

use super::filters::Filters;
use super::store::{Store, Writer};

/// One pass over the pods that have no node.
struct Pass<'a> {
    store: &'a mut Store,
    /// With the assumed pods on their nodes.
    model: Snapshot,
    /// Each with its free resources.
    nodes: Vec<(Arc<Node>, Resources)>,
    nominees: BTreeMap<Symbol, Vec<Arc<Pod>>>,
    /// The lowest priority of any pod that has a node. No pod at or below it can preempt.
    least_priority: i32,
}

pub fn schedule(store: &mut Store, unbound: &BTreeSet<NamespacedName>, bind_delay: Duration) {
    let waiting = unbound.iter().filter(|id| !store.assumed.contains_key(id)).filter_map(|id| store.model.pod(id));
    let mut queue = Vec::from_iter(waiting.filter(|pod| pod.node.is_none() && pod.deleted_by.is_none()).cloned());
    if queue.is_empty() {
        return;
    }
    queue.sort_by_key(|pod| Reverse(pod.class.priority));
    let mut pass = Pass::new(store, &queue);
    // A pod like one that failed is left for the next pass, which every binding brings about.
    let mut failed = BTreeSet::new();
    for pod in queue {
        let likeness = (pod.class.clone(), pod.id.namespace.clone(), pod.labels.clone(), claims_of(&pod));
        if let Some(others) = pod.nominated.as_ref().and_then(|node| pass.nominees.get_mut(node)) {
            others.retain(|other| other.id != pod.id);
        }
        let is_hopeless = (failed.contains(&likeness) && pod.nominated.is_none())
            || (pod.class.obstacle.is_some() && pod.role == Role::Workload);
        if !is_hopeless && let Some(at) = pass.best_node(&pod) {
            pass.assume(&pod, at, bind_delay);
            continue;
        }
        let nominated = if is_hopeless { None } else { pass.preempt(&pod) };
        failed.extend(nominated.is_none().then_some(likeness));
        pass.refuse(&pod, nominated);
    }
}

fn claims_of(pod: &Pod) -> Vec<NamespacedName> {
    pod.volumes.iter().filter_map(|volume| volume.claim(&pod.id)).collect()
}

fn placed_on(node: &Symbol, pod: &Pod) -> Option<Pod> {
    Some(Pod { node: Some(node.clone()), nominated: None, ..pod.clone() })
}

fn left_on(node: &Node, model: &Snapshot) -> Resources {
    node.allocatable - model.pods_on(&node.name).map(|pod| pod.class.requests).sum()
}

/// The scores of NodeResourcesFit and NodeResourcesBalancedAllocation, which have the same weight.
fn resource_score(node: &Node, free: &Resources) -> i64 {
    let share = |resource| 1000.0 * free[resource] as f64 / node.allocatable[resource].max(1) as f64;
    let (cpu, memory) = (share(Resource::Cpu), share(Resource::Memory));
    let (least_allocated, balanced) = ((cpu + memory) / 2.0, 1000.0 - (cpu - memory).abs() / 2.0);
    (least_allocated + balanced) as i64
}

impl<'a> Pass<'a> {
    fn new(store: &'a mut Store, queue: &[Arc<Pod>]) -> Self {
        let mut model = store.model.clone();
        for (id, assumed) in &store.assumed {
            if let Some(pod) = store.model.pod(id) {
                model.set_pod(id, placed_on(&assumed.node, pod), store.now());
            }
        }
        let mut nominees = BTreeMap::<Symbol, Vec<Arc<Pod>>>::new();
        for (node, pod) in queue.iter().filter_map(|pod| Some((pod.nominated.clone()?, pod))) {
            nominees.entry(node).or_default().push(pod.clone());
        }
        let bound = model.nodes().keys().flat_map(|node| model.pods_on(node));
        let least_priority = bound.map(|pod| pod.class.priority).min().unwrap_or(i32::MAX);
        let nodes = model.nodes().values().map(|node| (node.clone(), left_on(node, &model))).collect();
        Self { store, model, nodes, nominees, least_priority }
    }

    fn has_room(&self, pod: &Pod, node: &Node, free: &Resources) -> bool {
        let ahead = self.nominees.get(&node.name).into_iter().flatten();
        let kept = ahead.filter(|other| other.class.priority >= pod.class.priority).map(|other| other.class.requests);
        pod.class.requests.fits_in(free)
            && pod.class.requests.fits_in(&(*free - kept.sum()))
            && pod.class.extended.iter().all(|(name, amount)| *amount <= self.left_of(name, node))
            && (!node.is_held || pod.class.placement.tolerates(&[Taint::cordon()]))
    }

    fn left_of(&self, extended: &Symbol, node: &Node) -> i64 {
        let taken = self.model.pods_on(&node.name).filter_map(|pod| pod.class.extended.get(extended));
        taken.fold(node.extended.get(extended).copied().unwrap_or(0), |left, own| left.saturating_sub(*own))
    }

    fn best_node(&self, pod: &Pod) -> Option<usize> {
        let filters = Filters::new(&self.model, pod)?;
        let (preferences, all) = (filters.preferences(), self.nodes.iter().enumerate());
        let suitable = all.filter(|(_, (node, free))| self.has_room(pod, node, free) && filters.pass(node));
        let best = suitable.max_by_key(|(_, (node, free))| {
            let is_nominated = pod.nominated.as_ref() == Some(&node.name);
            let score = resource_score(node, &(*free - pod.class.requests));
            (is_nominated, Reverse(preferences.soft_taints(node)), preferences.score(node), score)
        });
        best.map(|(at, _)| at)
    }

    fn assume(&mut self, pod: &Pod, at: usize, bind_delay: Duration) {
        let (node, free) = &mut self.nodes[at];
        *free -= pod.class.requests;
        self.model.set_pod(&pod.id, placed_on(&node.name, pod), self.store.now());
        for claim in claims_of(pod) {
            let key = Key::namespaced(Kind::VolumeClaim, &claim.namespace, &claim.name);
            if self.store.get(&key).is_ok_and(|claim| claim["spec"]["volumeName"].is_null()) {
                let selection = json!({"metadata": {"annotations": {SELECTED_NODE: node.name.as_str()}}});
                self.store.edit(&key, |claim| json_patch::merge(claim, &selection));
                _ = self.model.set_context(ContextKind::VolumeClaim, &claim, self.store.get(&key).ok().as_deref());
            }
        }
        self.store.assume(pod, &node.name, bind_delay);
    }

    /// Returns the node that the pod is nominated to from now on.
    fn preempt(&mut self, pod: &Pod) -> Option<Symbol> {
        // Only preemption clears a nomination, so that of a pod which may not preempt stays.
        if self.store.get(&Key::pod(&pod.id)).is_ok_and(|own| own["spec"]["preemptionPolicy"] == "Never") {
            return pod.nominated.clone();
        }
        if pod.class.priority <= self.least_priority {
            return None;
        }
        let is_victim = |other: &Arc<Pod>| other.deleted_by.is_some() && other.class.priority < pod.class.priority;
        if pod.nominated.as_ref().is_some_and(|node| self.model.pods_on(node).any(is_victim)) {
            return pod.nominated.clone();
        }
        let options = self.nodes.iter().filter_map(|(node, _)| Some((node.name.clone(), self.victims(pod, node)?)));
        let (node, victims) =
            options.min_by_key(|(_, all)| (all.iter().map(|own| own.class.priority).max(), all.len()))?;
        for victim in victims {
            _ = self.store.delete(&Key::pod(&victim.id), &victim.uid, None, Writer::Other);
        }
        Some(node)
    }

    /// The pods of lower priority that must leave the node. The more important ones are spared first.
    fn victims(&self, pod: &Pod, node: &Node) -> Option<Vec<Arc<Pod>>> {
        let may_go = |other: &&Arc<Pod>| other.class.priority < pod.class.priority && other.role != Role::Mirror;
        let mut lesser = Vec::from_iter(self.model.pods_on(&node.name).filter(may_go).cloned());
        let (mut trial, now) = (self.model.clone(), self.store.now());
        let fits = |trial: &Snapshot| {
            self.has_room(pod, node, &left_on(node, trial))
                && Filters::new(trial, pod).is_some_and(|own| own.pass(node))
        };
        lesser.iter().for_each(|other| _ = trial.set_pod(&other.id, None, now));
        if lesser.is_empty() || !fits(&trial) {
            return None;
        }
        lesser.sort_by_key(|other| (other.deleted_by.is_some(), Reverse(other.class.priority)));
        lesser.retain(|other| {
            trial.set_pod(&other.id, Some(Pod::clone(other)), now);
            let must_go = !fits(&trial);
            if must_go {
                trial.set_pod(&other.id, None, now);
            }
            must_go
        });
        Some(lesser)
    }

    fn refuse(&mut self, pod: &Arc<Pod>, nominated: Option<Symbol>) {
        if !pod.unschedulable || pod.nominated != nominated {
            let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
            let status = json!({"conditions": [condition], "nominatedNodeName": nominated.as_deref()});
            self.store.edit(&Key::pod(&pod.id), |pod| json_patch::merge(&mut pod["status"], &status));
        }
        if let Some(node) = nominated {
            self.nominees.entry(node).or_default().push(pod.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::error::decode;

    use super::*;

    #[test]
    fn an_evenly_used_node_scores_above_a_lopsided_one_with_more_room_in_all() {
        let object = json!({"metadata": {"name": "node"}, "status": {"capacity": {"cpu": "100m", "memory": "100"}}});
        let node = Node::of(&decode(&object).unwrap()).unwrap();
        let score = |cpu, memory| {
            resource_score(&node, &Resources::default().with(Resource::Cpu, cpu).with(Resource::Memory, memory))
        };
        assert_eq!([score(40, 40), score(10, 98), score(98, 10)], [1400, 1100, 1100]);
    }
}
