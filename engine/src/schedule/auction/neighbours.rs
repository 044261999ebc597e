//! What other lots ask of the domains that one lot is given.

use std::collections::BTreeSet;

use super::Auction;
use crate::labels::Symbol;
use crate::schedule::lot::Lot;
use crate::schedule::seating::Neighbour;
use crate::schedule::tallies::Check;

/// The wide tallies that count `other` in those of the lot's checks that `is_of_kind` picks.
fn bonds<'a>(lot: &'a Lot, other: &'a Lot, is_of_kind: fn(&Check) -> bool) -> impl Iterator<Item = usize> + 'a {
    let tallies = lot.ties.checks.iter().filter(move |check| is_of_kind(check)).flat_map(Check::tallies);
    tallies.copied().filter(|tally| other.ties.counts_in(*tally))
}

impl Auction {
    /// The other lots that have affinity to this one, or that cannot share a domain with it.
    pub(super) fn neighbours(&self, at: usize) -> Vec<Neighbour> {
        let (own, mut found) = (&self.lots[at], Vec::new());
        let (joins, avoids) =
            (|check: &Check| matches!(check, Check::Join(_)), |check: &Check| matches!(check, Check::Avoid(_)));
        for (other_at, other) in
            self.lots.iter().enumerate().filter(|(other, lot)| *other != at && !lot.pods.is_empty())
        {
            let follows = bonds(other, own, joins).map(|tally| (tally, true));
            let repels = bonds(other, own, avoids).chain(bonds(own, other, avoids)).map(|tally| (tally, false));
            for (tally, follows) in follows.chain(repels) {
                let Some(key) = self.layout.ledger.tallies.all[tally].wide_key() else { continue };
                let cells = self.seats.values().filter_map(|seat| seat.quote(other_at)).flat_map(|quote| &quote.cells);
                let domains: BTreeSet<Symbol> = cells.filter_map(|(labels, _)| labels.get(key).cloned()).collect();
                found.push(Neighbour { tally, key: key.clone(), domains, follows });
            }
        }
        found
    }
}
