//! Where volumes let a pod run, and whose data is on a node.

use std::sync::Arc;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::model::Node;
use fleetwright_engine::names;
use serde_json::Value;

use crate::cluster::volumes::claims_of;
use crate::cluster::{Store, is_deleting, items};
use crate::promises::records::is_owned_by;
use crate::promises::selectors::{key_of, label, matches_a_term};

pub fn are_at_hand(pod: &Value, node: &Node, store: &Store) -> bool {
    claims_of(pod).all(|key| store.get(&key).is_ok_and(|claim| !is_deleting(&claim) && is_at_hand(&claim, node, store)))
}

fn is_at_hand(claim: &Value, node: &Node, store: &Store) -> bool {
    if let Some(name) = claim["spec"]["volumeName"].as_str() {
        return store.get(&Key::new(Kind::Volume, name)).is_ok_and(|volume| reaches(&volume, node));
    }
    let is_its_class = |(key, class): &(&Key, &Arc<Value>)| match claim["spec"]["storageClassName"].as_str() {
        Some(name) => key.name == name,
        None => class["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true",
    };
    let Some((key, class)) = store.list(Kind::StorageClass).find(is_its_class) else { return false };
    let is_free =
        |volume: &Value| volume["spec"]["storageClassName"] == key.name && volume["spec"]["claimRef"].is_null();
    let is_in = |topology: &Value| {
        let has_value =
            |own: &Value| items(&own["values"]).iter().any(|value| value.as_str() == label(node, key_of(own)));
        items(&topology["matchLabelExpressions"]).iter().all(has_value)
    };
    let has_source = match items(&class["allowedTopologies"]) {
        _ if class["provisioner"] == "kubernetes.io/no-provisioner" => {
            store.list(Kind::Volume).any(|(_, volume)| is_free(volume) && reaches(volume, node))
        }
        topologies => topologies.is_empty() || topologies.iter().any(is_in),
    };
    let selected = claim["metadata"]["annotations"][names::SELECTED_NODE].as_str();
    has_source
        && class["volumeBindingMode"] == "WaitForFirstConsumer"
        && selected.is_none_or(|name| name == node.name.as_str())
}

fn reaches(volume: &Value, node: &Node) -> bool {
    let zones = volume["metadata"]["labels"][names::ZONE].as_str();
    matches_a_term(&volume["spec"]["nodeAffinity"]["required"], node)
        && zones.is_none_or(|zones| zones.split("__").any(|zone| label(node, names::ZONE) == Some(zone)))
}

/// Whether both pods have a claim that only one may use.
pub fn exclude_each_other(one: &Value, other: &Value, store: &Store) -> bool {
    let is_exclusive = |claim: Arc<Value>| items(&claim["spec"]["accessModes"]).contains(&"ReadWriteOncePod".into());
    claims_of(one).any(|key| claims_of(other).any(|theirs| theirs == key) && store.get(&key).is_ok_and(is_exclusive))
}

/// The claims whose volume names the node, each with that volume.
pub fn stored_on<'a>(node: &'a str, store: &'a Store) -> impl Iterator<Item = (&'a Key, Arc<Value>)> {
    store.list(Kind::VolumeClaim).filter_map(move |(key, claim)| {
        let volume = store.get(&Key::new(Kind::Volume, claim["spec"]["volumeName"].as_str()?)).ok()?;
        let is_local = items(&volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"])
            .iter()
            .flat_map(|term| items(&term["matchExpressions"]).iter().chain(items(&term["matchFields"])))
            .any(|own| own["operator"] == "In" && items(&own["values"]).iter().any(|value| value == node));
        let goes_with_a_pod = is_owned_by(claim, "Pod");
        (is_local && !goes_with_a_pod && claim["metadata"]["deletionTimestamp"].is_null()).then_some((key, volume))
    })
}
