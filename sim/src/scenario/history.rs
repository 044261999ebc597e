//! What has happened in a run so far. Times count from its start.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::aws::Place;

pub struct Launch {
    pub at: Duration,
    pub place: Place,
    pub pool: String,
}

pub struct Event {
    pub at: Duration,
    /// The kind of the object that it is about.
    pub kind: String,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

/// A span of time that may not have ended yet.
pub struct Wait {
    pub from: Duration,
    pub until: Option<Duration>,
}

impl Wait {
    pub fn length(&self, now: Duration) -> Duration {
        self.until.unwrap_or(now) - self.from
    }
}

#[derive(Default)]
pub struct History {
    pub launches: Vec<Launch>,
    pub evictions: Vec<Duration>,
    pub events: Vec<Event>,
    /// From each pod's creation until it was bound or deleted. Daemons and static pods do not count.
    pub waits: Vec<Wait>,
    /// For the same pods, until they began to stop.
    pub lives: Vec<Wait>,
    /// From each mishap of a replica until one leads and every shard is served again.
    pub handovers: Vec<Wait>,
    /// The steps at which two replicas led, or acted on one shard.
    pub overlaps: usize,
    /// Those of the replicas that have ended, drills aside.
    pub past_panics: usize,
    /// By kind, the steps of the timeline that found something to act on.
    pub steps: BTreeMap<String, usize>,
}
