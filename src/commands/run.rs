//! `fleetwright run`: the controller.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use fleetwright_actors::ports::{Clock, Threads};
use fleetwright_actors::settings::Settings;
use fleetwright_actors::{ClusterIdentity, Controller, Wiring};
use serde_json::{Value, json};

use crate::adapters::aws::Sdk;
use crate::adapters::kubernetes::ApiServer;
use crate::input::{self, BadInput};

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
    /// Overrides the setting provisioner.batchIdle
    #[arg(long, env = "BATCH_IDLE_DURATION")]
    batch_idle_duration: Option<String>,
    /// Overrides the setting provisioner.batchMax
    #[arg(long, env = "BATCH_MAX_DURATION")]
    batch_max_duration: Option<String>,
    /// Overrides the setting offerings.vmMemoryOverhead, as a fraction such as 0.075
    #[arg(long, env = "VM_MEMORY_OVERHEAD_PERCENT")]
    vm_memory_overhead_percent: Option<f64>,
    /// Overrides the setting offerings.reservedEnis
    #[arg(long, env = "RESERVED_ENIS")]
    reserved_enis: Option<u32>,
    /// Overrides the setting market.isolatedVpc
    #[arg(long, env = "ISOLATED_VPC", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    isolated_vpc: Option<bool>,
    /// Overrides the setting provisioner.preferencePolicy: Respect or Ignore
    #[arg(long, env = "PREFERENCE_POLICY")]
    preference_policy: Option<String>,
    /// Overrides the setting pool.minValuesPolicy: Strict or BestEffort
    #[arg(long, env = "MIN_VALUES_POLICY")]
    min_values_policy: Option<String>,
    /// Karpenter's gates, as NAME=BOOL,… Only NodeRepair has a meaning: it overrides the setting disruption.nodeRepair
    #[arg(long, env = "FEATURE_GATES", value_delimiter = ',')]
    feature_gates: Vec<String>,
    /// debug, info, warn or error
    #[arg(long, env = "LOG_LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

impl Args {
    fn settings(&self) -> Result<Settings, BadInput> {
        let overhead = self.vm_memory_overhead_percent.map(|share| format!("{}%", share * 100.0));
        let mut gates = self.feature_gates.iter().filter_map(|gate| gate.split_once('='));
        let repair = gates.rfind(|(name, _)| name.trim() == "NodeRepair").map(|(_, value)| value.trim().to_lowercase());
        let repair = repair.map(|value| value.parse::<bool>().map_or(json!(value), Value::from));
        let overrides = [
            ("--feature-gates", "disruption", "nodeRepair", json!(repair)),
            ("--batch-idle-duration", "provisioner", "batchIdle", json!(self.batch_idle_duration)),
            ("--batch-max-duration", "provisioner", "batchMax", json!(self.batch_max_duration)),
            ("--vm-memory-overhead-percent", "offerings", "vmMemoryOverhead", json!(overhead)),
            ("--reserved-enis", "offerings", "reservedEnis", json!(self.reserved_enis)),
            ("--isolated-vpc", "market", "isolatedVpc", json!(self.isolated_vpc)),
            ("--preference-policy", "provisioner", "preferencePolicy", json!(self.preference_policy)),
            ("--min-values-policy", "pool", "minValuesPolicy", json!(self.min_values_policy)),
        ];
        let mut settings = input::read_settings(self.config.as_deref())?;
        for (flag, section, key, value) in overrides.into_iter().filter(|(.., value)| *value != Value::Null) {
            settings =
                settings.overlaid(&json!({section: {key: value}})).map_err(|error| BadInput::new(flag, error))?;
        }
        Ok(settings)
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.settings()?;
    super::start_logging(args.log_level);
    // Charts set these to the empty string to leave them out.
    let given = |value: Option<String>| value.filter(|value| !value.is_empty());
    let identity = ClusterIdentity {
        name: args.cluster_name,
        endpoint: given(args.cluster_endpoint),
        ca_bundle: given(args.cluster_ca_bundle),
        interruption_queue: given(args.interruption_queue),
    };
    let system = actix::System::new();
    system.block_on(async {
        let interrupted = super::interrupted()?;
        let (cluster, cloud) = (Arc::new(ApiServer::connect().await?), Arc::new(Sdk::connect(None).await?));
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
