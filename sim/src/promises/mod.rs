//! The controller's promises, each as a check on what really happens in a simulation.
//!
//! The checks read the store and the simulated account, never the controller's own state.

mod consent;
mod crash_only;
mod fixed_point;
mod leftovers;
mod limits;
mod no_global_wait;
mod no_leak;
mod one_home;
mod ownership;
mod progress;
mod world;

use serde::Serialize;

pub(crate) use self::ownership::BYSTANDER;
pub(crate) use self::world::{Conditions, World};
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
}

impl std::fmt::Display for Promise {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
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
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict;
}

/// The promises that still hold, each with its check.
#[derive(Default)]
pub(crate) struct Checks(Vec<(Promise, Box<dyn Check>)>);

impl Checks {
    pub fn new() -> Self {
        Self(vec![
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
        ])
    }

    pub fn promises(&self) -> impl Iterator<Item = Promise> {
        self.0.iter().map(|(promise, _)| *promise)
    }

    /// The promises that this step breaks. Each is reported once.
    pub fn after(&mut self, step: Step<'_>, world: &World<'_>) -> Vec<(Promise, String)> {
        let mut broken = Vec::new();
        self.0.retain_mut(|(promise, check)| {
            check.check(step, world).map_err(|how| broken.push((*promise, how))).is_ok()
        });
        broken
    }
}
