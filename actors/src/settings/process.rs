//! The sections that belong to no one actor.

use std::collections::BTreeMap;
use std::time::Duration;

use super::forms::*;
use super::{LogLevel, minutes, seconds};
use crate::ports::buckets::{Bucket, Call};

section!(CallSettings {
    /// The deadline of one call to the API server.
    kubernetes_timeout: Duration as period = seconds(15);
    /// How many are under way at once. Each holds a connection.
    kubernetes_in_flight: usize as count = 128;
    /// The deadline of one call to AWS.
    aws_timeout: Duration as period = seconds(20);
    /// How often a call that is safe to repeat is tried.
    aws_attempts: usize as count = 4;
    /// The part of each bucket of requests that is taken. The rest is left to the account's other callers.
    aws_share: f64 as portion = 0.8;
    /// Token buckets that AWS has raised for the account, such as `{CreateFleet: {size: 100, refill: 20}}`. `Launches`
    /// and `Terminations` count instances.
    aws_buckets: BTreeMap<Call, Bucket> as buckets = BTreeMap::new();
});

section!(Features {
    /// Launch into capacity reservations.
    reserved_capacity: bool as plain = true;
    /// Serve pools with `replicas`.
    static_capacity: bool as plain = false;
    /// Replace spot nodes with other spot nodes, to save money or to spread them over types.
    spot_to_spot_consolidation: bool as plain = true;
    /// Serve NodeOverlays.
    node_overlay: bool as plain = false;
    /// Serve CapacityBuffers.
    capacity_buffer: bool as plain = false;
});

section!(LogSettings {
    /// `debug`, `info`, `warn` or `error`.
    level: LogLevel as plain = LogLevel::Info;
});

section!(MetricsSettings {
    /// Serve `karpenter_pods_state`, which has a series for each pod. It shows their names to whoever can reach the port.
    per_pod: bool as plain = false;
    /// Serve the series for each node.
    per_node: bool as plain = true;
    /// Serve the series for each instance type and offering.
    per_offering: bool as plain = true;
});

section!(ProbeSettings {
    /// `/healthz` fails when a core actor has not answered for this long.
    actor_stalls_after: Duration as period = minutes(1);
    /// It fails when a watch has had no answer for this long. At least twice `index.watchTimeout`.
    watch_stalls_after: Duration as period = minutes(5);
    /// It fails when one solve or search has run this long.
    computation_stalls_after: Duration as period = minutes(10);
});
