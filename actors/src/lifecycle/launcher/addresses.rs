//! The budget of each subnet's free addresses.
//!
//! EC2's count lags: a node's pods take their addresses minutes after its launch. So each launch is allotted its pods'
//! share of every subnet that it may land in, and then of the one that it did.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::duration;
use fleetwright_engine::labels::Symbol;
use jiff::Timestamp;

#[derive(Clone, Debug)]
struct Allotment {
    subnets: Vec<String>,
    count: i64,
    until: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Addresses {
    /// By claim.
    allotments: BTreeMap<Symbol, Allotment>,
}

impl Addresses {
    /// What the other claims' allotments leave of EC2's count. A subnet that has not been counted has room.
    pub fn left(&self, subnet: &str, free: Option<u32>, claim: &Symbol, now: Timestamp) -> i64 {
        let is_here = |own: &Allotment| now < own.until && own.subnets.iter().any(|id| id == subnet);
        let others = self.allotments.iter().filter(|(other, own)| *other != claim && is_here(own));
        free.map_or(i64::MAX, |free| i64::from(free) - others.map(|(_, own)| own.count).sum::<i64>())
    }

    pub fn allot(&mut self, claim: &Symbol, subnets: Vec<String>, count: i64, now: Timestamp, lasts: Duration) {
        self.allotments.retain(|_, own| now < own.until);
        self.allotments.insert(claim.clone(), Allotment { subnets, count, until: duration::after(now, lasts) });
    }

    pub fn settle(&mut self, claim: &Symbol, landed_in: Option<&String>) {
        if let Some(own) = self.allotments.get_mut(claim) {
            own.subnets.retain(|id| Some(id) == landed_in);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::objects::at;

    #[test]
    fn a_launch_is_allotted_every_subnet_until_it_has_landed_and_then_one_for_a_while() {
        let (mut addresses, claim) = (Addresses::default(), Symbol::from("claim"));
        let left = |addresses: &Addresses, second| {
            ["a", "b"].map(|id| addresses.left(id, Some(50), &"other".into(), at(second)))
        };
        addresses.allot(&claim, vec!["a".to_owned(), "b".to_owned()], 30, at(0), Duration::from_secs(60));
        assert_eq!((left(&addresses, 0), addresses.left("a", Some(50), &claim, at(0))), ([20, 20], 50));
        addresses.settle(&claim, Some(&"b".to_owned()));
        assert_eq!([left(&addresses, 59), left(&addresses, 60)], [[50, 20], [50, 50]]);
    }
}
