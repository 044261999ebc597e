//! Follows the Kubernetes cluster, and writes Events to it.

pub(crate) mod daemons;
pub mod index;
pub(crate) mod recorder;
