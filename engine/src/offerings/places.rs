//! The zones, capacity types and reservations in which a node class can launch.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::cost::Premiums;
use super::{Inputs, Offering};
use crate::api::{NodeClaimStatus, ReservationState, ReservationStatus, ReservationType};
use crate::catalog::{Burst, CapacityType, InstanceType, PlacementStrategy};
use crate::labels::{Labels, Symbol};
use crate::model::Snapshot;
use crate::names;
use crate::price::Price;

/// A dedicated instance's typical price, as a multiple of the shared one.
const DEDICATED_PRICE: f64 = 1.1;
/// A reservation is paid for whether it is used or not, so it is priced near zero. This share of the on-demand price
/// only keeps the types in order.
const RESERVED_PRICE: f64 = 1e-5;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct PlacementGroup {
    pub id: String,
    pub strategy: PlacementStrategy,
    pub partitions: u32,
}

/// All of an offering except its instance type.
pub(super) struct Place {
    zone: Symbol,
    capacity_type: CapacityType,
    pins: Labels,
    labels: Labels,
    only_for: Option<String>,
    price_factor: f64,
}

impl Place {
    pub fn all(inputs: &Inputs<'_>) -> Vec<Self> {
        let mut all = Vec::new();
        for (zone, id) in inputs.zones {
            for in_group in group_pins(inputs.placement_group) {
                let mut add = |capacity_type: CapacityType, pins: Labels, only_for, price_factor| {
                    let pins = pins.with(in_group.iter());
                    let own = [
                        (names::REGION, inputs.market.region.as_str()),
                        (names::ZONE, zone),
                        (names::CAPACITY_TYPE, capacity_type.name()),
                    ];
                    let labels = pins.with(own).with(id.as_deref().map(|id| (names::ZONE_ID, id)));
                    all.push(Self { zone: zone.into(), capacity_type, pins, labels, only_for, price_factor });
                };
                for capacity_type in CapacityType::SOLD {
                    add(capacity_type, Labels::default(), None, 1.0);
                }
                if inputs.overlay_set.has_dedicated {
                    let pins = Labels::from_iter([(names::INSTANCE_TENANCY, names::DEDICATED)]);
                    add(CapacityType::OnDemand, pins, None, DEDICATED_PRICE);
                }
                for own in inputs.reservations.iter().filter(|own| own.availability_zone == *zone) {
                    add(CapacityType::Reserved, reservation_pins(own), Some(own.instance_type.clone()), RESERVED_PRICE);
                }
            }
        }
        all
    }

    pub fn offering(
        &self,
        kind: &InstanceType,
        type_at: usize,
        labels: &Labels,
        inputs: &Inputs,
        premiums: &Premiums,
    ) -> Option<Offering> {
        if self.only_for.as_ref().is_some_and(|only| *only != kind.name) {
            return None;
        }
        let price =
            Price::near(inputs.market.price(kind, &self.zone, self.capacity_type)?.dollars() * self.price_factor);
        let (price, premium) =
            (inputs.overlay_set.price(labels, &self.labels, price), premiums.of(kind, self.capacity_type));
        Some(Offering {
            type_at,
            zone: self.zone.clone(),
            capacity_type: self.capacity_type,
            price,
            premium,
            is_burstable: Burst::of(kind, false).is_some(),
            weighed: price.with_premium(premium),
            pins: self.pins.clone(),
            labels: self.labels.clone(),
        })
    }
}

fn group_pins(group: Option<&PlacementGroup>) -> Vec<Labels> {
    let own: Labels = group.map(|group| (names::PLACEMENT_GROUP, &group.id)).into_iter().collect();
    let partitioned = group.filter(|group| group.strategy == PlacementStrategy::Partition && group.partitions > 0);
    let Some(group) = partitioned else { return vec![own] };
    (1..=group.partitions).map(|number| own.with([(names::PARTITION, number.to_string())])).collect()
}

fn reservation_pins(reservation: &ReservationStatus) -> Labels {
    let kind =
        if reservation.reservation_type == ReservationType::CapacityBlock { names::CAPACITY_BLOCK } else { "default" };
    let interruptible = if reservation.interruptible == Some(true) { "true" } else { "false" };
    Labels::from_iter([
        (names::RESERVATION, reservation.id.as_str()),
        (names::RESERVATION_TYPE, kind),
        (names::RESERVATION_INTERRUPTIBLE, interruptible),
    ])
}

/// A capacity reservation, and how many instances it had available at the time `as_of`.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Reservation {
    pub status: ReservationStatus,
    pub available: u32,
    pub as_of: Timestamp,
}

/// What is left in reservations, and how full each partition is.
#[derive(Clone, Debug, Default)]
pub struct ReservationCapacity {
    reserved: BTreeMap<Symbol, u32>,
    partitions: BTreeMap<Symbol, u32>,
}

impl ReservationCapacity {
    pub fn of(snapshot: &Snapshot, reservations: &[Reservation], group: Option<&PlacementGroup>) -> Self {
        let pinned_to = |key: &'static str, id: &str| {
            let id = Symbol::from(id);
            snapshot.claims().values().filter(move |claim| claim.pin(key) == Some(&id))
        };
        let mut left = Self::default();
        for own in reservations.iter().filter(|own| own.status.state == ReservationState::Active) {
            // Stored times have whole seconds.
            let is_later = |time: Timestamp| time.as_second() >= own.as_of.as_second();
            let uncounted = pinned_to(names::RESERVATION, &own.status.id)
                .filter(|claim| claim.since(NodeClaimStatus::LAUNCHED).map_or(!claim.is_deleting(), is_later));
            left.reserved.insert((&own.status.id).into(), own.available.saturating_sub(uncounted.count() as u32));
        }
        if let Some(group) = group {
            let staying = pinned_to(names::PLACEMENT_GROUP, &group.id).filter(|claim| !claim.is_retiring());
            staying.filter_map(|claim| claim.pin(names::PARTITION)).for_each(|number| left.count_in(number));
        }
        left
    }

    /// How many more instances the offering's reservation can take.
    pub fn left(&self, offering: &Offering) -> u32 {
        offering.pins.get(names::RESERVATION).and_then(|id| self.reserved.get(id)).copied().unwrap_or(0)
    }

    pub fn take(&mut self, offering: &Offering, count: u32) {
        if let Some(left) = offering.pins.get(names::RESERVATION).and_then(|id| self.reserved.get_mut(id)) {
            *left = left.saturating_sub(count);
        }
    }

    pub fn nodes_in(&self, partition: &Symbol) -> u32 {
        self.partitions.get(partition).copied().unwrap_or(0)
    }

    pub fn count_in(&mut self, partition: &Symbol) {
        *self.partitions.entry(partition.clone()).or_default() += 1;
    }
}
