//! What one kind of pod can have from a pool, and at what cost.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::bidder::Bidder;
use super::min_values;
use super::pool_offerings::PoolOfferings;
use crate::labels::Labels;
use crate::price::Price;
use crate::requirements::Requirements;
use crate::resources::Resources;
use crate::schedule::demand::Demand;
use crate::schedule::packing::Bin;

/// Classes come sorted by size, so an older size will hardly be asked for again.
const MOST_SIZES: usize = 64;

/// How many pods of one size each bin holds, and its cost. Each entry holds more than the one before.
type CostByPodCount = Vec<(u32, Price)>;

/// The offerings that one kind of pod accepts, under one choice of the pool's custom labels.
pub(crate) struct CompatibleOfferings<'a> {
    pub custom: Requirements,
    pool_offerings: Rc<PoolOfferings<'a>>,
    /// The cheapest first.
    bins: Vec<Bin>,
    costs_by_size: RefCell<HashMap<Resources, CostByPodCount>>,
}

impl<'a> CompatibleOfferings<'a> {
    pub fn new(bins: Vec<Bin>, custom: Requirements, pool_offerings: Rc<PoolOfferings<'a>>) -> Self {
        Self { custom, pool_offerings, bins, costs_by_size: RefCell::default() }
    }

    /// How many of the pods their rules allow on a node.
    fn most(&self, demand: &Demand) -> u32 {
        self.pool_offerings.beside_daemons(demand).room_beside(&Default::default())
    }

    pub fn serves(&self, demand: &Demand) -> bool {
        self.most(demand) > 0 && self.bins.iter().any(|bin| demand.requests.fits_in(&bin.room))
    }

    fn costs(&self, size: &Resources) -> CostByPodCount {
        let (mut costs, asked) = (CostByPodCount::with_capacity(self.bins.len()), Vec::from_iter(size.present()));
        for bin in &self.bins {
            let times = asked.iter().map(|(resource, need)| bin.room[*resource] / need).min();
            let holds = times.unwrap_or(i64::MAX).clamp(0, u32::MAX.into()) as u32;
            if holds > costs.last().map_or(0, |(below, _)| *below) {
                costs.push((holds, self.pool_offerings.offerings.cost(bin.offering)));
            }
        }
        costs
    }

    /// Alone, the pods take full nodes of one type and the cheapest node that holds the rest. In bulk, they pay for the
    /// share that they take of the type that suits them best.
    pub fn prices(&self, demand: &Demand) -> Option<(Price, Price)> {
        let (most, count) = (Some(self.most(demand)).filter(|most| *most > 0)?, demand.count);
        let mut costs_by_size = self.costs_by_size.borrow_mut();
        if costs_by_size.len() == MOST_SIZES {
            costs_by_size.clear();
        }
        let costs = costs_by_size.entry(demand.requests).or_insert_with_key(|size| self.costs(size));
        let first_for = |pods: u32| costs.partition_point(|(holds, _)| *holds < pods);
        let up_to = |pods| costs.iter().take(first_for(pods) + 1).map(|(holds, cost)| (most.min(*holds), *cost));
        let for_rest = |rest| if rest > 0 { costs[first_for(rest)].1 } else { Price::default() };
        let alone = up_to(count.min(most)).map(|(holds, cost)| cost.times(count / holds) + for_rest(count % holds));
        let each = up_to(most).map(|(holds, cost)| cost.dollars() / f64::from(holds)).fold(f64::INFINITY, f64::min);
        Some((alone.min()?, Price::near(each * f64::from(count))))
    }
}

/// Those of the compatible offerings that have the same value for each of some topology keys.
pub(crate) struct DomainOfferings<'a> {
    pub labels: Labels,
    pub pool_offerings: Rc<PoolOfferings<'a>>,
    /// The cheapest first.
    pub members: Vec<usize>,
}

impl DomainOfferings<'_> {
    /// Of a node for one pod.
    pub fn least_cost(&self, bidder: &Bidder, size: &Resources) -> Option<Price> {
        let holding = || self.members.iter().copied().filter(|at| self.pool_offerings.holds(*at, size));
        let cheapest = holding().next()?;
        let suffices = bidder.flexibility.relaxes_min_values || min_values::unmet(bidder, holding).is_none();
        suffices.then(|| self.pool_offerings.offerings.cost(cheapest))
    }
}
