//! Keeps a pod off the hosts where those that must share its host would find no room.

use std::collections::BTreeSet;

use super::cluster_state::{Layout, Venue};
use super::pending_class::Lot;

/// Holding one lot back moves others, which can strand further followers.
const MOST_TRIES: usize = 4;

impl Layout {
    /// Fills the rooms, but leaves to the auction the partners whose followers would be left over.
    ///
    /// A pending pod that fits a running node is not held back, since kube-scheduler will bind it there.
    pub fn fill_keeping_partners(&mut self, lots: &mut [Lot]) {
        let mut held = BTreeSet::new();
        let has_followers = lots.iter().any(|lot| !lot.pods.is_empty() && lot.host_partners(&self.ledger).is_some());
        if has_followers {
            for _ in 0..MOST_TRIES {
                let mut trial = lots.to_vec();
                self.clone().fill_without(&mut trial, &held);
                let before = held.len();
                held.extend(self.wanted_partners(lots, &trial));
                if held.len() == before {
                    break;
                }
            }
        }
        self.fill_without(lots, &held);
    }

    fn fill_without(&mut self, lots: &mut [Lot], held: &BTreeSet<usize>) {
        let is_pending = Vec::from_iter(lots.iter().map(|lot| lot.pods.front().is_some_and(|pod| pod.node.is_none())));
        let may_use = |at: usize, venue: &Venue| !held.contains(&at) || (is_pending[at] && !venue.is_expected);
        self.fill(lots, |_| true, may_use);
    }

    /// The lots that could be bought a node, and that a follower which is left in `filled` depends on.
    fn wanted_partners(&self, lots: &[Lot], filled: &[Lot]) -> Vec<usize> {
        let left = filled.iter().filter(|lot| !lot.pods.is_empty());
        let mut wanted = BTreeSet::from_iter(left.filter_map(|lot| lot.host_partners(&self.ledger)));
        loop {
            let is_wanted = |at: &usize| lots[*at].ties.counted_in.iter().any(|tally| wanted.contains(tally));
            let mut partners = Vec::from_iter((0..lots.len()).filter(is_wanted));
            let before = wanted.len();
            wanted.extend(partners.iter().filter_map(|at| lots[*at].host_partners(&self.ledger)));
            if wanted.len() == before {
                partners.retain(|at| lots[*at].may_buy(&self.ledger) || lots[*at].may_seed(&self.ledger));
                partners.retain(|at| filled[*at].count() < lots[*at].count());
                return partners;
            }
        }
    }
}
