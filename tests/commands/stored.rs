//! The files of earlier versions, from `tests/stored/`, still open whole.

use fleetwright_engine::catalog::Catalog;
use serde_json::Value;

use crate::{fleetwright, items, run};

/// Each version's files whose names start so.
fn stored(start: &str) -> Vec<String> {
    let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored")).unwrap();
    let files = folders.filter_map(|folder| std::fs::read_dir(folder.unwrap().path()).ok()).flatten().flatten();
    let named = files.filter(|file| file.file_name().to_str().unwrap().starts_with(start));
    let paths = Vec::from_iter(named.map(|file| file.path().to_str().unwrap().to_owned()));
    assert!(!paths.is_empty());
    paths
}

fn json(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn assert_accounted_for(given: &Value, path: &str, keys: &[&str]) {
    if path.is_empty() || !keys.contains(&path) {
        for (name, inner) in given.as_object().unwrap_or_else(|| panic!("{path} is dropped in silence")) {
            assert_accounted_for(inner, format!("{path}.{name}").trim_start_matches('.'), keys);
        }
    }
}

#[test]
fn every_key_of_a_settings_file_is_in_force_or_named_as_retired() {
    for path in stored("settings") {
        let (given, outcome) = (json(&path), run(fleetwright(&["config", "--config", &path, "-o", "json"]), ""));
        let (notice, in_force) = (outcome.errors.clone(), outcome.json());
        let mut accounted_for = Vec::from_iter(notice.split([',', ' ', '\n']));
        accounted_for.extend(items(&in_force).iter().map(|entry| entry["key"].as_str().unwrap()));
        assert_accounted_for(&given, "", &accounted_for);
        for entry in items(&in_force) {
            let value = entry["key"].as_str().unwrap().split('.').fold(&given, |section, key| &section[key]);
            assert!(value.is_null() || (entry["value"] == *value && entry["source"] == "file"), "{entry}");
        }
    }
}

#[test]
fn a_catalog_loses_nothing() {
    for path in stored("catalog") {
        let again = Catalog::parse(&std::fs::read_to_string(&path).unwrap()).unwrap().to_json().unwrap();
        assert_eq!(serde_json::from_str::<Value>(&again).unwrap(), json(&path));
    }
}

#[cfg(feature = "sim")]
#[test]
fn a_scenario_still_passes() {
    for path in stored("scenario") {
        assert_eq!(run(fleetwright(&["simulate", &path, "-o", "json"]), "").json()["passed"], true);
    }
}
