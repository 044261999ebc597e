//! Makes a failing scenario smaller, for as long as it fails in the same way.

use fleetwright_engine::duration;
use serde_json::{Value, json};

use super::{Breach, Campaign};

/// Fields without which a generated scenario is still valid.
const DISPENSABLE: [&str; 22] = [
    "affinity",
    "afterWrites",
    "annotations",
    "bootTime",
    "budgets",
    "clockSkew",
    "count",
    "disruption",
    "endsOnceSettledFor",
    "expireAfter",
    "limits",
    "match",
    "nodeSelector",
    "replicas",
    "settings",
    "startupTaints",
    "taints",
    "terminationGracePeriod",
    "topologySpreadConstraints",
    "watchDelay",
    "watchReplayPercent",
    "weight",
];

struct Shrinker<'a> {
    campaign: &'a Campaign,
    document: Value,
    breach: Breach,
}

impl Campaign {
    /// The smaller scenario, and how that fails. `None` if this one passes.
    pub fn shrink(&self, document: Value) -> Option<(Value, Breach)> {
        let mut shrinker = Shrinker { campaign: self, breach: self.breach(&document)?, document };
        loop {
            let before = shrinker.document.clone();
            shrinker.end_early();
            shrinker.thin_out("timeline");
            shrinker.thin_out("manifests");
            shrinker.simplify();
            if shrinker.document == before {
                let Shrinker { mut document, breach, .. } = shrinker;
                document["description"] =
                    json!(format!("Shrunk from seed {}. {}: {}", document["seed"], breach.check, breach.found));
                return Some((document, breach));
            }
        }
    }
}

impl Shrinker<'_> {
    /// Keeps a change if the scenario still fails as it did.
    fn attempt(&mut self, change: impl FnOnce(&mut Value)) -> bool {
        let mut candidate = self.document.clone();
        change(&mut candidate);
        if candidate == self.document {
            return false;
        }
        let breach = self.campaign.breach(&candidate);
        let Some(breach) = breach.filter(|breach| breach.sort() == self.breach.sort()) else { return false };
        (self.document, self.breach) = (candidate, breach);
        true
    }

    /// Ends the scenario a minute after the breach, which a later change may delay a little.
    fn end_early(&mut self) {
        let seconds =
            |time: &Value| duration::parse(time.as_str().unwrap_or_default()).unwrap_or_default().as_secs_f64();
        let minutes = (self.breach.at / 60.0).ceil() + 1.0;
        if minutes * 60.0 < seconds(&self.document["duration"]) {
            self.attempt(|document| {
                (document["duration"], document["expect"]) = (json!(format!("{minutes}m")), json!([]));
                if let Some(steps) = document["timeline"].as_array_mut() {
                    steps.retain(|step| seconds(&step["at"]) <= minutes * 60.0);
                }
            });
        }
    }

    /// Removes runs of entries, the long runs first.
    fn thin_out(&mut self, list: &str) {
        let length = |document: &Value| document[list].as_array().map_or(0, Vec::len);
        let mut size = length(&self.document);
        while size > 0 {
            let mut end = length(&self.document);
            while end > 0 {
                let start = end.saturating_sub(size);
                self.attempt(|document| _ = document[list].as_array_mut().map(|all| all.drain(start..end).count()));
                end = start;
            }
            size /= 2;
        }
    }

    fn halve(&mut self, pointer: &str) {
        while let Some(count @ 2..) = self.document.pointer(pointer).and_then(Value::as_u64) {
            if !self.attempt(|document| _ = document.pointer_mut(pointer).map(|own| *own = json!(count / 2))) {
                return;
            }
        }
    }

    fn simplify(&mut self) {
        let mut fields = Vec::new();
        dispensable(&self.document, "", &mut fields);
        for (parent, field) in fields {
            self.attempt(|document| {
                _ = document.pointer_mut(&parent).and_then(|own| own.as_object_mut()?.remove(&field));
            });
            if field == "replicas" {
                self.halve(&format!("{parent}/{field}"));
            }
        }
    }
}

/// Finds the fields that can go, each with the JSON pointer of its parent.
fn dispensable(value: &Value, pointer: &str, found: &mut Vec<(String, String)>) {
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        dispensable(item, &format!("{pointer}/{at}"), found);
    }
    for (field, inner) in value.as_object().into_iter().flatten() {
        if DISPENSABLE.contains(&field.as_str()) || pointer == "/settings" {
            found.push((pointer.to_owned(), field.clone()));
        }
        dispensable(inner, &format!("{pointer}/{field}"), found);
    }
}
