//! How a group's last moves went, which decides what it may try next. Losing it costs one more try.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::disruption::{DisruptionInput, Findings, Group, LoadHistory, SearchLimits};
use fleetwright_engine::duration;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Cause, Snapshot};
use fleetwright_engine::price::Price;
use fleetwright_engine::resources::Resources;
use jiff::Timestamp;

use super::attempts::{Attempt, Attempts, Ending};
use super::{Handles, telemetry};
use crate::protocol::{ClassOfferings, Revision};
use crate::runtime::Backoff;
use crate::settings::Settings;
use crate::telemetry::meters;

/// The wait after a move, for its pods to be bound or to be bought a node.
const COOL_DOWN: Duration = Duration::from_secs(5);
/// After a move with many new nodes has failed, at most so many are tried one by one.
const MOST_TRIALS: usize = 8;
const VAIN_MOVES: &str = "the last moves left the fleet no cheaper, so there are no more until its pods change";

/// All that a search goes on.
#[derive(PartialEq)]
struct Basis {
    fingerprint: u64,
    offerings: Revision<ClassOfferings>,
    settings: Arc<Settings>,
    halts: usize,
}

/// A pool's failed replacements.
#[derive(Default)]
struct Failures {
    halt: Backoff,
    /// How many single replacements must still succeed. That one does says little of whether there is room for many.
    trials: usize,
}

#[derive(Default)]
pub struct Record {
    /// What the last search that found nothing had to go on.
    searched: Option<Basis>,
    /// When that search is repeated even so, as time alone may change what it finds.
    repeat_at: Option<Timestamp>,
    /// The repeats come ever more seldom while nothing else changes.
    repeats: Backoff,
    offset: usize,
    /// How many candidates the searches since the last change have looked into.
    covered: usize,
    history: LoadHistory,
    /// The load for which the last moves were planned.
    planned_for: Resources,
    attempts: Attempts,
    /// By claim and what its pods ask for, how many of its moves bought a node in vain while the group had this `input`.
    in_vain: BTreeMap<Symbol, (Resources, usize)>,
    input: u64,
    /// By pool.
    failures: BTreeMap<Symbol, Failures>,
    /// By claim, how often its replacement has failed.
    unlucky: BTreeMap<Symbol, u32>,
    /// By pool.
    halts: BTreeMap<Symbol, (Timestamp, String)>,
    was_busy: bool,
    calm_at: Timestamp,
    /// The lowest price at which a round began for this demand, and the rounds since. kube-scheduler does not follow
    /// the plan, so rounds may gain nothing.
    ratchet: Option<(Resources, Price, usize)>,
}

impl Record {
    fn basis(&self, handles: &Handles, group: &Group) -> Basis {
        Basis {
            fingerprint: group.fingerprint,
            offerings: handles.planning.offerings.revision(),
            settings: handles.settings.get(),
            halts: self.halts.len(),
        }
    }

    pub fn forget_search(&mut self) {
        self.searched = None;
    }

    fn fail(&mut self, handles: &Handles, attempt: &Attempt, what: &str) {
        // A move that never happened says nothing of whether moves pay.
        self.ratchet = None;
        telemetry::count(meters::MOVE_FAILURES, "replace", attempt.cause, attempt.old.len());
        for claim in &attempt.old {
            *self.unlucky.entry(claim.name.clone()).or_default() += 1;
            let Some(pool) = claim.pool.as_ref().filter(|pool| !self.halts.contains_key(pool)) else { continue };
            let failures = self.failures.entry(pool.clone()).or_default();
            failures.trials = failures.trials.max(attempt.new.len().min(MOST_TRIALS));
            let until =
                handles.clock.after(failures.halt.next_delay(handles.settings.of_pool(Some(pool)).disruption.halt));
            self.halts
                .insert(pool.clone(), (until, format!("{what}, so no node of its pool is replaced until {until:.0}")));
        }
    }

    fn count_in_vain(&mut self, snapshot: &Snapshot, attempt: &Attempt) {
        for claim in &attempt.old {
            let (_, moves) = self.in_vain.entry(claim.name.clone()).or_insert((snapshot.demand_on(claim), 0));
            *moves += 1;
        }
    }

    fn conclude(
        &mut self,
        handles: &Handles,
        input: &DisruptionInput,
        group: &Group,
        attempt: &Attempt,
        ending: Ending,
    ) {
        match ending {
            Ending::Success => {
                let is_proven = |pool: &Symbol| attempt.old.iter().any(|claim| claim.pool.as_ref() == Some(pool));
                for (pool, failures) in &mut self.failures {
                    if is_proven(pool) && !self.halts.contains_key(pool) {
                        *failures = Failures { halt: Backoff::default(), trials: failures.trials.saturating_sub(1) };
                    }
                }
                self.failures.retain(|_, failures| failures.trials > 0);
            }
            Ending::Lost(new) => self.fail(handles, attempt, &format!("the replacement {new} has failed")),
            Ending::Unused(new) => {
                let why = attempt.misfit.as_ref().map_or("the node could not be retired in time", |own| &own.reason);
                let message = format!("The replacement {new} went unused: {why}");
                attempt.old.iter().for_each(|claim| handles.events.warn(&claim.object, "DisruptionFailed", &message));
                // If the load has not grown, pods from other nodes took the room, and they would take that of the next try too.
                let has_grown = !group.load.fits_in(&self.planned_for);
                if !(has_grown && attempt.misfit.as_ref().is_some_and(|own| own.is_overtaken)) {
                    self.count_in_vain(&input.snapshot, attempt);
                    self.fail(handles, attempt, &format!("the replacement {new} went unused"));
                }
            }
            Ending::Overtaken => {}
        }
        for (claim, mismatches) in attempt.misfit.iter().flat_map(|misfit| &misfit.mismatches) {
            handles.reporter.mismatches(claim, mismatches.clone());
        }
    }

    /// What a search may do, unless none is due; and when that may change.
    pub fn search_limits(
        &mut self,
        handles: &Handles,
        input: &DisruptionInput,
        group: &Group,
    ) -> (Option<SearchLimits>, Option<Timestamp>) {
        let (now, pace) = (handles.clock.now(), &handles.settings.get().disruption.search);
        self.history.note(now, &group.load);
        if self.input != group.input {
            self.input = group.input;
            self.in_vain.clear();
        }
        for (attempt, ending) in self.attempts.review(input, group) {
            self.conclude(handles, input, group, &attempt, ending);
        }
        if self.searched.as_ref().is_some_and(|searched| *searched != self.basis(handles, group)) {
            self.repeats.reset();
        }
        if self.repeat_at.take_if(|time| *time <= now).is_some() {
            self.forget_search();
        }
        self.halts.retain(|_, (until, _)| now < *until);
        self.unlucky.retain(|claim, _| input.snapshot.claims().contains_key(claim));
        self.in_vain.retain(|claim, (demand, _)| {
            input.snapshot.claims().get(claim).is_some_and(|claim| input.snapshot.demand_on(claim) == *demand)
        });
        if std::mem::replace(&mut self.was_busy, group.is_busy) {
            self.calm_at = duration::after(now, COOL_DOWN);
        }
        if !group.is_busy && now < self.calm_at {
            return (None, Some(self.calm_at));
        }
        let again_at = self.halts.values().map(|(until, _)| *until).chain(self.repeat_at).min();
        if !group.has_work() || self.searched == Some(self.basis(handles, group)) {
            return (None, again_at);
        }
        let is_vain = self.ratchet.is_some_and(|(demand, least, rounds)| {
            demand == group.demand && group.price >= least && rounds >= pace.max_vain_rounds
        });
        let given_up = self.in_vain.iter().filter(|(_, (_, moves))| *moves >= pace.max_vain_rounds);
        let search_limits = SearchLimits {
            halts: self.halts.iter().map(|(pool, (_, why))| (pool.clone(), why.clone())).collect(),
            cautious: self.failures.keys().cloned().collect(),
            failures: self.unlucky.clone(),
            given_up: BTreeSet::from_iter(given_up.map(|(claim, _)| claim.clone())),
            rest: is_vain.then(|| VAIN_MOVES.to_owned()),
            offset: self.offset,
            history: self.history.clone(),
        };
        (Some(search_limits), again_at)
    }

    pub fn note_search(&mut self, handles: &Handles, group: &Group, findings: &Findings) {
        let Findings { moves, partial, misfits, is_provisional, .. } = findings;
        misfits.iter().for_each(|misfit| self.attempts.note(misfit.clone()));
        moves.iter().for_each(|found| self.attempts.note_retiring(&found.old));
        self.repeat_at = is_provisional
            .then(|| handles.clock.after(self.repeats.next_delay(handles.settings.get().disruption.halt)));
        let (taken, of) = partial.unwrap_or_default();
        (self.offset, self.covered) = (self.offset.wrapping_add(taken), self.covered + taken);
        if moves.is_empty() {
            if self.covered >= of {
                (self.searched, self.covered) = (Some(self.basis(handles, group)), 0);
            }
            return;
        }
        (self.searched, self.covered, self.was_busy, self.planned_for) = (None, 0, true, group.load);
        self.repeats.reset();
        // Spreading spot costs money, and saving it again may undo the spread, so that does not start the count anew.
        if moves.iter().any(|found| !matches!(found.cause, Cause::Underutilized | Cause::Concentrated)) {
            self.ratchet = None;
        } else if !group.is_busy && moves.iter().any(|found| found.cause == Cause::Underutilized) {
            self.ratchet = Some(match self.ratchet {
                Some((demand, least, rounds)) if demand == group.demand && group.price >= least => {
                    (demand, least, rounds + 1)
                }
                _ => (group.demand, group.price, 0),
            });
        }
    }

    /// A move has no id if some of its claims could not be made.
    pub fn note_purchase(&mut self, handles: &Handles, id: Option<String>, attempt: Attempt) {
        if let Some(id) = id {
            return self.attempts.begin(id, attempt);
        }
        // One pool has made its claims, and the next could not.
        if !attempt.new.is_empty() {
            self.count_in_vain(&handles.view.snapshot(), &attempt);
        }
        self.fail(handles, &attempt, "a pool could not launch a replacement");
    }
}
