//! Turns a pool's packed nodes into NodeClaims.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{ClaimResources, LabelRequirement, NodeClaim, NodeClaimSpec, NodePool};
use fleetwright_engine::health::{Scope, Stage};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{BoughtFor, Claim};
use fleetwright_engine::names;
use fleetwright_engine::schedule::{Demand, NewNode, Packing};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{NoBid, PoolActor};
use crate::env::Env;
use crate::ports::cluster::{ClusterError, Key, Kind};
use crate::runtime::{Backoff, Ctx};

/// How often a created claim that the index has not shown is looked for, in case it came and went unseen.
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);

impl PoolActor {
    /// Keeps the nodes that the limits and suspensions allow as they are now, and plans a claim for each.
    ///
    /// The packing was computed off the mailbox, so another may have been accepted since it began.
    pub(super) fn accept(&mut self, mut packing: Packing, demands: &[Demand]) -> (Packing, Vec<Symbol>) {
        let (env, snapshot) = (self.env.clone(), self.env.outlook());
        let (pool, published) = match self.supply(&snapshot) {
            Ok(supply) => supply,
            Err(NoBid::NotYet(shortfall) | NoBid::Out(shortfall)) => {
                return (Packing { nodes: Vec::new(), shortfall }, Vec::new());
            }
        };
        let object = &snapshot.pools[&self.name].object;
        let mut headroom = self.headroom(&pool, &snapshot, &published);
        let mut claims = Vec::new();
        packing.nodes.retain(|node| {
            let fresh_names = std::iter::repeat_with(|| Symbol::from(format!("{}-{}", self.name, env.random_name(5))));
            let name = fresh_names
                .into_iter()
                .find(|name| !snapshot.claims().contains_key(name) && !env.planned.contains_key(name));
            let Some(name) = name.filter(|_| headroom.allows(&node.charge)) else { return false };
            if !self.health.admit(&name, || Scope::of_node(node, &published.offerings), env.now()) {
                return false;
            }
            env.planned.insert(name.clone(), Arc::new(Claim::of(claim_for(object, &name, node, demands))));
            claims.push(name);
            headroom.take(&node.charge)
        });
        (packing, claims)
    }

    /// Starts creating the planned claims, among them any that a panic left behind.
    pub(super) fn create_planned(&mut self, ctx: &mut Ctx<'_, Self>) {
        let is_new =
            |claim: &Arc<Claim>| claim.pool.as_ref() == Some(&self.name) && !self.creating.contains(&claim.name);
        let mut planned: Vec<_> = self.env.planned.iter().map(|entry| entry.value().clone()).filter(is_new).collect();
        planned.sort_by(|a, b| a.name.cmp(&b.name));
        for claim in planned {
            let name = claim.name.clone();
            self.creating.insert(name.clone());
            ctx.perform(create(self.env.clone(), claim), move |pool, (), _| _ = pool.creating.remove(&name));
        }
    }
}

/// Ends when the claim is no longer planned: the index has it, or it is known not to exist.
async fn create(env: Arc<Env>, claim: Arc<Claim>) {
    let (mut backoff, mut exists) = (Backoff::for_calls(), false);
    while env.planned.contains_key(&claim.name) {
        let result = match exists {
            false => env.kube.create(Kind::NodeClaim, &claim.object).await,
            true => env.kube.get::<NodeClaim>(&Key::new(Kind::NodeClaim, &claim.name)).await.map(drop),
        };
        let wait = match result {
            // The name is this pool's own, so a conflict is an earlier try whose answer was lost.
            Ok(()) | Err(ClusterError::Conflict(_)) => {
                exists = true;
                RECHECK_INTERVAL
            }
            Err(ClusterError::Unknown(_) | ClusterError::Refused { code: 429, .. }) => backoff.next_delay(),
            Err(error) => {
                if !exists {
                    env.report_failure(&claim, Stage::Launch, format!("the API server refused the NodeClaim: {error}"));
                }
                env.planned.remove(&claim.name);
                return env.actors.provisioner.wake();
            }
        };
        tokio::time::sleep(wait).await;
    }
}

fn claim_for(pool: &NodePool, name: &str, node: &NewNode, demands: &[Demand]) -> NodeClaim {
    let template = &pool.spec.template;
    let mut bought_for = BoughtFor::default();
    for (at, count) in &node.pods {
        *bought_for.0.entry(demands[*at].key).or_default() += count;
    }
    let mut annotations = template.metadata.annotations.clone();
    annotations.retain(|key, _| ![names::LAUNCH, names::SPOT_CHOICE].contains(&key.as_str()));
    annotations.extend(
        node.spot_choice.as_ref().map(|choice| (names::SPOT_CHOICE.to_owned(), serde_json::json!(choice).to_string())),
    );
    if template.spec.requirements.iter().any(|item| item.min_values.is_some()) {
        annotations.insert(names::MIN_VALUES_RELAXED.to_owned(), node.lacks_variety.to_string());
    }
    annotations.insert(names::BOUGHT_FOR.to_owned(), bought_for.to_string());
    // A label such as beta.kubernetes.io/arch is judged under its current name, but still belongs on the node.
    let labels = node.labels.with(&template.metadata.labels);
    let metadata = ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some(labels.to_map()),
        annotations: Some(annotations),
        finalizers: Some(vec![names::TERMINATION_FINALIZER.to_owned()]),
        owner_references: Some(vec![pool.as_owner()]),
        ..ObjectMeta::default()
    };
    let mut types = node.instance_types.clone();
    types.sort();
    let spec = NodeClaimSpec {
        node_class_ref: template.spec.node_class_ref.clone(),
        requirements: vec![
            LabelRequirement::one_of(names::INSTANCE_TYPE, types),
            LabelRequirement::one_of(names::ZONE, &node.zones),
            LabelRequirement::one_of(names::CAPACITY_TYPE, [node.capacity_type]),
        ],
        resources: Some(ClaimResources { requests: node.requests.to_list() }),
        taints: template.spec.taints.clone(),
        startup_taints: template.spec.startup_taints.clone(),
        expire_after: template.spec.expire_after.clone(),
        termination_grace_period: template.spec.termination_grace_period.clone(),
    };
    NodeClaim::new(metadata, spec)
}
