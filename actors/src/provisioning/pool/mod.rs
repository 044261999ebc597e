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
use fleetwright_engine::offerings::overlays::Overlays;
use fleetwright_engine::schedule::{Bid, Demand, RefusalReason};
use tracing::Span;
use tracing::field::Empty;

use self::corrections::NodeCorrections;
use crate::clients::compute::Computations;
use crate::clients::events::Events;
use crate::clients::kube::Kube;
use crate::clients::random::Random;
use crate::ports::{Clock, Tracer};
use crate::protocol::changes::Changes;
use crate::protocol::cluster_view::ClusterView;
use crate::protocol::disruption::DisruptionStatus;
use crate::protocol::leadership::PlannedView;
use crate::protocol::ledger::PoolLedger;
use crate::protocol::offerings::{OfferingsView, SpotFallbacks};
use crate::protocol::ownership::Ownership;
use crate::protocol::planning::Planning;
use crate::protocol::pool::{Accepted, NoBid, PoolMessage};
use crate::protocol::provisioner::{BidNote, ProvisionerMessage};
use crate::protocol::reports::Reporter;
use crate::protocol::settings_view::SettingsView;
use crate::runtime::{Behavior, Ctx, Mailbox, Reply, Subscriber};
use crate::settings::LogLevel;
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

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub planned: PlannedView,
    pub planning: Planning,
    pub offerings: OfferingsView,
    pub overlays: Subscriber<Option<Arc<Overlays>>>,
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
    status_writer: status::Writer,
    /// One is packed at a time, so that each counts the spot mix and the limits as the last has left them.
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
            status_writer: status::Writer::default(),
            awards: VecDeque::new(),
            claim_spans: BTreeMap::new(),
            scaling: replicas::Scaling::default(),
            is_packing: false,
        }
    }
}

impl Behavior for PoolActor {
    const KIND: &'static str = "pool";
    type Message = PoolMessage;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.settings.of_pool(Some(&self.name)).pool.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        if !self.handles.view.read(|view| view.pools.contains_key(&self.name)) {
            self.handles.ledger.clear();
            return ctx.finish();
        }
        self.keep_replicas(ctx);
        self.create_planned(ctx);
        self.write_status(ctx);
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
            PoolMessage::Bid(demands, reply) => match self.bidder(&demands) {
                Ok(bidder) if bidder.pool.replicas.is_some() => {
                    self.send_bid(
                        Err(NoBid::Out(RefusalReason::StaticPool { pool: self.name.clone() }.to_string())),
                        reply,
                    );
                }
                Ok(bidder) => {
                    ctx.perform_in(
                        Span::current(),
                        handles.compute.run(move || bidder.bid(&demands)),
                        |pool, bid, _| {
                            pool.send_bid(Ok(bid), reply);
                        },
                    );
                }
                Err(no_bid) => self.send_bid(Err(no_bid), reply),
            },
            PoolMessage::Award(demands, examples, reply) => {
                self.awards.push_back(Award { demands, examples, reply: Some(reply), span: Span::current() });
                self.pack_next(ctx);
            }
            PoolMessage::Replace(purchases, replacement, reply) => {
                if !reply.is_closed() {
                    _ = reply.send(self.replace(&purchases, &replacement));
                    self.wake(ctx);
                }
            }
            PoolMessage::Failed(claim, failure) => {
                self.record_failure(&claim, failure);
                self.wake(ctx);
            }
            PoolMessage::Mismatched(claim, mismatches) => {
                self.learn_from(&handles.planned.snapshot(), &claim, mismatches);
            }
            PoolMessage::Passed(stage, scope, claimed_at) => {
                for lifted in self.health.succeed(stage, scope, claimed_at, handles.clock.now()) {
                    self.with_object(|pool| {
                        handles.events.note(
                            pool,
                            "LaunchesResumed",
                            format!("A trial succeeded, so {} can be launched again", lifted.scope),
                        );
                    });
                    self.wake(ctx);
                }
            }
        }
    }
}

impl PoolActor {
    fn award_span(&self, parent: Option<&Span>) -> Span {
        trace::span!(parent: parent.and_then(Span::id), "award", fleetwright.nodepool = self.name.as_str(), fleetwright.nodes = Empty)
    }

    fn send_bid(&self, bid: Result<Bid, NoBid>, reply: Reply<Result<Bid, NoBid>>) {
        let (span, note) = (Span::current(), BidNote::of(&self.name, &bid));
        span.record("fleetwright.price_per_hour", note.price_per_hour.map(f64::from))
            .record("fleetwright.refusal", note.refusal);
        _ = reply.send(bid);
    }

    fn pack_next(&mut self, ctx: &mut Ctx<'_, Self>) {
        // If the provisioner has stopped waiting, the pods have gone to another pool.
        self.awards.retain(|award| !award.reply.as_ref().is_some_and(Reply::is_closed));
        while !self.is_packing
            && let Some(Award { demands, examples, reply, span }) = self.awards.pop_front()
        {
            match self.bidder(&demands) {
                Ok(bidder) => {
                    let (handles, health, now) = (self.handles.clone(), self.health.clone(), self.handles.clock.now());
                    let job = move || (health.pack(bidder, &demands, now), demands);
                    self.is_packing = true;
                    ctx.perform_in(span, handles.compute.run(job), move |pool, (packing, demands), ctx| {
                        if !reply.as_ref().is_some_and(Reply::is_closed) {
                            let accepted = pool.accept(packing, &demands, &examples);
                            match reply {
                                Some(reply) => _ = reply.send(accepted),
                                None if accepted.claims.is_empty() => {
                                    pool.lack_replicas(&accepted.packing.shortfall.to_string());
                                }
                                None => {}
                            }
                        }
                        pool.is_packing = false;
                        pool.wake(ctx);
                        pool.pack_next(ctx);
                    });
                }
                Err(NoBid::NotYet(shortfall) | NoBid::Out(shortfall)) => {
                    if let Some(reply) = reply {
                        _ = reply.send(Accepted::nothing(shortfall));
                    }
                }
            }
        }
    }

    fn with_object(&self, act: impl FnOnce(&NodePool)) {
        if let Some(pool) = self.handles.view.read(|view| view.pools.get(&self.name).map(|entry| entry.object.clone()))
        {
            act(&pool);
        }
    }

    fn record_failure(&mut self, claim: &Claim, failure: Failure) {
        let (handles, settings) = (self.handles.clone(), self.handles.settings.of_pool(Some(&self.name)));
        metrics::counter!(meters::LAUNCH_FAILURES, "nodepool" => self.name.to_string(), "stage" => stage_label(failure.stage)).increment(1);
        let what = format!("NodeClaim {} of pool {} failed", claim.name, self.name);
        let unavailable = format!(
            "{}; that is unavailable until {:.0}",
            failure.message,
            handles.clock.after(settings.offerings.unavailable_for)
        );
        let backoff = (settings.pool.first_backoff, settings.pool.longest_backoff);
        let message = match self.health.fail(failure, handles.clock.now(), backoff) {
            Some(suspension) => {
                format!("{what}: {suspension}. Its pods go to other offerings or to the next pool by weight")
            }
            None => format!("{what}: {unavailable}. Its pods go to other offerings or to the next pool by weight"),
        };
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
