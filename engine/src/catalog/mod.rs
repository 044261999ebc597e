//! What EC2 sells: instance types, where they are offered, and their prices.

pub mod estimate;
mod file;
mod instance_type;
mod tables;

use std::collections::{BTreeMap, BTreeSet};

pub use file::{Catalog, CatalogError};
pub use instance_type::{Arch, Device, InstanceType, PlacementStrategy};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::price::Price;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CapacityType {
    OnDemand,
    Spot,
    /// From a capacity reservation.
    Reserved,
}

impl CapacityType {
    /// The capacity types that need no reservation.
    pub const SOLD: [Self; 2] = [Self::OnDemand, Self::Spot];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Zone {
    /// Known for a catalog's zones. The controller takes it from the subnets instead.
    pub id: Option<String>,
    pub types: BTreeSet<String>,
    pub spot_prices: BTreeMap<String, Price>,
}

/// One region's types, zones and prices.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Market {
    pub region: String,
    /// Sorted by name.
    pub types: Vec<InstanceType>,
    pub zones: BTreeMap<String, Zone>,
    /// A type that is missing here gets an estimate.
    pub on_demand_prices: BTreeMap<String, Price>,
}

impl Market {
    pub fn instance_type(&self, name: &str) -> Option<&InstanceType> {
        self.types.binary_search_by(|kind| kind.name.as_str().cmp(name)).ok().map(|at| &self.types[at])
    }

    /// The price, or `None` if the zone does not offer the type with this capacity type.
    pub fn price(&self, kind: &InstanceType, zone: &str, capacity_type: CapacityType) -> Option<Price> {
        let zone = self.zones.get(zone).filter(|zone| zone.types.contains(&kind.name))?;
        let guess = || estimate::in_currency_of(&self.region, estimate::on_demand(kind));
        let on_demand = || self.on_demand_prices.get(&kind.name).copied().unwrap_or_else(guess);
        match capacity_type {
            CapacityType::Reserved => Some(on_demand()),
            _ if !kind.sold_as.contains(&capacity_type) => None,
            CapacityType::OnDemand => Some(on_demand()),
            CapacityType::Spot if zone.spot_prices.is_empty() => Some(estimate::spot(on_demand())),
            CapacityType::Spot => zone.spot_prices.get(&kind.name).copied(),
        }
    }

    pub fn is_estimate(&self, instance_type: &str, zone: &str, capacity_type: CapacityType) -> bool {
        match capacity_type {
            CapacityType::OnDemand | CapacityType::Reserved => !self.on_demand_prices.contains_key(instance_type),
            CapacityType::Spot => self.zones.get(zone).is_none_or(|zone| zone.spot_prices.is_empty()),
        }
    }
}
