//! The API server's faults. Only the controller's calls and watches meet them.

use std::collections::BTreeMap;

use fleetwright_actors::ports::cluster::Kind;
use jiff::Timestamp;

#[derive(Default)]
pub struct Troubles {
    /// The share of calls that fail, and until when.
    pub flaky: (f64, Timestamp),
    /// The share of the pages of lists that are throttled, and until when.
    pub throttled: (f64, Timestamp),
    /// By kind, until when its watches show no change.
    pub stale_until: BTreeMap<Kind, Timestamp>,
}

impl Troubles {
    pub fn failing_share(&self, now: Timestamp) -> f64 {
        if now < self.flaky.1 { self.flaky.0 } else { 0.0 }
    }

    pub fn throttled_share(&self, now: Timestamp) -> f64 {
        if now < self.throttled.1 { self.throttled.0 } else { 0.0 }
    }
}
