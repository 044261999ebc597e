//! Downloads the Kubernetes and etcd projects' own releases, and checks them against their published checksums.

use std::env::{self, consts};
use std::fs::{self, File, Permissions};
use std::io::{Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::binaries::KUBERNETES_PROGRAMS;

const KUBERNETES_VERSION: &str = "v1.34.3";
const ETCD_VERSION: &str = "v3.6.5";

pub struct Releases {
    kubernetes: String,
    etcd: String,
    arch: &'static str,
    client: reqwest::Client,
}

impl Releases {
    pub fn for_this_machine() -> anyhow::Result<Self> {
        let arch = match (consts::OS, consts::ARCH) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            (os, arch) => bail!("Kubernetes publishes no control plane for {os} on {arch}"),
        };
        let base = |variable: &str, usual: &str| env::var(variable).unwrap_or_else(|_| usual.to_owned());
        let minute = Duration::from_secs(60);
        Ok(Self {
            kubernetes: base("FLEETWRIGHT_KUBERNETES_MIRROR", "https://dl.k8s.io/release"),
            etcd: base("FLEETWRIGHT_ETCD_MIRROR", "https://github.com/etcd-io/etcd/releases/download"),
            arch,
            client: reqwest::Client::builder().connect_timeout(minute).read_timeout(minute).build()?,
        })
    }

    /// Nothing appears in `bin` under its name before its checksum has matched.
    pub async fn install(&self, bin: &Path) -> anyhow::Result<()> {
        fs::create_dir_all(bin)?;
        for name in KUBERNETES_PROGRAMS {
            let base = self.kubernetes.trim_end_matches('/');
            let url = format!("{base}/{KUBERNETES_VERSION}/bin/linux/{}/{name}", self.arch);
            let published = self.get(&format!("{url}.sha256")).await?.text().await?;
            let file = self.download(&url, published.split_whitespace().next().unwrap_or_default(), bin).await?;
            file.persist(bin.join(name))?.set_permissions(Permissions::from_mode(0o755))?;
        }

        let base = format!("{}/{ETCD_VERSION}", self.etcd.trim_end_matches('/'));
        let stem = format!("etcd-{ETCD_VERSION}-linux-{}", self.arch);
        let (sums, name) = (self.get(&format!("{base}/SHA256SUMS")).await?.text().await?, format!("{stem}.tar.gz"));
        let published = sums.lines().find(|line| line.ends_with(&name)).and_then(|line| line.split_whitespace().next());
        let published = published.with_context(|| format!("{base}/SHA256SUMS does not list {name}"))?;
        let mut archive = self.download(&format!("{base}/{name}"), published, bin).await?;
        archive.rewind()?;
        for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
            let mut entry = entry?;
            if entry.path()? == Path::new(&stem).join("etcd") {
                let mut etcd = File::create(bin.join("etcd"))?;
                std::io::copy(&mut entry, &mut etcd)?;
                return Ok(etcd.set_permissions(Permissions::from_mode(0o755))?);
            }
        }
        bail!("{name} does not hold etcd")
    }

    async fn get(&self, url: &str) -> anyhow::Result<reqwest::Response> {
        Ok(self.client.get(url).send().await?.error_for_status()?)
    }

    async fn download(&self, url: &str, published: &str, folder: &Path) -> anyhow::Result<NamedTempFile> {
        let (mut response, mut file, mut hash) = (self.get(url).await?, NamedTempFile::new_in(folder)?, Sha256::new());
        let bar = ProgressBar::new(response.content_length().unwrap_or(0))
            .with_style(ProgressStyle::with_template("{msg:40} {bar:30} {bytes}/{total_bytes}")?)
            .with_message(url.rsplit('/').next().unwrap_or(url).to_owned());
        while let Some(chunk) = response.chunk().await.with_context(|| format!("cannot download {url}"))? {
            hash.update(&chunk);
            file.write_all(&chunk)?;
            bar.inc(chunk.len() as u64);
        }
        bar.finish();
        let found = hex::encode(hash.finalize());
        let is_intact = found.eq_ignore_ascii_case(published);
        ensure!(is_intact, "{url} has the checksum {found}, not the published {published:.64}");
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use axum::http::{StatusCode, Uri};

    use super::*;

    /// Releases on a local server, in which each program holds its own name. `tampered` changes after it is summed.
    async fn serve(tampered: &str) -> Releases {
        let sum = |content: &[u8]| hex::encode(Sha256::digest(content));
        let mut files = BTreeMap::new();
        for name in KUBERNETES_PROGRAMS {
            let path = format!("/k/{KUBERNETES_VERSION}/bin/linux/arm64/{name}");
            files.insert(format!("{path}.sha256"), sum(name.as_bytes()).into_bytes());
            files.insert(path, name.as_bytes().to_vec());
        }
        let stem = format!("etcd-{ETCD_VERSION}-linux-arm64");
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for name in ["etcdctl", "etcd"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(name.len() as u64);
            archive.append_data(&mut header, format!("{stem}/{name}"), name.as_bytes()).unwrap();
        }
        let archive = archive.into_inner().unwrap().finish().unwrap();
        let sums = format!("{}  other.zip\n{}  {stem}.tar.gz\n", sum(b""), sum(&archive));
        files.insert(format!("/e/{ETCD_VERSION}/SHA256SUMS"), sums.into_bytes());
        files.insert(format!("/e/{ETCD_VERSION}/{stem}.tar.gz"), archive);
        files.iter_mut().filter(|(path, _)| path.ends_with(tampered)).for_each(|(_, content)| content.push(0));

        let routes = axum::Router::new()
            .fallback(async move |uri: Uri| files.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, routes).await });
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Releases { kubernetes: format!("{base}/k"), etcd: format!("{base}/e/"), arch: "arm64", client }
    }

    #[tokio::test]
    async fn every_program_is_installed_and_can_be_run() {
        let bin = tempfile::tempdir().unwrap();
        serve("nothing").await.install(bin.path()).await.unwrap();
        for name in KUBERNETES_PROGRAMS.into_iter().chain(["etcd"]) {
            assert_eq!(fs::read_to_string(bin.path().join(name)).unwrap(), name);
            assert_eq!(bin.path().join(name).metadata().unwrap().permissions().mode() & 0o777, 0o755);
        }
        assert_eq!(fs::read_dir(bin.path()).unwrap().count(), 5);
    }

    #[tokio::test]
    async fn a_file_that_fails_its_checksum_is_not_installed() {
        for (tampered, program) in [("kube-scheduler", "kube-scheduler"), (".tar.gz", "etcd")] {
            let bin = tempfile::tempdir().unwrap();
            let error = serve(tampered).await.install(bin.path()).await.unwrap_err().to_string();
            assert!(error.contains(&format!("{tampered} has the checksum")), "{error}");
            assert!(!bin.path().join(program).exists());
        }
    }
}
