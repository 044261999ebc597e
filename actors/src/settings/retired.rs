//! The keys of earlier releases that are constants now. A file that has them still loads.

use serde_json::Value;

pub const RETIRED: [&str; 62] = [
    "provisioner.gatherBidsFor",
    "provisioner.packDeadline",
    "provisioner.lateRounds",
    "provisioner.doubtInterval",
    "provisioner.refusalsPerLook",
    "provisioner.retellAfter",
    "pool.trialEndsAfter",
    "pool.surpriseDoublings",
    "pool.recheckInterval",
    "pool.replicas.interval",
    "pool.replicas.surplusLasts",
    "pool.retry",
    "claim.probeInterval",
    "claim.holdAddressesFor",
    "claim.headStart",
    "claim.roomPoll",
    "claim.terminationPoll",
    "claim.retry",
    "offerings.sizeDoublings",
    "offerings.lookIntervalPerClaim",
    "disruption.orderRetry",
    "disruption.search.coolDown",
    "disruption.search.spillBootsWithin",
    "usher.podsAtOnce",
    "usher.callsInFlight",
    "usher.attempts",
    "usher.recheckAfter",
    "usher.patience",
    "nodeClass.profileInterval",
    "nodeClass.dryRunInterval",
    "nodeClass.dryRunTimeout",
    "nodeClass.retry",
    "market.firstPricesTimeout",
    "market.pricesTimeout",
    "market.pricesRetry",
    "market.retry",
    "launcher.batchWindow",
    "launcher.tokenLifetime",
    "launcher.settleTime",
    "launcher.retry",
    "instances.batchWindow",
    "instances.visibleWithin",
    "events.repeatAfter",
    "events.writesInFlight",
    "daemons.retryInterval",
    "interruptions.pollTime",
    "interruptions.retry",
    "statusChecks.forbiddenInterval",
    "tagger.callsInFlight",
    "tagger.pause",
    "overlays.retry",
    "shadow.scaleUpEndsAfter",
    "calls.editAttempts",
    "calls.awsRetry",
    "calls.eksCachedFor",
    "calls.eksRetry",
    "supervisor.restart",
    "supervisor.healthyAfter",
    "view.auctions",
    "view.sampleInterval",
    "view.samples",
    "reload.interval",
];

/// The fragment without the retired keys, and those of them that had a value.
pub fn migrate(fragment: &Value) -> (Value, Vec<&'static str>) {
    let (mut fragment, mut dropped) = (fragment.clone(), Vec::new());
    for key in RETIRED {
        if remove(&mut fragment, key).is_some_and(|value| !value.is_null()) {
            dropped.push(key);
        }
    }
    (fragment, dropped)
}

/// A section that is left empty goes too, as it may be retired as a whole.
fn remove(section: &mut Value, path: &str) -> Option<Value> {
    let keys = section.as_object_mut()?;
    let Some((first, rest)) = path.split_once('.') else { return keys.remove(path) };
    let inner = keys.get_mut(first)?;
    let removed = remove(inner, rest);
    if inner.as_object().is_some_and(|left| left.is_empty()) {
        keys.remove(first);
    }
    removed
}
