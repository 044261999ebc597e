//! Gathers what the engine needs beside a snapshot, for every actor that asks it to place pods or to retire nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::disruption::DisruptionInput;
use fleetwright_engine::duration;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Headroom, Snapshot};
use fleetwright_engine::offerings::overlays::Overlays;
use fleetwright_engine::schedule::{PlacementContext, Policy};
use jiff::Timestamp;

use crate::ports::Clock;
use crate::protocol::{OfferingsView, SettingsView, ShiftedZones};
use crate::runtime::Subscriber;

#[derive(Clone)]
pub struct Planning {
    pub clock: Clock,
    pub settings: SettingsView,
    pub offerings: OfferingsView,
    pub overlays: Subscriber<Option<Arc<Overlays>>>,
    pub shifted_zones: Subscriber<ShiftedZones>,
}

impl Planning {
    /// What the cluster's limits leave.
    pub fn cluster_headroom(&self, snapshot: &Snapshot) -> Headroom {
        let limits = self.settings.get().provisioner.limits;
        let offerings_of = |class: &Symbol| self.offerings.of_class(class).map(|own| own.offerings.clone());
        if limits.is_limited() { limits.less(&snapshot.total_usage(offerings_of)) } else { limits }
    }

    pub fn policy(&self, snapshot: &Snapshot) -> Policy {
        Policy { headroom: self.cluster_headroom(snapshot), ..self.settings.get().policy() }
    }

    /// In it, no pod is nominated to a claim.
    pub fn placement_context(&self, snapshot: &Snapshot) -> PlacementContext {
        let timeouts = |pool: &Symbol| (pool.clone(), self.settings.of_pool(Some(pool)).node_timeouts());
        PlacementContext {
            now: self.clock.now(),
            offerings: self.offerings.by_class(),
            extensions: self.overlays.get().map(|overlays| overlays.extensions.clone()).unwrap_or_default(),
            node_timeouts: snapshot.pools.keys().map(timeouts).collect(),
            ..PlacementContext::default()
        }
    }

    /// `nominated_at` tells when a pod may last have been nominated to a claim. No claim is impaired or ordered in it.
    pub fn disruption_input(
        &self,
        snapshot: Snapshot,
        nominated_at: impl Fn(&Claim) -> Option<Timestamp>,
    ) -> DisruptionInput {
        let shifted_zones = self.shifted_zones.get();
        let spared_until = |claim: &Claim| {
            if shifted_zones.contain(claim) {
                return Timestamp::MAX;
            }
            let wanted_at = nominated_at(claim).max(claim.since(NodeClaimStatus::INITIALIZED));
            let window = self.settings.of_pool(claim.pool.as_ref()).disruption.nomination_window;
            duration::after(wanted_at.unwrap_or(Timestamp::MIN), window)
        };
        let terms = |pool: &Symbol| (pool.clone(), self.settings.of_pool(Some(pool)).for_disruption());
        DisruptionInput {
            placement_context: self.placement_context(&snapshot),
            policy: self.policy(&snapshot),
            pool_settings: snapshot.pools.keys().map(terms).collect(),
            spared: snapshot.claims().iter().map(|(name, claim)| (name.clone(), spared_until(claim))).collect(),
            impaired: BTreeSet::new(),
            ordered: BTreeSet::new(),
            snapshot,
        }
    }
}
