//! The claims that the pools have decided on and that the index has yet to see.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Snapshot};

#[derive(Clone, Default)]
struct PlannedClaims(Arc<Mutex<BTreeMap<Symbol, Arc<Claim>>>>);

impl PlannedClaims {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Symbol, Arc<Claim>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// There is one for each leadership.
#[derive(Default)]
pub struct Ledger(PlannedClaims);

impl Ledger {
    pub fn view(&self) -> LedgerView {
        LedgerView(self.0.clone())
    }

    pub fn of_pool(&self, pool: &Symbol) -> PoolLedger {
        PoolLedger { pool: pool.clone(), planned: self.0.clone() }
    }

    /// The index has seen the claim, and speaks for it from now on.
    pub fn settle(&self, claim: &Symbol) {
        self.0.lock().remove(claim);
    }
}

#[derive(Clone)]
pub struct LedgerView(PlannedClaims);

impl LedgerView {
    /// The snapshot as it will be once the planned claims exist, for deciding what more to buy.
    pub fn added_to(&self, mut snapshot: Snapshot) -> Snapshot {
        for (name, claim) in self.0.lock().iter() {
            if !snapshot.claims().contains_key(name) {
                snapshot.set_claim(name, Some(claim.clone()));
            }
        }
        snapshot
    }
}

/// Writes the entries of one pool.
pub struct PoolLedger {
    pool: Symbol,
    planned: PlannedClaims,
}

impl PoolLedger {
    fn is_own(&self, claim: &Claim) -> bool {
        claim.pool.as_ref() == Some(&self.pool)
    }

    /// Whether any pool has planned a claim of this name.
    pub fn contains(&self, name: &Symbol) -> bool {
        self.planned.lock().contains_key(name)
    }

    /// In the order of their names.
    pub fn claims(&self) -> Vec<Arc<Claim>> {
        self.planned.lock().values().filter(|claim| self.is_own(claim)).cloned().collect()
    }

    pub fn plan(&self, claim: Claim) {
        let claim = Claim { pool: Some(self.pool.clone()), ..claim };
        self.planned.lock().entry(claim.name.clone()).or_insert_with(|| Arc::new(claim));
    }

    pub fn drop_plan(&self, name: &Symbol) {
        let mut planned = self.planned.lock();
        if planned.get(name).is_some_and(|claim| self.is_own(claim)) {
            planned.remove(name);
        }
    }

    pub fn clear(&self) {
        self.planned.lock().retain(|_, claim| !self.is_own(claim));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::objects::claim;

    #[test]
    fn a_pool_changes_only_its_own_plans_and_a_plan_counts_until_it_is_settled() {
        let ledger = Ledger::default();
        let (one, other) = (ledger.of_pool(&"one".into()), ledger.of_pool(&"other".into()));
        let counted = || Vec::from_iter(ledger.view().added_to(Snapshot::default()).claims().keys().cloned());
        one.plan(claim("a", serde_json::json!({})));
        other.plan(claim("b", serde_json::json!({})));
        other.drop_plan(&"a".into());
        other.clear();
        assert_eq!(counted(), ["a".into()]);
        ledger.settle(&"a".into());
        assert_eq!(counted(), []);
    }
}
