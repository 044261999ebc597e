//! What a pool has learned from launches that failed.
//!
//! Each failure suspends what was tried. Further failures widen the suspension to the narrowest scope that
//! explains them all. When its back-off ends, one trial launch is let through, and success lifts it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use crate::labels::{Labels, Symbol};
use crate::offerings::{Exclusion, Offerings};
use crate::requirements::{Requirement, Requirements};
use crate::schedule::{Bidder, Demand, NewNode, Packing, RefusalReason};
use crate::{duration, names};

/// The labels that a suspension can be limited by, from the narrowest.
const DIMENSIONS: [&str; 6] = [
    names::INSTANCE_TYPE,
    names::INSTANCE_FAMILY,
    names::GPU_MANUFACTURER,
    names::ARCH,
    names::ZONE,
    names::CAPACITY_TYPE,
];
/// A capacity error already makes its own offering unavailable. It suspends more only after so many strikes, which are
/// failures of launches one after another.
const CAPACITY_STRIKES: u32 = 3;
/// A suspension that has had no trial for this long after its back-off is dropped at the next failure.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);
const SUCCESSES_KEPT: usize = 64;

/// The step at which a claim failed. Only a claim that passes the same step, or a later one, lifts the suspension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Stage {
    Capacity,
    /// EC2 replies to the launch call.
    Answer,
    Launch,
    Boot,
    /// The node takes the pods that it was bought for.
    Fit,
}

/// A set of offerings: for each of [`DIMENSIONS`], the values that a launch had or could have had. `None` stands for a
/// label that is absent, and a key without an entry matches any value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope(BTreeMap<&'static str, BTreeSet<Option<Symbol>>>);

impl Scope {
    pub fn of(offerings: impl IntoIterator<Item = Labels>) -> Self {
        let mut scope = Self::default();
        for labels in offerings {
            for key in DIMENSIONS {
                scope.0.entry(key).or_default().insert(labels.get(key).cloned());
            }
        }
        scope
    }

    pub fn of_node(node: &NewNode, offerings: &Offerings) -> Self {
        let types = node.instance_types.iter().filter_map(|name| offerings.node_type(name));
        let mut scope = Self::of(types.map(|kind| kind.labels.clone()));
        scope.0.insert(names::ZONE, node.zones.iter().cloned().map(Some).collect());
        scope.0.insert(names::CAPACITY_TYPE, [Some(node.capacity_type.name().into())].into());
        scope
    }

    /// Widens the scope to every instance type, for a failure that says nothing about the type.
    pub fn of_any_type(mut self) -> Self {
        self.0.retain(|key, _| [names::ZONE, names::CAPACITY_TYPE].contains(key));
        self
    }

    fn covers(&self, other: &Self) -> bool {
        self.0.iter().all(|(key, values)| other.0.get(key).is_some_and(|theirs| theirs.is_subset(values)))
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().all(|(key, values)| other.0.get(key).is_none_or(|theirs| !theirs.is_disjoint(values)))
    }

    /// Keeps the dimensions in which the two agree, which are the only ones that could be the cause.
    fn common(&self, other: &Self) -> Self {
        let shared = self.0.iter().filter_map(|(key, ours)| {
            let theirs = other.0.get(key)?;
            (ours.is_subset(theirs) || theirs.is_subset(ours)).then(|| (*key, ours | theirs))
        });
        Self(shared.collect())
    }

    pub fn requirements(&self) -> Requirements {
        self.0.iter().map(|(key, values)| (key, Requirement::among(values))).collect()
    }
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let named = |key: &str| {
            let values: Vec<_> = self.0.get(key)?.iter().flatten().map(Symbol::as_str).collect();
            let more = if values.len() > 4 { format!(" and {} more", values.len() - 4) } else { String::new() };
            (!values.is_empty()).then(|| values[..values.len().min(4)].join(", ") + &more)
        };
        let types = DIMENSIONS[..4].iter().find_map(|key| named(key)).unwrap_or_else(|| "every type".to_owned());
        let terms = named(names::CAPACITY_TYPE).map(|terms| format!(" ({terms})")).unwrap_or_default();
        write!(f, "{types}{terms} in {}", named(names::ZONE).unwrap_or_else(|| "every zone".to_owned()))
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub stage: Stage,
    pub scope: Scope,
    pub message: String,
    /// When the claim was created. One from before the last strike was already under way then, and adds no strike.
    pub claimed_at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Suspension {
    pub scope: Scope,
    pub message: String,
    pub until: Timestamp,
    /// The claim that is making the trial launch now.
    pub trial: Option<Symbol>,
    pub stage: Stage,
    strikes: u32,
    began: Timestamp,
    last_strike: Timestamp,
}

impl Suspension {
    fn strikes_in_force(&self) -> u32 {
        if self.stage == Stage::Capacity { self.strikes.saturating_sub(CAPACITY_STRIKES - 1) } else { self.strikes }
    }

    pub fn awaits_trial(&self, now: Timestamp) -> bool {
        self.trial.is_none() && self.until <= now
    }

    pub fn exclusion(&self) -> Exclusion {
        Exclusion { scope: self.scope.requirements(), reason: self.to_string() }
    }
}

impl std::fmt::Display for Suspension {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} failed ({}); ", self.scope, self.message)?;
        match &self.trial {
            Some(claim) => write!(f, "{claim} is trying again"),
            None => write!(f, "one launch may try again from {:.0}", self.until),
        }
    }
}

/// For comparing with a claim's creation time, which the API server cuts to the second.
fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[derive(Clone, Debug, Default)]
pub struct Health {
    suspensions: Vec<Suspension>,
    successes: VecDeque<(Timestamp, Stage, Scope)>,
}

impl Health {
    pub fn suspensions(&self) -> impl Iterator<Item = &Suspension> {
        self.suspensions.iter().filter(|suspension| suspension.strikes_in_force() > 0)
    }

    /// Records a failure, and returns its suspension if one is in force. The back-off doubles within its bounds.
    pub fn fail(&mut self, failure: Failure, now: Timestamp, backoff: (Duration, Duration)) -> Option<&Suspension> {
        self.suspensions.retain(|old| old.trial.is_some() || duration::after(old.until, FORGOTTEN_AFTER) > now);
        let is_disproved = |old: &Suspension, wider: &Scope| {
            let mut recent = self.successes.iter().filter(|(at, ..)| *at >= old.began);
            recent.any(|(_, stage, scope)| *stage >= old.stage && wider.covers(scope))
        };
        let alike = self.suspensions.iter().enumerate().filter(|(_, old)| old.stage == failure.stage);
        let widened = alike.map(|(at, old)| (at, old, old.scope.common(&failure.scope)));
        let narrowest = widened
            .filter(|(_, old, wider)| old.scope.covers(&failure.scope) || !is_disproved(old, wider))
            .max_by_key(|(_, _, wider)| wider.0.len())
            .map(|(at, _, wider)| (at, wider));

        let mut suspension = match narrowest {
            Some((at, scope)) => Suspension { scope, message: failure.message, ..self.suspensions.remove(at) },
            None => Suspension {
                scope: failure.scope,
                message: failure.message,
                until: now,
                trial: None,
                stage: failure.stage,
                strikes: 0,
                began: whole_second(now),
                last_strike: Timestamp::MIN,
            },
        };
        if failure.claimed_at >= suspension.last_strike {
            suspension.strikes += 1;
            suspension.last_strike = whole_second(now);
            suspension.trial = None;
        }
        let doublings = suspension.strikes_in_force().saturating_sub(1).min(20);
        suspension.until = duration::after(now, backoff.0.saturating_mul(1 << doublings).min(backoff.1));
        self.suspensions.push(suspension);
        self.suspensions.last().filter(|suspension| suspension.strikes_in_force() > 0)
    }

    /// Records that a claim made at `claimed_at` passed a stage, and returns the suspensions that this lifts.
    pub fn succeed(&mut self, stage: Stage, scope: Scope, claimed_at: Timestamp, now: Timestamp) -> Vec<Suspension> {
        let disproved =
            |old: &mut Suspension| stage >= old.stage && claimed_at >= old.began && old.scope.covers(&scope);
        let lifted = self.suspensions.extract_if(.., disproved).filter(|old| old.strikes_in_force() > 0).collect();
        self.successes.push_front((now, stage, scope));
        self.successes.truncate(SUCCESSES_KEPT);
        lifted
    }

    /// Whether a launch in this scope may start.
    pub fn allows(&self, scope: &Scope, now: Timestamp) -> bool {
        self.suspensions().filter(|old| old.scope.overlaps(scope)).all(|old| old.awaits_trial(now))
    }

    /// As [`Self::allows`]. If the launch may start, it becomes the trial of each suspension that its scope overlaps.
    pub fn admit(&mut self, claim: &Symbol, scope: impl FnOnce() -> Scope, now: Timestamp) -> bool {
        if self.suspensions().next().is_none() {
            return true;
        }
        let scope = scope();
        let may_start = self.allows(&scope, now);
        let touches = |old: &&mut Suspension| may_start && old.strikes_in_force() > 0 && old.scope.overlaps(&scope);
        self.suspensions.iter_mut().filter(touches).for_each(|old| old.trial = Some(claim.clone()));
        may_start
    }

    /// Packs with at most one node in each suspended scope. The pods of any more go to the pool's other offerings.
    pub fn pack(mut self, mut bidder: Bidder, demands: &[Demand], now: Timestamp) -> Packing {
        let mut packing = bidder.pack(demands);
        let is_refused =
            |node: &mut NewNode| !self.admit(&"a new claim".into(), || Scope::of_node(node, &bidder.offerings), now);
        let refused: Vec<_> = packing.nodes.extract_if(.., is_refused).collect();
        if refused.is_empty() {
            return packing;
        }
        let mut rest = demands.to_vec();
        rest.iter_mut().for_each(|demand| demand.count = 0);
        for node in &refused {
            bidder.headroom.give_back(&node.charge);
            node.pods.iter().for_each(|(at, count)| rest[*at].count += count);
        }
        bidder.exclusions.extend(self.suspensions().map(Suspension::exclusion));
        packing.nodes.extend(bidder.pack(&rest).nodes);
        Packing { shortfall: RefusalReason::OnTrial { pool: bidder.pool.name.clone() }, ..packing }
    }

    /// Ends the trials whose claims are no longer under way.
    pub fn end_trials(&mut self, is_under_way: impl Fn(&Symbol) -> bool) {
        for suspension in &mut self.suspensions {
            suspension.trial.take_if(|claim| !is_under_way(claim));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(35));

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn scope(kind: &str, arch: &str, zone: &str) -> Scope {
        let family = kind.split('.').next().unwrap();
        let values = [kind, family, arch, zone, "spot"];
        let keys = [names::INSTANCE_TYPE, names::INSTANCE_FAMILY, names::ARCH, names::ZONE, names::CAPACITY_TYPE];
        Scope::of([keys.into_iter().zip(values).collect()])
    }

    fn fail(health: &mut Health, stage: Stage, scope: Scope, second: i64) -> Option<(String, i64)> {
        let failure = Failure { stage, scope, message: "refused".into(), claimed_at: at(second) };
        health.fail(failure, at(second), BACKOFF).map(|found| (found.scope.to_string(), found.until.as_second()))
    }

    #[test]
    fn failures_widen_to_what_they_have_in_common() {
        let mut health = Health::default();
        let mut step =
            |kind, arch, zone, second| fail(&mut health, Stage::Launch, scope(kind, arch, zone), second).unwrap();
        assert_eq!(step("c7g.large", "arm64", "a", 0), ("c7g.large (spot) in a".into(), 10));
        assert_eq!(step("c7g.xlarge", "arm64", "a", 1), ("c7g (spot) in a".into(), 21));
        assert_eq!(step("m7g.large", "arm64", "b", 2), ("arm64 (spot) in every zone".into(), 37));
    }

    #[test]
    fn a_scope_never_widens_over_what_has_just_worked() {
        let mut health = Health::default();
        fail(&mut health, Stage::Launch, scope("c7g.large", "arm64", "a"), 0);
        health.succeed(Stage::Launch, scope("r7g.large", "arm64", "a"), at(1), at(2));
        fail(&mut health, Stage::Launch, scope("m7g.large", "arm64", "a"), 3);
        let scopes: Vec<_> = health.suspensions().map(|found| found.scope.to_string()).collect();
        assert_eq!(scopes, ["c7g.large (spot) in a", "m7g.large (spot) in a"]);
    }

    #[test]
    fn one_trial_runs_at_a_time_and_must_pass_the_stage_that_failed() {
        let (mut health, tried) = (Health::default(), scope("c7g.large", "arm64", "a"));
        fail(&mut health, Stage::Boot, tried.clone(), 0);
        assert!(!health.admit(&"early".into(), || tried.clone(), at(9)));
        assert!(health.admit(&"elsewhere".into(), || scope("c7g.large", "arm64", "b"), at(9)));
        assert!(health.admit(&"trial".into(), || tried.clone(), at(10)));
        assert!(!health.admit(&"second".into(), || tried.clone(), at(11)));
        assert!(health.succeed(Stage::Launch, tried.clone(), at(10), at(12)).is_empty());
        assert_eq!(health.succeed(Stage::Boot, tried.clone(), at(10), at(50)).len(), 1);
        assert!(health.admit(&"second".into(), || tried.clone(), at(50)));
    }

    #[test]
    fn capacity_errors_suspend_only_on_the_third_wave() {
        let mut health = Health::default();
        let mut step = |kind, second| fail(&mut health, Stage::Capacity, scope(kind, "amd64", "a"), second);
        assert_eq!([step("m5.large", 0), step("c5.large", 1)], [None, None]);
        assert_eq!(step("r5.large", 2), Some(("amd64 (spot) in a".into(), 12)));
    }
}
