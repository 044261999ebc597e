//! The claims that the pools have decided on and that the index has yet to see.

use std::sync::{Arc, Mutex};

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Headroom, Snapshot};
use fleetwright_engine::resources::Resources;
use imbl::OrdMap;
use tokio::sync::OwnedMutexGuard;

use crate::runtime::lock;

type PlannedClaims = Arc<Mutex<OrdMap<Symbol, Arc<Claim>>>>;

/// There is one for each leadership.
#[derive(Default)]
pub struct Ledger {
    planned: PlannedClaims,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Ledger {
    pub fn view(&self) -> LedgerView {
        LedgerView(self.planned.clone())
    }

    pub fn of_pool(&self, pool: &Symbol) -> PoolLedger {
        PoolLedger { pool: pool.clone(), planned: self.planned.clone(), turn: self.turn.clone() }
    }

    /// The index has seen the claim, and speaks for it from now on.
    pub fn settle(&self, claim: &Symbol) {
        lock(&self.planned).remove(claim);
    }
}

#[derive(Clone)]
pub struct LedgerView(PlannedClaims);

impl LedgerView {
    /// The snapshot as it will be once the claims that are planned now exist, for deciding what more to buy. Adding
    /// them takes time for each, so that is left to whoever calls the result.
    pub fn added_to(&self, mut snapshot: Snapshot) -> impl FnOnce() -> Snapshot + Send + use<> {
        let planned = lock(&self.0).clone();
        move || {
            for (name, claim) in planned {
                if !snapshot.claims().contains_key(&name) {
                    snapshot.set_claim(&name, Some(claim));
                }
            }
            snapshot
        }
    }
}

/// Writes the entries of one pool.
#[derive(Clone)]
pub struct PoolLedger {
    pool: Symbol,
    planned: PlannedClaims,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl PoolLedger {
    fn is_own(&self, claim: &Claim) -> bool {
        claim.pool.as_ref() == Some(&self.pool)
    }

    /// The claim of this name, if any pool has planned one.
    pub fn get(&self, name: &Symbol) -> Option<Arc<Claim>> {
        lock(&self.planned).get(name).cloned()
    }

    /// In the order of their names.
    pub fn claims(&self) -> Vec<Arc<Claim>> {
        lock(&self.planned).values().filter(|claim| self.is_own(claim)).cloned().collect()
    }

    /// Waits for the pool's turn, and then has `count` work out what the limits leave. No other claim is planned
    /// until the allowance is dropped, so the count misses none however long it takes.
    pub async fn allowance(&self, count: impl AsyncFnOnce() -> Headroom) -> Allowance {
        let turn = self.turn.clone().lock_owned().await;
        Allowance { ledger: self.clone(), headroom: count().await, _turn: turn }
    }

    pub fn drop_plan(&self, name: &Symbol) {
        let mut planned = lock(&self.planned);
        if planned.get(name).is_some_and(|claim| self.is_own(claim)) {
            planned.remove(name);
        }
    }

    pub fn clear(&self) {
        self.claims().iter().for_each(|claim| self.drop_plan(&claim.name));
    }
}

/// What one pool may still plan. Claims enter the ledger only through this.
pub struct Allowance {
    ledger: PoolLedger,
    headroom: Headroom,
    _turn: OwnedMutexGuard<()>,
}

impl Allowance {
    pub fn headroom(&self) -> Headroom {
        self.headroom
    }

    /// Plans the claim that `make` gives, if the limits allow a node of this size. Returns its name.
    pub fn book(&mut self, charge: &Resources, make: impl FnOnce() -> Option<Claim>) -> Option<Symbol> {
        if !self.headroom.allows(charge) {
            return None;
        }
        let claim = Claim { pool: Some(self.ledger.pool.clone()), ..make()? };
        let name = claim.name.clone();
        lock(&self.ledger.planned).entry(name.clone()).or_insert_with(|| Arc::new(claim));
        self.headroom.take(charge);
        Some(name)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::tests::objects::claim;

    fn book(allowance: &mut Allowance, name: &str) -> bool {
        allowance.book(&Resources::default(), || Some(claim(name, serde_json::json!({})))).is_some()
    }

    fn counted(ledger: &Ledger) -> Vec<Symbol> {
        ledger.view().added_to(Snapshot::default())().claims().keys().cloned().collect()
    }

    #[test]
    fn a_pool_changes_only_its_own_plans_and_a_plan_counts_until_it_is_settled() {
        let ledger = Ledger::default();
        let (one, other) = (ledger.of_pool(&"one".into()), ledger.of_pool(&"other".into()));
        for (pool, name) in [(&one, "a"), (&other, "b")] {
            assert!(book(&mut pool.allowance(async || Headroom::UNLIMITED).now_or_never().unwrap(), name));
        }
        other.drop_plan(&"a".into());
        other.clear();
        assert_eq!(counted(&ledger), ["a".into()]);
        ledger.settle(&"a".into());
        assert_eq!(counted(&ledger), []);
    }

    #[test]
    fn two_pools_that_count_at_once_do_not_both_get_the_last_node() {
        let ledger = Ledger::default();
        let buy = async |name: &str| {
            let slow_count = async || {
                let nodes = 1 - counted(&ledger).len() as i64;
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                Headroom { nodes, ..Headroom::UNLIMITED }
            };
            let mut allowance = ledger.of_pool(&name.into()).allowance(slow_count).await;
            [book(&mut allowance, name), book(&mut allowance, "further")]
        };
        let booked = crate::runtime::in_virtual_time(async { futures::join!(buy("one"), buy("other")) }).unwrap();
        assert_eq!(booked, ([true, false], [false, false]));
    }
}
