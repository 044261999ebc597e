//! The objects, and the API server's rules for changing them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::Clock;
use fleetwright_actors::ports::cluster::{ClusterError, ClusterResult, Key, Kind, Part};
use fleetwright_engine::api::CapacityBuffer;
use fleetwright_engine::duration::after;
use fleetwright_engine::error::{FieldError, decode};
use fleetwright_engine::model::{Claim, NamespacedName, Node, Pod, PoolEntry, Snapshot};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PodSpec, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::binding::Assumed;
use super::nodes::{NOT_READY, UNREACHABLE};
use super::{is_deleting, items, owner_uids, uid};

const DEFAULT_GRACE_SECONDS: u64 = 30;
const DEFAULT_TOLERATION_SECONDS: u64 = 300;

/// Who made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    Controller,
    /// The controller, through the Eviction API.
    Eviction,
    Other,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub key: Key,
    pub old: Option<Arc<Value>>,
    pub new: Option<Arc<Value>>,
    pub by: Writer,
    pub at: Timestamp,
}

impl Change {
    /// Whether this is the change that began the object's deletion.
    pub fn starts_deletion(&self) -> bool {
        self.old.as_deref().is_some_and(|old| !is_deleting(old)) && self.new.as_deref().is_none_or(is_deleting)
    }
}

#[derive(Default)]
pub struct Store {
    /// The same objects, parsed.
    pub model: Snapshot,
    /// kube-scheduler's cache of the pods that it has yet to bind.
    pub assumed: BTreeMap<NamespacedName, Assumed>,
    objects: BTreeMap<Key, Arc<Value>>,
    /// By their owner's uid.
    dependents: BTreeMap<String, BTreeSet<Key>>,
    /// Events are not kept, but their names are taken.
    event_names: BTreeSet<String>,
    subscribers: Vec<(Option<Kind>, mpsc::UnboundedSender<Change>)>,
    version: u64,
    clock: Clock,
}

fn invalid(problem: impl ToString) -> ClusterError {
    ClusterError::Refused { code: 422, message: problem.to_string() }
}

impl Store {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, ..Self::default() }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Every change from now on, of one kind or of all.
    pub fn subscribe(&mut self, kind: Option<Kind>) -> mpsc::UnboundedReceiver<Change> {
        let (sender, changes) = mpsc::unbounded_channel();
        self.subscribers.push((kind, sender));
        changes
    }

    pub fn get(&self, key: &Key) -> ClusterResult<Arc<Value>> {
        self.objects.get(key).cloned().ok_or(ClusterError::NotFound)
    }

    pub fn list(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Arc<Value>)> {
        self.objects.range(Key::new(kind, "")..).take_while(move |(key, _)| key.kind == kind)
    }

    pub(super) fn dependents(&self, owner_uid: &str) -> Vec<(Key, Arc<Value>)> {
        let keys = self.dependents.get(owner_uid).into_iter().flatten();
        keys.filter_map(|key| Some((key.clone(), self.get(key).ok()?))).collect()
    }

    pub fn create(&mut self, kind: Kind, object: Value, by: Writer) -> ClusterResult<Arc<Value>> {
        let (key, object) = self.admitted(kind, object)?;
        if kind == Kind::Event && !self.event_names.insert(key.name.clone()) {
            return Err(ClusterError::Conflict(format!("{key} exists")));
        }
        self.commit(key, Some(object), by)
    }

    /// A new object as it would be stored.
    pub(crate) fn admitted(&self, kind: Kind, mut object: Value) -> ClusterResult<(Key, Value)> {
        let Some(Value::Object(meta)) = object.get_mut("metadata") else {
            return Err(invalid("metadata: is required"));
        };
        if !meta.contains_key("name")
            && let Some(start) = meta.get("generateName").and_then(Value::as_str)
        {
            meta.insert("name".to_owned(), json!(format!("{start}{:05x}", self.version)));
        }
        if kind.is_namespaced() && meta.get("namespace").is_none_or(Value::is_null) {
            meta.insert("namespace".to_owned(), json!("default"));
        }
        meta.remove("deletionTimestamp");
        meta.insert("uid".to_owned(), json!(format!("uid-{}", self.version)));
        meta.insert("generation".to_owned(), json!(1));
        meta.insert("creationTimestamp".to_owned(), json!(Time(self.now())));
        let key = Key::of(kind, &object);
        if key.name.is_empty() {
            return Err(invalid("metadata.name: is required"));
        }
        if self.objects.contains_key(&key) {
            return Err(ClusterError::Conflict(format!("{key} exists")));
        }
        // Only a Node is made with its status.
        if kind == Kind::Node {
            let not_ready = json!({"key": NOT_READY, "effect": "NoSchedule"});
            let taints = [items(&object["spec"]["taints"]), &[not_ready]].concat();
            json_patch::merge(&mut object, &json!({"spec": {"taints": taints}}));
        } else if let Some(fields) = object.as_object_mut() {
            fields.remove("status");
        }
        if kind == Kind::Pod {
            self.admit_pod(&key, &mut object).map_err(invalid)?;
        }
        Ok((key, object))
    }

    fn admit_pod(&self, key: &Key, pod: &mut Value) -> Result<(), FieldError> {
        let mut spec: PodSpec = decode(&pod["spec"]).map_err(|error| error.under("spec"))?;
        self.model.admission().admit(&key.namespace, &mut spec);
        if let Some(name) = &spec.priority_class_name
            && let Ok(class) = self.get(&Key::new(Kind::PriorityClass, name))
        {
            spec.preemption_policy = spec.preemption_policy.or(class["preemptionPolicy"].as_str().map(str::to_owned));
        }
        let tolerations = spec.tolerations.get_or_insert_default();
        for key in [NOT_READY, UNREACHABLE] {
            let covers = |own: &Toleration| {
                own.key.as_deref().is_none_or(|own| own.is_empty() || own == key)
                    && own.effect.as_deref().is_none_or(|effect| effect.is_empty() || effect == "NoExecute")
            };
            if !tolerations.iter().any(covers) {
                let default = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": DEFAULT_TOLERATION_SECONDS});
                tolerations.push(decode(&default)?);
            }
        }
        (pod["spec"], pod["status"]) = (json!(spec), json!({"phase": "Pending"}));
        Ok(())
    }

    pub fn patch(&mut self, key: &Key, part: Part, patch: &Value, by: Writer) -> ClusterResult<Arc<Value>> {
        let old = self.get(key)?;
        for field in ["resourceVersion", "uid"] {
            let expected = &patch["metadata"][field];
            if !expected.is_null() && *expected != old["metadata"][field] {
                return Err(ClusterError::Conflict(format!("{key} has another {field}")));
            }
        }
        let mut own_part = patch.as_object().cloned().unwrap_or_default();
        own_part.retain(|field, _| (field == "status") == (part == Part::Status));
        let mut new = Value::clone(&old);
        json_patch::merge(&mut new, &Value::Object(own_part));
        self.replace(key, new, by)
    }

    /// Changes an object in place. One that is gone, or that the change would make invalid, is left alone.
    pub fn edit(&mut self, key: &Key, change: impl FnOnce(&mut Value)) {
        if let Ok(old) = self.get(key) {
            let mut new = Value::clone(&old);
            change(&mut new);
            _ = self.replace(key, new, Writer::Other);
        }
    }

    /// Makes an object, or gives the one that exists this spec, and these labels and annotations.
    pub fn apply(&mut self, kind: Kind, object: &Value) -> ClusterResult<()> {
        let mut key = Key::of(kind, object);
        if kind.is_namespaced() && key.namespace.is_empty() {
            "default".clone_into(&mut key.namespace);
        }
        let Ok(old) = self.get(&key) else { return self.create(kind, object.clone(), Writer::Other).map(drop) };
        let mut new = Value::clone(&old);
        let mut meta = object["metadata"].as_object().cloned().unwrap_or_default();
        meta.retain(|field, _| ["labels", "annotations"].contains(&field.as_str()));
        json_patch::merge(&mut new["metadata"], &Value::Object(meta));
        // A pod's spec cannot be changed.
        if kind != Kind::Pod && object["spec"].is_object() {
            new["spec"] = object["spec"].clone();
        }
        self.replace(&key, new, Writer::Other).map(drop)
    }

    fn replace(&mut self, key: &Key, mut new: Value, by: Writer) -> ClusterResult<Arc<Value>> {
        let old = self.get(key)?;
        if new == *old {
            return Ok(old);
        }
        if !new["metadata"].is_object() {
            return Err(invalid("metadata: is required"));
        }
        let finalizers = items(&new["metadata"]["finalizers"]);
        if is_deleting(&old) && finalizers.iter().any(|name| !items(&old["metadata"]["finalizers"]).contains(name)) {
            return Err(invalid("metadata.finalizers: none can be added to an object that is being deleted"));
        }
        if is_deleting(&new) && finalizers.is_empty() && new["metadata"]["deletionGracePeriodSeconds"] == 0 {
            return self.commit(key.clone(), None, by).map(|_| Arc::new(new));
        }
        if new["spec"] != old["spec"] || is_deleting(&new) != is_deleting(&old) {
            new["metadata"]["generation"] = json!(old["metadata"]["generation"].as_u64().unwrap_or(0) + 1);
        }
        self.commit(key.clone(), Some(new), by)
    }

    /// An empty `expected_uid` is no precondition.
    pub fn delete(
        &mut self,
        key: &Key,
        expected_uid: &str,
        grace_seconds: Option<u32>,
        by: Writer,
    ) -> ClusterResult<()> {
        let old = self.get(key)?;
        if !expected_uid.is_empty() && uid(&old) != expected_uid {
            return Err(ClusterError::Conflict(format!("{key} has another uid")));
        }
        let own_grace = old["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(DEFAULT_GRACE_SECONDS);
        let is_bound_pod = key.kind == Kind::Pod && old["spec"]["nodeName"].is_string();
        let grace = if is_bound_pod { grace_seconds.map_or(own_grace, u64::from) } else { 0 };
        let earlier = old["metadata"]["deletionGracePeriodSeconds"].as_u64();
        if earlier.is_some_and(|earlier| earlier <= grace) {
            return Ok(());
        }
        // A shorter grace period counts from the first deletion.
        let end = old["metadata"]["deletionTimestamp"].as_str().and_then(|end| end.parse::<Timestamp>().ok());
        let began = end.zip(earlier).and_then(|(end, earlier)| end.checked_sub(Duration::from_secs(earlier)).ok());
        let end = after(began.unwrap_or(self.now()), Duration::from_secs(grace)).max(self.now());
        let mut new = Value::clone(&old);
        new["metadata"]["deletionTimestamp"] = json!(Time(end));
        new["metadata"]["deletionGracePeriodSeconds"] = json!(grace);
        self.replace(key, new, by).map(drop)
    }

    /// Stores or removes an object, and tells the subscribers. It returns the last version that there was.
    fn commit(&mut self, key: Key, mut new: Option<Value>, by: Writer) -> ClusterResult<Arc<Value>> {
        self.version += 1;
        if let Some(object) = &mut new {
            object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        }
        self.update_model(&key, new.as_ref()).map_err(invalid)?;
        let new = new.map(Arc::new);
        let old = match &new {
            // Nothing reads Events back, and a long run makes many.
            Some(_) if key.kind == Kind::Event => None,
            Some(object) => self.objects.insert(key.clone(), object.clone()),
            None => self.objects.remove(&key),
        };
        for owner in old.iter().flat_map(|old| owner_uids(old)) {
            if self.dependents.get_mut(owner).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                self.dependents.remove(owner);
            }
        }
        for owner in new.iter().flat_map(|new| owner_uids(new)) {
            self.dependents.entry(owner.to_owned()).or_default().insert(key.clone());
        }
        let change = Change { key, old, new, by, at: self.now() };
        self.subscribers.retain(|(kind, sender)| {
            kind.is_some_and(|kind| kind != change.key.kind) || sender.send(change.clone()).is_ok()
        });
        change.new.or(change.old).ok_or(ClusterError::NotFound)
    }

    fn update_model(&mut self, key: &Key, object: Option<&Value>) -> Result<(), FieldError> {
        fn read<T: DeserializeOwned>(object: Option<&Value>) -> Result<Option<T>, FieldError> {
            object.map(decode).transpose()
        }
        let id = key.id();
        let model = &mut self.model;
        match key.kind {
            Kind::Pod => {
                _ = model.set_pod(&id, read(object)?.as_ref().map(Pod::of).transpose()?.flatten(), self.clock.now());
            }
            Kind::Node => _ = model.set_node(&id.name, read(object)?.as_ref().map(Node::of).transpose()?),
            Kind::NodeClaim => _ = model.set_claim(&id.name, read(object)?.map(Claim::of).map(Arc::new)),
            Kind::NodePool => match read(object)? {
                Some(pool) => _ = model.pools.insert(id.name, PoolEntry::of(pool)),
                None => _ = model.pools.remove(&id.name),
            },
            Kind::NodeClass => match read(object)? {
                Some(class) => _ = model.classes.insert(id.name, class),
                None => _ = model.classes.remove(&id.name),
            },
            Kind::NodeOverlay => match read(object)? {
                Some(overlay) => _ = model.overlays.insert(id.name, overlay),
                None => _ = model.overlays.remove(&id.name),
            },
            Kind::CapacityBuffer => _ = read::<CapacityBuffer>(object)?,
            kind => _ = kind.as_context().map(|kind| model.set_context(kind, &id, object)).transpose()?,
        }
        Ok(())
    }
}
