//! What earlier versions have written on objects, from `tests/stored/`, still opens whole and means the same.

use std::collections::BTreeSet;

use fleetwright_engine::api::{NodeClaim, NodeClass, NodePool};
use fleetwright_engine::model::{Claim, Replacement, Snapshot, SpotChoice, hashes};
use fleetwright_engine::names;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cluster::index::Loader;
use crate::ports::cluster::Kind;
use crate::protocol::bulletin::Bulletin;
use crate::protocol::digest::Digest;
use crate::protocol::launch_record::Record;
use crate::protocol::{LaunchFailure, Report, Shortage, has_own_order};
use crate::settings::Settings;

/// The objects of each version.
fn versions() -> Vec<Vec<Value>> {
    let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/stored")).unwrap();
    let files = folders.filter_map(|folder| std::fs::read(folder.unwrap().path().join("objects.json")).ok());
    let all = Vec::from_iter(files.map(|bytes| serde_json::from_slice(&bytes).unwrap()));
    assert!(!all.is_empty());
    all
}

/// A later version may add fields.
fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, own)| holds(&whole[key], own)),
        (Value::Array(all), Value::Array(items)) => {
            all.len() == items.len() && all.iter().zip(items).all(|(one, own)| holds(one, own))
        }
        _ => whole == part,
    }
}

#[track_caller]
fn assert_opens_whole<T: Serialize + DeserializeOwned>(text: &str) {
    let again = json!(serde_json::from_str::<T>(text).unwrap());
    assert!(holds(&again, &serde_json::from_str(text).unwrap()), "{text} became {again}");
}

fn snapshot(objects: &[Value]) -> Snapshot {
    let mut loader = Loader::default();
    objects.iter().for_each(|own| loader.add(Kind::named(own["kind"].as_str().unwrap()).unwrap(), own).unwrap());
    loader.0
}

#[test]
fn custom_resources_and_their_annotations_lose_nothing() {
    let mut seen = BTreeSet::new();
    for object in versions().concat() {
        match object["kind"].as_str().and_then(Kind::named) {
            Some(Kind::NodeClaim) => assert_opens_whole::<NodeClaim>(&object.to_string()),
            Some(Kind::NodePool) => assert_opens_whole::<NodePool>(&object.to_string()),
            Some(Kind::NodeClass) => assert_opens_whole::<NodeClass>(&object.to_string()),
            _ => {}
        }
        for (key, text) in object["metadata"]["annotations"].as_object().into_iter().flatten() {
            let text = text.as_str().unwrap();
            match key.as_str() {
                names::LAUNCH => assert_opens_whole::<Record>(text),
                names::SPOT_CHOICE => assert_opens_whole::<SpotChoice>(text),
                names::REPLACES => assert_opens_whole::<Replacement>(text),
                names::SHORTAGES => assert_opens_whole::<Report<Vec<Shortage>>>(text),
                names::FAILURE => assert_opens_whole::<Report<LaunchFailure>>(text),
                names::POOL_BULLETIN => assert_opens_whole::<Bulletin>(text),
                names::DIGEST => assert_opens_whole::<Digest>(text),
                names::MAINTENANCE => {
                    assert!(Claim::of(serde_json::from_value(object.clone()).unwrap()).maintenance_at().is_some());
                }
                names::POOL_CONFIG => assert_ne!(Settings::default().for_pool(text).unwrap(), Settings::default()),
                _ => {}
            }
            seen.insert(key.clone());
        }
    }
    let lacking = Vec::from_iter(names::OF_CLAIM_ONLY.into_iter().filter(|key| !seen.contains(*key)));
    assert!(lacking.is_empty(), "no stored claim has {lacking:?}");
}

/// Another hash would replace every node, and another class key would buy booting pods a second one.
#[test]
fn hashes_and_the_keys_of_pod_classes_are_the_same() {
    for snapshot in versions().iter().map(|objects| snapshot(objects)) {
        for entry in snapshot.pools.values() {
            let stamp = hashes::POOL.annotations(&entry.parsed.as_ref().unwrap().hash);
            assert!(stamp.iter().all(|(key, value)| entry.object.annotation(key) == Some(value)), "{stamp:?}");
        }
        for class in snapshot.classes.values() {
            let stamp = hashes::CLASS.annotations(&hashes::class_hash(class));
            assert!(stamp.iter().all(|(key, value)| class.annotation(key) == Some(value)), "{stamp:?}");
        }
        let keys = BTreeSet::from_iter(snapshot.pod_ids().map(|id| snapshot.pod(id).unwrap().class.key()));
        let bought =
            BTreeSet::from_iter(snapshot.claims().values().flat_map(|claim| claim.bought_for.0.keys().copied()));
        assert!(!bought.is_empty() && bought.is_subset(&keys), "{bought:x?} in {keys:x?}");
        assert!(snapshot.claims().values().all(|claim| claim.problem.is_none()));
        assert!(snapshot.claims().values().any(|claim| claim.launch_price().is_some()));
        assert!(snapshot.nodes().values().any(|node| node.is_held));
    }
}

#[test]
fn orders_are_still_known_as_fleetwrights() {
    for snapshot in versions().iter().map(|objects| snapshot(objects)) {
        let ordered = Vec::from_iter(snapshot.claims().values().filter(|claim| claim.order().is_some()));
        assert!(!ordered.is_empty() && ordered.iter().all(|claim| has_own_order(claim)));
    }
}
