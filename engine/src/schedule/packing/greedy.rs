//! Packing one node after another, in time that grows in step with the pods.
//!
//! Each node is of the type that would be cheapest for all the pods that are left if they could be poured, and no larger
//! than their share of the nodes that they need anyway. It is filled to the brim, which shifts the shape of what is left
//! until another type suits that better. This comes close to the programme for pods that are small beside their nodes.

use super::chains::Chains;
use super::piles::Piles;
use super::{Filled, Item, Packer};
use crate::resources::{Resource, Resources};

/// Among bins that are about as cheap, the one that more pods accept leaves more choice for filling it.
const FOR_REACH: f64 = 0.02;
/// A node that comes out at less than this share of its bin's cost has run out of pods that may share it.
const STARVED: f64 = 0.7;
/// How fast nodes may grow again after that.
const REGROWTH: f64 = 1.25;

/// CPU, memory, pod slots, devices, disk and attachments.
#[derive(Clone, Copy, Default)]
struct Bulk([f64; 6]);

impl Bulk {
    fn of(amounts: &Resources) -> Self {
        use Resource::{Cpu, EbsVolumes, EphemeralStorage, Memory, Pods};
        let [cpu, memory, slots, disk, volumes] =
            [Cpu, Memory, Pods, EphemeralStorage, EbsVolumes].map(|own| amounts[own]);
        Self([cpu, memory, slots, amounts.devices(), disk, volumes].map(|amount| amount as f64))
    }

    fn plus(self, other: &Self, times: f64) -> Self {
        Self(std::array::from_fn(|at| self.0[at] + other.0[at] * times))
    }

    fn pods(&self) -> f64 {
        self.0[2].max(1.0)
    }

    /// Its share of `whole`, by CPU, memory and slots.
    fn share_of(&self, whole: &Self) -> f64 {
        (0..3).map(|at| (self.0[at] + 1.0) / (whole.0[at] + 1.0)).sum::<f64>() / 3.0
    }

    /// How many times over it fills `room`.
    fn times_over(&self, room: &Self) -> f64 {
        self.0.iter().zip(room.0).map(|(need, room)| need / room.max(1e-9)).fold(0.0, f64::max)
    }
}

/// What is left by offering set, apart for the pods without devices and those with.
struct Remainder([Vec<Bulk>; 2]);

impl Remainder {
    fn beside(&self, item: &Item) -> &[Bulk] {
        &self.0[usize::from(item.size.devices() > 0)]
    }

    fn add(&mut self, item: &Item, count: f64) {
        let offering_sets = &mut self.0[usize::from(item.size.devices() > 0)];
        offering_sets.resize(offering_sets.len().max(item.offering_set + 1), Bulk::default());
        offering_sets[item.offering_set] = offering_sets[item.offering_set].plus(&Bulk::of(&item.size), count);
    }
}

impl Packer<'_> {
    /// Buys nodes until the `due` items have no pod left that can get one. Any that are `waiting` help to fill them.
    pub(super) fn pack_greedily(&mut self, due: &[usize], waiting: &[usize]) {
        let (items, rooms) = (self.items, Vec::from_iter(self.bins.iter().map(|bin| Bulk::of(&bin.room))));
        let (mut piles, mut chains) = (Piles::new(items, &self.left, waiting), Chains::new(items, &self.left, waiting));
        let mut remainder = Remainder(Default::default());
        waiting.iter().for_each(|at| remainder.add(&items[*at], self.left[*at].into()));
        let (mut due, mut stuck, mut most_pods) = (due.iter().copied().peekable(), Vec::new(), f64::INFINITY);
        loop {
            while due.next_if(|at| self.left[*at] == 0).is_some() {}
            let Some((seed, least_nodes)) = chains.most_urgent(&self.left).or(due.peek().map(|at| (*at, 1.0))) else {
                break;
            };
            let offering_sets = remainder.beside(&items[seed]);
            let whole = offering_sets.iter().fold(Bulk::default(), |sum, offering_set| sum.plus(offering_set, 1.0));
            let least_nodes = least_nodes.max(whole.pods() / most_pods).max(1.0);
            let Some((at, nodes)) = self.best_bin(&items[seed], (offering_sets, &whole), least_nodes, &rooms) else {
                // The limits have closed its last bin.
                let count = std::mem::take(&mut self.left[seed]);
                chains.strike(seed, count);
                remainder.add(&items[seed], -f64::from(count));
                stuck.push((seed, count));
                continue;
            };
            let (bin, mut node) = (&self.bins[at], Filled::default());
            node.add(seed, &items[seed], 1);
            self.left[seed] -= 1;
            chains.serve(nodes, &mut node, bin, &mut self.left);
            piles.fill(&mut node, bin, &mut self.left);
            for &(at, count) in &node.pods {
                chains.strike(at, count);
                remainder.add(&items[at], -f64::from(count));
            }
            node.bin = self.cheapest_bin(&node).unwrap_or(at);
            let is_starved = self.bins[node.bin].cost < STARVED * bin.cost;
            most_pods = if is_starved { Bulk::of(&node.used).pods() } else { most_pods * REGROWTH };
            self.headroom.take(&self.bins[node.bin].capacity);
            self.nodes.push(node);
        }
        for (at, count) in stuck {
            self.left[at] = count;
        }
    }

    /// The bin for the seed that takes the most of what is left for its cost, and how many like it all that would need.
    fn best_bin(
        &self,
        seed: &Item,
        (offering_sets, whole): (&[Bulk], &Bulk),
        least_nodes: f64,
        rooms: &[Bulk],
    ) -> Option<(usize, f64)> {
        let (mut best, mut best_worth) = (None, 0.0);
        for &at in &self.by_cost {
            let bin = &self.bins[at];
            if (1.0 + FOR_REACH) / least_nodes / bin.cost <= best_worth {
                break;
            }
            if !seed.size.fits_in(&bin.room) || !bin.offering_sets.contains(seed.offering_set) {
                continue;
            }
            let accepting = bin.offering_sets.ones().filter_map(|offering_set| offering_sets.get(offering_set));
            let willing = accepting.fold(Bulk::default(), |sum, offering_set| sum.plus(offering_set, 1.0));
            let reach = willing.share_of(whole).clamp(1e-9, 1.0);
            let nodes = (willing.times_over(&rooms[at]).max(1.0) / reach).max(least_nodes);
            let worth = (1.0 + FOR_REACH * reach) / nodes / bin.cost;
            if worth > best_worth && self.headroom.allows(&bin.capacity) {
                (best, best_worth) = (Some((at, nodes)), worth);
            }
        }
        best
    }
}
