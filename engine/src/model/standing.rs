//! Whether the scheduler can count on a claim's node: while it boots, while it runs, and during a *lapse*, in which a
//! node that was up is NotReady, has its startup taints back or lacks its devices.

use std::time::Duration;

use jiff::Timestamp;

use super::{Claim, Node};
use crate::api::{ConditionStatus, Finding, NodeClaimStatus};
use crate::duration;

/// How long a pool waits for a node that is slow to start or has lapsed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeTimeouts {
    pub grace: Duration,
    /// Until this age, a lapsed node also counts as room for pods that were not nominated to it.
    pub young_for: Duration,
    /// The time from a node's registration until it must be initialized.
    pub initialization: Duration,
}

impl Default for NodeTimeouts {
    fn default() -> Self {
        Self {
            grace: Duration::from_mins(5),
            young_for: Duration::from_mins(15),
            initialization: Duration::from_mins(30),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The scheduler counts on the node that the claim describes.
    Booting,
    /// The scheduler goes by what the Node reports.
    Running,
    /// The node has lapsed, and is still counted on until the given time.
    Excused { until: Timestamp, is_young: bool },
    /// The scheduler does not count on the node.
    Lost,
}

impl Claim {
    /// The reason and the message of a lapse. Before initialization, missing devices and startup taints are part of
    /// booting, so only a node that has lost Ready or is unreachable has one.
    fn lapse(&self, node: &Node) -> Option<(&'static str, String)> {
        let was_ready = self.object.status.conditions.get(NodeClaimStatus::NODE_HEALTHY).is_some();
        let can_lapse =
            self.is(NodeClaimStatus::INITIALIZED) || (!node.is_ready() && (was_ready || node.is_unreachable()));
        if can_lapse { self.shortcoming(node) } else { None }
    }

    /// What the `NodeHealthy` condition should say. Its transition time is the start of the grace.
    ///
    /// A node that comes back Ready without its devices goes from False to Unknown, which restarts the grace. It stays
    /// Unknown until it has fully recovered, so a node that keeps flapping gets only one restart.
    pub fn health(&self, node: &Node) -> Option<Finding> {
        let Some((reason, message)) = self.lapse(node) else {
            return node.is_ready().then(|| Finding::holds(NodeClaimStatus::NODE_HEALTHY));
        };
        let is_back = self.object.status.conditions.get(NodeClaimStatus::NODE_HEALTHY).is_some_and(|recorded| {
            recorded.status == ConditionStatus::Unknown || (recorded.reason == Self::NOT_READY && node.is_ready())
        });
        let status = if is_back { ConditionStatus::Unknown } else { ConditionStatus::False };
        Some(Finding::new(NodeClaimStatus::NODE_HEALTHY, status, reason, message))
    }

    pub fn standing(&self, node: Option<&Node>, timeouts: &NodeTimeouts, now: Timestamp) -> Standing {
        let initialized = self.is(NodeClaimStatus::INITIALIZED);
        if self.is_retiring() || (self.problem.is_some() && self.provider_id().is_none()) {
            return Standing::Lost;
        }
        let Some(node) = node else { return if initialized { Standing::Lost } else { Standing::Booting } };
        if node.is_deleting() {
            return Standing::Lost;
        }
        let Some(health) = self.health(node).filter(|health| health.status != ConditionStatus::True) else {
            // A node that is not initialized by then is kept only if it is in use. No other pod should wait for it any
            // longer.
            let is_overdue = |joined| duration::after(joined, timeouts.initialization) <= now;
            let has_booted = initialized || self.since(NodeClaimStatus::REGISTERED).is_some_and(is_overdue);
            return if has_booted { Standing::Running } else { Standing::Booting };
        };
        // The claim's actor may not have written the condition yet, in which case the lapse is new.
        let recorded = self.object.status.conditions.with_status(health.kind, health.status);
        let until = duration::after(recorded.map_or(now, |recorded| recorded.last_transition_time.0), timeouts.grace);
        match (now < until, node.is_ready()) {
            (true, _) => Standing::Excused { until, is_young: self.is_young(timeouts, now) },
            (false, true) => Standing::Running,
            (false, false) => Standing::Lost,
        }
    }

    pub fn is_young(&self, timeouts: &NodeTimeouts, now: Timestamp) -> bool {
        self.created().is_none_or(|created| now < duration::after(created, timeouts.young_for))
    }
}
