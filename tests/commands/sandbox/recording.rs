//! What Karpenter has written to a sandbox's cluster and account, taken from one sandbox and put back into another.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Sandbox, client, condition};
use crate::{items, project_file};

pub const KINDS: &str = "ec2nodeclasses,nodepools,nodeclaims,nodes";
pub const LEASE: [&str; 3] = ["lease", "karpenter-leader-election", "--namespace=kube-system"];
const EC2: &str = "2016-11-15";
const IAM: &str = "2010-05-08";

type Fields = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    at: Timestamp,
    /// Owners come before what they own.
    pub objects: Vec<Value>,
    pub instances: Vec<Instance>,
    instance_profile_path: String,
    /// The Lease's spec. Karpenter leaves it to lapse when it stops.
    pub lease: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub id: String,
    instance_type: String,
    zone: String,
    capacity_type: String,
    pub tags: Fields,
    launch_template: Fields,
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The content of the first element with this name.
#[track_caller]
fn element<'a>(xml: &'a str, name: &str) -> &'a str {
    let Some((_, rest)) = xml.split_once(&format!("<{name}>")) else { panic!("no {name} in {xml}") };
    rest.split_once(&format!("</{name}>")).unwrap().0
}

fn fields<const N: usize>(pairs: [(&str, &str); N]) -> Fields {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// As the query protocol lists them.
fn numbered(list: &str, tags: &Fields) -> Fields {
    let pair = |(at, (key, value)): (usize, (&String, &String))| {
        [(format!("{list}.{at}.Key"), key.clone()), (format!("{list}.{at}.Value"), value.clone())]
    };
    (1..).zip(tags).flat_map(pair).collect()
}

fn shift_times(value: &mut Value, by: SignedDuration) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|inner| shift_times(inner, by)),
        Value::Array(list) => list.iter_mut().for_each(|inner| shift_times(inner, by)),
        Value::String(text) => {
            if let Ok(time) = text.parse::<Timestamp>() {
                let digits = if text.contains('.') { 6 } else { 0 };
                *text = format!("{:.digits$}", time + by);
            }
        }
        _ => {}
    }
}

/// The ids that a sandbox has given in place of the recorded ones.
#[derive(Default)]
struct Renames(Vec<(String, String)>);

impl Renames {
    fn apply(&self, value: &Value) -> Value {
        let text = self.0.iter().fold(value.to_string(), |text, (old, new)| text.replace(old, new));
        serde_json::from_str(&text).unwrap()
    }
}

impl Sandbox {
    #[track_caller]
    fn call_aws(&self, version: &str, action: &str, parameters: &Fields) -> String {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("Version", version).append_pair("Action", action).extend_pairs(parameters);
        let answer = client().post(self.variable("AWS_ENDPOINT_URL")).body(form.finish()).send().unwrap();
        let (status, text) = (answer.status(), answer.text().unwrap());
        assert!(status.is_success(), "{action}: {text}");
        text
    }

    /// As XML. It must exist.
    #[track_caller]
    pub fn instance_profile(&self, name: &str) -> String {
        self.call_aws(IAM, "GetInstanceProfile", &fields([("InstanceProfileName", name)]))
    }

    /// What user data says of this one sandbox, by the word that stands for it in a recording.
    fn identity(&self) -> [(&'static str, String); 2] {
        let config: Value = serde_json::from_slice(&std::fs::read(self.kubeconfig()).unwrap()).unwrap();
        let text = |field: &str| config["clusters"][0]["cluster"][field].as_str().unwrap().to_owned();
        [("ENDPOINT_OF_THE_CLUSTER", text("server")), ("AUTHORITY_OF_THE_CLUSTER", text("certificate-authority-data"))]
    }

    pub fn lease(&self) -> Value {
        self.kubectl(&[&["get", "-o", "json"][..], &LEASE].concat(), "").json()["spec"].take()
    }

    /// Whole, with the kind of each.
    pub fn objects(&self) -> Vec<Value> {
        items(&self.kubectl(&["get", KINDS, "-o", "json"], "").json()["items"]).to_vec()
    }

    #[track_caller]
    pub fn patch(&self, target: &[&str], patch: &Value) {
        self.kubectl(&[&["patch", "--type=merge", "-p", &patch.to_string()], target].concat(), "").text();
    }
}

impl Recording {
    /// `stop` ends the controller that leads.
    pub fn take(sandbox: &Sandbox, stop: impl FnOnce()) -> Self {
        stop();
        let mut objects = sandbox.objects();
        for object in &mut objects {
            let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": null});
            json_patch::merge(object, &json!({"metadata": {"resourceVersion": null, "annotations": annotations}}));
        }
        let instances = json!(sandbox.launched()).to_string();
        let instances = sandbox.identity().iter().fold(instances, |text, (word, own)| text.replace(own, word));
        let profile = sandbox.instance_profile(objects[0]["status"]["instanceProfile"].as_str().unwrap());
        Self {
            at: Timestamp::now(),
            objects,
            instances: serde_json::from_str(&instances).unwrap(),
            instance_profile_path: element(&profile, "Path").to_owned(),
            lease: sandbox.lease(),
        }
    }

    /// As if it had been taken just now.
    pub fn stored() -> Self {
        let mut all: Value = serde_json::from_str(&project_file("tests/stored/karpenter-1.14.1/fleet.json")).unwrap();
        let age = Timestamp::now().duration_since(all["at"].as_str().unwrap().parse().unwrap());
        shift_times(&mut all, age);
        serde_json::from_value(all).unwrap()
    }

    fn class(&self) -> &Value {
        &self.objects[0]
    }

    pub fn instance_profile(&self) -> &str {
        self.class()["status"]["instanceProfile"].as_str().unwrap()
    }

    /// `start_pods` runs once the nodes take pods, and before any begins to drain.
    pub fn restore(&self, sandbox: &Sandbox, start_pods: impl FnOnce()) {
        self.make_profile(sandbox);
        let launch = |(at, own): (usize, &Instance)| (own.id.clone(), self.launch(sandbox, own, at));
        let mut renames = Renames(self.instances.iter().enumerate().map(launch).collect());
        sandbox.until("each instance has joined", || {
            let ready = sandbox.list("nodes").into_iter().filter(|node| condition(node, "Ready")["status"] == "True");
            ready.count() == self.instances.len()
        });
        // The recorded nodes are named for their instances, and most of the new ones for their addresses.
        for node in sandbox.list("nodes") {
            let provider_id = node["spec"]["providerID"].as_str().unwrap();
            let (_, id) = renames.0.iter().find(|(_, new)| provider_id.ends_with(new)).unwrap();
            renames.0.push((format!("{id}.ec2.internal"), name_of(&node).to_owned()));
        }
        for recorded in &self.objects {
            let object = renames.apply(recorded);
            match object["kind"].as_str().unwrap() {
                "Node" => register(sandbox, &object),
                _ => renames.0.push((object["metadata"]["uid"].as_str().unwrap().to_owned(), create(sandbox, &object))),
            }
        }
        start_pods();
        for object in self.objects.iter().map(|recorded| renames.apply(recorded)) {
            let target = [object["kind"].as_str().unwrap(), name_of(&object)];
            if object["spec"]["taints"].is_array() {
                sandbox.patch(&target, &json!({"spec": {"taints": object["spec"]["taints"]}}));
            }
            if object["metadata"]["deletionTimestamp"].is_string() {
                sandbox.kubectl(&[&["delete", "--wait=false"][..], &target].concat(), "").text();
            }
        }
        let metadata = json!({"name": LEASE[1], "namespace": "kube-system"});
        let lease =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": self.lease});
        sandbox.kubectl(&["create", "-f", "-"], &lease.to_string()).text();
    }

    /// The account does not tell a profile's tags, so these are the ones that Karpenter's IAM policy demands.
    fn make_profile(&self, sandbox: &Sandbox) {
        let name = ("InstanceProfileName", self.instance_profile());
        let tags = fields([
            ("eks:eks-cluster-name", "sandbox"),
            ("kubernetes.io/cluster/sandbox", "owned"),
            ("karpenter.k8s.aws/ec2nodeclass", name_of(self.class())),
            ("topology.kubernetes.io/region", "us-east-1"),
        ]);
        let mut profile = fields([name, ("Path", &self.instance_profile_path)]);
        profile.extend(numbered("Tags.member", &tags));
        sandbox.call_aws(IAM, "CreateInstanceProfile", &profile);
        let role = ("RoleName", self.class()["spec"]["role"].as_str().unwrap());
        sandbox.call_aws(IAM, "AddRoleToInstanceProfile", &fields([name, role]));
    }

    /// Returns the new instance's id.
    fn launch(&self, sandbox: &Sandbox, instance: &Instance, number: usize) -> String {
        let name = format!("karpenter.k8s.aws/{number}");
        let mut data = instance.launch_template.clone();
        let user_data =
            sandbox.identity().iter().fold(data["UserData"].clone(), |text, (word, own)| text.replace(word, own));
        data.insert("UserData".to_owned(), BASE64_STANDARD.encode(user_data));
        let mut template =
            fields([("LaunchTemplateName", &name), ("TagSpecification.1.ResourceType", "launch-template")]);
        template.extend(numbered("TagSpecification.1.Tag", &instance.tags));
        template.extend(data.into_iter().map(|(field, value)| (format!("LaunchTemplateData.{field}"), value)));
        sandbox.call_aws(EC2, "CreateLaunchTemplate", &template);

        let subnet = items(&self.class()["status"]["subnets"]).iter().find(|own| own["zone"] == instance.zone).unwrap();
        let mut fleet = fields([
            ("Type", "instant"),
            ("TargetCapacitySpecification.TotalTargetCapacity", "1"),
            ("TargetCapacitySpecification.DefaultTargetCapacityType", &instance.capacity_type),
            ("LaunchTemplateConfigs.1.LaunchTemplateSpecification.LaunchTemplateName", &name),
            ("LaunchTemplateConfigs.1.Overrides.1.InstanceType", &instance.instance_type),
            ("LaunchTemplateConfigs.1.Overrides.1.SubnetId", subnet["id"].as_str().unwrap()),
        ]);
        for (at, resource) in (1..).zip(["instance", "volume", "fleet"]) {
            fleet.insert(format!("TagSpecification.{at}.ResourceType"), resource.to_owned());
            fleet.extend(numbered(&format!("TagSpecification.{at}.Tag"), &instance.tags));
        }
        let mut answer = String::new();
        sandbox.until("EC2 knows the instance profile", || {
            answer = sandbox.call_aws(EC2, "CreateFleet", &fleet);
            !answer.contains("IAM Instance Profile")
        });
        element(element(&answer, "instanceIds"), "item").to_owned()
    }
}

/// What a controller may write of an object's metadata.
fn metadata_of(object: &Value) -> Value {
    let fields = ["name", "labels", "annotations", "finalizers", "ownerReferences"];
    fields.into_iter().map(|field| (field, object["metadata"][field].clone())).collect()
}

/// Returns its uid.
fn create(sandbox: &Sandbox, object: &Value) -> String {
    let mut new = object.clone();
    new["metadata"] = metadata_of(object);
    let created = sandbox.kubectl(&["create", "-f", "-", "-o", "json"], &new.to_string()).json();
    let target = [object["kind"].as_str().unwrap(), name_of(object), "--subresource=status"];
    sandbox.patch(&target, &json!({"status": object["status"]}));
    created["metadata"]["uid"].as_str().unwrap().to_owned()
}

/// The kubelet has made the Node, with the taint that says that no controller has seen it yet.
fn register(sandbox: &Sandbox, node: &Value) {
    let of_pool = items(&node["spec"]["taints"]).iter().filter(|taint| taint["key"] != "karpenter.sh/disrupted");
    let spec = json!({"taints": Vec::from_iter(of_pool)});
    sandbox.patch(&["node", name_of(node)], &json!({"metadata": metadata_of(node), "spec": spec}));
}
