//! The compact model of a cluster. Whole API objects are turned into these at the edge and dropped.

mod admission;
mod claim;
mod class;
mod daemon;
mod node;
mod pod;
mod pool;
mod snapshot;
mod standing;

pub use admission::Admission;
pub use claim::{BoughtFor, Claim};
pub use class::{AntiAffinity, ClassKey, Placement, PodClass};
pub use daemon::Daemon;
pub use node::Node;
pub use pod::{Pod, PodId, Role};
pub use pool::{Headroom, Pool, PoolEntry, Usage};
pub use snapshot::{Snapshot, Tenants};
pub use standing::{Patience, Standing};

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

type CoreList = Option<BTreeMap<String, Quantity>>;

/// A built-in kind's resource list in the form that `Resources::parse` takes.
fn amounts(list: &CoreList) -> impl Iterator<Item = (&String, &String)> {
    list.iter().flatten().map(|(name, quantity)| (name, &quantity.0))
}
