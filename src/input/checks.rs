//! Decodes a manifest, and refuses what an API server would.

use fleetwright_actors::settings::Settings;
use fleetwright_engine::api::{
    self, CapacityBuffer, CapacityBufferSpec, NodeClass, NodeClassSpec, NodeOverlay, NodeOverlaySpec, NodePool,
    NodePoolSpec,
};
use fleetwright_engine::error::{FieldError, decode};
use fleetwright_engine::labels::Labels;
use fleetwright_engine::model::{ContextKind, NamespacedName, Node, PodClass, PodVolume, Pool, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::offerings::overlays::Overlay;
use fleetwright_engine::requirements::Requirements;
use fleetwright_engine::resources::Resource;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{BadInput, Manifest};
use crate::output;

/// More than any cluster holds, and about what fits in memory.
const MOST_REPLICAS: i32 = 1_000_000;

const KNOWN: [(&str, &[&str]); 6] = [
    ("autoscaling.x-k8s.io", &["CapacityBuffer"]),
    ("", &["Pod", "Node", "LimitRange", "PersistentVolumeClaim", "PersistentVolume"]),
    ("apps", &["Deployment", "DaemonSet", "ReplicaSet", "StatefulSet"]),
    ("batch", &["Job"]),
    ("karpenter.sh", &["NodePool", "NodeClaim", "NodeOverlay"]),
    ("karpenter.k8s.aws", &["EC2NodeClass"]),
];

/// An object of a kind that bears on which nodes are needed.
pub enum Typed {
    Pool(Box<NodePool>),
    Class(Box<NodeClass>),
    Overlay(Box<NodeOverlay>),
    Buffer(Box<CapacityBuffer>),
    Node(Box<Node>),
    Pod(Box<core::Pod>),
    Workload(Box<Workload>),
    Context(ContextKind),
}

/// A Deployment, ReplicaSet, StatefulSet or Job.
pub struct Workload {
    pub template: core::PodTemplateSpec,
    /// How many pods it wants to run at once.
    pub replicas: usize,
    /// Which pods are its own.
    pub selector: Requirements,
    pub first_ordinal: usize,
    /// Those that it adds to each pod.
    pub volumes: Vec<PodVolume>,
}

impl Manifest {
    /// `None` for any other kind.
    pub fn typed(&self) -> Result<Option<Typed>, BadInput> {
        let typed = self.decode().map_err(|error| self.at_field(&error))?;
        let is_generated = self.object["metadata"]["generateName"].is_string();
        if typed.is_some() && self.name().is_empty() && !is_generated {
            return Err(self.error("metadata.name: is required"));
        }
        Ok(typed)
    }

    fn decode(&self) -> Result<Option<Typed>, FieldError> {
        let object = &self.object;
        let typed = match (self.group(), self.kind()) {
            ("karpenter.sh", "NodePool") => {
                let pool = self.custom::<NodePoolSpec>()?;
                Pool::of(&pool)?.disruption_problem.map_or(Ok(()), Err)?;
                for name in pool.spec.limits.keys().filter(|name| *name != "nodes" && Resource::named(name).is_none()) {
                    let problem = "limits nothing, as no node has such a resource";
                    output::tell(format_args!("notice: {self}: spec.limits.{name} {problem}"));
                }
                if let Some(yaml) = pool.annotation(names::POOL_CONFIG) {
                    let field = format!("metadata.annotations[{}]", names::POOL_CONFIG);
                    let settings = Settings::default().for_pool(yaml).map_err(|error| FieldError::new(field, error))?;
                    super::tell_of_retired(self, &settings);
                }
                Typed::Pool(pool.into())
            }
            ("karpenter.k8s.aws", "EC2NodeClass") => {
                let class = self.custom::<NodeClassSpec>()?;
                api::validate::check_class(&class).and_then(|()| fleetwright_actors::user_data::check(&class))?;
                Typed::Class(class.into())
            }
            ("karpenter.sh", "NodeOverlay") => {
                let overlay = self.custom::<NodeOverlaySpec>()?;
                Overlay::of(&overlay)?;
                Typed::Overlay(overlay.into())
            }
            ("autoscaling.x-k8s.io", "CapacityBuffer") => Typed::Buffer(self.custom::<CapacityBufferSpec>()?.into()),
            ("", "Node") => Typed::Node(Node::of(&strict(object)?)?.into()),
            ("", "Pod") => {
                let pod: core::Pod = strict(object)?;
                check_pod(pod.spec.as_ref(), "spec")?;
                Typed::Pod(pod.into())
            }
            (group, kind) if let Some(kind) = ContextKind::named(group, kind) => {
                match kind {
                    ContextKind::DaemonSet => {
                        check_pod(strict::<DaemonSet>(object)?.spec.template.spec.as_ref(), "spec.template.spec")?;
                    }
                    ContextKind::LimitRange => _ = strict::<core::LimitRange>(object)?,
                    ContextKind::VolumeClaim => _ = strict::<core::PersistentVolumeClaim>(object)?,
                    ContextKind::Volume => _ = strict::<core::PersistentVolume>(object)?,
                    _ => {}
                }
                let id = NamespacedName { namespace: self.namespace().into(), name: self.name().into() };
                Snapshot::default().set_context(kind, &id, Some(object))?;
                Typed::Context(kind)
            }
            ("apps", "Deployment") => {
                let spec = strict::<Deployment>(object)?.spec;
                Typed::Workload(workload(spec.template, ("spec.replicas", spec.replicas), &spec.selector)?.into())
            }
            ("apps", "ReplicaSet") => {
                let spec = strict::<ReplicaSet>(object)?.spec;
                let template = spec.template.unwrap_or_default();
                Typed::Workload(workload(template, ("spec.replicas", spec.replicas), &spec.selector)?.into())
            }
            ("apps", "StatefulSet") => Typed::Workload(stateful_set(strict(object)?)?.into()),
            ("batch", "Job") => Typed::Workload(job(strict(object)?, self.name())?.into()),
            (group, kind) => return check_skipped(group, kind, &object["apiVersion"]).map(|()| None),
        };
        Ok(Some(typed))
    }

    fn custom<S: api::Spec>(&self) -> Result<api::Object<S>, FieldError>
    where
        api::Object<S>: DeserializeOwned,
    {
        let version = format!("{}/{}", S::GROUP, S::VERSION);
        if self.object["apiVersion"] != version {
            return Err(FieldError::new("apiVersion", format!("must be {version}, not {}", self.object["apiVersion"])));
        }
        let mut object = self.object.clone();
        api::validate::check_schema::<S>(&mut object)?;
        decode(&object)
    }
}

/// A misspelt kind or a missing group would change the plan unseen.
fn check_skipped(group: &str, kind: &str, version: &Value) -> Result<(), FieldError> {
    let mut known = KNOWN.iter().flat_map(|(group, kinds)| kinds.iter().map(move |kind| (*group, *kind)));
    match known.find(|(own, known)| (group == *own || group.is_empty()) && known.eq_ignore_ascii_case(kind)) {
        Some((_, known)) if known != kind => Err(FieldError::new("kind", format!("must be spelt {known}"))),
        Some((own, _)) if own != group => Err(FieldError::new("apiVersion", format!("{version} has no kind {kind}"))),
        None if group.starts_with("karpenter.") => {
            Err(FieldError::new("kind", format!("{version} has no kind {kind} that Fleetwright serves")))
        }
        _ => Ok(()),
    }
}

fn stateful_set(set: StatefulSet) -> Result<Workload, FieldError> {
    let spec = set.spec;
    let volume = |claim: &core::PersistentVolumeClaim| {
        let prefix = format!("{}-", claim.metadata.name.as_deref().unwrap_or_default());
        PodVolume::template(&prefix, "", &claim.spec.clone().unwrap_or_default())
    };
    let volumes = spec.volume_claim_templates.iter().flatten().map(volume).collect();
    let first = spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0);
    let own = workload(spec.template, ("spec.replicas", spec.replicas), &spec.selector)?;
    Ok(Workload { first_ordinal: first.try_into().unwrap_or(0), volumes, ..own })
}

fn job(job: Job, name: &str) -> Result<Workload, FieldError> {
    let (mut spec, status) = (job.spec.unwrap_or_default(), job.status.unwrap_or_default());
    let has_ended = (status.conditions.iter().flatten())
        .any(|condition| ["Complete", "Failed"].contains(&condition.type_.as_str()) && condition.status == "True");
    let left = match (spec.completions, status.succeeded.unwrap_or(0)) {
        _ if has_ended || spec.suspend == Some(true) => 0,
        (Some(wanted), done) => wanted.saturating_sub(done).max(0),
        (None, 0) => i32::MAX,
        (None, _) => 0,
    };
    // The API server labels a Job's pods, and selects them by that.
    let own = [("job-name".to_owned(), name.to_owned())];
    spec.template.metadata.get_or_insert_default().labels.get_or_insert_default().extend(own.clone());
    let selector = spec.selector.unwrap_or(LabelSelector { match_labels: Some(own.into()), ..Default::default() });
    workload(spec.template, ("spec.parallelism", Some(spec.parallelism.unwrap_or(1).min(left))), &selector)
}

fn workload(
    template: core::PodTemplateSpec,
    (field, replicas): (&str, Option<i32>),
    selector: &LabelSelector,
) -> Result<Workload, FieldError> {
    check_pod(template.spec.as_ref(), "spec.template.spec")?;
    let replicas = replicas.unwrap_or(1);
    if !(0..=MOST_REPLICAS).contains(&replicas) {
        return Err(FieldError::new(field, format!("must be from 0 to {MOST_REPLICAS}, not {replicas}")));
    }
    let selector = Requirements::of_selector(selector).map_err(|error| error.under("spec.selector"))?;
    let own: Labels = template.metadata.iter().flat_map(|meta| meta.labels.iter().flatten()).collect();
    if selector.is_empty() || !selector.matches(&own) {
        return Err(FieldError::new("spec.selector", "must select the labels in spec.template.metadata.labels"));
    }
    Ok(Workload { template, replicas: replicas as usize, selector, first_ordinal: 0, volumes: Vec::new() })
}

fn check_pod(spec: Option<&core::PodSpec>, path: &str) -> Result<(), FieldError> {
    let spec = spec.filter(|spec| !spec.containers.is_empty());
    let spec = spec.ok_or_else(|| FieldError::new(format!("{path}.containers"), "is required"))?;
    PodClass::of(spec, &"default".into(), &Labels::default()).map(drop).map_err(|error| error.under(path))
}

/// Decodes a built-in kind. A misspelt field in its spec is an error, as it would change the plan unseen.
fn strict<T: DeserializeOwned + Serialize>(object: &Value) -> Result<T, FieldError> {
    let typed: T = decode(object)?;
    match unknown_field(&object["spec"], &json!(typed)["spec"]) {
        Some(path) => Err(FieldError::new(format!("spec{path}"), "unknown field")),
        None => Ok(typed),
    }
}

/// The path of a field that was given and that decoding did not keep.
fn unknown_field(given: &Value, kept: &Value) -> Option<String> {
    match (given, kept) {
        (Value::Object(given), Value::Object(kept)) => given.iter().find_map(|(name, value)| match kept.get(name) {
            None => (!value.is_null()).then(|| format!(".{name}")),
            Some(kept) => unknown_field(value, kept).map(|rest| format!(".{name}{rest}")),
        }),
        (Value::Array(given), Value::Array(kept)) => (given.iter().zip(kept).enumerate())
            .find_map(|(at, (given, kept))| unknown_field(given, kept).map(|rest| format!("[{at}]{rest}"))),
        _ => None,
    }
}
