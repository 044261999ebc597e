//! Turns watch events into the snapshot, and announces each change.

mod listings;
mod loader;
mod outcomes;
mod store;
mod telemetry;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use fleetwright_engine::api::support;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{NamespacedName, Snapshot};
use futures::stream::{AbortHandle, abortable};
use serde_json::Value;

use self::listings::{Listed, Listings};
pub use self::loader::Loader;
use self::store::Store;
use crate::clients::{Computations, Events, Kube, Subject, ordinal};
use crate::ports::cluster::{Key, Kind, WatchEvent};
use crate::ports::{Clock, Tracer};
use crate::protocol::{
    Change, Changes, ClusterView, IndexMessage, Leadership, Ownership, Reporter, SettingsByPool, SettingsView,
    SyncState,
};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Publisher, Subscriber};

/// The kinds that are watched whichever feature gates are on.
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

pub(crate) struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub compute: Computations,
    pub events: Events,
    pub tracer: Arc<dyn Tracer>,
    pub reporter: Reporter,
    pub leadership: Leadership,
    pub ownership: Subscriber<Ownership>,
    pub changes: Changes,
    pub snapshot: Publisher<Snapshot>,
    pub sync_state: Publisher<SyncState>,
    pub settings_by_pool: Publisher<SettingsByPool>,
}

pub(crate) struct Index {
    handles: Rc<Handles>,
    watches: BTreeMap<Kind, AbortHandle>,
    listings: Listings,
    /// The latest version of a claim so far. A list is in no order, so it counts only once that has ended.
    claim_version: Option<u128>,
    store: Store,
}

impl Behavior for Index {
    const KIND: &'static str = "index";
    const LOG_LEVEL: LogLevelIn = |settings| settings.index.log_level;
    type Message = IndexMessage;

    /// Runs at the start, and when the settings have changed.
    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, features) = (self.handles.clone(), &self.handles.settings.get().features);
        // The CRD of a feature that is off need not be installed.
        let gated = [
            features.node_overlay.then_some(Kind::NodeOverlay),
            features.capacity_buffer.then_some(Kind::CapacityBuffer),
        ];
        let wanted = BTreeSet::from_iter(WATCHED.into_iter().chain(gated.into_iter().flatten()));
        for (kind, watch) in Vec::from_iter(self.watches.extract_if(.., |kind, _| !wanted.contains(kind))) {
            watch.abort();
            // As if it had been listed, and were empty.
            self.take(kind, WatchEvent::Listing, handles.view.read(|view| known(view, kind)));
            self.take(kind, WatchEvent::Listed, BTreeSet::new());
        }
        for kind in wanted {
            if let std::collections::btree_map::Entry::Vacant(place) = self.watches.entry(kind) {
                let (events, watch) = abortable(watch::checked(handles.clone(), kind));
                place.insert(watch);
                self.listings.expect(kind);
                ctx.consume(events, move |index, (event, held), _| index.take(kind, event, held));
            }
        }
        handles.sync_state.update(|state| state.is_listing = self.listings.is_any_under_way());
        self.store.apply_settings();
        if handles.view.is_synced() {
            handles.changes.announce(Change::Everything);
        }
    }

    fn handle(&mut self, message: IndexMessage, ctx: &mut Ctx<'_, Self>) {
        match message {
            IndexMessage::Relist(reply) => {
                let now = self.handles.clock.now();
                self.handles.sync_state.update(|state| _ = state.unsynced_since.get_or_insert(now));
                std::mem::take(&mut self.watches).values().for_each(AbortHandle::abort);
                self.wake(ctx);
                _ = reply.send(());
            }
            IndexMessage::DaemonSize { daemon, template, requests } => {
                self.handles.snapshot.update(|snapshot| snapshot.set_dry_run(&daemon, &template, requests));
                self.handles.changes.announce(Change::DaemonSize);
            }
        }
    }
}

impl Index {
    pub fn new(handles: Rc<Handles>) -> Self {
        let store = Store::new(handles.clone());
        Self { handles, watches: BTreeMap::new(), listings: Listings::default(), claim_version: None, store }
    }

    /// `held` is what the snapshot has of the kind, if the event begins a list.
    fn take(&mut self, kind: Kind, event: WatchEvent, held: BTreeSet<NamespacedName>) {
        if let (Kind::NodeClaim, WatchEvent::Applied(claim) | WatchEvent::Deleted(claim)) = (kind, &event) {
            self.claim_version = self.claim_version.max(ordinal(claim["metadata"]["resourceVersion"].as_str()));
        }
        match event {
            WatchEvent::Listing => self.listings.begin(kind, held),
            WatchEvent::Applied(object) => self.apply(kind, &object),
            WatchEvent::Deleted(object) => self.store.remove(kind, &Key::of(kind, &object).id()),
            WatchEvent::Listed => self.end_list(kind),
        }
        self.handles.sync_state.update(|state| {
            state.is_listing = self.listings.is_any_under_way();
            if kind == Kind::NodeClaim && !self.listings.is_under_way(kind) {
                state.latest_claim_version = self.claim_version;
            }
        });
    }

    /// The last version that could be read stays in force, so that one bad edit deletes nothing.
    fn apply(&mut self, kind: Kind, object: &Value) {
        let key = Key::of(kind, object);
        let id = key.id();
        self.listings.confirm(kind, &id);
        if let Err(error) = self.store.set(kind, &id, Some(object))
            && !self.handles.ownership.read(Ownership::is_led)
        {
            let uid = object["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
            let message = format!("Fleetwright cannot use this object: {error}");
            self.handles.events.warn(Subject { key, uid }, "Malformed", message);
        }
    }

    fn end_list(&mut self, kind: Kind) {
        let Listed { gone, completes_sync } = self.listings.end(kind);
        for id in gone {
            self.store.remove(kind, &id);
        }
        if completes_sync {
            self.handles.sync_state.update(|state| state.unsynced_since = None);
            let (nodes, claims) = self.handles.view.read(|view| (view.nodes().len(), view.claims().len()));
            tracing::info!(nodes, claims, "synced with the cluster");
            self.handles.changes.announce(Change::Everything);
        }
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
