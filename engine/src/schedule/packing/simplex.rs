//! The covering programme over patterns, solved by column generation.
//!
//! The dual price of a row is what one more of its pods would cost. A pattern whose pods are worth more
//! than its node improves the solution, and [`Knapsack`] looks for such patterns. The simplex method is
//! written out here because each new column needs the duals and the last basis.

use super::fill::Knapsack;
use super::{Bin, Filled, Item};

const MAX_ROUNDS: usize = 60;
/// The search ends after this many rounds in a row that gain next to nothing.
const PATIENCE: usize = 4;
const NEGLIGIBLE_GAIN: f64 = 2e-4;
/// Of more bins than this, each round looks at a part.
const BINS_PER_ROUND: usize = 64;
const PIVOTS_PER_ROW: usize = 4;
const EPSILON: f64 = 1e-9;

/// Patterns over `rows`, each with how many nodes of it to buy. The amounts are fractional.
pub(super) fn solve(rows: &[Item], bins: &[Bin], open: &[usize]) -> Vec<(Filled, f64)> {
    let mut basis = Basis::new(rows, bins, open);
    let knapsack = Knapsack::new(rows);
    let mut columns = Vec::new();
    let mut idle_rounds = 0;
    for round in 0..MAX_ROUNDS {
        let before = basis.cost();
        let stride = open.len().div_ceil(BINS_PER_ROUND).max(1);
        for &bin in open.iter().rev().skip(round % stride).step_by(stride) {
            for first in [None, Some((round * 7 + bin) % rows.len())] {
                let pattern = knapsack.fill(bin, &bins[bin], &basis.duals, first);
                if basis.gain(&pattern) > EPSILON {
                    columns.push(pattern);
                }
            }
        }
        for _ in 0..PIVOTS_PER_ROW * rows.len() {
            if !basis.improve(&columns) {
                break;
            }
        }
        columns.retain(|pattern| basis.gain(pattern) > -0.02);
        idle_rounds = if basis.cost() > before * (1.0 - NEGLIGIBLE_GAIN) { idle_rounds + 1 } else { 0 };
        if idle_rounds == PATIENCE {
            break;
        }
    }
    let bought = basis.patterns.into_iter().zip(basis.amounts);
    bought.filter(|(_, amount)| *amount > EPSILON).filter_map(|(pattern, amount)| Some((pattern?, amount))).collect()
}

struct Basis<'a> {
    bins: &'a [Bin],
    /// `None` stands for the surplus of a row, or for a row that no bin holds.
    patterns: Vec<Option<Filled>>,
    amounts: Vec<f64>,
    duals: Vec<f64>,
    /// The inverse of the basis matrix, a row at a time.
    inverse: Vec<Vec<f64>>,
}

impl<'a> Basis<'a> {
    /// Starts from the cheapest way to place each row by itself.
    fn new(rows: &[Item], bins: &'a [Bin], open: &[usize]) -> Self {
        let size = rows.len();
        let mut basis = Self {
            bins,
            patterns: vec![None; size],
            amounts: vec![0.0; size],
            duals: vec![0.0; size],
            inverse: vec![vec![0.0; size]; size],
        };
        for (at, row) in rows.iter().enumerate() {
            let holds = open.iter().map(|bin| (*bin, Filled::default().room_for(row, &bins[*bin]).min(row.count)));
            let each = |(bin, count): &(usize, u32)| bins[*bin].cost / f64::from(*count);
            let best = holds.filter(|(_, count)| *count > 0).min_by(|a, b| each(a).total_cmp(&each(b)));
            let Some((bin, count)) = best else { continue };
            let mut pattern = Filled { bin, ..Filled::default() };
            pattern.add(at, row, count);
            basis.patterns[at] = Some(pattern);
            basis.amounts[at] = f64::from(row.count) / f64::from(count);
            basis.duals[at] = each(&(bin, count));
            basis.inverse[at][at] = 1.0 / f64::from(count);
        }
        basis
    }

    fn cost(&self) -> f64 {
        let bought = self.patterns.iter().zip(&self.amounts);
        bought.filter_map(|(pattern, amount)| Some(self.bins[pattern.as_ref()?.bin].cost * amount)).sum()
    }

    /// How much more the pattern's pods are worth than its node, as a share of the node's cost.
    fn gain(&self, pattern: &Filled) -> f64 {
        let worth: f64 = pattern.pods.iter().map(|(row, count)| self.duals[*row] * f64::from(*count)).sum();
        worth / self.bins[pattern.bin].cost - 1.0
    }

    /// Makes one pivot, and returns whether there was one to make.
    fn improve(&mut self, columns: &[Filled]) -> bool {
        if let Some(row) = self.duals.iter().position(|dual| *dual < -EPSILON) {
            return self.enter(None, &[(row, -1.0)], self.duals[row]);
        }
        let best = columns.iter().map(|pattern| (self.gain(pattern), pattern)).max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((gain, pattern)) = best.filter(|(gain, _)| *gain > EPSILON) else { return false };
        let entries: Vec<_> = pattern.pods.iter().map(|(row, count)| (*row, f64::from(*count))).collect();
        self.enter(Some(pattern.clone()), &entries, -gain * self.bins[pattern.bin].cost)
    }

    fn enter(&mut self, pattern: Option<Filled>, entries: &[(usize, f64)], reduced_cost: f64) -> bool {
        let direction: Vec<f64> =
            self.inverse.iter().map(|line| entries.iter().map(|(row, entry)| line[*row] * entry).sum()).collect();
        let step = |at: &usize| self.amounts[*at].max(0.0) / direction[*at];
        let blocking = (0..direction.len()).filter(|at| direction[*at] > 1e-7);
        let Some(leaving) = blocking.min_by(|a, b| step(a).total_cmp(&step(b))) else { return false };

        let amount = step(&leaving);
        let pivot: Vec<_> = self.inverse[leaving].iter().map(|entry| entry / direction[leaving]).collect();
        for (at, factor) in direction.iter().enumerate().filter(|(_, factor)| **factor != 0.0) {
            self.inverse[at].iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= factor * pivot);
            self.amounts[at] -= factor * amount;
        }
        self.duals.iter_mut().zip(&pivot).for_each(|(dual, pivot)| *dual += reduced_cost * pivot);
        (self.inverse[leaving], self.amounts[leaving], self.patterns[leaving]) = (pivot, amount, pattern);
        true
    }
}
