//! The [`Cluster`] port over the store, with the delays and repeats of a network.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use fleetwright_actors::ports::Cluster;
use fleetwright_actors::ports::cluster::{Among, ClusterError, ClusterResult, Key, Kind, Part, WatchEvent};
use fleetwright_engine::duration::after;
use futures::StreamExt;
use futures::stream::BoxStream;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Change, MemoryCluster, Store, Writer};

const PAGE_SIZE: usize = 100;
const LONGEST_TRIP_MILLIS: u64 = 5;
pub const RECONNECTS_WITHIN: Duration = Duration::from_secs(60);
/// Of the replays, the share that are a whole new list rather than one event twice.
const RELIST_SHARE: f64 = 0.1;

/// How a client's watches fare.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    /// Each event is late by up to this much. Each kind keeps its own order, but not its order with the others.
    pub watch_delay: Duration,
    /// The chance that an event is replayed.
    pub replay: f64,
}

/// A client's way to the API server, which can be cut.
#[derive(Clone, Default)]
pub struct Line(Arc<Mutex<Option<Instant>>>);

impl Line {
    pub fn cut(&self, lasts: Duration) {
        *crate::lock(&self.0) = Instant::now().checked_add(lasts);
    }

    fn restored_at(&self) -> Option<Instant> {
        crate::lock(&self.0).filter(|time| Instant::now() < *time)
    }

    pub fn is_cut(&self) -> bool {
        self.restored_at().is_some()
    }

    /// Returns whether it had to wait.
    async fn restored(&self) -> bool {
        let was_cut = self.is_cut();
        while let Some(time) = self.restored_at() {
            tokio::time::sleep_until(time).await;
        }
        was_cut
    }
}

pub struct Client {
    pub line: Line,
    cluster: MemoryCluster,
    writer: Writer,
    link: Link,
    rng: Mutex<Xoshiro256PlusPlus>,
}

impl Client {
    pub fn new(cluster: MemoryCluster, writer: Writer, link: Link, seed: u64) -> Self {
        Self { line: Line::default(), cluster, writer, link, rng: Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)) }
    }

    /// The effect comes between the way there and the way back, so a crash can lose the answer alone.
    async fn call<T>(&self, effect: impl FnOnce(&mut Store) -> ClusterResult<T>) -> ClusterResult<T> {
        let trip = || Duration::from_millis(crate::lock(&self.rng).random_range(1..=LONGEST_TRIP_MILLIS));
        tokio::time::sleep(trip()).await;
        self.line.restored().await;
        let share = self.cluster.troubles().failing_share(self.cluster.clock.now());
        let fails = self.writer == Writer::Controller && share > 0.0 && crate::lock(&self.rng).random_bool(share);
        let lost = || ClusterError::Unknown("the connection was reset".to_owned());
        let answer = match fails.then(|| crate::lock(&self.rng).random_range(0..4)) {
            None => effect(&mut self.cluster.store()),
            Some(0) => Err(ClusterError::Refused { code: 429, message: "too many requests".to_owned() }),
            Some(1) => Err(lost()),
            Some(_) => effect(&mut self.cluster.store()).map_or_else(|_| Err(lost()), |_| Err(lost())),
        };
        tokio::time::sleep(trip()).await;
        self.line.restored().await;
        answer
    }
}

struct Watch {
    line: Line,
    cluster: MemoryCluster,
    kind: Kind,
    reader: Writer,
    link: Link,
    rng: Xoshiro256PlusPlus,
    ready: VecDeque<WatchEvent>,
    /// `None` when a list is due.
    changes: Option<mpsc::UnboundedReceiver<Change>>,
}

impl Watch {
    async fn next(&mut self) -> WatchEvent {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return event;
            }
            let delay = self.link.watch_delay.mul_f64(self.rng.random());
            let change = match &mut self.changes {
                Some(changes) => changes.recv().await,
                None => None,
            };
            let due = after(change.as_ref().map_or_else(|| self.cluster.clock.now(), |change| change.at), delay);
            let stale_until = self.cluster.troubles().stale_until.get(&self.kind).copied();
            let due = stale_until
                .filter(|_| self.reader == Writer::Controller && change.is_some())
                .map_or(due, |end| end.max(due));
            if due > self.cluster.clock.now() {
                tokio::time::sleep(self.cluster.clock.until(due)).await;
            }
            if self.line.restored().await {
                // A watch is the last to notice that its connection is back.
                tokio::time::sleep(RECONNECTS_WITHIN.mul_f64(self.rng.random())).await;
            }
            match change {
                Some(Change { new: Some(object), .. }) => self.deliver(WatchEvent::Applied(object)),
                Some(Change { old: Some(object), .. }) => self.deliver(WatchEvent::Deleted(object)),
                _ => self.list(),
            }
        }
    }

    fn deliver(&mut self, event: WatchEvent) {
        match self.rng.random::<f64>() / self.link.replay {
            // What happened since the last event is then seen only by its result.
            draw if draw < RELIST_SHARE => self.changes = None,
            draw if draw < 1.0 => self.ready.extend([event.clone(), event]),
            _ => self.ready.push_back(event),
        }
    }

    fn list(&mut self) {
        let mut store = self.cluster.store();
        let objects = store.list(self.kind).map(|(_, object)| WatchEvent::Applied(object.clone()));
        self.ready.extend([WatchEvent::Listing].into_iter().chain(objects).chain([WatchEvent::Listed]));
        self.changes = Some(store.subscribe(Some(self.kind)));
    }
}

#[async_trait]
impl Cluster for Client {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        let rng = Xoshiro256PlusPlus::seed_from_u64(crate::lock(&self.rng).random());
        let watch = Watch {
            line: self.line.clone(),
            cluster: self.cluster.clone(),
            kind,
            reader: self.writer,
            link: self.link,
            rng,
            ready: VecDeque::new(),
            changes: None,
        };
        futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) }).boxed()
    }

    async fn get(&self, key: &Key) -> ClusterResult<Value> {
        self.call(|store| store.get(key).map(|object| Value::clone(&object))).await
    }

    async fn list(
        &self,
        kind: Kind,
        among: Among<'_>,
        page: Option<String>,
    ) -> ClusterResult<(Vec<Value>, Option<String>)> {
        self.call(|store| {
            let last = page
                .as_deref()
                .and_then(|last| last.split_once('/'))
                .map(|(space, name)| Key::namespaced(kind, space, name));
            let is_wanted = |(key, object): &(&Key, &Arc<Value>)| {
                last.as_ref().is_none_or(|last| *key > last)
                    && match among {
                        Among::All => true,
                        Among::Namespace(namespace) => key.namespace == namespace,
                        Among::Node(node) => object["spec"]["nodeName"] == node,
                    }
            };
            let found: Vec<_> = store.list(kind).filter(is_wanted).take(PAGE_SIZE).collect();
            let next = found.get(PAGE_SIZE - 1).map(|(key, _)| format!("{}/{}", key.namespace, key.name));
            Ok((found.into_iter().map(|(_, object)| Value::clone(object)).collect(), next))
        })
        .await
    }

    async fn create(&self, kind: Kind, object: &Value) -> ClusterResult<Value> {
        self.call(|store| store.create(kind, object.clone(), self.writer).map(|object| Value::clone(&object))).await
    }

    async fn dry_run(&self, kind: Kind, object: &Value) -> ClusterResult<Value> {
        self.call(|store| store.admitted(kind, object.clone()).map(|(_, object)| object)).await
    }

    async fn patch(&self, key: &Key, part: Part, patch: &Value) -> ClusterResult<Value> {
        self.call(|store| store.patch(key, part, patch, self.writer).map(|object| Value::clone(&object))).await
    }

    async fn delete(&self, key: &Key, uid: &str, grace_seconds: Option<u32>) -> ClusterResult<()> {
        self.call(|store| store.delete(key, uid, grace_seconds, self.writer)).await
    }

    async fn delete_unchanged(&self, key: &Key, version: &str) -> ClusterResult<()> {
        self.call(|store| {
            if store.get(key)?["metadata"]["resourceVersion"] != version {
                return Err(ClusterError::Conflict(format!("{key} has another resourceVersion")));
            }
            store.delete(key, "", None, self.writer)
        })
        .await
    }

    async fn evict(&self, pod: &Key, uid: &str) -> ClusterResult<()> {
        self.call(|store| store.evict(pod, uid)).await
    }
}
