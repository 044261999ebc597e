//! The cluster at one moment. Its maps share structure, so a clone costs a few pointers.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodTemplateSpec;

use super::{Admission, Claim, Daemon, Node, Pod, PodId, PoolEntry, Usage};
use crate::api::NodeClass;
use crate::error::FieldError;
use crate::labels::Symbol;
use crate::names;
use crate::offerings::Offerings;
use crate::resources::Resources;

/// The pods that are bound to one node.
#[derive(Clone, Debug, Default)]
pub struct Tenants {
    pub pods: OrdMap<PodId, Arc<Pod>>,
    /// When a pod other than a daemon last left, if that was seen.
    pub last_departure: Option<Timestamp>,
}

/// The names of the objects that share a key.
#[derive(Clone, Debug, Default)]
struct Grouping(OrdMap<Symbol, OrdSet<Symbol>>);

impl Grouping {
    fn relink(&mut self, name: &Symbol, from: Option<Symbol>, to: Option<Symbol>) {
        if from == to {
            return;
        }
        if let Some(from) = from
            && let Some(members) = self.0.get_mut(&from)
        {
            members.remove(name);
            if members.is_empty() {
                self.0.remove(&from);
            }
        }
        if let Some(to) = to {
            self.0.entry(to).or_default().insert(name.clone());
        }
    }

    fn members<'a>(&'a self, key: &Symbol) -> impl Iterator<Item = &'a Symbol> + use<'a> {
        self.0.get(key).into_iter().flatten()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub pools: OrdMap<Symbol, PoolEntry>,
    pub classes: OrdMap<Symbol, Arc<NodeClass>>,
    pods: OrdMap<PodId, Arc<Pod>>,
    pending: OrdMap<PodId, Arc<Pod>>,
    /// The bound pods that have required anti-affinity.
    repelling: OrdMap<PodId, Arc<Pod>>,
    tenants: OrdMap<Symbol, Tenants>,
    nodes: OrdMap<Symbol, Arc<Node>>,
    nodes_by_provider_id: Grouping,
    claims: OrdMap<Symbol, Arc<Claim>>,
    claims_by_provider_id: Grouping,
    claims_by_pool: Grouping,
    admission: Admission,
    daemon_templates: OrdMap<PodId, Arc<PodTemplateSpec>>,
    daemons: OrdMap<PodId, Arc<Daemon>>,
}

impl Snapshot {
    /// Stores or removes a pod, and returns what it replaced.
    pub fn set_pod(&mut self, id: &PodId, pod: Option<Pod>, now: Timestamp) -> Option<Arc<Pod>> {
        let old = self.pods.remove(id);
        self.pending.remove(id);
        self.repelling.remove(id);
        if let Some(old) = &old
            && let Some(node) = &old.node
            && let Some(tenants) = self.tenants.get_mut(node)
        {
            tenants.pods.remove(id);
            if old.occupies() && !pod.as_ref().is_some_and(|pod| pod.occupies() && pod.node == old.node) {
                tenants.last_departure = Some(now);
            }
            self.forget_tenants_if_gone(node);
        }
        if let Some(pod) = pod.map(Arc::new) {
            if let Some(node) = &pod.node {
                self.tenants.entry(node.clone()).or_default().pods.insert(id.clone(), pod.clone());
                if !pod.class.anti_affinity.is_empty() {
                    self.repelling.insert(id.clone(), pod.clone());
                }
            } else if pod.needs_node() {
                self.pending.insert(id.clone(), pod.clone());
            }
            self.pods.insert(id.clone(), pod);
        }
        old
    }

    fn forget_tenants_if_gone(&mut self, node: &Symbol) {
        if !self.nodes.contains_key(node) && self.tenants.get(node).is_some_and(|tenants| tenants.pods.is_empty()) {
            self.tenants.remove(node);
        }
    }

    pub fn set_node(&mut self, name: &Symbol, node: Option<Node>) -> Option<Arc<Node>> {
        let provider_id = node.as_ref().and_then(|node| node.provider_id.clone());
        let old = match node {
            Some(node) => self.nodes.insert(name.clone(), Arc::new(node)),
            None => self.nodes.remove(name),
        };
        self.nodes_by_provider_id.relink(name, old.as_ref().and_then(|old| old.provider_id.clone()), provider_id);
        self.forget_tenants_if_gone(name);
        old
    }

    pub fn set_claim(&mut self, name: &Symbol, claim: Option<Arc<Claim>>) -> Option<Arc<Claim>> {
        let old = match &claim {
            Some(claim) => self.claims.insert(name.clone(), claim.clone()),
            None => self.claims.remove(name),
        };
        let provider_id = |claim: &Option<Arc<Claim>>| claim.as_ref()?.provider_id().map(Symbol::from);
        let pool = |claim: &Option<Arc<Claim>>| claim.as_ref()?.pool.clone();
        self.claims_by_provider_id.relink(name, provider_id(&old), provider_id(&claim));
        self.claims_by_pool.relink(name, pool(&old), pool(&claim));
        old
    }

    /// Returns whether anything changed. A template that cannot be read counts as no daemon.
    pub fn set_daemon_set(&mut self, id: &PodId, template: Option<PodTemplateSpec>) -> Result<bool, FieldError> {
        if self.daemon_templates.get(id).map(Arc::as_ref) == template.as_ref() {
            return Ok(false);
        }
        self.daemons.remove(id);
        self.daemon_templates.remove(id);
        if let Some(template) = template.map(Arc::new) {
            self.daemon_templates.insert(id.clone(), template.clone());
            self.daemons.insert(id.clone(), Arc::new(Daemon::of(id.clone(), &template, &self.admission)?));
        }
        Ok(true)
    }

    /// Changes what admission does, and with it what the daemons will ask for.
    pub fn change_admission<T>(&mut self, change: impl FnOnce(&mut Admission) -> T) -> T {
        let result = change(&mut self.admission);
        let admitted = |(id, template): (&PodId, &Arc<PodTemplateSpec>)| {
            Some((id.clone(), Arc::new(Daemon::of(id.clone(), template, &self.admission).ok()?)))
        };
        self.daemons = self.daemon_templates.iter().filter_map(admitted).collect();
        result
    }

    pub fn admission(&self) -> &Admission {
        &self.admission
    }

    pub fn daemons(&self) -> impl Iterator<Item = &Arc<Daemon>> {
        self.daemons.values()
    }

    pub fn daemon_set_ids(&self) -> impl Iterator<Item = &PodId> {
        self.daemon_templates.keys()
    }

    pub fn pod_ids(&self) -> impl Iterator<Item = &PodId> {
        self.pods.keys()
    }

    pub fn pod(&self, id: &PodId) -> Option<&Arc<Pod>> {
        self.pods.get(id)
    }

    pub fn pending(&self) -> &OrdMap<PodId, Arc<Pod>> {
        &self.pending
    }

    /// The pods that need a node: those pending, and those that will be made again when an interrupted node ends.
    pub fn homeless(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let doomed =
            self.claims.values().filter(|claim| claim.is_interrupted()).filter_map(|claim| self.node_of(claim));
        let displaced =
            doomed.flat_map(|node| self.pods_on(&node.name)).filter(|pod| pod.occupies() && pod.has_controller);
        self.pending.values().chain(displaced)
    }

    pub fn repelling(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.repelling.values()
    }

    pub fn tenants(&self, node: &Symbol) -> Option<&Tenants> {
        self.tenants.get(node)
    }

    pub fn pods_on<'a>(&'a self, node: &Symbol) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.tenants.get(node).into_iter().flat_map(|tenants| tenants.pods.values())
    }

    pub fn nodes(&self) -> &OrdMap<Symbol, Arc<Node>> {
        &self.nodes
    }

    pub fn claims(&self) -> &OrdMap<Symbol, Arc<Claim>> {
        &self.claims
    }

    pub fn claims_of<'a>(&'a self, pool: &Symbol) -> impl Iterator<Item = &'a Arc<Claim>> + use<'a> {
        self.claims_by_pool.members(pool).filter_map(|name| self.claims.get(name))
    }

    pub fn claim_with(&self, provider_id: &Symbol) -> Option<&Arc<Claim>> {
        self.claims_by_provider_id.members(provider_id).find_map(|name| self.claims.get(name))
    }

    /// The claim's node. Once one has registered, no other Node that states the same instance takes its place.
    pub fn node_of(&self, claim: &Claim) -> Option<&Arc<Node>> {
        let registered = claim.object.status.node_name.as_deref();
        let mut candidates = self.nodes_by_provider_id.members(&claim.provider_id()?.into());
        self.nodes.get(candidates.find(|name| registered.is_none_or(|registered| registered == name.as_str()))?)
    }

    pub fn claim_of(&self, node: &Node) -> Option<&Arc<Claim>> {
        let claim = self.claim_with(node.provider_id.as_ref()?)?;
        self.node_of(claim).is_some_and(|own| own.name == node.name).then_some(claim)
    }

    /// What counts against a pool's limits. A claim without an instance counts as the largest it may become.
    pub fn usage(&self, pool: &Symbol, offerings: Option<&Offerings>) -> Usage {
        let mut usage = Usage::default();
        for claim in self.claims_of(pool) {
            if claim.provider_id().is_none() {
                // Even while it is being deleted: its launch may yet turn out to have worked.
                let types = offerings.map(|offerings| claim.possible_types(offerings)).unwrap_or_default();
                usage.add_node(types.iter().fold(Resources::default(), |most, kind| most.each_max(&kind.capacity)));
            } else if !claim.is_deleting() {
                usage.add_node(
                    self.node_of(claim).map_or(claim.capacity, |node| node.capacity.each_max(&claim.capacity)),
                );
            }
        }
        let unclaimed = |node: &&Arc<Node>| {
            !node.deleting && node.labels.get(names::NODE_POOL) == Some(pool) && self.claim_of(node).is_none()
        };
        self.nodes.values().filter(unclaimed).for_each(|node| usage.add_node(node.capacity));
        usage
    }
}
