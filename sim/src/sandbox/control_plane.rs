//! etcd, kube-apiserver, kube-scheduler and kube-controller-manager.

use std::time::Duration;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use fleetwright_actors::ports::cloud::EksCluster;
use futures::future::select_all;
use serde_json::{Value, json};

use super::binaries::Binaries;
use super::children::{self, Child};
use super::credentials::Credentials;
use super::folder::write_private;
use super::{Folder, ports, progress};

pub const PATIENCE: Duration = Duration::from_secs(180);
const SERVICE_CIDR: &str = "10.96.0.0/16";
/// A port's reservation can lapse before its process listens on it.
const PORT_ATTEMPTS: u32 = 3;

pub struct ControlPlane {
    pub cluster: EksCluster,
    children: Vec<Child>,
}

impl ControlPlane {
    pub async fn start(binaries: &Binaries, folder: &Folder) -> anyhow::Result<Self> {
        let credentials = Credentials::generate(folder)?;
        let mut attempt = 1;
        loop {
            match (Launch { binaries, folder, credentials: &credentials }).run().await {
                Err(error) if attempt < PORT_ATTEMPTS && error.to_string().contains("address already in use") => {
                    _ = std::fs::remove_dir_all(folder.state("etcd"));
                    attempt += 1;
                }
                result => return result,
            }
        }
    }

    /// Restarts the processes that are stopped or killed, until one fails by itself.
    pub async fn supervise(&mut self) -> anyhow::Error {
        select_all(self.children.iter_mut().map(|child| Box::pin(child.supervise(|end| end.is_failure)))).await.0
    }

    pub async fn stop(&mut self) {
        while let Some(mut child) = self.children.pop() {
            child.kill().await;
        }
    }

    /// Asks until the API server has the path, and returns what is there.
    async fn wait_for(&mut self, client: &reqwest::Client, token: &str, path: &str) -> anyhow::Result<String> {
        let url = format!("{}{path}", self.cluster.endpoint);
        let ask = async || client.get(&url).bearer_auth(token).send().await?.error_for_status()?.text().await;
        let answered = async {
            loop {
                match ask().await {
                    Ok(body) => return body,
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        };
        let first_end = select_all(self.children.iter_mut().map(|child| Box::pin(child.ended())));
        tokio::select! {
            body = tokio::time::timeout(PATIENCE, answered) => body.with_context(|| format!("the API server does not serve {path}")),
            (end, ..) = first_end => bail!(end.report),
        }
    }
}

struct Launch<'a> {
    binaries: &'a Binaries,
    folder: &'a Folder,
    credentials: &'a Credentials,
}

impl Launch<'_> {
    async fn run(&self) -> anyhow::Result<ControlPlane> {
        let [client_port, peer_port, api_port] = ports::reserve_three().context("cannot listen on loopback")?;
        let [client_url, peer_url] = [client_port, peer_port].map(|port| format!("https://127.0.0.1:{port}"));
        let cluster = EksCluster {
            arn: crate::aws::CLUSTER_ARN.to_owned(),
            endpoint: format!("https://127.0.0.1:{api_port}"),
            certificate_authority: BASE64_STANDARD.encode(&self.credentials.authority),
            service_cidr: SERVICE_CIDR.to_owned(),
            version: String::new(),
        };
        self.write_configuration(&cluster)?;

        progress("Starting etcd and kube-apiserver");
        let children = vec![self.etcd(&client_url, &peer_url)?, self.api_server(&client_url, api_port)?];
        let mut plane = ControlPlane { cluster, children };
        let authority = reqwest::Certificate::from_pem(self.credentials.authority.as_bytes())?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]);
        let client = client.timeout(Duration::from_secs(10)).build()?;
        let token = &self.credentials.admin_token;
        plane.wait_for(&client, token, "/readyz").await?;
        let version: Value = serde_json::from_str(&plane.wait_for(&client, token, "/version").await?)?;
        let [major, minor] =
            ["major", "minor"].map(|part| version[part].as_str().unwrap_or_default().trim_end_matches('+'));
        plane.cluster.version = format!("{major}.{minor}");

        progress("Starting kube-scheduler and kube-controller-manager");
        let flags = ["--secure-port=0".to_owned(), self.file("config", "scheduler.json")];
        plane.children.push(self.start("kube-scheduler", &flags)?);
        plane.children.push(self.controller_manager()?);
        // No pod can be made in a namespace before its service account.
        for namespace in ["default", "kube-system"] {
            plane.wait_for(&client, token, &format!("/api/v1/namespaces/{namespace}/serviceaccounts/default")).await?;
        }
        Ok(plane)
    }

    fn write_configuration(&self, cluster: &EksCluster) -> anyhow::Result<()> {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": {"server": cluster.endpoint, "certificate-authority-data": cluster.certificate_authority}}],
            "users": [{"name": "admin", "user": {"token": self.credentials.admin_token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
            "current-context": "sandbox",
        });
        write_private(&self.folder.kubeconfig(), format!("{kubeconfig:#}\n"))?;
        // The control plane's own programs use the admin's token, so the audit log holds only a controller's calls.
        let rule =
            json!({"level": "Metadata", "userGroups": ["system:serviceaccounts"], "omitStages": ["RequestReceived"]});
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]});
        write_private(&self.folder.state("audit.json"), audit.to_string())?;
        let scheduler = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false},
            "clientConnection": {"kubeconfig": self.folder.kubeconfig().to_string_lossy(), "qps": 2000, "burst": 4000},
        });
        write_private(&self.folder.state("scheduler.json"), scheduler.to_string())
    }

    fn file(&self, flag: &str, name: &str) -> String {
        format!("--{flag}={}", self.folder.state(name).display())
    }

    fn start(&self, name: &'static str, flags: &[String]) -> anyhow::Result<Child> {
        let mut command = children::command(&self.binaries.path(name));
        command.args(flags);
        Child::start(name, command, self.folder)
    }

    fn etcd(&self, client_url: &str, peer_url: &str) -> anyhow::Result<Child> {
        let flags = [
            self.file("data-dir", "etcd"),
            "--unsafe-no-fsync".to_owned(),
            format!("--listen-client-urls={client_url}"),
            format!("--advertise-client-urls={client_url}"),
            format!("--listen-peer-urls={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster=default={peer_url}"),
            "--client-cert-auth".to_owned(),
            self.file("trusted-ca-file", "ca.crt"),
            self.file("cert-file", "etcd.crt"),
            self.file("key-file", "etcd.key"),
            "--peer-client-cert-auth".to_owned(),
            self.file("peer-trusted-ca-file", "ca.crt"),
            self.file("peer-cert-file", "etcd.crt"),
            self.file("peer-key-file", "etcd.key"),
        ];
        self.start("etcd", &flags)
    }

    fn api_server(&self, etcd_url: &str, port: u16) -> anyhow::Result<Child> {
        let fixed = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--audit-log-maxsize=100",
            "--audit-log-maxbackup=1",
            // Some clusters have it, and it asks more of a controller's role.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--allow-privileged=true",
            "--service-account-issuer=https://kubernetes.default.svc",
            // Webhooks and extensions are then reached by their endpoints, so that no Service address is dialled.
            "--enable-aggregator-routing=true",
        ];
        let own = [
            format!("--etcd-servers={etcd_url}"),
            self.file("etcd-cafile", "ca.crt"),
            self.file("etcd-certfile", "etcd.crt"),
            self.file("etcd-keyfile", "etcd.key"),
            format!("--secure-port={port}"),
            format!("--service-cluster-ip-range={SERVICE_CIDR}"),
            self.file("tls-cert-file", "server.crt"),
            self.file("tls-private-key-file", "server.key"),
            self.file("audit-policy-file", "audit.json"),
            format!("--audit-log-path={}", self.folder.log("audit").display()),
            self.file("token-auth-file", "tokens.csv"),
            self.file("service-account-key-file", "verifying.key"),
            self.file("service-account-signing-key-file", "signing.key"),
        ];
        self.start("kube-apiserver", &[&fixed.map(str::to_owned)[..], &own].concat())
    }

    fn controller_manager(&self) -> anyhow::Result<Child> {
        let fixed = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000", "--kube-api-burst=4000"];
        let own = [
            format!("--kubeconfig={}", self.folder.kubeconfig().display()),
            self.file("service-account-private-key-file", "signing.key"),
            self.file("root-ca-file", "ca.crt"),
            self.file("flex-volume-plugin-dir", "flex"),
        ];
        self.start("kube-controller-manager", &[&fixed.map(str::to_owned)[..], &own].concat())
    }
}
