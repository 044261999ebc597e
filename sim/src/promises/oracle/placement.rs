//! Whether some pool could launch a node for a pod. Every offering is put to kube-scheduler's filters.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::error::decode;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{NamespacedName, Node, Pod};
use fleetwright_engine::names;
use fleetwright_engine::resources::{Resource, Resources};
use jiff::Timestamp;
use serde_json::json;

use super::filters::{self, Host, Layout, Tenant};
use super::offerings::{self, Offering, PoolOfferings};
use super::sizes;
use crate::cluster::{Store, is_deleting, items};
use crate::faults::{Fault, FaultKind};
use crate::promises::records::{Amounts, amounts};
use crate::promises::{World, selectors};

/// No Node can have this name.
const NEW_NODE: &str = "new node";
/// A boot that ends this close to its deadline may miss it.
const MARGIN: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Answer {
    /// By pool, a node that it could launch for the pod.
    pub nodes: BTreeMap<String, String>,
    /// What the oracle would have to model to be sure that there is no other.
    pub unknown: Option<String>,
    /// It must share a host with a pod that runs, on a node that was not bought for the two.
    pub has_full_partner: bool,
}

/// What the controller must have known of the pending pods when it planned a claim.
#[derive(Clone, Default)]
pub struct Sight {
    /// It had seen the pods that were pending by this time.
    reaches: Timestamp,
    /// Pods that were made together came in one batch.
    has_whole_batch: bool,
    /// The pods with affinity by host name for which, with a pending partner, some pool had a node at that time.
    servable_followers: BTreeSet<NamespacedName>,
}

impl Sight {
    /// For a claim that is being created now.
    pub fn of_new_claim(world: &World<'_>) -> Self {
        /// A claim that was planned before an outage is created within this time of its end.
        const RETRIED_WITHIN: Duration = Duration::from_secs(60);
        if world.conditions.cut_off_at.is_some_and(|time| world.since(time) <= RETRIED_WITHIN) {
            return Self::default();
        }
        let has_whole_batch = world.lag() < world.conditions.settings.provisioner.batch_idle;
        let reaches = world.ago(world.deciding_time());
        Self { reaches, has_whole_batch, servable_followers: servable_followers(world) }
    }
}

fn servable_followers(world: &World<'_>) -> BTreeSet<NamespacedName> {
    let (model, no_sights) = (&world.store.model, BTreeMap::new());
    let pending = Vec::from_iter(world.records.pending.iter().filter_map(|id| model.pod(id)));
    // The controller learns that a fault has ended only at its next trial.
    let settings = &world.conditions.settings;
    let tried_within = settings.pool.longest_backoff.max(settings.offerings.unavailable_for);
    let supplies = LazyCell::new(|| Supplies {
        faults: world.aws.faults_since(world.ago(tried_within)),
        ..Supplies::new(world, &no_sights)
    });
    let is_servable = |pod: &Pod| {
        let partner = pending.iter().find(|other| other.id != pod.id && follows(pod, other, world.store));
        partner.is_some_and(|partner| !supplies.serve_together(pod, slice::from_ref(partner)).nodes.is_empty())
    };
    let followers = pending.iter().filter(|pod| filters::has_host_affinity(&Tenant::of(pod, world.store).object));
    followers.filter(|pod| is_servable(pod)).map(|pod| pod.id.clone()).collect()
}

struct Supply {
    pool: String,
    offerings: Result<PoolOfferings, String>,
    limits: Amounts,
    usage: Amounts,
}

/// What all pools could launch at one moment.
pub struct Supplies<'a> {
    world: &'a World<'a>,
    /// By claim.
    sights: &'a BTreeMap<String, Sight>,
    pools: Vec<Supply>,
    cluster_limits: Amounts,
    cluster_usage: Amounts,
    faults: Vec<Fault>,
    daemons: Vec<Tenant>,
}

impl<'a> Supplies<'a> {
    pub fn new(world: &'a World<'a>, sights: &'a BTreeMap<String, Sight>) -> Self {
        let records = world.records;
        let memory_share = records.nodes.keys().filter_map(|node| records.memory_share(node)).min_by(f64::total_cmp);
        let mut usage = usage_by_pool(world);
        let mut cluster_usage = Amounts::new();
        usage.values().for_each(|own| sizes::add(&mut cluster_usage, own));
        let mut pools = Vec::new();
        for (name, pool) in &records.pools {
            let limits = amounts(&pool.object["spec"]["limits"]);
            let offerings = match limits.keys().find(|name| ["pods", "ephemeral-storage"].contains(&name.as_str())) {
                Some(name) => Err(format!("a limit on {name}")),
                None => offerings::of(&pool.object, world, memory_share),
            };
            pools.push(Supply { pool: name.clone(), offerings, limits, usage: usage.remove(name).unwrap_or_default() });
        }
        let cluster_limits = sizes::cluster_limits(&world.conditions.settings);
        let (faults, daemons) = (world.aws.active_faults(), daemons(world.store));
        Self { world, sights, pools, cluster_limits, cluster_usage, faults, daemons }
    }

    /// A pod that must share a host with another can be served only together with that one. So it also counts as
    /// servable if its partner's node was bought while it waited, and a node could hold them both, then and now.
    pub fn serve(&self, pod: &Pod) -> Answer {
        let (store, model) = (self.world.store, &self.world.store.model);
        let mut answer = self.serve_together(pod, &[]);
        for (partner, node) in self.partners_bought_meanwhile(pod) {
            if !answer.nodes.is_empty() {
                break;
            }
            answer = self.serve_together(pod, &company_of(pod, partner, node, store));
            answer.nodes.values_mut().for_each(|node| *node += &format!(" that also holds its partner {}", partner.id));
        }
        let mut bound = model.nodes().keys().flat_map(|node| model.pods_on(node));
        answer.has_full_partner = bound.any(|other| follows(pod, other, store));
        answer
    }

    /// The pods that this one must share a host with, whose nodes were bought while it waited. Empty if kube-scheduler has
    /// put one of them where it was not planned, as that may have taken the room that was meant for this pod.
    fn partners_bought_meanwhile(&self, pod: &Pod) -> Vec<(&'a Arc<Pod>, &'a Symbol)> {
        let (records, store, model) = (self.world.records, self.world.store, &self.world.store.model);
        let mut partners = Vec::new();
        let Some(waiting_since) = records.pods.get(&pod.id).and_then(|own| own.pending_since) else { return partners };
        for node in model.nodes().keys() {
            let bound_pods = model.bound_pods(node).filter(|own| own.last_arrival >= Some(waiting_since));
            let Some(bound_pods) = bound_pods else { continue };
            let Some(partner) = model.pods_on(node).find(|other| follows(pod, other, store)) else { continue };
            let Some(claim) = records.claim_of_node(node) else { return Vec::new() };
            let class = partner.class.key();
            let present = model.pods_on(node).filter(|other| other.class.key() == class).count();
            // Room that was bought for the pod was open to all others before such a partner existed.
            let came_late = claim.initialized_at.is_some_and(|time| Some(time) < partner.created)
                && claim.bought_for.contains_key(&pod.class.key());
            let is_as_planned = !came_late && present <= claim.bought_for.get(&class).copied().unwrap_or(0) as usize;
            let Some(sight) = self.sights.get(&claim.name) else { return Vec::new() };
            let is_of_one_batch = sight.has_whole_batch && pod.created <= partner.created;
            let was_seen = waiting_since <= if is_of_one_batch { claim.created_at } else { sight.reaches };
            if !is_as_planned || !was_seen || claim.replaces.is_some() {
                return Vec::new();
            }
            // A node that has been closed, or whose pods have changed, no longer shows what it was bought for.
            let is_open = model.nodes().get(node).is_some_and(|own| own.is_ready())
                && records.nodes.get(node.as_str()).is_some_and(|own| own.object["spec"]["unschedulable"] != true);
            let was_servable = sight.servable_followers.contains(&pod.id);
            if was_servable && is_open && !claim.is_retiring() && bound_pods.last_departure.is_none() {
                partners.push((partner, node));
            }
        }
        partners
    }

    /// `company` must run on the same new node.
    fn serve_together(&self, pod: &Pod, company: &[Arc<Pod>]) -> Answer {
        let mut answer = Answer::default();
        let mut keys = pod.class.placement.terms.iter().flat_map(|term| term.iter()).map(|(key, _)| key);
        if let Some(key) = keys.find(|key| offerings::is_unknown_label(key)) {
            answer.unknown = Some(format!("the label {key}"));
            return answer;
        }
        let store = self.world.store;
        let pods = Vec::from_iter(company.iter().map(Arc::as_ref).chain([pod]).map(|own| Tenant::of(own, store)));
        let spec = &pods[company.len()].object["spec"];
        // The simulated scheduler binds no such pod.
        if ["schedulingGates", "resourceClaims"].iter().any(|field| !items(&spec[field]).is_empty()) {
            return answer;
        }
        if !pod.class.extended.is_empty() {
            // Only an overlay can give a node such a resource.
            answer.unknown = self.world.conditions.settings.features.node_overlay.then(|| "overlays".to_owned());
            return answer;
        }
        let mut layout = Layout::of(store);
        pods.iter().for_each(|own| layout.remove(own));
        let requests: Resources = pods.iter().map(|own| own.requests).sum();
        for supply in &self.pools {
            let offerings = match &supply.offerings {
                Ok(offerings) => offerings,
                Err(unknown) => {
                    answer.unknown = Some(unknown.clone());
                    continue;
                }
            };
            let mut suitable = Vec::new();
            for offering in offerings.all.iter().filter(|offering| requests.fits_in(&offering.allocatable)) {
                let Some(node) = self.launch(supply, offerings, offering) else { continue };
                if self.binds(&layout, node, &pods) {
                    suitable.push(offering);
                    if has_variety(&suitable, &offerings.min_values) {
                        let place = &offering.place;
                        let words = format!("{} ({}) in {}", place.instance_type, place.capacity_type, place.zone);
                        answer.nodes.insert(supply.pool.clone(), words);
                        break;
                    }
                }
            }
        }
        answer
    }

    /// The node as it would be once it is Ready. `None` if a limit or a fault stands against it.
    fn launch(&self, supply: &Supply, pool: &PoolOfferings, offering: &Offering) -> Option<Node> {
        for (usage, limits) in [(&supply.usage, &supply.limits), (&self.cluster_usage, &self.cluster_limits)] {
            if !limits.is_empty() {
                let mut total = usage.clone();
                sizes::add(&mut total, &offering.size);
                if sizes::excess(&total, limits).is_some() {
                    return None;
                }
            }
        }
        let mut allocatable = offering.allocatable;
        for fault in self.faults.iter().filter(|fault| fault.scope.covers(&offering.place)) {
            let deadlines = &self.world.settings_of(&supply.pool).claim;
            let boot_time = self.world.conditions.boot_time.saturating_add(fault.delay.unwrap_or_default().0);
            let is_in_time = boot_time.saturating_add(MARGIN) < deadlines.registration_timeout;
            match fault.kind {
                FaultKind::SmallerNode | FaultKind::UnknownDaemon => {}
                FaultKind::SlowBoot if is_in_time => {}
                _ => return None,
            }
            let memory = offering.size.get("memory").copied().unwrap_or(0) as f64;
            allocatable[Resource::Memory] -= (memory * fault.percent.unwrap_or(0.0) / 100.0) as i64;
        }
        Some(Node {
            name: NEW_NODE.into(),
            labels: offering.labels.with([(names::HOSTNAME, NEW_NODE)]),
            taints: pool.taints.clone(),
            allocatable,
            ..Node::of(&Default::default()).ok()?
        })
    }

    /// Whether the pods pass the filters one after the other, with the node's daemons in place.
    fn binds(&self, layout: &Layout<'_>, node: Node, pods: &[Tenant]) -> bool {
        let daemons = self.daemons.iter().filter(|daemon| selectors::suits(&daemon.object["spec"], &node));
        let mut host = Host { pods: daemons.cloned().collect(), node: Arc::new(node) };
        for pod in pods {
            if !layout.admits(&host, pod) {
                return false;
            }
            host.pods.push(pod.clone());
        }
        true
    }
}

/// Whether kube-scheduler would find no other node for the pod's successor.
pub fn has_nowhere_to_go(id: &NamespacedName, world: &World<'_>) -> bool {
    let Some(pod) = world.store.model.pod(id) else { return false };
    let (tenant, mut layout) = (Tenant::of(pod, world.store), Layout::of(world.store));
    layout.remove(&tenant);
    !layout.hosts.iter().any(|host| Some(&host.node.name) != pod.node.as_ref() && layout.admits(host, &tenant))
}

/// A claim without an instance is not counted. Otherwise one that never launches could fill a limit, and hide a stuck pod.
fn usage_by_pool(world: &World<'_>) -> BTreeMap<String, Amounts> {
    let records = world.records;
    let mut usage = BTreeMap::<String, Amounts>::new();
    for claim in records.claims.values().filter(|claim| !claim.is_deleting()) {
        if let Some(machine) = records.machine_of(claim) {
            sizes::add(usage.entry(claim.pool.clone()).or_default(), &sizes::nominal(&machine.kind));
        }
    }
    for (name, node) in &records.nodes {
        if let Some(pool) = node.object["metadata"]["labels"][names::NODE_POOL].as_str()
            && records.claim_of_node(name).is_none()
            && !is_deleting(&node.object)
        {
            let mut size = node.capacity();
            size.insert("nodes".to_owned(), 1);
            sizes::add(usage.entry(pool.to_owned()).or_default(), &size);
        }
    }
    usage
}

/// A pod of each DaemonSet, as the API server would admit it.
fn daemons(store: &Store) -> Vec<Tenant> {
    let pods = store.list(Kind::DaemonSet).filter_map(|(key, set)| {
        let template = &set["spec"]["template"];
        let metadata = json!({"name": NEW_NODE, "namespace": key.namespace, "labels": template["metadata"]["labels"]});
        let (_, pod) = store.admitted(Kind::Pod, json!({"metadata": metadata, "spec": template["spec"]})).ok()?;
        let requests = Pod::of(&decode(&pod).ok()?).ok()??.class.requests;
        Some(Tenant { object: Arc::new(pod), requests })
    });
    pods.collect()
}

/// Whether the offerings that share the last one's capacity type have enough values of each label.
fn has_variety(offerings: &[&Offering], min_values: &[(String, usize)]) -> bool {
    let terms = offerings.last().map(|last| last.place.capacity_type);
    let alike = || offerings.iter().filter(|offering| Some(offering.place.capacity_type) == terms);
    let values_of = |key: &str| BTreeSet::from_iter(alike().filter_map(|own| own.labels.get(key))).len();
    min_values.iter().all(|(key, least)| values_of(key) >= *least)
}

fn follows(pod: &Pod, other: &Pod, store: &Store) -> bool {
    filters::follows(&Tenant::of(pod, store).object, &Tenant::of(other, store).object, store)
}

/// The partner and the pods that affinity ties to it on its node, each after one that it follows.
fn company_of(pod: &Pod, partner: &Arc<Pod>, node: &Symbol, store: &Store) -> Vec<Arc<Pod>> {
    let mut company = vec![partner.clone()];
    let mut rest = Vec::from_iter(store.model.pods_on(node).filter(|own| own.id != pod.id && own.id != partner.id));
    while let Some(at) = rest.iter().position(|other| follows(&company[0], other, store)) {
        company.insert(0, rest.remove(at).clone());
    }
    while let Some(at) = rest.iter().position(|other| company.iter().any(|own| follows(other, own, store))) {
        company.push(rest.remove(at).clone());
    }
    company
}
