//! `fleetwright config`, and the options that `run` refuses.

use serde_json::{Value, json};

use crate::{fleetwright, items, manifest, project_file, run};

#[test]
fn each_value_names_the_strongest_layer_that_sets_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let settings = "{provisioner: {batchIdle: 2s, batchMax: 20s}, pool: {maxTypes: 9, minValuesPolicy: BestEffort}, claim: {youngFor: 1h}}";
    std::fs::write(&file, settings).unwrap();
    let mut command = fleetwright(&[
        "config",
        "--pool",
        "workers",
        "-f",
        "-",
        "--changed",
        "-o",
        "json",
        "--batch-max-duration",
        "40s",
    ]);
    command.arg("--config").arg(file.path()).envs([
        ("BATCH_IDLE_DURATION", "3s"),
        ("BATCH_MAX_DURATION", "30s"),
        ("MIN_VALUES_POLICY", "BestEffort"),
    ]);
    let own = "{name: workers, annotations: {fleetwright.io/config: 'pool: {minValuesPolicy: Strict}'}}";
    assert_eq!(
        run(command, manifest("workers").replace("{name: workers}", own)).json(),
        json!([
            {"key": "provisioner.batchIdle", "value": "3s", "source": "environment", "name": "BATCH_IDLE_DURATION"},
            {"key": "provisioner.batchMax", "value": "40s", "source": "flag", "name": "--batch-max-duration"},
            {"key": "pool.minValuesPolicy", "value": "Strict", "source": "annotation"},
            {"key": "pool.maxTypes", "value": 9, "source": "file"},
            {"key": "claim.youngFor", "value": "1h", "source": "file"},
        ])
    );
}

#[test]
fn the_schema_has_every_key_with_its_default_and_the_defaults_read_back() {
    let (schema, entries) =
        (run(fleetwright(&["config", "--schema"]), "").json(), run(fleetwright(&["config", "-o", "json"]), "").json());
    let mut file = json!({});
    for entry in items(&entries) {
        let path = || entry["key"].as_str().unwrap().split('.');
        let described = path().fold(&schema, |section, key| &section["properties"][key]);
        assert!(described["default"] == entry["value"] && described["description"].is_string(), "{entry}");
        *path().fold(&mut file, |section, key| &mut section[key]) = entry["value"].clone();
    }
    let values = |entries: &Value| Vec::from_iter(items(entries).iter().map(|entry| entry["value"].clone()));
    assert!(values(&entries).len() > 100);
    assert_eq!(
        values(&run(fleetwright(&["config", "--config", "-", "-o", "json"]), file.to_string()).json()),
        values(&entries)
    );
}

#[test]
fn the_reference_page_is_the_generated_one() {
    let page = run(fleetwright(&["config", "--reference"]), "").text();
    assert!(
        page == project_file("docs/settings-reference.md"),
        "run: fleetwright config --reference > docs/settings-reference.md"
    );
}

#[test]
fn a_bad_layer_is_named_with_its_key() {
    run(fleetwright(&["config", "--config", "-"]), "claim: {evictionRetry: {frist: 1s}}").assert_bad_input(&[
        "standard input",
        "claim.evictionRetry.frist",
        "first",
    ]);
    let pool = manifest("workers")
        .replace("{name: workers}", "{name: workers, annotations: {fleetwright.io/config: 'claim: {youngFor: 1d}'}}");
    run(fleetwright(&["config", "--pool", "workers", "-f", "-"]), pool)
        .assert_bad_input(&["workers", "claim.youngFor"]);
    run(fleetwright(&["config", "--pool", "other", "-f", "manifests/workers.yaml"]), "")
        .assert_bad_input(&["no NodePool other"]);
}

#[test]
fn run_warns_of_tracing_options_that_it_cannot_follow_and_goes_on() {
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift"),
        ("OTEL_TRACES_SAMPLER", "sometimes"),
        ("OTEL_TRACES_SAMPLER_ARG", "150%"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
    ] {
        let mut command = fleetwright(&["run", "--cluster-name", "test", "--listen-address", "127.0.0.1"]);
        command.envs([("METRICS_PORT", "0"), ("HEALTH_PROBE_PORT", "0"), ("VIEW_ADDRESS", "127.0.0.1:0")]);
        command.envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1"),
            ("OTEL_TRACES_SAMPLER", "traceidratio"),
            (name, value),
        ]);
        let ran = run(command, "");
        let said = ran.out + &ran.errors;
        assert!(said.lines().any(|line| ["WARN", name, value].iter().all(|word| line.contains(word))), "{said}");
        assert!(said.contains("cannot find a cluster") && !said.contains("no spans are exported"), "{said}");
    }
}
