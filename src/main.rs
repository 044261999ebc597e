//! The `fleetwright` command.

mod adapters;
mod commands;
mod input;
mod output;
mod server;
mod telemetry;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::input::BadInput;

/// Objects pass through as trees of small allocations, on which the system's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Kubernetes node autoscaler for AWS that serves Karpenter's API.
#[derive(Parser)]
#[command(name = "fleetwright", version)]
enum Command {
    /// Run the controller against a cluster and an AWS account
    Run(commands::run::Args),
    /// Check whether the controller would work with this cluster and account, and change nothing
    Doctor(commands::doctor::Args),
    /// Run a local cluster with a simulated AWS, until interrupted
    #[cfg(feature = "sim")]
    Sandbox(commands::sandbox::Args),
    /// Show what would be launched for some manifests, without a cluster or AWS
    Plan(commands::plan::Args),
    /// Run a scenario in virtual time, and check the promises and its expectations
    #[cfg(feature = "sim")]
    Simulate(commands::simulate::Args),
    /// Say why a pod waits, why a node stays, or what a pool is doing
    Explain(commands::explain::Args),
    /// Print the settings in force and where each came from, or their schema
    Config(commands::config::Args),
    /// Print manifests with their v1beta1 pools and classes rewritten as v1
    Convert(commands::convert::Args),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell to load it in
        shell: clap_complete::Shell,
    },
    /// Work with catalogs of instance types
    #[command(subcommand)]
    Catalog(CatalogCommand),
}

#[derive(Subcommand)]
enum CatalogCommand {
    /// Print a region's types, zones and prices, for `plan --catalog`
    Export(commands::catalog::Args),
}

fn main() -> ExitCode {
    // This fails only if a provider is installed already.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let result = match Command::parse() {
        Command::Run(args) => commands::run::run(args),
        Command::Doctor(args) => commands::doctor::run(args),
        #[cfg(feature = "sim")]
        Command::Sandbox(args) => commands::sandbox::run(args),
        Command::Plan(args) => commands::plan::run(&args),
        #[cfg(feature = "sim")]
        Command::Simulate(args) => commands::simulate::run(&args),
        Command::Explain(args) => commands::explain::run(&args),
        Command::Config(args) => commands::config::run(&args),
        Command::Convert(args) => commands::convert::run(&args),
        Command::Crds => commands::crds(),
        Command::Completions { shell } => commands::completions(shell, Command::command()),
        Command::Catalog(CatalogCommand::Export(args)) => commands::catalog::export(args),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    output::tell(format_args!("error: {error:#}"));
    ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undescribed(command: &clap::Command) -> Vec<String> {
        let arguments = command.get_arguments().filter(|own| !own.is_hide_set() && own.get_help().is_none());
        let own = arguments.map(|own| format!("{command} {}", own.get_id()));
        let own = own.chain(command.get_about().is_none().then(|| command.to_string()));
        own.chain(command.get_subcommands().flat_map(undescribed)).collect()
    }

    #[test]
    fn every_command_and_argument_has_help() {
        assert_eq!(undescribed(&Command::command()), [""; 0]);
    }
}
