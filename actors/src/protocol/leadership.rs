//! What exists only while this replica leads.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::disruption::Surge;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Cause, NamespacedName, Pod, Snapshot};
use imbl::OrdMap;
use jiff::Timestamp;

use crate::protocol::provisioner::{AuctionNote, ProvisionerMessage};
use crate::protocol::{ClusterView, LedgerView, PoolMessage};
use crate::runtime::{Directory, LeaseGuard, Mailbox, Subscriber};

/// One leadership. It is made when the replica is elected, and dropped when the Lease is lost.
pub struct Term {
    pub lease_guard: LeaseGuard,
    pub since: Timestamp,
    pub ledger: LedgerView,
    pub pools: Directory<PoolMessage>,
    pub provisioner: Mailbox<ProvisionerMessage>,
    pub disruption: Mailbox<Infallible>,
    pub auctions: Subscriber<VecDeque<AuctionNote>>,
    pub disruption_status: Subscriber<DisruptionStatus>,
}

/// What the disruption actor publishes.
#[derive(Default)]
pub struct DisruptionStatus {
    /// By static pool, the replacements that it is to launch.
    pub surges: BTreeMap<Symbol, Surge>,
    /// By pool, why nothing is disrupted in it.
    pub pauses: BTreeMap<Symbol, String>,
    /// For each node that the last survey found could go, what it would go for.
    pub eligible: Vec<Cause>,
}

/// For the actors that run whether this replica leads or not.
#[derive(Clone)]
pub struct Leadership(pub Subscriber<Option<Arc<Term>>>);

impl Leadership {
    pub fn term(&self) -> Option<Arc<Term>> {
        self.0.get().filter(|term| term.lease_guard.holds())
    }

    pub fn is_leading(&self) -> bool {
        self.term().is_some()
    }

    pub fn lease_guard(&self) -> Option<LeaseGuard> {
        Some(self.term()?.lease_guard.clone())
    }

    pub fn since(&self) -> Option<Timestamp> {
        Some(self.term()?.since)
    }

    /// Adds the claims that this replica has planned by now, if it leads. A computation should call the result.
    pub fn with_planned(&self, snapshot: Snapshot) -> impl FnOnce() -> Snapshot + Send + use<> {
        let merged = self.term().map(|term| term.ledger.added_to(snapshot.clone()));
        move || merged.map_or(snapshot, |merge| merge())
    }
}

/// The pods that CapacityBuffers stand for.
pub type VirtualPods = OrdMap<NamespacedName, Arc<Pod>>;

/// The cluster as the leader's actors decide on it.
#[derive(Clone)]
pub struct PlannedView {
    pub view: ClusterView,
    pub ledger: LedgerView,
    pub virtual_pods: Subscriber<VirtualPods>,
}

impl PlannedView {
    /// Captures the present, with the virtual pods, and leaves adding the planned claims to the computation that calls
    /// the result. Only on the actors' thread is a claim sure to be in the ledger or in the index's snapshot.
    pub fn deferred_snapshot(&self) -> impl FnOnce() -> Snapshot + Send + use<> {
        let mut snapshot = self.view.snapshot();
        snapshot.virtual_pods = self.virtual_pods.get();
        self.ledger.added_to(snapshot)
    }
}
