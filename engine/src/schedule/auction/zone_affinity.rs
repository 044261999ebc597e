//! What other lots ask of the domains that one lot is given.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::Auction;
use crate::labels::Symbol;
use crate::schedule::placement::domain_assignment::Neighbour;
use crate::schedule::topology::groups::Check;

/// A lot, and the domains of some tally that can be launched for it.
type Party = (usize, Rc<BTreeSet<Symbol>>);

/// The lots with pods that have a part in one wide affinity or anti-affinity.
#[derive(Default)]
struct Parties {
    counted: Vec<Party>,
    followers: Vec<Party>,
    avoiders: Vec<Party>,
}

/// By tally.
pub(super) struct Bonds(HashMap<usize, Parties>);

impl Auction {
    pub(super) fn bonds(&self) -> Bonds {
        let (tallies, mut bonds) = (&self.layout.ledger.tallies.all, HashMap::<_, Parties>::default());
        let party = |at: usize, tally: usize| {
            let key = tallies[tally].wide_key()?;
            let cells = self.seats.values().filter_map(|seat| seat.quote(at)).flat_map(|quote| &quote.cells);
            let domains: HashSet<_> = cells.filter_map(|(labels, _)| labels.get(key)).collect();
            Some((at, Rc::new(domains.into_iter().cloned().collect())))
        };
        let lots = || self.lots.iter().enumerate().filter(|(_, lot)| !lot.pods.is_empty());
        for (at, lot) in lots() {
            for check in lot.ties.checks.iter().filter(|check| !matches!(check, Check::Spread { .. })) {
                for (tally, party) in check.tallies().iter().filter_map(|tally| Some((*tally, party(at, *tally)?))) {
                    let Parties { followers, avoiders, .. } = bonds.entry(tally).or_default();
                    if let Check::Join(_) = check { followers } else { avoiders }.push(party);
                }
            }
        }
        for (at, tally) in lots().flat_map(|(at, lot)| lot.ties.counted_in.iter().map(move |tally| (at, tally))) {
            if let Some(parties) = bonds.get_mut(tally).filter(|parties| !parties.avoiders.is_empty()) {
                parties.counted.extend(party(at, *tally));
            }
        }
        Bonds(bonds)
    }

    /// The other lots that have affinity to this one, or that cannot share a domain with it.
    pub(super) fn neighbours(&self, at: usize, Bonds(bonds): &Bonds) -> Vec<Neighbour> {
        let (ties, mut found) = (&self.lots[at].ties, Vec::new());
        let mut add = |tally: usize, parties: &[Party], follows: bool| {
            let Some(key) = self.layout.ledger.tallies.all[tally].wide_key() else { return };
            for (_, domains) in parties.iter().filter(|(other, _)| *other != at) {
                let is_alike =
                    |own: &&mut Neighbour| (own.tally, own.follows, &own.domains) == (tally, follows, domains);
                match found.last_mut().filter(is_alike) {
                    Some(alike) => alike.lots += 1,
                    None => {
                        found.push(Neighbour { tally, key: key.clone(), domains: domains.clone(), follows, lots: 1 });
                    }
                }
            }
        };
        for (tally, parties) in ties.counted_in.iter().filter_map(|tally| Some((*tally, bonds.get(tally)?))) {
            add(tally, &parties.followers, true);
            add(tally, &parties.avoiders, false);
        }
        for check in &ties.checks {
            if let Check::Avoid(tally) = check
                && let Some(parties) = bonds.get(tally)
            {
                add(*tally, &parties.counted, false);
            }
        }
        found
    }
}
