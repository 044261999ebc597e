//! The provisioner: batches pending pods, keeps their promises of a node, and auctions those that have none.

mod auction;
mod telemetry;
mod waiting;
mod window;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::Conditions;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{NamespacedName, Pod, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::offerings::Offerings;
use fleetwright_engine::schedule::{Auction, Batch, Placed, PlacementContext};
use jiff::Timestamp;
use tracing::Span;
use tracing::field::Empty;

use self::auction::Report;
use self::waiting::{Entry, Status, Waiting};
use self::window::Window;
use crate::clients::compute::Computations;
use crate::clients::events::Events;
use crate::ports::{Clock, Tracer};
use crate::protocol::changes::{Change, Changes};
use crate::protocol::cluster_view::ClusterView;
use crate::protocol::leadership::PlannedView;
use crate::protocol::offerings::{OfferingsView, Revision};
use crate::protocol::planning::Planning;
use crate::protocol::pool::Pools;
use crate::protocol::provisioner::{AuctionNote, BidOutcome, Placements, ProvisionerMessage, VirtualPlacement};
use crate::protocol::readiness::ReplicaReadiness;
use crate::runtime::{Behavior, Ctx, Publisher, Throttle};
use crate::settings::{LiveSettings, LogLevel, Settings};
use crate::telemetry::trace;

/// A watch that resumes with nothing to report wakes nobody.
const BROKEN_WATCH_POLL: Duration = Duration::from_secs(1);
/// Auctions for which pods wait on a late pool that would win them by weight.
const LATE_ROUNDS: usize = 3;
/// How often pods that no pool can serve are tried again, if nothing has changed.
const DOUBT_INTERVAL: Duration = Duration::from_mins(5);
/// How many pods are told of their refusal at each look.
const REFUSALS_PER_LOOK: usize = 20;

/// Whose batch it is.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    RealPods,
    VirtualPods,
}

impl Turn {
    fn is_for(self, pod: &Pod) -> bool {
        pod.is_virtual() == (self == Self::VirtualPods)
    }
}

/// All that a lasting refusal rests on.
#[derive(Clone, Default, PartialEq)]
struct Supply {
    /// Each pool's generation, settings and readiness.
    pools: Vec<(Symbol, Option<i64>, Option<String>, bool)>,
    offerings: Revision<Offerings>,
    context: u64,
    settings: Arc<Settings>,
}

impl Supply {
    fn of(handles: &Handles, snapshot: &Snapshot) -> Self {
        let pools = snapshot.pools.iter().map(|(name, entry)| {
            let (pool, settings) = (&entry.object, entry.object.annotation(names::POOL_CONFIG).map(str::to_owned));
            (name.clone(), pool.metadata.generation, settings, pool.status.conditions.is_true(Conditions::READY))
        });
        Self {
            pools: pools.collect(),
            offerings: handles.offerings.build_revision(),
            context: snapshot.revision(),
            settings: handles.settings.get(),
        }
    }
}

pub struct Handles {
    pub clock: Clock,
    pub settings: LiveSettings,
    pub view: ClusterView,
    pub planned: PlannedView,
    pub readiness: ReplicaReadiness,
    pub planning: Planning,
    pub offerings: OfferingsView,
    pub pools: Pools,
    pub compute: Computations,
    pub events: Events,
    pub tracer: Arc<dyn Tracer>,
    pub changes: Changes,
    pub placements: Publisher<Placements>,
    pub auctions: Publisher<VecDeque<AuctionNote>>,
}

pub struct Provisioner {
    handles: Rc<Handles>,
    waiting: Waiting,
    /// Pods in an auction that is still running. Other batches go ahead without them.
    at_auction: BTreeSet<NamespacedName>,
    is_placing: bool,
    /// Real pods must not be placed by pods that do not exist, so virtual pods get a batch of their own after each.
    is_turn_of_virtual_pods: bool,
    /// For pods that have not been refused.
    window: Window,
    looks: Throttle,
    /// When the blocked pods are next tried, and when they last were.
    next_retry: Timestamp,
    last_retry: Timestamp,
    next_doubt: Timestamp,
    supply: Supply,
    /// By pool, the auctions in a row that it has been late for.
    lateness: BTreeMap<Symbol, usize>,
    /// The traces of the failures whose pods come back in the next batch.
    launch_failures: Vec<String>,
}

impl Behavior for Provisioner {
    const KIND: &'static str = "provisioner";
    type Message = ProvisionerMessage;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.settings.get().provisioner.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, now) = (self.handles.clone(), self.handles.clock.now());
        if !handles.readiness.is_ready() || self.is_placing {
            return;
        }
        if let Some(wait) = self.looks.wait(&handles.clock, handles.settings.get().provisioner.look_interval) {
            return ctx.wake_in(wait);
        }
        if handles.view.is_too_stale_to_buy() {
            return ctx.wake_in(BROKEN_WATCH_POLL);
        }
        let snapshot = handles.planned.snapshot();
        self.look(&snapshot, now);
        if let Some(time) = snapshot.next_displacement(now) {
            ctx.wake_in(handles.clock.until(time));
        }
        for (pod, reason) in self.waiting.take_untold(REFUSALS_PER_LOOK) {
            handles.events.warn(&*pod, "FailedScheduling", format!("No node can be launched for the pod: {reason}"));
            ctx.wake_in(handles.settings.get().provisioner.look_interval);
        }
        if self.waiting.active.is_empty() {
            self.window = Window::default();
        }
        let (batch, retry) = (self.window.closes_at(), (self.waiting.blocked() > 0).then_some(self.next_retry));
        match [batch, retry].into_iter().flatten().fold(self.next_doubt, Timestamp::min) {
            due if due <= now => self.start_batch(snapshot, batch.is_some_and(|due| due <= now), ctx),
            _ if self.is_turn_of_virtual_pods => self.start_batch_of_virtual_pods(snapshot, ctx),
            due => ctx.wake_in(handles.clock.until(due)),
        }
    }

    fn handle(&mut self, message: ProvisionerMessage, _: &mut Ctx<'_, Self>) {
        match message {
            ProvisionerMessage::LaunchFailed { claim, message } => {
                let promise = Status::Promised(claim);
                let promised =
                    self.waiting.active.values().filter(|entry| entry.status == promise && !entry.pod.is_virtual());
                if promised.inspect(|entry| self.handles.events.warn(&*entry.pod, "FailedLaunch", &message)).count() > 0
                {
                    self.launch_failures.extend(self.handles.tracer.traceparent(&Span::current()));
                }
            }
            ProvisionerMessage::Promised(claims, reply) => {
                let promised = self.waiting.active.values().filter_map(|entry| match &entry.status {
                    Status::Promised(claim) if claims.contains(claim) => Some((claim.clone(), entry.pod.clone())),
                    _ => None,
                });
                _ = reply.send(promised.collect());
            }
            ProvisionerMessage::Waiting(reply) => _ = reply.send(self.waiting.groups()),
        }
    }
}

impl Provisioner {
    pub fn new(handles: Rc<Handles>) -> Self {
        let (waiting, at_auction, is_placing, window, supply, lateness) = Default::default();
        let [next_retry, last_retry, next_doubt] = [Timestamp::MIN; 3];
        Self {
            handles,
            waiting,
            at_auction,
            is_placing,
            is_turn_of_virtual_pods: false,
            window,
            looks: Throttle::default(),
            next_retry,
            last_retry,
            next_doubt,
            supply,
            lateness,
            launch_failures: Vec::new(),
        }
    }

    /// Brings the list of pods up to date, and opens the window for whatever calls for a batch.
    fn look(&mut self, snapshot: &Snapshot, now: Timestamp) {
        let (handles, supply) = (self.handles.clone(), Supply::of(&self.handles, snapshot));
        if supply.settings != self.supply.settings && !self.waiting.active.is_empty() {
            // The window was opened on the old ones.
            self.window.by(handles.clock.after(supply.settings.provisioner.batch_idle));
        }
        if supply != self.supply || now >= self.next_doubt {
            (self.supply, self.next_doubt) = (supply, handles.clock.after(DOUBT_INTERVAL));
            self.lateness.retain(|pool, _| snapshot.pools.contains_key(pool));
            handles.placements.update(|Placements { nominated_at, .. }| {
                *nominated_at = nominated_at
                    .clone()
                    .into_iter()
                    .filter(|(claim, _)| snapshot.claims().contains_key(claim))
                    .collect();
            });
            self.doubt_refusals();
        }
        for id in handles.placements.read(|own| own.virtual_pods.clone()).keys() {
            if !snapshot.virtual_pods.contains_key(id) {
                self.place_virtual_pod(id, None);
            }
        }
        if self.waiting.update(snapshot, now) {
            self.window.arrival(now, &handles.settings.get().provisioner);
        }
        for entry in self.waiting.active.values_mut() {
            if let Status::Promised(claim) = &entry.status
                && snapshot.claims().get(claim).is_none_or(|claim| claim.is_retiring())
            {
                // These pods have waited out one window already.
                self.window.by(now);
                entry.status = Status::New;
            }
        }
    }

    fn doubt_refusals(&mut self) {
        self.waiting.doubt_refusals();
        let settings = &self.handles.settings.get().provisioner;
        let soon = match self.waiting.blocked() <= settings.max_blocked_in_batch {
            true => self.handles.clock.after(settings.batch_idle),
            false => fleetwright_engine::duration::after(self.last_retry, settings.retry_interval),
        };
        self.next_retry = self.next_retry.min(soon);
    }

    /// Many blocked pods are tried in a batch of their own, so that they hold up no new pod.
    fn start_batch(&mut self, snapshot: Snapshot, is_window_closed: bool, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        let retry_at = handles.clock.after(handles.settings.get().provisioner.retry_interval);
        if is_window_closed {
            self.window = Window::default();
        }
        // A promise can fail in ways that wake nobody, as when a grace ends.
        self.window.by(retry_at);
        if is_window_closed && self.waiting.blocked() > handles.settings.get().provisioner.max_blocked_in_batch {
            // What a limit has freed must not go to a lesser pod only because that is new.
            let least = self.waiting.active.values().map(|entry| entry.pod.class.priority).min();
            // Nor must a partner get a node without room for the pods that have waited for it.
            let has_partner = self.waiting.has_new_partner(&snapshot);
            self.waiting
                .recall(|pod| Some(pod.class.priority) > least || (has_partner && pod.class.host_affinity().is_some()));
        } else {
            self.waiting.recall(|_| true);
            (self.last_retry, self.next_retry) = (handles.clock.now(), retry_at);
        }
        let pods = self.free_pods(|entry| !entry.pod.is_virtual() && (is_window_closed || entry.status != Status::New));
        self.place(snapshot, pods, Turn::RealPods, ctx);
    }

    /// The real pods that have a place take part, so that their room is not counted twice.
    fn start_batch_of_virtual_pods(&mut self, snapshot: Snapshot, ctx: &mut Ctx<'_, Self>) {
        self.is_turn_of_virtual_pods = false;
        let pods = self.free_pods(|entry| entry.pod.is_virtual() || entry.status != Status::New);
        self.place(snapshot, pods, Turn::VirtualPods, ctx);
    }

    /// Those of the active pods that are in no auction.
    fn free_pods(&self, takes_part: impl Fn(&Entry) -> bool) -> Vec<Arc<Pod>> {
        let free = self.waiting.active.values().filter(|entry| !self.at_auction.contains(&entry.pod.id));
        free.filter(|entry| takes_part(entry)).map(|entry| entry.pod.clone()).collect()
    }

    fn place(&mut self, snapshot: Snapshot, pods: Vec<Arc<Pod>>, turn: Turn, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        let mut context =
            PlacementContext { awaits_stopping_pods: true, ..handles.planning.placement_context(&snapshot) };
        context.promises.extend(pods.iter().filter_map(|pod| match &self.waiting.active.get(&pod.id)?.status {
            Status::Promised(claim) => Some((pod.id.clone(), claim.clone())),
            _ => None,
        }));

        let (span, began) = (self.batch_span(&snapshot, &pods, turn), handles.clock.now());
        let ids = Vec::from_iter(pods.iter().filter(|pod| turn.is_for(pod)).map(|pod| pod.id.clone()));
        let policy = handles.planning.policy(&snapshot);
        let place = move || {
            let mut batch = Batch::new(&snapshot, &pods, &context);
            batch.classes.retain(|class| class.pods.front().is_some_and(|pod| turn.is_for(pod)));
            let auction = Auction::new(batch, &snapshot, policy);
            (auction.placed(), auction)
        };
        self.is_placing = true;
        ctx.perform_in(span, handles.compute.run(place), move |provisioner, (placed, auction), ctx| {
            provisioner.is_placing = false;
            let housed: BTreeSet<_> = placed.iter().flat_map(|placed| &placed.pods).map(|pod| pod.id.clone()).collect();
            provisioner.record_placements(placed, turn);
            provisioner.start_auction(
                auction,
                ids.into_iter().filter(|id| !housed.contains(id)).collect(),
                turn,
                began,
                ctx,
            );
        });
    }

    fn start_auction(
        &mut self,
        auction: Auction,
        pods: Vec<NamespacedName>,
        turn: Turn,
        began: Timestamp,
        ctx: &mut Ctx<'_, Self>,
    ) {
        self.at_auction.extend(pods.iter().cloned());
        let supply = self.supply.clone();
        let overdue =
            self.lateness.iter().filter(|(_, rounds)| **rounds >= LATE_ROUNDS).map(|(pool, _)| pool.clone()).collect();
        let span = match pods.len() {
            0 => Span::none(),
            count => trace::child!(
                "auction",
                fleetwright.pods = count as i64,
                fleetwright.nodes = Empty,
                fleetwright.price_per_hour = Empty,
                fleetwright.pods_refused = Empty
            ),
        };
        self.gauge_auctions();
        ctx.perform_in(span, auction::run(self.handles.clone(), auction, overdue), move |provisioner, report, ctx| {
            pods.iter().for_each(|id| _ = provisioner.at_auction.remove(id));
            provisioner.gauge_auctions();
            if !pods.is_empty() {
                provisioner.note_auction(&report, pods.len(), began);
            }
            provisioner.record_auction(report, turn);
            provisioner.is_turn_of_virtual_pods |=
                turn == Turn::RealPods && provisioner.handles.planned.virtual_pods.read(|pods| !pods.is_empty());
            if provisioner.supply != supply {
                provisioner.doubt_refusals();
            }
            provisioner.wake(ctx);
        });
        self.wake(ctx);
    }

    /// `None` is for one that is gone.
    fn place_virtual_pod(&self, pod: &NamespacedName, placement: Option<VirtualPlacement>) {
        let earlier = self.handles.placements.update_with(|all| match placement.clone() {
            Some(placement) => all.virtual_pods.insert(pod.clone(), placement),
            None => all.virtual_pods.remove(pod),
        });
        let host =
            |placement: Option<VirtualPlacement>| placement.filter(|own| !matches!(own, VirtualPlacement::Refused(_)));
        if host(earlier) != host(placement) {
            self.handles.changes.announce(Change::VirtualPodHosts);
        }
    }

    fn record_placements(&mut self, placed: Vec<Placed>, turn: Turn) {
        for Placed { host, mut pods } in placed {
            pods.retain(|pod| turn.is_for(pod));
            if let Some(claim) = host.claim.as_ref().filter(|_| pods.iter().any(|pod| !pod.is_virtual())) {
                self.handles
                    .placements
                    .update(|all| _ = all.nominated_at.insert(claim.clone(), self.handles.clock.now()));
            }
            let kind = if host.node.is_some() { "node" } else { "NodeClaim" };
            for pod in pods {
                let is_news =
                    self.waiting.set_status(&pod, host.claim.clone().map_or(Status::Waiting, Status::Promised));
                if pod.is_virtual() {
                    let placement = host.claim.clone().map_or(VirtualPlacement::OtherNode, VirtualPlacement::Claim);
                    self.place_virtual_pod(&pod.id, Some(placement));
                } else if is_news {
                    self.handles.events.note(
                        &*pod,
                        "Nominated",
                        format!("The pod should schedule on {kind} {}", host.name()),
                    );
                }
            }
        }
    }

    fn record_auction(&mut self, Report { outcome, claims, bids }: Report, turn: Turn) {
        let handles = self.handles.clone();
        self.record_placements(outcome.existing, turn);
        for (claim, purchase) in claims.into_iter().zip(outcome.purchases) {
            let (pool, node) = (&purchase.pool, &purchase.node);
            let offering = format!("{} ({}) or the like", node.instance_types[0], node.capacity_type);
            tracing::info!(%claim, %pool, pods = purchase.pods.len(), price = %node.price, "claimed {offering}");
            for pod in &purchase.pods {
                self.waiting.set_status(pod, Status::Promised(claim.clone()));
                if pod.is_virtual() {
                    self.place_virtual_pod(&pod.id, Some(VirtualPlacement::Claim(claim.clone())));
                    continue;
                }
                handles.events.note(
                    &**pod,
                    "Nominated",
                    format!("The pod should schedule on NodeClaim {claim} of pool {pool}: {offering}"),
                );
            }
        }
        for (pod, refusal) in outcome.unschedulable.iter().filter(|(pod, _)| turn.is_for(pod)) {
            if pod.is_virtual() {
                self.place_virtual_pod(&pod.id, Some(VirtualPlacement::Refused(refusal.text().clone())));
            }
            self.waiting.refuse(pod, refusal, handles.clock.now());
        }
        for pod in &outcome.deferred {
            self.waiting.set_status(pod, Status::Waiting);
            self.window.by(handles.clock.after(handles.settings.get().provisioner.bid_deadline));
        }
        for bid in bids {
            let rounds = self.lateness.entry(bid.pool).or_default();
            *rounds = if bid.outcome == BidOutcome::Late { *rounds + 1 } else { 0 };
        }
    }
}
