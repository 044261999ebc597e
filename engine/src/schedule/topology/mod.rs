//! Topology spread, pod affinity and anti-affinity, host ports and volume limits, all reduced to counts.
//!
//! A rule counts the pods of a [group](groups). One whose key is wider than a host is judged by the [counts] in each
//! domain, and one that holds within a host by that host's [counters](host_counters).

pub(super) mod conflict;
pub(super) mod counts;
pub(super) mod groups;
pub(super) mod host_counters;
pub(super) mod host_profile;
