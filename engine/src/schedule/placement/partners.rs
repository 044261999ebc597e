//! Keeps a pod off the hosts where those that must share its host would find no room.

use std::collections::BTreeSet;

use index_vec::IndexVec;

use super::cluster_state::{ClusterState, HostInfo};
use super::pending_class::PendingClasses;
use crate::schedule::ids::ClassId;

/// Holding one class back moves others, which can strand further followers.
const MOST_TRIES: usize = 4;

impl ClusterState {
    /// Fills the hosts, but leaves to the auction the partners whose followers would be left over.
    ///
    /// A pending pod that fits a running node is not held back, since kube-scheduler will bind it there.
    pub fn fill_keeping_partners(&mut self, classes: &mut PendingClasses) {
        let mut held = BTreeSet::new();
        let has_followers =
            classes.iter().any(|class| !class.pods.is_empty() && class.host_partners(&self.topology).is_some());
        if has_followers {
            for _ in 0..MOST_TRIES {
                let mut trial = classes.clone();
                self.clone().fill_without(&mut trial, &held);
                let before = held.len();
                held.extend(self.wanted_partners(classes, &trial));
                if held.len() == before {
                    break;
                }
            }
        }
        self.fill_without(classes, &held);
    }

    fn fill_without(&mut self, classes: &mut PendingClasses, held: &BTreeSet<ClassId>) {
        let is_pending = IndexVec::<ClassId, _>::from_iter(
            classes.iter().map(|class| class.pods.front().is_some_and(|pod| pod.node.is_none())),
        );
        let may_use = |at: ClassId, info: &HostInfo| !held.contains(&at) || (is_pending[at] && !info.is_expected);
        self.fill(classes, |_| true, may_use);
    }

    /// The classes that could be bought a node, and that a follower which is left in `filled` depends on.
    fn wanted_partners(&self, classes: &PendingClasses, filled: &PendingClasses) -> Vec<ClassId> {
        let left = filled.iter().filter(|class| !class.pods.is_empty());
        let mut wanted = BTreeSet::from_iter(left.filter_map(|class| class.host_partners(&self.topology)));
        loop {
            let is_wanted =
                |at: &ClassId| classes[*at].membership.counted_in.iter().any(|group| wanted.contains(group));
            let mut partners = Vec::from_iter(classes.indices().filter(is_wanted));
            let before = wanted.len();
            wanted.extend(partners.iter().filter_map(|at| classes[*at].host_partners(&self.topology)));
            if wanted.len() == before {
                partners.retain(|at| classes[*at].may_buy(&self.topology) || classes[*at].may_seed(&self.topology));
                partners.retain(|at| filled[*at].count() < classes[*at].count());
                return partners;
            }
        }
    }
}
