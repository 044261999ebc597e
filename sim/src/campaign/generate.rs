//! A scenario from a seed: fifteen minutes of changes and faults, and then enough quiet to check how it has settled.

use fleetwright_engine::duration;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::dice::Dice;
use crate::fragments::merged;
use crate::promises::WATCHED_FOR;

/// A small region keeps a seed cheap.
pub(super) const TYPES: [&str; 9] = [
    "m5.large",
    "c5.large",
    "m6g.large",
    "c5.xlarge",
    "r5.xlarge",
    "m6g.xlarge",
    "m5.2xlarge",
    "c5.4xlarge",
    "g5.xlarge",
];
/// No step has a later time.
pub(super) const STORM_MINUTES: u32 = 15;

pub(super) struct Maker {
    pub rng: Xoshiro256PlusPlus,
    pub manifests: Vec<Value>,
    pub has_replicas: bool,
    pub has_gates: bool,
}

impl Dice for Maker {
    fn rng(&mut self) -> &mut Xoshiro256PlusPlus {
        &mut self.rng
    }
}

/// Without the fields that are null.
pub(super) fn pruned(object: &Value) -> Value {
    merged(json!({}), object)
}

/// An ordinary scenario document that needs no other file.
pub fn scenario(seed: u64) -> Value {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (has_replicas, has_gates) = (rng.random_ratio(35, 100), rng.random_ratio(15, 100));
    let mut maker = Maker { rng, manifests: Vec::new(), has_replicas, has_gates };
    maker.cluster();
    let timeline = maker.timeline();
    let replicas = has_replicas.then(|| maker.one(&[1, 2, 2, 3]));
    let is_skewed = maker.chance(25);
    let skew = |_| maker.one(&["0s", "2s", "-2s", "20s", "-20s", "90s", "-90s"]);
    let skews = Vec::from_iter((0..replicas.unwrap_or(1)).map(skew));
    pruned(&json!({
        "description": format!("Random, from seed {seed}."),
        "seed": seed,
        "duration": "3h",
        "endsOnceSettledFor": duration::format(WATCHED_FOR),
        "instanceTypes": TYPES,
        "replicas": replicas,
        "clockSkew": is_skewed.then_some(skews),
        "bootTime": maker.one(&["10s", "40s", "70s"]),
        "podStartTime": maker.one(&["0s", "5s", "5s", "30s"]),
        "podStopTime": maker.chance(25).then_some("1s"),
        "bindDelay": maker.one(&["0s", "500ms", "500ms", "3s"]),
        "volumeTime": maker.one(&["5s", "1m", "3m"]),
        "detachTime": maker.one(&["2s", "20s", "90s"]),
        "watchDelay": maker.one(&["0s", "200ms", "200ms", "1s", "4s"]),
        "watchReplayPercent": maker.one(&[0, 2, 2, 20]),
        "aws": maker.aws(),
        "settings": maker.settings(),
        "manifests": maker.manifests,
        "timeline": timeline,
        "expect": [
            {"measure": "overlaps", "equals": 0},
            {"measure": "panics", "equals": 0},
            {"measure": "settledSeconds", "atLeast": WATCHED_FOR.as_secs()},
        ],
    }))
}

impl Maker {
    fn aws(&mut self) -> Value {
        let fleet_time = self.one(&["1s", "1s", "4s", "12s", "25s"]);
        let (listing_delay, template_delay) = self.one(&[("1s", "0s"), ("1s", "0s"), ("5s", "2s"), ("20s", "8s")]);
        json!({
            "fleetTime": fleet_time,
            "listingDelay": listing_delay,
            "templateDelay": template_delay,
            "shutdownTime": self.one(&["2s", "30s", "90s"]),
            "forgetsAfter": self.one(&["3m", "1h"]),
            "profileDelay": self.one(&["0s", "8s", "8s", "45s"]),
            "repeatedFleet": self.one(&["Whole", "Empty"]),
            "spotChoice": self.one(&["Cheapest", "Any"]),
        })
    }

    /// Deadlines are short and Leases slow, since idle time is most of a seed's cost.
    fn settings(&mut self) -> Value {
        let gates = json!({"staticCapacity": true, "nodeOverlay": true, "capacityBuffer": true});
        json!({
            "claim": {"registrationTimeout": "4m", "initializationTimeout": "4m", "notReadyGrace": self.one(&["1m", "2m"])},
            "provisioner": self.chance(12).then(|| json!({"limits": self.limits()})),
            "pool": {"rememberSurprisesFor": "4m", "longestBackoff": "1m"},
            "offerings": {"unavailableFor": self.one(&["30s", "2m"]), "avoidInterruptedFor": "2m", "rememberSizesFor": "4m", "zonalShift": true},
            "disruption": {
                "nodeRepair": self.chance(30).then_some(true),
                "drainOnRebalance": self.chance(50).then_some(true),
                "expiryLead": self.chance(30).then_some("5m"),
            },
            "leases": self.has_replicas.then(|| json!({"duration": "50s", "pollInterval": "5s"})),
            "features": self.has_gates.then_some(gates),
        })
    }
}
