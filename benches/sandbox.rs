//! A sandbox for the benchmarks that need the whole program. `FLEETWRIGHT_BIN` names that.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(600);
/// Linux reports CPU time in these, whatever the kernel's own rate.
const TICKS_A_SECOND: f64 = 100.0;

/// `None`, with a notice, if the variable is not set.
pub fn program(variable: &str) -> Option<PathBuf> {
    let given = std::env::var_os(variable).and_then(|path| std::path::absolute(path).ok());
    if given.is_none() {
        println!("skipped, as {variable} is not set");
    }
    given
}

/// Returns how long it took.
pub fn until(every: Duration, mut holds: impl FnMut() -> anyhow::Result<bool>) -> anyhow::Result<Duration> {
    let started = Instant::now();
    while !holds()? {
        ensure!(started.elapsed() < PATIENCE, "the sandbox has stalled");
        std::thread::sleep(every);
    }
    Ok(started.elapsed())
}

/// Of all the process's threads, in user and in kernel mode.
pub fn cpu_seconds(pid: u32) -> anyhow::Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(')').context("no name in the process's stat")?.1.split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

/// It gets SIGTERM when it is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> anyhow::Result<Self> {
        Ok(Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
    }

    pub fn signal(&self, signal: Signal) {
        _ = kill(Pid::from_raw(self.0.id().cast_signed()), signal);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::SIGTERM);
        _ = self.0.wait();
    }
}

pub struct Sandbox {
    _process: Process,
    folder: TempDir,
}

impl Sandbox {
    pub fn start(binary: &Path, prepare: impl FnOnce(&mut Command) -> &mut Command) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        let process = Process::start(prepare(Command::new(binary).args(["sandbox", "--dir"]).arg(folder.path())))?;
        until(Duration::from_millis(200), || Ok(folder.path().join("env").exists()))?;
        Ok(Self { _process: process, folder })
    }

    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    /// With the sandbox's `env`.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", r#". ./env && exec "$@""#, "sh"]).arg(program).current_dir(self.dir());
        command
    }

    pub fn kubectl(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let ran = self.command("kubectl").arg("--cache-dir=cache").args(arguments).output()?;
        ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        Ok(String::from_utf8(ran.stdout)?)
    }

    pub fn apply(&self, objects: &[Value]) -> anyhow::Result<()> {
        std::fs::write(
            self.dir().join("objects.json"),
            json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
        )?;
        self.kubectl(&["apply", "--server-side", "-f", "objects.json"]).map(drop)
    }

    /// Waits until the Deployments have so many Ready pods in all.
    pub fn until_running(&self, pods: usize) -> anyhow::Result<Duration> {
        until(Duration::from_secs(1), || {
            let ready = self.kubectl(&["get", "deployments", "-o", "jsonpath={.items[*].status.readyReplicas}"])?;
            Ok(ready.split_whitespace().filter_map(|count| count.parse::<usize>().ok()).sum::<usize>() == pods)
        })
    }
}
