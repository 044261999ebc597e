//! The checks' own reading of pools, claims, nodes and pods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::settings::Settings;
use fleetwright_engine::duration::{self, after};
use fleetwright_engine::error::decode;
use fleetwright_engine::model::{self, ClassKey, NamespacedName};
use fleetwright_engine::resources::Resources;
use fleetwright_engine::{names, quantity};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::Records;
use crate::cluster::{is_deleting, is_ready, items, readiness};

/// By resource name. CPU is in millicores, and the rest in whole units.
pub type Amounts = BTreeMap<String, i64>;

pub fn amounts(list: &Value) -> Amounts {
    let mut all = Amounts::new();
    for (name, amount) in list.as_object().into_iter().flatten() {
        let text = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
        if let Ok(amount) = quantity::parse(&text, if name == "cpu" { 3 } else { 0 }) {
            all.insert(name.clone(), amount);
        }
    }
    all
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn time(text: &Value) -> Option<Timestamp> {
    text.as_str()?.parse().ok()
}

pub fn span(text: &Value) -> Option<Duration> {
    duration::parse(text.as_str()?).ok()
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|own| own["type"] == kind && own["status"] == status)
}

/// Since when something has been so, given since when it was before this change.
fn since(is_so: bool, before: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
    is_so.then(|| before.unwrap_or(now))
}

pub struct Pool {
    pub object: Arc<Value>,
    /// If it has any of its own.
    pub settings: Option<Arc<Settings>>,
}

impl Pool {
    pub fn read(object: &Arc<Value>, before: Option<&Self>, general: &Settings) -> Self {
        let given = annotation(object, names::POOL_CONFIG);
        let last = before.and_then(|before| before.settings.clone());
        let settings = match given {
            None => None,
            Some(_) if before.is_some_and(|before| annotation(&before.object, names::POOL_CONFIG) == given) => last,
            Some(yaml) => general.for_pool(yaml).ok().map(Arc::new).or(last),
        };
        Self { object: object.clone(), settings }
    }
}

/// What a replacement says of the move that it is part of.
#[derive(Clone, Deserialize)]
pub struct Replaces {
    pub id: String,
    pub cause: String,
    pub claims: Vec<String>,
    pub count: usize,
}

pub struct Claim {
    pub object: Arc<Value>,
    pub name: String,
    pub pool: String,
    pub created_at: Timestamp,
    pub instance: Option<String>,
    /// The name that its instance's kubelet registers under, so that no other Node can stand in for it.
    pub node: Option<String>,
    pub initialized_at: Option<Timestamp>,
    /// The reason of the order to retire it.
    pub order: Option<String>,
    pub deleted_at: Option<Timestamp>,
    /// From its order or its deletion.
    pub retiring_since: Option<Timestamp>,
    /// How far behind the controller may have been then.
    pub view_age_at_order: Duration,
    pub drained_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    pub bought_for: BTreeMap<ClassKey, u32>,
    pub replaces: Option<Replaces>,
    /// Its launch record, until it has an instance.
    pub launch: Option<Value>,
}

impl Claim {
    /// `view_age` is how far behind the controller may be now.
    pub fn read(object: &Arc<Value>, records: &Records, view_age: Duration, now: Timestamp) -> Self {
        let before = records.claim_before.as_ref();
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let instance = object["status"]["providerID"].as_str().and_then(|id| id.rsplit('/').next());
        let order = condition(object, "DisruptionReason", "True").and_then(|order| text(&order["reason"]));
        let lifetime = span(&object["spec"]["expireAfter"]);
        let place = |entry: &str| {
            let (class, count) = entry.split_once('=')?;
            Some((ClassKey::from_str_radix(class, 16).ok()?, count.parse().ok()?))
        };
        let launch = if instance.is_none() { annotation(object, names::LAUNCH) } else { None };
        let is_initialized = condition(object, "Initialized", "True").is_some();
        let is_drained = condition(object, "Drained", "True").is_some();
        let is_retiring = is_deleting(object) || order.is_some();
        let places = annotation(object, names::BOUGHT_FOR).unwrap_or_default().split(',');
        Self {
            name: text(&object["metadata"]["name"]).unwrap_or_default(),
            pool: text(&object["metadata"]["labels"][names::NODE_POOL]).unwrap_or_default(),
            created_at: before.map_or(now, |before| before.created_at),
            instance: instance.map(str::to_owned),
            node: instance.and_then(|id| records.node_names.get(id)).cloned(),
            initialized_at: since(is_initialized, before.and_then(|own| own.initialized_at), now),
            deleted_at: since(is_deleting(object), before.and_then(|own| own.deleted_at), now),
            retiring_since: since(is_retiring, before.and_then(|own| own.retiring_since), now),
            view_age_at_order: before.filter(|own| own.is_retiring()).map_or(view_age, |own| own.view_age_at_order),
            drained_at: since(is_drained, before.and_then(|own| own.drained_at), now),
            order,
            expires_at: time(&object["metadata"]["creationTimestamp"]).zip(lifetime).map(|(at, life)| after(at, life)),
            bought_for: places.filter_map(place).collect(),
            replaces: annotation(object, names::REPLACES).and_then(|text| serde_json::from_str(text).ok()),
            launch: launch.and_then(|text| serde_json::from_str(text).ok()),
            object: object.clone(),
        }
    }

    pub fn has(&self, kind: &str, status: &str) -> bool {
        condition(&self.object, kind, status).is_some()
    }

    pub fn is_deleting(&self) -> bool {
        self.deleted_at.is_some()
    }

    pub fn is_retiring(&self) -> bool {
        self.retiring_since.is_some()
    }

    /// The reason of the budgets that its order draws on. `None` unless it is retired by choice.
    pub fn budget_reason(&self) -> Option<&'static str> {
        match self.order.as_deref()? {
            "Empty" => Some("Empty"),
            "Underutilized" | "Concentrated" => Some("Underutilized"),
            "Drifted" | "Expiring" => Some("Drifted"),
            _ => None,
        }
    }

    /// Whether its pods must leave, whatever anyone decides from now on.
    pub fn is_doomed(&self) -> bool {
        self.is_deleting() || (self.order.is_some() && self.budget_reason().is_none())
    }

    pub fn grace_period(&self) -> Option<Duration> {
        span(&self.object["spec"]["terminationGracePeriod"])
    }

    /// When its `terminationGracePeriod` is over.
    pub fn grace_ends_at(&self) -> Option<Timestamp> {
        Some(after(time(&self.object["metadata"]["deletionTimestamp"])?, self.grace_period()?))
    }

    /// The deadline that its annotation states.
    pub fn stated_deadline(&self) -> Option<Timestamp> {
        annotation(&self.object, names::TERMINATION_TIMESTAMP)?.parse().ok()
    }
}

pub struct Node {
    pub object: Arc<Value>,
    pub joined_at: Timestamp,
    pub is_ready: bool,
    pub ready_since: Option<Timestamp>,
    /// Since when it has not been Ready, once it has been or its kubelet has fallen silent.
    pub down_since: Option<Timestamp>,
    pub last_down_at: Option<Timestamp>,
}

impl Node {
    pub fn read(object: &Arc<Value>, before: Option<&Self>, now: Timestamp) -> Self {
        let down_before = before.and_then(|own| own.down_since);
        let has_booted = down_before.is_some() || before.is_some_and(|own| own.is_ready);
        let is_down = !is_ready(object) && (has_booted || readiness(object) == Some("Unknown"));
        let was_down = is_down || down_before.is_some();
        Self {
            object: object.clone(),
            joined_at: before.map_or(now, |before| before.joined_at),
            is_ready: is_ready(object),
            ready_since: since(is_ready(object), before.and_then(|own| own.ready_since), now),
            down_since: since(is_down, down_before, now),
            last_down_at: if was_down { Some(now) } else { before.and_then(|own| own.last_down_at) },
        }
    }

    pub fn taints(&self) -> &[Value] {
        items(&self.object["spec"]["taints"])
    }

    pub fn capacity(&self) -> Amounts {
        amounts(&self.object["status"]["capacity"])
    }
}

pub struct Pod {
    pub object: Arc<Value>,
    pub id: NamespacedName,
    /// As claims name it in `fleetwright.io/bought-for`.
    pub class: ClassKey,
    pub requests: Resources,
    pub node: Option<String>,
    pub bound_at: Option<Timestamp>,
    pub ready_since: Option<Timestamp>,
    /// It is neither a daemon nor a static pod.
    pub is_workload: bool,
    pub is_deleting: bool,
    /// Since when kube-scheduler has found no node for it.
    pub pending_since: Option<Timestamp>,
    pub changed_at: Timestamp,
}

impl Pod {
    /// `None` for one that has finished.
    pub fn read(id: NamespacedName, object: &Arc<Value>, before: Option<&Self>, now: Timestamp) -> Option<Self> {
        let (class, requests) = match before {
            Some(before) => (before.class, before.requests),
            None => {
                let parsed = model::Pod::of(&decode(object).ok()?).ok()??;
                (parsed.class.key(), parsed.class.requests)
            }
        };
        let node = object["spec"]["nodeName"].as_str().map(str::to_owned);
        let is_workload = !is_owned_by(object, "DaemonSet") && !is_owned_by(object, "Node");
        let is_refused = condition(object, "PodScheduled", "False").is_some_and(|own| own["reason"] == "Unschedulable");
        let is_pending = is_refused && is_workload && node.is_none() && !is_deleting(object);
        Some(Self {
            object: object.clone(),
            id,
            class,
            requests,
            bound_at: since(node.is_some(), before.and_then(|own| own.bound_at), now),
            ready_since: since(is_ready(object), before.and_then(|own| own.ready_since), now),
            node,
            is_workload,
            is_deleting: is_deleting(object),
            pending_since: since(is_pending, before.and_then(|own| own.pending_since), now),
            changed_at: now,
        })
    }

    /// Whether it is a workload's pod that is meant to run.
    pub fn is_wanted(&self) -> bool {
        self.is_workload && !self.is_deleting
    }

    pub fn has_controller(&self) -> bool {
        items(&self.object["metadata"]["ownerReferences"]).iter().any(|owner| owner["controller"] == true)
    }

    pub fn grace_period(&self) -> Duration {
        Duration::from_secs(self.object["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(30))
    }

    /// Whether `do-not-disrupt` covers it at that time.
    pub fn is_protected(&self, at: Timestamp) -> bool {
        let value = &self.object["metadata"]["annotations"][names::DO_NOT_DISRUPT];
        if self.is_deleting {
            return false;
        }
        match (span(value), time(&self.object["status"]["startTime"])) {
            (Some(lasts), Some(started)) => at < after(started, lasts),
            (Some(lasts), None) => !lasts.is_zero(),
            (None, _) => value == "true",
        }
    }

    /// Whether it has asked to stay on a node that is being drained.
    pub fn names_drain(&self) -> bool {
        self.tolerates_drain()
            && items(&self.object["spec"]["tolerations"]).iter().any(|own| own["key"] == names::DISRUPTED_TAINT)
    }

    /// Whether it could come back to a node that is being drained.
    pub fn tolerates_drain(&self) -> bool {
        items(&self.object["spec"]["tolerations"]).iter().any(|own| {
            let allows =
                |field: &str, value: &str| own[field].as_str().is_none_or(|own| own.is_empty() || own == value);
            allows("key", names::DISRUPTED_TAINT) && allows("effect", "NoSchedule") && allows("value", "")
        })
    }
}

pub fn is_owned_by(object: &Value, kind: &str) -> bool {
    items(&object["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == kind)
}
