//! Moves that wait for new nodes.
//!
//! Only the new claims know of a move. Until those are initialized, the old nodes get only a soft taint, which each survey
//! works out anew. So a move that fails or is forgotten leaves nothing to undo: its new nodes are empty, and go as any other would.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{DisruptionInput, NextDeadline};
use crate::api::NodeClaimStatus as Status;
use crate::duration;
use crate::labels::Symbol;
use crate::model::{Cause, Claim, Replacement};

/// The claims of one move are created within this time, or never.
const CREATED_WITHIN: Duration = Duration::from_secs(30);

/// A move that is under way.
#[derive(Clone, Debug)]
pub struct Handover {
    pub id: String,
    pub cause: Cause,
    pub new: Vec<Arc<Claim>>,
    /// Those that have no order yet.
    pub old: Vec<Arc<Claim>>,
    pub is_ready: bool,
}

impl DisruptionInput {
    /// The old claims of the moves that are under way. A claim keeps its annotation long after its move has lapsed.
    pub fn being_replaced(&self) -> Vec<Symbol> {
        let handovers = self.handovers(&mut NextDeadline::new(self.now()));
        handovers.iter().flat_map(|handover| &handover.old).map(|claim| claim.name.clone()).collect()
    }

    pub(super) fn handovers(&self, next_deadline: &mut NextDeadline) -> Vec<Handover> {
        let snapshot = &self.snapshot;
        let mut moves = BTreeMap::<_, (&Replacement, Vec<Arc<Claim>>)>::new();
        for claim in snapshot.claims().values().filter(|claim| !self.is_leaving(claim)) {
            if let Some(replacement) = &claim.replacement {
                moves.entry(&replacement.id).or_insert((replacement, Vec::new())).1.push(claim.clone());
            }
        }
        let under_way = |(replacement, new): (&Replacement, Vec<Arc<Claim>>)| {
            let present = replacement.claims.iter().filter_map(|name| snapshot.claims().get(&Symbol::from(name)));
            let holds_pods = |claim: &Claim| snapshot.pods_of(claim).any(|pod| pod.occupies() || pod.will_return());
            let (leaving, old): (Vec<_>, Vec<_>) = present.cloned().partition(|claim| self.is_leaving(claim));
            if old.is_empty()
                && !leaving.iter().any(|claim| holds_pods(claim) && !self.has_stalled(claim, next_deadline))
            {
                return None;
            }
            let is_whole = new.len() == replacement.count;
            let is_ready = is_whole && new.iter().all(|claim| claim.is(Status::INITIALIZED));
            let ends = match (is_whole, is_ready) {
                (true, false) => None,
                (true, true) => {
                    let arrivals = new
                        .iter()
                        .filter_map(|claim| snapshot.bound_pods(&snapshot.node_of(claim)?.name)?.last_arrival);
                    let ready_at = new.iter().filter_map(|claim| claim.since(Status::INITIALIZED)).max()?;
                    let lapses_after = self.settings_of(new.first()?).move_lapses_after;
                    // Other pods come to these nodes too, and must not keep the move alive for good.
                    let latest =
                        duration::after(ready_at, lapses_after.saturating_mul(replacement.claims.len() as u32));
                    Some(duration::after(arrivals.fold(ready_at, Ord::max), lapses_after).min(latest))
                }
                (false, _) => {
                    let first = new.iter().filter_map(|claim| claim.created()).min();
                    first.map(|first| duration::after(first, CREATED_WITHIN))
                }
            };
            let has_lapsed = ends.is_some_and(|ends| next_deadline.has_come(ends));
            (!has_lapsed).then(|| Handover { id: replacement.id.clone(), cause: replacement.cause, new, old, is_ready })
        };
        moves.into_values().filter_map(under_way).collect()
    }
}
