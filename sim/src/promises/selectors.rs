//! Label selectors, node requirements and the terms that select AWS's resources.

use fleetwright_engine::api::Tags;
use fleetwright_engine::model::Node;
use fleetwright_engine::names;
use fleetwright_engine::taints::{Effect, Taint};
use serde_json::Value;

use crate::cluster::items;

/// Whether a label with this value, or its absence, meets a `{key, operator, values}`.
pub fn meets(expression: &Value, value: Option<&str>) -> bool {
    let values = items(&expression["values"]);
    let is_listed = value.is_some_and(|value| values.iter().any(|listed| listed == value));
    let number = |text: Option<&str>| text?.parse::<i64>().ok();
    let order = number(value).zip(number(values.first().and_then(Value::as_str))).map(|(own, bound)| own.cmp(&bound));
    match expression["operator"].as_str().unwrap_or_default() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => order.is_some_and(|order| order.is_gt()),
        "Gte" => order.is_some_and(|order| order.is_ge()),
        "Lt" => order.is_some_and(|order| order.is_lt()),
        "Lte" => order.is_some_and(|order| order.is_le()),
        _ => false,
    }
}

pub fn key_of(expression: &Value) -> &str {
    expression["key"].as_str().unwrap_or_default()
}

/// A selector that is absent selects nothing, and an empty one everything.
pub fn selects(selector: &Value, labels: &Value) -> bool {
    selector.is_object()
        && selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(|own| meets(own, labels[key_of(own)].as_str()))
}

/// A node that is yet to be launched has each label under its current name only.
pub fn label<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.labels.get(key).or_else(|| node.labels.get(names::canonical(key))).map(|value| value.as_str())
}

/// Whether a pod with this spec selects the node, and tolerates its taints.
pub fn suits(spec: &Value, node: &Node) -> bool {
    is_selected(spec, node) && is_tolerated(spec, node)
}

pub fn is_selected(spec: &Value, node: &Node) -> bool {
    spec["nodeSelector"].as_object().into_iter().flatten().all(|(key, value)| label(node, key) == value.as_str())
        && matches_a_term(&spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"], node)
}

/// An affinity that is absent allows any node.
pub fn matches_a_term(required: &Value, node: &Node) -> bool {
    let is_met = |term: &Value| {
        let (labels, fields) = (items(&term["matchExpressions"]), items(&term["matchFields"]));
        labels.len() + fields.len() > 0
            && labels.iter().all(|own| meets(own, label(node, key_of(own))))
            && fields.iter().all(|own| meets(own, Some(&node.name)))
    };
    required.is_null() || items(&required["nodeSelectorTerms"]).iter().any(is_met)
}

pub fn is_tolerated(spec: &Value, node: &Node) -> bool {
    let mut taints = node.taints.iter().filter(|taint| taint.effect != Effect::PreferNoSchedule);
    taints.all(|taint| items(&spec["tolerations"]).iter().any(|own| tolerates(own, taint)))
}

fn tolerates(toleration: &Value, taint: &Taint) -> bool {
    let field = |name: &str| toleration[name].as_str().unwrap_or_default();
    let effect = if taint.effect == Effect::NoExecute { "NoExecute" } else { "NoSchedule" };
    ["", taint.key.as_str()].contains(&field("key"))
        && ["", effect].contains(&field("effect"))
        && (field("operator") == "Exists" || field("value") == taint.value.as_str())
}

/// Whether one of a node class's terms selects the resource, by its id or by all of the term's tags.
pub fn finds(terms: &Value, id: &str, tags: &Tags) -> bool {
    let has = |(key, wanted): (&String, &Value)| tags.get(key).is_some_and(|value| wanted == value || wanted == "*");
    items(terms).iter().any(|term| term["id"] == id || term["tags"].as_object().is_some_and(|all| all.iter().all(has)))
}
