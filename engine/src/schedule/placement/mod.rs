//! Places pods on *hosts*: the nodes that exist, and the claims whose nodes are on their way. Nothing here buys a node.

pub(super) mod batch;
pub(super) mod cluster_state;
pub(super) mod domain_assignment;
pub(super) mod host_index;
pub(super) mod host_loader;
pub(super) mod host_spreads;
mod kube_scheduler;
pub(super) mod partners;
pub(super) mod pending_class;
