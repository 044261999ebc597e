//! What the index publishes, how far a replica can act on it, and what the index can be asked.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{DaemonTemplate, NamespacedName, Snapshot};
use fleetwright_engine::resources::Resources;
use jiff::Timestamp;

use crate::clients::cluster_info::ClusterInfo;
use crate::ports::Cluster;
use crate::ports::cluster::Kind;
use crate::runtime::{Reply, Subscriber};
use crate::settings::{LiveSettings, Settings};

pub enum IndexMessage {
    /// Trust nothing that the watches have shown, and list again. The reply comes once the view counts as unsynced.
    Relist(Reply<()>),
    /// What admission has made of the requests in a DaemonSet's template.
    DaemonSize { daemon: NamespacedName, template: Arc<DaemonTemplate>, requests: Resources },
}

/// How far the snapshot can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SyncState {
    /// Since when some watch has yet to list. Until they all have, an object's absence means nothing.
    pub unsynced_since: Option<Timestamp>,
    /// Some kind is being listed, so changes to it may be missing.
    pub is_listing: bool,
    /// The snapshot has every change to a claim up to this resource version.
    pub latest_claim_version: Option<u128>,
}

#[derive(Clone)]
pub struct ClusterView {
    snapshot: Subscriber<Snapshot>,
    sync: Subscriber<SyncState>,
    /// Only to ask which watches are broken.
    cluster: Arc<dyn Cluster>,
}

impl ClusterView {
    pub fn new(snapshot: Subscriber<Snapshot>, sync: Subscriber<SyncState>, cluster: Arc<dyn Cluster>) -> Self {
        Self { snapshot, sync, cluster }
    }

    pub fn snapshot(&self) -> Snapshot {
        self.snapshot.get()
    }

    pub fn read<R>(&self, read: impl FnOnce(&Snapshot) -> R) -> R {
        self.snapshot.read(read)
    }

    pub fn class(&self, name: &str) -> Option<Arc<NodeClass>> {
        self.read(|view| view.classes.get(&Symbol::from(name)).cloned())
    }

    pub fn sync_state(&self) -> SyncState {
        self.sync.get()
    }

    pub fn is_synced(&self) -> bool {
        self.sync_state().unsynced_since.is_none()
    }

    /// Whether it is known to be behind the cluster. No node is retired on such a view.
    pub fn is_stale(&self) -> bool {
        !self.is_synced() || self.sync_state().is_listing || !self.cluster.broken_watches().is_empty()
    }

    /// Whether it may be missing which pods wait, what was bought or what the limits are. Other kinds hold up no purchase.
    pub fn is_too_stale_to_buy(&self) -> bool {
        let broken = self.cluster.broken_watches();
        [Kind::Pod, Kind::NodeClaim, Kind::NodePool].iter().any(|kind| broken.contains(kind))
    }
}

/// The settings of each pool whose annotation overrides some.
pub type SettingsByPool = BTreeMap<Symbol, Arc<Settings>>;

#[derive(Clone)]
pub struct SettingsView {
    pub common: LiveSettings,
    pub by_pool: Subscriber<SettingsByPool>,
}

impl SettingsView {
    pub fn get(&self) -> Arc<Settings> {
        self.common.get()
    }

    pub fn of_pool(&self, pool: Option<&Symbol>) -> Arc<Settings> {
        self.by_pool.read(|by_pool| by_pool.get(pool?).cloned()).unwrap_or_else(|| self.get())
    }
}

/// Whether a replica knows enough to act.
#[derive(Clone)]
pub struct ReplicaReadiness {
    pub view: ClusterView,
    pub market: Subscriber<Option<Arc<Market>>>,
    pub cluster_info: ClusterInfo,
}

impl ReplicaReadiness {
    /// Whether it has seen the whole cluster and the region's instance types, and the cluster is the right one.
    pub fn is_ready(&self) -> bool {
        self.view.is_synced() && self.market.read(Option::is_some) && !self.cluster_info.is_misdirected()
    }
}
