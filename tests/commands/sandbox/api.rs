//! The CRDs on a real API server, and what the controller says of objects that it cannot act on.

use serde_json::json;

use super::{Sandbox, condition};
use crate::{fleetwright, manifest, run};

#[test]
fn the_api_server_and_plan_refuse_the_same_objects() {
    let sandbox = Sandbox::start_with(&[], &["--no-controller"]);
    sandbox.kubectl(&["apply", "--server-side", "-f", "-"], &run(fleetwright(&["crds"]), "").text()).text();
    for (file, from, to) in [
        ("web", "[on-demand]", "[]"),
        ("web", "limits:", "weight: 101\n  limits:"),
        ("web", "consolidateAfter: 30s", "consolidateAfter: 1d"),
        ("web", "30s}", "30s, budgets: [{nodes: '1', schedule: '@daily'}]}"),
        ("web", "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-colour"),
        ("web", "operator: In, values: [m5, m6i]", "operator: Gt, values: [m5]"),
        ("base", "role: sandbox-node", "role: a\n  instanceProfile: b"),
        ("base", "al2023@latest}", "al2023@latest}, {id: ami-123}"),
        ("base", "role: sandbox-node", "role: a\n  tags: {karpenter.sh/nodepool: mine}"),
    ] {
        let edited = manifest(file).replace(from, to);
        let refusal = sandbox.kubectl(&["apply", "--dry-run=server", "-f", "-"], &edited);
        assert!(refusal.status == Some(1) && refusal.errors.contains("is invalid"), "{to}: {}", refusal.errors);
        run(fleetwright(&["plan", "-f", "-"]), &edited).assert_bad_input(&["spec"]);
    }
    sandbox.apply_example("snug");
    assert_eq!(sandbox.list("nodepools")[0]["spec"]["disruption"]["budgets"], json!([{"nodes": "10%"}]));
}

#[test]
#[ignore = "slow: a control plane of its own"]
fn an_object_that_cannot_be_acted_on_says_why_and_affects_no_other() {
    let sandbox = Sandbox::start(&[]);
    let class = manifest("base").split("---").next().unwrap().replace("name: default", "name: odd");
    sandbox.apply(&class.replace("role:", "userData: 'MIME-Version: 1.0'\n  role:"));
    sandbox.apply(
        &manifest("web")
            .replace("limits: {cpu: 200}", "weight: 99")
            .replace("30s}", "30s, budgets: [{nodes: '1', schedule: '99 * * * *', duration: 1h}]}"),
    );
    sandbox.apply_example("daemon-overhead");
    sandbox.apply_example("workers");
    sandbox.kubectl(&["annotate", "nodepool", "team", "fleetwright.io/config=claim: {launchTimeot: 1s}"], "").text();
    sandbox.scale("web", 0);
    sandbox.until_running(5);
    for (kind, name, (of, status), words) in [
        ("ec2nodeclass", "odd", ("Ready", "False"), "spec.userData"),
        ("nodepool", "default", ("DisruptionPaused", "True"), "spec.disruption.budgets[0].schedule"),
        ("nodepool", "team", ("AllSettingsApplied", "False"), "launchTimeot"),
    ] {
        sandbox.until(&format!("{name} names {words}"), || {
            let object = sandbox.kubectl(&["get", kind, name, "-o", "json"], "").json();
            condition(&object, of)["status"] == status && condition(&object, of)["message"].to_string().contains(words)
        });
    }
}

#[test]
#[ignore = "slow: a control plane of its own"]
fn an_exported_catalog_gives_plan_real_prices() {
    let sandbox = Sandbox::start(&["--no-controller"]);
    let catalog = run(sandbox.command(env!("CARGO_BIN_EXE_fleetwright"), &["catalog", "export"]), "").text();
    let plan =
        run(fleetwright(&["plan", "-f", "manifests/workers.yaml", "--catalog", "-", "-o", "json"]), catalog).json();
    assert_eq!((&plan["pricePerHour"], &plan["launch"][0]["priceIsEstimate"]), (&json!(0.384), &json!(false)));
}
