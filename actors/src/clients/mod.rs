//! What actors call out through: the ports with deadlines, retries and pacing over them.

pub mod aws;
pub mod cluster_info;
pub(crate) mod compute;
pub(crate) mod events;
pub(crate) mod kube;
pub(crate) mod launch_templates;
pub(crate) mod random;
