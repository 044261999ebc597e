//! Decides which nodes go. It writes the order on the claim, whose actor carries it out, and never waits for that.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus};
use fleetwright_engine::duration;
use fleetwright_engine::emptiness::{self, Review};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Claim;
use jiff::Timestamp;

use crate::env::Env;
use crate::kube::is_newer;
use crate::ports::cluster::{ClusterError, ClusterResult, Part};
use crate::runtime::{Behavior, Ctx};

/// A review is linear in the claims, so a storm of changes gets one only this often.
const REVIEW_INTERVAL: Duration = Duration::from_millis(500);

impl Env {
    /// Writes the order to retire a claim, if the claim is still as it was when that was decided.
    pub async fn order_retirement(&self, claim: &Claim, reason: &str, message: &str) -> ClusterResult<()> {
        let order = Finding::new(NodeClaimStatus::DISRUPTION_REASON, ConditionStatus::True, reason, message);
        let now = self.now();
        self.kube
            .update(&claim.object, Part::Status, |claim| {
                claim.status.conditions.set(order, claim.metadata.generation, now);
            })
            .await
            .map(drop)
    }
}

pub struct Disruption {
    env: Arc<Env>,
    /// The versions of the claims on which an order was written, until the index shows a later one.
    ordered: BTreeMap<Symbol, Arc<Claim>>,
    next_review: Timestamp,
}

impl Disruption {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, ordered: BTreeMap::new(), next_review: Timestamp::MIN }
    }

    fn order(&mut self, claim: Arc<Claim>, ctx: &mut Ctx<'_, Self>) {
        self.ordered.insert(claim.name.clone(), claim.clone());
        let env = self.env.clone();
        // An order of unknown outcome may count against the budget, so it is repeated until its outcome is known.
        let write = async move {
            while let Err(ClusterError::Unknown(_) | ClusterError::Refused { .. }) =
                env.order_retirement(&claim, "Empty", "only daemons run on the node").await
            {
                tokio::time::sleep(10 * REVIEW_INTERVAL).await;
            }
        };
        ctx.perform(write, |disruption, (), ctx| disruption.wake(ctx));
    }
}

impl Behavior for Disruption {
    const KIND: &'static str = "disruption";
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, now) = (self.env.clone(), self.env.now());
        if !env.is_synced() {
            return;
        }
        if now < self.next_review {
            return ctx.wake_in(env.clock.until(self.next_review));
        }
        self.next_review = env.clock.after(REVIEW_INTERVAL);
        let snapshot = env.snapshot();
        self.ordered
            .retain(|name, old| snapshot.claims().get(name).is_some_and(|new| !is_newer(&new.object, &old.object)));
        for pool in snapshot.pools.values().filter_map(|entry| entry.parsed.as_ref().ok()) {
            let settings = env.settings_of(Some(&pool.name));
            // Promises die with the process, so after a start every node is spared until they have been made again.
            let spared_until = |claim: &Claim| {
                let wanted = [env.nominated.get(&claim.name).map(|at| *at), claim.since(NodeClaimStatus::INITIALIZED)];
                duration::after(
                    wanted.into_iter().flatten().fold(env.started_at, Timestamp::max),
                    settings.disruption.nomination_window,
                )
            };
            let is_ordered = |claim: &Claim| self.ordered.contains_key(&claim.name);
            let Review { retire, again_at } =
                emptiness::review(&snapshot, pool, &settings.patience(), now, spared_until, is_ordered);
            again_at.into_iter().for_each(|time| ctx.wake_in(env.clock.until(time)));
            retire.into_iter().for_each(|claim| self.order(claim, ctx));
        }
    }
}
