//! Which claims this replica may act on, and who the other replicas are.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::protocol::shard::{SHARDS, Shard};
use crate::runtime::LeaseGuard;

/// A replica that lives, as the Leases show it.
#[derive(Clone, Debug)]
pub struct Peer {
    pub name: String,
    pub is_self: bool,
    pub is_leader: bool,
    pub shards: Vec<Shard>,
    pub digest: Option<String>,
}

#[derive(Default)]
pub struct Ownership {
    pub shards: BTreeMap<Shard, LeaseGuard>,
    pub peers: Vec<Peer>,
    /// The holder of the leader Lease, if that is another kind of controller.
    pub rival: Option<String>,
    /// How often the leader Lease has changed hands.
    pub leader_term: Option<i32>,
}

/// New claims go to the same shard for this many seconds, so that they can share a call to EC2.
const TURN_SECONDS: i64 = 10;

impl Ownership {
    /// That of a controller which takes no Lease.
    pub fn of_everything() -> Self {
        Self { shards: Shard::all().map(|shard| (shard, LeaseGuard::default())).collect(), ..Self::default() }
    }

    /// Whether another process is known to lead.
    pub fn is_led(&self) -> bool {
        self.rival.is_some() || self.peers.iter().any(|peer| peer.is_leader && !peer.is_self)
    }

    /// `None` if the claim is not this replica's to serve.
    pub fn lease_guard_for(&self, claim: &str) -> Option<LeaseGuard> {
        self.shards.get(&Shard::of(claim)).filter(|lease_guard| lease_guard.holds()).cloned()
    }

    pub fn shards_served(&self) -> Vec<Shard> {
        self.shards.iter().filter(|(_, lease_guard)| lease_guard.holds()).map(|(shard, _)| *shard).collect()
    }

    /// The shard for each of so many new claims. A launch stays within one shard, so up to `max_batch` neighbours share
    /// one, and each replica gets a run of them.
    pub fn shards_for(&self, count: usize, max_batch: usize, now: Timestamp) -> Vec<Shard> {
        let by_rank = (0..SHARDS).flat_map(|at| self.peers.iter().filter_map(move |peer| peer.shards.get(at).copied()));
        let mut turns = Vec::from_iter(by_rank);
        if turns.is_empty() {
            turns.extend(Shard::all());
        }
        let run = count.div_ceil(self.peers.len().max(1)).clamp(1, max_batch);
        let first = (now.as_second() / TURN_SECONDS).rem_euclid(SHARDS as i64) as usize;
        (0..count).map(|at| turns[(first + at / run) % turns.len()]).collect()
    }

    /// Acts on these shards until these times, and on no others. Returns those that are new, and whether any is lost.
    pub fn serve(&mut self, shards: &BTreeMap<Shard, Instant>) -> (BTreeSet<Shard>, bool) {
        let lost = self.shards.extract_if(.., |shard, lease_guard| !lease_guard.set_end(shards.get(shard).copied()));
        let has_lost = lost.count() > 0;
        let mut gained = BTreeSet::new();
        for (shard, until) in shards {
            if !self.shards.contains_key(shard) && Instant::now() < *until {
                self.shards.insert(*shard, LeaseGuard::until(*until));
                gained.insert(*shard);
            }
        }
        (gained, has_lost)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_shard_that_is_given_up_stops_those_who_act_under_it() {
        let (mut ownership, shard) = (Ownership::default(), Shard::of("a"));
        let held = BTreeMap::from([(shard, Instant::now() + Duration::from_secs(3600))]);
        assert_eq!(ownership.serve(&held), ([shard].into(), false));
        let lease_guard = ownership.lease_guard_for("a").unwrap();
        assert_eq!(ownership.serve(&held), ([].into(), false));
        assert_eq!(ownership.serve(&BTreeMap::new()), ([].into(), true));
        assert!(!lease_guard.holds() && ownership.lease_guard_for("a").is_none());
    }

    #[test]
    fn each_replica_gets_a_run_of_the_new_claims() {
        let shards = Vec::from_iter(Shard::all());
        let peer = |shards: &[Shard]| Peer {
            name: String::new(),
            is_self: false,
            is_leader: false,
            shards: shards.to_vec(),
            digest: None,
        };
        let ownership = Ownership { peers: vec![peer(&shards[..6]), peer(&shards[6..])], ..Ownership::default() };
        assert_eq!(ownership.shards_for(4, 100, Timestamp::UNIX_EPOCH), [0, 0, 6, 6].map(|at| shards[at]));
        assert_eq!(ownership.shards_for(3, 1, Timestamp::UNIX_EPOCH), [0, 6, 1].map(|at| shards[at]));
    }
}
