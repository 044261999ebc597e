//! Has partners bought nodes with room for the pods that must share their host, and gives those pods that room.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;

use internment::ArcIntern;

use super::bundles::{Bundle, Bundler, Member};
use super::{Auction, Stage};
use crate::labels::Labels;
use crate::requirements::Requirements;
use crate::schedule::bidding::workspace::Workspace;
use crate::schedule::demand::Demand;
use crate::schedule::placement::domain_assignment::{self, Cell, Seating, Target};
use crate::schedule::placement::pending_class::{Escort, Lot};
use crate::schedule::topology::groups::Check;

impl Auction {
    /// Gives the lots that have just been opened the followers that wait for them.
    pub(super) fn arrange_escorts(&mut self, fresh: &[usize]) {
        for bundle in self.bundles(fresh) {
            let leader = self.part_of(bundle.leader, bundle.count);
            self.lots[leader].is_seed = self.lots[leader].host_partners(&self.layout.ledger).is_some();
            self.lots[leader].fence = bundle.fence;
            for Member { lot: member, demand } in bundle.members {
                // A rule wider than a host decides in which order the pods can take their places.
                let lot =
                    (!self.lots[member].is_topological()).then(|| self.part_of(member, demand.count * bundle.count));
                if let Some(lot) = lot {
                    self.stages[lot] = Stage::Escorted;
                }
                self.lots[leader].escorts.push(Escort { lot, demand });
            }
        }
    }

    fn bundles(&self, fresh: &[usize]) -> Vec<Bundle> {
        let ledger = &self.layout.ledger;
        let is_follower = |at: &usize| {
            let lot = &self.lots[*at];
            self.stages[*at] != Stage::Escorted && !lot.pods.is_empty() && !lot.is_seed && !lot.may_buy(ledger)
        };
        let mut waiting = Vec::from_iter((0..self.lots.len()).filter(is_follower));
        if waiting.is_empty() {
            return Vec::new();
        }
        let pools = self.seats.iter().filter_map(|(name, seat)| Some((name, Workspace::new(seat.bid()?.terms()))));
        let mut bundler = Bundler::new(&self.lots, ledger, pools.collect());
        let mut seeds = BTreeMap::new();
        for &at in fresh.iter().filter(|at| !self.lots[**at].pods.is_empty()) {
            let lot = &self.lots[at];
            let Some((winner, _)) = self.leader(at) else { continue };
            if lot.may_buy(ledger) {
                bundler.add_leaders(at, lot.count(), winner);
            } else if lot.may_seed(ledger) {
                seeds.insert(at, winner);
            }
        }
        let by_domain = BTreeMap::from_iter(waiting.iter().map(|at| (*at, self.followers_by_domain(*at))));
        let mut find_partners = |at: usize| {
            let count = self.lots[at].count();
            if bundler.add_followers(at, &by_domain[&at]) {
                return true;
            }
            let Some(winner) = seeds.get(&at) else { return false };
            bundler.add_leaders(at, 1, winner);
            bundler.add_followers(at, &[Demand { count: count - 1, ..self.lots[at].shape.clone() }])
        };
        // A follower that has a partner can be the partner of another.
        while waiting.extract_if(.., |at| find_partners(*at)).count() > 0 {}
        bundler.finish()
    }

    /// The pods without a place that those of the lot could share a host with.
    fn waiting_partners(&self, lot: &Lot) -> impl Iterator<Item = &Lot> {
        let tally = lot.host_partners(&self.layout.ledger);
        let lots =
            tally.into_iter().flat_map(|tally| self.lots.iter().filter(move |other| other.ties.counts_in(tally)));
        lots.filter(|other| !other.pods.is_empty())
    }

    /// A follower gets a new node only where one of its waiting partners may go.
    pub(super) fn may_have_partner_in(&self, lot: &Lot, cell: &Cell) -> bool {
        let may_go = |partner: &Lot| {
            let pinned = partner.shape.placement.pinned(&lot.shape.keys, &cell.site.labels);
            pinned.terms.iter().any(Requirements::is_satisfiable)
        };
        let mut partners = self.waiting_partners(lot).peekable();
        partners.peek().is_none() || partners.any(may_go)
    }

    /// Divides the pods of a lot over domains as its wider rules would, with no more domains than it has partners.
    fn followers_by_domain(&self, at: usize) -> Vec<Demand> {
        let lot = &self.lots[at];
        let whole = Demand { count: lot.count(), ..lot.shape.clone() };
        let mut alone = lot.clone();
        alone.ties.checks.retain(|check| !matches!(check, Check::Join(_)));
        if !lot.is_topological() || alone.ties.checks.is_empty() {
            return vec![whole];
        }
        let partners: usize = self.waiting_partners(lot).map(|other| other.pods.len()).sum();
        let mut cells = self.cells(at);
        let mut counts = self.seat_in(&alone, cells.clone());
        if counts.len() > partners {
            cells.retain(|cell| counts.contains_key(&cell.site.labels));
            cells.truncate(partners);
            counts = self.seat_in(&alone, cells);
        }
        let pinned = |(labels, count)| Demand {
            count,
            placement: ArcIntern::new(whole.placement.pinned(&whole.keys, &labels)),
            ..whole.clone()
        };
        counts.into_iter().map(pinned).collect()
    }

    /// How many of the lot's pods its rules would put in each of these cells.
    fn seat_in(&self, lot: &Lot, cells: Vec<Arc<Cell>>) -> BTreeMap<Labels, u32> {
        let mut layout = self.layout.clone();
        layout.ledger.forget_launchable();
        cells.iter().for_each(|cell| layout.ledger.add_launchable(&lot.ties, &cell.site));
        let seating = Seating::new(0, lot, &layout, |_| false).or_in(cells, Vec::new(), lot);
        let mut counts = BTreeMap::new();
        for step in domain_assignment::seat_all(&mut layout, slice::from_ref(lot), vec![seating]) {
            if let Target::New(cell) = step.target {
                *counts.entry(cell.site.labels.clone()).or_default() += step.count;
            }
        }
        counts
    }

    /// Puts the followers of so many pods of a lot into the room that was bought for them.
    pub(super) fn seat_escorts(&mut self, room: usize, leader: usize, leaders: u32) {
        for Escort { lot, demand } in self.lots[leader].escorts.clone() {
            if let Some(at) = lot.filter(|at| self.stages[*at] == Stage::Escorted) {
                self.layout.take_if_allowed(room, &mut self.lots[at], demand.count * leaders);
            }
        }
    }

    /// Lets the lot and what is left of its followers look for places by themselves.
    pub(super) fn release_escorts(&mut self, leader: usize) {
        self.lots[leader].fence = Default::default();
        for lot in std::mem::take(&mut self.lots[leader].escorts).into_iter().filter_map(|escort| escort.lot) {
            self.stages[lot] = Stage::Open;
        }
        self.may_fill = true;
    }

    /// Once nothing else can be awarded, frees the partners that got no node together with their followers.
    pub(super) fn drop_escorts(&mut self) -> bool {
        if self.seats.values().any(|seat| seat.packing.is_some()) {
            return false;
        }
        let is_burdened = |at: &usize| self.lots[*at].is_bundled() && !self.is_contested(*at);
        let burdened = Vec::from_iter((0..self.lots.len()).filter(is_burdened));
        burdened.iter().for_each(|at| self.release_escorts(*at));
        !burdened.is_empty()
    }

    /// A lot with so many of this one's pods, which is this one if it has no more.
    fn part_of(&mut self, at: usize, count: u32) -> usize {
        if count < self.lots[at].count() { self.split(at, count) } else { at }
    }

    /// Moves some pods to a lot of their own, and returns that.
    pub(super) fn split(&mut self, at: usize, count: u32) -> usize {
        let pods = self.lots[at].take(count).collect();
        self.lots.push(Lot { pods, ..self.lots[at].clone() });
        self.stages.push(Stage::Open);
        self.lots.len() - 1
    }
}
