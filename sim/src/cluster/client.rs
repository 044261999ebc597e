//! The [`Cluster`] port over the store, with the delays and repeats of a network.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use fleetwright_actors::ports::Cluster;
use fleetwright_actors::ports::cluster::{Among, ClusterError, ClusterResult, Key, Kind, Part, WatchEvent};
use futures::StreamExt;
use futures::stream::BoxStream;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tokio::time::Instant;

use super::watch::{Link, Watch};
use super::{MemoryCluster, Store, Writer};

const PAGE_SIZE: usize = 100;
const LONGEST_TRIP_MILLIS: u64 = 5;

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

    pub(super) async fn restored(&self) {
        while let Some(time) = self.restored_at() {
            tokio::time::sleep_until(time).await;
        }
    }
}

#[derive(Clone)]
pub struct Client {
    pub line: Line,
    pub(super) cluster: MemoryCluster,
    pub(super) writer: Writer,
    pub(super) link: Link,
    /// By kind, a token that its watch holds while it waits to connect again.
    reconnecting: Arc<Mutex<BTreeMap<Kind, Arc<()>>>>,
    rng: Arc<Mutex<Xoshiro256PlusPlus>>,
}

impl Client {
    pub fn new(cluster: MemoryCluster, writer: Writer, link: Link, seed: u64) -> Self {
        let rng = Arc::new(Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)));
        Self { line: Line::default(), cluster, writer, link, reconnecting: Arc::default(), rng }
    }

    /// The share of this client's pages of lists that are throttled now.
    pub(super) fn throttled_share(&self) -> f64 {
        let share = self.cluster.troubles().throttled_share(self.cluster.clock.now());
        if self.writer == Writer::Controller { share } else { 0.0 }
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
            // The call takes effect, and its answer is lost.
            Some(_) => {
                _ = effect(&mut self.cluster.store());
                Err(lost())
            }
        };
        tokio::time::sleep(trip()).await;
        self.line.restored().await;
        answer
    }
}

#[async_trait]
impl Cluster for Client {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        let rng = Xoshiro256PlusPlus::seed_from_u64(crate::lock(&self.rng).random());
        let watch =
            Watch::new(self, kind, rng, Arc::downgrade(crate::lock(&self.reconnecting).entry(kind).or_default()));
        futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) }).boxed()
    }

    fn broken_watches(&self) -> Vec<Kind> {
        let tokens = crate::lock(&self.reconnecting);
        tokens.iter().filter(|(_, token)| Arc::strong_count(token) > 1).map(|(kind, _)| *kind).collect()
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
        let share = self.throttled_share();
        let is_struck = share > 0.0 && crate::lock(&self.rng).random_bool(share);
        self.call(|store| {
            if is_struck {
                let (code, message) =
                    if page.is_some() { (410, "the list has expired") } else { (429, "too many requests") };
                return Err(ClusterError::Refused { code, message: message.to_owned() });
            }
            let last = page.as_deref().and_then(|last| last.split_once('/'));
            let last = last.map(|(space, name)| Key::namespaced(kind, space, name));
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
