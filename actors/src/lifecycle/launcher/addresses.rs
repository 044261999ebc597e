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
    /// By claim.
    holds: BTreeMap<Symbol, Hold>,
}

impl Addresses {
    /// What the other claims' holds leave of EC2's count. A subnet that has not been counted has room.
    pub fn left(&self, subnet: &str, free: Option<u32>, claim: &Symbol, now: Timestamp) -> i64 {
        let others = self
            .holds
            .iter()
            .filter(|(other, hold)| *other != claim && now < hold.until && hold.subnets.iter().any(|id| id == subnet));
        free.map_or(i64::MAX, |free| i64::from(free) - others.map(|(_, hold)| hold.count).sum::<i64>())
    }

    pub fn hold(&mut self, claim: &Symbol, subnets: Vec<String>, count: i64, now: Timestamp, lasts: Duration) {
        self.holds.retain(|_, hold| now < hold.until);
        self.holds.insert(claim.clone(), Hold { subnets, count, until: duration::after(now, lasts) });
    }

    pub fn settle(&mut self, claim: &Symbol, landed_in: Option<&String>) {
        self.holds.get_mut(claim).into_iter().for_each(|hold| hold.subnets.retain(|id| Some(id) == landed_in));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::objects::at;

    #[test]
    fn a_launch_holds_every_subnet_until_it_has_landed_and_then_one_for_a_while() {
        let (mut addresses, claim) = (Addresses::default(), Symbol::from("claim"));
        let left = |addresses: &Addresses, second| {
            ["a", "b"].map(|id| addresses.left(id, Some(50), &"other".into(), at(second)))
        };
        addresses.hold(&claim, vec!["a".to_owned(), "b".to_owned()], 30, at(0), Duration::from_secs(60));
        assert_eq!((left(&addresses, 0), addresses.left("a", Some(50), &claim, at(0))), ([20, 20], 50));
        addresses.settle(&claim, Some(&"b".to_owned()));
        assert_eq!([left(&addresses, 59), left(&addresses, 60)], [[50, 20], [50, 50]]);
    }
}
