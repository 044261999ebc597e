//! Affinity by host name on new nodes.
//!
//! A pod that must share a host with another cannot be bought a node of its own. Its partner's node is bought larger,
//! and it is then placed there as on any other host.

use super::{Auction, Stage};
use crate::schedule::lot::{Demand, Lot};

impl Auction {
    /// Has room left for each of these lots that needs it, beside pods that it has affinity to.
    pub(super) fn arrange_escorts(&mut self, lots: &[usize]) {
        let mut waiting = lots.to_vec();
        // A follower that has its escort can be the partner of another.
        while waiting.extract_if(.., |follower| self.find_escorts(*follower)).count() > 0 {}
    }

    /// Returns whether the lot is one of followers, and has partners.
    fn find_escorts(&mut self, follower: usize) -> bool {
        let ledger = &self.layout.ledger;
        let Some(tally) = self.lots[follower].host_partners(ledger).filter(|_| !self.lots[follower].pods.is_empty())
        else {
            return false;
        };
        let seeds = self.lots[follower].may_seed(ledger) && self.leader(follower).is_some();
        let is_partner = |at: &usize| {
            let lot = &self.lots[*at];
            let brings_one = || lot.escorts.iter().any(|escort| escort.marks.count(tally) > 0);
            self.stages[*at] != Stage::Awarded
                && !lot.pods.is_empty()
                && (lot.ties.counts_in(tally) || brings_one())
                && lot.may_buy(ledger)
                && (lot.is_seed || !lot.escorts.is_empty() || self.leader(*at).is_some())
        };
        let mut partners: Vec<_> = (0..self.lots.len()).filter(is_partner).collect();
        let mut waiting = self.lots[follower].count();
        if partners.is_empty() && seeds {
            let seed = self.split(follower, 1);
            self.lots[seed].is_seed = true;
            (partners, waiting) = (vec![seed], waiting - 1);
        }
        for &partner in &partners {
            waiting = waiting.saturating_sub(self.escort(partner, follower, waiting));
        }
        !partners.is_empty()
    }

    /// Returns for how many of the `waiting` pods there will be room.
    fn escort(&mut self, partner: usize, follower: usize, waiting: u32) -> u32 {
        let (leader, shape) = (&self.lots[partner], self.lots[follower].shape.clone());
        let with = |each: u32| {
            let escorts = [&leader.escorts[..], &[Demand { count: each, ..shape.clone() }]].concat();
            Lot { escorts, pods: leader.pods.iter().take(1).cloned().collect(), ..leader.clone() }
        };
        let has_node = |each: u32| {
            let demand = [Demand { keys: Vec::new(), ..with(each).demand() }];
            self.seats.values().filter_map(|seat| seat.bid()).any(|bid| bid.bidder.quotes(&demand)[0].is_ok())
        };
        let (mut each, mut too_many) = (0, waiting.div_ceil(leader.count().max(1)) + 1);
        while too_many - each > 1 {
            let middle = (each + too_many) / 2;
            *if has_node(middle) { &mut each } else { &mut too_many } = middle;
        }
        if each == 0 {
            return 0;
        }
        let (escorts, count) = (with(each).escorts, waiting.div_ceil(each).min(leader.count()));
        let at = if count == leader.count() { partner } else { self.split(partner, count) };
        self.lots[at].escorts = escorts;
        count * each
    }

    /// Once nothing else can be awarded, frees the partners that got no node together with their followers.
    pub(super) fn drop_escorts(&mut self) -> bool {
        let is_idle = self.seats.values().all(|seat| seat.packing.is_none());
        let burdened = self.lots.iter_mut().filter(|lot| is_idle && !lot.pods.is_empty() && !lot.escorts.is_empty());
        let has_dropped = burdened.map(|lot| lot.escorts.clear()).count() > 0;
        self.may_fill |= has_dropped;
        has_dropped
    }

    /// Moves some pods to a lot of their own, and returns that.
    pub(super) fn split(&mut self, at: usize, count: u32) -> usize {
        let pods = self.lots[at].take(count).collect();
        self.lots.push(Lot { pods, ..self.lots[at].clone() });
        self.stages.push(Stage::Open);
        self.lots.len() - 1
    }
}
