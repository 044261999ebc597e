//! Domains that one workload's new nodes would bring to another's spread.
//!
//! kube-scheduler counts every node's domain. One that the spread's own pods cannot be launched in stays empty, and
//! then holds all the others at `maxSkew`.

use std::collections::{BTreeMap, BTreeSet};

use internment::ArcIntern;

use super::Auction;
use crate::labels::Symbol;
use crate::names;
use crate::requirements::{Requirement, Requirements};
use crate::schedule::bidding::bidder::{Bid, Bidder};
use crate::schedule::bidding::pool_offerings;
use crate::schedule::demand::Demand;
use crate::schedule::ids::{ClassId, GroupId};
use crate::schedule::topology::Reach;

/// Allowing for a domain changes the purchases, which can bring yet another.
const MOST_WHAT_IFS: usize = 3;

/// By pool, what its nodes must keep to so as to bring no such domain.
pub(super) type UnwantedDomains = BTreeMap<Symbol, Requirements>;

/// The values of the key that the pool's nodes may have within a spread's reach.
fn domains_of(bidder: &Bidder, key: &Symbol, reach: &Reach) -> BTreeSet<Symbol> {
    let (pool, offerings, any) = (&bidder.pool, &bidder.offerings, [Requirements::default()]);
    let mut found = BTreeSet::new();
    if reach.tolerated_by.as_ref().is_some_and(|placement| !placement.tolerates(&pool.taints)) {
        return found;
    }
    for term in reach.selected_by.as_ref().map_or(&any[..], |placement| &placement.terms) {
        let Ok(custom) = pool_offerings::custom_requirements(pool, term) else { continue };
        let open = offerings.without(offerings.matching(&term.and(&pool.requirements)), &bidder.exclusions);
        if names::is_offering_label(key) {
            let values: BTreeSet<_> = open.ones().filter_map(|at| offerings.label(at, key)).collect();
            found.extend(values.into_iter().cloned());
        } else if let Some(values) = custom.get(key)
            && !open.is_clear()
        {
            found.extend(values.listed().cloned().unwrap_or_else(|| values.first_value().into_iter().collect()));
        }
    }
    found
}

impl Auction {
    /// The wide spreads that pods without a place must keep to.
    fn spreads(&self) -> BTreeSet<GroupId> {
        let waiting = self.classes.iter().filter(|class| !class.pods.is_empty());
        let spreads = waiting.flat_map(|class| class.membership.spreads());
        spreads.filter(|group| self.cluster.topology.wide_key(*group).is_some()).collect()
    }

    pub(super) fn unwanted_domains(&mut self) -> UnwantedDomains {
        let (spreads, mut unwanted_domains) = (self.spreads(), UnwantedDomains::new());
        if !spreads.is_empty() {
            self.note_launchable();
        }
        let (topology, mut known) = (&self.cluster.topology, BTreeMap::new());
        for at in spreads.into_iter().filter(|at| topology.has_launchable(*at)) {
            let Some((key, reach)) = topology.groups.all[at].wide_spread() else { continue };
            for (name, bid) in self.bids() {
                let domains = known.entry((name, key, reach)).or_insert_with(|| domains_of(&bid.bidder, key, reach));
                let foreign: Vec<_> = domains.iter().filter(|domain| !topology.knows(at, domain)).cloned().collect();
                if !foreign.is_empty() {
                    unwanted_domains.entry(name.clone()).or_default().add(key.clone(), &Requirement::none_of(foreign));
                }
            }
        }
        unwanted_domains
    }

    /// Keeps the classes clear of the unwanted domains, as far as their winners can still serve them.
    pub(super) fn avoid_domains(&mut self, classes: &[ClassId], unwanted_domains: &UnwantedDomains) {
        for &at in classes {
            let applicable = unwanted_domains.iter().filter(|(pool, _)| self.participants[*pool].quote(at).is_some());
            let mut clear = Vec::from_iter(applicable.flat_map(|(_, clear)| clear.iter()));
            // A class that has rules of its own on a key needs every domain of it.
            clear.retain(|(key, _)| !self.classes[at].shape.keys.contains(key));
            for (key, requirement) in clear {
                let term = Requirements::from_iter([(key, requirement)]);
                let placement = ArcIntern::new(self.classes[at].shape.placement.within(&[term]));
                let demand = [Demand { placement: placement.clone(), keys: Vec::new(), ..self.classes[at].demand() }];
                let bid = self.winner(at).and_then(|(_, participant)| participant.bid());
                if bid.is_some_and(|bid| bid.bidder.quotes(&demand)[0].is_ok()) {
                    self.classes[at].shape.placement = placement;
                }
            }
        }
    }

    /// Counts from the start the domains that the purchases will bring and leave empty.
    pub(super) fn count_future_domains(&mut self, has_unwanted_domains: bool) {
        let spreads = self.spreads();
        // A limit can end the purchases before a spread has reached a domain that other pods have opened.
        let pods = self.classes.iter().fold(0_u32, |sum, class| sum.saturating_add(class.count()));
        let may_run_out = |bid: &Bid| !bid.bidder.has_headroom_for(pods, &self.policy.headroom);
        let may_go_wrong = || has_unwanted_domains || self.bids().any(|(_, bid)| may_run_out(bid));
        if spreads.is_empty() || !may_go_wrong() {
            return;
        }
        for _ in 0..MOST_WHAT_IFS {
            let mut copy = Self { keeps_counts: true, ..self.copy_for_what_if() };
            copy.run_to_end();
            if !self.cluster.topology.adopt_domains(&copy.cluster.topology, &spreads) {
                return;
            }
        }
    }
}
