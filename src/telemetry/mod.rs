//! Logs, traces and the metrics that are counted.

mod export;
mod logs;
mod traces;

use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::{NoTracer, Tracer};
use fleetwright_actors::settings::LiveSettings;
use fleetwright_actors::telemetry::meters::{self, Type};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::runtime::Handle;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// The longest that a slow collector can delay the end of the process.
const FLUSH_WITHIN: Duration = Duration::from_secs(1);
/// A summary's quantiles are those of three such periods.
const SUMMARY_PERIOD: Duration = Duration::from_secs(200);

pub struct Telemetry {
    pub counted: PrometheusHandle,
    provider: Option<SdkTracerProvider>,
}

/// For the commands that run no controller of their own, or one in virtual time.
#[cfg(feature = "sim")]
pub fn log_only(level: fleetwright_actors::settings::LogLevel) {
    let mut settings = fleetwright_actors::settings::Settings::default();
    settings.log.level = level;
    tracing_subscriber::registry().with(logs::layer(LiveSettings::fixed(settings))).init();
}

impl Telemetry {
    /// The exporter's connections run on `runtime`.
    pub fn start(settings: LiveSettings, runtime: &Handle) -> anyhow::Result<Self> {
        let mut warnings = Vec::new();
        let (counted, provider) = (start_counting()?, export::provider(runtime, &mut warnings));
        tracing_subscriber::registry().with(provider.as_ref().map(traces::layer)).with(logs::layer(settings)).init();
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        Ok(Self { counted, provider })
    }

    pub fn tracer(&self) -> Arc<dyn Tracer> {
        if self.provider.is_some() { Arc::new(traces::W3c) } else { Arc::new(NoTracer) }
    }

    pub fn flush(self) {
        if let Some(provider) = self.provider {
            _ = provider.shutdown_with_timeout(FLUSH_WITHIN);
        }
    }
}

fn start_counting() -> anyhow::Result<PrometheusHandle> {
    let mut builder =
        PrometheusBuilder::new().set_quantiles(&[0.0, 0.5, 0.9, 0.99, 1.0])?.set_bucket_duration(SUMMARY_PERIOD)?;
    for (name, kind, _) in meters::ALL {
        if let Type::Histogram(bounds) = kind {
            builder = builder.set_buckets_for_metric(Matcher::Full((*name).to_owned()), bounds)?;
        }
    }
    let handle = builder.install_recorder()?;
    for &(name, kind, help) in meters::ALL {
        match kind {
            Type::Counter => metrics::describe_counter!(name, help),
            Type::Gauge => metrics::describe_gauge!(name, help),
            Type::Histogram(_) | Type::Summary => metrics::describe_histogram!(name, help),
        }
    }
    metrics::gauge!(meters::SETTINGS_VALID).set(1);
    Ok(handle)
}
