//! Sends spans by OTLP, as the standard `OTEL_*` variables say, and counts those that are lost.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, SystemTime};

use fleetwright_actors::telemetry::{meters, trace};
use metrics::{Counter, counter};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithTonicConfig};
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

fn named(name: &str) -> Option<(String, String)> {
    Some((name.to_owned(), variable(name)?))
}

/// The variable for traces, or else that for all signals, with its name.
fn otlp_variable(suffix: &str) -> Option<(String, String)> {
    named(&format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}")).or_else(|| named(&format!("OTEL_EXPORTER_OTLP_{suffix}")))
}

/// The variable's value if it is a known one. As OpenTelemetry's specification asks, any other is ignored with a warning.
fn one_of(found: Option<(String, String)>, known: &[&str], warnings: &mut Vec<String>) -> Option<String> {
    let (name, value) = found?;
    if known.contains(&value.as_str()) {
        return Some(value);
    }
    warnings.push(format!("{name} is ignored, as {value:?} is not one of {}", known.join(", ")));
    None
}

/// `None` unless an endpoint or the exporter is named. Tracing must not stop the autoscaler, so nothing here fails.
pub fn provider(runtime: &Handle, warnings: &mut Vec<String>) -> Option<SdkTracerProvider> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return None;
    }
    match one_of(named("OTEL_TRACES_EXPORTER"), &["otlp", "none"], warnings).as_deref() {
        Some("none") => return None,
        None if otlp_variable("ENDPOINT").is_none() => return None,
        _ => {}
    }
    // The SDK reads these two itself, and would take the default in silence.
    let sampler = one_of(named("OTEL_TRACES_SAMPLER"), &SAMPLERS, warnings);
    if sampler.is_some_and(|sampler| sampler.ends_with("ratio"))
        && let Some(ratio) = variable("OTEL_TRACES_SAMPLER_ARG")
        && !ratio.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio))
    {
        warnings.push(format!("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1, and is {ratio:?}"));
    }
    let size = variable("OTEL_BSP_MAX_QUEUE_SIZE").map_or(QUEUE_SIZE, |size| {
        size.parse().ok().filter(|size| (1..=LARGEST_QUEUE).contains(size)).unwrap_or_else(|| {
            warnings.push(format!("OTEL_BSP_MAX_QUEUE_SIZE is ignored, as {size:?} is not from 1 to {LARGEST_QUEUE}"));
            QUEUE_SIZE
        })
    });
    let protocol = one_of(otlp_variable("PROTOCOL"), &["grpc", "http/protobuf", "http/json"], warnings);
    let inner = exporter(protocol.as_deref(), runtime);
    let inner = inner.inspect_err(|error| warnings.push(format!("no spans are exported: {error}"))).ok()?;
    let queued = Arc::<AtomicUsize>::default();
    let exporter = Counting {
        inner,
        queued: queued.clone(),
        is_failing: AtomicBool::new(false),
        exported: counter!(meters::SPANS_EXPORTED),
        lost: counter!(meters::SPANS_DROPPED, "reason" => "export_failed"),
    };
    let batches = BatchSpanProcessor::builder(exporter)
        .with_batch_config(BatchConfigBuilder::default().with_max_queue_size(size).build());
    let refused = counter!(meters::SPANS_DROPPED, "reason" => "queue_full");
    let gate = Gate { inner: batches.build(), size, queued, refused };
    Some(SdkTracerProvider::builder().with_span_processor(gate).with_resource(resource()).build())
}

fn exporter(protocol: Option<&str>, runtime: &Handle) -> Result<opentelemetry_otlp::SpanExporter, BadInput> {
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let file = |suffix| otlp_variable(suffix).map(|(_, path)| input::read_text(path.as_ref())).transpose();
    let (authority, identity) = (file("CERTIFICATE")?, file("CLIENT_CERTIFICATE")?.zip(file("CLIENT_KEY")?));
    let built = if protocol == Some("grpc") {
        let _for_its_channel = runtime.enter();
        let is_plain = otlp_variable("ENDPOINT").is_none_or(|(_, endpoint)| endpoint.starts_with("http://"));
        let mut tls = match authority {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_enabled_roots(),
        };
        if let Some((certificate, key)) = identity {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        if is_plain { builder.with_tonic() } else { builder.with_tonic().with_tls_config(tls) }.build()
    } else if authority.is_some() || identity.is_some() {
        let advice = "is read for grpc only; over HTTP, name the authority in SSL_CERT_FILE";
        return Err(BadInput::new("OTEL_EXPORTER_OTLP_CERTIFICATE or its client's", advice));
    } else {
        let protocol = if protocol == Some("http/json") { Protocol::HttpJson } else { Protocol::HttpBinary };
        builder.with_http().with_protocol(protocol).build()
    };
    built.map_err(|error| BadInput::new("the OTEL_EXPORTER_OTLP variables", error))
}

fn resource() -> Resource {
    let own = [
        ("service.name", Some("fleetwright".to_owned())),
        ("service.version", Some(env!("CARGO_PKG_VERSION").to_owned())),
        ("service.instance.id", Some(format!("{:016x}", rand::random::<u64>()))),
        ("cloud.provider", Some("aws".to_owned())),
        ("cloud.platform", Some("aws_eks".to_owned())),
        ("cloud.region", variable("AWS_REGION")),
        ("k8s.cluster.name", variable("CLUSTER_NAME")),
    ];
    Resource::builder_empty()
        .with_attributes(own.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value?))))
        .with_detectors(&[Box::new(TelemetryResourceDetector), Box::new(EnvResourceDetector::new())])
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// Counts the spans that find the SDK's queue full, which the SDK drops without counting.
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
