//! Random pools, daemons and pods with every kind of constraint, made from a seed.
//!
//! A case keeps to its own namespaces, pools and nodes, so that one cluster can hold many.

mod apps;
#[cfg(test)]
mod tests;

use fleetwright_engine::names;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::aws::ZONES;
use crate::dice::Dice;
use crate::fragments::{is_in, merged};

const TYPES: [&str; 7] = ["m5.large", "c5.large", "m6g.large", "c5.xlarge", "r5.xlarge", "m6g.xlarge", "m5.2xlarge"];
/// A label whose value each pool may choose.
const RACK: &str = "example.com/rack";

pub struct Case {
    /// Its objects' names start with this, and its nodes have it as the label `case`.
    pub name: String,
    /// Whether kube-scheduler can bind as many pods as a plan does, whichever nodes it prefers and pods it takes first.
    ///
    /// With limits, or rules that tie one workload's domains to another's, it can corner itself.
    pub is_order_free: bool,
    /// In the order in which to create them. The pools need the node class `default`.
    pub objects: Vec<Value>,
}

struct Maker {
    rng: Xoshiro256PlusPlus,
    case: Case,
}

impl Case {
    /// Even seeds give cases that are free of order.
    pub fn generate(seed: u64) -> Self {
        let case = Self { name: format!("c{seed}"), is_order_free: seed.is_multiple_of(2), objects: Vec::new() };
        let mut maker = Maker { rng: Xoshiro256PlusPlus::seed_from_u64(seed), case };
        maker.surroundings();
        (0..maker.rng.random_range(1..=3)).for_each(|at| maker.pool(at));
        (0..maker.rng.random_range(0..=3)).for_each(|at| maker.daemon(at));
        let apps = maker.rng.random_range(3..=6);
        (0..apps).for_each(|at| maker.app(at, apps));
        maker.case
    }
}

impl Dice for Maker {
    fn rng(&mut self) -> &mut Xoshiro256PlusPlus {
        &mut self.rng
    }
}

impl Maker {
    /// A chance that a case which must be free of order never takes.
    fn risk(&mut self, percent: u32) -> bool {
        self.chance(percent) && !self.case.is_order_free
    }

    fn named(&self, part: &str) -> String {
        format!("{}-{part}", self.case.name)
    }

    fn add(&mut self, version: &str, kind: &str, metadata: Value, rest: &Value) {
        self.case.objects.push(merged(json!({"apiVersion": version, "kind": kind, "metadata": metadata}), rest));
    }

    fn surroundings(&mut self) {
        for side in ["a", "b"] {
            self.add(
                "v1",
                "Namespace",
                json!({"name": self.named(side), "labels": {"case": self.case.name}}),
                &json!({}),
            );
            self.add("v1", "ServiceAccount", json!({"name": "app", "namespace": self.named(side)}), &json!({}));
        }
        if self.chance(30) {
            let limits = json!([{"type": "Container", "defaultRequest": {"cpu": "150m", "memory": "200Mi"}}]);
            self.add(
                "v1",
                "LimitRange",
                json!({"name": "defaults", "namespace": self.named("a")}),
                &json!({"spec": {"limits": limits}}),
            );
        }
        let (name, zones) = (json!({"name": self.case.name}), self.some(&ZONES, 1));
        self.add(
            "scheduling.k8s.io/v1",
            "PriorityClass",
            name.clone(),
            &json!({"value": 10, "preemptionPolicy": "Never"}),
        );
        self.add(
            "node.k8s.io/v1",
            "RuntimeClass",
            name.clone(),
            &json!({"handler": "runc", "overhead": {"podFixed": {"cpu": "200m"}}}),
        );
        let topologies =
            json!([{"matchLabelExpressions": [{"key": "topology.ebs.csi.aws.com/zone", "values": zones}]}]);
        let class = json!({"provisioner": names::EBS_DRIVER, "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": topologies});
        self.add("storage.k8s.io/v1", "StorageClass", name, &class);
    }

    fn pool(&mut self, at: u32) {
        let mut types = self.some(&TYPES[..6], 2);
        types.push(TYPES[6]);
        let (zones, terms) = (self.some(&ZONES, 1), self.some(&["on-demand", "spot"], 1));
        let mut requirements =
            vec![is_in(names::INSTANCE_TYPE, &types), is_in(names::ZONE, &zones), is_in(names::CAPACITY_TYPE, &terms)];
        if self.chance(20) {
            requirements[0]["minValues"] = json!(2);
        }
        if self.chance(60) {
            requirements.push(is_in(RACK, &self.some(&["1", "2", "3"], 1)));
        }
        let effect = self.one(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
        let taints = Vec::from_iter(
            (at > 0 && self.chance(50)).then(|| json!({"key": "special", "value": "yes", "effect": effect})),
        );
        let limits = self.one(&[("cpu", 10), ("cpu", 24), ("nodes", 3)]);
        let spec = json!({
            "weight": self.one(&[1, 1, 5]),
            "limits": self.risk(25).then(|| json!({limits.0: limits.1})),
            "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "Never"},
            "template": {
                "metadata": {"labels": {"case": self.case.name, "tier": self.one(&["gold", "iron"])}},
                "spec": {
                    "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
                    "requirements": requirements, "taints": taints,
                },
            },
        });
        self.add("karpenter.sh/v1", "NodePool", json!({"name": self.named(&format!("p{at}"))}), &json!({"spec": spec}));
    }

    fn node_term(&mut self) -> Value {
        let expression = match self.rng.random_range(0..7) {
            0 => is_in(names::ZONE, &self.some(&ZONES, 1)),
            1 => is_in(names::ARCH, &[self.one(&["amd64", "arm64"])]),
            2 => is_in("tier", &[self.one(&["gold", "iron"])]),
            3 => is_in(names::CAPACITY_TYPE, &[self.one(&["on-demand", "spot"])]),
            4 => {
                json!({"key": names::INSTANCE_CPU, "operator": self.one(&["Gt", "Lt"]), "values": [self.one(&["3", "5"])]})
            }
            5 => json!({"key": RACK, "operator": self.one(&["In", "NotIn"]), "values": self.some(&["1", "2"], 1)}),
            _ => json!({"key": RACK, "operator": self.one(&["Exists", "DoesNotExist"])}),
        };
        json!({"matchExpressions": [expression]})
    }

    /// A pod spec for the case's nodes, with required node affinity and tolerations by chance.
    fn pod_spec(&mut self, requests: &Value) -> Value {
        let container = merged(json!({"name": "main", "image": "pause"}), json!({"resources": {"requests": requests}}));
        let mut spec =
            json!({"serviceAccountName": "app", "nodeSelector": {"case": self.case.name}, "containers": [container]});
        if self.chance(40) {
            let terms = Vec::from_iter((0..self.rng.random_range(1..=2)).map(|_| self.node_term()));
            spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!({"nodeSelectorTerms": terms});
        }
        match self.rng.random_range(0..4) {
            0 => spec["tolerations"] = json!([{"operator": "Exists", "key": "special"}]),
            1 => spec["tolerations"] = json!([{"key": "special", "value": "yes", "effect": "NoSchedule"}]),
            _ => {}
        }
        spec
    }

    fn daemon(&mut self, at: u32) {
        let requests = json!({"cpu": self.one(&["50m", "200m", "400m"]), "memory": "100Mi"});
        let requests = if self.chance(25) { Value::Null } else { requests };
        let mut spec = merged(self.pod_spec(&requests), json!({"priorityClassName": "system-node-critical"}));
        if self.chance(50) {
            spec["tolerations"] = json!([{"operator": "Exists"}]);
        }
        if self.risk(25) {
            spec["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 8000 + at}]);
        }
        let labels = json!({"daemon": format!("d{at}")});
        let set = json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}});
        self.add("apps/v1", "DaemonSet", json!({"name": format!("d{at}"), "namespace": self.named("a")}), &set);
    }
}
