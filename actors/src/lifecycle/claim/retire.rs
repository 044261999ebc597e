//! The steps that take a node's pods off it.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{Finding, NodeClaimStatus as Status};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{self, Blocker, Cause, Pod, Role, Snapshot};
use fleetwright_engine::schedule::{Batch, PlacementContext};
use fleetwright_engine::taints::Taint;
use fleetwright_engine::{duration, error, names};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use tracing::{Instrument, Span};

use super::act::{StepResult, Task};
use super::step::VOLUMES_DETACHED;
use crate::clients::{ignore_not_found, set_taint};
use crate::ports::StepError;
use crate::ports::cluster::{Among, ClusterError, Key, Kind};
use crate::protocol::has_own_order;
use crate::telemetry::{meters, trace};

impl Task {
    /// The pods on the node by the API server's own account, which the index may lag.
    async fn fresh_pods(&self) -> Result<Vec<Pod>, StepError> {
        let listed = self.handles.kube.list(Kind::Pod, Among::Node(self.node_name())).await?;
        let pods = listed.iter().filter_map(|object| error::decode(object).and_then(|pod| Pod::of(&pod)).transpose());
        pods.collect::<Result<_, _>>()
            .map_err(|error| StepError::NotYet(format!("a pod on the node cannot be read: {error}")))
    }

    pub(super) async fn taint(&mut self) -> StepResult {
        self.memory.is_uncordoned = false;
        self.edit_node(|node| set_taint(node, &Taint::disrupted(), true)).await?;
        self.memory.tainted_at = Some(self.handles.clock.now());
        Ok(())
    }

    /// The node has had its taint for a while, so that no pod can land unseen between the look and the deletion.
    pub(super) async fn retire(&mut self) -> StepResult {
        let order =
            self.claim.object.status.conditions.get(Status::DISRUPTION_REASON).map(|order| order.message.clone());
        if let Some(node) = &self.facts.node
            && let Some(objection) = self.objection(node).await?
        {
            self.uncordon().await?;
            self.note("DisruptionBlocked", format!("The node stays, as {objection}"));
            let withdraw = |status: &mut Status| {
                status.conditions.remove(Status::DISRUPTION_REASON);
                status.conditions.remove(Status::EMPTY);
            };
            trace::fail(&Span::current(), "Withdrawn");
            self.set_status(withdraw, Vec::new()).await?;
            return self.forget_retirement().await;
        }
        // The claim may have been given `do-not-disrupt`, or its order taken back, since the watch showed it.
        self.handles.kube.delete_unchanged(&self.key(), &self.claim.object).await?;
        self.note_deletion(&order.unwrap_or_default()).await
    }

    /// What forbids carrying out the order, by the API server's own account.
    async fn objection(&self, seen: &model::Node) -> Result<Option<String>, StepError> {
        let (pods, snapshot) = (self.fresh_pods().await?, self.handles.view.snapshot());
        let loss = snapshot.risk_with(seen, pods.iter());
        if self.claim.is_forced() {
            let must_end = self.claim.order().is_some_and(|reason| self.claim.must_end_for(reason));
            return Ok(if must_end { None } else { loss.map(|loss| loss.to_string()) });
        }
        if let Some(hold) = loss.or_else(|| snapshot.arrival_on(&seen.name)) {
            return Ok(Some(hold.to_string()));
        }
        let node: Node = self.handles.kube.get(&Key::new(Kind::Node, self.node_name())).await?;
        let on_node = node.metadata.annotations.as_ref().and_then(|all| all.get(names::DO_NOT_DISRUPT));
        let on_claim = self.claim.object.annotation(names::DO_NOT_DISRUPT);
        if on_node.is_some_and(|value| value == "true") || on_claim == Some("true") {
            return Ok(Some(format!("it has {}", names::DO_NOT_DISRUPT)));
        }
        // An order that another controller left behind has no capacity behind it, and holds only for an empty node.
        let cause = match self.claim.cause() {
            Some(cause) if has_own_order(&self.claim) => cause,
            _ => Cause::Empty,
        };
        let (now, ordered_at) = (self.handles.clock.now(), self.claim.since(Status::DISRUPTION_REASON));
        let is_stopping = |pod: &Pod| {
            pod.role == Role::Workload && pod.deleted_by.is_some() && seen.is_ready() && !self.facts.is_stuck(pod)
        };
        let was_there = |pod: &Pod| self.facts.bound_pods.pods.contains_key(&pod.id) && pod.created < ordered_at;
        let objection = |pod: &Pod| match snapshot.blocker(pod, now) {
            _ if cause == Cause::Empty && pod.occupies() => Some(format!("pod {} runs on it", pod.id)),
            _ if is_stopping(pod) && (cause == Cause::Empty || pod.will_return()) => {
                Some(format!("pod {} is stopping, and may come back", pod.id))
            }
            _ if pod.deleted_by.is_some() || cause.overrides_protection(&self.claim) => None,
            // Other drains of the same wave use up a budget for a while.
            Some(Blocker::Budget(_)) if !pod.heeds_budget() || was_there(pod) => None,
            Some(blocker) => Some(format!("pod {} cannot be evicted: {blocker}", pod.id)),
            None => None,
        };
        match (pods.iter().find_map(objection), ordered_at) {
            (None, Some(since)) => Ok(self.loss_of_room(&seen.name, since).await),
            (found, _) => Ok(found),
        }
    }

    /// Says so if pods that have come since the order have taken room that the node's own were to get.
    async fn loss_of_room(&self, node: &Symbol, ordered_at: Timestamp) -> Option<String> {
        let (mut snapshot, node) = (self.handles.view.snapshot(), node.clone());
        let leaving = [self.claim.name.clone()].into();
        let room = PlacementContext { leaving, ..self.handles.planning.placement_context(&snapshot) };
        let look = move || {
            let own =
                |snapshot: &Snapshot| Vec::from_iter(snapshot.pods_on(&node).filter(|pod| pod.occupies()).cloned());
            // Until it was tainted, the node itself could get some of them.
            let all = snapshot.nodes().keys().filter_map(|name| snapshot.bound_pods(name));
            let changed = all.filter(|bound_pods| bound_pods.last_arrival >= Some(ordered_at));
            // A pod that was made before the order may have been bound after it.
            let is_new =
                |pod: &&Arc<Pod>| pod.start_time.is_none() || pod.start_time.max(pod.created) >= Some(ordered_at);
            let newcomers = changed.flat_map(|bound_pods| bound_pods.pods.values()).filter(is_new);
            let newcomers = Vec::from_iter(newcomers.map(|pod| pod.id.clone()));
            if newcomers.is_empty() || own(&snapshot).is_empty() {
                return None;
            }
            let stranded = Batch::simulate_kube_scheduler(&snapshot, &own(&snapshot), &room).into_iter().next()?;
            // A pod that finds no place without them either has not lost one, and the order was given in that knowledge.
            newcomers.iter().for_each(|id| _ = snapshot.set_pod(id, None, room.now));
            let had_room = Batch::simulate_kube_scheduler(&snapshot, &own(&snapshot), &room).is_empty();
            had_room.then(|| format!("other pods have taken the room for pod {}", stranded.id))
        };
        self.handles.compute.run(look).await
    }

    pub(super) async fn uncordon(&mut self) -> StepResult {
        ignore_not_found(self.edit_node(|node| set_taint(node, &Taint::disrupted(), false)).await)?;
        (self.memory.is_uncordoned, self.memory.tainted_at) = (true, None);
        Ok(())
    }

    pub(super) async fn cordon(&mut self) -> StepResult {
        let cordon = |node: &mut Node| {
            set_taint(node, &Taint::disrupted(), true);
            let labels = node.metadata.labels.get_or_insert_default();
            labels.insert(names::EXCLUDE_FROM_LOAD_BALANCERS.into(), "karpenter".into());
        };
        ignore_not_found(self.edit_node(cordon).await)?;
        self.memory.is_cordoned = true;
        self.memory.tainted_at.get_or_insert(self.handles.clock.now());
        Ok(())
    }

    pub(super) async fn evict(&mut self, pods: Vec<Arc<Pod>>) -> StepResult {
        let handles = self.handles.clone();
        let evict = async |pod: Arc<Pod>| {
            let (namespace, name) = (pod.id.namespace.as_str(), pod.id.name.as_str());
            let span =
                trace::child!("evict", k8s.namespace.name = namespace, k8s.pod.name = name, k8s.pod.uid = pod.uid);
            let result = handles.kube.evict(&Key::pod(&pod.id), &pod.uid).instrument(span.clone()).await;
            if let Err(error) = &result {
                trace::fail(&span, &error.code());
            }
            let outcome = if result.is_ok() { "accepted" } else { "refused" };
            metrics::counter!(meters::EVICTIONS, "outcome" => outcome).increment(1);
            (result, pod)
        };
        let mut results =
            futures::stream::iter(pods).map(evict).buffered(self.facts.settings.claim.evictions_in_flight);
        while let Some((result, pod)) = results.next().await {
            if result.is_ok() {
                let message = format!("Evicted from node {}, which is being retired", self.node_name());
                handles.events.note(&*pod, "Evicted", message);
            } else {
                handles.evicting.update(|uids| _ = uids.remove(&pod.uid));
            }
            let (drain, retry) = (&mut self.memory.drain, self.facts.settings.claim.eviction_retry);
            match result {
                Ok(()) | Err(ClusterError::NotFound) => drain.accepted(&pod),
                Err(error) => drain.refused(&pod, error.to_string(), handles.clock.now(), retry),
            }
        }
        Ok(())
    }

    pub(super) async fn force(&mut self, pods: Vec<Arc<Pod>>) -> StepResult {
        let deadline = self.claim.drain_deadline().unwrap_or(Timestamp::MAX);
        for pod in pods {
            // A shorter grace period counts from the first deletion.
            let own = Duration::from_secs(pod.grace_seconds.into());
            let began = pod.deleted_by.map_or(self.handles.clock.now(), |end| duration::before(end, own));
            let left = duration::until(began, deadline).as_secs();
            // With no grace at all, the pod would be made again while its containers still ran.
            let grace = u64::from(pod.grace_seconds).min(left).max(1) as u32;
            self.handles.kube.delete_within(&Key::pod(&pod.id), Some(&pod.uid), Some(grace)).await?;
            let message = format!("Deleted with {grace} s to stop, as node {} must end then", self.node_name());
            self.handles.events.warn(&*pod, "Disrupted", message);
            self.memory.drain.forced(&pod);
        }
        Ok(())
    }

    pub(super) async fn confirm_drained(&mut self) -> StepResult {
        let now = self.handles.clock.now();
        let has_time = self.claim.drain_deadline().is_none_or(|deadline| now < deadline);
        if has_time && let Some(pod) = self.fresh_pods().await?.iter().find(|pod| self.facts.must_leave(pod)) {
            return Err(StepError::NotYet(format!("pod {} is still on the node", pod.id)));
        }
        let drained = Finding::holds(Status::DRAINED);
        self.set_status(|status| status.conditions.remove(VOLUMES_DETACHED), vec![drained]).await
    }
}
