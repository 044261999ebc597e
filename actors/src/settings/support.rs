//! The sections of the supporting actors.

use std::time::Duration;

use fleetwright_engine::catalog::Commitment;

use super::commitments::commitments;
use super::forms::*;
use super::{LogLevel, Retry, millis, minutes, seconds};

section!(actor IndexSettings {
    /// A watch ends and resumes this often, so that a dead connection is soon noticed. From 1s to 290s; it applies from
    /// the next start.
    watch_timeout: Duration as period = minutes(1);
    /// A list that gives nothing for this long is started again.
    list_timeout: Duration as period = minutes(2);
    /// After a list or a watch has failed.
    retry: Retry as nested = Retry::new(millis(800), seconds(30));
});

section!(actor NodeClassSettings {
    /// How often selectors are resolved again.
    refresh_interval: Duration as period = minutes(1);
    /// A longer interval for the AMI selectors.
    ami_refresh_interval: Duration as span = Duration::ZERO;
    /// An alias at `latest` takes up a new image this long after its release at most. Each cluster has a delay of its own.
    new_images_within: Duration as span = minutes(24 * 60);
    /// A longer interval for the subnet selectors.
    subnet_refresh_interval: Duration as span = Duration::ZERO;
    /// Check a class's permissions with dry runs.
    dry_run: bool as plain = true;
});

section!(actor MarketSettings {
    /// How often types and prices are fetched.
    refresh_interval: Duration as period = minutes(12 * 60);
    /// Use estimates rather than the price list.
    isolated_vpc: bool as plain = false;
    /// A spot interruption counts as costing as much as its instance does in this time. At 0, price alone decides.
    interruption_cost: Duration as span = minutes(45 * 24 * 60);
    /// This cluster's share of Reserved Instances and Savings Plans. See [prices](prices.md#commitments).
    commitments: Vec<Commitment> as commitments = Vec::new();
});

section!(actor LauncherSettings {
    /// The most claims in one call.
    max_batch: usize as count = 100;
    /// How long a launch template outlives its last use.
    keep_templates_for: Duration as period = minutes(10);
    /// How many messages may wait.
    mailbox: usize as count = 8192;
});

section!(actor InstancesSettings {
    /// How many messages may wait.
    mailbox: usize as count = 8192;
});

section!(actor GarbageSettings {
    /// How often instances without a claim are sought.
    interval: Duration as period = minutes(1);
    /// The least age of an instance that is collected.
    min_age: Duration as span = seconds(30);
});

section!(actor EventsSettings {
    /// How many Events may wait. Further ones are dropped.
    mailbox: usize as count = 8192;
});

section!(actor DaemonsSettings {
    /// How often each DaemonSet's pod gets a dry run. Nothing tells of a change to a webhook.
    refresh_interval: Duration as period = minutes(5);
});

section!(actor InterruptionsSettings {});

section!(actor StatusChecksSettings {
    /// How often EC2 is asked about status checks and maintenance.
    interval: Duration as period = minutes(1);
    /// How long an instance must fail its checks. A reboot fails them for a while too.
    impaired_for: Duration as span = minutes(2);
});

section!(actor ZonalShiftSettings {
    /// How often zonal shifts are asked about, if `offerings.zonalShift` is on.
    interval: Duration as period = seconds(30);
});

section!(actor UsherSettings {
    /// How long a node that is ready to open waits for others that are still booting.
    gather_for: Duration as span = seconds(2);
});

section!(actor TaggerSettings {});

section!(actor OverlaysSettings {});

section!(actor BuffersSettings {
    /// How often the workloads that buffers refer to are read.
    interval: Duration as period = seconds(15);
});

section!(actor LeasesSettings {
    /// How long a Lease that is not renewed keeps the others waiting, from 5s to 600s. Its holder renews it seven times
    /// in that span, and stops acting after two thirds of it.
    duration: Duration as period = seconds(15);
    /// How often the Leases are read, unless this replica leads alone. At most a tenth of `leases.duration`.
    poll_interval: Duration as period = millis(500);
});

section!(actor ShadowSettings {
    /// How often the cluster is judged afresh.
    interval: Duration as period = seconds(30);
});
