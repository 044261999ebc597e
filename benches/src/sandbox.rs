//! A sandbox for the benchmarks that need the whole program. `FLEETWRIGHT_BIN` names that.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{Process, until};

/// What a command that must succeed has printed.
pub fn output(command: &mut Command) -> anyhow::Result<String> {
    let ran = command.output()?;
    ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    Ok(String::from_utf8(ran.stdout)?)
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
        output(self.command("kubectl").arg("--cache-dir=cache").args(arguments))
    }

    /// Writes a manifest into the sandbox's folder, and returns its name.
    pub fn write(&self, objects: &[Value]) -> anyhow::Result<&'static str> {
        let (name, list) = ("objects.json", json!({"apiVersion": "v1", "kind": "List", "items": objects}));
        std::fs::write(self.dir().join(name), list.to_string())?;
        Ok(name)
    }

    pub fn apply(&self, objects: &[Value]) -> anyhow::Result<()> {
        self.kubectl(&["apply", "--server-side", "-f", self.write(objects)?]).map(drop)
    }

    /// Waits until the Deployments have so many Ready pods in all.
    pub fn until_running(&self, pods: usize) -> anyhow::Result<Duration> {
        until(Duration::from_secs(1), || {
            let ready = self.kubectl(&["get", "deployments", "-o", "jsonpath={.items[*].status.readyReplicas}"])?;
            Ok(ready.split_whitespace().filter_map(|count| count.parse::<usize>().ok()).sum::<usize>() == pods)
        })
    }
}
