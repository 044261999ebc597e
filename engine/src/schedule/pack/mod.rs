//! Packing by price.
//!
//! First-fit-decreasing fills the biggest node and asks the price last. Here a linear programme chooses
//! how many nodes of each *pattern* (a type, and a mix of pods) cover the demand most cheaply. Its whole
//! nodes are bought, and the pods that remain go round again. All effort is counted in steps.

mod bins;
mod fill;
mod rows;
mod simplex;

pub(super) use bins::{Bin, bins};

use self::rows::Row;
use super::marks::Marks;
use crate::model::Headroom;
use crate::resources::Resources;

/// Interchangeable pods. A bin may take them if it is in their `lane`.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub size: Resources,
    pub count: u32,
    pub lane: usize,
    pub marks: Marks,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Filled {
    pub bin: usize,
    /// How many of each item.
    pub pods: Vec<(usize, u32)>,
    pub used: Resources,
    marks: Marks,
}

impl Filled {
    /// How many more of the item fit.
    fn room_for(&self, item: &Item, bin: &Bin) -> u32 {
        let free = bin.room - self.used;
        if !item.size.fits_in(&free) || !bin.lanes.contains(item.lane) {
            return 0;
        }
        item.size.times_in(&free).min(item.marks.room_beside(&self.marks))
    }

    fn add(&mut self, at: usize, item: &Item, count: u32) {
        self.used += item.size.times(count);
        self.marks.add(&item.marks, count);
        match self.pods.iter_mut().find(|(held, _)| *held == at) {
            Some((_, held)) => *held += count,
            None => self.pods.push((at, count)),
        }
    }
}

/// Chooses nodes for as many pods as the headroom allows, and charges them to it.
pub(super) fn pack(items: &[Item], bins: &[Bin], headroom: &mut Headroom) -> Vec<Filled> {
    let mut best = Packer::new(items, bins, *headroom).run();
    if best.unplaced() > 0 {
        // The cheapest nodes have run into a limit. Those that use the least of it may hold more pods.
        let frugal = bins::priced_by_limits(bins, headroom);
        let other = Packer::new(items, &frugal, *headroom).run();
        if other.unplaced() < best.unplaced() {
            *headroom = other.headroom;
            return other.nodes;
        }
    }
    *headroom = best.headroom;
    std::mem::take(&mut best.nodes)
}

#[derive(Clone)]
struct Packer<'a> {
    items: &'a [Item],
    bins: &'a [Bin],
    /// By item, the pods that have no node yet.
    left: Vec<u32>,
    nodes: Vec<Filled>,
    headroom: Headroom,
}

impl<'a> Packer<'a> {
    fn new(items: &'a [Item], bins: &'a [Bin], headroom: Headroom) -> Self {
        Self { items, bins, left: items.iter().map(|item| item.count).collect(), nodes: Vec::new(), headroom }
    }

    fn unplaced(&self) -> u64 {
        self.left.iter().map(|count| u64::from(*count)).sum()
    }

    fn cost(&self) -> f64 {
        self.nodes.iter().map(|node| self.bins[node.bin].cost).sum()
    }

    fn run(mut self) -> Self {
        // Rounding is at its worst on the last nodes, so each chance to end with a single one is kept.
        let mut shortcut: Option<Self> = None;
        loop {
            if let Some(ended) = self.end_with_one_node()
                && shortcut.as_ref().is_none_or(|best| ended.cost() < best.cost())
            {
                shortcut = Some(ended);
            }
            if self.unplaced() == 0 || !self.round() {
                break;
            }
        }
        shortcut.filter(|ended| self.unplaced() > 0 || ended.cost() <= self.cost()).unwrap_or(self)
    }

    fn end_with_one_node(&self) -> Option<Self> {
        let waiting = || self.left.iter().enumerate().filter(|(_, count)| **count > 0);
        let total: Resources = waiting().map(|(at, count)| self.items[at].size.times(*count)).sum();
        if self.unplaced() == 0 || !self.bins.iter().any(|bin| total.fits_in(&bin.room)) {
            return None;
        }
        let mut node = Filled::default();
        for (at, count) in waiting() {
            if self.items[at].marks.room_beside(&node.marks) < *count {
                return None;
            }
            node.add(at, &self.items[at], *count);
        }
        node.bin = self.cheapest_bin(&node)?;
        let mut ended = self.clone();
        ended.left.fill(0);
        ended.headroom.take(&self.bins[node.bin].capacity);
        ended.nodes.push(node);
        Some(ended)
    }

    fn cheapest_bin(&self, node: &Filled) -> Option<usize> {
        let suits = |bin: &Bin| {
            node.used.fits_in(&bin.room)
                && self.headroom.allows(&bin.capacity)
                && node.pods.iter().all(|(at, _)| bin.lanes.contains(self.items[*at].lane))
        };
        let suitable = self.bins.iter().enumerate().filter(|(_, bin)| suits(bin));
        suitable.min_by(|(_, a), (_, b)| a.cost.total_cmp(&b.cost)).map(|(at, _)| at)
    }

    /// Buys some nodes, and returns whether there were any to buy.
    fn round(&mut self) -> bool {
        let open: Vec<_> = (0..self.bins.len()).filter(|at| self.headroom.allows(&self.bins[*at].capacity)).collect();
        let empty = Filled::default();
        let has_a_bin = |item: &Item| open.iter().any(|bin| empty.room_for(item, &self.bins[*bin]) > 0);
        let waiting: Vec<_> =
            (0..self.items.len()).filter(|at| self.left[*at] > 0 && has_a_bin(&self.items[*at])).collect();
        let Some(&largest) = waiting.first() else { return false };

        let first_new = self.nodes.len();
        let mut rows = rows::rows(self.items, &self.left, &waiting);
        let shapes: Vec<_> = rows.iter().map(|row| row.shape.clone()).collect();
        let mut solution = simplex::solve(&shapes, self.bins, &open);
        solution.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (pattern, amount) in &solution {
            for _ in 0..(amount + 1e-6) as u32 {
                if !self.buy(pattern, &mut rows) {
                    break;
                }
            }
        }
        if self.nodes.len() == first_new {
            // Only fractions are left: round up the largest, and with many rows a few more that are still whole.
            let mut wanted = rows.len().div_ceil(16);
            for (pattern, _) in &solution {
                let is_whole = pattern.pods.iter().all(|(row, count)| rows[*row].left(&self.left) >= *count);
                if wanted > 0 && is_whole && self.buy(pattern, &mut rows) {
                    wanted -= 1;
                }
            }
        }
        if self.nodes.len() == first_new {
            // A row's mean size can mislead, but this pod is known to have a bin.
            let mut node = Filled::default();
            node.add(largest, &self.items[largest], 1);
            let Some(bin) = self.cheapest_bin(&node) else { return false };
            self.left[largest] -= 1;
            self.headroom.take(&self.bins[bin].capacity);
            self.nodes.push(Filled { bin, ..node });
        }
        for at in first_new..self.nodes.len() {
            self.top_up(at, &waiting);
            self.shrink(at);
        }
        true
    }

    /// Buys one node of a pattern with real pods from its rows, if any fit and the limits allow.
    fn buy(&mut self, pattern: &Filled, rows: &mut [Row]) -> bool {
        let bin = &self.bins[pattern.bin];
        if !self.headroom.allows(&bin.capacity) {
            return false;
        }
        let mut node = Filled { bin: pattern.bin, ..Filled::default() };
        for (row, count) in &pattern.pods {
            rows[*row].deal(*count, self.items, &mut self.left, &mut node, bin);
        }
        let bought = !node.pods.is_empty() && self.headroom.take(&bin.capacity);
        self.nodes.extend(bought.then_some(node));
        bought
    }

    fn top_up(&mut self, node: usize, waiting: &[usize]) {
        let node = &mut self.nodes[node];
        for &at in waiting {
            if self.left[at] > 0
                && let count @ 1.. = node.room_for(&self.items[at], &self.bins[node.bin]).min(self.left[at])
            {
                node.add(at, &self.items[at], count);
                self.left[at] -= count;
            }
        }
    }

    /// Moves a node to the cheapest bin that holds its pods.
    fn shrink(&mut self, node: usize) {
        self.headroom.give_back(&self.bins[self.nodes[node].bin].capacity);
        if let Some(bin) = self.cheapest_bin(&self.nodes[node]) {
            self.nodes[node].bin = bin;
        }
        self.headroom.take(&self.bins[self.nodes[node].bin].capacity);
    }
}
