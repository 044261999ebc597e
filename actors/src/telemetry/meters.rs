//! The metrics that are counted as things happen. Those that describe the present are read off it at each scrape.

use fleetwright_engine::api::DisruptionReason;
use fleetwright_engine::model::Cause;

/// Karpenter's bounds, so that queries on its buckets keep working.
const DURATIONS: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5,
    1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0, 120.0,
    150.0, 300.0, 450.0, 600.0,
];
const DOUBLINGS: &[f64] = &[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 512.0, 1024.0, 2048.0];
const SIZES: &[f64] = &[1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1000.0];
const INSTANTS: &[f64] = &[0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0];

#[derive(Clone, Copy)]
pub enum Type {
    Counter,
    Gauge,
    Histogram(&'static [f64]),
    Summary,
}

macro_rules! meters {
    ($($constant:ident = $name:literal, $kind:expr, $help:literal;)*) => {
        $(pub const $constant: &str = $name;)*

        /// Each one's name, type and help.
        pub const ALL: &[(&str, Type, &str)] = {
            use Type::*;
            &[$(($name, $kind, $help),)*]
        };
    };
}

meters! {
    CLAIMS_CREATED = "karpenter_nodeclaims_created_total", Counter,
        "NodeClaims created.";
    CLAIMS_TERMINATED = "karpenter_nodeclaims_terminated_total", Counter,
        "NodeClaims that are gone.";
    CLAIM_TERMINATION_TIME = "karpenter_nodeclaims_termination_duration_seconds", Histogram(DOUBLINGS),
        "From a claim's deletion until it is gone.";
    INSTANCE_TERMINATION_TIME = "karpenter_nodeclaims_instance_termination_duration_seconds", Histogram(DOUBLINGS),
        "From TerminateInstances until the instance has ended.";
    NODES_CREATED = "karpenter_nodes_created_total", Counter,
        "Nodes that have registered.";
    NODES_TERMINATED = "karpenter_nodes_terminated_total", Counter,
        "Nodes that are gone.";
    NODE_TERMINATION_TIME = "karpenter_nodes_termination_duration_seconds", Summary,
        "From the start of a node's drain until it is gone.";
    POD_STARTUP_TIME = "karpenter_pods_startup_duration_seconds", Summary,
        "From a pod's creation until it is first Ready.";
    SCHEDULING_TIME = "karpenter_scheduler_scheduling_duration_seconds", Histogram(DURATIONS),
        "From the start of a batch to the end of its auction.";
    QUEUE_DEPTH = "karpenter_scheduler_queue_depth", Gauge,
        "Pods in auctions that are running.";
    DECISIONS = "karpenter_voluntary_disruption_decisions_total", Counter,
        "Moves that were decided on.";
    MOVE_FAILURES = "karpenter_voluntary_disruption_queue_failures_total", Counter,
        "Moves whose replacement failed.";
    SEARCH_TIME = "karpenter_voluntary_disruption_decision_evaluation_duration_seconds", Histogram(DURATIONS),
        "The time of one sweep or search.";
    PARTIAL_SEARCHES = "karpenter_voluntary_disruption_consolidation_timeouts_total", Counter,
        "Searches that left candidates to the next pass.";
    NOTICES_RECEIVED = "karpenter_interruption_received_messages_total", Counter,
        "Messages read from the SQS queue.";
    NOTICES_DELETED = "karpenter_interruption_deleted_messages_total", Counter,
        "Messages deleted from it.";
    NOTICE_AGE = "karpenter_interruption_message_queue_duration_seconds", Histogram(DURATIONS),
        "From a notice's time until it is read.";
    UNHEALTHY_INSTANCES = "karpenter_interruption_instance_status_unhealthy_total", Counter,
        "Instances that failed a status check or got a scheduled event.";
    AWS_TIME = "karpenter_cloudprovider_duration_seconds", Histogram(DURATIONS),
        "The time of one call to AWS.";
    AWS_ERRORS = "karpenter_cloudprovider_errors_total", Counter,
        "Calls to AWS that failed, by code.";
    BATCH_WINDOW = "karpenter_cloudprovider_batcher_batch_time_seconds", Histogram(DURATIONS),
        "How long requests gathered for one call.";
    BATCH_SIZE = "karpenter_cloudprovider_batcher_batch_size", Histogram(SIZES),
        "How many requests one call served.";
    MAILBOX_WAIT = "fleetwright_actor_mailbox_wait_seconds", Histogram(INSTANTS),
        "The time that mail spent in the mailbox.";
    HANDLING_TIME = "fleetwright_actor_handling_seconds", Histogram(INSTANTS),
        "The time that an actor took over one message, wake or result.";
    MAIL_REFUSED = "fleetwright_actor_mail_refused_total", Counter,
        "Messages that met a full mailbox.";
    RESTARTS = "fleetwright_actor_restarts_total", Counter,
        "Restarts after a panic.";
    BIDS = "fleetwright_bids_total", Counter,
        "Bids, as priced, refused or late.";
    LAUNCH_FAILURES = "fleetwright_launch_failures_total", Counter,
        "Claims that failed, by stage.";
    EVICTIONS = "fleetwright_evictions_total", Counter,
        "Evictions, as accepted or refused.";
    CLAIM_STEPS = "fleetwright_claim_steps_total", Counter,
        "Steps that this replica's claim actors have taken.";
    LEASE_LAPSES = "fleetwright_lease_lapses_total", Counter,
        "How often this replica has stopped acting, as it could not renew its Lease.";
    SHADOW_PRICE = "fleetwright_shadow_price_per_hour_dollars", Gauge,
        "In shadow mode: the fleet's price, what would be launched, and what consolidation would change.";
    SHADOW_SCALE_UPS = "fleetwright_shadow_scale_ups_price_per_hour_dollars", Gauge,
        "In shadow mode: the sum over the other controller's scale-ups, as observed and as proposed.";
    SPANS_EXPORTED = "fleetwright_spans_exported_total", Counter,
        "Spans that the collector took.";
    SPANS_DROPPED = "fleetwright_spans_dropped_total", Counter,
        "Spans lost to a full queue or a failed export.";
    RELOADS = "fleetwright_settings_reloads_total", Counter,
        "Changes to the settings file, as applied or rejected.";
    SETTINGS_VALID = "fleetwright_settings_valid", Gauge,
        "1 while the settings file is in force as it stands.";
}

/// Records one call that serves `size` requests, the first of which has waited so long.
pub(crate) fn batched(batcher: &'static str, size: usize, waited: std::time::Duration) {
    metrics::histogram!(BATCH_SIZE, "batcher" => batcher).record(size as f64);
    metrics::histogram!(BATCH_WINDOW, "batcher" => batcher).record(waited);
}

/// Karpenter's name for the reason of a disruption.
pub(crate) fn reason_label(cause: Cause) -> &'static str {
    match cause.budget() {
        DisruptionReason::Empty => "empty",
        DisruptionReason::Underutilized => "underutilized",
        DisruptionReason::Drifted => "drifted",
    }
}
