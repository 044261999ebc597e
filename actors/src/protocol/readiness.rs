//! Whether a replica knows enough to act.

use std::sync::Arc;

use fleetwright_engine::catalog::Market;

use crate::clients::cluster_info::ClusterInfo;
use crate::protocol::ClusterView;
use crate::runtime::Subscriber;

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
