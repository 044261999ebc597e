//! The gauges with a series for each node, pod or offering.

use std::collections::{BTreeMap, BTreeSet};

use fleetwright_actors::controller::observer::Observer;
use fleetwright_engine::model::{Node, Pod, Role, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::resources::{Resource, Resources};

use super::by_resource;
use super::gauges::*;
use crate::server::exposition::{Exposition, Labels};

const MIB: f64 = 1_048_576.0;

fn true_or_false(holds: bool) -> &'static str {
    if holds { "true" } else { "false" }
}

pub fn nodes(out: &mut Exposition<'_>, snapshot: &Snapshot) {
    let labelled = Vec::from_iter(snapshot.nodes().values().map(|node| {
        let managed = true_or_false(snapshot.claim_of(node).is_some());
        let own = Labels::of([("node_name", node.name.as_str()), ("managed", managed)]);
        let shown =
            node.labels.iter().filter(|(key, _)| names::is_offering_label(key) || key.as_str() == names::NODE_POOL);
        let name = |key: &str| key.rsplit('/').next().unwrap_or_default().replace('-', "_");
        (node, shown.fold(own, |labels, (key, value)| labels.and(&name(&key), &value)))
    }));
    let mut stream = |gauge, amounts: &dyn Fn(&Node) -> Vec<(Resource, i64)>| {
        let series = labelled.iter().flat_map(|(node, labels)| by_resource(labels.clone(), amounts(node).into_iter()));
        out.stream(gauge, series);
    };
    let sum = |node: &Node, only_daemons: bool, of: fn(&Pod) -> Resources| {
        let pods = snapshot.pods_on(&node.name).filter(|pod| !only_daemons || matches!(pod.role, Role::Daemon(_)));
        pods.map(|pod| of(pod)).sum::<Resources>().present().collect()
    };
    stream(ALLOCATABLE, &|node| node.allocatable.present().collect());
    stream(POD_REQUESTS, &|node| sum(node, false, |pod| pod.class.requests));
    stream(POD_LIMITS, &|node| sum(node, false, |pod| *pod.limits));
    stream(DAEMON_REQUESTS, &|node| sum(node, true, |pod| pod.class.requests));
    stream(DAEMON_LIMITS, &|node| sum(node, true, |pod| *pod.limits));
    stream(OVERHEAD, &|node| {
        node.capacity.present().map(|(own, whole)| (own, whole.saturating_sub(node.allocatable[own]))).collect()
    });
}

pub fn pods(out: &mut Exposition<'_>, snapshot: &Snapshot) {
    let series = snapshot.pod_ids().filter_map(|id| snapshot.pod(id)).map(|pod| {
        let node = pod.node.as_ref().and_then(|name| snapshot.nodes().get(name));
        let label = |key| node.and_then(|node| node.labels.get(key)).map_or("", |value| value.as_str());
        let owner = pod.owner.as_ref().map(|owner| {
            let plural = owner.kind.to_lowercase() + "s";
            format!("/apis/{}/namespaces/{}/{plural}/{}", owner.api_version, pod.id.namespace, owner.name)
        });
        let labels = Labels::of([
            ("name", pod.id.name.as_str()),
            ("namespace", &pod.id.namespace),
            ("owner", owner.as_deref().unwrap_or_default()),
            ("node", pod.node.as_deref().unwrap_or_default()),
            ("scheduled", true_or_false(pod.node.is_some())),
            ("phase", if pod.has_started { "Running" } else { "Pending" }),
            ("ready", true_or_false(pod.is_ready)),
            ("managed", true_or_false(!label(names::NODE_POOL).is_empty())),
            ("nodepool", label(names::NODE_POOL)),
            ("zone", label(names::ZONE)),
            ("arch", label(names::ARCH)),
            ("capacity_type", label(names::CAPACITY_TYPE)),
            ("instance_type", label(names::INSTANCE_TYPE)),
        ]);
        (labels, 1.0)
    });
    out.stream(POD_STATE, series);
}

/// An offering that several classes have is available if any of them can launch it.
pub fn offerings(out: &mut Exposition<'_>, controller: &Observer, snapshot: &Snapshot) {
    let (mut all, mut types) = (BTreeMap::new(), BTreeSet::new());
    for (offerings, exclusions) in snapshot.classes.keys().filter_map(|class| controller.offerings(class, None)) {
        let available = offerings.without(offerings.all(), &exclusions);
        for at in offerings.all().ones() {
            let (offering, kind) = (offerings.get(at), offerings.type_of(at));
            let key = (kind.name.clone(), offering.capacity_type, offering.zone.clone());
            all.entry(key).or_insert((offering.price, false)).1 |= available.contains(at);
            if types.insert(kind.name.clone()) {
                let number = |key| kind.labels.get(key).and_then(|value| value.parse().ok()).unwrap_or(0.0);
                let labels = &Labels::of([("instance_type", kind.name.as_str())]);
                out.set(TYPE_CPU, labels, number(names::INSTANCE_CPU));
                out.set(TYPE_MEMORY, labels, number(names::INSTANCE_MEMORY) * MIB);
            }
        }
    }
    for ((kind, terms, zone), (price, is_available)) in all {
        let labels = &Labels::of([("instance_type", kind.as_str()), ("capacity_type", terms.name()), ("zone", &zone)]);
        out.set(OFFERING_PRICE, labels, price.dollars());
        out.set(OFFERING_AVAILABLE, labels, is_available.into());
    }
}
