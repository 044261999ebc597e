//! The sections that belong to no one actor.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::error::FieldError;
use serde_json::Value;

use super::forms::*;
use super::{LogLevel, Retry, millis, minutes, seconds};
use crate::ports::buckets::{Bucket, Call};

section!(CallSettings {
    /// The deadline of one call to the API server.
    kubernetes_timeout: Duration as Period = seconds(15);
    /// How many are under way at once. Each holds a connection.
    kubernetes_in_flight: usize as Count = 128;
    /// How often an edit of a Node is tried while others write it too.
    edit_attempts: usize as Count = 5;
    /// The deadline of one call to AWS.
    aws_timeout: Duration as Period = seconds(20);
    /// How often a call that is safe to repeat is tried.
    aws_attempts: usize as Count = 4;
    /// Between those tries, less a random part.
    aws_retry: Retry as Nested = Retry::default();
    /// The part of each bucket of requests that is taken. The rest is left to the account's other callers.
    aws_share: f64 as Portion = 0.8;
    /// Token buckets that AWS has raised for the account, such as `{CreateFleet: {size: 100, refill: 20}}`. `Launches`
    /// and `Terminations` count instances.
    aws_buckets: BTreeMap<Call, Bucket> as Buckets = BTreeMap::new();
    /// How long EKS's description of the cluster is kept. Its version picks the AMIs.
    eks_cached_for: Duration as Period = minutes(5);
    /// The same, after EKS has given no answer.
    eks_retry: Duration as Period = seconds(15);
});

section!(SupervisorSettings {
    /// Before an actor that has panicked starts again.
    restart: Retry as Nested = Retry::new(millis(100), seconds(30));
    /// An actor that lived this long before it panicked is not in a crash loop.
    healthy_after: Duration as Span = minutes(1);
});

section!(Features {
    /// Launch into capacity reservations.
    reserved_capacity: bool as Plain = true;
    /// Serve pools with `replicas`.
    static_capacity: bool as Plain = false;
    /// Replace spot nodes with other spot nodes, to save money or to spread them over types.
    spot_to_spot_consolidation: bool as Plain = true;
    /// Serve NodeOverlays.
    node_overlay: bool as Plain = false;
    /// Serve CapacityBuffers.
    capacity_buffer: bool as Plain = false;
});

section!(LogSettings {
    /// `debug`, `info`, `warn` or `error`.
    level: LogLevel as Plain = LogLevel::Info;
});

section!(MetricsSettings {
    /// Serve `karpenter_pods_state`, which has a series for each pod. It shows their names to whoever can reach the port.
    per_pod: bool as Plain = false;
    /// Serve the series for each node.
    per_node: bool as Plain = true;
    /// Serve the series for each instance type and offering.
    per_offering: bool as Plain = true;
});

section!(ProbeSettings {
    /// `/healthz` fails when a core actor has not answered for this long.
    actor_stalls_after: Duration as Period = minutes(1);
    /// It fails when a watch has had no answer for this long. At least twice `index.watchTimeout`.
    watch_stalls_after: Duration as Period = minutes(5);
    /// It fails when one solve or search has run this long.
    computation_stalls_after: Duration as Period = minutes(10);
});

section!(ViewSettings {
    /// How often the price is noted for the live view's chart.
    sample_interval: Duration as Period = seconds(15);
    /// How many of those are kept.
    samples: usize as Count = 1440;
    /// How many auctions it shows.
    auctions: usize as Count = 20;
});

section!(ReloadSettings {
    /// How often the settings file is read, from 1s to 1m.
    interval: Duration as Period = seconds(2);
});
