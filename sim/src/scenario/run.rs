//! Plays a scenario's timeline.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cloud::EksCluster;
use fleetwright_actors::ports::cluster::Key;
use fleetwright_actors::ports::{Clock, Inline, NoTracer};
use fleetwright_actors::runtime::in_virtual_time;
use fleetwright_actors::{ClusterIdentity, Controller, Election, Role, Wiring};
use fleetwright_engine::duration::{self, after};
use fleetwright_engine::error::FieldError;
use jiff::Timestamp;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::Instant;
use wildmatch::WildMatch;

use super::expectation::{Expectation, Moment};
use super::file::{Action, Scenario};
use super::history::Wait;
use super::observer::Observer;
use super::replicas::{Mishap, Replicas};
use super::report::{ExpectationResult, Report, Summary, seconds};
use crate::aws::{self, Happening, SimulatedAws};
use crate::cluster::{Change, Client, Link, Manager, MemoryCluster, Writer};
use crate::faults::{Fault, FaultKind};
use crate::kubelet::{Heartbeat, Kubelets};
use crate::promises::{Conditions, Step};

/// How often the checks look for missed deadlines.
const TICK: Duration = Duration::from_secs(5);
/// How finely a handover is timed.
const HANDOVER_POLL: Duration = Duration::from_millis(50);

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
        self.run_rewired(seed, &|wiring| wiring)
    }

    /// Runs a controller whose ports or settings `rewire` has changed, such as one that is broken on purpose.
    pub fn run_rewired(&self, seed: u64, rewire: &dyn Fn(Wiring) -> Wiring) -> Result<Report, RunError> {
        Ok(in_virtual_time(async {
            let mut run = Run::new(self, seed, rewire);
            let played = run.play().await;
            let report = run.finish(seed);
            // Lets the runtime drop the stopped actors while it still runs.
            tokio::time::sleep(Duration::from_millis(1)).await;
            played.map(|()| report)
        })??)
    }
}

struct Run<'a> {
    scenario: &'a Scenario,
    rewire: &'a dyn Fn(Wiring) -> Wiring,
    clock: Clock,
    rng: Xoshiro256PlusPlus,
    cluster: MemoryCluster,
    aws: Arc<SimulatedAws>,
    changes: UnboundedReceiver<Change>,
    happenings: UnboundedReceiver<Happening>,
    observer: Observer,
    expectations: Vec<ExpectationResult>,
    replicas: Replicas,
    next_tick: Timestamp,
    faults_at_last_tick: usize,
    _tasks: JoinSet<()>,
}

impl<'a> Run<'a> {
    fn new(scenario: &'a Scenario, seed: u64, rewire: &'a dyn Fn(Wiring) -> Wiring) -> Self {
        let (start, mut rng) = (scenario.start, Xoshiro256PlusPlus::seed_from_u64(seed));
        let clock = Clock::Virtual { epoch: start, started: Instant::now() };
        let eks = EksCluster {
            arn: aws::CLUSTER_ARN.to_owned(),
            endpoint: "https://cluster.invalid".to_owned(),
            certificate_authority: "c2ltdWxhdGVk".to_owned(),
            service_cidr: "10.96.0.0/16".to_owned(),
            version: "1.34".to_owned(),
        };
        let (cluster, aws) = (
            MemoryCluster::new(clock),
            Arc::new(SimulatedAws::new(scenario.market.clone(), eks.clone(), clock, rng.random())),
        );
        let (manager, silences) = Manager::new(cluster.clone());
        let kubelets = Kubelets {
            cluster: Arc::new(Client::new(cluster.clone(), Writer::Other, Link::default(), rng.random())),
            eks,
            clock,
            boot_time: scenario.boot_time,
            heartbeat: Heartbeat::Implied(Box::new(move |node| _ = silences.send(node.to_owned()))),
        };
        let mut tasks = JoinSet::new();
        tasks.spawn(manager.run());
        tasks.spawn(kubelets.run(aws.listen()));
        let conditions = Conditions {
            settings: scenario.settings.clone(),
            watch_delay: scenario.link.watch_delay,
            synced_at: None,
            disturbed_at: start,
            cut_off_at: start,
            had_bad_boots: false,
            longest_boot: scenario.boot_time,
        };
        let changes = cluster.store().subscribe(None);
        Self {
            observer: Observer::new(cluster.clone(), aws.clone(), conditions),
            happenings: aws.listen(),
            expectations: Vec::new(),
            replicas: Replicas::new(scenario.replicas.unwrap_or(1), start),
            next_tick: start,
            faults_at_last_tick: 0,
            _tasks: tasks,
            changes,
            scenario,
            rewire,
            clock,
            rng,
            cluster,
            aws,
        }
    }

    async fn play(&mut self) -> Result<(), FieldError> {
        for step in &self.scenario.steps {
            self.follow_until(after(self.scenario.start, step.at)).await;
            if !matches!(step.action, Action::Expect(_)) {
                self.observer.conditions.disturbed_at = self.clock.now();
            }
            self.act(&step.action).map_err(|problem| FieldError::new(&step.field, problem))?;
        }
        Ok(())
    }

    /// Observes each step at the instant of virtual time at which it happens.
    async fn follow_until(&mut self, end: Timestamp) {
        loop {
            let poll = if self.follow_handover() { self.clock.after(HANDOVER_POLL) } else { end };
            let next = end.min(poll).min(self.next_tick).min(self.replicas.next_start());
            tokio::select! {
                biased;
                Some(happening) = self.happenings.recv() => self.observer.observe(Step::Cloud(&happening)),
                Some(change) = self.changes.recv() => self.observer.observe(Step::Cluster(&change)),
                () = tokio::time::sleep(self.clock.until(next)) => match self.clock.now() {
                    now if let Some(at) = self.replicas.due(now) => self.start_controller(at),
                    now if now >= self.next_tick => self.tick(now),
                    now if now >= end => return,
                    _ => {}
                },
            }
        }
    }

    /// Returns whether one is under way.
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
        let wiring = Wiring {
            cluster: Arc::new(client),
            cloud: self.aws.clone(),
            compute: Arc::new(Inline),
            tracer: Arc::new(NoTracer),
            clock: self.clock,
            seed: self.rng.random(),
            identity: ClusterIdentity {
                name: aws::CLUSTER_NAME.to_owned(),
                interruption_queue: Some(aws::QUEUE_NAME.to_owned()),
                ..ClusterIdentity::default()
            },
            role: self.scenario.replicas.map_or(Role::Alone, |_| Role::Replica(election)),
            settings: self.scenario.settings.clone(),
        };
        self.replicas.start(at, Controller::start((self.rewire)(wiring)), line);
        self.observer.note("ControllerStarted", "", "");
    }

    fn tick(&mut self, now: Timestamp) {
        let (conditions, faults) = (&mut self.observer.conditions, self.aws.active_faults());
        let is_synced = self.replicas.are_at_work();
        conditions.synced_at = is_synced.then(|| conditions.synced_at.unwrap_or(now));
        if !self.replicas.any_runs() || faults.iter().any(|fault| fault.kind.strikes_calls()) {
            (conditions.cut_off_at, conditions.disturbed_at) = (now, now);
        }
        if std::mem::replace(&mut self.faults_at_last_tick, faults.len()) != faults.len() {
            conditions.disturbed_at = now;
        }
        self.next_tick = after(now, TICK);
        self.observer.observe(Step::Tick);
    }

    fn act(&mut self, action: &Action) -> Result<(), String> {
        match action {
            Action::Apply(objects) => {
                for (kind, object) in objects {
                    let key = Key::of(*kind, object);
                    self.cluster.store().apply(*kind, object).map_err(|error| format!("{key}: {error}"))?;
                }
                self.observer.note("Apply", "", format!("{} objects", objects.len()));
            }
            Action::Scale(pattern, replicas) => {
                for key in self.matching(pattern)? {
                    self.cluster.store().edit(&key, |workload| workload["spec"]["replicas"] = json!(replicas));
                }
                self.observer.note("Scale", pattern, format!("to {replicas}"));
            }
            Action::Delete { key: pattern, force } => {
                for key in self.matching(pattern)? {
                    let mut store = self.cluster.store();
                    if *force {
                        store.edit(&key, |object| object["metadata"]["finalizers"] = json!([]));
                    }
                    _ = store.delete(&key, "", force.then_some(0), Writer::Other);
                }
                self.observer.note("Delete", pattern, if *force { "by force" } else { "" });
            }
            Action::Fault(fault) => self.start_fault(fault),
            Action::Mishap(mishap, which, lasts) => {
                if self.replicas.strike(*mishap, *which, *lasts, self.clock.now()) == 0 {
                    return Err(format!("there is no {which:?} at that time").to_lowercase());
                }
                self.observer.conditions.synced_at = None;
                if self.observer.history.handovers.last().is_none_or(|last| last.until.is_some()) {
                    let from = self.observer.elapsed();
                    self.observer.history.handovers.push(Wait { from, until: None });
                }
                let (what, state) = match mishap {
                    Mishap::Crash => ("ControllerCrashed", "down"),
                    Mishap::Stop => ("ControllerStopped", "down"),
                    Mishap::CutOff => ("ControllerCutOff", "away"),
                };
                let who =
                    if self.scenario.replicas.is_some() { format!("{which:?}").to_lowercase() } else { String::new() };
                self.observer.note(what, who, format!("{state} for {}", duration::display(*lasts)));
            }
            Action::Expect(all) => all.iter().for_each(|expectation| self.judge(expectation)),
        }
        Ok(())
    }

    fn matching(&self, pattern: &Key) -> Result<Vec<Key>, String> {
        let (store, name) = (self.cluster.store(), WildMatch::new(&pattern.name));
        let keys = store.list(pattern.kind).map(|(key, _)| key);
        let keys: Vec<_> =
            keys.filter(|key| key.namespace == pattern.namespace && name.matches(&key.name)).cloned().collect();
        if keys.is_empty() { Err(format!("there is no {pattern} at that time")) } else { Ok(keys) }
    }

    fn start_fault(&mut self, fault: &Fault) {
        let conditions = &mut self.observer.conditions;
        conditions.had_bad_boots |= matches!(
            fault.kind,
            FaultKind::NeverJoins
                | FaultKind::SlowBoot
                | FaultKind::UnknownTaint
                | FaultKind::UnknownDaemon
                | FaultKind::SmallerNode
        );
        let slowness = [fault.down, fault.delay]
            .into_iter()
            .flatten()
            .fold(self.scenario.boot_time, |sum, span| sum.saturating_add(span.0));
        conditions.longest_boot = conditions.longest_boot.max(slowness);
        let scope =
            Some(fault.scope.requirements()).filter(|scope| !scope.is_empty()).map(|scope| format!("where {scope}"));
        let lasts = fault.lasts.map(|lasts| format!("for {}", duration::display(lasts.0)));
        let struck = self.aws.start_fault(fault.clone()).map(|count| format!("strikes {count}"));
        let detail: Vec<_> =
            [fault.action.clone(), fault.code.clone(), scope, lasts, struck].into_iter().flatten().collect();
        self.observer.note("Fault", format!("{:?}", fault.kind), detail.join(", "));
    }

    fn judge(&mut self, expectation: &Expectation) {
        let now = self.observer.elapsed();
        let actual = expectation.measure(&Moment {
            now,
            history: &self.observer.history,
            store: &self.cluster.store(),
            aws: &self.aws,
        });
        let held = actual.is_some_and(|value| expectation.allows(value));
        self.expectations.push(ExpectationResult { at: seconds(now), expected: expectation.to_string(), actual, held });
    }

    fn finish(mut self, seed: u64) -> Report {
        self.observer.sample();
        let summary = Summary::new(&self.observer.history, &self.aws, self.observer.elapsed());
        let (Observer { promises, timeline, samples, .. }, expectations) = (self.observer, self.expectations);
        let passed =
            promises.iter().all(|promise| promise.held) && expectations.iter().all(|expectation| expectation.held);
        Report { seed, passed, summary, promises, expectations, timeline, samples }
    }
}
