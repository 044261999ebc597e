//! The provisioner: batches pending pods, nominates each to a claim with room, and auctions the rest.

mod auction;
pub mod pending;
mod telemetry;
mod waiting;
mod window;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::model::Snapshot;
use tracing::Span;

use self::pending::{DueBatch, PendingPods};
use crate::clients::{Computations, Offloaded};
use crate::protocol::provisioner::ProvisionerMessage;
use crate::protocol::{Change, Changes, ClusterView, PlannedView, Pools, ReplicaReadiness, SettingsView};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Rounds};

/// A watch that resumes with nothing to report wakes nobody.
const BROKEN_WATCH_POLL: Duration = Duration::from_secs(1);

pub struct Handles {
    pub settings: SettingsView,
    pub view: ClusterView,
    pub planned: PlannedView,
    pub readiness: ReplicaReadiness,
    pub pools: Pools,
    pub compute: Computations,
    pub changes: Changes,
    /// Those that its computations use.
    pub pending: Arc<pending::Handles>,
}

pub struct Provisioner {
    handles: Rc<Handles>,
    pending: Offloaded<PendingPods>,
    /// A round is a look, and the placing of any batch that it finds due.
    rounds: Rounds,
}

impl Behavior for Provisioner {
    const KIND: &'static str = "provisioner";
    const LOG_LEVEL: LogLevelIn = |settings| settings.provisioner.log_level;
    type Message = ProvisionerMessage;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, pending) = (self.handles.clone(), self.pending.clone());
        if !handles.readiness.is_ready() {
            return;
        }
        if handles.view.is_too_stale_to_buy() {
            return ctx.wake_in(BROKEN_WATCH_POLL);
        }
        if !self.rounds.begin_paced(handles.settings.get().provisioner.look_interval, ctx) {
            return;
        }
        let look = async move { update(&handles, pending, PendingPods::look).await };
        ctx.perform(look, |actor, (batch, again_at), ctx| {
            ctx.wake_at(again_at);
            if let Some(batch) = batch {
                actor.place(batch, ctx);
            } else if actor.rounds.end() {
                actor.wake(ctx);
            }
        });
    }

    fn handle(&mut self, message: ProvisionerMessage, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.pending.clone();
        let answer = self.handles.compute.run_on(&self.pending, move |pods| match message {
            ProvisionerMessage::LaunchFailed { claim, message } => pods.note_failure(&handles, claim, &message),
            ProvisionerMessage::Nominees(claims, reply) => _ = reply.send(pods.waiting.nominees_of(&claims)),
            ProvisionerMessage::Waiting(reply) if reply.is_closed() => {}
            ProvisionerMessage::Waiting(reply) => _ = reply.send(pods.waiting.groups()),
        });
        ctx.perform_in(Span::current(), answer, |_, (), _| {});
    }
}

impl Provisioner {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, pending: Offloaded::default(), rounds: Rounds::default() }
    }

    /// Ends the round once the batch has been placed. Its auction runs beside the rounds that follow.
    fn place(&self, batch: DueBatch, ctx: &mut Ctx<'_, Self>) {
        let (handles, pending, span) = (self.handles.clone(), self.pending.clone(), batch.span.clone());
        let place = async move {
            let (placed, mut unplaced, auction) = handles.compute.run(move || batch.place()).await;
            update(&handles, pending, move |pods, handles, _| {
                (pods.begin_auction(handles, placed, &mut unplaced), unplaced, auction)
            })
            .await
        };
        ctx.perform_in(span, place, |actor, (overdue, unplaced, auction), ctx| {
            let (handles, pending) = (actor.handles.clone(), actor.pending.clone());
            let span = telemetry::auction_span(unplaced.pods.len());
            let sell = async move {
                let report = auction::run(&handles, auction, overdue).await;
                update(&handles, pending, move |pods, handles, snapshot| {
                    pods.end_auction(handles, unplaced, report, !snapshot.virtual_pods.is_empty());
                })
                .await;
            };
            ctx.perform_in(span, sell, |actor, (), ctx| actor.wake(ctx));
            actor.rounds.end();
            actor.wake(ctx);
        });
    }
}

/// The snapshot is taken when the job's turn has come. An earlier one could lack a claim to which pods have just been
/// nominated, and they would then be bought another.
async fn update<T: Send + 'static>(
    handles: &Handles,
    pending: Offloaded<PendingPods>,
    job: impl FnOnce(&mut PendingPods, &pending::Handles, Snapshot) -> T + Send + 'static,
) -> T {
    let mut pods = pending.lock_owned().await;
    let (own, snapshot) = (handles.pending.clone(), handles.planned.deferred_snapshot());
    let job = move || (job(&mut pods, &own, snapshot()), std::mem::take(&mut pods.has_moved_virtual_pods));
    let (result, has_moved_virtual_pods) = handles.compute.run(job).await;
    if has_moved_virtual_pods {
        handles.changes.announce(Change::VirtualPodHosts);
    }
    result
}
