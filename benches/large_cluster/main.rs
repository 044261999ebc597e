//! The controller's memory, idle CPU and promptness at 5,000 nodes and 150,000 pods.
//!
//! `FLEETWRIGHT_BIN` is run as it is in production, against a replay of real-sized objects over HTTP and the simulated AWS.

mod fleet;
mod objects;
mod server;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fleetwright_actors::ports::cluster::Kind;
use fleetwright_actors::telemetry::meters;
use fleetwright_benches::process::{self, Process, cpu_seconds, free_port, peak_mebibytes, until};
use fleetwright_sim::aws;
use jiff::Timestamp;
use serde_json::json;

use self::objects::PODS_ON_A_NODE;
use self::server::{Server, Tally};

const NODES: usize = 5000;
/// How often a kubelet reports a status that has not changed.
const REPORT_EVERY: Duration = Duration::from_mins(5);
/// Long enough for each of the controller's periodic jobs of five minutes.
const IDLE_FOR: Duration = Duration::from_mins(5);
const NEWCOMERS: usize = 9;
const POLL: Duration = Duration::from_millis(10);

struct Controller {
    process: Process,
    metrics_port: u16,
    folder: PathBuf,
}

impl Controller {
    fn start(binary: &Path, api_port: u16, aws_port: u16) -> anyhow::Result<Self> {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("large-cluster");
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "replay",
            "clusters": [{"name": "replay", "cluster": {"server": format!("http://127.0.0.1:{api_port}")}}],
            "contexts": [{"name": "replay", "context": {"cluster": "replay"}}],
        });
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join("kubeconfig"), kubeconfig.to_string())?;
        std::fs::write(folder.join("settings.yaml"), "metrics: {perPod: true}")?;
        let (metrics_port, probe_port, mut command) = (free_port()?, free_port()?, Command::new(binary));
        command.args(["run", "--config=settings.yaml"]).current_dir(&folder).env_clear().envs([
            ("KUBECONFIG", "kubeconfig"),
            ("CLUSTER_NAME", aws::CLUSTER_NAME),
            ("INTERRUPTION_QUEUE", aws::QUEUE_NAME),
            ("LISTEN_ADDRESS", "127.0.0.1"),
            ("METRICS_PORT", &metrics_port.to_string()),
            ("HEALTH_PROBE_PORT", &probe_port.to_string()),
            ("AWS_ENDPOINT_URL", &format!("http://127.0.0.1:{aws_port}")),
            ("AWS_REGION", aws::REGION),
            ("AWS_ACCESS_KEY_ID", "replay"),
            ("AWS_SECRET_ACCESS_KEY", "replay"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ]);
        let process = Process::logged(&mut command, &folder.join("controller.log"))?;
        until(Duration::from_millis(200), || Ok(process::get(probe_port, "/readyz").contains(" 200 ")))?;
        Ok(Self { process, metrics_port, folder })
    }

    fn cpu(&self) -> anyhow::Result<f64> {
        cpu_seconds(self.process.0.id())
    }

    /// Runs a phase, and prints what it cost.
    fn phase(&self, name: &str, run: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
        let (began, before) = (Instant::now(), self.cpu()?);
        run()?;
        let (took, cpu, peak) =
            (began.elapsed().as_secs_f64(), self.cpu()? - before, peak_mebibytes(self.process.0.id())?);
        println!(
            "{name}: {took:.0} s, {cpu:.2} CPU s ({:.2}% of a core), at most {peak:.0} MiB so far",
            100.0 * cpu / took
        );
        Ok(())
    }

    fn configure(&self, settings: &str) -> anyhow::Result<()> {
        std::fs::write(self.folder.join("settings.yaml"), settings)?;
        std::thread::sleep(Duration::from_secs(10));
        Ok(())
    }
}

/// Each kubelet reports in its turn.
fn idle(server: &Server, lasts: Duration) {
    let nodes = Vec::from_iter(server.cluster.store().list(Kind::Node).map(|(key, _)| key.clone()));
    let (began, gap) = (Instant::now(), REPORT_EVERY / nodes.len() as u32);
    for (turn, node) in (0..).zip(nodes.iter().cycle()).take_while(|_| began.elapsed() < lasts) {
        let now = json!(Timestamp::now().strftime("%FT%TZ").to_string());
        server.cluster.store().edit(node, |node| node["status"]["conditions"][0]["lastHeartbeatTime"] = now);
        std::thread::sleep((gap * turn).saturating_sub(began.elapsed()));
    }
}

/// The seconds from each of some pods' arrival to its claim, in rising order. `meanwhile` runs at each poll.
fn newcomers(server: &Server, first: usize, mut meanwhile: impl FnMut()) -> anyhow::Result<Vec<f64>> {
    let claims = || server.cluster.store().model.claims().len();
    let mut waits = Vec::new();
    for number in first..first + NEWCOMERS {
        let before = claims();
        server.send_pod(true, |version| objects::newcomer(number, version));
        let waited = until(POLL, || {
            meanwhile();
            Ok(claims() > before)
        });
        waits.push(waited?.as_secs_f64());
        std::thread::sleep(Duration::from_millis(700));
    }
    waits.sort_by(f64::total_cmp);
    Ok(waits)
}

/// The time until a replica is Ready while one call in a hundred is throttled, against the time while none is.
fn compare_starts(binary: &Path, server: &Server, api_port: u16, aws_port: u16) -> anyhow::Result<()> {
    let time = |throttles_every| {
        *server.tally() = Tally { throttles_every, ..Tally::default() };
        let (began, _controller) = (Instant::now(), Controller::start(binary, api_port, aws_port)?);
        anyhow::Ok(began.elapsed().as_secs_f64())
    };
    let (plain, throttled) = (time(None)?, time(Some(100))?);
    let Tally { calls, throttled: refused, .. } = std::mem::take(&mut *server.tally());
    println!(
        "ready after {plain:.1} s, and after {throttled:.1} s with {refused} of {calls} calls throttled: {:.2} times",
        throttled / plain
    );
    Ok(())
}

fn measure(binary: &Path, server: &Server, api_port: u16, aws_port: u16) -> anyhow::Result<()> {
    compare_starts(binary, server, api_port, aws_port)?;
    let (began, controller) = (Instant::now(), Controller::start(binary, api_port, aws_port)?);
    let (pods, nodes) = (server.pods.count(), server.pods.count() / PODS_ON_A_NODE);
    let pod_bytes = server.tally().pod_bytes / pods;
    println!(
        "{nodes} nodes, {pods} pods of {pod_bytes} bytes: ready after {:.0} s and {:.1} CPU s",
        began.elapsed().as_secs_f64(),
        controller.cpu()?
    );
    let idle_for = |lasts| {
        server.tally().writes.clear();
        idle(server, lasts);
        println!("  writes: {:?}", server.tally().writes);
        Ok(())
    };
    controller.phase("the first passes", || idle_for(Duration::from_secs(90)))?;
    controller.phase("idle", || idle_for(IDLE_FOR))?;
    controller.phase("every watch expires", || {
        server.expire_watches();
        until(Duration::from_millis(200), || Ok(server.tally().pods_listed >= 2 * pods))?;
        // For the last page, and for what the end of the list sets off.
        std::thread::sleep(Duration::from_secs(5));
        Ok(())
    })?;
    controller.phase("a scrape", || {
        println!("  {} MiB of metrics", process::get(controller.metrics_port, "/metrics").len() >> 20);
        Ok(())
    })?;

    let tell = |waits: Vec<f64>| {
        println!("  pod to claim: median {:.2} s, longest {:.2} s", waits[NEWCOMERS / 2], waits[NEWCOMERS - 1]);
    };
    controller.phase("new pods", || newcomers(server, 0, || {}).map(tell))?;
    controller.configure(
        "{metrics: {perPod: false, perNode: false}, disruption: {search: {surveyInterval: 1ms, surveyIntervalPerPod: 0s}}}",
    )?;
    let searching = || process::metric(controller.metrics_port, &format!("{}_sum", meters::SEARCH_TIME));
    controller.phase("new pods, while consolidation passes follow one another", || {
        let (before, mut turns) =
            (searching(), (0..nodes).cycle().map(|node| (node + 1) * PODS_ON_A_NODE - 1).peekable());
        // One pod is missing at a time, so each pass has new input and none finds a move.
        let churn = || {
            turns.next().into_iter().for_each(|at| server.send_pod(true, |version| server.pods.text(at, version)));
            turns.peek().into_iter().for_each(|at| server.send_pod(false, |version| server.pods.text(*at, version)));
        };
        tell(newcomers(server, NEWCOMERS, churn)?);
        println!("  searches ran for {:.1} s of it", searching() - before);
        Ok(())
    })?;
    ensure!(server.cluster.store().model.deleting_claims().next().is_none(), "the controller has retired a node");
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let Some(binary) = process::program("FLEETWRIGHT_BIN") else { return Ok(()) };
    let nodes = std::env::var("NODES").map_or(Ok(NODES), |text| text.parse()).context("NODES is not a number")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build()?;
    actix::System::with_tokio_rt(|| runtime).block_on(async {
        let (cluster, cloud) = fleet::grow(nodes).await?;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let (aws_port, (server, api_port)) = (listener.local_addr()?.port(), Server::start(cluster).await?);
        tokio::spawn(axum::serve(listener, aws::http::routes(cloud)).into_future());
        tokio::task::spawn_blocking(move || measure(&binary, &server, api_port, aws_port)).await?
    })
}
