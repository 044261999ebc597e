//! Domains that one workload's new nodes would bring to another's spread.
//!
//! kube-scheduler counts every node's domain. One that the spread's own pods cannot be launched in stays empty, and
//! then holds all the others at `maxSkew`.

use std::collections::{BTreeMap, BTreeSet};

use internment::ArcIntern;

use super::Auction;
use super::participant::Seat;
use crate::labels::Symbol;
use crate::names;
use crate::requirements::{Requirement, Requirements};
use crate::schedule::bidding::bidder::{Bid, Bidder};
use crate::schedule::bidding::pool_offerings;
use crate::schedule::demand::Demand;
use crate::schedule::topology::groups::{Check, Purpose, Reach};

/// Allowing for a domain changes the purchases, which can bring yet another.
const MOST_PLAYS: usize = 3;

/// By pool, what its nodes must keep to so as to bring no such domain.
pub(super) type Hazards = BTreeMap<Symbol, Requirements>;

/// The values of the key that the pool's nodes may have within a spread's reach.
fn domains_of(bidder: &Bidder, key: &Symbol, reach: &Reach) -> BTreeSet<Symbol> {
    let (pool, offerings, any) = (&bidder.pool, &bidder.offerings, [Requirements::default()]);
    let mut found = BTreeSet::new();
    let is_tolerated = reach.tolerated_by.as_ref().is_none_or(|placement| placement.tolerates(&pool.taints));
    for term in
        reach.selected_by.as_ref().map_or(&any[..], |placement| &placement.terms).iter().filter(|_| is_tolerated)
    {
        let Ok(custom) = pool_offerings::custom_requirements(pool, term) else { continue };
        let open = offerings.without(offerings.matching(&term.and(&pool.requirements)), &bidder.exclusions);
        if names::is_offering_label(key) {
            found.extend(
                open.ones().filter_map(|at| offerings.label(at, key)).collect::<BTreeSet<_>>().into_iter().cloned(),
            );
        } else if let Some(values) = custom.get(key).filter(|_| !open.is_clear()) {
            found.extend(values.listed().cloned().unwrap_or_else(|| values.first_value().into_iter().collect()));
        }
    }
    found
}

impl Auction {
    /// The wide spreads that pods without a place must keep to.
    fn spreads(&self) -> BTreeSet<usize> {
        let checks = self.lots.iter().filter(|lot| !lot.pods.is_empty()).flat_map(|lot| &lot.ties.checks);
        let spreads = checks.filter(|check| matches!(check, Check::Spread { .. })).flat_map(Check::tallies).copied();
        spreads.filter(|tally| self.layout.ledger.tallies.all[*tally].wide_key().is_some()).collect()
    }

    pub(super) fn hazards(&mut self) -> Hazards {
        let (spreads, mut hazards) = (self.spreads(), Hazards::new());
        if !spreads.is_empty() {
            self.note_launchable();
        }
        let (ledger, mut known) = (&self.layout.ledger, BTreeMap::new());
        for at in spreads.into_iter().filter(|at| ledger.has_launchable(*at)) {
            let tally = &ledger.tallies.all[at];
            let (Some(key), Some(Purpose::Spread(reach))) = (tally.wide_key(), tally.purpose()) else { continue };
            for (name, bid) in self.seats.iter().filter_map(|(name, seat)| Some((name, seat.bid()?))) {
                let domains = known.entry((name, key, reach)).or_insert_with(|| domains_of(&bid.bidder, key, reach));
                let foreign: Vec<_> = domains.iter().filter(|domain| !ledger.knows(at, domain)).cloned().collect();
                if !foreign.is_empty() {
                    hazards.entry(name.clone()).or_default().add(key.clone(), &Requirement::none_of(foreign));
                }
            }
        }
        hazards
    }

    /// Keeps the lots clear of the hazards, as far as their winners can still serve them.
    pub(super) fn steer(&mut self, lots: &[usize], hazards: &Hazards) {
        for &at in lots {
            let applicable = hazards.iter().filter(|(pool, _)| self.seats[*pool].quote(at).is_some());
            // A lot that has rules of its own on a key needs every domain of it.
            let clear = applicable
                .flat_map(|(_, clear)| clear.iter())
                .filter(|(key, _)| !self.lots[at].shape.keys.contains(key));
            for (key, requirement) in Vec::from_iter(clear) {
                let placement = ArcIntern::new(
                    self.lots[at].shape.placement.within(&[Requirements::from_iter([(key, requirement)])]),
                );
                let demand = [Demand { placement: placement.clone(), keys: Vec::new(), ..self.lots[at].demand() }];
                if self
                    .leader(at)
                    .and_then(|(_, seat)| seat.bid())
                    .is_some_and(|bid| bid.bidder.quotes(&demand)[0].is_ok())
                {
                    self.lots[at].shape.placement = placement;
                }
            }
        }
    }

    /// Counts from the start the domains that the purchases will bring and leave empty.
    pub(super) fn foresee(&mut self, has_hazards: bool) {
        let spreads = self.spreads();
        // A limit can end the purchases before a spread has reached a domain that other pods have opened.
        let pods = self.lots.iter().fold(0_u32, |sum, lot| sum.saturating_add(lot.count()));
        let may_run_out = |bid: &Bid| !bid.bidder.has_headroom_for(pods, &self.policy.headroom);
        let may_go_wrong = || has_hazards || self.seats.values().filter_map(Seat::bid).any(may_run_out);
        for _ in 0..if !spreads.is_empty() && may_go_wrong() { MOST_PLAYS } else { 0 } {
            let mut play = Self { keeps_counts: true, ..self.copy_for_play() };
            play.play_out();
            if !self.layout.ledger.adopt_domains(&play.layout.ledger, &spreads) {
                return;
            }
        }
    }
}
