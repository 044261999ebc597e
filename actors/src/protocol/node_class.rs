//! What a node class's actor makes known: in the class's status, and beside it.

use std::collections::BTreeMap;

use fleetwright_engine::api::{ConditionStatus, Conditions, NodeClass};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::offerings::places::{PlacementGroup, Reservation};
use imbl::OrdMap;

use crate::runtime::Subscriber;

/// The reason of a class's conditions while EC2 does not know its instance profile.
pub const PROFILE_UNKNOWN: &str = "InstanceProfileUnknown";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Its present spec has not been looked at yet, or it waits a moment for IAM.
    Unresolved,
    NotReady(String),
}

pub fn readiness(class: &NodeClass) -> Readiness {
    let ready = class.status.conditions.get(Conditions::READY);
    match ready.filter(|ready| ready.observed_generation == class.metadata.generation) {
        _ if class.is_deleting() => Readiness::NotReady("it is being deleted".to_owned()),
        None => Readiness::Unresolved,
        Some(ready) if ready.status == ConditionStatus::True => Readiness::Ready,
        Some(ready) if ready.status == ConditionStatus::Unknown && ready.reason == PROFILE_UNKNOWN => {
            Readiness::Unresolved
        }
        Some(ready) => Readiness::NotReady(ready.message.clone()),
    }
}

/// What one generation of a class can launch into.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capacity {
    pub generation: Option<i64>,
    pub reservations: Vec<Reservation>,
    pub placement_group: Option<PlacementGroup>,
}

/// What a class resolves to that its status has no place for.
#[derive(Clone, Debug, Default)]
pub struct ClassDetails {
    pub capacity: Option<Capacity>,
    /// By subnet, as EC2 last counted them.
    pub free_addresses: BTreeMap<String, u32>,
}

#[derive(Clone)]
pub struct ClassDetailsView(pub Subscriber<OrdMap<Symbol, ClassDetails>>);

impl ClassDetailsView {
    fn of(&self, class: &NodeClass) -> Option<ClassDetails> {
        self.0.read(|all| all.get(&Symbol::from(class.name())).cloned())
    }

    /// `None` until it is known for the class as it is now.
    pub fn capacity(&self, class: &NodeClass) -> Option<Capacity> {
        if class.spec.placement_group_selector.is_none() && class.spec.capacity_reservation_selector_terms.is_none() {
            return Some(Capacity::default());
        }
        self.of(class)?.capacity.filter(|known| known.generation == class.metadata.generation)
    }

    pub fn free_addresses(&self, class: &NodeClass) -> BTreeMap<String, u32> {
        self.of(class).unwrap_or_default().free_addresses
    }
}
