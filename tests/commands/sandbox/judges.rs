//! Programs of others judge what the controller has sent to the sandbox's AWS.

use std::collections::BTreeSet;
use std::process::Command;

use fleetwright_sim::aws::stack::{Stack, TEMPLATE};
use serde_json::{Value, json};

use super::Sandbox;
use super::http::client;
use crate::{fleetwright, items, manifest, need_program, needed_path, run};

/// All that the controller asks of IAM.
const ACTIONS: &str = "arc-zonal-shift:GetManagedResource ec2:CreateFleet ec2:CreateLaunchTemplate ec2:CreateTags \
    ec2:DeleteLaunchTemplate ec2:DescribeCapacityReservations ec2:DescribeImages ec2:DescribeInstanceStatus \
    ec2:DescribeInstanceTypeOfferings ec2:DescribeInstanceTypes ec2:DescribeInstances ec2:DescribeLaunchTemplates \
    ec2:DescribePlacementGroups ec2:DescribeSecurityGroups ec2:DescribeSpotPriceHistory ec2:DescribeSubnets ec2:RunInstances \
    ec2:TerminateInstances eks:DescribeCluster iam:AddRoleToInstanceProfile iam:CreateInstanceProfile \
    iam:DeleteInstanceProfile iam:GetInstanceProfile iam:ListInstanceProfiles iam:PassRole iam:RemoveRoleFromInstanceProfile \
    iam:TagInstanceProfile pricing:GetProducts sqs:DeleteMessage sqs:GetQueueUrl sqs:ReceiveMessage ssm:GetParameter";

fn class(name: &str, own: &Value) -> Value {
    let base = serde_saphyr::from_multiple::<Value>(&manifest("base")).unwrap().remove(0);
    fleetwright_sim::fragments::merged(base, json!({"metadata": {"name": name}, "spec": own}))
}

/// A pool of this class, and a pod for it.
fn one_node(name: &str, capacity_type: &str) -> String {
    let own = manifest("workers").replace("workers", name).replace("name: default}", &format!("name: {name}}}"));
    own.replace("worker}", &format!("{name}}}"))
        .replace("replicas: 4", "replicas: 1")
        .replace("on-demand", capacity_type)
}

impl Sandbox {
    /// What the policy has been asked since the first call of this, each with whether the sandbox allowed it.
    fn judged(&self) -> Vec<(Value, bool)> {
        client().get(self.variable("AWS_ENDPOINT_URL") + "/sandbox/judged").send().unwrap().json().unwrap()
    }
}

/// Runs a controller through the life of a spot, a reserved and a placed node.
fn requests_of_a_controller() -> (Sandbox, Vec<(Value, bool)>) {
    let sandbox = Sandbox::start_empty(&["--no-controller"]);
    sandbox.judged();
    let _controller = sandbox.start_controller(&["--enable-zonal-shift"]);
    for (name, capacity_type, spec) in [
        ("plain", "spot", json!({"tags": {"team": "a"}})),
        (
            "held",
            "reserved",
            json!({"capacityReservationSelectorTerms": [{"tags": {"karpenter.sh/discovery": "sandbox"}}]}),
        ),
        ("placed", "on-demand", json!({"placementGroupSelector": {"name": "sandbox-spread"}})),
    ] {
        sandbox.apply(&format!("{}\n---\n{}", class(name, &spec), one_node(name, capacity_type)));
    }
    sandbox.until_running(3);
    sandbox.until("their status has been asked for", || sandbox.aws_calls()["DescribeInstanceStatus"].is_number());
    sandbox.until("the instances are named", || sandbox.alive().iter().all(|own| own["tags"]["Name"].is_string()));
    sandbox.kubectl(&["delete", "deployments,nodepools,ec2nodeclasses", "--all", "--wait=false"], "").text();
    sandbox.until("nothing is left", || sandbox.list("ec2nodeclasses").is_empty());
    let judged = sandbox.judged();
    let asked = BTreeSet::from_iter(judged.iter().map(|(request, _)| crate::text_of(&request["action"])));
    assert_eq!(Vec::from_iter(asked).join(" "), ACTIONS);
    (sandbox, judged)
}

/// The requests on which iam-simulate does not agree with the sandbox, each with its decision.
fn disagreements(template: &str, judged: &[(Value, bool)]) -> Vec<String> {
    need_program("node");
    let mut judge = Command::new("node");
    judge.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/judges/iam.mjs")).arg(needed_path("IAM_SIMULATE_DIR"));
    let (stack, requests) =
        (Stack::deploy(template).unwrap(), Vec::from_iter(judged.iter().map(|(request, _)| request)));
    let decisions =
        run(judge, json!({"policies": Vec::from_iter(stack.policies()), "requests": requests}).to_string()).json();
    assert_eq!(items(&decisions).len(), judged.len());
    let differs = |((_, is_allowed), decision): &(&(Value, bool), &Value)| {
        *decision != if *is_allowed { "Allowed" } else { "ImplicitlyDenied" }
    };
    judged
        .iter()
        .zip(items(&decisions))
        .filter(differs)
        .map(|((request, _), decision)| format!("{decision}: {request}"))
        .collect()
}

#[test]
#[ignore = "needs node and IAM_SIMULATE_DIR"]
fn an_iam_evaluator_allows_each_call_under_the_stacks_policy() {
    let (sandbox, judged) = requests_of_a_controller();
    assert_eq!(Vec::from_iter(judged.iter().filter(|(_, is_allowed)| !is_allowed)), Vec::<&(Value, bool)>::new());
    sandbox.apply(&format!("{}\n---\n{}", class("plain", &json!({})), one_node("plain", "spot")));
    run(sandbox.command(env!("CARGO_BIN_EXE_fleetwright"), &["doctor"]), "").text();
    // The end of an instance that EC2 has forgotten, which both must deny.
    let forgotten = "Action=TerminateInstances&InstanceId.1=i-0123456789abcdef0";
    assert_eq!(client().post(sandbox.variable("AWS_ENDPOINT_URL")).body(forgotten).send().unwrap().status(), 400);
    let judged = sandbox.judged();
    assert_eq!(judged.iter().filter(|(_, is_allowed)| !is_allowed).count(), 1);
    assert_eq!(disagreements(TEMPLATE, &judged), [""; 0]);
    assert!(!disagreements(&TEMPLATE.replace("ec2:CreateFleet", "ec2:DeleteFleets"), &judged).is_empty());
}

#[test]
#[ignore = "needs node and IAM_SIMULATE_DIR and PEER_SRC"]
fn an_iam_evaluator_allows_each_call_under_karpenters_policy() {
    let path = "website/content/en/docs/getting-started/getting-started-with-karpenter/cloudformation.yaml";
    let template = std::fs::read_to_string(needed_path("PEER_SRC").join(path)).unwrap();
    assert_eq!(disagreements(&template, &requests_of_a_controller().1), [""; 0]);
}

fn nodeadm_accepts(user_data: &str) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, user_data).unwrap();
    let mut check = Command::new(needed_path("NODEADM_BIN"));
    check.args(["config", "check", "--config-source", &format!("file://{}", file.path().display())]);
    check.env("AWS_EC2_METADATA_DISABLED", "true");
    let ran = run(check, "");
    if ran.status == Some(0) { Ok(()) } else { Err(ran.out + &ran.errors) }
}

const HEAD: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n";

fn archive_of(parts: &[(&str, &str)]) -> String {
    let parts: String = parts.iter().map(|(kind, body)| format!("--B\nContent-Type: {kind}\n\n{body}\n")).collect();
    format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n{parts}--B--\n")
}

#[test]
#[ignore = "needs NODEADM_BIN"]
fn nodeadm_reads_the_user_data_of_the_sandboxs_templates() {
    let own = format!("{HEAD}spec:\n  kubelet:\n    flags: [--v=2]\n    config: {{shutdownGracePeriod: 30s}}\n");
    let mixed = archive_of(&[("application/node.eks.aws", &own), ("text/x-shellscript", "#!/bin/sh\necho é")]);
    let kubelet = json!({"maxPods": 20, "evictionHard": {"memory.available": "5%"}, "systemReserved": {"cpu": "10m"}});
    let specs = [
        json!({}),
        json!({"kubelet": kubelet, "instanceStorePolicy": "RAID0"}),
        json!({"userData": "#!/bin/bash\necho a: b\n--//\n"}),
        json!({"userData": "echo no first line"}),
        json!({"userData": "#cloud-config\npackages: [jq]\n"}),
        json!({"userData": own}),
        json!({"userData": mixed.replace('\n', "\r\n")}),
    ];
    let sandbox = Sandbox::start_empty(&[]);
    for (at, spec) in specs.iter().enumerate() {
        let name = format!("own{at}");
        sandbox.apply(&format!("{}\n---\n{}", class(&name, spec), one_node(&name, "on-demand")));
    }
    sandbox.until_running(specs.len());
    let instances = sandbox.alive();
    assert_eq!(instances.len(), specs.len());
    for instance in instances {
        assert_eq!(
            nodeadm_accepts(instance["launchTemplate"]["UserData"].as_str().unwrap()),
            Ok(()),
            "{}",
            instance["nodePool"]
        );
    }
}

#[test]
#[ignore = "needs NODEADM_BIN"]
fn a_class_is_refused_for_just_the_node_configs_that_nodeadm_refuses() {
    let cluster = "spec: {cluster: {name: a, apiServerEndpoint: 'https://a.invalid', certificateAuthority: YQ==, cidr: 10.0.0.0/16}}";
    let specs = [
        "{}",
        "{unknown: 1}",
        "{kubelet: {flags: --v=2}}",
        "{kubelet: {flags: [2]}}",
        "{kubelet: {config: [a]}}",
        "{kubelet: {flags: [a], flags: [b]}}",
        "{kubelet: null}",
        "{featureGates: {FastImagePull: 'true'}}",
        "{featureGates: {FastImagePull: true}}",
        "{containerd: {config: {a: b}}}",
        "{instance: {environment: {default: {PORT: 80}}}}",
        "{cluster: {certificateAuthority: not-base64}}",
        "{cluster: [",
        "{}\n---\nsecond: [",
    ];
    let whole = specs.iter().map(|spec| format!("{HEAD}spec: {spec}\n"));
    let mut verdicts = BTreeSet::new();
    for own in whole.chain(["kind: NodeConfig\n", "spec: {}\n", "echo a: b\n"].map(str::to_owned)) {
        let kind = "application/node.eks.aws";
        let archive = archive_of(&[(kind, &own), (kind, &format!("{HEAD}{cluster}"))]);
        let is_accepted = nodeadm_accepts(&archive).is_ok();
        for user_data in [&own, &archive] {
            let plan =
                run(fleetwright(&["plan", "-f", "-"]), class("default", &json!({"userData": user_data})).to_string());
            assert_eq!(plan.status == Some(0), is_accepted, "{user_data}: {}", plan.errors);
        }
        verdicts.insert(is_accepted);
    }
    assert_eq!(verdicts.len(), 2);
}
