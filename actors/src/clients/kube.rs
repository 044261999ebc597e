//! Deadlines, preconditions and types over the [`Cluster`] port.

use std::sync::{Arc, Mutex};

use fleetwright_engine::api::{Object, Spec};
use fleetwright_engine::error;
use fleetwright_engine::taints::Taint;
use k8s_openapi::api::core::v1::Node;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;

use crate::ports::Cluster;
use crate::ports::cluster::{Among, ClusterError, ClusterResult, Key, Kind, Part};
use crate::runtime::lock;
use crate::settings::LiveSettings;
use crate::telemetry::trace;

/// How many objects are looked up by name before an empty list is believed.
const WITNESSES: usize = 10;
/// How often an edit of a Node is tried while others write it too.
const EDIT_ATTEMPTS: usize = 5;

#[derive(Clone)]
pub struct Kube {
    pub cluster: Arc<dyn Cluster>,
    settings: LiveSettings,
    is_read_only: bool,
    /// Each call in flight holds a connection, and a burst of claims would otherwise open thousands.
    in_flight: Arc<Mutex<Turns>>,
}

/// A semaphore that follows its setting.
#[derive(Default)]
struct Turns(Option<(usize, Arc<Semaphore>)>);

impl Turns {
    fn of_size(&mut self, size: usize) -> Arc<Semaphore> {
        self.0.take_if(|(held, _)| *held != size);
        self.0.get_or_insert_with(|| (size, Arc::new(Semaphore::new(size)))).1.clone()
    }
}

impl Kube {
    pub fn new(cluster: Arc<dyn Cluster>, settings: LiveSettings) -> Self {
        Self { cluster, settings, is_read_only: false, in_flight: Arc::default() }
    }

    /// One that refuses every write, whoever asks for it.
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    async fn call<T>(
        &self,
        method: &str,
        kind: Kind,
        call: impl Future<Output = ClusterResult<T>>,
    ) -> ClusterResult<T> {
        if self.is_read_only && method != "GET" {
            return Err(ClusterError::Refused { code: 403, message: "shadow mode writes nothing".to_owned() });
        }
        let calls = &self.settings.get().calls;
        let turns = lock(&self.in_flight).of_size(calls.kubernetes_in_flight);
        let _turn = turns.acquire().await;
        let span = trace::child!(
            "kubernetes",
            otel.name = format!("{method} {}", kind.names().2),
            otel.kind = "client",
            http.request.method = method,
            http.response.status_code = tracing::field::Empty
        );
        let answer = tokio::time::timeout(calls.kubernetes_timeout, call).await;
        let answer = answer.unwrap_or_else(|_| Err(ClusterError::Unknown("the call timed out".to_owned())));
        answer.inspect_err(|error| match error {
            // Writes are conditional, so these are part of the usual course.
            ClusterError::NotFound => _ = span.record("http.response.status_code", 404),
            ClusterError::Conflict(_) => _ = span.record("http.response.status_code", 409),
            _ => trace::fail(&span, &error.code()),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, key: &Key) -> ClusterResult<T> {
        decode(&self.call("GET", key.kind, self.cluster.get(key)).await?)
    }

    pub async fn list(&self, kind: Kind, among: Among<'_>) -> ClusterResult<Vec<Value>> {
        let mut all = Vec::new();
        self.visit(kind, among, |object| all.push(object)).await.map(|()| all)
    }

    /// Holds one page at a time. All the claims of a large cluster would outweigh its model.
    pub async fn visit(&self, kind: Kind, among: Among<'_>, mut each: impl FnMut(Value)) -> ClusterResult<()> {
        let mut page = None;
        loop {
            let (items, next) = self.call("GET", kind, self.cluster.list(kind, among, page)).await?;
            items.into_iter().for_each(&mut each);
            page = next.filter(|next| !next.is_empty());
            if page.is_none() {
                return Ok(());
            }
        }
    }

    /// Checks an empty list: looks up the first few objects that it should have had, and returns one that exists.
    pub async fn survivor(&self, keys: impl IntoIterator<Item = Key>) -> ClusterResult<Option<Key>> {
        for key in keys.into_iter().take(WITNESSES) {
            match self.call("GET", key.kind, self.cluster.get(&key)).await {
                Err(ClusterError::NotFound) => {}
                // No watch lists these.
                Ok(pod)
                    if key.kind == Kind::Pod
                        && matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) => {}
                found => return found.map(|_| Some(key)),
            }
        }
        Ok(None)
    }

    pub async fn create(&self, kind: Kind, object: &impl Serialize) -> ClusterResult<Value> {
        self.call("POST", kind, self.cluster.create(kind, &json!(object))).await
    }

    pub async fn dry_run(&self, kind: Kind, object: &Value) -> ClusterResult<Value> {
        self.call("POST", kind, self.cluster.dry_run(kind, object)).await
    }

    /// Deletes the object with this uid. One that is gone already is no error.
    pub async fn delete(&self, key: &Key, uid: Option<&str>) -> ClusterResult<()> {
        self.delete_within(key, uid, None).await
    }

    /// As [`Self::delete`], with a grace period in place of a pod's own.
    pub async fn delete_within(&self, key: &Key, uid: Option<&str>, grace_seconds: Option<u32>) -> ClusterResult<()> {
        match self.call("DELETE", key.kind, self.cluster.delete(key, uid.unwrap_or_default(), grace_seconds)).await {
            Err(ClusterError::NotFound | ClusterError::Conflict(_)) => Ok(()),
            other => other,
        }
    }

    /// Deletes an object if it is still as it was read. Otherwise that is a conflict.
    pub async fn delete_unchanged<S: Spec>(&self, key: &Key, read: &Object<S>) -> ClusterResult<()> {
        let version = read.metadata.resource_version.as_deref().unwrap_or_default();
        self.call("DELETE", key.kind, self.cluster.delete_unchanged(key, version)).await
    }

    pub async fn evict(&self, pod: &Key, uid: &str) -> ClusterResult<()> {
        self.call("POST", pod.kind, self.cluster.evict(pod, uid)).await
    }

    /// Writes what `change` does to one part of an object, if the object is still as it was read.
    pub async fn update<S>(
        &self,
        old: &Object<S>,
        part: Part,
        change: impl FnOnce(&mut Object<S>),
    ) -> ClusterResult<Object<S>>
    where
        S: Spec,
        Object<S>: Clone,
    {
        let mut new = old.clone();
        change(&mut new);
        let kind = Kind::named(S::KIND).ok_or(ClusterError::NotFound)?;
        let namespace = if kind.is_namespaced() { old.metadata.namespace.as_deref().unwrap_or_default() } else { "" };
        match self.write(&Key::namespaced(kind, namespace, old.name()), part, &json!(old), &json!(new)).await? {
            Some(written) => decode(&written),
            None => Ok(new),
        }
    }

    /// Adds annotations, if the object is still as it was read.
    pub async fn annotate<S>(
        &self,
        old: &Object<S>,
        more: impl IntoIterator<Item = (String, String)>,
    ) -> ClusterResult<Object<S>>
    where
        S: Spec,
        Object<S>: Clone,
    {
        self.update(old, Part::Main, |object| object.metadata.annotations.get_or_insert_default().extend(more)).await
    }

    /// Reads a Node, changes it and writes it back, again if someone else wrote in between.
    ///
    /// A Node with another uid counts as not found.
    pub async fn edit_node(&self, name: &str, uid: &str, change: impl Fn(&mut Node)) -> ClusterResult<()> {
        let key = Key::new(Kind::Node, name);
        let mut attempt = 1;
        loop {
            let old: Node = self.get(&key).await?;
            if old.metadata.uid.as_deref() != Some(uid) {
                return Err(ClusterError::NotFound);
            }
            let mut new = old.clone();
            change(&mut new);
            match self.write(&key, Part::Main, &json!(old), &json!(new)).await {
                Err(ClusterError::Conflict(_)) if attempt < EDIT_ATTEMPTS => attempt += 1,
                result => return result.map(drop),
            }
        }
    }

    /// Writes the difference, if the object is still `old`. Returns what is stored, unless there was none.
    pub async fn write(&self, key: &Key, part: Part, old: &Value, new: &Value) -> ClusterResult<Option<Value>> {
        let Some(mut patch) = difference(old, new) else { return Ok(None) };
        patch["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
        self.patch(key, part, &patch).await.map(Some)
    }

    pub async fn patch(&self, key: &Key, part: Part, patch: &Value) -> ClusterResult<Value> {
        self.call("PATCH", key.kind, self.cluster.patch(key, part, patch)).await
    }
}

fn decode<T: DeserializeOwned>(object: &Value) -> ClusterResult<T> {
    error::decode(object).map_err(|error| ClusterError::Unknown(format!("its answer cannot be read: {error}")))
}

/// The merge patch that turns `old` into `new`, so that fields unknown to this release are left alone.
fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return (old != new).then(|| new.clone()) };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), difference(old.get(key).unwrap_or(&Value::Null), value)?)));
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// Whether `a` is a later version of an object than `b`.
pub fn is_newer<S: Spec>(a: &Object<S>, b: &Object<S>) -> bool {
    ordinal(a.metadata.resource_version.as_deref()) > ordinal(b.metadata.resource_version.as_deref())
}

/// A resource version, as a number that rises with each write to a kind.
pub fn ordinal(version: Option<&str>) -> Option<u128> {
    version?.parse().ok()
}

/// The annotations that have a value.
pub fn annotations_of<const N: usize>(all: [(&str, Option<String>); N]) -> impl Iterator<Item = (String, String)> {
    all.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)))
}

pub fn set_finalizer(finalizers: &mut Option<Vec<String>>, name: &str, present: bool) {
    if present != finalizers.iter().flatten().any(|held| held == name) {
        let list = finalizers.get_or_insert_default();
        list.retain(|held| held != name);
        list.extend(present.then(|| name.to_owned()));
    }
}

pub fn set_taint(node: &mut Node, taint: &Taint, present: bool) {
    let (wanted, spec) = (taint.to_core(), node.spec.get_or_insert_default());
    let held = spec.taints.iter().flatten().position(|held| held.key == wanted.key && held.effect == wanted.effect);
    match (held, present) {
        (None, true) => spec.taints.get_or_insert_default().push(wanted),
        (Some(at), false) => _ = spec.taints.get_or_insert_default().remove(at),
        _ => {}
    }
}

pub fn ignore_not_found(result: ClusterResult<()>) -> ClusterResult<()> {
    result.or_else(|error| if error == ClusterError::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed() {
        let old = json!({"keep": 1, "drop": 2, "inner": {"same": [1], "list": [1, 2]}});
        let new = json!({"keep": 1, "add": {"a": 1}, "inner": {"same": [1], "list": [2]}});
        assert_eq!(difference(&old, &new), Some(json!({"drop": null, "add": {"a": 1}, "inner": {"list": [2]}})));
        assert_eq!(difference(&old, &old), None);
    }
}
