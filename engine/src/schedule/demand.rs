//! What an auction asks a pool to price or to pack.

use internment::ArcIntern;

use crate::labels::Symbol;
use crate::model::{ClassKey, NamespacedName, Placement, PodClass};
use crate::resources::{Resource, Resources};
use crate::schedule::ids::GroupId;
use crate::schedule::topology::HostCounters;

/// A number of interchangeable pods, as a pool sees them.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    pub key: ClassKey,
    pub requests: Resources,
    pub placement: ArcIntern<Placement>,
    pub count: u32,
    pub(crate) priority: i32,
    pub(crate) counters: HostCounters,
    pub(crate) daemon_constraints: DaemonConstraints,
    /// Whether a `PreferNoSchedule` taint rules a pool out.
    pub(crate) avoids_soft_taints: bool,
    pub(crate) has_wide_spread: bool,
    /// The topology keys for which a bid must list the domains that it can launch in.
    pub(crate) keys: Vec<Symbol>,
    /// For pods with topology rules, each pod's position in the order of placement. A spread holds if the first so many
    /// of that order are placed, but not for any other subset.
    pub(crate) turns: Vec<u32>,
    /// By class, how many pods with affinity by host name share a node with each of these. `requests` includes theirs.
    pub(crate) follower_counts: Vec<(ClassKey, u32)>,
}

impl Demand {
    pub(crate) fn pods_in(demands: &[Self]) -> u64 {
        demands.iter().map(|demand| u64::from(demand.count)).sum()
    }

    /// For no pod of the class yet, and without its topology rules.
    pub(crate) fn of(class: &PodClass) -> Self {
        Self {
            key: class.key(),
            requests: class.requests,
            placement: class.placement.clone(),
            count: 0,
            priority: class.priority,
            counters: HostCounters::default(),
            daemon_constraints: DaemonConstraints::default(),
            avoids_soft_taints: false,
            has_wide_spread: class.has_wide_spread(),
            keys: Vec::new(),
            turns: Vec::new(),
            follower_counts: Vec::new(),
        }
    }

    /// For so many nodes that hold only their daemons.
    pub fn for_empty_nodes(count: u32) -> Self {
        let class = PodClass::everywhere(Resources::default().with(Resource::Pods, 1));
        let mut counters = HostCounters::default();
        counters.raise(GroupId::new(0), 1);
        counters.cap(GroupId::new(0), 1);
        Self { key: ClassKey::default(), count, priority: PodClass::VIRTUAL_PRIORITY, counters, ..Self::of(&class) }
    }

    /// How many pods of each class `count` of these stand for.
    pub fn classes(&self, count: u32) -> impl Iterator<Item = (ClassKey, u32)> {
        self.follower_counts.iter().map(move |(key, each)| (*key, each * count)).chain([(self.key, count)])
    }

    /// The same pods, each with room on its node for so many of the others.
    pub(crate) fn with(&self, others: &Self, each: u32) -> Self {
        let mut demand = self.clone();
        demand.requests += others.requests.times(each);
        demand.counters.add(&others.counters, each);
        demand.daemon_constraints.avoids.extend_from_slice(&others.daemon_constraints.avoids);
        if self.placement != others.placement {
            let (ours, theirs) = (&self.placement.tolerations, &others.placement.tolerations);
            let mut both = self.placement.within(&others.placement.terms);
            both.tolerations.retain(|own| theirs.iter().any(|other| other.covers(own)));
            both.tolerations.extend(theirs.iter().filter(|other| ours.iter().any(|own| own.covers(other))).cloned());
            demand.placement = ArcIntern::new(both);
        }
        demand
    }

    /// Orders pods by size, in which devices count before all else.
    pub(crate) fn sort_key(&self) -> impl Ord + use<> {
        (Resource::DEVICES.map(|device| self.requests[device]), self.requests)
    }

    /// Whether no real pod will come for it.
    pub fn is_virtual(&self) -> bool {
        self.priority == PodClass::VIRTUAL_PRIORITY
    }
}

/// The DaemonSets that a pod's rules concern.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct DaemonConstraints {
    pub avoids: Vec<NamespacedName>,
    /// One of these must run on the node, if there are any.
    pub needs: Vec<NamespacedName>,
    /// What those that it does not avoid add to its topology groups.
    pub counters: Vec<(NamespacedName, HostCounters)>,
}
