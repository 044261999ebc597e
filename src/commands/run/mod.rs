//! `fleetwright run`: the controller.

pub(super) mod election;
mod reload;
mod shadow;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use fleetwright_actors::clients::cluster_info::ClusterIdentity;
use fleetwright_actors::controller::{Controller, Role, Wiring};
use fleetwright_actors::ports::{Clock, Threads};
use fleetwright_actors::settings::{Settings, SettingsPublisher};
use fleetwright_engine::catalog::InterruptionRates;

use self::reload::SettingsFile;
use super::options::Options;
use crate::adapters::aws::Sdk;
use crate::adapters::kubernetes::ApiServer;
use crate::input::{BadInput, Prices};
use crate::server::{self, Addresses, Sources};
use crate::telemetry::Telemetry;

/// Idle threads take turns at the computations, so with a longer time none that a burst has started would ever end. The
/// allocator keeps megabytes for each.
const THREAD_IDLES_FOR: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The settings file, which is read again when it changes
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// A CSV with the interruption rates to expect of spot types at first; may repeat. Prices are always AWS's own
    #[arg(long, env = "FLEETWRIGHT_PRICES", value_name = "FILE")]
    prices: Vec<PathBuf>,
    /// Change nothing in Kubernetes or AWS, and print what would be launched and retired, as lines of JSON
    #[arg(long)]
    pub(super) shadow: bool,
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
    addresses: Addresses,
    #[command(flatten)]
    pub(super) election: election::Args,
    #[command(flatten)]
    pub(super) options: Options,
}

/// Charts set a variable to the empty string to leave it out.
fn given(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.is_empty())
}

impl Args {
    pub(super) fn identity(&self) -> ClusterIdentity {
        ClusterIdentity {
            name: self.cluster_name.clone(),
            endpoint: given(self.cluster_endpoint.clone()),
            ca_bundle: given(self.cluster_ca_bundle.clone()),
            interruption_queue: given(self.interruption_queue.clone()),
            ..ClusterIdentity::default()
        }
    }

    pub(super) fn published_rates(&self) -> Result<InterruptionRates, BadInput> {
        let rates = Prices::read(&self.prices)?.interruption_rates;
        if rates.is_empty() && !self.prices.is_empty() {
            return Err(BadInput::new(
                "--prices",
                "has no interrupted_percent_a_month, which is all that run reads of it",
            ));
        }
        Ok(rates)
    }
}

fn warn_of_retired(settings: &Settings) {
    if let Some(notice) = settings.migration_notice() {
        tracing::warn!("{notice}");
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut identity = args.identity();
    let (file, from_file) = args.config.clone().map(SettingsFile::open).transpose()?.unzip();
    let (settings, ignored) = args.options.over(from_file.unwrap_or_default())?;
    let published_rates = args.published_rates()?;
    // A thread apart from the actors', so that a probe is answered even if theirs is blocked.
    let side =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("side").enable_all().build()?;
    let publisher = SettingsPublisher::new(settings);
    let settings = publisher.subscribe();
    let telemetry = Telemetry::start(settings.clone(), side.handle())?;
    if !ignored.is_empty() {
        tracing::warn!("these options of Karpenter have no meaning here: {}", ignored.join(", "));
    }
    warn_of_retired(&settings.get());
    let listeners = args.addresses.bind()?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().thread_keep_alive(THREAD_IDLES_FOR).enable_all().build()?;
    let system = actix::System::with_tokio_rt(|| runtime);
    system.block_on(async {
        let interrupted = super::interrupted()?;
        let cluster = Arc::new(ApiServer::connect(settings.clone()).await?);
        let cloud = Arc::new(Sdk::connect(None).await?);
        identity.api_server = cluster.own.clone();
        if identity.endpoint.is_some() {
            identity.fallback = cluster.identity().await;
        }
        tracing::info!(cluster = identity.name, version = env!("CARGO_PKG_VERSION"), "starting");
        let (compute, tracer, clock, seed) = (Arc::new(Threads), telemetry.tracer(), Clock::System, rand::random());
        let watches = cluster.watches.clone();
        let role = match args.shadow {
            true => Role::Shadow(shadow::start_printing()?),
            false => args.election.election(cluster.namespace()).map_or(Role::Alone, Role::Replica),
        };
        let controller = Controller::start(Wiring {
            cluster,
            cloud,
            compute,
            tracer,
            clock,
            seed,
            identity,
            role,
            settings,
            published_rates,
        });
        let sources = Arc::new(Sources::new(controller.observer(), watches, telemetry.counted.clone()));
        server::serve(listeners, &sources, side.handle())?;
        let apply = |from_file: Settings| {
            let (settings, _) = args.options.over(from_file)?;
            warn_of_retired(&settings);
            publisher.replace(settings);
            Ok(())
        };
        let follow = async {
            if let Some(file) = file {
                file.follow(apply, |problem| sources.set_settings_problem(problem)).await;
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = interrupted => tracing::info!("stopping"),
            () = follow => {}
        }
        controller.stop().await;
        anyhow::Ok(())
    })?;
    telemetry.flush();
    // Dropping these would wait for any solve or scrape that is running, and nothing needs to be saved.
    std::mem::forget((system, side));
    Ok(())
}
