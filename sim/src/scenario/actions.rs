//! Carries out the steps of a timeline.

use std::time::Duration;

use fleetwright_actors::ports::cluster::{Key, Kind, Part};
use fleetwright_engine::duration;
use fleetwright_engine::error::FieldError;
use rand::seq::IndexedRandom;
use serde_json::json;
use wildmatch::WildMatch;

use super::expectation::Expectation;
use super::file::{Action, Selection, Step};
use super::history::Wait;
use super::replicas::{Mishap, Which};
use super::report::{ExpectationResult, seconds};
use super::run::Run;
use crate::cluster::{RECONNECTS_WITHIN, Writer};
use crate::faults::{Fault, FaultKind};

/// Why a step was not carried out.
enum Snag {
    /// Nothing matches. It holds what the step looked for.
    Absent(String),
    Refused(String),
}

impl Action {
    fn kind(&self) -> String {
        match self {
            Self::Apply(_) => "apply".to_owned(),
            Self::Scale(..) => "scale".to_owned(),
            Self::Delete { selection, force: false } => format!("delete {}", selection.pattern.kind.name()),
            Self::Delete { selection, force: true } => format!("force {}", selection.pattern.kind.name()),
            Self::Patch(selection, _) => format!("patch {}", selection.pattern.kind.name()),
            Self::Fault(fault) => format!("{:?}", fault.kind),
            Self::Mishap(Mishap::Crash, ..) => "crash".to_owned(),
            Self::Mishap(Mishap::Stop, ..) => "stop".to_owned(),
            Self::Mishap(Mishap::CutOff, ..) => "cutOff".to_owned(),
            Self::Mishap(Mishap::Panic(_), ..) => "panic".to_owned(),
            Self::FlakyApi(..) => "flakyApi".to_owned(),
            Self::ThrottledLists(..) => "throttledLists".to_owned(),
            Self::StaleWatch(..) => "staleWatch".to_owned(),
            Self::Bystander(kind, _) => format!("{kind:?}"),
            Self::Expect(_) => "expect".to_owned(),
        }
    }
}

impl Run<'_> {
    pub fn take(&mut self, step: &Step) -> Result<(), FieldError> {
        if !matches!(step.action, Action::Expect(_)) {
            self.observer.conditions.disturb_until(self.clock.now());
        }
        match self.act(step) {
            Ok(true) => *self.observer.history.steps.entry(step.action.kind()).or_default() += 1,
            Ok(false) => {}
            Err(Snag::Absent(what)) if step.is_optional => {
                self.observer.note("Skip", &step.field, format!("there is no {what}"));
            }
            Err(Snag::Absent(what)) => {
                return Err(FieldError::new(&step.field, format!("there is no {what} at that time")));
            }
            Err(Snag::Refused(problem)) => return Err(FieldError::new(&step.field, problem)),
        }
        Ok(())
    }

    /// Returns whether it had any effect.
    fn act(&mut self, step: &Step) -> Result<bool, Snag> {
        match &step.action {
            Action::Apply(objects) => {
                for (kind, object) in objects {
                    let key = Key::of(*kind, object);
                    let applied = self.cluster.store().apply(*kind, object);
                    applied.map_err(|error| Snag::Refused(format!("{key}: {error}")))?;
                }
                self.observer.note("Apply", "", format!("{} objects", objects.len()));
            }
            Action::Scale(selection, replicas) => {
                let (keys, subject) = self.select(selection)?;
                for key in keys {
                    self.cluster.store().edit(&key, |workload| workload["spec"]["replicas"] = json!(replicas));
                }
                self.observer.note("Scale", subject, format!("to {replicas}"));
            }
            Action::Delete { selection, force } => {
                let (keys, subject) = self.select(selection)?;
                for key in keys {
                    let mut store = self.cluster.store();
                    if *force {
                        store.edit(&key, |object| object["metadata"]["finalizers"] = json!([]));
                    }
                    _ = store.delete(&key, "", force.then_some(0), Writer::Other);
                }
                self.observer.note("Delete", subject, if *force { "by force" } else { "" });
            }
            Action::Patch(selection, patch) => {
                let (keys, subject) = self.select(selection)?;
                for key in keys {
                    let patched = self.cluster.store().patch(&key, Part::Main, patch, Writer::Other);
                    patched.map_err(|error| Snag::Refused(format!("{key}: {error}")))?;
                }
                self.observer.note("Patch", subject, patch);
            }
            Action::Fault(fault) => return Ok(self.start_fault(fault)),
            Action::Mishap(mishap, which, lasts) => self.strike(*mishap, *which, *lasts)?,
            Action::FlakyApi(share, lasts) => {
                self.cluster.troubles().flaky = (*share, self.clock.after(*lasts));
                self.observer.conditions.synced_at = None;
                let detail = format!("{:.0}% of calls fail for {}", share * 100.0, duration::display(*lasts));
                self.observer.note("FlakyApi", "", detail);
            }
            Action::ThrottledLists(share, lasts) => {
                self.cluster.troubles().throttled = (*share, self.clock.after(*lasts));
                self.observer.conditions.synced_at = None;
                self.note_stale_watches(*lasts);
                let detail = format!("{:.0}% of pages for {}", share * 100.0, duration::display(*lasts));
                self.observer.note("ThrottledLists", "", detail);
            }
            Action::StaleWatch(kind, lasts) => {
                self.cluster.troubles().stale_until.insert(*kind, self.clock.after(*lasts));
                self.note_stale_watches(*lasts);
                self.observer.note("StaleWatch", kind.name(), format!("for {}", duration::display(*lasts)));
            }
            Action::Bystander(kind, lasts) => {
                let arrived = kind.arrive(&mut self.cluster.store(), &self.aws);
                let name = arrived.ok_or_else(|| Snag::Absent("launched NodeClaim".to_owned()))?;
                let name = name.map_err(|error| Snag::Refused(error.to_string()))?;
                self.observer.note("Bystander", &name, format!("{kind:?}"));
                if let Some(lasts) = lasts {
                    let selection = Selection { pattern: Key::new(Kind::Node, &name), count: None };
                    let action = Action::Delete { selection, force: false };
                    self.defer(Step { is_optional: true, action, ..step.clone() }, u32::MAX, *lasts);
                }
            }
            Action::Expect(all) => all.iter().for_each(|expectation| self.judge(expectation)),
        }
        Ok(true)
    }

    fn note_stale_watches(&mut self, lasts: Duration) {
        self.observer.conditions.stale_watches.push((self.clock.now(), self.clock.after(lasts)));
    }

    /// The objects, and what to call them in the timeline.
    fn select(&mut self, Selection { pattern, count }: &Selection) -> Result<(Vec<Key>, String), Snag> {
        let (store, name) = (self.cluster.store(), WildMatch::new(&pattern.name));
        let is_meant = |key: &&Key| key.namespace == pattern.namespace && name.matches(&key.name);
        let keys = Vec::from_iter(store.list(pattern.kind).map(|(key, _)| key).filter(is_meant).cloned());
        match count {
            _ if keys.is_empty() => Err(Snag::Absent(pattern.to_string())),
            None => Ok((keys, pattern.to_string())),
            Some(count) => {
                let drawn = Vec::from_iter(keys.sample(&mut self.rng, *count).cloned());
                let subject = Vec::from_iter(drawn.iter().map(Key::to_string)).join(", ");
                Ok((drawn, subject))
            }
        }
    }

    fn strike(&mut self, mishap: Mishap, which: Which, lasts: Duration) -> Result<(), Snag> {
        let (role, panics) = (format!("{which:?}").to_lowercase(), self.replicas.panics());
        if self.replicas.strike(mishap, which, lasts, self.clock.now()) == 0 {
            return Err(Snag::Absent(role));
        }
        self.observer.history.past_panics += panics - self.replicas.panics();
        self.observer.conditions.synced_at = None;
        if self.observer.history.handovers.last().is_none_or(|last| last.until.is_some()) {
            let from = self.observer.elapsed();
            self.observer.history.handovers.push(Wait { from, until: None });
        }
        if mishap == Mishap::CutOff {
            self.note_stale_watches(lasts + RECONNECTS_WITHIN);
        }
        if mishap == Mishap::Panic("events") {
            self.observer.conditions.events_lost_at = Some(self.clock.now());
        }
        let lasts = duration::display(lasts);
        let (what, detail) = match mishap {
            Mishap::Crash => ("ControllerCrashed", format!("down for {lasts}")),
            Mishap::Stop => ("ControllerStopped", format!("down for {lasts}")),
            Mishap::CutOff => ("ControllerCutOff", format!("away for {lasts}")),
            Mishap::Panic(kind) => ("ActorsPanic", kind.to_owned()),
        };
        self.observer.note(what, if self.scenario.replicas.is_some() { &role } else { "" }, detail);
        Ok(())
    }

    /// Returns whether it is in force, or has struck something.
    fn start_fault(&mut self, fault: &Fault) -> bool {
        if fault.kind == FaultKind::KubeletRestart {
            let spans = [fault.down, fault.delay].into_iter().flatten().map(|span| span.0);
            let back_at = self.clock.after(spans.fold(Duration::ZERO, Duration::saturating_add));
            self.observer.conditions.disturb_until(back_at);
        }
        let scope = fault.scope.requirements();
        let scope = (!scope.is_empty()).then(|| format!("where {scope}"));
        let lasts = fault.lasts.map(|lasts| format!("for {}", duration::display(lasts.0)));
        let count = self.aws.start_fault(fault.clone());
        let struck = count.map(|count| format!("strikes {count}"));
        let detail: Vec<_> =
            [fault.action.clone(), fault.code.clone(), scope, lasts, struck].into_iter().flatten().collect();
        self.observer.note("Fault", format!("{:?}", fault.kind), detail.join(", "));
        count != Some(0)
    }

    fn judge(&mut self, expectation: &Expectation) {
        let now = self.observer.elapsed();
        let history = &self.observer.history;
        let panics = history.past_panics + self.replicas.panics();
        let actual = self.observer.look(|world| expectation.measure(world, history, now, panics));
        let held = actual.is_some_and(|value| expectation.allows(value));
        self.expectations.push(ExpectationResult { at: seconds(now), expected: expectation.to_string(), actual, held });
    }
}
