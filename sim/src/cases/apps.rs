//! A case's pods.

use fleetwright_engine::names;
use rand::RngExt;
use serde_json::{Value, json};

use super::{Maker, RACK};
use crate::aws::ZONES;
use crate::dice::Dice;
use crate::fragments::{is_in, merged};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const WIDE_KEYS: [&str; 5] = [names::ZONE, names::ZONE, names::CAPACITY_TYPE, names::INSTANCE_TYPE, RACK];

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

fn selecting(app: u32) -> Value {
    json!({"matchLabels": {"app": format!("app{app}")}})
}

impl Maker {
    /// Bare pods with the label `app`, one of `apps` such groups.
    pub(super) fn app(&mut self, at: u32, apps: u32) {
        let namespace = self.one(&["a", "a", "b"]);
        let requests = json!({"cpu": self.one(&["100m", "300m", "700m", "1200m"]), "memory": self.one(&["128Mi", "700Mi", "2Gi"])});
        let mut spec = self.pod_spec(&requests);
        self.add_bulk(&mut spec);
        self.add_preferences(&mut spec, at, apps);
        let has_wide_rule = self.add_rules(&mut spec, at, apps);
        let storage = if self.chance(30) && !(has_wide_rule && self.case.is_order_free) {
            self.rng.random_range(1..=3)
        } else {
            0
        };
        let versions = self.rng.random_range(1..=2);
        for ordinal in 0..self.rng.random_range(1..=7) {
            let (name, namespace) = (format!("app{at}-{ordinal}"), self.named(namespace));
            let volume = self.volume(storage, &name, &namespace);
            let labels = json!({"app": format!("app{at}"), "version": format!("v{}", ordinal % versions)});
            let spec = merged(spec.clone(), json!({"volumes": volume.map(|volume| [volume])}));
            self.add(
                "v1",
                "Pod",
                json!({"name": name, "namespace": namespace, "labels": labels}),
                &json!({"spec": spec}),
            );
        }
    }

    /// What changes a pod's size or standing, and ties it to no other pod.
    fn add_bulk(&mut self, spec: &mut Value) {
        let container =
            |name: &str, cpu: &str| json!({"name": name, "image": "pause", "resources": {"requests": {"cpu": cpu}}});
        if self.chance(15) {
            push(&mut spec["initContainers"], merged(container("sidecar", "200m"), json!({"restartPolicy": "Always"})));
        }
        if self.chance(15) {
            push(&mut spec["initContainers"], container("setup", "1400m"));
        }
        let extras = [
            (10, json!({"runtimeClassName": self.case.name})),
            (8, json!({"resources": {"requests": {"cpu": "2", "memory": "3Gi"}}})),
            (20, json!({"priorityClassName": self.case.name})),
            (3, json!({"schedulingGates": [{"name": "example.com/hold"}]})),
        ];
        extras
            .iter()
            .filter(|(percent, _)| self.chance(*percent))
            .for_each(|(_, extra)| json_patch::merge(spec, extra));
    }

    /// A term that selects an app in the pod's own namespace, or in both of the case's.
    fn pod_term(&mut self, key: &str, app: u32) -> Value {
        let reach = match self.rng.random_range(0..4) {
            0 => json!({"namespaces": [self.named("a"), self.named("b")]}),
            1 => json!({"namespaceSelector": {"matchLabels": {"case": self.case.name}}}),
            _ => json!({}),
        };
        let by_version =
            self.chance(15).then(|| json!({self.one(&["matchLabelKeys", "mismatchLabelKeys"]): ["version"]}));
        let by_version = if key == names::HOSTNAME || !self.case.is_order_free { by_version } else { None };
        merged(
            merged(json!({"topologyKey": key, "labelSelector": selecting(app)}), &reach),
            by_version.unwrap_or(json!({})),
        )
    }

    fn add_preferences(&mut self, spec: &mut Value, at: u32, apps: u32) {
        if self.chance(20) {
            let term = if self.chance(30) {
                json!({"matchExpressions": [is_in("nowhere", &["x"])]})
            } else {
                self.node_term()
            };
            push(&mut spec["affinity"]["nodeAffinity"][PREFERRED], json!({"weight": 50, "preference": term}));
        }
        for field in ["podAffinity", "podAntiAffinity"] {
            if self.chance(12) {
                let (key, app) = (self.one(&[names::ZONE, names::HOSTNAME]), self.rng.random_range(0..apps));
                push(
                    &mut spec["affinity"][field][PREFERRED],
                    json!({"weight": 20, "podAffinityTerm": self.pod_term(key, app)}),
                );
            }
        }
        if self.chance(15) {
            let key = self.one(&[names::ZONE, names::HOSTNAME]);
            let spread = json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selecting(at)});
            push(&mut spec["topologySpreadConstraints"], spread);
        }
    }

    /// Returns whether the pod has a rule that is wider than a host.
    fn add_rules(&mut self, spec: &mut Value, at: u32, apps: u32) -> bool {
        let other = self.rng.random_range(0..apps);
        if self.chance(15) {
            let port = json!({"containerPort": 80, "hostPort": self.one(&[8000, 8001]), "protocol": self.one(&["TCP", "UDP"])});
            spec["containers"][0]["ports"] =
                json!([merged(port, json!({"hostIP": self.one(&[None, Some("127.0.0.2"), Some("127.0.0.3")])}))]);
        }
        if self.chance(25) {
            let app = self.one(&[at, other]);
            push(&mut spec["affinity"]["podAntiAffinity"][REQUIRED], self.pod_term(names::HOSTNAME, app));
        }
        if self.chance(15) {
            let spread = self.spread(names::HOSTNAME, at);
            push(&mut spec["topologySpreadConstraints"], spread);
        }
        let (mut keys, wanted) = (Vec::new(), usize::from(self.chance(55)) + usize::from(self.risk(25)));
        while keys.len() < wanted {
            let (key, app) = (self.one(&WIDE_KEYS), if self.risk(35) { other } else { at });
            if keys.contains(&key) {
                continue;
            }
            keys.push(key);
            match self.rng.random_range(0..5) {
                0 => push(&mut spec["affinity"]["podAntiAffinity"][REQUIRED], self.pod_term(key, app)),
                1 => push(&mut spec["affinity"]["podAffinity"][REQUIRED], self.pod_term(key, app)),
                _ => push(&mut spec["topologySpreadConstraints"], self.spread(key, app)),
            }
        }
        if self.risk(15) {
            push(&mut spec["affinity"]["podAffinity"][REQUIRED], self.pod_term(names::HOSTNAME, other));
        }
        !keys.is_empty()
    }

    fn spread(&mut self, key: &str, app: u32) -> Value {
        let optional = json!({
            "minDomains": self.chance(20).then(|| self.rng.random_range(2..=4)),
            "matchLabelKeys": self.chance(20).then_some(["version"]),
            "nodeAffinityPolicy": self.risk(15).then_some("Ignore"),
            "nodeTaintsPolicy": (!self.risk(50)).then_some("Honor"),
        });
        let spread = json!({"maxSkew": self.one(&[1, 1, 2]), "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selecting(app)});
        merged(spread, &optional)
    }

    /// Of kind 1, a claim that is bound to a volume in some zone; 2, a claim that waits for its pod; 3, an ephemeral one.
    fn volume(&mut self, kind: u32, pod: &str, namespace: &str) -> Option<Value> {
        let (modes, size) = (["ReadWriteOnce"], json!({"storage": "1Gi"}));
        let mut spec =
            json!({"accessModes": modes, "resources": {"requests": size}, "storageClassName": self.case.name});
        match kind {
            0 => return None,
            1 => {
                let (name, zone) = (self.named(pod), self.one(&ZONES));
                let volume = json!({
                    "capacity": size, "accessModes": modes, "storageClassName": self.case.name,
                    "claimRef": {"namespace": namespace, "name": pod},
                    "csi": {"driver": names::EBS_DRIVER, "volumeHandle": name},
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [is_in(names::ZONE, &[zone])]}]}},
                });
                self.add("v1", "PersistentVolume", json!({"name": name}), &json!({"spec": volume}));
                spec["volumeName"] = json!(name);
            }
            2 => {}
            _ => return Some(json!({"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}})),
        }
        self.add("v1", "PersistentVolumeClaim", json!({"name": pod, "namespace": namespace}), &json!({"spec": spec}));
        Some(json!({"name": "data", "persistentVolumeClaim": {"claimName": pod}}))
    }
}
