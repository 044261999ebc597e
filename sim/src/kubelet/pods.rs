//! A kubelet's pods. They wait for their volumes, take time to turn Ready, and take their grace period to stop.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cluster::{ClusterError, ClusterResult, Key, Kind, Part};
use fleetwright_engine::duration::after;
use fleetwright_engine::names;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::{Kubelets, settled};
use crate::cluster::volumes::claims_of;
use crate::cluster::{items, uid};

/// How often a pod asks for a volume that is attached to another node.
const ATTACH_RETRY: Duration = Duration::from_secs(2);
/// How long Kubernetes waits for a silent kubelet to unmount a volume.
const FORCED_DETACH_AFTER: Duration = Duration::from_secs(360);
/// A pod that turns Ready sooner is reported only once.
const SHORTEST_REPORTED_START: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct Tenant {
    object: Arc<Value>,
    started_at: Option<Timestamp>,
    stopping_since: Option<Timestamp>,
    /// When it next needs the kubelet.
    due: Option<Timestamp>,
    attachments: Vec<Key>,
}

pub struct Pods {
    shared: Arc<Kubelets>,
    node: String,
    bound_pods: BTreeMap<Key, Tenant>,
    /// The VolumeAttachments of the node, each with when it goes if no pod uses it.
    attachments: BTreeMap<Key, Option<Timestamp>>,
}

impl Pods {
    pub fn new(shared: Arc<Kubelets>, node: String) -> Self {
        Self { shared, node, bound_pods: BTreeMap::new(), attachments: BTreeMap::new() }
    }

    pub fn update(&mut self, pod: Arc<Value>) {
        let key = Key::of(Kind::Pod, &pod);
        if self.bound_pods.get(&key).is_some_and(|old| uid(&old.object) != uid(&pod)) {
            self.remove(&key, true);
        }
        let tenant = self.bound_pods.entry(key).or_default();
        (tenant.object, tenant.due) = (pod, Some(Timestamp::MIN));
    }

    pub fn remove(&mut self, pod: &Key, can_unmount: bool) {
        let wait = if can_unmount { self.shared.timing.detach } else { FORCED_DETACH_AFTER };
        for attachment in self.bound_pods.remove(pod).into_iter().flat_map(|tenant| tenant.attachments) {
            if self.bound_pods.values().all(|other| !other.attachments.contains(&attachment)) {
                self.attachments.insert(attachment, Some(self.shared.clock.after(wait)));
            }
        }
    }

    /// The times at which there is work.
    pub fn times(&self) -> impl Iterator<Item = Timestamp> {
        self.bound_pods.values().map(|tenant| tenant.due).chain(self.attachments.values().copied()).flatten()
    }

    pub fn due(&self, now: Timestamp) -> Vec<Key> {
        let due = self.bound_pods.iter().filter(|(_, tenant)| tenant.due.is_some_and(|time| time <= now));
        due.map(|(key, _)| key.clone()).collect()
    }

    /// Takes the pod one step further.
    pub async fn advance(&mut self, key: &Key) -> ClusterResult<()> {
        let Some(mut tenant) = self.bound_pods.get(key).cloned() else { return Ok(()) };
        let deadline = tenant.object["metadata"]["deletionTimestamp"].as_str().and_then(|time| time.parse().ok());
        let due = match deadline {
            Some(deadline) => self.stop(key, &mut tenant, deadline).await,
            None => self.start(key, &mut tenant).await,
        };
        tenant.due = due.clone().unwrap_or(tenant.due);
        self.bound_pods.insert(key.clone(), tenant);
        due.map(drop)
    }

    /// Returns when to go on.
    async fn stop(&self, key: &Key, tenant: &mut Tenant, deadline: Timestamp) -> ClusterResult<Option<Timestamp>> {
        let now = self.shared.clock.now();
        let stops_at = after(*tenant.stopping_since.get_or_insert(now), self.shared.timing.pod_stop).min(deadline);
        if tenant.started_at.is_some() && now < stops_at {
            return Ok(Some(stops_at));
        }
        settled(self.shared.cluster.delete(key, uid(&tenant.object), Some(0)).await).map(|()| None)
    }

    /// Returns when to go on.
    async fn start(&mut self, key: &Key, tenant: &mut Tenant) -> ClusterResult<Option<Timestamp>> {
        let (clock, takes) = (self.shared.clock, self.shared.timing.pod_start);
        if tenant.started_at.is_none() && !self.attach(tenant).await? {
            return Ok(Some(clock.after(ATTACH_RETRY)));
        }
        let started_at = *tenant.started_at.get_or_insert(clock.now());
        let ready_at = Some(after(started_at, takes)).filter(|time| clock.now() < *time);
        let is_news = tenant.object["status"]["phase"] != "Running" && takes >= SHORTEST_REPORTED_START;
        if ready_at.is_none() || is_news {
            let status = running(&tenant.object, started_at, ready_at.is_none(), clock.now());
            // The uid keeps this from starting a later pod of the same name.
            let patch = json!({"metadata": {"uid": uid(&tenant.object)}, "status": status});
            settled(self.shared.cluster.patch(key, Part::Status, &patch).await)?;
        }
        Ok(ready_at)
    }

    /// Returns whether the pod has all its EBS volumes. An attachment is named for its volume, so only one node can have it.
    async fn attach(&mut self, tenant: &mut Tenant) -> ClusterResult<bool> {
        let cluster = self.shared.cluster.clone();
        for claim in Vec::from_iter(claims_of(&tenant.object)) {
            let Some(volume) = self.ebs_volume(&claim).await? else { continue };
            let key = Key::new(Kind::VolumeAttachment, &format!("csi-{volume}"));
            let spec = json!({"attacher": names::EBS_DRIVER, "nodeName": self.node, "source": {"persistentVolumeName": volume}});
            let attachment = json!({"apiVersion": key.kind.api_version(), "kind": key.kind.name(), "metadata": {"name": key.name}, "spec": spec});
            match cluster.create(Kind::VolumeAttachment, &attachment).await {
                Err(ClusterError::Conflict(_)) if cluster.get(&key).await?["spec"]["nodeName"] != self.node => {
                    return Ok(false);
                }
                created => settled(created)?,
            }
            self.attachments.insert(key.clone(), None);
            tenant.attachments.extend(Some(key).filter(|key| !tenant.attachments.contains(key)));
        }
        Ok(true)
    }

    /// The name of the claim's volume, if that is one that only one node can attach.
    async fn ebs_volume(&self, claim: &Key) -> ClusterResult<Option<String>> {
        let spec_of = async |key: &Key| match self.shared.cluster.get(key).await {
            Err(ClusterError::NotFound) => Ok(Value::Null),
            found => found.map(|mut object| object["spec"].take()),
        };
        let Value::String(name) = spec_of(claim).await?["volumeName"].clone() else { return Ok(None) };
        let volume = spec_of(&Key::new(Kind::Volume, &name)).await?;
        let is_shared =
            items(&volume["accessModes"]).iter().filter_map(Value::as_str).any(|mode| mode.ends_with("Many"));
        Ok((volume["csi"]["driver"] == names::EBS_DRIVER && !is_shared).then_some(name))
    }

    pub async fn detach_due(&mut self, now: Timestamp) -> ClusterResult<()> {
        let due = self.attachments.iter().filter(|(_, due)| due.is_some_and(|time| time <= now));
        for key in Vec::from_iter(due.map(|(key, _)| key.clone())) {
            settled(self.shared.cluster.delete(&key, "", None).await)?;
            self.attachments.remove(&key);
        }
        Ok(())
    }

    /// The instance has ended, and all its volumes are due to be detached.
    pub fn abandon(&mut self) {
        self.attachments.values_mut().for_each(|due| *due = Some(Timestamp::MIN));
    }
}

fn running(pod: &Value, started_at: Timestamp, is_ready: bool, now: Timestamp) -> Value {
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", is_ready), ("Ready", is_ready)]
        .map(|(kind, holds)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": Time(now)}));
    let containers = items(&pod["spec"]["containers"]).iter().map(|container| {
        json!({
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": is_ready,
            "started": true,
            "restartCount": 0,
            "state": {"running": {"startedAt": Time(started_at)}},
        })
    });
    json!({"phase": "Running", "startTime": Time(started_at), "conditions": conditions, "containerStatuses": Vec::from_iter(containers)})
}
