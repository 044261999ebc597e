//! What a pool has learned from nodes that did not take the pods they were bought for.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetwright_engine::duration;
use fleetwright_engine::health::{Failure, Scope, Stage};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, ClassKey, NodeTimeouts, Snapshot};
use fleetwright_engine::schedule::{Bidder, NodeMismatch};
use jiff::Timestamp;

use super::PoolActor;
use crate::settings::PoolSettings;

/// How often `pool.rememberSurprisesFor` doubles if a mismatch comes back.
const MOST_DOUBLINGS: u32 = 5;

#[derive(Debug)]
struct Correction {
    mismatch: NodeMismatch,
    /// The last claim whose node showed it.
    source: Symbol,
    learned_at: Timestamp,
    until: Timestamp,
    repeats: u32,
}

/// A correction lapses, since its cause may have been put right. If the next node shows it again, it is kept twice as long.
#[derive(Debug, Default)]
pub struct NodeCorrections {
    all: Vec<Correction>,
    /// The claims that have been learned from.
    examined: BTreeSet<Symbol>,
}

impl NodeCorrections {
    pub fn teach(&self, bidder: &mut Bidder, now: Timestamp) {
        for correction in self.all.iter().filter(|correction| now < correction.until) {
            correction.mismatch.teach(bidder);
        }
    }

    /// Forgets what no longer holds.
    pub fn review(&mut self, snapshot: &Snapshot) {
        let node_of = |claim: &Symbol| snapshot.node_of(snapshot.claims().get(claim)?);
        // A taint that has lifted was a startup taint that the pool does not declare.
        self.all.retain(|correction| match (&correction.mismatch, node_of(&correction.source)) {
            (NodeMismatch::Taint(taint), Some(node)) => node.taints.contains(taint),
            _ => true,
        });
        self.examined.retain(|claim| snapshot.claims().contains_key(claim));
    }

    /// Each that is in force, in words, and when it lapses.
    pub fn in_force(&self, now: Timestamp) -> impl Iterator<Item = (String, Timestamp)> {
        self.all.iter().filter(move |own| now < own.until).map(|Correction { source, mismatch, until, .. }| {
            let said = format!("the node of {source} did not take its pods, as {mismatch}");
            (format!("{said}. New nodes are taken to be alike"), *until)
        })
    }

    /// Returns until when the correction holds, and whether the claim was made although it had been learned before.
    fn learn(
        &mut self,
        mismatch: NodeMismatch,
        claim: &Claim,
        newest_claim: Option<Timestamp>,
        now: Timestamp,
        settings: &PoolSettings,
    ) -> (Timestamp, bool) {
        let keep_for = settings.remember_surprises_for;
        let earlier =
            self.all.iter().position(|correction| correction.mismatch.is_like(&mismatch)).map(|at| self.all.remove(at));
        let earlier =
            earlier.filter(|earlier| claim.created().unwrap_or(now) < duration::after(earlier.until, keep_for));
        let is_repeat =
            earlier.as_ref().is_some_and(|earlier| claim.created().is_some_and(|created| earlier.learned_at < created));
        // The API server dates the claims. If our clock is behind, those that exist would seem to be made after the correction.
        let present = newest_claim.map_or(now, |created| created.max(now));
        let (learned_at, repeats) = match earlier {
            Some(earlier) if is_repeat => (present, earlier.repeats + 1),
            Some(earlier) => (earlier.learned_at, earlier.repeats),
            None => (present, 0),
        };
        let until = duration::after(now, keep_for.saturating_mul(2u32.saturating_pow(repeats.min(MOST_DOUBLINGS))));
        self.all.push(Correction { mismatch, source: claim.name.clone(), learned_at, until, repeats });
        (until, is_repeat)
    }
}

/// The ways in which some of a pool's nodes are not what was bought.
pub struct Mismatches {
    by_claim: Vec<(Arc<Claim>, Vec<NodeMismatch>)>,
    /// When the pool's last claim was made.
    newest_claim: Option<Timestamp>,
}

impl Mismatches {
    pub fn new(snapshot: &Snapshot, pool: &Symbol, by_claim: Vec<(Arc<Claim>, Vec<NodeMismatch>)>) -> Self {
        Self { by_claim, newest_claim: snapshot.claims_of(pool).filter_map(|claim| claim.created()).max() }
    }

    /// Looks at the young nodes that owe pods which are up for auction again.
    pub fn find(
        snapshot: &Snapshot,
        pool: &Symbol,
        pending: &BTreeSet<ClassKey>,
        timeouts: &NodeTimeouts,
        now: Timestamp,
    ) -> Self {
        let mut by_claim = Vec::new();
        for claim in snapshot.claims_of(pool).filter(|claim| claim.is_young(timeouts, now)) {
            if let Some(node) = snapshot.node_of(claim)
                && claim.owes_pods(snapshot, node, pending)
                && let found @ [_, ..] = &NodeMismatch::find(snapshot, claim, node)[..]
            {
                by_claim.push((claim.clone(), found.to_vec()));
            }
        }
        Self::new(snapshot, pool, by_claim)
    }
}

impl PoolActor {
    pub(super) fn learn_from(&mut self, Mismatches { by_claim, newest_claim }: Mismatches) {
        let handles = self.handles.clone();
        let (settings, now) = (self.settings(), handles.clock.now());
        for (claim, mismatches) in by_claim {
            let node = claim.object.status.node_name.as_deref().unwrap_or_default();
            let is_news = !mismatches.is_empty() && self.corrections.examined.insert(claim.name.clone());
            for mismatch in mismatches {
                let message = format!("Node {node} does not take the pods that it was bought for: {mismatch}");
                let (until, is_repeat) = self.corrections.learn(mismatch, &claim, newest_claim, now, &settings.pool);
                if is_news {
                    // For the bulletin.
                    handles.mailbox.wake();
                    handles.events.warn(&claim.object, "FailedConsistencyCheck", &message);
                    let lesson = format!("{message}. New nodes allow for that until {until:.0} at least");
                    self.with_object(|pool| handles.events.warn(pool, "FailedConsistencyCheck", lesson));
                }
                if is_repeat {
                    // The pool backs off as from any failure, in case no correction of the model can help.
                    let (scope, claimed_at) = (Scope::of([claim.labels.clone()]), claim.created().unwrap_or(now));
                    self.record_failure(&claim, Failure { stage: Stage::Fit, scope, message, claimed_at });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::taints::Taint;
    use serde_json::json;

    use super::*;
    use crate::tests::objects::{at, claim};

    #[test]
    fn a_correction_is_kept_twice_as_long_only_if_a_later_node_shows_it_again() {
        let mut corrections = NodeCorrections::default();
        let learned = [(0, 100), (50, 200), (300, 400)].map(|(created, now)| {
            let claim = claim("claim", json!({"metadata": {"creationTimestamp": at(created)}}));
            corrections.learn(NodeMismatch::Taint(Taint::cordon()), &claim, None, at(now), &PoolSettings::default())
        });
        assert_eq!(learned, [(at(700), false), (at(800), false), (at(1600), true)]);
    }
}
