//! A first run on an EKS cluster in which Fleetwright is installed. It is the one test that may leave this machine, and it
//! does so only where its environment points.

use std::process::Command;
use std::time::{Duration, Instant};

use aws_sdk_ec2::types::Filter;
use serde_json::{Value, json};

use crate::{Ran, items, need_program, needed_variable, run, text_of};

pub const TEST: &str = "real_account::one_node_is_launched_rolled_and_removed";
/// That of everything which the test makes.
const NAME: &str = "fleetwright-first-run";
const PATIENCE: Duration = Duration::from_mins(15);

fn kubectl(arguments: &[&str], input: &str) -> Ran {
    let mut command = Command::new("kubectl");
    command.args(["--namespace", "default"]).args(arguments);
    run(command, input)
}

#[track_caller]
fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eprintln!("Waiting until {what}");
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it never came about that {what}; try `fleetwright doctor`");
        std::thread::sleep(Duration::from_secs(2));
    }
}

fn objects(cluster: &str, role: &str) -> Value {
    let tagged = json!([{"tags": {"karpenter.sh/discovery": cluster}}]);
    let is_in = |key: &str, values: &[&str]| json!({"key": key, "operator": "In", "values": values});
    let class = json!({
        "role": role, "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": tagged, "securityGroupSelectorTerms": tagged,
    });
    // The taint keeps the cluster's own pods off, and the limit leaves room for one replacement.
    let pool = json!({"limits": {"cpu": 4}, "template": {"spec": {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": NAME},
        "taints": [{"key": NAME, "effect": "NoSchedule"}],
        "requirements": [
            is_in("karpenter.sh/capacity-type", &["on-demand"]),
            is_in("karpenter.k8s.aws/instance-category", &["c", "m"]),
            is_in("karpenter.k8s.aws/instance-cpu", &["2"]),
        ],
    }}});
    let labels = json!({"app": NAME});
    let pod = json!({
        "nodeSelector": {"karpenter.sh/nodepool": NAME}, "tolerations": [{"key": NAME, "operator": "Exists"}],
        "containers": [{"name": "main", "image": "registry.k8s.io/pause:3.10", "resources": {"requests": {"cpu": "100m"}}}],
    });
    let app = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let all = [
        ("karpenter.k8s.aws/v1", "EC2NodeClass", class),
        ("karpenter.sh/v1", "NodePool", pool),
        ("apps/v1", "Deployment", app),
    ];
    let all = all.map(
        |(version, kind, spec)| json!({"apiVersion": version, "kind": kind, "metadata": {"name": NAME}, "spec": spec}),
    );
    json!({"apiVersion": "v1", "kind": "List", "items": all})
}

/// Deletes what the test has made, even if it fails.
struct Made;

impl Drop for Made {
    fn drop(&mut self) {
        kubectl(&["delete", "deployment,nodepool,ec2nodeclass", NAME, "--ignore-not-found", "--wait=false"], "");
    }
}

/// The node on which the pod is Ready.
fn host() -> Option<String> {
    let pods = kubectl(&["get", "pods", "--selector", &format!("app={NAME}"), "-o", "json"], "").json();
    let is_ready = |pod: &&Value| {
        let is_it = |own: &Value| own["type"] == "Ready" && own["status"] == "True";
        items(&pod["status"]["conditions"]).iter().any(is_it) && pod["metadata"]["deletionTimestamp"].is_null()
    };
    items(&pods["items"]).iter().find(is_ready).map(|pod| text_of(&pod["spec"]["nodeName"]))
}

fn count(kinds: &str) -> usize {
    items(&kubectl(&["get", kinds, "--selector", &format!("karpenter.sh/nodepool={NAME}"), "-o", "json"], "").json()["items"]).len()
}

/// The instances that have not ended, the launch templates and the instance profiles of the class.
fn left_in_aws(cluster: &str, class_uid: &str) -> [usize; 3] {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let config = aws_config::load_defaults(aws_config::BehaviorVersion::latest()).await;
        let (ec2, iam) = (aws_sdk_ec2::Client::new(&config), aws_sdk_iam::Client::new(&config));
        let filter = |name: &str, values: &str| {
            Filter::builder().name(name).set_values(Some(values.split(' ').map(str::to_owned).collect())).build()
        };
        let own = vec![filter("tag:karpenter.k8s.aws/ec2nodeclass", NAME), filter("tag:eks:eks-cluster-name", cluster)];
        let not_ended = filter("instance-state-name", "pending running shutting-down stopping stopped");
        let instances =
            ec2.describe_instances().set_filters(Some(own.clone())).filters(not_ended).send().await.unwrap();
        let templates = ec2.describe_launch_templates().set_filters(Some(own)).send().await.unwrap();
        let path = format!("/karpenter/{}/{cluster}/{class_uid}/", config.region().unwrap());
        let profiles = iam.list_instance_profiles().path_prefix(path).send().await.unwrap();
        let instances = instances.reservations().iter().map(|own| own.instances().len()).sum();
        [instances, templates.launch_templates().len(), profiles.instance_profiles().len()]
    })
}

#[test]
#[ignore = "needs FLEETWRIGHT_REAL_NODE_ROLE and CLUSTER_NAME: it launches two instances in a real account"]
fn one_node_is_launched_rolled_and_removed() {
    let [role, cluster] =
        ["FLEETWRIGHT_REAL_NODE_ROLE", "CLUSTER_NAME"].map(|name| needed_variable(name).into_string().unwrap());
    need_program("kubectl");
    let present =
        kubectl(&["get", "deployment,nodepool,ec2nodeclass", NAME, "--ignore-not-found", "-o", "name"], "").text();
    assert_eq!(present, "", "these are left from an earlier run");
    let made = Made;
    kubectl(&["create", "-f", "-"], &objects(&cluster, &role).to_string()).text();
    let uid = kubectl(&["get", "ec2nodeclass", NAME, "-o", "jsonpath={.metadata.uid}"], "").text();

    until("the pod runs", || host().is_some());
    let first = host().unwrap();
    let [instances, templates, profiles] = left_in_aws(&cluster, &uid);
    assert!(instances == 1 && templates > 0 && profiles == 1, "{:?}", [instances, templates, profiles]);

    let change = json!({"spec": {"template": {"metadata": {"labels": {"release": "second"}}}}});
    kubectl(&["patch", "nodepool", NAME, "--type=merge", "--patch", &change.to_string()], "").text();
    until("it runs on another node, and the first is gone", || {
        host().is_some_and(|own| own != first) && count("nodeclaims") == 1
    });

    drop(made);
    let class = || kubectl(&["get", "ec2nodeclass", NAME, "--ignore-not-found", "-o", "name"], "").text();
    until("nothing is left", || {
        class().is_empty() && count("nodes,nodeclaims") == 0 && left_in_aws(&cluster, &uid) == [0; 3]
    });
}
