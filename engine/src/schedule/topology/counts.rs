//! The topology counts: how many pods of each tally are in each domain.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;

use super::groups::{Check, Purpose, Tallies, Tally, Ties};
use super::host_counters::Marks;
use super::host_profile::Site;
use crate::labels::Symbol;
use crate::names;

#[derive(Clone, Default)]
struct Counts {
    /// A spread has an entry for each domain that exists.
    by_domain: BTreeMap<Symbol, u32>,
    /// For a spread, the domains that a pool open to its pods can launch.
    launchable: BTreeSet<Symbol>,
    /// For anti-affinity, the domains that hold a pod with the term.
    closed: BTreeSet<Symbol>,
    total: u32,
}

impl Counts {
    fn of(&self, domain: &Symbol) -> u32 {
        self.by_domain.get(domain).copied().unwrap_or(0)
    }

    /// The count that a spread's skew is measured from.
    fn floor(&self, min_domains: u32) -> u32 {
        let has_empty_one = self.by_domain.len() < min_domains as usize
            || self.launchable.iter().any(|domain| !self.by_domain.contains_key(domain));
        if has_empty_one { 0 } else { self.by_domain.values().copied().min().unwrap_or(0) }
    }
}

/// Why a pod may not go to a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Objection {
    Skewed(usize),
    Avoids(usize),
    IsAvoided(usize),
    HasNoPartner(usize),
    LacksKey(usize),
}

#[derive(Clone)]
pub(crate) struct Ledger {
    pub tallies: Arc<Tallies>,
    counts: Vec<Counts>,
    /// By group of spreads, the domains that hosts have brought.
    brought: Vec<HashSet<Symbol>>,
}

/// The counts as one pod sees them.
pub(crate) struct Judge<'a> {
    ledger: &'a Ledger,
    ties: &'a Ties,
    /// By check.
    floors: Vec<u32>,
}

impl Ledger {
    pub fn new(tallies: Arc<Tallies>) -> Self {
        let brought = vec![HashSet::default(); tallies.spreads.len()];
        Self { brought, counts: vec![Counts::default(); tallies.all.len()], tallies }
    }

    /// The site's domain in a wide tally, if pods count there.
    fn domain<'a>(&self, tally: usize, site: &'a Site) -> Option<&'a Symbol> {
        let tally = &self.tallies.all[tally];
        let domain = site.labels.get(tally.wide_key()?)?;
        if let Some(Purpose::Spread(reach)) = tally.purpose() {
            reach.covers(site).then_some(domain)
        } else {
            Some(domain)
        }
    }

    /// Makes a host's domains known to the spreads.
    pub fn add_host(&mut self, site: &Site) {
        for (((key, reach), spreads), brought) in self.tallies.spreads.iter().zip(&mut self.brought) {
            if let Some(domain) = site.labels.get(key).filter(|domain| !brought.contains(*domain) && reach.covers(site))
            {
                brought.insert(domain.clone());
                spreads.iter().for_each(|tally| _ = self.counts[*tally].by_domain.entry(domain.clone()).or_default());
            }
        }
    }

    pub fn forget_launchable(&mut self) {
        self.counts.iter_mut().for_each(|counts| counts.launchable.clear());
    }

    pub fn add_launchable(&mut self, ties: &Ties, site: &Site) {
        for check in &ties.checks {
            if let Check::Spread { tally, .. } = check
                && let Some(domain) = self.domain(*tally, site)
            {
                self.counts[*tally].launchable.insert(domain.clone());
            }
        }
    }

    pub fn has_launchable(&self, tally: usize) -> bool {
        !self.counts[tally].launchable.is_empty()
    }

    /// Whether a spread's domain exists, or can be launched for its pods.
    pub fn knows(&self, tally: usize, domain: &Symbol) -> bool {
        self.counts[tally].by_domain.contains_key(domain) || self.counts[tally].launchable.contains(domain)
    }

    /// Takes over the domains that have come about in `later` and lag behind there. Returns whether any was new.
    pub fn adopt_domains(&mut self, later: &Self, spreads: &BTreeSet<usize>) -> bool {
        let mut has_news = false;
        for &tally in spreads {
            let theirs = &later.counts[tally].by_domain;
            let most = theirs.values().copied().max().unwrap_or(0);
            for (domain, _) in theirs.iter().filter(|(_, count)| **count + 1 < most) {
                has_news |= !self.counts[tally].by_domain.contains_key(domain);
                self.counts[tally].by_domain.entry(domain.clone()).or_default();
            }
        }
        has_news
    }

    pub fn record(&mut self, ties: &Ties, site: &Site, count: u32) {
        for &tally in &ties.counted_in {
            if let Some(domain) = self.domain(tally, site) {
                *self.counts[tally].by_domain.entry(domain.clone()).or_default() += count;
            } else if self.tallies.all[tally].wide_key().is_some() {
                continue;
            }
            self.counts[tally].total += count;
        }
        for check in &ties.checks {
            if let Check::Avoid(tally) = check
                && let Some(domain) = self.domain(*tally, site)
            {
                self.counts[*tally].closed.insert(domain.clone());
            }
        }
    }

    pub fn is_closed_anywhere(&self, tally: usize) -> bool {
        !self.counts[tally].closed.is_empty()
    }

    pub fn has_counted(&self, tally: usize) -> bool {
        self.counts[tally].total > 0
    }

    pub fn has_counted_in(&self, tally: usize, domains: &BTreeSet<Symbol>) -> bool {
        domains.iter().any(|domain| self.counts[tally].of(domain) > 0)
    }

    /// Whether the site's domain holds neither side of an anti-affinity yet.
    pub fn is_open(&self, tally: usize, site: &Site) -> bool {
        let counts = &self.counts[tally];
        self.domain(tally, site).is_some_and(|domain| counts.of(domain) == 0 && !counts.closed.contains(domain))
    }

    /// Whether the pod is the first of a group that has affinity to itself, and so may go anywhere.
    pub fn may_seed(&self, ties: &Ties, tallies: &[usize]) -> bool {
        tallies.iter().all(|tally| ties.counts_in(*tally) && !self.has_counted(*tally))
    }

    pub fn judge<'a>(&'a self, ties: &'a Ties) -> Judge<'a> {
        let floor = |check: &Check| match check {
            Check::Spread { tally, min_domains, .. } => self.counts[*tally].floor(*min_domains),
            _ => 0,
        };
        Judge { ledger: self, ties, floors: ties.checks.iter().map(floor).collect() }
    }

    pub fn explain(&self, objection: Objection, ties: &Ties) -> String {
        let key = |tally: usize| match &self.tallies.all[tally] {
            Tally::Pods { key, .. } | Tally::Sharers { key, .. } => key.as_str(),
            _ => "",
        };
        match objection {
            Objection::Skewed(tally) => {
                let Counts { by_domain, .. } = &self.counts[tally];
                let emptiest = by_domain.iter().min_by_key(|(_, count)| **count);
                let least = emptiest.map(|(domain, count)| format!(": {domain} has the fewest pods, {count}"));
                let terms = ties.checks.iter().find_map(|check| match *check {
                    Check::Spread { tally: own, max_skew, min_domains } if own == tally => {
                        Some((max_skew, min_domains as usize))
                    }
                    _ => None,
                });
                let (max_skew, min_domains) = terms.unwrap_or_default();
                let cause = match by_domain.len() {
                    domains if domains < min_domains => {
                        format!(": it has minDomains {min_domains}, and there are {domains}")
                    }
                    _ => least.unwrap_or_default(),
                };
                format!(
                    "its spread over {}, with maxSkew {max_skew}, allows no more pods in any domain that can be launched{cause}",
                    key(tally)
                )
            }
            Objection::Avoids(tally) => {
                format!("every {} that can be launched has a pod that its anti-affinity forbids", key(tally))
            }
            Objection::IsAvoided(tally) => {
                format!("every {} that can be launched has a pod whose anti-affinity forbids it", key(tally))
            }
            Objection::HasNoPartner(tally) if let Tally::Sharers { claim, .. } = &self.tallies.all[tally] => {
                format!("it cannot run in the zone of the other pods of PersistentVolumeClaim {}", claim.name)
            }
            Objection::HasNoPartner(tally) if key(tally) == names::HOSTNAME && self.has_counted(tally) => {
                "no node with a pod that its affinity asks for has room for it, and a new node would have no such pod"
                    .to_owned()
            }
            Objection::HasNoPartner(tally) => {
                format!("no {} with room for it has a pod that its affinity asks for", key(tally))
            }
            Objection::LacksKey(tally) => format!("no node that can be launched has its topology key {}", key(tally)),
        }
    }
}

impl Judge<'_> {
    /// Only anti-affinity, which no order of binding can get round.
    pub fn repulsion(&self, site: &Site) -> Option<Objection> {
        let Ledger { counts, .. } = self.ledger;
        let is_closed = |tally: &&usize| {
            !counts[**tally].closed.is_empty()
                && self.ledger.domain(**tally, site).is_some_and(|domain| counts[**tally].closed.contains(domain))
        };
        let avoided = self.ties.checks.iter().find_map(|check| match check {
            Check::Avoid(tally) if counts[*tally].of(self.ledger.domain(*tally, site)?) > 0 => {
                Some(Objection::Avoids(*tally))
            }
            _ => None,
        });
        avoided.or_else(|| self.ties.counted_in.iter().find(is_closed).map(|tally| Objection::IsAvoided(*tally)))
    }

    /// All that forbids the site, caps within a host aside. Without its `marks`, affinity within a host is not judged.
    pub fn objection(&self, site: &Site, marks: Option<&Marks>) -> Option<Objection> {
        let Ledger { tallies, counts, .. } = self.ledger;
        let objection = |(check, floor): (&Check, &u32)| {
            let value = |tally: usize| tallies.all[tally].wide_key().map(|key| site.labels.get(key));
            match check {
                Check::Avoid(_) => None,
                _ if let Some(tally) = check.tallies().iter().find(|tally| value(**tally) == Some(None)) => {
                    Some(Objection::LacksKey(*tally))
                }
                Check::Spread { tally, max_skew, .. } => {
                    let count = counts[*tally].of(value(*tally)??) + u32::from(self.ties.counts_in(*tally));
                    (count.saturating_sub(*floor) > *max_skew).then_some(Objection::Skewed(*tally))
                }
                Check::Join(all) if self.ledger.may_seed(self.ties, all) => None,
                Check::Join(all) => {
                    let is_alone = |tally: &&usize| match value(**tally).flatten() {
                        Some(domain) => counts[**tally].of(domain) == 0,
                        None => marks.is_some_and(|marks| marks.count(**tally) == 0),
                    };
                    all.iter().find(is_alone).map(|tally| Objection::HasNoPartner(*tally))
                }
            }
        };
        self.ties.checks.iter().zip(&self.floors).find_map(objection).or_else(|| self.repulsion(site))
    }

    pub fn lacks_partner(&self, site: &Site) -> bool {
        let joins = self.ties.checks.iter().filter(|check| matches!(check, Check::Join(_))).cloned();
        let ties = Ties { counted_in: self.ties.counted_in.clone(), checks: joins.collect() };
        matches!(self.ledger.judge(&ties).objection(site, None), Some(Objection::HasNoPartner(_)))
    }

    /// How many pods the pod's spreads count in the site's domains.
    pub fn crowding(&self, site: &Site) -> u32 {
        let count = |check: &Check| match check {
            Check::Spread { tally, .. } => {
                Some(self.ledger.counts[*tally].of(site.labels.get(self.ledger.tallies.all[*tally].wide_key()?)?))
            }
            _ => None,
        };
        self.ties.checks.iter().filter_map(count).sum()
    }
}
