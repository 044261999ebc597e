//! A real control plane as child processes, with the simulated AWS and kubelets around it. All listens on loopback.

mod binaries;
mod children;
pub mod control;
mod control_plane;
mod credentials;
mod download;
mod folder;
mod ports;
mod view;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use fleetwright_actors::ports::{Clock, Cluster};
use fleetwright_engine::api::crd;
use fleetwright_engine::catalog::Market;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::binaries::Binaries;
use self::children::Child;
use self::control_plane::ControlPlane;
pub use self::folder::{Folder, FolderError};
pub use self::ports::reserve_port;
use crate::aws::{self, SimulatedAws};
use crate::kubelet::{Heartbeat, Kubelets, Timing};

/// What a sandbox without arguments applies.
pub const SAMPLE: &str = include_str!("sample.yaml");

/// The API server refused a manifest.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(String);

fn progress(message: impl std::fmt::Display) {
    use std::io::Write;
    _ = writeln!(std::io::stderr(), "{message}");
}

pub struct Sandbox {
    pub aws: Arc<SimulatedAws>,
    // Fields drop in this order, so the processes end before their folder goes.
    tasks: JoinSet<()>,
    control_plane: ControlPlane,
    binaries: Binaries,
    aws_url: String,
    folder: Folder,
}

impl Sandbox {
    /// Starts the control plane and the simulated AWS, and installs the CRDs: those that are given, and
    /// Fleetwright's for the other kinds.
    pub async fn start(folder: Folder, market: Market, given: &[Value]) -> anyhow::Result<Self> {
        let binaries = Binaries::find_or_install().await?;
        folder.link(&binaries.path("kubectl"), "kubectl")?;
        let control_plane = ControlPlane::start(&binaries, &folder).await?;
        let aws = SimulatedAws::new(market, control_plane.cluster.clone(), Clock::System, rand::random());
        let aws = Arc::new(aws.behaving(aws::Behavior::of_sandbox()));
        let listener = TcpListener::bind("127.0.0.1:0").await.context("cannot listen on loopback")?;
        let aws_url = format!("http://{}", listener.local_addr()?);
        let (routes, mut tasks) = (aws::http::routes(aws.clone()).merge(control::routes(aws.clone())), JoinSet::new());
        tasks.spawn(async move { _ = axum::serve(listener, routes).await });
        tasks.spawn(aws.clone().run_spot_market());
        let sandbox = Self { aws, tasks, control_plane, binaries, aws_url, folder };
        progress("Installing the CRDs");
        let mut crds = crd::all().to_vec();
        crds.retain(|own| given.iter().all(|other| other["metadata"]["name"] != own["metadata"]["name"]));
        crds.extend_from_slice(given);
        // As plain text, so that it does not count as a refusal of the user's manifests.
        sandbox.apply("the CRDs", &crds).await.map_err(|error| anyhow::anyhow!("{error:#}"))?;
        // kubectl's own `wait` fails on a CRD that has no status yet, and discovery lags that status.
        let served = async {
            let get = ["get", "nodepools,nodeclaims,ec2nodeclasses,nodeoverlays,capacitybuffers"];
            while sandbox.kubectl(&get, b"").await?.is_err() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            anyhow::Ok(())
        };
        tokio::time::timeout(control_plane::PATIENCE, served).await.context("the CRDs are not being served")??;
        Ok(sandbox)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.kubeconfig()
    }

    pub fn start_kubelets(&mut self, cluster: Arc<dyn Cluster>, timing: Timing) {
        let eks = self.aws.cluster.clone();
        let kubelets = Kubelets { cluster, eks, clock: Clock::System, timing, heartbeat: Heartbeat::Lease };
        self.tasks.spawn(kubelets.run(self.aws.listen()));
    }

    /// Makes `kubectl fleetwright` run this program.
    pub fn install_plugin(&self, program: &Path) -> std::io::Result<()> {
        self.folder.link(program, "kubectl-fleetwright")
    }

    /// The inner error is what kubectl said when it failed.
    async fn kubectl(&self, arguments: &[&str], input: &[u8]) -> anyhow::Result<Result<(), String>> {
        let mut command = children::command(&self.binaries.path("kubectl"));
        command.envs(self.environment()).arg("--cache-dir").arg(self.folder.state("kubectl")).args(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot run kubectl")?;
        let mut stdin = child.stdin.take().context("kubectl has no input")?;
        // If kubectl stops reading, its own message says why.
        let (_, output) = tokio::join!(async move { stdin.write_all(input).await }, child.wait_with_output());
        let output = output?;
        let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        Ok(if output.status.success() { Ok(()) } else { Err(said) })
    }

    /// Applies objects. `source` names them in an error.
    pub async fn apply(&self, source: &str, objects: &[Value]) -> anyhow::Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        let applied =
            self.kubectl(&["apply", "--server-side", "--force-conflicts", "--filename=-"], list.as_bytes()).await?;
        Ok(applied.map_err(|said| Refused(format!("{source}: {said}")))?)
    }

    /// All that a client of the cluster or of AWS needs, `PATH` aside.
    fn environment(&self) -> Vec<(&'static str, OsString)> {
        let texts = [
            ("CLUSTER_NAME", aws::CLUSTER_NAME),
            ("CLUSTER_ENDPOINT", &self.aws.cluster.endpoint),
            ("INTERRUPTION_QUEUE", aws::QUEUE_NAME),
            ("LEADER_ELECTION_NAMESPACE", "kube-system"),
            ("LISTEN_ADDRESS", "127.0.0.1"),
            ("AWS_ENDPOINT_URL", &self.aws_url),
            ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false"),
            ("AWS_REGION", aws::REGION),
            ("AWS_DEFAULT_REGION", aws::REGION),
            ("AWS_ACCESS_KEY_ID", "sandbox"),
            ("AWS_SECRET_ACCESS_KEY", "sandbox"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            // A profile could name endpoints or credentials of a real account.
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ];
        let texts = texts.into_iter().map(|(name, value)| (name, value.into()));
        texts.chain([("KUBECONFIG", self.kubeconfig().into())]).collect()
    }

    /// Declares the sandbox ready, and keeps it running until the control plane fails.
    ///
    /// `controller` is a program and its arguments. As in a Deployment, it is started again whenever it ends.
    pub async fn serve(
        &mut self,
        cluster: &dyn Cluster,
        controller: Option<(&Path, Vec<OsString>)>,
    ) -> anyhow::Result<()> {
        let (mut environment, folder) = (self.environment(), &self.folder);
        let [metrics, probes, view] = ports::reserve_three()?;
        let ports = [
            ("METRICS_PORT", metrics.to_string()),
            ("HEALTH_PROBE_PORT", probes.to_string()),
            ("VIEW_ADDRESS", format!("127.0.0.1:{view}")),
        ];
        let urls =
            [("FLEETWRIGHT_METRICS_URL", metrics), ("FLEETWRIGHT_PROBES_URL", probes), ("FLEETWRIGHT_VIEW_URL", view)];
        if controller.is_some() {
            environment.extend(urls.map(|(name, port)| (name, format!("http://127.0.0.1:{port}").into())));
        }
        let start = |(program, arguments): &(&Path, Vec<OsString>)| {
            let mut command = children::command(program);
            command.args(arguments).envs(environment.clone()).envs(ports.clone());
            let is_passed_on =
                |name: &str| ["FEATURE_GATES", "LOG_LEVEL", "RUST_LOG"].contains(&name) || name.starts_with("OTEL_");
            command.envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed_on)));
            Child::start("controller", command, folder)
        };
        let mut running = controller.as_ref().map(start).transpose()?;
        folder.publish(&environment, &self.aws_url)?;
        progress(folder.instructions());
        if running.is_some() {
            progress(format_args!("The live view is at http://127.0.0.1:{view}\n"));
        }
        let supervise = async {
            match &mut running {
                Some(controller) => controller.supervise(|_| false).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            failure = self.control_plane.supervise() => Err(failure),
            failure = supervise => Err(failure),
            () = view::show(cluster, &self.aws) => Ok(()),
        }
    }

    /// Ends every child process, and leaves the list of instances in the folder.
    pub async fn stop(mut self) -> anyhow::Result<()> {
        self.tasks.shutdown().await;
        self.control_plane.stop().await;
        self.folder.save_instances(&self.aws.instances())
    }
}
