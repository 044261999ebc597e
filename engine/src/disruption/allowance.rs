//! What a pool's budgets leave.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{DisruptionInput, NextDeadline, share_of};
use crate::api::NodeClaimStatus as Status;
use crate::labels::Symbol;
use crate::model::{Cause, Claim, Pool};
use crate::{budgets, duration};

#[derive(Clone, Debug)]
pub struct Allowance {
    pool: Arc<Pool>,
    now: jiff::Timestamp,
    nodes: u64,
    /// The nodes that are being retired, and whose drains have not stalled.
    leaving: u64,
    /// The others that are not Ready.
    down: u64,
    /// Why nothing at all is disrupted now.
    pub pause: Option<String>,
}

impl Allowance {
    /// The nodes that use the budgets up: those being retired, and those that are not Ready.
    pub fn spent(&self) -> (u64, u64) {
        (self.leaving, self.down)
    }

    /// How many more nodes that serve may be retired.
    pub fn left(&self, cause: Cause) -> u64 {
        self.left_of_those_down(cause).saturating_sub(self.down)
    }

    /// Removing a node that is down takes nothing out of service, so others that are down do not hold it back.
    fn left_of_those_down(&self, cause: Cause) -> u64 {
        let allowed = budgets::allowed(&self.pool.budgets, cause.budget(), self.nodes, self.now);
        if self.pause.is_some() { 0 } else { allowed.saturating_sub(self.leaving) }
    }

    /// Counts one more node as leaving, if that is allowed.
    pub fn take(&mut self, cause: Cause, is_ready: bool) -> bool {
        let is_allowed = if is_ready { self.left(cause) } else { self.left_of_those_down(cause) } > 0;
        if is_allowed {
            self.leaving += 1;
            self.down = self.down.saturating_sub(u64::from(!is_ready));
        }
        is_allowed
    }
}

impl DisruptionInput {
    /// Whether the claim's drain is blocked, and has moved no pod for `stalledAfter`.
    pub(super) fn has_stalled(&self, claim: &Claim, next_deadline: &mut NextDeadline) -> bool {
        let last_departure =
            self.snapshot.node_of(claim).and_then(|node| self.snapshot.bound_pods(&node.name)?.last_departure);
        let since = claim.blocked_since().map(|since| last_departure.map_or(since, |last| last.max(since)));
        since.is_some_and(|since| next_deadline.has_come(duration::after(since, self.settings_of(claim).stalled_after)))
    }

    /// By pool.
    pub fn allowances(&self) -> BTreeMap<Symbol, Allowance> {
        self.allowances_with(&mut NextDeadline::new(self.now()))
    }

    pub(super) fn allowances_with(&self, next_deadline: &mut NextDeadline) -> BTreeMap<Symbol, Allowance> {
        let too_many = |pool: &Symbol, whose: &str, unhealthy: u64, nodes: u64| {
            let share = self.pool_settings.get(pool)?.max_unhealthy;
            (unhealthy > share_of(nodes, share)).then(|| {
                let percent = (share * 1e8).round() / 1e6;
                format!(
                    "Over {percent}% of the nodes of {whose} look unhealthy, so none is repaired or retired by choice"
                )
            })
        };
        let (mut all, mut in_cluster) = (BTreeMap::new(), (0, 0));
        for pool in self.snapshot.valid_pools() {
            let mut own = Allowance { pool: pool.clone(), now: self.now(), nodes: 0, leaving: 0, down: 0, pause: None };
            let mut unhealthy = 0;
            let initialized = self.snapshot.claims_of(&pool.name).filter(|claim| claim.is(Status::INITIALIZED));
            // A node whose instance is ending has been drained, so it neither serves nor can be disrupted further.
            for claim in initialized.filter(|claim| !claim.is(Status::INSTANCE_TERMINATING)) {
                let node = self.snapshot.node_of(claim);
                own.nodes += 1;
                if self.is_leaving(claim) {
                    // A drain by choice that has a deadline will force its pods out, so the next must wait for it.
                    let will_force = claim.cause().is_some() && claim.drain_deadline().is_some();
                    own.leaving += u64::from(will_force || !self.has_stalled(claim, next_deadline));
                } else {
                    own.down += u64::from(node.is_none_or(|node| !node.is_ready()));
                    let is_ailing = node.is_some_and(|node| node.ailment.is_some());
                    unhealthy += u64::from(is_ailing || self.impaired.contains(&claim.name));
                }
            }
            for time in pool.budgets.iter().filter_map(|budget| budget.next_change(self.now())) {
                next_deadline.has_come(time);
            }
            own.pause = match &pool.disruption_problem {
                Some(error) => Some(format!("No node is repaired or retired by choice, because of {error}")),
                None => too_many(&pool.name, &format!("pool {}", pool.name), unhealthy, own.nodes),
            };
            in_cluster = (in_cluster.0 + unhealthy, in_cluster.1 + own.nodes);
            all.insert(pool.name.clone(), own);
        }
        for (pool, own) in &mut all {
            own.pause = own.pause.take().or_else(|| too_many(pool, "the cluster", in_cluster.0, in_cluster.1));
        }
        all
    }
}
