//! The user data that makes an instance join the cluster, in the form of its AMI family.

mod bottlerocket;
mod flags;
mod linux;
mod mime;
mod node_config;
#[cfg(test)]
mod tests;
mod windows;

use fleetwright_engine::api::{AmiFamily, Kubelet, NodeClass, NodeClassSpec};
use fleetwright_engine::error::FieldError;
use fleetwright_engine::labels::Labels;
use fleetwright_engine::taints::Taint;

pub use self::bottlerocket::ignored_settings;
use crate::ports::cloud::EksCluster;

const MAX_BYTES: usize = 16_384;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UserDataError {
    #[error("it comes to {0} bytes with what is added to it, and EC2 takes {MAX_BYTES}")]
    TooLong(usize),
    #[error("{0}")]
    Malformed(String),
    #[error("{0:?} cannot be passed to a kubelet")]
    Unsafe(String),
    #[error("AL2023 needs the cluster's service range, which EKS has not given")]
    NoServiceRange,
}

pub(crate) struct Bootstrap<'a> {
    pub class: &'a NodeClass,
    pub cluster_name: &'a str,
    pub cluster: &'a EksCluster,
    /// The address of the Service kube-dns.
    pub dns: Option<String>,
    pub labels: &'a Labels,
    pub taints: &'a [Taint],
    pub max_pods: i64,
}

/// A kubelet refuses to start if it is told to give itself most labels of Kubernetes' own domains.
/// They reach the node at registration instead.
fn kubelet_may_set(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under =
        |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    !is_under("kubernetes.io") && !is_under("k8s.io")
}

impl Bootstrap<'_> {
    pub fn render(&self) -> Result<String, UserDataError> {
        let text = match self.spec().family() {
            AmiFamily::AL2023 => linux::with_node_config(self)?,
            AmiFamily::AL2 => linux::with_script(self)?,
            AmiFamily::Bottlerocket => bottlerocket::render(self)?,
            AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => windows::render(self)?,
            AmiFamily::Custom => self.own_text().to_owned(),
        };
        if text.len() > MAX_BYTES { Err(UserDataError::TooLong(text.len())) } else { Ok(text) }
    }

    fn spec(&self) -> &NodeClassSpec {
        &self.class.spec
    }

    fn own_text(&self) -> &str {
        self.spec().user_data.as_deref().unwrap_or_default()
    }

    /// The class's settings, with what every node is told.
    fn kubelet(&self) -> Kubelet {
        let own = self.spec().kubelet.clone().unwrap_or_default();
        let max_pods = own.max_pods.or_else(|| self.max_pods.try_into().ok());
        let cluster_dns =
            own.cluster_dns.clone().filter(|own| !own.is_empty()).or_else(|| Some(vec![self.dns.clone()?]));
        Kubelet { max_pods, cluster_dns, ..own }
    }

    fn dns(&self) -> Option<String> {
        self.kubelet().cluster_dns?.into_iter().next()
    }

    fn node_labels(&self) -> impl Iterator<Item = (String, String)> {
        self.labels.to_map().into_iter().filter(|(key, _)| kubelet_may_set(key))
    }
}

/// Refuses a class whose user data could serve no cluster.
pub fn check(class: &NodeClass) -> Result<(), FieldError> {
    let cluster = &EksCluster { service_cidr: "0.0.0.0/0".to_owned(), ..EksCluster::default() };
    let bare =
        Bootstrap { class, cluster_name: "", cluster, dns: None, labels: &Labels::default(), taints: &[], max_pods: 0 };
    bare.render().map(drop).map_err(|error| FieldError::new("spec.userData", error))
}
