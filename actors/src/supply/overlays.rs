//! Works out which NodeOverlays are in force, and says so on each.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use fleetwright_engine::api::{Finding, NodeOverlay, NodeOverlayStatus as Status};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::offerings::overlays::Overlays;
use jiff::Timestamp;

use crate::clients::{Computations, Kube};
use crate::ports::Clock;
use crate::ports::cluster::{ClusterResult, Part};
use crate::protocol::{Change, Changes, ClusterView, Leadership};
use crate::runtime::{Backoff, Behavior, Ctx, LogLevelIn, Publisher, Rounds, Subscriber};
use crate::settings::Retry;

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub view: ClusterView,
    pub compute: Computations,
    pub market: Subscriber<Option<Arc<Market>>>,
    pub leadership: Leadership,
    pub changes: Changes,
    pub overlays: Publisher<Option<Arc<Overlays>>>,
}

pub struct OverlayActor {
    handles: Rc<Handles>,
    rounds: Rounds,
    retry: Backoff,
}

impl OverlayActor {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, rounds: Rounds::default(), retry: Backoff::default() }
    }
}

impl Behavior for OverlayActor {
    const KIND: &'static str = "overlays";
    const LOG_LEVEL: LogLevelIn = |settings| settings.overlays.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        let Some(market) = handles.market.get() else { return };
        if !handles.view.is_synced() || !self.rounds.begin() {
            return;
        }
        let round = async move {
            let snapshot = handles.view.snapshot();
            let objects = snapshot.overlays.clone();
            let overlays = Arc::new(handles.compute.run(move || Overlays::of(&snapshot, &market)).await);
            if handles.overlays.replace(Some(overlays.clone())) {
                handles.changes.announce(Change::OverlaysInForce);
            }
            let Some(lease_guard) = handles.leadership.lease_guard() else { return true };
            let reports = futures::future::join_all(objects.values().map(|object| report(&handles, object, &overlays)));
            lease_guard.during(reports).await.iter().flatten().all(Result::is_ok)
        };
        ctx.perform(round, |actor, is_written, ctx| {
            if is_written {
                actor.retry.reset();
            } else {
                ctx.wake_in(actor.retry.next_delay(Retry::USUAL));
            }
            if actor.rounds.end() {
                actor.wake(ctx);
            }
        });
    }
}

async fn report(handles: &Handles, object: &NodeOverlay, overlays: &Overlays) -> ClusterResult<()> {
    let change = |object: &mut NodeOverlay| set_status(object, overlays, handles.clock.now());
    handles.kube.update(object, Part::Status, change).await.map(drop)
}

fn set_status(object: &mut NodeOverlay, overlays: &Overlays, now: Timestamp) {
    let finding = match overlays.problems.get(&object.name().into()) {
        Some((reason, message)) => Finding::fails(Status::VALIDATION_SUCCEEDED, reason, message),
        None => Finding::holds(Status::VALIDATION_SUCCEEDED),
    };
    object.status.conditions.set(finding, object.metadata.generation, now);
    object.status.conditions.set_ready(&[Status::VALIDATION_SUCCEEDED], object.metadata.generation, now);
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::api::Conditions;
    use serde_json::json;

    use super::*;
    use crate::tests::objects::at;

    #[test]
    fn an_overlay_is_ready_only_while_it_is_in_force() {
        let object = json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "a"}, "spec": {"requirements": []}});
        let (mut object, mut overlays) = (serde_json::from_value::<NodeOverlay>(object).unwrap(), Overlays::default());
        overlays.problems.insert("a".into(), ("Conflict", "it conflicts with b".to_owned()));
        set_status(&mut object, &overlays, at(0));
        assert_eq!(object.status.conditions.get(Status::VALIDATION_SUCCEEDED).unwrap().reason, "Conflict");
        assert_eq!(object.status.conditions.true_since(Conditions::READY), None);
        for second in [60, 120] {
            set_status(&mut object, &Overlays::default(), at(second));
            assert_eq!(object.status.conditions.true_since(Conditions::READY), Some(at(60)));
        }
    }
}
