//! Asking over HTTP. Tests poll twice a second, and a process for each question would cost more than the sandbox does.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::blocking::Client;
use serde_json::Value;

use super::PATIENCE;
use crate::items;

/// For plain HTTP. It keeps no connection, since tests kill the servers.
pub fn client() -> &'static Client {
    static CLIENT: LazyLock<Client> =
        LazyLock::new(|| Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build().unwrap());
    &CLIENT
}

/// The status and the body, or 0 if nothing answers.
pub fn get(url: &str) -> (u16, String) {
    let answer = client().get(url).send();
    answer.map_or((0, String::new()), |answer| (answer.status().as_u16(), answer.text().unwrap_or_default()))
}

/// A sandbox's API server, as its administrator reads it.
pub struct ApiServer {
    url: String,
    token: String,
    client: Client,
}

fn path_of(plural: &str) -> String {
    let parent = match plural {
        "nodes" => "api/v1",
        "pods" | "events" => "api/v1/namespaces/default",
        "nodepools" | "nodeclaims" => "apis/karpenter.sh/v1",
        "nodeoverlays" => "apis/karpenter.sh/v1alpha1",
        "ec2nodeclasses" => "apis/karpenter.k8s.aws/v1",
        "capacitybuffers" => "apis/autoscaling.x-k8s.io/v1beta1/namespaces/default",
        _ => panic!("the path of {plural} is not known"),
    };
    format!("{parent}/{plural}")
}

impl ApiServer {
    pub fn of(kubeconfig: &Path) -> Self {
        let config: Value = serde_json::from_slice(&std::fs::read(kubeconfig).unwrap()).unwrap();
        let text = |pointer: &str| config.pointer(pointer).unwrap().as_str().unwrap().to_owned();
        let authority = BASE64_STANDARD.decode(text("/clusters/0/cluster/certificate-authority-data")).unwrap();
        let trusted = [reqwest::Certificate::from_pem(&authority).unwrap()];
        Self {
            url: text("/clusters/0/cluster/server"),
            token: text("/users/0/user/token"),
            client: Client::builder().no_proxy().tls_certs_only(trusted).build().unwrap(),
        }
    }

    /// A server that has just started refuses with 429 until its caches are filled.
    pub fn list(&self, plural: &str) -> Vec<Value> {
        let (url, started) = (format!("{}/{}", self.url, path_of(plural)), Instant::now());
        let ask = || self.client.get(&url).bearer_auth(&self.token).send()?.error_for_status()?.json::<Value>();
        loop {
            match ask() {
                Ok(list) => return items(&list["items"]).to_vec(),
                Err(error) => assert!(started.elapsed() < PATIENCE, "cannot list {plural}: {error}"),
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }
}
