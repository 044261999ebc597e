//! When a drain must end, and which of its pods need a place elsewhere.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Cause, Claim, EndCause, Node, Pod, Role, Snapshot};
use crate::api::{self, ConditionStatus, NodeClaimStatus as Status};
use crate::duration::{self, before};
use crate::labels::Symbol;
use crate::names;

/// About how long a new node takes to become Ready.
const REPLACEMENT_LEAD: Duration = Duration::from_secs(120);

/// How long the room that a move found for its pods is counted on. After that, other pods may have taken it.
const PLAN_HOLDS_FOR: Duration = Duration::from_secs(120);

/// With no more notice than this, pods leave at once and do not wait for new nodes.
const SHORT_NOTICE: Duration = Duration::from_mins(10);
/// Kubernetes' garbage collector deletes an object within this time of its owner's deletion.
const COLLECTED_WITHIN: Duration = Duration::from_mins(1);

/// However short its `expireAfter`, a node that has booted stays for this many times its boot time, up to
/// `LONGEST_REPRIEVE`.
const SERVES_BOOTS: u32 = 3;
const LONGEST_REPRIEVE: Duration = Duration::from_mins(30);
/// A node that is not initialized is taken to be booting until this age.
const LONGEST_BOOT: Duration = Duration::from_hours(1);

impl Claim {
    /// From this long before its maintenance, a node is drained whatever the budgets say.
    pub const MAINTENANCE_LEAD: Duration = Duration::from_hours(1);

    /// Why it is retired, if the disruption is voluntary.
    pub fn cause(&self) -> Option<Cause> {
        match self.order()? {
            EndCause::Voluntary(cause) => Some(cause),
            _ => None,
        }
    }

    /// Why it is retired: its order's reason, or else whether it had expired when it was deleted.
    pub fn end_cause(&self, now: Timestamp) -> EndCause<'_> {
        let began = self.deleted_at().unwrap_or(now);
        let has_expired = self.expires_at().is_some_and(|time| time <= began);
        self.order().unwrap_or(if has_expired { EndCause::Expired } else { EndCause::Deleted })
    }

    pub fn drift(&self) -> Option<&api::Condition> {
        self.object.status.conditions.with_status(Status::DRIFTED, ConditionStatus::True)
    }

    pub fn is_empty(&self) -> bool {
        self.is(Status::EMPTY)
    }

    pub fn is_pinned(&self, node: &Node) -> bool {
        node.do_not_disrupt || self.object.annotation(names::DO_NOT_DISRUPT) == Some("true")
    }

    /// From its launch until its node was initialized. Its creation time is by another clock, the API server's.
    pub fn boot_time(&self) -> Option<Duration> {
        Some(duration::until(self.since(Status::LAUNCHED)?, self.since(Status::INITIALIZED)?))
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        let created = self.created()?;
        let has_served = self.since(Status::INITIALIZED).map_or(duration::after(created, LONGEST_BOOT), |booted| {
            duration::after(booted, duration::until(created, booted).saturating_mul(SERVES_BOOTS).min(LONGEST_REPRIEVE))
        });
        Some(duration::after(created, self.expire_after?).max(has_served))
    }

    pub fn maintenance_at(&self) -> Option<Timestamp> {
        self.object.annotation(names::MAINTENANCE)?.parse().ok()
    }

    /// Whether an order with this reason holds even if data or a pod is lost by it. With a `terminationGracePeriod`, the
    /// user has said that an expired node must go, whatever is on it.
    pub fn must_end_for(&self, reason: EndCause<'_>) -> bool {
        reason == EndCause::Expired && self.grace_period.is_some()
    }

    /// Whether its drain has the time to wait until each pod has somewhere else to run.
    pub fn drains_gently(&self) -> bool {
        let notice =
            self.deleted_at().zip(self.drain_deadline()).map(|(began, deadline)| duration::until(began, deadline));
        self.cause().is_some() || self.is_forced() || (self.is_interrupted() && notice > Some(SHORT_NOTICE))
    }

    /// Whether the pod was created after the drain began, and tolerates the drain's taint. If it were evicted, its
    /// successor could land here again.
    pub fn has_got_back(&self, pod: &Pod) -> bool {
        let is_newer = self.deleted_at().is_some_and(|began| pod.created > Some(began));
        pod.role == Role::Workload && is_newer && pod.tolerates_drain()
    }

    /// Whether Kubernetes has garbage-collected the Node because its first claim was lost, and not because a user
    /// asked.
    pub fn has_lost(&self, node: &Node) -> bool {
        let collected_by = self.created().map(|recovered| duration::after(recovered, COLLECTED_WITHIN));
        self.is_recovered() && node.deleted_at.is_some_and(|time| Some(time) <= collected_by)
    }

    /// Since when its drain has been blocked, as by a PodDisruptionBudget.
    pub fn blocked_since(&self) -> Option<Timestamp> {
        let blocked = self.object.status.conditions.with_status(Status::DRAINED, ConditionStatus::False)?;
        Some(blocked.last_transition_time.0)
    }

    /// Until when its pods need no new node, because the move that retires it has found room for them. Any other gentle
    /// drain has no such plan, and gets a time in the past.
    pub fn plan_lapses_at(&self) -> Option<Timestamp> {
        let began = self.deleted_at()?;
        if !self.drains_gently() {
            return None;
        }
        Some(if self.cause().is_none() { Timestamp::MIN } else { duration::after(began, PLAN_HOLDS_FOR) })
    }

    /// When the instance ends, whatever still runs on it.
    pub fn drain_deadline(&self) -> Option<Timestamp> {
        let by_grace = self.deleted_at().zip(self.grace_period).map(|(began, grace)| duration::after(began, grace));
        let stated = self.object.annotation(names::TERMINATION_TIMESTAMP).and_then(|text| text.parse().ok());
        by_grace.into_iter().chain(stated).min()
    }

    /// When a pod that cannot be evicted is deleted instead: its own grace period before the drain's deadline.
    pub fn forces_at(&self, pod: &Pod) -> Option<Timestamp> {
        Some(before(self.drain_deadline()?, Duration::from_secs(pod.grace_seconds.into())))
    }

    /// From when a pod that cannot be evicted counts as pending, so that a node is ready by the time it is deleted.
    pub fn displaces_at(&self, pod: &Pod) -> Option<Timestamp> {
        let lead = match self.grace_period {
            Some(grace) if !self.is_interrupted() => REPLACEMENT_LEAD.min(grace / 4),
            _ => REPLACEMENT_LEAD,
        };
        Some(before(self.forces_at(pod)?, lead))
    }
}

impl Snapshot {
    fn draining(&self) -> impl Iterator<Item = (&Arc<Claim>, &Arc<Node>)> {
        let draining = self.claims().values().filter(|claim| claim.is_deleting() || claim.is_interrupted());
        draining.filter_map(|claim| Some((claim, self.node_of(claim)?)))
    }

    /// Whether the claim is bought to replace nodes, none of which has begun to leave.
    pub fn is_awaited(&self, claim: &Claim) -> bool {
        let stays = |name: &String| self.claims().get(&Symbol::from(name)).is_some_and(|old| !old.is_retiring());
        claim.replacement.as_ref().is_some_and(|replacement| replacement.claims.iter().all(stays))
    }

    /// When time alone may next add to the pods that are [displaced](Self::displaced).
    pub fn next_displacement(&self, now: Timestamp) -> Option<Timestamp> {
        let times = self.draining().flat_map(|(claim, node)| {
            let of_pods = self.pods_on(&node.name).flat_map(|pod| [claim.displaces_at(pod), pod.protected_until]);
            of_pods.chain([claim.plan_lapses_at()]).flatten()
        });
        times.filter(|time| now < *time).min()
    }

    /// The pods on draining nodes that can be evicted now or are about to be deleted, and that their controllers will
    /// recreate.
    pub fn departing(&self, now: Timestamp) -> impl Iterator<Item = (&Arc<Claim>, &Arc<Pod>)> {
        self.draining().flat_map(move |(claim, node)| {
            let leaves = move |pod: &Pod| {
                let is_free = pod.is_drainable() && self.blocker(pod, now).is_none();
                is_free || pod.deleted_by.is_some() || claim.displaces_at(pod).is_some_and(|time| time <= now)
            };
            self.pods_on(&node.name).filter(move |pod| pod.will_return() && leaves(pod)).map(move |pod| (claim, pod))
        })
    }

    /// The [departing](Self::departing) pods that no move has found room for. They include a StatefulSet's terminating
    /// pod, so that room is kept until its successor exists.
    pub fn displaced(&self, now: Timestamp) -> impl Iterator<Item = &Arc<Pod>> {
        let was_planned_for = move |claim: &Claim, pod: &Pod| {
            pod.deleted_by.is_none()
                && claim.plan_lapses_at().is_some_and(|time| now < time)
                && claim.displaces_at(pod).is_none_or(|time| now < time)
        };
        self.departing(now).filter(move |(claim, pod)| !was_planned_for(claim, pod)).map(|(_, pod)| pod)
    }
}
