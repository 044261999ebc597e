//! Turns the nodes that exist or are on their way into rooms.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use internment::ArcIntern;
use jiff::Timestamp;

use super::cluster_state::{Host, Layout, Room, Venue};
use crate::api::NodeClaimStatus;
use crate::duration::after;
use crate::extensions::Extensions;
use crate::labels::{Labels, Symbol};
use crate::model::{Claim, Node, Patience, Pod, PodClass, PodId, Role, Snapshot, Standing};
use crate::names;
use crate::offerings::Offerings;
use crate::resources::{Resource, Resources};
use crate::schedule::topology::groups::{Purpose, Tally, Ties};
use crate::schedule::topology::host_counters::Marks;
use crate::schedule::topology::host_profile::{Site, ready_labels};

/// By class, and by pool where a pool has its own variation of them.
#[derive(Clone, Default)]
pub struct OfferingsByClass(pub BTreeMap<(Symbol, Option<Symbol>), Arc<Offerings>>);

impl OfferingsByClass {
    pub fn of(&self, claim: &Claim) -> Option<&Arc<Offerings>> {
        let class = Symbol::from(claim.class_name());
        self.0.get(&(class.clone(), claim.pool.clone())).or_else(|| self.0.get(&(class, None)))
    }
}

/// What placement on existing nodes depends on, beyond the snapshot.
#[derive(Clone, Default)]
pub struct Circumstances {
    pub now: Timestamp,
    pub offerings: OfferingsByClass,
    pub extensions: Extensions,
    /// By pool.
    pub patience: BTreeMap<Symbol, Patience>,
    /// The claim that each pod was promised in an earlier batch.
    pub promises: BTreeMap<PodId, Symbol>,
    /// Claims that are to take no pods.
    pub closed: BTreeSet<Symbol>,
    /// Claims that are taken to be gone. Their domains stay, so that no spread collapses to save money.
    pub leaving: BTreeSet<Symbol>,
    /// Whether a pod should rather wait for the room of one that is stopping than get a new node.
    pub awaits_stopping_pods: bool,
}

impl Circumstances {
    /// Whether the pod will have left its room for good before a new node would be up.
    fn will_soon_be_gone(&self, pod: &Pod) -> bool {
        const BOOT: Duration = Duration::from_secs(60);
        /// A kubelet confirms the end of a pod within this time of its grace period.
        const OVERRUN: Duration = Duration::from_secs(10);
        self.awaits_stopping_pods
            && pod.deleted_by.is_some_and(|end| end <= after(self.now, BOOT) && self.now < after(end, OVERRUN))
            && pod.role == Role::Workload
            && !pod.will_return()
    }
}

/// A host before its pods are set aside. With no room, it only counts for topology.
struct Shell<'a> {
    node: Option<&'a Node>,
    venue: Venue,
    room: Option<Resources>,
}

/// The nodes without a claim, and then the claims.
pub(crate) fn all(snapshot: &Snapshot) -> impl Iterator<Item = (Option<&Node>, Option<&Arc<Claim>>)> {
    let unclaimed = snapshot.nodes().values().filter(|node| snapshot.claim_of(node).is_none());
    let claimed = snapshot.claims().values().map(|claim| (snapshot.node_of(claim).map(Arc::as_ref), Some(claim)));
    unclaimed.map(|node| (Some(&**node), None)).chain(claimed)
}

pub(crate) fn add_all(
    layout: &mut Layout,
    snapshot: &Snapshot,
    circumstances: &Circumstances,
    moving: &HashSet<PodId>,
) {
    let mut census = Census::new(snapshot, circumstances, moving);
    all(snapshot).for_each(|(node, claim)| census.add_if_running(node, claim, layout));
    census.add_expected(layout);
}

fn shell<'a>(
    node: Option<&'a Node>,
    claim: Option<&Arc<Claim>>,
    circumstances: &Circumstances,
    keys: &[Symbol],
) -> Option<Shell<'a>> {
    let Some(claim) = claim else {
        return node.map(|node| as_reported(node, None, !node.is_deleting() && node.ready != Some(false)));
    };
    if circumstances.closed.contains(&claim.name) || circumstances.leaving.contains(&claim.name) {
        return node.map(|node| as_reported(node, Some(claim), false));
    }
    let patience = claim.pool.as_ref().and_then(|pool| circumstances.patience.get(pool)).copied().unwrap_or_default();
    let promised = |is_open| Some(as_promised(claim, node, circumstances.offerings.of(claim), keys, is_open));
    match claim.standing(node, &patience, circumstances.now) {
        Standing::Booting => promised(true),
        Standing::Excused { is_young, .. } => promised(is_young),
        // Devices that no pod has asked for yet hold up no initialization, and may still be on their way.
        // A node that counts as running without being initialized is overdue, however young it is.
        Standing::Running
            if claim.is(NodeClaimStatus::INITIALIZED)
                && node.is_some_and(|node| claim.lacks_devices(node))
                && claim.is_young(&patience, circumstances.now) =>
        {
            promised(true)
        }
        standing => node.map(|node| as_reported(node, Some(claim), standing == Standing::Running)),
    }
}

fn as_reported<'a>(node: &'a Node, claim: Option<&Arc<Claim>>, is_usable: bool) -> Shell<'a> {
    let venue = Venue {
        site: Site::new(node.labels.clone(), node.taints.clone()),
        host: Host { node: Some(node.name.clone()), claim: claim.map(|claim| claim.name.clone()) },
        claim: claim.cloned(),
        is_open: is_usable,
        ..Venue::default()
    };
    // Where no driver has stated a limit, kube-scheduler applies none.
    Shell { node: Some(node), venue, room: is_usable.then(|| node.allocatable.with(Resource::EbsVolumes, i64::MAX)) }
}

fn as_promised<'a>(
    claim: &Arc<Claim>,
    node: Option<&'a Node>,
    offerings: Option<&Arc<Offerings>>,
    keys: &[Symbol],
    is_open: bool,
) -> Shell<'a> {
    let mut site = Site::new(ready_labels(&claim.labels), claim.taints.clone());
    let kind =
        offerings.zip(claim.labels.get(names::INSTANCE_TYPE)).and_then(|(offerings, name)| offerings.node_type(name));
    let mut room = claim
        .allocatable
        .with(Resource::EbsVolumes, kind.map_or(i64::MAX, |kind| kind.allocatable[Resource::EbsVolumes]));
    let is_undecided = claim.provider_id().is_none();
    if let Some(offerings) = offerings.filter(|_| is_undecided) {
        let sizes = claim.possible_types(offerings).into_iter().map(|kind| kind.allocatable);
        room = sizes.reduce(|a, b| a.each_min(&b)).unwrap_or_default();
        site = site.among(offerings.clone(), offerings.matching(&claim.requirements), keys);
    }
    for place in Resource::EXTENDED.into_iter().filter(|_| !is_undecided) {
        room[place] = kind.map_or(0, |kind| kind.allocatable[place]);
    }
    // Fabric adapters are attached at launch, if they are asked for.
    room[Resource::Efa] *= i64::from(claim.requests[Resource::Efa] > 0);
    if let Some(node) = node {
        site.labels = site.labels.with(node.labels.iter());
        // Until the node is Ready, a taint that the claim does not know may be a startup taint too.
        site.taints.extend(node.taints.iter().filter(|taint| node.is_ready() && !claim.sheds(taint)).cloned());
        // What the kubelet reports is final, but devices appear only when their plugin runs.
        for (resource, amount) in node.allocatable.present() {
            room[resource] = amount;
        }
    }
    let host = Host { node: node.map(|node| node.name.clone()), claim: Some(claim.name.clone()) };
    let venue =
        Venue { site, host, claim: Some(claim.clone()), is_open, is_expected: true, is_undecided, ..Venue::default() };
    Shell { node, venue, room: Some(room) }
}

/// Counts the bound pods. Most are like many others, so each kind is matched against the tallies once.
pub(crate) struct Census<'a> {
    snapshot: &'a Snapshot,
    moving: &'a HashSet<PodId>,
    circumstances: &'a Circumstances,
    known: HashMap<Likeness<'a>, (Ties, Marks)>,
    /// Running nodes come before these.
    expected: Vec<Shell<'a>>,
}

type Likeness<'a> = (&'a Symbol, &'a Labels, &'a ArcIntern<PodClass>, bool);

impl<'a> Census<'a> {
    pub fn new(snapshot: &'a Snapshot, circumstances: &'a Circumstances, moving: &'a HashSet<PodId>) -> Self {
        Self { snapshot, moving, circumstances, known: HashMap::default(), expected: Vec::new() }
    }

    /// A host that is still on its way is kept for [`Self::add_expected`].
    pub fn add_if_running(&mut self, node: Option<&'a Node>, claim: Option<&Arc<Claim>>, layout: &mut Layout) {
        match shell(node, claim, self.circumstances, &layout.keys) {
            Some(shell) if shell.venue.is_expected => self.expected.push(shell),
            Some(shell) => self.add(shell, layout),
            None => {}
        }
    }

    pub fn add_expected(mut self, layout: &mut Layout) {
        std::mem::take(&mut self.expected).into_iter().for_each(|shell| self.add(shell, layout));
    }

    fn add(&mut self, Shell { node, mut venue, room }: Shell<'a>, layout: &mut Layout) {
        let (snapshot, Circumstances { now, extensions, .. }) = (self.snapshot, self.circumstances);
        let bound = node.into_iter().flat_map(|node| snapshot.pods_on(&node.name));
        let staying = bound.filter(|pod| !self.moving.contains(&pod.id) && !self.circumstances.will_soon_be_gone(pod));
        // kube-scheduler keeps room for these. The nominees that are pending are placed with their batch.
        let nominees = node.into_iter().flat_map(|node| snapshot.nominees_of(&node.name));
        let staying = Vec::from_iter(staying.chain(nominees.filter(|pod| !snapshot.pending().contains_key(&pod.id))));
        let tenants = || staying.iter().copied();
        let is_leaving = node.is_some_and(|node| node.is_deleting())
            || venue.claim.as_ref().is_some_and(|claim| claim.is_retiring());
        if is_leaving && !tenants().any(|pod| pod.occupies()) {
            return;
        }
        layout.ledger.add_host(&venue.site);
        let (mut used, mut marks, mut arrived) = (Resources::default(), Marks::default(), BTreeSet::new());
        for pod in tenants() {
            used += extensions.fill(pod.class.requests, &pod.class.extended);
            if let Role::Daemon(set) = &pod.role {
                arrived.insert((&pod.id.namespace, set));
            }
            if !layout.ledger.tallies.all.is_empty() {
                let (ties, own) = self.ties_of(pod, layout);
                layout.ledger.record(ties, &venue.site, 1);
                marks.add(own, 1);
            }
        }
        let Some(mut room) = room else { return };
        room = node.map_or(room, |node| extensions.fill(room, &node.extended));
        venue.size = room;
        let has_arrived = |id: &PodId| arrived.contains(&(&id.namespace, &id.name));
        used += layout.expect_daemons(&venue.site, &mut marks, has_arrived);

        let limits = node.and_then(|node| snapshot.storage().limits.get(&node.name));
        if let Some(limit) = limits.and_then(|limits| limits.get(&Symbol::from(names::EBS_DRIVER))) {
            room[Resource::EbsVolumes] = (*limit).into();
        }
        for (driver, count) in snapshot.storage().attached(tenants().map(Arc::as_ref)) {
            match layout.ledger.tallies.find(&Tally::Volumes(driver.clone())) {
                Some(tally) => marks.raise(tally, count),
                None if driver.as_str() == names::EBS_DRIVER => used[Resource::EbsVolumes] += i64::from(count),
                None => {}
            }
        }
        let is_new = |claim: &&Arc<Claim>| venue.is_expected || claim.is_young(&Patience::default(), *now);
        if let Some(claim) = venue.claim.as_ref().filter(is_new) {
            venue.owed = claim.bought_for.0.clone();
            for pod in tenants().filter(|pod| pod.role == Role::Workload) {
                venue.owed.entry(pod.class.key()).and_modify(|count| *count = count.saturating_sub(1));
            }
        }
        venue.is_reserved = venue.is_expected && venue.claim.as_ref().is_some_and(|claim| snapshot.is_awaited(claim));
        layout.add_room(Room { venue: Arc::new(venue), free: room - used, marks, pods: Vec::new() });
    }

    fn ties_of(&mut self, pod: &'a Pod, layout: &Layout) -> &(Ties, Marks) {
        let (tallies, namespace, is_ending) = (&layout.ledger.tallies, &pod.id.namespace, pod.deleted_by.is_some());
        self.known.entry((namespace, &pod.labels, &pod.class, is_ending)).or_insert_with(|| {
            let mut counted_in =
                tallies.counting(namespace, &self.snapshot.namespace_labels(namespace), &pod.labels, &pod.class.ports);
            // A pod that is being deleted still attracts and repels, but no spread counts it.
            counted_in.retain(|tally| !is_ending || !matches!(tallies.all[*tally].purpose(), Some(Purpose::Spread(_))));
            // A stand-in is no partner, as kube-scheduler does not see it. Its class is not that of any real pod.
            counted_in
                .retain(|tally| !pod.is_stand_in() || !matches!(tallies.all[*tally].purpose(), Some(Purpose::Join)));
            let ties = Ties { counted_in, checks: tallies.lasting_checks(&pod.class) };
            let marks = tallies.marks(&ties);
            (ties, marks)
        })
    }
}
