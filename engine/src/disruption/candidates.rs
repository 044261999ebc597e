//! Whether a node may be retired by choice, and what that would take.

use std::sync::Arc;

use jiff::Timestamp;

use super::{DisruptionInput, NextDeadline, RetainKind, RetainReason};
use crate::api::{ConsolidationPolicy, NodeClaimStatus as Status};
use crate::model::{BoundPods, Cause, Claim, Node, Pod, Pool, Role};
use crate::price::Price;
use crate::resources::{Resource, Resources};
use crate::{duration, names};

/// By default a node is replaced in the last twentieth of its life, which is 36 hours of the usual 30 days.
const LEADS_IN_A_LIFE: u32 = 20;

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub claim: Arc<Claim>,
    pub pool: Arc<Pool>,
    pub cause: Cause,
    /// The pods that need a place elsewhere.
    pub pods: Vec<Arc<Pod>>,
    pub requests: Resources,
    /// Of its instance.
    pub price: Price,
    /// With its CPU credits and the per-node cost, commitments aside.
    pub cost: Price,
    /// What the fleet would cost less without it alone. That is little if a commitment would fall idle.
    pub marginal_cost: Price,
    /// How much it hurts to move its pods.
    pub disruption_cost: f64,
    /// The same in dollars. It is known only once the pools have bid.
    pub evictions_price: f64,
}

/// About one, and more for a higher priority or disruption cost.
pub(super) fn weight(pod: &Pod) -> f64 {
    let extra =
        f64::from(pod.disruption_cost) / f64::from(1 << 27) + f64::from(pod.class.priority) / f64::from(1 << 25);
    (1.0 + extra).clamp(0.0, 10.0)
}

/// One for the node, and the weight of each pod.
pub(super) fn disruption_cost<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> f64 {
    1.0 + pods.filter(|pod| pod.occupies()).map(|pod| weight(pod)).sum::<f64>()
}

impl DisruptionInput {
    pub(super) fn cost_of(&self, claim: &Claim) -> Option<Price> {
        self.price_and_cost(claim).map(|(_, cost)| cost)
    }

    fn price_and_cost(&self, claim: &Claim) -> Option<(Price, Price)> {
        let offerings = self.placement_context.offerings.of(claim)?;
        let at = offerings.launched_as(&claim.labels)?;
        let node = offerings.type_of(at).burst.and_then(|_| self.snapshot.node_of(claim));
        let in_use = node.map(|node| node.allocatable - self.snapshot.free_on(node)).unwrap_or_default();
        Some((offerings.get(at).price, offerings.cost(at, in_use[Resource::Cpu])))
    }

    /// Why the node must go sooner or later, if it must.
    pub(super) fn eventual_cause(&self, claim: &Claim, next_deadline: &mut NextDeadline) -> Option<Cause> {
        let early = claim.expires_at().zip(claim.expire_after).map(|(end, life)| {
            // A lead as long as the node's life would replace each replacement at once.
            let lead = self.settings_of(claim).expiry_lead.unwrap_or(life / LEADS_IN_A_LIFE).min(life / 2);
            duration::before(end, lead)
        });
        let is_expiring = early.is_some_and(|early| next_deadline.has_come(early));
        claim.drift().map(|_| Cause::Drifted).or(is_expiring.then_some(Cause::Expiring))
    }

    /// Whether the claim has drifted, and no node that its pool has launched since then is up.
    fn is_unproven(&self, claim: &Claim, pool: &Pool) -> bool {
        let Some(drifted_at) = claim.drift().map(|found| found.last_transition_time.0) else { return false };
        !self.snapshot.claims_of(&pool.name).any(|other| {
            other.is(Status::INITIALIZED) && other.drift().is_none() && other.created() >= Some(drifted_at)
        })
    }

    /// The workloads' pods that are stopping on the node, each with when it counts as stuck. On a node that is down, none stops.
    pub(super) fn stopping_on(&self, claim: &Claim, node: &Node) -> impl Iterator<Item = (&Arc<Pod>, Timestamp)> {
        let (stuck_after, is_ready) = (self.settings_of(claim).stuck_after, node.is_ready());
        let workloads = self.snapshot.pods_on(&node.name).filter(move |pod| is_ready && pod.role == Role::Workload);
        workloads.filter_map(move |pod| Some((pod, duration::after(pod.deleted_by?, stuck_after))))
    }

    fn is_not_held(&self, node: &Node) -> Result<(), RetainReason> {
        self.snapshot.hold_on(node).map_or(Ok(()), |hold| Err(hold.into()))
    }

    /// An initialized claim that is not leaving, as a candidate for the given cause.
    pub(super) fn candidate(
        &self,
        claim: &Arc<Claim>,
        cause: Cause,
        next_deadline: &mut NextDeadline,
    ) -> Result<Candidate, RetainReason> {
        let (snapshot, now) = (&self.snapshot, self.now());
        let unreadable = || RetainReason::new(RetainKind::PoolNotReady, "its pool cannot be read");
        let pool = self.pool_of(claim).ok_or_else(unreadable)?;
        let node =
            snapshot.node_of(claim).filter(|node| !node.is_deleting() && (node.is_ready() || cause.is_eventual()));
        let node = node.ok_or_else(|| RetainReason::new(RetainKind::NodeNotReady, "its node is not Ready"))?;
        if claim.is_pinned(node) {
            return Err(RetainReason::new(RetainKind::DoNotDisrupt, format!("it has {}", names::DO_NOT_DISRUPT)));
        }
        self.is_not_held(node)?;
        // The pod that will replace it does not exist yet, so a move would plan no room for that.
        let is_restarting =
            |(pod, stuck_at): &(&Arc<Pod>, Timestamp)| pod.will_return() && !next_deadline.has_come(*stuck_at);
        if let Some((pod, _)) = self.stopping_on(claim, node).find(is_restarting) {
            let why = format!("pod {} is stopping, and may come back", pod.id);
            return Err(RetainReason::new(RetainKind::RecentlyChanged, why));
        }
        // A protected pod normally gets no new node in advance. It does until some new node has shown that the pool's
        // present template works.
        let is_unproven = std::cell::LazyCell::new(|| self.is_unproven(claim, pool));
        let mut pods = Vec::new();
        for pod in snapshot.pods_on(&node.name).filter(|pod| pod.deleted_by.is_none()) {
            if let Some(until) = pod.protected_until {
                _ = next_deadline.has_come(until);
            }
            let can_block = pod.heeds_budget() || pod.is_protected(now);
            let blocker = if can_block { snapshot.blocker(pod, now) } else { None };
            match blocker {
                // Otherwise it gets a node only shortly before the grace period forces it out.
                Some(_) if cause.overrides_protection(claim) => {
                    pods.extend((pod.occupies() && *is_unproven).then(|| pod.clone()));
                }
                Some(blocker) => {
                    let why = format!("pod {} cannot be evicted: {blocker}", pod.id);
                    return Err(RetainReason::new(RetainKind::Blocked, why));
                }
                None => pods.extend(pod.occupies().then(|| pod.clone())),
            }
        }
        let known = self.price_and_cost(claim).or(cause.is_eventual().then(Default::default));
        let (price, cost) = known.ok_or_else(|| RetainReason::new(RetainKind::NoPrice, "its price is not known"))?;
        Ok(Candidate {
            price,
            cost,
            marginal_cost: cost,
            requests: pods.iter().map(|pod| pod.class.requests).sum(),
            disruption_cost: disruption_cost(pods.iter()),
            evictions_price: 0.0,
            claim: claim.clone(),
            pool: pool.clone(),
            cause,
            pods: pods.iter().map(|pod| self.keeping_spread(pod, claim, node, pool)).collect(),
        })
    }

    /// Whether pods have left the node, and only `consolidateAfter` keeps it. A node that keeps being refilled would wait for ever.
    pub(super) fn is_emptying(
        &self,
        claim: &Arc<Claim>,
        node: &Node,
        pool: &Pool,
        next_deadline: &mut NextDeadline,
    ) -> bool {
        let (Some(wait), Some(bound_pods)) = (pool.consolidate_after, self.snapshot.bound_pods(&node.name)) else {
            return false;
        };
        let mut is_recent =
            |time: Option<Timestamp>| time.is_some_and(|time| !next_deadline.has_come(duration::after(time, wait)));
        pool.policy != ConsolidationPolicy::WhenEmpty
            && pool.replicas.is_none()
            && is_recent(bound_pods.last_large_departure)
            && !is_recent(bound_pods.refilled_after)
            && self.candidate(claim, Cause::Underutilized, next_deadline).is_ok()
    }

    /// Whether the pool's policy lets the node be consolidated now.
    pub(super) fn is_consolidatable(
        &self,
        claim: &Claim,
        node: &Node,
        pool: &Pool,
        next_deadline: &mut NextDeadline,
    ) -> Result<(), RetainReason> {
        let never = || RetainReason::new(RetainKind::Policy, "its pool's consolidateAfter is Never");
        let wait = pool.consolidate_after.ok_or_else(never)?;
        self.is_not_held(node)?;
        if !self.snapshot.pods_on(&node.name).any(|pod| pod.occupies()) {
            let why = "it is empty, and goes after consolidateAfter as the budgets allow";
            return Err(RetainReason::new(RetainKind::Empty, why));
        }
        if pool.policy == ConsolidationPolicy::WhenEmpty {
            return Err(RetainReason::new(RetainKind::Policy, "its pool removes only empty nodes"));
        }
        let last_change = self.snapshot.bound_pods(&node.name).and_then(BoundPods::last_change);
        let quiet_at = duration::after(last_change.max(claim.last_pod_event()).unwrap_or(Timestamp::MIN), wait);
        if !next_deadline.has_come(self.spared.get(&claim.name).map_or(quiet_at, |spared| quiet_at.max(*spared))) {
            let why = "it is new, or pods have come or gone within consolidateAfter";
            return Err(RetainReason::new(RetainKind::RecentlyChanged, why));
        }
        Ok(())
    }
}
