//! `fleetwright explain`. It reads only the API server, and asks the controller's own scheduler about what it finds.

mod answer;
mod claim;
mod node;
mod pod;
mod pool;

use std::path::PathBuf;

use super::remote::Target;
use crate::input;
use crate::output::{self, Format};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Topic {
    /// Why it waits, or what it holds up
    #[value(aliases = ["pods", "po"])]
    Pod,
    /// Why it was bought, what it costs, and what keeps it. A NodeClaim's name serves too
    #[value(aliases = ["nodes", "no", "nodeclaim", "nodeclaims"])]
    Node,
    /// Its limits, spot mix, unavailable offerings and budgets
    #[value(aliases = ["nodepools", "pool"])]
    Nodepool,
}

#[derive(clap::Args)]
pub struct Args {
    /// What kind of object to ask about
    kind: Topic,
    /// For a pod, NAME or NAMESPACE/NAME
    name: String,
    /// The pod's namespace [default: that of the context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// A file from `catalog export` [default: the built-in catalog, with estimated prices]
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// The form of the result
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let catalog = input::read_catalog(args.catalog.as_deref())?;
    let answer = args.target.ask(async |remote| match args.kind {
        Topic::Pod => {
            let usual =
                args.namespace.as_deref().filter(|given| !given.is_empty()).unwrap_or(remote.server.namespace());
            let (namespace, name) = args.name.split_once('/').unwrap_or((usual, &args.name));
            pod::explain(remote, &catalog, namespace, name).await
        }
        Topic::Node => node::explain(remote, &catalog, &args.name).await,
        Topic::Nodepool => pool::explain(remote, &catalog, &args.name).await,
    })?;
    args.output.print(&answer, |answer| output::printable(&answer.to_string()))
}
