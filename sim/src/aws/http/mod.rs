//! The simulated account over HTTP, in the protocols that the SDKs speak. One address serves every service.

mod ec2;
mod ec2_launch;
mod ec2_types;
mod form;
mod iam;
mod json;
mod setup;
mod xml;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::{get, post};
use fleetwright_actors::ports::cloud::CloudError;

use self::form::Form;
use super::SimulatedAws;

const IAM_VERSION: &str = "2010-05-08";
const STS_VERSION: &str = "2011-06-15";

pub fn routes(aws: Arc<SimulatedAws>) -> Router {
    Router::new()
        .route("/", post(call))
        .route("/clusters/{name}", get(cluster))
        .route("/clusters/{name}/access-entries/{*principal}", get(access_entry))
        .route("/managedresources/{*arn}", get(shifts))
        .with_state(aws)
}

async fn call(State(aws): State<Arc<SimulatedAws>>, headers: HeaderMap, body: Bytes) -> Response {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    if let Some(target) = header("x-amz-target") {
        return json::respond(json::call(&aws, target, header("host").unwrap_or_default(), &body).await);
    }
    let fields = form_urlencoded::parse(&body).into_owned().collect();
    let form = Form::new(&fields);
    let action = form.text("Action");
    match form.text("Version").as_str() {
        IAM_VERSION => iam::respond(&action, iam::call(&aws, &action, &form).await),
        STS_VERSION if action == "GetCallerIdentity" => iam::respond(&action, setup::caller(&aws).await),
        _ => ec2::respond(&action, ec2::call(&aws, &action, &form).await),
    }
}

async fn cluster(State(aws): State<Arc<SimulatedAws>>, Path(name): Path<String>) -> Response {
    json::respond(json::describe_cluster(&aws, &name).await)
}

async fn access_entry(
    State(aws): State<Arc<SimulatedAws>>,
    Path((name, principal)): Path<(String, String)>,
) -> Response {
    json::respond(setup::access_entry(&aws, &name, &principal).await)
}

async fn shifts(State(aws): State<Arc<SimulatedAws>>, Path(arn): Path<String>) -> Response {
    json::respond(json::zonal_shifts(&aws, &arn).await)
}

fn unknown_action(action: &str) -> CloudError {
    CloudError::refused("InvalidAction", format!("The simulated AWS does not serve {action:?}"))
}

/// An error's status, code and message. Each protocol has its own word for throttling.
fn describe(error: CloudError, throttling: (StatusCode, &str)) -> (StatusCode, String, String) {
    match error {
        CloudError::Refused { code, message } => (StatusCode::BAD_REQUEST, code, message),
        CloudError::Throttled => (throttling.0, throttling.1.to_owned(), "Too many calls".to_owned()),
        CloudError::Expired => (StatusCode::BAD_REQUEST, "ExpiredToken".to_owned(), "The token has expired".to_owned()),
        CloudError::Unknown(message) => (StatusCode::SERVICE_UNAVAILABLE, "Unavailable".to_owned(), message),
    }
}
