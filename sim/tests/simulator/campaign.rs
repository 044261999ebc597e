//! Random scenarios. `FLEETWRIGHT_SEEDS=0..10000` runs more than the fixed set.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::Path;

use fleetwright_sim::aws;
use fleetwright_sim::campaign::{self, Campaign};
use serde_json::json;

use crate::examples::FAULT_KINDS;
use crate::read;

const FIXED_SET: Range<u64> = 0..100;
const OTHER_STEPS: &str = "apply, scale, crash, stop, cutOff, panic, flakyApi, throttledLists, staleWatch, \
    patch NodePool, patch EC2NodeClass, patch NodeClaim, patch Node, patch Deployment, patch StatefulSet, \
    delete NodePool, delete EC2NodeClass, delete NodeClaim, delete Node, delete Pod, \
    force NodePool, force EC2NodeClass, force NodeClaim, force Node, \
    OtherCluster, Unmanaged, CopiesLabels, CopiesProviderId, CopiesProviderIdByAddress, NamesOtherCluster";

fn sound() -> Campaign {
    Campaign::new(aws::market().unwrap())
}

#[test]
fn the_fixed_set_passes_and_carries_out_every_kind_of_step() {
    let seeds = std::env::var("FLEETWRIGHT_SEEDS").map_or(FIXED_SET, |range| {
        let (first, end) = range.split_once("..").expect("FLEETWRIGHT_SEEDS is a range such as 0..10000");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let tally = sound().run(seeds, std::thread::available_parallelism().unwrap(), &|_, _| {});
    assert!(tally.breaches.is_empty(), "{:#?}", tally.breaches);
    let kinds = FAULT_KINDS.split(' ').chain(OTHER_STEPS.split(", "));
    assert_eq!(Vec::from_iter(kinds.filter(|kind| !tally.steps.contains_key(*kind))), [""; 0]);
}

/// Each has shown a fault in the controller or in a check. They are files, since a seed changes with the generator.
#[test]
fn the_kept_scenarios_pass() {
    let sound = sound();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kept");
    let paths = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert!(!paths.is_empty());
    let breaches = Vec::from_iter(paths.iter().filter_map(|path| Some((path, sound.breach(&read(path)[0])?))));
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn the_fixed_set_has_every_circumstance() {
    let all = Vec::from_iter(FIXED_SET.map(|seed| campaign::scenario(seed).to_string()));
    for words in [
        r#""clockSkew""#,
        r#""afterWrites""#,
        r#""finalizers":null"#,
        r#""pollInterval""#,
        r#""watchReplayPercent":20"#,
        "StatefulSet",
        "local-path",
        "ScheduleAnyway",
        r#""priority""#,
        "staticCapacity",
        "podAffinity",
        r#""provisioner":{"limits""#,
    ] {
        assert!(all.iter().any(|text| text.contains(words)), "{words}");
    }
}

#[test]
fn the_result_does_not_depend_on_the_number_of_jobs() {
    let with = |jobs| json!(sound().run(1..3, NonZeroUsize::new(jobs).unwrap(), &|_, _| {}));
    let alone = with(1);
    assert_eq!((&alone, &alone["seeds"]), (&with(2), &json!(2)));
}
