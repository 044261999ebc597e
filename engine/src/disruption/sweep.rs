//! The nodes that can go with no search: the empty ones and the unhealthy ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Alarm, Cause, Scene, Surge};
use crate::api::NodeClaimStatus as Status;
use crate::duration;
use crate::labels::Symbol;
use crate::model::{Claim, Node, Pool, Standing};

pub struct Sweep {
    /// The empty nodes, and those of static pools that have their replacement.
    pub due: Vec<(Arc<Claim>, Cause)>,
    /// By static pool.
    pub surges: BTreeMap<Symbol, Surge>,
    /// Each with what ails it.
    pub unhealthy: Vec<(Arc<Claim>, String)>,
    /// By pool, why nothing is disrupted in it.
    pub pauses: BTreeMap<Symbol, String>,
    pub alarm: Alarm,
}

impl Scene {
    pub fn sweep(&self) -> Sweep {
        let mut alarm = Alarm::new(self.now());
        let allowances = self.allowances_with(&mut alarm);
        let awaited: BTreeSet<_> = self
            .handovers(&mut alarm)
            .into_iter()
            .flat_map(|handover| handover.new)
            .map(|claim| claim.name.clone())
            .collect();
        let mut sweep =
            Sweep { due: Vec::new(), surges: BTreeMap::new(), unhealthy: Vec::new(), pauses: BTreeMap::new(), alarm };
        for (pool, mut allowance) in self.pools().zip(allowances.into_values()) {
            if let Some(replicas) = pool.replicas {
                self.roll_static(pool, replicas, allowance.clone(), &mut sweep);
            }
            if let Some(pause) = allowance.pause {
                sweep.pauses.insert(pool.name.clone(), pause);
                continue;
            }
            let mut due = Vec::new();
            for claim in self
                .snapshot
                .claims_of(&pool.name)
                .filter(|claim| claim.is(Status::INITIALIZED) && !self.is_leaving(claim))
            {
                let Some(node) = self.snapshot.node_of(claim) else { continue };
                if let Some((from, what)) = node.ailment.as_ref().filter(|_| self.terms_of(claim).repairs_nodes)
                    && sweep.alarm.has_come(*from)
                {
                    sweep.unhealthy.push((claim.clone(), what.clone()));
                } else if let Some((emptied, from)) =
                    self.removable_from(pool, claim, node).filter(|_| !awaited.contains(&claim.name))
                    && sweep.alarm.has_come(from)
                {
                    due.push((node.is_ready(), emptied, claim));
                }
            }
            if pool.replicas.is_some() {
                continue;
            }
            due.sort_by_key(|(is_ready, emptied, _)| (*is_ready, *emptied));
            due.retain(|(is_ready, ..)| allowance.take(Cause::Empty, *is_ready));
            sweep.due.extend(due.into_iter().map(|(.., claim)| (claim.clone(), Cause::Empty)));
        }
        sweep
    }

    /// When the node became empty and from when it may go, if it is empty and nothing forbids that.
    pub(super) fn removable_from(&self, pool: &Pool, claim: &Claim, node: &Node) -> Option<(Timestamp, Timestamp)> {
        let (snapshot, now) = (&self.snapshot, self.now());
        let condition = claim.since(Status::EMPTY)?;
        if claim.is_pinned(node) || node.deleting || snapshot.pods_on(&node.name).any(|pod| pod.occupies()) {
            return None;
        }
        let recorded = claim.object.status.last_pod_event_time.as_ref().map(|time| time.0);
        let seen = snapshot.tenants(&node.name).and_then(|tenants| tenants.last_departure);
        let emptied = [recorded, seen].into_iter().flatten().fold(condition, Timestamp::max);
        let patience = self.circumstances.patience.get(&pool.name).copied().unwrap_or_default();
        let excused = match claim.standing(Some(node), &patience, now) {
            Standing::Excused { until, .. } => Some(until),
            _ => None,
        };
        let protected =
            snapshot.pods_on(&node.name).filter(|pod| pod.is_protected(now)).filter_map(|pod| pod.protected_until);
        let others = protected.chain(excused).chain(self.spared.get(&claim.name).copied());
        Some((emptied, others.fold(duration::after(emptied, pool.consolidate_after?), Timestamp::max)))
    }
}
