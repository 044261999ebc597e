//! `fleetwright run`: the controller.

mod options;

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::NonEmptyStringValueParser;
use fleetwright_actors::ports::{Clock, Threads};
use fleetwright_actors::{ClusterIdentity, Controller, Wiring};

use crate::adapters::aws::Sdk;
use crate::adapters::kubernetes::ApiServer;

#[derive(clap::Args)]
pub struct Args {
    /// The settings file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The EKS cluster that nodes join
    #[arg(long, env = "CLUSTER_NAME", value_parser = NonEmptyStringValueParser::new())]
    cluster_name: String,
    /// The API server's address for nodes [default: asked of EKS]
    #[arg(long, env = "CLUSTER_ENDPOINT")]
    cluster_endpoint: Option<String>,
    /// The cluster's certificate authority for nodes, in base64 [default: asked of EKS]
    #[arg(long, env = "CLUSTER_CA_BUNDLE", hide_env_values = true)]
    cluster_ca_bundle: Option<String>,
    /// The SQS queue with EC2's spot notices and state changes
    #[arg(long, env = "INTERRUPTION_QUEUE")]
    interruption_queue: Option<String>,
    #[command(flatten)]
    options: options::Options,
    /// debug, info, warn or error
    #[arg(long, env = "LOG_LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (settings, in_vain) = args.options.settings(args.config.as_deref())?;
    super::start_logging(args.log_level);
    if !in_vain.is_empty() {
        tracing::warn!("these options of Karpenter have no meaning here: {}", in_vain.join(", "));
    }
    // Charts set these to the empty string to leave them out.
    let given = |value: Option<String>| value.filter(|value| !value.is_empty());
    let mut identity = ClusterIdentity {
        fallback: None,
        name: args.cluster_name,
        endpoint: given(args.cluster_endpoint),
        ca_bundle: given(args.cluster_ca_bundle),
        interruption_queue: given(args.interruption_queue),
    };
    let system = actix::System::new();
    system.block_on(async {
        let interrupted = super::interrupted()?;
        let (cluster, cloud) = (Arc::new(ApiServer::connect().await?), Arc::new(Sdk::connect(None).await?));
        if identity.endpoint.is_some() {
            identity.fallback = cluster.identity().await;
        }
        tracing::info!(cluster = identity.name, version = env!("CARGO_PKG_VERSION"), "starting");
        let (compute, clock, seed) = (Arc::new(Threads), Clock::System, rand::random());
        let _controller = Controller::start(Wiring { cluster, cloud, compute, clock, seed, identity, settings });
        interrupted.await;
        tracing::info!("stopping");
        anyhow::Ok(())
    })?;
    // Dropping the system would wait for any solve that is running, and nothing needs to be saved.
    std::mem::forget(system);
    Ok(())
}
