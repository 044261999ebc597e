//! The flags and environment variables that override settings. They are Karpenter's.

use clap::builder::BoolishValueParser;
use clap::parser::ValueSource;
use fleetwright_actors::settings::{Origin, Settings};
use serde_json::{Value, json};

use crate::input::BadInput;

/// Each gate's section and key.
const GATES: [(&str, &str, &str); 6] = [
    ("NodeRepair", "disruption", "nodeRepair"),
    ("ReservedCapacity", "features", "reservedCapacity"),
    ("StaticCapacity", "features", "staticCapacity"),
    ("SpotToSpotConsolidation", "features", "spotToSpotConsolidation"),
    ("NodeOverlay", "features", "nodeOverlay"),
    ("CapacityBuffer", "features", "capacityBuffer"),
];

/// Karpenter's other options, by their environment variables. They are accepted, so that a Deployment need not change.
const WITHOUT_MEANING: [&str; 17] = [
    "AWS_FEATURE_GATES",
    "AWS_SDK_DEBUG_LOG",
    "CPU_REQUESTS",
    "DISABLE_CONTROLLER_WARMUP",
    "EKS_CONTROL_PLANE",
    "ENABLE_PROFILING",
    "IGNORE_DRA_REQUESTS",
    "KARPENTER_SERVICE",
    "KUBE_CLIENT_BURST",
    "KUBE_CLIENT_QPS",
    "LEGACY_NODE_REPAIR",
    "LOG_ERROR_OUTPUT_PATHS",
    "LOG_OUTPUT_PATHS",
    "MEMORY_LIMIT",
    "SCHEDULER_CONFIG",
    "SECURITY_GROUP_REFRESH_INTERVAL",
    "SYSTEM_NAMESPACE",
];

/// How the options were given.
pub struct Given {
    without_meaning: Vec<&'static str>,
    /// By their ids.
    from_environment: Vec<String>,
}

impl clap::Args for Given {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(WITHOUT_MEANING.map(|name| {
            clap::Arg::new(name)
                .long(name.to_lowercase().replace('_', "-"))
                .env(name)
                .num_args(0..=1)
                .default_missing_value("true")
                .allow_negative_numbers(true)
                .hide(true)
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Given {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let inherited = matches.ids().filter(|id| matches.value_source(id.as_str()) == Some(ValueSource::EnvVariable));
        Ok(Self {
            without_meaning: WITHOUT_MEANING.into_iter().filter(|name| matches.contains_id(name)).collect(),
            from_environment: inherited.map(ToString::to_string).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

#[derive(clap::Args)]
pub struct Options {
    // First, since reading each of the others takes it out of the matches.
    #[command(flatten)]
    given: Given,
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
    /// Overrides the setting nodeClass.amiRefreshInterval
    #[arg(long, env = "AMI_REFRESH_INTERVAL")]
    ami_refresh_interval: Option<String>,
    /// Overrides the setting nodeClass.subnetRefreshInterval
    #[arg(long, env = "SUBNET_REFRESH_INTERVAL")]
    subnet_refresh_interval: Option<String>,
    /// Overrides the setting nodeClass.dryRun with its opposite
    #[arg(long, env = "DISABLE_DRY_RUN", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    disable_dry_run: Option<bool>,
    /// Overrides the setting offerings.zonalShift
    #[arg(long, env = "ENABLE_ZONAL_SHIFT", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    enable_zonal_shift: Option<bool>,
    /// As NAME=BOOL,… NodeRepair, ReservedCapacity, StaticCapacity, SpotToSpotConsolidation, NodeOverlay and CapacityBuffer override their settings
    #[arg(long, env = "FEATURE_GATES", value_delimiter = ',')]
    feature_gates: Vec<String>,
    /// Overrides the settings metrics.perPod and metrics.perNode with its opposite
    #[arg(long, env = "DISABLE_CLUSTER_STATE_OBSERVABILITY", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    disable_cluster_state_observability: Option<bool>,
    /// Overrides the setting log.level: debug, info, warn or error
    #[arg(long, env = "LOG_LEVEL")]
    log_level: Option<String>,
}

impl Options {
    /// Lays the options over the file's settings. Also returns those that were given and have no effect.
    pub fn over(&self, mut settings: Settings) -> Result<(Settings, Vec<String>), BadInput> {
        let overhead = self.vm_memory_overhead_percent.map(|share| format!("{}%", share * 100.0));
        let level = self.log_level.as_deref().filter(|level| !level.is_empty()).map(str::to_lowercase);
        // Karpenter's chart always passes false, which must not undo the file.
        let observes = json!(self.disable_cluster_state_observability.filter(|is_off| *is_off).map(|_| false));
        let mut overrides = vec![
            ("--log-level", "log", "level", json!(level)),
            ("--disable-cluster-state-observability", "metrics", "perPod", observes.clone()),
            ("--disable-cluster-state-observability", "metrics", "perNode", observes),
            ("--batch-idle-duration", "provisioner", "batchIdle", json!(self.batch_idle_duration)),
            ("--batch-max-duration", "provisioner", "batchMax", json!(self.batch_max_duration)),
            ("--vm-memory-overhead-percent", "offerings", "vmMemoryOverhead", json!(overhead)),
            ("--reserved-enis", "offerings", "reservedEnis", json!(self.reserved_enis)),
            ("--enable-zonal-shift", "offerings", "zonalShift", json!(self.enable_zonal_shift)),
            ("--isolated-vpc", "market", "isolatedVpc", json!(self.isolated_vpc)),
            ("--preference-policy", "provisioner", "preferencePolicy", json!(self.preference_policy)),
            ("--min-values-policy", "pool", "minValuesPolicy", json!(self.min_values_policy)),
            ("--ami-refresh-interval", "nodeClass", "amiRefreshInterval", json!(self.ami_refresh_interval)),
            ("--subnet-refresh-interval", "nodeClass", "subnetRefreshInterval", json!(self.subnet_refresh_interval)),
            ("--disable-dry-run", "nodeClass", "dryRun", json!(self.disable_dry_run.map(|is_off| !is_off))),
        ];
        let mut ignored = Vec::from_iter(self.given.without_meaning.iter().map(ToString::to_string));
        for gate in self.feature_gates.iter().filter(|gate| !gate.trim().is_empty()) {
            let invalid = || BadInput::new("--feature-gates", format!("{gate:?} is neither NAME=true nor NAME=false"));
            let (name, value) = gate.split_once('=').ok_or_else(invalid)?;
            let is_on: bool = value.trim().to_lowercase().parse().map_err(|_| invalid())?;
            let name = name.trim();
            match GATES.into_iter().find(|(known, ..)| *known == name) {
                Some((_, section, key)) => overrides.push(("--feature-gates", section, key, is_on.into())),
                None => ignored.push(format!("the feature gate {name}")),
            }
        }
        for (flag, section, key, value) in overrides.into_iter().filter(|(.., value)| *value != Value::Null) {
            let id = flag.trim_start_matches('-').replace('-', "_");
            let origin = match self.given.from_environment.contains(&id) {
                true => Origin::Environment(id.to_uppercase()),
                false => Origin::Flag(flag.to_owned()),
            };
            let change = json!({section: {key: value}});
            settings = settings.overlaid(&change, &origin).map_err(|error| BadInput::new(&origin, error))?;
        }
        Ok((settings, ignored))
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        options: Options,
    }

    fn read(flags: &str) -> Result<(Settings, Vec<String>), BadInput> {
        Command::parse_from(flags.split(' ')).options.over(Settings::default())
    }

    #[test]
    fn karpenters_flags_become_settings_or_are_named_as_being_ignored() {
        let (settings, ignored) = read(
            "run --disable-dry-run --enable-zonal-shift=true --ami-refresh-interval 5m --memory-limit -1 --enable-profiling \
             --feature-gates StaticCapacity=true,ReservedCapacity=False,SpotToSpotConsolidation=false,Other=true",
        )
        .unwrap();
        assert!(!settings.node_class.dry_run && settings.offerings.zonal_shift);
        assert!(settings.features.static_capacity && !settings.features.reserved_capacity);
        assert_eq!(settings.node_class.ami_refresh_interval.as_secs(), 300);
        assert_eq!(ignored, ["ENABLE_PROFILING", "MEMORY_LIMIT", "the feature gate Other"]);
        assert!(!settings.features.spot_to_spot_consolidation);
    }

    #[test]
    fn the_options_of_later_releases_are_named_and_stop_nothing() {
        let flags = "run --aws-feature-gates NodeClassCEL=true --legacy-node-repair --scheduler-config {} \
                     --feature-gates TerminateFirstDrift=true";
        let named =
            ["AWS_FEATURE_GATES", "LEGACY_NODE_REPAIR", "SCHEDULER_CONFIG", "the feature gate TerminateFirstDrift"];
        assert_eq!(read(flags).unwrap().1, named);
    }

    #[test]
    fn a_bad_value_is_named_with_its_flag() {
        for (flag, value) in [("--feature-gates", "NodeRepair"), ("--batch-idle-duration", "soon")] {
            let error = read(&format!("run {flag} {value}")).err().unwrap().to_string();
            assert!(error.contains(flag) && error.contains(value), "{error}");
        }
    }
}
