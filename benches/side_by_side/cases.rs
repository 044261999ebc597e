//! What both controllers are given.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use fleetwright_benches::cluster::{node_pool, suiting};
use fleetwright_benches::day;
use fleetwright_benches::reference;
use fleetwright_benches::sandbox::output;
use fleetwright_benches::workloads::{self, Replicas};
use fleetwright_engine::duration;
use serde_json::{Value, json};

const PODS: usize = 1000;
const TRACE_PODS: usize = 8152;
/// Of the trace's pods, one in so many. They are large, and nearly each needs a GPU.
const TRACE_STRIDE: usize = 27;
const MANIFESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/manifests");

pub enum Step {
    /// Pods, or workloads that make them.
    Apply(Vec<Value>),
    /// Each time, counted from the first, has the Deployments as they are from then on.
    Play(Vec<(Duration, Vec<Value>)>),
    Fault(&'static str),
    Wait(Duration),
    UntilRunning,
    /// Until a pod has been replaced.
    UntilLoss,
    /// What comes before is not counted.
    Measure,
}

pub struct Case {
    pub name: &'static str,
    /// The class, daemons and pools, which are Ready before the first step.
    pub stage: Vec<Value>,
    pub steps: Vec<Step>,
    /// Whether the fleet ever stops changing.
    pub settles: bool,
}

fn example(name: &str) -> anyhow::Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&std::fs::read_to_string(format!("{MANIFESTS}/{name}.yaml"))?)?)
}

impl Case {
    /// `script` makes the steps from the objects that bring pods.
    fn new(name: &'static str, objects: Vec<Value>, script: impl FnOnce(Step) -> Vec<Step>) -> anyhow::Result<Self> {
        let brings_pods = |object: &Value| object["kind"] == "Deployment" || object["kind"] == "Pod";
        let (apps, own): (Vec<_>, Vec<_>) = objects.into_iter().partition(brings_pods);
        let base =
            if own.iter().any(|object| object["kind"] == "EC2NodeClass") { Vec::new() } else { example("base")? };
        Ok(Self { name, stage: [base, own].concat(), steps: script(Step::Apply(apps)), settles: true })
    }

    fn of(name: &'static str, workload: &[Replicas], script: impl FnOnce(Step) -> Vec<Step>) -> anyhow::Result<Self> {
        let pool = node_pool("default", &suiting(workload), json!({}));
        Self::new(name, workload.iter().map(Replicas::deployment).chain([pool]).collect(), script)
    }
}

fn scale_up(apply: Step) -> Vec<Step> {
    vec![Step::Measure, apply, Step::UntilRunning]
}

/// A day in 14 minutes, or the scenario in the JSON file that `LOAD` names. It begins once the first pods run.
fn changing_load(seed: u64) -> anyhow::Result<Case> {
    let scenario = match std::env::var_os("LOAD") {
        Some(file) => serde_json::from_slice(&std::fs::read(file)?)?,
        None => day::scenario(14 * 60, seed)?,
    };
    let objects = scenario["manifests"].as_array().context("there are no manifests")?.clone();
    let mut services = Vec::from_iter(objects.iter().filter(|own| own["kind"] == "Deployment").cloned());
    let (mut states, end) = (BTreeMap::new(), json!({"at": scenario["duration"]}));
    for step in scenario["timeline"].as_array().context("there is no timeline")?.iter().chain([&end]) {
        if let Some(service) = services.iter_mut().find(|own| own["metadata"]["name"] == step["scale"]["name"]) {
            service["spec"]["replicas"] = step["scale"]["replicas"].clone();
        }
        states.insert(duration::parse(step["at"].as_str().unwrap_or_default())?, services.clone());
    }
    let play = Step::Play(states.into_iter().collect());
    Ok(Case {
        settles: false,
        ..Case::new("day", objects, |apply| vec![apply, Step::UntilRunning, Step::Measure, play])?
    })
}

/// A Deployment for each size, so that pods which are evicted come back.
fn trace_slice() -> anyhow::Result<Vec<Replicas>> {
    let trace = reference::alibaba(TRACE_PODS)?;
    let mut sizes = BTreeMap::new();
    for pod in trace.into_iter().step_by(TRACE_STRIDE) {
        let app = format!("job-{}", sizes.len());
        sizes.entry((pod.millicores, pod.mebibytes, pod.gpus)).or_insert(Replicas { count: 0, app, ..pod }).count += 1;
    }
    Ok(sizes.into_values().collect())
}

pub fn all(binary: &Path, seed: u64) -> anyhow::Result<Vec<Case>> {
    use Step::*;
    let (services, seconds) = (workloads::services(PODS, seed), Duration::from_secs);
    let third = services.iter().map(|set| Replicas { count: set.count.div_ceil(3), ..set.clone() }.deployment());
    let mut cases = vec![
        Case::of("services", &services, scale_up)?,
        Case::of("constrained", &workloads::constrained(PODS, seed), scale_up)?,
    ];
    if reference::has_trace() {
        cases.push(Case::of("alibaba", &trace_slice()?, scale_up)?);
    }
    cases.push(Case::of("scale-down", &services, |apply| vec![apply, UntilRunning, Measure, Apply(third.collect())])?);
    cases.push(changing_load(seed)?);
    for name in ["daemon-overhead", "spot-diversity", "instance-type-spread"] {
        cases.push(Case::new(name, example(name)?, scale_up)?);
    }
    // Neither controller serves v1beta1.
    let files = ["base", "v1beta1"].map(|name| format!("--filename={MANIFESTS}/{name}.yaml"));
    let converted = output(Command::new(binary).arg("convert").args(files))?;
    cases.push(Case::new("v1beta1", serde_saphyr::from_multiple(&converted)?, scale_up)?);
    cases.push(Case::new("slow-gpu-boot", example("slow-gpu-boot")?, |apply| {
        let restart = Fault("{kind: KubeletRestart, down: 20s, delay: 30s}");
        vec![Fault("{kind: SlowBoot, delay: 30s}"), Measure, apply, Wait(seconds(20)), restart, UntilRunning]
    })?);
    cases.push(Case::new("zone-fallback", example("zone-fallback")?, |apply| {
        let refuse = Fault("{kind: LaunchError, code: UnauthorizedOperation, match: {zone: us-east-1a}}");
        let kill = Fault("{kind: Terminate, match: {zone: us-east-1a}}");
        vec![apply, UntilRunning, Measure, refuse, kill, UntilLoss, UntilRunning]
    })?);
    // Each node expires after 90 s, so this ends after the first has and before the second does.
    let expiry = |apply| vec![Measure, apply, UntilRunning, Wait(seconds(150))];
    cases.push(Case { settles: false, ..Case::new("blocked-expiry", example("blocked-expiry")?, expiry)? });
    Ok(cases)
}
