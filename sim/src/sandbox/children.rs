//! Child processes that cannot outlive the sandbox.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use tokio::process::Command;

use super::{Folder, progress};

const LOG_LINES_SHOWN: usize = 5;
const RESTART_DELAY: Duration = Duration::from_secs(1);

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
    command: Command,
    process: tokio::process::Child,
    log: PathBuf,
}

/// How a child has ended.
pub struct End {
    /// It gave up by itself, rather than being stopped or killed.
    pub is_failure: bool,
    /// The last lines of its log, and its exit status.
    pub report: String,
}

/// Its output goes to the log, and its process id to a file beside that.
fn spawn(name: &str, command: &mut Command, log: &Path) -> anyhow::Result<tokio::process::Child> {
    let file = File::options().create(true).append(true).open(log);
    let file = file.with_context(|| format!("cannot write {}", log.display()))?;
    let process =
        command.stdout(file.try_clone()?).stderr(file).spawn().with_context(|| format!("cannot start {name}"))?;
    // Whoever reads it during a restart finds the old id or the new one.
    let draft = log.with_extension("next");
    std::fs::write(&draft, format!("{}\n", process.id().unwrap_or_default()))?;
    std::fs::rename(draft, log.with_extension("pid"))?;
    Ok(process)
}

impl Child {
    pub fn start(name: &'static str, mut command: Command, folder: &Folder) -> anyhow::Result<Self> {
        let log = folder.log(name);
        Ok(Self { name, process: spawn(name, &mut command, &log)?, command, log })
    }

    pub async fn ended(&mut self) -> End {
        let status = self.process.wait().await;
        let is_failure = status.as_ref().map_or(true, |status| status.code().is_some_and(|code| code != 0));
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        let log = std::fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let last_words = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        End { is_failure, report: format!("{last_words}\n{} ended ({status})", self.name) }
    }

    /// Starts it again whenever it ends, unless `is_final` says not to. Returns why it is no longer running.
    pub async fn supervise(&mut self, is_final: fn(&End) -> bool) -> anyhow::Error {
        loop {
            let end = self.ended().await;
            if is_final(&end) {
                return anyhow::anyhow!(end.report);
            }
            progress(format_args!("{}; starting it again", end.report));
            tokio::time::sleep(RESTART_DELAY).await;
            match spawn(self.name, &mut self.command, &self.log) {
                Ok(process) => self.process = process,
                Err(error) => return error,
            }
        }
    }

    /// No child has state that is kept, so none is given time to save any.
    pub async fn kill(&mut self) {
        _ = self.process.kill().await;
    }
}
