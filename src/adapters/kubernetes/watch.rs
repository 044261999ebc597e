//! A watch that mends itself, and tells when it last had an answer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use axum::http::header::RETRY_AFTER;
use axum::http::{Request, Response, StatusCode};
use fleetwright_actors::ports::cluster::{Kind, WatchEvent};
use fleetwright_actors::runtime::{Backoff, lock};
use fleetwright_actors::settings::LiveSettings;
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::client::Body;
use kube::runtime::watcher;
use kube::{Api, Client};

use super::slim::Slim;
use super::{ApiServer, PAGE_SIZE, of_kind, resource};

/// The cap on the `Retry-After` that the API server asks for.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(10);

/// The API server keeps 75 s of history, and a watch starts at the version at which its list began.
const SLOW_LIST: Duration = Duration::from_secs(30);

/// A streamed list must be over before its watch times out, which must be before the liveness probe fails.
const STREAM_TIMEOUT: Duration = Duration::from_secs(240);
const RESUMES_WITHIN: Duration = Duration::from_secs(10);

type Events = BoxStream<'static, watcher::Result<watcher::Event<Slim>>>;

/// The health of one watch, shared with the probes.
struct Pulse {
    kind: Kind,
    last: Mutex<Instant>,
    /// A call has failed since the `last` answer.
    is_broken: AtomicBool,
    /// It asks for the list and the watch in one stream, which cannot expire in between.
    streams: AtomicBool,
}

impl Pulse {
    fn silence(&self) -> Duration {
        lock(&self.last).elapsed()
    }

    fn beat(&self) {
        *lock(&self.last) = Instant::now();
        self.is_broken.store(false, Ordering::Relaxed);
    }
}

#[derive(Clone, Default)]
pub struct Watches(Arc<Mutex<Vec<Weak<Pulse>>>>);

impl Watches {
    fn add(&self, kind: Kind) -> Arc<Pulse> {
        let pulse =
            Arc::new(Pulse { kind, last: Mutex::new(Instant::now()), is_broken: false.into(), streams: false.into() });
        let mut all = lock(&self.0);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&pulse));
        pulse
    }

    /// A watch that hangs has no error. It shows by not resuming after its timeout.
    pub fn broken(&self, watch_timeout: Duration) -> Vec<Kind> {
        let is_broken = |pulse: &Arc<Pulse>| {
            let timeout = if pulse.streams.load(Ordering::Relaxed) { STREAM_TIMEOUT } else { watch_timeout };
            pulse.is_broken.load(Ordering::Relaxed) || pulse.silence() > timeout + RESUMES_WITHIN
        };
        lock(&self.0).iter().filter_map(Weak::upgrade).filter(is_broken).map(|pulse| pulse.kind).collect()
    }

    /// For each watch, the time since the API server last sent an event or let it resume.
    pub fn silences(&self) -> Vec<(Kind, Duration)> {
        lock(&self.0).iter().filter_map(Weak::upgrade).map(|pulse| (pulse.kind, pulse.silence())).collect()
    }
}

pub struct Watch {
    api: Api<Slim>,
    pulse: Arc<Pulse>,
    settings: LiveSettings,
    events: Events,
    is_listing: bool,
    list_began: Instant,
    /// The last list was slow and no event has come since, so a 410 means that the list had expired by its end.
    may_be_too_late: bool,
    /// The last call has failed.
    must_back_off: bool,
    retry: Backoff,
}

fn start(api: &Api<Slim>, kind: Kind, streams: bool, settings: &LiveSettings) -> Events {
    let seconds = if streams { STREAM_TIMEOUT } else { settings.get().index.watch_timeout }.as_secs() as u32;
    let mut config = watcher::Config::default().timeout(seconds).page_size(PAGE_SIZE);
    if kind == Kind::Pod {
        config = config.fields("status.phase!=Succeeded,status.phase!=Failed");
    }
    watcher(api.clone(), if streams { config.streaming_lists() } else { config }).boxed()
}

/// kube's watcher would start a whole list again for one page that fails, so that a long one might never end.
///
/// All its requests are without a body. `index.listTimeout` bounds the retries.
async fn get(client: &Client, request: Request<Body>) -> kube::Result<Response<Body>> {
    let is_later_page = request.uri().query().is_some_and(|query| query.contains("continue="));
    let (head, _) = request.into_parts();
    loop {
        let response = client.send(Request::from_parts(head.clone(), Body::empty())).await?;
        let is_transient = response.status() == StatusCode::TOO_MANY_REQUESTS || response.status().is_server_error();
        if !is_later_page || !is_transient {
            return Ok(response);
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        tracing::debug!(status = %response.status(), path = head.uri.path(), "asking for a page again");
        tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(1).max(1)).min(LONGEST_RETRY_AFTER)).await;
    }
}

/// Helm never adds a CRD to an install of Karpenter, so those of the feature gates are often absent.
fn lacks_crd(kind: Kind, error: &kube::Error) -> bool {
    matches!(kind, Kind::NodeOverlay | Kind::CapacityBuffer)
        && matches!(error, kube::Error::Api(status) if status.code == 404)
}

impl Watch {
    pub fn new(server: &ApiServer, kind: Kind) -> Self {
        let (client, pulse) = (server.client.clone(), server.watches.add(kind));
        // A quiet kind has no events, and kube's watcher does not tell when it resumes. Only its requests do.
        let seen = Arc::downgrade(&pulse);
        let listening = tower::service_fn(move |request: Request<Body>| {
            let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
            let (client, pulse) = (client.clone(), seen.upgrade());
            async move {
                let response = get(&client, request).await?;
                if is_watch
                    && response.status().is_success()
                    && let Some(pulse) = pulse
                {
                    pulse.beat();
                }
                Ok::<_, kube::Error>(response)
            }
        });
        let (api, settings) = (Api::all_with(Client::new(listening, ""), &resource(kind)), server.settings.clone());
        Self {
            events: start(&api, kind, false, &settings),
            list_began: Instant::now(),
            may_be_too_late: false,
            api,
            pulse,
            settings,
            is_listing: true,
            must_back_off: false,
            retry: Backoff::default(),
        }
    }

    fn restart(&mut self) {
        let streams = self.pulse.streams.load(Ordering::Relaxed);
        (self.events, self.is_listing) = (start(&self.api, self.pulse.kind, streams, &self.settings), true);
    }

    /// Lists in the other way from now on, if this one cannot work.
    fn recover_from(&mut self, error: &watcher::Error) {
        let code = match error {
            watcher::Error::WatchError(status) => status.code,
            watcher::Error::WatchStartFailed(kube::Error::Api(status))
            | watcher::Error::WatchFailed(kube::Error::Api(status)) => status.code,
            _ => return,
        };
        // Servers before 1.34 may not stream.
        let streams = self.pulse.streams.load(Ordering::Relaxed);
        let cannot_work = if streams { matches!(code, 400 | 422) } else { code == 410 && self.may_be_too_late };
        if cannot_work {
            self.pulse.streams.store(!streams, Ordering::Relaxed);
            self.restart();
        }
    }

    pub async fn next(&mut self) -> WatchEvent {
        let kind = self.pulse.kind;
        loop {
            if std::mem::take(&mut self.must_back_off) {
                let delay = self.retry.next_delay(self.settings.get().index.retry);
                tokio::time::sleep(delay.mul_f64(rand::random_range(0.5..=1.0))).await;
            }
            // kube puts no deadline on the pages of a watcher's list.
            let patience = if self.is_listing { self.settings.get().index.list_timeout } else { Duration::MAX };
            let event = match tokio::time::timeout(patience, self.events.next()).await {
                Ok(Some(Ok(event))) => event,
                Ok(Some(Err(watcher::Error::InitialListFailed(error)))) if lacks_crd(kind, &error) => {
                    let kind = kind.name();
                    tracing::warn!(kind, "its feature gate is on and its CRD is missing, so there are none");
                    self.pulse.beat();
                    self.must_back_off = true;
                    return WatchEvent::Listed;
                }
                Ok(Some(Err(watcher::Error::WatchStartFailed(error)))) if lacks_crd(kind, &error) => {
                    self.restart();
                    self.must_back_off = true;
                    continue;
                }
                Ok(Some(Err(error))) => {
                    tracing::warn!(%error, kind = kind.name(), "cannot watch; trying again");
                    self.pulse.is_broken.store(true, Ordering::Relaxed);
                    self.recover_from(&error);
                    self.must_back_off = true;
                    continue;
                }
                Ok(None) | Err(_) => {
                    tracing::warn!(kind = kind.name(), "a list has stalled; starting it again");
                    self.restart();
                    continue;
                }
            };
            // The start of a list comes before any request.
            if matches!(event, watcher::Event::Init) {
                self.list_began = Instant::now();
            } else {
                self.pulse.beat();
                self.retry.reset();
            }
            self.may_be_too_late = matches!(event, watcher::Event::InitDone) && self.list_began.elapsed() > SLOW_LIST;
            self.is_listing = matches!(event, watcher::Event::Init | watcher::Event::InitApply(_));
            return match event {
                watcher::Event::Init => WatchEvent::Listing,
                watcher::Event::InitDone => WatchEvent::Listed,
                watcher::Event::InitApply(object) | watcher::Event::Apply(object) => {
                    WatchEvent::Applied(Arc::new(of_kind(kind, object.fields)))
                }
                watcher::Event::Delete(object) => WatchEvent::Deleted(Arc::new(of_kind(kind, object.fields))),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderMap, Uri};
    use serde_json::{Value, json};

    use super::*;

    /// The query of each request so far.
    type Asked = Arc<Mutex<Vec<String>>>;

    fn page(name: &str, next: &str) -> (u16, Value) {
        (200, json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": [{"metadata": {"name": name}}]}))
    }

    fn refusal(code: u16) -> (u16, Value) {
        (code, json!({"kind": "Status", "status": "Failure", "code": code, "message": "no", "reason": "No"}))
    }

    /// A watch on a server that gives these answers in turn.
    async fn watch(kind: Kind, answers: Vec<(u16, Value)>) -> (Watch, Asked) {
        let (listener, asked) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Asked::default());
        let (address, log) = (listener.local_addr().unwrap(), asked.clone());
        let answer = move |uri: Uri, headers: HeaderMap| {
            assert!(headers["user-agent"].to_str().unwrap().starts_with("fleetwright/"));
            let mut log = log.lock().unwrap();
            let (code, body) = answers[log.len()].clone();
            log.push(uri.query().unwrap_or_default().to_owned());
            std::future::ready((StatusCode::from_u16(code).unwrap(), axum::Json(body)))
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let server = ApiServer::with(kube::Config::new(format!("http://{address}").parse().unwrap())).unwrap();
        (Watch::new(&server, kind), asked)
    }

    async fn assert_events(watch: &mut Watch, expected: &[&str]) {
        for word in expected {
            let found = match tokio::time::timeout(Duration::from_secs(120), watch.next()).await.unwrap() {
                WatchEvent::Listing => "listing".to_owned(),
                WatchEvent::Listed => "listed".to_owned(),
                WatchEvent::Applied(object) | WatchEvent::Deleted(object) => {
                    object["metadata"]["name"].as_str().unwrap().to_owned()
                }
            };
            assert_eq!(found, *word);
        }
    }

    #[tokio::test]
    async fn a_page_that_fails_is_asked_for_again_without_those_before_it() {
        let (mut watch, asked) =
            watch(Kind::Pod, vec![page("a", "on"), refusal(429), refusal(500), page("b", "")]).await;
        assert_events(&mut watch, &["listing", "a", "b", "listed"]).await;
        let is_continued = Vec::from_iter(asked.lock().unwrap().iter().map(|query| query.contains("continue=on")));
        assert_eq!(is_continued, [false, true, true, true]);
    }

    #[test]
    fn a_watch_that_does_not_resume_counts_as_broken() {
        let (watches, timeout) = (Watches::default(), Duration::from_secs(1));
        let pulse = watches.add(Kind::Pod);
        assert_eq!(watches.broken(timeout), []);
        *pulse.last.lock().unwrap() -= 2 * RESUMES_WITHIN;
        assert_eq!(watches.broken(timeout), [Kind::Pod]);
        pulse.streams.store(true, Ordering::Relaxed);
        assert_eq!(watches.broken(timeout), []);
    }

    #[tokio::test]
    async fn a_list_that_was_too_slow_to_watch_from_is_streamed_if_the_server_can() {
        let expired = (200, json!({"type": "ERROR", "object": refusal(410).1}));
        let (mut watch, asked) = watch(Kind::Pod, vec![page("a", ""), expired, refusal(422), page("b", "")]).await;
        assert_events(&mut watch, &["listing", "a"]).await;
        watch.list_began -= 2 * SLOW_LIST;
        assert_events(&mut watch, &["listed"]).await;
        while !matches!(watch.next().await, WatchEvent::Applied(_)) {
            assert!(watch.pulse.is_broken.load(Ordering::Relaxed));
        }
        assert!(!watch.pulse.is_broken.load(Ordering::Relaxed));
        let streams =
            Vec::from_iter(asked.lock().unwrap().iter().map(|query| query.contains("sendInitialEvents=true")));
        assert_eq!(streams, [false, false, true, false]);
    }

    #[tokio::test]
    async fn only_a_gated_kind_counts_as_empty_while_its_crd_is_missing() {
        let (mut gated, _) = watch(Kind::NodeOverlay, vec![refusal(404), page("a", "")]).await;
        assert_events(&mut gated, &["listing", "listed", "listing", "a", "listed"]).await;
        let (mut needed, _) = watch(Kind::NodeClaim, vec![refusal(404), page("a", "")]).await;
        assert_events(&mut needed, &["listing", "listing", "a", "listed"]).await;
    }
}
