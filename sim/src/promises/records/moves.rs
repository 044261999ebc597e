//! The moves that replacements were bought for, and how long each is under way.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::duration::after;
use jiff::Timestamp;

use super::{Claim, Replaces};

/// Longer than any launch takes, since one is judged by the moves that were under way when its claim was made.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);

pub struct Move {
    pub stated: Replaces,
    /// The replacements that have been created.
    pub new: Vec<String>,
    pub began_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

/// By id.
#[derive(Default)]
pub struct Moves(BTreeMap<String, Move>);

impl Moves {
    pub fn add(&mut self, claim: &Claim) {
        let Some(stated) = &claim.replaces else { return };
        let begun = || Move { stated: stated.clone(), new: Vec::new(), began_at: claim.created_at, ended_at: None };
        let own = self.0.entry(stated.id.clone()).or_insert_with(begun);
        own.new.push(claim.name.clone());
        own.ended_at = None;
    }

    /// Ends the moves that are done, have lost their replacements, or have run out of time. `time_limit` is by pool.
    pub fn review(&mut self, claims: &BTreeMap<String, Claim>, time_limit: impl Fn(&str) -> Duration, now: Timestamp) {
        self.0.retain(|_, own| own.ended_at.is_none_or(|end| now < after(end, REMEMBERED_FOR)));
        for own in self.0.values_mut().filter(|own| own.ended_at.is_none()) {
            let is_waited_for = |new: &Claim| {
                // Each old node may extend the limit once, as its pods arrive.
                let patience = time_limit(&new.pool).saturating_mul(own.stated.claims.len() as u32);
                !new.is_deleting() && new.initialized_at.is_none_or(|ready_at| now <= after(ready_at, patience))
            };
            let has_old = own.stated.claims.iter().any(|old| claims.get(old).is_some_and(|old| !old.is_deleting()));
            if !has_old || !own.new.iter().filter_map(|name| claims.get(name)).any(is_waited_for) {
                own.ended_at = Some(now);
            }
        }
    }

    pub fn get(&self, id: &str) -> Option<&Move> {
        self.0.get(id)
    }

    /// Those that have been under way at some moment since then.
    pub fn under_way_since(&self, time: Timestamp) -> impl Iterator<Item = &Move> {
        self.0.values().filter(move |own| own.ended_at.is_none_or(|end| time <= end))
    }
}
