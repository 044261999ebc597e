//! Pods that cap a topology group which counts them too, and so need some number of nodes however small they are.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use foldhash::HashMap;

use super::{Bin, Filled, Item};
use crate::schedule::ids::GroupId;

/// Needs are counted in such parts of a node, so that they add up exactly for the usual caps.
const PARTS: u64 = 5040;
/// A chain that needs this share of the nodes to come gets a pod on each.
const URGENT_SHARE: f64 = 0.8;
/// How many of a chain's items are tried for a node, and how many chains may fail before the node counts as full.
const MOST_TRIES: usize = 8;

#[derive(Default)]
struct Chain {
    members: VecDeque<usize>,
    need: u64,
}

pub(super) struct Chains<'a> {
    items: &'a [Item],
    by_group: HashMap<GroupId, Chain>,
    /// Topology groups by their need, as it was when each was last looked at. Needs only fall.
    queue: BinaryHeap<(u64, Reverse<GroupId>)>,
}

/// The item's topology groups, each with the parts of a node that one pod takes.
fn needs(item: &Item) -> impl Iterator<Item = (GroupId, u64)> {
    item.counters.self_capped().map(|(group, most)| (group, PARTS / u64::from(most.max(1))))
}

impl<'a> Chains<'a> {
    pub fn new(items: &'a [Item], left: &[u32], waiting: &[usize]) -> Self {
        let mut by_group = HashMap::<_, Chain>::default();
        for &at in waiting {
            for (group, parts) in needs(&items[at]) {
                let chain = by_group.entry(group).or_default();
                chain.members.push_back(at);
                chain.need += parts * u64::from(left[at]);
            }
        }
        let queue = by_group.iter().map(|(group, chain)| (chain.need, Reverse(*group))).collect();
        Self { items, by_group, queue }
    }

    /// Stops counting pods that have a node, or will get none.
    pub fn strike(&mut self, at: usize, count: u32) {
        for (group, parts) in needs(&self.items[at]) {
            self.by_group.entry(group).and_modify(|chain| chain.need -= parts * u64::from(count));
        }
    }

    /// The topology group that needs the most nodes, and how many.
    fn longest(&mut self) -> Option<(GroupId, f64)> {
        loop {
            let (queued, Reverse(group)) = *self.queue.peek()?;
            let need = self.by_group[&group].need;
            if need == queued && need > 0 {
                return Some((group, need as f64 / PARTS as f64));
            }
            self.queue.pop();
            self.queue.extend((need > 0).then_some((need, Reverse(group))));
        }
    }

    /// An item of the chain that needs the most nodes, and how many.
    pub fn most_urgent(&mut self, left: &[u32]) -> Option<(usize, f64)> {
        let (group, nodes) = self.longest()?;
        let members = &mut self.by_group.get_mut(&group)?.members;
        while members.pop_front_if(|at| left[*at] == 0).is_some() {}
        Some((*members.front()?, nodes))
    }

    /// Gives the node pods of each chain that would otherwise outlast the `nodes` which are to come.
    pub fn serve(&mut self, nodes: f64, node: &mut Filled, bin: &Bin, left: &mut [u32]) {
        let (mut served, mut failures) = (Vec::new(), 0);
        while failures < MOST_TRIES
            && let Some((group, _)) = self.longest().filter(|(_, need)| *need >= URGENT_SHARE * nodes)
            && let Some(Chain { members, .. }) = self.by_group.get_mut(&group)
        {
            served.extend(self.queue.pop());
            for _ in 0..members.len().min(MOST_TRIES) {
                let Some(&at) = members.front() else { break };
                let count = node.room_for(&self.items[at], bin).min(left[at]);
                if count > 0 {
                    node.add(at, &self.items[at], count);
                    left[at] -= count;
                    break;
                }
                members.rotate_left(1);
                members.pop_back_if(|at| left[*at] == 0);
            }
            failures += usize::from(node.counters.count(group) == 0);
        }
        self.queue.extend(served);
    }
}
