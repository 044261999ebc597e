//! Choices that only the price of the whole batch can decide: how to break ties of weight, and which preferences to meet.
//!
//! Each alternative is tried in a *what-if run*: a copy of the auction that runs to its end with the bids that
//! there are. Effort is counted in such runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;

use super::participant::{Participant, Strategy};
use super::spread_domains::UnwantedDomains;
use super::{Auction, Purchase, Stage};
use crate::model::ClassKey;
use crate::names;
use crate::price::Price;
use crate::schedule::bidding::bidder::Bid;
use crate::schedule::demand::Demand;
use crate::schedule::ids::{ClassId, GroupId};
use crate::schedule::placement::pending_class::{ClassPreference, PendingClass};

/// The what-if runs for preferences, times the classes in each.
const EFFORT: usize = 2_000;
const WHAT_IFS: std::ops::RangeInclusive<usize> = 4..=24;
const MOST_FAVOURED_POOLS: usize = 4;

/// A class, and one of its preferences.
type PreferenceTrial = (ClassId, ClassPreference);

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
    /// Opens the classes whose winners no missing bid can change.
    pub(super) fn open_classes(&mut self) {
        let can_open = |class: &ClassId| self.stages[*class] == Stage::Waiting && !self.is_contested(*class);
        let mut fresh = Vec::from_iter(self.classes.indices().filter(can_open));
        self.requote();
        if fresh.is_empty() {
            return;
        }
        self.ration_if_short(&fresh);
        let mut baseline = None;
        for strategy in self.rival_strategies(&fresh) {
            let best = baseline.take().unwrap_or_else(|| self.what_if(&fresh, &[]));
            let held = std::mem::replace(&mut self.strategy, strategy);
            let score = self.what_if(&fresh, &[]);
            if score.beats(&best) {
                baseline = Some(score);
            } else {
                (self.strategy, baseline) = (held, Some(best));
            }
        }
        if fresh.iter().any(|class| self.is_tied(*class)) {
            let best = baseline.unwrap_or_else(|| self.what_if(&fresh, &[]));
            baseline = Some(self.set_leftovers_apart(&mut fresh, best));
        }
        let unwanted_domains = self.unwanted_domains();
        if !unwanted_domains.is_empty() {
            self.avoid_domains_where_harmless(&fresh, &unwanted_domains);
            baseline = None;
        }
        let mut granted = Vec::new();
        if self.policy.max_preference_premium.is_some()
            && fresh.iter().any(|class| !self.classes[*class].preferences.is_empty())
        {
            let baseline = baseline.unwrap_or_else(|| self.what_if_with(&fresh, &[], true));
            granted = self.affordable_preferences(&fresh, baseline);
        }
        self.enact(&fresh, &granted);
        let has_unwanted_domains =
            !unwanted_domains.is_empty() || (!granted.is_empty() && !self.unwanted_domains().is_empty());
        self.count_future_domains(has_unwanted_domains);
    }

    /// Serves one priority after another, if the cluster's limits would otherwise leave pods of higher priority without
    /// a node.
    fn ration_if_short(&mut self, fresh: &[ClassId]) {
        let priorities = || self.classes.iter().map(|class| class.shape.priority);
        if self.is_rationed || !self.policy.headroom.is_limited() || priorities().min() == priorities().max() {
            return;
        }
        let together = self.what_if(fresh, &[]).unplaced_by_priority;
        if !together.is_empty() {
            self.is_rationed = true;
            self.is_rationed = self.what_if(fresh, &[]).unplaced_by_priority < together;
        }
    }

    /// Keeps all classes out of the unwanted domains, or else those that lose no pod by it.
    fn avoid_domains_where_harmless(&mut self, fresh: &[ClassId], unwanted_domains: &UnwantedDomains) {
        let (free, mut classes) = (self.what_if_with(fresh, &[], true), fresh.to_vec());
        for _ in 0..2 {
            let mut narrowed = self.clone();
            narrowed.avoid_domains(&classes, unwanted_domains);
            narrowed.requote();
            let score = narrowed.what_if_with(fresh, &[], true);
            if score.places_as_many_as(&free) {
                *self = narrowed;
                return;
            }
            let key_of = |class: &ClassId| &self.classes[*class].shape.key;
            classes.retain(|class| score.unplaced.get(key_of(class)) <= free.unplaced.get(key_of(class)));
        }
    }

    /// Awards that pools are packing stay unsettled in it.
    pub(super) fn copy_for_what_if(&self) -> Self {
        let mut copy = self.clone();
        copy.participants.values_mut().for_each(|participant| participant.packing = None);
        copy
    }

    pub(super) fn requote(&mut self) {
        let demands = self.demands();
        // The participants nearly always hold quotes for the same demands, which are then compared once.
        let mut compared: Option<(Arc<[Demand]>, Vec<ClassId>)> = None;
        for participant in self.participants.values_mut().filter(|participant| participant.bid().is_some()) {
            let quoted = std::mem::replace(&mut participant.quoted, demands.clone());
            compared.take_if(|(other, _)| !Arc::ptr_eq(other, &quoted));
            let (_, changed) = compared.get_or_insert_with(|| {
                // A demand that has only lost pods keeps its quote.
                let is_quoted = |at: &ClassId| {
                    let Some(old) = quoted.get(at.index()) else { return false };
                    *old == Demand { count: old.count, ..demands[at.index()].clone() }
                };
                (quoted.clone(), (0..demands.len()).map(ClassId::new).filter(|at| !is_quoted(at)).collect())
            });
            participant.requote(&demands, changed);
        }
    }

    fn enact(&mut self, fresh: &[ClassId], granted: &[PreferenceTrial]) {
        fresh.iter().for_each(|class| self.stages[*class] = Stage::Open);
        if !granted.is_empty() {
            granted.iter().for_each(|(class, preference)| self.classes[*class].grant(preference));
            self.cluster.reshape(&mut self.classes);
        }
        self.assign_followers(fresh);
        self.requote();
        self.may_fill |= self.classes.iter().any(|class| !class.membership.checks.is_empty());
    }

    pub(super) fn what_if(&self, fresh: &[ClassId], granted: &[PreferenceTrial]) -> Score {
        self.what_if_with(fresh, granted, !granted.is_empty())
    }

    fn what_if_with(&self, fresh: &[ClassId], granted: &[PreferenceTrial], counts_future_domains: bool) -> Score {
        let mut copy = self.copy_for_what_if();
        copy.enact(fresh, granted);
        if counts_future_domains && !copy.unwanted_domains().is_empty() {
            copy.count_future_domains(true);
        }
        copy.run_to_end();
        let (mut unplaced, mut by_priority) = (BTreeMap::new(), BTreeMap::new());
        for class in copy.classes.iter().filter(|class| !class.pods.is_empty()) {
            *unplaced.entry(class.shape.key).or_default() += class.pods.len();
            *by_priority.entry(class.shape.priority).or_default() += class.pods.len();
        }
        let purchases = copy.outcome.purchases.split_off(self.outcome.purchases.len());
        let price = purchases.iter().map(|purchase| purchase.node.cost).sum();
        Score { unplaced, unplaced_by_priority: by_priority.into_iter().rev().collect(), price, purchases }
    }

    /// Whether the purchases would take some pool's spot type over its share.
    fn concentrates(&self, score: &Score) -> bool {
        self.bids().any(|(name, Bid { bidder, .. })| {
            let nodes = score.purchases.iter().filter(|purchase| purchase.pool == *name).map(|purchase| &purchase.node);
            let types = nodes.filter(|node| node.spot_choice.is_some()).map(|node| &node.instance_types[0]);
            bidder.mix.is_concentrated_by(types, &bidder.offerings, &bidder.flexibility.spot)
        })
    }

    /// The strategies that would give some class to another pool than the present one does.
    fn rival_strategies(&self, classes: &[ClassId]) -> Vec<Strategy> {
        // One class by itself costs what it is quoted, unless it is divided over domains.
        let may_differ = classes.len() > 1 || classes.iter().any(|class| self.classes[*class].is_topological());
        if !may_differ || self.participants.len() < 2 {
            return Vec::new();
        }
        let alone = Vec::from_iter(classes.iter().map(|class| self.winner_by(&Strategy::Alone, *class)));
        let winners = |strategy: &Strategy| -> Vec<_> {
            let favoured =
                if let Strategy::Together(name) = strategy { self.participants.get_key_value(name) } else { None };
            let winner = |(class, alone): (&ClassId, &Option<(_, &Participant)>)| match strategy {
                Strategy::InBulk => self.winner_by(strategy, *class).map(|(name, _)| name),
                _ => {
                    let (cheapest, theirs) = (*alone)?;
                    let tied =
                        favoured.filter(|(_, own)| own.weight() == theirs.weight() && own.quote(*class).is_some());
                    Some(tied.map_or(cheapest, |(name, _)| name))
                }
            };
            classes.iter().zip(&alone).map(winner).collect()
        };
        let weights: BTreeSet<_> = alone.iter().flatten().map(|(_, participant)| participant.weight()).collect();
        let may_win =
            |participant: &Participant| participant.bid().is_some() && weights.contains(&participant.weight());
        let mut by_reach: Vec<_> = self.participants.iter().filter(|(_, participant)| may_win(participant)).collect();
        by_reach.sort_by_cached_key(|(_, participant)| {
            let quotes = || classes.iter().filter_map(|class| participant.quote(*class));
            let price: Price = quotes().map(|quote| quote.bulk_price).sum();
            (-participant.weight(), std::cmp::Reverse(quotes().count()), price)
        });
        let together = by_reach.into_iter().map(|(name, _)| Strategy::Together(name.clone()));
        let mut seen = HashSet::from_iter([winners(&self.strategy)]);
        let is_new = |strategy: &Strategy| seen.insert(winners(strategy));
        [Strategy::InBulk].into_iter().chain(together).filter(is_new).take(MOST_FAVOURED_POOLS).collect()
    }

    /// The preferences about zones and capacity types are met at any price, and the others within the premium on top of that.
    fn affordable_preferences(&self, fresh: &[ClassId], baseline: Score) -> Vec<PreferenceTrial> {
        let mut trials = Vec::new();
        for &at in fresh.iter().filter(|class| !baseline.unplaced.contains_key(&self.classes[**class].shape.key)) {
            let class = &self.classes[at];
            let hopeful =
                class.preferences.iter().filter(|preference| self.is_within_reach(at, preference)).enumerate();
            trials.extend(hopeful.map(|(rank, preference)| {
                ((rank, matches!(preference, ClassPreference::Pods(_)), class.count()), (at, preference.clone()))
            }));
        }
        trials.sort_by_key(|(order, _)| *order);
        let trials = trials.into_iter().map(|(_, trial)| trial);
        let (for_availability, others): (Vec<_>, Vec<_>) =
            trials.partition(|(_, preference)| self.bears_on_availability(preference));
        let mut granted = Vec::new();
        let with_availability =
            self.grant(fresh, &for_availability, &mut granted, |score| score.places_as_many_as(&baseline));
        let baseline = with_availability.unwrap_or(baseline);
        let ceiling = self.with_premium(baseline.price);
        self.grant(fresh, &others, &mut granted, |score| {
            let keeps_mix = !self.concentrates(score) || self.concentrates(&baseline);
            score.places_as_many_as(&baseline) && score.price <= ceiling && keeps_mix
        });
        granted
    }

    /// Tries all the trials together, and halves a group whose score will not do. Returns that of the last one granted.
    fn grant(
        &self,
        fresh: &[ClassId],
        trials: &[PreferenceTrial],
        granted: &mut Vec<PreferenceTrial>,
        will_do: impl Fn(&Score) -> bool,
    ) -> Option<Score> {
        let (mut parts, mut last) = (vec![trials], None);
        for _ in 0..(EFFORT / self.classes.len()).clamp(*WHAT_IFS.start(), *WHAT_IFS.end()) {
            let Some(part) = parts.pop().filter(|part| !part.is_empty()) else { break };
            let more = [&granted[..], part].concat();
            let score = self.what_if(fresh, &more);
            if will_do(&score) {
                (*granted, last) = (more, Some(score));
            } else if part.len() > 1 {
                let (first, second) = part.split_at(part.len() / 2);
                parts.extend([second, first]);
            }
        }
        last
    }

    /// Whether the preference is about zones or capacity types alone, which decide what fails together.
    fn bears_on_availability(&self, preference: &ClassPreference) -> bool {
        let is_domain = |key: &str| [names::ZONE, names::ZONE_ID, names::CAPACITY_TYPE].contains(&key);
        let is_by_domain = |group: &GroupId| self.cluster.topology.wide_key(*group).is_some_and(|key| is_domain(key));
        match preference {
            ClassPreference::Nodes(term) => term.iter().all(|(key, _)| is_domain(key)),
            ClassPreference::Pods(check) => check.groups().iter().all(is_by_domain),
            ClassPreference::NoSoftTaint => false,
        }
    }

    fn with_premium(&self, price: Price) -> Price {
        price.with_premium(self.policy.max_preference_premium.unwrap_or(0.0))
    }

    /// Rules out without a what-if run what cannot be met, and keeps one small class from spending the whole batch's premium.
    fn is_within_reach(&self, at: ClassId, preference: &ClassPreference) -> bool {
        let (topology, class) = (&self.cluster.topology, &self.classes[at]);
        if let ClassPreference::Pods(check) = preference {
            let has_partner = |group: &GroupId| {
                topology.has_counted(*group) || self.classes.iter().any(|class| class.membership.counts_in(*group))
            };
            return !check.is_join() || check.groups().iter().all(has_partner);
        }
        let mut narrowed = PendingClass { pods: Default::default(), ..class.clone() };
        narrowed.grant(preference);
        let demand = [Demand { count: class.count(), keys: Vec::new(), ..narrowed.demand() }];
        let Some(plain) = self.winner(at).and_then(|(_, participant)| participant.quote(at)) else { return false };
        let is_cheap = |price: Price| self.bears_on_availability(preference) || price <= self.with_premium(plain.price);
        let mut quotes = self.bids().flat_map(|(_, bid)| bid.bidder.quotes(&demand));
        quotes.any(|quote| quote.as_ref().as_ref().is_ok_and(|quote| is_cheap(quote.price)))
    }
}
