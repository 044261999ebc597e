//! One pool's part in an auction.

use std::sync::Arc;

use crate::labels::Symbol;
use crate::model::{Headroom, Pool};
use crate::price::Price;
use crate::schedule::bidding::bidder::{Bid, Packing, Quote};
use crate::schedule::bidding::pool_offerings;
use crate::schedule::demand::Demand;
use crate::schedule::placement::pending_class::Lot;
use crate::schedule::refusal::Refusal;

#[derive(Clone)]
pub(super) enum Stance {
    Awaited,
    /// Past its deadline. It holds back only what it would win by weight.
    Late,
    Bid(Bid),
    Out(Refusal),
}

/// How price decides among pools of equal weight. Which way is cheapest depends on the batch as a whole.
#[derive(Clone, PartialEq)]
pub(super) enum Strategy {
    Alone,
    InBulk,
    /// All that this pool can take goes to it.
    Together(Symbol),
}

impl Strategy {
    /// The lowest wins.
    pub fn rank(&self, name: &Symbol, seat: &Seat, quote: &Quote) -> (i32, bool, Price, Price) {
        let is_other = matches!(self, Self::Together(favoured) if favoured != name);
        let (first, second) =
            if *self == Self::InBulk { (quote.bulk_price, quote.price) } else { (quote.price, quote.bulk_price) };
        (-seat.weight(), is_other, first, second)
    }
}

#[derive(Clone)]
pub(super) struct Seat {
    pool: Option<Arc<Pool>>,
    pub stance: Stance,
    /// What its quotes are for.
    pub quoted: Arc<[Demand]>,
    /// The lots of the award that it is packing.
    pub packing: Option<Vec<usize>>,
}

impl Seat {
    pub fn new(pool: Option<Arc<Pool>>, quoted: Arc<[Demand]>) -> Self {
        Self { pool, stance: Stance::Awaited, quoted, packing: None }
    }

    pub fn weight(&self) -> i32 {
        self.pool.as_ref().map_or(0, |pool| pool.weight)
    }

    pub fn bid(&self) -> Option<&Bid> {
        if let Stance::Bid(bid) = &self.stance { Some(bid) } else { None }
    }

    pub fn quote(&self, lot: usize) -> Option<&Quote> {
        self.bid()?.quotes.get(lot)?.as_ref().as_ref().ok()
    }

    pub fn is_limited(&self) -> bool {
        self.bid().is_some_and(|bid| bid.bidder.headroom.is_limited())
    }

    /// Whether this pool's missing bid could take some of the lot from a winner of the given weight.
    pub fn could_outbid(&self, lot: &Lot, winner: Option<i32>) -> bool {
        let outweighs = match self.stance {
            // Even a lighter pool may have a domain that the winner lacks.
            Stance::Awaited => lot.is_topological() || winner.is_none_or(|weight| self.weight() >= weight),
            Stance::Late => winner.is_none_or(|weight| self.weight() > weight),
            Stance::Bid(_) | Stance::Out(_) => false,
        };
        outweighs && self.pool.as_ref().is_some_and(|pool| pool_offerings::may_serve(pool, &lot.shape.placement))
    }

    /// Prices the demands at these positions anew.
    pub fn requote(&mut self, demands: &[Demand], changed: &[usize]) {
        let Stance::Bid(bid) = &mut self.stance else { return };
        if !changed.is_empty() {
            let quotes = bid.bidder.quotes(&Vec::from_iter(changed.iter().map(|at| demands[*at].clone())));
            let all = Arc::make_mut(&mut bid.quotes);
            for (at, quote) in changed.iter().copied().zip(quotes) {
                match all.get_mut(at) {
                    Some(old) => *old = quote,
                    None => all.push(quote),
                }
            }
        }
    }

    /// Packs on the terms of the bid, within what is left of the cluster's limits.
    pub fn pack(&mut self, demands: &[Demand], cluster: &Headroom) -> Packing {
        let Stance::Bid(bid) = &mut self.stance else { return Packing::default() };
        let bidder = Arc::make_mut(&mut bid.bidder);
        bidder.headroom = bidder.headroom.each_min(cluster);
        bidder.pack(demands)
    }

    /// Ends an award. The pool is not asked again for the lots that it could not serve in full.
    pub fn settle(&mut self, unserved: impl Iterator<Item = usize>, shortfall: String) {
        self.packing = None;
        if let Stance::Bid(bid) = &mut self.stance {
            let refusal = Arc::new(Err(Refusal::for_now(shortfall)));
            unserved.for_each(|lot| Arc::make_mut(&mut bid.quotes)[lot] = refusal.clone());
        }
    }

    pub fn refusal(&self, name: &Symbol, lot: usize) -> Option<Refusal> {
        match &self.stance {
            Stance::Bid(bid) => bid.quotes.get(lot)?.as_ref().as_ref().err().cloned(),
            Stance::Out(refusal) => Some(refusal.clone()),
            Stance::Awaited | Stance::Late => Some(Refusal::for_now(format!("pool {name} did not bid in time"))),
        }
    }
}
