//! The waiting pods in piles of about one size, from which a node is filled in time that does not grow with the items.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Bin, Filled, Item, rows};
use crate::resources::{Resource, Resources};

const CELLS_PER_DOUBLING: f64 = 3.0;
/// A pile is passed over once rules have kept so many of its items off the node.
const MOST_TRIES: usize = 12;
/// What a pod's score, which is at most 1 for its shape, gains if it takes all that is left of the node.
const FOR_SIZE: f32 = 0.3;
/// Pods without rules can fill any gap later.
const FOR_COUNTERS: f32 = 0.1;
/// A device outranks all else, since other pods would leave it idle.
const FOR_DEVICES: f32 = 2.0;

pub(super) struct Piles<'a> {
    items: &'a [Item],
    piles: Vec<Pile>,
}

struct Pile {
    members: VecDeque<usize>,
    offering_set: usize,
    bonus: f32,
    /// The size of the first member.
    top: [f32; 3],
}

fn basics(amounts: &Resources) -> [f32; 3] {
    [Resource::Cpu, Resource::Memory, Resource::Pods].map(|resource| amounts[resource] as f32)
}

impl Pile {
    /// Returns whether it has a pod left.
    fn uncover(&mut self, items: &[Item], left: &[u32]) -> bool {
        while self.members.pop_front_if(|at| left[*at] == 0).is_some() {}
        let Some(&first) = self.members.front() else { return false };
        self.top = basics(&items[first].size);
        true
    }

    /// Returns whether it had a pod for the node. Taking half of what fits lets pods of the opposite shape follow.
    fn give(&mut self, items: &[Item], node: &mut Filled, bin: &Bin, left: &mut [u32]) -> bool {
        for _ in 0..self.members.len().min(MOST_TRIES) {
            let Some(&at) = self.members.front() else { break };
            let room = node.room_for(&items[at], bin);
            let taken = room.div_ceil(2).min(left[at]);
            if taken > 0 {
                node.add(at, &items[at], taken);
                left[at] -= taken;
            }
            if left[at] == 0 {
                self.members.pop_front();
            } else if taken == room {
                self.members.rotate_left(1);
            }
            if taken > 0 {
                return true;
            }
        }
        false
    }
}

impl<'a> Piles<'a> {
    pub fn new(items: &'a [Item], left: &[u32], waiting: &[usize]) -> Self {
        let (mut piles, mut places) = (Vec::new(), HashMap::default());
        for &at in waiting.iter().filter(|at| left[**at] > 0) {
            let Item { ref size, offering_set, ref counters, .. } = items[at];
            let has_rules = !counters.is_empty();
            let key = (rows::cell(size, CELLS_PER_DOUBLING), offering_set, has_rules);
            let place = *places.entry(key).or_insert_with(|| {
                let bonus = FOR_COUNTERS * f32::from(has_rules) + FOR_DEVICES * f32::from(size.devices() > 0);
                piles.push(Pile { members: VecDeque::new(), offering_set, bonus, top: basics(size) });
                piles.len() - 1
            });
            piles[place].members.push_back(at);
        }
        Self { items, piles }
    }

    /// Keeps adding the pod whose shape is most like that of the room which is left.
    pub fn fill(&mut self, node: &mut Filled, bin: &Bin, left: &mut [u32]) {
        self.piles.retain_mut(|pile| pile.uncover(self.items, left));
        let mut open =
            Vec::from_iter(self.piles.iter_mut().filter(|pile| bin.offering_sets.contains(pile.offering_set)));
        loop {
            let per_unit = basics(&(bin.room - node.used)).map(|free| 1.0 / (free.max(0.0) + 0.5));
            let (mut best, mut kept) = ((f32::MIN, 0), 0);
            open.retain(|pile| {
                let [cpu, memory, slots] = std::array::from_fn(|at| pile.top[at] * per_unit[at]);
                let most = cpu.max(memory).max(slots);
                // Rounding must not turn away an exact fit, so this test is lenient. The pile checks the fit exactly.
                if most > 1.0001 {
                    return false;
                }
                let score = (cpu + memory) / (2.0 * most + f32::MIN_POSITIVE) + FOR_SIZE * most + pile.bonus;
                if score > best.0 {
                    best = (score, kept);
                }
                kept += 1;
                true
            });
            let Some(pile) = open.get_mut(best.1) else { return };
            if !(pile.give(self.items, node, bin, left) && pile.uncover(self.items, left)) {
                open.remove(best.1);
            }
        }
    }
}
