//! Fleetwright's actors, and the ports through which they reach Kubernetes and AWS.
//!
//! [`Controller::start`] runs them on the current actix system. Time is tokio's and randomness is seeded,
//! so under paused time a run repeats exactly.

mod aws;
mod buffers;
mod claim;
mod controller;
mod daemons;
mod disruption;
mod env;
mod events;
mod garbage;
mod index;
mod instances;
mod interruptions;
mod kube;
mod launch;
pub mod market;
mod node_class;
mod offerings;
mod overlays;
mod pool;
pub mod ports;
mod provisioner;
mod registry;
pub mod runtime;
pub mod settings;
mod tagger;
pub mod user_data;
mod zonal_shift;

pub use aws::{Aws, Call};
pub use controller::Controller;
pub use env::{ClusterIdentity, Wiring};
