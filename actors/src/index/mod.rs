//! Turns watch events into the snapshot, and wakes the actors that each change concerns.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::api::{CapacityBuffer, NodeClaim, NodeClass, NodeOverlay, NodePool, support};
use fleetwright_engine::error::{FieldError, decode};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Node, Pod, PodId, PoolEntry, Snapshot};
use fleetwright_engine::names;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::env::Env;
use crate::events::Subject;
use crate::ports::cluster::{Key, Kind, WatchEvent};
use crate::runtime::{Behavior, Ctx};

const WATCHED: [Kind; 15] = [
    Kind::NodeClass,
    Kind::NodePool,
    Kind::NodeClaim,
    Kind::Node,
    Kind::Pod,
    Kind::DaemonSet,
    Kind::LimitRange,
    Kind::RuntimeClass,
    Kind::Namespace,
    Kind::VolumeClaim,
    Kind::Volume,
    Kind::StorageClass,
    Kind::CsiNode,
    Kind::PodDisruptionBudget,
    Kind::VolumeAttachment,
];

pub struct Index {
    env: Arc<Env>,
    /// For each kind that is being listed, the objects that the list has yet to confirm.
    unconfirmed: BTreeMap<Kind, BTreeSet<PodId>>,
    never_listed: BTreeSet<Kind>,
}

impl Behavior for Index {
    const KIND: &'static str = "index";
    type Message = Infallible;

    /// Runs once: nothing wakes the index.
    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        for kind in self.never_listed.clone() {
            ctx.consume(self.env.kube.cluster.watch(kind), move |index, event, _| index.take(kind, event));
        }
    }
}

fn id_of(key: &Key) -> PodId {
    PodId { namespace: (&key.namespace).into(), name: (&key.name).into() }
}

fn read<T: DeserializeOwned>(object: Option<&Value>) -> Result<Option<T>, FieldError> {
    object.map(decode).transpose()
}

impl Index {
    pub fn new(env: Arc<Env>) -> Self {
        // The CRD of a feature that is off need not be installed.
        let features = &env.settings.features;
        let gated = [
            features.node_overlay.then_some(Kind::NodeOverlay),
            features.capacity_buffer.then_some(Kind::CapacityBuffer),
        ];
        let never_listed = WATCHED.into_iter().chain(gated.into_iter().flatten()).collect();
        Self { env, unconfirmed: BTreeMap::new(), never_listed }
    }

    fn take(&mut self, kind: Kind, event: WatchEvent) {
        match event {
            WatchEvent::Listing => _ = self.unconfirmed.insert(kind, self.env.view.read(|view| known(view, kind))),
            WatchEvent::Applied(object) => {
                let key = Key::of(kind, &object);
                let id = id_of(&key);
                self.unconfirmed.get_mut(&kind).map(|ids| ids.remove(&id));
                // The last version that could be read stays in force, so that one bad edit deletes nothing.
                if let Err(error) = self.store(kind, &id, Some(&object)) {
                    let uid = object["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
                    self.env.warn(
                        Subject { key, uid },
                        "Malformed",
                        format!("Fleetwright cannot use this object: {error}"),
                    );
                }
            }
            WatchEvent::Deleted(object) => _ = self.store(kind, &id_of(&Key::of(kind, &object)), None),
            WatchEvent::Listed => {
                for id in self.unconfirmed.remove(&kind).unwrap_or_default() {
                    _ = self.store(kind, &id, None);
                }
                if self.never_listed.remove(&kind) && self.never_listed.is_empty() {
                    self.start_actors();
                }
            }
        }
    }

    fn start_actors(&self) {
        let (env, snapshot) = (&self.env, self.env.snapshot());
        env.mark_synced();
        tracing::info!(nodes = snapshot.nodes().len(), claims = snapshot.claims().len(), "synced with the cluster");
        snapshot.classes.keys().for_each(|name| self.class_changed(name));
        snapshot.pools.keys().for_each(|name| env.actors.pools.wake_or_start(env, name));
        snapshot.claims().keys().for_each(|name| env.actors.claims.wake_or_start(env, name));
        env.actors.daemons.wake();
        env.actors.overlays.wake();
        env.actors.buffers.wake();
        env.actors.tagger.wake();
        self.wake_deciders();
    }

    fn wake_deciders(&self) {
        self.env.actors.provisioner.wake();
        self.env.actors.disruption.wake();
    }

    /// Stores an object, or with `None` removes it.
    fn store(&self, kind: Kind, id: &PodId, object: Option<&Value>) -> Result<(), FieldError> {
        let object = object.filter(|object| !is_foreign(kind, object));
        match kind {
            Kind::Pod => self.store_pod(id, read(object)?.as_ref().map(Pod::of).transpose()?.flatten()),
            Kind::Node => self.store_node(&id.name, read(object)?.as_ref().map(Node::of).transpose()?),
            Kind::NodeClaim => self.store_claim(&id.name, read(object)?),
            Kind::NodePool => self.store_pool(&id.name, read(object)?),
            Kind::NodeClass => self.store_class(&id.name, read(object)?),
            Kind::NodeOverlay => {
                let overlay = read::<NodeOverlay>(object)?.map(Arc::new);
                self.env.view.change(|view| view.overlays = view.overlays.alter(|_| overlay, id.name.clone()));
                self.env.actors.overlays.wake();
            }
            Kind::CapacityBuffer => {
                let buffer = read::<CapacityBuffer>(object)?.map(Arc::new);
                self.env.view.change(|view| view.buffers = view.buffers.alter(|_| buffer, id.clone()));
                self.env.actors.buffers.wake();
            }
            _ => self.store_context(kind, id, object)?,
        }
        Ok(())
    }

    fn store_context(&self, kind: Kind, id: &PodId, object: Option<&Value>) -> Result<(), FieldError> {
        let (env, Some(context)) = (&self.env, kind.as_context()) else { return Ok(()) };
        if !env.view.change(|view| view.set_context(context, id, object))? {
            return Ok(());
        }
        self.wake_deciders();
        match kind {
            Kind::DaemonSet | Kind::LimitRange | Kind::RuntimeClass => env.actors.daemons.wake(),
            Kind::PodDisruptionBudget | Kind::VolumeAttachment => self.wake_drains(),
            Kind::CsiNode => env.actors.offerings.all().iter().for_each(|offerings| offerings.wake()),
            _ => {}
        }
        Ok(())
    }

    fn wake_drains(&self) {
        self.env.snapshot().deleting_claims().for_each(|claim| self.env.actors.claims.wake(claim));
    }

    fn store_pod(&self, id: &PodId, pod: Option<Pod>) {
        if self.env.view.read(|view| view.pod(id).map(Arc::as_ref) == pod.as_ref()) {
            return;
        }
        let (is_pending, node) =
            (pod.as_ref().is_some_and(Pod::needs_node), pod.as_ref().and_then(|pod| pod.node.clone()));
        let (is_ready, occupies) =
            pod.as_ref().map_or((false, false), |pod| (pod.is_ready && pod.owner.is_some(), pod.occupies()));
        let old = self.env.view.change(|view| view.set_pod(id, pod, self.env.now()));
        if let Some(old) = old.as_ref().filter(|_| !occupies) {
            self.env.evicting.change(|uids| uids.remove(&old.uid));
        }
        // A drain may be holding the last Ready pod of the same workload.
        if is_ready && occupies && old.as_ref().is_none_or(|old| !old.is_ready) {
            self.wake_drains();
        }
        self.env.actors.disruption.wake();
        if is_pending || old.as_ref().is_some_and(|old| old.needs_node()) {
            self.env.actors.provisioner.wake();
        }
        for node in [node, old.and_then(|old| old.node.clone())].iter().flatten() {
            if let Some(claim) = self.env.view.read(|view| view.claim_of(view.nodes().get(node)?).cloned()) {
                self.env.actors.claims.wake(&claim.name);
            }
        }
    }

    fn store_node(&self, name: &Symbol, node: Option<Node>) {
        if self.env.view.read(|view| view.nodes().get(name).map(Arc::as_ref) == node.as_ref()) {
            return;
        }
        let provider_id = node.as_ref().and_then(|node| node.provider_id.clone());
        let old = self.env.view.change(|view| view.set_node(name, node));
        let provider_id = provider_id.or_else(|| old?.provider_id.clone());
        if let Some(claim) = provider_id.and_then(|id| self.env.view.read(|view| view.claim_with(&id).cloned())) {
            self.claim_changed(&claim);
        }
    }

    fn store_claim(&self, name: &Symbol, object: Option<NodeClaim>) {
        let claim = object.map(Claim::of).map(Arc::new);
        let old = self.env.view.change(|view| view.set_claim(name, claim.clone()));
        self.env.planned.remove(name);
        if claim.is_none() {
            self.env.nominated.remove(name);
            self.env.second_choices.remove(name);
            self.env.stays.remove(name);
        }
        if let Some(claim) = claim.or(old) {
            self.claim_changed(&claim);
        }
    }

    fn claim_changed(&self, claim: &Claim) {
        let (env, class) = (&self.env, Symbol::from(claim.class_name()));
        if !env.is_synced() {
            return;
        }
        env.actors.claims.wake_or_start(env, &claim.name);
        claim.pool.iter().for_each(|pool| env.actors.pools.wake(pool));
        env.actors.offerings.wake(&class);
        env.actors.classes.wake(&class);
        if crate::tagger::lacks_tags(claim) {
            env.actors.tagger.wake();
        }
        self.wake_deciders();
    }

    fn store_pool(&self, name: &Symbol, object: Option<NodePool>) {
        let env = &self.env;
        // A bad annotation leaves the last good settings in force. The pool's actor reports it.
        match object
            .as_ref()
            .and_then(|pool| pool.annotation(names::POOL_CONFIG))
            .map(|yaml| env.settings.for_pool(yaml))
        {
            Some(Ok(settings)) => _ = env.pool_settings.insert(name.clone(), Arc::new(settings)),
            Some(Err(_)) => {}
            None => _ = env.pool_settings.remove(name),
        }
        let identity =
            |pool: &NodePool| (pool.metadata.generation, pool.annotation(names::POOL_CONFIG).map(str::to_owned));
        let new = object.as_ref().map(identity);
        let old = env.view.change(|view| {
            match object.map(|pool| PoolEntry::of(pool).gated(env.settings.features.static_capacity)) {
                Some(entry) => view.pools.insert(name.clone(), entry),
                None => view.pools.remove(name),
            }
        });
        if !env.is_synced() {
            return;
        }
        env.actors.pools.wake_or_start(env, name);
        if old.map(|old| identity(&old.object)) != new {
            env.snapshot().claims_of(name).for_each(|claim| env.actors.claims.wake(&claim.name));
            env.actors.offerings.all().iter().for_each(|offerings| offerings.wake());
            env.actors.overlays.wake();
            self.wake_deciders();
        }
    }

    fn store_class(&self, name: &Symbol, object: Option<NodeClass>) {
        self.env.view.change(|view| match object {
            Some(mut class) => {
                class.metadata.managed_fields = None;
                view.classes.insert(name.clone(), Arc::new(class))
            }
            None => view.classes.remove(name),
        });
        if self.env.is_synced() {
            self.class_changed(name);
        }
    }

    fn class_changed(&self, name: &Symbol) {
        let env = &self.env;
        env.actors.classes.wake_or_start(env, name);
        env.actors.offerings.wake_or_start(env, name);
        env.actors.pools.all().iter().for_each(|pool| pool.wake());
    }
}

/// The objects of a kind that the snapshot holds.
fn known(view: &Snapshot, kind: Kind) -> BTreeSet<PodId> {
    let unscoped = |name: &Symbol| PodId { namespace: Symbol::default(), name: name.clone() };
    match kind {
        Kind::Pod => view.pod_ids().cloned().collect(),
        Kind::Node => view.nodes().keys().map(unscoped).collect(),
        Kind::NodeClaim => view.claims().keys().map(unscoped).collect(),
        Kind::NodePool => view.pools.keys().map(unscoped).collect(),
        Kind::NodeClass => view.classes.keys().map(unscoped).collect(),
        Kind::NodeOverlay => view.overlays.keys().map(unscoped).collect(),
        Kind::CapacityBuffer => view.buffers.keys().cloned().collect(),
        _ => kind.as_context().into_iter().flat_map(|kind| view.context_ids(kind)).cloned().collect(),
    }
}

/// Whether another controller serves the object. EKS Auto Mode shares these kinds, and tells its own by their class.
///
/// A pool with any other unknown class is taken as a mistake, and told so.
fn is_foreign(kind: Kind, object: &Value) -> bool {
    match kind {
        Kind::NodeClaim => !object["spec"]["nodeClassRef"]["group"].as_str().is_some_and(support::is_class_group),
        Kind::NodePool => object["spec"]["template"]["spec"]["nodeClassRef"]["group"] == "eks.amazonaws.com",
        _ => false,
    }
}
