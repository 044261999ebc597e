//! Sorts pending pods into lots, and places what it can on hosts that exist or are on their way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet};
use internment::ArcIntern;

use super::cluster_state::{Layout, Placed};
use super::host_loader::{self, Circumstances};
use super::pending_class::{Lot, Wish};
use crate::extensions::Extensions;
use crate::labels::Symbol;
use crate::model::{Pod, PodClass, PodId, Preference, Rule, Snapshot, Spread, VolumeNeeds};
use crate::names;
use crate::resources::Resource;
use crate::schedule::demand::Demand;
use crate::schedule::refusal::Refusal;
use crate::schedule::topology::groups::{Check, Tallies, Tally, Ties};
use crate::schedule::topology::host_counters::Marks;
use crate::taints::Effect;

pub struct Batch {
    /// By priority, and then the largest pods first.
    pub lots: Vec<Lot>,
    pub(crate) layout: Layout,
    /// Pods for which no node would do.
    pub(crate) refused: Vec<(Arc<Pod>, Refusal)>,
}

/// Pods of one class and namespace, with the same labels and the same needs of their volumes.
type Group = (Vec<Arc<Pod>>, VolumeNeeds);

impl Batch {
    /// A pod that is bound is taken to be leaving its node.
    pub fn new(snapshot: &Snapshot, pods: &[Arc<Pod>], circumstances: &Circumstances) -> Self {
        Self::unplaced(snapshot, pods, circumstances).filled(&circumstances.promises)
    }

    pub(crate) fn filled(mut self, promises: &BTreeMap<PodId, Symbol>) -> Self {
        let Self { lots, layout, .. } = &mut self;
        let bound = (!promises.is_empty() && lots.iter().any(Lot::watches_others)).then(|| layout.ledger.clone());
        layout.keep_promises(lots, promises);
        layout.fill_keeping_partners(lots);
        if let Some(bound) = bound {
            layout.await_scheduler(lots, promises, bound);
        }
        lots.retain(|lot| !lot.pods.is_empty());
        self
    }

    pub fn placed(&self) -> Vec<Placed> {
        self.layout.placed()
    }

    pub(crate) fn unplaced(snapshot: &Snapshot, pods: &[Arc<Pod>], circumstances: &Circumstances) -> Self {
        let add_hosts = |layout: &mut Layout, moving: &_| host_loader::add_all(layout, snapshot, circumstances, moving);
        Self::sorted(snapshot, pods, circumstances, &avoiders(snapshot), add_hosts)
    }

    /// `add_hosts` is told which pods are leaving theirs.
    pub(crate) fn sorted(
        snapshot: &Snapshot,
        pods: &[Arc<Pod>],
        circumstances: &Circumstances,
        avoiders: &Tallies,
        add_hosts: impl FnOnce(&mut Layout, &HashSet<PodId>),
    ) -> Self {
        let moving: HashSet<_> = pods.iter().filter(|pod| pod.node.is_some()).map(|pod| pod.id.clone()).collect();
        let (groups, refused) = group(snapshot, pods, &moving, &circumstances.extensions);
        let mut tallies = Tallies::default();
        let mut checks = HashMap::new();
        for (pods, needs) in &groups {
            let class = &pods[0].class;
            checks.entry(class.clone()).or_insert_with(|| checks_of(class, snapshot, &mut tallies));
            needs
                .attachments
                .keys()
                .filter(|driver| driver.as_str() != names::EBS_DRIVER)
                .for_each(|driver| _ = tallies.number(Tally::Volumes(driver.clone())));
        }
        add_avoiders(&mut tallies, avoiders, snapshot, &groups);

        let mut lots = BTreeMap::new();
        for (pods, needs) in groups {
            let (pod, namespace) = (pods[0].clone(), &pods[0].id.namespace);
            let mut counted_in =
                tallies.counting(namespace, &snapshot.namespace_labels(namespace), &pod.labels, &pod.class.ports);
            let sharers =
                |claim: &PodId| tallies.number(Tally::Sharers { key: names::ZONE.into(), claim: claim.clone() });
            let shared: Vec<_> = needs.shared.iter().map(sharers).collect();
            counted_in.extend(&shared);
            counted_in.sort_unstable();
            let lot =
                lots.entry((pod.class.clone(), needs, counted_in)).or_insert_with_key(|(class, needs, counted_in)| {
                    let (mut checks, wishes) = checks[class].clone();
                    checks.extend(shared.iter().map(|tally| Check::Join(vec![*tally])));
                    new_lot(class, needs, Ties { counted_in: counted_in.clone(), checks }, wishes, (snapshot, &tallies))
                });
            lot.pods.extend(pods);
        }
        let with_extended = |((class, ..), mut lot): ((ArcIntern<PodClass>, _, _), Lot)| {
            lot.shape.requests = circumstances.extensions.fill(lot.shape.requests, &class.extended);
            lot
        };
        let mut lots: Vec<_> = lots.into_iter().map(with_extended).collect();
        lots.sort_by_cached_key(|Lot { shape, .. }| {
            Reverse((shape.priority, Resource::DEVICES.map(|device| shape.requests[device]), shape.requests))
        });

        let mut layout = Layout::new(snapshot, tallies);
        if !lots.is_empty() {
            add_hosts(&mut layout, &moving);
            layout.reshape(&mut lots);
        }
        Self { lots, layout, refused }
    }
}

fn group(
    snapshot: &Snapshot,
    pods: &[Arc<Pod>],
    moving: &HashSet<PodId>,
    extensions: &Extensions,
) -> (Vec<Group>, Vec<(Arc<Pod>, Refusal)>) {
    let (mut groups, mut refused, mut places) = (Vec::<Group>::new(), Vec::new(), HashMap::new());
    let mut users = std::cell::LazyCell::new(|| exclusive_users(snapshot, moving));
    let mut sharers = BTreeMap::<PodId, BTreeSet<&PodId>>::new();
    for pod in pods {
        snapshot.storage().unbound_claims(pod).for_each(|claim| _ = sharers.entry(claim).or_default().insert(&pod.id));
    }
    for pod in pods {
        let in_use = snapshot.storage().exclusive_claims(pod).find_map(|claim| {
            let user =
                std::cell::LazyCell::force_mut(&mut users).entry(claim.clone()).or_insert_with(|| pod.id.clone());
            (*user != pod.id).then(|| {
                Refusal::for_now(format!(
                    "its PersistentVolumeClaim {} is ReadWriteOncePod, and pod {user} has it",
                    claim.name
                ))
            })
        });
        let unknown = pod.class.extended.keys().find(|name| extensions.resource(name).is_none());
        let unknown =
            unknown.map(|name| format!("it needs the resource {name}, which no instance type is known to have"));
        let needs = pod
            .class
            .obstacle
            .clone()
            .or(unknown)
            .map_or_else(|| snapshot.storage().needs(pod), Err)
            .map_err(Refusal::lasting);
        match in_use.map_or(needs, Err) {
            Err(refusal) => refused.push((pod.clone(), refusal)),
            Ok(mut needs) => {
                needs.shared.extend(snapshot.storage().unbound_claims(pod).filter(|claim| sharers[claim].len() > 1));
                let likeness = (pod.class.clone(), pod.id.namespace.clone(), pod.labels.clone(), needs);
                let at = *places.entry(likeness).or_insert_with_key(|(.., needs)| {
                    groups.push((Vec::new(), needs.clone()));
                    groups.len() - 1
                });
                groups[at].0.push(pod.clone());
            }
        }
    }
    (groups, refused)
}

/// By ReadWriteOncePod claim, the bound pod that has it.
fn exclusive_users(snapshot: &Snapshot, moving: &HashSet<PodId>) -> BTreeMap<PodId, PodId> {
    let bound = snapshot.nodes().keys().flat_map(|node| snapshot.pods_on(node)).filter(|pod| !moving.contains(&pod.id));
    bound.flat_map(|pod| snapshot.storage().exclusive_claims(pod).map(|claim| (claim, pod.id.clone()))).collect()
}

fn checks_of(class: &PodClass, snapshot: &Snapshot, tallies: &mut Tallies) -> (Vec<Check>, Vec<Wish>) {
    let mut checks: Vec<_> = class.rules.iter().map(|rule| tallies.check(rule, class)).collect();
    checks.extend(class.ports.iter().map(|port| Check::Avoid(tallies.number(Tally::Port(port.clone())))));
    let mut wishes = Vec::from_iter(class.preferences.iter().map(|preference| match preference {
        Preference::Nodes(term) => Wish::Nodes(term.clone()),
        Preference::Pods(rule) => Wish::Pods(tallies.check(rule, class)),
    }));
    // With more pods than zones an anti-affinity cannot be met, and an even spread still can.
    for preference in &class.preferences {
        if let Preference::Pods(Rule::Avoid(key, pods)) = preference
            && key.as_str() != names::HOSTNAME
        {
            wishes.push(Wish::Pods(tallies.check(&Rule::Spread(Spread::even(key, pods)), class)));
        }
    }
    let mut taints =
        snapshot.pools.values().filter_map(|entry| entry.parsed.as_ref().ok()).flat_map(|pool| &pool.taints);
    if taints.any(|taint| taint.effect == Effect::PreferNoSchedule && !class.placement.tolerates_softly(taint)) {
        wishes.push(Wish::NoSoftTaint);
    }
    (checks, wishes)
}

/// The anti-affinity terms of running pods and of daemons.
pub(crate) fn avoiders(snapshot: &Snapshot) -> Tallies {
    let running: HashSet<_> = snapshot.repelling().map(|pod| &pod.class).collect();
    let classes =
        running.into_iter().map(|class| &**class).chain(snapshot.daemons().iter().map(|daemon| &daemon.class));
    let mut theirs = Tallies::default();
    classes
        .flat_map(Tallies::avoided_by)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .for_each(|tally| _ = theirs.number(tally));
    theirs
}

/// Adds those of them that select a pod of the batch.
fn add_avoiders(tallies: &mut Tallies, theirs: &Tallies, snapshot: &Snapshot, groups: &[Group]) {
    for pod in groups.iter().map(|(pods, _)| &pods[0]).filter(|_| !theirs.all.is_empty()) {
        for at in theirs.counting(&pod.id.namespace, &snapshot.namespace_labels(&pod.id.namespace), &pod.labels, &[]) {
            tallies.number(theirs.all[at].clone());
        }
    }
}

fn new_lot(
    class: &PodClass,
    needs: &VolumeNeeds,
    ties: Ties,
    wishes: Vec<Wish>,
    (snapshot, tallies): (&Snapshot, &Tallies),
) -> Lot {
    let placement =
        needs.places.iter().fold(class.placement.clone(), |placement, terms| ArcIntern::new(placement.within(terms)));
    let (mut requests, mut volume_marks) = (class.requests, Marks::default());
    for (driver, count) in &needs.attachments {
        match tallies.find(&Tally::Volumes(driver.clone())) {
            None => requests[Resource::EbsVolumes] += i64::from(*count),
            Some(tally) => {
                volume_marks.raise(tally, *count);
                least_limit(snapshot, driver).into_iter().for_each(|limit| volume_marks.cap(tally, limit));
            }
        }
    }
    let (count, marks, company, is_fussy, keys, turns) = Default::default();
    let shape = Demand {
        key: class.key(),
        priority: class.priority,
        requests,
        placement,
        count,
        marks,
        company,
        is_fussy,
        roams: class.roams(),
        keys,
        turns,
        escorted: Vec::new(),
    };
    Lot {
        pods: VecDeque::new(),
        shape,
        ties,
        volume_marks,
        wishes,
        is_indulged: false,
        escorts: Vec::new(),
        fence: Marks::default(),
        is_seed: false,
        is_leftover: false,
    }
}

/// Nothing tells what a driver will allow on a new node, but what it allows on the others.
fn least_limit(snapshot: &Snapshot, driver: &Symbol) -> Option<u32> {
    snapshot.storage().limits.values().filter_map(|limits| limits.get(driver)).min().copied()
}
