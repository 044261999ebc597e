//! The scenario file. `docs/simulator.md` describes its format.

use std::time::Duration;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_actors::settings::{Origin, Settings};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::duration;
use fleetwright_engine::error::{FieldError, decode};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::expectation::Expectation;
use super::replicas::{Mishap, Which};
use crate::cluster::Link;
use crate::faults::{Fault, Span};

const VERSION: u32 = 1;
const LONGEST: Duration = Duration::from_secs(366 * 86_400);
const MOST_REPLICAS: u32 = 200_000;
const MOST_CONTROLLERS: usize = 16;
/// Kinds that change nothing in the cluster in memory, and so can be passed over.
const INERT: [&str; 9] = [
    "ServiceAccount",
    "ConfigMap",
    "Secret",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
    "Ingress",
    "NetworkPolicy",
];

/// Turns an entry of a list of manifests, a path or an object, into checked objects.
pub type Loader<'a> = dyn Fn(&Value) -> Result<Vec<Value>, String> + 'a;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    description: String,
    duration: Span,
    seed: Option<u64>,
    start: Option<Timestamp>,
    replicas: Option<usize>,
    boot_time: Option<Span>,
    watch_delay: Option<Span>,
    watch_replay_percent: Option<f64>,
    #[serde(default)]
    settings: Value,
    #[serde(default)]
    manifests: Vec<Value>,
    #[serde(default)]
    timeline: Vec<Entry>,
    #[serde(default)]
    expect: Vec<Expectation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Entry {
    at: Span,
    apply: Option<Vec<Value>>,
    scale: Option<Target>,
    delete: Option<Target>,
    fault: Option<Value>,
    crash: Option<Absence>,
    stop: Option<Absence>,
    cut_off: Option<Absence>,
    expect: Option<Vec<Expectation>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    kind: Option<String>,
    namespace: Option<String>,
    name: String,
    replicas: Option<u32>,
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Absence {
    #[serde(default)]
    replica: Which,
    #[serde(default, rename = "for")]
    lasts: Span,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Apply(Vec<(Kind, Value)>),
    /// The name in a key may hold the wildcards `*` and `?`.
    Scale(Key, u32),
    Delete {
        key: Key,
        force: bool,
    },
    Fault(Fault),
    Mishap(Mishap, Which, Duration),
    Expect(Vec<Expectation>),
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub at: Duration,
    /// Where the file has it.
    pub field: String,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub description: String,
    /// The seed to run with unless another is asked for.
    pub seed: u64,
    pub(super) market: Market,
    pub(super) start: Timestamp,
    /// `None` for one that takes no Lease.
    pub(super) replicas: Option<usize>,
    pub(super) boot_time: Duration,
    pub(super) link: Link,
    pub(super) settings: Settings,
    /// In order. The last is at the end of the run.
    pub(super) steps: Vec<Step>,
}

impl Scenario {
    pub fn parse(document: &Value, market: Market, load: &Loader<'_>) -> Result<Self, FieldError> {
        // First, as a later version's fields would only be called unknown.
        if let Some(version) = document["version"].as_u64().filter(|version| *version != u64::from(VERSION)) {
            return Err(FieldError::new(
                "version",
                format!("this release reads scenarios of version {VERSION}, not {version}"),
            ));
        }
        let file: File = decode(document)?;
        let (length, replay) = (file.duration.0, file.watch_replay_percent.unwrap_or(2.0) / 100.0);
        if length > LONGEST || file.watch_delay.is_some_and(|delay| delay.0 > LONGEST) {
            return Err(FieldError::new(
                if length > LONGEST { "duration" } else { "watchDelay" },
                "must be a year at most",
            ));
        }
        if !(0.0..=1.0).contains(&replay) {
            return Err(FieldError::new("watchReplayPercent", "must be from 0 to 100"));
        }
        if file.replicas.is_some_and(|count| !(1..=MOST_CONTROLLERS).contains(&count)) {
            return Err(FieldError::new("replicas", format!("must be from 1 to {MOST_CONTROLLERS}")));
        }
        let start = file.start.unwrap_or(Timestamp::constant(1_767_225_600, 0));
        if !(0..200_000_000_000).contains(&start.as_second()) {
            return Err(FieldError::new("start", "must be from 1970 to the year 8000"));
        }

        let first = Action::Apply(objects(&file.manifests, "manifests", load)?);
        let mut steps = vec![Step { at: Duration::ZERO, field: "manifests".to_owned(), action: first }];
        for (at, entry) in file.timeline.into_iter().enumerate() {
            let (field, time) = (format!("timeline[{at}]"), entry.at.0);
            if time > length {
                return Err(FieldError::new(
                    format!("{field}.at"),
                    format!("is after the end, at {}", duration::display(length)),
                ));
            }
            steps.push(Step {
                at: time,
                action: entry.action(&market, load).map_err(|error| error.under(&field))?,
                field,
            });
        }
        steps.push(Step { at: length, field: "expect".to_owned(), action: expectations(file.expect, &market)? });
        steps.sort_by_key(|step| step.at);
        Ok(Self {
            description: file.description,
            seed: file.seed.unwrap_or(1),
            market,
            start,
            replicas: file.replicas,
            boot_time: file.boot_time.map_or(Duration::from_secs(40), |time| time.0),
            link: Link { watch_delay: file.watch_delay.map_or(Duration::from_millis(200), |delay| delay.0), replay },
            settings: Settings::default()
                .overlaid(&file.settings, &Origin::File)
                .map_err(|error| FieldError::new("settings", error))?,
            steps,
        })
    }
}

impl Entry {
    fn action(self, market: &Market, load: &Loader<'_>) -> Result<Action, FieldError> {
        let mishap = |kind| move |own: Absence| Ok(Action::Mishap(kind, own.replica, own.lasts.0.min(LONGEST)));
        let actions = [
            self.apply.map(|entries| objects(&entries, "apply", load).map(Action::Apply)),
            self.scale.map(|target| target.scale().map_err(|error| error.under("scale"))),
            self.delete.map(|target| target.delete().map_err(|error| error.under("delete"))),
            self.fault
                .map(|fault| Fault::parse(&fault, market).map(Action::Fault).map_err(|error| error.under("fault"))),
            self.crash.map(mishap(Mishap::Crash)),
            self.stop.map(mishap(Mishap::Stop)),
            self.cut_off.map(mishap(Mishap::CutOff)),
            self.expect.map(|all| expectations(all, market)),
        ];
        let mut given = actions.into_iter().flatten();
        match (given.next(), given.next()) {
            (Some(action), None) => action,
            _ => Err(FieldError::new(
                "at",
                "must go with one of apply, scale, delete, fault, crash, stop, cutOff and expect",
            )),
        }
    }
}

fn expectations(all: Vec<Expectation>, market: &Market) -> Result<Action, FieldError> {
    for (at, expectation) in all.iter().enumerate() {
        expectation.validate(market).map_err(|error| error.under(format_args!("expect[{at}]")))?;
    }
    Ok(Action::Expect(all))
}

impl Target {
    fn key(&self, kind: &str) -> Result<Key, FieldError> {
        let kind =
            Kind::named(kind).ok_or_else(|| FieldError::new("kind", format!("the simulator has no kind {kind:?}")))?;
        let namespace = if kind.is_namespaced() { self.namespace.as_deref().unwrap_or("default") } else { "" };
        Ok(Key::namespaced(kind, namespace, &self.name))
    }

    fn scale(self) -> Result<Action, FieldError> {
        let key = self.key(self.kind.as_deref().unwrap_or("Deployment"))?;
        match self.replicas.filter(|replicas| *replicas <= MOST_REPLICAS) {
            _ if !matches!(key.kind, Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet) => {
                Err(FieldError::new("kind", "has no replicas"))
            }
            _ if self.force => Err(FieldError::new("force", "goes only with delete")),
            Some(replicas) => Ok(Action::Scale(key, replicas)),
            None => Err(FieldError::new("replicas", format!("must be from 0 to {MOST_REPLICAS}"))),
        }
    }

    fn delete(self) -> Result<Action, FieldError> {
        if self.replicas.is_some() {
            return Err(FieldError::new("replicas", "goes only with scale"));
        }
        let kind = self.kind.as_deref().ok_or_else(|| FieldError::new("kind", "is required"))?;
        Ok(Action::Delete { key: self.key(kind)?, force: self.force })
    }
}

fn objects(entries: &[Value], field: &str, load: &Loader<'_>) -> Result<Vec<(Kind, Value)>, FieldError> {
    let mut all = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        let fail = |problem: String| FieldError::new(format!("{field}[{at}]"), problem);
        for object in load(entry).map_err(fail)? {
            let (name, own) = (object["kind"].as_str().unwrap_or_default(), &object["metadata"]["name"]);
            if object["spec"]["replicas"].as_u64().is_some_and(|replicas| replicas > MOST_REPLICAS.into()) {
                return Err(fail(format!("{name} {own}: spec.replicas: the simulator runs {MOST_REPLICAS} at most")));
            }
            match Kind::named(name).filter(|kind| object["apiVersion"] == kind.api_version()) {
                Some(kind) => all.push((kind, object)),
                None if INERT.contains(&name) => {}
                None => {
                    return Err(fail(format!(
                        "{name} {own}: the simulator has no such kind in {}",
                        object["apiVersion"]
                    )));
                }
            }
        }
    }
    Ok(all)
}
