//! The metrics that the index counts: how long pods take to start, and the nodes that come and go.

use std::collections::HashSet;

use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::model::{Claim, NamespacedName, Pod};
use fleetwright_engine::names;
use metrics::{counter, histogram};

use super::Handles;
use crate::ports::Clock;
use crate::telemetry::meters;

/// The pods that were seen Pending and have not been Ready since.
#[derive(Default)]
pub struct Startups(HashSet<NamespacedName>);

impl Startups {
    pub fn observe(&mut self, id: &NamespacedName, pod: Option<&Pod>, handles: &Handles) {
        match pod {
            None => _ = self.0.remove(id),
            Some(pod) if !pod.has_started => _ = self.0.insert(id.clone()),
            Some(Pod { is_ready: true, created: Some(created), .. })
                if self.0.remove(id) && handles.leadership.is_leading() =>
            {
                histogram!(meters::POD_STARTUP_TIME).record(handles.clock.since(*created));
            }
            Some(_) => {}
        }
    }
}

/// A claim's own actor cannot count these: the watch may end it before it hears that its last write worked.
pub fn count_turnover(old: &Claim, new: Option<&Claim>, clock: &Clock) {
    let label = |name: &'static str, key| (name, old.labels.get(key).map(ToString::to_string).unwrap_or_default());
    let place = || [label("nodepool", names::NODE_POOL), label("zone", names::ZONE)];
    if let Some(new) = new {
        if new.is(Status::REGISTERED) && !old.is(Status::REGISTERED) {
            counter!(meters::NODES_CREATED, &place()).increment(1);
        }
        return;
    }
    tracing::info!(claim = %old.name, "claim is gone");
    let [pool, zone] = place();
    let capacity_type = label("capacity_type", names::CAPACITY_TYPE);
    counter!(meters::CLAIMS_TERMINATED, &[pool.clone(), capacity_type, zone]).increment(1);
    let (pool, began) = (&[pool], old.deleted_at());
    for (meter, since) in [
        (meters::CLAIM_TERMINATION_TIME, began),
        (meters::INSTANCE_TERMINATION_TIME, old.since(Status::INSTANCE_TERMINATING)),
        (meters::NODE_TERMINATION_TIME, if old.is(Status::REGISTERED) { began } else { None }),
    ] {
        if let Some(since) = since {
            histogram!(meter, pool).record(clock.since(since));
        }
    }
    if old.is(Status::REGISTERED) {
        counter!(meters::NODES_TERMINATED, &place()).increment(1);
    }
}
