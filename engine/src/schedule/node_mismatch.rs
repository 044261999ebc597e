//! Why a node does not take the pods that it was bought for.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::labels::Labels;
use crate::model::{Claim, ClassKey, Daemon, NamespacedName, Node, PodClass, Role, Snapshot};
use crate::names;
use crate::offerings::learned::Learned;
use crate::requirements::Requirements;
use crate::resources::Resources;
use crate::schedule::topology::ready_labels;
use crate::taints::{Effect, Taint};

/// Something on a node that the model of its pool did not foresee.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NodeMismatch {
    #[error("it has the taint {0}, which its pool does not declare")]
    Taint(Taint),
    /// Static pods, or daemons that ask for more than their templates say.
    #[error("its daemons and static pods take {} more than was foreseen", described(.0))]
    Overhead(Resources),
    /// The node has less room than its claim expected. The offerings learn that by themselves.
    #[error("it is smaller than its instance type was thought to be")]
    Smaller,
}

impl Claim {
    /// Whether its node lacks pods that it was bought for, of the `pending` classes.
    pub fn owes_pods(&self, snapshot: &Snapshot, node: &Node, pending: &BTreeSet<ClassKey>) -> bool {
        self.bought_for.0.iter().any(|(key, bought)| {
            pending.contains(key)
                && snapshot.pods_on(&node.name).filter(|pod| pod.class.key() == *key).count() < *bought as usize
        })
    }
}

impl NodeMismatch {
    pub fn find(snapshot: &Snapshot, claim: &Claim, node: &Node) -> Vec<Self> {
        // A taint on a node that has served was put there afterwards, and says nothing about the next node.
        let has_served = snapshot.bound_pods(&node.name).is_some_and(|bound_pods| {
            bound_pods.last_departure.is_some() || bound_pods.pods.values().any(|pod| pod.role == Role::Workload)
        });
        let is_foreign = |taint: &&Taint| {
            node.is_ready()
                && !has_served
                && taint.effect != Effect::PreferNoSchedule
                && !claim.sheds(taint)
                && !claim.taints.contains(taint)
                && !taint.key.starts_with("node.kubernetes.io/")
                && taint.key.as_str() != names::DISRUPTED_TAINT
        };
        let ready = ready_labels(&claim.labels);
        let is_met = |term: &Requirements| {
            term.on_offering_labels().all(|(key, wanted)| wanted.allows(node.labels.get(key)))
                && term.on_custom_labels().all(|(key, wanted)| wanted.allows(ready.get(key)))
        };
        let mut overhead = Resources::default();
        for pod in snapshot.pods_on(&node.name).filter(|pod| pod.role != Role::Workload) {
            let foreseen = match snapshot.daemons().iter().find(|daemon| daemon.owns(pod)) {
                Some(daemon) if daemon.class.placement.terms.iter().any(is_met) => daemon.class.requests,
                _ => Resources::default(),
            };
            overhead += (pod.class.requests - foreseen).each_max(&Resources::default());
        }
        let mut found = Vec::from_iter(node.taints.iter().filter(is_foreign).cloned().map(Self::Taint));
        if overhead != Resources::default() {
            found.push(Self::Overhead(overhead));
        }
        if Learned::falls_short(node, &claim.allocatable) {
            found.push(Self::Smaller);
        }
        found
    }

    /// Whether the two have one cause, if not one size.
    pub fn is_like(&self, other: &Self) -> bool {
        self == other || matches!((self, other), (Self::Overhead(_), Self::Overhead(_)))
    }

    /// Corrects a bidder's picture of the nodes that it would launch.
    pub fn teach(&self, bidder: &mut super::Bidder) {
        bidder.is_provisional = true;
        match self {
            Self::Taint(taint) => Arc::make_mut(&mut bidder.pool).taints.push(taint.clone()),
            Self::Smaller => {}
            Self::Overhead(requests) => {
                let class = PodClass::everywhere(*requests);
                let daemon = Daemon { id: NamespacedName::default(), labels: Labels::default(), class };
                bidder.daemons.push(Arc::new(daemon));
            }
        }
    }
}

fn described(amounts: &Resources) -> String {
    Vec::from_iter(amounts.present().map(|(resource, amount)| resource.describe(amount))).join(" and ")
}
