//! The one place that ends nodes which must go whatever the budgets say, and caps how many that serve go at once.
//!
//! Only the user's own deletion, and an end that AWS has set a time for, do not come through here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Allowance, DisruptionInput, NextDeadline, Sweep, share_of};
use crate::api::NodeClaimStatus as Status;
use crate::labels::Symbol;
use crate::model::{Claim, EndCause, Pod, Role, Snapshot};
use crate::{duration, names};

/// Why a node must go. The most urgent comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Necessity {
    /// It fails EC2's status checks.
    Impaired,
    /// With the Node's condition that is bad.
    Ailing(String),
    /// EC2 may end it soon, and has confirmed no time.
    AtRisk(String),
    /// Its claim was lost, and Kubernetes has deleted its Node for that.
    Orphaned,
    Expired,
}

impl Necessity {
    /// The reason of the order.
    pub fn order(&self) -> EndCause<'static> {
        match self {
            Self::Impaired | Self::Ailing(_) => EndCause::Unhealthy,
            Self::AtRisk(_) => EndCause::AtRisk,
            Self::Orphaned => EndCause::Orphaned,
            Self::Expired => EndCause::Expired,
        }
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Impaired => "the instance fails its status checks",
            Self::Ailing(what) | Self::AtRisk(what) => what,
            Self::Orphaned => "its first claim was lost",
            Self::Expired => "it has expired",
        }
    }
}

/// How many nodes that serve may be forced out at once, of a pool with these claims.
fn cap<'a>(claims: impl Iterator<Item = &'a Arc<Claim>>, share: f64) -> usize {
    // Those that are leaving would be counted twice, with the nodes that were bought for their pods.
    share_of(claims.filter(|claim| !claim.is_retiring()).count() as u64, share).max(1) as usize
}

impl Snapshot {
    /// Whether a forced drain must wait for others. Drains that were blocked do not count against the cap, and what
    /// blocked them may end for all at once.
    pub fn must_give_way(&self, claim: &Claim, share: f64, now: Timestamp) -> bool {
        // Those whose pods are stopping come first. `None` is a drain that can move no pod.
        let rank = |own: &Claim| {
            let began = own.deleted_at()?;
            let node =
                self.node_of(own).filter(|node| node.is_ready() && own.is_forced() && !own.is(Status::DRAINED))?;
            let pods = || self.pods_on(&node.name).filter(|pod| pod.role == Role::Workload && !own.has_got_back(pod));
            let is_moving = pods().any(|pod| pod.deleted_by.is_some());
            let can_move = pods().any(|pod| pod.is_drainable() && self.blocker(pod, now).is_none());
            (is_moving || can_move).then(|| (!is_moving, began, own.name.clone()))
        };
        let Some(own) = rank(claim) else { return false };
        let of_pool = || self.claims().values().filter(|other| other.pool == claim.pool);
        of_pool().filter_map(|other| rank(other)).filter(|other| *other < own).count() >= cap(of_pool(), share)
    }
}

impl DisruptionInput {
    /// `being_replaced` are the claims whose replacements are on their way.
    pub(super) fn brake(
        &self,
        being_replaced: &BTreeSet<Symbol>,
        allowances: &BTreeMap<Symbol, Allowance>,
        sweep: &mut Sweep,
    ) {
        let mut by_pool = BTreeMap::<_, Vec<_>>::new();
        for claim in self.snapshot.claims().values().filter(|claim| claim.provider_id().is_some()) {
            by_pool.entry(claim.pool.as_ref()).or_default().push(claim);
        }
        for (pool, claims) in by_pool {
            let is_paused = pool.and_then(|pool| allowances.get(pool)).is_some_and(|own| own.pause.is_some());
            let staying = claims.iter().copied().filter(|claim| !self.is_leaving(claim));
            let mut due = Vec::from_iter(
                staying.filter_map(|claim| Some((self.necessity(claim, is_paused, &mut sweep.next_deadline)?, claim))),
            );
            due.retain(|(why, claim)| *why != Necessity::Expired || !being_replaced.contains(&claim.name));
            due.sort_by_key(|(why, claim)| (why.clone(), claim.created()));
            let Some((_, first)) = due.first() else { continue };
            let most = cap(claims.iter().copied(), self.settings_of(first).max_forced);
            let mut under_way =
                claims.iter().filter(|claim| self.is_being_forced(claim, &mut sweep.next_deadline)).count();
            for (why, claim) in due {
                let pods = self.snapshot.pods_of(claim).map(Arc::as_ref);
                let loss = self.snapshot.node_of(claim).and_then(|node| self.snapshot.risk_with(node, pods));
                let serves = self.snapshot.has_ready_node(claim) && self.snapshot.occupants_of(claim).next().is_some();
                let obstacle = match loss {
                    Some(loss) if !claim.must_end_for(why.order()) => loss.to_string(),
                    _ if serves && under_way >= most => "other nodes of its pool go first".to_owned(),
                    _ => {
                        under_way += usize::from(serves);
                        sweep.forced.push((claim.clone(), why));
                        continue;
                    }
                };
                sweep.held_back.push((claim.clone(), format!("{}, but {obstacle}", why.message())));
            }
        }
    }

    fn necessity(&self, claim: &Claim, is_paused: bool, next_deadline: &mut NextDeadline) -> Option<Necessity> {
        let (node, settings) = (self.snapshot.node_of(claim), self.settings_of(claim));
        let may_repair = !is_paused && !node.is_some_and(|node| node.do_not_repair);
        let heeds_conditions = settings.repairs_nodes && claim.is(Status::INITIALIZED);
        let ailment = node.and_then(|node| node.ailment.as_ref());
        let maintenance_from = claim.maintenance_at().map(|at| duration::before(at, Claim::MAINTENANCE_LEAD));
        let has_expired = claim.expires_at().is_some_and(|time| next_deadline.has_come(time));
        if has_expired && claim.must_end_for(EndCause::Expired) {
            Some(Necessity::Expired)
        } else if may_repair && self.impaired.contains(&claim.name) {
            Some(Necessity::Impaired)
        } else if may_repair
            && heeds_conditions
            && let Some((from, what)) = ailment
            && next_deadline.has_come(*from)
        {
            Some(Necessity::Ailing(what.clone()))
        } else if let Some(advice) = claim.object.annotation(names::AT_RISK) {
            Some(Necessity::AtRisk(advice.to_owned()))
        } else if maintenance_from.is_some_and(|time| next_deadline.has_come(time)) {
            Some(Necessity::AtRisk("its maintenance is near".to_owned()))
        } else if node.is_some_and(|node| claim.has_lost(node)) || (claim.is_recovered() && self.lacks_pool(claim)) {
            Some(Necessity::Orphaned)
        } else {
            has_expired.then_some(Necessity::Expired)
        }
    }

    fn lacks_pool(&self, claim: &Claim) -> bool {
        claim.pool.as_ref().is_none_or(|pool| !self.snapshot.pools.contains_key(pool))
    }

    /// Whether its drain counts against the cap. One that a pod blocks for good must not keep all the others.
    fn is_being_forced(&self, claim: &Claim, next_deadline: &mut NextDeadline) -> bool {
        let is_draining = claim.is_forced() && !claim.is(Status::DRAINED);
        let workloads = || self.snapshot.pods_of(claim).filter(|pod| pod.role == Role::Workload);
        let stays = |pod: &Pod| claim.has_got_back(pod) || self.snapshot.blocker(pod, self.now()).is_some();
        let is_blocked = || claim.drain_deadline().is_none() && workloads().any(|pod| pod.occupies() && stays(pod));
        self.ordered.contains(&claim.name)
            || (is_draining
                && workloads().next().is_some()
                && !(is_blocked() && self.has_stalled(claim, next_deadline)))
    }
}
