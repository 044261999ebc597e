//! Stand-ins for AWS, kubelets and a cluster, and two ways to run the controller against them.
//!
//! The [`sandbox`] has a real control plane and runs in real time. A [`scenario`] runs in memory, in virtual time.

pub mod aws;
pub mod campaign;
#[cfg(feature = "testing")]
pub mod cases;
pub mod cluster;
mod dice;
pub mod faults;
pub mod fragments;
pub mod kubelet;
pub mod promises;
pub mod sandbox;
pub mod scenario;

use fleetwright_actors::runtime::lock;
