//! End-to-end tests, on a real control plane. They wait for outcomes, and judge no speed.

mod account;
mod api;
mod bystanders;
mod churn;
mod collector;
mod differential;
mod disruption;
mod doctor;
mod explain;
mod faults;
mod gates;
mod handover;
mod harm;
mod http;
mod judges;
mod lifecycle;
mod metrics;
mod odd_objects;
mod outages;
mod peer;
mod recording;
mod relay;
mod release;
mod replica;
mod replicas;
mod scheduling;
mod settings;
mod takeover;
mod traces;
mod view;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use self::http::{ApiServer, client, get};
use crate::{Ran, fleetwright, items, manifest, run};

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(400);
/// The first sandbox installs the control plane.
const INSTALL_PATIENCE: Duration = Duration::from_secs(1800);
/// Each control plane takes about half a gigabyte.
const MOST_AT_ONCE: usize = 4;

static RUNNING: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

pub struct Sandbox {
    process: Child,
    dir: TempDir,
    /// Its share of [`MOST_AT_ONCE`].
    weight: usize,
    settings: Option<tempfile::NamedTempFile>,
    api_server: OnceLock<ApiServer>,
    variables: OnceLock<String>,
}

impl Sandbox {
    /// Starts one with the node class and the daemons of `base.yaml`.
    pub fn start(arguments: &[&str]) -> Self {
        Self::start_in(&[], arguments)
    }

    /// The same, with these variables in its environment.
    pub fn start_in(variables: &[(&str, &str)], arguments: &[&str]) -> Self {
        Self::start_on_any_crds(variables, &[&["-f", "manifests/base.yaml"], arguments].concat())
    }

    /// One beside which no other runs, for hundreds of nodes or for a race that a starved kube-scheduler would lose.
    pub fn start_alone(arguments: &[&str]) -> Self {
        Self::start_weighing(MOST_AT_ONCE, &[], &[&["-f", "manifests/base.yaml"], arguments].concat())
    }

    /// One whose controller has these settings.
    pub fn start_set_to(settings: &str, arguments: &[&str]) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, settings).unwrap();
        let mut sandbox = Self::start(&[&["--config", file.path().to_str().unwrap()], arguments].concat());
        sandbox.settings = Some(file);
        sandbox
    }

    pub fn start_empty(arguments: &[&str]) -> Self {
        Self::start_on_any_crds(&[], arguments)
    }

    /// With `PEER_SRC` set, it has Karpenter's own CRDs.
    fn start_on_any_crds(variables: &[(&str, &str)], arguments: &[&str]) -> Self {
        let crds = std::env::var("PEER_SRC").map(|source| format!("--crds={source}/pkg/apis/crds")).ok();
        Self::start_with(variables, &Vec::from_iter(crds.as_deref().into_iter().chain(arguments.iter().copied())))
    }

    fn start_with(variables: &[(&str, &str)], arguments: &[&str]) -> Self {
        Self::start_weighing(1, variables, arguments)
    }

    fn start_weighing(weight: usize, variables: &[(&str, &str)], arguments: &[&str]) -> Self {
        *RUNNING.1.wait_while(RUNNING.0.lock().unwrap(), |count| *count + weight > MOST_AT_ONCE).unwrap() += weight;
        let dir = TempDir::new().unwrap();
        let log = File::create(dir.path().join("output")).unwrap();
        let mut command = fleetwright(&["sandbox", "--dir", dir.path().to_str().unwrap()]);
        // Few tests are about the time that a pod takes to stop, and the others would only wait for it.
        if !arguments.contains(&"--pod-stop-time") {
            command.arg("--pod-stop-time=1s");
        }
        let process = command
            .args(arguments)
            .envs(variables.iter().copied())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut sandbox =
            Self { process, dir, weight, settings: None, api_server: OnceLock::new(), variables: OnceLock::new() };
        let started = Instant::now();
        while !sandbox.dir.path().join("env").exists() {
            assert!(sandbox.process.try_wait().unwrap().is_none() && started.elapsed() < INSTALL_PATIENCE);
            std::thread::sleep(Duration::from_millis(200));
        }
        sandbox
    }

    /// Runs a program with the sandbox's `env`.
    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", r#". "$0" && exec "$@""#]).arg(self.dir.path().join("env")).arg(program).args(arguments);
        command
    }

    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Ran {
        let mut command = self.command("kubectl", arguments);
        command.env("KUBECACHEDIR", self.dir.path().join("kubectl"));
        run(command, input)
    }

    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        self.kubectl(&["apply", "-f", "-"], manifests).text();
    }

    #[track_caller]
    pub fn apply_example(&self, name: &str) {
        self.apply(&manifest(name));
    }

    pub fn scale(&self, deployment: &str, replicas: usize) {
        self.kubectl(&["scale", "deployment", deployment, &format!("--replicas={replicas}")], "").text();
    }

    /// The objects of these kinds, which are plurals with commas between. Of pods and events, the default namespace's.
    pub fn list(&self, kinds: &str) -> Vec<Value> {
        let server = self.api_server.get_or_init(|| ApiServer::of(&self.kubeconfig()));
        kinds.split(',').flat_map(|plural| server.list(plural)).collect()
    }

    /// What the subcommand of `sandbox` with this name prints.
    fn account(&self, subcommand: &str) -> Value {
        let url = format!("{}/sandbox/{subcommand}", self.variable("AWS_ENDPOINT_URL"));
        client().get(url).send().unwrap().error_for_status().unwrap().json().unwrap()
    }

    fn ask(&self, arguments: &[&str], input: &str) -> Ran {
        let mut command = fleetwright(arguments);
        command.arg("--dir").arg(self.dir.path());
        run(command, input)
    }

    #[track_caller]
    pub fn fault(&self, fault: &str) {
        self.ask(&["sandbox", "fault", "-f", "-"], fault).text();
    }

    /// Every instance ever launched, oldest first.
    pub fn launched(&self) -> Vec<Value> {
        items(&self.account("instances")).to_vec()
    }

    /// By action, the calls that AWS has had.
    pub fn aws_calls(&self) -> Value {
        self.account("calls")
    }

    pub fn alive(&self) -> Vec<Value> {
        self.launched()
            .into_iter()
            .filter(|instance| instance["state"] == "pending" || instance["state"] == "running")
            .collect()
    }

    #[track_caller]
    pub fn until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let started = Instant::now();
        while !holds() {
            assert!(started.elapsed() < PATIENCE, "it never came about that {what}");
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Waits until the default namespace has this many pods, and all are Ready.
    #[track_caller]
    pub fn until_running(&self, count: usize) {
        let runs =
            |pod: &Value| condition(pod, "Ready")["status"] == "True" && pod["metadata"]["deletionTimestamp"].is_null();
        self.until(&format!("{count} pods run"), || {
            let pods = self.list("pods");
            pods.len() == count && pods.iter().all(runs)
        });
    }

    #[track_caller]
    pub fn until_event(&self, kind: &str, reason: &str, words: &str) {
        self.until(&format!("a {kind} has the event {reason}: {words}"), || {
            self.list("events").iter().any(|event| {
                event["involvedObject"]["kind"] == kind
                    && event["reason"] == reason
                    && event["message"].to_string().contains(words)
            })
        });
    }

    /// The promise no-leak: claims and living instances pair off.
    #[track_caller]
    pub fn until_nothing_leaks(&self) {
        let last_part = |id: &Value| id.as_str().unwrap_or_default().rsplit('/').next().unwrap().to_owned();
        self.until("each claim has one instance, and each instance one claim", || {
            let mut claimed: Vec<_> =
                self.list("nodeclaims").iter().map(|claim| last_part(&claim["status"]["providerID"])).collect();
            claimed.sort();
            claimed
                == Vec::from_iter(
                    self.alive().iter().map(|instance| last_part(&instance["id"])).collect::<BTreeSet<_>>(),
                )
        });
    }

    /// Those in the default namespace.
    pub fn pod_uids(&self) -> BTreeSet<String> {
        self.list("pods").iter().map(|pod| pod["metadata"]["uid"].to_string()).collect()
    }

    /// The process has never been started again, and none of its actors has.
    #[track_caller]
    pub fn assert_never_restarted(&self) {
        assert_eq!(self.log().iter().filter(|line| line["fields"]["message"] == "starting").count(), 1);
        let metrics = self.metrics();
        assert!(!metrics.is_empty() && sum_of(&metrics, "fleetwright_actor_restarts_total", &[]) == 0.0);
    }

    /// A variable of the sandbox's `env`.
    pub fn variable(&self, name: &str) -> String {
        let all = self.variables.get_or_init(|| run(self.command("env", &[]), "").text());
        all.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap().to_owned()
    }

    /// Empty until the controller listens.
    pub fn metrics(&self) -> String {
        get(&format!("{}/metrics", self.variable("FLEETWRIGHT_METRICS_URL"))).1
    }

    /// The controller's log, a JSON object for each line.
    pub fn log(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.dir.path().join("logs/controller.log")).unwrap();
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Runs a command as on a laptop, with nothing but a kubeconfig.
    pub fn on_laptop(&self, arguments: &[&str]) -> Ran {
        let mut command = fleetwright(arguments);
        command.env("KUBECONFIG", self.kubeconfig());
        run(command, "")
    }

    fn kubeconfig(&self) -> std::path::PathBuf {
        self.dir.path().join("kubeconfig")
    }

    fn pid(&self, name: &str) -> Pid {
        let text = fs::read_to_string(self.dir.path().join(format!("logs/{name}.pid"))).unwrap();
        Pid::from_raw(text.trim().parse().unwrap())
    }

    fn stop(&mut self) -> Option<i32> {
        if self.process.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(self.process.id().try_into().unwrap()), Signal::SIGTERM).unwrap();
        }
        self.process.wait().unwrap().code()
    }
}

/// The sum of the series with this name and all of these labels.
pub fn sum_of(metrics: &str, name: &str, labels: &[&str]) -> f64 {
    let is_wanted =
        |line: &&str| line.split(['{', ' ']).next() == Some(name) && labels.iter().all(|label| line.contains(label));
    metrics.lines().filter(is_wanted).map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

/// A process that ends with the test.
pub struct Helper(pub Child);

impl Drop for Helper {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

pub fn free_port() -> u16 {
    fleetwright_sim::sandbox::reserve_port().unwrap()
}

fn show_tail(path: &Path) {
    let text = fs::read_to_string(path).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    eprintln!("--- {}\n{}", path.display(), lines[lines.len().saturating_sub(40)..].join("\n"));
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.stop();
        if std::thread::panicking() {
            ["output", "logs/controller.log"].iter().for_each(|name| show_tail(&self.dir.path().join(name)));
        }
        *RUNNING.0.lock().unwrap_or_else(PoisonError::into_inner) -= self.weight;
        RUNNING.1.notify_all();
    }
}

/// `Null` if the object has none of this type.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}
