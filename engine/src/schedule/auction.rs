//! The provisioner's side of the auction: which pool gets which class.
//!
//! Bids may arrive in any order. A class is awarded as soon as no missing bid could change its winner.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::batch::{Batch, Demand, Lot};
use super::bidder::{Bid, Packing};
use super::menu;
use super::options::NewNode;
use crate::labels::Symbol;
use crate::model::{Pod, Pool, Snapshot};

/// The classes that a pool has won.
#[derive(Clone, Debug)]
pub struct Award {
    pub pool: Symbol,
    pub demands: Vec<Demand>,
    lots: Vec<usize>,
}

#[derive(Debug)]
pub struct Purchase {
    pub pool: Symbol,
    pub node: NewNode,
    pub pods: Vec<Arc<Pod>>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub purchases: Vec<Purchase>,
    /// Pods that no pool can serve, with what each pool said.
    pub unschedulable: Vec<(Arc<Pod>, String)>,
    /// Pods that wait for a late pool, which would win them by weight.
    pub deferred: Vec<Arc<Pod>>,
}

#[derive(Debug)]
struct Seat {
    pool: Option<Arc<Pool>>,
    stance: Stance,
    is_packing: bool,
}

#[derive(Debug)]
enum Stance {
    Awaited,
    /// Past its deadline. It holds back only what it would win by weight.
    Late,
    Bid(Bid),
    Out(String),
}

impl Seat {
    fn weight(&self) -> i32 {
        self.pool.as_ref().map_or(0, |pool| pool.weight)
    }

    /// Whether this pool's missing bid could take the class from a winner of the given weight.
    fn could_outbid(&self, demand: &Demand, winner: Option<i32>) -> bool {
        let outweighs = match self.stance {
            Stance::Awaited => winner.is_none_or(|weight| self.weight() >= weight),
            Stance::Late => winner.is_none_or(|weight| self.weight() > weight),
            Stance::Bid(_) | Stance::Out(_) => false,
        };
        outweighs
            && self.pool.as_ref().is_some_and(|pool| {
                demand.placement.tolerates(&pool.taints)
                    && demand.placement.terms.iter().any(|term| {
                        menu::custom_requirements(pool, term).is_ok() && term.and(&pool.requirements).is_satisfiable()
                    })
            })
    }
}

#[derive(Debug)]
pub struct Auction {
    lots: Vec<Lot>,
    /// By lot, whether a pool is packing it now.
    awarded: Vec<bool>,
    seats: BTreeMap<Symbol, Seat>,
    outcome: Outcome,
}

impl Auction {
    /// Opens an auction in which every pool of the snapshot is awaited.
    pub fn new(batch: Batch, snapshot: &Snapshot) -> Self {
        let seat = |pool| Seat { pool, stance: Stance::Awaited, is_packing: false };
        Self {
            awarded: vec![false; batch.lots.len()],
            lots: batch.lots,
            seats: snapshot.pools.iter().map(|(name, entry)| (name.clone(), seat(entry.parsed.clone().ok()))).collect(),
            outcome: Outcome { unschedulable: batch.refused, ..Outcome::default() },
        }
    }

    pub fn pools(&self) -> impl Iterator<Item = &Symbol> {
        self.seats.keys()
    }

    /// What the pools bid on. A bid has its quotes in this order.
    pub fn demands(&self) -> Arc<[Demand]> {
        self.lots.iter().map(Lot::demand).collect()
    }

    /// Records a pool's bid, or why it takes no part.
    pub fn record_bid(&mut self, pool: &Symbol, bid: Result<Bid, String>) {
        if let Some(seat) = self.seats.get_mut(pool) {
            seat.stance = bid.map_or_else(Stance::Out, Stance::Bid);
        }
    }

    pub fn record_late(&mut self, pool: &Symbol) {
        if let Some(seat) = self.seats.get_mut(pool) {
            seat.stance = Stance::Late;
        }
    }

    /// The best bid so far for a lot: by weight, then by price.
    fn leader(&self, lot: usize) -> Option<(&Symbol, &Seat)> {
        let quotes = self.seats.iter().filter_map(|(name, seat)| match &seat.stance {
            Stance::Bid(bid) => Some((bid.quotes.get(lot)?.as_ref().ok()?, name, seat)),
            _ => None,
        });
        quotes.min_by_key(|(price, _, seat)| (-seat.weight(), **price)).map(|(_, name, seat)| (name, seat))
    }

    fn is_contested(&self, lot: usize, leader: Option<&Seat>) -> bool {
        self.seats.values().any(|seat| seat.could_outbid(self.lots[lot].shape(), leader.map(Seat::weight)))
    }

    /// The next pool that has won something, with all that it has won. It gets no more until it is settled.
    pub fn next_award(&mut self) -> Option<Award> {
        let mut won = BTreeMap::<_, Vec<usize>>::new();
        for lot in (0..self.lots.len()).filter(|lot| !self.awarded[*lot] && !self.lots[*lot].pods.is_empty()) {
            if let Some((name, seat)) = self.leader(lot)
                && !seat.is_packing
                && !self.is_contested(lot, Some(seat))
            {
                won.entry((-seat.weight(), name.clone())).or_default().push(lot);
            }
        }
        let ((_, pool), lots) = won.pop_first()?;
        self.seats.get_mut(&pool)?.is_packing = true;
        lots.iter().for_each(|lot| self.awarded[*lot] = true);
        Some(Award { pool, demands: lots.iter().map(|lot| self.lots[*lot].demand()).collect(), lots })
    }

    /// Deals pods to the nodes of a packing. The pods that remain go to the next best bid.
    pub fn settle(&mut self, award: &Award, packing: Packing) {
        for node in packing.nodes {
            let mut pods = Vec::new();
            for (at, count) in &node.pods {
                pods.extend(self.lots[award.lots[*at]].take(*count));
            }
            self.outcome.purchases.push(Purchase { pool: award.pool.clone(), node, pods });
        }
        award.lots.iter().for_each(|lot| self.awarded[*lot] = false);
        if let Some(Seat { stance: Stance::Bid(bid), is_packing, .. }) = self.seats.get_mut(&award.pool) {
            *is_packing = false;
            for lot in award.lots.iter().filter(|lot| !self.lots[**lot].pods.is_empty()) {
                bid.quotes[*lot] = Err(packing.shortfall.clone());
            }
        }
    }

    /// Whether every pod has been dealt to a node, so that further bids could change nothing.
    pub fn is_sold_out(&self) -> bool {
        self.lots.iter().all(|lot| lot.pods.is_empty())
    }

    pub fn finish(mut self) -> Outcome {
        for lot in 0..self.lots.len() {
            let pods = std::mem::take(&mut self.lots[lot].pods);
            if pods.is_empty() {
                continue;
            }
            if self.is_contested(lot, None) {
                self.outcome.deferred.extend(pods);
            } else {
                let reason = self.refusals(lot);
                self.outcome.unschedulable.extend(pods.into_iter().map(|pod| (pod, reason.clone())));
            }
        }
        self.outcome
    }

    fn refusals(&self, lot: usize) -> String {
        let refusal = |(name, seat): (&Symbol, &Seat)| match &seat.stance {
            Stance::Bid(bid) => bid.quotes.get(lot)?.clone().err(),
            Stance::Out(reason) => Some(reason.clone()),
            Stance::Awaited | Stance::Late => Some(format!("pool {name} did not bid in time")),
        };
        let reasons: Vec<_> = self.seats.iter().filter_map(refusal).collect();
        if reasons.is_empty() { "there is no NodePool".to_owned() } else { reasons.join("; ") }
    }
}
