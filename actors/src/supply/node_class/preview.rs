//! Resolves classes as their actors would, for a command that changes nothing.

use std::sync::Arc;

use fleetwright_engine::api::{AmiStatus, NodeClass, SecurityGroupStatus};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::model::Snapshot;
use fleetwright_engine::offerings::places::{PlacementGroup, Reservation};

use super::{Sample, capacity, selectors};
use crate::clients::aws::Aws;
use crate::clients::cluster_info::{ClusterIdentity, ClusterInfo};
use crate::clients::{Kube, LaunchTemplates, Random};
use crate::ports::cloud::{CloudResult, EksCluster, Subnet};
use crate::ports::{Clock, Cluster};
use crate::settings::LiveSettings;
use crate::user_data::UserDataError;

pub struct Preview(LaunchTemplates);

/// What each of a class's selectors finds.
pub struct Selection {
    pub subnets: CloudResult<Vec<Subnet>>,
    pub security_groups: CloudResult<Vec<SecurityGroupStatus>>,
    pub amis: CloudResult<Vec<AmiStatus>>,
    pub reservations: CloudResult<Vec<Reservation>>,
    pub placement_group: CloudResult<Option<PlacementGroup>>,
}

impl Preview {
    pub fn new(cluster: Arc<dyn Cluster>, aws: Aws, identity: ClusterIdentity, settings: LiveSettings) -> Self {
        let (kube, aws) = (Kube::new(cluster, settings.clone()).read_only(), aws.read_only());
        let cluster_info = ClusterInfo::new(identity, kube, aws.clone(), Clock::System, settings.clone());
        Self(LaunchTemplates { aws, cluster_info, settings, random: Random::new(0) })
    }

    /// How nodes would reach the cluster, and whether that is another than the API server's.
    pub async fn cluster(&self) -> CloudResult<(Arc<EksCluster>, bool)> {
        Ok((self.0.cluster_info.eks().await?, self.0.cluster_info.is_misdirected()))
    }

    pub async fn select(&self, class: &NodeClass) -> Selection {
        let (LaunchTemplates { aws, cluster_info, settings, .. }, now) = (&self.0, Clock::System.now());
        let settings = settings.get();
        let (subnets, security_groups, amis, reservations, placement_group) = futures::join!(
            selectors::subnets(aws, &class.spec),
            selectors::security_groups(aws, &class.spec),
            selectors::amis(aws, cluster_info, class, &settings.node_class, now),
            capacity::reservations(aws, class, &settings, now),
            capacity::placement_group(aws, class),
        );
        Selection { subnets, security_groups, amis, reservations, placement_group }
    }

    /// For a class whose status holds what it selects.
    pub fn sample(
        &self,
        class: &NodeClass,
        cluster: &EksCluster,
        snapshot: &Snapshot,
        market: Option<&Market>,
    ) -> Result<Sample, UserDataError> {
        Sample::of(&self.0, class, cluster, snapshot, market)
    }

    /// The names of the class's launch templates.
    pub async fn templates(&self, class: &NodeClass) -> CloudResult<Vec<String>> {
        self.0.list(class.name()).await
    }
}
