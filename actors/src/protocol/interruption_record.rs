//! What a pool has seen of spot interruptions. It is kept on the NodePool, and every replica learns its rates from there.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_engine::api::{NodeClaimStatus, NodePool};
use fleetwright_engine::catalog::{
    CapacityType, HIGHEST_INTERRUPTION_RATE, HOURS_A_MONTH, InterruptionRates, USUAL_INTERRUPTION_RATE,
};
use fleetwright_engine::model::{Claim, Snapshot};
use fleetwright_engine::offerings::capacity_error::CapacityError;
use fleetwright_engine::{duration, names};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Report, Shortage};

const UPDATE_INTERVAL: Duration = Duration::from_hours(1);
/// Markets change, so what was seen this long ago counts half.
const HALF_LIFE: Duration = Duration::from_hours(30 * 24);
/// The rate that a type was expected to have counts as having been seen over so many hours of its instances.
const PRIOR_HOURS: f64 = 20.0 * HOURS_A_MONTH;
/// An object's annotations may come to 256 KiB in all.
const MOST_TYPES: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Seen {
    /// For which its instances have run, added up.
    hours: f64,
    interruptions: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InterruptionRecord {
    as_of: Timestamp,
    /// By instance type.
    types: BTreeMap<String, Seen>,
    /// The interrupted claims that still exist, and must not count again.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    counted: BTreeSet<String>,
}

/// Advice to rebalance counts too if it is heeded, as the node then leaves before its interruption.
fn was_interrupted(claim: &Claim) -> bool {
    let report = claim.object.annotation(names::SHORTAGES).and_then(|text| serde_json::from_str(text).ok());
    report.is_some_and(|own: Report<Vec<Shortage>>| {
        own.what.iter().any(|own| own.capacity_error == CapacityError::Interruption)
    })
}

impl InterruptionRecord {
    /// One that has been edited beyond reading is begun anew.
    fn of(pool: &NodePool) -> Option<Self> {
        serde_json::from_str(pool.annotation(names::POOL_INTERRUPTIONS)?).ok()
    }

    /// The pool's record as it should be written now, if a write is due; and when the next one is.
    pub fn update(pool: &NodePool, snapshot: &Snapshot, now: Timestamp) -> (Option<Self>, Option<Timestamp>) {
        let name = pool.name().into();
        let spot =
            snapshot.claims_of(&name).filter(|claim| claim.labels.is(names::CAPACITY_TYPE, CapacityType::Spot.name()));
        let running = Vec::from_iter(spot.filter_map(|claim| {
            Some((claim, claim.labels.get(names::INSTANCE_TYPE)?, claim.since(NodeClaimStatus::LAUNCHED)?))
        }));
        let Some(first_launch) = running.iter().map(|(.., launched)| *launched).min() else { return (None, None) };
        let empty = || Self { as_of: first_launch, types: BTreeMap::new(), counted: BTreeSet::new() };
        let Self { as_of, mut types, counted } = Self::of(pool).unwrap_or_else(empty);
        let interrupted = running.iter().filter(|(claim, ..)| was_interrupted(claim));
        let interrupted = BTreeSet::from_iter(interrupted.map(|(claim, ..)| claim.name.to_string()));
        let due = duration::after(as_of, UPDATE_INTERVAL);
        if now < due && interrupted.is_subset(&counted) {
            return (None, Some(due));
        }
        let kept = weight_after(as_of, now);
        types
            .values_mut()
            .for_each(|seen| *seen = Seen { hours: seen.hours * kept, interruptions: seen.interruptions * kept });
        for (claim, kind, launched) in running {
            let (seen, name) = (types.entry(kind.to_string()).or_default(), claim.name.as_str());
            // A young instance also stands for those that have come and gone since the last write.
            let least = duration::until(as_of, now).min(UPDATE_INTERVAL);
            seen.hours += duration::until(launched.max(as_of), now).max(least).as_secs_f64() / 3600.0;
            seen.interruptions += f64::from(interrupted.contains(name) && !counted.contains(name));
        }
        let telling = |seen: &Seen| seen.interruptions + USUAL_INTERRUPTION_RATE * seen.hours / HOURS_A_MONTH;
        let mut types = Vec::from_iter(types);
        types.sort_by(|(_, a), (_, b)| telling(b).total_cmp(&telling(a)));
        let short = |number: f64| (number * 1e5).round() / 1e5;
        let types = types.into_iter().take(MOST_TYPES);
        let types = types
            .map(|(kind, seen)| (kind, Seen { hours: short(seen.hours), interruptions: short(seen.interruptions) }));
        (Some(Self { as_of: now, types: types.collect(), counted: interrupted }), None)
    }
}

fn weight_after(seen_at: Timestamp, now: Timestamp) -> f64 {
    0.5_f64.powf(duration::until(seen_at, now).div_duration_f64(HALF_LIFE))
}

/// The published rates, corrected by what all pools have seen. They are whole percents, so that they seldom change.
pub fn learned_rates(published: &InterruptionRates, snapshot: &Snapshot, now: Timestamp) -> InterruptionRates {
    let mut all = BTreeMap::<String, Seen>::new();
    for record in snapshot.pools.values().filter_map(|entry| InterruptionRecord::of(&entry.object)) {
        let weight = weight_after(record.as_of, now);
        for (kind, seen) in record.types {
            let sum = all.entry(kind).or_default();
            sum.hours += weight * seen.hours.max(0.0);
            sum.interruptions += weight * seen.interruptions.max(0.0);
        }
    }
    let mut rates = published.clone();
    for (kind, Seen { hours, interruptions }) in all {
        let expected = published.get(&kind).copied().unwrap_or(USUAL_INTERRUPTION_RATE);
        let rate = (expected * PRIOR_HOURS + interruptions * HOURS_A_MONTH) / (PRIOR_HOURS + hours);
        if (rate - expected).abs() >= 0.01 {
            rates.insert(kind, (rate.min(HIGHEST_INTERRUPTION_RATE) * 100.0).round() / 100.0);
        }
    }
    rates
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::error::decode;
    use serde_json::json;

    use super::*;
    use crate::tests::objects::{at, claim};

    #[test]
    fn nodes_that_last_minutes_count_for_the_whole_hour_in_which_such_nodes_ran() {
        let labels = json!({names::NODE_POOL: "p", names::CAPACITY_TYPE: "spot", names::INSTANCE_TYPE: "m5.large"});
        let launched =
            json!({"type": "Launched", "status": "True", "reason": "", "message": "", "lastTransitionTime": at(3300)});
        let young = claim("a", json!({"metadata": {"labels": labels}, "status": {"conditions": [launched]}}));
        let mut snapshot = Snapshot::default();
        snapshot.set_claim(&"a".into(), Some(young.into()));
        let annotations = json!({names::POOL_INTERRUPTIONS: json!({"asOf": at(0), "types": {}}).to_string()});
        let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
        let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": []}}});
        let pool =
            NodePool::new(decode(&json!({"name": "p", "annotations": annotations})).unwrap(), decode(&spec).unwrap());
        assert_eq!(InterruptionRecord::update(&pool, &snapshot, at(3500)), (None, Some(at(3600))));
        let record = InterruptionRecord::update(&pool, &snapshot, at(3600)).0.unwrap();
        assert_eq!(record.types["m5.large"], Seen { hours: 1.0, interruptions: 0.0 });
    }
}
