//! Rules that hold within one host, reduced to counts and caps.
//!
//! Anti-affinity and spread by host name, host ports and attachment limits all say the same: where this pod runs, some
//! tally of the node's pods may be at most so much.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Mark {
    tally: usize,
    count: u32,
    cap: u32,
}

/// What a pod, or all on a node, add to each tally and allow of it. Sorted by tally.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Marks(Vec<Mark>);

impl Marks {
    /// Marks that share a node only with those of the same number, of `0..=highest`.
    ///
    /// Each bit of the number takes two tallies from `first_tally` on: it counts in one, and allows none of the other.
    pub fn exclusive(number: usize, highest: usize, first_tally: usize) -> Self {
        let mut marks = Self::default();
        for bit in (0..usize::BITS as usize).take_while(|bit| highest >> bit > 0) {
            let value = (number >> bit) & 1;
            marks.raise(first_tally + 2 * bit + value, 1);
            marks.cap(first_tally + 2 * bit + (1 - value), 0);
        }
        marks
    }

    fn get(&self, tally: usize) -> Mark {
        let found = self.0.binary_search_by_key(&tally, |mark| mark.tally);
        found.map_or(Mark { tally, count: 0, cap: u32::MAX }, |at| self.0[at])
    }

    fn merge(&mut self, mark: Mark) {
        match self.0.binary_search_by_key(&mark.tally, |own| own.tally) {
            Ok(at) => {
                let own = &mut self.0[at];
                (own.count, own.cap) = (own.count.saturating_add(mark.count), own.cap.min(mark.cap));
            }
            Err(at) => self.0.insert(at, mark),
        }
    }

    pub fn count(&self, tally: usize) -> u32 {
        self.get(tally).count
    }

    pub fn raise(&mut self, tally: usize, count: u32) {
        self.merge(Mark { tally, count, cap: u32::MAX });
    }

    pub fn cap(&mut self, tally: usize, cap: u32) {
        self.merge(Mark { tally, count: 0, cap });
    }

    pub fn add(&mut self, other: &Self, times: u32) {
        other.0.iter().for_each(|mark| self.merge(Mark { count: mark.count.saturating_mul(times), ..*mark }));
    }

    /// Lowers the caps by what `others`, which no node will list, add to their tallies.
    pub fn make_way_for(&mut self, others: &Self) {
        for mark in self.0.iter_mut().filter(|mark| mark.cap < u32::MAX) {
            mark.cap = mark.cap.saturating_sub(others.count(mark.tally));
        }
    }

    pub fn retain(&mut self, matters: impl Fn(usize) -> bool) {
        self.0.retain(|mark| matters(mark.tally));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The tallies that a pod both counts in and caps, each with how many such pods that allows on a node.
    pub fn self_capped(&self) -> impl Iterator<Item = (usize, u32)> {
        self.0
            .iter()
            .filter(|mark| mark.cap < u32::MAX)
            .filter_map(|mark| Some((mark.tally, mark.cap.checked_div(mark.count)?)))
    }

    pub fn capped(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter(|mark| mark.cap < u32::MAX).map(|mark| mark.tally)
    }

    /// How many pods with these marks can join a node that has `present`.
    pub fn room_beside(&self, present: &Self) -> u32 {
        let room = |mark: &Mark| {
            let there = present.get(mark.tally);
            match (mark.count, mark.cap.min(there.cap)) {
                (_, u32::MAX) => u32::MAX,
                (0, _) => {
                    if there.count <= mark.cap {
                        u32::MAX
                    } else {
                        0
                    }
                }
                (count, cap) => cap.saturating_sub(there.count) / count,
            }
        };
        self.0.iter().map(room).min().unwrap_or(u32::MAX)
    }
}
