//! Where kube-scheduler would put evicted pods, which is not where a plan would.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashMap;
use internment::ArcIntern;

use super::batch::Batch;
use super::cluster_state::{Layout, Room};
use super::host_loader::Circumstances;
use super::pending_class::Lot;
use crate::model::{Placement, Pod, Snapshot};
use crate::resources::{Resource, Resources};

/// What kube-scheduler's default score ranks a node by.
fn emptiness(room: &Room, requests: &Resources) -> i64 {
    let share = |resource| (room.free[resource] - requests[resource]) as f64 / room.venue.size[resource].max(1) as f64;
    (1e6 * (share(Resource::Cpu) + share(Resource::Memory))) as i64
}

impl Batch {
    /// Gives each pod the emptiest host that suits it, in the order of a drain, and returns those that find none.
    /// kube-scheduler knows no stand-in pods, so they get what room is left, their promised claims' first.
    pub fn scatter(snapshot: &Snapshot, pods: &[Arc<Pod>], circumstances: &Circumstances) -> Vec<Arc<Pod>> {
        Self::unplaced(snapshot, pods, circumstances).scattered(circumstances)
    }

    pub(crate) fn scattered(self, circumstances: &Circumstances) -> Vec<Arc<Pod>> {
        let Self { lots, mut layout, refused } = self;
        let (stand_ins, mut lots): (Vec<_>, Vec<_>) = lots.into_iter().partition(|lot| lot.shape.is_stand_in());
        lots.sort_by_key(|lot| Reverse(lot.pods.front().map(|pod| pod.class.size_rank())));
        let mut rankings = Rankings::default();
        lots.iter().for_each(|lot| rankings.entry(likeness(lot)).or_default().pods += lot.pods.len());
        // Workloads of one size are evicted together, and a spread may wait for another's pods.
        for tier in lots.chunk_by_mut(|a, b| a.pods[0].class.size_rank() == b.pods[0].class.size_rank()) {
            place_in_turns(&mut layout, tier, &mut rankings);
        }
        place_in_turns(&mut layout, &mut lots, &mut rankings);
        let mut rest = Self { lots: stand_ins, layout, refused };
        if !rest.lots.is_empty() {
            rest = rest.filled(&circumstances.promises);
        }
        let unplaced = lots.into_iter().chain(rest.lots).flat_map(|lot| lot.pods);
        unplaced.chain(rest.refused.into_iter().map(|(pod, _)| pod)).collect()
    }
}

/// Pods of one size and placement rank the hosts alike.
type Likeness = (Resources, ArcIntern<Placement>);
type Rankings = HashMap<Likeness, Ranking>;

fn likeness(lot: &Lot) -> Likeness {
    (lot.shape.requests, lot.shape.placement.clone())
}

#[derive(Default)]
struct Ranking {
    /// How many have no host yet.
    pods: usize,
    /// The rooms by their emptiness when each was last looked at, which only falls. It is kept only while it is needed.
    rooms: Option<BinaryHeap<(i64, usize)>>,
}

impl Ranking {
    /// The emptiest room that takes a pod of the lot.
    fn take(&mut self, lot: &Lot, layout: &Layout) -> Option<usize> {
        let (requests, judge) = (&lot.shape.requests, layout.ledger.judge(&lot.ties));
        let rooms = self.rooms.get_or_insert_with(|| {
            let suits = |room: &Room| {
                requests.fits_in(&room.free) && room.venue.is_open && room.venue.site.suits(&lot.shape.placement)
            };
            let suited = layout.rooms.iter().enumerate().filter(|(_, room)| suits(room));
            suited.map(|(at, room)| (emptiness(room, requests), at)).collect()
        });
        let (mut seen, mut best) = (Vec::new(), None);
        while best.is_none()
            && let Some((ranked, at)) = rooms.pop()
        {
            let room = &layout.rooms[at];
            match emptiness(room, requests) {
                _ if !requests.fits_in(&room.free) => {}
                now if now < ranked => rooms.push((now, at)),
                _ => {
                    seen.push((ranked, at));
                    let objection = judge.objection(&room.venue.site, Some(&room.marks));
                    best = (room.space_for(lot) > 0 && objection.is_none()).then_some(at);
                }
            }
        }
        rooms.extend(seen);
        self.pods -= usize::from(best.is_some());
        self.rooms.take_if(|_| self.pods == 0);
        best
    }
}

/// Takes one pod of each lot after another, until none finds a host.
fn place_in_turns(layout: &mut Layout, lots: &mut [Lot], rankings: &mut Rankings) {
    loop {
        let mut has_placed = false;
        for lot in lots.iter_mut().filter(|lot| !lot.pods.is_empty()) {
            if let Some(room) = rankings.get_mut(&likeness(lot)).and_then(|ranking| ranking.take(lot, layout)) {
                layout.book(room, lot, 1);
                lot.pods.pop_front();
                has_placed = true;
            }
        }
        if !has_placed {
            return;
        }
    }
}
