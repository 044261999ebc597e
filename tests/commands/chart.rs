//! The chart and the image.

use std::process::Command;

use serde_json::{Value, json};

use crate::{Ran, fleetwright, items, need_program, needed_path, project_file, run};

fn helm(arguments: &[&str], values: &Value) -> Ran {
    need_program("helm");
    let mut command = Command::new("helm");
    command.current_dir(env!("CARGO_MANIFEST_DIR")).env("KUBECONFIG", "/dev/null").args(arguments);
    command.args([
        "charts/fleetwright",
        "--set=image.repository=fleetwright.invalid/own,settings.clusterName=own",
        "--values=-",
    ]);
    run(command, values.to_string())
}

fn render(values: &Value) -> Vec<Value> {
    serde_saphyr::from_multiple(&helm(&["template", "own"], values).text()).unwrap()
}

fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

#[test]
fn the_charts_crds_and_schema_are_the_binarys() {
    let crds = run(fleetwright(&["crds"]), "").text();
    assert!(
        crds == project_file("charts/fleetwright/files/crds.yaml"),
        "run: fleetwright crds > charts/fleetwright/files/crds.yaml"
    );
    let schema: Value = serde_json::from_str(&project_file("charts/fleetwright/values.schema.json")).unwrap();
    assert!(
        schema["properties"]["config"] == run(fleetwright(&["config", "--schema"]), "").json(),
        "put the output of `fleetwright config --schema` at properties.config of values.schema.json"
    );
}

#[test]
#[ignore = "needs helm"]
fn no_tool_that_prunes_may_take_the_crds() {
    const ARGO: &str = "argocd.argoproj.io/sync-options";
    for (own, options) in [
        (json!({}), "Prune=false,Delete=false"),
        (json!({ARGO: "ServerSideApply=true"}), "Prune=false,Delete=false,ServerSideApply=true"),
    ] {
        let objects = render(&json!({"crds": {"annotations": own}}));
        let crds = Vec::from_iter(objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition"));
        assert_eq!(crds.len(), 5);
        for annotations in crds.iter().map(|crd| &crd["metadata"]["annotations"]) {
            let marks =
                ["helm.sh/resource-policy", "kustomize.toolkit.fluxcd.io/prune", ARGO].map(|key| &annotations[key]);
            assert_eq!(marks, ["keep", "disabled", options]);
        }
    }
}

#[test]
#[ignore = "needs helm"]
fn a_return_to_shadow_mode_keeps_the_crds_that_were_asked_for() {
    let objects = render(&json!({"shadow": true, "crds": {"install": true}}));
    assert_eq!(objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition").count(), 5);
}

#[test]
#[ignore = "needs helm"]
fn the_chart_passes_lint_and_refuses_bad_values_by_name() {
    let all = json!({"serviceMonitor": {"enabled": true}, "prometheusRule": {"enabled": true}, "dashboard": {"enabled": true}});
    for values in [json!({}), json!({"shadow": true}), all] {
        helm(&["lint", "--strict"], &values).text();
    }
    for (values, word) in [
        (json!({"config": {"claim": {"launchTimeuot": "1s"}}}), "launchTimeuot"),
        (json!({"replicas": 2, "leaderElection": {"enabled": false}}), "replica"),
    ] {
        let ran = helm(&["template", "own"], &values);
        assert!(ran.status == Some(1) && ran.errors.contains(word), "{}", ran.errors);
    }
}

#[test]
#[ignore = "needs helm"]
fn the_settings_of_an_earlier_release_pass_as_values() {
    let config: Value = serde_json::from_str(&project_file("tests/stored/0.1/settings.json")).unwrap();
    let objects = render(&json!({"config": config}));
    let file = only(&objects, "ConfigMap")["data"]["settings.yaml"].as_str().unwrap();
    let ran = run(fleetwright(&["config", "--config", "-"]), file);
    assert!(ran.status == Some(0) && ran.errors.contains("launcher.settleTime"), "{}", ran.errors);
}

#[test]
#[ignore = "needs helm"]
fn values_reach_the_settings_and_karpenters_win_only_where_they_are_given() {
    let config = json!({"provisioner": {"batchIdle": "3s", "batchMax": "7s"}});
    let objects = render(
        &json!({"config": config, "settings": {"batchMaxDuration": "9s", "featureGates": {"nodeRepair": true, "spotToSpotConsolidation": false}}}),
    );
    let mut command = fleetwright(&["config", "--config", "-"]);
    let container = &only(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    command.envs(items(&container["env"]).iter().filter_map(|own| own["name"].as_str().zip(own["value"].as_str())));
    let settings = run(command, only(&objects, "ConfigMap")["data"]["settings.yaml"].as_str().unwrap()).text();
    for (key, value) in [
        ("provisioner.batchIdle", "3s"),
        ("provisioner.batchMax", "9s"),
        ("disruption.nodeRepair", "true"),
        ("features.spotToSpotConsolidation", "false"),
    ] {
        assert!(settings.lines().any(|line| line.split_whitespace().take(2).eq([key, value])), "{key} in {settings}");
    }
}

#[test]
#[ignore = "needs helm"]
fn whatever_is_watched_can_be_asked_for_by_name() {
    let objects = render(&json!({}));
    let allows = |rule: &Value, verb: &str| items(&rule["verbs"]).contains(&json!(verb));
    let watching =
        Vec::from_iter(objects.iter().flat_map(|own| items(&own["rules"])).filter(|rule| allows(rule, "watch")));
    assert!(!watching.is_empty() && watching.iter().all(|rule| allows(rule, "get")), "{watching:?}");
}

#[test]
#[ignore = "needs helm"]
fn the_pod_has_no_privileges() {
    let objects = render(&json!({}));
    let pod = &only(&objects, "Deployment")["spec"]["template"]["spec"];
    let mut context = pod["securityContext"].clone();
    json_patch::merge(&mut context, &pod["containers"][0]["securityContext"]);
    for (path, value) in [
        ("/runAsNonRoot", json!(true)),
        ("/readOnlyRootFilesystem", json!(true)),
        ("/allowPrivilegeEscalation", json!(false)),
        ("/capabilities/drop", json!(["ALL"])),
        ("/seccompProfile/type", json!("RuntimeDefault")),
    ] {
        assert_eq!(context.pointer(path), Some(&value), "{path}");
    }
}

/// No container engine is needed.
#[test]
#[ignore = "needs IMAGE_TARGET_DIR: a folder for a release build"]
fn the_images_build_command_gives_its_entry_point_without_the_simulator() {
    let target = needed_path("IMAGE_TARGET_DIR");
    let dockerfile = project_file("Dockerfile");
    let after = |start: &str| dockerfile.lines().find_map(|line| line.strip_prefix(start)).unwrap();
    let mut build = Command::new("sh");
    build.args(["-c", after("RUN ")]).current_dir(env!("CARGO_MANIFEST_DIR")).env("CARGO_TARGET_DIR", &target);
    run(build, "").text();
    let (built, copy) = after("COPY --from=build /source/target/").split_once(' ').unwrap();
    assert_eq!(serde_json::from_str::<Value>(after("ENTRYPOINT ")).unwrap(), json!([copy]));
    let start = |arguments: &[String]| {
        let mut command = Command::new(target.join(built));
        command.env_clear().args(arguments);
        run(command, "")
    };
    start(&serde_json::from_str::<Vec<_>>(after("CMD ")).unwrap()).assert_bad_input(&["--cluster-name"]);
    start(&["sandbox".to_owned()]).assert_bad_input(&["unrecognized subcommand"]);
}
