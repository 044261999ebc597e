//! The spans that are exported. Only what follows from a batch or a disruption has any.
//!
//! Their attributes hold names, numbers, codes and the pools' refusals, and never a request, a response or user data.

use jiff::Timestamp;
use tracing::Span;

pub const MAILBOX_WAIT: &str = "fleetwright.mailbox.wait_seconds";
/// In milliseconds of Unix time. The exporter moves the span's start there, and drops the attribute.
pub const BEGAN_AT: &str = "fleetwright.began_at";

/// A span with room for a failure, the time in the mailbox and an earlier start.
macro_rules! span {
    (parent: $parent:expr, $name:literal $(, $($fields:tt)*)?) => {
        tracing::info_span!(
            parent: $parent,
            $name,
            otel.status_code = tracing::field::Empty,
            "error.type" = tracing::field::Empty,
            fleetwright.mailbox.wait_seconds = tracing::field::Empty,
            fleetwright.began_at = tracing::field::Empty
            $(, $($fields)*)?
        )
    };
}

/// A child of the current span, if there is one.
macro_rules! child {
    ($($all:tt)*) => {
        match tracing::Span::current() {
            parent if parent.is_none() => parent,
            parent => $crate::telemetry::trace::span!(parent: &parent, $($all)*),
        }
    };
}
pub(crate) use {child, span};

pub fn fail(span: &Span, kind: &str) {
    span.record("otel.status_code", "error").record("error.type", kind);
}

/// For a stage that is known only once it is over, and that may have begun in another process.
pub fn backdate(span: &Span, start: Timestamp) {
    span.record(BEGAN_AT, start.as_millisecond());
}

/// The span of one call that serves several members: a child of the first, and linked with each of the others.
pub fn gathered<'a>(members: impl IntoIterator<Item = &'a Span>, make: impl FnOnce(&Span) -> Span) -> Span {
    let mut members = members.into_iter().filter(|member| !member.is_none());
    let span = members.next().map_or_else(Span::none, make);
    for member in members {
        span.follows_from(member);
        member.follows_from(&span);
    }
    span
}
