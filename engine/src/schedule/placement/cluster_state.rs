//! The hosts that pods can go to without a further purchase, and the topology counts over them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::domain_assignment::{self, Seating};
use super::pending_class::{self, Lot, Resident};
use crate::labels::Symbol;
use crate::model::{Claim, ClassKey, Daemon, Placement, Pod, PodId, Snapshot};
use crate::names;
use crate::requirements::Requirements;
use crate::resources::Resources;
use crate::schedule::topology::counts::Ledger;
use crate::schedule::topology::groups::{Tallies, Ties};
use crate::schedule::topology::host_counters::Marks;
use crate::schedule::topology::host_profile::Site;
use crate::taints::Toleration;

/// A node, or the claim for one. At least one of the two is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Host {
    pub node: Option<Symbol>,
    pub claim: Option<Symbol>,
}

impl Host {
    pub fn name(&self) -> &str {
        self.node.as_deref().or(self.claim.as_deref()).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Placed {
    pub host: Host,
    pub pods: Vec<Arc<Pod>>,
}

/// What does not change about a room within a batch.
#[derive(Default)]
pub(crate) struct Venue {
    pub site: Site,
    pub host: Host,
    /// Its allocatable resources.
    pub size: Resources,
    pub claim: Option<Arc<Claim>>,
    /// Whether it takes pods that were not promised to it.
    pub is_open: bool,
    /// It is on its way to replace nodes.
    pub is_reserved: bool,
    /// It is counted as what it will be, so kube-scheduler has yet to have its say.
    pub is_expected: bool,
    /// EC2 has yet to choose the offering.
    pub is_undecided: bool,
    /// The pods that it was bought for and lacks.
    pub owed: BTreeMap<ClassKey, u32>,
    /// If it was bought in this auction: its place among the purchases, and its pool's weight.
    pub purchase: Option<(usize, i32)>,
}

impl Venue {
    /// A pod that is still running can wait for a node of its own. In a replacement's room, it would undo that move.
    pub fn is_kept_from(&self, lot: &Lot) -> bool {
        self.is_reserved && lot.pods.front().is_some_and(|pod| pod.node.is_some())
    }
}

#[derive(Clone)]
pub(crate) struct Room {
    pub venue: Arc<Venue>,
    pub free: Resources,
    pub marks: Marks,
    pub pods: Vec<Arc<Pod>>,
}

impl Room {
    /// How many of the lot's pods fit, by their size and the caps within a host.
    pub fn space_for(&self, lot: &Lot) -> u32 {
        if !lot.shape.requests.fits_in(&self.free) {
            return 0;
        }
        lot.shape.requests.times_in(&self.free).min(lot.shape.marks.room_beside(&self.marks))
    }
}

#[derive(Clone)]
pub(crate) struct Layout {
    pub rooms: Vec<Room>,
    pub ledger: Ledger,
    /// Every label that decides a domain for some tally.
    pub keys: Arc<[Symbol]>,
    daemons: Arc<[Arc<Daemon>]>,
    residents: Arc<[Resident]>,
    /// The tallies that a daemon or a running pod caps.
    capped: BTreeSet<usize>,
    hosts_by_zone: BTreeMap<Symbol, usize>,
}

impl Layout {
    pub fn new(snapshot: &Snapshot, tallies: Tallies) -> Self {
        let daemons: Arc<[_]> = snapshot.daemons().iter().cloned().collect();
        let resident = |daemon: &Arc<Daemon>| {
            let namespace = &daemon.id.namespace;
            let counted_in =
                tallies.counting(namespace, &snapshot.namespace_labels(namespace), &daemon.labels, &daemon.class.ports);
            let ties = Ties { counted_in, checks: tallies.lasting_checks(&daemon.class) };
            Resident { id: daemon.id.clone(), marks: tallies.marks(&ties), ties }
        };
        let residents: Arc<[_]> = daemons.iter().map(resident).collect();
        let any = Placement { terms: vec![Requirements::default()], tolerations: vec![Toleration::everything()] };
        let keys: BTreeSet<_> = tallies.all.iter().flat_map(|tally| tally.deciding_keys(&any)).collect();
        Self {
            rooms: Vec::new(),
            hosts_by_zone: BTreeMap::new(),
            keys: keys.into_iter().collect(),
            capped: residents.iter().flat_map(|daemon| daemon.marks.capped()).collect(),
            ledger: Ledger::new(Arc::new(tallies)),
            daemons,
            residents,
        }
    }

    pub fn add_room(&mut self, room: Room) {
        self.capped.extend(room.marks.capped());
        if let Some(zone) = room.venue.site.labels.get(names::ZONE).filter(|_| room.venue.purchase.is_none()) {
            *self.hosts_by_zone.entry(zone.clone()).or_default() += 1;
        }
        self.rooms.push(room);
    }

    /// Whether some daemon has a part in a tally.
    pub fn counts_daemons(&self) -> bool {
        self.residents.iter().any(|daemon| daemon.ties != Ties::default())
    }

    pub fn reshape(&self, lots: &mut [Lot]) {
        pending_class::reshape(lots, &self.ledger, &self.residents, &self.capped);
    }

    /// Counts the daemons that have yet to arrive on a host, and returns what they will take.
    pub fn expect_daemons(
        &mut self,
        site: &Site,
        marks: &mut Marks,
        has_arrived: impl Fn(&PodId) -> bool,
    ) -> Resources {
        let mut requests = Resources::default();
        for (daemon, resident) in self.daemons.iter().zip(&*self.residents) {
            if !has_arrived(&daemon.id) && site.may_suit(&daemon.class.placement) {
                requests += daemon.class.requests;
                marks.add(&resident.marks, 1);
                self.ledger.record(&resident.ties, site, 1);
            }
        }
        requests
    }

    /// Counts pods of the lot as being in a room, without moving them.
    pub fn book(&mut self, room: usize, lot: &Lot, count: u32) {
        let room = &mut self.rooms[room];
        room.free -= lot.shape.requests.times(count);
        room.marks.add(&lot.shape.marks, count);
        self.ledger.record(&lot.ties, &room.venue.site, count);
    }

    /// Gives each claim the pods that it was promised, and then as many as it was bought for, since
    /// first fit would not find the same tight packing again after a restart.
    ///
    /// Spread and affinity held for those purchases as a whole, and need not for them one at a time. So they are judged
    /// only on nodes that run, where kube-scheduler has had its say.
    pub fn keep_promises(&mut self, lots: &mut [Lot], promises: &BTreeMap<PodId, Symbol>) {
        for is_expected in [true, false] {
            let may_be_due =
                |venue: &Venue| venue.is_expected == is_expected && !(promises.is_empty() && venue.owed.is_empty());
            let rooms = self.rooms.iter().enumerate().filter(|(_, room)| may_be_due(&room.venue));
            let by_claim = rooms.filter_map(|(at, room)| Some((room.venue.host.claim.clone()?, at))).collect();
            self.keep_promises_of(by_claim, lots, promises);
        }
    }

    fn keep_promises_of(
        &mut self,
        by_claim: BTreeMap<Symbol, usize>,
        lots: &mut [Lot],
        promises: &BTreeMap<PodId, Symbol>,
    ) {
        if by_claim.is_empty() {
            return;
        }
        let mut by_key = BTreeMap::<ClassKey, Vec<usize>>::new();
        let mut kept = BTreeMap::<(usize, ClassKey), u32>::new();
        lots.iter().enumerate().for_each(|(at, lot)| by_key.entry(lot.shape.key).or_default().push(at));
        // If partners have become fewer, those that are left go where there is room for their followers.
        let is_follower = |key: &ClassKey| {
            by_key.get(key).into_iter().flatten().any(|at| lots[*at].host_partners(&self.ledger).is_some())
        };
        let (with_followers, others): (BTreeMap<_, _>, _) =
            by_claim.clone().into_iter().partition(|(_, room)| self.rooms[*room].venue.owed.keys().any(is_follower));
        self.take_promised(&with_followers, lots, promises, &mut kept);
        for &room in with_followers.values() {
            self.take_partners(room, lots, &by_key, &mut kept);
        }
        self.take_promised(&others, lots, promises, &mut kept);
        for room in by_claim.into_values() {
            let venue = self.rooms[room].venue.clone();
            for (key, owed) in venue.owed.iter().filter(|_| venue.is_open) {
                let mut owed = owed.saturating_sub(kept.get(&(room, *key)).copied().unwrap_or(0));
                for at in by_key.get(key).into_iter().flatten() {
                    owed -= self.take_as_bought(room, &mut lots[*at], owed);
                }
            }
        }
    }

    fn take_promised(
        &mut self,
        by_claim: &BTreeMap<Symbol, usize>,
        lots: &mut [Lot],
        promises: &BTreeMap<PodId, Symbol>,
        kept: &mut BTreeMap<(usize, ClassKey), u32>,
    ) {
        if by_claim.is_empty() || promises.is_empty() {
            return;
        }
        for lot in lots {
            for _ in 0..lot.pods.len() {
                match lot.pods.front().and_then(|pod| by_claim.get(promises.get(&pod.id)?)) {
                    Some(&room) if self.take_as_bought(room, lot, 1) > 0 => {
                        *kept.entry((room, lot.shape.key)).or_default() += 1;
                    }
                    _ => lot.pods.rotate_left(1),
                }
            }
        }
    }

    /// Gives a claim one partner for each follower that it was bought for. Partners may be of one class with other pods,
    /// which would otherwise take their places.
    fn take_partners(
        &mut self,
        room: usize,
        lots: &mut [Lot],
        by_key: &BTreeMap<ClassKey, Vec<usize>>,
        kept: &mut BTreeMap<(usize, ClassKey), u32>,
    ) {
        let venue = self.rooms[room].venue.clone();
        if !venue.is_open {
            return;
        }
        let owed =
            || venue.owed.iter().filter(|(_, count)| **count > 0).filter_map(|(key, _)| by_key.get(key)).flatten();
        let tallies = BTreeSet::from_iter(owed().filter_map(|at| lots[*at].host_partners(&self.ledger)));
        for tally in tallies {
            for &at in owed() {
                if self.rooms[room].marks.count(tally) > 0 {
                    break;
                }
                let lot = &mut lots[at];
                if lot.ties.counts_in(tally) {
                    let taken = kept.entry((room, lot.shape.key)).or_default();
                    *taken += self.take_as_bought(room, lot, u32::from(*taken < venue.owed[&lot.shape.key]));
                }
            }
        }
    }

    fn take_as_bought(&mut self, at: usize, lot: &mut Lot, most: u32) -> u32 {
        let (room, shape) = (&self.rooms[at], &lot.shape);
        // Every type that an undecided claim lists was chosen to hold its own pods, whatever their minimum says.
        let space = if room.venue.is_undecided { shape.marks.room_beside(&room.marks) } else { room.space_for(lot) };
        let (wanted, mut taken) = (space.min(most).min(lot.count()), 0);
        if wanted == 0 || room.venue.is_kept_from(lot) || !room.venue.site.may_suit(&shape.placement) {
            return 0;
        }
        let is_allowed = |layout: &Self| {
            let (judge, Room { venue, marks, .. }) = (layout.ledger.judge(&lot.ties), &layout.rooms[at]);
            if venue.is_expected { judge.repulsion(&venue.site) } else { judge.objection(&venue.site, Some(marks)) }
                .is_none()
        };
        while taken < wanted && is_allowed(self) {
            let count = if lot.is_topological() { 1 } else { wanted };
            self.book(at, lot, count);
            taken += count;
        }
        self.rooms[at].pods.extend(lot.take(taken));
        taken
    }

    /// Moves up to so many pods of a lot without wide rules into a room that has space for them.
    pub fn take_if_allowed(&mut self, at: usize, lot: &mut Lot, most: u32) {
        let Room { venue, marks, .. } = &self.rooms[at];
        if self.ledger.judge(&lot.ties).objection(&venue.site, Some(marks)).is_none() {
            self.book(at, lot, most.min(lot.count()));
            self.rooms[at].pods.extend(lot.take(most));
        }
    }

    /// Moves every pod that it can, of the lots that take part, into a room which its lot may use.
    pub fn fill(
        &mut self,
        lots: &mut [Lot],
        takes_part: impl Fn(usize) -> bool,
        may_use: impl Fn(usize, &Venue) -> bool,
    ) {
        let seatings = lots.iter().enumerate().filter(|(at, lot)| takes_part(*at) && !lot.pods.is_empty());
        let seatings = seatings.map(|(at, lot)| Seating::new(at, lot, self, |venue| may_use(at, venue))).collect();
        for step in domain_assignment::seat_all(self, lots, seatings) {
            if let domain_assignment::Target::Room(room) = step.target {
                self.rooms[room].pods.extend(lots[step.lot].take(step.count));
            }
        }
    }

    /// Finds running nodes for the pods whose promise only other unbound pods stand against. kube-scheduler may well take
    /// them first, so they get no second node until it has not. `bound` has the counts without the unbound pods.
    pub fn await_scheduler(&mut self, lots: &mut [Lot], promises: &BTreeMap<PodId, Symbol>, mut bound: Ledger) {
        for lot in lots.iter_mut().filter(|lot| lot.watches_others()) {
            for _ in 0..lot.pods.len() {
                let was_promised =
                    lot.pods.front().is_some_and(|pod| pod.node.is_none() && promises.contains_key(&pod.id));
                let (now, later) = (bound.judge(&lot.ties), self.ledger.judge(&lot.ties));
                let takes_it = |room: &Room| {
                    let Venue { site, is_open, is_expected, .. } = &*room.venue;
                    (*is_open && !is_expected && room.space_for(lot) > 0 && site.suits(&lot.shape.placement))
                        && now.objection(site, Some(&room.marks)).or(later.repulsion(site)).is_none()
                };
                let Some(at) = was_promised.then(|| self.rooms.iter().position(takes_it)).flatten() else {
                    lot.pods.rotate_left(1);
                    continue;
                };
                bound.record(&lot.ties, &self.rooms[at].venue.site, 1);
                self.book(at, lot, 1);
                self.rooms[at].pods.extend(lot.take(1));
            }
        }
    }

    /// How many of the hosts from before the auction are in the site's zone. It breaks ties among zones.
    pub fn hosts_like(&self, site: &Site) -> usize {
        site.labels.get(names::ZONE).and_then(|zone| self.hosts_by_zone.get(zone)).copied().unwrap_or(0)
    }

    /// The pods that were put on hosts from before the auction.
    pub fn placed(&self) -> Vec<Placed> {
        let taken = self.rooms.iter().filter(|room| room.venue.purchase.is_none() && !room.pods.is_empty());
        taken.map(|room| Placed { host: room.venue.host.clone(), pods: room.pods.clone() }).collect()
    }
}
