//! Patterns for the CRDs, and the CEL rules that are shared or put together from parts. The others are on their fields.
//!
//! `validate` applies the same rules where there is no API server, so a change to a rule belongs there too.

use schemars::Schema;
use serde_json::{Value, json};

use crate::names;

pub const QUANTITY: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$";
pub const PERCENT_OR_QUANTITY: &str = r"^((\d{1,2}(\.\d{1,2})?|100(\.0{1,2})?)%||(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?)$";
pub const LABEL_KEY: &str =
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$";
pub const LABEL_VALUE: &str = r"^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$";
pub const DURATION: &str = r"^([0-9]+(s|m|h))+$";
pub const DURATION_OR_NEVER: &str = r"^(([0-9]+(s|m|h))+|Never)$";
pub const VOLUME_SIZE: &str = r"^((?:[1-9][0-9]{0,3}|[1-4][0-9]{4}|[5][0-8][0-9]{3}|59000)Gi|(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|[6][0-3][0-9]{3}|64000)G|([1-9]||[1-5][0-7]|58)Ti|([1-9]||[1-5][0-9]|6[0-3]|64)T)$";

pub const RESERVABLE: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];
pub const EVICTION_SIGNALS: [&str; 6] = [
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
];
pub const OWN_TAGS: [&str; 4] = [names::CLUSTER_NAME_TAG, names::NODE_POOL, names::NODE_CLAIM, names::NODE_CLASS];

/// Adds a rule to the schema at `pointer`, a JSON pointer from `schema`.
fn add_at(schema: &mut Schema, pointer: &str, rule: &str, message: &str) {
    if let Some(Value::Object(target)) = schema.pointer_mut(pointer)
        && let Value::Array(rules) = target.entry("x-kubernetes-validations").or_insert(json!([]))
    {
        rules.push(json!({"rule": rule, "message": message}));
    }
}

fn add(schema: &mut Schema, rule: &str, message: &str) {
    add_at(schema, "", rule, message);
}

/// For `#[schemars(transform = cel(..))]`: adds a rule to the schema of that type or field.
pub fn cel(rule: &'static str, message: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| add(schema, rule, message)
}

fn set_at(schema: &mut Schema, pointer: &str, keyword: &str, value: Value) {
    if let Some(Value::Object(target)) = schema.pointer_mut(pointer) {
        target.insert(keyword.to_owned(), value);
    }
}

pub fn not_empty(schema: &mut Schema) {
    add(schema, "self != ''", "must not be empty");
}

pub fn atomic_list(schema: &mut Schema) {
    schema.insert("x-kubernetes-list-type".into(), json!("atomic"));
}

pub fn list_by_type(schema: &mut Schema) {
    schema.insert("x-kubernetes-list-type".into(), json!("map"));
    schema.insert("x-kubernetes-list-map-keys".into(), json!(["type"]));
}

/// A claim's conditions may lack a reason and a message.
pub fn claim_conditions(schema: &mut Schema) {
    list_by_type(schema);
    set_at(schema, "/items", "required", json!(["type", "status", "lastTransitionTime"]));
    set_at(schema, "/items/properties/reason", "pattern", json!("^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?|)$"));
    if let Some(Value::Object(reason)) = schema.pointer_mut("/items/properties/reason") {
        reason.remove("minLength");
    }
}

/// The rules on a label key, as tests of the CEL variable `key`.
fn key_rules(key: &str, in_pool: bool) -> Vec<(String, &'static str)> {
    let only = |allowed: &[&str], domain: &str| {
        format!("{key} in {} || !{key}.find('^[^/]+').endsWith('{domain}')", json!(allowed))
    };
    let mut rules = vec![
        (format!("{key} != '{}'", names::HOSTNAME), "kubernetes.io/hostname is set by the kubelet"),
        (only(&[names::CAPACITY_TYPE, names::NODE_POOL], "karpenter.sh"), "the karpenter.sh domain is reserved"),
        (
            only(&names::AWS_LABELS, "karpenter.k8s.aws"),
            "the karpenter.k8s.aws domain is reserved for its well-known labels",
        ),
    ];
    if in_pool {
        rules.push((format!("{key} != '{}'", names::NODE_POOL), "karpenter.sh/nodepool is set from the pool's name"));
    }
    rules
}

fn requirements(schema: &mut Schema, in_pool: bool) {
    atomic_list(schema);
    add(schema, "self.all(r, r.operator != 'In' || r.values.size() > 0)", "In needs at least one value");
    let has_bound = "r.values.size() == 1 && int(r.values[0]) >= 0";
    let rule = format!("self.all(r, !(r.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || ({has_bound}))");
    add(schema, &rule, "Gt, Lt, Gte and Lte take exactly one integer that is not negative");
    if schema.pointer("/items/properties/minValues").is_some() {
        let rule = "self.all(r, r.operator != 'In' || !has(r.minValues) || r.values.size() >= r.minValues)";
        add(schema, rule, "In needs at least minValues values");
    }
    for (rule, message) in key_rules("self", in_pool) {
        add_at(schema, "/items/properties/key", &rule, message);
    }
}

pub fn pool_requirements(schema: &mut Schema) {
    requirements(schema, true);
}

pub fn claim_requirements(schema: &mut Schema) {
    requirements(schema, false);
}

pub fn overlay_requirements(schema: &mut Schema) {
    schema.pointer_mut("/items/properties").and_then(Value::as_object_mut).map(|fields| fields.remove("minValues"));
    requirements(schema, false);
    add(schema, "self.all(r, r.operator != 'NotIn' || r.values.size() > 0)", "NotIn needs at least one value");
}

pub fn template_labels(schema: &mut Schema) {
    for (rule, message) in key_rules("key", true) {
        add(schema, &format!("self.all(key, {rule})"), message);
    }
    set_at(schema, "/additionalProperties", "maxLength", json!(63));
    set_at(schema, "/additionalProperties", "pattern", json!(LABEL_VALUE));
}

pub fn budgets(schema: &mut Schema) {
    atomic_list(schema);
    add(schema, "self.all(b, has(b.schedule) == has(b.duration))", "schedule and duration go together");
    set_at(schema, "/items", "required", json!(["nodes"]));
}

pub fn selector_tags(schema: &mut Schema) {
    schema.insert("maxProperties".into(), json!(20));
    add(schema, "self.all(key, key != '' && self[key] != '')", "tag keys and values must not be empty");
}

/// Each term needs one of `any`.
fn terms(schema: &mut Schema, any: &[&str]) {
    schema.insert("maxItems".into(), json!(30));
    add(schema, &format!("self.all(t, {})", has_any(any)), &format!("each term needs one of {}", any.join(", ")));
}

fn has_any(fields: &[&str]) -> String {
    fields.iter().map(|field| format!("has(t.{field})")).collect::<Vec<_>>().join(" || ")
}

/// Forbids `field` in one term with any of `others`. With the quantifier `exists`, one such term fails the rule. With
/// `all`, it fails only if every term is like that, as in Karpenter's CRDs.
fn exclusive(schema: &mut Schema, quantifier: &str, field: &str, others: &[&str]) {
    let rule = format!("!self.{quantifier}(t, has(t.{field}) && ({}))", has_any(others));
    add(schema, &rule, &format!("{field} cannot share a term with {}", others.join(", ")));
}

pub fn subnet_terms(schema: &mut Schema) {
    add(schema, "self.size() > 0", "needs at least one term");
    terms(schema, &["tags", "id"]);
    exclusive(schema, "all", "id", &["tags"]);
}

pub fn security_group_terms(schema: &mut Schema) {
    add(schema, "self.size() > 0", "needs at least one term");
    terms(schema, &["tags", "id", "name"]);
    exclusive(schema, "all", "id", &["tags", "name"]);
    exclusive(schema, "all", "name", &["tags", "id"]);
}

pub fn ami_terms(schema: &mut Schema) {
    terms(schema, &["tags", "id", "name", "alias", "ssmParameter"]);
    exclusive(schema, "exists", "id", &["alias", "tags", "name", "owner"]);
    exclusive(schema, "exists", "alias", &["id", "tags", "name", "owner"]);
    add(schema, "self.size() == 1 || self.all(t, !has(t.alias))", "an alias must be the only term");
}

pub fn reservation_terms(schema: &mut Schema) {
    terms(schema, &["tags", "id", "instanceMatchCriteria"]);
    exclusive(schema, "all", "id", &["tags", "ownerID", "instanceMatchCriteria"]);
}

pub fn instance_tags(schema: &mut Schema) {
    add(schema, "self.all(key, key != '')", "tag keys must not be empty");
    add(schema, "self.all(key, !key.startsWith('kubernetes.io/cluster'))", "kubernetes.io/cluster tags are reserved");
    for tag in OWN_TAGS {
        add(schema, &format!("!('{tag}' in self)"), &format!("the tag {tag} is reserved"));
    }
}

pub fn kubelet(schema: &mut Schema) {
    let (high, low) = ("imageGCHighThresholdPercent", "imageGCLowThresholdPercent");
    let rule = format!("!has(self.{high}) || !has(self.{low}) || self.{high} > self.{low}");
    add(schema, &rule, &format!("{high} must be above {low}"));
    for (one, other) in [("evictionSoft", "evictionSoftGracePeriod"), ("evictionSoftGracePeriod", "evictionSoft")] {
        let rule = format!("!has(self.{one}) || self.{one}.all(signal, signal in self.{other})");
        add(schema, &rule, &format!("each signal in {one} must also be in {other}"));
    }
}

pub fn eviction_signals(schema: &mut Schema) {
    let message = format!("keys must be among {}", EVICTION_SIGNALS.join(", "));
    add(schema, &format!("self.all(key, key in {})", json!(EVICTION_SIGNALS)), &message);
}

pub fn eviction_thresholds(schema: &mut Schema) {
    eviction_signals(schema);
    set_at(schema, "/additionalProperties", "pattern", json!(PERCENT_OR_QUANTITY));
}

pub fn reserved(schema: &mut Schema) {
    let message = format!("keys must be among {}", RESERVABLE.join(", "));
    add(schema, &format!("self.all(key, key in {})", json!(RESERVABLE)), &message);
    add(schema, "self.all(key, !self[key].startsWith('-'))", "amounts must not be negative");
    set_at(schema, "/additionalProperties", "pattern", json!(QUANTITY));
}
