//! Fleetwright's actors, and the ports through which they reach Kubernetes and AWS.
//!
//! [`Controller::start`] runs them on the current actix system. Time is tokio's and randomness is seeded,
//! so under paused time a run repeats exactly.

mod aws;
mod buffers;
mod bulletin;
mod claim;
mod controller;
mod daemons;
mod disruption;
mod env;
mod events;
#[cfg(test)]
mod fuzz;
mod garbage;
mod identity;
mod index;
mod instances;
mod interruptions;
mod kube;
mod launch;
pub mod market;
pub mod meters;
mod node_class;
pub mod observer;
mod offerings;
mod overlays;
mod pool;
pub mod ports;
mod provisioner;
mod recovery;
mod registry;
mod replicas;
mod reports;
mod retirement;
pub mod runtime;
pub mod settings;
pub mod shadow;
#[cfg(test)]
mod stored;
mod tagger;
pub mod trace;
pub mod user_data;
mod usher;
mod zonal_shift;

pub use aws::{Aws, Call};
pub use bulletin::Bulletin;
pub use controller::Controller;
pub use env::{Election, Role, Wiring};
pub use identity::{ApiServerIdentity, ClusterIdentity};
pub use index::{Loader, WATCHED};
pub use replicas::{SHARDS, Shard};
