//! One controller through one case, in a fresh sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fleetwright_benches::process::{Process, cpu_seconds, free_port, peak_mebibytes, until};
use fleetwright_benches::reference;
use fleetwright_benches::sandbox::{Sandbox, output};
use fleetwright_engine::price::Price;
use fleetwright_sim::aws::InstanceSummary;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cases::{Case, Step};
use crate::pods::Pods;

const POLL: Duration = Duration::from_millis(100);
/// After this long, the pods count as never having all run.
const RUNS_WITHIN: Duration = Duration::from_secs(240);
/// A fleet that has not changed for this long has settled. Karpenter leaves up to about a minute between two moves.
const QUIET: Duration = Duration::from_secs(90);
const SETTLES_WITHIN: Duration = Duration::from_secs(540);

#[derive(Default, Serialize, Deserialize)]
pub struct Figures {
    /// Seconds from the first new pod.
    pub to_launch: Option<f64>,
    pub to_running: Option<f64>,
    /// Dollars an hour.
    pub plan_price: Option<f64>,
    pub first_price: Option<f64>,
    pub last_price: f64,
    /// The pods that do not run at the end.
    pub stranded: usize,
    /// Seconds until the fleet's last change. `None` if it was still changing.
    pub to_settled: Option<f64>,
    /// In dollars, and in the seconds of all pods without a node, until the end.
    pub bill: f64,
    pub waiting: f64,
    pub types: usize,
    pub evictions: usize,
    pub launches: usize,
    pub kubernetes_calls: usize,
    pub aws_calls: usize,
    /// Until all pods ran, and until the end.
    pub first_cpu_seconds: Option<f64>,
    pub cpu_seconds: f64,
    pub mebibytes: f64,
}

/// What only rises.
struct Counts {
    bill: f64,
    waiting: f64,
    evictions: usize,
    launches: usize,
    kubernetes_calls: usize,
    aws_calls: usize,
    cpu_seconds: f64,
}

struct Run<'a> {
    controller: Process,
    pods: Pods,
    sandbox: Sandbox,
    binary: &'a Path,
}

fn price(fleet: &[InstanceSummary]) -> f64 {
    fleet.iter().map(|own| own.price_per_hour).sum::<Price>().dollars()
}

fn pods_in(objects: &[Value]) -> usize {
    objects.iter().map(|own| own["spec"]["replicas"].as_u64().unwrap_or(1) as usize).sum()
}

fn prices() -> impl Iterator<Item = String> {
    reference::list_prices().map(|file| format!("--prices={}", file.display())).into_iter()
}

/// With a service account of its own, as only those are in the audit log.
fn start_controller(sandbox: &Sandbox, command: &[&Path], log: &Path) -> anyhow::Result<Process> {
    sandbox.kubectl(&["create", "serviceaccount", "controller"])?;
    let role = ["--clusterrole=cluster-admin", "--serviceaccount=default:controller"];
    sandbox.kubectl(&[&["create", "clusterrolebinding", "controller"], &role[..]].concat())?;
    let mut config: Value = serde_json::from_str(&sandbox.kubectl(&["config", "view", "--raw", "-o", "json"])?)?;
    config["users"][0]["user"]["token"] = sandbox.kubectl(&["create", "token", "controller"])?.trim().into();
    std::fs::write(sandbox.dir().join("controller.json"), config.to_string())?;
    let mut start = sandbox.command("env");
    start.arg("KUBECONFIG=controller.json").args(command);
    start.envs([("METRICS_PORT", free_port()?.to_string()), ("HEALTH_PROBE_PORT", free_port()?.to_string())]);
    Process::logged(&mut start, log)
}

impl Run<'_> {
    fn ask<T: serde::de::DeserializeOwned>(&self, arguments: &[&str]) -> anyhow::Result<T> {
        Ok(serde_json::from_str(&output(self.sandbox.command(self.binary).args(arguments).args(["-o", "json"]))?)?)
    }

    fn instances(&self) -> anyhow::Result<Vec<InstanceSummary>> {
        self.ask(&["sandbox", "instances", "--dir=."])
    }

    fn fleet(&self) -> anyhow::Result<Vec<InstanceSummary>> {
        Ok(self.instances()?.into_iter().filter(|own| own.state.is_alive()).collect())
    }

    fn plan_price(&self, objects: &[Value]) -> anyhow::Result<Option<f64>> {
        let (file, prices) = (self.sandbox.write(objects)?, Vec::from_iter(prices()));
        let arguments = Vec::from_iter(["plan", "-f", file].into_iter().chain(prices.iter().map(String::as_str)));
        Ok(self.ask::<Value>(&arguments)?["pricePerHour"].as_f64())
    }

    fn counts(&self) -> anyhow::Result<Counts> {
        let log = std::fs::read_to_string(self.sandbox.dir().join("logs/audit.log"))?;
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let calls = Vec::from_iter(entries.filter(|entry| entry["stage"] == "ResponseComplete"));
        let is_eviction =
            |call: &&Value| call["objectRef"]["subresource"] == "eviction" && call["responseStatus"]["code"] == 201;
        let instances = self.instances()?;
        Ok(Counts {
            bill: instances.iter().map(|own| own.cost).sum(),
            waiting: self.pods.waiting(),
            evictions: calls.iter().filter(is_eviction).count(),
            launches: instances.len(),
            kubernetes_calls: calls.len(),
            aws_calls: self.ask::<BTreeMap<String, usize>>(&["sandbox", "calls", "--dir=."])?.values().sum(),
            cpu_seconds: cpu_seconds(self.controller.0.id())?,
        })
    }

    /// Returns whether they all ran in time.
    fn until_running(&self, pods: usize) -> anyhow::Result<bool> {
        let began = Instant::now();
        Ok(until(POLL, || Ok(self.pods.running()? == pods || began.elapsed() > RUNS_WITHIN))? < RUNS_WITHIN)
    }

    /// Returns the time of the last change, or that of the call if there was none.
    fn until_settled(&self) -> anyhow::Result<Option<Timestamp>> {
        let (began, mut last) = (Instant::now(), (Vec::new(), Timestamp::now()));
        let is_quiet = |since: Timestamp| Timestamp::now().duration_since(since).unsigned_abs() >= QUIET;
        until(Duration::from_secs(2), || {
            self.pods.running()?;
            let fleet = Vec::from_iter(self.fleet()?.into_iter().map(|own| own.id));
            if fleet != last.0 {
                last = (fleet, Timestamp::now());
            }
            Ok(is_quiet(last.1) || began.elapsed() > SETTLES_WITHIN)
        })?;
        Ok(Some(last.1).filter(|at| is_quiet(*at)))
    }
}

pub fn measure(binary: &Path, command: &[&Path], case: &Case, log: &Path) -> anyhow::Result<Figures> {
    let sandbox = Sandbox::start(binary, |start| start.arg("--no-controller").args(prices()))?;
    sandbox.apply(&case.stage)?;
    let (controller, pods) = (start_controller(&sandbox, command, log)?, Pods::follow(&sandbox)?);
    sandbox.kubectl(&["wait", "--for=condition=Ready", "--timeout=5m", "nodepools", "--all"])?;
    let run = Run { controller, pods, sandbox, binary };

    let (mut figures, mut before, mut began, mut wanted) = (Figures::default(), None, Timestamp::now(), 0);
    let since_arrival = |time: Timestamp| Some(time.duration_since(run.pods.first_arrival()?).as_secs_f64());
    for step in &case.steps {
        match step {
            Step::Apply(objects) => {
                figures.plan_price = run.plan_price(&[&case.stage[..], objects].concat())?;
                wanted = pods_in(objects);
                run.sandbox.apply(objects)?;
            }
            Step::Play(states) => {
                let start = Instant::now();
                for (at, objects) in states {
                    std::thread::sleep(at.saturating_sub(start.elapsed()));
                    run.pods.running()?;
                    wanted = pods_in(objects);
                    run.sandbox.apply(objects)?;
                }
            }
            Step::Fault(fault) => {
                std::fs::write(run.sandbox.dir().join("fault.yaml"), fault)?;
                output(run.sandbox.command(binary).args(["sandbox", "fault", "--dir=.", "-f", "fault.yaml"]))?;
            }
            Step::Wait(time) => std::thread::sleep(*time),
            Step::UntilLoss => _ = until(POLL, || Ok(run.pods.running()? < wanted))?,
            Step::UntilRunning => match (run.until_running(wanted)?, &before) {
                (true, Some(Counts { cpu_seconds: earlier, .. })) => {
                    figures.to_running = since_arrival(Timestamp::now());
                    figures.first_cpu_seconds = Some(cpu_seconds(run.controller.0.id())? - earlier);
                    figures.first_price = Some(price(&run.fleet()?));
                }
                (all_run, _) => {
                    ensure!(all_run || before.is_some(), "the pods that {} starts from do not run", case.name);
                }
            },
            Step::Measure => {
                (before, began) = (Some(run.counts()?), Timestamp::now());
                run.pods.forget_arrivals();
            }
        }
    }
    let before = before.context("the case measures nothing")?;
    figures.to_launch = run.instances()?.get(before.launches).and_then(|first| since_arrival(first.launched_at));
    let settled = if case.settles { run.until_settled()? } else { None };
    let (after, fleet) = (run.counts()?, run.fleet()?);
    Ok(Figures {
        last_price: price(&fleet),
        stranded: wanted.saturating_sub(run.pods.running()?),
        to_settled: settled.map(|at| at.duration_since(began).as_secs_f64()),
        types: BTreeSet::from_iter(fleet.iter().map(|own| &own.place.instance_type)).len(),
        bill: after.bill - before.bill,
        waiting: after.waiting - before.waiting,
        evictions: after.evictions - before.evictions,
        launches: after.launches - before.launches,
        kubernetes_calls: after.kubernetes_calls - before.kubernetes_calls,
        aws_calls: after.aws_calls - before.aws_calls,
        cpu_seconds: after.cpu_seconds - before.cpu_seconds,
        mebibytes: peak_mebibytes(run.controller.0.id()).context("the controller has ended")?,
        ..figures
    })
}
