//! Keeps a static pool at its number of nodes.

use fleetwright_engine::disruption::by_dispensability;
use fleetwright_engine::duration;
use fleetwright_engine::schedule::Demand;
use jiff::Timestamp;

use super::{Award, PoolActor};
use crate::ports::cluster::{Key, Kind};
use crate::runtime::Ctx;
use crate::settings::ReplicaSettings;

#[derive(Debug, Default)]
pub struct Scaling {
    surplus_since: Option<Timestamp>,
    not_before: Timestamp,
    /// The replicas, and the replacements that have been asked for at that size. Those stay while their old nodes do,
    /// as a disruption budget closes with each drain.
    size: (usize, usize),
}

impl PoolActor {
    pub(super) fn lack_replicas(&mut self, why: &str) {
        let what = if self.scaling.size.1 > 0 { "replacement" } else { "further replica" };
        self.with_object(|pool| {
            self.handles.events.warn(pool, "ReplicasLacking", format!("No {what} can be launched: {why}"));
        });
        self.scaling.not_before = self.handles.clock.after(self.handles.settings.get().provisioner.retry_interval);
    }

    pub(super) fn keep_replicas(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, now) = (self.handles.clone(), self.handles.clock.now());
        let pool = handles.view.read(|view| view.pools.get(&self.name)?.parsed.clone().ok());
        let Some(replicas) = pool.filter(|pool| pool.unsupported.is_none()).and_then(|pool| pool.replicas) else {
            return;
        };
        if now < self.scaling.not_before {
            return ctx.wake_in(handles.clock.until(self.scaling.not_before));
        }
        let ReplicaSettings { interval, max_at_once, surplus_lasts } =
            handles.settings.of_pool(Some(&self.name)).pool.replicas;
        let (snapshot, surge) = (
            handles.planned.snapshot(),
            handles.disruption_status.read(|status| status.surges.get(&self.name).copied()).unwrap_or_default(),
        );
        let held = if self.scaling.size.0 == replicas { self.scaling.size.1.min(surge.outdated) } else { 0 };
        self.scaling.size = (replicas, held.max(surge.wanted));
        let (wanted, most) = (replicas + surge.wanted, replicas + self.scaling.size.1);
        let present = snapshot.claims_of(&self.name).filter(|claim| !claim.is_retiring()).count();
        let since = self.scaling.surplus_since.take().filter(|_| present > most).unwrap_or(now);
        if present < wanted && !self.is_packing {
            // What keeps it from launching may pass with no word of it.
            self.scaling.not_before = handles.clock.after(interval);
            ctx.wake_in(handles.settings.get().provisioner.retry_interval);
            let demands = vec![Demand::for_empty_nodes((wanted - present).min(max_at_once) as u32)];
            self.awards.push_back(Award { demands, examples: Vec::new(), reply: None, span: self.award_span(None) });
            self.pack_next(ctx);
        } else if present > most && (now < duration::after(since, surplus_lasts) || handles.view.is_stale()) {
            // An order that retires a node is seen a moment after its replacement is no longer asked for.
            self.scaling.surplus_since = Some(since);
            ctx.wake_in(surplus_lasts);
        } else if present > most {
            let surplus =
                Vec::from_iter(by_dispensability(&snapshot, &self.name, now).into_iter().take(present - most).cloned());
            self.scaling.not_before = Timestamp::MAX;
            let delete = async move {
                let deletions = surplus.iter().map(async |claim| {
                    if handles
                        .kube
                        .delete(&Key::new(Kind::NodeClaim, &claim.name), claim.object.metadata.uid.as_deref())
                        .await
                        .is_ok()
                    {
                        handles.events.note(
                            &claim.object,
                            "DisruptionTerminating",
                            "Deleting the claim, as its pool has more nodes than replicas",
                        );
                    }
                });
                futures::future::join_all(deletions).await;
            };
            ctx.perform(delete, move |pool, (), ctx| {
                pool.scaling.not_before = pool.handles.clock.after(surplus_lasts);
                pool.keep_replicas(ctx);
            });
        }
    }
}
