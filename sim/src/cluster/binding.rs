//! From kube-scheduler's choice of a node to the Binding. The API server checks no taint then, nor that the node exists.

use std::time::Duration;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::duration::after;
use fleetwright_engine::hash::stable_hash;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Pod;
use fleetwright_engine::names::SELECTED_NODE;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::volumes;
use super::{Store, uid};

/// The pods of one pass are bound in so many groups, since each binding brings about another pass.
const GROUPS: u32 = 4;

/// A pod that kube-scheduler counts as on a node. No object shows that.
#[derive(Clone, Debug)]
pub struct Assumed {
    pub node: Symbol,
    uid: String,
    binds_from: Timestamp,
}

enum Readiness {
    Ready,
    Waiting,
    /// A node must be chosen anew.
    Failed,
}

impl Store {
    pub(super) fn assume(&mut self, pod: &Pod, node: &Symbol, longest_delay: Duration) {
        let group = (stable_hash(&pod.uid) % u64::from(GROUPS)) as u32 + 1;
        let binds_from = after(self.now(), longest_delay / GROUPS * group);
        self.assumed.insert(pod.id.clone(), Assumed { node: node.clone(), uid: pod.uid.clone(), binds_from });
    }

    /// When time alone next lets a pod be bound.
    pub(super) fn next_binding(&self) -> Option<Timestamp> {
        self.assumed.values().map(|own| own.binds_from).filter(|time| *time > self.now()).min()
    }

    pub(super) fn bind_due(&mut self) {
        for (id, assumed) in std::mem::take(&mut self.assumed) {
            let key = Key::pod(&id);
            let Some(pod) = self.get(&key).ok().filter(|pod| uid(pod) == assumed.uid) else { continue };
            match self.volumes_of(&pod, &assumed.node) {
                Readiness::Failed => {}
                Readiness::Ready if assumed.binds_from <= self.now() => self.edit(&key, |pod| {
                    pod["spec"]["nodeName"] = json!(assumed.node.as_str());
                    pod["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "True"}]);
                }),
                _ => _ = self.assumed.insert(id, assumed),
            }
        }
    }

    fn volumes_of(&self, pod: &Value, node: &Symbol) -> Readiness {
        let mut readiness = Readiness::Ready;
        for claim in volumes::claims_of(pod).filter_map(|key| self.get(&key).ok()) {
            let class = volumes::awaited_class(&claim).and_then(|class| self.get(&class).ok());
            if !class.is_some_and(|class| volumes::is_served(&class)) {
                continue;
            }
            let is_selected = claim["metadata"]["annotations"][SELECTED_NODE] == node.as_str();
            if !is_selected || self.get(&Key::new(Kind::Node, node)).is_err() {
                return Readiness::Failed;
            }
            readiness = Readiness::Waiting;
        }
        readiness
    }
}
