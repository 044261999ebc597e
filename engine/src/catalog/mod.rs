//! What EC2 sells: instance types, where they are offered, and their prices.

pub mod estimate;
mod file;
mod instance_type;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub use file::{Catalog, CatalogError};
pub use instance_type::{Arch, Device, InstanceType};
use serde::{Deserialize, Serialize};

use crate::price::Price;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CapacityType {
    OnDemand,
    Spot,
}

impl CapacityType {
    pub const ALL: [Self; 2] = [Self::OnDemand, Self::Spot];

    pub fn name(self) -> &'static str {
        match self {
            Self::OnDemand => "on-demand",
            Self::Spot => "spot",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

impl fmt::Display for CapacityType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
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

    /// The price, or `None` if the zone does not sell the type on these terms.
    pub fn price(&self, kind: &InstanceType, zone: &str, capacity_type: CapacityType) -> Option<Price> {
        let zone = self.zones.get(zone).filter(|zone| zone.types.contains(&kind.name))?;
        let on_demand = || self.on_demand_prices.get(&kind.name).copied().unwrap_or_else(|| estimate::on_demand(kind));
        match capacity_type {
            _ if !kind.sold_as.contains(&capacity_type) => None,
            CapacityType::OnDemand => Some(on_demand()),
            CapacityType::Spot if zone.spot_prices.is_empty() => Some(estimate::spot(on_demand())),
            CapacityType::Spot => zone.spot_prices.get(&kind.name).copied(),
        }
    }

    pub fn is_estimate(&self, instance_type: &str, zone: &str, capacity_type: CapacityType) -> bool {
        match capacity_type {
            CapacityType::OnDemand => !self.on_demand_prices.contains_key(instance_type),
            CapacityType::Spot => self.zones.get(zone).is_none_or(|zone| zone.spot_prices.is_empty()),
        }
    }
}
