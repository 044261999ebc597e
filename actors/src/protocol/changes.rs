//! What an actor announces when it has published something. The controller decides whom that wakes.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Claim;

use crate::ports::cluster::Kind;
use crate::protocol::shard::Shard;
use crate::runtime::LeaseGuard;

pub enum Change {
    // From the index.
    /// Every watch has listed, or the settings have changed.
    Everything,
    /// Any pod.
    Pod,
    /// A pod has turned Ready.
    PodReady,
    /// Which pods need a node.
    PendingPods,
    /// The pods on this claim's node.
    PodsOf(Arc<Claim>),
    /// A claim or its Node. Of a claim that is gone, this is the last version.
    Claim(Arc<Claim>),
    Pool {
        name: Symbol,
        /// Its spec or its settings have changed, and not only its status.
        is_edited: bool,
    },
    NodeClass(Symbol),
    NodeOverlay,
    CapacityBuffer,
    /// An object of a kind that scheduling or draining rests on, such as a DaemonSet.
    Context(Kind),
    /// What admission makes of a daemon's pods.
    DaemonSize,

    // From the actors that know what can be bought.
    Market,
    OverlaysInForce,
    ShiftedZones,
    /// A class's reservations or its placement group.
    ClassCapacity(Symbol),
    /// A class's offerings, or what is unavailable among them.
    Offerings {
        class: Symbol,
        /// They are of another version of the class than before.
        is_of_new_version: bool,
    },
    /// Offerings have been built anew.
    OfferingsBuilt,

    // From the leader's actors.
    VirtualPods,
    VirtualPodHosts,
    /// A claim that was planned will not be created.
    PlanDropped,
    /// A pool's pause or surge.
    DisruptionStatus,
    ImpairedInstances,

    // From the actor that holds the Leases.
    /// This replica is to lead for as long as the guard holds.
    Elected(LeaseGuard),
    /// The Leases have been read or written.
    Leases {
        gained: BTreeSet<Shard>,
        has_lost_shards: bool,
    },
}

#[derive(Clone)]
pub struct Changes(Rc<dyn Fn(Change)>);

impl Changes {
    pub fn to(route: impl Fn(Change) + 'static) -> Self {
        Self(Rc::new(route))
    }

    pub fn announce(&self, change: Change) {
        self.0(change);
    }
}
