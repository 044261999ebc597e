//! The budget of each subnet's free addresses.
//!
//! EC2's count lags: a node's pods take their addresses minutes after its launch. So each launch holds its pods' share
//! of every subnet that it may land in, and then of the one that it did.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::duration;
use fleetwright_engine::labels::Symbol;
use jiff::Timestamp;

#[derive(Clone, Debug)]
struct Hold {
    subnets: Vec<String>,
    count: i64,
    until: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Addresses {
    free: BTreeMap<String, i64>,
    /// By claim.
    holds: BTreeMap<Symbol, Hold>,
}

impl Addresses {
    pub fn count(&mut self, subnet: &str, free: u32) {
        self.free.insert(subnet.to_owned(), free.into());
    }

    /// Without the claim's own hold. A subnet that has not been counted has room.
    pub fn left(&self, subnet: &str, claim: &Symbol, now: Timestamp) -> i64 {
        let others = self
            .holds
            .iter()
            .filter(|(other, hold)| *other != claim && now < hold.until && hold.subnets.iter().any(|id| id == subnet));
        self.free.get(subnet).map_or(i64::MAX, |free| free - others.map(|(_, hold)| hold.count).sum::<i64>())
    }

    pub fn hold(&mut self, claim: &Symbol, subnets: Vec<String>, count: i64, now: Timestamp, lasts: Duration) {
        self.holds.retain(|_, hold| now < hold.until);
        self.holds.insert(claim.clone(), Hold { subnets, count, until: duration::after(now, lasts) });
    }

    pub fn settle(&mut self, claim: &Symbol, landed_in: Option<&String>) {
        self.holds.get_mut(claim).into_iter().for_each(|hold| hold.subnets.retain(|id| Some(id) == landed_in));
    }
}
