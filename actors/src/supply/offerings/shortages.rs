//! What EC2 has lately run out of. Each entry lapses by itself.

use std::collections::{BTreeMap, BTreeSet};

use fleetwright_engine::api::SubnetStatus;
use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::offerings::Exclusion;
use fleetwright_engine::offerings::capacity_error::CapacityError;
use fleetwright_engine::requirements::{Requirement, Requirements};
use fleetwright_engine::{duration, names};
use jiff::Timestamp;

use crate::protocol::Shortage;
use crate::settings::OfferingsSettings;

#[derive(Default)]
pub struct Shortages {
    /// What cannot be had, until when, and why.
    unavailable: BTreeMap<Requirements, (Timestamp, String)>,
    full_subnets: BTreeMap<String, Timestamp>,
    /// By instance type and zone.
    interrupted: BTreeMap<(Symbol, Symbol), Timestamp>,
}

impl Shortages {
    pub fn record(&mut self, shortage: &Shortage, market: &Market, now: Timestamp, settings: &OfferingsSettings) {
        let Shortage { capacity_error, types, zone, subnet, capacity_type, pins, cause } = shortage;
        let until = duration::after(now, settings.unavailable_for);
        for kind in types {
            let labels = market.instance_type(kind).map(|kind| kind.labels()).unwrap_or_default().with(pins.iter());
            if let Some(scope) = capacity_error.scope(&labels, zone, *capacity_type) {
                let reason = format!("{cause} for {kind} ({capacity_type}) in {zone}, until {until:.0}");
                self.unavailable.insert(scope, (until, reason));
            } else if *capacity_error == CapacityError::Subnet {
                self.full_subnets.insert(subnet.clone(), until);
            } else if *capacity_error == CapacityError::Interruption {
                let until = duration::after(now, settings.avoid_interrupted_for);
                self.interrupted.insert((kind.into(), zone.into()), until);
            }
        }
    }

    pub fn next_lapse(&self) -> Option<Timestamp> {
        let unavailable = self.unavailable.values().map(|(until, _)| until);
        unavailable.chain(self.full_subnets.values()).chain(self.interrupted.values()).min().copied()
    }

    /// Returns whether any has lapsed.
    pub fn drop_lapsed(&mut self, now: Timestamp) -> bool {
        let has_lapsed = self.next_lapse().is_some_and(|time| time <= now);
        self.unavailable.retain(|_, (until, _)| *until > now);
        self.full_subnets.retain(|_, until| *until > now);
        self.interrupted.retain(|_, until| *until > now);
        has_lapsed
    }

    /// A zone is out only if all of these subnets in it are full.
    pub fn exclusions(&self, subnets: &[SubnetStatus]) -> impl Iterator<Item = Exclusion> {
        let unavailable = self.unavailable.iter();
        let unavailable =
            unavailable.map(|(scope, (_, reason))| Exclusion { scope: scope.clone(), reason: reason.clone() });
        let is_full = |zone: &&String| {
            subnets.iter().all(|subnet| subnet.zone != **zone || self.full_subnets.contains_key(&subnet.id))
        };
        let full_zones: BTreeSet<_> = subnets.iter().map(|subnet| &subnet.zone).filter(is_full).collect();
        unavailable.chain(full_zones.into_iter().map(|zone| Exclusion {
            scope: Requirements::from_iter([(names::ZONE, Requirement::one_of([zone]))]),
            reason: format!("every subnet in {zone} is out of addresses"),
        }))
    }

    pub fn full_subnets(&self) -> BTreeSet<String> {
        self.full_subnets.keys().cloned().collect()
    }

    pub fn interrupted(&self) -> BTreeSet<(Symbol, Symbol)> {
        self.interrupted.keys().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::catalog::CapacityType;

    use super::*;
    use crate::tests::objects::at;

    #[test]
    fn a_zone_is_out_while_all_its_subnets_are_full() {
        let subnets = ["a", "b"].map(|id| SubnetStatus { id: id.to_owned(), zone: "zone".to_owned(), zone_id: None });
        let mut shortages = Shortages::default();
        for (subnet, second, exclusions) in [("a", 0, 0), ("b", 60, 1)] {
            let shortage = Shortage {
                capacity_error: CapacityError::Subnet,
                types: vec!["m5.large".to_owned()],
                zone: "zone".to_owned(),
                subnet: subnet.to_owned(),
                capacity_type: CapacityType::OnDemand,
                pins: BTreeMap::new(),
                cause: String::new(),
            };
            shortages.record(&shortage, &Market::default(), at(second), &OfferingsSettings::default());
            assert_eq!(shortages.exclusions(&subnets).count(), exclusions);
        }
        assert_eq!([179, 180].map(|second| shortages.drop_lapsed(at(second))), [false, true]);
        assert_eq!((shortages.exclusions(&subnets).count(), shortages.next_lapse()), (0, Some(at(240))));
    }
}
