//! Keeps a static pool at its number of nodes.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::disruption::{SurgeSize, by_dispensability};
use fleetwright_engine::duration;
use fleetwright_engine::model::{Claim, Snapshot};
use fleetwright_engine::schedule::{Demand, RefusalReason};
use jiff::Timestamp;

use super::{Award, Handles, PoolActor};
use crate::ports::cluster::{Key, Kind};
use crate::runtime::{Ctx, Rounds};

/// The least time between two launches of a static pool.
const LAUNCH_INTERVAL: Duration = Duration::from_secs(1);
/// How long a static pool must have too many nodes before one is deleted.
const SURPLUS_LASTS: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Scaling {
    surplus_since: Option<Timestamp>,
    not_before: Timestamp,
    counts: Rounds,
    /// The pool's `replicas` at the last look.
    replicas: usize,
    /// The replacements that have been asked for at that size. They stay while their old nodes do, as a disruption
    /// budget closes with each drain.
    replacements: usize,
}

#[derive(Debug, PartialEq)]
enum Adjustment {
    None,
    Launch(usize),
    /// It has too many, which may pass.
    Wait,
    Delete(usize),
}

impl Scaling {
    fn adjust(&mut self, replicas: usize, present: usize, surge: SurgeSize, now: Timestamp) -> Adjustment {
        let held = if self.replicas == replicas { self.replacements.min(surge.outdated) } else { 0 };
        (self.replicas, self.replacements) = (replicas, held.max(surge.wanted));
        let (wanted, most) = (replicas + surge.wanted, replicas + self.replacements);
        if present <= most {
            self.surplus_since = None;
            return if present < wanted { Adjustment::Launch(wanted - present) } else { Adjustment::None };
        }
        // An order that retires a node is seen a moment after its replacement is no longer asked for.
        match duration::after(*self.surplus_since.get_or_insert(now), SURPLUS_LASTS) {
            due if now < due => Adjustment::Wait,
            _ => Adjustment::Delete(present - most),
        }
    }
}

impl PoolActor {
    pub(super) fn lack_replicas(&mut self, why: &RefusalReason) {
        let what = if self.scaling.replacements > 0 { "replacement" } else { "further replica" };
        let message = format!("No {what} can be launched: {why}");
        self.with_object(|pool| self.handles.events.warn(pool, "ReplicasLacking", message));
        self.scaling.not_before = self.handles.clock.after(self.handles.settings.get().provisioner.retry_interval);
    }

    pub(super) fn keep_replicas(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, now) = (self.handles.clone(), self.handles.clock.now());
        let pool = handles.view.read(|view| view.pools.get(&self.name)?.parsed.clone().ok());
        let Some(replicas) = pool.filter(|pool| pool.unsupported.is_none()).and_then(|pool| pool.replicas) else {
            return;
        };
        if now < self.scaling.not_before {
            return ctx.wake_at(self.scaling.not_before);
        }
        if !self.scaling.counts.begin() {
            return;
        }
        let (snapshot, status) = (handles.planned.deferred_snapshot(), handles.disruption_status.clone());
        let (name, was_packing) = (self.name.clone(), self.is_packing);
        let count = move || {
            let snapshot = snapshot();
            let surge = status.read(|status| status.surges.get(&name).cloned());
            let present = snapshot.claims_of(&name).filter(|claim| !claim.is_retiring()).count();
            (present, surge.map(|surge| surge.size(&snapshot)).unwrap_or_default(), snapshot)
        };
        ctx.perform(handles.compute.run(count), move |pool, (present, surge, snapshot), ctx| {
            match pool.scaling.adjust(replicas, present, surge, now) {
                // The count lacks what was being packed. The end of the packing wakes the pool.
                Adjustment::Launch(_) if was_packing => {}
                adjustment => pool.carry_out(adjustment, snapshot, ctx),
            }
            if pool.scaling.counts.end() {
                pool.keep_replicas(ctx);
            }
        });
    }

    fn carry_out(&mut self, adjustment: Adjustment, snapshot: Snapshot, ctx: &mut Ctx<'_, Self>) {
        let (handles, name, now) = (self.handles.clone(), self.name.clone(), self.handles.clock.now());
        match adjustment {
            Adjustment::Launch(count) => {
                self.scaling.not_before = handles.clock.after(LAUNCH_INTERVAL);
                // What keeps it from launching may pass with no word of it.
                ctx.wake_in(handles.settings.get().provisioner.retry_interval);
                let demands =
                    vec![Demand::for_empty_nodes(count.min(self.settings().pool.replicas.max_at_once) as u32)];
                let span = self.award_span(None);
                self.awards.push_back(Award { demands, examples: Vec::new(), reply: None, span });
                self.pack_next(ctx);
            }
            Adjustment::Delete(count) if !handles.view.is_stale() => {
                let choose =
                    move || by_dispensability(&snapshot, &name, now).into_iter().take(count).cloned().collect();
                (self.scaling.not_before, self.scaling.surplus_since) = (Timestamp::MAX, None);
                let deletion = async move { delete(&handles, handles.compute.run(choose).await).await };
                ctx.perform(deletion, |pool, (), ctx| {
                    pool.scaling.not_before = pool.handles.clock.after(SURPLUS_LASTS);
                    pool.keep_replicas(ctx);
                });
            }
            Adjustment::Wait | Adjustment::Delete(_) => ctx.wake_in(SURPLUS_LASTS),
            Adjustment::None => {}
        }
    }
}

async fn delete(handles: &Handles, surplus: Vec<Arc<Claim>>) {
    let deletions = surplus.iter().map(async |claim| {
        let key = Key::new(Kind::NodeClaim, &claim.name);
        if handles.kube.delete(&key, claim.object.metadata.uid.as_deref()).await.is_ok() {
            let message = "Deleting the claim, as its pool has more nodes than replicas";
            handles.events.note(&claim.object, "DisruptionTerminating", message);
        }
    });
    futures::future::join_all(deletions).await;
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::disruption::Surge;
    use fleetwright_engine::model::Snapshot;
    use serde_json::json;

    use super::*;
    use crate::tests::objects::{at, claim};

    #[test]
    fn a_replacement_stays_while_its_old_node_does_and_a_surplus_goes_only_once_it_has_lasted() {
        let mut scaling = Scaling::default();
        let mut adjust =
            |present, wanted, outdated, second| scaling.adjust(2, present, SurgeSize { wanted, outdated }, at(second));
        assert_eq!(adjust(2, 1, 1, 0), Adjustment::Launch(1));
        assert_eq!(adjust(3, 0, 1, 10), Adjustment::None);
        assert_eq!([20, 21].map(|second| adjust(3, 0, 0, second)), [Adjustment::Wait, Adjustment::Wait]);
        assert_eq!(adjust(3, 0, 0, 22), Adjustment::Delete(1));
    }

    #[test]
    fn a_node_that_is_forced_out_while_its_replacement_boots_gets_no_second_one() {
        let (mut snapshot, surge) =
            (Snapshot::default(), Surge { waiting: vec!["old".into(), "next".into()], allowed: 1, blocked: 0 });
        let mut scaling = Scaling::default();
        for name in ["old", "next"] {
            snapshot.set_claim(&name.into(), Some(Arc::new(claim(name, json!({})))));
        }
        assert_eq!(scaling.adjust(2, 2, surge.size(&snapshot), at(0)), Adjustment::Launch(1));
        // The next sweep has yet to come, so the surge is the same.
        let going = claim("old", json!({"metadata": {"deletionTimestamp": at(10)}}));
        snapshot.set_claim(&"old".into(), Some(Arc::new(going)));
        assert_eq!(scaling.adjust(2, 2, surge.size(&snapshot), at(10)), Adjustment::None);
    }
}
