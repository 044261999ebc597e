//! What a scenario expects of a run.

use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::catalog::{CapacityType, Market};
use fleetwright_engine::duration;
use fleetwright_engine::error::FieldError;
use fleetwright_engine::labels::Labels;
use fleetwright_engine::price::Price;
use fleetwright_engine::taints::Taint;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::history::{Event, History, Wait};
use crate::aws::Place;
use crate::cluster::{is_deleting, is_ready, items};
use crate::faults::{Match, Span};
use crate::promises::{World, is_owned_by};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Measure {
    Launches,
    Instances,
    MostOfOneType,
    PricePerHour,
    TaintedNodes,
    Nodes,
    Claims,
    PendingPods,
    RunningPods,
    Evictions,
    Events,
    Conditions,
    LongestWaitSeconds,
    SecondsToLaunch,
    ThrottledCalls,
    LaunchTemplates,
    InstanceProfiles,
    LongestHandoverSeconds,
    Overlaps,
    Panics,
    SettledSeconds,
}

impl Measure {
    /// The keys of `where` that it takes, and whether it takes `since`.
    fn options(self) -> (&'static [&'static str], bool) {
        const PLACE: &[&str] = &["zone", "instanceType", "capacityType", "nodePool"];
        match self {
            Self::Launches | Self::SecondsToLaunch => (PLACE, true),
            Self::Instances | Self::MostOfOneType => (PLACE, false),
            Self::TaintedNodes
            | Self::Claims
            | Self::PricePerHour
            | Self::ThrottledCalls
            | Self::LaunchTemplates
            | Self::Overlaps
            | Self::Panics
            | Self::SettledSeconds
            | Self::InstanceProfiles => (&[], false),
            Self::Nodes => (&["label"], false),
            Self::PendingPods | Self::RunningPods => (&["app"], false),
            Self::Evictions | Self::LongestHandoverSeconds | Self::LongestWaitSeconds => (&[], true),
            Self::Events => (&["kind", "type", "reason", "contains"], true),
            Self::Conditions => (&["kind", "type", "status", "reason", "contains"], false),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Expectation {
    measure: Measure,
    #[serde(default, rename = "where")]
    filter: std::collections::BTreeMap<String, String>,
    since: Option<Span>,
    equals: Option<f64>,
    at_least: Option<f64>,
    at_most: Option<f64>,
}

impl Expectation {
    pub fn validate(&self, market: &Market) -> Result<(), FieldError> {
        let ((keys, has_past), measure) = (self.measure.options(), json!(self.measure));
        if let Some(key) = self.filter.keys().find(|key| !keys.contains(&key.as_str())) {
            return Err(FieldError::new(format!("where.{key}"), format!("{measure} takes only [{}]", keys.join(", "))));
        }
        if self.since.is_some() && !has_past {
            return Err(FieldError::new("since", format!("{measure} is of one moment")));
        }
        if [self.equals, self.at_least, self.at_most].iter().all(Option::is_none) {
            return Err(FieldError::new("equals", "one of equals, atLeast and atMost is required"));
        }
        let given = |key: &str| self.filter.get(key).cloned();
        if given("capacityType").is_some_and(|terms| terms.parse::<CapacityType>().is_err()) {
            return Err(FieldError::new("where.capacityType", "must be on-demand, spot or reserved"));
        }
        if given("kind").is_some_and(|kind| Kind::named(&kind).is_none()) {
            return Err(FieldError::new("where.kind", "is no kind that the simulator has"));
        }
        let scope = Match { zone: given("zone"), instance_type: given("instanceType"), capacity_type: None };
        scope.check(market).map_err(|error| error.under("where"))
    }

    /// Whether each of these facts agrees with the filter.
    fn passes(&self, facts: &[(&str, &str)]) -> bool {
        let agrees = |key: &str, wanted: &str, fact: &str| {
            if key == "contains" { fact.contains(wanted) } else { fact == wanted }
        };
        facts.iter().all(|(key, fact)| self.filter.get(*key).is_none_or(|wanted| agrees(key, wanted, fact)))
    }

    fn covers(&self, place: &Place, pool: &str) -> bool {
        self.passes(&[("zone", &place.zone), ("instanceType", &place.instance_type)])
            && self.passes(&[("capacityType", place.capacity_type.name()), ("nodePool", pool)])
    }

    fn counts_pod(&self, pod: &Value) -> bool {
        let app = pod["metadata"]["labels"]["app"].as_str().unwrap_or_default();
        !is_deleting(pod) && !is_owned_by(pod, "DaemonSet") && !is_owned_by(pod, "Node") && self.passes(&[("app", app)])
    }

    fn counts_node(&self, labels: &Labels) -> bool {
        self.filter.get("label").is_none_or(|label| match label.split_once('=') {
            Some((key, value)) => labels.get(key).is_some_and(|own| own.as_str() == value),
            None => labels.get(label.as_str()).is_some(),
        })
    }

    fn counts_event(&self, Event { kind, is_warning, reason, message, .. }: &Event) -> bool {
        let level = if *is_warning { "Warning" } else { "Normal" };
        self.passes(&[("kind", kind), ("type", level), ("reason", reason), ("contains", message)])
    }

    fn counts_condition(&self, condition: &Value) -> bool {
        let fields = [("type", "type"), ("status", "status"), ("reason", "reason"), ("contains", "message")];
        self.passes(&fields.map(|(key, field)| (key, condition[field].as_str().unwrap_or_default())))
    }

    /// `None` if there is nothing to measure.
    pub fn measure(&self, world: &World<'_>, history: &History, elapsed: Duration, panics: usize) -> Option<f64> {
        let World { store, aws, .. } = world;
        let since = self.since.unwrap_or_default().0;
        let launches =
            || history.launches.iter().filter(|launch| launch.at >= since && self.covers(&launch.place, &launch.pool));
        let longest = |waits: &[Wait]| {
            let lengths = waits.iter().filter(|wait| wait.from >= since).map(|wait| wait.length(elapsed));
            lengths.max().map(|length| length.as_secs_f64())
        };
        let pods = || store.list(Kind::Pod).map(|(_, pod)| pod).filter(|pod| self.counts_pod(pod));
        let alive = || aws.instances().into_iter().filter(|instance| instance.state.is_alive());
        // Of the instances that live, in order.
        let types = || {
            let covered = alive().filter(|own| self.covers(&own.place, own.node_pool.as_deref().unwrap_or_default()));
            let mut types = Vec::from_iter(covered.map(|instance| instance.place.instance_type));
            types.sort();
            types
        };
        let count = match self.measure {
            Measure::Launches => launches().count(),
            Measure::Instances => types().len(),
            Measure::MostOfOneType => types().chunk_by(PartialEq::eq).map(<[_]>::len).max().unwrap_or(0),
            Measure::PricePerHour => return Some(alive().map(|own| own.price_per_hour).sum::<Price>().dollars()),
            Measure::TaintedNodes => {
                store.model.nodes().values().filter(|node| node.taints.contains(&Taint::disrupted())).count()
            }
            Measure::Nodes => store.model.nodes().values().filter(|node| self.counts_node(&node.labels)).count(),
            Measure::ThrottledCalls => aws.throttled_calls(),
            Measure::LaunchTemplates => aws.template_count(),
            Measure::InstanceProfiles => aws.profile_count(),
            Measure::Claims => store.model.claims().len(),
            Measure::PendingPods => pods().filter(|pod| pod["status"]["phase"] == "Pending").count(),
            Measure::RunningPods => pods().filter(|pod| is_ready(pod)).count(),
            Measure::Evictions => history.evictions.iter().filter(|at| **at >= since).count(),
            Measure::Events => history.events.iter().filter(|own| own.at >= since && self.counts_event(own)).count(),
            Measure::Conditions => {
                let kinds = Kind::all().filter(|kind| self.passes(&[("kind", kind.name())]));
                let objects = kinds.flat_map(|kind| store.list(kind));
                let conditions = objects.flat_map(|(_, object)| items(&object["status"]["conditions"]));
                conditions.filter(|condition| self.counts_condition(condition)).count()
            }
            Measure::Overlaps => history.overlaps,
            Measure::Panics => panics,
            Measure::SettledSeconds => return Some(world.settled_for().as_secs() as f64),
            Measure::LongestHandoverSeconds => return longest(&history.handovers),
            Measure::LongestWaitSeconds => return longest(&history.waits),
            Measure::SecondsToLaunch => {
                let from = history.waits.iter().find(|wait| wait.from >= since)?.from;
                return launches().find(|launch| launch.at >= from).map(|launch| (launch.at - from).as_secs_f64());
            }
        };
        Some(count as f64)
    }

    pub fn allows(&self, value: f64) -> bool {
        self.equals.is_none_or(|wanted| value == wanted)
            && self.at_least.is_none_or(|least| value >= least)
            && self.at_most.is_none_or(|most| value <= most)
    }
}

impl std::fmt::Display for Expectation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.measure.serialize(&mut *f)?;
        self.filter.iter().try_for_each(|(key, value)| write!(f, " {key}={value}"))?;
        self.since.iter().try_for_each(|since| write!(f, " since {}", duration::display(since.0)))?;
        for (sign, bound) in [("=", self.equals), (">=", self.at_least), ("<=", self.at_most)] {
            if let Some(bound) = bound {
                write!(f, " {sign} {bound}")?;
            }
        }
        Ok(())
    }
}
