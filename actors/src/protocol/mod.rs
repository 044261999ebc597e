//! What actors say to each other: messages, published values, and annotations that carry these between replicas.
//!
//! State is a published value, of which the latest wins. A request is a message, with a reply if it must not be lost.

pub mod bulletin;
pub(crate) mod changes;
pub(crate) mod cluster_view;
pub mod digest;
pub(crate) mod disruption;
pub(crate) mod hold;
pub(crate) mod instances;
pub(crate) mod launch_record;
pub(crate) mod leadership;
pub(crate) mod ledger;
pub(crate) mod node_class;
pub(crate) mod offerings;
pub(crate) mod ownership;
pub(crate) mod planning;
pub(crate) mod pool;
pub mod provisioner;
pub(crate) mod readiness;
pub(crate) mod reports;
pub(crate) mod retirement;
pub(crate) mod settings_view;
pub mod shard;
