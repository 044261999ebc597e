//! Why a node does not take the pods that it was bought for.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::labels::{Labels, Symbol};
use crate::model::{Claim, ClassKey, Daemon, NamespacedName, Node, PodClass, Role, Snapshot};
use crate::names;
use crate::offerings::learned::Learned;
use crate::resources::Resources;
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
    /// What mismatches the node holds.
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
        let unforeseen = snapshot.pods_on(&node.name).filter(|pod| pod.role != Role::Workload).map(|pod| {
            let is_its_set = |daemon: &&Arc<Daemon>| {
                daemon.id.namespace == pod.id.namespace && pod.role == Role::Daemon(daemon.id.name.clone())
            };
            let foreseen = snapshot.daemons().iter().find(is_its_set).filter(|daemon| {
                daemon.class.placement.terms.iter().any(|term| {
                    term.iter().all(|(key, requirement)| {
                        let known = if names::is_offering_label(key) {
                            &node.labels
                        } else {
                            &crate::schedule::topology::host_profile::ready_labels(&claim.labels)
                        };
                        requirement.allows(known.get(key))
                    })
                })
            });
            (pod.class.requests - foreseen.map(|daemon| daemon.class.requests).unwrap_or_default())
                .each_max(&Resources::default())
        });
        let overhead = Some(unforeseen.sum()).filter(|extra| *extra != Resources::default());
        let smaller = Learned::falls_short(node, &claim.allocatable).then_some(Self::Smaller);
        node.taints
            .iter()
            .filter(is_foreign)
            .cloned()
            .map(Self::Taint)
            .chain(overhead.map(Self::Overhead))
            .chain(smaller)
            .collect()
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
                bidder.daemons.push(Arc::new(Daemon {
                    id: NamespacedName { namespace: Symbol::default(), name: Symbol::default() },
                    labels: Labels::default(),
                    class: PodClass::everywhere(*requests),
                }));
            }
        }
    }
}

fn described(amounts: &Resources) -> String {
    Vec::from_iter(amounts.present().map(|(resource, amount)| resource.describe(amount))).join(" and ")
}
