//! The nodes that can go with no search: the empty ones, and those that must.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{DisruptionInput, Necessity, NextDeadline, Surge};
use crate::api::NodeClaimStatus as Status;
use crate::duration;
use crate::labels::Symbol;
use crate::model::{BoundPods, Cause, Claim, Node, Pool, Standing};

#[derive(Default)]
pub struct Sweep {
    /// The empty nodes, and those of static pools that have their replacement.
    pub due: Vec<(Arc<Claim>, Cause)>,
    /// By static pool.
    pub surges: BTreeMap<Symbol, Surge>,
    /// Those that must go, and may now.
    pub forced: Vec<(Arc<Claim>, Necessity)>,
    /// Those that must go and may not yet, each with why.
    pub held_back: Vec<(Arc<Claim>, String)>,
    /// By pool, why nothing is disrupted in it.
    pub pauses: BTreeMap<Symbol, String>,
    pub next_deadline: NextDeadline,
}

/// When a node that has only terminating pods left became empty, and when it may go.
pub(super) struct Vacancy {
    since: Timestamp,
    /// When it has been empty for long enough by its pool's settings.
    pub unwanted_from: Timestamp,
    /// When it may really go, as no pod is coming back to it.
    removable_from: Timestamp,
}

impl DisruptionInput {
    pub fn sweep(&self) -> Sweep {
        let mut next_deadline = NextDeadline::new(self.now());
        let (allowances, handovers) = (self.allowances_with(&mut next_deadline), self.handovers(&mut next_deadline));
        let name = |claim: &Arc<Claim>| claim.name.clone();
        let awaited = BTreeSet::from_iter(handovers.iter().flat_map(|handover| &handover.new).map(name));
        let mut sweep = Sweep { next_deadline, ..Sweep::default() };
        self.brake(&handovers.iter().flat_map(|handover| &handover.old).map(name).collect(), &allowances, &mut sweep);
        for (pool, mut allowance) in self.snapshot.valid_pools().zip(allowances.into_values()) {
            // They count against the budgets from now on, and the next sweep knows that.
            let has_new_orders = sweep.forced.iter().any(|(claim, _)| claim.pool.as_ref() == Some(&pool.name));
            sweep.pauses.extend(allowance.pause.clone().map(|pause| (pool.name.clone(), pause)));
            if let Some(replicas) = pool.replicas {
                self.roll_static(pool, replicas, allowance, &mut sweep);
            } else {
                let mut due = self.empty_nodes(pool, &awaited, &mut sweep.next_deadline);
                due.retain(|(is_ready, _)| allowance.take(Cause::Empty, *is_ready));
                sweep.due.extend(due.into_iter().map(|(_, claim)| (claim.clone(), Cause::Empty)));
            }
            sweep.due.retain(|(claim, _)| !has_new_orders || claim.pool.as_ref() != Some(&pool.name));
        }
        sweep
    }

    /// Each with whether it is Ready, in the order in which they go.
    fn empty_nodes(
        &self,
        pool: &Pool,
        awaited: &BTreeSet<Symbol>,
        next_deadline: &mut NextDeadline,
    ) -> Vec<(bool, &Arc<Claim>)> {
        let mut due = Vec::new();
        for claim in self.snapshot.claims_of(&pool.name).filter(|claim| claim.is(Status::INITIALIZED)) {
            if !self.is_leaving(claim)
                && !awaited.contains(&claim.name)
                && let Some(node) = self.snapshot.node_of(claim)
                && let Some(vacancy) = self.vacancy(pool, claim, node)
                && next_deadline.has_come(vacancy.removable_from)
            {
                due.push((node.is_ready(), vacancy.since, claim));
            }
        }
        due.sort_by_key(|(is_ready, since, _)| (*is_ready, *since));
        due.into_iter().map(|(is_ready, _, claim)| (is_ready, claim)).collect()
    }

    /// `None` unless the node is empty, and nothing forbids its removal.
    pub(super) fn vacancy(&self, pool: &Pool, claim: &Claim, node: &Node) -> Option<Vacancy> {
        let (snapshot, now) = (&self.snapshot, self.now());
        let condition = claim.since(Status::EMPTY)?;
        let is_in_use = snapshot.pods_on(&node.name).any(|pod| pod.occupies()) || snapshot.hold_on(node).is_some();
        if claim.is_pinned(node) || node.is_deleting() || is_in_use {
            return None;
        }
        let seen = snapshot.bound_pods(&node.name).and_then(|bound_pods| bound_pods.last_departure);
        let since = [claim.last_pod_event(), seen].into_iter().flatten().fold(condition, Timestamp::max);
        let timeouts = self.placement_context.node_timeouts.get(&pool.name).copied().unwrap_or_default();
        let excused = match claim.standing(Some(node), &timeouts, now) {
            Standing::Excused { until, .. } => Some(until),
            _ => None,
        };
        let protected =
            snapshot.pods_on(&node.name).filter(|pod| pod.is_protected(now)).filter_map(|pod| pod.protected_until);
        let others = protected.chain(excused).chain(self.spared.get(&claim.name).copied());
        let unwanted_from = others.fold(duration::after(since, pool.consolidate_after?), Timestamp::max);
        let stopping = self.stopping_on(claim, node).map(|(_, stuck_at)| stuck_at);
        let removable_from =
            stopping.fold(duration::after(since, BoundPods::LONGEST_GAP).max(unwanted_from), Timestamp::max);
        Some(Vacancy { since, unwanted_from, removable_from })
    }
}
