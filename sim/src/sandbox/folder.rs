//! The folder in which a sandbox keeps its files.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::TempDir;

use crate::aws::InstanceSummary;

/// Holds all that is not meant for people. That it exists marks the folder as a sandbox's.
const OWN: &str = ".sandbox";
const ENV: &str = "env";
const KUBECONFIG: &str = "kubeconfig";
const LOGS: &str = "logs";
const STATE: &str = "state";
const URL: &str = "url";
const INSTANCES: &str = "instances.json";

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("another sandbox is running there")]
    InUse,
    #[error("it holds {0}, which a sandbox would overwrite")]
    Occupied(&'static str),
    #[error("no sandbox has run there")]
    NoSandbox,
    #[error("no sandbox is running there")]
    NotRunning,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Folder {
    path: PathBuf,
    _lock: File,
    _temporary: Option<TempDir>,
}

fn absent_is_fine(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn quoted(text: impl AsRef<std::ffi::OsStr>) -> String {
    format!("'{}'", text.as_ref().to_string_lossy().replace('\'', r"'\''"))
}

/// Only its owner can read it, and it appears whole or not at all.
pub(super) fn write_private(path: &Path, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(content.as_ref())?;
        io::Result::Ok(draft.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

impl Folder {
    /// Takes a folder for a new sandbox, and clears what an earlier one left. Without a path, it is a temporary one.
    pub fn claim(path: Option<&Path>) -> Result<Self, FolderError> {
        let temporary = path.is_none().then(|| TempDir::with_prefix("fleetwright-")).transpose()?;
        let path = std::path::absolute(path.or(temporary.as_ref().map(TempDir::path)).ok_or(FolderError::NoSandbox)?)?;
        let own = path.join(OWN);
        if let Some(name) = [ENV, KUBECONFIG, LOGS].into_iter().find(|name| !own.exists() && path.join(name).exists()) {
            return Err(FolderError::Occupied(name));
        }
        fs::create_dir_all(&own)?;
        let lock = File::options().create(true).append(true).mode(0o600).open(own.join("lock"))?;
        lock.try_lock()
            .map_err(|error| if let TryLockError::Error(error) = error { error.into() } else { FolderError::InUse })?;
        absent_is_fine(fs::remove_file(path.join(ENV)))?;
        for stale in [own.join(STATE), path.join(LOGS)] {
            absent_is_fine(fs::remove_dir_all(&stale))?;
            fs::create_dir(stale)?;
        }
        Ok(Self { path, _lock: lock, _temporary: temporary })
    }

    pub(super) fn state(&self, name: &str) -> PathBuf {
        self.path.join(OWN).join(STATE).join(name)
    }

    pub(super) fn log(&self, process: &str) -> PathBuf {
        self.path.join(LOGS).join(format!("{process}.log"))
    }

    pub(super) fn kubeconfig(&self) -> PathBuf {
        self.path.join(KUBECONFIG)
    }

    /// Puts a program on `PATH`, in a folder of its own, so that `PATH` gains nothing else.
    pub(super) fn link(&self, program: &Path, name: &str) -> io::Result<()> {
        fs::create_dir_all(self.state("bin"))?;
        std::os::unix::fs::symlink(std::path::absolute(program)?, self.state("bin").join(name))
    }

    /// Writes `env`, whose appearance tells scripts that the sandbox is ready.
    pub(super) fn publish(&self, environment: &[(&str, OsString)], aws_url: &str) -> anyhow::Result<()> {
        write_private(&self.state(URL), aws_url)?;
        let mut script: String =
            environment.iter().map(|(name, value)| format!("export {name}={}\n", quoted(value))).collect();
        script += &format!("export PATH={}:\"$PATH\"\n", quoted(self.state("bin")));
        script +=
            "export NO_PROXY=\"127.0.0.1${NO_PROXY:+,$NO_PROXY}\" no_proxy=\"127.0.0.1${no_proxy:+,$no_proxy}\"\n";
        script += "unset AWS_PROFILE AWS_SESSION_TOKEN CLUSTER_CA_BUNDLE\n";
        for service in ["ARC_ZONAL_SHIFT", "EC2", "EKS", "IAM", "PRICING", "SQS", "SSM"] {
            script += &format!("unset AWS_ENDPOINT_URL_{service}\n");
        }
        write_private(&self.path.join(ENV), script)
    }

    pub(super) fn instructions(&self) -> String {
        format!(
            "The sandbox is ready. In another shell:\n\n    . {}\n    kubectl get nodes,nodeclaims,pods\n\nLogs are in {}. Ctrl-C stops it.\n",
            quoted(self.path.join(ENV)),
            self.path.join(LOGS).display()
        )
    }

    pub(super) fn save_instances(&self, instances: &[InstanceSummary]) -> anyhow::Result<()> {
        write_private(&self.state(INSTANCES), serde_json::to_vec(instances)?)
    }

    /// Where the sandbox in a folder listens. After a crash its port may be another program's, so the lock decides.
    pub(super) fn url_in(path: &Path) -> Result<String, FolderError> {
        let lock = File::open(path.join(OWN).join("lock")).map_err(|_| FolderError::NoSandbox)?;
        match lock.try_lock_shared() {
            Err(TryLockError::WouldBlock) => {
                fs::read_to_string(path.join(OWN).join(STATE).join(URL)).map_err(|_| FolderError::NotRunning)
            }
            _ => Err(FolderError::NotRunning),
        }
    }

    pub(super) fn saved_instances_in(path: &Path) -> Result<Vec<u8>, FolderError> {
        fs::read(path.join(OWN).join(STATE).join(INSTANCES)).map_err(|_| FolderError::NotRunning)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        _ = fs::remove_file(self.path.join(ENV));
        _ = fs::remove_dir_all(self.state("etcd"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_serves_one_sandbox_at_a_time_and_keeps_files_of_others() {
        let dir = TempDir::new().unwrap();
        let first = Folder::claim(Some(dir.path())).unwrap();
        assert!(matches!(Folder::claim(Some(dir.path())), Err(FolderError::InUse)));
        drop(first);

        let other = TempDir::new().unwrap();
        fs::write(other.path().join("kubeconfig"), "mine").unwrap();
        assert!(matches!(Folder::claim(Some(other.path())), Err(FolderError::Occupied("kubeconfig"))));
        assert_eq!(fs::read_to_string(other.path().join("kubeconfig")).unwrap(), "mine");
    }

    #[test]
    fn a_shell_reads_any_value_as_text() {
        let (folder, value) = (Folder::claim(None).unwrap(), "it's $(false) \"a\" `b`\n");
        folder.publish(&[("VALUE", value.into())], "").unwrap();
        let script = format!(". {}; printf %s \"$VALUE\"", quoted(folder.path.join(ENV)));
        assert_eq!(std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout, value.as_bytes());
    }
}
