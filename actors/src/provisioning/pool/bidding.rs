//! Whether a pool can launch, and on what terms it bids.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::health::Suspension;
use fleetwright_engine::model::{Claim, Headroom, Pool, Snapshot};
use fleetwright_engine::offerings::learned::Learned;
use fleetwright_engine::schedule::{Bidder, BidderInputs, Demand};
use fleetwright_engine::{duration, names};

use super::PoolActor;
use crate::protocol::node_class::{Readiness, readiness};
use crate::protocol::offerings::ClassOfferings;
use crate::protocol::pool::NoBid;

/// A trial whose node has been up this long without settling anything makes way for another.
const TRIAL_ENDS_AFTER: Duration = Duration::from_mins(1);

impl PoolActor {
    pub(super) fn headroom(&self, pool: &Pool, snapshot: &Snapshot, class_offerings: &ClassOfferings) -> Headroom {
        pool.limits
            .less(&snapshot.usage(&self.name, Some(&class_offerings.offerings)))
            .each_min(&self.handles.planning.cluster_headroom(snapshot))
    }

    /// The pool and its class's offerings, if it can launch.
    pub(super) fn supply(&mut self, snapshot: &Snapshot) -> Result<(Arc<Pool>, Arc<ClassOfferings>), NoBid> {
        let name = &self.name;
        let out = |why: String| NoBid::Out(format!("pool {name} is not Ready: {why}"));
        let entry = snapshot
            .pools
            .get(name)
            .filter(|entry| !entry.object.is_deleting())
            .ok_or_else(|| out("it is being deleted".into()))?;
        let pool = entry.parsed.clone().map_err(|error| out(error.to_string()))?;
        if let Some(error) = &pool.unsupported {
            return Err(out(error.to_string()));
        }
        let class_name = &pool.class_name;
        let class =
            snapshot.classes.get(class_name).ok_or_else(|| out(format!("EC2NodeClass {class_name} does not exist")))?;
        let version =
            [&entry.object.metadata, &class.metadata].map(|meta| (meta.uid.clone(), meta.generation)).to_vec();
        if std::mem::replace(&mut self.version, version) != self.version {
            self.health = Default::default();
            self.corrections = Default::default();
        }
        let overlay_set = self.handles.overlays.get().map(|overlays| overlays.overlay_set(class_name, Some(&pool)));
        let is_current = |own: &Arc<ClassOfferings>| {
            own.class.spec == class.spec && Some(&own.offerings.overlay_set) == overlay_set.as_ref()
        };
        let class_offerings = self.handles.offerings.of_pool(class_name, Some(name)).filter(is_current);
        match (readiness(class), class_offerings) {
            (Readiness::NotReady(why), _) => Err(out(format!("EC2NodeClass {class_name} is not Ready: {why}"))),
            (Readiness::Ready, Some(class_offerings)) => Ok((pool, class_offerings)),
            _ => Err(NoBid::NotYet(format!("pool {name} waits for EC2NodeClass {class_name} to be resolved"))),
        }
    }

    pub(super) fn bidder(&mut self, demands: &[Demand]) -> Result<Bidder, NoBid> {
        let (snapshot, now) = (self.handles.planned.snapshot(), self.handles.clock.now());
        let (pool, class_offerings) = self.supply(&snapshot)?;
        if snapshot.claims_of(&self.name).any(|claim| is_unlearned(&snapshot, claim, &class_offerings)) {
            return Err(NoBid::NotYet(format!("pool {} is taking in the size of a new node", self.name)));
        }
        self.health.end_trials(|name| {
            let is_settling = |claim: &Claim| {
                claim.since(NodeClaimStatus::INITIALIZED).is_none_or(|at| now < duration::after(at, TRIAL_ENDS_AFTER))
            };
            snapshot.claims().get(name).is_some_and(|claim| !claim.is_retiring() && is_settling(claim))
        });
        self.look_for_mismatches(&snapshot, demands);
        let suspended =
            self.health.suspensions().filter(|suspension| !suspension.awaits_trial(now)).map(Suspension::exclusion);
        let inputs = BidderInputs {
            exclusions: class_offerings.exclusions.iter().cloned().chain(suspended).collect(),
            cluster_headroom: self.handles.planning.cluster_headroom(&snapshot),
            mix: Some(class_offerings.spot_mix(&snapshot, &self.name, &self.handles.spot_fallbacks.get())),
            reservations: class_offerings.reservations(&snapshot),
            flexibility: self.handles.settings.of_pool(Some(&self.name)).flexibility(),
        };
        let mut bidder = Bidder::new(&snapshot, pool, class_offerings.offerings.clone(), inputs);
        self.corrections.teach(&mut bidder, now);
        Ok(bidder)
    }
}

/// Whether the claim's node is smaller than the offerings say. Bidding on them would buy the same node again.
fn is_unlearned(snapshot: &Snapshot, claim: &Claim, class_offerings: &ClassOfferings) -> bool {
    let kind = claim.labels.get(names::INSTANCE_TYPE).and_then(|name| class_offerings.offerings.node_type(name));
    let Some((kind, node)) = kind.zip(snapshot.node_of(claim)) else { return false };
    claim.class_name() == class_offerings.class.name()
        && class_offerings.is_typical(claim)
        && claim.object.status.image_id.as_deref() == Some(kind.image_id.as_str())
        && Learned::falls_short(node, &kind.allocatable)
}
