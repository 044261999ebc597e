//! One kubelet, from its boot to the removal of its Node.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cluster::{ClusterError, ClusterResult, Key, Kind, Part};
use fleetwright_engine::duration::after;
use fleetwright_engine::names;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::boot::Hardware;
use super::pods::Pods;
use super::{Heartbeat, Kubelets, settled};
use crate::aws::Machine;
use crate::faults::{Fault, FaultKind};
use crate::fragments::manifest;

const RENEW_EVERY: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// The cloud controller removes a dead instance's Node only once that has been marked as not Ready.
const NODE_OUTLIVES_BY: Duration = Duration::from_secs(90);

pub enum Message {
    /// A pod to start or to stop.
    Pod(Arc<Value>),
    PodGone(Key),
    StartupTaints(Vec<Value>),
    Restart(Fault),
    Ends(Timestamp),
}

#[derive(Clone, Copy, PartialEq)]
struct Report {
    is_ready: bool,
    has_devices: bool,
}

pub struct Kubelet {
    shared: Arc<Kubelets>,
    hardware: Hardware,
    node: Key,
    instance_id: String,
    registers_at: Timestamp,
    ready_at: Timestamp,
    devices_at: Timestamp,
    untainted_at: Timestamp,
    ends_at: Timestamp,
    renews_at: Timestamp,
    startup_taints: Vec<Value>,
    pods: Pods,
    /// What the API server has been told. The uid is known once the Node exists.
    uid: Option<String>,
    reported: Report,
    ready_changed_at: Timestamp,
    is_tainted: bool,
    /// It is down for good.
    is_silent: bool,
}

impl Kubelet {
    pub fn new(shared: Arc<Kubelets>, machine: &Machine, hardware: Hardware) -> Self {
        let boot = if machine.kind.hypervisor.is_some() { shared.timing.boot } else { shared.timing.metal_boot };
        let ready_at = after(machine.launched_at, boot);
        let slow_boots = machine.faults.iter().filter(|fault| fault.kind == FaultKind::SlowBoot);
        let whole_at = after(ready_at, slow_boots.filter_map(|fault| fault.delay).max().unwrap_or_default().0);
        Self {
            node: Key::new(Kind::Node, &machine.node_name),
            instance_id: machine.id.clone(),
            registers_at: after(machine.launched_at, boot - boot / 5),
            ready_at,
            devices_at: whole_at,
            untainted_at: whole_at,
            ends_at: Timestamp::MAX,
            renews_at: if matches!(shared.heartbeat, Heartbeat::Lease) { Timestamp::MIN } else { Timestamp::MAX },
            startup_taints: Vec::new(),
            pods: Pods::new(shared.clone(), machine.node_name.clone()),
            uid: None,
            reported: Report { is_ready: false, has_devices: false },
            ready_changed_at: machine.launched_at,
            is_tainted: true,
            is_silent: false,
            shared,
            hardware,
        }
    }

    /// Returns the instance's id and the node's name.
    pub async fn live(mut self, mut mail: mpsc::UnboundedReceiver<Message>) -> [String; 2] {
        let clock = self.shared.clock;
        while clock.now() < self.ends_at {
            let now = clock.now();
            let retry_at = match self.sync(now).await {
                Ok(()) => Timestamp::MAX,
                Err(error) => {
                    tracing::debug!(%error, node = self.node.name, "the kubelet will try again");
                    clock.after(RETRY_AFTER)
                }
            };
            let boot = [self.registers_at, self.ready_at, self.devices_at, self.untainted_at];
            let times = boot.into_iter().chain([self.ends_at, self.renews_at, retry_at]).chain(self.pods.times());
            let next = times.filter(|time| *time > now).fold(after(now, Duration::from_secs(86_400)), Timestamp::min);
            if let Ok(Some(first)) = tokio::time::timeout(clock.until(next), mail.recv()).await {
                self.take(first);
                while let Ok(message) = mail.try_recv() {
                    self.take(message);
                }
            }
        }
        drop(mail);
        self.fall_silent();
        let detach = self.shared.timing.detach.min(NODE_OUTLIVES_BY);
        tokio::time::sleep(detach).await;
        self.pods.abandon();
        while self.pods.detach_due(clock.now()).await.is_err() {
            tokio::time::sleep(RENEW_EVERY).await;
        }
        tokio::time::sleep(NODE_OUTLIVES_BY - detach).await;
        while let Some(uid) = &self.uid
            && settled(self.shared.cluster.delete(&self.node, uid, None).await).is_err()
        {
            tokio::time::sleep(RENEW_EVERY).await;
        }
        [self.instance_id, self.node.name]
    }

    fn fall_silent(&mut self) {
        self.renews_at = Timestamp::MAX;
        if let Heartbeat::Implied(fell_silent) = &self.shared.heartbeat {
            fell_silent(&self.node.name);
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Pod(pod) => self.pods.update(pod),
            Message::PodGone(pod) => self.pods.remove(&pod, self.reported.is_ready),
            Message::StartupTaints(taints) => self.startup_taints = taints,
            Message::Ends(at) => self.ends_at = at,
            Message::Restart(_) if self.uid.is_none() || self.is_silent => {}
            Message::Restart(fault) => {
                self.ready_at = fault.down.map_or(Timestamp::MAX, |down| self.shared.clock.after(down.0));
                self.devices_at = self.devices_at.max(after(self.ready_at, fault.delay.unwrap_or_default().0));
                if fault.retaint || self.is_tainted {
                    self.untainted_at = self.untainted_at.max(self.devices_at);
                }
            }
        }
    }

    /// Tells the API server whatever it has yet to hear.
    async fn sync(&mut self, now: Timestamp) -> ClusterResult<()> {
        if now < self.registers_at {
            return Ok(());
        }
        if self.uid.is_none() {
            self.register(now).await?;
        }
        self.renew_lease().await?;
        let report = Report { is_ready: now >= self.ready_at, has_devices: now >= self.devices_at };
        if report != self.reported {
            if report.is_ready != self.reported.is_ready {
                self.ready_changed_at = now;
            }
            let status = json!({"status": self.status(report, now)});
            settled(self.shared.cluster.patch(&self.node, Part::Status, &status).await)?;
            self.reported = report;
        }
        if self.ready_at == Timestamp::MAX && !std::mem::replace(&mut self.is_silent, true) {
            self.fall_silent();
        }
        if !self.startup_taints.is_empty() && self.is_tainted != (now < self.untainted_at) {
            self.set_startup_taints(!self.is_tainted).await?;
        }
        if report.is_ready {
            for pod in self.pods.due(now) {
                self.pods.advance(&pod).await?;
                self.renew_lease().await?;
            }
        }
        self.pods.detach_due(now).await
    }

    fn status(&self, report: Report, now: Timestamp) -> Value {
        let (mut capacity, mut allocatable) = (self.hardware.capacity.clone(), self.hardware.allocatable.clone());
        for (name, count) in &self.hardware.devices {
            let amount = json!(if report.has_devices { *count } else { 0 }.to_string());
            (capacity[name], allocatable[name]) = (amount.clone(), amount);
        }
        let (status, reason) = if report.is_ready { ("True", "KubeletReady") } else { ("False", "KubeletNotReady") };
        json!({
            "capacity": capacity,
            "allocatable": allocatable,
            "conditions": [{
                "type": "Ready",
                "status": status,
                "reason": reason,
                "lastHeartbeatTime": Time(now),
                "lastTransitionTime": Time(self.ready_changed_at),
            }],
            "nodeInfo": {
                "kubeletVersion": format!("v{}.0-simulated", self.shared.eks.version),
                "operatingSystem": self.hardware.labels.get("kubernetes.io/os"),
                "architecture": self.hardware.labels.get("kubernetes.io/arch"),
            },
        })
    }

    fn owner(&self, uid: Option<&str>) -> Value {
        json!([{"apiVersion": "v1", "kind": "Node", "name": self.node.name, "uid": uid, "controller": true}])
    }

    async fn register(&mut self, now: Timestamp) -> ClusterResult<()> {
        let (cluster, name) = (&self.shared.cluster, &self.node.name);
        let spec = json!({"providerID": self.hardware.provider_id, "taints": self.hardware.taints});
        let mut node = manifest(Kind::Node, &json!({"name": name, "labels": self.hardware.labels}), &spec);
        node["status"] = self.status(self.reported, now);
        let node = match cluster.create(Kind::Node, &node).await {
            Err(ClusterError::Conflict(_)) => cluster.get(&self.node).await?,
            created => created?,
        };
        let uid = node["metadata"]["uid"].as_str();
        let driver =
            json!({"name": names::EBS_DRIVER, "nodeID": name, "allocatable": {"count": self.hardware.attachments}});
        let metadata = json!({"name": name, "ownerReferences": self.owner(uid)});
        let limits = manifest(Kind::CsiNode, &metadata, &json!({"drivers": [driver]}));
        settled(cluster.create(Kind::CsiNode, &limits).await)?;
        if let Some(kib) = self.hardware.static_pod_kib {
            let container =
                json!({"name": "agent", "image": "agent", "resources": {"requests": {"memory": format!("{kib}Ki")}}});
            let metadata = json!({
                "name": format!("agent-{name}"),
                "namespace": "kube-system",
                "annotations": {"kubernetes.io/config.mirror": "agent"},
                "ownerReferences": self.owner(uid),
            });
            let spec = json!({"nodeName": name, "tolerations": [{"operator": "Exists"}], "containers": [container]});
            settled(cluster.create(Kind::Pod, &manifest(Kind::Pod, &metadata, &spec)).await)?;
        }
        self.uid = uid.map(str::to_owned);
        Ok(())
    }

    async fn renew_lease(&mut self) -> ClusterResult<()> {
        let (cluster, name, now) = (&self.shared.cluster, &self.node.name, self.shared.clock.now());
        if now < self.renews_at {
            return Ok(());
        }
        let key = Key::namespaced(Kind::Lease, "kube-node-lease", name);
        let meta =
            json!({"name": name, "namespace": key.namespace, "ownerReferences": self.owner(self.uid.as_deref())});
        let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": MicroTime(now)});
        let lease = manifest(Kind::Lease, &meta, &spec);
        match cluster.patch(&key, Part::Main, &lease).await {
            Err(ClusterError::NotFound) => settled(cluster.create(Kind::Lease, &lease).await)?,
            renewed => settled(renewed)?,
        }
        self.renews_at = after(now, RENEW_EVERY);
        Ok(())
    }

    async fn set_startup_taints(&mut self, present: bool) -> ClusterResult<()> {
        match self.shared.cluster.get(&self.node).await {
            Err(ClusterError::NotFound) => {}
            node => {
                let node = node?;
                let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
                let is_same = |a: &Value, b: &Value| a["key"] == b["key"] && a["effect"] == b["effect"];
                taints.retain(|held| !self.startup_taints.iter().any(|taint| is_same(taint, held)));
                if present {
                    taints.extend_from_slice(&self.startup_taints);
                }
                let patch = json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}});
                self.shared.cluster.patch(&self.node, Part::Main, &patch).await?;
            }
        }
        self.is_tainted = present;
        Ok(())
    }
}
