//! Whether a node may be retired by choice, and what that would take.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Alarm, Cause, Scene, Stay};
use crate::api::{ConsolidationPolicy, NodeClaimStatus as Status};
use crate::model::{Claim, Node, Pod, Pool};
use crate::price::Price;
use crate::resources::Resources;
use crate::{duration, names};

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub claim: Arc<Claim>,
    pub pool: Arc<Pool>,
    pub cause: Cause,
    /// Those that need a place elsewhere.
    pub pods: Vec<Arc<Pod>>,
    pub requests: Resources,
    /// Of its instance.
    pub price: Price,
    /// With its upkeep, as pools choose new nodes.
    pub cost: Price,
    /// How much it hurts to move its pods.
    pub upheaval: f64,
}

/// One for the node, and about one for each pod, by its priority and its deletion cost.
pub(super) fn upheaval<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> f64 {
    let of = |pod: &Arc<Pod>| {
        1.0 + f64::from(pod.deletion_cost) / f64::from(1 << 27) + f64::from(pod.class.priority) / f64::from(1 << 25)
    };
    1.0 + pods.filter(|pod| pod.occupies()).map(|pod| of(pod).clamp(0.0, 10.0)).sum::<f64>()
}

impl Scene {
    pub(super) fn cost_of(&self, claim: &Claim) -> Option<Price> {
        self.price_and_cost(claim).map(|(_, cost)| cost)
    }

    fn price_and_cost(&self, claim: &Claim) -> Option<(Price, Price)> {
        let offerings = self.circumstances.offerings.of(claim)?;
        offerings.price_of(&claim.labels).map(|price| (price, price + offerings.upkeep))
    }

    /// Why the node must go sooner or later, if it must.
    pub(super) fn pressing_cause(&self, claim: &Claim, alarm: &mut Alarm) -> Option<Cause> {
        // A lead as long as the node's life would replace each replacement at once.
        let early = claim
            .created()
            .zip(claim.expire_after)
            .map(|(born, life)| duration::after(born, life - self.terms_of(claim).expiry_lead.min(life / 2)));
        let is_expiring =
            !self.terms_of(claim).expiry_lead.is_zero() && early.is_some_and(|early| alarm.has_come(early));
        claim.drift().map(|_| Cause::Drifted).or(is_expiring.then_some(Cause::Expiring))
    }

    /// Whether the claim has drifted, and no node that its pool has launched since then is up.
    fn is_unproven(&self, claim: &Claim, pool: &Pool) -> bool {
        let Some(drifted_at) = claim.drift().map(|found| found.last_transition_time.0) else { return false };
        !self.snapshot.claims_of(&pool.name).any(|other| {
            other.is(Status::INITIALIZED) && other.drift().is_none() && other.created() >= Some(drifted_at)
        })
    }

    /// An initialized claim that is not leaving, as a candidate for the given cause.
    pub(super) fn candidate(&self, claim: &Arc<Claim>, cause: Cause, alarm: &mut Alarm) -> Result<Candidate, Stay> {
        let (snapshot, now) = (&self.snapshot, self.now());
        let pool = self.pool_of(claim).ok_or_else(|| Stay::new("PoolNotReady", "its pool cannot be read"))?;
        let node = snapshot.node_of(claim).filter(|node| !node.deleting && (node.is_ready() || cause.is_pressing()));
        let node = node.ok_or_else(|| Stay::new("NodeNotReady", "its node is not Ready"))?;
        if claim.is_pinned(node) {
            return Err(Stay::new("DoNotDisrupt", format!("it has {}", names::DO_NOT_DISRUPT)));
        }
        // Pods that get no capacity ahead do get it as long as nothing shows that a new node would work.
        let is_unproven = std::cell::LazyCell::new(|| self.is_unproven(claim, pool));
        let mut pods = Vec::new();
        for pod in snapshot.pods_on(&node.name).filter(|pod| pod.deleted_by.is_none()) {
            pod.protected_until.into_iter().for_each(|until| _ = alarm.has_come(until));
            match snapshot.blocker(pod, now).filter(|_| pod.heeds_budget() || pod.is_protected(now)) {
                // It gets its capacity when the grace period is about to force it.
                Some(_) if cause.is_pressing() && claim.grace_period.is_some() => {
                    pods.extend((pod.occupies() && *is_unproven).then(|| pod.clone()));
                }
                Some(blocker) => {
                    return Err(Stay::new("Blocked", format!("pod {} cannot be evicted: {blocker}", pod.id)));
                }
                None if !pod.occupies() => {}
                None if pod.owner.is_some() => pods.push(pod.clone()),
                None if cause.is_pressing() => pods.extend(is_unproven.then(|| pod.clone())),
                None => return Err(Stay::new("Blocked", format!("nothing would make pod {} again", pod.id))),
            }
        }
        let known = self.price_and_cost(claim).or(cause.is_pressing().then(Default::default));
        let (price, cost) = known.ok_or_else(|| Stay::new("NoPrice", "its price is not known"))?;
        Ok(Candidate {
            price,
            cost,
            requests: pods.iter().map(|pod| pod.class.requests).sum(),
            upheaval: upheaval(pods.iter()),
            claim: claim.clone(),
            pool: pool.clone(),
            cause,
            pods,
        })
    }

    /// Whether the pool's policy lets the node be consolidated now.
    pub(super) fn is_ripe(&self, claim: &Claim, node: &Node, pool: &Pool, alarm: &mut Alarm) -> Result<(), Stay> {
        let wait = pool.consolidate_after.ok_or_else(|| Stay::new("Policy", "its pool's consolidateAfter is Never"))?;
        let tenants = self.snapshot.tenants(&node.name);
        if !tenants.is_some_and(|tenants| tenants.pods.values().any(|pod| pod.occupies())) {
            return Err(Stay::new("Empty", "it is empty, and goes after consolidateAfter as the budgets allow"));
        }
        if pool.policy == ConsolidationPolicy::WhenEmpty {
            return Err(Stay::new("Policy", "its pool removes only empty nodes"));
        }
        let events = tenants.into_iter().flat_map(|tenants| [tenants.last_arrival, tenants.last_departure]).flatten();
        let quiet_at = duration::after(events.fold(Timestamp::MIN, Ord::max), wait);
        match alarm.has_come(self.spared.get(&claim.name).map_or(quiet_at, |spared| quiet_at.max(*spared))) {
            true => Ok(()),
            false => {
                Err(Stay::new(Stay::RECENTLY_CHANGED, "it is new, or pods have come or gone within consolidateAfter"))
            }
        }
    }
}
