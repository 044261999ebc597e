//! The choice of types and zones that a claim leaves to EC2.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashMapExt};

use super::bidder::Bidder;
use super::min_values;
use super::pool_offerings::PoolOfferings;
use crate::catalog::CapacityType;
use crate::commitments::CommitmentUse;
use crate::extensions::Extended;
use crate::labels::{Labels, Symbol};
use crate::model::{Headroom, SpotChoice};
use crate::names;
use crate::offerings::places::ReservationCapacity;
use crate::offerings::{Offering, OfferingSet, Offerings, Priced};
use crate::price::Price;
use crate::requirements::{Requirement, Requirements};
use crate::resources::{Resource, Resources};
use crate::spot::{Diversity, Mix};

/// How much choice a claim leaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flexibility {
    pub max_types: usize,
    /// How much dearer than the planned offering an alternative may be, as a share of its price.
    pub max_premium: f64,
    /// Whether a pod gets a node even if too few offerings hold it for the pool's `minValues`.
    pub relaxes_min_values: bool,
    pub spot: Diversity,
    /// The spare room for pods with a [spread wider than a host](crate::model::PodClass::has_wide_spread), as a share of their size.
    pub slack: f64,
}

impl Default for Flexibility {
    fn default() -> Self {
        Self { max_types: 60, max_premium: 0.5, relaxes_min_values: false, spot: Diversity::default(), slack: 0.05 }
    }
}

/// A node to launch.
#[derive(Clone, Debug, PartialEq)]
pub struct NewNode {
    /// The planned type comes first. Each holds the pods in each of `zones` where it is offered.
    pub instance_types: Vec<Symbol>,
    pub zones: BTreeSet<Symbol>,
    pub capacity_type: CapacityType,
    /// Those of its offerings.
    pub pins: Labels,
    /// The zone in which the first type costs `price`.
    pub zone: Symbol,
    pub price: Price,
    /// The dollars an hour that a burstable type adds for CPU credits, if its pods use what they ask for.
    pub surplus: f64,
    /// The money that it costs: those two and the per-node cost of its node class, less the credit for commitments.
    pub cost: Price,
    /// Whether an unused commitment covers some of it.
    pub is_committed: bool,
    pub spot_choice: Option<SpotChoice>,
    /// Whether it leaves less choice than the pool's `minValues` asks for.
    pub lacks_min_values: bool,
    /// The pool's own labels, with a value chosen for each that it leaves open.
    pub labels: Labels,
    /// The pods and the daemons.
    pub requests: Resources,
    pub extended: Extended,
    /// The allocatable resources of the first type.
    pub allocatable: Resources,
    /// The room that is left, whichever type it turns out to be.
    pub spare: Resources,
    /// The most capacity that any of the types has, which is what counts against the limits.
    pub charge: Resources,
    /// How many pods of each demand, by its position in the award.
    pub pods: Vec<(usize, u32)>,
}

impl NewNode {
    fn placing(&self, types: &[Symbol], zones: impl IntoIterator<Item = Symbol>) -> Requirements {
        let mut all = Requirements::default();
        all.add(names::INSTANCE_TYPE, &Requirement::one_of(types.iter().cloned()));
        all.add(names::ZONE, &Requirement::one_of(zones));
        all.add(names::CAPACITY_TYPE, &Requirement::one_of([self.capacity_type.name()]));
        self.pins.iter().for_each(|(key, value)| all.add(key, &Requirement::one_of([value])));
        all
    }

    /// The offerings that it may turn out to be.
    pub fn requirements(&self) -> Requirements {
        self.placing(&self.instance_types, self.zones.clone())
    }

    /// The offering that it is planned as.
    pub fn planned(&self) -> Requirements {
        self.placing(&self.instance_types[..1], [self.zone.clone()])
    }
}

/// Pods that share a node, and the offering for them.
pub(crate) struct Load<'a> {
    pub offerings: &'a Offerings,
    pub pool_offerings: Rc<PoolOfferings<'a>>,
    pub offering: usize,
    /// Offerings that the claim must list too, for `minValues`.
    pub companions: Vec<usize>,
    /// What it has taken from the headroom.
    pub charge: Resources,
    /// The offerings that all the pods accept, size aside.
    pub accepted: Rc<OfferingSet>,
    pub requests: Resources,
    /// Whether it is on-demand for the sake of a commitment.
    pub is_committed: bool,
    pub pods: Vec<(usize, u32)>,
}

/// Spreads the spot loads over types and zones, and gives every load its alternatives.
pub(crate) fn finish(
    mut loads: Vec<Load<'_>>,
    bidder: &Bidder,
    mix: &mut Mix,
    headroom: &mut Headroom,
    commitments: &mut CommitmentUse,
) -> Vec<NewNode> {
    let (offerings, diversity) = (&*bidder.offerings, &bidder.flexibility.spot);
    let is_spread = |load: &Load<'_>| diversity.is_on() && load.is_spot();
    // Large nodes first, while the shares still have room for them.
    loads.sort_by_key(|load| std::cmp::Reverse(if is_spread(load) { offerings.millicores(load.offering) } else { 0 }));
    let cheapest: Vec<_> =
        loads.iter_mut().map(|load| is_spread(load).then(|| load.diversify(mix, diversity, headroom))).collect();
    let finish = |(turn, (load, cheapest)): (usize, (Load<'_>, Option<Priced>))| {
        let mut node = load.widen(turn, &bidder.flexibility, headroom);
        if !commitments.is_empty() && !load.is_spot() {
            let credit = commitments.add(offerings.instance(load.offering));
            (node.cost, node.is_committed) = (node.cost.less(credit), credit > 1e-6);
        }
        if cheapest.is_none() && bidder.pool.min_values.is_empty() {
            return node;
        }
        let listed: Vec<_> = offerings.matching(&node.requirements()).ones().collect();
        node.lacks_min_values = min_values::unmet(bidder, || listed.iter().copied()).is_some();
        if let Some(cheapest) = cheapest {
            node.zone = offerings.get(load.offering).zone.clone();
            let listed = offerings.ranked(listed.into_iter(), node.requests[Resource::Cpu]);
            node.spot_choice = Some(mix.offer(offerings, load.offering, &listed, &cheapest, diversity));
        }
        node
    };
    loads.into_iter().zip(cheapest).enumerate().map(finish).collect()
}

impl Load<'_> {
    pub fn is_spot(&self) -> bool {
        self.offerings.get(self.offering).capacity_type == CapacityType::Spot
    }

    pub fn priced(&self) -> Priced {
        self.pool_offerings.priced(self.offering, &self.requests)
    }

    fn suits(&self, at: usize) -> bool {
        self.accepted.contains(at) && self.pool_offerings.holds(at, &self.requests)
    }

    pub(super) fn is_on_same_terms(&self, at: usize) -> bool {
        self.offerings.get(at).has_terms_of(self.offerings.get(self.offering))
    }

    /// The offerings of the load's own capacity type that suit it and cost at most a share more than its own, the best first.
    fn alternatives(&self, premium: f64) -> Vec<Priced> {
        let own = self.priced();
        let ceiling = own.weighed.with_premium(premium);
        let in_reach = self.accepted.ones().take_while(|at| self.offerings.get(*at).weighed <= ceiling);
        let suited = in_reach.filter(|at| self.pool_offerings.holds(*at, &self.requests) && self.is_on_same_terms(*at));
        let priced = suited.map(|at| self.pool_offerings.priced(at, &self.requests));
        let mut all = Vec::from_iter(priced.filter(|other| other.is_within(premium, &own)));
        all.sort_by_key(|other| other.weighed);
        all
    }

    /// The zones in which this offering's instance type is sold with the load's capacity type, and does not suit the
    /// load.
    fn unsuited_zones(&self, at: usize) -> impl Iterator<Item = &Symbol> {
        let unsuited = self.offerings.of_same_type(at).filter(|at| self.is_on_same_terms(*at) && !self.suits(*at));
        unsuited.map(|at| &self.offerings.get(at).zone)
    }

    /// Moves the load to the emptiest partition of its placement group. All cost the same, so the packer has taken the
    /// first.
    pub fn take_emptiest_partition(&mut self, reservations: &mut ReservationCapacity) {
        let (offerings, own) = (self.offerings, self.offerings.get(self.offering));
        let is_twin = |other: &Offering| {
            (other.type_at, &other.zone, other.capacity_type) == (own.type_at, &own.zone, own.capacity_type)
                && [names::RESERVATION, names::INSTANCE_TENANCY]
                    .iter()
                    .all(|key| other.pins.get(key) == own.pins.get(key))
        };
        if own.pins.get(names::PARTITION).is_none() {
            return;
        }
        let twins = self.accepted.ones().filter(|at| is_twin(offerings.get(*at)));
        let numbered = twins.filter_map(|at| Some((at, offerings.get(at).pins.get(names::PARTITION)?)));
        if let Some((at, partition)) = numbered.min_by_key(|(_, partition)| reservations.nodes_in(partition)) {
            reservations.count_in(partition);
            self.offering = at;
        }
    }

    /// A claim lists types and zones apart, so it cannot list a zone in which one of its companions does not suit.
    fn closed_zones(&self) -> BTreeSet<&Symbol> {
        self.companions.iter().flat_map(|at| self.unsuited_zones(*at)).collect()
    }

    /// Moves the load to the offering that is best for the mix, and returns the one that would be best by itself.
    fn diversify(&mut self, mix: &mut Mix, diversity: &Diversity, headroom: &mut Headroom) -> Priced {
        let (offerings, own) = (self.offerings, self.priced());
        self.companions.extend((!self.companions.is_empty()).then_some(self.offering));
        let kept = if self.companions.is_empty() { Resources::default() } else { self.charge };
        let charge = |at: usize| kept.each_max(&offerings.type_of(at).capacity);
        let closed = self.closed_zones();
        let is_possible = |Priced { at, .. }: &Priced| {
            !closed.contains(&offerings.get(*at).zone) && (charge(*at) - self.charge).fits_in(&headroom.resources)
        };
        let candidates = Vec::from_iter(self.alternatives(diversity.max_premium).into_iter().filter(is_possible));
        if let Some(chosen) = mix.choose(offerings, &candidates, diversity) {
            mix.total += offerings.millicores(chosen) - offerings.millicores(self.offering);
            headroom.resources -= charge(chosen) - self.charge;
            (self.offering, self.charge) = (chosen, charge(chosen));
        }
        candidates.first().copied().unwrap_or(own)
    }

    /// Adds alternatives. `turn` rotates among zones of equal price.
    fn widen(&self, turn: usize, flexibility: &Flexibility, headroom: &mut Headroom) -> NewNode {
        let (pool_offerings, offerings) = (&self.pool_offerings, self.offerings);
        let (planned, planned_type) = (offerings.get(self.offering), offerings.type_of(self.offering));
        let candidates = Vec::from_iter(self.alternatives(flexibility.max_premium).into_iter().map(|own| own.at));

        let closed = self.closed_zones();
        let is_own = |other: &&Offering| other.type_at == planned.type_at && !closed.contains(&other.zone);
        let own = || candidates.iter().map(|at| offerings.get(*at)).filter(is_own);
        let needed = || self.companions.iter().chain([&self.offering]).copied();
        let zones: BTreeSet<_> =
            own().chain(needed().map(|at| offerings.get(at))).map(|offering| offering.zone.clone()).collect();
        let cheapest: Vec<_> = own().filter(|offering| offering.price == planned.price).collect();

        // A type must suit the pods in every listed zone that offers it.
        let is_listed = |zone: &Symbol| zones.iter().any(|own| own == zone);
        let (mut charge, mut room, mut instance_types) = (self.charge, Resources::UNLIMITED, Vec::new());
        // By type that has been judged, the offering that got it listed, if one did.
        let mut judged = HashMap::with_capacity(candidates.len());
        let optional = candidates.iter().copied().filter(|at| is_listed(&offerings.get(*at).zone));
        for (at, is_needed) in needed().rev().map(|at| (at, true)).chain(optional.map(|at| (at, false))) {
            let kind = offerings.type_of(at);
            let first = judged.entry(offerings.get(at).type_at).or_insert_with(|| {
                let has_place = instance_types.len() < flexibility.max_types;
                if !is_needed && (!has_place || self.unsuited_zones(at).any(is_listed)) {
                    return None;
                }
                let extra = charge.each_max(&kind.capacity) - charge;
                if !is_needed && !extra.fits_in(&headroom.resources) {
                    return None;
                }
                instance_types.push(kind.name.clone());
                charge += extra;
                headroom.resources -= extra;
                Some(at)
            });
            if first.is_some_and(|first| first == at || !pool_offerings.has_same_daemons(first, at)) {
                room = room.each_min(&pool_offerings.room(at).unwrap_or_default());
            }
        }
        // Fabric adapters are attached at launch, if they are asked for.
        room[Resource::Efa] *= i64::from(self.requests[Resource::Efa] > 0);
        NewNode {
            instance_types,
            capacity_type: planned.capacity_type,
            pins: planned.pins.clone(),
            extended: offerings.overlay_set.extensions.amounts_in(&self.requests),
            zone: cheapest.get(turn % cheapest.len().max(1)).unwrap_or(&planned).zone.clone(),
            zones,
            price: planned.price,
            surplus: self.priced().paid.dollars() - planned.price.dollars(),
            cost: self.priced().paid + offerings.per_node_cost,
            is_committed: false,
            spot_choice: None,
            lacks_min_values: false,
            labels: pool_offerings.labels.clone(),
            requests: self.requests + *pool_offerings.overhead(self.offering),
            allocatable: planned_type.allocatable,
            spare: room - self.requests,
            charge,
            pods: self.pods.clone(),
        }
    }
}
