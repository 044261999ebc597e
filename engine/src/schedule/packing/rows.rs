//! The rows of the linear programme: items, merged where there are too many.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Bin, Filled, Item};
use crate::resources::{Resource, Resources};

/// A pivot costs the square of this.
pub(super) const MAX_ROWS: usize = 128;

/// Items of about one size, which the programme sees as that many pods of their mean size.
pub(super) struct Row {
    pub shape: Item,
    /// Largest first.
    members: VecDeque<usize>,
    /// How far the CPU of the pods dealt so far is above the mean.
    lead: i64,
}

/// The size on a logarithmic grid. Amounts that come in pieces stay as they are.
pub(super) fn cell(size: &Resources, cells_per_doubling: f64) -> Resources {
    let on_grid = |resource| ((size[resource] as f64 + 1.0).log2() * cells_per_doubling) as i64;
    let divisible = [Resource::Cpu, Resource::Memory, Resource::EphemeralStorage];
    divisible.into_iter().fold(*size, |cell, own| cell.with(own, on_grid(own)))
}

/// The items by cell, in their order, unless that makes more than `most` groups.
fn grouped(items: &[Item], waiting: &[usize], cells_per_doubling: f64, most: usize) -> Option<Vec<Vec<usize>>> {
    let (mut groups, mut places) = (Vec::<Vec<usize>>::new(), HashMap::default());
    for &at in waiting {
        let Item { size, offering_set, counters, .. } = &items[at];
        let place = *places.entry((cell(size, cells_per_doubling), offering_set, counters)).or_insert(groups.len());
        if place == most {
            return None;
        }
        groups.resize_with(places.len(), Vec::new);
        groups[place].push(at);
    }
    Some(groups)
}

/// At most [`MAX_ROWS`] rows, on the finest grid of sizes that allows it. The smallest pods wait for a later round.
pub(super) fn rows(items: &[Item], left: &[u32], waiting: &[usize]) -> Vec<Row> {
    let apart = (waiting.len() <= MAX_ROWS).then(|| waiting.iter().map(|at| vec![*at]).collect());
    let finest =
        || [16.0, 8.0, 6.0, 4.0, 3.0, 2.0, 1.5].into_iter().find_map(|cells| grouped(items, waiting, cells, MAX_ROWS));
    let groups = apart.or_else(finest).or_else(|| grouped(items, waiting, 1.0, usize::MAX)).unwrap_or_default();
    let row = |members: Vec<usize>| {
        let count = members.iter().fold(0_u32, |sum, at| sum.saturating_add(left[*at]));
        let total: Resources = members.iter().map(|at| items[*at].size.times(left[*at])).sum();
        let shape = Item { size: total.shared_by(count), count, ..items[members[0]].clone() };
        Row { shape, members: members.into(), lead: 0 }
    };
    groups.into_iter().take(MAX_ROWS).map(row).collect()
}

impl Row {
    pub fn left(&self, left: &[u32]) -> u32 {
        self.members.iter().fold(0, |sum, at| sum.saturating_add(left[*at]))
    }

    /// Moves up to `count` pods to the node, from whichever end keeps the pods dealt close to the mean.
    pub fn deal(&mut self, mut count: u32, items: &[Item], left: &mut [u32], node: &mut Filled, bin: &Bin) {
        while count > 0
            && let Some((&large, &small)) = self.members.front().zip(self.members.back())
        {
            let order = if self.lead > 0 { [small, large] } else { [large, small] };
            let mut rooms = order.into_iter().map(|at| (at, node.room_for(&items[at], bin)));
            let Some((at, room)) = rooms.find(|(_, room)| *room > 0) else { return };
            let taken = if large == small { count.min(room).min(left[at]) } else { 1 };
            node.add(at, &items[at], taken);
            left[at] -= taken;
            count -= taken;
            self.lead += items[at].size[Resource::Cpu] - self.shape.size[Resource::Cpu];
            if left[at] == 0 {
                _ = if at == large { self.members.pop_front() } else { self.members.pop_back() };
            }
        }
    }
}
