//! Where kube-scheduler would put evicted pods, which is not where a plan would.

use std::cmp::Reverse;
use std::sync::Arc;

use super::batch::Batch;
use super::hosts::Circumstances;
use super::layout::{Layout, Room};
use super::lot::Lot;
use crate::model::{Pod, Snapshot};
use crate::resources::{Resource, Resources};

/// What kube-scheduler's default score ranks a node by.
fn emptiness(room: &Room, requests: &Resources) -> i64 {
    let share = |resource| (room.free[resource] - requests[resource]) as f64 / room.venue.size[resource].max(1) as f64;
    (1e6 * (share(Resource::Cpu) + share(Resource::Memory))) as i64
}

impl Batch {
    /// Gives each pod the emptiest host that suits it, in the order of a drain, and returns those that find none.
    pub fn scatter(snapshot: &Snapshot, pods: &[Arc<Pod>], circumstances: &Circumstances) -> Vec<Arc<Pod>> {
        let Self { mut lots, mut layout, refused } = Self::unplaced(snapshot, pods, circumstances);
        lots.sort_by_key(|lot| Reverse(lot.pods.front().map(|pod| pod.class.size_rank())));
        let suited = |lot: &Lot| {
            let suits = |room: &Room| {
                room.venue.is_open && room.space_for(lot) > 0 && room.venue.site.suits(&lot.shape.placement)
            };
            Vec::from_iter((0..layout.rooms.len()).filter(|at| suits(&layout.rooms[*at])))
        };
        let rooms: Vec<_> = lots.iter().map(suited).collect();
        // Workloads of one size are evicted together, and a spread may wait for another's pods.
        let mut start = 0;
        for tier in lots.chunk_by_mut(|a, b| a.pods[0].class.size_rank() == b.pods[0].class.size_rank()) {
            place_in_turns(&mut layout, tier, &rooms[start..]);
            start += tier.len();
        }
        place_in_turns(&mut layout, &mut lots, &rooms);
        lots.into_iter().flat_map(|lot| lot.pods).chain(refused.into_iter().map(|(pod, _)| pod)).collect()
    }
}

/// Takes one pod of each lot after another, until none finds a host.
fn place_in_turns(layout: &mut Layout, lots: &mut [Lot], rooms: &[Vec<usize>]) {
    loop {
        let mut has_placed = false;
        for (lot, rooms) in lots.iter_mut().zip(rooms).filter(|(lot, _)| !lot.pods.is_empty()) {
            let judge = layout.ledger.judge(&lot.ties);
            let takes_it =
                |room: &Room| room.space_for(lot) > 0 && judge.objection(&room.venue.site, Some(&room.marks)).is_none();
            let best = rooms
                .iter()
                .filter(|at| takes_it(&layout.rooms[**at]))
                .max_by_key(|at| emptiness(&layout.rooms[**at], &lot.shape.requests));
            if let Some(&room) = best {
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
