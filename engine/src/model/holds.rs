//! What keeps a node from being removed, even if all its pods would fit elsewhere.

use std::sync::Arc;

use super::{Claim, Daemon, NamespacedName, Node, Pod, Snapshot};
use crate::labels::Symbol;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Hold {
    /// A PersistentVolumeClaim whose volume is on the node.
    #[error("the data of PersistentVolumeClaim {0} is on it")]
    Data(NamespacedName),
    /// A pod without a controller.
    #[error("nothing would make pod {0} again")]
    BarePod(NamespacedName),
    /// A PersistentVolumeClaim whose pod is bound to the node as soon as its volume has been made.
    #[error("a pod comes to it once PersistentVolumeClaim {0} is bound")]
    Provisioning(NamespacedName),
    /// A pod that has preempted others there, or is being bound.
    #[error("pod {0} is nominated to it")]
    Nominee(NamespacedName),
}

impl Snapshot {
    /// What would be lost for good with a node that has these pods.
    fn loss_with<'a>(&self, node: &Node, mut pods: impl Iterator<Item = &'a Pod>) -> Option<Hold> {
        let data = self.storage().claim_stored_on(node).cloned().map(Hold::Data);
        data.or_else(|| pods.find(|pod| pod.occupies() && pod.owner.is_none()).map(|pod| Hold::BarePod(pod.id.clone())))
    }

    /// What would be lost with the node, or a pod that is being bound to it and may bring such data.
    pub fn risk_with<'a>(&self, node: &Node, pods: impl Iterator<Item = &'a Pod>) -> Option<Hold> {
        self.loss_with(node, pods).or_else(|| if node.is_ready() { self.binding_to(&node.name) } else { None })
    }

    /// A pod that kube-scheduler has already chosen the node for. A taint can no longer stop it from being bound.
    pub fn binding_to(&self, node: &Symbol) -> Option<Hold> {
        let nominee = || self.nominees_of(node).find(|pod| !pod.unschedulable).map(|pod| Hold::Nominee(pod.id.clone()));
        self.storage().claim_awaited_on(node).cloned().map(Hold::Provisioning).or_else(nominee)
    }

    /// As [`Self::binding_to`], or any other pod that is nominated to the node.
    pub fn arrival_on(&self, node: &Symbol) -> Option<Hold> {
        self.binding_to(node).or_else(|| Some(Hold::Nominee(self.nominees_of(node).next()?.id.clone())))
    }

    /// What rules out a voluntary disruption of the node, wherever its other pods could run.
    pub fn hold_on(&self, node: &Node) -> Option<Hold> {
        self.loss_with(node, self.pods_on(&node.name).map(Arc::as_ref)).or_else(|| self.arrival_on(&node.name))
    }

    /// The daemons that will run on the claim's node once it has booted, and have no pod there yet.
    pub fn daemons_due_on<'a>(&'a self, claim: &'a Claim, node: &'a Node) -> impl Iterator<Item = &'a Arc<Daemon>> {
        let labels = claim.labels.with(node.labels.iter());
        self.daemons().iter().filter(move |daemon| {
            let placement = &daemon.class.placement;
            placement.tolerates(&claim.taints)
                && placement.terms.iter().any(|term| term.matches(&labels))
                && !self.pods_on(&node.name).any(|pod| daemon.owns(pod))
        })
    }
}
