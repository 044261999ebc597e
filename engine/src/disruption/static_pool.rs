//! Pools with `replicas`. A node that must go is retired once the pool has one to spare, which it launches for that.

use std::sync::Arc;

use jiff::Timestamp;

use super::candidates::disruption_cost;
use super::{Allowance, DisruptionInput, Sweep};
use crate::api::NodeClaimStatus as Status;
use crate::labels::Symbol;
use crate::model::{Cause, Claim, Pool, Snapshot};
use crate::names;

/// A static pool's nodes that must go, and so may have replacements beyond its replicas.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Surge {
    /// The claims that could go now.
    pub waiting: Vec<Symbol>,
    /// For how many of them the budgets have room.
    pub allowed: usize,
    /// How many more cannot go yet.
    pub blocked: usize,
}

impl Surge {
    /// A claim that has begun to go since the sweep no longer counts as a replica, and so needs no surge as well. It
    /// has also taken its place in the budgets.
    pub fn size(&self, snapshot: &Snapshot) -> SurgeSize {
        let stays = |name: &&Symbol| snapshot.claims().get(*name).is_some_and(|claim| !claim.is_retiring());
        let waiting = self.waiting.iter().filter(stays).count();
        let allowed = self.allowed.saturating_sub(self.waiting.len() - waiting);
        SurgeSize { wanted: waiting.min(allowed), outdated: waiting + self.blocked }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SurgeSize {
    /// Replacements for nodes that could go now.
    pub wanted: usize,
    /// All its nodes that must go sooner or later.
    pub outdated: usize,
}

impl DisruptionInput {
    pub(super) fn roll_static(&self, pool: &Pool, replicas: usize, mut allowance: Allowance, sweep: &mut Sweep) {
        let initialized = self.snapshot.claims_of(&pool.name).filter(|claim| claim.is(Status::INITIALIZED));
        let mut serving: Vec<_> = initialized.filter(|claim| !self.is_leaving(claim)).collect();
        serving.sort_by_key(|claim| claim.created());
        let (mut spare, mut waiting, mut blocked) = (serving.len().saturating_sub(replicas), Vec::new(), 0);
        for claim in serving {
            let Some(cause) = self.eventual_cause(claim, &mut sweep.next_deadline) else { continue };
            let spared_until = self.spared.get(&claim.name).copied().unwrap_or(Timestamp::MIN);
            if spared_until == Timestamp::MAX || self.candidate(claim, cause, &mut sweep.next_deadline).is_err() {
                blocked += 1;
                continue;
            }
            let is_ready = self.snapshot.has_ready_node(claim);
            if spare > 0 && sweep.next_deadline.has_come(spared_until) && allowance.take(cause, is_ready) {
                spare -= 1;
                sweep.due.push((claim.clone(), cause));
            } else {
                waiting.push(claim.name.clone());
            }
        }
        let allowed = allowance.left(Cause::Drifted).min(waiting.len() as u64) as usize;
        sweep.surges.insert(pool.name.clone(), Surge { waiting, allowed, blocked });
    }
}

/// The pool's claims that stay, in the order in which they go when there are too many.
pub fn by_dispensability<'a>(snapshot: &'a Snapshot, pool: &Symbol, now: Timestamp) -> Vec<&'a Arc<Claim>> {
    let mut claims: Vec<_> = snapshot.claims_of(pool).filter(|claim| !claim.is_retiring()).collect();
    claims.sort_by_cached_key(|claim| {
        let node = snapshot.node_of(claim);
        let pods = || node.into_iter().flat_map(|node| snapshot.pods_on(&node.name));
        let is_protected = node.is_some_and(|node| claim.is_pinned(node) || snapshot.hold_on(node).is_some())
            || pods().any(|pod| pod.is_protected(now));
        let hurt = (1000.0 * disruption_cost(pods())) as u64;
        let (is_up, is_paid_for) = (claim.is(Status::INITIALIZED), claim.pin(names::RESERVATION).is_some());
        (is_protected, claim.provider_id().is_some(), is_up, claim.drift().is_none(), hurt, is_paid_for)
    });
    claims
}
