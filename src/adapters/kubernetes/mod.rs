//! The [`Cluster`] port over an API server.

mod reviews;
mod slim;
mod watch;

use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use axum::http::HeaderValue;
use axum::http::header::USER_AGENT;
use base64::prelude::{BASE64_STANDARD, Engine};
use fleetwright_actors::clients::cluster_info::ApiServerIdentity;
use fleetwright_actors::ports::Cluster;
use fleetwright_actors::ports::cloud::EksCluster;
use fleetwright_actors::ports::cluster::{Among, ClusterError, ClusterResult, Key, Kind, Part, WatchEvent};
use fleetwright_actors::settings::LiveSettings;
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::GroupVersionKind;
use kube::{Api, Client, Config};
use serde_json::{Value, json};

use self::watch::Watch;
pub use self::watch::Watches;

/// As client-go has it. A page is held whole, and each one is a call that the API server may throttle.
const PAGE_SIZE: u32 = 500;

pub struct ApiServer {
    client: Client,
    pub own: ApiServerIdentity,
    settings: LiveSettings,
    pub watches: Watches,
}

impl ApiServer {
    /// Through the kubeconfig, or the pod's service account.
    pub async fn connect(settings: LiveSettings) -> anyhow::Result<Self> {
        Ok(Self { settings, ..Self::with(Config::infer().await.context("cannot find a cluster")?)? })
    }

    #[cfg(feature = "sim")]
    pub async fn connect_to_sandbox(kubeconfig: &std::path::Path) -> anyhow::Result<Self> {
        let kubeconfig = kube::config::Kubeconfig::read_from(kubeconfig)?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        config.proxy_url = None;
        Self::with(config)
    }

    pub fn with(mut config: Config) -> anyhow::Result<Self> {
        // It would repeat an eviction that a disruption budget refuses, for minutes.
        config.default_retry = false;
        // The API server names the field manager after it too.
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("fleetwright/", env!("CARGO_PKG_VERSION")))));
        let authorities = config.root_cert.clone().unwrap_or_default();
        let own = ApiServerIdentity { url: config.cluster_url.to_string(), authorities };
        let client = Client::try_from(config).context("cannot make a Kubernetes client")?;
        Ok(Self { client, own, settings: LiveSettings::default(), watches: Watches::default() })
    }

    /// That of the pod's service account, or of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// One page of a list. An empty namespace stands for all.
    pub async fn page(
        &self,
        kind: Kind,
        namespace: &str,
        field_selector: Option<String>,
        page: Option<String>,
    ) -> ClusterResult<(Vec<Value>, Option<String>)> {
        let params =
            ListParams { field_selector, limit: Some(PAGE_SIZE), continue_token: page, ..ListParams::default() };
        let list = self.api(kind, namespace).list(&params).await.map_err(failure)?;
        Ok((list.items.into_iter().map(|object| to_value(kind, object)).collect(), list.metadata.continue_))
    }

    /// How nodes reach it, as far as that is known without EKS.
    pub async fn identity(&self) -> Option<EksCluster> {
        let version = tokio::time::timeout(Duration::from_secs(5), self.version()).await.ok()?.ok()?;
        let armour = |der: &Vec<u8>| {
            let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
            format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
        };
        let certificate_authority = BASE64_STANDARD.encode(self.own.authorities.iter().map(armour).collect::<String>());
        Some(EksCluster { certificate_authority, version, ..EksCluster::default() })
    }

    async fn post(&self, kind: Kind, object: &Value, dry_run: bool) -> ClusterResult<Value> {
        let api = self.api(kind, &Key::of(kind, object).namespace);
        let params = PostParams { dry_run, ..PostParams::default() };
        let object = serde::Deserialize::deserialize(object)
            .map_err(|error: serde_json::Error| ClusterError::Refused { code: 400, message: error.to_string() })?;
        Ok(to_value(kind, api.create(&params, &object).await.map_err(failure)?))
    }

    /// An empty namespace stands for all of them, and for a kind that has none.
    fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), &resource(kind)),
            _ => Api::namespaced_with(self.client.clone(), namespace, &resource(kind)),
        }
    }
}

fn resource(kind: Kind) -> ApiResource {
    let (group, name, plural) = kind.names();
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, kind.version(), name), plural)
}

fn to_value(kind: Kind, mut object: DynamicObject) -> Value {
    object.metadata.managed_fields = None;
    let mut fields = if let Value::Object(fields) = object.data { fields } else { serde_json::Map::new() };
    fields.insert("metadata".to_owned(), json!(object.metadata));
    of_kind(kind, fields)
}

/// The items of a list do not state their kind.
fn of_kind(kind: Kind, mut fields: serde_json::Map<String, Value>) -> Value {
    fields.insert("apiVersion".to_owned(), kind.api_version().into());
    fields.insert("kind".to_owned(), kind.name().into());
    Value::Object(fields)
}

fn failure(error: kube::Error) -> ClusterError {
    match error {
        kube::Error::Api(status) => match status.code {
            404 => ClusterError::NotFound,
            409 => ClusterError::Conflict(status.message),
            code @ 400..500 => ClusterError::Refused { code, message: status.message },
            _ => ClusterError::Unknown(status.message),
        },
        kube::Error::BuildRequest(error) => ClusterError::Refused { code: 400, message: error.to_string() },
        other => ClusterError::Unknown(format!("{:#}", anyhow::Error::new(other))),
    }
}

fn only_if(uid: &str) -> DeleteParams {
    let preconditions = (!uid.is_empty()).then(|| Preconditions { uid: Some(uid.to_owned()), resource_version: None });
    DeleteParams { preconditions, ..DeleteParams::default() }
}

#[async_trait]
impl Cluster for ApiServer {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        let watch = Watch::new(self, kind);
        futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) }).boxed()
    }

    fn broken_watches(&self) -> Vec<Kind> {
        self.watches.broken(self.settings.get().index.watch_timeout)
    }

    async fn get(&self, key: &Key) -> ClusterResult<Value> {
        Ok(to_value(key.kind, self.api(key.kind, &key.namespace).get(&key.name).await.map_err(failure)?))
    }

    async fn list(
        &self,
        kind: Kind,
        among: Among<'_>,
        page: Option<String>,
    ) -> ClusterResult<(Vec<Value>, Option<String>)> {
        match among {
            Among::All => self.page(kind, "", None, page).await,
            Among::Namespace(namespace) => self.page(kind, namespace, None, page).await,
            Among::Node(node) => self.page(kind, "", Some(format!("spec.nodeName={node}")), page).await,
        }
    }

    async fn create(&self, kind: Kind, object: &Value) -> ClusterResult<Value> {
        self.post(kind, object, false).await
    }

    async fn dry_run(&self, kind: Kind, object: &Value) -> ClusterResult<Value> {
        self.post(kind, object, true).await
    }

    async fn patch(&self, key: &Key, part: Part, patch: &Value) -> ClusterResult<Value> {
        let (api, params, patch) = (self.api(key.kind, &key.namespace), PatchParams::default(), Patch::Merge(patch));
        let patched = match part {
            Part::Main => api.patch(&key.name, &params, &patch).await,
            Part::Status => api.patch_status(&key.name, &params, &patch).await,
        };
        Ok(to_value(key.kind, patched.map_err(failure)?))
    }

    async fn delete(&self, key: &Key, uid: &str, grace_seconds: Option<u32>) -> ClusterResult<()> {
        let params = DeleteParams { grace_period_seconds: grace_seconds, ..only_if(uid) };
        self.api(key.kind, &key.namespace).delete(&key.name, &params).await.map(drop).map_err(failure)
    }

    async fn delete_unchanged(&self, key: &Key, version: &str) -> ClusterResult<()> {
        let unchanged = Preconditions { uid: None, resource_version: Some(version.to_owned()) };
        let params = DeleteParams::default().preconditions(unchanged);
        self.api(key.kind, &key.namespace).delete(&key.name, &params).await.map(drop).map_err(failure)
    }

    async fn evict(&self, pod: &Key, uid: &str) -> ClusterResult<()> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": only_if(uid),
        });
        let api = self.api(Kind::Pod, &pod.namespace);
        let answer = api.create_subresource::<_, Value>("eviction", &pod.name, &PostParams::default(), &eviction).await;
        answer.map(drop).map_err(failure)
    }
}
