//! Follows each move with new nodes until it is known whether they were of use.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_engine::disruption::{DisruptionInput, Group, Misfit};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Cause, Claim};

/// A move whose new claims have been made.
#[derive(Clone)]
pub struct Attempt {
    pub cause: Cause,
    pub old: Vec<Arc<Claim>>,
    pub new: Vec<Symbol>,
    /// Whether all its new nodes have been initialized.
    is_up: bool,
    /// Why its pods had no place, when a search last found none.
    pub misfit: Option<Misfit>,
}

pub enum Ending {
    /// An old node has made way for the new ones.
    Success,
    /// This new claim was lost before all were up.
    Lost(Symbol),
    /// This new node came up, and got no pod.
    Unused(Symbol),
    /// The old nodes went for another cause, or other pods have taken the new ones.
    Overtaken,
}

impl Attempt {
    pub fn new(cause: Cause, old: Vec<Arc<Claim>>, new: Vec<Symbol>) -> Self {
        Self { cause, old, new, is_up: false, misfit: None }
    }

    fn ending(&self, input: &DisruptionInput, is_under_way: bool) -> Option<Ending> {
        let snapshot = &input.snapshot;
        let staying = |name: &Symbol| snapshot.claims().get(name).filter(|claim| !input.is_leaving(claim));
        if !self.is_up
            && let Some(lost) = self.new.iter().find(|name| staying(name).is_none())
        {
            return Some(Ending::Lost(lost.clone()));
        }
        if is_under_way {
            return None;
        }
        if !self.is_up {
            return Some(Ending::Overtaken);
        }
        if self.old.iter().any(|claim| staying(&claim.name).is_none()) {
            return Some(Ending::Success);
        }
        let has_pods =
            |name: &Symbol| staying(name).is_some_and(|claim| input.snapshot.occupants_of(claim).next().is_some());
        Some(self.new.iter().find(|name| !has_pods(name)).cloned().map_or(Ending::Overtaken, Ending::Unused))
    }
}

/// By the id of the move.
#[derive(Default)]
pub struct Attempts(BTreeMap<String, Attempt>);

impl Attempts {
    pub fn begin(&mut self, id: String, attempt: Attempt) {
        self.0.insert(id, attempt);
    }

    pub fn note(&mut self, misfit: Misfit) {
        if let Some(attempt) = self.0.get_mut(&misfit.id) {
            attempt.misfit = Some(misfit);
        }
    }

    /// Forgets why the pods of these claims' moves had no place, as they have found one.
    pub fn note_retiring(&mut self, old: &[Arc<Claim>]) {
        for attempt in self.0.values_mut() {
            if attempt.old.iter().any(|own| old.iter().any(|claim| claim.name == own.name)) {
                attempt.misfit = None;
            }
        }
    }

    /// Takes out those that have ended.
    pub fn review(&mut self, input: &DisruptionInput, group: &Group) -> Vec<(Attempt, Ending)> {
        let awaited = BTreeMap::from_iter(group.awaited().map(|handover| (&handover.id, handover)));
        // These include the moves of an earlier leader.
        for handover in awaited.values().filter(|handover| handover.is_ready) {
            let new = handover.new.iter().map(|claim| claim.name.clone()).collect();
            let adopted = || Attempt::new(handover.cause, handover.old.clone(), new);
            self.0.entry(handover.id.clone()).or_insert_with(adopted).is_up = true;
        }
        let mut ended = Vec::new();
        for (id, attempt) in std::mem::take(&mut self.0) {
            match attempt.ending(input, awaited.contains_key(&id)) {
                Some(ending) => ended.push((attempt, ending)),
                None => self.begin(id, attempt),
            }
        }
        ended
    }
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::model::Snapshot;
    use serde_json::json;

    use super::*;
    use crate::tests::objects::claim;

    #[test]
    fn a_move_is_judged_by_which_of_its_claims_are_left() {
        let ending = |left: &[&str], is_up, is_under_way| {
            let mut snapshot = Snapshot::default();
            for name in left {
                snapshot.set_claim(&(*name).into(), Some(Arc::new(claim(name, json!({})))));
            }
            let input = DisruptionInput {
                snapshot,
                placement_context: Default::default(),
                policy: crate::settings::Settings::default().policy(),
                pool_settings: Default::default(),
                spared: Default::default(),
                impaired: Default::default(),
                ordered: Default::default(),
            };
            let attempt = Attempt::new(Cause::Drifted, vec![Arc::new(claim("old", json!({})))], vec!["new".into()]);
            Attempt { is_up, ..attempt }.ending(&input, is_under_way)
        };
        assert!(ending(&["old", "new"], false, true).is_none());
        assert!(matches!(ending(&["old"], false, true), Some(Ending::Lost(_))));
        assert!(matches!(ending(&["new"], false, false), Some(Ending::Overtaken)));
        assert!(matches!(ending(&["new"], true, false), Some(Ending::Success)));
        assert!(matches!(ending(&["old", "new"], true, false), Some(Ending::Unused(_))));
    }
}
