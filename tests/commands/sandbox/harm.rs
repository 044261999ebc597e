//! What must cost a workload nothing, on a real control plane.

use serde_json::{Value, json};

use super::{Sandbox, condition};
use crate::manifest;

#[test]
fn a_stateful_sets_pod_that_takes_forty_seconds_to_stop_comes_back_to_its_node() {
    let sandbox = Sandbox::start(&["--pod-stop-time", "40s"]);
    let set = manifest("workers")
        .replace("consolidateAfter: 30s", "consolidateAfter: 0s")
        .replace("kind: Deployment", "kind: StatefulSet")
        .replace("replicas: 4", "replicas: 1")
        .replace("      nodeSelector:", "      terminationGracePeriodSeconds: 60\n      nodeSelector:");
    sandbox.apply(&set);
    sandbox.until_running(1);
    let first = sandbox.list("pods").remove(0);
    // Beyond this, nothing keeps a node for having just been bought.
    sandbox.until("the claim says why its node stays", || {
        sandbox.list("nodeclaims").iter().any(|claim| condition(claim, "Retained")["reason"] == "Policy")
    });

    sandbox.kubectl(&["rollout", "restart", "statefulset/worker"], "").text();
    sandbox.until("the pod has been made again", || {
        sandbox.list("pods").iter().any(|pod| pod["metadata"]["uid"] != first["metadata"]["uid"])
    });
    sandbox.until_running(1);
    let second = sandbox.list("pods").remove(0);
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let restarted = time(&second["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]);
    assert!(time(&second["metadata"]["creationTimestamp"]) - restarted >= 40);
    assert_eq!((&second["spec"]["nodeName"], sandbox.launched().len()), (&first["spec"]["nodeName"], 1));
}

#[test]
#[ignore = "slow: a control plane of its own"]
fn the_sandboxs_etcd_answers_only_a_client_with_its_certificate() {
    let sandbox = Sandbox::start(&["--no-controller"]);
    let flags = std::fs::read_to_string(format!("/proc/{}/cmdline", sandbox.pid("etcd"))).unwrap();
    let flag = |name: &str| flags.split('\0').find_map(|flag| flag.strip_prefix(name)).unwrap();
    let file = |name: &str| std::fs::read(flag(name)).unwrap();
    let authority = reqwest::Certificate::from_pem(&file("--trusted-ca-file=")).unwrap();
    let client = || reqwest::blocking::Client::builder().no_proxy().tls_certs_only([authority.clone()]);
    let identity = reqwest::Identity::from_pem(&[file("--cert-file="), file("--key-file=")].concat()).unwrap();
    let url = format!("{}/version", flag("--listen-client-urls="));
    assert!(client().identity(identity).build().unwrap().get(&url).send().unwrap().status().is_success());
    assert!(client().build().unwrap().get(&url).send().is_err());
}

#[test]
#[ignore = "slow: a control plane of its own"]
fn an_eviction_is_asked_for_although_its_budget_will_refuse_it() {
    let sandbox = Sandbox::start(&["-f", "manifests/workers.yaml"]);
    sandbox.kubectl(&["create", "pdb", "worker", "--selector=app=worker", "--max-unavailable=0"], "").text();
    sandbox.until_running(4);
    sandbox.kubectl(&["delete", "nodeclaims", "--all", "--wait=false"], "").text();
    sandbox.until("the API server has refused an eviction for each pod", || {
        let metrics = sandbox.kubectl(&["get", "--raw=/metrics"], "").text();
        super::sum_of(&metrics, "apiserver_request_total", &[r#"subresource="eviction""#, r#"code="429""#]) >= 4.0
    });
    assert_eq!(sandbox.launched().len(), 4);
}

#[test]
#[ignore = "slow: a control plane of its own"]
fn a_controller_with_another_clusters_kubeconfig_launches_and_ends_nothing() {
    let production = Sandbox::start(&["-f", "manifests/workers.yaml"]);
    let other = Sandbox::start(&["--no-controller", "-f", "manifests/fleet.yaml"]);
    production.until_running(4);
    let settings = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&settings, json!({"garbage": {"interval": "1s", "minAge": "1s"}}).to_string()).unwrap();
    let kubeconfig = format!("KUBECONFIG={}", other.kubeconfig().display());
    // As it is not Ready it would take no Lease, and so never look for instances.
    let config = format!("--config={}", settings.path().display());
    let run = [&kubeconfig, env!("CARGO_BIN_EXE_fleetwright"), "run", "--disable-leader-election", &config];
    let astray =
        super::replica::Replica::start(&production, production.command("env", &run), "astray".to_owned(), "/healthz");
    production.until("it says what is wrong", || astray.has_logged("is not that of this EKS cluster"));
    let lists = || {
        astray
            .metric("karpenter_cloudprovider_duration_seconds_count", &[r#"controller="garbage""#, r#"method="List""#])
    };
    production.until("it has looked for abandoned instances again and again", || lists() >= 10.0);
    assert_eq!((production.alive().len(), production.launched().len()), (4, 4));
    assert_eq!(astray.metric("karpenter_nodeclaims_created_total", &[]), 0.0);
}
