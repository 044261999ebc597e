//! Turns a pool's packed nodes into NodeClaims.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::NodeClaim;
use fleetwright_engine::disruption::{Replacement, drift};
use fleetwright_engine::health::{Scope, Stage};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{BoughtFor, Claim};
use fleetwright_engine::names;
use fleetwright_engine::schedule::{Demand, NewNode, Packing, Purchase};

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
        let bought_for = |node: &NewNode| {
            let real = node.pods.iter().filter(|(at, _)| !demands[*at].is_stand_in());
            real.map(|(at, count)| (demands[*at].key, *count)).collect()
        };
        let wanted: Vec<_> = packing.nodes.iter().map(|node| (node, bought_for(node))).collect();
        match self.claim(&wanted, None) {
            Ok(names) => {
                let mut kept = names.iter();
                packing.nodes.retain(|_| kept.next().is_some_and(Option::is_some));
                (packing, names.into_iter().flatten().collect())
            }
            Err(NoBid::NotYet(shortfall) | NoBid::Out(shortfall)) => {
                (Packing { nodes: Vec::new(), shortfall }, Vec::new())
            }
        }
    }

    pub(super) fn replace(&mut self, purchases: &[Purchase], replacement: &Replacement) -> Vec<Symbol> {
        let wanted: Vec<_> = purchases
            .iter()
            .map(|own| {
                (&own.node, own.pods.iter().filter(|pod| !pod.is_stand_in()).map(|pod| (pod.class.key(), 1)).collect())
            })
            .collect();
        self.claim(&wanted, Some(replacement)).unwrap_or_default().into_iter().flatten().collect()
    }

    /// Returns the name of each node's claim, if it got one.
    fn claim(
        &mut self,
        wanted: &[(&NewNode, BoughtFor)],
        replacement: Option<&Replacement>,
    ) -> Result<Vec<Option<Symbol>>, NoBid> {
        let (env, mut snapshot) = (self.env.clone(), self.env.outlook());
        let (pool, published) = self.supply(&snapshot)?;
        // The nodes that a move replaces are being retired, and so count against no limit that their successors meet.
        let successors =
            snapshot.claims().values().filter_map(|claim| claim.replacement.as_ref()).filter(|_| replacement.is_some());
        for old in Vec::from_iter(successors.chain(replacement).flat_map(|own| &own.claims).map(Symbol::from)) {
            snapshot.forget_node_of(&old);
        }
        let (object, mut headroom) = (&snapshot.pools[&self.name].object, self.headroom(&pool, &snapshot, &published));
        let claim = |(node, bought_for): &(&NewNode, BoughtFor)| {
            let mut fresh_names =
                std::iter::repeat_with(|| Symbol::from(format!("{}-{}", self.name, env.random_name(5))));
            let name =
                fresh_names.find(|name| !snapshot.claims().contains_key(name) && !env.planned.contains_key(name))?;
            let is_allowed = headroom.allows(&node.charge)
                && self.health.admit(&name, || Scope::of_node(node, &published.offerings), env.now());
            is_allowed.then(|| {
                let mut claim = node.to_claim(object, &name, bought_for);
                let annotations = claim.metadata.annotations.get_or_insert_default();
                annotations.extend(drift::CLASS.annotations(&published.hash));
                annotations
                    .extend(replacement.map(|own| (names::REPLACES.to_owned(), serde_json::json!(own).to_string())));
                env.planned.insert(name.clone(), Arc::new(Claim::of(claim)));
                headroom.take(&node.charge);
                name
            })
        };
        Ok(wanted.iter().map(claim).collect())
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
