//! A random scenario's classes, pools and workloads.

use fleetwright_engine::names;
use rand::RngExt;
use serde_json::{Value, json};

use super::generate::{Maker, TYPES, pruned};
use crate::aws::{CLUSTER_NAME, ZONES};
use crate::cluster::volumes::LOCAL_PROVISIONER;
use crate::dice::Dice;
use crate::fragments::{is_in, merged};

fn object(version: &str, kind: &str, name: &str, rest: &Value) -> Value {
    merged(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}), rest)
}

fn containers(requests: &Value) -> Value {
    json!([{"name": "main", "image": "pause", "resources": {"requests": requests}}])
}

pub(super) fn discovery(value: &str) -> Value {
    json!([{"tags": {"karpenter.sh/discovery": value}}])
}

impl Maker {
    pub(super) fn cluster(&mut self) {
        let classes = &["default", "other"][..self.one(&[1, 1, 2])];
        classes.iter().for_each(|name| self.class(name));
        (0..self.one(&[1, 1, 2, 2, 3])).for_each(|at| self.pool(at, classes));
        if self.chance(60) {
            let (labels, requests) = (json!({"app": "agent"}), json!({"cpu": self.one(&["50m", "300m"])}));
            // One that does not tolerate a booting node gets its pod only as the workloads get theirs.
            let tolerations = self.chance(75).then(|| json!([{"operator": "Exists"}]));
            let spec = pruned(&json!({"tolerations": tolerations, "containers": containers(&requests)}));
            let set = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
            self.manifests.push(object("apps/v1", "DaemonSet", "agent", &json!({"spec": set})));
        }
        (0..self.rng.random_range(1..=3)).for_each(|at| self.app(&format!("app{at}")));
        if self.chance(12) {
            self.follower();
        }
        if self.chance(30) {
            self.database();
        }
        if self.chance(15) {
            let spec = json!({"containers": containers(&json!({"cpu": "500m"}))});
            self.manifests.push(object("v1", "Pod", "bare", &json!({"spec": spec})));
        }
        if self.has_gates {
            self.gated();
        }
    }

    fn class(&mut self, name: &str) {
        let spec = json!({
            "role": "sandbox-node",
            "amiSelectorTerms": [{"alias": self.one(&["al2023@latest", "al2023@latest", "bottlerocket@latest"])}],
            "subnetSelectorTerms": discovery(CLUSTER_NAME),
            "securityGroupSelectorTerms": discovery(CLUSTER_NAME),
            "capacityReservationSelectorTerms": self.chance(60).then(|| discovery(self.one(&[CLUSTER_NAME, "sandbox-interruptible"]))),
        });
        self.manifests.push(object("karpenter.k8s.aws/v1", "EC2NodeClass", name, &json!({"spec": spec})));
    }

    pub(super) fn requirements(&mut self) -> Value {
        let terms: [&[&str]; 5] = [
            &["on-demand"],
            &["spot"],
            &["spot", "on-demand"],
            &["reserved", "on-demand"],
            &["reserved", "spot", "on-demand"],
        ];
        let mut all = vec![is_in(names::CAPACITY_TYPE, self.one(&terms))];
        all.extend(self.chance(70).then(|| is_in(names::INSTANCE_TYPE, &self.some(&TYPES, 2))));
        all.extend(self.chance(30).then(|| is_in(names::ZONE, &self.some(&ZONES, 1))));
        json!(all)
    }

    pub(super) fn limits(&mut self) -> Value {
        self.one(&[json!({"cpu": 8}), json!({"cpu": 20}), json!({"memory": "48Gi"}), json!({"nodes": 3})])
    }

    pub(super) fn disruption(&mut self) -> Value {
        let budgets = [
            json!([{"nodes": "10%"}]),
            json!([{"nodes": "2"}]),
            json!([{"nodes": "100%"}]),
            json!([{"nodes": "50%"}, {"nodes": "0", "reasons": [self.one(&["Drifted", "Empty", "Underutilized"])]}]),
            json!([{"nodes": "50%"}, {"nodes": "0", "schedule": "5 * * * *", "duration": "5m"}]),
        ];
        json!({
            "consolidationPolicy": self.one(&["WhenEmpty", "WhenEmptyOrUnderutilized", "WhenEmptyOrUnderutilized", "Balanced"]),
            "consolidateAfter": self.one(&["0s", "30s", "2m"]),
            "budgets": self.one(&budgets),
        })
    }

    fn template(&mut self, class: &str) -> Value {
        json!({"spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": class},
            "requirements": self.requirements(),
            "startupTaints": self.chance(25).then(|| json!([{"key": "example.com/starting", "effect": "NoSchedule"}])),
            "expireAfter": self.chance(12).then(|| self.one(&["12m", "30m"])),
            "terminationGracePeriod": self.chance(25).then(|| self.one(&["1m", "5m"])),
        }})
    }

    fn pool(&mut self, at: u32, classes: &[&str]) {
        let class = self.one(classes);
        let taints = (at > 0 && self.chance(30)).then(|| json!([{"key": "special", "effect": "NoSchedule"}]));
        let spec = json!({
            "weight": self.chance(30).then_some(10),
            "limits": self.chance(35).then(|| self.limits()),
            "disruption": self.disruption(),
            "template": merged(self.template(class), json!({"spec": {"taints": taints}})),
        });
        self.manifests.push(object("karpenter.sh/v1", "NodePool", &format!("pool{at}"), &json!({"spec": spec})));
    }

    fn pod_template(&mut self, name: &str) -> Value {
        let (labels, is_gpu) = (json!({"app": name}), self.chance(8));
        let selector = json!({"matchLabels": labels});
        let mut containers = containers(&json!({
            "cpu": self.one(&["250m", "700m", "1500m", "3"]), "memory": self.one(&["256Mi", "1Gi", "3Gi"]),
        }));
        if is_gpu {
            containers[0]["resources"]["limits"] = json!({"nvidia.com/gpu": "1"});
        }
        let apart = json!([{"topologyKey": names::HOSTNAME, "labelSelector": selector}]);
        let affinity = match self.chance(65) {
            true => json!({"requiredDuringSchedulingIgnoredDuringExecution": apart}),
            false => {
                json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart[0]}]})
            }
        };
        let otherwise = self.one(&["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"]);
        let spread = json!([{"maxSkew": 1, "topologyKey": names::ZONE, "whenUnsatisfiable": otherwise, "labelSelector": selector}]);
        let tolerated = self.chance(85).then_some("special");
        let places = [(names::ZONE, ZONES[1]), (names::CAPACITY_TYPE, "on-demand"), (names::ARCH, "amd64")];
        let protection = self.chance(15).then(|| json!({names::DO_NOT_DISRUPT: self.one(&["true", "true", "5m"])}));
        pruned(&json!({
            "metadata": {"labels": labels, "annotations": protection},
            "spec": {
                "containers": containers,
                "nodeSelector": self.chance(20).then(|| self.one(&places)).map(|(key, value)| json!({key: value})),
                "tolerations": self.chance(40).then(|| json!([pruned(&json!({"key": tolerated, "operator": "Exists"}))])),
                "affinity": self.chance(30).then(|| json!({"podAntiAffinity": affinity})),
                "topologySpreadConstraints": self.chance(30).then_some(spread),
                "priority": self.chance(15).then_some(1000),
                "preemptionPolicy": self.chance(10).then_some("Never"),
                "terminationGracePeriodSeconds": self.chance(30).then(|| self.one(&[2, 90])),
            },
        }))
    }

    fn workload(&mut self, name: &str, most: u32) -> Value {
        let selector = json!({"matchLabels": {"app": name}});
        if self.chance(35) {
            let (field, amount) =
                self.one(&[("maxUnavailable", 0), ("maxUnavailable", 1), ("maxUnavailable", 1), ("minAvailable", 2)]);
            let budget = json!({"spec": {"selector": selector, field: amount}});
            self.manifests.push(object("policy/v1", "PodDisruptionBudget", name, &budget));
        }
        json!({"spec": {"replicas": self.rng.random_range(1..=most), "selector": selector, "template": self.pod_template(name)}})
    }

    fn app(&mut self, name: &str) {
        let workload = self.workload(name, 6);
        self.manifests.push(object("apps/v1", "Deployment", name, &workload));
    }

    /// Its pods must share hosts with those of the first app.
    fn follower(&mut self) {
        let term = json!({"topologyKey": names::HOSTNAME, "labelSelector": {"matchLabels": {"app": "app0"}}});
        let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        let workload =
            merged(self.workload("app9", 4), json!({"spec": {"template": {"spec": {"affinity": affinity}}}}));
        self.manifests.push(object("apps/v1", "Deployment", "app9", &workload));
    }

    fn database(&mut self) {
        let provisioner = self.one(&[names::EBS_DRIVER, LOCAL_PROVISIONER]);
        let storage = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
        let claim = json!({"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let own = json!({"spec": {"serviceName": "db", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}});
        let set = merged(self.workload("db", 3), &own);
        self.manifests.push(object("storage.k8s.io/v1", "StorageClass", "disk", &storage));
        self.manifests.push(object("apps/v1", "StatefulSet", "db", &set));
    }

    /// What needs a feature gate.
    fn gated(&mut self) {
        if self.chance(60) {
            let spec = json!({"replicas": self.one(&[1, 2]), "template": self.template("default")});
            self.manifests.push(object("karpenter.sh/v1", "NodePool", "fixed", &json!({"spec": spec})));
        }
        if self.chance(50) {
            let spec =
                json!({"requirements": [is_in(names::INSTANCE_TYPE, &[self.one(&TYPES)])], "priceAdjustment": "-30%"});
            self.manifests.push(object("karpenter.sh/v1alpha1", "NodeOverlay", "savings", &json!({"spec": spec})));
        }
        if self.chance(50) {
            let template = json!({"template": {"spec": {"containers": containers(&json!({"cpu": "1"}))}}});
            let buffer = json!({"spec": {"podTemplateRef": {"name": "spare"}, "replicas": 2}});
            self.manifests.push(object("v1", "PodTemplate", "spare", &template));
            self.manifests.push(object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "spare", &buffer));
        }
    }
}
