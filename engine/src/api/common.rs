//! Parts that the kinds share.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as CoreQuantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::rules;
use crate::error::{FieldError, FieldResult};
use crate::names;
use crate::requirements::{Operator, Requirement, Requirements};
use crate::taints::{self, Effect};

/// The spec of a kind of custom resource, which also tells how the kind is served.
pub trait Spec: JsonSchema + Serialize + DeserializeOwned {
    type Status: JsonSchema + Serialize + DeserializeOwned + Default;

    const GROUP: &'static str;
    const VERSION: &'static str = "v1";
    const CATEGORY: &'static str = "karpenter";
    const SCOPE: &'static str = "Cluster";
    const KIND: &'static str;
    const PLURAL: &'static str;
    const SHORT_NAMES: &'static [&'static str] = &[];
    const DESCRIPTION: &'static str;
    const COLUMNS: &'static [Column];
    /// The JSON paths of the desired and the current replicas, for the scale subresource.
    const SCALE: Option<(&'static str, &'static str)> = None;

    fn api_version() -> String {
        format!("{}/{}", Self::GROUP, Self::VERSION)
    }
}

/// A column of `kubectl get`, as a CRD states it.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    name: &'static str,
    json_path: &'static str,
    #[serde(rename = "type")]
    kind: &'static str,
    priority: Option<i32>,
}

impl Column {
    pub const READY: Self = Self::text("Ready", r#".status.conditions[?(@.type=="Ready")].status"#);
    pub const AGE: Self = Self { kind: "date", ..Self::text("Age", ".metadata.creationTimestamp") };

    pub const fn text(name: &'static str, json_path: &'static str) -> Self {
        Self { name, json_path, kind: "string", priority: None }
    }

    pub const fn integer(name: &'static str, json_path: &'static str) -> Self {
        Self { kind: "integer", ..Self::text(name, json_path) }
    }

    /// Shown only with `-o wide`.
    pub const fn wide(self) -> Self {
        Self { priority: Some(1), ..self }
    }
}

/// A custom resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", bound = "")]
pub struct Object<S: Spec> {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    pub spec: S,
    #[serde(default)]
    pub status: S::Status,
}

impl<S: Spec> Object<S> {
    pub fn new(metadata: ObjectMeta, spec: S) -> Self {
        Self { api_version: S::api_version(), kind: S::KIND.to_owned(), metadata, spec, status: S::Status::default() }
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == name)
    }

    pub fn as_owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: S::api_version(),
            kind: S::KIND.to_owned(),
            name: self.name().to_owned(),
            uid: self.metadata.uid.clone().unwrap_or_default(),
            block_owner_deletion: Some(true),
            controller: None,
        }
    }
}

/// A quantity, which YAML may spell as a number or as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "CoreQuantity")]
pub struct Quantity(pub String);

impl From<CoreQuantity> for Quantity {
    fn from(quantity: CoreQuantity) -> Self {
        Self(quantity.0)
    }
}

impl From<String> for Quantity {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "pattern": rules::QUANTITY,
            "x-kubernetes-int-or-string": true,
        })
    }
}

pub type ResourceList = BTreeMap<String, Quantity>;

/// A resource list in the form that `Resources::parse` takes.
pub fn amounts(list: &ResourceList) -> impl Iterator<Item = (&String, &String)> {
    list.iter().map(|(name, quantity)| (name, &quantity.0))
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelRequirement {
    /// The node label to constrain.
    #[schemars(length(max = 316), regex(pattern = rules::LABEL_KEY))]
    pub key: String,
    /// How the label must relate to the values.
    pub operator: Operator,
    /// At least one value for In, exactly one integer for Gt, Lt, Gte and Lte, and none for Exists and DoesNotExist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Vec<String>,
    /// The fewest distinct values of this label that a launch must be able to choose from.
    #[schemars(range(min = 1, max = 50))]
    pub min_values: Option<i32>,
}

impl LabelRequirement {
    pub fn one_of(key: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values = values.into_iter().map(|value| value.to_string()).collect();
        Self { key: key.to_owned(), operator: Operator::In, values, min_values: None }
    }
}

/// The intersection of a list of requirements, with each label under its current name.
pub fn merge(list: &[LabelRequirement]) -> Result<Requirements, FieldError> {
    let mut all = Requirements::default();
    for (at, item) in list.iter().enumerate() {
        let requirement = Requirement::new(item.operator, &item.values);
        all.add(names::canonical(&item.key), &requirement.under(format_args!("requirements[{at}]"))?);
    }
    Ok(all)
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    /// The key that a toleration must match.
    #[schemars(length(min = 1), regex(pattern = rules::LABEL_KEY))]
    pub key: String,
    /// The value that a toleration with the operator Equal must match.
    #[schemars(regex(pattern = rules::LABEL_KEY))]
    pub value: Option<String>,
    /// What happens to pods that do not tolerate the taint.
    pub effect: Effect,
    /// When the taint was put on the node.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub time_added: Option<Time>,
}

impl From<&Taint> for taints::Taint {
    fn from(taint: &Taint) -> Self {
        let value = taint.value.as_deref().unwrap_or_default().into();
        Self { key: (&taint.key).into(), value, effect: taint.effect }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeClassRef {
    /// The API group of the node class: karpenter.k8s.aws.
    #[schemars(regex(pattern = r"^([^/]*|karpenter\.k8s\.aws/v1)$"), transform = rules::not_empty)]
    pub group: String,
    /// The kind of the node class: EC2NodeClass.
    #[schemars(transform = rules::not_empty)]
    pub kind: String,
    /// The name of the node class.
    #[schemars(transform = rules::not_empty)]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect of the object that this condition is about.
    #[serde(rename = "type")]
    #[schemars(length(max = 316), regex(pattern = rules::LABEL_KEY))]
    pub kind: String,
    /// Whether the condition holds.
    pub status: ConditionStatus,
    /// The cause, in one word for programs.
    #[serde(default)]
    #[schemars(!default, length(min = 1, max = 1024), regex(pattern = "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"))]
    pub reason: String,
    /// The cause, for people.
    #[serde(default)]
    #[schemars(!default, length(max = 32768))]
    pub message: String,
    /// When the status last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Time,
    /// The generation of the object that this condition was worked out from.
    #[schemars(range(min = 0))]
    pub observed_generation: Option<i64>,
}

/// A condition without its transition time and generation, which [`Conditions::set`] adds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: &'static str,
    pub status: ConditionStatus,
    pub reason: String,
    pub message: String,
}

impl Finding {
    pub fn holds(kind: &'static str) -> Self {
        Self::new(kind, ConditionStatus::True, kind, "")
    }

    pub fn fails(kind: &'static str, reason: &str, message: impl ToString) -> Self {
        Self::new(kind, ConditionStatus::False, reason, message)
    }

    pub fn pending(kind: &'static str, reason: &str, message: impl ToString) -> Self {
        Self::new(kind, ConditionStatus::Unknown, reason, message)
    }

    pub fn new(kind: &'static str, status: ConditionStatus, reason: &str, message: impl ToString) -> Self {
        // Messages quote users and AWS, and the API server refuses a status with an overlong one.
        Self { kind, status, reason: reason.to_owned(), message: message.to_string().chars().take(4096).collect() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub const READY: &'static str = "Ready";

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter()
    }

    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// The condition, if it has this status.
    pub fn with_status(&self, kind: &str, status: ConditionStatus) -> Option<&Condition> {
        self.get(kind).filter(|found| found.status == status)
    }

    /// When the condition became true, if it is.
    pub fn true_since(&self, kind: &str) -> Option<Timestamp> {
        self.with_status(kind, ConditionStatus::True).map(|found| found.last_transition_time.0)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.true_since(kind).is_some()
    }

    /// Records a finding. Its time moves only when its status does.
    pub fn set(&mut self, finding: Finding, generation: Option<i64>, now: Timestamp) {
        let unchanged = self.with_status(finding.kind, finding.status);
        let condition = Condition {
            kind: finding.kind.to_owned(),
            status: finding.status,
            reason: finding.reason,
            message: finding.message,
            last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
            observed_generation: generation,
        };
        match self.0.iter_mut().find(|old| old.kind == condition.kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }

    /// Sets `Ready` from its parts: it repeats the first that is false, or else the first that is not true.
    pub fn set_ready(&mut self, parts: &[&str], generation: Option<i64>, now: Timestamp) {
        let failed = parts.iter().find(|part| self.with_status(part, ConditionStatus::False).is_some());
        let finding = match failed.or_else(|| parts.iter().find(|part| !self.is_true(part))) {
            None => Finding::holds(Self::READY),
            Some(part) => match self.get(part) {
                Some(cause) if !cause.reason.is_empty() => {
                    Finding::new(Self::READY, cause.status, &cause.reason, &cause.message)
                }
                _ => Finding::pending(Self::READY, "AwaitingReconciliation", format!("{part} is not known yet")),
            },
        };
        self.set(finding, generation, now);
    }
}
