//! Choices that only the price of the whole batch can decide: how to break ties of weight, and which preferences to meet.
//!
//! Each alternative is played out on a copy of the auction, on the terms of the bids. Effort is counted in such plays.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::participant::{Seat, Strategy};
use super::spread_domains::Hazards;
use super::{Auction, Purchase, Stage};
use crate::model::ClassKey;
use crate::names;
use crate::price::Price;
use crate::schedule::demand::Demand;
use crate::schedule::placement::pending_class::{Lot, Wish};
use crate::schedule::topology::groups::Check;

/// The plays for preferences, times the lots in each.
const EFFORT: usize = 2_000;
const PLAYS: std::ops::RangeInclusive<usize> = 4..=24;
const MOST_FAVOURED_POOLS: usize = 4;

/// A lot, and one of its wishes.
type Plea = (usize, Wish);

pub(super) struct Score {
    unplaced: BTreeMap<ClassKey, usize>,
    /// The same by priority, the highest first. The lesser list is the better.
    unplaced_by_priority: Vec<(i32, usize)>,
    price: Price,
    pub purchases: Vec<Purchase>,
}

impl Score {
    fn places_as_many_as(&self, other: &Self) -> bool {
        self.unplaced.iter().all(|(key, count)| other.unplaced.get(key).is_some_and(|theirs| count <= theirs))
    }

    pub fn beats(&self, other: &Self) -> bool {
        let rank = |score: &Self| (score.price, score.purchases.len());
        self.places_as_many_as(other) && (rank(self) < rank(other) || !other.places_as_many_as(self))
    }
}

impl Auction {
    /// Opens the lots whose winners no missing bid can change.
    pub(super) fn open_lots(&mut self) {
        let mut fresh: Vec<_> = (0..self.lots.len())
            .filter(|lot| self.stages[*lot] == Stage::Waiting && !self.is_contested(*lot))
            .collect();
        if fresh.is_empty() {
            return self.requote();
        }
        self.requote();
        self.ration_if_short(&fresh);
        let mut baseline = None;
        for strategy in self.rival_strategies(&fresh) {
            let best = baseline.take().unwrap_or_else(|| self.rehearse(&fresh, &[]));
            let held = std::mem::replace(&mut self.strategy, strategy);
            let score = self.rehearse(&fresh, &[]);
            if score.beats(&best) {
                baseline = Some(score);
            } else {
                (self.strategy, baseline) = (held, Some(best));
            }
        }
        if fresh.iter().any(|lot| self.is_tied(*lot)) {
            let best = baseline.unwrap_or_else(|| self.rehearse(&fresh, &[]));
            baseline = Some(self.set_leftovers_apart(&mut fresh, best));
        }
        let hazards = self.hazards();
        if !hazards.is_empty() {
            self.steer_where_harmless(&fresh, &hazards);
            baseline = None;
        }
        let mut granted = Vec::new();
        if self.policy.max_preference_premium.is_some() && fresh.iter().any(|lot| !self.lots[*lot].wishes.is_empty()) {
            let baseline = baseline.unwrap_or_else(|| self.rehearse_with(&fresh, &[], true));
            granted = self.affordable_wishes(&fresh, baseline);
        }
        self.enact(&fresh, &granted);
        let has_hazards = !hazards.is_empty() || (!granted.is_empty() && !self.hazards().is_empty());
        self.foresee(has_hazards);
    }

    /// Pods of all priorities share nodes, unless that leaves a higher one without.
    fn ration_if_short(&mut self, fresh: &[usize]) {
        let priorities = || self.lots.iter().map(|lot| lot.shape.priority);
        if self.is_rationed || !self.policy.headroom.is_limited() || priorities().min() == priorities().max() {
            return;
        }
        let together = self.rehearse(fresh, &[]).unplaced_by_priority;
        if !together.is_empty() {
            self.is_rationed = true;
            self.is_rationed = self.rehearse(fresh, &[]).unplaced_by_priority < together;
        }
    }

    /// Steers all lots, or else those that lose no pod by it.
    fn steer_where_harmless(&mut self, fresh: &[usize], hazards: &Hazards) {
        let (free, mut lots) = (self.rehearse_with(fresh, &[], true), fresh.to_vec());
        for _ in 0..2 {
            let mut steered = self.clone();
            steered.steer(&lots, hazards);
            steered.requote();
            let score = steered.rehearse_with(fresh, &[], true);
            if score.places_as_many_as(&free) {
                *self = steered;
                return;
            }
            lots.retain(|lot| {
                score.unplaced.get(&self.lots[*lot].shape.key) <= free.unplaced.get(&self.lots[*lot].shape.key)
            });
        }
    }

    /// Awards that pools are packing stay unsettled in it.
    pub(super) fn copy_for_play(&self) -> Self {
        let mut play = self.clone();
        play.seats.values_mut().for_each(|seat| seat.packing = None);
        play
    }

    pub(super) fn requote(&mut self) {
        let demands: Arc<[Demand]> = self.demands();
        // The seats nearly always hold quotes for the same demands, which are then compared once.
        let mut compared: Option<(Arc<[Demand]>, Vec<usize>)> = None;
        for seat in self.seats.values_mut().filter(|seat| seat.bid().is_some()) {
            let quoted = std::mem::replace(&mut seat.quoted, demands.clone());
            compared.take_if(|(other, _)| !Arc::ptr_eq(other, &quoted));
            let (_, changed) = compared.get_or_insert_with(|| {
                // A demand that has only lost pods keeps its quote.
                let is_quoted = |at: &usize| {
                    quoted.get(*at).is_some_and(|old| *old == Demand { count: old.count, ..demands[*at].clone() })
                };
                (quoted.clone(), (0..demands.len()).filter(|at| !is_quoted(at)).collect())
            });
            seat.requote(&demands, changed);
        }
    }

    fn enact(&mut self, fresh: &[usize], granted: &[Plea]) {
        fresh.iter().for_each(|lot| self.stages[*lot] = Stage::Open);
        if !granted.is_empty() {
            granted.iter().for_each(|(lot, wish)| self.lots[*lot].grant(wish));
            self.layout.reshape(&mut self.lots);
        }
        self.arrange_escorts(fresh);
        self.requote();
        self.may_fill |= self.lots.iter().any(|lot| !lot.ties.checks.is_empty());
    }

    pub(super) fn rehearse(&self, fresh: &[usize], granted: &[Plea]) -> Score {
        self.rehearse_with(fresh, granted, !granted.is_empty())
    }

    fn rehearse_with(&self, fresh: &[usize], granted: &[Plea], has_foresight: bool) -> Score {
        let mut play = self.copy_for_play();
        play.enact(fresh, granted);
        if has_foresight && !play.hazards().is_empty() {
            play.foresee(true);
        }
        play.play_out();
        let (mut unplaced, mut by_priority) = (BTreeMap::new(), BTreeMap::new());
        for lot in play.lots.iter().filter(|lot| !lot.pods.is_empty()) {
            *unplaced.entry(lot.shape.key).or_default() += lot.pods.len();
            *by_priority.entry(lot.shape.priority).or_default() += lot.pods.len();
        }
        let purchases = play.outcome.purchases.split_off(self.outcome.purchases.len());
        let price = purchases.iter().map(|purchase| purchase.node.cost).sum();
        Score { unplaced, unplaced_by_priority: by_priority.into_iter().rev().collect(), price, purchases }
    }

    /// Whether the purchases would take some pool's spot type over its share.
    fn concentrates(&self, score: &Score) -> bool {
        self.seats.iter().filter_map(|(name, seat)| Some((name, seat.bid()?.terms()))).any(|(name, bidder)| {
            let spot =
                score.purchases.iter().filter(|purchase| purchase.pool == *name && purchase.node.spot_choice.is_some());
            let types = spot.map(|purchase| &purchase.node.instance_types[0]);
            bidder.mix.is_concentrated_by(types, &bidder.offerings, &bidder.flexibility.spot)
        })
    }

    /// The strategies that would give some lot to another pool than the present one does.
    fn rival_strategies(&self, lots: &[usize]) -> Vec<Strategy> {
        // One lot by itself costs what it is quoted, unless it is divided over domains.
        let may_differ = lots.len() > 1 || lots.iter().any(|lot| self.lots[*lot].is_topological());
        if !may_differ || self.seats.len() < 2 {
            return Vec::new();
        }
        let alone = Vec::from_iter(lots.iter().map(|lot| self.leader_by(&Strategy::Alone, *lot)));
        let winners = |strategy: &Strategy| -> Vec<_> {
            let favoured = if let Strategy::Together(name) = strategy { self.seats.get_key_value(name) } else { None };
            let winner = |(lot, alone): (&usize, &Option<(_, &Seat)>)| match strategy {
                Strategy::InBulk => self.leader_by(strategy, *lot).map(|(name, _)| name),
                _ => {
                    let (leader, theirs) = (*alone)?;
                    let tied = favoured.filter(|(_, own)| own.weight() == theirs.weight() && own.quote(*lot).is_some());
                    Some(tied.map_or(leader, |(name, _)| name))
                }
            };
            lots.iter().zip(&alone).map(winner).collect()
        };
        let weights: BTreeSet<_> = alone.iter().flatten().map(|(_, seat)| seat.weight()).collect();
        let may_win = |seat: &Seat| seat.bid().is_some() && weights.contains(&seat.weight());
        let mut by_reach: Vec<_> = self.seats.iter().filter(|(_, seat)| may_win(seat)).collect();
        by_reach.sort_by_cached_key(|(_, seat)| {
            let quotes = || lots.iter().filter_map(|lot| seat.quote(*lot));
            (-seat.weight(), std::cmp::Reverse(quotes().count()), quotes().map(|quote| quote.bulk_price).sum::<Price>())
        });
        let together = by_reach.into_iter().map(|(name, _)| Strategy::Together(name.clone()));
        let mut seen = vec![winners(&self.strategy)];
        let is_new = |strategy: &Strategy| {
            let found = winners(strategy);
            !seen.contains(&found) && {
                seen.push(found);
                true
            }
        };
        [Strategy::InBulk].into_iter().chain(together).filter(is_new).take(MOST_FAVOURED_POOLS).collect()
    }

    /// The wishes about zones and capacity types are met at any price, and the others within the premium on top of that.
    fn affordable_wishes(&self, fresh: &[usize], baseline: Score) -> Vec<Plea> {
        let mut pleas = Vec::new();
        for &at in fresh.iter().filter(|lot| !baseline.unplaced.contains_key(&self.lots[**lot].shape.key)) {
            let lot = &self.lots[at];
            let hopeful = lot.wishes.iter().filter(|wish| self.is_within_reach(at, wish)).enumerate();
            pleas.extend(
                hopeful.map(|(rank, wish)| ((rank, matches!(wish, Wish::Pods(_)), lot.count()), (at, wish.clone()))),
            );
        }
        pleas.sort_by_key(|(order, _)| *order);
        let (vital, others): (Vec<_>, Vec<_>) =
            pleas.into_iter().map(|(_, plea)| plea).partition(|(_, wish)| self.bears_on_availability(wish));
        let mut granted = Vec::new();
        let with_vital = self.grant(fresh, &vital, &mut granted, |score| score.places_as_many_as(&baseline));
        let baseline = with_vital.unwrap_or(baseline);
        let ceiling = self.with_premium(baseline.price);
        self.grant(fresh, &others, &mut granted, |score| {
            let keeps_mix = !self.concentrates(score) || self.concentrates(&baseline);
            score.places_as_many_as(&baseline) && score.price <= ceiling && keeps_mix
        });
        granted
    }

    /// Tries all the pleas together, and halves a group whose score will not do. Returns that of the last one granted.
    fn grant(
        &self,
        fresh: &[usize],
        pleas: &[Plea],
        granted: &mut Vec<Plea>,
        will_do: impl Fn(&Score) -> bool,
    ) -> Option<Score> {
        let (mut groups, mut last) = (vec![pleas], None);
        for _ in 0..(EFFORT / self.lots.len()).clamp(*PLAYS.start(), *PLAYS.end()) {
            let Some(group) = groups.pop().filter(|group| !group.is_empty()) else { break };
            let more = [&granted[..], group].concat();
            let score = self.rehearse(fresh, &more);
            if will_do(&score) {
                (*granted, last) = (more, Some(score));
            } else if group.len() > 1 {
                let (first, second) = group.split_at(group.len() / 2);
                groups.extend([second, first]);
            }
        }
        last
    }

    /// Whether the wish is about zones or capacity types alone, which decide what fails together.
    fn bears_on_availability(&self, wish: &Wish) -> bool {
        let is_domain = |key: &str| [names::ZONE, names::ZONE_ID, names::CAPACITY_TYPE].contains(&key);
        let key_of = |tally: &usize| self.layout.ledger.tallies.all[*tally].wide_key();
        match wish {
            Wish::Nodes(term) => term.iter().all(|(key, _)| is_domain(key)),
            Wish::Pods(check) => check.tallies().iter().all(|tally| key_of(tally).is_some_and(|key| is_domain(key))),
            Wish::NoSoftTaint => false,
        }
    }

    fn with_premium(&self, price: Price) -> Price {
        Price::near(price.dollars() * (1.0 + self.policy.max_preference_premium.unwrap_or(0.0))).max(price)
    }

    /// Rules out without a play what cannot be met, and keeps one small class from spending the whole batch's premium.
    fn is_within_reach(&self, at: usize, wish: &Wish) -> bool {
        let (ledger, lot) = (&self.layout.ledger, &self.lots[at]);
        if let Wish::Pods(check) = wish {
            let has_partner =
                |tally: &usize| ledger.has_counted(*tally) || self.lots.iter().any(|lot| lot.ties.counts_in(*tally));
            return !matches!(check, Check::Join(all) if !all.iter().all(has_partner));
        }
        let mut narrowed = Lot { pods: Default::default(), ..lot.clone() };
        narrowed.grant(wish);
        let demand = [Demand { count: lot.count(), keys: Vec::new(), ..narrowed.demand() }];
        let Some(plain) = self.leader(at).and_then(|(_, seat)| seat.quote(at)) else { return false };
        let is_cheap = |price: Price| self.bears_on_availability(wish) || price <= self.with_premium(plain.price);
        let is_affordable = |seat: &Seat| {
            let quotes = seat.bid().map(|bid| bid.bidder.quotes(&demand)).unwrap_or_default();
            quotes.iter().any(|quote| quote.as_ref().as_ref().is_ok_and(|quote| is_cheap(quote.price)))
        };
        self.seats.values().any(is_affordable)
    }
}
