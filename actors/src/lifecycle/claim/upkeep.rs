//! Keeps what a claim says of its own future up to date: its hashes, its drift and when its pods last changed.

use std::time::Duration;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus as Status};
use fleetwright_engine::disruption::drift::{self, Resolved};
use fleetwright_engine::model::{Pool, PoolEntry, hashes};
use fleetwright_engine::{duration, names};
use jiff::Timestamp;
use serde_json::Value;

use super::act::{StepResult, Task, unless_woken};
use super::step::Facts;
use crate::ports::StepError;
use crate::ports::cluster::{Key, Kind};

impl Facts {
    pub(super) fn pool_entry(&self) -> Option<&PoolEntry> {
        self.snapshot.pools.get(self.claim.pool.as_ref()?)
    }

    fn pool(&self) -> Option<&Pool> {
        self.pool_entry()?.parsed.as_deref().ok()
    }

    /// The annotations that a claim from another controller, or another version of the hash, is given.
    pub(super) fn adoption(&self) -> Vec<(String, String)> {
        let of_pool = self.pool().and_then(|pool| hashes::POOL.adoption(&self.claim, &pool.hash));
        let of_class = self.class.as_ref().and_then(|class| hashes::CLASS.adoption(&self.claim, &class.hash));
        of_pool.into_iter().chain(of_class).flatten().collect()
    }

    /// Whether the claim and its Node both have `do-not-disrupt` from their pool's template.
    pub(super) fn has_do_not_disrupt_of_template(&self) -> bool {
        let template = self.pool_entry().map(|entry| &entry.object.spec.template.metadata);
        self.claim.object.annotation(names::DO_NOT_DISRUPT).is_some()
            && self.node.as_ref().is_some_and(|node| node.do_not_disrupt)
            && template.is_some_and(|own| own.annotations.contains_key(names::DO_NOT_DISRUPT))
    }

    /// When pods last left, if that is news which a restart must not lose. The pods that are there tell when they came.
    pub(super) fn pod_event_to_store(&self) -> Option<Timestamp> {
        /// Under a shorter `consolidateAfter`, that is not worth a write.
        const LEAST_WAIT: Duration = Duration::from_secs(60);
        const RESOLUTION: Duration = Duration::from_secs(10);
        self.pool()?.consolidate_after.filter(|wait| *wait > LEAST_WAIT)?;
        let latest = self.bound_pods.last_large_departure?;
        self.claim.last_pod_event().is_none_or(|stored| duration::after(stored, RESOLUTION) < latest).then_some(latest)
    }

    pub(super) fn note_drift(&self, status: &mut Status) {
        let (claim, conditions) = (&self.claim, &mut status.conditions);
        let generation = claim.object.metadata.generation;
        let resolved =
            self.class.as_ref().map(|own| Resolved { class: &own.class, hash: &own.hash, offerings: &own.offerings });
        let maintenance = claim
            .maintenance_at()
            .map(|time| ("ScheduledMaintenance", format!("EC2 has scheduled maintenance for {time}")));
        let found = maintenance.or_else(|| drift::from_pool(claim, self.pool()?));
        match found.or_else(|| drift::from_class(claim, resolved.as_ref()?)) {
            Some((reason, message)) => {
                let drifted = Finding::new(Status::DRIFTED, ConditionStatus::True, reason, message);
                conditions.set(drifted, generation, self.now);
            }
            None if self.pool().is_some() && resolved.is_some() && !drift::awaits_network(claim) => {
                conditions.remove(Status::DRIFTED);
            }
            // With the pool, the class or the network out of sight, the last finding stands.
            None => {}
        }
    }
}

impl Task {
    /// A question that fails is only asked again, as it must not hold up the claim's deadlines or its drain.
    pub(super) async fn record_network(&mut self) -> StepResult {
        self.memory.network_asked_at = Some(self.handles.clock.now());
        let Some(id) = self.instance_id() else { return Ok(()) };
        let answer = unless_woken(self.news.clone(), self.handles.instances.describe(&id)).await;
        let Some(instance) = answer.and_then(|found| found.ok()?).filter(|own| !own.subnet_id.is_empty()) else {
            return Ok(());
        };
        let network = drift::network(&instance.subnet_id, &instance.security_group_ids);
        self.annotate([(names::NETWORK.to_owned(), network)]).await
    }

    /// The leader may have made the claim from a later pool or class than this replica has seen.
    pub(super) async fn confirm_drift(&self) -> StepResult {
        if self.handles.leadership.is_leading() {
            return Ok(());
        }
        let pool = self.facts.pool_entry().map(|entry| (Kind::NodePool, &entry.object.metadata));
        let class = self.facts.class.as_ref().map(|class_offerings| (Kind::NodeClass, &class_offerings.class.metadata));
        for (kind, seen) in pool.into_iter().chain(class) {
            let key = Key::new(kind, seen.name.as_deref().unwrap_or_default());
            if self.handles.kube.get::<Value>(&key).await?["metadata"]["generation"].as_i64() != seen.generation {
                return Err(StepError::NotYet(format!("the watch has yet to show the last edit to {key}")));
            }
        }
        Ok(())
    }
}
