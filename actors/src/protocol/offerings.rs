//! What can be launched, and what EC2 has run out of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Snapshot, SpotChoice};
use fleetwright_engine::names;
use fleetwright_engine::offerings::capacity_error::CapacityError;
use fleetwright_engine::offerings::learned::Learned;
use fleetwright_engine::offerings::places::{Reservation, ReservationCapacity};
use fleetwright_engine::offerings::{Exclusion, Offerings};
use fleetwright_engine::price::Price;
use fleetwright_engine::resources::Resource;
use fleetwright_engine::schedule::OfferingsByClass;
use fleetwright_engine::spot::Mix;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::runtime::Subscriber;

/// What one class can launch.
pub struct ClassOfferings {
    /// The class, Ready, that the offerings were built from.
    pub class: Arc<NodeClass>,
    pub hash: String,
    pub offerings: Arc<Offerings>,
    pub exclusions: Vec<Exclusion>,
    pub full_subnets: BTreeSet<String>,
    /// The types and zones of recent spot interruptions.
    pub interrupted: BTreeSet<(Symbol, Symbol)>,
    pub reservations: Vec<Reservation>,
    /// What real nodes have shown, which the offerings allow for.
    pub learned: Learned,
}

impl ClassOfferings {
    pub fn reservations(&self, snapshot: &Snapshot) -> ReservationCapacity {
        ReservationCapacity::of(snapshot, &self.reservations, self.offerings.placement_group.as_ref())
    }

    /// The pool's spot mix, in which a claim that the launcher has moved counts with its fallback.
    pub fn spot_mix(&self, snapshot: &Snapshot, pool: &Symbol, fallbacks: &SpotFallbacks) -> Mix {
        let mut mix = Mix::of(snapshot, pool, &self.offerings, |claim| fallbacks.choice_of(claim));
        mix.interrupted.clone_from(&self.interrupted);
        mix
    }

    /// Whether the claim was launched from the class as it is now, so that its node says what the next will be.
    pub fn is_typical(&self, claim: &Claim) -> bool {
        let kind = claim.labels.get(names::INSTANCE_TYPE).and_then(|name| self.offerings.node_type(name));
        kind.is_some_and(|kind| {
            [Resource::Pods, Resource::EphemeralStorage].iter().all(|r| kind.capacity[*r] == claim.capacity[*r])
        })
    }
}

/// Something that EC2 has run out of, in one subnet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shortage {
    #[serde(rename = "scarcity")]
    pub capacity_error: CapacityError,
    pub types: Vec<String>,
    pub zone: String,
    pub subnet: String,
    pub capacity_type: CapacityType,
    /// The reservation, placement and tenancy that were asked for.
    pub pins: BTreeMap<String, String>,
    pub cause: String,
}

/// By claim, what it offers EC2 now that its first choice is unavailable. The launcher publishes them.
#[derive(Clone, Default)]
pub struct SpotFallbacks(pub OrdMap<Symbol, SpotChoice>);

impl SpotFallbacks {
    pub fn choice_of(&self, claim: &Claim) -> Option<SpotChoice> {
        self.0.get(&claim.name).or(claim.spot_choice.as_ref()).cloned()
    }
}

/// The ids of the zones that traffic is shifted away from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ShiftedZones(pub BTreeSet<String>);

impl ShiftedZones {
    pub fn contain(&self, claim: &Claim) -> bool {
        claim.labels.get(names::ZONE_ID).is_some_and(|id| self.0.contains(id.as_str()))
    }
}

/// A class's own under `None`, and those of each pool that overlays single out.
pub type OfferingsByPool = BTreeMap<Option<Symbol>, Arc<ClassOfferings>>;

/// Equal to another only if both were taken of the very same values.
pub struct Revision<T>(Vec<Weak<T>>);

impl<T> Clone for Revision<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Revision<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PartialEq for Revision<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(Weak::as_ptr).eq(other.0.iter().map(Weak::as_ptr))
    }
}

/// By class.
#[derive(Clone)]
pub struct OfferingsView(pub Subscriber<OrdMap<Symbol, OfferingsByPool>>);

impl OfferingsView {
    pub fn of_class(&self, class: &str) -> Option<Arc<ClassOfferings>> {
        self.of_pool(class, None)
    }

    /// The class's offerings as the pool has them.
    pub fn of_pool(&self, class: &str, pool: Option<&Symbol>) -> Option<Arc<ClassOfferings>> {
        self.0.read(|all| {
            let by_pool = all.get(&Symbol::from(class))?;
            by_pool.get(&pool.cloned()).or_else(|| by_pool.get(&None)).cloned()
        })
    }

    pub fn of_claim(&self, claim: &Claim) -> Option<Arc<ClassOfferings>> {
        self.of_pool(claim.class_name(), claim.pool.as_ref())
    }

    /// Today's price of its instance, or else that at its launch.
    pub fn price_of(&self, claim: &Claim) -> Option<Price> {
        claim.provider_id()?;
        self.of_claim(claim).and_then(|own| own.offerings.price_of(&claim.labels)).or(claim.launch_price())
    }

    pub fn by_class(&self) -> OfferingsByClass {
        let mut by_class = OfferingsByClass::default();
        for (class, by_pool) in self.0.get() {
            by_class.0.extend(by_pool.into_iter().map(|(pool, own)| ((class.clone(), pool), own.offerings.clone())));
        }
        by_class
    }

    /// Changes whenever offerings are built anew.
    pub fn build_revision(&self) -> Revision<Offerings> {
        self.revision_of(|own| Arc::downgrade(&own.offerings))
    }

    /// Changes also with what is unavailable.
    pub fn revision(&self) -> Revision<ClassOfferings> {
        self.revision_of(Arc::downgrade)
    }

    fn revision_of<T>(&self, part: impl Fn(&Arc<ClassOfferings>) -> Weak<T>) -> Revision<T> {
        Revision(self.0.read(|all| all.values().flat_map(BTreeMap::values).map(part).collect()))
    }
}
