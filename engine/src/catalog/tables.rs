//! Facts that EC2's API does not give, from the CSV files beside this one.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A family's dollars an hour in us-east-1, and the surcharge on its bare-metal sizes.
#[derive(Deserialize)]
pub(super) struct Rate {
    pub family: String,
    pub per_vcpu: f64,
    pub per_gib: f64,
    pub per_accelerator: f64,
    pub metal_percent: f64,
}

/// By family.
pub(super) static RATES: LazyLock<BTreeMap<String, Rate>> =
    LazyLock::new(|| rows(include_str!("rates.csv")).map(|rate: Rate| (rate.family.clone(), rate)).collect());

/// By instance type, for those that have any.
pub(super) static BRANCH_INTERFACES: LazyLock<BTreeMap<String, u32>> =
    LazyLock::new(|| rows(include_str!("branches.csv")).collect());

/// By instance type, the Mbps that the EC2 guide states, where EC2's API gives others. `None` stands for a word such as "High".
pub(super) static BANDWIDTHS: LazyLock<BTreeMap<String, Option<u32>>> =
    LazyLock::new(|| rows(include_str!("bandwidths.csv")).collect());

fn rows<T: DeserializeOwned>(table: &str) -> impl Iterator<Item = T> {
    csv::Reader::from_reader(table.as_bytes()).into_deserialize().map(|row| row.expect("a test reads every row"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_read_and_none_repeats_a_name() {
        assert_eq!(RATES.len(), include_str!("rates.csv").lines().count() - 1);
        assert_eq!(BRANCH_INTERFACES.len(), include_str!("branches.csv").lines().count() - 1);
        assert_eq!(BANDWIDTHS.len(), include_str!("bandwidths.csv").lines().count() - 1);
        assert_eq!((RATES["a1"].per_vcpu, BRANCH_INTERFACES["c5.large"]), (0.0255, 9));
    }
}
