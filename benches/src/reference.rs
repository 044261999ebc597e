//! Published data that the project does not hold: list prices, and a trace of a GPU cluster.

use std::path::PathBuf;

use anyhow::Context;
use fleetwright_engine::catalog::Market;
use fleetwright_engine::price::Price;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::workloads::Replicas;

/// The variables that name the files.
const PRICES: &str = "EC2_REFERENCE_CSV";
const TRACE: &str = "ALIBABA_PODS_CSV";

fn path_in(variable: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(variable)?).ok()
}

/// The file for `--prices`, if one is named.
pub fn list_prices() -> Option<PathBuf> {
    path_in(PRICES)
}

/// For benchmarks, which go on without the trace and say so.
pub fn has_trace() -> bool {
    let is_named = path_in(TRACE).is_some();
    if !is_named {
        println!("alibaba is left out, as {TRACE} is not set");
    }
    is_named
}

fn table<Row: DeserializeOwned>(variable: &str) -> anyhow::Result<Vec<Row>> {
    let path = path_in(variable).with_context(|| format!("this needs {variable} to be set"))?;
    let rows = csv::Reader::from_path(&path).and_then(|mut table| table.deserialize().collect());
    rows.with_context(|| format!("cannot read {}, which {variable} names", path.display()))
}

/// The market with list prices in the place of estimates.
pub fn with_list_prices(market: &Market) -> anyhow::Result<Market> {
    #[derive(Deserialize)]
    struct Row {
        instance_type: String,
        on_demand_usd: f64,
    }
    let priced = |row: Row| (row.instance_type, Price::near(row.on_demand_usd));
    Ok(Market { on_demand_prices: table(PRICES)?.into_iter().map(priced).collect(), ..market.clone() })
}

/// The pods of Alibaba's cluster-trace-gpu-v2023, over again after its 8,152. A shared GPU counts as a whole one.
pub fn alibaba(pods: usize) -> anyhow::Result<Vec<Replicas>> {
    #[derive(Deserialize)]
    struct Row {
        cpu_milli: u32,
        memory_mib: u32,
        num_gpu: u32,
    }
    let pod = |row: &Row| Replicas {
        count: 1,
        millicores: row.cpu_milli,
        mebibytes: row.memory_mib,
        gpus: row.num_gpu,
        ..Replicas::default()
    };
    Ok(table(TRACE)?.iter().cycle().take(pods).map(pod).collect())
}
