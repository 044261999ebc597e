//! Which cluster this is: to the nodes that join it, and in the tags of what is made for it.

use std::sync::Arc;

use fleetwright_engine::api::{NodeClass, Tags};
use fleetwright_engine::names;

use crate::aws::Call;
use crate::env::Env;
use crate::ports::cloud::{CloudError, CloudResult, EksCluster};

/// The cluster that nodes join. What is not given is asked of EKS.
#[derive(Clone, Debug, Default)]
pub struct ClusterIdentity {
    pub name: String,
    pub endpoint: Option<String>,
    pub ca_bundle: Option<String>,
    pub interruption_queue: Option<String>,
    /// What serves if EKS refuses to tell, as of a cluster that is not its own.
    pub fallback: Option<EksCluster>,
}

impl Env {
    /// How nodes reach the cluster. The last answer serves while EKS gives none.
    pub async fn eks(&self) -> CloudResult<Arc<EksCluster>> {
        let cached = self.eks.get();
        if let Some((_, cluster)) = cached.as_ref().filter(|(until, _)| self.now() < *until) {
            return Ok(cluster.clone());
        }
        let calls = &self.settings().calls;
        let asked = self.aws.call(Call::Eks, |cloud| cloud.describe_cluster(&self.identity.name));
        let (found, lasts) = match cached.map(|(_, old)| EksCluster::clone(&old)).or(self.identity.fallback.clone()) {
            None => (asked.await?, calls.eks_cached_for),
            Some(stand_in) => match tokio::time::timeout(calls.aws_timeout, asked).await {
                Ok(Ok(found)) => (found, calls.eks_cached_for),
                Ok(Err(CloudError::Refused { .. })) => (stand_in, calls.eks_cached_for),
                _ => (stand_in, calls.eks_retry),
            },
        };
        let cluster = Arc::new(EksCluster {
            endpoint: self.identity.endpoint.clone().unwrap_or(found.endpoint),
            certificate_authority: self.identity.ca_bundle.clone().unwrap_or(found.certificate_authority),
            ..found
        });
        self.eks.change(|cached| *cached = Some((self.clock.after(lasts), cluster.clone())));
        Ok(cluster)
    }

    /// The last answer of [`Self::eks`], however old, so that a launch does not wait for EKS.
    pub fn known_eks(&self) -> Option<Arc<EksCluster>> {
        self.eks.get().map(|(_, cluster)| cluster)
    }

    /// The class's own tags, and those that Karpenter's IAM policy demands on whatever is created.
    pub fn tags(&self, class: &NodeClass) -> Tags {
        let cluster = &self.identity.name;
        let mut tags = class.spec.tags.clone();
        tags.insert(format!("kubernetes.io/cluster/{cluster}"), "owned".to_owned());
        tags.insert(names::CLUSTER_NAME_TAG.to_owned(), cluster.clone());
        tags.insert(names::NODE_CLASS.to_owned(), class.name().to_owned());
        tags
    }
}
