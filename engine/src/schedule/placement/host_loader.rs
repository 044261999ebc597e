//! Turns the nodes that exist or are on their way into hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use internment::ArcIntern;
use jiff::Timestamp;

use super::cluster_state::{ClusterState, HostInfo, HostState};
use crate::api::NodeClaimStatus;
use crate::duration::after;
use crate::extensions::Extensions;
use crate::labels::{Labels, Symbol};
use crate::model::{Claim, NamespacedName, Node, NodeTimeouts, Pod, PodClass, Role, Snapshot, Standing};
use crate::names;
use crate::offerings::Offerings;
use crate::resources::{Resource, Resources};
use crate::schedule::topology::{HostCounters, HostProfile, Purpose, TopologyGroup, TopologyMembership, ready_labels};
use crate::taints::Taint;

/// By class, and by pool where overlays give a pool offerings of its own.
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
pub struct PlacementContext {
    pub now: Timestamp,
    pub offerings: OfferingsByClass,
    pub extensions: Extensions,
    /// By pool.
    pub node_timeouts: BTreeMap<Symbol, NodeTimeouts>,
    /// The claim that each pod was nominated to in an earlier batch.
    pub nominations: BTreeMap<NamespacedName, Symbol>,
    /// Claims that are to take no pods.
    pub closed: BTreeSet<Symbol>,
    /// By closed claim, the pending pods that are taken to have been bound there. They count for topology.
    pub arrived: Arc<BTreeMap<Symbol, Vec<Arc<Pod>>>>,
    /// Claims that are taken to be gone. Their domains stay, so that no spread collapses to save money.
    pub leaving: BTreeSet<Symbol>,
    /// Whether a pod should rather wait for the room of one that is stopping than get a new node.
    pub awaits_stopping_pods: bool,
    /// The pods that kube-scheduler will meet only after the others.
    pub latecomers: BTreeSet<NamespacedName>,
    /// Whether kube-scheduler is taken to meet pods of one size in the opposite order, and no node to be emptying. It is a
    /// second guess at what cannot be foreseen.
    pub is_second_guess: bool,
}

impl PlacementContext {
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

/// A host before its bound pods are subtracted. With no `room`, it counts only for topology.
struct EmptyHost<'a> {
    node: Option<&'a Node>,
    info: HostInfo,
    room: Option<Resources>,
}

/// The nodes without a claim, and then the claims.
pub(crate) fn all(snapshot: &Snapshot) -> impl Iterator<Item = (Option<&Node>, Option<&Arc<Claim>>)> {
    let unclaimed = snapshot.nodes().values().filter(|node| snapshot.claim_of(node).is_none());
    let claimed = snapshot.claims().values().map(|claim| (snapshot.node_of(claim).map(Arc::as_ref), Some(claim)));
    unclaimed.map(|node| (Some(&**node), None)).chain(claimed)
}

fn empty_host<'a>(
    node: Option<&'a Node>,
    claim: Option<&Arc<Claim>>,
    context: &PlacementContext,
    keys: &[Symbol],
) -> Option<EmptyHost<'a>> {
    let Some(claim) = claim else {
        // A node that awaits its registration is that of a claim which has yet to learn of it, and stands for its room.
        let is_usable = |node: &Node| {
            let awaits_claim = node.taints.iter().any(|taint| taint.same_slot(&Taint::unregistered()));
            !node.is_deleting() && node.ready != Some(false) && !awaits_claim
        };
        return node.map(|node| as_reported(node, None, is_usable(node)));
    };
    if context.closed.contains(&claim.name) || context.leaving.contains(&claim.name) {
        let planned = || EmptyHost { room: None, ..as_planned(claim, None, context.offerings.of(claim), keys, false) };
        let reported = node.map(|node| as_reported(node, Some(claim), false));
        return reported.or_else(|| context.arrived.contains_key(&claim.name).then(planned));
    }
    let timeouts = claim.pool.as_ref().and_then(|pool| context.node_timeouts.get(pool)).copied().unwrap_or_default();
    let planned = |is_open| Some(as_planned(claim, node, context.offerings.of(claim), keys, is_open));
    match claim.standing(node, &timeouts, context.now) {
        Standing::Booting => planned(true),
        Standing::Excused { is_young, .. } => planned(is_young),
        // Devices that no pod has asked for yet hold up no initialization, and may still be on their way.
        // A node that counts as running without being initialized is overdue, however young it is.
        Standing::Running
            if claim.is(NodeClaimStatus::INITIALIZED)
                && node.is_some_and(|node| claim.lacks_devices(node))
                && claim.is_young(&timeouts, context.now) =>
        {
            planned(true)
        }
        standing => node.map(|node| as_reported(node, Some(claim), standing == Standing::Running)),
    }
}

fn as_reported<'a>(node: &'a Node, claim: Option<&Arc<Claim>>, is_usable: bool) -> EmptyHost<'a> {
    let profile = HostProfile::new(node.labels.clone(), node.taints.clone());
    let info = HostInfo { is_emptying: node.is_emptying, ..HostInfo::new(Some(node), claim, profile, is_usable) };
    // Where no driver has stated a limit, kube-scheduler applies none.
    EmptyHost { node: Some(node), info, room: is_usable.then(|| node.allocatable.with(Resource::EbsVolumes, i64::MAX)) }
}

fn as_planned<'a>(
    claim: &Arc<Claim>,
    node: Option<&'a Node>,
    offerings: Option<&Arc<Offerings>>,
    keys: &[Symbol],
    is_open: bool,
) -> EmptyHost<'a> {
    let mut profile = HostProfile::new(ready_labels(&claim.labels), claim.taints.clone());
    let kind =
        offerings.zip(claim.labels.get(names::INSTANCE_TYPE)).and_then(|(offerings, name)| offerings.node_type(name));
    let volumes = kind.map_or(i64::MAX, |kind| kind.allocatable[Resource::EbsVolumes]);
    let mut room = claim.allocatable.with(Resource::EbsVolumes, volumes);
    let is_undecided = claim.provider_id().is_none();
    if is_undecided && let Some(offerings) = offerings {
        let sizes = claim.possible_types(offerings).into_iter().map(|kind| kind.allocatable);
        room = sizes.reduce(|a, b| a.each_min(&b)).unwrap_or_default();
        profile = profile.among(offerings.clone(), offerings.matching(&claim.requirements), keys);
    }
    if !is_undecided {
        for place in Resource::EXTENDED {
            room[place] = kind.map_or(0, |kind| kind.allocatable[place]);
        }
    }
    // Fabric adapters are attached at launch, if they are asked for.
    room[Resource::Efa] *= i64::from(claim.requests[Resource::Efa] > 0);
    if let Some(node) = node {
        profile.labels = profile.labels.with(node.labels.iter());
        // Until the node is Ready, a taint that the claim does not know may be a startup taint too.
        profile.taints.extend(node.taints.iter().filter(|taint| node.is_ready() && !claim.sheds(taint)).cloned());
        // What the kubelet reports is final, but devices appear only when their plugin runs.
        for (resource, amount) in node.allocatable.present() {
            room[resource] = amount;
        }
    }
    let info = HostInfo { is_expected: true, is_undecided, ..HostInfo::new(node, Some(claim), profile, is_open) };
    EmptyHost { node, info, room: Some(room) }
}

/// Counts the bound pods. Most are like many others, so each kind is matched against the topology groups once.
pub(crate) struct HostLoader<'a> {
    snapshot: &'a Snapshot,
    moving: &'a HashSet<NamespacedName>,
    context: &'a PlacementContext,
    known: HashMap<Likeness<'a>, (TopologyMembership, HostCounters)>,
    /// Running nodes come before these.
    expected: Vec<EmptyHost<'a>>,
}

type Likeness<'a> = (&'a Symbol, &'a Labels, &'a ArcIntern<PodClass>, bool);

impl<'a> HostLoader<'a> {
    pub fn new(snapshot: &'a Snapshot, context: &'a PlacementContext, moving: &'a HashSet<NamespacedName>) -> Self {
        Self { snapshot, moving, context, known: HashMap::default(), expected: Vec::new() }
    }

    /// A host that is still on its way is kept for [`Self::add_expected`].
    pub fn add_if_running(&mut self, node: Option<&'a Node>, claim: Option<&Arc<Claim>>, cluster: &mut ClusterState) {
        match empty_host(node, claim, self.context, &cluster.keys) {
            Some(host) if host.info.is_expected => self.expected.push(host),
            Some(host) => self.add(host, cluster),
            None => {}
        }
    }

    pub fn add_expected(mut self, cluster: &mut ClusterState) {
        for host in std::mem::take(&mut self.expected) {
            self.add(host, cluster);
        }
    }

    fn add(&mut self, EmptyHost { node, mut info, room }: EmptyHost<'a>, cluster: &mut ClusterState) {
        let (snapshot, PlacementContext { now, extensions, .. }) = (self.snapshot, self.context);
        let bound = node.into_iter().flat_map(|node| snapshot.pods_on(&node.name));
        let staying = bound.filter(|pod| !self.moving.contains(&pod.id) && !self.context.will_soon_be_gone(pod));
        // kube-scheduler keeps room for these. The nominees that are pending are placed with their batch.
        let nominees = node.into_iter().flat_map(|node| snapshot.nominees_of(&node.name));
        let nominees = nominees.filter(|pod| !snapshot.pending().contains_key(&pod.id));
        let arrived = info.claim.as_ref().and_then(|claim| self.context.arrived.get(&claim.name));
        let staying = Vec::from_iter(staying.chain(nominees).chain(arrived.into_iter().flatten()));
        let bound_pods = || staying.iter().copied();
        let is_leaving =
            node.is_some_and(|node| node.is_deleting()) || info.claim.as_ref().is_some_and(|claim| claim.is_retiring());
        if is_leaving && !bound_pods().any(|pod| pod.occupies()) {
            return;
        }
        cluster.topology.add_host(&info.profile);
        let (mut used, mut counters, mut daemons) = (Resources::default(), HostCounters::default(), BTreeSet::new());
        for pod in bound_pods() {
            used += extensions.fill(pod.class.requests, &pod.class.extended);
            if let Role::Daemon(set) = &pod.role {
                daemons.insert((&pod.id.namespace, set));
            }
            if !cluster.topology.groups.all.is_empty() {
                let (membership, own) = self.membership_of(pod, cluster);
                cluster.topology.record(membership, &info.profile, 1);
                counters.add(own, 1);
            }
        }
        let Some(mut room) = room else { return };
        room = node.map_or(room, |node| extensions.fill(room, &node.extended));
        info.size = room;
        let has_arrived = |id: &NamespacedName| daemons.contains(&(&id.namespace, &id.name));
        used += cluster.expect_daemons(&info.profile, &mut counters, has_arrived);

        let limits = node.and_then(|node| snapshot.storage().limits.get(&node.name));
        if let Some(limit) = limits.and_then(|limits| limits.get(&Symbol::from(names::EBS_DRIVER))) {
            room[Resource::EbsVolumes] = (*limit).into();
        }
        for (driver, count) in snapshot.storage().attached(bound_pods().map(Arc::as_ref)) {
            match cluster.topology.groups.find(&TopologyGroup::Volumes(driver.clone())) {
                Some(group) => counters.raise(group, count),
                None if driver.as_str() == names::EBS_DRIVER => used[Resource::EbsVolumes] += i64::from(count),
                None => {}
            }
        }
        let is_new = |claim: &&Arc<Claim>| info.is_expected || claim.is_young(&NodeTimeouts::default(), *now);
        if let Some(claim) = info.claim.as_ref().filter(is_new) {
            info.owed = claim.bought_for.0.clone();
            for pod in bound_pods().filter(|pod| pod.role == Role::Workload) {
                info.owed.entry(pod.class.key()).and_modify(|count| *count = count.saturating_sub(1));
            }
        }
        info.is_replacement = info.is_expected && info.claim.as_ref().is_some_and(|claim| snapshot.is_awaited(claim));
        cluster.add_host(HostState { info: Arc::new(info), free: room - used, counters, pods: Vec::new() });
    }

    fn membership_of(&mut self, pod: &'a Pod, cluster: &ClusterState) -> &(TopologyMembership, HostCounters) {
        let (groups, namespace, is_ending) = (&cluster.topology.groups, &pod.id.namespace, pod.deleted_by.is_some());
        self.known.entry((namespace, &pod.labels, &pod.class, is_ending)).or_insert_with(|| {
            let mut counted_in = groups.counting(self.snapshot, namespace, &pod.labels, &pod.class.ports);
            counted_in.retain(|group| match groups.all[*group].purpose() {
                // A terminating pod still counts for affinity and anti-affinity, but not for a spread.
                Some(Purpose::Spread(_)) => !is_ending,
                // A virtual pod is no partner, as kube-scheduler does not see it. Its class is not that of any real pod.
                Some(Purpose::Join) => !pod.is_virtual(),
                Some(Purpose::Avoid) | None => true,
            });
            let membership = TopologyMembership { counted_in, checks: groups.lasting_checks(&pod.class) };
            let counters = groups.counters(&membership);
            (membership, counters)
        })
    }
}
