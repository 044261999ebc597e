//! Works out which NodeOverlays are in force, and says so on each.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use fleetwright_engine::api::{Finding, NodeOverlay, NodeOverlayStatus as Status};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::offerings::overlays::Overlays;

use crate::clients::compute::Computations;
use crate::clients::kube::Kube;
use crate::ports::Clock;
use crate::ports::cluster::{ClusterResult, Part};
use crate::protocol::changes::{Change, Changes};
use crate::protocol::cluster_view::ClusterView;
use crate::protocol::leadership::Leadership;
use crate::runtime::{Backoff, Behavior, Ctx, Publisher, Subscriber};
use crate::settings::Retry;
use crate::settings::{LiveSettings, LogLevel};

/// After an overlay's status could not be written.
const RETRY: Retry = Retry::USUAL;

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: LiveSettings,
    pub view: ClusterView,
    pub compute: Computations,
    pub market: Subscriber<Option<Arc<Market>>>,
    pub leadership: Leadership,
    pub changes: Changes,
    pub overlays: Publisher<Option<Arc<Overlays>>>,
}

pub struct OverlayActor {
    handles: Rc<Handles>,
    is_busy: bool,
    /// Something has changed since the last round began.
    is_owed: bool,
    retry: Backoff,
}

impl OverlayActor {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, is_busy: false, is_owed: false, retry: Backoff::default() }
    }
}

impl Behavior for OverlayActor {
    const KIND: &'static str = "overlays";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.settings.get().overlays.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        self.is_owed = true;
        if self.is_busy || !handles.view.is_synced() {
            return;
        }
        let Some(market) = handles.market.get() else { return };
        (self.is_busy, self.is_owed) = (true, false);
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
            actor.is_busy = false;
            if is_written {
                actor.retry.reset();
            } else {
                ctx.wake_in(actor.retry.next_delay(RETRY));
            }
            if actor.is_owed {
                actor.wake(ctx);
            }
        });
    }
}

async fn report(handles: &Handles, object: &NodeOverlay, overlays: &Overlays) -> ClusterResult<()> {
    let finding = match overlays.problems.get(&object.name().into()) {
        Some((reason, message)) => Finding::fails(Status::VALIDATION_SUCCEEDED, reason, message),
        None => Finding::holds(Status::VALIDATION_SUCCEEDED),
    };
    let change = |object: &mut NodeOverlay| {
        let (conditions, generation) = (&mut object.status.conditions, object.metadata.generation);
        conditions.set(finding, generation, handles.clock.now());
        conditions.set_ready(&[Status::VALIDATION_SUCCEEDED], generation, handles.clock.now());
    };
    handles.kube.update(object, Part::Status, change).await.map(drop)
}
