//! What actors say to each other: messages, published values, and annotations that carry these between replicas.
//!
//! State is a published value, of which the latest wins. A request is a message, with a reply if it must not be lost.

pub mod bulletin;
mod changes;
mod cluster_view;
pub mod digest;
pub(crate) mod hold;
mod instances;
pub(crate) mod interruption_record;
pub(crate) mod launch_record;
mod leadership;
mod ledger;
mod node_class;
mod offerings;
mod ownership;
mod planning;
mod pool;
pub mod provisioner;
mod reports;
mod retirement;
pub mod shard;
mod terms;

pub(crate) use changes::{Change, Changes};
pub(crate) use cluster_view::{ClusterView, IndexMessage, ReplicaReadiness, SettingsByPool, SettingsView, SyncState};
pub(crate) use instances::{InstancesClient, InstancesMessage, WRONG_CLUSTER};
pub(crate) use leadership::{DisruptionStatus, Leadership, PlannedView, Term, VirtualPods};
pub(crate) use ledger::{Allowance, Ledger, LedgerView, PoolLedger};
pub(crate) use node_class::{Capacity, ClassDetails, ClassDetailsView, PROFILE_UNKNOWN, Readiness, readiness};
pub(crate) use offerings::{
    ClassOfferings, OfferingsByPool, OfferingsView, Revision, ShiftedZones, Shortage, SpotFallbacks,
};
pub(crate) use ownership::{Ownership, Peer};
pub(crate) use planning::Planning;
pub(crate) use pool::{Accepted, NoBid, PoolMessage, Pools, Unready};
pub(crate) use reports::{LaunchFailure, Report, Reporter};
pub(crate) use retirement::{Order, Retirements, has_own_order};
pub use terms::Terms;
