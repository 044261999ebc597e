//! What an API server says of itself and of its caller. Nothing is stored by any of these calls.

use std::time::Duration;

use fleetwright_actors::ports::cluster::{ClusterError, ClusterResult, Kind};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::Api;

use super::{ApiServer, failure};

const TIMEOUT: Duration = Duration::from_secs(10);

async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> ClusterResult<T> {
    let timed_out = |_| ClusterError::Unknown("the call timed out".to_owned());
    tokio::time::timeout(TIMEOUT, call).await.map_err(timed_out)?.map_err(failure)
}

impl ApiServer {
    /// Such as `1.34`.
    pub async fn version(&self) -> ClusterResult<String> {
        let version = in_time(self.client.apiserver_version()).await?;
        Ok(format!("{}.{}", version.major, version.minor.trim_end_matches('+')))
    }

    /// For a kind that is not in the core group.
    pub async fn serves(&self, kind: Kind) -> ClusterResult<bool> {
        match in_time(self.client.list_api_group_resources(&kind.api_version())).await {
            Err(ClusterError::NotFound) => Ok(false),
            list => Ok(list?.resources.iter().any(|own| own.kind == kind.name())),
        }
    }

    pub async fn user(&self) -> ClusterResult<String> {
        let review =
            in_time(Api::all(self.client.clone()).create(&Default::default(), &SelfSubjectReview::default())).await?;
        Ok(review.status.and_then(|status| status.user_info?.username).unwrap_or_default())
    }

    pub async fn allows(&self, attributes: ResourceAttributes) -> ClusterResult<bool> {
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(attributes);
        let review = in_time(Api::all(self.client.clone()).create(&Default::default(), &review)).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
