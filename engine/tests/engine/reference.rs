//! Compares the built-in catalog with a table of list prices and allocatable values that the project does not hold.

use fleetwright_engine::catalog::{Catalog, InstanceType, estimate};
use fleetwright_engine::offerings::capacity::Sizing;
use fleetwright_engine::resources::Resource;
use serde::Deserialize;

/// The two sources give these other network limits.
const DISPUTED: [&str; 4] = ["i7ie.48xlarge", "i7ie.metal-48xl", "i8ge.48xlarge", "i8ge.metal-48xl"];

#[derive(Deserialize)]
struct Row {
    instance_type: String,
    allocatable_cpu_milli: i64,
    allocatable_memory_mib: i64,
    max_pods: i64,
    on_demand_usd: f64,
}

/// The types that both have.
fn pairs() -> Vec<(Row, InstanceType)> {
    let path = std::env::var_os("EC2_REFERENCE_CSV").expect("this test needs EC2_REFERENCE_CSV to be set");
    let mut table = csv::Reader::from_path(path).expect("EC2_REFERENCE_CSV must name a table");
    let catalog = Catalog::built_in();
    let markets: Vec<_> = catalog.regions().into_iter().map(|region| catalog.market(region).unwrap()).collect();
    let rows: Vec<Row> = table.deserialize().map(Result::unwrap).collect();
    let (total, find) =
        (rows.len(), |name: &str| markets.iter().find_map(|market| market.instance_type(name)).cloned());
    let pairs: Vec<_> = rows.into_iter().filter_map(|row| find(&row.instance_type).map(|kind| (row, kind))).collect();
    println!("{} of the reference's {total} types are in the catalog", pairs.len());
    assert!(pairs.len() * 10 > total * 9);
    pairs
}

#[test]
#[ignore = "needs EC2_REFERENCE_CSV: a table of list prices and allocatable values"]
fn allocatable_cpu_memory_and_pods_equal_the_reference() {
    let class = crate::cluster::class();
    for (row, kind) in pairs().into_iter().filter(|(_, kind)| !DISPUTED.contains(&kind.name.as_str())) {
        let (_, ours) = Sizing::default().of(&kind, &class.spec, None);
        assert_eq!(
            (ours[Resource::Cpu], ours[Resource::Memory] >> 20, ours[Resource::Pods]),
            (row.allocatable_cpu_milli, row.allocatable_memory_mib, row.max_pods),
            "{}",
            kind.name
        );
    }
}

#[test]
#[ignore = "needs EC2_REFERENCE_CSV: a table of list prices and allocatable values"]
fn nearly_all_estimated_prices_are_within_five_percent() {
    let pairs = pairs();
    let is_off = |(row, kind): &&(Row, InstanceType)| {
        (estimate::on_demand(kind).dollars() / row.on_demand_usd - 1.0).abs() > 0.05
    };
    let off: Vec<_> = pairs.iter().filter(is_off).map(|(_, kind)| &kind.name).collect();
    println!("{} are off by more than 5%: {off:?}", off.len());
    assert!(off.len() * 20 <= pairs.len());
}
