//! Plays a scenario's timeline.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::clients::cluster_info::{ApiServerIdentity, ClusterIdentity};
use fleetwright_actors::controller::{Controller, Election, Role, Wiring};
use fleetwright_actors::ports::cluster::Kind;
use fleetwright_actors::ports::{Clock, Inline, NoTracer};
use fleetwright_actors::runtime::in_virtual_time;
use fleetwright_actors::settings::LiveSettings;
use fleetwright_engine::duration::after;
use fleetwright_engine::error::FieldError;
use jiff::Timestamp;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::file::{self, Scenario};
use super::observer::Observer;
use super::replicas::Replicas;
use super::report::{ExpectationResult, Report, Summary};
use crate::aws::{self, Happening, SimulatedAws};
use crate::cluster::{Change, Client, Link, Manager, MemoryCluster, Writer};
use crate::kubelet::{Heartbeat, Kubelets};
use crate::promises::{Conditions, Step};

/// How often the checks look for missed deadlines.
const TICK: Duration = Duration::from_secs(5);
/// How finely a handover is timed.
const HANDOVER_POLL: Duration = Duration::from_millis(50);
/// A step waits no longer than this for the controller's writes.
const WRITES_AWAITED_FOR: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// A step of the timeline could not be carried out.
    #[error(transparent)]
    Step(#[from] FieldError),
    #[error("cannot start a runtime: {0}")]
    Runtime(#[from] std::io::Error),
}

impl Scenario {
    /// The same seed gives the same report.
    pub fn run(&self, seed: u64) -> Result<Report, RunError> {
        self.run_with(seed, &Controller::start)
    }

    /// Runs a controller whose ports or settings `rewire` has changed, such as one that is broken on purpose.
    #[cfg(feature = "testing")]
    pub fn run_rewired(&self, seed: u64, rewire: &dyn Fn(Wiring) -> Wiring) -> Result<Report, RunError> {
        self.run_with(seed, &|wiring| Controller::start(rewire(wiring)))
    }

    fn run_with(&self, seed: u64, start_replica: &dyn Fn(Wiring) -> Controller) -> Result<Report, RunError> {
        Ok(in_virtual_time(async {
            let mut run = Run::new(self, seed, start_replica);
            let played = run.play().await;
            let report = run.finish(seed);
            // Lets the runtime drop the stopped actors while it still runs.
            tokio::time::sleep(Duration::from_millis(1)).await;
            played.map(|()| report)
        })??)
    }
}

/// A step that is taken after so many writes of the controller, and at this time at the latest.
struct Deferred {
    writes: u32,
    latest: Timestamp,
    step: file::Step,
}

pub(super) struct Run<'a> {
    pub scenario: &'a Scenario,
    start_replica: &'a dyn Fn(Wiring) -> Controller,
    pub clock: Clock,
    pub rng: Xoshiro256PlusPlus,
    pub cluster: MemoryCluster,
    pub aws: Arc<SimulatedAws>,
    changes: UnboundedReceiver<Change>,
    happenings: UnboundedReceiver<Happening>,
    pub observer: Observer,
    pub expectations: Vec<ExpectationResult>,
    pub replicas: Replicas,
    deferred: Vec<Deferred>,
    next_tick: Timestamp,
    faults_at_last_tick: usize,
    _tasks: JoinSet<()>,
}

impl<'a> Run<'a> {
    fn new(scenario: &'a Scenario, seed: u64, start_replica: &'a dyn Fn(Wiring) -> Controller) -> Self {
        let (start, mut rng) = (scenario.start, Xoshiro256PlusPlus::seed_from_u64(seed));
        let clock = Clock::Virtual { epoch: start, started: Instant::now() };
        let eks = aws::cluster_in_memory();
        let cluster = MemoryCluster::new(clock);
        let aws = Arc::new(
            SimulatedAws::new(scenario.market.clone(), eks.clone(), clock, rng.random()).behaving(scenario.aws),
        );
        let (manager, silences) = Manager::new(cluster.clone(), scenario.bind_delay);
        let kubelets = Kubelets {
            cluster: Arc::new(Client::new(cluster.clone(), Writer::Other, Link::default(), rng.random())),
            eks,
            clock,
            timing: scenario.timing,
            heartbeat: Heartbeat::Implied(Box::new(move |node| _ = silences.send(node.to_owned()))),
        };
        let mut tasks = JoinSet::new();
        tasks.spawn(manager.run());
        tasks.spawn(aws.clone().run_spot_market());
        tasks.spawn(kubelets.run(aws.listen()));
        let conditions = Conditions {
            watch_delay: scenario.link.watch_delay,
            clock_skew: scenario.clock_skew.iter().map(|skew| skew.unsigned_abs()).max().unwrap_or_default(),
            settings: scenario.settings.clone(),
            boot_time: scenario.timing.boot.max(scenario.timing.metal_boot).saturating_add(scenario.aws.extra_time()),
            disturbed_at: start,
            ..Conditions::default()
        };
        let changes = cluster.store().subscribe(None);
        Self {
            observer: Observer::new(cluster.clone(), aws.clone(), conditions),
            happenings: aws.listen(),
            expectations: Vec::new(),
            replicas: Replicas::new(scenario.replicas.unwrap_or(1), start),
            deferred: Vec::new(),
            next_tick: start,
            faults_at_last_tick: 0,
            _tasks: tasks,
            changes,
            scenario,
            start_replica,
            clock,
            rng,
            cluster,
            aws,
        }
    }

    async fn play(&mut self) -> Result<(), FieldError> {
        for (at, step) in self.scenario.steps.iter().enumerate() {
            let is_last = at + 1 == self.scenario.steps.len();
            let calm = if is_last { self.scenario.ends_once_settled_for } else { None };
            self.follow_until(after(self.scenario.start, step.at), calm).await?;
            match step.after_writes {
                Some(writes) => self.defer(step.clone(), writes.get(), WRITES_AWAITED_FOR),
                None => self.take(step)?,
            }
        }
        Ok(())
    }

    pub fn defer(&mut self, step: file::Step, writes: u32, longest: Duration) {
        self.deferred.push(Deferred { writes, latest: self.clock.after(longest), step });
    }

    /// Observes each step at the instant of virtual time at which it happens. It ends early once settled for `calm`.
    async fn follow_until(&mut self, end: Timestamp, calm: Option<Duration>) -> Result<(), FieldError> {
        loop {
            // What has happened already is observed first, so that no check sees it in a later world.
            if self.happenings.is_empty() && self.changes.is_empty() {
                let now = self.clock.now();
                if let Some(at) = self.deferred.iter().position(|own| own.writes == 0 || own.latest <= now) {
                    let due = self.deferred.remove(at);
                    self.take(&due.step)?;
                    continue;
                }
            }
            let poll = if self.follow_handover() { self.clock.after(HANDOVER_POLL) } else { end };
            let next = end.min(poll).min(self.next_tick).min(self.replicas.next_start());
            let next = self.deferred.iter().map(|own| own.latest).fold(next, Timestamp::min);
            tokio::select! {
                biased;
                Some(happening) = self.happenings.recv() => self.observe(Step::Cloud(&happening)),
                Some(change) = self.changes.recv() => self.observe(Step::Cluster(&change)),
                () = tokio::time::sleep(self.clock.until(next)) => match self.clock.now() {
                    now if let Some(at) = self.replicas.due(now) => self.start_controller(at),
                    now if now >= self.next_tick => {
                        self.tick(now);
                        if self.deferred.is_empty() && calm.is_some_and(|calm| self.may_end(calm)) {
                            return Ok(());
                        }
                    }
                    now if now >= end => return Ok(()),
                    _ => {}
                },
            }
        }
    }

    fn may_end(&self, calm: Duration) -> bool {
        self.observer.look(|world| world.settled_for()) > calm
            && self.observer.promises().iter().all(|promise| promise.judged)
    }

    /// A write is seen before its answer is back, which is the worst moment for a crash.
    fn observe(&mut self, step: Step<'_>) {
        let is_write = match step {
            Step::Cluster(change) if matches!(change.key.kind, Kind::Event | Kind::Lease) => false,
            Step::Cluster(change) => change.by != Writer::Other,
            Step::Cloud(Happening::Launched(_) | Happening::Ends { was_asked: true, .. }) => true,
            Step::Cloud(_) | Step::Tick => false,
        };
        if let (Step::Cloud(_), Some(time)) = (step, self.aws.reclaimed_at()) {
            self.observer.conditions.disturb_until(time);
        }
        self.deferred.iter_mut().for_each(|own| own.writes = own.writes.saturating_sub(is_write.into()));
        self.observer.observe(step);
    }

    /// Times how long the replicas take to resume work after a mishap. Returns whether that is still under way.
    fn follow_handover(&mut self) -> bool {
        let (now, history) = (self.observer.elapsed(), &mut self.observer.history);
        history.overlaps += usize::from(self.replicas.overlap());
        let Some(open) = history.handovers.last_mut().filter(|last| last.until.is_none()) else { return false };
        open.until = self.replicas.are_at_work().then_some(now);
        open.until.is_none() && self.replicas.any_runs()
    }

    fn start_controller(&mut self, at: usize) {
        let client = Client::new(self.cluster.clone(), Writer::Controller, self.scenario.link, self.rng.random());
        let (namespace, lease, host) = ("kube-system".to_owned(), Election::LEASE.to_owned(), format!("replica-{at}"));
        let (line, election) = (client.line.clone(), Election { namespace, lease, host });
        let (now, skew) = (self.clock.now(), self.scenario.clock_skew.get(at).copied().unwrap_or_default());
        let wiring = Wiring {
            cluster: Arc::new(client),
            cloud: self.aws.clone(),
            compute: Arc::new(Inline),
            tracer: Arc::new(NoTracer),
            clock: Clock::Virtual { epoch: now.checked_add(skew).unwrap_or(now), started: Instant::now() },
            seed: self.rng.random(),
            identity: ClusterIdentity {
                name: aws::CLUSTER_NAME.to_owned(),
                interruption_queue: Some(aws::QUEUE_NAME.to_owned()),
                api_server: ApiServerIdentity { url: self.aws.cluster.endpoint.clone(), authorities: Vec::new() },
                ..ClusterIdentity::default()
            },
            role: self.scenario.replicas.map_or(Role::Alone, |_| Role::Replica(election)),
            settings: LiveSettings::fixed(self.scenario.settings.clone()),
            published_rates: self.scenario.market.interruption_rates.clone(),
        };
        self.replicas.start(at, (self.start_replica)(wiring), line);
        self.observer.note("ControllerStarted", "", "");
    }

    fn tick(&mut self, now: Timestamp) {
        let (conditions, faults) = (&mut self.observer.conditions, self.aws.active_faults());
        let troubles = self.cluster.troubles();
        let is_flaky = troubles.failing_share(now) + troubles.throttled_share(now) > 0.0;
        drop(troubles);
        let is_synced = self.replicas.are_at_work() && !is_flaky;
        conditions.synced_at = is_synced.then(|| conditions.synced_at.unwrap_or(now));
        let is_away = !self.replicas.any_runs() || is_flaky || conditions.is_stale(now);
        let failing_calls = Vec::from_iter(faults.iter().filter(|fault| fault.kind.strikes_calls()));
        if is_away || !failing_calls.is_empty() {
            conditions.cut_off_at = Some(now);
        }
        let have_faults_changed = std::mem::replace(&mut self.faults_at_last_tick, faults.len()) != faults.len();
        // A fault with a `match` strikes only some launches, and things can settle around it.
        if is_away || have_faults_changed || failing_calls.iter().any(|fault| fault.is_everywhere()) {
            conditions.disturb_until(now);
        }
        self.next_tick = after(now, TICK);
        self.observer.observe(Step::Tick);
    }

    fn finish(mut self, seed: u64) -> Report {
        self.observer.sample(true);
        let elapsed = self.observer.elapsed();
        let summary =
            self.observer.look(|world| Summary::new(world, &self.observer.history, self.observer.cost(), elapsed));
        let (promises, allowances) = (self.observer.promises(), self.observer.checks.allowances());
        let (Observer { timeline, samples, history, .. }, expectations) = (self.observer, self.expectations);
        let passed = promises.iter().all(|own| own.held) && expectations.iter().all(|own| own.held);
        Report { seed, passed, summary, promises, allowances, expectations, timeline, steps: history.steps, samples }
    }
}
