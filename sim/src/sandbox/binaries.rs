//! Finds the control plane's programs, or installs them into the user's cache.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};

use super::download::Releases;
use super::{children, progress};

pub const KUBERNETES_PROGRAMS: [&str; 4] = ["kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"];
const KUBERNETES_MINOR: &str = "1.34";
/// Written last, so that an installation that was cut short is done again.
const COMPLETE: &str = "complete";

pub struct Binaries(BTreeMap<&'static str, PathBuf>);

fn find(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let can_run =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    folders.iter().map(|folder| folder.join(name)).find(can_run).and_then(|path| std::path::absolute(path).ok())
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl Binaries {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.get(name).cloned().unwrap_or_else(|| name.into())
    }

    /// All of them, or the name of one that is missing. Part of a set is not used, as versions must agree.
    fn within(folders: &[PathBuf]) -> Result<Self, &'static str> {
        let all = KUBERNETES_PROGRAMS.into_iter().chain(["etcd"]);
        all.map(|name| Ok((name, find(name, folders).ok_or(name)?))).collect::<Result<_, _>>().map(Self)
    }

    pub async fn find_or_install() -> anyhow::Result<Self> {
        let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let assets = variable("KUBEBUILDER_ASSETS");
        match Self::within(&[assets.as_slice(), &path].concat()) {
            Ok(found) => return Ok(found),
            Err(name) if assets.is_some() => progress(format_args!("{name} is not in KUBEBUILDER_ASSETS or on PATH")),
            Err(_) => {}
        }
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = cache.context("there is no cache folder; set XDG_CACHE_HOME or HOME")?.join("fleetwright");
        let prefix = cache.join(format!("kubernetes-{KUBERNETES_MINOR}"));
        let _only_installer = lock(&cache).await.with_context(|| format!("cannot use {}", cache.display()))?;
        let bin = [prefix.join("bin")];
        if !prefix.join(COMPLETE).exists() || Self::within(&bin).is_err() {
            install(&prefix, &path).await?;
            fs::write(prefix.join(COMPLETE), "")?;
        }
        Self::within(&bin).map_err(|name| anyhow::anyhow!("{name} is missing from {}", bin[0].display()))
    }
}

async fn lock(cache: &Path) -> std::io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("install.lock"))?;
    for attempt in 0.. {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if attempt == 4 => {
                progress("Waiting for another sandbox to install the control plane");
            }
            Err(TryLockError::WouldBlock) => {}
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(file)
}

async fn install(prefix: &Path, path: &[PathBuf]) -> anyhow::Result<()> {
    let folder = prefix.display();
    _ = fs::remove_dir_all(prefix);
    if let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find_map(|name| find(name, path)) {
        progress(format_args!("Installing Kubernetes {KUBERNETES_MINOR} and etcd from conda-forge into {folder}"));
        match from_conda_forge(&conda, prefix).await {
            Ok(()) => return Ok(()),
            Err(error) => progress(format_args!("{error:#}")),
        }
        _ = fs::remove_dir_all(prefix);
    }
    progress(format_args!("Downloading Kubernetes {KUBERNETES_MINOR} and etcd into {folder}"));
    let installed = async { Releases::for_this_machine()?.install(&prefix.join("bin")).await };
    let advice = "cannot get a control plane; put its programs in a folder and name that in KUBEBUILDER_ASSETS";
    installed.await.context(advice)
}

async fn from_conda_forge(conda: &Path, prefix: &Path) -> anyhow::Result<()> {
    let mut command = children::bound_to_parent(conda);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    command.arg("--prefix").arg(prefix);
    command.args(["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_MINOR}"))).arg("etcd");
    let spinner = indicatif::ProgressBar::new_spinner().with_message("this happens once, and can take some minutes");
    spinner.enable_steady_tick(Duration::from_millis(120));
    let output = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?.wait_with_output().await?;
    spinner.finish_and_clear();
    if !output.status.success() {
        bail!("{} failed: {}", conda.display(), String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(())
}
