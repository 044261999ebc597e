//! Installs the chart, and runs the controller as the release's pods would: with their arguments, environment and
//! ConfigMap, and with their ServiceAccount's token.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use fleetwright_sim::fragments::merged;
use serde_json::{Value, json};

use super::replica::Replica;
use super::{Sandbox, condition};
use crate::{items, manifest, need_program, run};

const NAMESPACE: &str = "kube-system";

pub struct Release<'a> {
    sandbox: &'a Sandbox,
    name: &'static str,
    pod: Value,
    folder: PathBuf,
    started: AtomicUsize,
}

impl Sandbox {
    pub fn helm(&self, arguments: &[&str], values: &Value) -> crate::Ran {
        need_program("helm");
        let mut command = self.command("helm", arguments);
        command.args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/charts/fleetwright"),
            "--namespace",
            NAMESPACE,
            "--values=-",
        ]);
        command
            .env("HELM_CACHE_HOME", self.dir.path().join("helm"))
            .env("KUBECACHEDIR", self.dir.path().join("kubectl"));
        let own = json!({
            "rbac": {"dryRunPods": true},
            "image": {"repository": "fleetwright.invalid/fleetwright"},
            "settings": {"clusterName": self.variable("CLUSTER_NAME"), "interruptionQueue": self.variable("INTERRUPTION_QUEUE")},
        });
        run(command, merged(own, values).to_string())
    }

    pub fn install(&self, name: &'static str, values: &Value) -> Release<'_> {
        self.helm(&["upgrade", "--install", name], values).text();
        let of_release = format!("--selector=app.kubernetes.io/instance={name}");
        let deployments = self.kubectl(&["get", "deployments", "-n", NAMESPACE, &of_release, "-o", "json"], "").json();
        let pod = deployments["items"][0]["spec"]["template"]["spec"].clone();
        let folder = self.dir.path().join(format!("release-{name}"));
        fs::create_dir_all(&folder).unwrap();
        let release = Release { sandbox: self, name, pod, folder, started: AtomicUsize::new(0) };
        release.mount_config_maps();
        release.write_kubeconfig();
        release
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl Release<'_> {
    fn container(&self) -> &Value {
        &self.pod["containers"][0]
    }

    /// With the token of its ServiceAccount.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    /// Where a path of the container is.
    fn inside(&self, path: &str) -> PathBuf {
        self.folder.join(path.trim_start_matches('/'))
    }

    fn mount_config_maps(&self) {
        for mount in items(&self.container()["volumeMounts"]) {
            let volume = items(&self.pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
            let name = text(&volume["configMap"]["name"]);
            let map = self.sandbox.kubectl(&["get", "configmap", name, "-n", NAMESPACE, "-o", "json"], "").json();
            let folder = self.inside(text(&mount["mountPath"]));
            fs::create_dir_all(&folder).unwrap();
            map["data"]
                .as_object()
                .unwrap()
                .iter()
                .for_each(|(file, content)| fs::write(folder.join(file), text(content)).unwrap());
        }
    }

    fn write_kubeconfig(&self) {
        let account = text(&self.pod["serviceAccountName"]);
        let token = self.sandbox.kubectl(&["create", "token", account, "-n", NAMESPACE], "").text();
        let mut config: Value = serde_json::from_slice(&fs::read(self.sandbox.kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"] = json!({"token": token.trim()});
        fs::write(self.kubeconfig(), config.to_string()).unwrap();
    }

    pub fn start_pod(&self) -> Replica {
        let name = format!("{}-{}", self.name, self.started.fetch_add(1, Ordering::SeqCst));
        let mut command = Command::new(env!("CARGO_BIN_EXE_fleetwright"));
        command.env_clear().env("HOSTNAME", &name).env("KUBECONFIG", self.kubeconfig());
        for argument in items(&self.container()["args"]).iter().map(text) {
            command.arg(if argument.starts_with('/') { self.inside(argument) } else { argument.into() });
        }
        for variable in items(&self.container()["env"]) {
            let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                Some("metadata.name") => &name,
                Some("metadata.namespace") => NAMESPACE,
                _ => text(&variable["value"]),
            };
            command.env(text(&variable["name"]), value);
        }
        // What the pod would get from EKS.
        let all = run(self.sandbox.command("env", &[]), "").text();
        command.envs(all.lines().filter(|line| line.starts_with("AWS_")).filter_map(|line| line.split_once('=')));
        Replica::start(self.sandbox, command, name, text(&self.container()["readinessProbe"]["httpGet"]["path"]))
    }

    /// Its pods' requests, from the API server's audit log.
    pub fn requests(&self) -> Vec<Value> {
        let user = format!("system:serviceaccount:{NAMESPACE}:{}", text(&self.pod["serviceAccountName"]));
        let log = fs::read_to_string(self.sandbox.dir.path().join("logs/audit.log")).unwrap();
        let entries = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        entries
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|entry| entry["user"]["username"] == user)
            .collect()
    }

    /// The controller gets by without some permissions, so an outcome alone would not show that one is missing.
    #[track_caller]
    pub fn assert_nothing_was_forbidden(&self) {
        let requests = self.requests();
        let forbidden = requests.iter().filter(|entry| entry["responseStatus"]["code"] == 403);
        let reasons = std::collections::BTreeSet::from_iter(
            forbidden.map(|entry| entry["responseStatus"]["message"].to_string()),
        );
        assert!(!requests.is_empty() && reasons.is_empty(), "{reasons:#?}");
    }
}

#[test]
#[ignore = "needs helm"]
fn the_releases_role_suffices_for_every_kind_of_work() {
    let sandbox = Sandbox::start(&["--no-controller", "-f", "manifests/gates.yaml"]);
    let gates = json!({"staticCapacity": true, "nodeOverlay": true, "capacityBuffer": true});
    let values = json!({"settings": {"featureGates": gates}, "config": {"claim": {"youngFor": "7m"}}});
    let release = sandbox.install("fleetwright", &values);
    let mut pod = release.start_pod();
    sandbox.until("the buffer has its room, and the overlay is in force", || {
        condition(&sandbox.list("capacitybuffers")[0], "Provisioning")["status"] == "True"
            && condition(&sandbox.list("nodeoverlays")[0], "Ready")["status"] == "True"
    });
    sandbox.apply(&manifest("workers").replace("[on-demand]", "[spot]").replace("30s", "0s"));
    sandbox.until_running(4);
    let settings = sandbox.on_laptop(&["config", "--pool", "workers"]).text();
    assert!(settings.lines().any(|line| line.contains("claim.youngFor") && line.contains("7m")), "{settings}");

    sandbox.fault("{kind: SpotInterruption, count: 1}");
    sandbox.until_event("Pod", "Evicted", "");
    sandbox.until_running(4);
    sandbox.fault("{kind: Terminate, announced: true, match: {capacityType: spot}, count: 2}");
    sandbox.until_event("NodeClaim", "InstanceTerminating", "");
    sandbox.scale("worker", 1);
    sandbox.until_event("NodeClaim", "DisruptionTerminating", "only daemons");
    sandbox.kubectl(&["delete", "deployments,nodepools,ec2nodeclasses", "--all", "--wait=false"], "").text();
    sandbox.until("nothing is left", || {
        sandbox.alive().is_empty() && sandbox.list("nodes,nodeclaims,ec2nodeclasses").is_empty()
    });
    pod.stop();
    release.assert_nothing_was_forbidden();
}

#[test]
#[ignore = "needs helm"]
fn the_release_may_change_only_its_own_leases_and_a_pods_nomination() {
    let sandbox = Sandbox::start(&["--no-controller"]);
    let release = sandbox.install("fleetwright", &json!({}));
    // kubectl reads a subresource before it patches it.
    for command in [
        "run web --image=pause",
        "create role reader --verb=get --resource=pods/status",
        "create rolebinding reader --role=reader --serviceaccount=kube-system:fleetwright",
    ] {
        sandbox.kubectl(&Vec::from_iter(command.split(' ')), "").text();
    }
    sandbox.apply(
        "apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: kube-scheduler, namespace: kube-system}",
    );
    let own = format!("--kubeconfig={}", release.kubeconfig().display());
    let attempt = |command: &str| sandbox.kubectl(&Vec::from_iter(command.split(' ').chain([own.as_str()])), "");
    let patch = |patch: Value| attempt(&format!("patch pod web --subresource=status --type=merge -p {patch}"));
    sandbox.until("the policy is in force", || {
        attempt("delete lease kube-scheduler -n kube-system --dry-run=server").errors.contains("only its own Leases")
    });
    for change in [json!({"status": {"podIP": "192.0.2.1"}}), json!({"metadata": {"labels": {"run": "other"}}})] {
        let ran = patch(change);
        assert!(ran.errors.contains("only a pod's nominatedNodeName"), "{}", ran.errors);
    }
    patch(json!({"status": {"nominatedNodeName": "node"}})).text();
}
