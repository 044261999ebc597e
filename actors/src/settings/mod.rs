//! The settings: a section for each kind of actor. The manual's reference and the JSON Schema are made from these types.

mod deciders;
mod forms;
mod layers;
mod process;
mod reference;
mod support;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::disruption::Terms;
use fleetwright_engine::error::FieldError;
use fleetwright_engine::model::Patience;
use fleetwright_engine::offerings::capacity::Sizing;
use fleetwright_engine::schedule::{Flexibility, Policy};
use fleetwright_engine::spot::Diversity;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub use self::deciders::*;
use self::forms::*;
pub use self::layers::{Entry, Origin, SettingsError};
pub use self::process::*;
pub use self::reference::{json_schema, reference_page};
pub use self::support::*;
use crate::env::Latest;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

section!(#[derive(Copy)] Retry {
    /// The first wait.
    first: Duration as Period = millis(200);
    /// What the wait doubles up to.
    longest: Duration as Period = seconds(30);
});

impl Retry {
    const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }
}

section!(Sections {
    /// Batches pending pods and runs the auction.
    provisioner: ProvisionerSettings as Nested = Default::default();
    /// One actor for each NodePool.
    pool: PoolSettings as Nested = Default::default();
    /// One actor for each NodeClaim.
    claim: ClaimSettings as Nested = Default::default();
    /// One actor for each EC2NodeClass: what it can launch.
    offerings: OfferingsSettings as Nested = Default::default();
    /// Decides which nodes go.
    disruption: DisruptionSettings as Nested = Default::default();
    /// Watches the cluster.
    index: IndexSettings as Nested = Default::default();
    /// One actor for each EC2NodeClass: its selectors and its status.
    node_class: NodeClassSettings as Nested = Default::default();
    /// Instance types and prices.
    market: MarketSettings as Nested = Default::default();
    /// Gathers launches into CreateFleet calls.
    launcher: LauncherSettings as Nested = Default::default();
    /// Gathers questions about instances, and terminations.
    instances: InstancesSettings as Nested = Default::default();
    /// Ends instances that have no claim.
    garbage: GarbageSettings as Nested = Default::default();
    /// Writes Kubernetes Events.
    events: EventsSettings as Nested = Default::default();
    /// Dry runs of daemon pods.
    daemons: DaemonsSettings as Nested = Default::default();
    /// Reads the SQS queue.
    interruptions: InterruptionsSettings as Nested = Default::default();
    /// Follows EC2's status checks.
    status_checks: StatusChecksSettings as Nested = Default::default();
    /// Follows zonal shifts.
    zonal_shift: ZonalShiftSettings as Nested = Default::default();
    /// Tags instances with the names of their nodes.
    tagger: TaggerSettings as Nested = Default::default();
    /// Works out the NodeOverlays in force.
    overlays: OverlaysSettings as Nested = Default::default();
    /// Turns CapacityBuffers into stand-in pods.
    buffers: BuffersSettings as Nested = Default::default();
    /// Every actor's calls to Kubernetes and AWS.
    calls: CallSettings as Nested = Default::default();
    /// Restarts actors.
    supervisor: SupervisorSettings as Nested = Default::default();
    /// The feature gates.
    features: Features as Nested = Default::default();
    /// Logging.
    log: LogSettings as Nested = Default::default();
    /// What `/metrics` serves.
    metrics: MetricsSettings as Nested = Default::default();
    /// What `/healthz` counts as a stall.
    probes: ProbeSettings as Nested = Default::default();
    /// The live view.
    view: ViewSettings as Nested = Default::default();
    /// Reading the settings file again.
    reload: ReloadSettings as Nested = Default::default();
});

/// The value of every key, and where each came from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    sections: Sections,
    /// By key, for those that were given.
    origins: BTreeMap<String, Origin>,
}

impl std::ops::Deref for Settings {
    type Target = Sections;

    fn deref(&self) -> &Sections {
        &self.sections
    }
}

impl std::ops::DerefMut for Settings {
    fn deref_mut(&mut self) -> &mut Sections {
        &mut self.sections
    }
}

/// The settings in force, for all that must follow a reload.
#[derive(Clone, Default)]
pub struct LiveSettings(Arc<Latest<Arc<Settings>>>);

impl LiveSettings {
    pub fn new(settings: Settings) -> Self {
        let live = Self::default();
        live.replace(settings);
        live
    }

    pub fn get(&self) -> Arc<Settings> {
        self.0.get()
    }

    pub fn replace(&self, settings: Settings) {
        self.0.change(|held| *held = Arc::new(settings));
    }
}

impl Sections {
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
        let DisruptionSettings {
            min_savings,
            stalled_after,
            expiry_lead,
            node_repair,
            max_unhealthy,
            move_lapses_after,
            ..
        } = self.disruption;
        Terms { min_savings, stalled_after, expiry_lead, repairs_nodes: node_repair, max_unhealthy, move_lapses_after }
    }

    pub fn patience(&self) -> Patience {
        Patience { grace: self.claim.not_ready_grace, young_for: self.claim.young_for }
    }
}

/// Reads a duration such as `90s`.
pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    Span::read(&Value::deserialize(input)?).map_err(serde::de::Error::custom)
}
