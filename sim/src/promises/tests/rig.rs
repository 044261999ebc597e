//! A cluster in which nothing happens but what a test does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::Clock;
use fleetwright_actors::ports::cloud::provider_id;
use fleetwright_actors::ports::cluster::{Key, Kind, Part};
use fleetwright_actors::settings::Settings;
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::model::{BoughtFor, NamespacedName};
use fleetwright_engine::names;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::aws::{self, Happening, Machine, Place, SimulatedAws, ZONES, dns_name};
use crate::cluster::{Change, MemoryCluster, Writer, items};
use crate::fragments::merged;
use crate::promises::{Allowance, Conditions, Promise, PromiseResult, Step};
use crate::scenario::Observer;

/// With the default settings and this rig's boot time.
pub const SETTLES_IN: u64 = 18 * 60 + 40;

pub struct Rig {
    pub observer: Observer,
    /// What the next launch gets.
    pub place: Place,
    pub fault: Option<Value>,
    pub node_name: Option<String>,
    cluster: MemoryCluster,
    aws: Arc<SimulatedAws>,
    clock: Clock,
    changes: UnboundedReceiver<Change>,
    events: usize,
}

fn pod_key(name: &str) -> Key {
    Key::namespaced(Kind::Pod, "default", name)
}

pub fn claim_key(name: &str) -> Key {
    Key::new(Kind::NodeClaim, name)
}

/// Each claim's instance is named after it.
pub fn instance(claim: &str) -> String {
    format!("i-{claim}")
}

pub fn node_key(claim: &str) -> Key {
    Key::new(Kind::Node, &dns_name(&instance(claim), None))
}

/// The metadata of a replacement.
pub fn replacing(id: &str, cause: &str, old: &[&str]) -> Value {
    let replaces = json!({"id": id, "cause": cause, "claims": old, "count": 1});
    json!({"metadata": {"annotations": {names::REPLACES: replaces.to_string()}}})
}

pub fn in_pool(pool: &str) -> Value {
    json!({"metadata": {"labels": {names::NODE_POOL: pool}}})
}

impl Rig {
    /// It has a class, and a pool `a` that can launch m5.large and c5.large.
    pub fn new() -> Self {
        let clock =
            Clock::Virtual { epoch: Timestamp::constant(1_767_225_600, 0), started: tokio::time::Instant::now() };
        let mut market = aws::market().unwrap();
        market.types.retain(|kind| ["m5.large", "c5.large"].contains(&kind.name.as_str()));
        let aws = Arc::new(SimulatedAws::new(market, aws::cluster_in_memory(), clock, 1));
        let cluster = MemoryCluster::new(clock);
        let conditions = Conditions {
            boot_time: Duration::from_secs(40),
            synced_at: Some(clock.now()),
            disturbed_at: clock.now(),
            ..Conditions::default()
        };
        let changes = cluster.store().subscribe(None);
        let mut rig = Self {
            observer: Observer::new(cluster.clone(), aws.clone(), conditions),
            place: Place {
                instance_type: "m5.large".to_owned(),
                zone: ZONES[0].to_owned(),
                capacity_type: CapacityType::OnDemand,
            },
            fault: None,
            node_name: None,
            cluster,
            aws,
            clock,
            changes,
            events: 0,
        };
        let terms = json!([{"tags": {"karpenter.sh/discovery": "sandbox"}}]);
        let spec = json!({
            "role": "sandbox-node", "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms,
        });
        rig.create(Kind::NodeClass, "default", &json!({"spec": spec}), Writer::Other);
        rig.add_pool("a");
        rig
    }

    pub fn set(&mut self, settings: &str) {
        self.observer.conditions.settings = Settings::parse(settings).unwrap();
    }

    pub fn start_fault(&mut self, fault: Value) {
        self.aws.start_fault(serde_json::from_value(fault).unwrap());
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn catch_up(&mut self) {
        while let Ok(change) = self.changes.try_recv() {
            self.observer.observe(Step::Cluster(&change));
        }
    }

    /// In whole ticks.
    pub async fn wait(&mut self, seconds: u64) {
        assert_eq!(seconds % 5, 0);
        for _ in 0..seconds / 5 {
            tokio::time::sleep(Duration::from_secs(5)).await;
            self.observer.observe(Step::Tick);
        }
    }

    pub async fn settle(&mut self) {
        self.wait(SETTLES_IN + 5).await;
    }

    pub fn create(&mut self, kind: Kind, name: &str, rest: &Value, by: Writer) {
        let object = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": name}});
        self.cluster.store().create(kind, merged(object, rest), by).unwrap();
        self.catch_up();
    }

    pub fn patch(&mut self, key: &Key, patch: &Value, by: Writer) {
        let part = if patch["status"].is_object() { Part::Status } else { Part::Main };
        self.cluster.store().patch(key, part, patch, by).unwrap();
        self.catch_up();
    }

    pub fn delete(&mut self, key: &Key, by: Writer) {
        self.cluster.store().delete(key, "", Some(0), by).unwrap();
        self.catch_up();
    }

    fn class_ref() -> Value {
        json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"})
    }

    pub fn add_pool(&mut self, name: &str) {
        let template = json!({"spec": {"nodeClassRef": Self::class_ref(), "requirements": []}});
        let spec =
            json!({"template": template, "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}});
        self.create(Kind::NodePool, name, &json!({"spec": spec}), Writer::Other);
    }

    pub fn patch_pool(&mut self, spec: &Value) {
        self.patch(&Key::new(Kind::NodePool, "a"), &json!({"spec": spec}), Writer::Other);
    }

    /// One that kube-scheduler has refused. Pods that ask for the same CPU are of one class.
    pub fn pod(&mut self, name: &str, cpu: &str) {
        self.pod_with(name, cpu, &json!({}));
    }

    pub fn pod_with(&mut self, name: &str, cpu: &str, extra: &Value) {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": true});
        let container = json!({"name": "main", "resources": {"requests": {"cpu": cpu}}});
        let pod = json!({"metadata": {"ownerReferences": [owner], "labels": {"name": name}}, "spec": {"containers": [container]}});
        self.create(Kind::Pod, name, &merged(pod, extra), Writer::Other);
        let refused = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
        self.patch(&pod_key(name), &json!({"status": {"conditions": refused}}), Writer::Other);
    }

    pub fn patch_pod(&mut self, name: &str, patch: &Value) {
        self.patch(&pod_key(name), patch, Writer::Other);
    }

    pub fn delete_pod(&mut self, name: &str, by: Writer) {
        self.delete(&pod_key(name), by);
    }

    pub fn bind(&mut self, pod: &str, claim: &str) {
        self.patch_pod(pod, &json!({"spec": {"nodeName": node_key(claim).name}}));
        self.patch_pod(
            pod,
            &json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}),
        );
    }

    /// Writes the Event that says why the pod has no node.
    pub fn explain(&mut self, pod: &str) {
        self.events += 1;
        let event = json!({"reason": "FailedScheduling", "involvedObject": {"kind": "Pod", "namespace": "default", "name": pod}});
        self.create(Kind::Event, &self.events.to_string(), &event, Writer::Controller);
    }

    /// The metadata of a claim that is bought for these pods.
    pub fn bought_for(&self, pods: &[&str]) -> Value {
        let store = self.cluster.store();
        let class = |name: &&str| {
            store.model.pod(&NamespacedName { namespace: "default".into(), name: (*name).into() }).unwrap().class.key()
        };
        let places = BoughtFor::from_iter(pods.iter().map(|pod| (class(pod), 1)));
        json!({"metadata": {"annotations": {names::BOUGHT_FOR: places.to_string()}}})
    }

    /// In pool `a`, for no pod and with an open launch record, unless `extra` says otherwise.
    pub fn claim(&mut self, name: &str, extra: &Value) {
        let record = json!({"batch": name, "state": "open"}).to_string();
        let claim = json!({
            "metadata": {
                "finalizers": [names::TERMINATION_FINALIZER],
                "labels": {names::NODE_POOL: "a"},
                "annotations": {names::BOUGHT_FOR: "", names::LAUNCH: record},
            },
            "spec": {"nodeClassRef": Self::class_ref(), "requirements": [], "expireAfter": "Never"},
        });
        self.create(Kind::NodeClaim, name, &merged(claim, extra), Writer::Controller);
    }

    /// An instance of the batch that is named after the claim.
    pub fn start_instance(&mut self, id: &str, claim: &str) {
        let stored = self.cluster.store().get(&claim_key(claim)).ok();
        let pool =
            stored.as_ref().and_then(|claim| claim["metadata"]["labels"][names::NODE_POOL].as_str()).unwrap_or("a");
        let tags = [
            (names::CLUSTER_NAME_TAG, "sandbox"),
            (names::NODE_POOL, pool),
            (names::NODE_CLASS, "default"),
            (names::LAUNCH, claim),
        ];
        let machine = Machine {
            node_name: self.node_name.take().unwrap_or_else(|| dns_name(id, None)),
            tags: BTreeMap::from(tags.map(|(key, value)| (key.to_owned(), value.to_owned()))),
            faults: self.fault.iter().map(|fault| serde_json::from_value(fault.clone()).unwrap()).collect(),
            ..self.aws.bare_machine(id, self.place.clone())
        };
        self.happen(&Happening::Launched(Arc::new(machine)));
    }

    pub fn happen(&mut self, happening: &Happening) {
        self.observer.observe(Step::Cloud(happening));
    }

    pub fn launch(&mut self, claim: &str) {
        self.start_instance(&instance(claim), claim);
        let id = provider_id(&self.place.zone, &instance(claim));
        self.patch(&claim_key(claim), &json!({"status": {"providerID": id}}), Writer::Controller);
    }

    pub fn add_condition(&mut self, claim: &str, kind: &str, reason: &str) {
        let mut conditions =
            items(&self.cluster.store().get(&claim_key(claim)).unwrap()["status"]["conditions"]).to_vec();
        conditions.push(
            json!({"type": kind, "status": "True", "reason": reason, "message": "", "lastTransitionTime": self.now()}),
        );
        self.patch(&claim_key(claim), &json!({"status": {"conditions": conditions}}), Writer::Controller);
    }

    pub fn set_ready(&mut self, claim: &str, status: &str) {
        self.patch(
            &node_key(claim),
            &json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}),
            Writer::Other,
        );
    }

    /// A claim whose node is up.
    pub fn node(&mut self, claim: &str, extra: &Value) {
        self.claim(claim, extra);
        self.launch(claim);
        let size = json!({"cpu": "2", "memory": "7800Mi", "pods": "29"});
        let name = node_key(claim).name;
        let node =
            json!({"metadata": {"labels": {names::HOSTNAME: name}}, "status": {"capacity": size, "allocatable": size}});
        self.create(Kind::Node, &name, &node, Writer::Other);
        self.set_ready(claim, "True");
        self.patch(&node_key(claim), &json!({"spec": {"taints": []}}), Writer::Other);
        self.add_condition(claim, "Registered", "Registered");
        self.add_condition(claim, "Initialized", "Initialized");
    }

    /// A node that was bought for a pod of the same name, and runs it.
    pub fn busy_node(&mut self, name: &str, cpu: &str, extra: &Value) {
        self.pod(name, cpu);
        self.node(name, &merged(self.bought_for(&[name]), extra));
        self.bind(name, name);
    }

    pub fn order(&mut self, claim: &str, reason: &str) {
        self.add_condition(claim, "DisruptionReason", reason);
    }

    /// From the claim's deletion to its end, with the eviction of the pod of the same name.
    pub fn remove(&mut self, claim: &str) {
        self.delete(&claim_key(claim), Writer::Controller);
        if self.cluster.store().get(&pod_key(claim)).is_ok_and(|pod| pod["spec"]["nodeName"].is_string()) {
            self.delete_pod(claim, Writer::Eviction);
        }
        self.happen(&Happening::Ends { id: instance(claim), at: self.now(), was_asked: true });
        if self.cluster.store().get(&node_key(claim)).is_ok() {
            self.delete(&node_key(claim), Writer::Controller);
        }
        self.patch(&claim_key(claim), &json!({"metadata": {"finalizers": []}}), Writer::Controller);
    }

    pub fn retire(&mut self, claim: &str, reason: &str) {
        self.order(claim, reason);
        self.remove(claim);
    }

    pub fn result(&self, promise: Promise) -> PromiseResult {
        self.observer.promises().into_iter().find(|result| result.name == promise).unwrap()
    }

    pub fn uses(&self, allowance: Allowance) -> usize {
        self.observer.checks.allowances().iter().find(|own| own.name == allowance).unwrap().uses
    }

    #[track_caller]
    pub fn assert_held(&self, promise: Promise) {
        assert_eq!(self.result(promise).violation, None);
    }

    #[track_caller]
    pub fn assert_broken(&self, promise: Promise, words: &str) {
        let violation = self.result(promise).violation;
        assert!(violation.as_ref().is_some_and(|how| how.contains(words)), "{violation:?}");
    }
}
