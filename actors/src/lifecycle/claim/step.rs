//! A claim's state machine, as a function of what is known. It does nothing itself.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus as Status};
use fleetwright_engine::health::Stage;
use fleetwright_engine::model::{BoundPods, Claim, EndCause, Node, Pod, Role, Snapshot};
use fleetwright_engine::taints::Taint;
use fleetwright_engine::{duration, names};
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::drain::{Drain, Progress};
use super::evictions::Evictions;
use super::telemetry::Marks;
use crate::ports::cluster::{Key, Kind};
use crate::protocol::ClassOfferings;
use crate::protocol::hold::USHER_PATIENCE;
use crate::protocol::launch_record::{Launched, Record, State};
use crate::settings::Settings;

/// Karpenter calls a node drained while it still waits for this.
pub const VOLUMES_DETACHED: &str = "VolumesDetached";
/// The reason of `Drained` while a pod or a volume holds the drain up.
const BLOCKED: &str = "Blocked";

/// kube-scheduler binds a pod some time after it has chosen the node, and no taint stops that.
pub const BINDING_LANDS_WITHIN: Duration = Duration::from_secs(5);
/// How often a step that waits for a fresh view looks again.
const STALE_VIEW_POLL: Duration = Duration::from_secs(1);
/// How often an overdue node that is in use is looked at, since no change to a volume wakes its claim.
const IN_USE_POLL: Duration = Duration::from_secs(60);
/// How often EC2 is asked about the instance of a node that is not Ready.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);
/// How often EC2 is asked about an instance that is ending.
const TERMINATION_POLL: Duration = Duration::from_secs(5);

pub struct Facts {
    pub claim: Arc<Claim>,
    pub node: Option<Arc<Node>>,
    pub bound_pods: BoundPods,
    /// The pool that bought it no longer exists.
    pub is_orphan: bool,
    /// Its class, if that is resolved as it is now.
    pub class: Option<Arc<ClassOfferings>>,
    pub evictions: Evictions,
    /// When the last launch that AWS's rate limits held back goes ahead, or went.
    pub launches_wait_until: Option<Timestamp>,
    pub extra_launch_time: Duration,
    pub snapshot: Snapshot,
    pub is_view_stale: bool,
    /// A leader that has since lost its Lease planned it.
    pub is_from_former_leader: bool,
    pub settings: Arc<Settings>,
    pub now: Timestamp,
}

/// What saves repeating a call. Losing it is harmless.
#[derive(Debug, Default)]
pub struct Memory {
    /// When this actor took the claim over. The time that no controller ran counts against no launch.
    pub since: Timestamp,
    pub probed_at: Option<Timestamp>,
    pub network_asked_at: Option<Timestamp>,
    /// As a probe has found it.
    pub address: Option<Ipv4Addr>,
    /// The instance has stopped or is ending, so nothing runs on it.
    pub instance_is_down: bool,
    /// The instance has ended.
    pub instance_is_gone: bool,
    /// Why it is down, in EC2's words.
    pub state_reason: Option<String>,
    /// Since when the node has had the taint, by this actor's own write.
    pub tainted_at: Option<Timestamp>,
    pub is_cordoned: bool,
    pub has_warned_of_boot: bool,
    /// The taint of an order that was withdrawn has been lifted.
    pub is_uncordoned: bool,
    /// The node's hold has been ended here.
    pub is_opened: bool,
    /// What the API server has confirmed not to exist.
    pub absent: Option<Key>,
    pub is_gone: bool,
    pub drain: Drain,
    pub marks: Marks,
}

impl Memory {
    pub fn new(since: Timestamp) -> Self {
        Self { since, ..Self::default() }
    }
}

#[derive(Debug, PartialEq)]
pub enum Step {
    AddFinalizer,
    /// Launch, or find out what an open record came to, by this deadline.
    Launch(Timestamp),
    /// Copy the instance of a closed record into the status.
    Adopt(Launched),
    Register,
    /// End a hold that the usher has not.
    Open,
    Initialize,
    Report(Box<Status>),
    /// Ask EC2 how the instance is.
    Probe,
    /// Ask EC2 for the subnet and security groups of an instance that another controller has launched.
    RecordNetwork,
    /// Store the instance's address, by which its own Node is told from one that only states it.
    RecordAddress,
    /// Count a failure against the pool, and delete the claim.
    Fail(Stage, Finding),
    /// Say that the node stays although it is not initialized.
    WarnOfBoot,
    /// Delete a claim that has never been launched, so that its pods are looked at anew.
    Withdraw,
    /// Take `do-not-disrupt` off the claim, so that it can be lifted on the Node.
    LeaveDoNotDisruptToNode,
    /// Keep new pods off a node that has an order.
    Taint,
    /// Carry out an order, unless something has come up since that forbids it.
    Retire,
    Uncordon,
    Annotate(Vec<(String, String)>),
    /// Ask the API server whether the object is gone. The claim may have been written by another replica,
    /// and be ahead of this one's other watches.
    ConfirmAbsent(Key),
    Delete(&'static str),
    Cordon,
    Evict(Vec<Arc<Pod>>),
    /// Delete pods whatever protects them, as the deadline has come.
    Force(Vec<Arc<Pod>>),
    ConfirmDrained,
    Terminate,
    Release,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Do(Step),
    /// Work out which of these pods have no place to go, and tell the drain.
    FindRoom(Vec<Arc<Pod>>),
    /// Work out whether the drain must give way to others, and tell it.
    FindTurn,
    /// Until something changes, or until this time.
    Wait(Option<Timestamp>),
}

pub fn next(facts: &Facts, memory: &mut Memory) -> Next {
    let claim = &facts.claim;
    let has_finalizer = claim.object.has_finalizer(names::TERMINATION_FINALIZER);
    match (claim.is_deleting(), has_finalizer) {
        (true, false) => Next::Wait(None),
        (false, false) => Next::Do(Step::AddFinalizer),
        _ if claim.provider_id().is_none() => unlaunched(facts, memory),
        (true, true) => terminating(facts, memory),
        (false, true) => launched(facts, memory),
    }
}

fn once_absent(kind: Kind, name: Option<&str>, memory: &Memory, step: Step) -> Step {
    name.map(|name| Key::new(kind, name))
        .filter(|key| memory.absent.as_ref() != Some(key))
        .map_or(step, Step::ConfirmAbsent)
}

fn without_node(claim: &Claim, memory: &Memory, step: Step) -> Step {
    once_absent(Kind::Node, claim.object.status.node_name.as_deref().filter(|name| !name.is_empty()), memory, step)
}

impl Facts {
    pub fn launch_timeout(&self) -> Duration {
        self.settings.claim.launch_timeout.saturating_add(self.extra_launch_time)
    }
}

fn unlaunched(facts: &Facts, memory: &Memory) -> Next {
    let (claim, timeout) = (&facts.claim, facts.launch_timeout());
    let deadline =
        duration::after(facts.launches_wait_until.map_or(memory.since, |turn| turn.max(memory.since)), timeout);
    let record = Record::of(&claim.object);
    let state = record.as_ref().ok().and_then(Option::as_ref).map(|record| &record.state);
    let problem = claim.problem.as_ref().map(ToString::to_string);
    let problem = problem.or_else(|| Some(format!("the annotation {}: {}", names::LAUNCH, record.as_ref().err()?)));
    Next::Do(match (state, problem) {
        (Some(State::Launched(instance)), _) => Step::Adopt(instance.clone()),
        (Some(State::Open(_)), _) if claim.is_deleting() => Step::Launch(duration::after(facts.now, timeout)),
        _ if claim.is_deleting() => Step::Release,
        (None, None) if facts.is_from_former_leader && claim.replacement.is_none() => Step::Withdraw,
        _ if facts.is_orphan && facts.now < deadline => {
            once_absent(Kind::NodePool, claim.pool.as_deref(), memory, Step::Delete("its pool is gone"))
        }
        (_, Some(problem)) => {
            return report(facts, Finding::fails(Status::LAUNCHED, "Invalid", problem)).unwrap_or(Next::Wait(None));
        }
        _ if facts.now >= deadline => {
            let last = claim.object.status.conditions.get(Status::LAUNCHED).map(|last| format!(": {}", last.message));
            let message = format!("no instance after {}{}", duration::display(timeout), last.unwrap_or_default());
            Step::Fail(Stage::Answer, Finding::fails(Status::LAUNCHED, "LaunchTimeout", message))
        }
        _ => Step::Launch(deadline),
    })
}

fn launched(facts: &Facts, memory: &Memory) -> Next {
    let (claim, settings) = (&facts.claim, &facts.settings.claim);
    let node = facts.node.as_deref();
    let is_initialized = claim.is(Status::INITIALIZED);
    if memory.instance_is_down {
        if is_initialized {
            return Next::Do(Step::Delete("its instance is no longer running"));
        }
        let why = memory.state_reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        let message = format!("the instance ended before its node was initialized{why}");
        return Next::Do(Step::Fail(Stage::Boot, Finding::fails(Status::INITIALIZED, "InstanceGone", message)));
    }
    let is_ready = node.is_some_and(|node| node.is_ready());
    let is_tainted = || node.is_some_and(|node| node.taints.contains(&Taint::disrupted()));
    match claim.order() {
        Some(EndCause::Interrupted) => return Next::Do(Step::Delete("its instance is being interrupted")),
        Some(EndCause::Unhealthy) if !is_ready => return Next::Do(Step::Delete("its node is unhealthy")),
        Some(_) if node.is_some() && memory.tainted_at.is_none() => return Next::Do(Step::Taint),
        Some(_) => return once_all_is_seen(facts, memory, Step::Retire),
        None if !memory.is_uncordoned && is_tainted() => return Next::Do(Step::Uncordon),
        None => {}
    }
    if let annotations @ [_, ..] = &facts.adoption()[..] {
        return Next::Do(Step::Annotate(annotations.to_vec()));
    }
    if facts.has_do_not_disrupt_of_template() {
        return Next::Do(Step::LeaveDoNotDisruptToNode);
    }
    let started = |condition| claim.since(condition).or(claim.created()).unwrap_or(memory.since);
    let is_held = node.is_some_and(|node| node.is_held) && !memory.is_opened;
    let held_since = if is_held { claim.since(Status::REGISTERED) } else { None };
    let hold_ends = held_since.map(|since| duration::after(since, settings.longest_hold));
    let is_reserved = node.is_some_and(|node| node.is_reserved) && !memory.is_opened;
    let reservation_ends = is_reserved.then(|| match claim.since(Status::INITIALIZED) {
        Some(opened) => duration::after(opened, USHER_PATIENCE),
        None => duration::after(started(Status::REGISTERED), settings.longest_hold),
    });
    if hold_ends.is_some_and(|time| is_initialized || time <= facts.now)
        || reservation_ends.is_some_and(|time| time <= facts.now)
    {
        return Next::Do(Step::Open);
    }
    let deadline = match (node, claim.is(Status::REGISTERED)) {
        (None, true) => return Next::Do(without_node(claim, memory, Step::Delete("its Node is gone"))),
        (Some(node), _) if node.is_deleting() && !claim.has_lost(node) => {
            return Next::Do(Step::Delete("its Node is being deleted"));
        }
        (Some(_), false) => return Next::Do(Step::Register),
        // Before the deadline, as the Node may have joined while no controller ran.
        (None, false) if !unmatched_nodes(facts).is_empty() => return Next::Do(Step::RecordAddress),
        (None, false) => {
            Some((started(Status::LAUNCHED), settings.registration_timeout, Status::REGISTERED, "RegistrationTimeout"))
        }
        (Some(node), true) => {
            let pods = || Vec::from_iter(facts.bound_pods.pods.values().map(Arc::as_ref)).into_iter();
            if !is_initialized && (claim.shortcoming(node).is_none() || claim.serves_without_resources(node, pods())) {
                return Next::Do(Step::Initialize);
            }
            if let Some(step) = change_status(facts, |status| observe(facts, node, status)) {
                return step;
            }
            let (start, timeout) = (started(Status::REGISTERED), settings.initialization_timeout);
            (!is_initialized).then_some((start, timeout, Status::INITIALIZED, "InitializationTimeout"))
        }
    };
    let mut due = deadline.map(|(start, timeout, ..)| duration::after(start, timeout));
    if let Some((_, timeout, kind, reason)) = deadline
        && due.is_some_and(|due| due <= facts.now)
    {
        if facts.is_view_stale {
            return Next::Wait(Some(duration::after(facts.now, STALE_VIEW_POLL)));
        }
        if !claim.is(Status::REGISTERED) || !is_in_use(facts) {
            let waiting_for = claim.object.status.conditions.get(kind).map_or("", |condition| &condition.message);
            let message = format!("not {} after {}: {waiting_for}", kind.to_lowercase(), duration::display(timeout));
            return Next::Do(Step::Fail(Stage::Boot, Finding::fails(kind, reason, message)));
        }
        if !memory.has_warned_of_boot {
            return Next::Do(Step::WarnOfBoot);
        }
        due = Some(duration::after(facts.now, IN_USE_POLL));
    }
    let ask_at = (is_initialized && claim.object.annotation(names::NETWORK).is_none())
        .then(|| memory.network_asked_at.map_or(facts.now, |last| duration::after(last, PROBE_INTERVAL)));
    if ask_at.is_some_and(|time| time <= facts.now) {
        return Next::Do(Step::RecordNetwork);
    }
    probe_or_wait(facts, memory, due.into_iter().chain(ask_at).chain(hold_ends).chain(reservation_ends).min())
}

/// The Nodes that state the claim's instance, while the address that would tell which is its own is not known.
fn unmatched_nodes(facts: &Facts) -> Vec<&Arc<Node>> {
    let is_known = facts.claim.object.annotation(names::ADDRESS).is_some();
    if is_known { Vec::new() } else { facts.snapshot.applicants(&facts.claim).collect() }
}

/// A workload that is stopping still has its grace period.
fn is_live(facts: &Facts, pod: &Pod) -> bool {
    pod.occupies() || (pod.role == Role::Workload && !facts.is_stuck(pod))
}

fn is_in_use(facts: &Facts) -> bool {
    let Facts { claim, bound_pods, snapshot, now, .. } = facts;
    bound_pods.pods.values().any(|pod| is_live(facts, pod))
        || bound_pods.last_departure.is_some_and(|time| *now < duration::after(time, BoundPods::LONGEST_GAP))
        || facts.node.as_ref().is_some_and(|node| claim.is_pinned(node) || snapshot.hold_on(node).is_some())
}

/// Takes the step once every pod that was on its way to the node before the taint can be seen.
fn once_all_is_seen(facts: &Facts, memory: &Memory, step: Step) -> Next {
    let landed = memory.tainted_at.map(|time| duration::after(time, BINDING_LANDS_WITHIN));
    let fresh = facts.is_view_stale.then(|| duration::after(facts.now, STALE_VIEW_POLL));
    let deadline = if facts.claim.is_deleting() { facts.claim.drain_deadline() } else { None };
    match landed.max(fresh).map(|time| time.min(deadline.unwrap_or(Timestamp::MAX))) {
        Some(time) if facts.now < time => Next::Wait(Some(time)),
        _ => Next::Do(step),
    }
}

/// Brings the conditions that mirror the node up to date.
fn observe(facts: &Facts, node: &Node, status: &mut Status) {
    facts.note_drift(status);
    let claim = &facts.claim;
    let mut set = |finding| status.conditions.set(finding, claim.object.metadata.generation, facts.now);
    if let Some(finding) = claim.health(node) {
        set(finding);
    }
    if !claim.is(Status::INITIALIZED) {
        if let Some((reason, message)) = claim.shortcoming(node) {
            set(Finding::pending(Status::INITIALIZED, reason, message));
        }
        return;
    }
    if facts.bound_pods.pods.values().any(|pod| pod.occupies()) {
        status.last_pod_event_time = facts.pod_event_to_store().map(Time).or(status.last_pod_event_time.take());
        return status.conditions.remove(Status::EMPTY);
    }
    set(Finding::holds(Status::EMPTY));
    // Stored times have whole seconds. Rounding up keeps a node from going early.
    let whole = |time: Timestamp| time.round(TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil)).ok();
    let emptied = if claim.is(Status::EMPTY) { facts.bound_pods.last_departure } else { Some(facts.now) };
    status.last_pod_event_time = claim.last_pod_event().max(emptied.and_then(whole)).map(Time);
}

/// A node that is interrupted or not Ready may have lost its instance, which nothing else would tell.
fn probe_or_wait(facts: &Facts, memory: &Memory, until: Option<Timestamp>) -> Next {
    let is_sound = facts.node.as_ref().is_some_and(|node| node.is_ready()) && !facts.claim.is_interrupted();
    if memory.instance_is_down || is_sound {
        return Next::Wait(until);
    }
    // A node that has been Ready is asked about at once. One that is booting is given time.
    let was_ready =
        facts.claim.object.status.conditions.get(Status::NODE_HEALTHY).is_some() || facts.claim.is_deleting();
    let first = duration::after(memory.since, if was_ready { Duration::ZERO } else { PROBE_INTERVAL });
    match memory.probed_at.map_or(first, |last| duration::after(last, PROBE_INTERVAL)) {
        due if due <= facts.now => Next::Do(Step::Probe),
        due => Next::Wait(Some(until.map_or(due, |until| until.min(due)))),
    }
}

fn terminating(facts: &Facts, memory: &mut Memory) -> Next {
    let claim = &facts.claim;
    if memory.instance_is_gone {
        return Next::Do(Step::Release);
    }
    if claim.is(Status::INSTANCE_TERMINATING) {
        let last = memory.probed_at.unwrap_or(Timestamp::MIN);
        return match duration::after(last, TERMINATION_POLL) {
            due if due <= facts.now => Next::Do(Step::Terminate),
            due => Next::Wait(Some(due)),
        };
    }
    let awaits_volumes =
        claim.object.status.conditions.get(VOLUMES_DETACHED).is_some_and(|own| own.status == ConditionStatus::Unknown);
    let is_overdue = claim.drain_deadline().is_some_and(|deadline| deadline <= facts.now);
    let is_drained = claim.is(Status::DRAINED) && !awaits_volumes;
    if memory.instance_is_down || is_drained || (facts.node.is_none() && is_overdue) {
        return Next::Do(Step::Terminate);
    }
    if facts.node.is_none() {
        // Its Node may have joined unmatched or unseen, and have pods.
        if unmatched_nodes(facts).iter().any(|node| facts.snapshot.pods_on(&node.name).any(|pod| is_live(facts, pod))) {
            return Next::Do(Step::RecordAddress);
        }
        if facts.is_view_stale && !claim.is(Status::REGISTERED) {
            return Next::Wait(Some(duration::after(facts.now, STALE_VIEW_POLL)));
        }
        return Next::Do(without_node(claim, memory, Step::Terminate));
    }
    if !memory.is_cordoned {
        return Next::Do(Step::Cordon);
    }
    // The pods of an unhealthy node that is down cannot be counted on to stop, so its drain has no time at all.
    let is_down = !facts.is_view_stale && facts.node.as_ref().is_some_and(|node| !node.is_ready());
    if claim.order() == Some(EndCause::Unhealthy) && is_down && !is_overdue {
        return Next::Do(Step::Annotate(vec![(names::TERMINATION_TIMESTAMP.to_owned(), format!("{:.0}", facts.now))]));
    }
    match memory.drain.progress(facts) {
        Progress::Force(pods) => Next::Do(Step::Force(pods)),
        Progress::Done => once_all_is_seen(facts, memory, Step::ConfirmDrained),
        Progress::Evict(pods) => Next::Do(Step::Evict(pods)),
        Progress::FindRoom(pods) => Next::FindRoom(pods),
        Progress::FindTurn => Next::FindTurn,
        Progress::Waiting { until, blocker } => {
            let finding = match blocker {
                Some(blocker) => Finding::fails(Status::DRAINED, BLOCKED, blocker),
                None => Finding::pending(Status::DRAINED, "Draining", "waiting for evicted pods to stop"),
            };
            report(facts, finding).unwrap_or_else(|| probe_or_wait(facts, memory, until))
        }
    }
}

/// What holds the drain up, if the status says that something does.
pub fn drain_blocker(status: &Status) -> Option<&String> {
    status.conditions.get(Status::DRAINED).filter(|drained| drained.reason == BLOCKED).map(|drained| &drained.message)
}

fn report(facts: &Facts, finding: Finding) -> Option<Next> {
    change_status(facts, |status| status.conditions.set(finding, facts.claim.object.metadata.generation, facts.now))
}

/// The step that writes a change of status, if it changes anything.
fn change_status(facts: &Facts, change: impl FnOnce(&mut Status)) -> Option<Next> {
    let old = &facts.claim.object.status;
    let mut status = old.clone();
    change(&mut status);
    (status != *old).then(|| Next::Do(Step::Report(Box::new(status))))
}
