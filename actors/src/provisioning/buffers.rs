//! Turns each CapacityBuffer into virtual pods, which the provisioner finds room for as for any other.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{
    CapacityBuffer, CapacityBufferStatus as Status, ConditionStatus, Finding, NodeClaimStatus,
};
use fleetwright_engine::model::{Pod, Snapshot};
use imbl::OrdMap;
use serde_json::Value;

use crate::clients::{Computations, Kube};
use crate::ports::Clock;
use crate::ports::cluster::{ClusterError, Key, Kind, Part};
use crate::protocol::provisioner::{Placements, VirtualPlacement};
use crate::protocol::{Change, Changes, ClusterView, SettingsView, VirtualPods};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Publisher, Rounds, Subscriber};

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub compute: Computations,
    pub placements: Subscriber<Placements>,
    pub changes: Changes,
    pub virtual_pods: Publisher<VirtualPods>,
}

pub struct Buffers {
    handles: Rc<Handles>,
    rounds: Rounds,
}

impl Buffers {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, rounds: Rounds::default() }
    }
}

impl Behavior for Buffers {
    const KIND: &'static str = "buffers";
    const LOG_LEVEL: LogLevelIn = |settings| settings.buffers.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, snapshot) = (self.handles.clone(), self.handles.view.snapshot());
        let is_idle = snapshot.buffers.is_empty() && handles.virtual_pods.read(OrdMap::is_empty);
        if !handles.view.is_synced() || !self.rounds.begin() {
            return;
        }
        if is_idle {
            self.rounds.end();
            return;
        }
        let round = async move {
            let all =
                futures::future::join_all(snapshot.buffers.values().map(|buffer| refresh(&handles, buffer))).await;
            let old = handles.virtual_pods.read(OrdMap::clone);
            let gather = move || {
                let new: VirtualPods = all.into_iter().flatten().map(|pod| (pod.id.clone(), pod)).collect();
                (new != old).then_some(new)
            };
            if let Some(new) = handles.compute.run(gather).await {
                handles.virtual_pods.update(|pods| *pods = new);
                handles.changes.announce(Change::VirtualPods);
            }
        };
        ctx.perform(round, |actor, (), ctx| {
            let interval = actor.handles.settings.get().buffers.interval;
            ctx.wake_in(if actor.rounds.end() { Duration::from_millis(100) } else { interval });
        });
    }
}

/// Returns the buffer's pods. While the API server gives no answer, they stay as they were.
async fn refresh(handles: &Handles, buffer: &CapacityBuffer) -> Vec<Arc<Pod>> {
    let (snapshot, namespace) = (handles.view.snapshot(), buffer.metadata.namespace.as_deref().unwrap_or_default());
    let source = match buffer.source().map(|(kind, name)| (Kind::named(kind).unwrap_or(Kind::PodTemplate), name)) {
        Err(error) => Err(("ResolutionFailed", error.to_string())),
        Ok((kind, name)) => match handles.kube.get::<Value>(&Key::namespaced(kind, namespace, name)).await {
            Ok(source) => Ok(source),
            Err(ClusterError::NotFound) => {
                let reason = if kind == Kind::PodTemplate { "PodTemplateNotFound" } else { "ScalableRefNotFound" };
                Err((reason, format!("there is no {} {name}", kind.name())))
            }
            Err(error @ ClusterError::Refused { code: 403, .. }) => Err(("ResolutionFailed", error.to_string())),
            Err(_) => {
                let is_own = |pod: &&Arc<Pod>| {
                    pod.id.namespace.as_str() == namespace
                        && pod.owner.as_ref().is_some_and(|owner| owner.name.as_str() == buffer.name())
                };
                return handles.virtual_pods.read(|pods| pods.values().filter(is_own).cloned().collect());
            }
        },
    };
    let generation = source.as_ref().ok().and_then(|source| source["metadata"]["generation"].as_i64());
    let (own, placements) = (buffer.clone(), handles.placements.get());
    let resolve = move || {
        let pods = source.and_then(|source| {
            own.pods(&source, snapshot.admission()).map_err(|error| ("ResolutionFailed", error.to_string()))
        });
        (findings(&pods, &placements, &snapshot), pods)
    };
    let (findings, pods) = handles.compute.run(resolve).await;
    let change = |buffer: &mut CapacityBuffer| {
        let status = &mut buffer.status;
        status.replicas = pods.as_ref().ok().and_then(|pods| pods.len().try_into().ok());
        status.pod_template_ref.clone_from(&buffer.spec.pod_template_ref);
        status.pod_template_generation = buffer.spec.pod_template_ref.as_ref().and(generation);
        status.provisioning_strategy = Some(buffer.spec.provisioning_strategy.clone());
        for finding in findings {
            status.conditions.set(finding, buffer.metadata.generation, handles.clock.now());
        }
    };
    if let Err(error) = handles.kube.update(buffer, Part::Status, change).await {
        tracing::debug!(%error, buffer = buffer.name(), "cannot write the status yet");
    }
    pods.unwrap_or_default()
}

/// A buffer's pods, or the reason and the message that say why they are not known.
type Resolution = Result<Vec<Arc<Pod>>, (&'static str, String)>;

fn findings(pods: &Resolution, placements: &Placements, snapshot: &Snapshot) -> [Finding; 2] {
    let pods = match pods {
        Ok(pods) => pods,
        Err((reason, message)) => {
            let provisioning = Finding::fails(Status::PROVISIONING, "NotReadyForProvisioning", message);
            return [Finding::fails(Status::READY_FOR_PROVISIONING, reason, message), provisioning];
        }
    };
    let has_room = |pod: &Arc<Pod>| match placements.virtual_pods.get(&pod.id) {
        Some(VirtualPlacement::Claim(name)) => {
            snapshot.claims().get(name).is_some_and(|claim| claim.is(NodeClaimStatus::INITIALIZED))
        }
        Some(VirtualPlacement::OtherNode) => true,
        Some(VirtualPlacement::Refused(_)) | None => false,
    };
    let refusal = pods.iter().find_map(|pod| match placements.virtual_pods.get(&pod.id)? {
        VirtualPlacement::Refused(reason) => Some(format!("no node can be launched for some of its pods: {reason}")),
        _ => None,
    });
    let provisioning = if pods.is_empty() {
        Finding::fails(Status::PROVISIONING, "BufferEmpty", "it comes to no pods")
    } else if pods.iter().all(has_room) {
        let message = "running nodes have room for all its pods";
        Finding::new(Status::PROVISIONING, ConditionStatus::True, "FitsExistingCapacity", message)
    } else {
        let message = refusal.as_deref().unwrap_or("some of its pods have no running node yet");
        Finding::fails(Status::PROVISIONING, "RequiresNewCapacity", message)
    };
    let ready = Finding::new(Status::READY_FOR_PROVISIONING, ConditionStatus::True, "Resolved", "its pods are known");
    [ready, provisioning]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tests::objects::{id, pod};

    #[test]
    fn a_buffer_is_provisioned_only_once_its_room_is_on_running_nodes() {
        for (placement, reason, message) in [
            (VirtualPlacement::OtherNode, "FitsExistingCapacity", "have room"),
            (VirtualPlacement::Claim("booting".into()), "RequiresNewCapacity", "no running node yet"),
            (VirtualPlacement::Refused("a limit".into()), "RequiresNewCapacity", "a limit"),
        ] {
            let placements = Placements { virtual_pods: OrdMap::unit(id("a"), placement), ..Placements::default() };
            let [_, found] = findings(&Ok(vec![Arc::new(pod("a", json!({})))]), &placements, &Snapshot::default());
            assert!(found.reason == reason && found.message.contains(message), "{found:?}");
        }
    }
}
