//! Reads a cluster through a kubeconfig, for the commands that ask about it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use fleetwright_actors::ports::Cluster;
use fleetwright_actors::ports::cluster::{ClusterError, ClusterResult, Key, Kind};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use crate::adapters::kubernetes::ApiServer;
use crate::input::BadInput;

const CALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Target {
    /// The kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context in it
    #[arg(long)]
    context: Option<String>,
}

pub struct Remote {
    pub server: ApiServer,
}

async fn in_time<T>(call: impl Future<Output = ClusterResult<T>>) -> ClusterResult<T> {
    let timed_out = |_| ClusterError::Unknown("the call timed out".to_owned());
    tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(timed_out)?
}

impl Target {
    /// Connects, and runs `ask` to its end.
    pub fn ask<T>(&self, ask: impl AsyncFnOnce(&Remote) -> anyhow::Result<T>) -> anyhow::Result<T> {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(async { ask(&self.connect().await?).await })
    }

    pub async fn connect(&self) -> anyhow::Result<Remote> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let bad = |error| BadInput::in_file(path, format!("{:#}", anyhow::Error::new(error)));
                let kubeconfig = Kubeconfig::read_from(path).map_err(bad)?;
                Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(bad)?
            }
            (None, Some(_)) => {
                Config::from_kubeconfig(&options).await.map_err(|error| BadInput::new("--context", error))?
            }
            (None, None) => Config::infer().await.context("cannot find a cluster")?,
        };
        Ok(Remote { server: ApiServer::with(config)? })
    }
}

impl Remote {
    /// An object that the user has named.
    pub async fn get(&self, key: &Key) -> anyhow::Result<Value> {
        self.find(key).await?.ok_or_else(|| BadInput::new(key, "does not exist").into())
    }

    pub async fn find(&self, key: &Key) -> anyhow::Result<Option<Value>> {
        // Any other name would become part of the request's path.
        let is_name = |name: &str| {
            name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-.".contains(letter)) && !name.starts_with('.')
        };
        if key.name.is_empty() || !is_name(&key.name) || !is_name(&key.namespace) {
            return Err(BadInput::new(format!("{:?}", key.to_string()), "is not a name that an object can have").into());
        }
        match in_time(self.server.get(key)).await {
            Err(ClusterError::NotFound) => Ok(None),
            other => other.map(Some).with_context(|| format!("cannot read {key}")),
        }
    }

    /// Hands over each object, a page at a time. An empty namespace stands for all.
    pub async fn list(
        &self,
        kind: Kind,
        namespace: &str,
        fields: Option<String>,
        mut each: impl FnMut(Value),
    ) -> ClusterResult<()> {
        let mut page = None;
        loop {
            let (items, next) = in_time(self.server.page(kind, namespace, fields.clone(), page)).await?;
            items.into_iter().for_each(&mut each);
            page = next.filter(|next| !next.is_empty());
            if page.is_none() {
                return Ok(());
            }
        }
    }
}
