//! One actor for each NodePool. It bids, packs what it wins, and alone decides what fits its limits.

mod claims;
mod corrections;
mod replicas;
mod status;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use fleetwright_engine::api::{NodeClaimStatus, NodePool};
use fleetwright_engine::health::{Failure, Health, Scope, Stage, Suspension};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Headroom, NamespacedName, Pool, Replacement, Snapshot};
use fleetwright_engine::offerings::learned::Learned;
use fleetwright_engine::schedule::{Bid, Bidder, Demand, NodeMismatch, Packing, Purchase, Refusal};
use fleetwright_engine::{duration, names};
use jiff::Timestamp;
use tracing::Span;
use tracing::field::Empty;

use self::corrections::NodeCorrections;
use crate::env::Env;
use crate::node_class::{Readiness, readiness};
use crate::observer::BidNote;
use crate::offerings::ClassOfferings;
use crate::registry::PerObject;
use crate::runtime::{Behavior, Ctx, LeaseGuard, MailError, Reply};
use crate::settings::{LogLevel, Settings};
use crate::{meters, provisioner, trace};

type AwardReply = Reply<(Packing, Vec<Symbol>)>;

/// What the pool has won and has yet to pack.
struct Award {
    demands: Vec<Demand>,
    /// By demand, one of its pods.
    examples: Vec<Option<NamespacedName>>,
    /// A static pool's own award has none.
    reply: Option<AwardReply>,
    span: Span,
}

pub enum Message {
    Bid(Arc<[Demand]>, Reply<Result<Bid, NoBid>>),
    /// With a pod of each demand. The answer has the nodes that were claimed, and the name of each one's claim.
    Award(Vec<Demand>, Vec<Option<NamespacedName>>, AwardReply),
    /// Nodes that were packed on the terms of its bid. The answer has the claims of those that it accepts.
    Replace(Vec<Purchase>, Arc<Replacement>, Reply<Vec<Symbol>>),
    Failed(Arc<Claim>, Failure),
    Passed(Stage, Scope, Timestamp),
    /// Why a replacement could not take the pods of its move.
    Surprised(Arc<Claim>, Vec<NodeMismatch>),
}

#[derive(Clone, Debug)]
pub enum NoBid {
    /// The pool expects to be able to bid in a moment, and counts as late.
    NotYet(String),
    Out(String),
}

impl Env {
    pub async fn ask_for_bid(&self, pool: &Symbol, demands: Arc<[Demand]>) -> Result<Bid, NoBid> {
        let answer = match self.actors.pools.get(pool) {
            Some(address) => {
                address.ask(self.settings().provisioner.bid_deadline, |reply| Message::Bid(demands, reply)).await
            }
            None => Err(MailError::Down("pool")),
        };
        answer.unwrap_or_else(|error| Err(NoBid::NotYet(format!("pool {pool} did not bid: {error}"))))
    }

    pub fn report_failure(&self, claim: &Arc<Claim>, stage: Stage, message: String) {
        let claimed_at = claim.created().unwrap_or_else(|| self.now());
        let scope = self.scope_of(claim);
        // Trying one type after another would cost a whole launchTimeout each.
        let scope = if stage == Stage::Answer { scope.of_any_type() } else { scope };
        self.tell_pool(claim, Message::Failed(claim.clone(), Failure { stage, scope, message, claimed_at }));
    }

    pub fn report_pass(&self, claim: &Claim, stage: Stage) {
        self.tell_pool(
            claim,
            Message::Passed(stage, self.scope_of(claim), claim.created().unwrap_or_else(|| self.now())),
        );
    }

    pub fn report_mismatches(&self, claim: &Arc<Claim>, mismatches: Vec<NodeMismatch>) {
        self.tell_pool(claim, Message::Surprised(claim.clone(), mismatches));
    }

    fn tell_pool(&self, claim: &Claim, message: Message) {
        if let Some(Err(error)) =
            claim.pool.as_ref().and_then(|pool| self.actors.pools.get(pool)).map(|pool| pool.tell(message))
        {
            tracing::debug!(%error, "the pool did not hear how a launch went");
        }
    }

    /// The offering that the claim got, or those that it could have got.
    fn scope_of(&self, claim: &Claim) -> Scope {
        match self.offerings_for(claim).filter(|_| claim.provider_id().is_none()) {
            Some(class_offerings) => Scope::of(
                class_offerings
                    .offerings
                    .matching(&claim.requirements)
                    .ones()
                    .map(|at| class_offerings.offerings.labels_of(at)),
            ),
            None => Scope::of([claim.labels.clone()]),
        }
    }
}

pub struct PoolActor {
    env: Arc<Env>,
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

impl PerObject for PoolActor {
    fn new(env: Arc<Env>, name: Symbol) -> Self {
        let (health, corrections, version, creating, status_writer, awards, scaling, is_packing) = Default::default();
        Self {
            env,
            name,
            health,
            corrections,
            version,
            creating,
            status_writer,
            awards,
            claim_spans: BTreeMap::new(),
            scaling,
            is_packing,
        }
    }

    fn lease_guard(env: &Env, _: &Symbol) -> Option<LeaseGuard> {
        env.leadership()
    }

    fn mailbox(settings: &Settings) -> usize {
        settings.pool.mailbox
    }
}

impl Behavior for PoolActor {
    const KIND: &'static str = "pool";
    type Message = Message;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings_of(Some(&self.name)).pool.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        if !self.env.view.read(|view| view.pools.contains_key(&self.name)) {
            self.env.planned.retain(|_, claim| claim.pool.as_ref() != Some(&self.name));
            return self.env.actors.pools.leave(&self.name, ctx);
        }
        self.keep_replicas(ctx);
        self.create_planned(ctx);
        self.write_status(ctx);
    }

    fn span(&self, message: &Message, sender: &Span) -> Option<Span> {
        let pool = self.name.as_str();
        match message {
            Message::Bid(..) => Some(
                trace::span!(parent: sender, "bid", fleetwright.nodepool = pool, fleetwright.price_per_hour = Empty, fleetwright.refusal = Empty),
            ),
            Message::Award(..) | Message::Replace(..) => Some(self.award_span(Some(sender))),
            Message::Failed(..) | Message::Passed(..) | Message::Surprised(..) => None,
        }
    }

    fn handle(&mut self, message: Message, ctx: &mut Ctx<'_, Self>) {
        let env = self.env.clone();
        match message {
            Message::Bid(demands, reply) => match self.bidder(&demands) {
                Ok(bidder) if bidder.pool.replicas.is_some() => {
                    self.send_bid(Err(NoBid::Out(Refusal::of_static(&self.name).reason.to_string())), reply);
                }
                Ok(bidder) => {
                    ctx.perform_in(
                        Span::current(),
                        async move { env.compute(move || bidder.bid(&demands)).await },
                        |pool, bid, _| {
                            pool.send_bid(Ok(bid), reply);
                        },
                    );
                }
                Err(no_bid) => self.send_bid(Err(no_bid), reply),
            },
            Message::Award(demands, examples, reply) => {
                self.awards.push_back(Award { demands, examples, reply: Some(reply), span: Span::current() });
                self.pack_next(ctx);
            }
            Message::Replace(purchases, replacement, reply) => {
                if !reply.is_closed() {
                    _ = reply.send(self.replace(&purchases, &replacement));
                    self.wake(ctx);
                }
            }
            Message::Failed(claim, failure) => {
                self.record_failure(&claim, failure);
                self.wake(ctx);
            }
            Message::Surprised(claim, mismatches) => self.learn_from(&env.snapshot_with_planned(), &claim, mismatches),
            Message::Passed(stage, scope, claimed_at) => {
                for lifted in self.health.succeed(stage, scope, claimed_at, env.now()) {
                    self.with_object(|pool| {
                        env.note(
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
                    let (env, health, now) = (self.env.clone(), self.health.clone(), self.env.now());
                    let job = move || (health.pack(bidder, &demands, now), demands);
                    self.is_packing = true;
                    ctx.perform_in(
                        span,
                        async move { env.compute(job).await },
                        move |pool, (packing, demands), ctx| {
                            if !reply.as_ref().is_some_and(Reply::is_closed) {
                                let accepted = pool.accept(packing, &demands, &examples);
                                match reply {
                                    Some(reply) => _ = reply.send(accepted),
                                    None if accepted.1.is_empty() => pool.lack_replicas(&accepted.0.shortfall),
                                    None => {}
                                }
                            }
                            pool.is_packing = false;
                            pool.wake(ctx);
                            pool.pack_next(ctx);
                        },
                    );
                }
                Err(NoBid::NotYet(shortfall) | NoBid::Out(shortfall)) => {
                    reply.map(|reply| reply.send((Packing { nodes: Vec::new(), shortfall }, Vec::new())));
                }
            }
        }
    }

    fn headroom(&self, pool: &Pool, snapshot: &Snapshot, class_offerings: &ClassOfferings) -> Headroom {
        pool.limits
            .less(&snapshot.usage(&self.name, Some(&class_offerings.offerings)))
            .each_min(&self.env.cluster_headroom(snapshot))
    }

    fn with_object(&self, act: impl FnOnce(&NodePool)) {
        self.env
            .view
            .read(|view| view.pools.get(&self.name).map(|entry| entry.object.clone()))
            .inspect(|pool| act(pool));
    }

    fn record_failure(&mut self, claim: &Claim, failure: Failure) {
        let (env, settings) = (self.env.clone(), self.env.settings_of(Some(&self.name)));
        let stage = format!("{:?}", failure.stage).to_lowercase();
        metrics::counter!(meters::LAUNCH_FAILURES, "nodepool" => self.name.to_string(), "stage" => stage).increment(1);
        let what = format!("NodeClaim {} of pool {} failed", claim.name, self.name);
        let unavailable = format!(
            "{}; that is unavailable until {:.0}",
            failure.message,
            env.clock.after(settings.offerings.unavailable_for)
        );
        let backoff = (settings.pool.first_backoff, settings.pool.longest_backoff);
        let message = match self.health.fail(failure, env.now(), backoff) {
            Some(suspension) => {
                format!("{what}: {suspension}. Its pods go to other offerings or to the next pool by weight")
            }
            None => format!("{what}: {unavailable}. Its pods go to other offerings or to the next pool by weight"),
        };
        self.with_object(|pool| env.warn(pool, "FailedLaunch", &message));
        _ = env.actors.provisioner.tell(provisioner::Message::LaunchFailure { claim: claim.name.clone(), message });
    }

    /// The pool and its class's offerings, if it can launch.
    fn supply(&mut self, snapshot: &Snapshot) -> Result<(Arc<Pool>, Arc<ClassOfferings>), NoBid> {
        let name = &self.name;
        let out = |why: String| NoBid::Out(format!("pool {name} is not Ready: {why}"));
        let entry = snapshot
            .pools
            .get(name)
            .filter(|entry| !entry.object.is_deleting())
            .ok_or_else(|| out("it is being deleted".into()))?;
        let pool = entry.parsed.clone().map_err(|error| out(error.to_string()))?;
        if let Some(error) = &pool.unsupported {
            return Err(out(error.to_string()));
        }
        let class_name = &pool.class_name;
        let class =
            snapshot.classes.get(class_name).ok_or_else(|| out(format!("EC2NodeClass {class_name} does not exist")))?;
        let version =
            [&entry.object.metadata, &class.metadata].map(|meta| (meta.uid.clone(), meta.generation)).to_vec();
        if std::mem::replace(&mut self.version, version) != self.version {
            (self.health, self.corrections) = Default::default();
        }
        let overlay_set = self.env.overlays.get().map(|overlays| overlays.overlay_set(class_name, Some(&pool)));
        let is_current = |own: &Arc<ClassOfferings>| {
            own.class.spec == class.spec && Some(&own.offerings.overlay_set) == overlay_set.as_ref()
        };
        let class_offerings = self.env.offerings_in(class_name, Some(name)).filter(is_current);
        match (readiness(class), class_offerings) {
            (Readiness::NotReady(why), _) => Err(out(format!("EC2NodeClass {class_name} is not Ready: {why}"))),
            (Readiness::Ready, Some(class_offerings)) => Ok((pool, class_offerings)),
            _ => Err(NoBid::NotYet(format!("pool {name} waits for EC2NodeClass {class_name} to be resolved"))),
        }
    }

    fn bidder(&mut self, demands: &[Demand]) -> Result<Bidder, NoBid> {
        let (snapshot, now) = (self.env.snapshot_with_planned(), self.env.now());
        let (pool, class_offerings) = self.supply(&snapshot)?;
        if snapshot.claims_of(&self.name).any(|claim| is_unlearned(&snapshot, claim, &class_offerings)) {
            return Err(NoBid::NotYet(format!("pool {} is taking in the size of a new node", self.name)));
        }
        let trial_lasts = self.env.settings_of(Some(&self.name)).pool.trial_ends_after;
        self.health.end_trials(|name| {
            let is_settling = |claim: &Claim| {
                claim.since(NodeClaimStatus::INITIALIZED).is_none_or(|at| now < duration::after(at, trial_lasts))
            };
            snapshot.claims().get(name).is_some_and(|claim| !claim.is_retiring() && is_settling(claim))
        });
        self.look_for_mismatches(&snapshot, demands);
        let suspended =
            self.health.suspensions().filter(|suspension| !suspension.awaits_trial(now)).map(Suspension::exclusion);
        let mut bidder = Bidder {
            offerings: class_offerings.offerings.clone(),
            daemons: snapshot.daemons().iter().cloned().collect(),
            exclusions: class_offerings.exclusions.iter().cloned().chain(suspended).collect(),
            headroom: self.headroom(&pool, &snapshot, &class_offerings),
            mix: self.env.spot_mix(&snapshot, &self.name, &class_offerings),
            reservations: class_offerings.reservations(&snapshot),
            is_provisional: false,
            flexibility: self.env.settings_of(Some(&self.name)).flexibility(),
            pool,
        };
        self.corrections.teach(&mut bidder, now);
        Ok(bidder)
    }
}

/// Whether the claim's node is smaller than the offerings say. Bidding on them would buy the same node again.
fn is_unlearned(snapshot: &Snapshot, claim: &Claim, class_offerings: &ClassOfferings) -> bool {
    let kind = claim.labels.get(names::INSTANCE_TYPE).and_then(|name| class_offerings.offerings.node_type(name));
    let Some((kind, node)) = kind.zip(snapshot.node_of(claim)) else { return false };
    claim.class_name() == class_offerings.class.name()
        && class_offerings.is_typical(claim)
        && claim.object.status.image_id.as_deref() == Some(kind.image_id.as_str())
        && Learned::falls_short(node, &kind.allocatable)
}
