//! Where kube-scheduler would let a pod run, worked out from the objects' JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::model::{self, Node};
use fleetwright_engine::names;
use fleetwright_engine::resources::Resources;
use serde_json::{Value, json};

use super::volumes;
use crate::cluster::{Store, is_deleting, items};
use crate::promises::selectors::{self, label};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone)]
pub struct Tenant {
    pub object: Arc<Value>,
    pub requests: Resources,
}

impl Tenant {
    pub fn of(pod: &model::Pod, store: &Store) -> Self {
        Self { object: store.get(&Key::pod(&pod.id)).unwrap_or_default(), requests: pod.class.requests }
    }
}

#[derive(Clone)]
pub struct Host {
    pub node: Arc<Node>,
    pub pods: Vec<Tenant>,
}

/// The nodes with their pods, as they are or as they might be.
#[derive(Clone)]
pub struct Layout<'a> {
    store: &'a Store,
    pub hosts: Vec<Host>,
}

impl<'a> Layout<'a> {
    pub fn of(store: &'a Store) -> Self {
        let host = |node: &Arc<Node>| Host {
            node: node.clone(),
            pods: store.model.pods_on(&node.name).map(|pod| Tenant::of(pod, store)).collect(),
        };
        Self { store, hosts: store.model.nodes().values().map(host).collect() }
    }

    pub fn remove(&mut self, pod: &Tenant) {
        self.hosts.iter_mut().for_each(|host| host.pods.retain(|own| !Arc::ptr_eq(&own.object, &pod.object)));
    }

    /// Whether the pod could be bound to the host, which need not be one of the layout's.
    pub fn admits(&self, host: &Host, pod: &Tenant) -> bool {
        let (object, spec) = (&*pod.object, &pod.object["spec"]);
        let taken: Resources = host.pods.iter().map(|own| own.requests).sum();
        (taken + pod.requests).fits_in(&host.node.allocatable)
            && selectors::suits(spec, &host.node)
            && volumes::are_at_hand(object, &host.node, self.store)
            && !host.pods.iter().any(|other| share_a_port(spec, &other.object["spec"]))
            && !self.bound(host).any(|(_, other)| volumes::exclude_each_other(object, other, self.store))
            && self.meets_affinity(host, object)
            && !self.bound(host).any(|(node, other)| self.repel(object, &host.node, other, node))
            && hard_spreads(spec).all(|spread| self.keeps_spread(host, object, spread))
    }

    /// The layout's hosts, with this one in place of any of its name.
    fn with<'b>(&'b self, host: &'b Host) -> impl Iterator<Item = &'b Host> {
        self.hosts.iter().filter(|other| other.node.name != host.node.name).chain([host])
    }

    fn bound<'b>(&'b self, host: &'b Host) -> impl Iterator<Item = (&'b Node, &'b Value)> {
        self.with(host).flat_map(|own| own.pods.iter().map(move |pod| (&*own.node, &*pod.object)))
    }

    fn repel(&self, one: &Value, its_node: &Node, other: &Value, other_node: &Node) -> bool {
        [(one, other), (other, one)].into_iter().any(|(holder, target)| {
            terms(holder, "podAntiAffinity")
                .iter()
                .any(|term| are_together(term, its_node, other_node) && term_selects(term, holder, target, self.store))
        })
    }

    /// The first pod of a group with affinity to itself may go anywhere.
    fn meets_affinity(&self, host: &Host, pod: &Value) -> bool {
        let all = terms(pod, "podAffinity");
        let is_partner = |other: &Value| all.iter().all(|term| term_selects(term, pod, other, self.store));
        let partners = || self.bound(host).filter(|(_, other)| is_partner(other));
        all.iter().all(|term| domain(term, &host.node).is_some())
            && (all.iter().all(|term| partners().any(|(node, _)| are_together(term, &host.node, node)))
                || (is_partner(pod) && partners().all(|(node, _)| all.iter().all(|own| domain(own, node).is_none()))))
    }

    fn keeps_spread(&self, host: &Host, pod: &Value, spread: &Value) -> bool {
        let (spec, Some(own)) = (&pod["spec"], domain(spread, &host.node)) else { return false };
        let has_selector = spread["labelSelector"].as_object().is_some_and(|selector| !selector.is_empty());
        let counts =
            |other: &Value| has_selector && !is_deleting(other) && term_selects(spread, pod, other, self.store);
        let mut by_domain = BTreeMap::<&str, u64>::new();
        for Host { node, pods } in self.with(host) {
            if hard_spreads(spec).all(|other| domain(other, node).is_some())
                && (spread["nodeAffinityPolicy"] == "Ignore" || selectors::is_selected(spec, node))
                && (spread["nodeTaintsPolicy"] != "Honor" || selectors::is_tolerated(spec, node))
                && let Some(name) = domain(spread, node)
            {
                *by_domain.entry(name).or_default() += pods.iter().filter(|own| counts(&own.object)).count() as u64;
            }
        }
        let has_enough = by_domain.len() as u64 >= spread["minDomains"].as_u64().unwrap_or(1);
        let least = if has_enough { by_domain.values().copied().min().unwrap_or(0) } else { 0 };
        let with_pod = by_domain.get(own).copied().unwrap_or(0) + u64::from(counts(pod));
        with_pod <= least + spread["maxSkew"].as_u64().unwrap_or(1)
    }
}

/// Whether `other` meets the pod's required affinity by host name.
pub fn follows(pod: &Value, other: &Value, store: &Store) -> bool {
    has_host_affinity(pod) && terms(pod, "podAffinity").iter().all(|term| term_selects(term, pod, other, store))
}

pub fn has_host_affinity(pod: &Value) -> bool {
    terms(pod, "podAffinity").iter().any(|term| term["topologyKey"] == names::HOSTNAME)
}

fn terms<'a>(pod: &'a Value, kind: &str) -> &'a [Value] {
    items(&pod["spec"]["affinity"][kind][REQUIRED])
}

fn hard_spreads(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["topologySpreadConstraints"]).iter().filter(|own| own["whenUnsatisfiable"] == "DoNotSchedule")
}

fn domain<'a>(term: &Value, node: &'a Node) -> Option<&'a str> {
    label(node, term["topologyKey"].as_str()?)
}

fn are_together(term: &Value, one: &Node, other: &Node) -> bool {
    domain(term, one).is_some_and(|own| domain(term, other) == Some(own))
}

/// For an affinity term, or a spread, of the pod `holder`.
fn term_selects(term: &Value, holder: &Value, pod: &Value, store: &Store) -> bool {
    let (namespace, labels) = (&pod["metadata"]["namespace"], &pod["metadata"]["labels"]);
    let (listed, by_labels) = (items(&term["namespaces"]), &term["namespaceSelector"]);
    let is_in_namespace = match (listed, by_labels) {
        ([], Value::Null) => *namespace == holder["metadata"]["namespace"],
        _ => listed.contains(namespace) || selectors::selects(by_labels, &namespace_labels(namespace, store)),
    };
    let compares = |field: &str, is_same: bool| {
        items(&term[field]).iter().filter_map(Value::as_str).all(|key| {
            let own = &holder["metadata"]["labels"][key];
            own.is_null() || (labels[key] == *own) == is_same
        })
    };
    is_in_namespace
        && selectors::selects(&term["labelSelector"], labels)
        && compares("matchLabelKeys", true)
        && compares("mismatchLabelKeys", false)
}

fn namespace_labels(name: &Value, store: &Store) -> Value {
    let stored = store.get(&Key::new(Kind::Namespace, name.as_str().unwrap_or_default())).unwrap_or_default();
    crate::fragments::merged(stored["metadata"]["labels"].clone(), json!({"kubernetes.io/metadata.name": name}))
}

fn share_a_port(one: &Value, other: &Value) -> bool {
    host_ports(one).any(|(number, protocol, address)| {
        host_ports(other).any(|theirs| {
            (number, protocol) == (theirs.0, theirs.1) && address.zip(theirs.2).is_none_or(|(own, their)| own == their)
        })
    })
}

/// Each with its protocol, and its address unless it is on all of them.
fn host_ports(spec: &Value) -> impl Iterator<Item = (u64, &str, Option<&str>)> {
    let sidecars = items(&spec["initContainers"]).iter().filter(|own| own["restartPolicy"] == "Always");
    items(&spec["containers"]).iter().chain(sidecars).flat_map(|own| items(&own["ports"])).filter_map(|port| {
        let on_host_network = if spec["hostNetwork"] == true { port["containerPort"].as_u64() } else { None };
        let number = port["hostPort"].as_u64().filter(|number| *number > 0).or(on_host_network)?;
        let address = port["hostIP"].as_str().filter(|address| !["", "0.0.0.0"].contains(address));
        Some((number, port["protocol"].as_str().unwrap_or("TCP"), address))
    })
}
