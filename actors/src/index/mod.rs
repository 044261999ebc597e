//! Turns watch events into the snapshot, and wakes the actors that each change concerns.

mod loader;
mod outcomes;
mod startups;
mod turnover;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::api::{CapacityBuffer, NodeClaim, NodeClass, NodeOverlay, NodePool, support};
use fleetwright_engine::error::{FieldError, decode};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, NamespacedName, Node, Pod, PoolEntry, Snapshot};
use fleetwright_engine::names;
use futures::stream::{AbortHandle, abortable};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::loader::Loader;
use self::outcomes::Outcomes;
use self::startups::Startups;
use crate::Bulletin;
use crate::env::Env;
use crate::events::Subject;
use crate::kube::ordinal;
use crate::ports::cluster::{Key, Kind, WatchEvent};
use crate::runtime::{Behavior, Ctx};
use crate::settings::{LogLevel, Origin, Settings};

/// Whatever the feature gates.
pub const WATCHED: [Kind; 15] = [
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
    unconfirmed: BTreeMap<Kind, BTreeSet<NamespacedName>>,
    never_listed: BTreeSet<Kind>,
    watches: BTreeMap<Kind, AbortHandle>,
    /// The last of the requests to start the watches afresh that was met.
    relists: u64,
    /// The latest version of a claim so far. A list is in no order, so it counts only once that has ended.
    claim_version: Option<u128>,
    startups: Startups,
    outcomes: Outcomes,
}

impl Behavior for Index {
    const KIND: &'static str = "index";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().index.log_level
    }

    /// Runs at the start, and when the settings have changed.
    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, features) = (self.env.clone(), &self.env.settings().features);
        // The CRD of a feature that is off need not be installed.
        let gated = [
            features.node_overlay.then_some(Kind::NodeOverlay),
            features.capacity_buffer.then_some(Kind::CapacityBuffer),
        ];
        let wanted = BTreeSet::from_iter(WATCHED.into_iter().chain(gated.into_iter().flatten()));
        for (kind, watch) in Vec::from_iter(self.watches.extract_if(.., |kind, _| !wanted.contains(kind))) {
            watch.abort();
            [WatchEvent::Listing, WatchEvent::Listed].into_iter().for_each(|empty_list| self.take(kind, empty_list));
        }
        if std::mem::replace(&mut self.relists, env.relists.get()) != self.relists {
            std::mem::take(&mut self.watches).values().for_each(AbortHandle::abort);
        }
        for kind in wanted {
            if let std::collections::btree_map::Entry::Vacant(place) = self.watches.entry(kind) {
                let (events, watch) = abortable(watch::checked(env.clone(), kind));
                place.insert(watch);
                self.never_listed.insert(kind);
                ctx.consume(events, move |index, event, _| index.take(kind, event));
            }
        }
        self.note_listing();
        env.snapshot()
            .pools
            .iter()
            .for_each(|(name, entry)| self.store_pool(name, Some(NodePool::clone(&entry.object))));
        if env.is_synced() {
            // So that a search which found nothing is made again.
            env.offerings_published.change(|count| *count += 1);
            env.wake_all();
        }
    }
}

fn id_of(key: &Key) -> NamespacedName {
    NamespacedName { namespace: (&key.namespace).into(), name: (&key.name).into() }
}

fn read<T: DeserializeOwned>(object: Option<&Value>) -> Result<Option<T>, FieldError> {
    object.map(decode).transpose()
}

impl Index {
    pub fn new(env: Arc<Env>) -> Self {
        let (unconfirmed, never_listed, watches, relists, claim_version, startups, outcomes) = Default::default();
        Self { env, unconfirmed, never_listed, watches, relists, claim_version, startups, outcomes }
    }

    fn take(&mut self, kind: Kind, event: WatchEvent) {
        if let (Kind::NodeClaim, WatchEvent::Applied(claim) | WatchEvent::Deleted(claim)) = (kind, &event) {
            self.claim_version = self.claim_version.max(ordinal(claim["metadata"]["resourceVersion"].as_str()));
        }
        match event {
            WatchEvent::Listing => _ = self.unconfirmed.insert(kind, self.env.view.read(|view| known(view, kind))),
            WatchEvent::Applied(object) => {
                let key = Key::of(kind, &object);
                let id = id_of(&key);
                self.unconfirmed.get_mut(&kind).map(|ids| ids.remove(&id));
                // The last version that could be read stays in force, so that one bad edit deletes nothing.
                if let Err(error) = self.store(kind, &id, Some(&object))
                    && !self.env.is_led()
                {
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
                if self.never_listed.remove(&kind)
                    && self.never_listed.is_empty()
                    && self.relists == self.env.relists.get()
                {
                    self.env.unsynced_since.replace(None);
                    let (nodes, claims) = self.env.view.read(|view| (view.nodes().len(), view.claims().len()));
                    tracing::info!(nodes, claims, "synced with the cluster");
                    self.env.wake_all();
                }
            }
        }
        self.note_listing();
        if kind == Kind::NodeClaim && !self.unconfirmed.contains_key(&kind) {
            self.env.latest_claim_version.replace(self.claim_version);
        }
    }

    fn note_listing(&self) {
        self.env.is_listing.replace(!self.unconfirmed.is_empty() || !self.never_listed.is_empty());
    }

    /// Stores an object, or with `None` removes it.
    fn store(&mut self, kind: Kind, id: &NamespacedName, object: Option<&Value>) -> Result<(), FieldError> {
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

    fn store_context(&self, kind: Kind, id: &NamespacedName, object: Option<&Value>) -> Result<(), FieldError> {
        let (env, Some(context)) = (&self.env, kind.as_context()) else { return Ok(()) };
        if !env.view.change(|view| view.set_context(context, id, object))? {
            return Ok(());
        }
        self.env.wake_deciders();
        match kind {
            Kind::DaemonSet | Kind::LimitRange | Kind::RuntimeClass => env.actors.daemons.wake(),
            Kind::PodDisruptionBudget | Kind::VolumeAttachment | Kind::VolumeClaim => self.wake_drains(),
            Kind::CsiNode => env.actors.offerings.all().iter().for_each(|offerings| offerings.wake()),
            _ => {}
        }
        Ok(())
    }

    fn wake_drains(&self) {
        self.env.snapshot().deleting_claims().for_each(|claim| self.env.actors.claims.wake(claim));
    }

    fn store_pod(&mut self, id: &NamespacedName, pod: Option<Pod>) {
        if self.env.view.read(|view| view.pod(id).map(Arc::as_ref) == pod.as_ref()) {
            return;
        }
        self.startups.observe(id, pod.as_ref(), &self.env);
        let (is_pending, node) =
            (pod.as_ref().is_some_and(Pod::needs_node), pod.as_ref().and_then(|pod| pod.node.clone()));
        let (is_ready, occupies) =
            pod.as_ref().map_or((false, false), |pod| (pod.is_ready && pod.owner.is_some(), pod.occupies()));
        // A pod of the first list has not just arrived, or each restart would put every consolidation off.
        let is_first_list = !self.env.is_synced() && self.env.view.read(|view| view.pod(id).is_none());
        let created = pod.as_ref().and_then(|pod| pod.created).filter(|_| is_first_list);
        let (old, has_lost_victims) = self.env.view.change(|view| {
            let pending = view.pending().len();
            (view.set_pod(id, pod, created.unwrap_or(self.env.now())), view.pending().len() > pending)
        });
        if let Some(old) = old.as_ref().filter(|_| !occupies) {
            self.env.evicting.change(|uids| uids.remove(&old.uid));
        }
        // A drain may be holding the last Ready pod of the same workload.
        if is_ready && occupies && old.as_ref().is_none_or(|old| !old.is_ready) {
            self.wake_drains();
        }
        self.env.actors.disruption.wake();
        if is_pending || has_lost_victims || old.as_ref().is_some_and(|old| old.needs_node()) {
            self.env.actors.provisioner.wake();
        }
        for node in [node, old.and_then(|old| old.node.clone().or(old.nominated.clone()))].iter().flatten() {
            if let Some(claim) = self.env.view.read(|view| view.claim_of(view.nodes().get(node)?).cloned()) {
                self.env.actors.claims.wake(&claim.name);
                self.outcomes.look_at_bound_pods(&self.env, &claim);
                if claim.is_deleting() {
                    self.env.actors.provisioner.wake();
                }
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

    fn store_claim(&mut self, name: &Symbol, object: Option<NodeClaim>) {
        let claim = object.map(Claim::of).map(Arc::new);
        let old = self.env.view.change(|view| view.set_claim(name, claim.clone()));
        // Each replica sees these, and a sum over all must count each once.
        old.as_ref()
            .filter(|_| self.env.is_leading())
            .inspect(|old| turnover::observe(old, claim.as_deref(), &self.env.clock));
        self.outcomes.observe(&self.env, name, old.as_deref(), claim.as_ref());
        self.env.planned.remove(name);
        if claim.is_none() {
            self.env.nominated.remove(name);
            self.env.second_choices.remove(name);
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
        env.actors.shadow.wake();
        if env.view.read(|view| view.node_of(claim).is_some_and(|node| node.is_held)) {
            env.actors.usher.wake();
        }
        if crate::tagger::lacks_tags(claim) {
            env.actors.tagger.wake();
        }
        self.env.wake_deciders();
    }

    fn store_pool(&self, name: &Symbol, object: Option<NodePool>) {
        let env = &self.env;
        match object.as_ref().and_then(|pool| self.settings_for(name, pool)) {
            Some(settings) => _ = env.pool_settings.insert(name.clone(), Arc::new(settings)),
            None => _ = env.pool_settings.remove(name),
        }
        let identity =
            |pool: &NodePool| (pool.metadata.generation, pool.annotation(names::POOL_CONFIG).map(str::to_owned));
        let new = object.as_ref().map(identity);
        let old = env.view.change(|view| {
            match object.map(|pool| PoolEntry::of(pool).gated(env.settings().features.static_capacity)) {
                Some(entry) => view.pools.insert(name.clone(), entry),
                None => view.pools.remove(name),
            }
        });
        if !env.is_synced() {
            return;
        }
        env.actors.pools.wake_or_start(env, name);
        env.actors.pools.get(name).inspect(|pool| pool.set_capacity(env.settings_of(Some(name)).pool.mailbox));
        if old.map(|old| identity(&old.object)) != new {
            env.snapshot().claims_of(name).for_each(|claim| env.actors.claims.wake(&claim.name));
            env.actors.offerings.all().iter().for_each(|offerings| offerings.wake());
            env.actors.overlays.wake();
            self.env.wake_deciders();
        }
    }

    /// A bad annotation leaves the last good one in force, also across a restart. The pool's actor reports it.
    fn settings_for(&self, name: &Symbol, pool: &NodePool) -> Option<Settings> {
        let common = self.env.settings();
        Some(common.for_pool(pool.annotation(names::POOL_CONFIG)?).unwrap_or_else(|_| {
            let last = self.env.pool_settings.get(name).map(|last| last.given());
            let last = last.or_else(|| Some(Bulletin::of(pool)?.settings)).unwrap_or_default();
            common.with(last.into_iter().filter(|entry| entry.origin == Origin::Annotation))
        }))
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
            self.env.class_changed(name);
        }
    }
}

impl Env {
    /// Also starts the actors that objects lack.
    pub(crate) fn wake_all(self: &Arc<Self>) {
        if !self.is_synced() {
            return;
        }
        let (actors, snapshot) = (&self.actors, self.snapshot());
        snapshot.classes.keys().for_each(|name| self.class_changed(name));
        snapshot.pools.keys().for_each(|name| actors.pools.wake_or_start(self, name));
        snapshot.claims().keys().for_each(|name| actors.claims.wake_or_start(self, name));
        actors.daemons.wake();
        actors.overlays.wake();
        actors.buffers.wake();
        actors.tagger.wake();
        actors.usher.wake();
        self.wake_deciders();
    }

    fn wake_deciders(&self) {
        self.actors.provisioner.wake();
        self.actors.disruption.wake();
    }

    fn class_changed(self: &Arc<Self>, name: &Symbol) {
        self.actors.classes.wake_or_start(self, name);
        self.actors.offerings.wake_or_start(self, name);
        self.actors.pools.all().iter().for_each(|pool| pool.wake());
    }
}

/// The objects of a kind that the snapshot holds.
fn known(view: &Snapshot, kind: Kind) -> BTreeSet<NamespacedName> {
    let unscoped = |name: &Symbol| NamespacedName { namespace: Symbol::default(), name: name.clone() };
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
