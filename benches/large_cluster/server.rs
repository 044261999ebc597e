//! As much of the API server's protocol as the controller speaks, over the cluster in memory and the generated pods.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use fleetwright_actors::ports::cluster::{ClusterError, ClusterResult, Key, Kind, Part};
use fleetwright_sim::cluster::{Change, MemoryCluster, Writer};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::objects::{self, Pods};

#[derive(Default)]
struct History {
    /// The lines of a watch, by version.
    events: BTreeMap<Kind, Vec<(u64, Bytes)>>,
    /// A watch from before this has expired.
    expiries: usize,
}

#[derive(Default)]
pub struct Tally {
    /// By method and kind.
    pub writes: BTreeMap<String, usize>,
    pub pods_listed: usize,
    pub pod_bytes: usize,
    /// One call in so many is throttled.
    pub throttles_every: Option<usize>,
    pub calls: usize,
    pub throttled: usize,
}

pub struct Server {
    pub cluster: MemoryCluster,
    pub pods: Pods,
    history: watch::Sender<History>,
    tally: Mutex<Tally>,
}

impl Server {
    /// Returns the port too.
    pub async fn start(cluster: MemoryCluster) -> anyhow::Result<(Arc<Self>, u16)> {
        let pods = Pods::on(cluster.store().list(Kind::Node).map(|(key, _)| key.name.clone()).collect());
        let mut changes = cluster.store().subscribe(None);
        let server = Arc::new(Self { cluster, pods, history: watch::Sender::default(), tally: Mutex::default() });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let (port, recorder) = (listener.local_addr()?.port(), server.clone());
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(answer).with_state(server.clone())).into_future(),
        );
        tokio::spawn(async move {
            while let Some(change) = changes.recv().await {
                recorder.record(&change);
            }
        });
        Ok((server, port))
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn throttles(&self) -> bool {
        let mut tally = self.tally();
        tally.calls += 1;
        let is_throttled = tally.throttles_every.is_some_and(|every| tally.calls.is_multiple_of(every));
        tally.throttled += usize::from(is_throttled);
        is_throttled
    }

    fn record(&self, Change { key, old, new, .. }: &Change) {
        let Some(object) = new.as_ref().or(old.as_ref()).filter(|_| key.kind != Kind::Pod) else { return };
        let stated = object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
        let version = stated.unwrap_or(0).max(self.version(key.kind) + 1);
        self.send(key.kind, new.is_some(), version, &objects::full(key.kind, object).to_string());
    }

    fn version(&self, kind: Kind) -> u64 {
        self.history.borrow().events.get(&kind).and_then(|events| events.last()).map_or(1, |(version, _)| *version)
    }

    fn send(&self, kind: Kind, exists: bool, version: u64, object: &str) {
        let line = format!("{{\"type\":\"{}\",\"object\":{object}}}\n", if exists { "MODIFIED" } else { "DELETED" });
        self.history.send_modify(|history| history.events.entry(kind).or_default().push((version, line.into())));
    }

    /// Tells the watches of a pod, which `text` makes for its version. Lists go on showing the generated pods.
    pub fn send_pod(&self, exists: bool, text: impl FnOnce(u64) -> String) {
        let version = self.version(Kind::Pod) + 1;
        self.send(Kind::Pod, exists, version, &text(version));
    }

    pub fn expire_watches(&self) {
        self.history.send_modify(|history| history.expiries += 1);
    }

    fn watch(&self, kind: Kind, since: u64, lasts: Duration) -> Body {
        let expiries = self.history.borrow().expiries;
        let lines = futures::stream::unfold(Some((self.history.subscribe(), since)), move |state| async move {
            let (mut history, since) = state?;
            let next = |history: &History| {
                let events = history.events.get(&kind)?;
                events.get(events.partition_point(|(version, _)| *version <= since)).cloned()
            };
            let found = history.wait_for(|now| now.expiries != expiries || next(now).is_some()).await.ok()?;
            let event = next(&found).filter(|_| found.expiries == expiries);
            drop(found);
            Some(match event {
                Some((version, line)) => (line, Some((history, version))),
                None => (format!("{}\n", json!({"type": "ERROR", "object": status(410, "expired")})).into(), None),
            })
        });
        Body::from_stream(lines.take_until(tokio::time::sleep(lasts)).map(Ok::<_, Infallible>))
    }

    fn list(&self, kind: Kind, from: usize, most: usize) -> String {
        let items = if kind == Kind::Pod {
            let items = Vec::from_iter((from..self.pods.count()).take(most).map(|at| self.pods.text(at, 1)));
            let mut tally = self.tally();
            tally.pods_listed += items.len();
            tally.pod_bytes += items.iter().map(String::len).sum::<usize>();
            items
        } else {
            let store = self.cluster.store();
            store.list(kind).skip(from).take(most).map(|(_, own)| objects::full(kind, own).to_string()).collect()
        };
        let next = if items.len() == most { (from + most).to_string() } else { String::new() };
        let metadata = json!({"resourceVersion": self.version(kind).to_string(), "continue": next});
        format!(r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{}]}}"#, items.join(","))
    }

    fn call(&self, method: &Method, key: &Key, part: Option<&str>, body: &Value) -> ClusterResult<Value> {
        if method != Method::GET {
            *self.tally().writes.entry(format!("{method} {}", key.kind.name())).or_default() += 1;
        }
        let mut store = self.cluster.store();
        let stored = match (method.as_str(), key.kind) {
            (_, Kind::Pod) => return Err(ClusterError::Refused { code: 403, message: "pods are replayed".to_owned() }),
            ("POST", kind) => store.create(kind, body.clone(), Writer::Controller),
            ("PATCH", _) => store.patch(key, part.map_or(Part::Main, |_| Part::Status), body, Writer::Controller),
            ("DELETE", _) => return store.delete(key, "", None, Writer::Controller).map(|()| status(200, "")),
            _ => store.get(key),
        };
        Ok(objects::full(key.kind, &*stored?))
    }
}

fn status(code: u16, message: &str) -> Value {
    let outcome = if code == 200 { "Success" } else { "Failure" };
    json!({"apiVersion": "v1", "kind": "Status", "status": outcome, "code": code, "message": message})
}

/// The object or collection, and the subresource.
fn route(path: &str) -> Option<(Key, Option<&str>)> {
    let segments = Vec::from_iter(path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 }));
    let (namespace, rest) = match &segments[..] {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        rest => ("", rest),
    };
    let kind = Kind::all().find(|kind| rest.first() == Some(&kind.names().2))?;
    Some((Key::namespaced(kind, namespace, rest.get(1).unwrap_or(&"")), rest.get(2).copied()))
}

async fn answer(State(server): State<Arc<Server>>, method: Method, uri: Uri, body: Bytes) -> Response {
    if server.throttles() {
        // As priority and fairness answers.
        let mut refusal = status(429, "Too many requests, please try again later.");
        refusal["details"] = json!({"retryAfterSeconds": 1});
        return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], refusal.to_string()).into_response();
    }
    let query = BTreeMap::from_iter(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()));
    let number = |name: &str| query.get(name).and_then(|text| text.parse::<usize>().ok());
    let result = match route(uri.path()) {
        Some((key, _)) if query.contains_key("watch") => {
            let lasts = Duration::from_secs(number("timeoutSeconds").unwrap_or(60) as u64);
            return server.watch(key.kind, number("resourceVersion").unwrap_or(0) as u64, lasts).into_response();
        }
        Some((key, _)) if method == Method::GET && key.name.is_empty() => {
            return server
                .list(key.kind, number("continue").unwrap_or(0), number("limit").unwrap_or(usize::MAX))
                .into_response();
        }
        Some((key, part)) => server.call(&method, &key, part, &serde_json::from_slice(&body).unwrap_or_default()),
        None => Err(ClusterError::NotFound),
    };
    match result {
        Ok(object) => object.to_string().into_response(),
        Err(error) => {
            let code = error.code().parse().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            (code, status(code.as_u16(), &error.to_string()).to_string()).into_response()
        }
    }
}
