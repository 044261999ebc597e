//! The provisioner's side of the auction: which pool gets which class, and in which domains.
//!
//! Bids may arrive in any order. A class is awarded as soon as no missing bid could change its winner.

mod award;
mod bundles;
mod host_affinity;
mod leftovers;
mod participant;
mod spread_domains;
mod what_if;
mod zone_affinity;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::award::Award;
use self::participant::{Seat, Stance, Strategy};
use crate::labels::Symbol;
use crate::model::{Headroom, Pod, Snapshot, Usage};
use crate::schedule::bidding::bidder::{Bid, Packing};
use crate::schedule::bidding::launch_options::NewNode;
use crate::schedule::demand::Demand;
use crate::schedule::placement::batch::Batch;
use crate::schedule::placement::cluster_state::{Layout, Placed, Room, Venue};
use crate::schedule::placement::pending_class::Lot;
use crate::schedule::refusal::Refusal;
use crate::schedule::topology::counts::Objection;
use crate::schedule::topology::host_counters::Marks;
use crate::schedule::topology::host_profile::{Site, ready_labels};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    /// What pods' preferences may add to the price of a batch, as a share of it. `None` passes them over.
    pub max_preference_premium: Option<f64>,
    /// What the cluster's limits leave for all pools together.
    pub headroom: Headroom,
}

impl Default for Policy {
    fn default() -> Self {
        Self { max_preference_premium: Some(0.1), headroom: Headroom::UNLIMITED }
    }
}

#[derive(Clone, Debug)]
pub struct Purchase {
    pub pool: Symbol,
    pub node: NewNode,
    pub pods: Vec<Arc<Pod>>,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Pods that need no new node.
    pub existing: Vec<Placed>,
    pub purchases: Vec<Purchase>,
    /// Pods that no pool can serve, with what each pool said.
    pub unschedulable: Vec<(Arc<Pod>, Refusal)>,
    /// Pods that should be auctioned again soon, such as those that a late pool would win by weight.
    pub deferred: Vec<Arc<Pod>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// A missing bid could change its winner.
    Waiting,
    Open,
    /// A pool is packing it.
    Awarded,
    /// Its pods go to the nodes that another lot is bought.
    Escorted,
}

#[derive(Clone)]
pub struct Auction {
    lots: Vec<Lot>,
    /// By lot.
    stages: Vec<Stage>,
    layout: Layout,
    /// Whether a purchase or a bid has come since the rooms were last filled.
    may_fill: bool,
    seats: BTreeMap<Symbol, Seat>,
    policy: Policy,
    strategy: Strategy,
    /// Whether the cluster's limits are so short that each priority is served in full before the next.
    is_rationed: bool,
    /// Whether the topology counts are wanted even once every pod has a place.
    keeps_counts: bool,
    outcome: Outcome,
}

impl Auction {
    /// Opens an auction in which every pool of the snapshot is awaited.
    pub fn new(batch: Batch, snapshot: &Snapshot, policy: Policy) -> Self {
        let demands: Arc<[_]> = batch.lots.iter().map(Lot::demand).collect();
        let seats = snapshot
            .pools
            .iter()
            .map(|(name, entry)| (name.clone(), Seat::new(entry.parsed.clone().ok(), demands.clone())));
        Self {
            stages: vec![Stage::Waiting; batch.lots.len()],
            lots: batch.lots,
            layout: batch.layout,
            may_fill: false,
            seats: seats.collect(),
            policy,
            strategy: Strategy::Alone,
            is_rationed: false,
            keeps_counts: false,
            outcome: Outcome { unschedulable: batch.refused, ..Outcome::default() },
        }
    }

    pub fn pools(&self) -> impl Iterator<Item = &Symbol> {
        self.seats.keys()
    }

    /// What the pools bid on. Ask before the first award.
    pub fn demands(&self) -> Arc<[Demand]> {
        self.lots.iter().map(Lot::demand).collect()
    }

    /// The pods that have been put on hosts from before the auction so far.
    pub fn placed(&self) -> Vec<Placed> {
        self.layout.placed()
    }

    /// Records a pool's bid, or why it takes no part.
    pub fn record_bid(&mut self, pool: &Symbol, bid: Result<Bid, Refusal>) {
        if let Some(seat) = self.seats.get_mut(pool) {
            seat.stance = bid.map_or_else(Stance::Out, Stance::Bid);
        }
    }

    pub fn record_late(&mut self, pool: &Symbol) {
        if let Some(seat) = self.seats.get_mut(pool) {
            seat.stance = Stance::Late;
        }
    }

    /// Deals pods to the nodes of a packing. The pods that remain go to the next best bid.
    pub fn settle(&mut self, award: &Award, packing: Packing) {
        let mut left: Vec<_> = award.demands.iter().map(|demand| demand.count).collect();
        let has_bought = !packing.nodes.is_empty();
        let served = packing.nodes.iter().flat_map(|node| &node.pods).map(|(_, count)| *count as usize);
        let is_last = served.sum::<usize>() == self.lots.iter().map(|lot| lot.pods.len()).sum::<usize>();
        for node in packing.nodes {
            let mut pods = Vec::new();
            for (at, count) in &node.pods {
                pods.extend(self.lots[award.lots[*at]].take(*count));
                left[*at] = left[*at].saturating_sub(*count);
            }
            self.policy.headroom = self.policy.headroom.less(&Usage { resources: node.charge, nodes: 1 });
            if !is_last || self.keeps_counts {
                self.add_room(award, &node);
            }
            self.outcome.purchases.push(Purchase { pool: award.pool.clone(), node, pods });
        }
        award.lots.iter().for_each(|lot| self.stages[*lot] = Stage::Open);
        if let Some(seat) = self.seats.get_mut(&award.pool) {
            // Pods whose turn came after the first that was lost have not been tried.
            let lost_turn = |at: usize| award.demands[at].turns.get((award.demands[at].count - left[at]) as usize);
            let first_lost = (0..left.len()).filter_map(lost_turn).min();
            let has_failed =
                |at: &usize| left[*at] > 0 && (!has_bought || lost_turn(*at).is_none() || lost_turn(*at) == first_lost);
            seat.settle((0..left.len()).filter(has_failed).map(|at| award.lots[at]), packing.shortfall);
        }
        for &lot in &award.lots {
            // A partner is not left without a node for the sake of those that follow it.
            if self.lots[lot].is_bundled() && (self.lots[lot].pods.is_empty() || self.leader(lot).is_none()) {
                self.release_escorts(lot);
            }
        }
        self.may_fill = true;
    }

    /// Makes a purchase a host like any other, for the pods that are still to be placed.
    fn add_room(&mut self, award: &Award, node: &NewNode) {
        let bid = self.seats.get(&award.pool).and_then(Seat::bid).filter(|_| award.has_sequel);
        let Some(bidder) = bid.map(|bid| bid.bidder.clone()) else { return };
        let (offerings, keys) = (&bidder.offerings, self.layout.keys.clone());
        let site = |requirements| {
            Site::new(ready_labels(&node.labels), bidder.pool.taints.clone()).among(
                offerings.clone(),
                offerings.matching(&requirements),
                &keys,
            )
        };
        // Any new node can bring a spread a new domain. The planned offering is the best guess at which.
        self.layout.ledger.add_host(&site(node.planned()));
        let (site, mut marks, mut free) = (site(node.requirements()), Marks::default(), node.spare);
        self.layout.expect_daemons(&site, &mut marks, |_| false);
        for (at, count) in &node.pods {
            free += award.demands[*at].requests.times(*count);
        }
        let purchase = Some((self.outcome.purchases.len(), bidder.pool.weight));
        let venue = Venue { site, is_open: true, is_expected: true, is_undecided: true, purchase, ..Venue::default() };
        self.layout.add_room(Room { venue: Arc::new(venue), free, marks, pods: Vec::new() });
        let room = self.layout.rooms.len() - 1;
        for (at, count) in &node.pods {
            self.layout.book(room, &self.lots[award.lots[*at]], *count);
            self.seat_escorts(room, award.lots[*at], *count);
        }
    }

    /// Whether every pod has a place, so that further bids could change nothing.
    pub fn is_sold_out(&self) -> bool {
        self.lots.iter().all(|lot| lot.pods.is_empty())
    }

    /// Makes every award that the bids so far allow, and packs it on the terms of its bid.
    pub fn play_out(&mut self) {
        while let Some(award) = self.next_award() {
            let headroom = self.policy.headroom;
            let packing = self.seats.get_mut(&award.pool).map(|seat| seat.pack(&award.demands, &headroom));
            self.settle(&award, packing.unwrap_or_default());
        }
        // This is the rehearsal's own outcome, so another would know no better.
        self.lots.iter_mut().for_each(|lot| lot.is_indulged = false);
    }

    pub fn finish(mut self) -> Outcome {
        for at in 0..self.lots.len() {
            if self.lots[at].pods.is_empty() {
                continue;
            }
            // A wish was granted because the pods had a node in rehearsal. The next rehearsal will know better.
            let is_open = self.is_contested(at) || self.lots[at].is_indulged || self.stages[at] == Stage::Escorted;
            let refusal = (!is_open).then(|| self.refusal(at));
            let pods = std::mem::take(&mut self.lots[at].pods);
            match refusal {
                Some(refusal) => self.outcome.unschedulable.extend(pods.into_iter().map(|pod| (pod, refusal.clone()))),
                None => self.outcome.deferred.extend(pods),
            }
        }
        self.outcome.existing = self.layout.placed();
        for room in self.layout.rooms {
            if let Some((purchase, _)) = room.venue.purchase {
                self.outcome.purchases[purchase].pods.extend(room.pods);
            }
        }
        self.outcome
    }

    fn refusal(&self, at: usize) -> Refusal {
        let (lot, ledger) = (&self.lots[at], &self.layout.ledger);
        let ties = lot.ties_on_new_node();
        let in_cells = self.cells(at).iter().filter_map(|cell| ledger.judge(&ties).objection(&cell.site, None)).min();
        let objection =
            in_cells.or_else(|| self.leader(at).and(lot.host_partners(ledger)).map(Objection::HasNoPartner));
        let of_pools = self.seats.iter().filter_map(|(name, seat)| seat.refusal(name, at));
        let refusals: Vec<_> = objection
            .map(|objection| Refusal::for_now(ledger.explain(objection, &ties)))
            .into_iter()
            .chain(of_pools)
            .collect();
        let reasons: Vec<_> = refusals.iter().map(|refusal| &*refusal.reason).collect();
        Refusal {
            reason: if self.seats.is_empty() { "there is no NodePool".into() } else { reasons.join("; ").into() },
            is_lasting: refusals.iter().all(|refusal| refusal.is_lasting),
        }
    }
}
