//! What this replica may act on, and the actors that come and go with that.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::shard::{SHARDS, Shard};
use crate::env::Env;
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
    /// With when it began.
    leadership: Option<(LeaseGuard, Timestamp)>,
    shards: BTreeMap<Shard, LeaseGuard>,
    pub peers: Vec<Peer>,
    /// The holder of the leader Lease, if that is another kind of controller.
    pub rival: Option<String>,
    /// How often the leader Lease has changed hands.
    pub(super) leader_term: Option<i32>,
}

/// New claims go to the same shard for this many seconds, so that they can share a call to EC2.
const TURN_SECONDS: i64 = 10;

impl Env {
    pub fn leadership(&self) -> Option<LeaseGuard> {
        self.ownership.read(|ownership| Some(ownership.leadership.as_ref()?.0.clone())).filter(LeaseGuard::holds)
    }

    pub fn is_leading(&self) -> bool {
        self.leadership().is_some()
    }

    /// Whether another process is known to lead.
    pub fn is_led(&self) -> bool {
        self.ownership.read(|ownership| {
            ownership.rival.is_some() || ownership.peers.iter().any(|peer| peer.is_leader && !peer.is_self)
        })
    }

    pub fn leader_term(&self) -> Option<i32> {
        self.ownership.read(|ownership| ownership.leader_term)
    }

    pub fn leading_since(&self) -> Option<Timestamp> {
        self.ownership.read(|ownership| Some(ownership.leadership.as_ref()?.1))
    }

    pub fn lease_guard_for(&self, claim: &str) -> Option<LeaseGuard> {
        self.ownership.read(|ownership| ownership.shards.get(&Shard::of(claim)).cloned()).filter(LeaseGuard::holds)
    }

    pub fn shards_served(&self) -> Vec<Shard> {
        self.ownership.read(|ownership| {
            ownership.shards.iter().filter(|(_, lease_guard)| lease_guard.holds()).map(|(shard, _)| *shard).collect()
        })
    }

    pub fn serves_all_shards(&self) -> bool {
        self.shards_served().len() == SHARDS
    }

    /// The shard for each of so many new claims. A launch stays within one shard, so neighbours share one, and each
    /// replica gets a run of them.
    pub fn shards_for(&self, count: usize) -> impl Iterator<Item = Shard> + use<> {
        let (mut turns, replicas) = self.ownership.read(|ownership| {
            let turns =
                (0..SHARDS).flat_map(|at| ownership.peers.iter().filter_map(move |peer| peer.shards.get(at).copied()));
            (Vec::from_iter(turns), ownership.peers.len())
        });
        if turns.is_empty() {
            turns.extend(Shard::all());
        }
        let run = count.div_ceil(replicas.max(1)).clamp(1, self.settings().launcher.max_batch);
        let first = (self.now().as_second() / TURN_SECONDS).rem_euclid(SHARDS as i64) as usize;
        (0..count).map(move |at| turns[(first + at / run) % turns.len()])
    }

    /// Takes every duty for good, with no Lease.
    pub fn own_everything(self: &Arc<Self>) {
        self.ownership
            .change(|ownership| ownership.shards = Shard::all().map(|shard| (shard, LeaseGuard::default())).collect());
        self.lead(&LeaseGuard::default());
    }

    pub(super) fn lead(self: &Arc<Self>, lease_guard: &LeaseGuard) {
        self.dismiss_lapsed();
        self.ownership.change(|ownership| ownership.leadership = Some((lease_guard.clone(), self.now())));
        self.start_leaders_actors(lease_guard);
        self.wake_all();
    }

    /// Acts on these shards until these times, and on no others.
    pub(super) fn hold(self: &Arc<Self>, shards: &BTreeMap<Shard, Instant>, peers: Vec<Peer>, rival: Option<String>) {
        self.aws.share_among(peers.len());
        let (has_lost, gained) = self.ownership.change(|ownership| {
            (ownership.peers, ownership.rival) = (peers, rival);
            let lost = ownership
                .shards
                .extract_if(.., |shard, lease_guard| !lease_guard.set_end(shards.get(shard).copied()))
                .count();
            let new = shards
                .iter()
                .filter(|(shard, until)| !ownership.shards.contains_key(shard) && Instant::now() < **until);
            let gained = BTreeMap::from_iter(new.map(|(shard, until)| (*shard, LeaseGuard::until(*until))));
            ownership.shards.extend(gained.clone());
            (lost > 0 || ownership.leadership.as_ref().is_some_and(|(lease_guard, _)| !lease_guard.holds()), gained)
        });
        if has_lost {
            self.dismiss_lapsed();
        }
        if !gained.is_empty() {
            let snapshot = self.snapshot();
            let claims = snapshot.claims().keys().filter(|name| gained.contains_key(&Shard::of(name)));
            claims.for_each(|name| self.actors.claims.wake_or_start(self, name));
        }
        if has_lost || !gained.is_empty() {
            tracing::info!(shards = self.shards_served().len(), "this replica's shards have changed");
        }
    }

    fn dismiss_lapsed(&self) {
        self.actors.dismiss_lapsed();
        // The evictions of a drain that was dismissed may never have been made.
        let view = self.snapshot();
        let draining = view.deleting_claims().filter(|name| self.lease_guard_for(name).is_some());
        let pods = draining
            .filter_map(|name| view.node_of(view.claims().get(name)?))
            .flat_map(|node| view.pods_on(&node.name));
        self.evicting
            .change(|uids| *uids = pods.map(|pod| &pod.uid).filter(|uid| uids.contains(*uid)).cloned().collect());
        if self
            .ownership
            .change(|ownership| ownership.leadership.take_if(|(lease_guard, _)| !lease_guard.holds()))
            .is_some()
        {
            tracing::info!("this replica no longer leads");
            self.forget_leaders_state();
        }
    }
}
