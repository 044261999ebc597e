//! Which pool packs what next.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use internment::ArcIntern;

use super::participant::{Seat, Stance, Strategy};
use super::{Auction, Stage};
use crate::labels::{Labels, Symbol};
use crate::model::PodId;
use crate::price::Price;
use crate::schedule::bidding::bidder::Bid;
use crate::schedule::demand::Demand;
use crate::schedule::placement::domain_assignment::{self, Cell, Seating, Target};
use crate::schedule::topology::host_profile::Site;

/// The classes that a pool has won. One whose pods were given domains has a demand for each.
#[derive(Clone, Debug)]
pub struct Award {
    pub pool: Symbol,
    pub demands: Vec<Demand>,
    /// By demand, one of its pods.
    pub examples: Vec<Option<PodId>>,
    /// By demand.
    pub(super) lots: Vec<usize>,
    /// Whether its nodes matter to anything later: to other pods, or to the topology counts.
    pub(super) has_sequel: bool,
}

/// By pool, each demand that it has won, with its lot.
type Winnings = BTreeMap<Symbol, Vec<(usize, Demand)>>;

impl Auction {
    /// The best bid so far for a lot: by weight, then by price.
    pub(super) fn leader(&self, lot: usize) -> Option<(&Symbol, &Seat)> {
        let strategy = if self.lots[lot].is_leftover { &Strategy::Alone } else { &self.strategy };
        self.leader_by(strategy, lot)
    }

    pub(super) fn leader_by(&self, strategy: &Strategy, lot: usize) -> Option<(&Symbol, &Seat)> {
        let mut best: Option<(_, &Symbol, &Seat)> = None;
        for (name, seat) in &self.seats {
            let may_win = best.is_none_or(|(.., leader)| seat.weight() >= leader.weight());
            if may_win && let Some(quote) = seat.quote(lot) {
                let rank = strategy.rank(name, seat, quote);
                best = best.filter(|(held, ..)| *held <= rank).or(Some((rank, name, seat)));
            }
        }
        best.map(|(_, name, seat)| (name, seat))
    }

    pub(super) fn is_contested(&self, lot: usize) -> bool {
        let winner = LazyCell::new(|| self.leader(lot).map(|(_, seat)| seat.weight()));
        let mut missing = self.seats.values().filter(|seat| matches!(seat.stance, Stance::Awaited | Stance::Late));
        missing.any(|seat| seat.could_outbid(&self.lots[lot], *winner))
    }

    fn is_up(&self, lot: usize) -> bool {
        self.stages[lot] == Stage::Open && !self.lots[lot].pods.is_empty() && !self.is_contested(lot)
    }

    /// The counts of an award are known only once it is settled, so those with domains go one at a time.
    fn awaits_counts(&self) -> bool {
        self.seats.values().flat_map(|seat| seat.packing.iter().flatten()).any(|lot| self.lots[*lot].is_topological())
    }

    /// The next pool that has won something, with all that it has won. It gets no more until it is settled.
    pub fn next_award(&mut self) -> Option<Award> {
        self.find_award().or_else(|| self.drop_escorts().then(|| self.find_award()).flatten())
    }

    fn find_award(&mut self) -> Option<Award> {
        self.open_lots();
        if std::mem::take(&mut self.may_fill) {
            self.fill_rooms();
        }
        let up: Vec<_> = (0..self.lots.len())
            .filter(|lot| self.is_up(*lot) && self.lots[*lot].may_buy(&self.layout.ledger))
            .collect();
        let (pool, won) = match self.is_rationed {
            false => self.choose(self.winnings(&up))?,
            true if self.seats.values().any(|seat| seat.packing.is_some()) => return None,
            true => {
                let mut tiers = BTreeMap::<_, Vec<usize>>::new();
                up.into_iter()
                    .for_each(|lot| tiers.entry(Reverse(self.lots[lot].shape.priority)).or_default().push(lot));
                tiers.values().find_map(|tier| self.choose(self.winnings(tier)))?
            }
        };
        let (lots, demands): (Vec<_>, Vec<_>) = won.into_iter().unzip();
        lots.iter().for_each(|lot| self.stages[*lot] = Stage::Awarded);
        let seat = self.seats.get_mut(&pool)?;
        seat.packing = Some(lots.clone());
        let is_tied = demands.iter().any(|demand| !demand.turns.is_empty());
        let is_whole = demands.iter().map(|demand| demand.count as usize).sum::<usize>()
            == self.lots.iter().map(|lot| lot.pods.len()).sum::<usize>();
        let examples = lots.iter().map(|lot| self.lots[*lot].pods.front().map(|pod| pod.id.clone())).collect();
        Some(Award { pool, demands, examples, lots, has_sequel: !is_whole || is_tied || seat.is_limited() })
    }

    pub(super) fn note_launchable(&mut self) {
        self.layout.ledger.forget_launchable();
        let waiting = Vec::from_iter((0..self.lots.len()).filter(|at| !self.lots[*at].pods.is_empty()));
        let may_buy = |at: &usize| self.lots[*at].may_buy(&self.layout.ledger);
        // A pod with affinity by host name is bought no node. Once no other will be either, its spread gets no more domains.
        let may_grow = waiting.iter().any(|at| may_buy(at) && (self.leader(*at).is_some() || self.is_contested(*at)));
        for at in Vec::from_iter(waiting.into_iter().filter(|at| may_grow || may_buy(at))) {
            for cell in self.cells(at) {
                self.layout.ledger.add_launchable(&self.lots[at].ties, &cell.site);
            }
        }
    }

    /// Puts pods into the room that purchases have left, and into rooms that the new counts allow.
    fn fill_rooms(&mut self) {
        self.note_launchable();
        let awaits_counts = self.awaits_counts();
        // By lot: the least weight of a purchase that it may share, and whether older rooms may have opened to it.
        let terms = |at: usize| {
            let lot = &self.lots[at];
            self.is_up(at).then_some(())?;
            let leader = self.leader(at).filter(|_| lot.may_buy(&self.layout.ledger));
            let weight = leader.filter(|_| !lot.is_topological()).map_or(i32::MIN, |(_, seat)| seat.weight());
            // A group with affinity to itself starts on the node that is bought for it, where all of it has room.
            let awaits_seed = lot.may_seed(&self.layout.ledger) && self.leader(at).is_some();
            let must_wait = lot.is_bundled() || awaits_seed || (awaits_counts && lot.is_topological());
            (!must_wait).then_some((weight, !lot.ties.checks.is_empty()))
        };
        let terms: Vec<_> = (0..self.lots.len()).map(terms).collect();
        // Those that have no other way to a node go first.
        for is_dependent in [true, false] {
            let takes_part: Vec<_> = self
                .lots
                .iter()
                .zip(&terms)
                .map(|(lot, terms)| terms.is_some() && lot.may_buy(&self.layout.ledger) != is_dependent)
                .collect();
            self.layout.fill(
                &mut self.lots,
                |at| takes_part[at],
                |at, venue| {
                    terms[at].is_some_and(|(least, has_checks)| {
                        venue.purchase.map_or(has_checks, |(_, weight)| weight >= least)
                    })
                },
            );
        }
    }

    /// The domains that can be launched for a lot, the best first.
    pub(super) fn cells(&self, at: usize) -> Vec<Arc<Cell>> {
        let lot = &self.lots[at];
        // By its labels, the rank, the price and the bid of the best pool for each.
        let mut best = BTreeMap::<&Labels, (_, Price, &Symbol, &Bid)>::new();
        for (name, seat) in self.seats.iter().take_while(|_| lot.is_topological()) {
            let Some((quote, bid)) = seat.quote(at).zip(seat.bid()) else { continue };
            let rank = self.strategy.rank(name, seat, quote);
            for (labels, price) in &quote.cells {
                let held = best.entry(labels).or_insert((rank, *price, name, bid));
                if rank < held.0 {
                    *held = (rank, *price, name, bid);
                }
            }
        }
        let cell = |(labels, (_, price, pool, bid)): (&Labels, (_, Price, &Symbol, &Bid))| {
            let mut site = Site::new(labels.clone(), bid.bidder.pool.taints.clone());
            site.chosen_for = lot.pods.front().map(|pod| pod.class.placement.clone());
            Arc::new(Cell { pool: pool.clone(), weight: self.seats[pool].weight(), price, site })
        };
        let mut cells: Vec<_> = best.into_iter().map(cell).collect();
        cells.retain(|cell| self.may_have_partner_in(lot, cell));
        cells.sort_by_cached_key(|cell| (cell.price, self.layout.hosts_like(&cell.site)));
        cells
    }

    fn winnings(&self, lots: &[usize]) -> Winnings {
        let (mut won, mut topological) = (Winnings::new(), Vec::new());
        for &lot in lots {
            match self.leader(lot) {
                Some(_) if self.lots[lot].is_topological() => topological.push(lot),
                Some((pool, _)) => won.entry(pool.clone()).or_default().push((lot, self.lots[lot].demand())),
                None => {}
            }
        }
        if self.awaits_counts() {
            // A pool that may get more waits, so that it packs all together.
            won.retain(|pool, _| topological.iter().all(|lot| self.seats[pool].quote(*lot).is_none()));
        } else if !topological.is_empty() {
            self.draft(&topological, &mut won);
        }
        won
    }

    /// Divides the lots over domains, on a copy of the counts: only what a pool really buys is booked.
    fn draft(&self, lots: &[usize], won: &mut Winnings) {
        let (mut layout, bonds) = (self.layout.clone(), self.bonds());
        let seating = |at: &usize| {
            let lot = &self.lots[*at];
            let cells = self.cells(*at);
            let neighbours = if cells.len() > 1 { self.neighbours(*at, &bonds) } else { Vec::new() };
            Seating::new(*at, lot, &layout, |_| !lot.is_bundled()).or_in(cells, neighbours, lot)
        };
        let seatings = lots.iter().map(seating).collect();
        let (mut turns, mut sure) = (BTreeMap::<_, Vec<u32>>::new(), BTreeMap::new());
        for (turn, step) in (0..).zip(domain_assignment::seat_all(&mut layout, &self.lots, seatings)) {
            let Target::New(cell) = step.target else { continue };
            // A pod is bought no node on the strength of a partner that another pool has yet to buy one for.
            let (lot, sure) =
                (&self.lots[step.lot], sure.entry(cell.pool.clone()).or_insert_with(|| self.layout.ledger.clone()));
            if !sure.judge(&lot.ties_on_new_node()).lacks_partner(&cell.site) {
                sure.record(&lot.ties, &cell.site, 1);
                turns.entry((cell.pool.clone(), step.lot, cell.site.labels.clone())).or_default().push(turn);
            }
        }
        let mut pinned = HashMap::default();
        for ((pool, lot, labels), turns) in turns {
            let mut demand = self.lots[lot].demand();
            let key = (demand.placement.clone(), std::mem::take(&mut demand.keys), labels);
            let placement = pinned
                .entry(key)
                .or_insert_with_key(|(placement, keys, labels)| ArcIntern::new(placement.pinned(keys, labels)));
            let placement = placement.clone();
            won.entry(pool).or_default().push((lot, Demand { placement, count: turns.len() as u32, turns, ..demand }));
        }
    }

    /// The award that should go first. Later ones can use the room that it leaves, and know the domains that it brings.
    fn choose(&self, mut winnings: Winnings) -> Option<(Symbol, Vec<(usize, Demand)>)> {
        let priority = |lot: usize| self.lots[lot].shape.priority;
        // What may run into another pool's limits and come here next must not find the limits used by lesser pods.
        let at_risk = |(name, seat): (&Symbol, &Seat)| {
            let lots = seat
                .packing
                .iter()
                .flatten()
                .copied()
                .chain(winnings.get(name).into_iter().flatten().map(|(lot, _)| *lot));
            seat.is_limited().then(|| (name.clone(), Vec::from_iter(lots)))
        };
        let at_risk: Vec<_> = self.seats.iter().filter_map(at_risk).collect();
        winnings.retain(|pool, won| {
            let seat = &self.seats[pool];
            let others =
                at_risk.iter().filter(|(other, _)| other != pool && seat.is_limited()).flat_map(|(_, lots)| lots);
            let bar = others.filter(|lot| seat.quote(**lot).is_some()).map(|lot| priority(*lot)).max();
            won.retain(|(lot, _)| bar.is_none_or(|bar| priority(*lot) >= bar));
            seat.packing.is_none() && !won.is_empty()
        });
        winnings.into_iter().min_by_key(|(pool, won)| {
            let (seat, first_turn) =
                (&self.seats[pool], won.iter().filter_map(|(_, demand)| demand.turns.first().copied()).min());
            let price: Price = won.iter().filter_map(|(lot, _)| Some(seat.quote(*lot)?.price)).sum();
            // A pool that may fall short goes before those whose domains must keep step with it.
            (first_turn.map(|turn| (!seat.is_limited(), turn)), -seat.weight(), Reverse(price))
        })
    }
}
