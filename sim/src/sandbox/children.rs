//! Child processes that cannot outlive the sandbox.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Context;
use tokio::process::Command;

use super::Folder;

const LOG_LINES_SHOWN: usize = 5;

/// A command with an empty environment, so that no proxy, credential or endpoint of the user's reaches it.
pub fn command(program: &Path) -> Command {
    let mut command = bound_to_parent(program);
    command.env_clear();
    command
}

pub fn bound_to_parent(program: &Path) -> Command {
    let mut command = Command::new(program);
    // In a group of its own it does not get the terminal's Ctrl-C, so the sandbox decides the order of the end.
    command.stdin(Stdio::null()).kill_on_drop(true).process_group(0);
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?));
    }
    command
}

pub struct Child {
    name: &'static str,
    process: tokio::process::Child,
    log: PathBuf,
}

impl Child {
    /// Its output goes to a log in the folder, and its process id to a file beside that.
    pub fn start(name: &'static str, command: &mut Command, folder: &Folder) -> anyhow::Result<Self> {
        let log = folder.log(name);
        let file = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .with_context(|| format!("cannot write {}", log.display()))?;
        let process =
            command.stdout(file.try_clone()?).stderr(file).spawn().with_context(|| format!("cannot start {name}"))?;
        std::fs::write(log.with_extension("pid"), format!("{}\n", process.id().unwrap_or_default()))?;
        Ok(Self { name, process, log })
    }

    /// Waits for its end, and says how that came.
    pub async fn ended(&mut self) -> String {
        let status = self.process.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        let log = std::fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        format!("{}\n{} ended ({status})", lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n"), self.name)
    }

    /// No child has state that is kept, so none is given time to save any.
    pub async fn kill(&mut self) {
        _ = self.process.kill().await;
    }
}
