//! What a pool's actor tells on its NodePool beside the status, so that a kubeconfig is enough to ask about it.

use fleetwright_engine::api::NodePool;
use fleetwright_engine::names;
use fleetwright_engine::offerings::Exclusion;
use fleetwright_engine::offerings::places::{PlacementGroup, Reservation};
use serde::{Deserialize, Serialize};

use crate::settings::Entry;

/// An object's annotations may come to 256 KiB in all.
const MOST_EXCLUSIONS: usize = 100;
const MOST_NOTES: usize = 10;
const REASON_CHARS: usize = 400;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Bulletin {
    /// Those that are not defaults.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<Entry>,
    /// What the pool would launch, and cannot for now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unavailable: Vec<Exclusion>,
    /// What else bears on its launches, in words: failures that await a trial, and what its nodes have taught it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// How many more unavailable offerings there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement_group: Option<PlacementGroup>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reservations: Vec<Reservation>,
}

impl Bulletin {
    pub fn new(settings: Vec<Entry>, mut unavailable: Vec<Exclusion>, notes: impl Iterator<Item = String>) -> Self {
        let omitted = unavailable.len().checked_sub(MOST_EXCLUSIONS).filter(|more| *more > 0);
        unavailable.truncate(MOST_EXCLUSIONS);
        unavailable.iter_mut().for_each(|own| own.reason = own.reason.chars().take(REASON_CHARS).collect());
        let notes = notes.take(MOST_NOTES).map(|note| note.chars().take(REASON_CHARS).collect()).collect();
        Self { settings, unavailable, notes, omitted, ..Self::default() }
    }

    /// `None` until a controller has served the pool.
    pub fn of(pool: &NodePool) -> Option<Self> {
        serde_json::from_str(pool.annotation(names::POOL_BULLETIN)?).ok()
    }
}
