//! The settings in the forms that the engine takes.

use fleetwright_engine::disruption::PoolSettings;
use fleetwright_engine::model::NodeTimeouts;
use fleetwright_engine::offerings::capacity::Sizing;
use fleetwright_engine::schedule::{Flexibility, Policy};
use fleetwright_engine::spot::Diversity;

use super::{MinValuesPolicy, OfferingsSettings, PreferencePolicy, ProvisionerSettings, Sections};

impl Sections {
    pub fn sizing(&self) -> Sizing {
        let OfferingsSettings { vm_memory_overhead, reserved_enis, node_cost, .. } = self.offerings;
        Sizing { memory_overhead: vm_memory_overhead, reserved_interfaces: reserved_enis, fixed_cost: node_cost }
    }

    pub fn flexibility(&self) -> Flexibility {
        Flexibility {
            max_types: self.pool.max_types,
            max_premium: self.pool.max_alternative_premium,
            slack: self.pool.slack,
            relaxes_min_values: self.pool.min_values_policy == MinValuesPolicy::BestEffort,
            spot: Diversity { max_type_share: self.pool.spot.max_type_share, max_premium: self.pool.spot.max_premium },
        }
    }

    /// Its headroom is the cluster's whole limit.
    pub fn policy(&self) -> Policy {
        let ProvisionerSettings { preference_policy, max_preference_premium, limits, .. } = self.provisioner;
        Policy {
            max_preference_premium: (preference_policy == PreferencePolicy::Respect).then_some(max_preference_premium),
            headroom: limits,
        }
    }

    pub fn for_disruption(&self) -> PoolSettings {
        PoolSettings {
            min_savings: self.disruption.min_savings,
            stalled_after: self.disruption.stalled_after,
            stuck_after: self.claim.stuck_after,
            expiry_lead: self.disruption.expiry_lead,
            repairs_nodes: self.disruption.node_repair,
            replaces_spot_with_spot: self.features.spot_to_spot_consolidation,
            max_forced: self.disruption.max_forced,
            max_unhealthy: self.disruption.max_unhealthy,
            move_lapses_after: self.disruption.move_lapses_after,
        }
    }

    pub fn node_timeouts(&self) -> NodeTimeouts {
        NodeTimeouts {
            grace: self.claim.not_ready_grace,
            young_for: self.claim.young_for,
            initialization: self.claim.initialization_timeout,
        }
    }
}
