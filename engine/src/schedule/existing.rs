//! Placing pods on nodes that exist or are on their way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::batch::{Batch, Lot};
use super::marks::{Marks, Terms};
use super::menu;
use crate::labels::{Labels, Symbol};
use crate::model::{Claim, ClassKey, Node, Patience, Placement, Pod, PodId, Role, Snapshot, Standing};
use crate::names;
use crate::offerings::Offerings;
use crate::requirements::Requirements;
use crate::resources::Resources;
use crate::taints::Taint;

pub type OfferingsByClass = BTreeMap<Symbol, Arc<Offerings>>;

/// What placement on existing nodes depends on, beyond the snapshot.
#[derive(Clone, Debug, Default)]
pub struct Circumstances {
    pub now: Timestamp,
    pub offerings: OfferingsByClass,
    /// By pool.
    pub patience: BTreeMap<Symbol, Patience>,
    /// The claim that each pod was promised in an earlier batch.
    pub promises: BTreeMap<PodId, Symbol>,
}

/// A node, or the claim for one. At least one of the two is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub node: Option<Symbol>,
    pub claim: Option<Symbol>,
}

impl Host {
    pub fn name(&self) -> &str {
        self.node.as_deref().or(self.claim.as_deref()).unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct Placed {
    pub host: Host,
    pub pods: Vec<Arc<Pod>>,
}

impl Batch {
    /// Takes out of the batch the pods that need no new node.
    ///
    /// Each claim first keeps the pods that it was promised. Then it gets as many as it was bought for, since
    /// first fit would not find the same tight packing again after a restart. The rest go to the first host
    /// with room, running nodes before booting ones.
    pub fn place_on_existing(&mut self, snapshot: &Snapshot, circumstances: &Circumstances) -> Vec<Placed> {
        if self.lots.is_empty() {
            return Vec::new();
        }
        let mut rooms = rooms(snapshot, circumstances, &self.terms);
        self.keep_promises(&mut rooms, &circumstances.promises);
        let mut by_key = BTreeMap::<ClassKey, Vec<usize>>::new();
        for (at, lot) in self.lots.iter().enumerate() {
            by_key.entry(lot.shape().key).or_default().push(at);
        }
        for room in rooms.iter_mut().filter(|room| room.is_open) {
            let Some(claim) = room.claim else { continue };
            for (key, bought) in &claim.bought_for.0 {
                let Some(lots) = by_key.get(key) else { continue };
                let held = lots.iter().map(|at| room.count_held(snapshot, &self.lots[*at])).max().unwrap_or(0);
                let mut owed = bought.saturating_sub(held);
                for at in lots {
                    owed -= room.take(&mut self.lots[*at], owed, true);
                }
            }
        }
        for lot in &mut self.lots {
            for room in rooms.iter_mut().filter(|room| room.is_open) {
                if lot.pods.is_empty() {
                    break;
                }
                room.take(lot, u32::MAX, false);
            }
        }
        self.lots.retain(|lot| !lot.pods.is_empty());
        rooms.into_iter().filter(|room| !room.pods.is_empty()).map(Room::into_placed).collect()
    }

    fn keep_promises(&mut self, rooms: &mut [Room<'_>], promises: &BTreeMap<PodId, Symbol>) {
        let by_claim: BTreeMap<_, _> =
            rooms.iter().enumerate().filter_map(|(at, room)| Some((&room.claim?.name, at))).collect();
        for lot in &mut self.lots {
            for _ in 0..lot.pods.len() {
                let promised = lot.pods.front().and_then(|pod| by_claim.get(promises.get(&pod.id)?));
                if promised.is_none_or(|at| rooms[*at].take(lot, 1, true) == 0) {
                    lot.pods.rotate_left(1);
                }
            }
        }
    }
}

/// What a host will be once it is Ready, and what is left of it.
struct Room<'a> {
    node: Option<&'a Node>,
    claim: Option<&'a Claim>,
    labels: Labels,
    /// EC2 has yet to choose the offering, so the labels that follow from it are unknown.
    undecided: bool,
    /// Whether it takes pods that were not promised to it.
    is_open: bool,
    taints: Vec<Taint>,
    free: Resources,
    marks: Marks,
    pods: Vec<Arc<Pod>>,
}

fn rooms<'a>(snapshot: &'a Snapshot, circumstances: &Circumstances, terms: &Terms) -> Vec<Room<'a>> {
    let unclaimed = snapshot.nodes().values().filter(|node| snapshot.claim_of(node).is_none());
    let usable = unclaimed.filter(|node| !node.deleting && node.ready != Some(false));
    let (mut running, mut expected): (Vec<_>, Vec<_>) =
        (usable.map(|node| Room::running(node, None)).collect(), Vec::new());
    for claim in snapshot.claims().values() {
        let node = snapshot.node_of(claim).map(Arc::as_ref);
        let patience =
            claim.pool.as_ref().and_then(|pool| circumstances.patience.get(pool)).copied().unwrap_or_default();
        let as_promised =
            || Room::expected(claim, node, circumstances.offerings.get(&claim.class_name().into()).map(Arc::as_ref));
        match claim.standing(node, &patience, circumstances.now) {
            Standing::Running => running.extend(node.map(|node| Room::running(node, Some(claim)))),
            Standing::Booting => expected.push(as_promised()),
            Standing::Excused { is_young, .. } => expected.push(Room { is_open: is_young, ..as_promised() }),
            Standing::Lost => {}
        }
    }
    running.into_iter().chain(expected).map(|room| room.less_tenants(snapshot, terms)).collect()
}

impl<'a> Room<'a> {
    fn running(node: &'a Node, claim: Option<&'a Claim>) -> Self {
        Self {
            node: Some(node),
            claim,
            labels: node.labels.clone(),
            undecided: false,
            is_open: true,
            taints: node.taints.clone(),
            free: node.allocatable,
            marks: Marks::default(),
            pods: Vec::new(),
        }
    }

    fn expected(claim: &'a Claim, node: Option<&'a Node>, offerings: Option<&Offerings>) -> Self {
        let undecided = claim.provider_id().is_none();
        let mut labels = menu::ready_labels(&claim.labels);
        let mut taints = claim.taints.clone();
        let mut free = claim.allocatable;
        if undecided {
            let types = offerings.map(|offerings| claim.possible_types(offerings)).unwrap_or_default();
            free = types.iter().map(|kind| kind.allocatable).reduce(|a, b| a.each_min(&b)).unwrap_or_default();
        }
        if let Some(node) = node {
            labels = labels.with(node.labels.iter());
            // Until the node is Ready, a taint that the claim does not know may be a startup taint too.
            taints.extend(node.taints.iter().filter(|taint| node.is_ready() && !claim.sheds(taint)).cloned());
            // What the kubelet reports is final, but devices appear only when their plugin runs.
            for (resource, amount) in node.allocatable.present() {
                free[resource] = amount;
            }
        }
        Self {
            node,
            claim: Some(claim),
            labels,
            undecided,
            is_open: true,
            taints,
            free,
            marks: Marks::default(),
            pods: Vec::new(),
        }
    }

    /// Sets aside what the bound pods hold, and what the daemons that have yet to arrive will.
    fn less_tenants(mut self, snapshot: &Snapshot, terms: &Terms) -> Self {
        let mut arrived = BTreeSet::new();
        for pod in self.node.into_iter().flat_map(|node| snapshot.pods_on(&node.name)) {
            self.free -= pod.class.requests;
            self.marks.add(&terms.marks(&pod.class, &pod.id.namespace, &pod.labels));
            if let Role::Daemon(set) = &pod.role {
                arrived.insert((&pod.id.namespace, set));
            }
        }
        for daemon in snapshot.daemons().filter(|daemon| !arrived.contains(&(&daemon.id.namespace, &daemon.id.name))) {
            if self.accepts(&daemon.class.placement, true) {
                self.free -= daemon.class.requests;
                self.marks.add(&terms.marks(&daemon.class, &daemon.id.namespace, &daemon.labels));
            }
        }
        self
    }

    /// `if_unknown` is the answer for a requirement on a label that the launch will decide.
    fn accepts(&self, placement: &Placement, if_unknown: bool) -> bool {
        let meets = |term: &Requirements| {
            term.iter().all(|(key, requirement)| {
                if self.undecided && names::is_offering_label(key) {
                    if_unknown
                } else {
                    requirement.allows(self.labels.get(key))
                }
            })
        };
        placement.tolerates(&self.taints) && placement.terms.iter().any(meets)
    }

    /// The pods of the lot's class that are bound here, or placed here already.
    fn count_held(&self, snapshot: &Snapshot, lot: &Lot) -> u32 {
        let Some(sample) = lot.pods.front() else { return 0 };
        let bound = self.node.into_iter().flat_map(|node| snapshot.pods_on(&node.name));
        bound.chain(&self.pods).filter(|pod| pod.class == sample.class).count() as u32
    }

    /// Takes up to `most` of the lot's pods, and returns how many it took.
    fn take(&mut self, lot: &mut Lot, most: u32, bought_for: bool) -> u32 {
        let shape = lot.shape();
        // Every type that an undecided claim lists was chosen to hold its own pods, whatever their minimum says.
        let fitting = if bought_for && self.undecided { u32::MAX } else { shape.requests.times_in(&self.free) };
        let count = fitting.min(most).min(lot.count()).min(shape.marks.room_beside(&self.marks));
        if count == 0 || !self.accepts(&shape.placement, bought_for) {
            return 0;
        }
        self.free -= shape.requests.times(count);
        self.marks.add(&shape.marks);
        self.pods.extend(lot.take(count));
        count
    }

    fn into_placed(self) -> Placed {
        let host =
            Host { node: self.node.map(|node| node.name.clone()), claim: self.claim.map(|claim| claim.name.clone()) };
        Placed { host, pods: self.pods }
    }
}
