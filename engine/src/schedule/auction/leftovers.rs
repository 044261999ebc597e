//! A pool of large nodes can win a class, and then buy a whole node for its last few pods.

use std::collections::BTreeSet;

use super::what_if::Score;
use super::{Auction, Purchase};
use crate::resources::Resource;
use crate::schedule::ids::ClassId;

/// A node that is fuller than this is not worth a second look.
const POOR_FILL: f64 = 0.5;

fn fill(purchase: &Purchase) -> f64 {
    let (used, size) = (&purchase.node.requests, &purchase.node.allocatable);
    let shares = used.present().filter(|(resource, _)| *resource != Resource::EphemeralStorage);
    shares.map(|(resource, amount)| amount as f64 / size[resource].max(1) as f64).fold(0.0, f64::max)
}

impl Auction {
    /// Whether several pools of the winner's weight have bid for the class.
    pub(super) fn is_tied(&self, class: ClassId) -> bool {
        let weight = self.winner(class).map(|(_, participant)| participant.weight());
        let bidders = self.participants.values().filter(|participant| participant.quote(class).is_some());
        bidders.filter(|participant| Some(participant.weight()) == weight).nth(1).is_some()
    }

    /// Makes the pods of the most wasteful node classes of their own, if another pool then serves them for less.
    pub(super) fn set_leftovers_apart(&mut self, fresh: &mut Vec<ClassId>, baseline: Score) -> Score {
        let waste = |purchase: &Purchase| purchase.node.cost.dollars() * (1.0 - fill(purchase));
        let poor = baseline.purchases.iter().filter(|purchase| fill(purchase) < POOR_FILL);
        let Some(worst) = poor.max_by(|a, b| waste(a).total_cmp(&waste(b))) else { return baseline };
        let pods: BTreeSet<_> = worst.pods.iter().map(|pod| &pod.id).collect();
        let (mut trial, mut classes) = (self.clone(), fresh.clone());
        for &at in fresh.iter().filter(|at| !self.classes[**at].is_topological()) {
            let count = self.classes[at].pods.iter().filter(|pod| pods.contains(&pod.id)).count();
            if count > 0 && self.is_tied(at) {
                let apart = trial.split(at, count as u32);
                trial.classes[apart].is_leftover = true;
                classes.push(apart);
            }
        }
        if classes.len() == fresh.len() {
            return baseline;
        }
        trial.requote();
        let score = trial.what_if(&classes, &[]);
        if !score.beats(&baseline) {
            return baseline;
        }
        (*self, *fresh) = (trial, classes);
        score
    }
}
