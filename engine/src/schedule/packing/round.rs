//! One round: the whole nodes of the linear programme are bought.

use super::piles::Piles;
use super::rows::{self, Row};
use super::{Filled, Packer, simplex};

pub(super) struct Programme {
    rows: Vec<Row>,
    /// Patterns over the rows, each with a fractional number of nodes. The most come first.
    solution: Vec<(Filled, f64)>,
    pub cost: f64,
}

impl Packer<'_> {
    pub(super) fn programme(&self, waiting: &[usize]) -> Programme {
        let rows = rows::rows(self.items, &self.left, waiting);
        let shapes: Vec<_> = rows.iter().map(|row| row.shape.clone()).collect();
        let mut solution = simplex::solve(&shapes, self.bins, &self.open());
        solution.sort_by(|a, b| b.1.total_cmp(&a.1));
        let cost = solution.iter().map(|(pattern, amount)| self.bins[pattern.bin].cost * amount).sum();
        Programme { rows, solution, cost }
    }

    /// Buys some nodes, and returns whether there were any to buy.
    pub(super) fn round(&mut self, Programme { mut rows, solution, .. }: Programme, waiting: &[usize]) -> bool {
        let first_new = self.nodes.len();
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
        if self.nodes.len() == first_new
            && let Some(&largest) = waiting.first()
        {
            // A row's mean size can mislead, but this pod is known to have a bin.
            let mut node = Filled::default();
            node.add(largest, &self.items[largest], 1);
            let Some(bin) = self.cheapest_bin(&node) else { return false };
            self.left[largest] -= 1;
            self.headroom.take(&self.bins[bin].capacity);
            self.nodes.push(Filled { bin, ..node });
        }
        let mut piles = Piles::new(self.items, &self.left, waiting);
        for at in first_new..self.nodes.len() {
            let bin = &self.bins[self.nodes[at].bin];
            piles.fill(&mut self.nodes[at], bin, &mut self.left);
            self.headroom.give_back(&bin.capacity);
            self.nodes[at].bin = self.cheapest_bin(&self.nodes[at]).unwrap_or(self.nodes[at].bin);
            self.headroom.take(&self.bins[self.nodes[at].bin].capacity);
        }
        self.nodes.len() > first_new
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
}
