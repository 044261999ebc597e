//! Ends instances that have no claim, and frees Nodes that have none.
//!
//! The opposite case, a claim without its instance, is noticed by the claim's own actor.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::model::Node;
use fleetwright_engine::names;
use serde_json::Value;

use crate::aws::Call;
use crate::env::Env;
use crate::kube::{ignore_not_found, set_finalizer};
use crate::launch::record::{Record, State};
use crate::ports::cloud::{self, CloudError, Filter, Instance, InstanceState};
use crate::ports::cluster::{Among, ClusterError, Key, Kind};
use crate::runtime::{Behavior, Ctx};
use crate::settings::LogLevel;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("the API server lists no claims, but has {0}")]
    FalseList(Key),
}

pub struct Collector {
    env: Arc<Env>,
}

impl Collector {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env }
    }
}

impl Behavior for Collector {
    const KIND: &'static str = "garbage";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().garbage.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let env = self.env.clone();
        ctx.perform(
            async move { if env.is_synced() { collect(&env).await } else { Ok(()) } },
            |collector, result, ctx| {
                if let Err(error) = result {
                    tracing::warn!(%error, "garbage collection is put off");
                }
                ctx.wake_in(collector.env.settings().garbage.interval);
            },
        );
    }
}

/// The instances and open batches that claims lay claim to.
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
        match claim["metadata"]["annotations"][names::LAUNCH].as_str().and_then(|text| serde_json::from_str(text).ok())
        {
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

async fn collect(env: &Env) -> Result<(), Error> {
    let filters = [
        Filter::tag(names::CLUSTER_NAME_TAG, &env.identity.name),
        Filter::tag(names::NODE_POOL, "*"),
        Filter::tag(names::NODE_CLASS, "*"),
        Filter::new(
            "instance-state-name",
            InstanceState::ALL.into_iter().filter(|state| !state.is_ending()).map(InstanceState::name),
        ),
    ];
    let mut instances =
        env.aws.list(Call::DescribeInstances, |cloud, page| cloud.describe_instances(&filters, page)).await?;
    let snapshot = env.snapshot();
    instances.retain(|instance| {
        snapshot.claim_with(&cloud::provider_id(&instance.zone, &instance.id).into()).is_none()
            && env.clock.since(instance.launched_at) >= env.settings().garbage.min_age
    });
    let is_stray = |node: &&Arc<Node>| {
        node.has_finalizer && snapshot.claim_of(node).is_none() && (node.deleting || !node.is_ready())
    };
    let nodes: Vec<_> = snapshot.nodes().values().filter(is_stray).collect();
    if instances.is_empty() && nodes.is_empty() {
        return Ok(());
    }

    // The index may lag, so nothing is ended on its word alone. Claims are read after instances, and so are newer.
    let mut owned = Owned::default();
    env.kube.visit(Kind::NodeClaim, Among::All, |claim| owned.add(&claim)).await?;
    let named = instances.iter().filter_map(|instance| instance.tags.get(names::NODE_CLAIM));
    if owned.claims == 0
        && let Some(key) = env.kube.survivor(named.map(|name| Key::new(Kind::NodeClaim, name))).await?
    {
        return Err(Error::FalseList(key));
    }
    if snapshot.claims().is_empty() && instances.iter().any(|instance| owned.has(instance)) {
        tracing::warn!("the index lacks every claim, and may have started from empty lists; listing again");
        env.list_again();
    }
    let terminations = instances.iter().filter(|instance| !owned.has(instance)).map(async |instance| {
        tracing::warn!(instance = instance.id, "terminating an instance that has no NodeClaim");
        env.terminate(&instance.id).await
    });
    let ended = futures::future::join_all(terminations).await;
    let mut outcome = ended.into_iter().collect::<Result<(), _>>().map_err(Error::from);
    for node in nodes {
        if let Some(id) =
            node.provider_id.as_deref().and_then(cloud::instance_id).filter(|id| !owned.instances.contains(*id))
        {
            outcome = outcome.and(release(env, node, id).await);
        }
    }
    outcome
}

/// Removes a Node whose claim was taken away by hand, once its instance is gone.
async fn release(env: &Env, node: &Node, instance_id: &str) -> Result<(), Error> {
    if env.instance(instance_id).await?.is_none_or(|instance| instance.state.is_ending()) {
        let edit = env.kube.edit_node(&node.name, &node.uid, |node| {
            set_finalizer(&mut node.metadata.finalizers, names::TERMINATION_FINALIZER, false);
        });
        ignore_not_found(edit.await)?;
        env.kube.delete(&Key::new(Kind::Node, &node.name), Some(&node.uid)).await?;
    }
    Ok(())
}
