//! The commands. All but the two smallest have a module each.

pub mod catalog;
pub mod config;
pub mod convert;
pub mod doctor;
pub mod explain;
mod options;
pub mod plan;
mod remote;
pub mod run;
#[cfg(feature = "sim")]
pub mod sandbox;
#[cfg(feature = "sim")]
pub mod simulate;
mod world;

use tokio::signal::unix::{SignalKind, signal};

use crate::output;

pub fn crds() -> anyhow::Result<()> {
    output::print(serde_saphyr::to_string_multiple(&fleetwright_engine::api::crd::all())?.trim_end())
}

pub fn completions(shell: clap_complete::Shell, mut command: clap::Command) -> anyhow::Result<()> {
    // Straight to standard output, the generator would panic on a closed pipe.
    let (mut script, name) = (Vec::new(), command.get_name().to_owned());
    clap_complete::generate(shell, &mut command, name, &mut script);
    output::print(String::from_utf8(script)?)
}

/// Takes over SIGINT, SIGTERM and SIGHUP now. The future ends at the first of them.
fn interrupted() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
    })
}
