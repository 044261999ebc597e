//! One module for each command.

pub mod catalog;
pub mod completions;
pub mod config;
pub mod convert;
pub mod crds;
pub mod explain;
mod options;
pub mod plan;
mod remote;
pub mod run;
#[cfg(feature = "sim")]
pub mod sandbox;
#[cfg(feature = "sim")]
pub mod simulate;

use tokio::signal::unix::{SignalKind, signal};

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
