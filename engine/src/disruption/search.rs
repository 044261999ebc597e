//! Looks for the next moves in one group of pools.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::candidates::Candidate;
use super::{Alarm, Allowance, Cause, Group, Scene, Stay};
use crate::labels::Symbol;
use crate::model::Claim;
use crate::price::Price;
use crate::schedule::{Batch, Bid, Purchase};

/// Nodes to retire, and the nodes to bring up first.
#[derive(Clone, Debug)]
pub struct Move {
    pub cause: Cause,
    pub old: Vec<Arc<Claim>>,
    pub old_price: Price,
    pub new: Vec<Purchase>,
    /// The hosts that exist and are to take some of the pods.
    pub(super) hosts: BTreeSet<String>,
    pub(super) upheaval: f64,
}

impl Move {
    pub fn new_price(&self) -> Price {
        self.new.iter().map(|purchase| purchase.node.price).sum()
    }

    pub(super) fn saving(&self) -> f64 {
        self.old_price.dollars() - self.new_price().dollars()
    }
}

/// What earlier moves have shown to be wise.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Licence {
    /// Why no new node may be bought.
    pub halt: Option<String>,
    /// The last replacement failed, so one node is tried before more.
    pub is_cautious: bool,
    /// Why nothing is to be consolidated.
    pub rest: Option<String>,
    /// How many of the candidates earlier passes have looked into.
    pub offset: usize,
}

#[derive(Default)]
pub struct Findings {
    pub moves: Vec<Move>,
    pub stays: BTreeMap<Symbol, Stay>,
    /// How many candidates were looked into, if that was not all that might be worth it.
    pub partial: Option<(usize, usize)>,
}

pub struct Search<'a> {
    pub(super) scene: &'a Scene,
    pub(super) bids: &'a BTreeMap<Symbol, Bid>,
    pub(super) licence: &'a Licence,
    pub(super) allowances: BTreeMap<Symbol, Allowance>,
    /// Claims that take no pods.
    pub(super) closed: BTreeSet<Symbol>,
    pub(super) findings: Findings,
}

impl<'a> Search<'a> {
    /// The bids need be for no pods: it is their terms that count.
    pub fn run(scene: &'a Scene, group: &Group, bids: &'a BTreeMap<Symbol, Bid>, licence: &'a Licence) -> Findings {
        let (allowances, closed) = (group.allowances.clone(), group.closed.clone());
        let mut search = Self { scene, bids, licence, allowances, closed, findings: Findings::default() };
        search.hand_over(group);
        if group.is_busy {
            return search.findings;
        }
        search.reserve_for_drains();
        let (pressing, rest): (Vec<_>, Vec<_>) =
            group.candidates.iter().partition(|candidate| candidate.cause.is_pressing());
        search.roll(&pressing, &group.doomed);
        match &licence.rest {
            _ if !search.findings.moves.is_empty() => {}
            Some(why) => search.stay(&rest, &Stay::new("Settled", why)),
            None => search.consolidate(&rest, &group.doomed),
        }
        search.findings
    }

    pub(super) fn stay(&mut self, candidates: &[&Candidate], stay: &Stay) {
        self.findings.stays.extend(candidates.iter().map(|candidate| (candidate.claim.name.clone(), stay.clone())));
    }

    /// As many of the candidates, from the first, as the budgets leave room for.
    pub(super) fn within_budget<'c>(&self, candidates: &[&'c Candidate]) -> Vec<&'c Candidate> {
        let mut allowances = self.allowances.clone();
        let is_ready =
            |candidate: &Candidate| self.scene.snapshot.node_of(&candidate.claim).is_some_and(|node| node.is_ready());
        let fits = |own: &&Candidate| {
            allowances.get_mut(&own.pool.name).is_some_and(|allowance| allowance.take(own.cause, is_ready(own)))
        };
        candidates.iter().copied().filter(fits).collect()
    }

    /// Sets aside those that no budget has room for.
    pub(super) fn with_any_budget<'c>(&mut self, candidates: &[&'c Candidate]) -> Vec<&'c Candidate> {
        let (open, barred): (Vec<_>, Vec<_>) =
            candidates.iter().partition(|own| !self.within_budget(&[own]).is_empty());
        self.stay(&barred, &Stay::new("Budget", "its pool's disruption budgets allow no more now"));
        open
    }

    pub(super) fn adopt(&mut self, found: Move) {
        for claim in &found.old {
            self.findings.stays.remove(&claim.name);
            self.closed.insert(claim.name.clone());
            claim
                .pool
                .as_ref()
                .and_then(|pool| self.allowances.get_mut(pool))
                .map(|allowance| allowance.take(found.cause, true));
        }
        self.findings.moves.push(found);
    }

    /// Retires the old nodes of moves whose new ones are ready, if their pods still have a place.
    fn hand_over(&mut self, group: &Group) {
        let mut alarm = Alarm::new(self.scene.now());
        let ready = || group.handovers.iter().filter(|handover| handover.is_ready);
        ready().flat_map(|handover| &handover.new).for_each(|claim| _ = self.closed.remove(&claim.name));
        for handover in ready() {
            // A change that was taken back meanwhile is no cause any more.
            let is_wanted = |claim: &&Arc<Claim>| !handover.cause.is_pressing() || group.doomed.contains(&claim.name);
            let old: Vec<_> = handover
                .old
                .iter()
                .filter(is_wanted)
                .filter_map(|claim| self.scene.candidate(claim, handover.cause, &mut alarm).ok())
                .collect();
            let mut wave = self.within_budget(&Vec::from_iter(&old));
            while !wave.is_empty() {
                // Pods that had a place when the move was planned may now be a few too many. They get their node the
                // usual way, which is better than to have bought these in vain.
                match self.deletion(&wave, wave.iter().map(|own| own.pods.len()).sum::<usize>() / 20) {
                    Some(found) => {
                        self.adopt(found);
                        break;
                    }
                    None => wave.truncate(wave.len() / 2),
                }
            }
        }
    }

    /// Closes the hosts that pods from nodes being drained will need.
    fn reserve_for_drains(&mut self) {
        let Scene { snapshot, circumstances, .. } = self.scene;
        let pods = Vec::from_iter(snapshot.departing(circumstances.now).map(|(_, pod)| pod.clone()));
        if !pods.is_empty() {
            self.closed.extend(
                Batch::new(snapshot, &pods, circumstances).placed().into_iter().filter_map(|placed| placed.host.claim),
            );
        }
    }
}
