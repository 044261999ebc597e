//! How the claims' work for a burst of 200 nodes divides over one, two and three replicas, and how long a handover takes.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use fleetwright_benches::process::{self, Process, cpu_seconds, until};
use fleetwright_benches::sandbox::Sandbox;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const NODES: usize = 200;
const SHARDS: f64 = 12.0;
const POLL: Duration = Duration::from_millis(50);

struct Replica {
    process: Process,
    port: u16,
}

impl Replica {
    fn start(binary: &Path, sandbox: &Sandbox) -> anyhow::Result<Self> {
        let port = process::free_port()?;
        // A series for each pod, node and offering would make the polling the greater load.
        std::fs::write(
            sandbox.dir().join("settings.yaml"),
            "metrics: {perPod: false, perNode: false, perOffering: false}",
        )?;
        let mut command = sandbox.command(binary);
        command.args(["run", "--config=settings.yaml", "--health-probe-port=0", &format!("--metrics-port={port}")]);
        Ok(Self { process: Process::start(&mut command)?, port })
    }

    /// Zero while it does not answer.
    fn metric(&self, name: &str) -> f64 {
        process::metric(self.port, name)
    }

    fn leads(&self) -> bool {
        self.metric("fleetwright_leader") == 1.0
    }
}

/// Puts the leader first.
fn until_balanced(replicas: &mut [Replica]) -> anyhow::Result<Duration> {
    let share = SHARDS / replicas.len() as f64;
    until(POLL, || {
        replicas.sort_by_cached_key(|own| !own.leads());
        Ok(replicas[0].leads() && replicas.iter().all(|own| own.metric("fleetwright_shards") == share))
    })
}

fn burst(binary: &Path, count: usize) -> anyhow::Result<(Vec<Replica>, Sandbox)> {
    let sandbox = Sandbox::start(binary, |command| command.arg("--no-controller"))?;
    let base: Vec<Value> = serde_saphyr::from_multiple(include_str!("../examples/manifests/base.yaml"))?;
    let mut fleet: Vec<Value> = serde_saphyr::from_multiple(include_str!("../examples/manifests/fleet.yaml"))?;
    let mut app = fleet.pop().context("no Deployment")?;
    app["spec"]["replicas"] = json!(NODES);
    sandbox.apply(&[&base[..1], &fleet].concat())?;
    let mut replicas = (0..count).map(|_| Replica::start(binary, &sandbox)).collect::<anyhow::Result<Vec<_>>>()?;
    until_balanced(&mut replicas)?;
    sandbox.kubectl(&["wait", "--for=condition=Ready", "nodepool/fleet"])?;

    let cpu = |replicas: &[Replica]| {
        replicas.iter().map(|own| cpu_seconds(own.process.0.id())).collect::<anyhow::Result<Vec<_>>>()
    };
    let before = cpu(&replicas)?;
    sandbox.apply(&[app])?;
    let took = sandbox.until_running(NODES)?;
    let (after, steps) =
        (cpu(&replicas)?, Vec::from_iter(replicas.iter().map(|own| own.metric("fleetwright_claim_steps_total"))));
    println!("{count} at work: all pods ran after {:.0} s", took.as_secs_f64());
    for (at, own) in steps.iter().enumerate() {
        let (role, share) = (if at == 0 { "leader" } else { "follower" }, 100.0 * own / steps.iter().sum::<f64>());
        println!("  {role}: {own} claim steps ({share:.0}%), {:.2} CPU seconds", after[at] - before[at]);
    }
    Ok((replicas, sandbox))
}

fn main() -> anyhow::Result<()> {
    let Some(binary) = process::program("FLEETWRIGHT_BIN") else { return Ok(()) };
    burst(&binary, 1)?;
    burst(&binary, 2)?;
    let (mut replicas, sandbox) = burst(&binary, 3)?;
    for (signal, role, at) in
        [Signal::SIGTERM, Signal::SIGKILL].into_iter().flat_map(|own| [(own, "leader", 0), (own, "follower", 1)])
    {
        let struck = replicas.remove(at);
        struck.process.signal(signal);
        println!(
            "{signal} to the {role}: the others had all its work after {:.2} s",
            until_balanced(&mut replicas)?.as_secs_f64()
        );
        replicas.push(Replica::start(&binary, &sandbox)?);
        until_balanced(&mut replicas)?;
    }
    replicas.clear();
    Ok(())
}
