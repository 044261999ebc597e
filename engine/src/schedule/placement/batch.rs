//! Sorts pending pods into classes, and places what it can on hosts that exist or are on their way.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet};
use index_vec::IndexVec;
use internment::ArcIntern;

use super::cluster_state::{ClusterState, Nominations, Placed};
use super::host_loader::{self, HostLoader, PlacementContext};
use super::pending_class::{ClassPreference, PendingClass};
use crate::extensions::Extensions;
use crate::model::{NamespacedName, Pod, PodClass, Preference, Rule, Snapshot, Spread, VolumeNeeds};
use crate::names;
use crate::resources::Resource;
use crate::schedule::demand::Demand;
use crate::schedule::ids::ClassId;
use crate::schedule::refusal::{Refusal, RefusalReason};
use crate::schedule::topology::{Check, HostCounters, TopologyGroup, TopologyGroups, TopologyMembership};
use crate::taints::Effect;

pub struct Batch {
    /// By priority, and then the largest pods first.
    pub classes: IndexVec<ClassId, PendingClass>,
    pub(crate) cluster: ClusterState,
    /// Pods for which no node would do.
    pub(crate) refused: Vec<(Arc<Pod>, Refusal)>,
}

/// Pods of one class and namespace, with the same labels and the same needs of their volumes.
type AlikePods = (Vec<Arc<Pod>>, VolumeNeeds);

impl Batch {
    /// A pod that is bound is taken to be leaving its node.
    pub fn new(snapshot: &Snapshot, pods: &[Arc<Pod>], context: &PlacementContext) -> Self {
        Self::unplaced(snapshot, pods, context).filled(&context.nominations)
    }

    pub(crate) fn filled(mut self, nominations: &Nominations) -> Self {
        let Self { classes, cluster, .. } = &mut self;
        let bound = (!nominations.is_empty() && classes.iter().any(PendingClass::watches_others))
            .then(|| cluster.topology.clone());
        cluster.keep_nominations(classes, nominations);
        cluster.fill_keeping_partners(classes);
        if let Some(bound) = bound {
            cluster.await_scheduler(classes, nominations, bound);
        }
        classes.retain(|class| !class.pods.is_empty());
        self
    }

    pub fn placed(&self) -> Vec<Placed> {
        self.cluster.placed()
    }

    pub(crate) fn unplaced(snapshot: &Snapshot, pods: &[Arc<Pod>], context: &PlacementContext) -> Self {
        Self::sorted(snapshot, pods, context, &avoiders(snapshot), |cluster, moving| {
            let mut loader = HostLoader::new(snapshot, context, moving);
            host_loader::all(snapshot).for_each(|(node, claim)| loader.add_if_running(node, claim, cluster));
            loader.add_expected(cluster);
        })
    }

    /// `add_hosts` is told which pods are leaving theirs.
    pub(crate) fn sorted(
        snapshot: &Snapshot,
        pods: &[Arc<Pod>],
        context: &PlacementContext,
        avoiders: &TopologyGroups,
        add_hosts: impl FnOnce(&mut ClusterState, &HashSet<NamespacedName>),
    ) -> Self {
        let moving: HashSet<_> = pods.iter().filter(|pod| pod.node.is_some()).map(|pod| pod.id.clone()).collect();
        let (alike, refused) = sort_pods(snapshot, pods, &moving, &context.extensions);
        let mut groups = TopologyGroups::default();
        let mut checks = HashMap::new();
        for (pods, needs) in &alike {
            let pod_class = &pods[0].class;
            checks.entry(pod_class.clone()).or_insert_with(|| checks_of(pod_class, snapshot, &mut groups));
            for driver in needs.attachments.keys().filter(|driver| driver.as_str() != names::EBS_DRIVER) {
                groups.number(TopologyGroup::Volumes(driver.clone()));
            }
        }
        add_avoiders(&mut groups, avoiders, snapshot, &alike);

        let mut classes = BTreeMap::new();
        for (pods, needs) in alike {
            let pod = &pods[0];
            let mut counted_in = groups.counting(snapshot, &pod.id.namespace, &pod.labels, &pod.class.ports);
            let sharers = |claim: &NamespacedName| {
                groups.number(TopologyGroup::Sharers { key: names::ZONE.into(), claim: claim.clone() })
            };
            let shared: Vec<_> = needs.shared.iter().map(sharers).collect();
            counted_in.extend(&shared);
            counted_in.sort_unstable();
            let key = (pod.class.clone(), needs, counted_in);
            let class = classes.entry(key).or_insert_with_key(|(pod_class, needs, counted_in)| {
                let (mut checks, preferences) = checks[pod_class].clone();
                checks.extend(shared.iter().map(|group| Check::Join(vec![*group])));
                let membership = TopologyMembership { counted_in: counted_in.clone(), checks };
                new_class(pod_class, needs, membership, preferences, (snapshot, &groups))
            });
            class.pods.extend(pods);
        }
        let with_extended = |((pod_class, ..), mut class): ((ArcIntern<PodClass>, _, _), PendingClass)| {
            class.shape.requests = context.extensions.fill(class.shape.requests, &pod_class.extended);
            class
        };
        let mut classes: IndexVec<_, _> = classes.into_iter().map(with_extended).collect();
        classes.sort_by_cached_key(|class| Reverse((class.shape.priority, class.shape.sort_key())));

        let mut cluster = ClusterState::new(snapshot, groups);
        if !classes.is_empty() {
            add_hosts(&mut cluster, &moving);
            cluster.reshape(&mut classes);
        }
        Self { classes, cluster, refused }
    }
}

fn sort_pods(
    snapshot: &Snapshot,
    pods: &[Arc<Pod>],
    moving: &HashSet<NamespacedName>,
    extensions: &Extensions,
) -> (Vec<AlikePods>, Vec<(Arc<Pod>, Refusal)>) {
    let (mut alike, mut refused, mut places) = (Vec::<AlikePods>::new(), Vec::new(), HashMap::new());
    let mut users = LazyCell::new(|| exclusive_users(snapshot, moving));
    let mut sharers = BTreeMap::<NamespacedName, BTreeSet<&NamespacedName>>::new();
    for pod in pods {
        snapshot.storage().unbound_claims(pod).for_each(|claim| _ = sharers.entry(claim).or_default().insert(&pod.id));
    }
    for pod in pods {
        let in_use = snapshot.storage().exclusive_claims(pod).find_map(|claim| {
            let user = LazyCell::force_mut(&mut users).entry(claim.clone()).or_insert_with(|| pod.id.clone());
            (*user != pod.id)
                .then(|| Refusal::for_now(RefusalReason::VolumeInUse { claim: claim.name.clone(), user: user.clone() }))
        });
        let unknown = pod.class.extended.keys().find(|name| extensions.resource(name).is_none());
        let needs = if let Some(refusal) = in_use {
            Err(refusal)
        } else if let Some(obstacle) = &pod.class.obstacle {
            Err(Refusal::lasting(RefusalReason::Obstacle(obstacle.clone())))
        } else if let Some(name) = unknown {
            Err(Refusal::lasting(RefusalReason::UnknownResource(name.as_str().into())))
        } else {
            snapshot.storage().needs(pod).map_err(|problem| Refusal::lasting(RefusalReason::Volume(problem)))
        };
        match needs {
            Err(refusal) => refused.push((pod.clone(), refusal)),
            Ok(mut needs) => {
                needs.shared.extend(snapshot.storage().unbound_claims(pod).filter(|claim| sharers[claim].len() > 1));
                let likeness = (pod.class.clone(), pod.id.namespace.clone(), pod.labels.clone(), needs);
                let at = *places.entry(likeness).or_insert_with_key(|(.., needs)| {
                    alike.push((Vec::new(), needs.clone()));
                    alike.len() - 1
                });
                alike[at].0.push(pod.clone());
            }
        }
    }
    (alike, refused)
}

/// By ReadWriteOncePod claim, the bound pod that has it.
fn exclusive_users(snapshot: &Snapshot, moving: &HashSet<NamespacedName>) -> BTreeMap<NamespacedName, NamespacedName> {
    let bound = snapshot.nodes().keys().flat_map(|node| snapshot.pods_on(node)).filter(|pod| !moving.contains(&pod.id));
    bound.flat_map(|pod| snapshot.storage().exclusive_claims(pod).map(|claim| (claim, pod.id.clone()))).collect()
}

fn checks_of(
    pod_class: &PodClass,
    snapshot: &Snapshot,
    groups: &mut TopologyGroups,
) -> (Vec<Check>, Vec<ClassPreference>) {
    let mut checks: Vec<_> = pod_class.rules.iter().map(|rule| groups.check(rule, pod_class)).collect();
    checks.extend(pod_class.ports.iter().map(|port| Check::Avoid(groups.number(TopologyGroup::Port(port.clone())))));
    let mut preferences = Vec::from_iter(pod_class.preferences.iter().map(|preference| match preference {
        Preference::Nodes(term) => ClassPreference::Nodes(term.clone()),
        Preference::Pods(rule) => ClassPreference::Pods(groups.check(rule, pod_class)),
    }));
    // With more pods than zones an anti-affinity cannot be met, and an even spread still can.
    for preference in &pod_class.preferences {
        if let Preference::Pods(Rule::Avoid(key, pods)) = preference
            && key.as_str() != names::HOSTNAME
        {
            preferences.push(ClassPreference::Pods(groups.check(&Rule::Spread(Spread::even(key, pods)), pod_class)));
        }
    }
    let mut taints = snapshot.valid_pools().flat_map(|pool| &pool.taints);
    if taints.any(|taint| taint.effect == Effect::PreferNoSchedule && !pod_class.placement.tolerates_softly(taint)) {
        preferences.push(ClassPreference::NoSoftTaint);
    }
    (checks, preferences)
}

/// The anti-affinity terms of running pods and of daemons.
pub(crate) fn avoiders(snapshot: &Snapshot) -> TopologyGroups {
    let running: HashSet<_> = snapshot.repelling().map(|pod| &pod.class).collect();
    let pod_classes =
        running.into_iter().map(|pod_class| &**pod_class).chain(snapshot.daemons().iter().map(|daemon| &daemon.class));
    let mut theirs = TopologyGroups::default();
    for group in BTreeSet::from_iter(pod_classes.flat_map(TopologyGroups::avoided_by)) {
        theirs.number(group);
    }
    theirs
}

/// Adds those of them that select a pod of the batch.
fn add_avoiders(groups: &mut TopologyGroups, theirs: &TopologyGroups, snapshot: &Snapshot, alike: &[AlikePods]) {
    if theirs.all.is_empty() {
        return;
    }
    for pod in alike.iter().map(|(pods, _)| &pods[0]) {
        for at in theirs.counting(snapshot, &pod.id.namespace, &pod.labels, &[]) {
            groups.number(theirs.all[at].clone());
        }
    }
}

fn new_class(
    pod_class: &PodClass,
    needs: &VolumeNeeds,
    membership: TopologyMembership,
    preferences: Vec<ClassPreference>,
    (snapshot, groups): (&Snapshot, &TopologyGroups),
) -> PendingClass {
    let placement = needs
        .places
        .iter()
        .fold(pod_class.placement.clone(), |placement, terms| ArcIntern::new(placement.within(terms)));
    let (mut requests, mut volume_counters) = (pod_class.requests, HostCounters::default());
    for (driver, count) in &needs.attachments {
        let Some(group) = groups.find(&TopologyGroup::Volumes(driver.clone())) else {
            requests[Resource::EbsVolumes] += i64::from(*count);
            continue;
        };
        volume_counters.raise(group, *count);
        // Nothing tells what a driver will allow on a new node, but what it allows on the others.
        if let Some(limit) = snapshot.storage().limits.values().filter_map(|limits| limits.get(driver)).min() {
            volume_counters.cap(group, *limit);
        }
    }
    PendingClass {
        pods: VecDeque::new(),
        shape: Demand { requests, placement, ..Demand::of(pod_class) },
        membership,
        volume_counters,
        preferences,
        has_required_preference: false,
        followers: Vec::new(),
        isolation: HostCounters::default(),
        is_seed: false,
        is_leftover: false,
    }
}
