//! Puts each object into the snapshot, and says what that has changed.

use std::rc::Rc;
use std::sync::Arc;

use fleetwright_engine::api::{CapacityBuffer, NodeClaim, NodeClass, NodeOverlay, NodePool};
use fleetwright_engine::error::{FieldError, decode};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, NamespacedName, Node, Pod, PoolEntry};
use fleetwright_engine::names;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::outcomes::Outcomes;
use super::telemetry::{Startups, count_turnover};
use super::{Handles, is_foreign};
use crate::ports::cluster::Kind;
use crate::protocol::Change;
use crate::protocol::bulletin::Bulletin;
use crate::settings::{Origin, Settings};

pub struct Store {
    handles: Rc<Handles>,
    startups: Startups,
    outcomes: Outcomes,
}

fn read<T: DeserializeOwned>(object: Option<&Value>) -> Result<Option<T>, FieldError> {
    object.map(decode).transpose()
}

impl Store {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, startups: Startups::default(), outcomes: Outcomes::default() }
    }

    pub fn remove(&mut self, kind: Kind, id: &NamespacedName) {
        // There is nothing to decode, so it cannot fail.
        _ = self.set(kind, id, None);
    }

    /// Works out each pool's settings anew.
    pub fn apply_settings(&self) {
        for (name, entry) in &self.handles.view.snapshot().pools {
            self.store_pool(name, Some(NodePool::clone(&entry.object)));
        }
    }

    /// Stores an object, or with `None` removes it.
    pub fn set(&mut self, kind: Kind, id: &NamespacedName, object: Option<&Value>) -> Result<(), FieldError> {
        let object = object.filter(|object| !is_foreign(kind, object));
        match kind {
            Kind::Pod => self.store_pod(id, read(object)?.as_ref().map(Pod::of).transpose()?.flatten()),
            Kind::Node => self.store_node(&id.name, read(object)?.as_ref().map(Node::of).transpose()?),
            Kind::NodeClaim => self.store_claim(&id.name, read(object)?),
            Kind::NodePool => self.store_pool(&id.name, read(object)?),
            Kind::NodeClass => self.store_class(&id.name, read(object)?),
            Kind::NodeOverlay => {
                let overlay = read::<NodeOverlay>(object)?.map(Arc::new);
                self.handles.snapshot.update(|view| view.overlays = view.overlays.alter(|_| overlay, id.name.clone()));
                self.handles.changes.announce(Change::NodeOverlay);
            }
            Kind::CapacityBuffer => {
                let buffer = read::<CapacityBuffer>(object)?.map(Arc::new);
                self.handles.snapshot.update(|view| view.buffers = view.buffers.alter(|_| buffer, id.clone()));
                self.handles.changes.announce(Change::CapacityBuffer);
            }
            _ => self.store_context(kind, id, object)?,
        }
        Ok(())
    }

    fn store_context(&self, kind: Kind, id: &NamespacedName, object: Option<&Value>) -> Result<(), FieldError> {
        let Some(context) = kind.as_context() else { return Ok(()) };
        let mut has_changed = Ok(false);
        self.handles.snapshot.update(|view| has_changed = view.set_context(context, id, object));
        if has_changed? {
            self.handles.changes.announce(Change::Context(kind));
        }
        Ok(())
    }

    fn store_pod(&mut self, id: &NamespacedName, pod: Option<Pod>) {
        if self.handles.view.read(|view| view.pod(id).map(Arc::as_ref) == pod.as_ref()) {
            return;
        }
        self.startups.observe(id, pod.as_ref(), &self.handles);
        let is_pending = pod.as_ref().is_some_and(Pod::needs_node);
        let is_ready_replica = pod.as_ref().is_some_and(|pod| pod.is_ready && pod.owner.is_some() && pod.occupies());
        let node = pod.as_ref().and_then(|pod| pod.node.clone());
        // A pod of the first list has not just arrived, or each restart would put every consolidation off.
        let is_first_list = !self.handles.view.is_synced() && self.handles.view.read(|view| view.pod(id).is_none());
        let created = if is_first_list { pod.as_ref().and_then(|pod| pod.created) } else { None };
        // A preempting pod needs a node again once the last of its victims has gone.
        let (old, has_lost_victims) = self.handles.snapshot.update_with(|view| {
            let pending = view.pending().len();
            (view.set_pod(id, pod, created.unwrap_or(self.handles.clock.now())), view.pending().len() > pending)
        });
        if is_ready_replica && old.as_ref().is_none_or(|old| !old.is_ready) {
            self.handles.changes.announce(Change::PodReady);
        }
        self.handles.changes.announce(Change::Pod);
        if is_pending || has_lost_victims || old.as_ref().is_some_and(|old| old.needs_node()) {
            self.handles.changes.announce(Change::PendingPods);
        }
        for node in [node, old.and_then(|old| old.node.clone().or(old.nominated.clone()))].iter().flatten() {
            if let Some(claim) = self.handles.view.read(|view| view.claim_of(view.nodes().get(node)?).cloned()) {
                self.handles.changes.announce(Change::PodsOf(claim.clone()));
                self.outcomes.look_at_bound_pods(&self.handles, &claim);
            }
        }
    }

    fn store_node(&self, name: &Symbol, node: Option<Node>) {
        if self.handles.view.read(|view| view.nodes().get(name).map(Arc::as_ref) == node.as_ref()) {
            return;
        }
        let provider_id = node.as_ref().and_then(|node| node.provider_id.clone());
        let old = self.handles.snapshot.update_with(|view| view.set_node(name, node));
        let provider_id = provider_id.or_else(|| old?.provider_id.clone());
        if let Some(claim) = provider_id.and_then(|id| self.handles.view.read(|view| view.claim_with(&id).cloned())) {
            self.handles.changes.announce(Change::Claim(claim));
        }
    }

    fn store_claim(&mut self, name: &Symbol, object: Option<NodeClaim>) {
        let claim = object.map(Claim::of).map(Arc::new);
        let old = self.handles.snapshot.update_with(|view| view.set_claim(name, claim.clone()));
        // Each replica sees these, and a sum over all must count each once.
        if let Some(old) = &old
            && self.handles.leadership.is_leading()
        {
            count_turnover(old, claim.as_deref(), &self.handles.clock);
        }
        self.outcomes.observe(&self.handles, name, old.as_deref(), claim.as_ref());
        if let Some(claim) = claim.or(old) {
            self.handles.changes.announce(Change::Claim(claim));
        }
    }

    fn store_pool(&self, name: &Symbol, object: Option<NodePool>) {
        let handles = &self.handles;
        let settings = object.as_ref().and_then(|pool| self.settings_for(name, pool));
        handles.settings_by_pool.update(|all| match settings {
            Some(settings) => _ = all.insert(name.clone(), Arc::new(settings)),
            None => _ = all.remove(name),
        });
        let identity =
            |pool: &NodePool| (pool.metadata.generation, pool.annotation(names::POOL_CONFIG).map(str::to_owned));
        let new = object.as_ref().map(identity);
        let old = handles.snapshot.update_with(|view| {
            match object.map(|pool| PoolEntry::of(pool).gated(handles.settings.get().features.static_capacity)) {
                Some(entry) => view.pools.insert(name.clone(), entry),
                None => view.pools.remove(name),
            }
        });
        let is_edited = old.map(|old| identity(&old.object)) != new;
        handles.changes.announce(Change::Pool { name: name.clone(), is_edited });
    }

    /// A bad annotation leaves the last good one in force, also across a restart. The pool's actor reports it.
    fn settings_for(&self, name: &Symbol, pool: &NodePool) -> Option<Settings> {
        let common = self.handles.settings.get();
        Some(common.for_pool(pool.annotation(names::POOL_CONFIG)?).unwrap_or_else(|_| {
            let last = self.handles.settings_by_pool.read(|all| all.get(name).map(|last| last.given()));
            let last = last.or_else(|| Some(Bulletin::of(pool)?.settings)).unwrap_or_default();
            common.with(last.into_iter().filter(|entry| entry.origin == Origin::Annotation))
        }))
    }

    fn store_class(&self, name: &Symbol, object: Option<NodeClass>) {
        self.handles.snapshot.update_with(|view| match object {
            Some(mut class) => {
                class.metadata.managed_fields = None;
                view.classes.insert(name.clone(), Arc::new(class))
            }
            None => view.classes.remove(name),
        });
        self.handles.changes.announce(Change::NodeClass(name.clone()));
    }
}
