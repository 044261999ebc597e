//! What the controller serves over HTTP: metrics, probes and the live view. All of it only reads.

mod exposition;
mod listeners;
mod overview;
mod state;
mod view;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use fleetwright_actors::controller::observer::Observer;
use fleetwright_actors::runtime::lock;
use fleetwright_engine::price::Price;
use jiff::Timestamp;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

pub use self::listeners::{Addresses, Listeners};
use crate::adapters::kubernetes::Watches;

/// How long an answer is kept in memory for a scraper that reads slowly.
const LONGEST_SCRAPE: Duration = Duration::from_secs(60);
/// An answer that is still being read serves other scrapers until this age, which bounds how many are in memory.
const SHARED_FOR: Duration = Duration::from_secs(5);
/// How often the histograms take in their samples, and the core actors are pinged.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);
/// How often the price is noted for the live view's chart.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(15);
/// Six hours of samples.
const SAMPLES_KEPT: usize = 1440;

pub struct Sources {
    controller: Observer,
    watches: Watches,
    counted: PrometheusHandle,
    /// The cluster's price per hour, the oldest first.
    prices: Mutex<VecDeque<(Timestamp, Price)>>,
    settings_problem: Mutex<Option<String>>,
    /// Lets one request at a time walk the whole cluster.
    turn: Arc<Semaphore>,
    /// The last metrics, and when they were made.
    last_scrape: Mutex<Option<(Instant, Weak<Vec<Bytes>>)>>,
}

impl Sources {
    pub fn new(controller: Observer, watches: Watches, counted: PrometheusHandle) -> Self {
        Self {
            controller,
            watches,
            counted,
            prices: Mutex::default(),
            settings_problem: Mutex::default(),
            turn: Arc::new(Semaphore::new(1)),
            last_scrape: Mutex::default(),
        }
    }

    pub fn set_settings_problem(&self, problem: Option<String>) {
        *lock(&self.settings_problem) = problem;
    }

    fn stalls(&self) -> Vec<String> {
        let limit = self.controller.settings(None).probes.watch_stalls_after;
        let silent = self.watches.silences().into_iter().filter(|(_, silence)| *silence > limit);
        let watches = silent.map(|(kind, silence)| {
            format!("the watch of {} has had no answer for {} s", kind.names().2, silence.as_secs())
        });
        self.controller.stalls().into_iter().chain(watches).collect()
    }

    fn exposition(&self) -> Arc<Vec<Bytes>> {
        let mut last = lock(&self.last_scrape);
        let shared = last.as_ref().filter(|(made, _)| made.elapsed() < SHARED_FOR).and_then(|(_, text)| text.upgrade());
        shared.unwrap_or_else(|| {
            let mut chunks = vec![self.counted.render().into()];
            state::render(self, &mut |text| chunks.push(text.into()));
            let text = Arc::new(chunks);
            *last = Some((Instant::now(), Arc::downgrade(&text)));
            text
        })
    }

    async fn render<R: IntoResponse>(self: Arc<Self>, render: impl FnOnce(&Self) -> R + Send + 'static) -> Response {
        let turn = self.turn.clone().acquire_owned().await;
        let rendered = tokio::task::spawn_blocking(move || {
            let _held = turn;
            render(&self).into_response()
        });
        rendered.await.unwrap_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response())
    }
}

pub fn serve(listeners: Listeners, sources: &Arc<Sources>, runtime: &Handle) -> std::io::Result<()> {
    let _for_the_listeners = runtime.enter();
    let probes = Router::new().route("/healthz", get(health)).route("/readyz", get(readiness));
    let (metrics, view) = (Router::new().route("/metrics", get(metrics)), view::routes(listeners.view.local_addr()?));
    for (listener, routes) in [(listeners.metrics, metrics), (listeners.probes, probes), (listeners.view, view)] {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        runtime.spawn(axum::serve(listener, routes.with_state(sources.clone())).into_future());
    }
    runtime.spawn(keep_up(sources.clone()));
    runtime.spawn(sample_prices(sources.clone()));
    Ok(())
}

async fn keep_up(sources: Arc<Sources>) {
    loop {
        sources.counted.run_upkeep();
        sources.controller.stalls();
        tokio::time::sleep(UPKEEP_INTERVAL).await;
    }
}

async fn sample_prices(sources: Arc<Sources>) {
    let controller = &sources.controller;
    loop {
        if controller.is_ready() {
            let price = controller.snapshot().claims().values().filter_map(|claim| controller.price_of(claim)).sum();
            let mut prices = lock(&sources.prices);
            prices.push_back((Timestamp::now(), price));
            let surplus = prices.len().saturating_sub(SAMPLES_KEPT);
            prices.drain(..surplus);
        }
        tokio::time::sleep(SAMPLE_INTERVAL).await;
    }
}

/// The answer is made whole before any of it is sent, so that a slow reader holds up no other.
async fn metrics(State(sources): State<Arc<Sources>>) -> Response {
    let runtime = Handle::current();
    let answer = move |sources: &Sources| {
        let (text, (sender, chunks)) = (sources.exposition(), tokio::sync::mpsc::channel(2));
        runtime.spawn(tokio::time::timeout(LONGEST_SCRAPE, async move {
            for chunk in text.iter().cloned().map(Some).chain([None]) {
                sender.send(chunk).await.ok()?;
            }
            Some(())
        }));
        // An answer that breaks off must not pass for a whole one.
        let body = futures::stream::try_unfold(chunks, async |mut chunks| match chunks.recv().await {
            Some(chunk) => Ok(chunk.map(|text| (text, chunks))),
            None => Err("the scrape was given up"),
        });
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], Body::from_stream(body))
    };
    sources.render(answer).await
}

fn verdict(problems: &[String]) -> (StatusCode, String) {
    match problems {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        _ => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    }
}

async fn health(State(sources): State<Arc<Sources>>) -> (StatusCode, String) {
    verdict(&sources.stalls())
}

async fn readiness(State(sources): State<Arc<Sources>>) -> (StatusCode, String) {
    let controller = &sources.controller;
    let lacking = [
        (controller.is_synced(), "the cluster has not been listed yet"),
        (controller.market().is_some(), "the instance types have not been loaded yet"),
        (!controller.is_misdirected(), "the API server is not that of the EKS cluster with this name"),
    ];
    verdict(&Vec::from_iter(lacking.into_iter().filter(|(is_done, _)| !is_done).map(|(_, problem)| problem.to_owned())))
}
