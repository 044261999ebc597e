//! When a drain must end, and which of its pods need a place elsewhere.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Claim, Node, Pod, Snapshot};
use crate::api::{self, ConditionStatus, NodeClaimStatus as Status};
use crate::disruption::Cause;
use crate::{duration, names};

/// About what it takes to bring up a node.
const REPLACEMENT_LEAD: Duration = Duration::from_secs(120);

/// After this long, the room that a move found for its pods may have gone to others.
const PLAN_HOLDS_FOR: Duration = Duration::from_secs(120);

fn before(time: Timestamp, lead: Duration) -> Timestamp {
    time.checked_sub(lead).unwrap_or(Timestamp::MIN)
}

impl Claim {
    /// Why it is retired, if that is by choice.
    pub fn cause(&self) -> Option<Cause> {
        Cause::named(self.order()?)
    }

    /// Why it is retired, in one word.
    pub fn end_cause(&self, now: Timestamp) -> &str {
        let began = self.object.metadata.deletion_timestamp.as_ref().map_or(now, |time| time.0);
        self.order().unwrap_or(if self.expires_at().is_some_and(|time| time <= began) { "Expired" } else { "Deleted" })
    }

    pub fn drift(&self) -> Option<&api::Condition> {
        self.object.status.conditions.get(Status::DRIFTED).filter(|found| found.status == ConditionStatus::True)
    }

    pub fn is_empty(&self) -> bool {
        self.is(Status::EMPTY)
    }

    pub fn is_pinned(&self, node: &Node) -> bool {
        node.do_not_disrupt || self.object.annotation(names::DO_NOT_DISRUPT) == Some("true")
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        Some(duration::after(self.created()?, self.expire_after?))
    }

    /// Since when its drain has had nothing to do but wait for what blocks it.
    pub fn blocked_since(&self) -> Option<Timestamp> {
        let drained = self.object.status.conditions.get(Status::DRAINED)?;
        (drained.status == ConditionStatus::False).then_some(drained.last_transition_time.0)
    }

    /// Until when a drain by choice can count on the room that was found for its pods.
    pub fn plan_lapses_at(&self) -> Option<Timestamp> {
        let began = self.object.metadata.deletion_timestamp.as_ref().filter(|_| self.cause().is_some())?;
        Some(duration::after(began.0, PLAN_HOLDS_FOR))
    }

    /// When the instance ends, whatever still runs on it.
    pub fn drain_deadline(&self) -> Option<Timestamp> {
        let began = self.object.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        let by_grace = began.zip(self.grace_period).map(|(began, grace)| duration::after(began, grace));
        let stated = self.object.annotation(names::TERMINATION_TIMESTAMP).and_then(|text| text.parse().ok());
        // The pods of an unhealthy node cannot be counted on to stop, so its drain has no time at all.
        let of_repair = self.since(Status::DISRUPTION_REASON).filter(|_| self.order() == Some(Status::UNHEALTHY));
        by_grace.into_iter().chain(stated).chain(of_repair).min()
    }

    /// When a pod that cannot be evicted is deleted, so that it still has its own grace period.
    pub fn forces_at(&self, pod: &Pod) -> Option<Timestamp> {
        Some(before(self.drain_deadline()?, Duration::from_secs(pod.grace_seconds.into())))
    }

    /// From when such a pod gets capacity.
    pub fn displaces_at(&self, pod: &Pod) -> Option<Timestamp> {
        let lead = self
            .grace_period
            .filter(|_| !self.is_interrupted())
            .map_or(REPLACEMENT_LEAD, |grace| REPLACEMENT_LEAD.min(grace / 4));
        Some(before(self.forces_at(pod)?, lead))
    }
}

impl Snapshot {
    fn draining(&self) -> impl Iterator<Item = (&Arc<Claim>, &Arc<Node>)> {
        let draining = self.claims().values().filter(|claim| claim.is_deleting() || claim.is_interrupted());
        draining.filter_map(|claim| Some((claim, self.node_of(claim)?)))
    }

    /// When time alone may next add to the pods that are [displaced](Self::displaced).
    pub fn next_displacement(&self, now: Timestamp) -> Option<Timestamp> {
        let times = self.draining().flat_map(|(claim, node)| {
            let of_pods = self.pods_on(&node.name).flat_map(|pod| [claim.displaces_at(pod), pod.protected_until]);
            of_pods.chain([claim.plan_lapses_at()]).flatten()
        });
        times.filter(|time| now < *time).min()
    }

    /// The pods on nodes that are being drained which can leave now or are about to be forced out, and will be made again.
    pub fn departing(&self, now: Timestamp) -> impl Iterator<Item = (&Arc<Claim>, &Arc<Pod>)> {
        self.draining().flat_map(move |(claim, node)| {
            let leaves = move |pod: &Pod| {
                let is_free = pod.is_drainable() && self.blocker(pod, now).is_none();
                is_free || pod.deleted_by.is_some() || claim.displaces_at(pod).is_some_and(|time| time <= now)
            };
            self.pods_on(&node.name).filter(move |pod| pod.will_return() && leaves(pod)).map(move |pod| (claim, pod))
        })
    }

    /// Those of them that no move has found a place for.
    pub fn displaced(&self, now: Timestamp) -> impl Iterator<Item = &Arc<Pod>> {
        let was_planned_for = move |claim: &Claim, pod: &Pod| {
            claim.plan_lapses_at().is_some_and(|time| now < time)
                && claim.displaces_at(pod).is_none_or(|time| now < time)
        };
        self.departing(now).filter(move |(claim, pod)| !was_planned_for(claim, pod)).map(|(_, pod)| pod)
    }
}
