//! Pending pods that schedule alike.

use std::collections::VecDeque;
use std::sync::Arc;

use index_vec::IndexVec;
use internment::ArcIntern;

use crate::model::Pod;
use crate::requirements::Requirements;
use crate::schedule::demand::Demand;
use crate::schedule::ids::{ClassId, GroupId};
use crate::schedule::topology::{Check, HostCounters, TopologyCounts, TopologyMembership};

/// A preference that could be treated as a rule.
#[derive(Clone, Debug)]
pub(crate) enum ClassPreference {
    Nodes(Requirements),
    Pods(Check),
    NoSoftTaint,
}

/// Room to leave beside each pod of a class on a new node, for pods that must share its host.
#[derive(Clone)]
pub(crate) struct Followers {
    /// The class whose pods get that room as the node is bought. Without one, it is left for them to find.
    pub class: Option<ClassId>,
    /// Its count is for one pod of the class that it goes with.
    pub demand: Demand,
}

#[derive(Clone)]
pub struct PendingClass {
    pub pods: VecDeque<Arc<Pod>>,
    /// The demand of one pod. Its `count` is not kept up to date.
    pub(crate) shape: Demand,
    pub(crate) membership: TopologyMembership,
    /// The counters that follow from its volumes.
    pub(crate) volume_counters: HostCounters,
    pub(crate) preferences: Vec<ClassPreference>,
    /// Whether a preference has been made a rule.
    pub(crate) has_required_preference: bool,
    pub(crate) followers: Vec<Followers>,
    /// Counters that keep its pods off the new nodes of other groups with affinity by host name.
    pub(crate) isolation: HostCounters,
    /// It is the first pod of a group with affinity to itself by host.
    pub(crate) is_seed: bool,
    /// It goes to the pool that is cheapest for it alone, whichever the rest of the batch goes to.
    pub(crate) is_leftover: bool,
}

pub(crate) type PendingClasses = IndexVec<ClassId, PendingClass>;

impl PendingClass {
    /// The topology groups of its spreads that count only other pods.
    pub(crate) fn watched_groups(&self) -> impl Iterator<Item = GroupId> {
        self.membership.spreads().filter(|group| !self.membership.counts_in(*group))
    }

    pub(crate) fn watches_others(&self) -> bool {
        self.watched_groups().next().is_some()
    }

    pub fn demand(&self) -> Demand {
        let mut demand = Demand { count: self.count(), ..self.shape.clone() };
        demand.counters.add(&self.isolation, 1);
        for Followers { class, demand: others } in &self.followers {
            demand = demand.with(others, others.count);
            if class.is_some() {
                demand.follower_counts.push((others.key, others.count));
            }
        }
        demand
    }

    /// Whether its pods go only to nodes that are bought for them and their followers.
    pub(crate) fn is_bundled(&self) -> bool {
        !self.followers.is_empty() || !self.isolation.is_empty()
    }

    pub(crate) fn count(&self) -> u32 {
        self.pods.len().try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn take(&mut self, count: u32) -> impl Iterator<Item = Arc<Pod>> + '_ {
        self.pods.drain(..self.pods.len().min(count as usize))
    }

    /// Whether some topology rule wider than a host concerns its pods, so that each must be assigned a domain.
    pub(crate) fn is_topological(&self) -> bool {
        !self.shape.keys.is_empty()
    }

    /// The topology group of the pods that these must share a host with, unless a daemon will do.
    pub(crate) fn host_partners(&self, topology: &TopologyCounts) -> Option<GroupId> {
        if !self.shape.daemon_constraints.needs.is_empty() {
            return None;
        }
        let joined = self.membership.checks.iter().filter(|check| check.is_join());
        joined.flat_map(Check::groups).copied().find(|group| topology.wide_key(*group).is_none())
    }

    /// Whether its pods have affinity by host name that is required, and not a granted preference.
    pub(crate) fn requires_partner(&self) -> bool {
        self.pods.front().is_some_and(|pod| pod.class.host_affinity().is_some())
    }

    pub(crate) fn may_buy(&self, topology: &TopologyCounts) -> bool {
        self.host_partners(topology).is_none() || (self.is_seed && self.may_seed(topology))
    }

    /// Whether it has affinity to itself by host, and no pod of its group has a place yet.
    pub(crate) fn may_seed(&self, topology: &TopologyCounts) -> bool {
        let group = self.host_partners(topology);
        let seeds = |all: &Vec<GroupId>| {
            group.is_some_and(|group| all.contains(&group)) && topology.may_seed(&self.membership, all)
        };
        self.membership.checks.iter().any(|check| matches!(check, Check::Join(all) if seeds(all)))
    }

    /// Its membership on a new node, where a daemon that the pod has affinity to will run too.
    pub(crate) fn membership_on_new_node(&self) -> TopologyMembership {
        let mut membership = self.membership.clone();
        membership.checks.retain(|check| !check.is_join() || self.shape.daemon_constraints.needs.is_empty());
        membership
    }

    pub(crate) fn grant(&mut self, preference: &ClassPreference) {
        match preference {
            ClassPreference::Nodes(term) => {
                self.shape.placement = ArcIntern::new(self.shape.placement.within(std::slice::from_ref(term)));
            }
            ClassPreference::Pods(check) => self.membership.checks.push(check.clone()),
            ClassPreference::NoSoftTaint => self.shape.avoids_soft_taints = true,
        }
        self.has_required_preference = true;
    }
}
