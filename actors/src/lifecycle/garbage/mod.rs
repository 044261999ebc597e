//! Deals with instances that have no claim. One that serves as a node gets a new claim, and any other is ended.
//!
//! The opposite case, a claim without its instance, is noticed by the claim's own actor.

mod recovery;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::Tags;
use fleetwright_engine::error::decode;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Node, Role, Snapshot};
use fleetwright_engine::{duration, names};
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde_json::Value;

use crate::clients::aws::Aws;
use crate::clients::cluster_info::{ClusterInfo, Match};
use crate::clients::{Computations, Kube, ignore_not_found, set_finalizer};
use crate::ports::buckets::Call;
use crate::ports::cloud::{self, Filter, Instance, InstanceState};
use crate::ports::cluster::{Among, ClusterError, Key, Kind};
use crate::ports::{Clock, StepError};
use crate::protocol::launch_record::{Record, State};
use crate::protocol::{ClusterView, IndexMessage, InstancesClient, SettingsView};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Mailbox};

/// Of the instances that have been nodes and have lost both their claim and their Node, so many are ended in a round.
const MOST_FORMER_NODES: usize = 10;

fn false_list(survivor: &Key) -> StepError {
    StepError::NotYet(format!("the API server gives an empty list, but has {survivor}"))
}

pub struct Handles {
    pub kube: Kube,
    pub aws: Aws,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub compute: Computations,
    pub cluster_info: ClusterInfo,
    pub instances: InstancesClient,
    pub index: Mailbox<IndexMessage>,
}

pub struct Collector {
    handles: Rc<Handles>,
}

impl Collector {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles }
    }
}

impl Behavior for Collector {
    const KIND: &'static str = "garbage";
    const LOG_LEVEL: LogLevelIn = |settings| settings.garbage.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        let round = async move { if handles.view.is_stale() { Ok(()) } else { collect(&handles).await } };
        ctx.perform(round, |collector, result, ctx| {
            if let Err(error) = result {
                tracing::warn!(%error, "garbage collection is put off");
            }
            ctx.wake_in(collector.handles.settings.get().garbage.interval);
        });
    }
}

/// The instances and open batches that belong to claims.
#[derive(Default)]
struct Owned {
    claims: usize,
    instances: BTreeSet<String>,
    open_batches: BTreeSet<String>,
}

impl Owned {
    /// From raw objects, so that a claim that cannot be decoded still protects its instance.
    fn add(&mut self, claim: &Value) {
        self.claims += 1;
        // Its record may still be open, if Karpenter has launched it since.
        if let Some(instance) = claim["status"]["providerID"].as_str().and_then(cloud::instance_id) {
            self.instances.insert(instance.to_owned());
            return;
        }
        let record = claim["metadata"]["annotations"][names::LAUNCH].as_str();
        match record.and_then(|text| serde_json::from_str(text).ok()) {
            Some(Record { batch, state: State::Open(_), .. }) => _ = self.open_batches.insert(batch),
            Some(Record { state: State::Launched(instance), .. }) => _ = self.instances.insert(instance.instance_id),
            _ => {}
        }
    }

    fn has(&self, instance: &Instance) -> bool {
        self.instances.contains(&instance.id)
            || instance.tags.get(names::LAUNCH).is_some_and(|batch| self.open_batches.contains(batch))
    }
}

/// The instances and the Nodes that have no claim in the snapshot, and may be garbage.
fn strays(
    mut instances: Vec<Instance>,
    snapshot: &Snapshot,
    now: Timestamp,
    min_age: Duration,
) -> (Vec<Instance>, Vec<Arc<Node>>) {
    instances.retain(|instance| {
        snapshot.claim_with(&cloud::provider_id(&instance.zone, &instance.id).into()).is_none()
            && duration::until(instance.launched_at, now) >= min_age
    });
    let is_stray = |node: &&Arc<Node>| {
        node.has_finalizer && snapshot.claim_of(node).is_none() && (node.is_deleting() || !node.is_ready())
    };
    (instances, snapshot.nodes().values().filter(is_stray).cloned().collect())
}

fn is_of_cluster(tags: &Tags, cluster: &str) -> bool {
    tags.get(names::CLUSTER_NAME_TAG).is_some_and(|own| own == cluster)
        && [names::NODE_POOL, names::NODE_CLASS].iter().all(|key| tags.contains_key(*key))
}

async fn collect(handles: &Handles) -> Result<(), StepError> {
    let states = InstanceState::ALL.into_iter().filter(|state| !state.is_ending());
    let filters = [
        Filter::tag(names::CLUSTER_NAME_TAG, handles.cluster_info.name()),
        Filter::tag(names::NODE_POOL, "*"),
        Filter::tag(names::NODE_CLASS, "*"),
        Filter::new("instance-state-name", states.map(InstanceState::name)),
    ];
    let mut listed =
        handles.aws.list(Call::DescribeInstances, |cloud, page| cloud.describe_instances(&filters, page)).await?;
    // These may be ended, so their tags are not left to the server alone.
    listed.retain(|instance| is_of_cluster(&instance.tags, handles.cluster_info.name()));
    let snapshot = handles.view.snapshot();
    let has_no_claims = snapshot.claims().is_empty();
    let (now, min_age) = (handles.clock.now(), handles.settings.get().garbage.min_age);
    let (mut instances, nodes) = handles.compute.run(move || strays(listed, &snapshot, now, min_age)).await;
    if instances.is_empty() && nodes.is_empty() {
        return Ok(());
    }

    handles.cluster_info.eks().await?;
    if handles.cluster_info.is_misdirected() {
        return Ok(());
    }

    // The index may lag, so nothing is ended on its word alone. Claims are read after instances, and so are newer.
    let mut owned = Owned::default();
    handles.kube.visit(Kind::NodeClaim, Among::All, |claim| owned.add(&claim)).await?;
    let named = instances.iter().filter_map(|instance| instance.tags.get(names::NODE_CLAIM));
    if owned.claims == 0
        && let Some(key) = handles.kube.survivor(named.map(|name| Key::new(Kind::NodeClaim, name))).await?
    {
        return Err(false_list(&key));
    }
    if has_no_claims && instances.iter().any(|instance| owned.has(instance)) {
        tracing::warn!("the index lacks every claim, and may have started from empty lists; listing again");
        let relisted = handles.index.ask(handles.settings.get().calls.kubernetes_timeout, IndexMessage::Relist).await;
        relisted.map_err(|error| StepError::NotYet(error.to_string()))?;
    }
    instances.retain(|instance| !owned.has(instance));
    let mut outcome = if instances.is_empty() { Ok(()) } else { settle(handles, &instances).await };
    for node in &nodes {
        let instance = node.provider_id.as_deref().and_then(cloud::instance_id);
        if let Some(id) = instance.filter(|id| !owned.instances.contains(*id)) {
            outcome = outcome.and(release(handles, node, id).await);
        }
    }
    outcome
}

async fn settle(handles: &Handles, orphans: &[Instance]) -> Result<(), StepError> {
    let nodes = nodes_in_service(handles, orphans).await?;
    let (serving, idle): (Vec<_>, Vec<_>) = orphans.iter().partition(|instance| nodes.contains_key(&instance.id));
    let (mut former_nodes, mut ending): (Vec<_>, Vec<_>) =
        idle.into_iter().partition(|instance| instance.tags.contains_key(names::NODE_CLAIM));
    if handles.cluster_info.api_server_match() != Match::Same && !former_nodes.is_empty() {
        for Instance { id, .. } in former_nodes.drain(..).chain(ending.drain(..)) {
            tracing::warn!(instance = id, "an instance without a NodeClaim stays, as it may be another cluster's node");
        }
    }
    ending.extend(former_nodes.into_iter().take(MOST_FORMER_NODES));
    let terminations = ending.into_iter().map(async |instance| {
        tracing::warn!(instance = instance.id, "terminating an instance that has no NodeClaim");
        handles.instances.terminate(&instance.id).await.map_err(StepError::from)
    });
    let recoveries = serving.into_iter().map(|instance| recover(handles, instance, &nodes[&instance.id]));
    let (ended, recovered) = futures::join!(join_all(terminations), join_all(recoveries));
    ended.into_iter().chain(recovered).collect()
}

/// By instance, its Node if that has been open to pods or has any, by the API server's own account.
async fn nodes_in_service(
    handles: &Handles,
    instances: &[Instance],
) -> Result<BTreeMap<String, core::Node>, StepError> {
    let by_id = BTreeMap::from_iter(instances.iter().map(|instance| (instance.id.as_str(), instance)));
    let (snapshot, mut found, mut listed) = (handles.view.snapshot(), BTreeMap::new(), 0);
    let mut take = |object: &Value| {
        let instance = by_id.get(object["spec"]["providerID"].as_str().and_then(cloud::instance_id)?)?;
        let whole: core::Node = decode(object).ok()?;
        let node = Node::of(&whole).ok().filter(|node| node.provider_id.is_some())?;
        let is_its_own = node.named_address().is_none_or(|named| instance.private_address == Some(named));
        // A pod that is stopping counts too, as it still has its grace period.
        let serves = node.labels.get(names::REGISTERED).is_some()
            || snapshot.pods_on(&node.name).any(|pod| pod.role == Role::Workload);
        (is_its_own && serves).then(|| found.insert(instance.id.clone(), whole))
    };
    let each = |object| {
        listed += 1;
        take(&object);
    };
    handles.kube.visit(Kind::Node, Among::All, each).await?;
    if listed > 0 {
        return Ok(found);
    }
    let known = snapshot.nodes().keys().map(|name| Key::new(Kind::Node, name));
    handles.kube.survivor(known).await?.map_or(Ok(found), |key| Err(false_list(&key)))
}

async fn recover(handles: &Handles, instance: &Instance, node: &core::Node) -> Result<(), StepError> {
    let pool_name = instance.tags.get(names::NODE_POOL).map(Symbol::from);
    let pool = pool_name.and_then(|name| handles.view.snapshot().pools.get(&name).cloned());
    let claim = recovery::claim_for(instance, node, pool.as_ref().map(|entry| &*entry.object));
    tracing::warn!(instance = instance.id, claim = claim.name(), "a node has lost its NodeClaim, and gets another");
    match handles.kube.create(Kind::NodeClaim, &claim).await {
        Ok(_) | Err(ClusterError::Conflict(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Removes a Node whose claim was taken away by hand, once its instance is gone.
async fn release(handles: &Handles, node: &Node, instance_id: &str) -> Result<(), StepError> {
    if handles.instances.describe(instance_id).await?.is_none_or(|instance| instance.state.is_ending()) {
        let edit = handles.kube.edit_node(&node.name, &node.uid, |node| {
            set_finalizer(&mut node.metadata.finalizers, names::TERMINATION_FINALIZER, false);
        });
        ignore_not_found(edit.await)?;
        handles.kube.delete(&Key::new(Kind::Node, &node.name), Some(&node.uid)).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_instance_with_all_three_tags_is_collected() {
        let all = Tags::from(
            [names::CLUSTER_NAME_TAG, names::NODE_POOL, names::NODE_CLASS].map(|key| (key.into(), "a".into())),
        );
        assert!(is_of_cluster(&all, "a") && !is_of_cluster(&all, "b"));
        for lacking in all.keys() {
            assert!(!is_of_cluster(&all.clone().into_iter().filter(|(key, _)| key != lacking).collect(), "a"));
        }
    }

    #[test]
    fn a_claim_that_cannot_be_decoded_still_protects_its_instance() {
        let record = json!({
            "batch": "b", "attempt": 1, "state": "launched",
            "instanceId": "i-2", "instanceType": "m5.large", "zone": "z", "capacityType": "spot", "imageId": "ami-1",
        });
        let mut owned = Owned::default();
        owned.add(&json!({"spec": 7, "status": {"providerID": "aws:///z/i-1"}}));
        owned.add(&json!({"spec": 7, "metadata": {"annotations": {names::LAUNCH: record.to_string()}}}));
        assert_eq!(Vec::from_iter(owned.instances), ["i-1", "i-2"]);
    }
}
