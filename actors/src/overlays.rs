//! Works out which NodeOverlays are in force, and says so on each.

use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::api::{Finding, NodeOverlay, NodeOverlayStatus as Status};
use fleetwright_engine::offerings::overlays::Overlays;

use crate::env::Env;
use crate::ports::cluster::{ClusterResult, Part};
use crate::runtime::{Backoff, Behavior, Ctx};
use crate::settings::LogLevel;

pub struct OverlayActor {
    env: Arc<Env>,
    is_busy: bool,
    /// Something has changed since the last round began.
    is_owed: bool,
    retry: Backoff,
}

impl OverlayActor {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, is_busy: false, is_owed: false, retry: Backoff::default() }
    }
}

impl Behavior for OverlayActor {
    const KIND: &'static str = "overlays";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().overlays.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let env = self.env.clone();
        self.is_owed = true;
        let Some(market) = env.market.get().filter(|_| env.is_synced() && !self.is_busy) else { return };
        (self.is_busy, self.is_owed) = (true, false);
        let round = async move {
            let snapshot = env.snapshot();
            let objects = snapshot.overlays.clone();
            let overlays = Arc::new(env.compute(move || Overlays::of(&snapshot, &market)).await);
            if env.overlays.replace(Some(overlays.clone())) {
                env.actors.offerings.all().iter().for_each(|offerings| offerings.wake());
            }
            let Some(lease_guard) = env.leadership() else { return true };
            let reports = futures::future::join_all(objects.values().map(|object| report(&env, object, &overlays)));
            lease_guard.during(reports).await.iter().flatten().all(Result::is_ok)
        };
        ctx.perform(round, |actor, is_written, ctx| {
            actor.is_busy = false;
            if is_written {
                actor.retry.reset();
            } else {
                ctx.wake_in(actor.retry.next_delay(actor.env.settings().overlays.retry));
            }
            if actor.is_owed {
                actor.wake(ctx);
            }
        });
    }
}

async fn report(env: &Env, object: &NodeOverlay, overlays: &Overlays) -> ClusterResult<()> {
    let finding = match overlays.problems.get(&object.name().into()) {
        Some((reason, message)) => Finding::fails(Status::VALIDATION_SUCCEEDED, reason, message),
        None => Finding::holds(Status::VALIDATION_SUCCEEDED),
    };
    let change = |object: &mut NodeOverlay| {
        let (conditions, generation) = (&mut object.status.conditions, object.metadata.generation);
        conditions.set(finding, generation, env.now());
        conditions.set_ready(&[Status::VALIDATION_SUCCEEDED], generation, env.now());
    };
    env.kube.update(object, Part::Status, change).await.map(drop)
}
