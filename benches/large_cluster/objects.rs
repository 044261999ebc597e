//! Objects with all that a real cluster's have and an autoscaler does not read.

use fleetwright_actors::ports::cluster::Kind;
use serde_json::{Map, Value, json};

const TIME: &str = "2026-01-01T00:00:00Z";
const DAEMONS: [(&str, u32, u32); 4] = [("cni", 50, 0), ("proxy", 100, 0), ("csi", 30, 120), ("identity", 0, 0)];
/// With the daemons, 26 of these in turn leave less than the smallest of a node's 7,910 millicores.
const MILLICORES: [u32; 4] = [110, 260, 350, 500];
const REPLICAS: usize = 100;
pub const PODS_ON_A_NODE: usize = 30;

/// The record of who set each field, as the API server keeps it.
fn fields(value: &Value) -> Value {
    let named =
        |item: &Value| Some((format!("k:{}", json!({"name": item.get("name").or(item.get("type"))?})), fields(item)));
    Value::Object(match value {
        Value::Object(members) => members.iter().map(|(key, own)| (format!("f:{key}"), fields(own))).collect(),
        Value::Array(items) => items.iter().filter_map(named).collect(),
        _ => Map::new(),
    })
}

fn with_managed_fields(mut object: Value) -> Value {
    let entry = |part: &str| {
        json!({
            "manager": part, "operation": "Update", "apiVersion": object["apiVersion"], "time": TIME,
            "fieldsType": "FieldsV1", "fieldsV1": {format!("f:{part}"): fields(&object[part])},
        })
    };
    object["metadata"]["managedFields"] = json!(["metadata", "spec", "status"].map(entry));
    object
}

/// A stored object as a real API server would send it.
pub fn full(kind: Kind, object: &Value) -> Value {
    let mut object = object.clone();
    if kind == Kind::Node {
        let image = |at: u32| {
            let name = format!("registry.invalid/platform/service-{at}");
            json!({"names": [format!("{name}@sha256:{at:064x}"), format!("{name}:v1.{at}.0")], "sizeBytes": 80_000_000 + at})
        };
        object["status"]["images"] = (0..30).map(image).collect();
        let calm = ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| {
            json!({
                "type": kind, "status": "False", "reason": format!("KubeletHasNo{kind}"), "message": "kubelet has enough",
                "lastHeartbeatTime": TIME, "lastTransitionTime": TIME,
            })
        });
        object["status"]["conditions"].as_array_mut().into_iter().for_each(|all| all.extend(calm.clone()));
    }
    with_managed_fields(object)
}

/// A running pod. The words in capitals are filled in later.
fn template(slot: usize) -> Value {
    let daemon = DAEMONS.get(slot);
    let (millicores, mebibytes) = daemon.map_or_else(
        || (MILLICORES[slot % MILLICORES.len()], 200 + 8 * slot as u32),
        |(_, millicores, mebibytes)| (*millicores, *mebibytes),
    );
    let resources = json!({"requests": {"cpu": format!("{millicores}m"), "memory": format!("{mebibytes}Mi")}});
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": 8080, "scheme": "HTTP"}, "timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3});
    let env = (0..12).map(|at| json!({"name": format!("SETTING_NUMBER_{at}"), "value": format!("a value of some length for @APP@, {at}")}));
    let mounts = json!([
        {"name": "config", "mountPath": "/etc/service", "readOnly": true},
        {"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true},
    ]);
    let (image, tolerate) = (
        "registry.invalid/platform/@APP@:v1.42.0",
        |name: &str| json!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}),
    );
    let token = json!([
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}},
    ]);
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": TIME}));
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": "@APP@-7d9f8b6c54-@ID@", "generateName": "@APP@-7d9f8b6c54-", "namespace": format!("team-{slot}"),
            "uid": "00000000-0000-4000-8000-000000@ID@", "resourceVersion": "@VERSION@", "creationTimestamp": TIME,
            "labels": {
                "app": "@APP@", "app.kubernetes.io/name": "@APP@", "app.kubernetes.io/version": "1.42.0",
                "app.kubernetes.io/managed-by": "Helm", "pod-template-hash": "7d9f8b6c54", "team": format!("team-{slot}"),
            },
            "annotations": {"checksum/config": format!("{slot:064x}"), "prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "@APP@-7d9f8b6c54", "uid": "@APP@", "controller": true}],
        },
        "spec": {
            "nodeName": "@NODE@", "serviceAccountName": "@APP@", "schedulerName": "default-scheduler", "priority": 0,
            "restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "terminationGracePeriodSeconds": 30,
            "securityContext": {"runAsNonRoot": true, "fsGroup": 1000},
            "tolerations": [tolerate("not-ready"), tolerate("unreachable")],
            "volumes": [
                {"name": "config", "configMap": {"name": "@APP@", "defaultMode": 420}},
                {"name": "kube-api-access", "projected": {"defaultMode": 420, "sources": token}},
            ],
            "containers": [{
                "name": "main", "image": image, "imagePullPolicy": "IfNotPresent", "resources": resources,
                "env": Vec::from_iter(env), "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
                "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"), "volumeMounts": mounts,
                "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
            }],
        },
        "status": {
            "phase": "Running", "qosClass": "Burstable", "startTime": TIME, "conditions": conditions,
            "containerStatuses": [{
                "name": "main", "image": image, "imageID": format!("{image}@sha256:{slot:064x}"), "ready": true,
                "containerID": format!("containerd://{slot:058x}@ID@"), "started": true, "restartCount": 0,
                "state": {"running": {"startedAt": TIME}}, "lastState": {}, "resources": resources, "volumeMounts": mounts,
            }],
        },
    });
    let own = json!({"matchLabels": {"app": "@APP@"}});
    let more = match (daemon, slot % 5) {
        (Some((name, ..)), _) => {
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["@NODE@"]}]});
            let owner =
                json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": name, "controller": true});
            let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
            json!({
                "metadata": {"namespace": "kube-system", "ownerReferences": [owner]},
                "spec": {"affinity": affinity, "tolerations": [{"operator": "Exists"}]},
            })
        }
        (None, 0) => {
            let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": own});
            json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}})
        }
        (None, 1) => {
            let spread = json!({"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": own});
            json!({"spec": {"topologySpreadConstraints": [spread]}})
        }
        _ => json!({}),
    };
    json_patch::merge(&mut pod, &more);
    with_managed_fields(pod)
}

/// The pods of a fleet, which are made as they are asked for.
pub struct Pods {
    nodes: Vec<String>,
    templates: Vec<String>,
}

impl Pods {
    pub fn on(nodes: Vec<String>) -> Self {
        Self { nodes, templates: (0..PODS_ON_A_NODE).map(|slot| template(slot).to_string()).collect() }
    }

    pub fn count(&self) -> usize {
        self.nodes.len() * PODS_ON_A_NODE
    }

    pub fn text(&self, at: usize, version: u64) -> String {
        let (node, slot) = (at / PODS_ON_A_NODE, at % PODS_ON_A_NODE);
        let app =
            DAEMONS.get(slot).map_or_else(|| format!("service-{}-{slot}", node / REPLICAS), |own| own.0.to_owned());
        let named = self.templates[slot].replace("@APP@", &app).replace("@ID@", &format!("{at:06x}"));
        named.replace("@NODE@", &self.nodes[node]).replace("@VERSION@", &version.to_string())
    }
}

/// A pending pod that needs a whole node.
pub fn newcomer(number: usize, version: u64) -> String {
    let (name, requests) = (format!("newcomer-{number}"), json!({"cpu": "7"}));
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "uid": name, "resourceVersion": version.to_string()},
        "spec": {"containers": [{"name": "main", "image": "pause", "resources": {"requests": requests}}]},
        "status": {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
    });
    pod.to_string()
}
