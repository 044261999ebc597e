//! The controller's promises, each as a check on what really happens in a simulation.
//!
//! The checks read the objects' JSON and the simulated account. They see none of the controller's state, and work out
//! budgets, limits, offerings and where a pod may run by themselves, so that an error there cannot excuse itself. They use
//! the engine only to parse objects.

mod allowances;
mod conditions;
mod consent;
mod crash_only;
mod drains;
mod fixed_point;
mod leftovers;
mod limits;
mod no_global_wait;
mod no_harm;
mod no_leak;
mod one_home;
mod oracle;
mod ownership;
mod progress;
mod records;
mod selectors;
#[cfg(test)]
mod tests;
mod vain_moves;
mod world;

use serde::Serialize;

use self::allowances::Allowances;
pub use self::allowances::{Allowance, AllowanceUse};
pub(crate) use self::conditions::Conditions;
pub(crate) use self::fixed_point::WATCHED_FOR;
pub(crate) use self::ownership::BYSTANDER;
pub(crate) use self::records::{Records, is_owned_by};
pub(crate) use self::world::World;
use crate::aws::Happening;
use crate::cluster::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Promise {
    NoGlobalWait,
    OneHome,
    Progress,
    NoLeak,
    Limits,
    Consent,
    FixedPoint,
    CrashOnly,
    Ownership,
    NoLeftovers,
    NoHarm,
}

impl std::fmt::Display for Promise {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PromiseResult {
    pub name: Promise,
    /// No violation was seen. That means little unless it was judged.
    pub held: bool,
    /// The run gave the check the time and the facts that it needs.
    pub judged: bool,
    /// How it was first broken.
    pub violation: Option<String>,
    pub not_judged_because: Option<String>,
}

/// One step of a simulation.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Cluster(&'a Change),
    Cloud(&'a Happening),
    /// Time has passed, which is how a deadline is missed.
    Tick,
}

/// An error says how the promise was broken.
type Verdict = Result<(), String>;

trait Check {
    fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict;

    /// Why a run that ended now would not have put the promise to the test.
    fn unjudged(&self, _world: &World<'_>) -> Option<String> {
        None
    }
}

struct Entry {
    promise: Promise,
    check: Box<dyn Check>,
    violation: Option<String>,
}

pub(crate) struct Checks {
    entries: Vec<Entry>,
    allowances: Allowances,
    has_synced: bool,
}

impl Checks {
    pub fn new() -> Self {
        let checks: [(Promise, Box<dyn Check>); 11] = [
            (Promise::NoGlobalWait, Box::<no_global_wait::NoGlobalWait>::default()),
            (Promise::OneHome, Box::<one_home::OneHome>::default()),
            (Promise::Progress, Box::<progress::Progress>::default()),
            (Promise::NoLeak, Box::<no_leak::NoLeak>::default()),
            (Promise::Limits, Box::<limits::Limits>::default()),
            (Promise::Consent, Box::<consent::Consent>::default()),
            (Promise::FixedPoint, Box::<fixed_point::FixedPoint>::default()),
            (Promise::CrashOnly, Box::<crash_only::CrashOnly>::default()),
            (Promise::Ownership, Box::new(ownership::Ownership)),
            (Promise::NoLeftovers, Box::<leftovers::NoLeftovers>::default()),
            (Promise::NoHarm, Box::<no_harm::NoHarm>::default()),
        ];
        let entries = checks.into_iter().map(|(promise, check)| Entry { promise, check, violation: None }).collect();
        Self { entries, allowances: Allowances::default(), has_synced: false }
    }

    /// The promises that this step breaks. Each is reported once.
    pub fn after(&mut self, step: Step<'_>, world: &World<'_>) -> Vec<(Promise, String)> {
        self.has_synced |= world.conditions.synced_at.is_some();
        let mut broken = Vec::new();
        for entry in self.entries.iter_mut().filter(|entry| entry.violation.is_none()) {
            if let Err(how) = entry.check.check(step, world, &mut self.allowances) {
                broken.push((entry.promise, how.clone()));
                entry.violation = Some(how);
            }
        }
        broken
    }

    /// As they would stand if the run ended now.
    pub fn results(&self, world: &World<'_>) -> Vec<PromiseResult> {
        let result = |entry: &Entry| {
            let not_judged_because = if entry.violation.is_some() {
                None
            } else if !self.has_synced {
                Some("the controller never got to work".to_owned())
            } else {
                entry.check.unjudged(world)
            };
            PromiseResult {
                name: entry.promise,
                held: entry.violation.is_none(),
                judged: not_judged_because.is_none(),
                violation: entry.violation.clone(),
                not_judged_because,
            }
        };
        self.entries.iter().map(result).collect()
    }

    pub fn allowances(&self) -> Vec<AllowanceUse> {
        self.allowances.uses()
    }
}
