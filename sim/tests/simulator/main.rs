//! Runs the real actors through scenarios.
#![cfg(test)]

mod aws_answers;
mod brake;
mod building;
mod bystanders;
mod campaign;
mod classes;
mod consolidation;
mod drains;
mod examples;
mod gates;
mod harm;
mod host_affinity;
mod moves;
mod preferences;
mod prices;
mod replicas;
mod rolls;
mod sabotage;
mod scheduling;
mod steering;
mod sweeps;
mod troubles;
mod unused_replacements;

use std::path::{Path, PathBuf};

use fleetwright_sim::aws;
use fleetwright_sim::scenario::{Report, Scenario};
use serde_json::Value;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/scenarios")
}

fn read(path: &Path) -> Vec<Value> {
    serde_saphyr::from_multiple(&std::fs::read_to_string(path).unwrap()).unwrap()
}

/// Paths in it are relative to the example scenarios.
fn scenario(document: &Value) -> Scenario {
    let load =
        |entry: &Value| Ok(entry.as_str().map_or_else(|| vec![entry.clone()], |path| read(&folder().join(path))));
    Scenario::parse(document, aws::market().unwrap(), &load).unwrap()
}

fn example(name: &str) -> Value {
    read(&folder().join(name).with_extension("yaml")).remove(0)
}

/// What a run got wrong. It is empty if the run passed.
fn failures(report: &Report) -> Vec<String> {
    let promises =
        report.promises.iter().filter_map(|result| Some(format!("{}: {}", result.name, result.violation.as_ref()?)));
    let expectations = report.expectations.iter().filter(|result| !result.held);
    promises
        .chain(expectations.map(|result| format!("at {} s, {}: {:?}", result.at, result.expected, result.actual)))
        .collect()
}

#[track_caller]
fn passing_run(document: &Value, seed: u64) -> Report {
    let report = scenario(document).run(seed).unwrap();
    assert!(report.passed, "seed {seed}: {:#?} in {}", failures(&report), document["timeline"]);
    report
}
