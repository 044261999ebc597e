//! The compact model of a cluster. Whole API objects are turned into these at the edge and dropped.

mod admission;
mod buffer;
mod cause;
mod claim;
mod class;
mod context;
mod daemon;
mod departure;
mod eviction;
pub mod hashes;
mod holds;
mod identity;
mod node;
mod pod;
mod pool;
mod requests;
mod rules;
mod snapshot;
mod standing;
mod storage;

pub use admission::Admission;
pub use cause::{Cause, EndCause, Replacement};
pub use claim::{BoughtFor, Claim, SpotChoice};
pub use class::{ClassKey, Placement, PodClass};
pub use context::ContextKind;
pub use daemon::{Daemon, DaemonTemplate, Daemons};
pub use eviction::{Blocker, PodBudget};
pub use holds::Hold;
pub use node::Node;
pub use pod::{NamespacedName, Owner, Pod, Role};
pub use pool::{Headroom, Pool, PoolEntry, Usage};
pub use rules::{HostPort, PodSelector, Preference, Rule, Spread};
pub use snapshot::{BoundPods, Snapshot};
pub use standing::{NodeTimeouts, Standing};
pub use storage::{AttachLimits, PodVolume, Storage, VolumeFlaw, VolumeNeeds, VolumeProblem};

use std::collections::BTreeMap;

use imbl::{OrdMap, OrdSet};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

type CoreList = Option<BTreeMap<String, Quantity>>;

/// A built-in kind's resource list in the form that `Resources::parse` takes.
fn amounts(list: &CoreList) -> impl Iterator<Item = (&String, &String)> {
    list.iter().flatten().map(|(name, quantity)| (name, &quantity.0))
}

/// Stores a value, or with `None` removes it. Returns the old one.
fn replace<K: Ord + Clone, V: Clone>(map: &mut OrdMap<K, V>, key: &K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    }
}

/// As [`replace`], but returns whether that changes the map, and copies no shared part of it if not.
fn put<K: Ord + Clone, V: Clone + PartialEq>(map: &mut OrdMap<K, V>, key: &K, value: Option<V>) -> bool {
    let has_changed = map.get(key) != value.as_ref();
    if has_changed {
        replace(map, key, value);
    }
    has_changed
}

/// Replaces an object's entry in an index. It may have none before or after.
fn reindex<T: Ord + Clone>(index: &mut OrdSet<T>, old: Option<T>, new: Option<T>) {
    if old != new {
        if let Some(old) = old {
            index.remove(&old);
        }
        index.extend(new);
    }
}
