//! What exporting every span adds to the controller's CPU time for a scale-up of 1,000 pods.
//!
//! Each round runs two sandboxes side by side, so that both meet the same noise. `FLEETWRIGHT_BIN` names the binary.

mod workload;

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

const ROUNDS: usize = 4;
const PODS: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(600);
/// Time for the start to be over, and at the end for the last spans to be sent.
const QUIET: Duration = Duration::from_secs(8);
/// Linux reports CPU time in these, whatever the kernel's own rate.
const TICKS_A_SECOND: f64 = 100.0;

struct Sandbox(Child);

impl Drop for Sandbox {
    fn drop(&mut self) {
        _ = (kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM), self.0.wait());
    }
}

fn until(mut holds: impl FnMut() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let started = Instant::now();
    while !holds()? {
        ensure!(started.elapsed() < PATIENCE, "the sandbox has stalled");
        std::thread::sleep(Duration::from_secs(3));
    }
    std::thread::sleep(QUIET);
    Ok(())
}

fn kubectl(dir: &Path, arguments: &[&str]) -> anyhow::Result<String> {
    let mut command = Command::new("sh");
    let ran = command
        .args(["-c", r#". ./env && exec kubectl --cache-dir=cache "$@""#, "sh"])
        .args(arguments)
        .current_dir(dir)
        .output()?;
    ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    Ok(String::from_utf8(ran.stdout)?)
}

/// Of all the controller's threads, in user and in kernel mode.
fn cpu_seconds(dir: &Path) -> anyhow::Result<f64> {
    let pid = std::fs::read_to_string(dir.join("logs/controller.pid"))?;
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))?;
    let fields = stat.rsplit_once(')').context("no name in the process's stat")?.1.split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

fn scale_up(binary: &str, collector: Option<&str>) -> anyhow::Result<f64> {
    let (folder, mut command) = (tempfile::tempdir()?, Command::new(binary));
    let dir = folder.path();
    let (services, rest): (Vec<_>, Vec<_>) =
        workload::manifests()?.into_iter().partition(|object| object["kind"] == "Deployment");
    for (name, items) in [("services.json", services), ("rest.json", rest)] {
        std::fs::write(dir.join(name), json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())?;
    }
    command.args(["sandbox", "--dir"]).arg(dir).arg("-f").arg(dir.join("rest.json"));
    command
        .env("OTEL_TRACES_EXPORTER", collector.map_or("none", |_| "otlp"))
        .envs(collector.map(|url| ("OTEL_EXPORTER_OTLP_ENDPOINT", url)));
    let _sandbox = Sandbox(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    until(|| Ok(dir.join("env").exists()))?;
    let before = cpu_seconds(dir)?;
    kubectl(dir, &["create", "-f", "services.json"])?;
    until(|| {
        let ready = kubectl(dir, &["get", "deployments", "-o", "jsonpath={.items[*].status.readyReplicas}"])?;
        Ok(ready.split_whitespace().filter_map(|count| count.parse::<usize>().ok()).sum::<usize>() == PODS)
    })?;
    Ok(cpu_seconds(dir)? - before)
}

fn main() -> anyhow::Result<()> {
    let Ok(binary) = std::env::var("FLEETWRIGHT_BIN") else {
        println!("skipped: tracing_cost, as FLEETWRIGHT_BIN is not set");
        return Ok(());
    };
    let (runtime, received) = (tokio::runtime::Runtime::new()?, Arc::new(AtomicUsize::new(0)));
    let (listener, bytes) = (runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?, received.clone());
    let url = format!("http://{}", listener.local_addr()?);
    let take = async move |body: axum::body::Bytes| _ = bytes.fetch_add(body.len(), Ordering::Relaxed);
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(take)).into_future());
    let mut totals = [0.0; 2];
    for round in 1..=ROUNDS {
        let [plain, traced] = std::thread::scope(|scope| {
            let binary = &binary;
            [None, Some(url.as_str())]
                .map(|collector| scope.spawn(move || scale_up(binary, collector)))
                .map(|run| run.join().ok().context("a run panicked")?)
        });
        let (plain, traced, sent) = (plain?, traced?, received.swap(0, Ordering::Relaxed));
        ensure!(sent > 0, "no span was exported");
        println!("round {round}: {plain:.2} CPU seconds plain, {traced:.2} traced, with {} KiB of spans", sent >> 10);
        totals = [totals[0] + plain, totals[1] + traced];
    }
    println!("traced / plain: {:.3}", totals[1] / totals[0]);
    Ok(())
}
