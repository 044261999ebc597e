//! The claim that is made for a node whose own was lost, so that the node is drained like any other when it goes.

use std::collections::BTreeMap;

use fleetwright_engine::api::{NodeClaim, NodeClaimSpec, NodeClassRef, NodeClassSpec, NodePool, Spec};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::names;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::ports::cloud::Instance;
use crate::protocol::launch_record::{Launched, Record, State};

/// It has the record of a finished launch from the start, so that nothing is ever launched for it. It has no taints,
/// since the Node has its own, and no `terminationGracePeriod`, since nobody has asked for the node's end.
pub fn claim_for(instance: &Instance, node: &Node, pool: Option<&NodePool>) -> NodeClaim {
    let tag = |key| instance.tags.get(key).cloned().unwrap_or_default();
    let mut labels = node.metadata.labels.clone().unwrap_or_default();
    labels.retain(|key, _| ![names::HOSTNAME, names::REGISTERED, names::INITIALIZED].contains(&key.as_str()));
    labels.extend([names::NODE_POOL, names::NODE_CLASS].map(|key| (key.to_owned(), tag(key))));
    // The Node has a copy of the hashes that tell whether it has drifted.
    let mut annotations: BTreeMap<_, _> = node.metadata.annotations.clone().unwrap_or_default();
    annotations.retain(|key, _| key.starts_with("karpenter.") && key.contains("-hash"));
    let own = [
        (names::RECOVERED, "true".to_owned()),
        (names::BOUGHT_FOR, String::new()),
        (names::REASON, "for a node whose claim was lost".to_owned()),
        (names::ADDRESS, instance.private_address.map_or("none".to_owned(), |address| address.to_string())),
    ];
    annotations.extend(own.map(|(key, value)| (key.to_owned(), value)));
    let is_reserved = instance.reservation.is_some() && labels.contains_key(names::RESERVATION);
    let launched = Launched {
        instance_id: instance.id.clone(),
        instance_type: instance.instance_type.clone(),
        zone: instance.zone.clone(),
        capacity_type: if is_reserved { CapacityType::Reserved } else { instance.capacity_type },
        image_id: instance.image_id.clone(),
    };
    let metadata = ObjectMeta {
        // A second try finds the name taken.
        name: Some(format!("{}-{}", tag(names::NODE_POOL), instance.id)),
        labels: Some(labels),
        annotations: Some(annotations),
        finalizers: Some(vec![names::TERMINATION_FINALIZER.to_owned()]),
        owner_references: pool.map(|pool| vec![pool.as_owner()]),
        ..ObjectMeta::default()
    };
    let (group, kind) = (NodeClassSpec::GROUP.to_owned(), NodeClassSpec::KIND.to_owned());
    let spec = NodeClaimSpec {
        node_class_ref: NodeClassRef { group, kind, name: tag(names::NODE_CLASS) },
        requirements: Vec::new(),
        resources: None,
        taints: Vec::new(),
        startup_taints: Vec::new(),
        expire_after: pool.map_or("Never".to_owned(), |pool| pool.spec.template.spec.expire_after.clone()),
        termination_grace_period: None,
    };
    let mut claim = NodeClaim::new(metadata, spec);
    let record = Record { batch: tag(names::LAUNCH), attempt: 1, called: Vec::new(), state: State::Launched(launched) };
    record.store(&mut claim);
    claim
}
