//! Sends spans by OTLP, as the standard `OTEL_*` variables say, and counts those that are lost.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, SystemTime};

use fleetwright_actors::{meters, trace};
use metrics::{Counter, counter};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_otlp::WithTonicConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider, Span, SpanData, SpanExporter, SpanProcessor,
};
use tokio::runtime::Handle;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::input::{self, BadInput};

/// A burst of a thousand nodes makes several times the SDK's default of 2,048 spans.
const QUEUE_SIZE: usize = 16_384;
/// The queue is allocated at the start.
const LARGEST_QUEUE: usize = 1 << 20;
const SAMPLERS: [&str; 6] = [
    "always_on",
    "always_off",
    "traceidratio",
    "parentbased_always_on",
    "parentbased_always_off",
    "parentbased_traceidratio",
];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variable for traces, or else that for all signals, with its name.
fn otlp_variable(suffix: &str) -> Option<(String, String)> {
    ["TRACES_", ""]
        .into_iter()
        .map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{suffix}"))
        .find_map(|name| Some((name.clone(), variable(&name)?)))
}

fn one_of(name: &str, value: &str, known: &[&str]) -> Result<(), BadInput> {
    known
        .contains(&value)
        .then_some(())
        .ok_or_else(|| BadInput::new(name, format!("{value:?} is not one of {}", known.join(", "))))
}

/// `None` unless an endpoint or the exporter is named. The SDK would take a value that it cannot read as the default.
pub fn provider(runtime: &Handle) -> anyhow::Result<Option<SdkTracerProvider>> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(None);
    }
    match variable("OTEL_TRACES_EXPORTER") {
        Some(none) if none == "none" => return Ok(None),
        Some(other) => one_of("OTEL_TRACES_EXPORTER", &other, &["otlp", "none"])?,
        None if otlp_variable("ENDPOINT").is_none() => return Ok(None),
        None => {}
    }
    if let Some(sampler) = variable("OTEL_TRACES_SAMPLER") {
        one_of("OTEL_TRACES_SAMPLER", &sampler, &SAMPLERS)?;
        let is_bad = |ratio: &String| !ratio.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio));
        if let Some(ratio) =
            variable("OTEL_TRACES_SAMPLER_ARG").filter(|ratio| sampler.ends_with("ratio") && is_bad(ratio))
        {
            return Err(
                BadInput::new("OTEL_TRACES_SAMPLER_ARG", format!("{ratio:?} is not a number from 0 to 1")).into()
            );
        }
    }
    let size = variable("OTEL_BSP_MAX_QUEUE_SIZE").map_or(Ok(QUEUE_SIZE), |size| {
        let read = size.parse().ok().filter(|size| (1..=LARGEST_QUEUE).contains(size));
        read.ok_or_else(|| {
            BadInput::new("OTEL_BSP_MAX_QUEUE_SIZE", format!("{size:?} is not a number from 1 to {LARGEST_QUEUE}"))
        })
    })?;
    let queued = Arc::<AtomicUsize>::default();
    let exporter = Counting {
        inner: exporter(runtime)?,
        queued: queued.clone(),
        is_failing: AtomicBool::new(false),
        exported: counter!(meters::SPANS_EXPORTED),
        lost: counter!(meters::SPANS_DROPPED, "reason" => "export_failed"),
    };
    let batches = BatchSpanProcessor::builder(exporter)
        .with_batch_config(BatchConfigBuilder::default().with_max_queue_size(size).build());
    let gate = Gate {
        inner: batches.build(),
        size,
        queued,
        refused: counter!(meters::SPANS_DROPPED, "reason" => "queue_full"),
    };
    Ok(Some(SdkTracerProvider::builder().with_span_processor(gate).with_resource(resource()).build()))
}

fn exporter(runtime: &Handle) -> Result<opentelemetry_otlp::SpanExporter, BadInput> {
    let (name, protocol) = otlp_variable("PROTOCOL").unwrap_or((String::new(), "http/protobuf".to_owned()));
    one_of(&name, &protocol, &["grpc", "http/protobuf", "http/json"])?;
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let file = |suffix| otlp_variable(suffix).map(|(_, path)| input::read_text(path.as_ref())).transpose();
    let (authority, identity) = (file("CERTIFICATE")?, file("CLIENT_CERTIFICATE")?.zip(file("CLIENT_KEY")?));
    let built = if protocol == "grpc" {
        let _for_its_channel = runtime.enter();
        let is_plain = otlp_variable("ENDPOINT").is_none_or(|(_, endpoint)| endpoint.starts_with("http://"));
        let mut tls = authority.map_or_else(
            || ClientTlsConfig::new().with_enabled_roots(),
            |pem| ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
        );
        if let Some((certificate, key)) = identity {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        if is_plain { builder.with_tonic() } else { builder.with_tonic().with_tls_config(tls) }.build()
    } else if authority.is_some() || identity.is_some() {
        let advice = "is read for grpc only; over HTTP, name the authority in SSL_CERT_FILE";
        return Err(BadInput::new("OTEL_EXPORTER_OTLP_CERTIFICATE or its client's", advice));
    } else {
        builder.build()
    };
    built.map_err(|error| BadInput::new("the OTEL_EXPORTER_OTLP variables", error))
}

fn resource() -> Resource {
    let pairs = |pairs: Vec<(&'static str, Option<String>)>| {
        pairs.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value?)))
    };
    let own = [
        ("service.name", "fleetwright"),
        ("service.version", env!("CARGO_PKG_VERSION")),
        ("cloud.provider", "aws"),
        ("cloud.platform", "aws_eks"),
    ];
    Resource::builder_empty()
        .with_attributes(own.map(|(key, value)| KeyValue::new(key, value)))
        .with_attributes(pairs(vec![
            ("service.instance.id", Some(format!("{:016x}", rand::random::<u64>()))),
            ("k8s.cluster.name", variable("CLUSTER_NAME")),
            ("cloud.region", variable("AWS_REGION")),
        ]))
        .with_detectors(&[Box::new(TelemetryResourceDetector), Box::new(EnvResourceDetector::new())])
        .with_attributes(pairs(vec![("service.name", variable("OTEL_SERVICE_NAME"))]))
        .build()
}

/// Stands before the SDK's queue, which drops spans without a count.
#[derive(Debug)]
struct Gate {
    inner: BatchSpanProcessor,
    size: usize,
    queued: Arc<AtomicUsize>,
    refused: Counter,
}

impl SpanProcessor for Gate {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, mut span: SpanData) {
        if !span.span_context.is_sampled() {
            return;
        }
        if self.queued.fetch_update(SeqCst, SeqCst, |queued| (queued < self.size).then_some(queued + 1)).is_err() {
            return self.refused.increment(1);
        }
        for began in span.attributes.extract_if(.., |attribute| attribute.key.as_str() == trace::BEGAN_AT) {
            if let Value::I64(millis @ 0..) = began.value {
                span.start_time =
                    span.start_time.min(SystemTime::UNIX_EPOCH + Duration::from_millis(millis.unsigned_abs()));
            }
        }
        self.inner.on_end(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.inner.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.inner.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}

#[derive(Debug)]
struct Counting {
    inner: opentelemetry_otlp::SpanExporter,
    queued: Arc<AtomicUsize>,
    is_failing: AtomicBool,
    exported: Counter,
    lost: Counter,
}

impl SpanExporter for Counting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let count = batch.len();
        self.queued.fetch_sub(count, SeqCst);
        let result = self.inner.export(batch).await;
        if result.is_ok() { &self.exported } else { &self.lost }.increment(count as u64);
        match (self.is_failing.swap(result.is_err(), SeqCst), &result) {
            (false, Err(error)) => {
                tracing::warn!(%error, "cannot export spans; they are dropped until the collector answers");
            }
            (true, Ok(())) => tracing::info!("spans are exported again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
