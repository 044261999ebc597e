//! What EC2 sells: instance types, where they are offered, and their prices.

mod burst;
mod commitment;
pub mod estimate;
mod file;
mod instance_type;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use burst::Burst;
pub use commitment::{Commitment, Usage};
pub use file::{Catalog, CatalogError};
pub use instance_type::{Arch, Device, InstanceType, PlacementStrategy};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::price::Price;

pub const HOURS_A_MONTH: f64 = 730.0;
/// The interruptions for each month that an instance runs, of a type of which nothing is known.
pub const USUAL_INTERRUPTION_RATE: f64 = 0.15;

/// By instance type, the interruptions to expect for each month that a spot instance runs.
pub type InterruptionRates = BTreeMap<String, f64>;
/// No market is worse than an interruption a day.
pub const HIGHEST_INTERRUPTION_RATE: f64 = 30.0;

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

/// One region's types, zones and prices, and the terms on which the cluster buys there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Market {
    pub region: String,
    /// Sorted by name.
    pub types: Vec<InstanceType>,
    pub zones: BTreeMap<String, Zone>,
    /// A type that is missing here gets an estimate.
    pub on_demand_prices: BTreeMap<String, Price>,
    /// They stand for the type in every zone that has a spot market. `None` is a type that is not sold as spot.
    pub regional_spot_prices: BTreeMap<String, Option<Price>>,
    pub interruption_rates: InterruptionRates,
    /// An interruption counts as costing as much as its instance does in this time.
    pub interruption_cost: Duration,
    pub commitments: Vec<Commitment>,
}

impl Market {
    pub fn instance_type(&self, name: &str) -> Option<&InstanceType> {
        self.types.binary_search_by(|kind| kind.name.as_str().cmp(name)).ok().map(|at| &self.types[at])
    }

    pub fn on_demand_price(&self, kind: &InstanceType) -> Price {
        let guess = || estimate::in_currency_of(&self.region, estimate::on_demand(kind));
        self.on_demand_prices.get(&kind.name).copied().unwrap_or_else(guess)
    }

    /// Whether AWS's own spot prices are known. A zone that then has none has no spot market.
    pub fn has_spot_prices(&self) -> bool {
        self.zones.values().any(|zone| !zone.spot_prices.is_empty())
    }

    /// The price, or `None` if the zone does not offer the type with this capacity type.
    pub fn price(&self, kind: &InstanceType, zone: &str, capacity_type: CapacityType) -> Option<Price> {
        let zone = self.zones.get(zone).filter(|zone| zone.types.contains(&kind.name))?;
        match capacity_type {
            CapacityType::Reserved => Some(self.on_demand_price(kind)),
            _ if !kind.sold_as.contains(&capacity_type) => None,
            CapacityType::OnDemand => Some(self.on_demand_price(kind)),
            CapacityType::Spot => {
                let own = match self.has_spot_prices() {
                    true => *zone.spot_prices.get(&kind.name)?,
                    false => estimate::spot(self.on_demand_price(kind)),
                };
                self.regional_spot_prices.get(&kind.name).copied().unwrap_or(Some(own))
            }
        }
    }

    pub fn is_estimate(&self, instance_type: &str, capacity_type: CapacityType) -> bool {
        match capacity_type {
            CapacityType::OnDemand | CapacityType::Reserved => !self.on_demand_prices.contains_key(instance_type),
            CapacityType::Spot => !self.has_spot_prices() && !self.regional_spot_prices.contains_key(instance_type),
        }
    }

    pub fn interruption_rate(&self, instance_type: &str) -> f64 {
        self.interruption_rates.get(instance_type).copied().unwrap_or(USUAL_INTERRUPTION_RATE)
    }

    /// What the interruptions to expect cost, as a share of the type's spot price.
    pub fn interruption_premium(&self, instance_type: &str) -> f64 {
        self.interruption_rate(instance_type) * self.interruption_cost.as_secs_f64() / 3600.0 / HOURS_A_MONTH
    }
}
