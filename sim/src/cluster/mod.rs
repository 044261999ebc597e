//! A Kubernetes cluster in memory: an API server, a scheduler, and the controllers that matter to an autoscaler.

mod binding;
mod client;
mod eviction;
mod filters;
mod manager;
mod nodes;
mod scheduler;
mod store;
pub(crate) mod volumes;
mod watch;
mod workloads;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use fleetwright_actors::ports::Clock;
use fleetwright_actors::ports::cluster::Kind;
use jiff::Timestamp;
use serde_json::Value;

pub use self::client::{Client, Line};
pub use self::filters::Filters;
pub use self::manager::Manager;
pub use self::store::{Change, Store, Writer};
pub use self::watch::{Link, RECONNECTS_WITHIN};

#[derive(Clone)]
pub struct MemoryCluster {
    store: Arc<Mutex<Store>>,
    troubles: Arc<Mutex<Troubles>>,
    clock: Clock,
}

impl MemoryCluster {
    pub fn new(clock: Clock) -> Self {
        Self { store: Arc::new(Mutex::new(Store::new(clock))), troubles: Arc::default(), clock }
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        crate::lock(&self.store)
    }

    pub fn troubles(&self) -> MutexGuard<'_, Troubles> {
        crate::lock(&self.troubles)
    }
}

/// The API server's faults. Only the controller's calls and watches meet them.
#[derive(Default)]
pub struct Troubles {
    /// The share of calls that fail, and until when.
    pub flaky: (f64, Timestamp),
    /// The share of the pages of lists that are throttled, and until when.
    pub throttled: (f64, Timestamp),
    /// By kind, until when its watches show no change.
    pub stale_until: BTreeMap<Kind, Timestamp>,
}

impl Troubles {
    pub fn failing_share(&self, now: Timestamp) -> f64 {
        if now < self.flaky.1 { self.flaky.0 } else { 0.0 }
    }

    pub fn throttled_share(&self, now: Timestamp) -> f64 {
        if now < self.throttled.1 { self.throttled.0 } else { 0.0 }
    }
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

fn owner_uids(object: &Value) -> impl Iterator<Item = &str> {
    items(&object["metadata"]["ownerReferences"]).iter().filter_map(|owner| owner["uid"].as_str())
}

pub(crate) fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// The status of the condition `Ready`.
pub(crate) fn readiness(object: &Value) -> Option<&str> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == "Ready")?["status"].as_str()
}

pub(crate) fn is_ready(object: &Value) -> bool {
    readiness(object) == Some("True")
}
