//! What the account holds from the start: a security group, a role and prices.

use fleetwright_actors::ports::cloud::{EksCluster, SecurityGroup};
use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::{CapacityType, Catalog, CatalogError, Market, estimate};
use fleetwright_engine::hash::stable_hash;
use fleetwright_engine::price::Price;

pub const REGION: &str = "us-east-1";
pub const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
pub const CLUSTER_NAME: &str = "sandbox";
pub const CLUSTER_ARN: &str = "arn:aws:eks:us-east-1:123456789012:cluster/sandbox";
pub const QUEUE_NAME: &str = "sandbox";
pub(super) const ID: &str = "123456789012";
pub(crate) const ROLE: &str = "sandbox-node";
pub(super) const CONTROLLER_ROLE: &str = "sandbox-controller";
pub(super) const QUEUE_ARN: &str = "arn:aws:sqs:us-east-1:123456789012:sandbox";
pub(super) const RULE_ARN: &str = "arn:aws:events:us-east-1:123456789012:rule/sandbox";

pub(super) fn is_node_role(name: &str) -> bool {
    name.starts_with(ROLE)
}

pub(super) fn role_arn(name: &str) -> String {
    format!("arn:aws:iam::{ID}:role/{name}")
}

/// What EKS tells of a cluster that has no API server to reach.
pub fn cluster_in_memory() -> EksCluster {
    EksCluster {
        arn: CLUSTER_ARN.to_owned(),
        endpoint: "https://cluster.invalid".to_owned(),
        certificate_authority: "c2ltdWxhdGVk".to_owned(),
        service_cidr: "10.96.0.0/16".to_owned(),
        version: "1.34".to_owned(),
    }
}

/// The region as the built-in catalog has it.
pub fn market() -> Result<Market, CatalogError> {
    Catalog::built_in().market(REGION)
}

/// Gives every type an on-demand price, and a spot price in each zone that has a market for it.
///
/// A spot price that is not stated is made up, and differs by type and zone.
pub(super) fn with_prices(mut market: Market) -> Market {
    let (stated, has_own) = (std::mem::take(&mut market.regional_spot_prices), market.has_spot_prices());
    for kind in &market.types {
        let on_demand = *market.on_demand_prices.entry(kind.name.clone()).or_insert_with(|| estimate::on_demand(kind));
        for (name, zone) in &mut market.zones {
            let made_up = || {
                let share = 0.30 + (stable_hash(&format!("{name} {}", kind.name)) % 151) as f64 / 1000.0;
                let is_sold = zone.types.contains(&kind.name) && kind.sold_as.contains(&CapacityType::Spot);
                is_sold.then(|| Price::near(on_demand.dollars() * share))
            };
            let own = if has_own { zone.spot_prices.remove(&kind.name) } else { made_up() };
            let price = own.and_then(|own| stated.get(&kind.name).copied().unwrap_or(Some(own)));
            zone.spot_prices.extend(price.map(|price| (kind.name.clone(), price)));
        }
    }
    market
}

pub(super) fn id(prefix: &str, of: &str) -> String {
    format!("{prefix}-0{:016x}", stable_hash(of))
}

pub(crate) fn discovery_tags(value: &str) -> Tags {
    [("karpenter.sh/discovery".to_owned(), value.to_owned())].into()
}

pub(crate) fn security_group() -> SecurityGroup {
    SecurityGroup { id: id("sg", CLUSTER_NAME), name: CLUSTER_NAME.to_owned() }
}
