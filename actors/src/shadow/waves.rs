//! Groups the other controller's new claims into scale-ups.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::duration::after;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Pod, Snapshot};
use jiff::Timestamp;

/// A scale-up is judged by then, even if some of its claims have no instance.
const LAUNCHED_WITHIN: Duration = Duration::from_secs(120);
/// The other controller's new claims count as one scale-up until it has made none for this long.
const SCALE_UP_ENDS_AFTER: Duration = Duration::from_secs(2);

/// Claims that the other controller has made in quick succession.
struct Wave {
    /// The cluster when the first of them appeared.
    snapshot: Snapshot,
    claims: Vec<Symbol>,
    began_at: Timestamp,
    ends_at: Timestamp,
}

impl Wave {
    /// Karpenter marks the nodes that it replaces before it makes the claims, which are then for pods that have a node.
    fn is_for_waiting_pods(&self, now: Timestamp) -> bool {
        let is_replacing = self.snapshot.claims().values().any(|claim| claim.order().is_some() && !claim.is_deleting());
        !is_replacing && self.snapshot.homeless(now).next().is_some()
    }
}

#[derive(Default)]
pub struct Waves {
    /// The claims at the last look. `None` until the cluster has been listed.
    known: Option<BTreeSet<Symbol>>,
    waves: Vec<Wave>,
}

impl Waves {
    pub fn notice_claims(&mut self, snapshot: &Snapshot, now: Timestamp) {
        let present = BTreeSet::from_iter(snapshot.claims().keys().cloned());
        let pool_of = |name: &Symbol| snapshot.pools.get(snapshot.claims().get(name)?.pool.as_ref()?);
        let is_static = |name: &Symbol| pool_of(name).is_some_and(|pool| pool.object.spec.replicas.is_some());
        let added = self.known.iter().flat_map(|known| present.difference(known));
        let new = Vec::from_iter(added.filter(|name| !is_static(name)).cloned());
        self.known = Some(present);
        if new.is_empty() {
            return;
        }
        let ends_at = after(now, SCALE_UP_ENDS_AFTER);
        match self.waves.last_mut().filter(|wave| now < wave.ends_at && now < after(wave.began_at, LAUNCHED_WITHIN)) {
            Some(wave) => {
                wave.claims.extend(new);
                wave.ends_at = ends_at;
                // Later claims may be for pods that have come since.
                for (id, pod) in snapshot.pending() {
                    if !wave.snapshot.pending().contains_key(id) {
                        wave.snapshot.set_pod(id, Some(Pod::clone(pod)), now);
                    }
                }
            }
            None => self.waves.push(Wave { snapshot: snapshot.clone(), claims: new, began_at: now, ends_at }),
        }
    }

    /// Takes out the waves that are over. Of each that was for waiting pods, it returns the cluster then and the claims now.
    pub fn take_scale_ups(&mut self, snapshot: &Snapshot, now: Timestamp) -> Vec<(Snapshot, Vec<Arc<Claim>>)> {
        let is_over = |wave: &mut Wave| {
            let mut claims = wave.claims.iter().filter_map(|name| snapshot.claims().get(name));
            wave.ends_at <= now
                && (claims.all(|claim| claim.provider_id().is_some()) || after(wave.ends_at, LAUNCHED_WITHIN) <= now)
        };
        let mut scale_ups = Vec::new();
        for wave in self.waves.extract_if(.., is_over) {
            let claims = Vec::from_iter(wave.claims.iter().map_while(|name| snapshot.claims().get(name).cloned()));
            // A claim that failed is made again in a later wave.
            let is_whole =
                claims.len() == wave.claims.len() && claims.iter().all(|claim| claim.provider_id().is_some());
            if is_whole && wave.is_for_waiting_pods(now) {
                scale_ups.push((wave.snapshot, claims));
            }
        }
        scale_ups
    }

    /// The times at which a wave may be over.
    pub fn deadlines(&self) -> impl Iterator<Item = Timestamp> {
        self.waves.iter().flat_map(|wave| [wave.ends_at, after(wave.ends_at, LAUNCHED_WITHIN)])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tests::objects::{at, claim, id, pod};

    #[test]
    fn claims_in_quick_succession_are_one_scale_up_and_those_from_before_the_start_are_none() {
        let (mut waves, mut snapshot) = (Waves::default(), Snapshot::default());
        snapshot.set_pod(&id("pod"), Some(pod("pod", json!({}))), at(0));
        for (name, second) in [("old", 0), ("a", 1), ("b", 2)] {
            let launched = claim(name, json!({"status": {"providerID": format!("aws:///zone/i-{name}")}}));
            snapshot.set_claim(&name.into(), Some(Arc::new(launched)));
            waves.notice_claims(&snapshot, at(second));
        }
        assert!(waves.take_scale_ups(&snapshot, at(3)).is_empty());
        let sizes = Vec::from_iter(waves.take_scale_ups(&snapshot, at(4)).iter().map(|(_, claims)| claims.len()));
        assert_eq!(sizes, [2]);
    }
}
