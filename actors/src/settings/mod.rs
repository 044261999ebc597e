//! The settings file: a section for each kind of actor. `docs/settings.md` explains each key.

use std::time::Duration;

use fleetwright_engine::api::ResourceList;
use fleetwright_engine::disruption::Terms;
use fleetwright_engine::error::{self, FieldError};
use fleetwright_engine::model::{Headroom, Patience};
use fleetwright_engine::offerings::capacity::Sizing;
use fleetwright_engine::resources::Resource;
use fleetwright_engine::schedule::{Flexibility, Policy};
use fleetwright_engine::spot::Diversity;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

const PER_POOL_SECTIONS: [&str; 3] = ["pool", "claim", "disruption"];

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

/// Declares a section. A field names the function that reads it, and its default.
macro_rules! section {
    ($name:ident { $($field:ident: $type:ty = $default:expr, $read:literal;)* }) => {
        #[derive(Clone, Debug, PartialEq, Deserialize)]
        #[serde(rename_all = "camelCase", default, deny_unknown_fields)]
        pub struct $name {
            $(#[serde(deserialize_with = $read)] pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum PreferencePolicy {
    Respect,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum MinValuesPolicy {
    Strict,
    BestEffort,
}

section!(ProvisionerSettings {
    batch_idle: Duration = seconds(1), "duration";
    batch_max: Duration = seconds(10), "duration";
    bid_deadline: Duration = seconds(2), "period";
    pack_deadline: Duration = minutes(1), "period";
    late_rounds: usize = 3, "count";
    retry_interval: Duration = seconds(10), "period";
    preference_policy: PreferencePolicy = PreferencePolicy::Respect, "Deserialize::deserialize";
    max_preference_premium: f64 = 0.1, "percent";
    limits: Headroom = Headroom::UNLIMITED, "limits";
    mailbox: usize = 4096, "count";
});

section!(SpotSettings {
    max_type_share: f64 = Diversity::default().max_type_share, "type_share";
    max_premium: f64 = Diversity::default().max_premium, "percent";
});

section!(PoolSettings {
    spot: SpotSettings = SpotSettings::default(), "Deserialize::deserialize";
    min_values_policy: MinValuesPolicy = MinValuesPolicy::Strict, "Deserialize::deserialize";
    max_types: usize = Flexibility::default().max_types, "count";
    max_alternative_premium: f64 = Flexibility::default().max_premium, "percent";
    first_backoff: Duration = seconds(15), "period";
    longest_backoff: Duration = minutes(3), "period";
    remember_surprises_for: Duration = minutes(10), "period";
    mailbox: usize = 4096, "count";
});

section!(ClaimSettings {
    launch_timeout: Duration = seconds(30), "period";
    registration_timeout: Duration = minutes(15), "period";
    initialization_timeout: Duration = minutes(30), "period";
    not_ready_grace: Duration = Patience::default().grace, "duration";
    young_for: Duration = Patience::default().young_for, "duration";
    probe_interval: Duration = seconds(15), "period";
    detach_timeout: Duration = minutes(10), "duration";
    termination_poll: Duration = seconds(5), "period";
});

section!(OfferingsSettings {
    unavailable_for: Duration = minutes(3), "period";
    avoid_interrupted_for: Duration = minutes(15), "duration";
    remember_sizes_for: Duration = minutes(30), "period";
    vm_memory_overhead: f64 = Sizing::default().memory_overhead, "share";
    reserved_enis: u32 = 0, "Deserialize::deserialize";
    zonal_shift: bool = false, "Deserialize::deserialize";
    mailbox: usize = 4096, "count";
});

section!(DisruptionSettings {
    nomination_window: Duration = seconds(20), "duration";
    min_savings: f64 = 0.05, "share";
    stalled_after: Duration = minutes(2), "duration";
    expiry_lead: Duration = Duration::ZERO, "duration";
    last_replica_wait: Duration = minutes(2), "duration";
    node_repair: bool = false, "Deserialize::deserialize";
    drain_on_rebalance: bool = false, "Deserialize::deserialize";
});

section!(NodeClassSettings {
    refresh_interval: Duration = minutes(1), "period";
    ami_refresh_interval: Duration = Duration::ZERO, "duration";
    subnet_refresh_interval: Duration = Duration::ZERO, "duration";
    dry_run: bool = true, "Deserialize::deserialize";
});

section!(Features {
    reserved_capacity: bool = true, "Deserialize::deserialize";
    static_capacity: bool = false, "Deserialize::deserialize";
    node_overlay: bool = false, "Deserialize::deserialize";
    capacity_buffer: bool = false, "Deserialize::deserialize";
});

section!(MarketSettings {
    refresh_interval: Duration = minutes(12 * 60), "period";
    isolated_vpc: bool = false, "Deserialize::deserialize";
});

section!(LauncherSettings {
    batch_window: Duration = Duration::from_millis(100), "duration";
    max_batch: usize = 100, "count";
    token_lifetime: Duration = minutes(5), "period";
    settle_time: Duration = minutes(1), "period";
    keep_templates_for: Duration = minutes(10), "period";
    mailbox: usize = 8192, "count";
});

section!(InstancesSettings {
    batch_window: Duration = Duration::from_millis(100), "duration";
    visible_within: Duration = minutes(5), "period";
    mailbox: usize = 8192, "count";
});

section!(GarbageSettings {
    interval: Duration = minutes(1), "period";
    min_age: Duration = seconds(30), "duration";
});

section!(EventsSettings {
    repeat_after: Duration = minutes(2), "duration";
    mailbox: usize = 8192, "count";
});

section!(CallSettings {
    kubernetes_timeout: Duration = seconds(15), "period";
    aws_timeout: Duration = seconds(20), "period";
});

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Settings {
    pub provisioner: ProvisionerSettings,
    pub pool: PoolSettings,
    pub claim: ClaimSettings,
    pub offerings: OfferingsSettings,
    pub disruption: DisruptionSettings,
    pub node_class: NodeClassSettings,
    pub market: MarketSettings,
    pub launcher: LauncherSettings,
    pub instances: InstancesSettings,
    pub garbage: GarbageSettings,
    pub events: EventsSettings,
    pub calls: CallSettings,
    pub features: Features,
    /// What the settings were read from, for a pool's fragment to be laid over.
    #[serde(skip)]
    source: Value,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("{0}")]
    Syntax(String),
    #[error(transparent)]
    Key(#[from] FieldError),
}

impl Settings {
    pub fn parse(yaml: &str) -> Result<Self, SettingsError> {
        Self::default().overlaid(&parse_yaml(yaml)?)
    }

    /// These settings with the keys of `fragment` in their place.
    pub fn overlaid(&self, fragment: &Value) -> Result<Self, SettingsError> {
        let mut source = if self.source.is_null() { serde_json::json!({}) } else { self.source.clone() };
        if !fragment.is_null() {
            json_patch::merge(&mut source, fragment);
        }
        let read = error::decode(&source)?;
        Ok(Self { source, ..read })
    }

    /// The settings of a pool whose `fleetwright.io/config` annotation is `yaml`.
    pub fn for_pool(&self, yaml: &str) -> Result<Self, SettingsError> {
        let fragment = parse_yaml(yaml)?;
        let mut sections = fragment.as_object().into_iter().flat_map(|sections| sections.keys());
        if let Some(section) = sections.find(|section| !PER_POOL_SECTIONS.contains(&section.as_str())) {
            return Err(FieldError::new(section, "a pool can set only the sections pool, claim and disruption").into());
        }
        self.overlaid(&fragment)
    }

    pub fn sizing(&self) -> Sizing {
        Sizing { memory_overhead: self.offerings.vm_memory_overhead, reserved_interfaces: self.offerings.reserved_enis }
    }

    pub fn flexibility(&self) -> Flexibility {
        Flexibility {
            max_types: self.pool.max_types,
            max_premium: self.pool.max_alternative_premium,
            relaxes_min_values: self.pool.min_values_policy == MinValuesPolicy::BestEffort,
            spot: Diversity { max_type_share: self.pool.spot.max_type_share, max_premium: self.pool.spot.max_premium },
        }
    }

    /// Its headroom is the cluster's whole limit.
    pub fn policy(&self) -> Policy {
        let ProvisionerSettings { preference_policy, max_preference_premium, limits, .. } = self.provisioner;
        Policy {
            max_preference_premium: (preference_policy == PreferencePolicy::Respect).then_some(max_preference_premium),
            headroom: limits,
        }
    }

    pub fn disruption_terms(&self) -> Terms {
        let DisruptionSettings { min_savings, stalled_after, expiry_lead, node_repair, .. } = self.disruption;
        Terms { min_savings, stalled_after, expiry_lead, repairs_nodes: node_repair }
    }

    pub fn patience(&self) -> Patience {
        Patience { grace: self.claim.not_ready_grace, young_for: self.claim.young_for }
    }
}

fn parse_yaml(yaml: &str) -> Result<Value, SettingsError> {
    let options = serde_saphyr::options! { with_snippet: false };
    match serde_saphyr::from_str_with_options(yaml, options)
        .map_err(|error| SettingsError::Syntax(error.to_string()))?
    {
        sections @ (Value::Object(_) | Value::Null) => Ok(sections),
        _ => {
            Err(SettingsError::Syntax("settings are a map of sections, such as claim: {launchTimeout: 30s}".to_owned()))
        }
    }
}

/// Reads a duration such as `90s`.
pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let text = match Value::deserialize(input)? {
        Value::String(text) => text,
        other => other.to_string(),
    };
    fleetwright_engine::duration::parse(&text).map_err(de::Error::custom)
}

/// A duration that something repeats at or waits for, so that zero would spin.
fn period<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    Some(duration(input)?)
        .filter(|period| period.as_millis() > 0)
        .ok_or_else(|| de::Error::custom("must be at least 1ms"))
}

fn count<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    std::num::NonZeroUsize::deserialize(input).map(usize::from)
}

fn percent<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    let given = Value::deserialize(input)?;
    let number = given.as_str().and_then(|text| text.strip_suffix('%')?.trim().parse::<f64>().ok());
    let number = number.filter(|number| number.is_finite() && *number >= 0.0);
    number
        .map(|number| number / 100.0)
        .ok_or_else(|| de::Error::custom(format!("{given} is not a percentage such as 25%")))
}

fn type_share<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Some(percent(input)?)
        .filter(|share| *share > 0.0 && *share <= 1.0)
        .ok_or_else(|| de::Error::custom("must be above 0% and at most 100%"))
}

fn limits<'de, D: Deserializer<'de>>(input: D) -> Result<Headroom, D::Error> {
    let given = ResourceList::deserialize(input)?;
    match given.keys().find(|name| *name != "nodes" && Resource::named(name).is_none()) {
        Some(name) => Err(de::Error::custom(format!("{name} is neither nodes nor a resource of an instance type"))),
        None => Headroom::parse(&given).map_err(de::Error::custom),
    }
}

fn share<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Some(percent(input)?).filter(|share| *share < 1.0).ok_or_else(|| de::Error::custom("must be under 100%"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_overrides_the_file_key_by_key() {
        let file =
            Settings::parse("claim: {launchTimeout: 1m, notReadyGrace: 2m}\ndisruption: {minSavings: 5%}").unwrap();
        let pool = file.for_pool("claim: {notReadyGrace: 9m}").unwrap();
        assert_eq!((pool.claim.launch_timeout, pool.claim.not_ready_grace), (minutes(1), minutes(9)));
        assert_eq!(pool.claim.registration_timeout, minutes(15));
        assert!(file.for_pool("garbage: {interval: 1s}").unwrap_err().to_string().starts_with("garbage: a pool can"));
    }

    #[test]
    fn an_empty_file_is_the_defaults() {
        assert_eq!(Settings::parse("# nothing\n").unwrap().claim, ClaimSettings::default());
    }

    #[test]
    fn a_bad_value_is_named_by_its_key() {
        for (yaml, start) in [
            ("claim: {launchTimeot: 1s}", "claim.launchTimeot: unknown field"),
            ("claim: {launchTimeout: 30}", "claim.launchTimeout: \"30\" is not a duration"),
            ("garbage: {interval: 0s}", "garbage.interval: must be at least"),
            ("offerings: {vmMemoryOverhead: 0.1}", "offerings.vmMemoryOverhead: 0.1 is not a percentage"),
            ("pool: {maxTypes: 0}", "pool.maxTypes: invalid value"),
            ("[1]", "settings are a map"),
        ] {
            let error = Settings::parse(yaml).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
