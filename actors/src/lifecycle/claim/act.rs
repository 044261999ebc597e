//! Carries out the steps. Each is safe to repeat, and each write is conditional on the version that was read.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{Finding, NodeClaim, NodeClaimStatus as Status};
use fleetwright_engine::health::Stage;
use fleetwright_engine::model::{Claim, Pod, Role};
use fleetwright_engine::taints::Taint;
use fleetwright_engine::{duration, names};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use tokio::sync::Notify;
use tracing::{Instrument, Span};

use super::Handles;
use super::step::{Facts, Memory, Step, drain_blocker};
use crate::clients::{ignore_not_found, set_finalizer, set_taint};
use crate::ports::StepError;
use crate::ports::cloud::{self, InstanceState};
use crate::ports::cluster::{ClusterError, Key, Kind, Part};
use crate::protocol::{LaunchFailure, WRONG_CLUSTER, hold};
use crate::telemetry::{meters, trace};

/// An instance older than this that EC2 does not list is gone.
const VISIBLE_WITHIN: Duration = Duration::from_mins(5);

pub type StepResult = Result<(), StepError>;

/// One step in progress, with the latest version of its claim.
pub struct Task {
    pub handles: Rc<Handles>,
    pub claim: Arc<Claim>,
    pub memory: Memory,
    pub facts: Facts,
    /// Notified when the actor is woken during the step.
    pub news: Arc<Notify>,
}

/// The answer to a routine question, unless the actor is woken and the answer is slow. A call to EC2 may hang for most
/// of a minute, which must not hold up a registration or a drain.
pub(super) async fn unless_woken<T>(news: Arc<Notify>, question: impl Future<Output = T>) -> Option<T> {
    const PATIENCE: Duration = Duration::from_secs(2);
    let given_up = async {
        news.notified().await;
        tokio::time::sleep(PATIENCE).await;
    };
    tokio::select! {
        biased;
        answer = question => Some(answer),
        () = given_up => None,
    }
}

impl Task {
    pub async fn run(mut self, step: Step) -> (Self, StepResult) {
        metrics::counter!(meters::CLAIM_STEPS).increment(1);
        let span = self.span_for(&step).await;
        let result = self.take(step).instrument(span.clone()).await;
        if let Err(error) = &result {
            span.in_scope(|| self.tell_of(error));
            // A write of unknown outcome may have landed.
            _ = self.reload().await;
        }
        (self, result)
    }

    fn tell_of(&self, error: &StepError) {
        let code = match error {
            StepError::Cluster(ClusterError::Conflict(_) | ClusterError::NotFound) | StepError::NotYet(_) => return,
            StepError::Cluster(error) => error.code(),
            StepError::Cloud(error) => error.code().unwrap_or("NoAnswer").to_owned(),
        };
        trace::fail(&Span::current(), &code);
        self.warn("Retrying", error);
    }

    async fn take(&mut self, step: Step) -> StepResult {
        match step {
            Step::AddFinalizer => self.set_finalizer(true).await,
            Step::Launch(deadline) => self.launch(deadline).await,
            Step::Adopt(instance) => self.adopt(&instance).await,
            Step::Register => self.register().await,
            Step::Open => self.open().await,
            Step::Initialize => self.initialize().await,
            Step::Report(status) => self.report_all(*status).await,
            Step::Probe => self.probe().await,
            Step::RecordNetwork => self.record_network().await,
            Step::RecordAddress => self.record_address().await,
            Step::Fail(stage, finding) => self.fail(stage, finding).await,
            Step::WarnOfBoot => self.warn_of_boot(),
            Step::Withdraw => self.withdraw().await,
            Step::LeaveDoNotDisruptToNode => self.remove_annotation(names::DO_NOT_DISRUPT).await,
            Step::Taint => self.taint().await,
            Step::Retire => self.retire().await,
            Step::Uncordon => self.uncordon().await,
            Step::Annotate(more) => self.annotate(more).await,
            Step::ConfirmAbsent(key) => self.confirm_absent(key).await,
            Step::Force(pods) => self.force(pods).await,
            Step::Delete(reason) => self.delete(reason).await,
            Step::Cordon => self.cordon().await,
            Step::Evict(pods) => self.evict(pods).await,
            Step::ConfirmDrained => self.confirm_drained().await,
            Step::Terminate => self.terminate().await,
            Step::Release => self.release().await,
        }
    }

    pub(super) fn key(&self) -> Key {
        Key::new(Kind::NodeClaim, &self.claim.name)
    }

    pub(super) async fn reload(&mut self) -> StepResult {
        let uid = &self.claim.object.metadata.uid;
        match self.handles.kube.get::<NodeClaim>(&self.key()).await {
            Ok(fresh) if fresh.metadata.uid == *uid => self.claim = Arc::new(Claim::of(fresh)),
            Ok(_) | Err(ClusterError::NotFound) => self.memory.is_gone = true,
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub(super) async fn update(&mut self, part: Part, change: impl FnOnce(&mut NodeClaim)) -> StepResult {
        self.claim = Arc::new(Claim::of(self.handles.kube.update(&self.claim.object, part, change).await?));
        Ok(())
    }

    pub(super) async fn annotate(&mut self, more: impl IntoIterator<Item = (String, String)>) -> StepResult {
        self.update(Part::Main, |claim| claim.metadata.annotations.get_or_insert_default().extend(more)).await
    }

    pub(super) async fn remove_annotation(&mut self, key: &str) -> StepResult {
        self.update(Part::Main, |claim| _ = claim.metadata.annotations.as_mut().map(|all| all.remove(key))).await
    }

    /// Writes an Event about the claim.
    pub(super) fn note(&self, reason: &'static str, message: impl ToString) {
        self.handles.events.note(&self.claim.object, reason, message);
    }

    pub(super) fn warn(&self, reason: &'static str, message: impl ToString) {
        self.handles.events.warn(&self.claim.object, reason, message);
    }

    async fn confirm_absent(&mut self, key: Key) -> StepResult {
        match self.handles.kube.get::<serde_json::Value>(&key).await {
            // EC2 gives a node's name to later instances.
            Ok(node) if key.kind == Kind::Node && node["spec"]["providerID"].as_str() != self.claim.provider_id() => {}
            Ok(_) => return Err(StepError::NotYet(format!("the watch has yet to show {key}"))),
            Err(ClusterError::NotFound) => {}
            Err(error) => return Err(error.into()),
        }
        self.memory.absent = Some(key);
        Ok(())
    }

    pub(super) async fn set_status(&mut self, change: impl FnOnce(&mut Status), findings: Vec<Finding>) -> StepResult {
        let now = self.handles.clock.now();
        self.update(Part::Status, |claim| {
            let (status, generation) = (&mut claim.status, claim.metadata.generation);
            change(status);
            findings.into_iter().for_each(|finding| status.conditions.set(finding, generation, now));
            status.conditions.set_ready(&Status::READY_WHEN, generation, now);
        })
        .await
    }

    pub(super) async fn report(&mut self, finding: Finding) -> StepResult {
        self.set_status(|_| {}, vec![finding]).await
    }

    async fn report_all(&mut self, status: Status) -> StepResult {
        if status.conditions.is_true(Status::DRIFTED) && self.claim.drift().is_none() {
            self.confirm_drift().await?;
        }
        let known = drain_blocker(&self.claim.object.status);
        let news = drain_blocker(&status).filter(|new| Some(*new) != known).cloned();
        self.set_status(|old| *old = status, Vec::new()).await?;
        if let Some(blocker) = news {
            self.warn("FailedDraining", format!("The drain is blocked: {blocker}"));
        }
        Ok(())
    }

    async fn set_finalizer(&mut self, present: bool) -> StepResult {
        let name = names::TERMINATION_FINALIZER;
        self.update(Part::Main, |claim| set_finalizer(&mut claim.metadata.finalizers, name, present)).await
    }

    pub(super) async fn edit_node(&self, change: impl Fn(&mut Node)) -> Result<(), ClusterError> {
        let node = self.facts.node.as_ref().ok_or(ClusterError::NotFound)?;
        self.handles.kube.edit_node(&node.name, &node.uid, change).await
    }

    pub(super) fn node_name(&self) -> &str {
        self.facts.node.as_ref().map_or("", |node| &node.name)
    }

    async fn register(&mut self) -> StepResult {
        let mut holds = false;
        if let Some(node) = self.facts.node.clone()
            && !self.facts.settings.claim.longest_hold.is_zero()
            && !self.claim.is_recovered()
        {
            let (claim, snapshot) = (self.claim.clone(), self.facts.snapshot.clone());
            holds = self.handles.compute.run(move || hold::is_worth_holding(&claim, &node, &snapshot)).await;
        }
        self.edit_node(|node| stamp(&self.claim, holds, node)).await?;
        let name = self.node_name().to_owned();
        let findings = vec![
            Finding::holds(Status::REGISTERED),
            Finding::pending(Status::INITIALIZED, "NodeNotReady", "the node is not Ready"),
        ];
        self.set_status(|status| status.node_name = Some(name), findings).await?;
        self.end_stage(Status::LAUNCHED);
        self.note("Registered", format!("Node {} has joined", self.node_name()));
        Ok(())
    }

    async fn open(&mut self) -> StepResult {
        self.edit_node(hold::open).await?;
        self.memory.is_opened = true;
        Ok(())
    }

    async fn initialize(&mut self) -> StepResult {
        let label = (names::INITIALIZED.to_owned(), "true".to_owned());
        self.edit_node(|node| node.metadata.labels.get_or_insert_default().extend([label.clone()])).await?;
        let findings = vec![Finding::holds(Status::INITIALIZED), Finding::holds(Status::NODE_HEALTHY)];
        self.set_status(|_| {}, findings).await?;
        self.end_stage(Status::REGISTERED);
        self.note("Initialized", format!("Node {} is ready for its pods", self.node_name()));
        self.warn_of_short_life();
        Ok(())
    }

    fn warn_of_short_life(&self) {
        let claim = &self.claim;
        if let Some(((created, life), end)) = claim.created().zip(claim.expire_after).zip(claim.expires_at())
            && duration::after(created, life) < end
            && let Some(pool) = self.facts.pool_entry()
        {
            let message = "Its expireAfter leaves its nodes little time after their boot, so they are kept for longer";
            self.handles.events.warn(&*pool.object, "ExpiresTooSoon", message);
        }
    }

    fn warn_of_boot(&mut self) -> StepResult {
        let why = self.claim.object.status.conditions.get(Status::INITIALIZED).map_or("", |own| &own.message);
        let message = format!("The node is overdue to be initialized, and stays as it is in use: {why}");
        self.warn("NotInitialized", message);
        self.memory.has_warned_of_boot = true;
        Ok(())
    }

    /// Its create may have landed so late that the present leader has bought for the same pods.
    async fn withdraw(&mut self) -> StepResult {
        self.handles.kube.delete_unchanged(&self.key(), &self.claim.object).await?;
        self.note_deletion("the leader that planned it has lost its Lease").await
    }

    pub(super) fn instance_id(&self) -> Option<String> {
        self.claim.provider_id().and_then(cloud::instance_id).map(str::to_owned)
    }

    /// EC2 may not list a new instance for some minutes, so only an old one's absence means that it is gone.
    fn would_be_listed(&self) -> bool {
        let launched = self.claim.since(Status::LAUNCHED).or(self.claim.created());
        launched.is_none_or(|launched| self.handles.clock.since(launched) >= VISIBLE_WITHIN)
    }

    async fn look_at_instance(&mut self) -> Result<Option<InstanceState>, StepError> {
        self.memory.probed_at = Some(self.handles.clock.now());
        let state = match self.instance_id() {
            Some(id) => {
                let instance = self.handles.instances.describe(&id).await?;
                self.memory.address = instance.as_ref().and_then(|own| own.private_address).or(self.memory.address);
                self.memory.state_reason = instance.as_ref().and_then(|own| own.state_reason.clone());
                instance.map(|own| own.state)
            }
            None => Some(InstanceState::Terminated),
        };
        let state = state.or_else(|| self.would_be_listed().then_some(InstanceState::Terminated));
        self.memory.instance_is_down = state.is_some_and(|state| !state.is_alive());
        self.memory.instance_is_gone = state == Some(InstanceState::Terminated);
        Ok(state)
    }

    /// The probes of its boot have usually found it, so a node can join while EC2 does not answer.
    async fn record_address(&mut self) -> StepResult {
        if self.memory.address.is_none()
            && self.look_at_instance().await?.is_none_or(|state| state == InstanceState::Pending)
            && self.memory.address.is_none()
        {
            return Err(StepError::NotYet("EC2 does not list the instance's address yet".to_owned()));
        }
        let address = self.memory.address.map_or("none".to_owned(), |address| address.to_string());
        self.annotate([(names::ADDRESS.to_owned(), address)]).await
    }

    /// A probe that fails is only made again, as it must not hold up the claim's deadlines or its drain.
    async fn probe(&mut self) -> StepResult {
        if let Some(Err(error)) = unless_woken(self.news.clone(), self.look_at_instance()).await {
            tracing::debug!(%error, "cannot ask about the instance");
        }
        Ok(())
    }

    pub(super) async fn fail(&mut self, stage: Stage, finding: Finding) -> StepResult {
        let message = format!("{}: {}", finding.reason, finding.message);
        trace::fail(&Span::current(), &finding.reason);
        let traceparent = self.handles.tracer.traceparent(&Span::current());
        let report = self.handles.reporter.annotation(LaunchFailure { stage, message: message.clone(), traceparent });
        self.annotate([report]).await?;
        let reason = if stage == Stage::Capacity { "InsufficientCapacityError" } else { "FailedLaunch" };
        self.warn(reason, &message);
        self.handles.reporter.failure(&self.claim, stage, message);
        // The claim is about to go, so its pods must not wait on this write.
        _ = self.report(finding).await;
        self.delete("it failed").await
    }

    pub(super) async fn delete(&mut self, reason: &str) -> StepResult {
        self.handles.kube.delete(&self.key(), self.claim.object.metadata.uid.as_deref()).await?;
        self.note_deletion(reason).await
    }

    pub(super) async fn note_deletion(&mut self, reason: &str) -> StepResult {
        self.note("DisruptionTerminating", format!("Deleting the claim, as {reason}"));
        self.reload().await
    }

    /// Ends the instance. Once EC2 has accepted that, it only looks, unless the instance turns out to live on.
    async fn terminate(&mut self) -> StepResult {
        let was_asked = self.claim.is(Status::INSTANCE_TERMINATING);
        if was_asked && self.look_at_instance().await?.is_some_and(InstanceState::is_ending) {
            return Ok(());
        }
        let result = match self.instance_id() {
            Some(id) => self.handles.instances.terminate(&id).await,
            None => Ok(()),
        };
        match result {
            // The policy goes by an instance's tags, so it denies the end of one that EC2 has forgotten or not yet listed.
            Err(error) if error.is_lasting() && error.code() != Some(WRONG_CLUSTER) => {
                match self.look_at_instance().await? {
                    Some(state) if state.is_ending() => {}
                    Some(_) => return Err(error.into()),
                    None => return Err(StepError::NotYet(format!("EC2 does not list the instance yet: {error}"))),
                }
            }
            other => other?,
        }
        self.memory.probed_at = Some(self.handles.clock.now());
        self.report(Finding::holds(Status::INSTANCE_TERMINATING)).await
    }

    /// Pods that died with the instance are made again only once they are gone. Kubernetes would take most of a
    /// minute over that, and still does if a call fails here.
    async fn clear_dead_pods(&self) {
        let dead = self.facts.bound_pods.pods.values().filter(|pod| pod.role == Role::Workload).cloned();
        let kube = &self.handles.kube;
        let clear = async |pod: Arc<Pod>| _ = kube.delete_within(&Key::pod(&pod.id), Some(&pod.uid), Some(0)).await;
        futures::stream::iter(dead).for_each_concurrent(self.facts.settings.claim.evictions_in_flight, clear).await;
    }

    /// Removes the finalizers. The claim's goes last, since it is what shows that work is left.
    async fn release(&mut self) -> StepResult {
        if let Some(node) = &self.facts.node {
            let release =
                |node: &mut Node| set_finalizer(&mut node.metadata.finalizers, names::TERMINATION_FINALIZER, false);
            ignore_not_found(self.edit_node(release).await)?;
            self.handles.kube.delete(&Key::new(Kind::Node, &node.name), Some(&node.uid)).await?;
            self.clear_dead_pods().await;
        }
        self.set_finalizer(false).await?;
        self.memory.is_gone = true;
        Ok(())
    }
}

/// Gives a node that has just joined what its claim specifies, and opens it to pods unless it `holds`.
fn stamp(claim: &Claim, holds: bool, node: &mut Node) {
    if holds {
        hold::hold(node);
    }
    let meta = &mut node.metadata;
    let labels = meta.labels.get_or_insert_default();
    // A kubelet that was given the taints has applied them, and a startup taint may be lifted already.
    let has_own_taints = labels.get(names::DO_NOT_SYNC_TAINTS).is_some_and(|value| value == "true");
    labels.extend(claim.labels.with([(names::REGISTERED, "true")]).to_map());
    let annotations = claim.object.metadata.annotations.iter().flatten();
    let annotations = annotations.filter(|(key, _)| !names::OF_CLAIM_ONLY.contains(&key.as_str()));
    meta.annotations.get_or_insert_default().extend(annotations.map(|(key, value)| (key.clone(), value.clone())));
    set_finalizer(&mut meta.finalizers, names::TERMINATION_FINALIZER, true);
    let (owner, owners) = (claim.object.as_owner(), meta.owner_references.get_or_insert_default());
    if !owners.contains(&owner) {
        owners.push(owner);
    }
    if !has_own_taints {
        claim.taints.iter().chain(&claim.startup_taints).for_each(|taint| set_taint(node, taint, true));
    }
    set_taint(node, &Taint::unregistered(), false);
}
