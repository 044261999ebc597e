//! The sections of the actors that decide: provisioner, pool, claim, offerings and disruption.

use std::time::Duration;

use fleetwright_engine::model::{Headroom, NodeTimeouts};
use fleetwright_engine::offerings::capacity::Sizing;
use fleetwright_engine::price::Price;
use fleetwright_engine::schedule::Flexibility;
use fleetwright_engine::spot::Diversity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::*;
use super::{LogLevel, Retry, millis, minutes, seconds};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum PreferencePolicy {
    Respect,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum MinValuesPolicy {
    Strict,
    BestEffort,
}

section!(actor ProvisionerSettings {
    /// A batch starts when no pod has arrived for this long.
    batch_idle: Duration as span = seconds(1);
    /// A batch starts at the latest when its first pod has waited this long.
    batch_max: Duration as span = seconds(10);
    /// How long a pool has to bid.
    bid_deadline: Duration as period = seconds(2);
    /// How often pods that are still pending are looked at again.
    retry_interval: Duration as period = seconds(10);
    /// A storm of changes gets a look only this often.
    look_interval: Duration as period = millis(100);
    /// More refused pods than this are retried in a batch of their own, so that they hold up no new pod.
    max_blocked_in_batch: usize as count = 200;
    /// `Respect`, or `Ignore` to pass over all preferences.
    preference_policy: PreferencePolicy as plain = PreferencePolicy::Respect;
    /// What preferences may add to the price of a batch, other than those about zones and capacity types.
    max_preference_premium: f64 as percent = 0.1;
    /// Limits for all pools together, such as `{cpu: 1000, nodes: 200}`.
    limits: Headroom as limits = Headroom::UNLIMITED;
    /// How many messages may wait.
    mailbox: usize as count = 4096;
});

section!(SpotSettings {
    /// One type's share of the pool's spot vCPUs. 100% turns spot diversity off.
    max_type_share: f64 as portion = Diversity::default().max_type_share;
    /// How much dearer than the cheapest an offering may be for diversity.
    max_premium: f64 as percent = Diversity::default().max_premium;
});

section!(ReplicaSettings {
    /// The most nodes that a static pool launches at once.
    max_at_once: usize as count = 1000;
});

section!(actor PoolSettings {
    /// Spot diversity.
    spot: SpotSettings as nested = SpotSettings::default();
    /// `Strict`, or `BestEffort` to give a pod a node even if too few offerings hold it.
    min_values_policy: MinValuesPolicy as plain = MinValuesPolicy::Strict;
    /// The most instance types that a claim offers EC2.
    max_types: usize as count = Flexibility::default().max_types;
    /// How much dearer than the planned offering those may be.
    max_alternative_premium: f64 as percent = Flexibility::default().max_premium;
    /// The spare room for pods with a spread over zones, which cannot be steered. 0% packs them like any other.
    slack: f64 as share = Flexibility::default().slack;
    /// The wait from a failed launch to the first trial.
    first_backoff: Duration as period = seconds(15);
    /// What that wait doubles up to.
    longest_backoff: Duration as period = minutes(3);
    /// How long an undeclared taint or daemon is allowed for at first.
    remember_surprises_for: Duration as period = minutes(10);
    /// The least time between two writes of the pool's status.
    status_interval: Duration as period = seconds(1);
    /// Static pools.
    replicas: ReplicaSettings as nested = ReplicaSettings::default();
    /// How many messages may wait.
    mailbox: usize as count = 4096;
});

section!(actor ClaimSettings {
    /// A launch with no outcome frees its pods after this.
    launch_timeout: Duration as period = seconds(30);
    /// From launch until the Node must have joined.
    registration_timeout: Duration as period = minutes(15);
    /// From joining until it must be initialized, unless it runs pods.
    initialization_timeout: Duration as period = minutes(30);
    /// For how long after joining a node may stay cordoned, so that its daemons and its own pods come first. 0s turns that off.
    longest_hold: Duration as span = seconds(90);
    /// How long a lapsed node keeps the pods nominated to it.
    not_ready_grace: Duration as span = NodeTimeouts::default().grace;
    /// Until this age, a lapsed node also counts as room for new pods.
    young_for: Duration as span = NodeTimeouts::default().young_for;
    /// How many evictions one drain has under way.
    evictions_in_flight: usize as count = 8;
    /// After a refused eviction.
    eviction_retry: Retry as nested = Retry::new(millis(500), seconds(30));
    /// A drain stops waiting for a pod that outlives its grace period by this much.
    stuck_after: Duration as span = minutes(1);
    /// How long a drain waits for volumes to detach.
    detach_timeout: Duration as span = minutes(10);
});

section!(actor OfferingsSettings {
    /// How long a shortage keeps an offering out.
    unavailable_for: Duration as period = minutes(3);
    /// How long a spot type is avoided after an interruption.
    avoid_interrupted_for: Duration as span = minutes(15);
    /// How long a type's reported size outlives its last node, at first.
    remember_sizes_for: Duration as period = minutes(30);
    /// The memory that a type is expected to lose, until a node reports its own.
    vm_memory_overhead: f64 as share = Sizing::default().memory_overhead;
    /// Network interfaces that carry no pods.
    reserved_enis: u32 as plain = 0;
    /// Dollars an hour that each node costs beside its instance and its volumes. It favours fewer, larger nodes.
    node_cost: Price as dollars = Price::default();
    /// Follow the cluster's zonal shifts.
    zonal_shift: bool as plain = false;
    /// How many messages may wait.
    mailbox: usize as count = 4096;
});

section!(SearchSettings {
    /// The least time between two looks for empty and unhealthy nodes.
    sweep_interval: Duration as period = millis(500);
    /// The least time between two looks for moves.
    survey_interval: Duration as period = seconds(2);
    /// What each pod of the cluster adds to that.
    survey_interval_per_pod: Duration as span = Duration::from_micros(100);
    /// After this many rounds that left the fleet no cheaper, or unused replacements of one node, there are none until the pods change.
    max_vain_rounds: usize as count = 3;
});

section!(actor DisruptionSettings {
    /// A node stays this long after it was initialized or a pod was nominated to it. Keep it above `provisioner.retryInterval`.
    nomination_window: Duration as span = seconds(20);
    /// The share of the removed nodes' price that a move must save.
    min_savings: f64 as share = 0.05;
    /// A blocked drain stops counting against the budgets after this long without progress.
    stalled_after: Duration as span = minutes(2);
    /// How long before `expireAfter` a node is replaced, within the budgets. Unset, it is a twentieth of `expireAfter`.
    expiry_lead: Option<Duration> as optional_span = None;
    /// How long a drain that can wait keeps a workload's last Ready pod.
    last_replica_wait: Duration as span = minutes(2);
    /// Replace unhealthy nodes.
    node_repair: bool as plain = false;
    /// With more of the pool's or the cluster's nodes unhealthy, none is repaired or retired by choice.
    max_unhealthy: f64 as percent = 0.2;
    /// The share of a pool's nodes, rounded up, that may be drained at once for expiry, bad health or a lost claim.
    max_forced: f64 as portion = 0.1;
    /// Drain a spot node on EC2's rebalance advice.
    drain_on_rebalance: bool as plain = false;
    /// After this long with no pod arriving on a move's new nodes, its old nodes are judged afresh.
    move_lapses_after: Duration as period = minutes(5);
    /// How long no node of a pool is replaced after a replacement has failed.
    halt: Retry as nested = Retry::new(minutes(1), minutes(10));
    /// The pace of the search, which is the same for all pools.
    search: SearchSettings as nested = SearchSettings::default();
});
