//! The scenario file. `docs/simulator.md` describes its format.

use std::num::NonZeroU32;
use std::time::Duration;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_actors::settings::{Origin, Settings};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::duration;
use fleetwright_engine::error::{FieldError, decode};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value};
use wildmatch::WildMatch;

use super::bystanders::Bystander;
use super::expectation::Expectation;
use super::replicas::{ACTORS, Mishap, Which};
use crate::aws::Behavior;
use crate::cluster::Link;
use crate::faults::{Fault, Span};
use crate::kubelet::Timing;

const VERSION: u32 = 1;
const LONGEST: Duration = Duration::from_secs(366 * 86_400);
const MOST_REPLICAS: u32 = 200_000;
const MOST_CONTROLLERS: usize = 16;
const LARGEST_SKEW: Duration = Duration::from_secs(86_400);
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
    ends_once_settled_for: Option<Span>,
    seed: Option<u64>,
    start: Option<Timestamp>,
    replicas: Option<usize>,
    #[serde(default)]
    clock_skew: Vec<String>,
    instance_types: Option<Vec<String>>,
    #[serde(default)]
    aws: Behavior,
    boot_time: Option<Span>,
    metal_boot_time: Option<Span>,
    pod_start_time: Option<Span>,
    pod_stop_time: Option<Span>,
    bind_delay: Option<Span>,
    volume_time: Option<Span>,
    detach_time: Option<Span>,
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
    after_writes: Option<NonZeroU32>,
    #[serde(default)]
    optional: bool,
    apply: Option<Vec<Value>>,
    scale: Option<Target>,
    delete: Option<Target>,
    patch: Option<Target>,
    fault: Option<Value>,
    crash: Option<Absence>,
    stop: Option<Absence>,
    cut_off: Option<Absence>,
    panic: Option<Panic>,
    flaky_api: Option<FlakyApi>,
    throttled_lists: Option<FlakyApi>,
    stale_watch: Option<StaleWatch>,
    bystander: Option<Visit>,
    expect: Option<Vec<Expectation>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    kind: Option<String>,
    namespace: Option<String>,
    name: String,
    count: Option<usize>,
    replicas: Option<u32>,
    #[serde(default)]
    force: bool,
    with: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Absence {
    #[serde(default)]
    replica: Which,
    #[serde(default, rename = "for")]
    lasts: Span,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Panic {
    actor: String,
    #[serde(default)]
    replica: Which,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FlakyApi {
    percent: f64,
    #[serde(rename = "for")]
    lasts: Span,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StaleWatch {
    kind: String,
    #[serde(rename = "for")]
    lasts: Span,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Visit {
    kind: Bystander,
    #[serde(rename = "for")]
    lasts: Option<Span>,
}

#[derive(Clone, Debug)]
pub(super) struct Selection {
    /// Its name may hold the wildcards `*` and `?`.
    pub pattern: Key,
    /// So many of those that match, drawn by the seed.
    pub count: Option<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Apply(Vec<(Kind, Value)>),
    Scale(Selection, u32),
    Delete {
        selection: Selection,
        force: bool,
    },
    Patch(Selection, Value),
    Fault(Fault),
    Mishap(Mishap, Which, Duration),
    /// With the share of calls that fail.
    FlakyApi(f64, Duration),
    /// With the share of pages that are throttled.
    ThrottledLists(f64, Duration),
    StaleWatch(Kind, Duration),
    /// With the time after which its Node is deleted.
    Bystander(Bystander, Option<Duration>),
    Expect(Vec<Expectation>),
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub at: Duration,
    /// Where the file has it.
    pub field: String,
    /// From its time on, it waits for so many of the controller's writes.
    pub after_writes: Option<NonZeroU32>,
    /// It is passed over if there is nothing for it to act on.
    pub is_optional: bool,
    pub action: Action,
}

impl Step {
    pub fn new(at: Duration, field: &str, action: Action) -> Self {
        Self { at, field: field.to_owned(), after_writes: None, is_optional: false, action }
    }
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
    /// By replica, how far its clock is ahead.
    pub(super) clock_skew: Vec<SignedDuration>,
    pub(super) ends_once_settled_for: Option<Duration>,
    pub(super) aws: Behavior,
    pub(super) timing: Timing,
    pub(super) bind_delay: Duration,
    pub(super) link: Link,
    pub settings: Settings,
    /// In order. The last is at the end of the run.
    pub(super) steps: Vec<Step>,
}

impl Scenario {
    pub fn parse(document: &Value, market: Market, load: &Loader<'_>) -> Result<Self, FieldError> {
        // First, as a later version's fields would only be called unknown.
        if let Some(version) = document["version"].as_u64().filter(|version| *version != u64::from(VERSION)) {
            let problem = format!("this release reads scenarios of version {VERSION}, not {version}");
            return Err(FieldError::new("version", problem));
        }
        let file: File = decode(document)?;
        let (length, replay) = (file.duration.0, file.watch_replay_percent.unwrap_or(2.0) / 100.0);
        if length > LONGEST || file.watch_delay.is_some_and(|delay| delay.0 > LONGEST) {
            let field = if length > LONGEST { "duration" } else { "watchDelay" };
            return Err(FieldError::new(field, "must be a year at most"));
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

        let (timing, bind_delay) = (file.timing(), given_or(file.bind_delay, Duration::from_millis(500)));
        let clock_skew = clock_skew(&file.clock_skew, file.replicas.unwrap_or(1))?;
        let market = narrowed(market, file.instance_types.as_deref())?;

        let first = Action::Apply(objects(&file.manifests, "manifests", load)?);
        let mut steps = vec![Step::new(Duration::ZERO, "manifests", first)];
        for (at, entry) in file.timeline.into_iter().enumerate() {
            let (field, time) = (format!("timeline[{at}]"), entry.at.0);
            if time > length {
                let problem = format!("is after the end, at {}", duration::display(length));
                return Err(FieldError::new(format!("{field}.at"), problem));
            }
            steps.push(Step {
                at: time,
                after_writes: entry.after_writes,
                is_optional: entry.optional,
                action: entry.action(&market, load).map_err(|error| error.under(&field))?,
                field,
            });
        }
        steps.push(Step::new(length, "expect", expectations(file.expect, &market)?));
        steps.sort_by_key(|step| step.at);
        let settings = Settings::default().overlaid(&file.settings, &Origin::File);
        Ok(Self {
            description: file.description,
            seed: file.seed.unwrap_or(1),
            market,
            start,
            replicas: file.replicas,
            clock_skew,
            ends_once_settled_for: file.ends_once_settled_for.map(|span| span.0),
            aws: file.aws,
            timing,
            bind_delay,
            link: Link { watch_delay: file.watch_delay.map_or(Duration::from_millis(200), |delay| delay.0), replay },
            settings: settings.map_err(|error| FieldError::new("settings", error))?,
            steps,
        })
    }
}

fn given_or(given: Option<Span>, default: Duration) -> Duration {
    given.map_or(default, |span| span.0.min(LONGEST))
}

impl File {
    fn timing(&self) -> Timing {
        let usual = Timing::with_boot(Duration::from_secs(40));
        Timing {
            boot: given_or(self.boot_time, usual.boot),
            metal_boot: given_or(self.metal_boot_time.or(self.boot_time), usual.boot),
            pod_start: given_or(self.pod_start_time, usual.pod_start),
            pod_stop: given_or(self.pod_stop_time, usual.pod_stop),
            volume: given_or(self.volume_time, usual.volume),
            detach: given_or(self.detach_time, usual.detach),
        }
    }
}

impl FlakyApi {
    fn checked(&self, field: &str, action: fn(f64, Duration) -> Action) -> Result<Action, FieldError> {
        match (0.0..=100.0).contains(&self.percent) {
            true => Ok(action(self.percent / 100.0, self.lasts.0.min(LONGEST))),
            false => Err(FieldError::new(format!("{field}.percent"), "must be from 0 to 100")),
        }
    }
}

fn clock_skew(given: &[String], replicas: usize) -> Result<Vec<SignedDuration>, FieldError> {
    if given.len() > replicas {
        return Err(FieldError::new("clockSkew", "has more entries than there are replicas"));
    }
    let parse = |(at, text): (usize, &String)| {
        let (sign, size) = text.strip_prefix('-').map_or((1, text.as_str()), |size| (-1, size));
        let size = duration::parse(size).ok().filter(|size| *size <= LARGEST_SKEW);
        size.and_then(|size| SignedDuration::try_from(size).ok()?.checked_mul(sign))
            .ok_or_else(|| FieldError::new(format!("clockSkew[{at}]"), "must be like 30s or -2m, and a day at most"))
    };
    given.iter().enumerate().map(parse).collect()
}

/// The region with only the types that match.
fn narrowed(mut market: Market, patterns: Option<&[String]>) -> Result<Market, FieldError> {
    let Some(patterns) = patterns else { return Ok(market) };
    let patterns = Vec::from_iter(patterns.iter().map(|pattern| WildMatch::new(pattern)));
    let is_wanted = |name: &str| patterns.iter().any(|pattern| pattern.matches(name));
    market.types.retain(|kind| is_wanted(&kind.name));
    if let Some(at) = patterns.iter().position(|own| !market.types.iter().any(|kind| own.matches(&kind.name))) {
        return Err(FieldError::new(format!("instanceTypes[{at}]"), "matches no type"));
    }
    market.on_demand_prices.retain(|name, _| is_wanted(name));
    for zone in market.zones.values_mut() {
        zone.types.retain(|name| is_wanted(name));
        zone.spot_prices.retain(|name, _| is_wanted(name));
    }
    Ok(market)
}

impl Entry {
    fn action(self, market: &Market, load: &Loader<'_>) -> Result<Action, FieldError> {
        let mishap = |kind| move |own: Absence| Ok(Action::Mishap(kind, own.replica, own.lasts.0.min(LONGEST)));
        let actions = [
            self.apply.map(|entries| objects(&entries, "apply", load).map(Action::Apply)),
            self.scale.map(|target| target.scale().map_err(|error| error.under("scale"))),
            self.delete.map(|target| target.delete().map_err(|error| error.under("delete"))),
            self.patch.map(|target| target.patch().map_err(|error| error.under("patch"))),
            self.fault
                .map(|fault| Fault::parse(&fault, market).map(Action::Fault).map_err(|error| error.under("fault"))),
            self.crash.map(mishap(Mishap::Crash)),
            self.stop.map(mishap(Mishap::Stop)),
            self.cut_off.map(mishap(Mishap::CutOff)),
            self.panic.map(|Panic { actor, replica }| match ACTORS.into_iter().find(|kind| *kind == actor) {
                Some(kind) => Ok(Action::Mishap(Mishap::Panic(kind), replica, Duration::ZERO)),
                None => Err(FieldError::new("panic.actor", format!("{actor:?} is none of {}", ACTORS.join(", ")))),
            }),
            self.flaky_api.map(|own| own.checked("flakyApi", Action::FlakyApi)),
            self.throttled_lists.map(|own| own.checked("throttledLists", Action::ThrottledLists)),
            self.stale_watch.map(|StaleWatch { kind, lasts }| {
                let kind = kind_named(&kind).map_err(|error| error.under("staleWatch"))?;
                Ok(Action::StaleWatch(kind, lasts.0.min(LONGEST)))
            }),
            self.bystander.map(|Visit { kind, lasts }| match (kind, lasts) {
                (Bystander::OtherCluster, Some(_)) => Err(FieldError::new("bystander.for", "goes only with a Node")),
                _ => Ok(Action::Bystander(kind, lasts.map(|lasts| lasts.0.min(LONGEST)))),
            }),
            self.expect.map(|all| expectations(all, market)),
        ];
        let mut given = actions.into_iter().flatten();
        match (given.next(), given.next()) {
            (Some(action), None) => action,
            _ => Err(FieldError::new(
                "at",
                "must go with one of apply, scale, delete, patch, fault, crash, stop, cutOff, panic, flakyApi, \
                 throttledLists, staleWatch, bystander and expect",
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

fn kind_named(name: &str) -> Result<Kind, FieldError> {
    Kind::named(name).ok_or_else(|| FieldError::new("kind", format!("the simulator has no kind {name:?}")))
}

impl Target {
    fn selection(&self, action: &str, default_kind: Option<&str>) -> Result<Selection, FieldError> {
        let options = [
            ("replicas", "scale", self.replicas.is_some()),
            ("force", "delete", self.force),
            ("with", "patch", self.with.is_some()),
        ];
        if let Some((field, owner, _)) = options.into_iter().find(|(_, owner, is_given)| *is_given && *owner != action)
        {
            return Err(FieldError::new(field, format!("goes only with {owner}")));
        }
        let name = self.kind.as_deref().or(default_kind).ok_or_else(|| FieldError::new("kind", "is required"))?;
        let kind = kind_named(name)?;
        let namespace = if kind.is_namespaced() { self.namespace.as_deref().unwrap_or("default") } else { "" };
        Ok(Selection { pattern: Key::namespaced(kind, namespace, &self.name), count: self.count })
    }

    fn scale(self) -> Result<Action, FieldError> {
        let selection = self.selection("scale", Some("Deployment"))?;
        match self.replicas.filter(|replicas| *replicas <= MOST_REPLICAS) {
            _ if !matches!(selection.pattern.kind, Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet) => {
                Err(FieldError::new("kind", "has no replicas"))
            }
            Some(replicas) => Ok(Action::Scale(selection, replicas)),
            None => Err(FieldError::new("replicas", format!("must be from 0 to {MOST_REPLICAS}"))),
        }
    }

    fn delete(self) -> Result<Action, FieldError> {
        Ok(Action::Delete { selection: self.selection("delete", None)?, force: self.force })
    }

    fn patch(self) -> Result<Action, FieldError> {
        let selection = self.selection("patch", None)?;
        let patch = Value::Object(self.with.ok_or_else(|| FieldError::new("with", "is required"))?);
        let is_editable =
            |field: &String| ["labels", "annotations", "finalizers", "ownerReferences"].contains(&field.as_str());
        if patch.get("metadata").is_some_and(|own| !own.as_object().is_some_and(|own| own.keys().all(is_editable))) {
            let problem = "takes only labels, annotations, finalizers and ownerReferences";
            return Err(FieldError::new("with.metadata", problem));
        }
        if patch.get("status").is_some() {
            return Err(FieldError::new("with.status", "is for the object's controller to write"));
        }
        if patch["spec"]["replicas"].as_u64().is_some_and(|replicas| replicas > MOST_REPLICAS.into()) {
            return Err(FieldError::new("with.spec.replicas", format!("must be from 0 to {MOST_REPLICAS}")));
        }
        Ok(Action::Patch(selection, patch))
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
            let version = &object["apiVersion"];
            match Kind::named(name).filter(|kind| *version == kind.api_version()) {
                Some(kind) => all.push((kind, object)),
                None if INERT.contains(&name) => {}
                None => return Err(fail(format!("{name} {own}: the simulator has no such kind in {version}"))),
            }
        }
    }
    Ok(all)
}
