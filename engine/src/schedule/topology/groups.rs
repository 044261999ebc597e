//! The sets of pods that some rule in a batch counts, each numbered once.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use foldhash::HashMap;
use index_vec::IndexVec;
use internment::ArcIntern;

use super::host_counters::HostCounters;
use super::host_profile::HostProfile;
use crate::labels::{Labels, Symbol};
use crate::model::{HostPort, NamespacedName, Placement, PodClass, PodSelector, Rule, Snapshot};
use crate::names;
use crate::schedule::ids::GroupId;

/// Which nodes make up the domains of a spread.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reach {
    /// A node must have the keys of all the pod's spreads.
    keys: Vec<Symbol>,
    pub selected_by: Option<ArcIntern<Placement>>,
    pub tolerated_by: Option<ArcIntern<Placement>>,
}

impl Reach {
    pub fn covers(&self, profile: &HostProfile) -> bool {
        self.keys.iter().all(|key| profile.labels.get(key).is_some())
            && self.tolerated_by.as_ref().is_none_or(|placement| placement.tolerates(&profile.taints))
            && self.selected_by.as_ref().is_none_or(|placement| profile.is_selected_by(placement))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Avoid,
    Join,
    Spread(Reach),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TopologyGroup {
    /// The pods that all the selectors select, by the domains of a key.
    Pods {
        key: Symbol,
        selectors: Vec<PodSelector>,
        purpose: Purpose,
    },
    /// The pods that share a claim which has no volume yet, by zone. The first to be bound decides where that will be.
    Sharers {
        key: Symbol,
        claim: NamespacedName,
    },
    Port(HostPort),
    /// The volumes of a driver other than EBS's, which are a resource.
    Volumes(Symbol),
}

impl TopologyGroup {
    fn pods(key: &Symbol, selectors: &[PodSelector], purpose: Purpose) -> Self {
        Self::Pods { key: key.clone(), selectors: selectors.to_vec(), purpose }
    }

    /// The key, unless the topology group is kept by host.
    pub fn wide_key(&self) -> Option<&Symbol> {
        match self {
            Self::Pods { key, .. } | Self::Sharers { key, .. } if key.as_str() != names::HOSTNAME => Some(key),
            _ => None,
        }
    }

    pub fn purpose(&self) -> Option<&Purpose> {
        if let Self::Pods { purpose, .. } = self { Some(purpose) } else { None }
    }

    /// The key and the reach, if it is a spread that is wider than a host.
    pub fn wide_spread(&self) -> Option<(&Symbol, &Reach)> {
        if let Purpose::Spread(reach) = self.purpose()? { Some((self.wide_key()?, reach)) } else { None }
    }

    /// The labels that decide in which domain a pod with this placement counts, if in any.
    pub fn deciding_keys(&self, placement: &Placement) -> Vec<Symbol> {
        let mut keys = Vec::from_iter(self.wide_key().cloned());
        if let Some((_, reach)) = self.wide_spread() {
            let theirs = reach.selected_by.iter().filter(|theirs| theirs.terms != placement.terms);
            let selected = theirs.flat_map(|theirs| &theirs.terms).flat_map(|term| term.iter().map(|(key, _)| key));
            let is_wide = |key: &&Symbol| ![names::HOSTNAME, names::NODE_NAME_FIELD].contains(&key.as_str());
            keys.extend(reach.keys.iter().chain(selected).filter(is_wide).cloned());
        }
        keys
    }
}

/// A rule, in terms of topology groups.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIs)]
pub(crate) enum Check {
    Avoid(GroupId),
    Join(Vec<GroupId>),
    Spread { group: GroupId, max_skew: u32, min_domains: u32 },
}

impl Check {
    pub fn groups(&self) -> &[GroupId] {
        match self {
            Self::Avoid(group) | Self::Spread { group, .. } => slice::from_ref(group),
            Self::Join(groups) => groups,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct TopologyGroups {
    pub all: IndexVec<GroupId, TopologyGroup>,
    numbers: BTreeMap<TopologyGroup, GroupId>,
    /// The groups by a label that their selector requires. Nearly every selector has one, so a pod is matched against
    /// few groups.
    by_label: HashMap<(Symbol, Symbol), Vec<GroupId>>,
    unindexed: Vec<GroupId>,
    /// The spreads that are wider than a host, by all that decides their domains.
    pub spreads: BTreeMap<(Symbol, Reach), Vec<GroupId>>,
}

impl TopologyGroups {
    pub fn find(&self, group: &TopologyGroup) -> Option<GroupId> {
        self.numbers.get(group).copied()
    }

    pub fn number(&mut self, group: TopologyGroup) -> GroupId {
        if let Some(known) = self.find(&group) {
            return known;
        }
        let at = self.all.next_idx();
        let requirements = if let TopologyGroup::Pods { selectors, .. } = &group { &selectors[..] } else { &[] };
        let listed = (requirements.iter().flat_map(|selector| selector.labels.iter()))
            .find_map(|(key, own)| if own.allows(None) { None } else { Some((key, own.listed()?)) });
        match listed {
            Some((key, values)) => {
                values.iter().for_each(|value| self.by_label.entry((key.clone(), value.clone())).or_default().push(at));
            }
            None => self.unindexed.push(at),
        }
        if let Some((key, reach)) = group.wide_spread() {
            self.spreads.entry((key.clone(), reach.clone())).or_default().push(at);
        }
        self.numbers.insert(group.clone(), at);
        self.all.push(group);
        at
    }

    /// Labels of which a pod must have one to be counted. `None` if some topology group may count any pod.
    pub fn telling_labels(&self) -> Option<impl Iterator<Item = &(Symbol, Symbol)>> {
        self.unindexed.is_empty().then(|| self.by_label.keys())
    }

    /// The topology groups of the class's anti-affinity.
    pub fn avoided_by(class: &PodClass) -> impl Iterator<Item = TopologyGroup> {
        class.rules.iter().filter_map(|rule| match rule {
            Rule::Avoid(key, pods) => Some(TopologyGroup::pods(key, slice::from_ref(pods), Purpose::Avoid)),
            _ => None,
        })
    }

    /// The check for one of the class's rules or preferences.
    pub fn check(&mut self, rule: &Rule, class: &PodClass) -> Check {
        match rule {
            Rule::Avoid(key, pods) => {
                Check::Avoid(self.number(TopologyGroup::pods(key, slice::from_ref(pods), Purpose::Avoid)))
            }
            Rule::Join(keys, selectors) => {
                let groups = keys.iter().map(|key| self.number(TopologyGroup::pods(key, selectors, Purpose::Join)));
                Check::Join(groups.collect())
            }
            Rule::Spread(spread) => {
                let siblings = class.spreads().map(|other| &other.key);
                let keys: BTreeSet<_> =
                    siblings.chain([&spread.key]).filter(|key| key.as_str() != names::HOSTNAME).collect();
                let reach = Reach {
                    keys: keys.into_iter().cloned().collect(),
                    selected_by: spread.honors_affinity.then(|| class.placement.clone()),
                    tolerated_by: spread.honors_taints.then(|| class.placement.clone()),
                };
                let group = TopologyGroup::pods(&spread.key, slice::from_ref(&spread.pods), Purpose::Spread(reach));
                Check::Spread { group: self.number(group), max_skew: spread.max_skew, min_domains: spread.min_domains }
            }
        }
    }

    /// The topology groups that count this pod, in order.
    pub fn counting(
        &self,
        snapshot: &Snapshot,
        namespace: &Symbol,
        labels: &Labels,
        ports: &[HostPort],
    ) -> Vec<GroupId> {
        let namespace_labels = snapshot.namespace_labels(namespace);
        let likely = labels.iter().filter_map(|label| self.by_label.get(&label)).flatten();
        let counts = |at: &&GroupId| match &self.all[**at] {
            TopologyGroup::Pods { selectors, .. } => {
                selectors.iter().all(|selector| selector.selects(namespace, &namespace_labels, labels))
            }
            TopologyGroup::Port(port) => ports.iter().any(|own| own.clashes(port)),
            TopologyGroup::Sharers { .. } | TopologyGroup::Volumes(_) => false,
        };
        let mut found: Vec<_> = likely.chain(&self.unindexed).filter(counts).copied().collect();
        found.sort_unstable();
        found
    }

    /// The checks by which a pod that runs already binds newcomers: its anti-affinity and its ports.
    pub fn lasting_checks(&self, class: &PodClass) -> Vec<Check> {
        Self::avoided_by(class)
            .chain(class.ports.iter().cloned().map(TopologyGroup::Port))
            .filter_map(|group| self.find(&group))
            .map(Check::Avoid)
            .collect()
    }

    /// The part of a pod's membership that holds within a host.
    pub fn counters(&self, membership: &TopologyMembership) -> HostCounters {
        let is_by_host = |group: &&GroupId| self.all[**group].wide_key().is_none();
        let mut counters = HostCounters::default();
        membership.counted_in.iter().filter(is_by_host).for_each(|group| counters.raise(*group, 1));
        for check in &membership.checks {
            match check {
                Check::Avoid(group) if is_by_host(&group) => counters.cap(*group, membership.counts_in(*group).into()),
                // Any new host starts at zero, so the least count is taken as that.
                Check::Spread { group, max_skew, .. } if is_by_host(&group) => counters.cap(*group, *max_skew),
                _ => {}
            }
        }
        counters
    }
}

/// The topology groups that count a pod, and the checks that it must pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TopologyMembership {
    /// In order.
    pub counted_in: Vec<GroupId>,
    pub checks: Vec<Check>,
}

impl TopologyMembership {
    pub fn counts_in(&self, group: GroupId) -> bool {
        self.counted_in.binary_search(&group).is_ok()
    }

    /// The topology groups of the pod's spreads.
    pub fn spreads(&self) -> impl Iterator<Item = GroupId> {
        self.checks.iter().filter(|check| check.is_spread()).flat_map(Check::groups).copied()
    }
}
