//! The flags that say how this process shares the cluster with others.

use clap::builder::BoolishValueParser;
use fleetwright_actors::controller::Election;

/// Where Karpenter's manual puts it.
const NAMESPACE_OUTSIDE_A_POD: &str = "kube-system";

#[derive(clap::Args)]
#[group(id = "election")]
pub struct Args {
    /// The name of the leader Lease. It must be Karpenter's, so that the two never act at once
    #[arg(long, env = "LEADER_ELECTION_NAME", default_value = Election::LEASE, value_parser = name)]
    leader_election_name: String,
    /// The namespace of the Leases, which must be that of Karpenter's [default: the pod's, or else kube-system]
    #[arg(long, env = "LEADER_ELECTION_NAMESPACE", value_parser = name)]
    leader_election_namespace: Option<String>,
    /// Take no Lease, and act at once. No other replica, and no Karpenter, may then run
    #[arg(long, env = "DISABLE_LEADER_ELECTION", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    disable_leader_election: Option<bool>,
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-.".contains(letter);
    let has_bad_end = text.starts_with(['-', '.']) || text.ends_with(['-', '.']);
    if text.len() > 253 || !text.chars().all(is_allowed) || has_bad_end {
        return Err("it is not a name that a Kubernetes object can have");
    }
    Ok(text.to_owned())
}

impl Args {
    /// `own_namespace` is that of the Kubernetes client.
    pub fn election(self, own_namespace: &str) -> Option<Election> {
        let variable = |name| std::env::var(name).ok();
        let is_in_pod = variable("KUBERNETES_SERVICE_HOST").is_some() && variable("KUBECONFIG").is_none();
        let usual = if is_in_pod { own_namespace } else { NAMESPACE_OUTSIDE_A_POD };
        let host = super::given(variable("HOSTNAME")).unwrap_or_else(|| format!("pid-{}", std::process::id()));
        (self.disable_leader_election != Some(true)).then(|| Election {
            namespace: super::given(self.leader_election_namespace).unwrap_or_else(|| usual.to_owned()),
            lease: super::given(Some(self.leader_election_name)).unwrap_or_else(|| Election::LEASE.to_owned()),
            host,
        })
    }
}
