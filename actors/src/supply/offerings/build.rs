//! Builds a class's offerings, for the class and for each pool that overlays single out.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::offerings::Offerings;
use fleetwright_engine::offerings::capacity::Sizing;
use fleetwright_engine::offerings::learned::Learned;
use fleetwright_engine::offerings::overlays::OverlaySet;
use fleetwright_engine::offerings::places::PlacementGroup;

/// All that offerings are built from.
pub struct Basis {
    pub class: Arc<NodeClass>,
    pub market: Arc<Market>,
    pub sizing: Sizing,
    pub learned: Learned,
    pub placement_group: Option<PlacementGroup>,
    /// The class's own, and those of the pools that have another.
    pub overlay_sets: BTreeMap<Option<Symbol>, OverlaySet>,
}

impl Basis {
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.class, &other.class)
            && Arc::ptr_eq(&self.market, &other.market)
            && self.sizing == other.sizing
            && (&self.learned, &self.placement_group, &self.overlay_sets)
                == (&other.learned, &other.placement_group, &other.overlay_sets)
    }

    pub fn build(self) -> Built {
        let Self { class, market, sizing, learned, placement_group, overlay_sets } = &self;
        let mut offerings = BTreeMap::<_, Arc<Offerings>>::new();
        for (pool, overlay_set) in overlay_sets {
            let build = || {
                Arc::new(Offerings::resolved(market, class, *sizing, learned, overlay_set, placement_group.as_ref()))
            };
            let same = offerings.values().find(|other| other.overlay_set == *overlay_set).cloned();
            offerings.insert(pool.clone(), same.unwrap_or_else(build));
        }
        Built { basis: self, offerings }
    }
}

pub struct Built {
    pub basis: Basis,
    pub offerings: BTreeMap<Option<Symbol>, Arc<Offerings>>,
}
