//! `doctor` passes a sound sandbox, changes nothing, and names each fault.

use std::process::Command;

use fleetwright_sim::faults::ACTIONS;
use serde_json::{Value, json};

use super::{Sandbox, condition};
use crate::doctor::{Diagnosis, diagnose};
use crate::{manifest, run};

impl Sandbox {
    fn doctor_command(&self, arguments: &[&str]) -> Command {
        self.command(
            env!("CARGO_BIN_EXE_fleetwright"),
            &[&["doctor", "-o", "json", "--enable-zonal-shift"], arguments].concat(),
        )
    }

    fn doctor(&self) -> Diagnosis {
        diagnose(self.doctor_command(&[]))
    }

    fn doctor_under(&self, fault: &str) -> Diagnosis {
        self.fault(fault);
        let diagnosis = self.doctor();
        self.fault("{kind: Clear}");
        diagnosis
    }

    #[track_caller]
    fn until_doctor_says(&self, check: &str, words: &str) {
        self.until(&format!("{check} says {words}"), || self.doctor().says(check, words));
    }

    fn paste(&self, remedy: &str) {
        run(self.command("sh", &["-c", remedy]), "").text();
    }
}

fn spot_workers() -> String {
    manifest("workers").replace("[on-demand]", "[spot, on-demand]")
}

/// With a class and a pool, and before any controller has run.
fn before_the_first_node() -> Sandbox {
    let sandbox = Sandbox::start(&["--no-controller"]);
    sandbox.apply(&spot_workers());
    sandbox
}

#[test]
fn a_sound_sandbox_passes_and_is_left_as_it_was() {
    let sandbox = before_the_first_node();
    let before = sandbox.list("nodepools,ec2nodeclasses,nodeclaims");
    let diagnosis = sandbox.doctor();
    diagnosis.assert_is_sound();
    let parts = ["subnets", "security groups", "images", "instance profile", "access", "launch"];
    let others =
        ["identity", "region", "cluster", "kubernetes", "rbac", "other autoscalers", "crd NodePool", "queue rules"];
    let of_pool = ["spot role", "quota standard spot", "pool workers: offerings", "ec2:CreateFleet", "iam:PassRole"];
    for name in parts
        .map(|part| format!("class default: {part}"))
        .into_iter()
        .chain(others.iter().chain(&of_pool).map(|own| own.to_string()))
    {
        assert_eq!(diagnosis.status(&name), "ok");
    }
    assert_eq!(sandbox.list("nodepools,ec2nodeclasses,nodeclaims"), before);
    assert_eq!((sandbox.launched().len(), sandbox.templates(), sandbox.profiles()), (0, 0, 1));
    let table = run(sandbox.command(env!("CARGO_BIN_EXE_fleetwright"), &["doctor"]), "").text();
    assert!(table.starts_with("STATUS") && table.contains("holds the daemons"), "{table}");
}

#[test]
fn each_fault_of_the_account_is_named() {
    let sandbox = before_the_first_node();
    for (fault, check, status, words, remedy) in [
        ("{kind: ExpiredCredentials}", "identity", "failed", "expired", "get-caller-identity"),
        ("{kind: Outage}", "identity", "failed", "unavailable", "get-caller-identity"),
        ("{kind: CallError, code: AuthFailure}", "identity", "failed", "AuthFailure", "get-caller-identity"),
        ("{kind: Outage, action: DescribeImages}", "ec2:DescribeImages", "failed", "unavailable", "aws"),
        ("{kind: Throttle, action: DescribeSubnets}", "ec2:DescribeSubnets", "warning", "throttled", "doctor"),
        (
            "{kind: EmptyLists, action: DescribeSubnets}",
            "class default: subnets",
            "failed",
            "matches nothing",
            "kubectl edit",
        ),
        ("{kind: EmptyLists}", "region", "failed", "no instance types", "aws"),
        ("{kind: Denied, action: GetParameter}", "ssm:GetParameter", "failed", "denied", "::parameter/aws/service/*"),
        ("{kind: Denied, action: DeleteMessage}", "sqs:DeleteMessage", "failed", "denied", "Shadow=false"),
        ("{kind: NoSpotRole}", "spot role", "failed", "service-linked", "create-service-linked-role"),
        ("{kind: NoAccessEntry}", "class default: access", "failed", "cannot join", "--type EC2_LINUX"),
        ("{kind: RuleDisabled}", "queue rules", "failed", "is disabled", "enable-rule --name sandbox"),
        (
            "{kind: VcpuQuota, count: 8}",
            "quota standard spot",
            "warning",
            "come to 20",
            "L-34B43A08 --desired-value 20",
        ),
        ("{kind: VcpuQuota, count: 1}", "quota standard on-demand", "failed", "any node of pool workers", "L-1216C47A"),
        ("{kind: ZonalShift, match: {zone: us-east-1a}}", "zonal shifts", "warning", "use1-az", "get-managed-resource"),
    ] {
        sandbox.doctor_under(fault).assert_has(check, status, words, remedy);
    }
    diagnose(sandbox.doctor_command(&["--interruption-queue=other"])).assert_has(
        "queue",
        "failed",
        "QueueDoesNotExist",
        "list-queues",
    );
    diagnose(sandbox.doctor_command(&["--cluster-name=other", "--cluster-endpoint="])).assert_has(
        "cluster",
        "failed",
        "other",
        "list-clusters",
    );
}

#[test]
#[ignore = "slow: doctor runs once for each of AWS's calls, and waits for some that hang"]
fn each_permission_that_is_lacking_is_named() {
    let sandbox = before_the_first_node();
    for action in ACTIONS {
        let diagnosis = sandbox.doctor_under(&json!({"kind": "Denied", "action": action}).to_string());
        let is_named =
            |check: &&Value| format!("{} {}", check["name"], check["detail"]).contains(&format!(":{action}"));
        let named = Vec::from_iter(diagnosis.troubles().filter(is_named));
        assert!(!named.is_empty(), "{action}: {diagnosis:#?}");
        let is_vital = ["CreateFleet", "TerminateInstances", "RunInstances", "DescribeInstances", "ReceiveMessage"]
            .contains(&action);
        let is_doctors =
            ["GetRole", "GetServiceQuota", "SimulatePrincipalPolicy", "DescribeRule", "DescribeAccessEntry"]
                .contains(&action);
        assert!(!is_vital || diagnosis.has_failed(), "{action}");
        assert!(!is_doctors || !diagnosis.has_failed(), "{action}: {diagnosis:#?}");
    }
    for fault in
        ["{kind: LostReply, action: DescribeInstances}", "{kind: SlowCalls, delay: 1m, action: DescribeInstances}"]
    {
        sandbox.doctor_under(fault).assert_has("ec2:DescribeInstances", "failed", "timed out", "aws");
    }
}

#[test]
fn each_mistake_in_a_class_or_a_pool_is_named() {
    let sandbox = before_the_first_node();
    let tagged = |value| json!([{"tags": {"karpenter.sh/discovery": value}}]);
    let small_disk = json!([{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "4Gi"}}]);
    let base = serde_saphyr::from_multiple::<Value>(&manifest("base")).unwrap().remove(0);
    let mistakes = [
        (json!({"subnetSelectorTerms": tagged("sandbox-small")}), "subnets", "warning", "nearly full"),
        (json!({"securityGroupSelectorTerms": tagged("other")}), "security groups", "failed", "matches nothing"),
        (json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"name": "none"}]}), "images", "failed", "matches nothing"),
        (
            json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"ssmParameter": "/own"}]}),
            "images",
            "failed",
            "ssm:GetParameter",
        ),
        (json!({"role": "misspelt"}), "instance profile", "failed", "does not exist"),
        (json!({"role": null, "instanceProfile": "misspelt"}), "instance profile", "failed", "NoSuchEntity"),
        (json!({"amiSelectorTerms": [{"alias": "windows2022@latest"}]}), "access", "failed", "need EC2_WINDOWS"),
        (json!({"blockDeviceMappings": small_disk}), "launch", "failed", "InvalidBlockDeviceMapping"),
        (json!({"userData": "spec: {}"}), "spec", "failed", "nodeadm"),
        (json!({"placementGroupSelector": {"name": "none"}}), "placement group", "failed", "matches nothing"),
        (json!({"capacityReservationSelectorTerms": tagged("sandbox")}), "reservations", "warning", "no reservation"),
    ];
    for (at, (spec, ..)) in mistakes.iter().enumerate() {
        let own = json!({"metadata": {"name": format!("own{at}")}, "spec": spec});
        sandbox.apply(&fleetwright_sim::fragments::merged(base.clone(), own).to_string());
    }
    sandbox.fault("{kind: ReservationEnds}");
    let pool =
        |name: &str, from: &str, to: &str| sandbox.apply(&spot_workers().replace("workers", name).replace(from, to));
    pool("unmet", "m5.large", "m99.large");
    pool("tiny", "m5.large", "t3.nano");
    pool("classless", "name: default}", "name: absent}");
    let diagnosis = sandbox.doctor();
    for (at, (_, part, status, words)) in mistakes.into_iter().enumerate() {
        diagnosis.assert_has(&format!("class own{at}: {part}"), status, words, "");
    }
    diagnosis.assert_has("class own3: images", "failed", "", r#":123456789012:parameter/own"]"#);
    diagnosis.assert_has("pool unmet: offerings", "failed", "m99.large", "kubectl edit nodepool unmet");
    diagnosis.assert_has("pool tiny: offerings", "failed", "daemons", "kubectl edit nodepool tiny");
    diagnosis.assert_has("pool classless: offerings", "failed", "absent does not exist", "kubectl");
    assert_eq!(diagnosis.status("pool workers: offerings"), "ok");
    // Unable to ask for the role, it takes it to exist.
    sandbox.doctor_under("{kind: Denied, action: GetRole}").assert_has(
        "iam:PassRole",
        "failed",
        "role/misspelt",
        "put-role-policy",
    );
}

#[test]
fn the_remedies_for_the_cluster_work_as_they_are_pasted() {
    let sandbox = before_the_first_node();
    let deployment = |name: &str, namespace: &str, image: &str| {
        sandbox.kubectl(&["create", "deployment", name, "--image", image, "--namespace", namespace], "").text();
    };
    deployment("karpenter", "default", "registry.invalid/karpenter/controller:1.14.1@sha256:00");
    sandbox.until_doctor_says("other autoscalers", "shares no Lease");
    let remedy = sandbox.doctor().assert_has("other autoscalers", "failed", "default/karpenter", "kubectl scale");
    sandbox.paste(&remedy);
    sandbox.until("it is gone", || sandbox.doctor().status("other autoscalers") == "ok");
    deployment("karpenter", "kube-system", "registry.invalid/karpenter/controller:1.14.1");
    deployment("groups", "kube-system", "registry.invalid/autoscaling/cluster-autoscaler:v1.34.0");
    sandbox.until("both are seen", || {
        ["shares the Lease", "Cluster Autoscaler"].iter().all(|own| sandbox.doctor().says("other autoscalers", own))
    });
    assert_eq!(sandbox.doctor().status("other autoscalers"), "warning");

    sandbox.kubectl(&["create", "serviceaccount", "bare"], "").text();
    let mut config: Value = serde_json::from_slice(&std::fs::read(sandbox.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": sandbox.kubectl(&["create", "token", "bare"], "").text().trim()});
    let file = sandbox.dir.path().join("bare");
    std::fs::write(&file, config.to_string()).unwrap();
    let as_bare = || diagnose(sandbox.doctor_command(&["--kubeconfig", file.to_str().unwrap()]));
    let diagnosis = as_bare();
    diagnosis.assert_has("other autoscalers", "warning", "permission to list pods", "kubectl");
    sandbox.paste(&diagnosis.assert_has("rbac", "failed", "default:bare may not", "kubectl"));
    sandbox.until("it may do all", || as_bare().status("rbac") == "ok");

    sandbox.kubectl(&["delete", "crd", "nodeclaims.karpenter.sh"], "").text();
    sandbox.until_doctor_says("crd NodeClaim", "does not serve");
    let remedy = sandbox.doctor().assert_has("crd NodeClaim", "failed", "karpenter.sh/v1", "fleetwright crds");
    sandbox.paste(&remedy.replacen("fleetwright", env!("CARGO_BIN_EXE_fleetwright"), 1));
    sandbox.until("it is served", || sandbox.doctor().status("crd NodeClaim") == "ok");
}

#[test]
#[ignore = "needs helm"]
fn the_charts_role_passes() {
    let sandbox = before_the_first_node();
    let release = sandbox.install("fleetwright", &json!({}));
    diagnose(sandbox.doctor_command(&["--kubeconfig", release.kubeconfig().to_str().unwrap()])).assert_is_sound();
}

#[test]
#[ignore = "slow: nodes must miss their deadlines"]
fn what_only_a_launch_shows_is_named_while_a_controller_runs() {
    let settings = "claim: {registrationTimeout: 20s, initializationTimeout: 20s}";
    let sandbox = Sandbox::start_set_to(settings, &["--boot-time=2s"]);
    sandbox.apply(&spot_workers().replace("{nodes: \"1\"}", "{nodes: \"0\"}"));
    sandbox.until_running(4);
    sandbox.until("all is sound", || sandbox.doctor().troubles().count() == 0);
    assert!(
        sandbox.doctor().says("ec2:TerminateInstances", "a dry run")
            && sandbox.doctor().says("ec2:CreateFleet", "a dry run")
    );
    assert_eq!(sandbox.alive().len(), 4);

    let faults = [
        ("m5a.large", "kind: NoCapacity", "InsufficientInstanceCapacity"),
        ("m5d.large", "kind: LaunchError, code: InvalidAMIID.NotFound", "InvalidAMIID"),
        ("m5n.large", "kind: NeverJoins", "RegistrationTimeout"),
        ("m6a.large", "kind: UnknownTaint", "taint"),
        ("m6i.large", "kind: UnknownDaemon, percent: 95", "did not take its pods"),
        ("m7i.large", "kind: SmallerNode, percent: 85", "did not take its pods"),
        ("g4dn.xlarge", "kind: SlowBoot, delay: 10m", "InitializationTimeout"),
    ];
    for (at, (kind, fault, _)) in faults.iter().enumerate() {
        sandbox.fault(&format!("{{{fault}, match: {{instanceType: {kind}}}}}"));
        let own = manifest("workers").replace("workers", &format!("own{at}")).replace("worker}", &format!("own{at}}}"));
        let resources = if kind.starts_with('g') { "limits: {nvidia.com/gpu: 1}, requests:" } else { "requests:" };
        sandbox.apply(
            &own.replace("m5.large", kind).replace("replicas: 4", "replicas: 1").replace("requests:", resources),
        );
    }
    let mut unseen = Vec::from_iter(faults.iter().enumerate());
    sandbox.until("each fault has been named", || {
        let diagnosis = sandbox.doctor();
        unseen.retain(|(at, (.., words))| !diagnosis.says(&format!("pool own{at}: launches"), words));
        eprintln!("{unseen:?}");
        unseen.is_empty()
    });
}

#[test]
#[ignore = "slow: a controller must first buy nodes"]
fn each_fault_of_a_running_node_is_named() {
    let sandbox = Sandbox::start(&["--boot-time=2s"]);
    let held = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: all}\nspec: {maxUnavailable: 0, selector: {}}";
    sandbox.apply(&format!(
        "{held}\n---\n{}",
        spot_workers().replace("{nodes: \"1\"}", "{nodes: \"0\"}").replace("replicas: 4", "replicas: 1")
    ));
    sandbox.until_running(1);
    // Each hides the one before it.
    for (fault, words) in [
        ("{kind: NewImage}", "has drifted"),
        ("{kind: KubeletRestart, down: 10m}", "not Ready"),
        ("{kind: Maintenance, delay: 336h, announced: false}", "maintenance"),
        ("{kind: Impaired}", "status checks"),
        ("{kind: SpotInterruption}", "interrupted"),
    ] {
        sandbox.fault(fault);
        sandbox.until_doctor_says("nodes", words);
    }
    assert_eq!(condition(&sandbox.list("ec2nodeclasses")[0], "Ready")["status"], "True");
}
