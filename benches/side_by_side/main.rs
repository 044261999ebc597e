//! Fleetwright (`FLEETWRIGHT_BIN`) and Karpenter (`PEER_BIN`) in turn, in fresh sandboxes, on the same manifests and prices.
//!
//! Arguments name the cases or the controller to run, and without any it runs all. Each run's figures and log are kept,
//! and the table and the chart are made from the latest of each. `SEED` draws other workloads.

mod cases;
mod pods;
mod report;
mod run;

use std::path::Path;

use anyhow::{Context, ensure};
use fleetwright_benches::process::program;

use self::report::CONTROLLERS;

fn main() -> anyhow::Result<()> {
    let (Some(binary), Some(peer)) = (program("FLEETWRIGHT_BIN"), program("PEER_BIN")) else { return Ok(()) };
    let seed = std::env::var("SEED").map_or(Ok(1), |text| text.parse()).context("SEED is not a number")?;
    let (cases, folder) =
        (cases::all(&binary, seed)?, Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("side-by-side-{seed}")));
    let (controllers, names): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).filter(|own| own != "--bench").partition(|own| CONTROLLERS.contains(&own.as_str()));
    for name in &names {
        ensure!(cases.iter().any(|case| case.name == name), "there is no case or controller {name:?}");
    }
    let is_among = |chosen: &[String], name: &str| chosen.is_empty() || chosen.iter().any(|own| own == name);
    let file = |case: &str, controller: &str, ending: &str| folder.join(format!("{case}-{controller}.{ending}"));
    std::fs::create_dir_all(&folder)?;
    for case in cases.iter().filter(|case| is_among(&names, case.name)) {
        let commands: [&[&Path]; 2] = [&[&binary, Path::new("run")], &[&peer]];
        for (name, command) in CONTROLLERS.into_iter().zip(commands).filter(|(name, _)| is_among(&controllers, name)) {
            let figures = serde_json::to_string(&run::measure(&binary, command, case, &file(case.name, name, "log"))?)?;
            eprintln!("{}, {name}: {figures}", case.name);
            std::fs::write(file(case.name, name, "json"), figures)?;
        }
    }
    let kept = |case: &str, name: &str| serde_json::from_slice(&std::fs::read(file(case, name, "json")).ok()?).ok();
    let row =
        |case: &cases::Case| Some((case.name, [kept(case.name, CONTROLLERS[0])?, kept(case.name, CONTROLLERS[1])?]));
    let (rows, chart) = (Vec::from_iter(cases.iter().filter_map(row)), folder.join("side-by-side.svg"));
    std::fs::write(&chart, report::chart(&rows))?;
    println!("{}\nThe chart is {}", report::table(&rows), chart.display());
    Ok(())
}
