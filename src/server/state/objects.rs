//! The gauges with a series for each node, pod or offering.

use std::collections::{BTreeMap, BTreeSet};

use fleetwright_actors::observer::Observer;
use fleetwright_engine::model::{Pod, Role, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::resources::Resources;

use super::by_resource;
use super::gauges::*;
use crate::server::exposition::{Exposition, Labels};

const MIB: f64 = 1_048_576.0;

fn yes_or_no(holds: bool) -> &'static str {
    if holds { "true" } else { "false" }
}

pub fn nodes(out: &mut Exposition, snapshot: &Snapshot) {
    for node in snapshot.nodes().values() {
        let mut labels =
            Labels::of([("node_name", node.name.as_str()), ("managed", yes_or_no(snapshot.claim_of(node).is_some()))]);
        for (key, value) in
            node.labels.iter().filter(|(key, _)| names::is_offering_label(key) || key.as_str() == names::NODE_POOL)
        {
            labels = labels.and(&key.rsplit('/').next().unwrap_or_default().replace('-', "_"), &value);
        }
        let sum = |only_daemons: bool, of: fn(&Pod) -> Resources| -> Resources {
            snapshot
                .pods_on(&node.name)
                .filter(|pod| !only_daemons || matches!(pod.role, Role::Daemon(_)))
                .map(|pod| of(pod))
                .sum()
        };
        for (gauge, amounts) in [
            (ALLOCATABLE, node.allocatable),
            (POD_REQUESTS, sum(false, |pod| pod.class.requests)),
            (POD_LIMITS, sum(false, |pod| *pod.limits)),
            (DAEMON_REQUESTS, sum(true, |pod| pod.class.requests)),
            (DAEMON_LIMITS, sum(true, |pod| *pod.limits)),
        ] {
            by_resource(out, gauge, &labels, amounts.present());
        }
        by_resource(
            out,
            OVERHEAD,
            &labels,
            node.capacity.present().map(|(own, whole)| (own, whole.saturating_sub(node.allocatable[own]))),
        );
    }
}

pub fn pods(out: &mut Exposition, snapshot: &Snapshot) {
    for pod in snapshot.pod_ids().filter_map(|id| snapshot.pod(id)) {
        let node = pod.node.as_ref().and_then(|name| snapshot.nodes().get(name));
        let label = |key| node.and_then(|node| node.labels.get(key)).map_or("", |value| value.as_str());
        let owner = pod.owner.as_ref().map(|owner| {
            format!(
                "/apis/{}/namespaces/{}/{}s/{}",
                owner.api_version,
                pod.id.namespace,
                owner.kind.to_lowercase(),
                owner.name
            )
        });
        let labels = Labels::of([
            ("name", pod.id.name.as_str()),
            ("namespace", &pod.id.namespace),
            ("owner", owner.as_deref().unwrap_or_default()),
            ("node", pod.node.as_deref().unwrap_or_default()),
            ("scheduled", yes_or_no(pod.node.is_some())),
            ("phase", if pod.has_started { "Running" } else { "Pending" }),
            ("ready", yes_or_no(pod.is_ready)),
            ("managed", yes_or_no(!label(names::NODE_POOL).is_empty())),
            ("nodepool", label(names::NODE_POOL)),
            ("zone", label(names::ZONE)),
            ("arch", label(names::ARCH)),
            ("capacity_type", label(names::CAPACITY_TYPE)),
            ("instance_type", label(names::INSTANCE_TYPE)),
        ]);
        out.set(POD_STATE, &labels, 1.0);
    }
}

/// An offering that several classes have is available if any of them can launch it.
pub fn offerings(out: &mut Exposition, controller: &Observer, snapshot: &Snapshot) {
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
        out.set(OFFERING_AVAILABLE, labels, u8::from(is_available).into());
    }
}
