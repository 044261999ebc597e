//! A kubelet's pods. They wait for their volumes, take time to turn Ready, and take their grace period to stop.

use std::collections::{BTreeMap, BTreeSet};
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
use crate::fragments::manifest;

/// How often a pod asks for a volume that is attached to another node.
const ATTACH_RETRY: Duration = Duration::from_secs(2);
/// How long Kubernetes waits for a silent kubelet to unmount a volume.
const FORCED_DETACH_AFTER: Duration = Duration::from_secs(360);
/// A pod that turns Ready sooner is reported only once.
const SHORTEST_REPORTED_START: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct BoundPod {
    object: Arc<Value>,
    started_at: Option<Timestamp>,
    stopping_since: Option<Timestamp>,
    /// When it next needs the kubelet.
    due: Option<Timestamp>,
    attachments: BTreeSet<Key>,
}

pub struct Pods {
    shared: Arc<Kubelets>,
    node: String,
    bound_pods: BTreeMap<Key, BoundPod>,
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
        let bound = self.bound_pods.entry(key).or_default();
        (bound.object, bound.due) = (pod, Some(Timestamp::MIN));
    }

    pub fn remove(&mut self, pod: &Key, can_unmount: bool) {
        let wait = if can_unmount { self.shared.timing.detach } else { FORCED_DETACH_AFTER };
        for attachment in self.bound_pods.remove(pod).into_iter().flat_map(|bound| bound.attachments) {
            if self.bound_pods.values().all(|other| !other.attachments.contains(&attachment)) {
                self.attachments.insert(attachment, Some(self.shared.clock.after(wait)));
            }
        }
    }

    /// The times at which there is work.
    pub fn times(&self) -> impl Iterator<Item = Timestamp> {
        self.bound_pods.values().map(|bound| bound.due).chain(self.attachments.values().copied()).flatten()
    }

    pub fn due(&self, now: Timestamp) -> Vec<Key> {
        let due = self.bound_pods.iter().filter(|(_, bound)| bound.due.is_some_and(|time| time <= now));
        due.map(|(key, _)| key.clone()).collect()
    }

    /// Takes the pod one step further.
    pub async fn advance(&mut self, key: &Key) -> ClusterResult<()> {
        let Some(mut bound) = self.bound_pods.get(key).cloned() else { return Ok(()) };
        let due = match bound.object["metadata"]["deletionGracePeriodSeconds"].as_u64() {
            Some(grace) => self.stop(key, &mut bound, Duration::from_secs(grace)).await,
            None => self.start(key, &mut bound).await,
        };
        bound.due = due.clone().unwrap_or(bound.due);
        self.bound_pods.insert(key.clone(), bound);
        due.map(drop)
    }

    /// Returns when to go on. As with a real kubelet, the grace counts from when the deletion is seen.
    async fn stop(&self, key: &Key, bound: &mut BoundPod, grace: Duration) -> ClusterResult<Option<Timestamp>> {
        let now = self.shared.clock.now();
        let stops_at = after(*bound.stopping_since.get_or_insert(now), self.shared.timing.pod_stop.min(grace));
        if bound.started_at.is_some() && now < stops_at {
            return Ok(Some(stops_at));
        }
        settled(self.shared.cluster.delete(key, uid(&bound.object), Some(0)).await).map(|()| None)
    }

    /// Returns when to go on.
    async fn start(&mut self, key: &Key, bound: &mut BoundPod) -> ClusterResult<Option<Timestamp>> {
        let (clock, takes) = (self.shared.clock, self.shared.timing.pod_start);
        if bound.started_at.is_none() && !self.attach(bound).await? {
            return Ok(Some(clock.after(ATTACH_RETRY)));
        }
        let started_at = *bound.started_at.get_or_insert(clock.now());
        let ready_at = Some(after(started_at, takes)).filter(|time| clock.now() < *time);
        let is_news = bound.object["status"]["phase"] != "Running" && takes >= SHORTEST_REPORTED_START;
        if ready_at.is_none() || is_news {
            let status = running(&bound.object, started_at, ready_at.is_none(), clock.now());
            // The uid keeps this from starting a later pod of the same name.
            let patch = json!({"metadata": {"uid": uid(&bound.object)}, "status": status});
            settled(self.shared.cluster.patch(key, Part::Status, &patch).await)?;
        }
        Ok(ready_at)
    }

    /// Returns whether the pod has all its EBS volumes. An attachment is named for its volume, so only one node can have it.
    async fn attach(&mut self, bound: &mut BoundPod) -> ClusterResult<bool> {
        let cluster = self.shared.cluster.clone();
        for claim in Vec::from_iter(claims_of(&bound.object)) {
            let Some(volume) = self.ebs_volume(&claim).await? else { continue };
            let key = Key::new(Kind::VolumeAttachment, &format!("csi-{volume}"));
            let spec = json!({"attacher": names::EBS_DRIVER, "nodeName": self.node, "source": {"persistentVolumeName": volume}});
            let attachment = manifest(key.kind, &json!({"name": key.name}), &spec);
            match cluster.create(Kind::VolumeAttachment, &attachment).await {
                Err(ClusterError::Conflict(_)) if cluster.get(&key).await?["spec"]["nodeName"] != self.node => {
                    return Ok(false);
                }
                created => settled(created)?,
            }
            self.attachments.insert(key.clone(), None);
            bound.attachments.insert(key);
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
