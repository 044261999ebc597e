//! The user data that makes an AL2023 instance join the cluster.

use fleetwright_engine::labels::Labels;
use fleetwright_engine::taints::Taint;
use serde_json::json;

use crate::ports::cloud::EksCluster;

pub const MAX_BYTES: usize = 16_384;

pub struct Bootstrap<'a> {
    pub cluster_name: &'a str,
    pub cluster: &'a EksCluster,
    pub labels: &'a Labels,
    pub taints: &'a [Taint],
    pub max_pods: i64,
}

/// A kubelet refuses to start if it is told to give itself most labels of Kubernetes' own domains.
/// Those reach the node at registration instead.
fn kubelet_may_set(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under =
        |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    !(is_under("kubernetes.io") || is_under("k8s.io"))
        || is_under("node.kubernetes.io")
        || is_under("kubelet.kubernetes.io")
}

impl Bootstrap<'_> {
    /// A MIME archive with one NodeConfig for nodeadm.
    ///
    /// The NodeConfig is JSON on one line, which is YAML too, so no label or taint can end the part or change its structure.
    pub fn render(&self) -> String {
        let labels: Vec<_> = self
            .labels
            .iter()
            .filter(|(key, _)| kubelet_may_set(key))
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let config = json!({
            "apiVersion": "node.eks.aws/v1alpha1",
            "kind": "NodeConfig",
            "spec": {
                "cluster": {
                    "name": self.cluster_name,
                    "apiServerEndpoint": self.cluster.endpoint,
                    "certificateAuthority": self.cluster.certificate_authority,
                    "cidr": self.cluster.service_cidr,
                },
                "kubelet": {
                    "config": {
                        "maxPods": self.max_pods,
                        "registerWithTaints": self.taints.iter().map(Taint::to_core).collect::<Vec<_>>(),
                    },
                    "flags": [format!("--node-labels={}", labels.join(","))],
                },
            },
        });
        format!(
            "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n\
             --//\nContent-Type: application/node.eks.aws\n\n{config}\n\n--//--\n"
        )
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn labels_that_would_stop_the_kubelet_are_left_out() {
        for (key, allowed) in [
            ("team", true),
            ("mykubernetes.io/x", true),
            ("node.kubernetes.io/pool", true),
            ("node-role.kubernetes.io/worker", false),
            ("node-restriction.kubernetes.io/x", false),
            ("topology.k8s.io/x", false),
        ] {
            assert_eq!(super::kubelet_may_set(key), allowed, "{key}");
        }
    }
}
