//! A watch that mends itself, and tells when it last had an answer.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use fleetwright_actors::ports::cluster::{Kind, WatchEvent};
use fleetwright_actors::runtime::Backoff;
use fleetwright_actors::settings::LiveSettings;
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::runtime::watcher;
use kube::{Api, Client};

use super::slim::Slim;
use super::{ApiServer, PAGE_SIZE, of_kind, resource};

type Events = BoxStream<'static, watcher::Result<watcher::Event<Slim>>>;

struct Pulse {
    kind: Kind,
    last: Mutex<Instant>,
}

impl Pulse {
    fn beat(&self) {
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }
}

#[derive(Clone, Default)]
pub struct Watches(Arc<Mutex<Vec<Weak<Pulse>>>>);

impl Watches {
    fn add(&self, kind: Kind) -> Arc<Pulse> {
        let pulse = Arc::new(Pulse { kind, last: Mutex::new(Instant::now()) });
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&pulse));
        pulse
    }

    /// For each watch, the time since the API server last sent an event or let it resume.
    pub fn silences(&self) -> Vec<(Kind, Duration)> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let silence =
            |pulse: Arc<Pulse>| (pulse.kind, pulse.last.lock().unwrap_or_else(PoisonError::into_inner).elapsed());
        all.iter().filter_map(Weak::upgrade).map(silence).collect()
    }
}

pub struct Watch {
    api: Api<Slim>,
    pulse: Arc<Pulse>,
    settings: LiveSettings,
    events: Events,
    is_listing: bool,
    retry: Backoff,
}

fn start(api: &Api<Slim>, settings: &LiveSettings) -> Events {
    let seconds = settings.get().index.watch_timeout.as_secs();
    watcher(api.clone(), watcher::Config::default().timeout(seconds as u32).page_size(PAGE_SIZE)).boxed()
}

impl Watch {
    pub fn new(server: &ApiServer, kind: Kind) -> Self {
        let (client, pulse) = (server.client.clone(), server.watches.add(kind));
        // A quiet kind has no events, and kube's watcher does not tell when it resumes. Only its requests do.
        let seen = Arc::downgrade(&pulse);
        let listening = tower::service_fn(move |request: axum::http::Request<kube::client::Body>| {
            let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
            let (client, pulse) = (client.clone(), seen.upgrade());
            async move {
                let response = client.send(request).await?;
                pulse.filter(|_| is_watch && response.status().is_success()).inspect(|pulse| pulse.beat());
                Ok::<_, kube::Error>(response)
            }
        });
        let (api, settings) = (Api::all_with(Client::new(listening, ""), &resource(kind)), server.settings.clone());
        Self { events: start(&api, &settings), api, pulse, settings, is_listing: true, retry: Backoff::default() }
    }

    pub async fn next(&mut self) -> WatchEvent {
        let kind = self.pulse.kind;
        loop {
            // kube puts no deadline on the pages of a watcher's list.
            let patience = if self.is_listing { self.settings.get().index.list_timeout } else { Duration::MAX };
            let event = match tokio::time::timeout(patience, self.events.next()).await {
                Ok(Some(Ok(event))) => event,
                Ok(Some(Err(error))) => {
                    tracing::warn!(%error, kind = kind.name(), "cannot watch; trying again");
                    let delay = self.retry.next_delay(self.settings.get().index.retry);
                    tokio::time::sleep(delay.mul_f64(rand::random_range(0.5..=1.0))).await;
                    continue;
                }
                Ok(None) | Err(_) => {
                    tracing::warn!(kind = kind.name(), "a list has stalled; starting it again");
                    (self.events, self.is_listing) = (start(&self.api, &self.settings), true);
                    continue;
                }
            };
            // The start of a list comes before any request.
            if !matches!(event, watcher::Event::Init) {
                self.pulse.beat();
                self.retry.reset();
            }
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
