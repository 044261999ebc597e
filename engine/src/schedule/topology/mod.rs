//! Topology spread, pod affinity and anti-affinity, host ports and volume limits, all reduced to counts.
//!
//! A rule counts the pods of a [group](groups). One whose key is wider than a host is judged by the [counts] in each
//! domain, and one that holds within a host by that host's [counters](host_counters).

mod conflict;
mod counts;
mod groups;
mod host_counters;
mod host_profile;

pub use conflict::{SkewCause, TopologyConflict};
pub(super) use counts::{TopologyCounts, TopologyFilter, TopologyViolation};
pub(super) use groups::{Check, Purpose, Reach, TopologyGroup, TopologyGroups, TopologyMembership};
pub(super) use host_counters::HostCounters;
pub(super) use host_profile::{GAINED, HostProfile, ready_labels};
