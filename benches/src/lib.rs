//! Workloads, clusters and measures for the engine's benchmarks and for the tests of its prices.

pub mod bound;
pub mod cluster;
pub mod fleet;
pub mod reference;
pub mod timing;
pub mod workloads;
