//! `fleetwright config`: the settings in force, and where each came from.

use std::path::PathBuf;

use anyhow::Context;
use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_actors::protocol::bulletin::Bulletin;
use fleetwright_actors::settings::{self, Entry, Origin, Settings};
use fleetwright_engine::api::{NodePool, NodePoolStatus};
use fleetwright_engine::error::decode;
use fleetwright_engine::names;

use super::options::Options;
use super::remote::Target;
use crate::input::{self, BadInput, Typed};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// The settings of this NodePool. Without --config and -f, they are those that the running controller has for it
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// The settings file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Manifests to take the pool from, in place of the cluster; may repeat
    #[arg(short = 'f', long = "filename", value_name = "PATH", requires = "pool")]
    files: Vec<PathBuf>,
    /// Leave out the keys that have their defaults
    #[arg(long)]
    changed: bool,
    /// Print the JSON Schema of the settings file
    #[arg(long, conflicts_with_all = ["pool", "config", "changed", "reference"])]
    schema: bool,
    /// Print the manual's page of keys
    #[arg(long, conflicts_with_all = ["pool", "config", "changed"])]
    reference: bool,
    /// The form of the result
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    if args.schema {
        return output::print_json(&settings::json_schema());
    }
    if args.reference {
        return output::print(settings::reference_page().trim_end());
    }
    let (mut settings, _) = args.options.over(input::read_settings(args.config.as_deref())?)?;
    if let Some(name) = &args.pool {
        let pool = find_pool(args, name)?;
        if args.config.is_none() && args.files.is_empty() {
            if let Some(flag) = settings.given().into_iter().find(|entry| matches!(entry.origin, Origin::Flag(_))) {
                let problem = "has no bearing on the running controller's settings; add --config or -f";
                return Err(BadInput::new(flag.origin, problem).into());
            }
            settings = as_served(&pool)?;
        } else if let Some(yaml) = pool.annotation(names::POOL_CONFIG) {
            let place = format!("NodePool {name}: {}", names::POOL_CONFIG);
            settings = settings.for_pool(yaml).map_err(|error| BadInput::new(place, error))?;
        }
    }
    let entries = Vec::from_iter(settings.entries().filter(|entry| !args.changed || entry.origin != Origin::Default));
    let row = |entry: &Entry| [entry.key.clone(), output::unquoted(&entry.value), entry.origin.to_string()];
    args.output.print(&entries, |all| output::printable(&output::table(["KEY", "VALUE", "FROM"], all.iter().map(row))))
}

fn find_pool(args: &Args, name: &str) -> anyhow::Result<NodePool> {
    if args.files.is_empty() {
        return args.target.ask(async |remote| Ok(decode(&remote.get(&Key::new(Kind::NodePool, name)).await?)?));
    }
    for manifest in input::read_manifests(&args.files)?.iter().rev().filter(|manifest| manifest.name() == name) {
        if let Some(Typed::Pool(pool)) = manifest.typed()? {
            return Ok(*pool);
        }
    }
    Err(BadInput::new("--pool", format!("the manifests have no NodePool {name}")).into())
}

fn as_served(pool: &NodePool) -> anyhow::Result<Settings> {
    let bulletin = Bulletin::of(pool)
        .context("no controller has served the pool yet; with --config, its settings are worked out here")?;
    let applied = pool.status.conditions.get(NodePoolStatus::ALL_SETTINGS_APPLIED);
    if let Some(problem) = applied.filter(|applied| !applied.message.is_empty()) {
        output::tell(format_args!("notice: {}", output::printable(&problem.message)));
    }
    Ok(Settings::default().with(bulletin.settings))
}
