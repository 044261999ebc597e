//! Everything that a node class can launch, indexed by label.

pub mod capacity;
pub mod images;
pub mod learned;
pub mod scarcity;

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use self::capacity::Sizing;
use self::images::Image;
use self::learned::Learned;
use crate::api::NodeClassSpec;
use crate::catalog::{CapacityType, Market};
use crate::labels::{Labels, Symbol};
use crate::names;
use crate::price::Price;
use crate::requirements::{Requirement, Requirements};
use crate::resources::Resources;

/// A set of offerings, by their position in one [`Offerings`].
pub type OfferingSet = FixedBitSet;

/// An instance type as a node class makes a node of it.
#[derive(Debug)]
pub struct NodeType {
    pub name: Symbol,
    pub labels: Labels,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub image_id: Symbol,
}

/// One type in one zone, on one kind of terms.
#[derive(Debug)]
pub struct Offering {
    pub(crate) type_at: usize,
    pub zone: Symbol,
    pub capacity_type: CapacityType,
    pub price: Price,
    /// The labels that its place and terms add to those of its type.
    labels: Labels,
}

/// Offerings that are not to be launched for now, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Exclusion {
    pub scope: Requirements,
    pub reason: String,
}

/// What a node class has been resolved to, as far as it shapes offerings.
pub struct Inputs<'a> {
    pub market: &'a Market,
    pub class: &'a NodeClassSpec,
    /// The zones that have a subnet, with their ids.
    pub zones: &'a BTreeMap<String, Option<String>>,
    pub images: &'a [Image],
    pub sizing: Sizing,
    pub learned: &'a Learned,
}

#[derive(Debug, Default)]
pub struct Offerings {
    /// Sorted by name.
    types: Vec<NodeType>,
    /// Sorted by price, so that the first member of any set is its cheapest.
    offerings: Vec<Offering>,
    /// By label key, then by value: the offerings that have it.
    postings: BTreeMap<Symbol, BTreeMap<Symbol, Vec<u32>>>,
}

impl Offerings {
    pub fn new(inputs: &Inputs<'_>) -> Self {
        let mut places = Vec::new();
        for (zone, id) in inputs.zones {
            for capacity_type in CapacityType::ALL {
                let labels = [
                    (names::REGION, inputs.market.region.as_str()),
                    (names::ZONE, zone),
                    (names::CAPACITY_TYPE, capacity_type.name()),
                ];
                let labels: Labels = labels.into_iter().chain(id.as_deref().map(|id| (names::ZONE_ID, id))).collect();
                places.push((Symbol::from(zone), capacity_type, labels));
            }
        }
        let mut all = Self::default();
        for kind in &inputs.market.types {
            let labels = kind.labels();
            let Some(image) = images::for_type(inputs.images, &labels) else { continue };
            let name = Symbol::from(&kind.name);
            let (capacity, allocatable) = inputs.learned.size(kind, inputs.class, &inputs.sizing, inputs.market);
            let type_at = all.types.len();
            all.types.push(NodeType { name, labels, capacity, allocatable, image_id: image.id.clone() });
            for (zone, capacity_type, labels) in places.iter().cloned() {
                if let Some(price) = inputs.market.price(kind, &zone, capacity_type) {
                    all.offerings.push(Offering { type_at, zone, capacity_type, price, labels });
                }
            }
        }
        all.offerings.sort_by_key(|offering| offering.price);
        for (at, offering) in all.offerings.iter().enumerate() {
            for (key, value) in all.types[offering.type_at].labels.iter().chain(offering.labels.iter()) {
                all.postings.entry(key).or_default().entry(value).or_default().push(at as u32);
            }
        }
        all
    }

    pub fn get(&self, at: usize) -> &Offering {
        &self.offerings[at]
    }

    pub fn type_of(&self, at: usize) -> &NodeType {
        &self.types[self.offerings[at].type_at]
    }

    pub fn node_type(&self, name: &str) -> Option<&NodeType> {
        self.types.binary_search_by(|kind| kind.name.as_str().cmp(name)).ok().map(|at| &self.types[at])
    }

    pub fn label(&self, at: usize, key: &str) -> Option<&Symbol> {
        self.offerings[at].labels.get(key).or_else(|| self.type_of(at).labels.get(key))
    }

    /// The price of the offering that a node with these labels is.
    pub fn price_of(&self, labels: &Labels) -> Option<Price> {
        let of_type = self.postings.get(&Symbol::from(names::INSTANCE_TYPE))?.get(labels.get(names::INSTANCE_TYPE)?)?;
        let is_it = |offering: &&Offering| {
            labels.is(names::ZONE, &offering.zone) && labels.is(names::CAPACITY_TYPE, offering.capacity_type.name())
        };
        of_type.iter().map(|at| self.get(*at as usize)).find(is_it).map(|offering| offering.price)
    }

    pub fn labels_of(&self, at: usize) -> Labels {
        self.type_of(at).labels.with(self.offerings[at].labels.iter())
    }

    pub fn none(&self) -> OfferingSet {
        OfferingSet::with_capacity(self.offerings.len())
    }

    pub fn all(&self) -> OfferingSet {
        let mut all = self.none();
        all.insert_range(..);
        all
    }

    /// The offerings whose label `key` meets the requirement.
    pub fn meeting(&self, key: &Symbol, requirement: &Requirement) -> OfferingSet {
        let absent_passes = requirement.allows(None);
        let mut set = if absent_passes { self.all() } else { self.none() };
        let postings = self.postings.get(key);
        if let Some((listed, postings)) = requirement.listed().filter(|_| !absent_passes).zip(postings) {
            set.extend(listed.iter().filter_map(|value| postings.get(value)).flatten().map(|at| *at as usize));
            return set;
        }
        for (value, members) in postings.into_iter().flatten() {
            if requirement.allows(Some(value)) != absent_passes {
                members.iter().for_each(|at| set.toggle(*at as usize));
            }
        }
        set
    }

    /// The offerings that meet every requirement on a label that offerings decide. Other labels are not judged.
    pub fn matching(&self, requirements: &Requirements) -> OfferingSet {
        let mut set = self.all();
        for (key, requirement) in requirements.iter().filter(|(key, _)| names::is_offering_label(key)) {
            set.intersect_with(&self.meeting(key, requirement));
        }
        set
    }

    /// The members of `set` that no exclusion covers.
    pub fn without(&self, mut set: OfferingSet, exclusions: &[Exclusion]) -> OfferingSet {
        exclusions.iter().for_each(|exclusion| set.difference_with(&self.matching(&exclusion.scope)));
        set
    }

    /// What a class offers when every selector is taken to match: each zone of the market, each AL2023 image.
    pub fn offline(market: &Market, class: &NodeClassSpec, sizing: Sizing) -> Self {
        let zones = market.zones.iter().map(|(name, zone)| (name.clone(), zone.id.clone())).collect();
        let images = images::Variant::ALL.map(images::Variant::placeholder);
        Self::new(&Inputs { market, class, zones: &zones, images: &images, sizing, learned: &Learned::default() })
    }
}
