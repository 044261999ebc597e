//! What exporting every span adds to the controller's CPU time for a scale-up of 1,000 pods.
//!
//! Each round runs two sandboxes side by side, so that both meet the same noise. `FLEETWRIGHT_BIN` names the binary.

mod workload;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, ensure};
use fleetwright_benches::process::{self, cpu_seconds};
use fleetwright_benches::sandbox::Sandbox;

const ROUNDS: usize = 4;
const PODS: usize = 1000;
/// Time for the start to be over, and at the end for the last spans to be sent.
const QUIET: Duration = Duration::from_secs(8);

fn scale_up(binary: &Path, collector: Option<&str>) -> anyhow::Result<f64> {
    let (services, rest): (Vec<_>, Vec<_>) =
        workload::manifests()?.into_iter().partition(|object| object["kind"] == "Deployment");
    let sandbox = Sandbox::start(binary, |command| {
        command
            .env("OTEL_TRACES_EXPORTER", collector.map_or("none", |_| "otlp"))
            .envs(collector.map(|url| ("OTEL_EXPORTER_OTLP_ENDPOINT", url)))
    })?;
    sandbox.apply(&rest)?;
    std::thread::sleep(QUIET);
    let controller = std::fs::read_to_string(sandbox.dir().join("logs/controller.pid"))?.trim().parse()?;
    let before = cpu_seconds(controller)?;
    sandbox.apply(&services)?;
    sandbox.until_running(PODS)?;
    std::thread::sleep(QUIET);
    Ok(cpu_seconds(controller)? - before)
}

fn main() -> anyhow::Result<()> {
    let Some(binary) = process::program("FLEETWRIGHT_BIN") else { return Ok(()) };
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
