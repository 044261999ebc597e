//! What an auction asks a pool to price or to pack.

use internment::ArcIntern;

use crate::labels::Symbol;
use crate::model::{ClassKey, Placement, PodClass, PodId};
use crate::resources::{Resource, Resources};
use crate::schedule::topology::host_counters::Marks;

/// A number of interchangeable pods, as a pool sees them.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    pub key: ClassKey,
    pub requests: Resources,
    pub placement: ArcIntern<Placement>,
    pub count: u32,
    pub(crate) priority: i32,
    pub(crate) marks: Marks,
    pub(crate) company: Company,
    /// Whether a `PreferNoSchedule` taint rules a pool out.
    pub(crate) is_fussy: bool,
    pub(crate) roams: bool,
    /// The topology keys that a bid must tell domains by.
    pub(crate) keys: Vec<Symbol>,
    /// Where order matters, each pod's turn. A spread holds for any start of that order, and for no other part.
    pub(crate) turns: Vec<u32>,
    /// The pods that each brings along to its node. Its requests include theirs.
    pub(crate) escorted: Vec<(ClassKey, u32)>,
}

impl Demand {
    /// For so many nodes that hold only their daemons.
    pub fn for_empty_nodes(count: u32) -> Self {
        let (class, mut marks) = (PodClass::everywhere(Resources::default().with(Resource::Pods, 1)), Marks::default());
        marks.raise(0, 1);
        marks.cap(0, 1);
        let (key, company, is_fussy, roams, keys, turns) = Default::default();
        let (requests, placement, priority) = (class.requests, class.placement, PodClass::STAND_IN_PRIORITY);
        Self {
            key,
            requests,
            placement,
            count,
            priority,
            marks,
            company,
            is_fussy,
            roams,
            keys,
            turns,
            escorted: Vec::new(),
        }
    }

    /// How many pods of each class `count` of these stand for.
    pub fn classes(&self, count: u32) -> impl Iterator<Item = (ClassKey, u32)> {
        self.escorted.iter().map(move |(key, each)| (*key, each * count)).chain([(self.key, count)])
    }

    /// The same pods, each with room on its node for so many of the others.
    pub(crate) fn with(&self, others: &Self, each: u32) -> Self {
        let mut demand = self.clone();
        demand.requests += others.requests.times(each);
        demand.marks.add(&others.marks, each);
        demand.company.shuns.extend_from_slice(&others.company.shuns);
        if self.placement != others.placement {
            let (ours, theirs) = (&self.placement.tolerations, &others.placement.tolerations);
            let mut both = self.placement.within(&others.placement.terms);
            both.tolerations.retain(|own| theirs.iter().any(|other| other.covers(own)));
            both.tolerations.extend(theirs.iter().filter(|other| ours.iter().any(|own| own.covers(other))).cloned());
            demand.placement = ArcIntern::new(both);
        }
        demand
    }

    /// Whether no real pod will come for it.
    pub fn is_stand_in(&self) -> bool {
        self.priority == PodClass::STAND_IN_PRIORITY
    }
}

/// The DaemonSets that a pod's rules concern.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Company {
    pub shuns: Vec<PodId>,
    /// One of these must run on the node, if there are any.
    pub needs: Vec<PodId>,
    /// What those that it does not shun add to its tallies.
    pub marks: Vec<(PodId, Marks)>,
}
