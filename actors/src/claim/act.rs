//! Carries out the steps. Each is safe to repeat, and each write is conditional on the version that was read.

use std::sync::Arc;

use fleetwright_engine::api::{Finding, NodeClaim, NodeClaimStatus as Status};
use fleetwright_engine::health::Stage;
use fleetwright_engine::model::{Claim, Pod, Role};
use fleetwright_engine::taints::Taint;
use fleetwright_engine::{error, names};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;

use super::drain;
use super::step::{Facts, Memory, Step};
use crate::env::Env;
use crate::instances;
use crate::kube::{ignore_not_found, set_finalizer};
use crate::ports::cloud::{self, CloudError, InstanceState};
use crate::ports::cluster::{ClusterError, Key, Kind, Part};

const EVICTIONS_IN_FLIGHT: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error("{0}")]
    NotYet(String),
}

pub type StepResult = Result<(), StepError>;

/// One step in progress, with the latest version of its claim.
pub struct Task {
    pub env: Arc<Env>,
    pub claim: Arc<Claim>,
    pub memory: Memory,
    facts: Facts,
}

impl Task {
    pub fn new(env: Arc<Env>, facts: Facts, memory: Memory) -> Self {
        Self { env, claim: facts.claim.clone(), memory, facts }
    }

    pub async fn run(mut self, step: Step) -> (Self, StepResult) {
        let result = match step {
            Step::AddFinalizer => self.set_finalizer(true).await,
            Step::Launch { deadline } => self.launch(deadline).await,
            Step::Adopt(instance) => self.adopt(&instance).await,
            Step::Register => self.register().await,
            Step::Initialize => self.initialize().await,
            Step::Report(status) => self.set_status(|old| *old = *status, []).await,
            Step::Probe => self.probe().await,
            Step::Fail(stage, finding) => self.fail(stage, finding).await,
            Step::RetireIfEmpty => self.retire_if_empty().await,
            Step::Delete(reason) => self.delete(reason).await,
            Step::Cordon => self.cordon().await,
            Step::Evict(pods) => self.evict(pods).await,
            Step::ConfirmDrained => self.confirm_drained().await,
            Step::Terminate => self.terminate().await,
            Step::Release => self.release().await,
        };
        match &result {
            Ok(()) => return (self, result),
            Err(StepError::Cluster(ClusterError::Conflict(_) | ClusterError::NotFound) | StepError::NotYet(_)) => {}
            Err(error) => self.env.warn(&self.claim.object, "Retrying", error),
        }
        // A write of unknown outcome may have landed.
        _ = self.reload().await;
        (self, result)
    }

    fn key(&self) -> Key {
        Key::new(Kind::NodeClaim, &self.claim.name)
    }

    pub(super) async fn reload(&mut self) -> StepResult {
        match self.env.kube.get::<NodeClaim>(&self.key()).await {
            Ok(fresh) if fresh.metadata.uid == self.claim.object.metadata.uid => {
                self.claim = Arc::new(Claim::of(fresh));
            }
            Ok(_) | Err(ClusterError::NotFound) => self.memory.is_gone = true,
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub(super) async fn update(&mut self, part: Part, change: impl FnOnce(&mut NodeClaim)) -> StepResult {
        self.claim = Arc::new(Claim::of(self.env.kube.update(&self.claim.object, part, change).await?));
        Ok(())
    }

    pub(super) async fn set_status<const N: usize>(
        &mut self,
        change: impl FnOnce(&mut Status),
        findings: [Finding; N],
    ) -> StepResult {
        let now = self.env.now();
        self.update(Part::Status, |claim| {
            let (status, generation) = (&mut claim.status, claim.metadata.generation);
            change(status);
            findings.into_iter().for_each(|finding| status.conditions.set(finding, generation, now));
            status.conditions.set_ready(&Status::READY_WHEN, generation, now);
        })
        .await
    }

    pub(super) async fn report(&mut self, finding: Finding) -> StepResult {
        self.set_status(|_| {}, [finding]).await
    }

    async fn set_finalizer(&mut self, present: bool) -> StepResult {
        self.update(Part::Main, |claim| {
            set_finalizer(&mut claim.metadata.finalizers, names::TERMINATION_FINALIZER, present);
        })
        .await
    }

    async fn edit_node(&self, change: impl Fn(&mut Node)) -> Result<(), ClusterError> {
        let node = self.facts.node.as_ref().ok_or(ClusterError::NotFound)?;
        self.env.kube.edit_node(&node.name, &node.uid, change).await
    }

    fn node_name(&self) -> &str {
        self.facts.node.as_ref().map_or("", |node| &node.name)
    }

    async fn register(&mut self) -> StepResult {
        self.edit_node(|node| stamp(&self.claim, node)).await?;
        let name = self.node_name().to_owned();
        let findings = [
            Finding::holds(Status::REGISTERED),
            Finding::pending(Status::INITIALIZED, "NodeNotReady", "the node is not Ready"),
        ];
        self.set_status(|status| status.node_name = Some(name), findings).await?;
        self.env.note(&self.claim.object, "Registered", format!("Node {} has joined", self.node_name()));
        Ok(())
    }

    async fn initialize(&mut self) -> StepResult {
        self.edit_node(|node| {
            _ = node.metadata.labels.get_or_insert_default().insert(names::INITIALIZED.into(), "true".into());
        })
        .await?;
        self.set_status(|_| {}, [Finding::holds(Status::INITIALIZED), Finding::holds(Status::NODE_HEALTHY)]).await?;
        self.env.note(&self.claim.object, "Initialized", format!("Node {} is ready for its pods", self.node_name()));
        self.env.report_pass(&self.claim, Stage::Boot);
        Ok(())
    }

    fn instance_id(&self) -> Option<String> {
        self.claim.provider_id().and_then(cloud::instance_id).map(str::to_owned)
    }

    /// EC2 may not list a new instance for some minutes, so only an old one's absence means that it is gone.
    fn would_be_listed(&self) -> bool {
        let launched = self.claim.since(Status::LAUNCHED).or(self.claim.created());
        launched.is_none_or(|launched| self.env.clock.since(launched) >= self.env.settings.instances.visible_within)
    }

    async fn look_at_instance(&mut self) -> Result<Option<InstanceState>, StepError> {
        self.memory.probed_at = Some(self.env.now());
        let state = match self.instance_id() {
            Some(id) => self.env.instance_state(&id).await?,
            None => Some(InstanceState::Terminated),
        };
        let state = state.or_else(|| self.would_be_listed().then_some(InstanceState::Terminated));
        self.memory.instance_is_down = state.is_some_and(|state| !state.is_alive());
        self.memory.instance_is_gone = state == Some(InstanceState::Terminated);
        Ok(state)
    }

    /// A probe that fails is only made again, as it must not hold up the claim's deadlines or its drain.
    async fn probe(&mut self) -> StepResult {
        if let Err(error) = self.look_at_instance().await {
            tracing::debug!(%error, "cannot ask about the instance");
        }
        Ok(())
    }

    pub(super) async fn fail(&mut self, stage: Stage, finding: Finding) -> StepResult {
        let message = format!("{}: {}", finding.reason, finding.message);
        let reason = if stage == Stage::Capacity { "InsufficientCapacityError" } else { "FailedLaunch" };
        self.env.warn(&self.claim.object, reason, &message);
        self.env.report_failure(&self.claim, stage, message);
        // The claim is about to go, so its pods must not wait on this write.
        _ = self.report(finding).await;
        self.delete("it failed").await
    }

    async fn delete(&mut self, reason: &str) -> StepResult {
        self.env.kube.delete(&self.key(), self.claim.object.metadata.uid.as_deref()).await?;
        self.env.note(&self.claim.object, "DisruptionTerminating", format!("Deleting the claim, as {reason}"));
        self.reload().await
    }

    /// The pods on the node by the API server's own account, which the index may lag.
    async fn fresh_pods(&self) -> Result<Vec<Pod>, StepError> {
        let listed = self.env.kube.list(Kind::Pod, Some(self.node_name())).await?;
        let pods = listed
            .iter()
            .map(|object| error::decode(object).and_then(|pod| Pod::of(&pod)))
            .filter_map(Result::transpose);
        pods.collect::<Result<_, _>>()
            .map_err(|error| StepError::NotYet(format!("a pod on the node cannot be read: {error}")))
    }

    /// Taints first and looks second, so that no pod can land unseen between the look and the deletion.
    async fn retire_if_empty(&mut self) -> StepResult {
        if self.facts.node.is_some() {
            self.edit_node(|node| set_taint(node, &Taint::disrupted(), true)).await?;
            let now = self.env.now();
            if let Some(pod) = self.fresh_pods().await?.iter().find(|pod| pod.occupies() || pod.is_protected(now)) {
                self.edit_node(|node| set_taint(node, &Taint::disrupted(), false)).await?;
                self.env.note(
                    &self.claim.object,
                    "DisruptionBlocked",
                    format!("The node stays, as pod {} runs on it", pod.id),
                );
                let withdraw = |status: &mut Status| {
                    [Status::DISRUPTION_REASON, Status::EMPTY].map(|kind| status.conditions.remove(kind))
                };
                return self.set_status(|status| _ = withdraw(status), []).await;
            }
        }
        self.delete("its node is empty").await
    }

    async fn cordon(&mut self) -> StepResult {
        let cordon = |node: &mut Node| {
            set_taint(node, &Taint::disrupted(), true);
            node.metadata
                .labels
                .get_or_insert_default()
                .insert(names::EXCLUDE_FROM_LOAD_BALANCERS.into(), "karpenter".into());
        };
        ignore_not_found(self.edit_node(cordon).await)?;
        self.memory.is_cordoned = true;
        Ok(())
    }

    async fn evict(&mut self, pods: Vec<Arc<Pod>>) -> StepResult {
        let env = self.env.clone();
        let evict = async |pod: Arc<Pod>| {
            (env.kube.evict(&Key::namespaced(Kind::Pod, &pod.id.namespace, &pod.id.name), &pod.uid).await, pod)
        };
        let mut results = futures::stream::iter(pods).map(evict).buffered(EVICTIONS_IN_FLIGHT);
        while let Some((result, pod)) = results.next().await {
            match result {
                Ok(()) => {
                    env.note(
                        &*pod,
                        "Evicted",
                        format!("Evicted from node {}, which is being retired", self.node_name()),
                    );
                    self.memory.drain.accepted(&pod);
                }
                Err(ClusterError::NotFound) => self.memory.drain.accepted(&pod),
                Err(error) => {
                    env.warn(&self.claim.object, "FailedDraining", format!("Cannot evict pod {}: {error}", pod.id));
                    self.memory.drain.refused(&pod, error.to_string(), env.now());
                }
            }
        }
        Ok(())
    }

    async fn confirm_drained(&mut self) -> StepResult {
        match self.fresh_pods().await?.iter().find(|pod| drain::must_leave(pod, self.env.now())) {
            Some(pod) => Err(StepError::NotYet(format!("pod {} is still on the node", pod.id))),
            None => self.report(Finding::holds(Status::DRAINED)).await,
        }
    }

    /// Ends the instance. Once EC2 has accepted that, it only looks, unless the instance turns out to live on.
    async fn terminate(&mut self) -> StepResult {
        let was_asked = self.claim.is(Status::INSTANCE_TERMINATING);
        if was_asked && self.look_at_instance().await?.is_some_and(InstanceState::is_ending) {
            return Ok(());
        }
        let result = match self.instance_id() {
            Some(id) => self.env.terminate(&id).await,
            None => Ok(()),
        };
        match result {
            Err(error) if error.code() == Some(instances::NOT_FOUND) && self.would_be_listed() => {
                self.memory.instance_is_gone = true;
            }
            Err(error) if error.code() == Some(instances::NOT_FOUND) => {
                return Err(StepError::NotYet(error.to_string()));
            }
            other => other?,
        }
        self.memory.probed_at = Some(self.env.now());
        self.report(Finding::holds(Status::INSTANCE_TERMINATING)).await
    }

    /// Pods that died with the instance are made again only once they are gone. Kubernetes would take most of a
    /// minute over that, and still does if a call fails here.
    async fn clear_dead_pods(&self) {
        let dead = self.facts.tenants.pods.values().filter(|pod| pod.role == Role::Workload).cloned();
        let clear = async |pod: Arc<Pod>| {
            let key = Key::namespaced(Kind::Pod, &pod.id.namespace, &pod.id.name);
            _ = self.env.kube.delete_within(&key, Some(&pod.uid), Some(0)).await;
        };
        futures::stream::iter(dead).for_each_concurrent(EVICTIONS_IN_FLIGHT, clear).await;
    }

    /// Lets go of the Node, and last of the claim, whose finalizer is what remembers that work is left.
    async fn release(&mut self) -> StepResult {
        if let Some(node) = &self.facts.node {
            let release =
                |node: &mut Node| set_finalizer(&mut node.metadata.finalizers, names::TERMINATION_FINALIZER, false);
            ignore_not_found(self.edit_node(release).await)?;
            self.env.kube.delete(&Key::new(Kind::Node, &node.name), Some(&node.uid)).await?;
            self.clear_dead_pods().await;
        }
        self.set_finalizer(false).await?;
        tracing::info!(claim = %self.claim.name, "claim is gone");
        self.memory.is_gone = true;
        Ok(())
    }
}

/// Gives a node that has just joined what its claim promises, and opens it to pods.
fn stamp(claim: &Claim, node: &mut Node) {
    let meta = &mut node.metadata;
    let labels = meta.labels.get_or_insert_default();
    // A kubelet that was given the taints has applied them, and a startup taint may be lifted already.
    let has_own_taints = labels.get(names::DO_NOT_SYNC_TAINTS).is_some_and(|value| value == "true");
    labels.extend(claim.labels.with([(names::REGISTERED, "true")]).to_map());
    let annotations = claim
        .object
        .metadata
        .annotations
        .iter()
        .flatten()
        .filter(|(key, _)| ![names::LAUNCH, names::BOUGHT_FOR, names::SPOT_CHOICE].contains(&key.as_str()));
    meta.annotations.get_or_insert_default().extend(annotations.map(|(key, value)| (key.clone(), value.clone())));
    set_finalizer(&mut meta.finalizers, names::TERMINATION_FINALIZER, true);
    let (owner, owners) = (claim.object.as_owner(), meta.owner_references.get_or_insert_default());
    if !owners.contains(&owner) {
        owners.push(owner);
    }
    for taint in claim.taints.iter().chain(&claim.startup_taints).filter(|_| !has_own_taints) {
        set_taint(node, taint, true);
    }
    set_taint(node, &Taint::unregistered(), false);
}

fn set_taint(node: &mut Node, taint: &Taint, present: bool) {
    let (wanted, spec) = (taint.to_core(), node.spec.get_or_insert_default());
    let held = spec.taints.iter().flatten().position(|held| held.key == wanted.key && held.effect == wanted.effect);
    match (held, present) {
        (None, true) => spec.taints.get_or_insert_default().push(wanted),
        (Some(at), false) => _ = spec.taints.get_or_insert_default().remove(at),
        _ => {}
    }
}
