//! Pending pods, grouped into classes that schedule alike.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use internment::ArcIntern;

use super::marks::{Marks, Terms};
use crate::labels::{Labels, Symbol};
use crate::model::{AntiAffinity, ClassKey, Placement, Pod, PodClass, PodId, Snapshot};
use crate::requirements::{Requirement, Requirements};
use crate::resources::{Resource, Resources};

/// A number of interchangeable pods, as a pool sees them.
#[derive(Clone, Debug)]
pub struct Demand {
    pub key: ClassKey,
    pub requests: Resources,
    pub placement: ArcIntern<Placement>,
    pub count: u32,
    pub(super) marks: Marks,
    /// The DaemonSets whose pods these cannot share a node with.
    pub(super) shuns: Vec<PodId>,
}

/// A class, and its pods that have no place yet.
#[derive(Debug)]
pub struct Lot {
    demand: Demand,
    pub pods: VecDeque<Arc<Pod>>,
}

impl Lot {
    pub fn demand(&self) -> Demand {
        Demand { count: self.count(), ..self.demand.clone() }
    }

    pub(super) fn shape(&self) -> &Demand {
        &self.demand
    }

    pub(super) fn count(&self) -> u32 {
        self.pods.len().try_into().unwrap_or(u32::MAX)
    }

    pub(super) fn take(&mut self, count: u32) -> impl Iterator<Item = Arc<Pod>> + '_ {
        self.pods.drain(..self.pods.len().min(count as usize))
    }
}

#[derive(Debug, Default)]
pub struct Batch {
    /// Largest pods first.
    pub lots: Vec<Lot>,
    /// Pods with a constraint that is not handled, and the reason to give.
    pub(super) refused: Vec<(Arc<Pod>, String)>,
    pub(super) terms: Terms,
}

impl Batch {
    pub fn new(snapshot: &Snapshot, pods: impl IntoIterator<Item = Arc<Pod>>) -> Self {
        let mut batch = Self::default();
        let mut alike: HashMap<(ArcIntern<PodClass>, Symbol, Labels), usize> = HashMap::new();
        let mut groups: Vec<Vec<Arc<Pod>>> = Vec::new();
        for pod in pods {
            if let Some(what) = &pod.class.unsupported {
                let reason = format!("it has {what}, which Fleetwright does not support yet");
                batch.refused.push((pod, reason));
                continue;
            }
            let at =
                *alike.entry((pod.class.clone(), pod.id.namespace.clone(), pod.labels.clone())).or_insert(groups.len());
            groups.resize_with(groups.len().max(at + 1), Vec::new);
            groups[at].push(pod);
        }

        let classes = groups.iter().map(|pods| &*pods[0].class).chain(snapshot.repelling().map(|pod| &*pod.class));
        batch.terms =
            Terms::new(classes.chain(snapshot.daemons().map(|d| &d.class)).flat_map(|class| &class.anti_affinity));
        let daemons: Vec<_> =
            snapshot.daemons().map(|d| (&d.id, batch.terms.marks(&d.class, &d.id.namespace, &d.labels))).collect();
        let closed = closed_domains(snapshot);

        let mut lots = BTreeMap::new();
        for pods in groups {
            let pod = pods[0].clone();
            let marks = batch.terms.marks(&pod.class, &pod.id.namespace, &pod.labels);
            let placement = outside(&closed, &pod);
            let lot = lots.entry((pod.class.clone(), placement.clone(), marks.clone())).or_insert_with(|| {
                let shuns =
                    daemons.iter().filter(|(_, theirs)| theirs.clashes(&marks)).map(|(id, _)| (*id).clone()).collect();
                let demand =
                    Demand { key: pod.class.key(), requests: pod.class.requests, placement, count: 0, marks, shuns };
                Lot { demand, pods: VecDeque::new() }
            });
            lot.pods.extend(pods);
        }
        batch.lots = lots.into_values().collect();
        batch.lots.sort_by_key(|lot| {
            let requests = lot.demand.requests;
            std::cmp::Reverse((Resource::DEVICES.map(|device| requests[device]), requests))
        });
        batch
    }
}

/// For each term of a running pod that is wider than a host, the domains that it closes to the pods it selects.
fn closed_domains(snapshot: &Snapshot) -> BTreeMap<&AntiAffinity, BTreeSet<Symbol>> {
    let mut closed = BTreeMap::<_, BTreeSet<_>>::new();
    for pod in snapshot.repelling() {
        let Some(node) = pod.node.as_ref().and_then(|name| snapshot.nodes().get(name)) else { continue };
        for term in pod.class.anti_affinity.iter().filter(|term| !term.is_by_host()) {
            closed.entry(term).or_default().extend(node.labels.get(&term.topology_key).cloned());
        }
    }
    closed
}

/// The pod's placement, narrowed to the domains that are open to it.
fn outside(closed: &BTreeMap<&AntiAffinity, BTreeSet<Symbol>>, pod: &Pod) -> ArcIntern<Placement> {
    let mut open = Requirements::default();
    for (term, domains) in closed.iter().filter(|(term, _)| term.selects(&pod.id.namespace, &pod.labels)) {
        open.add(crate::names::canonical(&term.topology_key), &Requirement::none_of(domains.iter().cloned()));
    }
    let own = &pod.class.placement;
    if open.is_empty() {
        return own.clone();
    }
    let terms = own.terms.iter().map(|term| term.and(&open)).collect();
    ArcIntern::new(Placement { terms, tolerations: own.tolerations.clone() })
}
