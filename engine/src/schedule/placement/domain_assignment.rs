//! Gives pods their places one after another, as kube-scheduler does: a room, or else the domains of a new node.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::cluster_state::{Layout, Venue};
use super::pending_class::Lot;
use crate::labels::Symbol;
use crate::price::Price;
use crate::schedule::topology::counts::Ledger;
use crate::schedule::topology::groups::{Check, Ties};
use crate::schedule::topology::host_counters::Marks;
use crate::schedule::topology::host_profile::Site;

/// One value for each of a lot's topology keys, and the best pool that can launch it.
#[derive(Clone)]
pub(crate) struct Cell {
    pub pool: Symbol,
    pub weight: i32,
    pub price: Price,
    pub site: Site,
}

/// Other lots, to which it matters where this one's pods go.
pub(crate) struct Neighbour {
    pub tally: usize,
    pub key: Symbol,
    /// Those that can be launched for it.
    pub domains: Rc<BTreeSet<Symbol>>,
    /// Whether it needs a pod of this lot in its domain, or else needs there to be none.
    pub follows: bool,
    /// How many lots it stands for.
    pub lots: usize,
}

impl Neighbour {
    /// How much a pod at the site would do against it: by failing to be the partner that it still lacks, or by taking
    /// a share of its domains.
    fn harm(&self, site: &Site, ledger: &Ledger) -> usize {
        const WHOLE: usize = 60;
        let is_there = site.labels.get(&self.key).is_some_and(|domain| self.domains.contains(domain));
        self.lots
            * match (self.follows, is_there) {
                (true, false) if !ledger.has_counted_in(self.tally, &self.domains) => WHOLE,
                (false, true) if ledger.is_open(self.tally, site) => WHOLE / self.domains.len(),
                _ => 0,
            }
    }
}

#[derive(Clone)]
pub(crate) enum Target {
    Room(usize),
    New(Arc<Cell>),
}

pub(crate) struct Step {
    pub lot: usize,
    pub target: Target,
    pub count: u32,
}

/// The places that are left for one lot.
pub(crate) struct Seating {
    lot: usize,
    left: u32,
    /// Rooms, grouped by the lot's domains, since a wide rule judges all of a group alike.
    groups: Vec<VecDeque<usize>>,
    /// The best first, where spread leaves a choice.
    cells: Vec<Arc<Cell>>,
    neighbours: Vec<Neighbour>,
    ties_in_cells: Ties,
}

impl Seating {
    pub fn new(at: usize, lot: &Lot, layout: &Layout, may_use: impl Fn(&Venue) -> bool) -> Self {
        let mut groups = BTreeMap::<_, VecDeque<usize>>::new();
        for (room, candidate) in layout.rooms.iter().enumerate() {
            let (venue, site) = (&candidate.venue, &candidate.venue.site);
            let is_decided = || !site.open_keys.iter().any(|key| lot.shape.keys.contains(key));
            if candidate.space_for(lot) > 0
                && venue.is_open
                && !venue.is_kept_from(lot)
                && may_use(venue)
                && is_decided()
                && site.suits(&lot.shape.placement)
            {
                groups
                    .entry(Vec::from_iter(lot.shape.keys.iter().map(|key| site.labels.get(key))))
                    .or_default()
                    .push_back(room);
            }
        }
        Self {
            lot: at,
            left: lot.count(),
            groups: groups.into_values().collect(),
            cells: Vec::new(),
            neighbours: Vec::new(),
            ties_in_cells: Ties::default(),
        }
    }

    pub fn or_in(self, cells: Vec<Arc<Cell>>, neighbours: Vec<Neighbour>, lot: &Lot) -> Self {
        Self { cells, neighbours, ties_in_cells: lot.ties_on_new_node(), ..self }
    }

    fn best_room(&mut self, lot: &Lot, layout: &Layout) -> Option<usize> {
        let (judge, rooms) = (layout.ledger.judge(&lot.ties), &layout.rooms);
        let mut best = None;
        for group in &mut self.groups {
            while group.pop_front_if(|room| rooms[*room].space_for(lot) == 0).is_some() {}
            let Some(site) = group.front().map(|room| &rooms[*room].venue.site) else { continue };
            if judge.objection(site, None).is_some() {
                continue;
            }
            let takes_it = |room: &&usize| {
                rooms[**room].space_for(lot) > 0 && judge.objection(site, Some(&rooms[**room].marks)).is_none()
            };
            best = best.into_iter().chain(group.iter().find(takes_it).map(|room| (judge.crowding(site), *room))).min();
        }
        best.map(|(_, room)| room)
    }

    fn best_cell(&self, layout: &Layout) -> Option<&Arc<Cell>> {
        let judge = layout.ledger.judge(&self.ties_in_cells);
        let allowed = self.cells.iter().filter(|cell| judge.objection(&cell.site, Some(&Marks::default())).is_none());
        let harm =
            |cell: &Cell| self.neighbours.iter().map(|other| other.harm(&cell.site, &layout.ledger)).sum::<usize>();
        allowed.min_by_key(|cell| (Reverse(cell.weight), judge.crowding(&cell.site), harm(cell)))
    }

    /// Places as many pods as can be placed now.
    fn advance(&mut self, lot: &Lot, layout: &mut Layout, steps: &mut Vec<Step>) {
        while self.left > 0 {
            let (target, count) = if let Some(room) = self.best_room(lot, layout) {
                let count = if lot.is_topological() { 1 } else { layout.rooms[room].space_for(lot).min(self.left) };
                layout.book(room, lot, count);
                (Target::Room(room), count)
            } else if let Some(cell) = self.best_cell(layout).cloned() {
                layout.ledger.record(&lot.ties, &cell.site, 1);
                (Target::New(cell), 1)
            } else {
                return;
            };
            self.left -= count;
            steps.push(Step { lot: self.lot, target, count });
        }
    }
}

/// By lot with a spread that counts only other pods, how many such lots in a row must be seated before it.
///
/// Where they count each other in a ring, the largest goes last: kube-scheduler may take them in any order, and the
/// nodes of whichever is seated first may then be in vain.
fn watcher_depths(lots: &[Lot], seatings: &[Seating]) -> HashMap<usize, usize> {
    let mut watchers = Vec::from_iter(seatings.iter().map(|own| own.lot).filter(|lot| lots[*lot].watches_others()));
    watchers.sort_by_key(|lot| Reverse(lots[*lot].count()));
    // By tally, the watchers that it counts and that may not have been reached, and the greatest depth of the others.
    let (mut members, mut deepest) = (HashMap::<usize, VecDeque<usize>>::default(), HashMap::default());
    for &lot in &watchers {
        lots[lot].ties.counted_in.iter().for_each(|tally| members.entry(*tally).or_default().push_back(lot));
    }
    let mut depths = HashMap::default();
    for root in watchers {
        let mut path = Vec::from_iter((!depths.contains_key(&root)).then_some(root));
        while let Some(&lot) = path.last() {
            // Zero marks a lot that is on the path.
            depths.insert(lot, 0);
            let unreached = |tally| {
                let members = members.get_mut(&tally)?;
                std::iter::from_fn(|| members.pop_front()).find(|other| !depths.contains_key(other))
            };
            if let Some(other) = lots[lot].watched_tallies().find_map(unreached) {
                path.push(other);
                continue;
            }
            let depth = 1 + lots[lot].watched_tallies().filter_map(|tally| deepest.get(&tally)).max().unwrap_or(&0);
            for tally in &lots[lot].ties.counted_in {
                deepest.entry(*tally).and_modify(|most| *most = depth.max(*most)).or_insert(depth);
            }
            depths.insert(lot, depth);
            path.pop();
        }
    }
    depths
}

/// Books the steps in the layout, and returns them in order.
pub(crate) fn seat_all(layout: &mut Layout, lots: &[Lot], mut seatings: Vec<Seating>) -> Vec<Step> {
    let depths = watcher_depths(lots, &seatings);
    // A pod with anti-affinity needs a domain to itself, which the pods that it avoids would otherwise all take.
    seatings.sort_by_cached_key(|seating| {
        let lot = &lots[seating.lot];
        let repels = lot.is_topological() && lot.ties.checks.iter().any(|check| matches!(check, Check::Avoid(_)));
        // One whose spread counts only other pods must hold once those are bound, whichever kube-scheduler takes first.
        (Reverse(lot.shape.priority), depths.get(&seating.lot), !repels, seating.cells.len())
    });
    let mut steps = Vec::new();
    loop {
        let before = steps.len();
        for seating in &mut seatings {
            seating.advance(&lots[seating.lot], layout, &mut steps);
        }
        // Only spread and affinity can come to allow what they have forbidden.
        let may_go_on = |lot: &Lot| lot.ties.checks.iter().any(|check| !matches!(check, Check::Avoid(_)));
        seatings.retain(|seating| seating.left > 0 && may_go_on(&lots[seating.lot]));
        if steps.len() == before || seatings.is_empty() {
            return steps;
        }
    }
}
