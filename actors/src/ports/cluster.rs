//! The Kubernetes API.

use std::fmt;

use async_trait::async_trait;
use fleetwright_engine::model::{ContextKind, NamespacedName};
use futures::stream::BoxStream;
use serde_json::Value;
use strum::{EnumIter, IntoEnumIterator};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumIter)]
pub enum Kind {
    Pod,
    Node,
    DaemonSet,
    LimitRange,
    RuntimeClass,
    NodePool,
    NodeClaim,
    NodeClass,
    Event,
    Lease,
    Deployment,
    ReplicaSet,
    StatefulSet,
    PodDisruptionBudget,
    Namespace,
    VolumeClaim,
    Volume,
    StorageClass,
    CsiNode,
    PriorityClass,
    VolumeAttachment,
    NodeOverlay,
    CapacityBuffer,
    PodTemplate,
    Service,
}

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::iter()
    }

    /// The API group, the kind's name and its plural.
    pub fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Pod => ("", "Pod", "pods"),
            Self::Node => ("", "Node", "nodes"),
            Self::DaemonSet => ("apps", "DaemonSet", "daemonsets"),
            Self::LimitRange => ("", "LimitRange", "limitranges"),
            Self::RuntimeClass => ("node.k8s.io", "RuntimeClass", "runtimeclasses"),
            Self::NodePool => ("karpenter.sh", "NodePool", "nodepools"),
            Self::NodeClaim => ("karpenter.sh", "NodeClaim", "nodeclaims"),
            Self::NodeClass => ("karpenter.k8s.aws", "EC2NodeClass", "ec2nodeclasses"),
            Self::Event => ("", "Event", "events"),
            Self::Lease => ("coordination.k8s.io", "Lease", "leases"),
            Self::Deployment => ("apps", "Deployment", "deployments"),
            Self::ReplicaSet => ("apps", "ReplicaSet", "replicasets"),
            Self::StatefulSet => ("apps", "StatefulSet", "statefulsets"),
            Self::PodDisruptionBudget => ("policy", "PodDisruptionBudget", "poddisruptionbudgets"),
            Self::Namespace => ("", "Namespace", "namespaces"),
            Self::VolumeClaim => ("", "PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::Volume => ("", "PersistentVolume", "persistentvolumes"),
            Self::StorageClass => ("storage.k8s.io", "StorageClass", "storageclasses"),
            Self::CsiNode => ("storage.k8s.io", "CSINode", "csinodes"),
            Self::PriorityClass => ("scheduling.k8s.io", "PriorityClass", "priorityclasses"),
            Self::VolumeAttachment => ("storage.k8s.io", "VolumeAttachment", "volumeattachments"),
            Self::NodeOverlay => ("karpenter.sh", "NodeOverlay", "nodeoverlays"),
            Self::CapacityBuffer => ("autoscaling.x-k8s.io", "CapacityBuffer", "capacitybuffers"),
            Self::PodTemplate => ("", "PodTemplate", "podtemplates"),
            Self::Service => ("", "Service", "services"),
        }
    }

    pub fn name(self) -> &'static str {
        self.names().1
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }

    pub fn version(self) -> &'static str {
        match self {
            Self::NodeOverlay => "v1alpha1",
            Self::CapacityBuffer => "v1beta1",
            _ => "v1",
        }
    }

    pub fn api_version(self) -> String {
        match self.names().0 {
            "" => "v1".to_owned(),
            group => format!("{group}/{}", self.version()),
        }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Node
                | Self::RuntimeClass
                | Self::NodePool
                | Self::NodeClaim
                | Self::NodeClass
                | Self::Namespace
                | Self::Volume
                | Self::StorageClass
                | Self::CsiNode
                | Self::PriorityClass
                | Self::VolumeAttachment
                | Self::NodeOverlay
        )
    }

    pub fn as_context(self) -> Option<ContextKind> {
        ContextKind::named(self.names().0, self.name())
    }
}

/// Names one object. The namespace is empty for a kind that has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self::namespaced(kind, "", name)
    }

    pub fn namespaced(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn pod(id: &NamespacedName) -> Self {
        Self::namespaced(Kind::Pod, &id.namespace, &id.name)
    }

    pub fn id(&self) -> NamespacedName {
        NamespacedName { namespace: (&self.namespace).into(), name: (&self.name).into() }
    }

    pub fn of(kind: Kind, object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        Self::namespaced(kind, if kind.is_namespaced() { text("namespace") } else { "" }, text("name"))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind.name(), self.namespace, self.name)
    }
}

#[derive(Clone, Debug)]
pub enum WatchEvent {
    /// A list begins. What it does not contain by `Listed` is gone. It may begin again before it ends.
    Listing,
    Listed,
    Applied(std::sync::Arc<Value>),
    Deleted(std::sync::Arc<Value>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    #[error("not found")]
    NotFound,
    /// The name is taken, or a precondition no longer holds.
    #[error("conflict: {0}")]
    Conflict(String),
    /// The call had no effect.
    #[error("{message}")]
    Refused { code: u16, message: String },
    /// The call may or may not have had its effect.
    #[error("no answer from the API server: {0}")]
    Unknown(String),
}

impl ClusterError {
    /// Writes are conditional, so an object that has changed or gone is part of the usual course.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Refused { .. } | Self::Unknown(_))
    }

    /// Whether the same call may work a little later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unknown(_) | Self::Refused { code: 429, .. })
    }

    /// The HTTP status, if there was an answer.
    pub fn code(&self) -> String {
        match self {
            Self::NotFound => "404".to_owned(),
            Self::Conflict(_) => "409".to_owned(),
            Self::Refused { code, .. } => code.to_string(),
            Self::Unknown(_) => "NoAnswer".to_owned(),
        }
    }
}

pub type ClusterResult<T> = Result<T, ClusterError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
}

/// Which objects of a kind to list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Among<'a> {
    All,
    Namespace(&'a str),
    /// The pods that are bound to it.
    Node(&'a str),
}

/// Objects travel as JSON, so that one that cannot be decoded is no obstacle to the others.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Lists and then follows every object of a kind. The stream mends itself and never ends.
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent>;

    /// The kinds whose watches are known to have lost their connection, so that they may be missing changes.
    fn broken_watches(&self) -> Vec<Kind> {
        Vec::new()
    }

    async fn get(&self, key: &Key) -> ClusterResult<Value>;

    /// One page of a consistent list, and the token for the next.
    async fn list(
        &self,
        kind: Kind,
        among: Among<'_>,
        page: Option<String>,
    ) -> ClusterResult<(Vec<Value>, Option<String>)>;

    async fn create(&self, kind: Kind, object: &Value) -> ClusterResult<Value>;

    /// What admission makes of an object. Nothing is stored.
    async fn dry_run(&self, kind: Kind, object: &Value) -> ClusterResult<Value>;

    /// A JSON merge patch. A `metadata.resourceVersion` in it is a precondition.
    async fn patch(&self, key: &Key, part: Part, patch: &Value) -> ClusterResult<Value>;

    async fn delete(&self, key: &Key, uid: &str, grace_seconds: Option<u32>) -> ClusterResult<()>;

    /// A conflict unless the object still has this `resourceVersion`.
    async fn delete_unchanged(&self, key: &Key, version: &str) -> ClusterResult<()>;

    async fn evict(&self, pod: &Key, uid: &str) -> ClusterResult<()>;
}
