//! Joins the actors' spans to OpenTelemetry.

use std::collections::HashMap;

use fleetwright_actors::ports::Tracer;
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

const HEADER: &str = "traceparent";

/// Log lines and the libraries' spans stay out, as they may quote anything.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(provider: &SdkTracerProvider) -> impl Layer<S> + use<S> {
    tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("fleetwright"))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
        .with_filter(filter_fn(|meta| meta.is_span() && meta.target().starts_with("fleetwright")))
}

pub struct W3c;

fn context_of(traceparent: &str) -> Context {
    let carrier = HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]);
    TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier)
}

impl Tracer for W3c {
    fn traceparent(&self, span: &Span) -> Option<String> {
        let mut carrier = HashMap::new();
        TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
        carrier.remove(HEADER)
    }

    fn set_parent(&self, span: &Span, traceparent: &str) {
        _ = span.set_parent(context_of(traceparent));
    }

    fn link(&self, span: &Span, traceparent: &str) {
        span.add_link(context_of(traceparent).span().span_context().clone());
    }
}
