//! Which cluster this is: to the nodes that join it, and in the tags of what is made for it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use fleetwright_engine::api::{NodeClass, Tags};
use fleetwright_engine::names;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Service;

use crate::clients::Kube;
use crate::clients::aws::Aws;
use crate::ports::Clock;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudResult, EksCluster};
use crate::ports::cluster::{ClusterError, ClusterResult, Key, Kind};
use crate::runtime::lock;
use crate::settings::LiveSettings;

/// How long EKS's description of the cluster is kept. Its version picks the AMIs.
const EKS_CACHED_FOR: Duration = Duration::from_mins(5);
/// For how long the last description serves after EKS has given no answer.
const EKS_RETRY: Duration = Duration::from_secs(15);

/// The cluster that nodes join. What is not given is asked of EKS.
#[derive(Clone, Debug, Default)]
pub struct ClusterIdentity {
    pub name: String,
    pub endpoint: Option<String>,
    pub ca_bundle: Option<String>,
    pub interruption_queue: Option<String>,
    /// What serves if EKS refuses to tell, as of a cluster that is not its own.
    pub fallback: Option<EksCluster>,
    pub api_server: ApiServerIdentity,
}

/// The API server that the controller talks to.
#[derive(Clone, Debug, Default)]
pub struct ApiServerIdentity {
    pub url: String,
    /// The certificates that it is trusted by, in DER.
    pub authorities: Vec<Vec<u8>>,
}

/// Whether that is the API server of the EKS cluster whose name is on the instances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Match {
    #[default]
    Unknown,
    Same,
    Other,
}

impl ApiServerIdentity {
    fn compare(&self, cluster: &EksCluster) -> Match {
        let bundle = BASE64_STANDARD.decode(&cluster.certificate_authority).unwrap_or_default();
        let theirs = pem::parse_many(bundle).unwrap_or_default();
        if self.url.trim_end_matches('/').eq_ignore_ascii_case(&cluster.endpoint)
            || theirs.iter().any(|their| self.authorities.iter().any(|own| own == their.contents()))
        {
            Match::Same
        } else if self.authorities.is_empty() {
            Match::Unknown
        } else {
            Match::Other
        }
    }
}

/// What is known of the cluster, with a cache of EKS's description.
#[derive(Clone)]
pub(crate) struct ClusterInfo {
    identity: Arc<ClusterIdentity>,
    kube: Kube,
    aws: Aws,
    clock: Clock,
    settings: LiveSettings,
    cache: Arc<Mutex<Cache>>,
}

#[derive(Default)]
struct Cache {
    /// What EKS last said, and until when that serves.
    eks: Option<(Timestamp, Arc<EksCluster>)>,
    api_server: Match,
    /// The address of the Service kube-dns.
    dns: Option<String>,
}

impl ClusterInfo {
    pub fn new(identity: ClusterIdentity, kube: Kube, aws: Aws, clock: Clock, settings: LiveSettings) -> Self {
        Self { identity: Arc::new(identity), kube, aws, clock, settings, cache: Arc::default() }
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    pub fn interruption_queue(&self) -> Option<&str> {
        self.identity.interruption_queue.as_deref()
    }

    pub fn api_server_match(&self) -> Match {
        lock(&self.cache).api_server
    }

    /// Whether the kubeconfig is for one cluster and the name for another, whose instances would all look abandoned.
    pub fn is_misdirected(&self) -> bool {
        self.api_server_match() == Match::Other
    }

    async fn ask_eks(&self) -> CloudResult<EksCluster> {
        let ClusterIdentity { name, api_server, .. } = &*self.identity;
        let found = self.aws.call(Call::Eks, |cloud| cloud.describe_cluster(name)).await?;
        let present = api_server.compare(&found);
        let earlier = std::mem::replace(&mut lock(&self.cache).api_server, present);
        if present == Match::Other && earlier != Match::Other {
            tracing::error!(
                cluster = name,
                api_server = api_server.url,
                "the API server is not that of this EKS cluster, so nothing is launched or ended; check the kubeconfig and the cluster's name"
            );
        }
        Ok(found)
    }

    /// How nodes reach the cluster. The last answer serves while EKS gives none.
    pub async fn eks(&self) -> CloudResult<Arc<EksCluster>> {
        let cached = lock(&self.cache).eks.clone();
        if let Some((_, cluster)) = cached.as_ref().filter(|(until, _)| self.clock.now() < *until) {
            return Ok(cluster.clone());
        }
        let calls = &self.settings.get().calls;
        let asked = self.ask_eks();
        let (found, lasts) = match cached.map(|(_, old)| EksCluster::clone(&old)).or(self.identity.fallback.clone()) {
            None => (asked.await?, EKS_CACHED_FOR),
            Some(fallback) => match tokio::time::timeout(calls.aws_timeout, asked).await {
                Ok(Ok(found)) => (found, EKS_CACHED_FOR),
                Ok(Err(error)) if error.is_lasting() => (fallback, EKS_CACHED_FOR),
                _ => (fallback, EKS_RETRY),
            },
        };
        let cluster = Arc::new(EksCluster {
            endpoint: self.identity.endpoint.clone().unwrap_or(found.endpoint),
            certificate_authority: self.identity.ca_bundle.clone().unwrap_or(found.certificate_authority),
            ..found
        });
        lock(&self.cache).eks = Some((self.clock.after(lasts), cluster.clone()));
        Ok(cluster)
    }

    /// The last answer of [`Self::eks`], however old, so that a launch does not wait for EKS.
    pub fn known_eks(&self) -> Option<Arc<EksCluster>> {
        lock(&self.cache).eks.clone().map(|(_, cluster)| cluster)
    }

    /// Looks up the address of the cluster's DNS. Without it, an image guesses the address from its own network.
    pub async fn find_dns(&self) -> ClusterResult<()> {
        let key = Key::namespaced(Kind::Service, "kube-system", "kube-dns");
        let address = match self.kube.get::<Service>(&key).await {
            Ok(service) => service.spec.and_then(|spec| spec.cluster_ip),
            Err(ClusterError::NotFound | ClusterError::Refused { code: 403, .. }) => None,
            Err(error) => return Err(error),
        };
        lock(&self.cache).dns = address.filter(|text| text.parse::<std::net::IpAddr>().is_ok());
        Ok(())
    }

    /// What [`Self::find_dns`] last found.
    pub fn dns(&self) -> Option<String> {
        lock(&self.cache).dns.clone()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_server_is_known_by_its_authority_or_its_address() {
        let bundle = pem::encode_many(&[b"old", b"new"].map(|der| pem::Pem::new("CERTIFICATE", *der)));
        let (endpoint, certificate_authority) = ("https://AB.eks.invalid".to_owned(), BASE64_STANDARD.encode(bundle));
        let cluster = EksCluster { endpoint, certificate_authority, ..EksCluster::default() };
        for (url, authority, expected) in [
            ("https://10.96.0.1/", Some(b"new"), Match::Same),
            ("https://ab.eks.invalid/", None, Match::Same),
            ("https://10.96.0.1/", Some(b"odd"), Match::Other),
            ("http://127.0.0.1:8001/", None, Match::Unknown),
        ] {
            let own = ApiServerIdentity { url: url.to_owned(), authorities: Vec::from_iter(authority.map(Vec::from)) };
            assert_eq!(own.compare(&cluster), expected, "{url}");
        }
    }
}
