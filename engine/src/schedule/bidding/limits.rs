//! Who gets a node when the limits do not allow one for all.

use std::cmp::Reverse;

use super::bidder::Attempt;
use crate::schedule::demand::Demand;

/// How often a pod that does not fit is passed over for those behind it.
const MOST_SKIPS: usize = 6;
/// The search for the longest start of the queue ends within this share of its length.
const PRECISION: u64 = 200;

/// Some pods of the demand at this position.
type Run = (usize, u32);

/// Returns the demands as far as they were granted, and their packing.
///
/// The packer by itself places as many pods as it can, whichever they are. Where priorities differ or pods have turns,
/// it gets the longest start of the queue that it can place in full.
pub(crate) fn ration<'a>(
    demands: &[Demand],
    mut pack: impl FnMut(&[Demand]) -> Attempt<'a>,
) -> (Vec<Demand>, Attempt<'a>) {
    let all = pack(demands);
    let is_ordered = demands.iter().any(|demand| demand.priority != demands[0].priority || !demand.turns.is_empty());
    if !is_ordered || all.placed() == Demand::pods_in(demands) || all.placed() == 0 {
        return (demands.to_vec(), all);
    }
    let mut queue = queue(demands);
    let mut granted: Vec<_> = demands.iter().map(|demand| Demand { count: 0, ..demand.clone() }).collect();
    let mut best = pack(&granted);
    for _ in 0..MOST_SKIPS {
        let (mut fits, mut fails) = (0, queue.iter().map(|(_, count)| u64::from(*count)).sum::<u64>() + 1);
        while fails - fits > 1.max(fits / PRECISION) {
            // Doubling finds a short start of a long queue with small packings only.
            let length = ((fits + fails) / 2).min(4 * fits + 1);
            let more = with_start(&granted, &queue, length).0;
            match pack(&more) {
                attempt if attempt.placed() == Demand::pods_in(&more) => (fits, best) = (length, attempt),
                _ => fails = length,
            }
        }
        (granted, queue) = with_start(&granted, &queue, fits);
        let Some(blocked) = queue.first().map(|(at, _)| &demands[*at]) else { break };
        let is_hopeless = |other: &Demand| {
            let is_no_easier = other.placement == blocked.placement
                && other.counters == blocked.counters
                && blocked.requests.fits_in(&other.requests);
            // A spread may allow the later pods only if the blocked one is placed.
            is_no_easier || !(other.turns.is_empty() || blocked.turns.is_empty())
        };
        queue.retain(|(at, _)| !is_hopeless(&demands[*at]));
    }
    (granted, best)
}

/// By priority; then in turn, or the smallest first.
fn queue(demands: &[Demand]) -> Vec<Run> {
    let mut entries = Vec::new();
    for (at, demand) in demands.iter().enumerate() {
        let rank = |turn| (Reverse(demand.priority), turn, demand.requests);
        entries.extend(demand.turns.iter().take(demand.count as usize).map(|turn| (rank(*turn), (at, 1))));
        entries.extend((demand.turns.is_empty() && demand.count > 0).then(|| (rank(u32::MAX), (at, demand.count))));
    }
    entries.sort();
    entries.into_iter().map(|(_, run)| run).collect()
}

/// The demands with the first `length` pods of the queue added, and the rest of the queue.
fn with_start(granted: &[Demand], queue: &[Run], mut length: u64) -> (Vec<Demand>, Vec<Run>) {
    let (mut more, mut rest) = (granted.to_vec(), Vec::new());
    for &(at, count) in queue {
        let taken = length.min(count.into()) as u32;
        more[at].count += taken;
        length -= u64::from(taken);
        rest.extend((taken < count).then_some((at, count - taken)));
    }
    (more, rest)
}
