//! Packing by price.
//!
//! First-fit-decreasing fills the biggest node and asks the price last. Here a linear programme chooses how many nodes
//! of each *pattern* (a type, and a mix of pods) cover the demand most cheaply. Its whole nodes are bought, and the pods
//! that remain go round again. Before each round a quicker way finishes the job, and the rounds end once that is nearly
//! as cheap as the programme. All effort is counted in steps.

mod chains;
mod fill;
mod greedy;
mod piles;
mod round;
mod rows;
mod simplex;

use fixedbitset::FixedBitSet;

use crate::model::Headroom;
use crate::resources::Resources;
use crate::schedule::topology::HostCounters;

/// A packing that is within this share of the programme's cost is not worth another round.
const TOLERANCE: f64 = 0.004;
/// Under a limit, the types on which some pod costs at most this many times its usual price are tried first.
const FAIR_MARKUP: f64 = 2.0;
/// And further pods get a place at up to this many times theirs.
const MOST_MARKUP: f64 = 10.0;
/// Each kind of pod with rules within a host needs a row to itself. With more than this, they are packed greedily.
const MOST_ITEMS_WITH_RULES: usize = rows::MAX_ROWS / 2;
/// Up to this many pods are divided over nodes exactly. The steps number three to the power of this.
const MOST_EXACT_PODS: u64 = 8;

/// An offering, as the packer sees it.
#[derive(Clone, Debug)]
pub(crate) struct Bin {
    pub offering: usize,
    pub cost: f64,
    pub room: Resources,
    pub capacity: Resources,
    /// The offering sets whose pods accept it.
    pub offering_sets: FixedBitSet,
    /// Offerings that its claim must list too. The room and the capacity allow for them.
    pub companions: Vec<usize>,
}

/// Interchangeable pods. A bin may take them if its offering is in their `offering_set`.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub size: Resources,
    pub count: u32,
    pub offering_set: usize,
    pub counters: HostCounters,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Filled {
    pub bin: usize,
    /// How many of each item.
    pub pods: Vec<(usize, u32)>,
    pub used: Resources,
    counters: HostCounters,
}

impl Filled {
    /// How many more of the item fit.
    fn room_for(&self, item: &Item, bin: &Bin) -> u32 {
        if !bin.offering_sets.contains(item.offering_set) || !item.size.fits_beside(&self.used, &bin.room) {
            return 0;
        }
        match item.counters.room_beside(&self.counters) {
            few @ 0..=1 => few,
            most => item.size.times_in(&(bin.room - self.used)).min(most),
        }
    }

    fn add(&mut self, at: usize, item: &Item, count: u32) {
        self.used += item.size.times(count);
        self.counters.add(&item.counters, count);
        match self.pods.iter_mut().find(|(held, _)| *held == at) {
            Some((_, held)) => *held += count,
            None => self.pods.push((at, count)),
        }
    }
}

/// What one pod pays of a node that is filled with its like.
fn share_of(bin: &Bin, item: &Item) -> f64 {
    bin.cost / f64::from(Filled::default().room_for(item, bin).min(item.count))
}

/// The same bins, each costing the largest share that it takes of any limit. Price breaks ties.
fn priced_by_limits(bins: &[Bin], headroom: &Headroom) -> Vec<Bin> {
    let dearest = bins.iter().map(|bin| bin.cost).fold(0.0, f64::max);
    let share = |bin: &Bin| {
        let resources =
            bin.capacity.present().map(|(resource, amount)| amount as f64 / headroom.resources[resource] as f64);
        resources.fold(1.0 / headroom.nodes as f64, f64::max)
    };
    let least = bins.iter().map(share).fold(1.0, f64::min);
    bins.iter().map(|bin| Bin { cost: share(bin) / least + 0.01 * bin.cost / dearest, ..bin.clone() }).collect()
}

/// Chooses nodes for as many pods as the headroom allows, and charges them to it. The largest items come first.
pub(crate) fn pack(items: &[Item], bins: &[Bin], headroom: &mut Headroom) -> Vec<Filled> {
    let mut best = Packer::new(items, bins, *headroom).run();
    if best.unplaced() > 0 && headroom.is_limited() {
        // The cheapest nodes have run into a limit. Those that use the least of it may hold more pods.
        let (frugal, usual) = (priced_by_limits(bins, headroom), best.usual_prices());
        let is_fair =
            |bin: &Bin| items.iter().zip(&usual).any(|(item, usual)| share_of(bin, item) <= FAIR_MARKUP * usual);
        let mut fair = frugal.clone();
        fair.iter_mut().zip(bins).filter(|(_, real)| !is_fair(real)).for_each(|(bin, _)| bin.offering_sets.clear());
        for choice in [Some(&fair), (!bins.iter().all(is_fair)).then_some(&frugal)].into_iter().flatten() {
            let Packer { left, nodes, headroom: rest, .. } = Packer::new(items, choice, *headroom).run();
            let other = Packer { left, nodes, ..Packer::new(items, bins, rest) };
            if other.unplaced() < best.unplaced() && best.is_worth_leaving_for(&other, &usual) {
                best = other;
            }
        }
    }
    *headroom = best.headroom;
    best.nodes
}

struct Packer<'a> {
    items: &'a [Item],
    bins: &'a [Bin],
    /// The bins, cheapest first.
    by_cost: Vec<usize>,
    /// By item, the pods that have no node yet.
    left: Vec<u32>,
    nodes: Vec<Filled>,
    headroom: Headroom,
}

/// One way to finish: the nodes of the rounds up to some point, and those for the rest.
struct Ending<'a> {
    kept: usize,
    rest: Packer<'a>,
    /// The pods without a node, and then the cost. Less is better.
    rank: (u64, f64),
}

impl<'a> Packer<'a> {
    fn new(items: &'a [Item], bins: &'a [Bin], headroom: Headroom) -> Self {
        let mut by_cost = Vec::from_iter(0..bins.len());
        by_cost.sort_by(|a, b| bins[*a].cost.total_cmp(&bins[*b].cost));
        Self { items, bins, by_cost, left: items.iter().map(|item| item.count).collect(), nodes: Vec::new(), headroom }
    }

    /// For the pods that are left.
    fn fork(&self) -> Self {
        Self { by_cost: self.by_cost.clone(), left: self.left.clone(), nodes: Vec::new(), ..*self }
    }

    fn unplaced(&self) -> u64 {
        self.left.iter().map(|count| u64::from(*count)).sum()
    }

    fn cost(&self) -> f64 {
        self.nodes.iter().map(|node| self.bins[node.bin].cost).sum()
    }

    /// By item, what one pod costs at best.
    fn usual_prices(&self) -> Vec<f64> {
        let least = |item| self.bins.iter().map(|bin| share_of(bin, item)).fold(f64::INFINITY, f64::min);
        // An item that no bin takes must not make every bin's price look reasonable.
        self.items.iter().map(least).map(|price| if price.is_finite() { price } else { 0.0 }).collect()
    }

    /// Whether the pods that only `other` places are worth what it costs more. Else a huge type would be bought to save
    /// a few daemons' share of a limit.
    fn is_worth_leaving_for(&self, other: &Self, usual_prices: &[f64]) -> bool {
        let gained = self.left.iter().zip(&other.left).map(|(here, there)| f64::from(here.saturating_sub(*there)));
        let worth: f64 = gained.zip(usual_prices).map(|(pods, price)| pods * price).sum();
        other.cost() - self.cost() <= MOST_MARKUP * worth
    }

    /// The bins that the limits still allow, cheapest first.
    fn open(&self) -> Vec<usize> {
        self.by_cost.iter().copied().filter(|at| self.headroom.allows(&self.bins[*at].capacity)).collect()
    }

    /// The items that have pods left, and a bin for them.
    fn waiting(&self) -> Vec<usize> {
        let (open, empty) = (self.open(), Filled::default());
        let has_a_bin = |item: &Item| open.iter().any(|bin| empty.room_for(item, &self.bins[*bin]) > 0);
        (0..self.items.len()).filter(|at| self.left[*at] > 0 && has_a_bin(&self.items[*at])).collect()
    }

    fn run(mut self) -> Self {
        let mut waiting = self.waiting();
        let hopeless = self.unplaced() - waiting.iter().map(|at| u64::from(self.left[*at])).sum::<u64>();
        let with_rules = Vec::from_iter(waiting.iter().copied().filter(|at| !self.items[*at].counters.is_empty()));
        if with_rules.len() > MOST_ITEMS_WITH_RULES {
            self.pack_greedily(&with_rules, &waiting);
            waiting = self.waiting();
        }
        let mut best: Option<Ending<'a>> = None;
        while !waiting.is_empty() {
            let spent = self.cost();
            let exact = self.end_exactly(&waiting);
            let is_exact = exact.is_some();
            let endings = if is_exact {
                [exact, None]
            } else {
                [self.end_with_one_node(&waiting), Some(self.end_greedily(&waiting))]
            };
            for rest in endings.into_iter().flatten() {
                let rank = (rest.unplaced(), spent + rest.cost());
                if best.as_ref().is_none_or(|best| rank < best.rank) {
                    best = Some(Ending { kept: self.nodes.len(), rest, rank });
                }
            }
            let is_settled =
                |least: f64| best.as_ref().is_some_and(|best| best.rank <= (hopeless, least * (1.0 + TOLERANCE)));
            if is_exact || is_settled(spent) {
                break;
            }
            let programme = self.programme(&waiting);
            if is_settled(spent + programme.cost) || !self.round(programme, &waiting) {
                break;
            }
            waiting = self.waiting();
        }
        match best.filter(|best| best.rank < (self.unplaced(), self.cost())) {
            Some(Ending { kept, mut rest, .. }) => {
                self.nodes.truncate(kept);
                self.nodes.append(&mut rest.nodes);
                Self { nodes: self.nodes, ..rest }
            }
            None => self,
        }
    }

    /// The cheapest of all the ways to divide the pods over nodes. `None` if there are too many, or the limits forbid it.
    fn end_exactly(&self, waiting: &[usize]) -> Option<Self> {
        if waiting.iter().map(|at| u64::from(self.left[*at])).sum::<u64>() > MOST_EXACT_PODS {
            return None;
        }
        let pods = Vec::from_iter(waiting.iter().flat_map(|at| std::iter::repeat_n(*at, self.left[*at] as usize)));
        // By set of pods, as a bit mask: the node for all of it, and its least cost with the first node of that.
        let (mut nodes, mut best) = (vec![Some(Filled::default())], vec![(0.0, 0)]);
        for set in 1_usize..1 << pods.len() {
            let (first, others) = (pods[set.trailing_zeros() as usize], set & (set - 1));
            let item = &self.items[first];
            let node = nodes[others].clone().filter(|node| item.counters.room_beside(&node.counters) > 0);
            nodes.push(node.and_then(|mut node| {
                node.add(first, item, 1);
                Some(Filled { bin: self.cheapest_bin(&node)?, ..node })
            }));
            let subsets = std::iter::successors(Some(others), |some| Some(some.checked_sub(1)? & others));
            let ways = subsets
                .map(|some| some | (set ^ others))
                .filter_map(|part| Some((self.bins[nodes[part].as_ref()?.bin].cost + best[set ^ part].0, part)));
            best.push(ways.min_by(|a, b| a.0.total_cmp(&b.0))?);
        }
        let rests = std::iter::successors(Some(best.len() - 1), |set| Some(set ^ best[*set].1));
        self.end_with(rests.take_while(|set| *set > 0).filter_map(|set| nodes[best[set].1].clone()))
    }

    fn end_greedily(&self, waiting: &[usize]) -> Self {
        let mut rest = self.fork();
        rest.pack_greedily(waiting, waiting);
        rest
    }

    fn end_with_one_node(&self, waiting: &[usize]) -> Option<Self> {
        let total: Resources = waiting.iter().map(|at| self.items[*at].size.times(self.left[*at])).sum();
        if !self.bins.iter().any(|bin| total.fits_in(&bin.room)) {
            return None;
        }
        let mut node = Filled::default();
        for &at in waiting {
            if self.items[at].counters.room_beside(&node.counters) < self.left[at] {
                return None;
            }
            node.add(at, &self.items[at], self.left[at]);
        }
        node.bin = self.cheapest_bin(&node)?;
        self.end_with([node])
    }

    /// A fork that has bought these nodes, if the limits allow them all.
    fn end_with(&self, nodes: impl IntoIterator<Item = Filled>) -> Option<Self> {
        let mut rest = self.fork();
        for node in nodes {
            if !rest.headroom.take(&self.bins[node.bin].capacity) {
                return None;
            }
            node.pods.iter().for_each(|(at, count)| rest.left[*at] -= count);
            rest.nodes.push(node);
        }
        Some(rest)
    }

    fn cheapest_bin(&self, node: &Filled) -> Option<usize> {
        let suits = |bin: &Bin| {
            node.used.fits_in(&bin.room)
                && node.pods.iter().all(|(at, _)| bin.offering_sets.contains(self.items[*at].offering_set))
                && self.headroom.allows(&bin.capacity)
        };
        self.by_cost.iter().copied().find(|at| suits(&self.bins[*at]))
    }
}
