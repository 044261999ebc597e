//! What shadow mode tells. Scripts read it as JSON.

use std::collections::BTreeMap;

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Cause;
use fleetwright_engine::price::Price;
use fleetwright_engine::schedule::Purchase;
use jiff::Timestamp;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub at: Timestamp,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Finding {
    ScaleUp(ScaleUp),
    Fleet(Fleet),
}

/// Some nodes, with like ones counted together.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Nodes {
    pub nodes: Vec<LikeNodes>,
    pub price_per_hour: Price,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LikeNodes {
    #[serde(flatten)]
    pub offering: Offering,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Offering {
    pub node_pool: Symbol,
    pub instance_type: Symbol,
    pub zone: Symbol,
    pub capacity_type: Symbol,
}

impl FromIterator<(Offering, Price)> for Nodes {
    fn from_iter<I: IntoIterator<Item = (Offering, Price)>>(all: I) -> Self {
        let (mut counts, mut price_per_hour) = (BTreeMap::new(), Price::default());
        for (offering, price) in all {
            *counts.entry(offering).or_default() += 1;
            price_per_hour = price_per_hour + price;
        }
        let nodes = counts.into_iter().map(|(offering, count)| LikeNodes { offering, count }).collect();
        Self { nodes, price_per_hour }
    }
}

impl Nodes {
    pub fn count(&self) -> usize {
        self.nodes.iter().map(|like| like.count).sum()
    }

    pub(super) fn of(purchases: &[Purchase]) -> Self {
        let priced = purchases.iter().map(|Purchase { pool, node, .. }| {
            let (instance_type, capacity_type) = (node.instance_types[0].clone(), node.capacity_type.name().into());
            (Offering { node_pool: pool.clone(), instance_type, zone: node.zone.clone(), capacity_type }, node.price)
        });
        priced.collect()
    }
}

/// What the other controller launched for some pods, beside what Fleetwright would have.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScaleUp {
    pub pods: usize,
    /// Those that Fleetwright would have found no node for.
    pub unschedulable: usize,
    pub observed: Nodes,
    pub proposed: Nodes,
    /// Below zero where Fleetwright's are cheaper.
    pub difference_per_hour: f64,
}

/// What Fleetwright would do next, if it took over now.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    pub nodes: usize,
    pub price_per_hour: Price,
    pub launch: Nodes,
    pub unschedulable: usize,
    pub retire: Vec<Retirement>,
    pub difference_per_hour: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Retirement {
    pub cause: Cause,
    pub node_claims: Vec<Symbol>,
    pub price_per_hour: Price,
    pub replacements: Nodes,
}

/// In dollars, without the noise of floating point.
pub(super) fn difference(new: Price, old: Price) -> f64 {
    ((new.dollars() - old.dollars()) * 1e6).round() / 1e6
}
