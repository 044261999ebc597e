//! The most valuable pattern for one bin: a knapsack with several dimensions, solved greedily.

use super::{Bin, Filled, Item};
use crate::resources::Resource;

/// The rows' sizes as floats, in only the dimensions that some row uses.
pub(super) struct Knapsack<'a> {
    rows: &'a [Item],
    dimensions: Vec<Resource>,
    sizes: Vec<f64>,
}

impl<'a> Knapsack<'a> {
    pub fn new(rows: &'a [Item]) -> Self {
        let dimensions: Vec<_> =
            Resource::ALL.into_iter().filter(|r| rows.iter().any(|row| row.size[*r] > 0)).collect();
        let sizes = rows.iter().flat_map(|row| dimensions.iter().map(|resource| row.size[*resource] as f64)).collect();
        Self { rows, dimensions, sizes }
    }

    /// Keeps adding the row with the most value for the share that it takes of what is left.
    ///
    /// Taking half of what fits at a time lets the shares shift, which draws in pods of the opposite shape.
    /// `first` forces the opening move: greed alone passes over large pods that leave an awkward rest.
    pub fn fill(&self, at: usize, bin: &Bin, values: &[f64], mut first: Option<usize>) -> Filled {
        let mut node = Filled { bin: at, ..Filled::default() };
        let mut wanted: Vec<_> = (self.rows.iter().enumerate())
            .filter(|(at, row)| values[*at] > 0.0 && bin.offering_sets.contains(row.offering_set))
            .map(|(at, row)| (at, row.count))
            .collect();
        let width = self.dimensions.len();
        loop {
            let mut per_unit = [0.0; Resource::ALL.len()];
            for (slot, resource) in per_unit.iter_mut().zip(&self.dimensions) {
                *slot = 1.0 / ((bin.room[*resource] - node.used[*resource]) as f64 + 0.5);
            }
            let mut best = (0.0, 0);
            wanted.retain(|(row, count)| {
                let (mut squares, mut most) = (0.0, 0.0);
                for (size, per_unit) in self.sizes[row * width..][..width].iter().zip(&per_unit) {
                    let share = size * per_unit;
                    squares += share * share;
                    most = f64::max(most, share);
                }
                let fits = *count > 0 && most <= 1.0;
                let score = if first == Some(*row) { f64::INFINITY } else { values[*row] * values[*row] / squares };
                if fits && score > best.0 {
                    best = (score, *row);
                }
                fits
            });
            first = None;
            let Some((row, count)) = wanted.iter_mut().find(|(row, _)| *row == best.1) else { return node };
            match node.room_for(&self.rows[*row], bin) {
                0 => *count = 0,
                room => {
                    let taken = (room / 2).clamp(1, *count);
                    node.add(*row, &self.rows[*row], taken);
                    *count -= taken;
                }
            }
        }
    }
}
