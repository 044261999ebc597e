//! One actor for each NodePool. It bids, packs what it wins, and alone decides what fits its limits.

mod bidding;
mod claims;
mod corrections;
mod replicas;
mod status;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use fleetwright_engine::api::NodePool;
use fleetwright_engine::health::{Failure, Health, Stage};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, NamespacedName};
use fleetwright_engine::schedule::{Bid, Bidder, Demand};
use tracing::Span;
use tracing::field::Empty;

use self::corrections::{Mismatches, NodeCorrections};
use crate::clients::{Computations, Events, Kube, Random};
use crate::ports::{Clock, Tracer};
use crate::protocol::provisioner::{BidNote, ProvisionerMessage};
use crate::protocol::{
    Accepted, Changes, ClusterView, DisruptionStatus, NoBid, Ownership, PlannedView, Planning, PoolLedger, PoolMessage,
    Reporter, SettingsView, SpotFallbacks,
};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Mailbox, Reply, Rounds, Subscriber};
use crate::settings::Settings;
use crate::telemetry::{meters, trace};

/// What the pool has won and has yet to pack.
struct Award {
    demands: Vec<Demand>,
    /// By demand, one of its pods.
    examples: Vec<Option<NamespacedName>>,
    /// A static pool's own award has none.
    reply: Option<Reply<Accepted>>,
    span: Span,
}

impl Award {
    /// If the provisioner has stopped waiting, the pods have gone to another pool.
    fn has_lapsed(&self) -> bool {
        self.reply.as_ref().is_some_and(Reply::is_closed)
    }
}

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub planned: PlannedView,
    pub planning: Planning,
    pub spot_fallbacks: Subscriber<SpotFallbacks>,
    pub disruption_status: Subscriber<DisruptionStatus>,
    pub ownership: Subscriber<Ownership>,
    pub provisioner: Mailbox<ProvisionerMessage>,
    pub reporter: Reporter,
    pub compute: Computations,
    pub events: Events,
    pub random: Random,
    pub tracer: Arc<dyn Tracer>,
    pub changes: Changes,
    /// The actor's own.
    pub mailbox: Mailbox<PoolMessage>,
    pub ledger: PoolLedger,
}

pub struct PoolActor {
    handles: Rc<Handles>,
    name: Symbol,
    health: Health,
    corrections: NodeCorrections,
    /// The uid and generation of the pool and of its class. What was learned of other versions no longer holds.
    version: Vec<(Option<String>, Option<i64>)>,
    /// The planned claims that this life of the actor is creating.
    creating: BTreeSet<Symbol>,
    status_writes: Rounds,
    /// One is packed and booked at a time, so that each counts the spot mix and the limits as the last has left them.
    awards: VecDeque<Award>,
    /// By planned claim, its span until the API server has it.
    claim_spans: BTreeMap<Symbol, Span>,
    scaling: replicas::Scaling,
    is_packing: bool,
}

impl PoolActor {
    pub fn new(handles: Rc<Handles>, name: Symbol) -> Self {
        Self {
            handles,
            name,
            health: Health::default(),
            corrections: NodeCorrections::default(),
            version: Vec::new(),
            creating: BTreeSet::new(),
            status_writes: Rounds::default(),
            awards: VecDeque::new(),
            claim_spans: BTreeMap::new(),
            scaling: replicas::Scaling::default(),
            is_packing: false,
        }
    }
}

impl Behavior for PoolActor {
    const KIND: &'static str = "pool";
    const LOG_LEVEL: LogLevelIn = |settings| settings.pool.log_level;
    type Message = PoolMessage;

    fn own_settings(&self) -> Option<Arc<Settings>> {
        Some(self.settings())
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        if !self.handles.view.read(|view| view.pools.contains_key(&self.name)) {
            self.handles.ledger.clear();
            return ctx.finish();
        }
        self.keep_replicas(ctx);
        self.create_planned(ctx);
        self.refresh_status(ctx);
    }

    fn span(&self, message: &PoolMessage, sender: &Span) -> Option<Span> {
        let pool = self.name.as_str();
        match message {
            PoolMessage::Bid(..) => Some(
                trace::span!(parent: sender, "bid", fleetwright.nodepool = pool, fleetwright.price_per_hour = Empty, fleetwright.refusal = Empty),
            ),
            PoolMessage::Award(..) | PoolMessage::Replace(..) => Some(self.award_span(Some(sender))),
            PoolMessage::Failed(..) | PoolMessage::Passed(..) | PoolMessage::Mismatched(..) => None,
        }
    }

    fn handle(&mut self, message: PoolMessage, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        match message {
            PoolMessage::Bid(demands, reply) => self.bid(demands, reply, ctx),
            PoolMessage::Award(demands, examples, reply) => {
                self.awards.push_back(Award { demands, examples, reply: Some(reply), span: Span::current() });
                self.pack_next(ctx);
            }
            PoolMessage::Replace(purchases, replacement, reply) => {
                let allowance = self.allowance(Some(replacement.clone()));
                ctx.perform_in(Span::current(), allowance, move |pool, allowance, ctx| {
                    if !reply.is_closed() {
                        _ = reply.send(pool.replace(allowance, &purchases, &replacement));
                        pool.wake(ctx);
                    }
                });
            }
            PoolMessage::Failed(claim, failure) => {
                self.record_failure(&claim, failure);
                self.wake(ctx);
            }
            PoolMessage::Mismatched(claim, mismatches) => {
                let (snapshot, name) = (handles.planned.deferred_snapshot(), self.name.clone());
                let date = handles.compute.run(move || Mismatches::new(&snapshot(), &name, vec![(claim, mismatches)]));
                ctx.perform_in(Span::current(), date, |pool, mismatches, _| pool.learn_from(mismatches));
            }
            PoolMessage::Passed(stage, scope, claimed_at) => {
                for lifted in self.health.succeed(stage, scope, claimed_at, handles.clock.now()) {
                    let message = format!("A trial succeeded, so {} can be launched again", lifted.scope);
                    self.with_object(|pool| handles.events.note(pool, "LaunchesResumed", message));
                    self.wake(ctx);
                }
            }
        }
    }
}

impl PoolActor {
    fn settings(&self) -> Arc<Settings> {
        self.handles.settings.of_pool(Some(&self.name))
    }

    fn award_span(&self, parent: Option<&Span>) -> Span {
        trace::span!(parent: parent.and_then(Span::id), "award", fleetwright.nodepool = self.name.as_str(), fleetwright.nodes = Empty)
    }

    fn bid(&mut self, demands: Arc<[Demand]>, reply: Reply<Result<Bid, NoBid>>, ctx: &mut Ctx<'_, Self>) {
        self.with_bidder(Span::current(), &demands.clone(), ctx, |pool, bidder, ctx| match bidder {
            Ok(bidder) if bidder.pool.replicas.is_some() => {
                pool.send_bid(Err(NoBid::Static { pool: pool.name.clone() }), reply);
            }
            Ok(bidder) => {
                let bid = pool.handles.compute.run(move || bidder.bid(&demands));
                ctx.perform_in(Span::current(), bid, |pool, bid, _| pool.send_bid(Ok(bid), reply));
            }
            Err(no_bid) => pool.send_bid(Err(no_bid), reply),
        });
    }

    fn send_bid(&self, bid: Result<Bid, NoBid>, reply: Reply<Result<Bid, NoBid>>) {
        let (span, note) = (Span::current(), BidNote::of(&self.name, &bid));
        span.record("fleetwright.price_per_hour", note.price_per_hour.map(f64::from))
            .record("fleetwright.refusal", note.refusal);
        _ = reply.send(bid);
    }

    fn pack_next(&mut self, ctx: &mut Ctx<'_, Self>) {
        self.awards.retain(|award| !award.has_lapsed());
        if self.is_packing {
            return;
        }
        let Some(award) = self.awards.pop_front() else { return };
        self.is_packing = true;
        let demands = award.demands.clone();
        self.with_bidder(award.span.clone(), &demands, ctx, |pool, bidder, ctx| match bidder {
            Ok(bidder) => pool.pack(award, bidder, ctx),
            Err(no_bid) => {
                if let Some(reply) = award.reply {
                    _ = reply.send(Accepted::nothing(no_bid));
                }
                pool.is_packing = false;
                pool.pack_next(ctx);
            }
        });
    }

    fn pack(&mut self, award: Award, bidder: Bidder, ctx: &mut Ctx<'_, Self>) {
        let (health, demands, now) = (self.health.clone(), award.demands.clone(), self.handles.clock.now());
        let packing = self.handles.compute.run(move || health.pack(bidder, &demands, now));
        let allowance = self.allowance(None);
        let work = async move { (packing.await, allowance.await) };
        ctx.perform_in(award.span.clone(), work, |pool, (packing, allowance), ctx| {
            if !award.has_lapsed() {
                let accepted = pool.accept(allowance, packing, &award.demands, &award.examples);
                match award.reply {
                    Some(reply) => _ = reply.send(accepted),
                    None if accepted.claims.is_empty() => pool.lack_replicas(&accepted.packing.shortfall),
                    None => {}
                }
            }
            pool.is_packing = false;
            pool.wake(ctx);
            pool.pack_next(ctx);
        });
    }

    fn with_object(&self, act: impl FnOnce(&NodePool)) {
        if let Some(pool) = self.handles.view.read(|view| Some(view.pools.get(&self.name)?.object.clone())) {
            act(&pool);
        }
    }

    fn record_failure(&mut self, claim: &Claim, failure: Failure) {
        let (handles, settings) = (self.handles.clone(), self.settings());
        metrics::counter!(meters::LAUNCH_FAILURES, "nodepool" => self.name.to_string(), "stage" => stage_label(failure.stage)).increment(1);
        let until = handles.clock.after(settings.offerings.unavailable_for);
        let unavailable = format!("{}; that is unavailable until {until:.0}", failure.message);
        let backoff = (settings.pool.first_backoff, settings.pool.longest_backoff);
        let why = self.health.fail(failure, handles.clock.now(), backoff).map_or(unavailable, ToString::to_string);
        let message = format!(
            "NodeClaim {} of pool {} failed: {why}. Its pods go to other offerings or to the next pool by weight",
            claim.name, self.name
        );
        self.with_object(|pool| handles.events.warn(pool, "FailedLaunch", &message));
        _ = handles.provisioner.tell(ProvisionerMessage::LaunchFailed { claim: claim.name.clone(), message });
    }
}

/// The value of the metric's label.
fn stage_label(stage: Stage) -> &'static str {
    match stage {
        Stage::Capacity => "capacity",
        Stage::Answer => "answer",
        Stage::Launch => "launch",
        Stage::Boot => "boot",
        Stage::Fit => "fit",
    }
}
