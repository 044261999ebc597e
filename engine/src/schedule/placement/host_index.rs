//! The hosts of one snapshot, counted once for many trials.
//!
//! A trial moves a few pods, and their rules concern few of the others. Only the hosts of those are counted again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashSet};

use super::batch::{self, Batch};
use super::cluster_state::{Layout, Room};
use super::host_loader::{self, Census, Circumstances};
use crate::labels::Symbol;
use crate::model::{Claim, Node, Pod, PodId, Snapshot};
use crate::schedule::topology::groups::{Tallies, Tally};

struct Entry<'a> {
    node: Option<&'a Node>,
    claim: Option<&'a Arc<Claim>>,
    /// What a node that runs is to a trial that concerns neither it nor its pods.
    plain: Option<Room>,
}

pub struct Roster<'a> {
    snapshot: &'a Snapshot,
    entries: Vec<Entry<'a>>,
    by_node: HashMap<&'a Symbol, usize>,
    by_claim: HashMap<&'a Symbol, usize>,
    /// The entries that have a pod with some label.
    by_label: HashMap<(Symbol, Symbol), Vec<usize>>,
    /// And those that have one with some anti-affinity.
    by_avoidance: BTreeMap<Tally, Vec<usize>>,
    avoiders: Tallies,
}

fn note(entries: &mut Vec<usize>, at: usize) {
    entries.extend((entries.last() != Some(&at)).then_some(at));
}

impl<'a> Roster<'a> {
    /// The circumstances of its trials may differ from these only in the claims that are closed or leaving.
    pub fn new(snapshot: &'a Snapshot, circumstances: &Circumstances) -> Self {
        let circumstances =
            Circumstances { closed: BTreeSet::new(), leaving: BTreeSet::new(), ..circumstances.clone() };
        let (entries, by_node, by_claim, by_label, by_avoidance) = Default::default();
        let avoiders = batch::avoiders(snapshot);
        let mut roster = Self { snapshot, entries, by_node, by_claim, by_label, by_avoidance, avoiders };
        let (moving, mut layout) = (HashSet::default(), Layout::new(snapshot, Tallies::default()));
        let mut census = Census::new(snapshot, &circumstances, &moving);
        for (at, (node, claim)) in host_loader::all(snapshot).enumerate() {
            census.add_if_running(node, claim, &mut layout);
            roster.entries.push(Entry { node, claim, plain: layout.rooms.pop() });
            roster.by_claim.extend(claim.map(|claim| (&claim.name, at)));
            if let Some(node) = node {
                roster.by_node.insert(&node.name, at);
                roster.index_pods_on(node, at);
            }
        }
        roster
    }

    fn index_pods_on(&mut self, node: &Node, at: usize) {
        let mut classes = HashSet::default();
        for pod in self.snapshot.pods_on(&node.name) {
            pod.labels.iter().for_each(|label| note(self.by_label.entry(label).or_default(), at));
            if !pod.class.rules.is_empty() && classes.insert(&pod.class) {
                Tallies::avoided_by(&pod.class).for_each(|tally| note(self.by_avoidance.entry(tally).or_default(), at));
            }
        }
    }

    /// As [`Batch::new`].
    pub fn batch(&self, pods: &[Arc<Pod>], circumstances: &Circumstances) -> Batch {
        self.unplaced(pods, circumstances, &[]).filled(&circumstances.promises)
    }

    /// As [`Batch::scatter`], with some claims that the snapshot lacks.
    pub fn scatter(&self, pods: &[Arc<Pod>], circumstances: &Circumstances, new: &[Arc<Claim>]) -> Vec<Arc<Pod>> {
        self.unplaced(pods, circumstances, new).scattered(circumstances)
    }

    fn unplaced(&self, pods: &[Arc<Pod>], circumstances: &Circumstances, new: &[Arc<Claim>]) -> Batch {
        Batch::sorted(self.snapshot, pods, circumstances, &self.avoiders, |layout, moving: &HashSet<PodId>| {
            let concerned = self.concerned(layout, pods, circumstances);
            let mut census = Census::new(self.snapshot, circumstances, moving);
            layout.rooms.reserve(self.entries.len() + new.len());
            for (at, Entry { node, claim, plain }) in self.entries.iter().enumerate() {
                match plain.as_ref().filter(|_| !concerned.contains(at)) {
                    Some(room) => {
                        layout.ledger.add_host(&room.venue.site);
                        layout.add_room(room.clone());
                    }
                    None => census.add_if_running(*node, *claim, layout),
                }
            }
            new.iter().for_each(|claim| census.add_if_running(None, Some(claim), layout));
            census.add_expected(layout);
        })
    }

    /// The entries that a trial may see otherwise than as they plainly are.
    fn concerned(&self, layout: &Layout, pods: &[Arc<Pod>], circumstances: &Circumstances) -> FixedBitSet {
        let (tallies, mut concerned) = (&layout.ledger.tallies, FixedBitSet::with_capacity(self.entries.len()));
        let Some(labels) = tallies.telling_labels().filter(|_| !layout.counts_daemons()) else {
            concerned.insert_range(..);
            return concerned;
        };
        concerned.extend(labels.filter_map(|label| self.by_label.get(label)).flatten().copied());
        concerned.extend(tallies.all.iter().filter_map(|tally| self.by_avoidance.get(tally)).flatten().copied());
        concerned.extend(pods.iter().filter_map(|pod| self.by_node.get(pod.node.as_ref()?)).copied());
        let set_aside = circumstances.closed.iter().chain(&circumstances.leaving);
        concerned.extend(set_aside.filter_map(|claim| self.by_claim.get(claim)).copied());
        concerned
    }
}
