//! Counts the nodes that come and go. A claim's own actor may be ended by the watch before it hears that its last write worked.

use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use metrics::{counter, histogram};

use crate::ports::Clock;
use crate::telemetry::meters;

pub fn observe(old: &Claim, new: Option<&Claim>, clock: &Clock) {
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
    counter!(meters::CLAIMS_TERMINATED, &[pool.clone(), label("capacity_type", names::CAPACITY_TYPE), zone])
        .increment(1);
    let (pool, began) = (&[pool], old.object.metadata.deletion_timestamp.as_ref().map(|time| time.0));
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
