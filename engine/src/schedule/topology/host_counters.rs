//! Rules that hold within one host, reduced to counts and caps.
//!
//! Anti-affinity and spread by host name, host ports and attachment limits all say the same: where this pod runs, some
//! topology group of the node's pods may be at most so much.

use crate::schedule::ids::GroupId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct HostCounter {
    group: GroupId,
    count: u32,
    cap: u32,
}

/// What a pod, or all on a node, add to each topology group and allow of it. Sorted by group.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostCounters(Vec<HostCounter>);

impl HostCounters {
    /// Counters that share a node only with those of the same number, of `0..=highest`.
    ///
    /// Each bit of the number takes two topology groups from `first_group` on: it counts in one, and allows none of the other.
    pub fn exclusive(number: usize, highest: usize, first_group: GroupId) -> Self {
        let mut counters = Self::default();
        for bit in (0..usize::BITS as usize).take_while(|bit| highest >> bit > 0) {
            let value = (number >> bit) & 1;
            let group = |side: usize| GroupId::new(first_group.index() + 2 * bit + side);
            counters.raise(group(value), 1);
            counters.cap(group(1 - value), 0);
        }
        counters
    }

    fn get(&self, group: GroupId) -> HostCounter {
        let found = self.0.binary_search_by_key(&group, |counter| counter.group);
        found.map_or(HostCounter { group, count: 0, cap: u32::MAX }, |at| self.0[at])
    }

    fn merge(&mut self, counter: HostCounter) {
        match self.0.binary_search_by_key(&counter.group, |own| own.group) {
            Ok(at) => {
                let own = &mut self.0[at];
                (own.count, own.cap) = (own.count.saturating_add(counter.count), own.cap.min(counter.cap));
            }
            Err(at) => self.0.insert(at, counter),
        }
    }

    pub fn count(&self, group: GroupId) -> u32 {
        self.get(group).count
    }

    pub fn raise(&mut self, group: GroupId, count: u32) {
        self.merge(HostCounter { group, count, cap: u32::MAX });
    }

    pub fn cap(&mut self, group: GroupId, cap: u32) {
        self.merge(HostCounter { group, count: 0, cap });
    }

    /// Returns whether there was a lower cap.
    pub fn raise_cap(&mut self, group: GroupId, cap: u32) -> bool {
        let lower = self.0.iter_mut().find(|own| own.group == group && own.cap < cap);
        lower.map(|own| own.cap = cap).is_some()
    }

    pub fn add(&mut self, other: &Self, times: u32) {
        for counter in &other.0 {
            self.merge(HostCounter { count: counter.count.saturating_mul(times), ..*counter });
        }
    }

    /// Lowers the caps by what `others`, which no node will list, add to their topology groups.
    pub fn make_way_for(&mut self, others: &Self) {
        for counter in self.0.iter_mut().filter(|counter| counter.cap < u32::MAX) {
            counter.cap = counter.cap.saturating_sub(others.count(counter.group));
        }
    }

    pub fn retain(&mut self, matters: impl Fn(GroupId) -> bool) {
        self.0.retain(|counter| matters(counter.group));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The topology groups that a pod both counts in and caps, each with how many such pods that allows on a node.
    pub fn self_capped(&self) -> impl Iterator<Item = (GroupId, u32)> {
        let capped = self.0.iter().filter(|counter| counter.cap < u32::MAX);
        capped.filter_map(|counter| Some((counter.group, counter.cap.checked_div(counter.count)?)))
    }

    pub fn capped(&self) -> impl Iterator<Item = GroupId> {
        self.0.iter().filter(|counter| counter.cap < u32::MAX).map(|counter| counter.group)
    }

    /// How many pods with these counters can join a node that has `present`.
    pub fn room_beside(&self, present: &Self) -> u32 {
        let room = |counter: &HostCounter| {
            let there = present.get(counter.group);
            match (counter.count, counter.cap.min(there.cap)) {
                (_, u32::MAX) => u32::MAX,
                (0, _) if there.count <= counter.cap => u32::MAX,
                (0, _) => 0,
                (count, cap) => cap.saturating_sub(there.count) / count,
            }
        };
        self.0.iter().map(room).min().unwrap_or(u32::MAX)
    }
}
