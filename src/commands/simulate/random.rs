//! `fleetwright simulate --random`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use anyhow::Context;
use fleetwright_sim::aws;
use fleetwright_sim::campaign::{self, Breach, Campaign, Tally};
use fleetwright_sim::promises::AllowanceUse;
use serde::Serialize;

use super::ALLOWANCE_COLUMNS;
use crate::input::BadInput;
use crate::output::{self, Format};

const TELLS_EVERY: u64 = 100;

#[derive(clap::Args)]
#[group(id = "campaign")]
pub struct Args {
    /// How many seeds to run, one after the other
    #[arg(long, value_name = "COUNT", default_value = "1")]
    seeds: NonZeroU64,
    /// How many to run at once [default: one for each core]
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
    /// The folder for the shrunk scenarios
    #[arg(long, value_name = "DIR", default_value = ".")]
    save_to: PathBuf,
    /// Print the seed's scenario, and do not run it
    #[arg(long, conflicts_with_all = ["seeds", "jobs", "save_to"])]
    print: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    first_seed: u64,
    passed: bool,
    #[serde(flatten)]
    tally: Tally,
    failures: Vec<Failure>,
}

#[derive(Serialize)]
struct Failure {
    seed: u64,
    #[serde(flatten)]
    breach: Breach,
    /// The shrunk scenario. Only the first failure of each sort has one.
    file: Option<PathBuf>,
}

pub fn run(args: &Args, first_seed: u64, format: Format) -> anyhow::Result<()> {
    if args.print {
        return match format {
            Format::Json => output::print_json(&campaign::scenario(first_seed)),
            Format::Table => output::print(serde_saphyr::to_string(&campaign::scenario(first_seed))?.trim_end()),
        };
    }
    let count = args.seeds.get();
    let end = first_seed.checked_add(count).ok_or_else(|| BadInput::new("--seeds", "goes past the last seed"))?;
    if !args.save_to.is_dir() {
        return Err(BadInput::in_file(&args.save_to, "is not a folder").into());
    }
    let jobs = args.jobs.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
    let campaign = Campaign::new(aws::market()?);
    let tally = campaign.run(first_seed..end, jobs, &|seed, tally| {
        if let Some(Breach { check, found, .. }) = tally.breaches.get(&seed) {
            output::tell(format_args!("Seed {seed} fails {check}: {found}"));
        }
        if tally.seeds.is_multiple_of(TELLS_EVERY) {
            output::tell(format_args!("Ran {} of {count} seeds; {} failed", tally.seeds, tally.breaches.len()));
        }
    });
    let (mut sorts, mut failures) = (BTreeSet::new(), Vec::new());
    for (seed, breach) in tally.breaches.clone() {
        let file = if sorts.insert(breach.sort()) { save_shrunk(&campaign, seed, args)? } else { None };
        failures.push(Failure { seed, breach, file });
    }
    let outcome = Outcome { first_seed, passed: failures.is_empty(), tally, failures };
    format.print(&outcome, describe)?;
    anyhow::ensure!(outcome.passed, "{} failed", output::counted(outcome.failures.len(), "seed"));
    Ok(())
}

fn save_shrunk(campaign: &Campaign, seed: u64, args: &Args) -> anyhow::Result<Option<PathBuf>> {
    output::tell(format_args!("Shrinking seed {seed}"));
    let Some((document, _)) = campaign.shrink(campaign::scenario(seed)) else { return Ok(None) };
    let file = args.save_to.join(format!("seed-{seed}.yaml"));
    std::fs::write(&file, serde_saphyr::to_string(&document)?)
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(Some(file))
}

fn describe(Outcome { first_seed, tally, failures, .. }: &Outcome) -> String {
    let steps = tally.steps.iter().map(|(kind, count)| [kind.clone(), count.to_string()]);
    let mut text = format!("{}\n\n", output::table(["STEP", "TIMES"], steps));
    _ = writeln!(text, "{}\n", output::table(ALLOWANCE_COLUMNS, tally.allowances.iter().map(AllowanceUse::row)));
    let row = |Failure { seed, breach, file }: &Failure| {
        let file = file.as_ref().map(|file| file.display().to_string()).unwrap_or_default();
        [seed.to_string(), breach.check.clone(), file, breach.found.clone()]
    };
    if !failures.is_empty() {
        _ = writeln!(text, "{}\n", output::table(["SEED", "FAILS", "SHRUNK", "FOUND"], failures.iter().map(row)));
    }
    let Tally { seeds, seconds, launches, terminations, evictions, .. } = tally;
    _ = write!(text, "Simulated {:.1} hours. ", seconds / 3600.0);
    _ = writeln!(text, "Launches: {launches}. Terminations: {terminations}. Evictions: {evictions}.");
    _ = write!(text, "Seeds {first_seed} to {}: {} failed.", first_seed + seeds - 1, failures.len());
    text
}
