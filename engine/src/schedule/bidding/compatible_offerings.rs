//! What one kind of pod can have from a pool, and at what cost.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::bidder::Bidder;
use super::min_values;
use super::pool_offerings::Menu;
use crate::labels::Labels;
use crate::price::Price;
use crate::requirements::Requirements;
use crate::resources::Resources;
use crate::schedule::demand::Demand;
use crate::schedule::packing::Bin;

/// Lots come sorted by size, so an older size will hardly be asked for again.
const MOST_LADDERS: usize = 64;

/// How many pods of one size each bin holds, and its cost. Each rung holds more than the one before.
type Ladder = Vec<(u32, Price)>;

/// Under one choice of the pool's custom labels.
pub(crate) struct Shelf<'a> {
    pub custom: Requirements,
    menu: Rc<Menu<'a>>,
    /// The cheapest first.
    bins: Vec<Bin>,
    ladders: RefCell<HashMap<Resources, Ladder>>,
}

impl<'a> Shelf<'a> {
    pub fn new(bins: Vec<Bin>, custom: Requirements, menu: Rc<Menu<'a>>) -> Self {
        Self { custom, menu, bins, ladders: RefCell::default() }
    }

    /// How many of the pods their rules allow on a node.
    fn most(&self, demand: &Demand) -> u32 {
        self.menu.beside_daemons(demand).room_beside(&Default::default())
    }

    pub fn serves(&self, demand: &Demand) -> bool {
        self.most(demand) > 0 && self.bins.iter().any(|bin| demand.requests.fits_in(&bin.room))
    }

    fn ladder(&self, size: &Resources) -> Ladder {
        let (mut ladder, asked) = (Ladder::with_capacity(self.bins.len()), Vec::from_iter(size.present()));
        for bin in &self.bins {
            let times = asked.iter().map(|(resource, need)| bin.room[*resource] / need).min();
            let holds = times.unwrap_or(i64::MAX).clamp(0, u32::MAX.into()) as u32;
            if holds > ladder.last().map_or(0, |(below, _)| *below) {
                ladder.push((holds, self.menu.offerings.cost(bin.offering)));
            }
        }
        ladder
    }

    /// Alone, the pods take full nodes of one type and the cheapest node that holds the rest. In bulk, they pay for the
    /// share that they take of the type that suits them best.
    pub fn prices(&self, demand: &Demand) -> Option<(Price, Price)> {
        let (most, count) = (Some(self.most(demand)).filter(|most| *most > 0)?, demand.count);
        let mut ladders = self.ladders.borrow_mut();
        if ladders.len() == MOST_LADDERS {
            ladders.clear();
        }
        let ladder = ladders.entry(demand.requests).or_insert_with_key(|size| self.ladder(size));
        let first_for = |pods: u32| ladder.partition_point(|(holds, _)| *holds < pods);
        let up_to = |pods| ladder.iter().take(first_for(pods) + 1).map(|(holds, cost)| (most.min(*holds), *cost));
        let for_rest = |rest| if rest > 0 { ladder[first_for(rest)].1 } else { Price::default() };
        let alone = up_to(count.min(most)).map(|(holds, cost)| cost.times(count / holds) + for_rest(count % holds));
        let each = up_to(most).map(|(holds, cost)| cost.dollars() / f64::from(holds)).fold(f64::INFINITY, f64::min);
        Some((alone.min()?, Price::near(each * f64::from(count))))
    }
}

/// The offerings of a shelf that have the same value for each of some topology keys.
pub(crate) struct Aisle<'a> {
    pub labels: Labels,
    pub menu: Rc<Menu<'a>>,
    /// The cheapest first.
    pub members: Vec<usize>,
}

impl Aisle<'_> {
    /// Of a node for one pod.
    pub fn least_cost(&self, bidder: &Bidder, size: &Resources) -> Option<Price> {
        let holding = || self.members.iter().copied().filter(|at| self.menu.holds(*at, size));
        holding().next().filter(|_| min_values::suffices(bidder, holding)).map(|at| self.menu.offerings.cost(at))
    }
}
