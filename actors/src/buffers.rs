//! Turns each CapacityBuffer into virtual pods, which the provisioner finds room for as for any other.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{
    CapacityBuffer, CapacityBufferStatus as Status, ConditionStatus, Finding, NodeClaimStatus,
};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{NamespacedName, Pod};
use imbl::OrdMap;
use serde_json::Value;

use crate::env::Env;
use crate::ports::cluster::{ClusterError, Key, Kind, Part};
use crate::runtime::{Behavior, Ctx};
use crate::settings::LogLevel;

pub struct Buffers {
    env: Arc<Env>,
    is_busy: bool,
    is_owed: bool,
}

impl Buffers {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, is_busy: false, is_owed: false }
    }
}

impl Behavior for Buffers {
    const KIND: &'static str = "buffers";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().buffers.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, snapshot) = (self.env.clone(), self.env.snapshot());
        self.is_owed = true;
        env.buffer_refusals.retain(|id, _| snapshot.buffers.contains_key(id));
        if self.is_busy || !env.is_synced() || (snapshot.buffers.is_empty() && snapshot.virtual_pods.is_empty()) {
            return;
        }
        (self.is_busy, self.is_owed) = (true, false);
        let round = async move {
            let all = futures::future::join_all(snapshot.buffers.values().map(|buffer| refresh(&env, buffer))).await;
            let pods: OrdMap<NamespacedName, Arc<Pod>> =
                all.into_iter().flatten().map(|pod| (pod.id.clone(), pod)).collect();
            if pods != snapshot.virtual_pods {
                env.view.change(|view| view.virtual_pods = pods);
                env.actors.provisioner.wake();
            }
        };
        ctx.perform(round, |actor, (), ctx| {
            actor.is_busy = false;
            ctx.wake_in(if actor.is_owed { Duration::from_millis(100) } else { actor.env.settings().buffers.interval });
        });
    }
}

/// Returns the buffer's pods. While the API server gives no answer, they stay as they were.
async fn refresh(env: &Env, buffer: &CapacityBuffer) -> Vec<Arc<Pod>> {
    let (snapshot, namespace) = (env.snapshot(), buffer.metadata.namespace.as_deref().unwrap_or_default());
    let source = match buffer.source().map(|(kind, name)| (Kind::named(kind).unwrap_or(Kind::PodTemplate), name)) {
        Err(error) => Err(("ResolutionFailed", error.to_string())),
        Ok((kind, name)) => match env.kube.get::<Value>(&Key::namespaced(kind, namespace, name)).await {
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
                return snapshot.virtual_pods.values().filter(is_own).cloned().collect();
            }
        },
    };
    let generation = source.as_ref().ok().and_then(|source| source["metadata"]["generation"].as_i64());
    let pods = source.and_then(|source| {
        buffer.pods(&source, snapshot.admission()).map_err(|error| ("ResolutionFailed", error.to_string()))
    });
    let is_up =
        |claim: &Symbol| snapshot.claims().get(claim).is_some_and(|claim| claim.is(NodeClaimStatus::INITIALIZED));
    let has_room = |pod: &Arc<Pod>| {
        env.virtual_pod_hosts.read(|hosts| hosts.get(&pod.id).is_some_and(|claim| claim.as_ref().is_none_or(is_up)))
    };
    let id = NamespacedName { namespace: namespace.into(), name: buffer.name().into() };
    if pods.iter().flatten().all(|pod| env.virtual_pod_hosts.read(|hosts| hosts.contains_key(&pod.id))) {
        env.buffer_refusals.remove(&id);
    }
    let lack = env.buffer_refusals.get(&id).map_or_else(
        || "some of its pods have no running node yet".to_owned(),
        |refusal| format!("no node can be launched for some of its pods: {}", *refusal),
    );
    let finding = |kind, holds, reason, message: &str| {
        Finding::new(kind, if holds { ConditionStatus::True } else { ConditionStatus::False }, reason, message)
    };
    let findings = match &pods {
        Err((reason, message)) => [
            finding(Status::READY_FOR_PROVISIONING, false, reason, message),
            finding(Status::PROVISIONING, false, "NotReadyForProvisioning", message),
        ],
        Ok(pods) => [
            finding(Status::READY_FOR_PROVISIONING, true, "Resolved", "its pods are known"),
            match (pods.is_empty(), pods.iter().all(has_room)) {
                (true, _) => finding(Status::PROVISIONING, false, "BufferEmpty", "it comes to no pods"),
                (_, true) => finding(
                    Status::PROVISIONING,
                    true,
                    "FitsExistingCapacity",
                    "running nodes have room for all its pods",
                ),
                (_, false) => finding(Status::PROVISIONING, false, "RequiresNewCapacity", &lack),
            },
        ],
    };
    let change = |buffer: &mut CapacityBuffer| {
        let status = &mut buffer.status;
        status.replicas = pods.as_ref().ok().and_then(|pods| pods.len().try_into().ok());
        status.pod_template_ref.clone_from(&buffer.spec.pod_template_ref);
        status.pod_template_generation = generation.filter(|_| buffer.spec.pod_template_ref.is_some());
        status.provisioning_strategy = Some(buffer.spec.provisioning_strategy.clone());
        findings.into_iter().for_each(|finding| status.conditions.set(finding, buffer.metadata.generation, env.now()));
    };
    if let Err(error) = env.kube.update(buffer, Part::Status, change).await {
        tracing::debug!(%error, buffer = buffer.name(), "cannot write the status yet");
    }
    pods.unwrap_or_default()
}
