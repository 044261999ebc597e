//! Which of a pool's empty nodes may go now.

use std::sync::Arc;

use jiff::Timestamp;

use crate::api::{DisruptionReason, NodeClaimStatus as Status};
use crate::model::{Claim, Node, Patience, Pool, Snapshot, Standing};
use crate::{budgets, duration, names};

#[derive(Debug, Default)]
pub struct Review {
    pub retire: Vec<Arc<Claim>>,
    /// When the answer may change with nothing but time passing.
    pub again_at: Option<Timestamp>,
}

/// `spared_until` covers pods that are on their way to a node. `is_ordered` covers orders that the snapshot lacks.
pub fn review(
    snapshot: &Snapshot,
    pool: &Pool,
    patience: &Patience,
    now: Timestamp,
    spared_until: impl Fn(&Claim) -> Timestamp,
    is_ordered: impl Fn(&Claim) -> bool,
) -> Review {
    let Some(wait) = pool.consolidate_after else { return Review::default() };
    let (mut nodes, mut leaving, mut out_of_service) = (0, 0, 0);
    let (mut due, mut times) = (Vec::new(), Vec::new());
    // A node whose instance is ending has been drained, so it neither serves nor can be disrupted further.
    for claim in snapshot
        .claims_of(&pool.name)
        .filter(|claim| claim.is(Status::INITIALIZED) && !claim.is(Status::INSTANCE_TERMINATING))
    {
        let node = snapshot.node_of(claim);
        let is_leaving = claim.is_retiring() || is_ordered(claim);
        nodes += 1;
        leaving += u64::from(is_leaving);
        out_of_service += u64::from(is_leaving || node.is_none_or(|node| !node.is_ready()));
        let Some((node, emptied)) =
            node.filter(|_| !is_leaving).and_then(|node| Some((node, emptied_at(snapshot, claim, node)?)))
        else {
            continue;
        };
        let excused = match claim.standing(Some(node), patience, now) {
            Standing::Excused { until, .. } => Some(until),
            _ => None,
        };
        let protected =
            snapshot.pods_on(&node.name).filter(|pod| pod.is_protected(now)).filter_map(|pod| pod.protected_until);
        match protected.chain(excused).fold(duration::after(emptied, wait).max(spared_until(claim)), Timestamp::max) {
            from if from <= now => due.push((node.is_ready(), emptied, claim)),
            from => times.push(from),
        }
    }

    due.sort_by_key(|(is_ready, emptied, _)| (*is_ready, *emptied));
    let allowed = budgets::allowed(&pool.budgets, DisruptionReason::Empty, nodes, now);
    let mut retire = Vec::new();
    for (is_ready, _, claim) in due {
        // Removing a node that is down takes nothing out of service, so others that are down do not hold it back.
        if (if is_ready { out_of_service } else { leaving }) < allowed {
            leaving += 1;
            out_of_service += u64::from(is_ready);
            retire.push(claim.clone());
        } else {
            times.extend(pool.budgets.iter().filter_map(|budget| budget.next_change(now)));
            break;
        }
    }
    Review { retire, again_at: times.into_iter().filter(|time| *time < Timestamp::MAX).min() }
}

/// When the node became empty, if it is and nothing forbids its removal.
fn emptied_at(snapshot: &Snapshot, claim: &Claim, node: &Node) -> Option<Timestamp> {
    let is_pinned = node.do_not_disrupt || claim.object.annotation(names::DO_NOT_DISRUPT) == Some("true");
    if is_pinned || node.deleting || snapshot.pods_on(&node.name).any(|pod| pod.occupies()) {
        return None;
    }
    let recorded = claim.object.status.last_pod_event_time.as_ref().map(|time| time.0);
    let seen = snapshot.tenants(&node.name).and_then(|tenants| tenants.last_departure);
    Some([recorded, seen].into_iter().flatten().fold(claim.since(Status::EMPTY)?, Timestamp::max))
}
