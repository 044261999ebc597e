//! Stands between a controller and the sandbox's API server, and makes that seem to ail.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use super::Sandbox;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ailment {
    /// Every watch gets 410 Gone. So it does with the next three, which then spoil its list.
    ExpiredWatches,
    EmptyLists,
    FailedLists,
    /// A list's body ends halfway.
    TornLists,
    TooManyRequests,
    /// No connection, old or new, ever carries another byte or is closed.
    Hangs,
}

struct Shared {
    server: String,
    token: String,
    client: reqwest::Client,
    ailment: watch::Sender<Option<Ailment>>,
    /// The paths that have been asked for, other than to watch, since the ailment last changed.
    asked: Mutex<BTreeSet<String>>,
}

pub struct Relay {
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

impl Relay {
    pub fn start(sandbox: &Sandbox) -> Self {
        let mut config: Value = serde_json::from_slice(&std::fs::read(sandbox.kubeconfig()).unwrap()).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let cluster = &config["clusters"][0]["cluster"];
        let authority = BASE64_STANDARD.decode(text(&cluster["certificate-authority-data"])).unwrap();
        let trusted = [reqwest::Certificate::from_pem(&authority).unwrap()];
        let shared = Arc::new(Shared {
            server: text(&cluster["server"]),
            token: text(&config["users"][0]["user"]["token"]),
            client: reqwest::Client::builder().no_proxy().tls_certs_only(trusted).build().unwrap(),
            ailment: watch::Sender::new(None),
            asked: Mutex::default(),
        });
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        config["clusters"][0]["cluster"] = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        let kubeconfig = sandbox.dir.path().join("relayed-kubeconfig");
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        runtime
            .spawn(axum::serve(listener, axum::Router::new().fallback(relay).with_state(shared.clone())).into_future());
        Self { kubeconfig, shared, _runtime: runtime }
    }

    pub fn set(&self, ailment: Option<Ailment>) {
        self.shared.ailment.send_replace(ailment);
        self.shared.asked.lock().unwrap().clear();
    }

    pub fn was_asked_for(&self, plural: &str) -> bool {
        self.shared.asked.lock().unwrap().iter().any(|path| path.ends_with(&format!("/{plural}")))
    }
}

fn status(code: StatusCode) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": code.to_string()})
}

fn refusal(code: StatusCode) -> Response {
    (code, [(header::RETRY_AFTER, "1")], axum::Json(status(code))).into_response()
}

async fn relay(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let ((head, body), ailment) = (request.into_parts(), *shared.ailment.borrow());
    let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
    let follows_empty_list =
        ailment == Some(Ailment::EmptyLists) && shared.asked.lock().unwrap().contains(head.uri.path());
    if !is_watch {
        shared.asked.lock().unwrap().insert(head.uri.path().to_owned());
    }
    match ailment {
        Some(Ailment::TooManyRequests) => return refusal(StatusCode::TOO_MANY_REQUESTS),
        Some(Ailment::Hangs) => return std::future::pending().await,
        _ => {}
    }
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else { return refusal(StatusCode::BAD_REQUEST) };
    let mut call = shared.client.request(head.method, format!("{}{}", shared.server, head.uri));
    if let Some(kind) = head.headers.get(header::CONTENT_TYPE) {
        call = call.header(header::CONTENT_TYPE, kind);
    }
    let Ok(answer) = call.bearer_auth(&shared.token).body(body).send().await else {
        return refusal(StatusCode::BAD_GATEWAY);
    };
    let code = answer.status();
    if is_watch {
        return (code, events(answer, shared.ailment.subscribe(), follows_empty_list)).into_response();
    }
    let Ok(mut object) = answer.json::<Value>().await else { return refusal(StatusCode::BAD_GATEWAY) };
    match ailment.filter(|_| object["items"].is_array()) {
        Some(Ailment::FailedLists) => return refusal(StatusCode::INTERNAL_SERVER_ERROR),
        Some(Ailment::TornLists) => {
            let whole = Bytes::from(object.to_string());
            return whole.slice(..whole.len() / 2).into_response();
        }
        Some(Ailment::EmptyLists) => object["items"] = json!([]),
        _ => {}
    }
    (code, axum::Json(object)).into_response()
}

/// A watch's events, until something ails. One that follows an empty list goes on, so nothing prompts another list.
fn events(answer: reqwest::Response, ailments: watch::Receiver<Option<Ailment>>, follows_empty_list: bool) -> Body {
    let ends_it =
        move |now: &Option<Ailment>| now.is_some() && !(follows_empty_list && *now == Some(Ailment::EmptyLists));
    let chunks = futures::stream::unfold(Some((answer, ailments)), move |open| async move {
        let (mut answer, mut ailments) = open?;
        let next = tokio::select! {
            biased;
            ailment = ailments.wait_for(ends_it) => Err((*ailment.ok()?)?),
            chunk = answer.chunk() => Ok(chunk.ok()??),
        };
        match next {
            Ok(chunk) => Some((Ok::<_, Infallible>(chunk), Some((answer, ailments)))),
            Err(Ailment::TooManyRequests) => None,
            Err(Ailment::Hangs) => std::future::pending().await,
            Err(_) => {
                Some((Ok(format!("{}\n", json!({"type": "ERROR", "object": status(StatusCode::GONE)})).into()), None))
            }
        }
    });
    Body::from_stream(chunks)
}
