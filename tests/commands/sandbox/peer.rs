//! Against stock Karpenter v1.14.1. `PEER_BIN` names its controller, and `PEER_SRC` its source tree.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Child;

use fleetwright_sim::aws::System;
use fleetwright_sim::kubelet::user_data::decode;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{Sandbox, free_port};
use crate::services::list;
use crate::{fleetwright, items, manifest, needed_path, run};

/// Karpenter's controller, which ends when this is dropped.
pub struct Peer(Child, PathBuf);

impl Peer {
    pub fn start(program: &Path, sandbox: &Sandbox) -> Self {
        let [metrics, probes] = [(); 2].map(|()| free_port().to_string());
        let (mut command, log) = (sandbox.command(program.to_str().unwrap(), &[]), sandbox.dir.path().join("peer.log"));
        command.envs([("METRICS_PORT", &*metrics), ("HEALTH_PROBE_PORT", &probes)]);
        let file = File::create(&log).unwrap();
        Self(command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log)
    }

    /// As when its Deployment is scaled to zero.
    pub fn stop(mut self) {
        kill(Pid::from_raw(self.0.id().try_into().unwrap()), Signal::SIGTERM).unwrap();
        self.0.wait().unwrap();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
        if std::thread::panicking() {
            super::show_tail(&self.1);
        }
    }
}

fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

#[test]
#[ignore = "needs PEER_BIN: Karpenter's controller"]
fn karpenter_scales_up_consolidates_and_heeds_a_spot_notice() {
    let program = needed_path("PEER_BIN");
    let sandbox = Sandbox::start(&["--no-controller"]);
    let _peer = Peer::start(&program, &sandbox);
    sandbox.apply(
        &manifest("fleet")
            .replace("[on-demand]", "[spot]")
            .replace("30s", "0s")
            .replace("cpu: 1500m", "cpu: 700m")
            .replace("replicas: 10", "replicas: 6"),
    );
    sandbox.until_running(6);
    assert!(sandbox.alive().len() >= 3);

    // The smaller pods are spread over the nodes that there are, and fit on one.
    sandbox.kubectl(&["set", "resources", "deployment", "app", "--requests=cpu=200m,memory=100Mi"], "").text();
    sandbox.until("one node is left", || sandbox.alive().len() == 1);
    sandbox.until_running(6);
    sandbox.until_event("Pod", "Evicted", "Underutilized");

    let last = sandbox.alive().remove(0);
    sandbox.fault("{kind: SpotInterruption}");
    sandbox.until_event("NodeClaim", "SpotInterrupted", "");
    sandbox.until(
        "another instance has taken its place",
        || matches!(&sandbox.alive()[..], [only] if only["id"] != last["id"]),
    );
    sandbox.until_running(6);
    sandbox.until_nothing_leaks();
}

/// A class, a pool and a pod of one name.
fn variant(name: &str, class: &Value, (terms, kind): (&str, &str), resource: &str) -> [Value; 3] {
    let kubelet = json!({
        "systemReserved": {"cpu": "100m", "memory": "100Mi"}, "kubeReserved": {"cpu": "200m"}, "podsPerCore": 10,
        "evictionHard": {"memory.available": "5%"}, "evictionSoft": {"memory.available": "500Mi"},
        "evictionSoftGracePeriod": {"memory.available": "1m30s"}, "evictionMaxPodGracePeriod": 60,
        "imageGCHighThresholdPercent": 85, "imageGCLowThresholdPercent": 80, "cpuCFSQuota": true,
    });
    let mut own = documents(&manifest("base")).remove(0);
    json_patch::merge(
        &mut own,
        &json!({"metadata": {"name": name}, "spec": {"tags": {"team": "a b"}, "kubelet": kubelet}}),
    );
    json_patch::merge(&mut own["spec"], class);
    let requirements = [
        ("karpenter.sh/capacity-type", terms),
        ("node.kubernetes.io/instance-type", kind),
        ("topology.kubernetes.io/zone", "us-east-1a"),
        ("rack", "7"),
    ];
    let template = json!({
        "metadata": {"labels": {"example.com/team": "a", "node-role.kubernetes.io/worker": "x"}},
        "spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name},
            "requirements": requirements.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]})),
            "taints": [{"key": "only", "value": name, "effect": "NoSchedule"}],
            "startupTaints": [{"key": "example.com/booting", "effect": "NoExecute"}],
        },
    });
    let spec = json!({
        "containers": [{"name": "main", "image": "pause", "resources": {"limits": {resource: "1"}}}],
        "tolerations": [{"key": "only", "value": name}],
    });
    [
        own,
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": {"template": template, "disruption": {"consolidateAfter": "Never"}}}),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}),
    ]
}

fn variants() -> Vec<(System, [Value; 3])> {
    let (script, plain) = ("#!/bin/bash\necho 'mine'\n", ("on-demand", "m5d.large"));
    let alias = |alias: &str, text: &str| json!({"amiSelectorTerms": [{"alias": alias}], "userData": text, "instanceStorePolicy": "RAID0"});
    let al2 = json!({"amiFamily": "AL2", "amiSelectorTerms": [{"name": "amazon-eks-node-1.32-*"}], "userData": script, "instanceStorePolicy": "RAID0"});
    let toml = "[settings.kubernetes]\nkube-api-qps = 30\nmisspelt = 1\n[settings.kubernetes.node-labels]\nmine = 'x'\n[settings.ntp]\ntime-servers = ['a']";
    let windows = json!({"amiSelectorTerms": [{"alias": "windows2022@latest"}], "userData": "Write-Host 'mine'"});
    let custom = json!({"amiFamily": "Custom", "userData": "kind: NodeConfig"});
    let disks = json!([{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "50G", "volumeType": "gp3", "iops": 4000, "throughput": 200, "deleteOnTermination": true}}]);
    let networked = json!({
        "blockDeviceMappings": disks, "detailedMonitoring": true, "associatePublicIPAddress": false, "ipPrefixCount": 1,
        "metadataOptions": {"httpPutResponseHopLimit": 2}, "connectionTracking": {"udpTimeout": 40},
        "placementGroupSelector": {"name": "sandbox-cluster"},
    });
    let interfaces = json!({"networkInterfaces": [
        {"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"},
        {"networkCardIndex": 0, "deviceIndex": 1, "interfaceType": "efa-only"},
    ]});
    let reserved = json!({"capacityReservationSelectorTerms": [{"tags": {"karpenter.sh/discovery": "sandbox"}}]});
    vec![
        (System::Al2023, variant("al2023", &alias("al2023@latest", script), ("spot", "m6gd.large"), "cpu")),
        (System::Al2, variant("al2", &al2, plain, "cpu")),
        (
            System::Bottlerocket,
            variant("bottlerocket", &alias("bottlerocket@latest", toml), ("on-demand", "g5.xlarge"), "nvidia.com/gpu"),
        ),
        (System::Windows(""), variant("windows", &windows, plain, "cpu")),
        (System::Al2023, variant("custom", &custom, plain, "cpu")),
        (System::Al2023, variant("fabric", &networked, ("on-demand", "c5n.18xlarge"), "vpc.amazonaws.com/efa")),
        (System::Al2023, variant("interfaces", &interfaces, ("on-demand", "c5n.18xlarge"), "cpu")),
        (System::Al2023, variant("reserved", &reserved, ("reserved", "m5.large"), "cpu")),
    ]
}

fn flatten(path: &str, value: &Value, into: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, inner)| flatten(&format!("{path} {key}"), inner, into)),
        Value::Null => {}
        other => _ = into.insert(path.to_owned(), other.to_string()),
    }
}

/// EC2 numbers the tags of a template in the order in which they were sent.
fn with_tags_by_key(template: &Value) -> Value {
    let fields =
        template.as_object().unwrap().iter().filter(|(name, _)| !(name.contains(".Tag.") && name.ends_with(".Key")));
    let by_key = fields.map(|(name, value)| {
        match name.strip_suffix(".Value").and_then(|tag| Some((tag, tag.split_once(".Tag.")?.0))) {
            Some((tag, list)) => (format!("{list} {}", template[format!("{tag}.Key")]), value.clone()),
            None => (name.clone(), value.clone()),
        }
    });
    by_key.collect()
}

/// What the controller makes of each variant, without the values that no two sandboxes or launches share.
fn outcome(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let variants = variants();
    sandbox.apply(&list(variants.iter().flat_map(|(_, objects)| objects.clone())));
    // The custom one has no user data that would make it join.
    sandbox.until("each variant has its node, and its instance the tags", || {
        let tagged = sandbox.launched().iter().filter(|instance| instance["tags"]["Name"].is_string()).count();
        tagged == variants.len() - 1 && sandbox.launched().len() == variants.len()
    });
    // Karpenter tags an instance as soon as its node has registered, and labels the node as initialized later.
    sandbox.until("each node is initialized", || {
        sandbox.list("nodes").iter().all(|node| node["metadata"]["labels"]["karpenter.sh/initialized"] == "true")
    });
    let instances = sandbox.ask(&["sandbox", "instances", "-o", "json", "--templates"], "").json();
    let (nodes, mut all) = (sandbox.list("nodes"), BTreeMap::new());
    for (system, [class, ..]) in &variants {
        let name = class["metadata"]["name"].as_str().unwrap();
        let instance = items(&instances).iter().find(|instance| instance["nodePool"] == name).unwrap();
        let mut template = with_tags_by_key(&instance["launchTemplate"]);
        if name != "custom" {
            template["UserData"] = decode(*system, template["UserData"].as_str().unwrap()).unwrap();
        }
        let node = nodes.iter().find(|node| node["metadata"]["labels"]["karpenter.sh/nodepool"] == name);
        let labels = node.map(|node| &node["metadata"]["labels"]);
        flatten(name, &json!({"template": template, "tags": instance["tags"], "labels": labels}), &mut all);
    }
    let unique = [
        "apiServerEndpoint",
        "certificateAuthority",
        "IamInstanceProfile.Name",
        "tags Name",
        "tags karpenter.sh/nodeclaim",
        "kubernetes.io/hostname",
    ];
    all.iter_mut()
        .filter(|(path, _)| unique.iter().any(|end| path.ends_with(end)))
        .for_each(|(_, value)| *value = "unique".to_owned());
    all
}

/// `docs/karpenter.md` has the reason for each.
const DELIBERATE: [&str; 1] = ["tags fleetwright.io/launch"];

#[test]
#[ignore = "needs PEER_BIN: Karpenter's controller"]
fn both_controllers_launch_the_same_nodes() {
    let program = needed_path("PEER_BIN");
    let with_dns = |sandbox: Sandbox| {
        sandbox
            .kubectl(
                &[
                    "create",
                    "service",
                    "clusterip",
                    "kube-dns",
                    "-n",
                    "kube-system",
                    "--clusterip=10.96.0.10",
                    "--tcp=53",
                ],
                "",
            )
            .text();
        sandbox
    };
    let mut ours = outcome(&with_dns(Sandbox::start_empty(&[])));
    let sandbox = with_dns(Sandbox::start_empty(&["--no-controller"]));
    let _peer = Peer::start(&program, &sandbox);
    let mut theirs = outcome(&sandbox);
    // Karpenter has 4 GiB here until v1.15.
    let root_volume = "bottlerocket template BlockDeviceMapping.1.Ebs.VolumeSize";
    assert_eq!(ours.remove(root_volume).as_deref(), Some(r#""6""#));
    assert!(matches!(theirs.remove(root_volume).as_deref(), Some(r#""4""# | r#""6""#)));
    let paths = std::collections::BTreeSet::from_iter(ours.keys().chain(theirs.keys()));
    let differing = paths
        .into_iter()
        .filter(|path| ours.get(*path) != theirs.get(*path) && !DELIBERATE.iter().any(|end| path.ends_with(end)));
    let differences = Vec::from_iter(
        differing.map(|path| format!("{path}: {:?} here, {:?} there", ours.get(path), theirs.get(path))),
    );
    assert!(differences.is_empty() && ours.len() > 500, "of {} fields:\n{}", ours.len(), differences.join("\n"));
}

#[test]
#[ignore = "needs PEER_SRC: Karpenter's source tree"]
fn karpenters_examples_are_accepted_by_the_crds_and_by_plan() {
    let source = needed_path("PEER_SRC");
    let sandbox = Sandbox::start_with(&[], &["--no-controller"]);
    let examples = Vec::from_iter(source.join("examples/v1").read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert!(examples.len() > 20);
    for path in examples {
        let text = std::fs::read_to_string(&path).unwrap();
        sandbox.kubectl(&["apply", "--dry-run=server", "-f", "-"], &text).text();
        let plan = run(fleetwright(&["plan", "-f", path.to_str().unwrap()]), "");
        assert!(plan.status == Some(0) && !plan.errors.contains("not Ready"), "{}: {}", path.display(), plan.errors);
    }
}
