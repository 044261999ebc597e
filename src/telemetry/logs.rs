//! Log lines on standard error: JSON, unless that is a terminal. Each names its actor and its trace.

use std::fmt;
use std::io::IsTerminal;

use fleetwright_actors::runtime::Acting;
use fleetwright_actors::settings::{LiveSettings, LogLevel};
use opentelemetry::Context;
use opentelemetry::trace::TraceContextExt;
use serde_json::Value;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::DynFilterFn;
use tracing_subscriber::fmt::format::{self, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer, layer};

/// `RUST_LOG` replaces the levels of the settings.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(settings: LiveSettings) -> Box<dyn Layer<S> + Send + Sync> {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let lines = match std::io::stderr().is_terminal() {
        true => lines.event_format(Named { inner: format::format().with_target(false), is_json: false }).boxed(),
        false => {
            let inner = format::format().json().with_current_span(false).with_span_list(false);
            lines.json().event_format(Named { inner, is_json: true }).boxed()
        }
    };
    if let Ok(given) = EnvFilter::try_from_default_env() {
        return lines.with_filter(given).boxed();
    }
    let is_loud_enough = move |meta: &Metadata<'_>, _: &layer::Context<'_, S>| {
        let level = Acting::current().and_then(|acting| acting.log_level).unwrap_or_else(|| settings.get().log.level);
        may_log(meta) && *meta.level() <= to_level(level)
    };
    let by_callsite =
        |meta: &'static Metadata<'static>| if may_log(meta) { Interest::sometimes() } else { Interest::never() };
    lines.with_filter(DynFilterFn::new(is_loud_enough).with_callsite_filter(by_callsite)).boxed()
}

/// Of other crates, only warnings and errors are logged.
fn may_log(meta: &Metadata<'_>) -> bool {
    meta.is_event() && (meta.target().starts_with("fleetwright") || *meta.level() <= Level::WARN)
}

fn to_level(level: LogLevel) -> Level {
    match level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Warn => Level::WARN,
        LogLevel::Error => Level::ERROR,
    }
}

/// Adds the actor and the trace to the end of each line.
struct Named<F> {
    inner: F,
    is_json: bool,
}

impl<S, N, F> FormatEvent<S, N> for Named<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(&self, ctx: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let (mut line, mut more) = (String::new(), Vec::new());
        self.inner.format_event(ctx, Writer::new(&mut line), event)?;
        if let Some(Acting { kind, object, .. }) = Acting::current() {
            more.push(("actor", kind.to_owned()));
            more.extend((!object.is_empty()).then(|| ("object", object.to_string())));
        }
        let span = Context::map_current(|context| context.span().span_context().clone());
        if span.is_valid() {
            more.extend([("trace_id", span.trace_id().to_string()), ("span_id", span.span_id().to_string())]);
        }
        let line = line.trim_end();
        if self.is_json
            && let Some(open) = line.strip_suffix('}')
        {
            out.write_str(open)?;
            more.into_iter().try_for_each(|(key, text)| write!(out, ",\"{key}\":{}", Value::from(text)))?;
            out.write_str("}")?;
        } else {
            out.write_str(line)?;
            more.into_iter().try_for_each(|(key, text)| write!(out, " {key}={text}"))?;
        }
        writeln!(out)
    }
}
