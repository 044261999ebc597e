//! Keeps what a claim says of its own future up to date: its hashes and its drift.

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus as Status};
use fleetwright_engine::disruption::drift::{self, Resolved};
use fleetwright_engine::model::Pool;

use super::step::Facts;

impl Facts {
    fn pool(&self) -> Option<&Pool> {
        self.snapshot.pools.get(self.claim.pool.as_ref()?)?.parsed.as_deref().ok()
    }

    /// The annotations that a claim from another controller, or another version of the hash, is given.
    pub(super) fn adoption(&self) -> Vec<(String, String)> {
        let of_pool = self.pool().and_then(|pool| drift::POOL.adoption(&self.claim, &pool.hash));
        let of_class = self.class.as_ref().and_then(|published| drift::CLASS.adoption(&self.claim, &published.hash));
        of_pool.into_iter().chain(of_class).flatten().collect()
    }

    pub(super) fn note_prospects(&self, status: &mut Status) {
        let (claim, conditions) = (&self.claim, &mut status.conditions);
        let generation = claim.object.metadata.generation;
        let resolved =
            self.class.as_ref().map(|own| Resolved { class: &own.class, hash: &own.hash, offerings: &own.offerings });
        let found = self.pool().and_then(|pool| drift::from_pool(claim, pool));
        match found.or_else(|| drift::from_class(claim, resolved.as_ref()?)) {
            Some((reason, message)) => conditions.set(
                Finding::new(Status::DRIFTED, ConditionStatus::True, reason, message),
                generation,
                self.now,
            ),
            None if self.pool().is_some() && resolved.is_some() => conditions.remove(Status::DRIFTED),
            // With the pool or the class out of sight, the last finding stands.
            None => {}
        }
    }
}
