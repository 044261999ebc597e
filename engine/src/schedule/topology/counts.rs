//! The topology counts: how many pods of each topology group are in each domain.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;
use index_vec::IndexVec;

use super::conflict::{SkewCause, TopologyConflict};
use super::groups::{Check, Purpose, TopologyGroup, TopologyGroups, TopologyMembership};
use super::host_counters::HostCounters;
use super::host_profile::HostProfile;
use crate::labels::Symbol;
use crate::names;
use crate::schedule::ids::GroupId;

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

/// Why a pod may not go to a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TopologyViolation {
    Skewed(GroupId),
    Avoids(GroupId),
    IsAvoided(GroupId),
    HasNoPartner(GroupId),
    LacksKey(GroupId),
}

#[derive(Clone)]
pub(crate) struct TopologyCounts {
    pub groups: Arc<TopologyGroups>,
    counts: IndexVec<GroupId, Counts>,
    /// For each entry of [`TopologyGroups::spreads`], the domains in which it has a host.
    brought: Vec<HashSet<Symbol>>,
}

/// Tells which hosts one pod's topology rules allow, as the counts are now.
pub(crate) struct TopologyFilter<'a> {
    topology: &'a TopologyCounts,
    membership: &'a TopologyMembership,
    /// By check.
    floors: Vec<u32>,
}

impl TopologyCounts {
    pub fn new(groups: Arc<TopologyGroups>) -> Self {
        let brought = vec![HashSet::default(); groups.spreads.len()];
        Self { brought, counts: vec![Counts::default(); groups.all.len()].into(), groups }
    }

    pub fn wide_key(&self, group: GroupId) -> Option<&Symbol> {
        self.groups.all[group].wide_key()
    }

    /// The host's domain in a wide topology group, if pods count there.
    fn domain<'a>(&self, group: GroupId, profile: &'a HostProfile) -> Option<&'a Symbol> {
        let group = &self.groups.all[group];
        let domain = profile.labels.get(group.wide_key()?)?;
        match group.purpose() {
            Some(Purpose::Spread(reach)) if !reach.covers(profile) => None,
            _ => Some(domain),
        }
    }

    /// Makes a host's domains known to the spreads.
    pub fn add_host(&mut self, profile: &HostProfile) {
        for (((key, reach), spreads), brought) in self.groups.spreads.iter().zip(&mut self.brought) {
            if let Some(domain) = profile.labels.get(key)
                && !brought.contains(domain)
                && reach.covers(profile)
            {
                brought.insert(domain.clone());
                spreads.iter().for_each(|group| _ = self.counts[*group].by_domain.entry(domain.clone()).or_default());
            }
        }
    }

    pub fn forget_launchable(&mut self) {
        self.counts.iter_mut().for_each(|counts| counts.launchable.clear());
    }

    pub fn add_launchable(&mut self, membership: &TopologyMembership, profile: &HostProfile) {
        for group in membership.spreads() {
            if let Some(domain) = self.domain(group, profile) {
                self.counts[group].launchable.insert(domain.clone());
            }
        }
    }

    pub fn has_launchable(&self, group: GroupId) -> bool {
        !self.counts[group].launchable.is_empty()
    }

    /// Whether a spread's domain exists, or can be launched for its pods.
    pub fn knows(&self, group: GroupId, domain: &Symbol) -> bool {
        self.counts[group].by_domain.contains_key(domain) || self.counts[group].launchable.contains(domain)
    }

    /// Adds the domains that exist in `later` and are more than one pod behind the fullest there. Returns whether any
    /// was new.
    pub fn adopt_domains(&mut self, later: &Self, spreads: &BTreeSet<GroupId>) -> bool {
        let mut has_news = false;
        for &group in spreads {
            let theirs = &later.counts[group].by_domain;
            let most = theirs.values().copied().max().unwrap_or(0);
            for (domain, _) in theirs.iter().filter(|(_, count)| **count + 1 < most) {
                has_news |= !self.counts[group].by_domain.contains_key(domain);
                self.counts[group].by_domain.entry(domain.clone()).or_default();
            }
        }
        has_news
    }

    pub fn record(&mut self, membership: &TopologyMembership, profile: &HostProfile, count: u32) {
        for &group in &membership.counted_in {
            if let Some(domain) = self.domain(group, profile) {
                *self.counts[group].by_domain.entry(domain.clone()).or_default() += count;
            } else if self.wide_key(group).is_some() {
                continue;
            }
            self.counts[group].total += count;
        }
        for check in &membership.checks {
            if let Check::Avoid(group) = check
                && let Some(domain) = self.domain(*group, profile)
            {
                self.counts[*group].closed.insert(domain.clone());
            }
        }
    }

    pub fn is_closed_anywhere(&self, group: GroupId) -> bool {
        !self.counts[group].closed.is_empty()
    }

    pub fn has_counted(&self, group: GroupId) -> bool {
        self.counts[group].total > 0
    }

    pub fn has_counted_in(&self, group: GroupId, domains: &BTreeSet<Symbol>) -> bool {
        domains.iter().any(|domain| self.counts[group].of(domain) > 0)
    }

    /// Whether the host's domain holds neither side of an anti-affinity yet.
    pub fn is_open(&self, group: GroupId, profile: &HostProfile) -> bool {
        let counts = &self.counts[group];
        self.domain(group, profile).is_some_and(|domain| counts.of(domain) == 0 && !counts.closed.contains(domain))
    }

    /// Whether the pod is the first of a group that has affinity to itself, and so may go anywhere.
    pub fn may_seed(&self, membership: &TopologyMembership, groups: &[GroupId]) -> bool {
        groups.iter().all(|group| membership.counts_in(*group) && !self.has_counted(*group))
    }

    pub fn filter_for<'a>(&'a self, membership: &'a TopologyMembership) -> TopologyFilter<'a> {
        let floor = |check: &Check| match check {
            Check::Spread { group, min_domains, .. } => self.counts[*group].floor(*min_domains),
            _ => 0,
        };
        TopologyFilter { topology: self, membership, floors: membership.checks.iter().map(floor).collect() }
    }

    pub fn explain(&self, violation: TopologyViolation, membership: &TopologyMembership) -> TopologyConflict {
        let key = |group: GroupId| match &self.groups.all[group] {
            TopologyGroup::Pods { key, .. } | TopologyGroup::Sharers { key, .. } => key.clone(),
            _ => Symbol::from(""),
        };
        match violation {
            TopologyViolation::Skewed(group) => {
                let by_domain = &self.counts[group].by_domain;
                let emptiest = by_domain.iter().min_by_key(|(_, count)| **count);
                let spread = membership.checks.iter().find_map(|check| match *check {
                    Check::Spread { group: own, max_skew, min_domains } if own == group => {
                        Some((max_skew, min_domains as usize))
                    }
                    _ => None,
                });
                let (max_skew, min_domains) = spread.unwrap_or_default();
                let cause = if by_domain.len() < min_domains {
                    Some(SkewCause::TooFewDomains { min_domains, domains: by_domain.len() })
                } else {
                    emptiest.map(|(domain, count)| SkewCause::Emptiest { domain: domain.clone(), count: *count })
                };
                TopologyConflict::Skewed { key: key(group), max_skew, cause }
            }
            TopologyViolation::Avoids(group) => TopologyConflict::Avoids { key: key(group) },
            TopologyViolation::IsAvoided(group) => TopologyConflict::IsAvoided { key: key(group) },
            TopologyViolation::HasNoPartner(group) => match &self.groups.all[group] {
                TopologyGroup::Sharers { claim, .. } => TopologyConflict::SharedVolume { claim: claim.name.clone() },
                _ if key(group).as_str() == names::HOSTNAME && self.has_counted(group) => {
                    TopologyConflict::NoRoomBesidePartner
                }
                _ => TopologyConflict::NoPartner { key: key(group) },
            },
            TopologyViolation::LacksKey(group) => TopologyConflict::LacksKey { key: key(group) },
        }
    }
}

impl TopologyFilter<'_> {
    /// The violation of anti-affinity alone, which holds in whatever order the pods are bound.
    pub fn repulsion(&self, profile: &HostProfile) -> Option<TopologyViolation> {
        let counts = &self.topology.counts;
        for check in &self.membership.checks {
            if let Check::Avoid(group) = *check
                && self.topology.domain(group, profile).is_some_and(|domain| counts[group].of(domain) > 0)
            {
                return Some(TopologyViolation::Avoids(group));
            }
        }
        let is_closed = |group: &GroupId| {
            let closed = &counts[*group].closed;
            !closed.is_empty() && self.topology.domain(*group, profile).is_some_and(|domain| closed.contains(domain))
        };
        self.membership.counted_in.iter().copied().find(is_closed).map(TopologyViolation::IsAvoided)
    }

    /// All that forbids the host, caps within a host aside. Without its `counters`, affinity within a host is not judged.
    pub fn violation(&self, profile: &HostProfile, counters: Option<&HostCounters>) -> Option<TopologyViolation> {
        let TopologyCounts { groups, counts, .. } = self.topology;
        let violation = |(check, floor): (&Check, &u32)| {
            let value = |group: GroupId| groups.all[group].wide_key().map(|key| profile.labels.get(key));
            match check {
                Check::Avoid(_) => None,
                _ if let Some(group) = check.groups().iter().find(|group| value(**group) == Some(None)) => {
                    Some(TopologyViolation::LacksKey(*group))
                }
                Check::Spread { group, max_skew, .. } => {
                    let count = counts[*group].of(value(*group)??) + u32::from(self.membership.counts_in(*group));
                    (count.saturating_sub(*floor) > *max_skew).then_some(TopologyViolation::Skewed(*group))
                }
                Check::Join(all) if self.topology.may_seed(self.membership, all) => None,
                Check::Join(all) => {
                    let is_alone = |group: &&GroupId| match value(**group).flatten() {
                        Some(domain) => counts[**group].of(domain) == 0,
                        None => counters.is_some_and(|counters| counters.count(**group) == 0),
                    };
                    all.iter().find(is_alone).map(|group| TopologyViolation::HasNoPartner(*group))
                }
            }
        };
        self.membership.checks.iter().zip(&self.floors).find_map(violation).or_else(|| self.repulsion(profile))
    }

    pub fn lacks_partner(&self, profile: &HostProfile) -> bool {
        let joins = self.membership.checks.iter().filter(|check| check.is_join()).cloned();
        let membership = TopologyMembership { counted_in: self.membership.counted_in.clone(), checks: joins.collect() };
        let violation = self.topology.filter_for(&membership).violation(profile, None);
        matches!(violation, Some(TopologyViolation::HasNoPartner(_)))
    }

    /// How many pods the pod's spreads count in the host's domains.
    pub fn crowding(&self, profile: &HostProfile) -> u32 {
        let topology = self.topology;
        let count = |group: GroupId| Some(topology.counts[group].of(profile.labels.get(topology.wide_key(group)?)?));
        self.membership.spreads().filter_map(count).sum()
    }
}
