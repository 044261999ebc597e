//! The part of `fixed-point` that counts replacements which were launched, and whose old nodes stayed all the same.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_engine::duration::until;
use fleetwright_engine::model::ClassKey;
use jiff::Timestamp;

use super::records::{Claim, Move};
use super::{Allowance, Allowances, Step, Verdict, World};
use crate::faults::FaultKind;

/// So many rounds of them may one pool have within `WINDOW`, while nothing changes.
const MOST_ROUNDS: u64 = 3;
const WINDOW: Duration = Duration::from_secs(3600);
/// So many moves may bring up a node for one old node and its pods, and leave it empty, however far apart they are.
const MOST_FOR_A_NODE: u64 = 3;
/// What begins this close together is one round, as a large pool makes many moves at once.
const ROUND: Duration = Duration::from_secs(60);

/// When a pool's rounds of something began.
#[derive(Default)]
pub struct Rounds(Vec<Timestamp>);

impl Rounds {
    /// Returns how many there have been in the window that ends with this one.
    pub fn add(&mut self, at: Timestamp, window: Duration) -> u64 {
        self.0.retain(|began| until(*began, at) < window);
        if self.0.iter().all(|began| until(*began, at).max(until(at, *began)) > ROUND) {
            self.0.push(at);
        }
        self.0.len() as u64
    }
}

#[derive(Default)]
pub struct VainMoves {
    /// By move, its replacements that have had an instance, each with whether anyone could have foreseen its failure.
    launched: BTreeMap<String, BTreeMap<String, bool>>,
    /// By the pool of the old nodes, since the last disturbance.
    rounds: BTreeMap<String, Rounds>,
    /// By old node and the classes of its pods, the moves whose nodes came up and stayed empty since then.
    unused: BTreeMap<(String, BTreeSet<ClassKey>), u64>,
    disturbed_at: Timestamp,
}

impl VainMoves {
    pub fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let records = world.records;
        if std::mem::replace(&mut self.disturbed_at, world.conditions.disturbed_at) != self.disturbed_at {
            self.rounds.clear();
            self.unused.clear();
        }
        let Some((claim, change)) = step.claim(world) else { return Ok(()) };
        if change.starts_deletion() && claim.budget_reason().is_some() {
            // It may be the old node of a move, which has then done some good.
            self.launched
                .retain(|id, _| records.moves.get(id).is_some_and(|own| !own.stated.claims.contains(&claim.name)));
        }
        let Some(replaces) = &claim.replaces else { return Ok(()) };
        let had_instance = records.claim_before.as_ref().is_some_and(|before| before.instance.is_some());
        if !had_instance && let Some(machine) = records.machine_of(claim) {
            // A smaller node says how large it is, so one is enough to learn from. The other faults call for trials.
            let is_avoidable = !machine.is_spoilt() || machine.spoilers().all(|kind| kind == FaultKind::SmallerNode);
            self.launched.entry(replaces.id.clone()).or_default().insert(claim.name.clone(), is_avoidable);
        }

        // A move is given up when a replacement of it is dropped, or when another move begins for one of its nodes.
        let mut given_up = BTreeSet::new();
        if change.starts_deletion() {
            given_up.insert(replaces.id.clone());
        } else if change.old.is_none() {
            let shares_a_node = |other: &Move| other.stated.claims.iter().any(|old| replaces.claims.contains(old));
            let others = self.launched.keys().filter(|id| **id != replaces.id);
            given_up.extend(others.filter(|id| records.moves.get(id).is_some_and(shares_a_node)).cloned());
        }
        given_up.iter().try_for_each(|id| self.judge(id, world, allowances))
    }

    /// The move has been given up.
    fn judge(&mut self, id: &str, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let records = world.records;
        let (Some(launched), Some(given_up)) = (self.launched.remove(id), records.moves.get(id)) else { return Ok(()) };
        let staying = Vec::from_iter(records.claims_named(&given_up.stated.claims).filter(|old| !old.is_retiring()));
        if staying.len() != given_up.stated.claims.len() {
            return Ok(());
        }
        let Some(old) = staying.first() else { return Ok(()) };
        let mut new = launched.keys().map(|name| records.claims.get(name));
        let is_unused = |claim: &Claim| claim.initialized_at.is_some() && records.workloads_of(claim).next().is_none();
        if let Some(first) = launched.keys().next()
            && given_up.began_at >= self.disturbed_at
            && new.all(|claim| claim.is_some_and(is_unused))
        {
            for old in &staying {
                let classes = records.workloads_of(old).map(|pod| pod.class).collect();
                let moves = self.unused.entry((old.name.clone(), classes)).or_default();
                *moves += 1;
                if !allowances.covers(Allowance::VainReplacement, first, *moves, MOST_FOR_A_NODE) {
                    let old = &old.name;
                    return Err(format!("{first} was bought in vain to replace {old}, which makes {moves} times"));
                }
            }
        }
        for (claim, is_avoidable) in &launched {
            if !is_avoidable || given_up.began_at < self.disturbed_at {
                allowances.count(Allowance::VainReplacement, claim);
                continue;
            }
            let rounds = self.rounds.entry(old.pool.clone()).or_default().add(given_up.began_at, WINDOW);
            if !allowances.covers(Allowance::VainReplacement, claim, rounds, MOST_ROUNDS) {
                return Err(format!(
                    "{claim} was bought in vain to replace {}, and pool {} has done that {rounds} times within an hour",
                    old.name, old.pool
                ));
            }
        }
        Ok(())
    }
}
