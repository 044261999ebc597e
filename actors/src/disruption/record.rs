//! How a group's last moves went, which decides what it may try next. Losing it costs one more try.

use std::time::Duration;

use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::disruption::{Cause, Group, Licence, Move};
use fleetwright_engine::duration;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Snapshot;
use fleetwright_engine::price::Price;
use fleetwright_engine::resources::Resources;
use jiff::Timestamp;

use crate::env::Env;

const FIRST_HALT: Duration = Duration::from_secs(60);
const LONGEST_HALT: Duration = Duration::from_secs(600);
/// Time for the evicted pods to be bound, or to be bought a node.
const COOL_DOWN: Duration = Duration::from_secs(5);
/// A node that was bought for such pods is waited for this long.
const SPILL_BOOTS_WITHIN: Duration = Duration::from_secs(180);
/// kube-scheduler does not follow the plan. After this many rounds that left the fleet no cheaper, there are no more.
const MOST_VAIN_ROUNDS: u32 = 3;

#[derive(Default)]
pub struct Record {
    /// What the last search that found nothing had to go on.
    searched: Option<(u64, u64, bool)>,
    offset: usize,
    /// How many candidates the searches since the last change have looked into.
    covered: usize,
    /// Replacements that are not initialized yet.
    awaited: Vec<Symbol>,
    failures: u32,
    halt: Option<(Timestamp, String)>,
    was_busy: bool,
    last_move: Option<Timestamp>,
    calm_at: Timestamp,
    /// The lowest price at which a round began for this demand, and the rounds since.
    ratchet: Option<(Resources, Price, u32)>,
}

impl Record {
    fn basis(&self, env: &Env, group: &Group) -> (u64, u64, bool) {
        (group.fingerprint, env.offerings_published.get(), self.halt.is_some())
    }

    pub fn forget_search(&mut self) {
        self.searched = None;
    }

    fn fail(&mut self, env: &Env, what: String) {
        let until = env.clock.after(FIRST_HALT.saturating_mul(1 << self.failures.min(8)).min(LONGEST_HALT));
        self.failures += 1;
        self.halt = Some((until, format!("{what}, so no node is replaced until {until:.0}")));
    }

    /// What a search may do, unless none is due; and when that may change.
    pub fn licence(&mut self, env: &Env, snapshot: &Snapshot, group: &Group) -> (Option<Licence>, Option<Timestamp>) {
        let now = env.now();
        for name in std::mem::take(&mut self.awaited) {
            match snapshot.claims().get(&name) {
                Some(claim) if claim.is(NodeClaimStatus::INITIALIZED) => {
                    self.failures = if self.halt.is_some() { self.failures } else { 0 }
                }
                Some(claim) if !claim.is_retiring() => self.awaited.push(name),
                _ if self.halt.is_none() => self.fail(env, format!("the replacement {name} has failed")),
                _ => {}
            }
        }
        self.halt.take_if(|(until, _)| *until <= now);
        if std::mem::replace(&mut self.was_busy, group.is_busy) {
            self.calm_at = duration::after(now, COOL_DOWN);
        }
        let spill = group
            .booting_since
            .filter(|since| self.last_move.is_some_and(|last| *since <= duration::after(last, SPILL_BOOTS_WITHIN)));
        let calm_at = spill.map_or(self.calm_at, |since| self.calm_at.max(duration::after(since, SPILL_BOOTS_WITHIN)));
        if !group.is_busy && now < calm_at {
            return (None, Some(calm_at));
        }
        let is_vain = self.ratchet.is_some_and(|(demand, least, rounds)| {
            demand == group.demand && group.price >= least && rounds >= MOST_VAIN_ROUNDS
        });
        let licence = Licence {
            halt: self.halt.as_ref().map(|(_, why)| why.clone()),
            is_cautious: self.failures > 0,
            rest: is_vain.then(|| {
                "the last moves left the fleet no cheaper, so there are no more until its pods change".to_owned()
            }),
            offset: self.offset,
        };
        (
            (self.searched != Some(self.basis(env, group))).then_some(licence),
            self.halt.as_ref().map(|(until, _)| *until),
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
        if !moves.iter().all(|found| found.cause == Cause::Underutilized) {
            self.ratchet = None;
        } else if !group.is_busy {
            self.ratchet = Some(match self.ratchet {
                Some((demand, least, rounds)) if demand == group.demand && group.price >= least => {
                    (demand, least, rounds + 1)
                }
                _ => (group.demand, group.price, 0),
            });
        }
    }

    pub fn note_purchase(&mut self, env: &Env, claims: Vec<Symbol>, is_whole: bool) {
        self.awaited.extend(claims);
        if !is_whole && self.halt.is_none() {
            self.fail(env, "a pool could not launch a replacement".to_owned());
        }
    }
}
