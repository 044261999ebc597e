//! `fleetwright simulate`.

use crate::{fleetwright, run};

#[test]
fn the_same_seed_gives_the_same_bytes() {
    let output =
        |seed| run(fleetwright(&["simulate", "scenarios/launch-error.yaml", "--seed", seed, "-o", "json"]), "").text();
    let first = output("5");
    assert_eq!(first, output("5"));
    assert_ne!(first.replace("\"seed\": 5", "\"seed\": 6"), output("6"));
}

#[test]
fn an_unmet_expectation_is_shown_and_ends_with_status_1() {
    let ran = run(fleetwright(&["simulate", "-"]), "{duration: 1m, expect: [{measure: nodes, equals: 1}]}");
    assert_eq!(ran.status, Some(1));
    assert!(ran.out.lines().any(|line| line.starts_with("FAILED") && line.contains("nodes = 1")), "{}", ran.out);
}

#[test]
fn a_bad_scenario_is_named_by_its_field() {
    for (rest, field) in [
        ("timeline: [{at: 2m, crash: {}}]", "timeline[0].at"),
        ("timeline: [{at: 1s, fault: {kind: Meteor}}]", "timeline[0].fault.kind"),
        ("timeline: [{at: 1s, scale: {name: absent, replicas: 1}}]", "there is no Deployment default/absent"),
        ("manifests: [absent.yaml]", "manifests[0]: absent.yaml"),
        ("expect: [{measure: nodes}]", "expect[0].equals"),
        ("settings: {claim: {launchTimeout: never}}", "claim.launchTimeout"),
        ("version: 99", "version"),
    ] {
        run(fleetwright(&["simulate", "-"]), format!("duration: 1m\n{rest}"))
            .assert_bad_input(&["standard input", field]);
    }
}
