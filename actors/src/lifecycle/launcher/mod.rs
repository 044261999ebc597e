//! The launcher: gathers claims that ask the same of EC2 into batches, and sees each batch through to a known outcome.

mod addresses;
mod batch;
pub mod spec;
mod spot;
mod templates;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::model::Claim;
use fleetwright_engine::offerings::OfferingSet;
use jiff::Timestamp;
use tokio::sync::Mutex;
use tracing::Span;

use self::addresses::Addresses;
use self::batch::{Settlement, TOKEN_LIFETIME};
use self::spec::Unlaunchable;
use self::templates::{Creation, Templates};
use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::clients::{Computations, Kube, LaunchTemplates, Random};
use crate::ports::Clock;
use crate::ports::cloud::{EksCluster, FleetError};
use crate::ports::error_codes::Subject;
use crate::protocol::launch_record::{LaunchBatch, LaunchSpec, Launched, Record};
use crate::protocol::shard::Shard;
use crate::protocol::{
    ClassDetailsView, ClassOfferings, ClusterView, Leadership, Ownership, Reporter, SettingsView, SpotFallbacks,
};
use crate::runtime::{Behavior, Ctx, LeaseGuard, LogLevelIn, Publisher, Reply, Subscriber};
use crate::telemetry::{meters, trace};

/// How long claims gather for one CreateFleet call.
const BATCH_WINDOW: Duration = Duration::from_millis(100);

pub enum LauncherMessage {
    /// For a claim without an open record.
    Launch(LaunchRequest, LaunchReply),
    /// For a claim with one.
    Settle { claim: String, batch_id: String, batch: Box<LaunchBatch>, reply: LaunchReply },
}

pub struct LaunchRequest {
    pub claim: Arc<Claim>,
    pub offerings: Arc<ClassOfferings>,
    pub cluster: Arc<EksCluster>,
}

type LaunchReply = Reply<Result<Verdict, Unlaunchable>>;

/// What a batch came to for one of its members.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub batch: String,
    pub outcome: Outcome,
    /// The annotation that tells the other replicas what EC2 has run out of.
    pub shortages: Option<(String, String)>,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Launched(Launched),
    /// EC2 gave this claim no instance, for these reasons.
    Refused(Vec<FleetError>),
    /// Nothing was asked of EC2, and the claim may join another batch.
    Abandoned(String),
}

type Waiter = (String, LaunchReply);

#[derive(Default)]
struct Gathering {
    creations: Vec<Creation>,
    members: Vec<Member>,
}

struct Member {
    claim: Arc<Claim>,
    reply: LaunchReply,
    span: Span,
    joined: Timestamp,
}

pub struct Handles {
    pub kube: Kube,
    pub aws: Aws,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub compute: Computations,
    pub cluster_info: ClusterInfo,
    pub templates: LaunchTemplates,
    pub class_details: ClassDetailsView,
    pub leadership: Leadership,
    pub ownership: Subscriber<Ownership>,
    pub reporter: Reporter,
    pub random: Random,
    pub spot_fallbacks: Publisher<SpotFallbacks>,
}

pub struct Launcher {
    handles: Rc<Handles>,
    gathering: BTreeMap<(Shard, LaunchSpec), Gathering>,
    /// By batch. A claim that asks again about a batch in flight waits here, and starts no second call.
    in_flight: BTreeMap<String, (LeaseGuard, Vec<Waiter>)>,
    /// By batch, when and why it was abandoned. A write that failed may have left every record open, and taking such a
    /// batch up would launch for the members that are closing theirs at that moment.
    abandoned: BTreeMap<String, (Timestamp, String)>,
    templates: Templates,
    addresses: Addresses,
    /// Held by the spot claim that is choosing anew.
    spot_turn: Rc<Mutex<()>>,
    next_collection: Timestamp,
}

impl Behavior for Launcher {
    const KIND: &'static str = "launcher";
    const LOG_LEVEL: LogLevelIn = |settings| settings.launcher.log_level;
    type Message = LauncherMessage;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        self.collect_templates(ctx);
        for ((_, spec), Gathering { creations, members: mut claims }) in std::mem::take(&mut self.gathering) {
            // Their actors have been dismissed, and their shard may be another replica's.
            claims.retain(|member| !member.reply.is_closed());
            while !claims.is_empty() {
                let size = claims.len().min(self.handles.settings.get().launcher.max_batch);
                self.open(spec.clone(), claims.drain(..size).collect(), creations.clone(), ctx);
            }
        }
    }

    fn span(&self, _: &LauncherMessage, sender: &Span) -> Option<Span> {
        Some(trace::span!(parent: sender, "enqueue"))
    }

    fn handle(&mut self, message: LauncherMessage, ctx: &mut Ctx<'_, Self>) {
        match message {
            LauncherMessage::Launch(request, reply) => self.admit(request, reply, ctx),
            LauncherMessage::Settle { claim, batch_id: id, batch, reply } => {
                let Some(lease_guard) = self.handles.ownership.read(|own| own.lease_guard_for(&claim)) else { return };
                if let Some((_, reason)) = self.abandoned.get(&id) {
                    let outcome = Outcome::Abandoned(reason.clone());
                    _ = reply.send(Ok(Verdict { batch: id, outcome, shortages: None }));
                    return;
                }
                if let Some((_, waiters)) = self.in_flight.get_mut(&id).filter(|(held, _)| held.holds()) {
                    waiters.retain(|(_, reply)| !reply.is_closed());
                    return waiters.push((claim, reply));
                }
                self.in_flight.insert(id.clone(), (lease_guard.clone(), vec![(claim, reply)]));
                let (handles, key, spec, opened_at) =
                    (self.handles.clone(), id.clone(), batch.spec.clone(), batch.opened_at);
                let work = async move { lease_guard.during(batch::recover(&handles, &key, &batch)).await };
                let span = trace::child!("fleet", fleetwright.batch = id);
                ctx.perform_in(span, work, move |launcher, settlement, _| {
                    launcher.close(&id, &spec, opened_at, settlement);
                });
            }
        }
    }
}

impl Launcher {
    pub fn new(handles: Rc<Handles>) -> Self {
        let next_collection = handles.clock.after(handles.settings.get().launcher.keep_templates_for);
        Self {
            handles,
            gathering: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            abandoned: BTreeMap::new(),
            templates: Templates::default(),
            addresses: Addresses::default(),
            spot_turn: Rc::default(),
            next_collection,
        }
    }

    fn admit(&mut self, request: LaunchRequest, reply: LaunchReply, ctx: &mut Ctx<'_, Self>) {
        let available = match spec::available(&request.claim, &request.offerings) {
            Ok(available) => available,
            Err(error) => return drop(reply.send(Err(error))),
        };
        if let Some(chosen) = spot::chosen(&self.handles, &request, &available) {
            return self.gather(request, &chosen, reply, ctx);
        }
        let (handles, turn) = (self.handles.clone(), self.spot_turn.clone());
        let choose = async move { (spot::choose_anew(&handles, &turn, &request, available).await, request) };
        ctx.perform_in(Span::current(), choose, |launcher, (chosen, request), ctx| {
            launcher.gather(request, &chosen, reply, ctx);
        });
    }

    fn gather(&mut self, request: LaunchRequest, chosen: &OfferingSet, reply: LaunchReply, ctx: &mut Ctx<'_, Self>) {
        let mut creations = Vec::new();
        let name_of = |template| {
            let (name, creation) = self.templates.ensure(&self.handles, template);
            creations.push(creation);
            name
        };
        let spec = match spec::prepare(&self.handles, &mut self.addresses, &request, chosen, name_of) {
            Ok(spec) => spec,
            Err(error) => return drop(reply.send(Err(error))),
        };
        let (claim, joined) = (request.claim, self.handles.clock.now());
        let gathering = self.gathering.entry((Shard::of(&claim.name), spec)).or_default();
        gathering.creations = creations;
        gathering.members.push(Member { claim, reply, span: Span::current(), joined });
        ctx.wake_in(BATCH_WINDOW);
    }

    fn collect_templates(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        if self.next_collection <= handles.clock.now() {
            self.next_collection = handles.clock.after(handles.settings.get().launcher.keep_templates_for);
            ctx.perform(async move { templates::unclaimed(&handles).await }, |launcher, listed, ctx| {
                let handles = launcher.handles.clone();
                let unused = listed.map(|names| launcher.templates.unused(&handles, names));
                ctx.perform(async move { handles.templates.delete(&unused?).await }, |_, result, _| {
                    result.unwrap_or_else(|error| tracing::warn!(%error, "cannot collect the launch templates"));
                });
            });
        }
        ctx.wake_at(self.next_collection);
    }

    fn open(&mut self, spec: LaunchSpec, members: Vec<Member>, templates: Vec<Creation>, ctx: &mut Ctx<'_, Self>) {
        let Some(first) = members.first() else { return };
        let Some(lease_guard) = self.handles.ownership.read(|own| own.lease_guard_for(&first.claim.name)) else {
            return;
        };
        meters::batched("create_fleet", members.len(), self.handles.clock.since(first.joined));
        let id = format!("fleetwright-{}", self.handles.random.name(24));
        let next_attempt =
            |claim: &Claim| Record::of(&claim.object).ok().flatten().map_or(1, |last| last.attempt.saturating_add(1));
        let attempts =
            members.iter().map(|Member { claim, .. }| (claim.name.to_string(), next_attempt(claim))).collect();
        let opened_at = self.handles.clock.now();
        let batch = LaunchBatch { opened_at, members: attempts, spec: spec.clone() };
        let span = trace::gathered(
            members.iter().map(|member| &member.span),
            |first| trace::span!(parent: first, "fleet", fleetwright.batch = id, fleetwright.instances = members.len() as i64),
        );
        let claims = Vec::from_iter(members.iter().map(|member| member.claim.clone()));
        let waiters = members.into_iter().map(|member| (member.claim.name.to_string(), member.reply)).collect();
        self.in_flight.insert(id.clone(), (lease_guard.clone(), waiters));
        let (handles, key) = (self.handles.clone(), id.clone());
        let work = async move {
            match futures::future::try_join_all(templates).await {
                Ok(_) => batch::launch(&handles, &key, &batch, &claims).await,
                Err(error) => Settlement::without_template(error),
            }
        };
        let work = async move { lease_guard.during(work).await };
        ctx.perform_in(span, work, move |launcher, settlement, _| launcher.close(&id, &spec, opened_at, settlement));
    }

    fn close(&mut self, id: &str, spec: &LaunchSpec, opened_at: Timestamp, settlement: Option<Settlement>) {
        // With its Lease gone, the batch is for the shard's next holder to settle.
        let Some(settlement) = settlement else {
            return self.in_flight.retain(|_, (lease_guard, _)| lease_guard.holds());
        };
        if let Some(error) = settlement.errors().first()
            && settlement.launched() == 0
        {
            trace::fail(&Span::current(), &error.code);
        }
        if let Settlement::Abandoned(reason) = &settlement {
            let clock = &self.handles.clock;
            self.abandoned.retain(|_, (at, _)| clock.since(*at) < TOKEN_LIFETIME);
            self.abandoned.insert(id.to_owned(), (clock.now(), reason.clone()));
        }
        if settlement.errors().iter().any(|error| error.meaning().subject == Subject::Template) {
            spec.choices.iter().for_each(|choice| self.templates.note_missing(&choice.template, opened_at));
        }
        // First, so that no claim's pods come back to an auction that has yet to hear of the shortage.
        let shortages = settlement.shortages(spec);
        self.handles.reporter.shortages(&shortages);
        let shortages = (!shortages.is_empty()).then(|| self.handles.reporter.annotation(shortages));
        for (claim, reply) in self.in_flight.remove(id).unwrap_or_default().1 {
            let outcome = settlement.outcome_for(&claim);
            let subnet = match &outcome {
                Outcome::Launched(instance) => spec.subnet_of(instance),
                Outcome::Refused(_) | Outcome::Abandoned(_) => None,
            };
            self.addresses.settle(&claim.into(), subnet);
            _ = reply.send(Ok(Verdict { batch: id.to_owned(), outcome, shortages: shortages.clone() }));
        }
    }
}
