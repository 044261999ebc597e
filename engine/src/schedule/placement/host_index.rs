//! The hosts of one snapshot, counted once for many trials.
//!
//! A trial moves a few pods, and their rules concern few of the others. Only the hosts of those are counted again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashSet};

use super::batch::{self, Batch};
use super::cluster_state::{ClusterState, HostState};
use super::host_loader::{self, HostLoader, PlacementContext};
use crate::labels::Symbol;
use crate::model::{Claim, Node, Pod, Snapshot};
use crate::schedule::topology::{TopologyGroup, TopologyGroups};

struct Entry<'a> {
    node: Option<&'a Node>,
    claim: Option<&'a Arc<Claim>>,
    /// A running node's state, for reuse in each trial that concerns neither it nor its pods.
    plain: Option<HostState>,
}

pub struct HostIndex<'a> {
    snapshot: &'a Snapshot,
    entries: Vec<Entry<'a>>,
    by_node: HashMap<&'a Symbol, usize>,
    by_claim: HashMap<&'a Symbol, usize>,
    /// The entries that have a pod with some label.
    by_label: HashMap<(Symbol, Symbol), Vec<usize>>,
    /// And those that have one with some anti-affinity.
    by_avoidance: BTreeMap<TopologyGroup, Vec<usize>>,
    avoiders: TopologyGroups,
}

fn note(entries: &mut Vec<usize>, at: usize) {
    entries.extend((entries.last() != Some(&at)).then_some(at));
}

impl<'a> HostIndex<'a> {
    /// The context of its trials may differ from this one only in the claims that are closed or leaving.
    pub fn new(snapshot: &'a Snapshot, context: &PlacementContext) -> Self {
        let context = PlacementContext { closed: BTreeSet::new(), leaving: BTreeSet::new(), ..context.clone() };
        let mut index = Self {
            snapshot,
            entries: Vec::new(),
            by_node: HashMap::default(),
            by_claim: HashMap::default(),
            by_label: HashMap::default(),
            by_avoidance: BTreeMap::new(),
            avoiders: batch::avoiders(snapshot),
        };
        let (moving, mut cluster) = (HashSet::default(), ClusterState::new(snapshot, TopologyGroups::default()));
        let mut loader = HostLoader::new(snapshot, &context, &moving);
        for (at, (node, claim)) in host_loader::all(snapshot).enumerate() {
            loader.add_if_running(node, claim, &mut cluster);
            index.entries.push(Entry { node, claim, plain: cluster.hosts.pop() });
            index.by_claim.extend(claim.map(|claim| (&claim.name, at)));
            if let Some(node) = node {
                index.by_node.insert(&node.name, at);
                index.index_pods_on(node, at);
            }
        }
        index
    }

    fn index_pods_on(&mut self, node: &Node, at: usize) {
        let mut seen = HashSet::default();
        for pod in self.snapshot.pods_on(&node.name) {
            pod.labels.iter().for_each(|label| note(self.by_label.entry(label).or_default(), at));
            if !pod.class.rules.is_empty() && seen.insert(&pod.class) {
                TopologyGroups::avoided_by(&pod.class)
                    .for_each(|group| note(self.by_avoidance.entry(group).or_default(), at));
            }
        }
    }

    /// As [`Batch::new`].
    pub fn batch(&self, pods: &[Arc<Pod>], context: &PlacementContext) -> Batch {
        self.unplaced(pods, context, &[]).filled(&context.nominations)
    }

    /// As [`Batch::simulate_kube_scheduler`], with some claims that the snapshot lacks.
    pub fn simulate_kube_scheduler(
        &self,
        pods: &[Arc<Pod>],
        context: &PlacementContext,
        new: &[Arc<Claim>],
    ) -> Vec<Arc<Pod>> {
        self.unplaced(pods, context, new).left_by_kube_scheduler(self.snapshot, context)
    }

    fn unplaced(&self, pods: &[Arc<Pod>], context: &PlacementContext, new: &[Arc<Claim>]) -> Batch {
        Batch::sorted(self.snapshot, pods, context, &self.avoiders, |cluster, moving| {
            let concerned = self.concerned(cluster, pods, context);
            let mut loader = HostLoader::new(self.snapshot, context, moving);
            cluster.hosts.reserve(self.entries.len() + new.len());
            for (at, Entry { node, claim, plain }) in self.entries.iter().enumerate() {
                match plain {
                    Some(host) if !concerned.contains(at) => {
                        cluster.topology.add_host(&host.info.profile);
                        cluster.add_host(host.clone());
                    }
                    _ => loader.add_if_running(*node, *claim, cluster),
                }
            }
            new.iter().for_each(|claim| loader.add_if_running(None, Some(claim), cluster));
            loader.add_expected(cluster);
        })
    }

    /// The entries whose `plain` state does not hold for this trial, and which must be counted again.
    fn concerned(&self, cluster: &ClusterState, pods: &[Arc<Pod>], context: &PlacementContext) -> FixedBitSet {
        let (groups, mut concerned) = (&cluster.topology.groups, FixedBitSet::with_capacity(self.entries.len()));
        let labels = match groups.telling_labels() {
            Some(labels) if !cluster.counts_daemons() => labels,
            _ => {
                concerned.insert_range(..);
                return concerned;
            }
        };
        concerned.extend(labels.filter_map(|label| self.by_label.get(label)).flatten().copied());
        concerned.extend(groups.all.iter().filter_map(|group| self.by_avoidance.get(group)).flatten().copied());
        concerned.extend(pods.iter().filter_map(|pod| self.by_node.get(pod.node.as_ref()?)).copied());
        let set_aside = context.closed.iter().chain(&context.leaving);
        concerned.extend(set_aside.filter_map(|claim| self.by_claim.get(claim)).copied());
        concerned
    }
}
