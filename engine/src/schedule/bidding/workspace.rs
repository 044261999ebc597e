//! The work that the classes of one bid or one packing share.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;
use internment::ArcIntern;

use super::bidder::{Attempt, Bidder, Quote};
use super::compatible_offerings::{CompatibleOfferings, DomainOfferings};
use super::pool_offerings::{self, PoolOfferings};
use super::stages::{self, Choice};
use crate::commitments::CommitmentUse;
use crate::labels::{Labels, Symbol};
use crate::model::Placement;
use crate::names;
use crate::offerings::OfferingSet;
use crate::price::Price;
use crate::requirements::{Requirement, Requirements};
use crate::resources::{Resource, Resources};
use crate::schedule::demand::{DaemonConstraints, Demand};

/// The choices of custom labels multiply with each topology key.
const MOST_CUSTOM_CHOICES: usize = 256;

/// All that decides a pod's compatible offerings. Its size matters only with `minValues` or an optional resource.
type CompatibilityKey = (ArcIntern<Placement>, DaemonConstraints, bool, Option<Resources>);

pub(crate) struct Workspace<'a> {
    pub bidder: &'a Bidder,
    pub isolates_wide_spreads: bool,
    pub open: OfferingSet,
    /// The offerings that unused commitments would cover, and the on-demand price of all that they could.
    covered: OfferingSet,
    idle: f64,
    by_labels: BTreeMap<Labels, Rc<PoolOfferings<'a>>>,
    compatible_sets: HashMap<CompatibilityKey, Rc<[CompatibleOfferings<'a>]>>,
    /// By the topology keys too.
    by_domain: HashMap<(CompatibilityKey, Vec<Symbol>), Rc<[DomainOfferings<'a>]>>,
}

impl<'a> Workspace<'a> {
    pub fn new(bidder: &'a Bidder) -> Self {
        let (offerings, commitments) = (&bidder.offerings, &bidder.commitments);
        let open = bidder.available(offerings.matching(&bidder.pool.requirements));
        let mut covered = offerings.none();
        let all = commitments.unused().into_iter().flat_map(|at| offerings.covered_by(at, commitments));
        covered.extend(all.filter(|(_, room)| *room >= 1.0).map(|(at, _)| at));
        Self {
            covered,
            idle: commitments.idle(),
            bidder,
            isolates_wide_spreads: false,
            open,
            by_labels: BTreeMap::new(),
            compatible_sets: HashMap::default(),
            by_domain: HashMap::default(),
        }
    }

    pub fn pool_offerings(&mut self, custom: &Requirements) -> Rc<PoolOfferings<'a>> {
        let Bidder { pool, offerings, daemons, .. } = self.bidder;
        let build = |labels: &Labels| Rc::new(PoolOfferings::new(pool, offerings, daemons, labels.clone()));
        self.by_labels.entry(custom.witness()).or_insert_with_key(build).clone()
    }

    pub(super) fn choice(&self, pool_offerings: &PoolOfferings<'_>, demand: &Demand) -> Choice {
        let accepted = pool_offerings.accepted_by(demand, &self.open);
        let requirements = demand.placement.terms.iter().chain([&self.bidder.pool.requirements]);
        Choice {
            wanted: self.bidder.offerings.without_unasked(accepted.clone(), requirements, &demand.requests),
            accepted,
        }
    }

    fn compatibility_key(&self, demand: &Demand) -> CompatibilityKey {
        let is_special = Resource::OPTIONAL.iter().any(|own| demand.requests[*own] > 0);
        let size = (is_special || !self.bidder.pool.min_values.is_empty()).then_some(demand.requests);
        (demand.placement.clone(), demand.daemon_constraints.clone(), demand.avoids_soft_taints, size)
    }

    fn compatible_sets(&mut self, demand: &Demand) -> Rc<[CompatibleOfferings<'a>]> {
        let (pool, key) = (&self.bidder.pool, self.compatibility_key(demand));
        if let Some(known) = self.compatible_sets.get(&key) {
            return known.clone();
        }
        let is_tolerated = pool_offerings::untolerated(pool, demand).is_none();
        let terms = if is_tolerated { &demand.placement.terms[..] } else { &[] };
        let mut choices: Vec<_> =
            terms.iter().filter_map(|term| pool_offerings::custom_requirements(pool, term).ok()).collect();
        choices.sort();
        choices.dedup();
        // Another value of a label may bring other daemons. The open choice comes first, and so wins a tie.
        let terms = self.bidder.daemons.iter().flat_map(|daemon| &daemon.class.placement.terms);
        let keys: BTreeSet<_> = terms.flat_map(|term| term.iter().map(|(key, _)| key)).collect();
        let others = choices.iter().flat_map(|open| {
            pinned(open, keys.iter().copied()).into_iter().filter(|other| other.witness() != open.witness())
        });
        choices.extend(Vec::from_iter(others));
        let compatible = |custom: Requirements| {
            let pool_offerings = self.pool_offerings(&custom);
            let choice = self.choice(&pool_offerings, demand);
            CompatibleOfferings::new(self.bidder, custom, pool_offerings, choice, &self.covered)
        };
        let compatible_sets: Rc<[_]> = choices.into_iter().map(compatible).collect();
        self.compatible_sets.insert(key, compatible_sets.clone());
        compatible_sets
    }

    pub fn quote(&mut self, demand: &Demand) -> Option<Quote> {
        let (price, bulk_price) =
            self.compatible_sets(demand).iter().filter_map(|compatible| compatible.prices(demand, self.idle)).min()?;
        let domain_choices = if demand.keys.is_empty() { Vec::new() } else { self.domain_choices(demand) };
        if !demand.keys.is_empty() && domain_choices.is_empty() {
            return None;
        }
        Some(Quote { price, bulk_price, domain_choices })
    }

    /// The offerings that the pods accept, by their values of the demand's topology keys.
    fn by_domain(&mut self, demand: &Demand) -> Rc<[DomainOfferings<'a>]> {
        let (offerings, key) = (&self.bidder.offerings, (self.compatibility_key(demand), demand.keys.clone()));
        if let Some(known) = self.by_domain.get(&key) {
            return known.clone();
        }
        let (by_offering, by_pool): (Vec<_>, Vec<_>) =
            demand.keys.iter().partition(|key| names::is_offering_label(key));
        let mut by_domain = Vec::new();
        for compatible in self.compatible_sets(demand).iter() {
            for custom in pinned(&compatible.custom, by_pool.iter().copied()) {
                let (pool_offerings, mut members) = (self.pool_offerings(&custom), BTreeMap::<_, Vec<usize>>::new());
                let Choice { accepted, wanted } = self.choice(&pool_offerings, demand);
                let wanted = Rc::new(wanted);
                for at in accepted.ones() {
                    if self.bidder.headroom.allows(&offerings.type_of(at).capacity) {
                        let values: Vec<_> = by_offering.iter().map(|key| offerings.label(at, key)).collect();
                        members.entry(values).or_default().push(at);
                    }
                }
                for (values, members) in members {
                    let of_pool = by_pool.iter().map(|key| (key, pool_offerings.ready.get(key)));
                    let pairs = by_offering.iter().zip(values).chain(of_pool);
                    let labels = pairs.filter_map(|(key, value)| Some(((*key).clone(), value?.clone()))).collect();
                    let (pool_offerings, wanted) = (pool_offerings.clone(), wanted.clone());
                    by_domain.push(DomainOfferings { labels, pool_offerings, members, wanted });
                }
            }
        }
        self.by_domain.entry(key).or_insert(by_domain.into()).clone()
    }

    /// A domain counts only if a single offering both is in it and holds the pod.
    fn domain_choices(&mut self, demand: &Demand) -> Vec<(Labels, Price)> {
        let by_domain = self.by_domain(demand);
        let priced = |in_domain: &DomainOfferings<'_>| {
            Some((in_domain.labels.clone(), in_domain.least_cost(self.bidder, &demand.requests)?))
        };
        let mut domain_choices = Vec::from_iter(by_domain.iter().filter_map(priced));
        domain_choices.sort();
        domain_choices.dedup_by(|dearer, first| dearer.0 == first.0);
        domain_choices
    }

    /// Packs into nodes of at most `largest` millicores, or as small as the largest pod allows.
    pub fn attempt(&mut self, demands: &[Demand], largest: i64) -> Attempt<'a> {
        let attempt = self.attempt_with(self.bidder.commitments.clone(), demands, largest);
        // The nodes that suit a commitment may use up limits that other nodes would have held every pod in.
        if attempt.placed() < Demand::pods_in(demands) && attempt.loads.iter().any(|load| load.is_committed) {
            let plain = self.attempt_with(CommitmentUse::default(), demands, largest);
            if plain.placed() > attempt.placed() {
                return plain;
            }
        }
        attempt
    }

    fn attempt_with(&mut self, commitments: CommitmentUse, demands: &[Demand], largest: i64) -> Attempt<'a> {
        let Bidder { headroom, reservations, .. } = self.bidder;
        let mut attempt =
            Attempt { loads: Vec::new(), headroom: *headroom, reservations: reservations.clone(), commitments };
        for (custom, members) in self.groups(demands) {
            let pool_offerings = self.pool_offerings(&custom);
            let (apart, together): (Vec<_>, Vec<_>) =
                members.into_iter().partition(|at| self.isolates_wide_spreads && demands[*at].has_wide_spread);
            for members in [apart, together].iter().filter(|members| !members.is_empty()) {
                stages::pack_group(self, &pool_offerings, demands, members, largest, &mut attempt);
            }
        }
        attempt
    }

    /// Sorts demands into groups that can agree on one value for each custom label, and so share nodes.
    fn groups(&mut self, demands: &[Demand]) -> Vec<(Requirements, Vec<usize>)> {
        let mut by_custom = BTreeMap::<Requirements, Vec<usize>>::new();
        for (at, demand) in demands.iter().enumerate().filter(|(_, demand)| demand.count > 0) {
            let compatible_sets = self.compatible_sets(demand);
            let best = match &compatible_sets[..] {
                [only] => only.serves(demand).then_some(only),
                all => {
                    let priced = all.iter().filter_map(|own| Some((own.prices(demand, self.idle)?, own)));
                    priced.min_by_key(|(prices, _)| *prices).map(|(_, own)| own)
                }
            };
            let Some(CompatibleOfferings { custom, .. }) = best else { continue };
            match by_custom.get_mut(custom) {
                Some(members) => members.push(at),
                None => _ = by_custom.insert(custom.clone(), vec![at]),
            }
        }
        let mut groups: Vec<(Requirements, Vec<usize>)> = Vec::new();
        for (custom, members) in by_custom {
            // Other labels can bring other daemons, so a merger must leave every pod a node that holds it.
            let mut works = |merged: &Requirements, before: &Requirements, members: &[usize]| {
                merged.witness() == before.witness() || {
                    let pool_offerings = self.pool_offerings(merged);
                    let has_node = |demand: &Demand| {
                        let accepted = pool_offerings.accepted_by(demand, &self.open);
                        accepted.ones().any(|at| pool_offerings.holds(at, &demand.requests))
                    };
                    members.iter().all(|at| has_node(&demands[*at]))
                }
            };
            let host = groups.iter_mut().find_map(|group| {
                let merged = group.0.and(&custom);
                let agrees =
                    merged.is_satisfiable() && works(&merged, &custom, &members) && works(&merged, &group.0, &group.1);
                agrees.then_some((group, merged))
            });
            match host {
                Some((group, merged)) => *group = (merged, [&group.1[..], &members].concat()),
                None => groups.push((custom, members)),
            }
        }
        groups
    }
}

/// The requirements with each of the keys fixed, in every way that they allow.
fn pinned<'a>(custom: &Requirements, keys: impl Iterator<Item = &'a Symbol>) -> Vec<Requirements> {
    let mut choices = vec![custom.clone()];
    for (key, open) in keys.filter_map(|key| Some((key, custom.get(key)?))) {
        let values =
            open.listed().map_or_else(|| Vec::from_iter(open.first_value()), |listed| listed.iter().cloned().collect());
        let states = values.into_iter().map(Some).chain(open.allows(None).then_some(None));
        let pins: Vec<_> =
            states.map(|state| Requirements::from_iter([(key, &Requirement::among(&[state].into()))])).collect();
        let combined = choices.iter().flat_map(|choice| pins.iter().map(|pin| choice.and(pin)));
        choices = combined.take(MOST_CUSTOM_CHOICES).collect();
    }
    choices
}
