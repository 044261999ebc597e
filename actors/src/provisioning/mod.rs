//! Decides what to buy for the pods that have no node. These actors run on the leader.

pub mod buffers;
pub mod pool;
pub mod provisioner;
pub mod usher;
