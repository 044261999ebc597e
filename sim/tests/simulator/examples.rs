//! The scenarios in `examples/scenarios`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use crate::{example, failures, folder, read, scenario};

pub const FAULT_KINDS: &str = "CallError Clear Denied EmptyLists ExpiredCredentials Impaired KubeletRestart LaunchError \
    LostReply Maintenance NeverJoins NewImage NoAccessEntry NoCapacity NoSpotRole Outage \
    RebalanceAdvice ReservationEnds RuleDisabled SlowBoot SlowCalls SmallerNode SpotInterruption \
    Terminate Throttle UnknownDaemon UnknownTaint VcpuQuota ZonalShift";

fn all() -> BTreeSet<PathBuf> {
    folder().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn every_example_keeps_its_expectations_and_is_judged_to_keep_every_promise() {
    let mut failed = Vec::new();
    for path in all() {
        let scenario = scenario(&read(&path)[0]);
        for seed in 1..=3 {
            let report = scenario.run(seed).unwrap();
            assert!(!report.expectations.is_empty(), "{} expects nothing", path.display());
            let unjudged = report.promises.iter().filter_map(|promise| {
                Some(format!("{} is not judged, as {}", promise.name, promise.not_judged_because.as_ref()?))
            });
            let wrong = failures(&report).into_iter().chain(unjudged);
            failed.extend(wrong.map(|how| format!("{:?}, seed {seed}: {how}", path.file_stem().unwrap())));
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn every_fault_has_an_example() {
    let timelines = all().into_iter().flat_map(|path| read(&path)[0]["timeline"].as_array().cloned()).flatten();
    let shown: BTreeSet<_> = timelines.filter_map(|step| step["fault"]["kind"].as_str().map(str::to_owned)).collect();
    assert_eq!(Vec::from_iter(shown).join(" "), FAULT_KINDS);
}

#[test]
fn a_seed_decides_the_whole_report() {
    for name in ["crash", "launch-error", "spot-interruption"] {
        let scenario = scenario(&example(name));
        let run = |seed| json!(scenario.run(seed).unwrap().timeline).to_string();
        assert_eq!(run(7), run(7), "{name}");
        assert_ne!(run(7), run(8), "{name}");
    }
}

#[test]
fn an_expectation_that_is_not_met_fails_the_run() {
    let mut document = example("daemon-overhead");
    document["expect"] = json!([{"measure": "launches", "equals": 2}]);
    let report = scenario(&document).run(1).unwrap();
    assert!(!report.passed);
    assert_eq!(failures(&report), ["at 1800 s, launches = 2: Some(1.0)"]);
}
