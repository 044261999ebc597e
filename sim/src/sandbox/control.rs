//! How the subcommands of `sandbox` reach a running sandbox.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::Value;

use super::{Folder, FolderError};
use crate::aws::{InstanceSummary, SimulatedAws};
use crate::faults::Fault;

const FAULTS: &str = "/sandbox/faults";
const CALLS: &str = "/sandbox/calls";
const INSTANCES: &str = "/sandbox/instances";

pub(super) fn routes(aws: Arc<SimulatedAws>) -> Router {
    let list = async |State(aws): State<Arc<SimulatedAws>>| Json(aws.instances());
    let calls = async |State(aws): State<Arc<SimulatedAws>>| Json(aws.calls());
    let start = async |State(aws): State<Arc<SimulatedAws>>, Json(document): Json<Value>| {
        let fault = Fault::parse(&document, &aws.market).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()));
        fault.map(|fault| Json(aws.start_fault(fault)))
    };
    let routes = Router::new().route(INSTANCES, get(list)).route(CALLS, get(calls)).route(FAULTS, post(start));
    // A POST of tags adds an instance that is not the controller's, and a GET tells of any attempt on one.
    #[cfg(feature = "testing")]
    let routes = routes.route(
        "/sandbox/bystanders",
        post(async |State(aws): State<Arc<SimulatedAws>>, Json(tags)| Json(aws.add_bystander(tags).id))
            .get(async |State(aws): State<Arc<SimulatedAws>>| Json(aws.trespass())),
    );
    #[cfg(feature = "testing")]
    let routes = routes.route("/sandbox/judged", get(async |State(aws): State<Arc<SimulatedAws>>| Json(aws.judged())));
    routes.with_state(aws)
}

fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(60)).build()
}

/// Returns how many instances the fault struck, if it is of a kind that strikes at once.
pub async fn start_fault(folder: &Path, document: &Value) -> anyhow::Result<Option<usize>> {
    let response = client()?.post(Folder::url_in(folder)? + FAULTS).json(document).send().await?;
    anyhow::ensure!(response.status().is_success(), "the sandbox refused the fault: {}", response.text().await?);
    Ok(response.json().await?)
}

pub async fn calls(folder: &Path) -> anyhow::Result<BTreeMap<String, usize>> {
    Ok(client()?.get(Folder::url_in(folder)? + CALLS).send().await?.error_for_status()?.json().await?)
}

/// Of a sandbox that has been stopped, the instances as they were then.
pub async fn instances(folder: &Path) -> anyhow::Result<Vec<InstanceSummary>> {
    match Folder::url_in(folder) {
        Err(FolderError::NotRunning) => Ok(serde_json::from_slice(&Folder::saved_instances_in(folder)?)?),
        url => Ok(client()?.get(url? + INSTANCES).send().await?.error_for_status()?.json().await?),
    }
}
