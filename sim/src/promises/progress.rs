//! Once things have settled, a pod is pending only if no pool can serve it, and it has been told why.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::duration::after;
use fleetwright_engine::model::NamespacedName;
use jiff::Timestamp;

use super::oracle::placement::{Answer, Sight, Supplies};
use super::records::Pod;
use super::{Allowance, Allowances, Check, Step, Verdict, World};

/// The oracle is slow, so it is not asked at every tick.
const ASKS_EVERY: Duration = Duration::from_secs(30);
/// From the moment when a pool can launch a node until its instance runs.
const LAUNCHED_WITHIN: Duration = Duration::from_secs(30);
/// The controller repeats a `FailedScheduling` Event after half an hour, and checks for that every five minutes.
const RETOLD_WITHIN: Duration = Duration::from_mins(35);

#[derive(Default)]
pub struct Progress {
    explained: BTreeSet<NamespacedName>,
    /// The oracle's last answer for each pod that is overdue or about to be.
    answers: BTreeMap<NamespacedName, Answer>,
    servable_since: BTreeMap<NamespacedName, Timestamp>,
    /// By claim.
    sights: BTreeMap<String, Sight>,
    asked_at: Timestamp,
    /// Nothing that an answer rests on has changed since then.
    is_unchanged: bool,
    /// Why the last look left a pod undecided.
    open_question: Option<String>,
}

impl Check for Progress {
    fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        if let Some((id, _)) = step.pod()
            && !world.records.pending.contains(&id)
        {
            self.explained.remove(&id);
            self.answers.remove(&id);
            self.servable_since.remove(&id);
        }
        if let Some((id, "FailedScheduling" | "FailedLaunch")) = step.event_on_pod()
            && world.records.pending.contains(&id)
        {
            self.explained.insert(id);
        }
        match step.claim(world) {
            Some((claim, change)) if change.old.is_none() => {
                self.sights.insert(claim.name.clone(), Sight::of_new_claim(world));
            }
            Some((claim, change)) if change.new.is_none() => _ = self.sights.remove(&claim.name),
            _ => {}
        }
        match step {
            Step::Tick => self.look(world, allowances),
            Step::Cluster(change) if matches!(change.key.kind, Kind::Event | Kind::Lease) => Ok(()),
            _ => {
                self.is_unchanged = false;
                Ok(())
            }
        }
    }

    fn unjudged(&self, world: &World<'_>) -> Option<String> {
        world.too_short_for(Duration::ZERO).or_else(|| self.open_question.clone())
    }
}

/// For how long the pod has been pending with nothing to disturb the controller.
fn waited(pod: &Pod, world: &World<'_>) -> Duration {
    world.since(pod.pending_since.unwrap_or(world.now).max(world.conditions.disturbed_at))
}

/// The longest that a new node takes to be bought, to boot and to be opened.
fn delivery_time(world: &World<'_>) -> Duration {
    let holds = world.records.pools.keys().map(|pool| world.settings_of(pool).claim.longest_hold);
    LAUNCHED_WITHIN.saturating_add(world.conditions.boot_time).saturating_add(holds.max().unwrap_or_default())
}

impl Progress {
    fn look(&mut self, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        self.open_question = None;
        if world.records.pending.is_empty() {
            return Ok(());
        }
        let (limit, delivery) = (world.settling_time(), delivery_time(world));
        // Asking starts early, so that a pod which was servable all along fails as soon as it is overdue.
        let asked_from = limit.saturating_sub(delivery.saturating_add(ASKS_EVERY));
        // One that came after things had settled, as by an expiry, may not be overdue before the run ends.
        let came_late = |pod: &Pod| pod.pending_since >= Some(world.settles_at());
        let is_due =
            |pod: &&Pod| waited(pod, world) > if came_late(pod) { delivery.min(asked_from) } else { asked_from };
        self.ask(world.records.pending_pods().filter(is_due).collect(), world);
        for pod in world.records.pending_pods() {
            if waited(pod, world) > limit {
                self.judge(pod, delivery, world, allowances)?;
            } else if !came_late(pod) || self.answers.get(&pod.id).is_some_and(|answer| !answer.nodes.is_empty()) {
                self.open_question = Some(format!("pod {} is pending, and is not overdue yet", pod.id));
            }
        }
        Ok(())
    }

    fn ask(&mut self, pods: Vec<&Pod>, world: &World<'_>) {
        let has_all = pods.len() == self.answers.len() && pods.iter().all(|pod| self.answers.contains_key(&pod.id));
        let is_current = self.is_unchanged && world.conditions.disturbed_at < self.asked_at;
        if has_all && (is_current || world.since(self.asked_at) < ASKS_EVERY) {
            return;
        }
        (self.asked_at, self.is_unchanged) = (world.now, true);
        self.answers.clear();
        if !pods.is_empty() {
            let supplies = Supplies::new(world, &self.sights);
            let mut by_likeness = BTreeMap::new();
            for pod in pods.iter().filter_map(|pod| world.store.model.pod(&pod.id)) {
                let claims = Vec::from_iter(pod.volumes.iter().filter_map(|volume| volume.claim(&pod.id)));
                let likeness = (&pod.class, &pod.id.namespace, &pod.labels, claims, pod.created);
                let answer = by_likeness.entry(likeness).or_insert_with(|| supplies.serve(pod));
                self.answers.insert(pod.id.clone(), answer.clone());
            }
        }
        let servable = self.answers.iter().filter(|(_, answer)| !answer.nodes.is_empty());
        let since = |id: &NamespacedName| self.servable_since.get(id).copied().unwrap_or(world.now);
        self.servable_since = servable.map(|(id, _)| (id.clone(), since(id))).collect();
    }

    /// The pod is overdue.
    fn judge(&mut self, pod: &Pod, delivery: Duration, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let (id, records) = (&pod.id, world.records);
        let Some((answer, pending_since)) = self.answers.get(id).zip(pod.pending_since) else { return Ok(()) };
        let complaint = || format!("pod {id} has been pending for {} s", world.since(pending_since).as_secs());
        if let Some((pool, node)) = answer.nodes.first_key_value() {
            let servable_for = self.servable_since.get(id).map_or(Duration::ZERO, |since| world.since(*since));
            let overdue_for = waited(pod, world).saturating_sub(world.settling_time());
            let patience = world.bad_boots_time(pool);
            let is_recent = |at: Option<&Timestamp>| at.is_some_and(|at| pending_since <= after(*at, patience));
            let is_spoilt = is_recent(records.spoilt_classes.get(&pod.class))
                || answer.nodes.keys().all(|pool| is_recent(records.spoilt_pools.get(pool)));
            let is_excused = (is_spoilt
                && allowances.covers(Allowance::BadBootWait, id, overdue_for.as_secs(), patience.as_secs()))
                || allowances.covers(Allowance::NewRoom, id, servable_for.as_secs(), delivery.as_secs());
            if !is_excused {
                return Err(format!("{}, and a pool could serve it: {pool} could launch {node}", complaint()));
            }
            self.open_question = Some(format!("pod {id} is pending, and may yet get its node"));
        } else if !self.explained.contains(id) {
            let lost_for = world.event_lost_at(pending_since).map(|time| world.since(time).as_secs());
            let is_excused = |seconds| allowances.covers(Allowance::LostRefusal, id, seconds, RETOLD_WITHIN.as_secs());
            if !lost_for.is_some_and(is_excused) {
                return Err(format!("{}, and nothing says why", complaint()));
            }
            self.open_question = Some(format!("pod {id} is pending, and may yet be told why"));
        } else if let Some(unknown) = &answer.unknown {
            self.open_question = Some(format!("pod {id} is pending, and the check does not model {unknown}"));
        } else if answer.has_full_partner {
            allowances.count(Allowance::FullPartner, id);
        }
        Ok(())
    }
}
