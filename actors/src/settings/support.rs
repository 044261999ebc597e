//! The sections of the supporting actors.

use std::time::Duration;

use fleetwright_engine::error::FieldError;
use serde_json::Value;

use super::forms::*;
use super::{LogLevel, Retry, millis, minutes, seconds};

section!(IndexSettings {
    /// A watch ends and resumes this often, so that a dead connection is soon noticed. From 1s to 290s; it applies from
    /// the next start.
    watch_timeout: Duration as Period = minutes(1);
    /// A list that gives nothing for this long is started again.
    list_timeout: Duration as Period = minutes(2);
    /// After a list or a watch has failed.
    retry: Retry as Nested = Retry::new(millis(800), seconds(30));
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(NodeClassSettings {
    /// How often selectors are resolved again.
    refresh_interval: Duration as Period = minutes(1);
    /// A longer interval for the AMI selectors.
    ami_refresh_interval: Duration as Span = Duration::ZERO;
    /// A longer interval for the subnet selectors.
    subnet_refresh_interval: Duration as Span = Duration::ZERO;
    /// How often the instance profile is checked. IAM's rate limits are low.
    profile_interval: Duration as Span = minutes(10);
    /// Check a class's permissions with dry runs.
    dry_run: bool as Plain = true;
    /// How often those are repeated.
    dry_run_interval: Duration as Span = minutes(30);
    /// How long they may hold a class up.
    dry_run_timeout: Duration as Period = seconds(5);
    /// After a class could not be resolved.
    retry: Retry as Nested = Retry::default();
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(MarketSettings {
    /// How often types and prices are fetched.
    refresh_interval: Duration as Period = minutes(12 * 60);
    /// Use estimates rather than the price list.
    isolated_vpc: bool as Plain = false;
    /// The first nodes wait this long for real prices, and are then bought on estimates.
    first_prices_timeout: Duration as Period = seconds(30);
    /// The deadline of each later fetch of the prices.
    prices_timeout: Duration as Period = minutes(10);
    /// After the prices could not be fetched.
    prices_retry: Retry as Nested = Retry::new(seconds(30), minutes(60));
    /// After the types could not be fetched.
    retry: Retry as Nested = Retry::default();
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(LauncherSettings {
    /// How long claims gather for one CreateFleet call.
    batch_window: Duration as Span = millis(100);
    /// The most claims in one call.
    max_batch: usize as Count = 100;
    /// How long a call of unknown outcome is repeated with its token.
    token_lifetime: Duration as Period = minutes(5);
    /// After the last call, when a list by tag is taken to be complete.
    settle_time: Duration as Period = minutes(1);
    /// How long a launch template outlives its last use.
    keep_templates_for: Duration as Period = minutes(10);
    /// While a launch has no outcome.
    retry: Retry as Nested = Retry::new(millis(250), seconds(10));
    /// How many messages may wait.
    mailbox: usize as Count = 8192;
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(InstancesSettings {
    /// How long questions and terminations gather for one call.
    batch_window: Duration as Span = millis(100);
    /// An instance older than this that EC2 does not list is gone.
    visible_within: Duration as Period = minutes(5);
    /// How many messages may wait.
    mailbox: usize as Count = 8192;
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(GarbageSettings {
    /// How often instances without a claim are sought.
    interval: Duration as Period = minutes(1);
    /// The least age of an instance that is collected.
    min_age: Duration as Span = seconds(30);
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(EventsSettings {
    /// How long an identical Event is held back.
    repeat_after: Duration as Span = minutes(2);
    /// How many Events are being written at once.
    writes_in_flight: usize as Count = 4;
    /// How many Events may wait. Further ones are dropped.
    mailbox: usize as Count = 8192;
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(DaemonsSettings {
    /// How often each DaemonSet's pod gets a dry run. Nothing tells of a change to a webhook.
    refresh_interval: Duration as Period = minutes(5);
    /// The wait after a dry run that got no answer.
    retry_interval: Duration as Period = seconds(10);
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(InterruptionsSettings {
    /// How long one poll of the queue waits, from 1s to 20s.
    poll_time: Duration as Period = seconds(20);
    /// After the queue could not be read.
    retry: Retry as Nested = Retry::default();
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(StatusChecksSettings {
    /// How often EC2 is asked about status checks and maintenance.
    interval: Duration as Period = minutes(1);
    /// The same, while the IAM policy forbids the call.
    forbidden_interval: Duration as Period = minutes(60);
    /// How long an instance must fail its checks. A reboot fails them for a while too.
    impaired_for: Duration as Span = minutes(2);
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(ZonalShiftSettings {
    /// How often zonal shifts are asked about, if `offerings.zonalShift` is on.
    interval: Duration as Period = seconds(30);
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(UsherSettings {
    /// How long a node that is ready to open waits for others that are still booting.
    gather_for: Duration as Span = seconds(2);
    /// Nodes are opened together until they hold this many pods.
    pods_at_once: usize as Count = 2000;
    /// How many nominations are being written at once.
    calls_in_flight: usize as Count = 32;
    /// How often pods are nominated while kube-scheduler keeps clearing that.
    attempts: usize as Count = 5;
    /// The wait before each further attempt, and before a node that could not be opened is tried again.
    recheck_after: Duration as Period = millis(200);
    /// How long a node waits for its daemons, for other nodes that must open with it, and for its pods' nominations.
    patience: Duration as Period = seconds(15);
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(TaggerSettings {
    /// How many instances are being tagged at once.
    calls_in_flight: usize as Count = 8;
    /// Between two rounds. It grows while none succeeds.
    pause: Retry as Nested = Retry::new(seconds(1), minutes(5));
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(OverlaysSettings {
    /// After an overlay's status could not be written.
    retry: Retry as Nested = Retry::default();
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(BuffersSettings {
    /// How often the workloads that buffers refer to are read.
    interval: Duration as Period = seconds(15);
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(LeasesSettings {
    /// How long a Lease that is not renewed keeps the others waiting, from 5s to 600s. Its holder renews it seven times
    /// in that span, and stops acting after two thirds of it.
    duration: Duration as Period = seconds(15);
    /// How often the Leases are read, unless this replica leads alone. At most a tenth of `leases.duration`.
    poll_interval: Duration as Period = millis(500);
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});

section!(ShadowSettings {
    /// How often the cluster is judged afresh.
    interval: Duration as Period = seconds(30);
    /// The other controller's new claims count as one scale-up until it has made none for this long.
    scale_up_ends_after: Duration as Period = seconds(2);
    /// This actor's log level, in place of `log.level`.
    log_level: Option<LogLevel> as Plain = None;
});
