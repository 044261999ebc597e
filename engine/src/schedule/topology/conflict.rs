//! Why a pod's topology rules allow it no new node.

use crate::labels::Symbol;

/// Each `key` is the rule's topology key. In the text, "it" is the pod.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopologyConflict {
    #[error(
        "its spread over {key}, with maxSkew {max_skew}, allows no more pods in any domain that can be launched{}",
        after_colon(.cause.as_ref())
    )]
    Skewed { key: Symbol, max_skew: u32, cause: Option<SkewCause> },
    #[error("every {key} that can be launched has a pod that its anti-affinity forbids")]
    Avoids { key: Symbol },
    #[error("every {key} that can be launched has a pod whose anti-affinity forbids it")]
    IsAvoided { key: Symbol },
    #[error("it cannot run in the zone of the other pods of PersistentVolumeClaim {claim}")]
    SharedVolume { claim: Symbol },
    #[error("no node with a pod that its affinity asks for has room for it, and a new node would have no such pod")]
    NoRoomBesidePartner,
    #[error("no {key} with room for it has a pod that its affinity asks for")]
    NoPartner { key: Symbol },
    #[error("no node that can be launched has its topology key {key}")]
    LacksKey { key: Symbol },
}

/// What keeps low the count that a spread's skew is measured from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SkewCause {
    #[error("it has minDomains {min_domains}, and there are {domains}")]
    TooFewDomains { min_domains: usize, domains: usize },
    #[error("{domain} has the fewest pods, {count}")]
    Emptiest { domain: Symbol, count: u32 },
}

fn after_colon(cause: Option<&SkewCause>) -> String {
    cause.map(|cause| format!(": {cause}")).unwrap_or_default()
}
