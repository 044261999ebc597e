//! Why pods get no node.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::labels::Symbol;
use crate::model::{NamespacedName, VolumeProblem};
use crate::requirements::Requirements;
use crate::resources::Resource;
use crate::schedule::topology::TopologyConflict;
use crate::taints::Taint;

/// All the reasons why a pod gets no node. It is cheap to clone, as every pod of a class gets the same.
#[derive(Clone, Debug)]
pub struct Refusal {
    shared: Arc<Shared>,
    /// It holds until the pools, their offerings, the daemons or the volumes change, whatever else happens.
    pub is_lasting: bool,
}

#[derive(Debug)]
struct Shared {
    reasons: Vec<RefusalReason>,
    text: OnceLock<Arc<str>>,
}

impl Refusal {
    pub fn new(reasons: Vec<RefusalReason>, is_lasting: bool) -> Self {
        Self { shared: Arc::new(Shared { reasons, text: OnceLock::new() }), is_lasting }
    }

    pub fn lasting(reason: RefusalReason) -> Self {
        Self::new(vec![reason], true)
    }

    pub fn for_now(reason: RefusalReason) -> Self {
        Self::new(vec![reason], false)
    }

    pub fn reasons(&self) -> &[RefusalReason] {
        &self.shared.reasons
    }

    /// The reasons in one sentence. It is made when it is first asked for, and all clones share it.
    pub fn text(&self) -> &Arc<str> {
        self.shared.text.get_or_init(|| {
            let parts: Vec<_> = self.reasons().iter().map(|reason| shortened(reason.to_string())).collect();
            parts.join("; ").into()
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

/// One reason why a pod gets no node, or none from some pool. In its text, "it" is the pod.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RefusalReason {
    // The pod itself, whichever the pool.
    /// With the [obstacle](crate::model::PodClass::obstacle) of its class.
    #[error("{0}")]
    Obstacle(String),
    #[error("it needs the resource {0}, which no instance type is known to have")]
    UnknownResource(Symbol),
    #[error("{0}")]
    Volume(VolumeProblem),
    #[error("its PersistentVolumeClaim {claim} is ReadWriteOncePod, and pod {user} has it")]
    VolumeInUse { claim: Symbol, user: NamespacedName },
    #[error("has more volumes of one driver than a node can attach")]
    TooManyVolumes,
    #[error("its required node affinity has no term that can match")]
    NoAffinityTerm,
    #[error("its selectors and volumes contradict each other on {}", keys_of(.0))]
    Contradiction(Requirements),
    #[error("{0}")]
    Topology(TopologyConflict),

    // The pool itself, whichever the pod.
    #[error("there is no NodePool")]
    NoPools,
    #[error("pool {pool} is not Ready: {why}")]
    PoolNotReady { pool: Symbol, why: String },
    #[error("pool {pool} has no status; is the controller running?")]
    PoolHasNoStatus { pool: Symbol },
    #[error("EC2NodeClass {class} is not Ready")]
    ClassNotReady { class: Symbol },
    #[error("pool {pool} is static, and launches no node for a pod")]
    StaticPool { pool: Symbol },
    #[error("pool {pool} did not bid in time")]
    LateBid { pool: Symbol },

    /// The pool takes no part, as in a search for moves that has no bid of it.
    #[error("pool {pool} cannot serve it")]
    NoBid { pool: Symbol },
    #[error("pool {pool} can launch nothing, as no offering meets its requirement {unmet}")]
    PoolRequirement { pool: Symbol, unmet: Requirements },
    #[error("the node class of pool {pool} has no offerings")]
    NoOfferings { pool: Symbol },
    /// Why a pool's actor could not bid or pack, in its own words.
    #[error("{0}")]
    Reported(String),

    // No node of the pool would hold the pod.
    #[error("does not tolerate the taint {taint} of pool {pool}")]
    Taint { pool: Symbol, taint: Taint },
    #[error("needs {unmet}, which pool {pool} cannot launch")]
    PodRequirement { pool: Symbol, unmet: Requirements },
    #[error("its host ports or anti-affinity clash with DaemonSet {daemon}, which runs on the nodes of pool {pool}")]
    DaemonClash { pool: Symbol, daemon: NamespacedName },
    #[error("has affinity to DaemonSet {daemon}, which does not run on the nodes of pool {pool}")]
    DaemonAbsent { pool: Symbol, daemon: NamespacedName },
    #[error("the daemons alone do not fit on any type in pool {pool} that it accepts")]
    DaemonsTooLarge { pool: Symbol },
    #[error("needs {need}; the largest type in pool {pool} has {most} after its daemons")]
    TooLarge { pool: Symbol, need: Amount, most: Amount },
    #[error("needs {}, which no one type in pool {pool} has after its daemons", all_of(.needs))]
    NoTypeHasAll { pool: Symbol, needs: Vec<Amount> },
    #[error("pool {pool} has minValues {wanted} for {key}, and only {found} would hold it")]
    MinValues { pool: Symbol, key: Symbol, wanted: usize, found: usize },

    // Such a node cannot be launched now.
    /// With the reason of an [`Exclusion`](crate::offerings::Exclusion).
    #[error("all that pool {pool} could launch for it is unavailable: {cause}")]
    Unavailable { pool: Symbol, cause: String },
    #[error("all that pool {pool} could launch for it is unavailable: its capacity reservations are used up")]
    OnlyFullReservations { pool: Symbol },
    #[error("{limits} leave {left}, and a {instance_type} has {size}")]
    ResourceLimit { limits: Limits, left: Amount, instance_type: Symbol, size: Amount },
    #[error("{0} allow no more nodes")]
    NodeLimit(Limits),
    #[error("too few of the offerings that pool {pool} can launch now would hold it for its minValues")]
    MinValuesUnavailable { pool: Symbol },

    // The pool won the pod, and ran out while packing.
    #[error("{0} are reached")]
    LimitsReached(Limits),
    #[error("the capacity reservations of pool {pool} are used up")]
    ReservationsUsedUp { pool: Symbol },
    #[error("pool {pool} launches one node at a time until a trial succeeds")]
    OnTrial { pool: Symbol },
}

/// Whose limits stand in the way.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limits {
    #[error("the limits of pool {0}")]
    Pool(Symbol),
    #[error("the cluster's limits")]
    Cluster,
}

/// So much of a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", Resource::describe(self.0, self.1))]
pub struct Amount(pub Resource, pub i64);

fn all_of(amounts: &[Amount]) -> String {
    Vec::from_iter(amounts.iter().map(Amount::to_string)).join(" and ")
}

fn keys_of(requirements: &Requirements) -> String {
    Vec::from_iter(requirements.iter().map(|(key, _)| key.as_str())).join(", ")
}

/// A reason quotes the pod, whose names may be of any length. Its end says what is wrong with them.
fn shortened(reason: String) -> String {
    const KEPT_AT_EACH_END: usize = 1000;
    if reason.len() <= 2 * KEPT_AT_EACH_END {
        return reason;
    }
    let head = reason.floor_char_boundary(KEPT_AT_EACH_END);
    let tail = reason.ceil_char_boundary(reason.len() - KEPT_AT_EACH_END);
    format!("{}…{}", &reason[..head], &reason[tail..])
}
