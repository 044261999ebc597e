//! What is not Fleetwright's is left alone, and cannot have its instances ended.

use fleetwright_sim::fragments::merged;
use serde_json::{Value, json};

use super::replica::Replica;
use super::{Sandbox, client};
use crate::{manifest, project_file};

/// Waits for five more rounds of garbage collection and of status checks, which outlast `garbage.minAge`.
fn give_chance_to_err(sandbox: &Sandbox, controller: &Replica) {
    // An actor handles a wake and a result in each round.
    let rounds = |actor: &str| controller.metric("fleetwright_actor_handling_seconds_count", &[actor]) / 2.0;
    let before = [r#"actor="garbage""#, r#"actor="status-checks""#].map(|actor| (actor, rounds(actor)));
    sandbox.until("five rounds have passed", || before.iter().all(|(actor, count)| rounds(actor) >= count + 5.0));
}

impl Sandbox {
    fn bystanders(&self) -> String {
        format!("{}/sandbox/bystanders", self.variable("AWS_ENDPOINT_URL"))
    }

    /// As bait, it fails its status checks and the queue announces its interruption. Returns its id.
    fn add_instance(&self, tags: &Value) -> String {
        client().post(self.bystanders()).json(tags).send().unwrap().json().unwrap()
    }

    /// The first call that tried to change such an instance, and its id.
    fn trespass(&self) -> Value {
        client().get(self.bystanders()).send().unwrap().json().unwrap()
    }

    /// With a pod of the same name.
    fn add_node(&self, name: &str, metadata: &Value, provider_id: &Value) {
        let spec = json!({"providerID": provider_id, "taints": [{"key": "bystander", "effect": "NoSchedule"}]});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let metadata = merged(json!({"name": name}), metadata);
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status})
                .to_string(),
        );
        let bound = json!({"spec": {"nodeName": name, "containers": [{"name": "main", "image": "pause"}], "tolerations": [{"operator": "Exists"}]}});
        self.kubectl(&["run", name, "-n", "kube-system", "--image=pause", &format!("--overrides={bound}")], "").text();
    }
}

#[test]
#[ignore = "needs helm"]
fn other_clusters_instances_and_others_nodes_are_never_touched() {
    let sandbox = Sandbox::start(&["--no-controller"]);
    let eager = json!({"garbage": {"interval": "2s", "minAge": "5s"}, "statusChecks": {"interval": "2s"}});
    let release = sandbox.install("fleetwright", &json!({"config": eager}));
    let pod = release.start_pod();
    sandbox.apply(&manifest("workers").replace("30s", "0s"));
    sandbox.until_running(4);

    let stored = project_file("tests/stored/0.1/instance-tags.json");
    let abroad = sandbox.add_instance(&serde_json::from_str(&stored.replace("sandbox", "other")).unwrap());
    let in_node_group =
        || sandbox.add_instance(&json!({"eks:eks-cluster-name": "sandbox", "kubernetes.io/cluster/sandbox": "owned"}));
    let stating = |id: &str| json!(format!("aws:///us-east-1a/{id}"));
    let own = sandbox.list("nodes").remove(0);
    let mut disguise = json!({"labels": own["metadata"]["labels"], "finalizers": own["metadata"]["finalizers"]});
    disguise["labels"]["kubernetes.io/hostname"] = json!("other");
    let names =
        [in_node_group(), in_node_group(), in_node_group(), in_node_group(), "ip-192-0-2-1.ec2.internal".to_owned()];
    sandbox.add_node(&names[0], &json!({}), &stating(&names[0]));
    sandbox.add_node(&names[1], &disguise, &stating(&names[1]));
    sandbox.add_node(&names[2], &disguise, &stating(&abroad));
    names[3..].iter().for_each(|name| sandbox.add_node(name, &disguise, &own["spec"]["providerID"]));
    let pods = sandbox.pod_uids();
    give_chance_to_err(&sandbox, &pod);
    // To delete a Node is how its instance is ended.
    names[1..].iter().for_each(|name| _ = sandbox.kubectl(&["delete", "node", name, "--wait=false"], "").text());
    give_chance_to_err(&sandbox, &pod);
    assert_eq!((&sandbox.aws_calls()["TerminateInstances"], sandbox.pod_uids()), (&Value::Null, pods));

    let changes_bystander = |request: &Value| {
        request["verb"] != "get" && names.iter().any(|name| request["objectRef"]["name"] == name.as_str())
    };
    assert_eq!(release.requests().into_iter().find(changes_bystander), None);
    sandbox.kubectl(&["delete", "nodepools", "--all"], "").text();
    sandbox.until("its own instances are gone", || sandbox.alive().is_empty() && sandbox.list("nodeclaims").is_empty());
    give_chance_to_err(&sandbox, &pod);
    assert_eq!(sandbox.trespass(), Value::Null);
    // A Node that has copied the finalizer is released once the instance that it states has ended.
    let is_owed = |request: &Value| request["objectRef"]["name"] == names[4].as_str();
    assert_eq!(release.requests().into_iter().filter(changes_bystander).find(|request| !is_owed(request)), None);

    // The tags that an earlier version gave still make an instance this cluster's.
    let orphan = sandbox.add_instance(&serde_json::from_str(&stored).unwrap());
    sandbox.until("it is collected", || sandbox.trespass() == json!(["TerminateInstances", orphan]));
}
