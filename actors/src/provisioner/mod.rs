//! The provisioner: batches pending pods, keeps their promises of a node, and auctions those that have none.

mod auction;
mod telemetry;
mod waiting;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::Conditions;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{NamespacedName, Pod, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::schedule::{Auction, Batch, Placed, PlacementContext};
use jiff::Timestamp;
use tracing::Span;
use tracing::field::Empty;

use self::auction::Report;
use self::waiting::{Entry, Status, Waiting};
use self::window::Window;
use crate::env::Env;
use crate::observer::{BidOutcome, WaitingPods};
use crate::runtime::{Behavior, Ctx, Reply, Throttle};
use crate::settings::{LogLevel, Settings};
use crate::trace;

/// A watch that resumes with nothing to report wakes nobody.
const BROKEN_WATCH_POLL: Duration = Duration::from_secs(1);

pub enum Message {
    /// A claim has failed, and the pods that were promised to it should hear why.
    LaunchFailure {
        claim: Symbol,
        message: String,
    },
    Waiting(Reply<Vec<WaitingPods>>),
    /// Asks for the pods that are promised to these claims, each with its claim.
    Promised(BTreeSet<Symbol>, Reply<Vec<(Symbol, Arc<Pod>)>>),
}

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
    offerings: u64,
    context: u64,
    settings: Arc<Settings>,
}

impl Supply {
    fn of(env: &Env, snapshot: &Snapshot) -> Self {
        let pools = snapshot.pools.iter().map(|(name, entry)| {
            let (pool, settings) = (&entry.object, entry.object.annotation(names::POOL_CONFIG).map(str::to_owned));
            (name.clone(), pool.metadata.generation, settings, pool.status.conditions.is_true(Conditions::READY))
        });
        Self {
            pools: pools.collect(),
            offerings: env.offerings_built.get(),
            context: snapshot.revision(),
            settings: env.settings(),
        }
    }
}

pub struct Provisioner {
    env: Arc<Env>,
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
    type Message = Message;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().provisioner.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, now) = (self.env.clone(), self.env.now());
        if !env.is_ready() || self.is_placing {
            return;
        }
        if let Some(wait) = self.looks.wait(&env.clock, env.settings().provisioner.look_interval) {
            return ctx.wake_in(wait);
        }
        if env.is_too_stale_to_buy() {
            return ctx.wake_in(BROKEN_WATCH_POLL);
        }
        let snapshot = env.snapshot_with_planned();
        self.look(&snapshot, now);
        snapshot.next_displacement(now).inspect(|time| ctx.wake_in(env.clock.until(*time)));
        for (pod, reason) in self.waiting.take_untold(env.settings().provisioner.refusals_per_look) {
            env.warn(&*pod, "FailedScheduling", format!("No node can be launched for the pod: {reason}"));
            ctx.wake_in(env.settings().provisioner.look_interval);
        }
        if self.waiting.active.is_empty() {
            self.window = Window::default();
        }
        let (batch, retry) = (self.window.closes_at(), (self.waiting.blocked() > 0).then_some(self.next_retry));
        match [batch, retry].into_iter().flatten().fold(self.next_doubt, Timestamp::min) {
            due if due <= now => self.start_batch(snapshot, batch.is_some_and(|due| due <= now), ctx),
            _ if self.is_turn_of_virtual_pods => self.start_batch_of_virtual_pods(snapshot, ctx),
            due => ctx.wake_in(env.clock.until(due)),
        }
    }

    fn handle(&mut self, message: Message, _: &mut Ctx<'_, Self>) {
        match message {
            Message::LaunchFailure { claim, message } => {
                let promise = Status::Promised(claim);
                let promised =
                    self.waiting.active.values().filter(|entry| entry.status == promise && !entry.pod.is_virtual());
                if promised.inspect(|entry| self.env.warn(&*entry.pod, "FailedLaunch", &message)).count() > 0 {
                    self.launch_failures.extend(self.env.tracer.traceparent(&Span::current()));
                }
            }
            Message::Promised(claims, reply) => {
                let promised = self.waiting.active.values().filter_map(|entry| match &entry.status {
                    Status::Promised(claim) if claims.contains(claim) => Some((claim.clone(), entry.pod.clone())),
                    _ => None,
                });
                _ = reply.send(promised.collect());
            }
            Message::Waiting(reply) => _ = reply.send(self.waiting.groups()),
        }
    }
}

impl Provisioner {
    pub fn new(env: Arc<Env>) -> Self {
        let (waiting, at_auction, is_placing, window, supply, lateness) = Default::default();
        let [next_retry, last_retry, next_doubt] = [Timestamp::MIN; 3];
        Self {
            env,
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
        let (env, supply) = (self.env.clone(), Supply::of(&self.env, snapshot));
        if supply.settings != self.supply.settings && !self.waiting.active.is_empty() {
            // The window was opened on the old ones.
            self.window.by(env.clock.after(supply.settings.provisioner.batch_idle));
        }
        if supply != self.supply || now >= self.next_doubt {
            (self.supply, self.next_doubt) = (supply, env.clock.after(env.settings().provisioner.doubt_interval));
            self.lateness.retain(|pool, _| snapshot.pools.contains_key(pool));
            env.nominated.retain(|claim, _| snapshot.claims().contains_key(claim));
            self.doubt_refusals();
        }
        let placed = env.virtual_pod_hosts.get();
        placed.keys().filter(|id| !snapshot.virtual_pods.contains_key(*id)).for_each(|id| self.publish_host(id, None));
        self.waiting.retell_after = env.settings().provisioner.retell_after;
        if self.waiting.update(snapshot, now) {
            self.window.arrival(now, &env.settings().provisioner);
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
        let settings = &self.env.settings().provisioner;
        let soon = match self.waiting.blocked() <= settings.max_blocked_in_batch {
            true => self.env.clock.after(settings.batch_idle),
            false => fleetwright_engine::duration::after(self.last_retry, settings.retry_interval),
        };
        self.next_retry = self.next_retry.min(soon);
    }

    /// Many blocked pods are tried in a batch of their own, so that they hold up no new pod.
    fn start_batch(&mut self, snapshot: Snapshot, is_window_closed: bool, ctx: &mut Ctx<'_, Self>) {
        let env = self.env.clone();
        let retry_at = env.clock.after(env.settings().provisioner.retry_interval);
        if is_window_closed {
            self.window = Window::default();
        }
        // A promise can fail in ways that wake nobody, as when a grace ends.
        self.window.by(retry_at);
        if is_window_closed && self.waiting.blocked() > env.settings().provisioner.max_blocked_in_batch {
            // What a limit has freed must not go to a lesser pod only because that is new.
            let least = self.waiting.active.values().map(|entry| entry.pod.class.priority).min();
            // Nor must a partner get a node without room for the pods that have waited for it.
            let has_partner = self.waiting.has_new_partner(&snapshot);
            self.waiting
                .recall(|pod| Some(pod.class.priority) > least || (has_partner && pod.class.host_affinity().is_some()));
        } else {
            self.waiting.recall(|_| true);
            (self.last_retry, self.next_retry) = (env.now(), retry_at);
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
        let env = self.env.clone();
        let mut placement_context = PlacementContext { awaits_stopping_pods: true, ..env.placement_context(&snapshot) };
        placement_context.promises.extend(pods.iter().filter_map(
            |pod| match &self.waiting.active.get(&pod.id)?.status {
                Status::Promised(claim) => Some((pod.id.clone(), claim.clone())),
                _ => None,
            },
        ));

        let (span, began) = (self.batch_span(&snapshot, &pods, turn), env.now());
        let ids = Vec::from_iter(pods.iter().filter(|pod| turn.is_for(pod)).map(|pod| pod.id.clone()));
        let policy = env.policy(&snapshot);
        let place = move || {
            let mut batch = Batch::new(&snapshot, &pods, &placement_context);
            batch.classes.retain(|class| class.pods.front().is_some_and(|pod| turn.is_for(pod)));
            let auction = Auction::new(batch, &snapshot, policy);
            (auction.placed(), auction)
        };
        self.is_placing = true;
        ctx.perform_in(span, async move { env.compute(place).await }, move |provisioner, (placed, auction), ctx| {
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
        let (limit, supply) = (self.env.settings().provisioner.late_rounds, self.supply.clone());
        let overdue =
            self.lateness.iter().filter(|(_, rounds)| **rounds >= limit).map(|(pool, _)| pool.clone()).collect();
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
        ctx.perform_in(span, auction::run(self.env.clone(), auction, overdue), move |provisioner, report, ctx| {
            pods.iter().for_each(|id| _ = provisioner.at_auction.remove(id));
            provisioner.gauge_auctions();
            if !pods.is_empty() {
                provisioner.note_auction(&report, pods.len(), began);
            }
            provisioner.record_auction(report, turn);
            provisioner.is_turn_of_virtual_pods |=
                turn == Turn::RealPods && provisioner.env.view.read(|view| !view.virtual_pods.is_empty());
            if provisioner.supply != supply {
                provisioner.doubt_refusals();
            }
            provisioner.wake(ctx);
        });
        self.wake(ctx);
    }

    /// Publishes where a virtual pod has room, if it has any.
    fn publish_host(&self, pod: &NamespacedName, host: Option<Option<Symbol>>) {
        let earlier = self.env.virtual_pod_hosts.change(|hosts| match host.clone() {
            Some(claim) => hosts.insert(pod.clone(), claim),
            None => hosts.remove(pod),
        });
        if earlier != host {
            self.env.actors.disruption.wake();
        }
    }

    fn record_placements(&mut self, placed: Vec<Placed>, turn: Turn) {
        for Placed { host, mut pods } in placed {
            pods.retain(|pod| turn.is_for(pod));
            if let Some(claim) = host.claim.as_ref().filter(|_| pods.iter().any(|pod| !pod.is_virtual())) {
                self.env.nominated.insert(claim.clone(), self.env.now());
            }
            let kind = if host.node.is_some() { "node" } else { "NodeClaim" };
            for pod in pods {
                let is_news =
                    self.waiting.set_status(&pod, host.claim.clone().map_or(Status::Waiting, Status::Promised));
                if pod.is_virtual() {
                    self.publish_host(&pod.id, Some(host.claim.clone()));
                } else if is_news {
                    self.env.note(&*pod, "Nominated", format!("The pod should schedule on {kind} {}", host.name()));
                }
            }
        }
    }

    fn record_auction(&mut self, Report { outcome, claims, bids }: Report, turn: Turn) {
        let env = self.env.clone();
        self.record_placements(outcome.existing, turn);
        for (claim, purchase) in claims.into_iter().zip(outcome.purchases) {
            let (pool, node) = (&purchase.pool, &purchase.node);
            let offering = format!("{} ({}) or the like", node.instance_types[0], node.capacity_type);
            tracing::info!(%claim, %pool, pods = purchase.pods.len(), price = %node.price, "claimed {offering}");
            for pod in &purchase.pods {
                self.waiting.set_status(pod, Status::Promised(claim.clone()));
                if pod.is_virtual() {
                    self.publish_host(&pod.id, Some(Some(claim.clone())));
                    continue;
                }
                env.note(
                    &**pod,
                    "Nominated",
                    format!("The pod should schedule on NodeClaim {claim} of pool {pool}: {offering}"),
                );
            }
        }
        for (pod, refusal) in outcome.unschedulable.iter().filter(|(pod, _)| turn.is_for(pod)) {
            if let Some(buffer) = pod.owner.as_ref().filter(|_| pod.is_virtual()) {
                self.publish_host(&pod.id, None);
                env.buffer_refusals
                    .insert(NamespacedName { name: buffer.name.clone(), ..pod.id.clone() }, refusal.reason.clone());
            }
            self.waiting.refuse(pod, refusal, env.now());
        }
        for pod in &outcome.deferred {
            self.waiting.set_status(pod, Status::Waiting);
            self.window.by(env.clock.after(env.settings().provisioner.bid_deadline));
        }
        for bid in bids {
            let rounds = self.lateness.entry(bid.pool).or_default();
            *rounds = if bid.outcome == BidOutcome::Late { *rounds + 1 } else { 0 };
        }
    }
}
