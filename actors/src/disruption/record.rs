//! How a group's last moves went, which decides what it may try next. Losing it costs one more try.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::disruption::{Cause, Group, Licence, Move};
use fleetwright_engine::duration;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Snapshot};
use fleetwright_engine::price::Price;
use fleetwright_engine::resources::Resources;
use jiff::Timestamp;

use super::telemetry;
use crate::env::Env;
use crate::meters;
use crate::runtime::Backoff;

#[derive(Clone)]
pub struct Replaced {
    pub cause: Cause,
    pub claims: Arc<[Arc<Claim>]>,
}

#[derive(Default)]
pub struct Record {
    /// What the last search that found nothing had to go on.
    searched: Option<(u64, u64, usize)>,
    offset: usize,
    /// How many candidates the searches since the last change have looked into.
    covered: usize,
    /// Replacements that are not initialized yet, each with the claims that it replaces.
    awaited: Vec<(Symbol, Replaced)>,
    /// By pool, its failed replacements in a row.
    failures: BTreeMap<Symbol, Backoff>,
    /// By claim, how often its replacement has failed.
    unlucky: BTreeMap<Symbol, u32>,
    /// By pool.
    halts: BTreeMap<Symbol, (Timestamp, String)>,
    was_busy: bool,
    last_move: Option<Timestamp>,
    calm_at: Timestamp,
    /// The lowest price at which a round began for this demand, and the rounds since. kube-scheduler does not follow
    /// the plan, so rounds may gain nothing.
    ratchet: Option<(Resources, Price, usize)>,
}

impl Record {
    fn basis(&self, env: &Env, group: &Group) -> (u64, u64, usize) {
        (group.fingerprint, env.offerings_published.get(), self.halts.len())
    }

    pub fn forget_search(&mut self) {
        self.searched = None;
    }

    fn fail(&mut self, env: &Env, old: &Replaced, what: &str) {
        // A move that never happened says nothing of whether moves pay.
        self.ratchet = None;
        telemetry::count(meters::MOVE_FAILURES, "replace", old.cause, old.claims.len());
        for claim in old.claims.iter() {
            *self.unlucky.entry(claim.name.clone()).or_default() += 1;
            let Some(pool) = claim.pool.as_ref().filter(|pool| !self.halts.contains_key(pool)) else { continue };
            let failures = self.failures.entry(pool.clone()).or_default();
            let until = env.clock.after(failures.next_delay(env.settings_of(Some(pool)).disruption.halt));
            self.halts
                .insert(pool.clone(), (until, format!("{what}, so no node of its pool is replaced until {until:.0}")));
        }
    }

    /// What a search may do, unless none is due; and when that may change.
    pub fn licence(&mut self, env: &Env, snapshot: &Snapshot, group: &Group) -> (Option<Licence>, Option<Timestamp>) {
        let (now, pace) = (env.now(), &env.settings().disruption.search);
        for (name, old) in std::mem::take(&mut self.awaited) {
            match snapshot.claims().get(&name) {
                Some(claim) if claim.is(NodeClaimStatus::INITIALIZED) => {
                    let is_proven = |pool: &Symbol| old.claims.iter().any(|claim| claim.pool.as_ref() == Some(pool));
                    self.failures.retain(|pool, _| self.halts.contains_key(pool) || !is_proven(pool));
                }
                Some(claim) if !claim.is_retiring() => self.awaited.push((name, old)),
                _ => self.fail(env, &old, &format!("the replacement {name} has failed")),
            }
        }
        self.halts.retain(|_, (until, _)| now < *until);
        self.unlucky.retain(|claim, _| snapshot.claims().contains_key(claim));
        if std::mem::replace(&mut self.was_busy, group.is_busy) {
            self.calm_at = duration::after(now, pace.cool_down);
        }
        let spill = group.booting_since.filter(|since| {
            self.last_move.is_some_and(|last| *since <= duration::after(last, pace.spill_boots_within))
        });
        let calm_at =
            spill.map_or(self.calm_at, |since| self.calm_at.max(duration::after(since, pace.spill_boots_within)));
        if !group.is_busy && now < calm_at {
            return (None, Some(calm_at));
        }
        let is_vain = self.ratchet.is_some_and(|(demand, least, rounds)| {
            demand == group.demand && group.price >= least && rounds >= pace.max_vain_rounds
        });
        let licence = Licence {
            halts: self.halts.iter().map(|(pool, (_, why))| (pool.clone(), why.clone())).collect(),
            cautious: self.failures.keys().cloned().collect(),
            failures: self.unlucky.clone(),
            rest: is_vain.then(|| {
                "the last moves left the fleet no cheaper, so there are no more until its pods change".to_owned()
            }),
            offset: self.offset,
        };
        (
            (self.searched != Some(self.basis(env, group))).then_some(licence),
            self.halts.values().map(|(until, _)| *until).min(),
        )
    }

    pub fn note_search(&mut self, env: &Env, group: &Group, moves: &[Move], partial: Option<(usize, usize)>) {
        let (taken, of) = partial.unwrap_or_default();
        (self.offset, self.covered) = (self.offset.wrapping_add(taken), self.covered + taken);
        if moves.is_empty() {
            if self.covered >= of {
                (self.searched, self.covered) = (Some(self.basis(env, group)), 0);
            }
            return;
        }
        (self.searched, self.covered, self.last_move, self.was_busy) = (None, 0, Some(env.now()), true);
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

    pub fn note_purchase(&mut self, env: &Env, old: &Replaced, claims: Vec<Symbol>, is_whole: bool) {
        self.awaited.extend(claims.into_iter().map(|claim| (claim, old.clone())));
        if !is_whole {
            self.fail(env, old, "a pool could not launch a replacement");
        }
    }
}
