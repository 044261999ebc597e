//! Published data that the project does not hold: list prices, and a trace of a GPU cluster.

use std::io::Write;

use fleetwright_engine::catalog::Market;
use fleetwright_engine::price::Price;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::workloads::Replicas;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data");
const PRICES: &str = "ec2-reference.csv";

/// The file for `--prices`, if it is there.
pub fn list_prices() -> Option<std::path::PathBuf> {
    std::fs::canonicalize(format!("{FOLDER}/{PRICES}")).ok()
}

fn table<Row: DeserializeOwned>(name: &str) -> anyhow::Result<Option<Vec<Row>>> {
    let Ok(mut table) = csv::Reader::from_path(format!("{FOLDER}/{name}")) else {
        // Past the test harness, which would hide it.
        writeln!(std::io::stderr(), "SKIPPED: what needs ../shared/data/{name}, which is absent")?;
        return Ok(None);
    };
    Ok(Some(table.deserialize().collect::<Result<_, _>>()?))
}

/// The market with list prices in the place of estimates.
pub fn with_list_prices(market: &Market) -> anyhow::Result<Option<Market>> {
    #[derive(Deserialize)]
    struct Row {
        instance_type: String,
        on_demand_usd: f64,
    }
    let priced = |row: Row| (row.instance_type, Price::near(row.on_demand_usd));
    let with = |rows: Vec<Row>| Market { on_demand_prices: rows.into_iter().map(priced).collect(), ..market.clone() };
    Ok(table(PRICES)?.map(with))
}

/// The pods of Alibaba's cluster-trace-gpu-v2023, over again after its 8,152. A shared GPU counts as a whole one.
pub fn alibaba(pods: usize) -> anyhow::Result<Option<Vec<Replicas>>> {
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
    Ok(table("alibaba-2023-pods.csv")?.map(|rows| rows.iter().cycle().take(pods).map(pod).collect()))
}
