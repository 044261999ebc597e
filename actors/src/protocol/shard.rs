//! The fixed parts into which the claims are divided.

use std::sync::LazyLock;

use fleetwright_engine::hash::stable_hash;

/// It divides evenly among one, two, three, four and six replicas. Replicas of two releases work side by side during
/// an upgrade, so neither this nor the hash may change.
pub const SHARDS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard(usize);

impl Shard {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..SHARDS).map(Self)
    }

    /// By the claim's name, which nobody can edit.
    pub fn of(claim: &str) -> Self {
        Self((stable_hash(claim) % SHARDS as u64) as usize)
    }

    pub fn lease(self) -> &'static str {
        static NAMES: LazyLock<[String; SHARDS]> =
            LazyLock::new(|| std::array::from_fn(|at| format!("fleetwright-shard-{at}")));
        &NAMES[self.0]
    }
}

/// Who should hold each shard, given the replicas that live and who holds each now. Every replica works out the same.
///
/// A replica keeps what it has up to its quota, so few shards move.
pub fn deal<'a>(replicas: &[&'a str], holder: impl Fn(Shard) -> Option<&'a str>) -> Vec<(Shard, &'a str)> {
    let (mut dealt, mut loose, count) = (Vec::new(), Vec::new(), replicas.len().max(1));
    let mut room = Vec::from_iter((0..replicas.len()).map(|rank| SHARDS / count + usize::from(rank < SHARDS % count)));
    for shard in Shard::all() {
        match replicas.iter().position(|own| Some(*own) == holder(shard)).filter(|rank| room[*rank] > 0) {
            Some(rank) => {
                room[rank] -= 1;
                dealt.push((shard, replicas[rank]));
            }
            None => loose.push(shard),
        }
    }
    let takers = replicas.iter().zip(room).flat_map(|(replica, room)| std::iter::repeat_n(*replica, room));
    dealt.extend(loose.into_iter().zip(takers));
    dealt
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_name_keeps_its_shard_in_every_release() {
        assert_eq!(Shard::of("foobar").lease(), "fleetwright-shard-0");
    }

    #[test]
    fn shards_divide_evenly_and_only_those_move_that_must() {
        let mut held = BTreeMap::new();
        for (replicas, sizes, moves) in [
            (&["b"][..], &[12][..], 12),
            (&["a", "b"], &[6, 6], 6),
            (&["a", "b", "c"], &[4, 4, 4], 4),
            (&["a", "b", "c", "d", "e"], &[3, 3, 2, 2, 2], 4),
            (&["a", "c", "d", "e"], &[3, 3, 3, 3], 3),
        ] {
            let dealt = BTreeMap::from_iter(deal(replicas, |shard| held.get(&shard).copied()));
            let size = |replica| dealt.values().filter(|holder| *holder == replica).count();
            assert_eq!(Vec::from_iter(replicas.iter().map(size)), sizes);
            assert_eq!(dealt.iter().filter(|(shard, holder)| held.get(*shard) != Some(holder)).count(), moves);
            held = dealt;
        }
    }
}
