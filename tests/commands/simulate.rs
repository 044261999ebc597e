//! `fleetwright simulate`.

use serde_json::json;

use crate::services::{planned_price, services};
use crate::{fleetwright, items, run};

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
fn a_promise_that_the_run_was_too_short_for_says_so() {
    let simulate = |duration: &str, format: &str| {
        let scenario = json!({"duration": duration, "manifests": ["manifests/base.yaml", "manifests/workers.yaml"]});
        run(fleetwright(&["simulate", "-", "-o", format]), scenario.to_string())
    };
    let unjudged = |duration: &str| {
        let report = simulate(duration, "json").json();
        let promises = items(&report["promises"]).iter().filter(|promise| promise["judged"] != true);
        Vec::from_iter(promises.map(|promise| promise["name"].clone()))
    };
    assert_eq!(unjudged("10m"), ["progress", "fixed-point", "no-leftovers"]);
    assert_eq!(unjudged("30m"), [""; 0]);
    let table = simulate("10m", "table").text();
    let row = table.lines().find(|line| line.contains("promise fixed-point")).unwrap();
    assert!(row.starts_with("not judged") && row.contains("needs 17m more"), "{table}");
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
        ("clockSkew: [soon]", "clockSkew[0]"),
        ("instanceTypes: [m5.*, z9.*]", "instanceTypes[1]"),
        ("timeline: [{at: 1s, panic: {actor: stagehand}}]", "timeline[0].panic.actor"),
        ("timeline: [{at: 1s, patch: {kind: Node, name: a}}]", "timeline[0].patch.with"),
        ("timeline: [{at: 1s, flakyApi: {percent: 101, for: 1s}}]", "timeline[0].flakyApi.percent"),
        ("version: 99", "version"),
    ] {
        run(fleetwright(&["simulate", "-"]), format!("duration: 1m\n{rest}"))
            .assert_bad_input(&["standard input", field]);
    }
}

#[test]
fn a_shrunken_workload_settles_near_the_price_of_a_fresh_plan_and_stays_still() {
    let ceiling = 1.05 * planned_price(services(32, 3));
    let still = ["launches", "evictions"].map(|measure| json!({"measure": measure, "since": "1h", "equals": 0}));
    let scenario = json!({
        "duration": "25h",
        "manifests": ([vec![json!("manifests/base.yaml")], services(32, 1)].concat()),
        "timeline": [{"at": "10m", "apply": services(32, 3)}, {"at": "1h", "expect": [{"measure": "pricePerHour", "atMost": ceiling}]}],
        "expect": still,
    });
    let ran = run(fleetwright(&["simulate", "-"]), scenario.to_string());
    assert_eq!(ran.status, Some(0), "{}{}", ran.out, ran.errors);
}

#[test]
fn a_report_is_one_file_of_charts_in_which_text_stays_text() {
    let (file, hostile) = (tempfile::NamedTempFile::new().unwrap(), "<script>alert(1)</script>");
    let scenario = serde_json::json!({"description": hostile, "duration": "5m", "manifests": ["manifests/base.yaml", "manifests/workers.yaml"]});
    let args = ["simulate", "-", "-o", "json", "--report", file.path().to_str().unwrap()];
    let report: serde_json::Value =
        serde_json::from_str(&run(fleetwright(&args), scenario.to_string()).text()).unwrap();
    let page = std::fs::read_to_string(&file).unwrap();
    assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains("<script") && !page.contains("://"));
    let peak = |title: &str| {
        page.split(&format!("<h2>{title}</h2>"))
            .nth(1)
            .unwrap()
            .split("</text>")
            .nth(1)
            .unwrap()
            .rsplit('>')
            .next()
            .unwrap()
    };
    assert_eq!(["Instances", "Pending pods"].map(peak), ["4", "4"]);
    let figure = |path: &str| report["summary"].pointer(path).unwrap().as_f64().unwrap();
    assert_eq!(peak("Dollars so far"), format!("{:.3}", figure("/cost")));
    assert_eq!(peak("Pod-seconds of waiting so far"), format!("{:.0}", figure("/podWaitSeconds/total")));
}

#[test]
fn a_random_scenario_replays_from_its_printed_file() {
    let json = |args: &[&str], input: &str| -> serde_json::Value {
        serde_json::from_str(&run(fleetwright(args), input).text()).unwrap()
    };
    let campaign = json(&["simulate", "--random", "--seed", "7", "-o", "json"], "");
    assert_eq!([&campaign["passed"], &campaign["seeds"], &campaign["failures"]], [&json!(true), &json!(1), &json!([])]);
    let file = run(fleetwright(&["simulate", "--random", "--seed", "7", "--print"]), "").text();
    let replay = json(&["simulate", "-", "-o", "json"], &file);
    for figure in ["seconds", "launches", "terminations", "evictions"] {
        assert_eq!(replay["summary"][figure], campaign[figure], "{figure}");
    }
    assert!(!items(&campaign["allowances"]).is_empty());
    assert_eq!(replay["allowances"], campaign["allowances"]);
}

#[test]
fn the_options_of_a_campaign_go_with_no_file() {
    for args in [
        &["simulate"][..],
        &["simulate", "-", "--random"],
        &["simulate", "-", "--seeds", "2"],
        &["simulate", "--random", "--seeds", "0"],
    ] {
        assert_eq!(run(fleetwright(args), "").status, Some(2), "{args:?}");
    }
}
