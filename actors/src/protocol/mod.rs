//! What actors say to each other: messages, published values, and annotations that carry these between replicas.
//!
//! State is a published value, of which the latest wins. A request is a message, with a reply if it must not be lost.

pub mod bulletin;
mod changes;
mod cluster_view;
pub mod digest;
mod disruption;
pub(crate) mod hold;
mod instances;
pub(crate) mod launch_record;
mod leadership;
mod ledger;
mod node_class;
mod offerings;
mod ownership;
mod planning;
mod pool;
pub mod provisioner;
mod readiness;
mod reports;
mod retirement;
mod settings_view;
pub mod shard;

pub(crate) use changes::{Change, Changes};
pub(crate) use cluster_view::{ClusterView, IndexMessage, SyncState};
pub(crate) use disruption::DisruptionStatus;
pub(crate) use instances::{INSTANCE_NOT_FOUND, InstancesClient, InstancesMessage};
pub(crate) use leadership::{Leadership, PlannedView, Term, VirtualPods};
pub(crate) use ledger::{Allowance, Ledger, LedgerView, PoolLedger};
pub(crate) use node_class::{Capacity, ClassDetails, ClassDetailsView, Readiness, readiness};
pub(crate) use offerings::{
    ClassOfferings, OfferingsByPool, OfferingsView, Revision, ShiftedZones, Shortage, SpotFallbacks,
};
pub(crate) use ownership::{Ownership, Peer};
pub(crate) use planning::Planning;
pub(crate) use pool::{Accepted, NoBid, PoolMessage, Pools, Unready};
pub(crate) use readiness::ReplicaReadiness;
pub(crate) use reports::{LaunchFailure, Report, Reporter};
pub(crate) use retirement::{Order, Retirements, has_own_order};
pub(crate) use settings_view::{SettingsByPool, SettingsView};
