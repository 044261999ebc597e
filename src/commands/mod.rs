//! One module for each command.

pub mod catalog;
pub mod convert;
pub mod crds;
pub mod plan;
pub mod run;
#[cfg(feature = "sim")]
pub mod sandbox;
#[cfg(feature = "sim")]
pub mod simulate;

use std::io::IsTerminal;

use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::EnvFilter;

/// Logs Fleetwright's own lines at `level`. `RUST_LOG` replaces the whole filter.
fn start_logging(level: Level) {
    let own = || EnvFilter::new(format!("{},fleetwright={level}", level.min(Level::WARN)));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| own()))
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    if std::io::stderr().is_terminal() {
        logs.with_target(false).init();
    } else {
        logs.json().with_span_list(false).init();
    }
}

/// Takes over SIGINT, SIGTERM and SIGHUP now. The future ends at the first of them.
fn interrupted() -> std::io::Result<impl Future<Output = ()>> {
    let [interrupt, terminate, hang_up] =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
    let (mut interrupt, mut terminate, mut hang_up) = (interrupt?, terminate?, hang_up?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
    })
}
