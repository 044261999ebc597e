//! The cheapest of all the ways to divide a few pods over nodes.

use super::{Filled, Packer};

/// The steps number three to the power of this.
const MOST_PODS: u64 = 8;

impl Packer<'_> {
    /// `None` if there are too many pods, or the limits forbid the cheapest way.
    pub(super) fn end_exactly(&self, waiting: &[usize]) -> Option<Self> {
        if waiting.iter().map(|at| u64::from(self.left[*at])).sum::<u64>() > MOST_PODS {
            return None;
        }
        let pods = Vec::from_iter(waiting.iter().flat_map(|at| std::iter::repeat_n(*at, self.left[*at] as usize)));
        // By set of pods, as a bit mask: the node for all of it, and its least cost with the first node of that.
        let (mut nodes, mut best) = (vec![Some(Filled::default())], vec![(0.0, 0)]);
        for set in 1_usize..1 << pods.len() {
            let (first, others) = (pods[set.trailing_zeros() as usize], set & (set - 1));
            let item = &self.items[first];
            let node = nodes[others].clone().filter(|node| item.counters.room_beside(&node.counters) > 0);
            nodes.push(node.and_then(|mut node| {
                node.add(first, item, 1);
                Some(Filled { bin: self.cheapest_bin(&node)?, ..node })
            }));
            let companions = std::iter::successors(Some(others), |some| Some(some.checked_sub(1)? & others));
            let ways = companions
                .map(|some| some | (set ^ others))
                .filter_map(|part| Some((self.bins[nodes[part].as_ref()?.bin].cost + best[set ^ part].0, part)));
            best.push(ways.min_by(|a, b| a.0.total_cmp(&b.0))?);
        }
        let rests = std::iter::successors(Some(best.len() - 1), |set| Some(set ^ best[*set].1));
        self.end_with(rests.take_while(|set| *set > 0).filter_map(|set| nodes[best[set].1].clone()))
    }
}
