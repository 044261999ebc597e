//! What the account holds from the start: a network, images, a role and prices.

use std::collections::BTreeMap;

use fleetwright_actors::ports::cloud::{Ami, SecurityGroup};
use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::{Arch, CapacityType, Catalog, CatalogError, Market, estimate};
use fleetwright_engine::labels::stable_hash;
use fleetwright_engine::price::Price;

use super::Profile;

pub const REGION: &str = "us-east-1";
pub const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
pub const CLUSTER_NAME: &str = "sandbox";
pub const QUEUE_NAME: &str = "sandbox";
pub(super) const ID: &str = "123456789012";
pub(super) const ROLE: &str = "sandbox-node";
/// A /16 less the five that AWS keeps.
pub(super) const SUBNET_ADDRESSES: u32 = 65_531;
const FIRST_RELEASE: u32 = 20_260_101;

/// The region as the built-in catalog has it.
pub fn market() -> Result<Market, CatalogError> {
    Catalog::built_in().market(REGION)
}

/// Gives every type an on-demand price, and a spot price that differs by type and zone.
pub(super) fn with_prices(mut market: Market) -> Market {
    for kind in &market.types {
        let on_demand = *market.on_demand_prices.entry(kind.name.clone()).or_insert_with(|| estimate::on_demand(kind));
        for (name, zone) in &mut market.zones {
            if zone.types.contains(&kind.name) && kind.sold_as.contains(&CapacityType::Spot) {
                let share = 0.30 + (stable_hash(&format!("{name} {}", kind.name)) % 151) as f64 / 1000.0;
                zone.spot_prices.insert(kind.name.clone(), Price::near(on_demand.dollars() * share));
            }
        }
    }
    market
}

fn id(prefix: &str, of: &str) -> String {
    format!("{prefix}-0{:016x}", stable_hash(of))
}

pub(super) fn discovery_tags() -> Tags {
    [("karpenter.sh/discovery".to_owned(), CLUSTER_NAME.to_owned())].into()
}

pub(super) fn subnet_id(zone: &str) -> String {
    id("subnet", zone)
}

pub(super) fn security_group() -> SecurityGroup {
    SecurityGroup { id: id("sg", CLUSTER_NAME), name: CLUSTER_NAME.to_owned() }
}

/// One profile exists, named as its role, for classes that set `instanceProfile`.
pub(super) fn profiles() -> BTreeMap<String, Profile> {
    [(ROLE.to_owned(), Profile { path: "/".to_owned(), role: Some(ROLE.to_owned()) })].into()
}

pub(super) struct Image {
    pub ami: Ami,
    pub drivers: &'static str,
}

/// Those of every release up to this one.
pub(super) fn images(kubernetes: &str, latest: u32) -> Vec<Image> {
    (0..=latest).flat_map(|release| release_of(kubernetes, release)).collect()
}

fn release_of(kubernetes: &str, release: u32) -> Vec<Image> {
    let image = |(arch, drivers): (Arch, &'static str)| {
        let name =
            format!("amazon-eks-node-al2023-{}-{drivers}-{kubernetes}-v{}", arch.ec2_name(), FIRST_RELEASE + release);
        let created = jiff::Timestamp::from_second(1_767_225_600 + i64::from(release)).ok();
        Image { ami: Ami { id: id("ami", &name), name, arch, created, deprecated_from: None }, drivers }
    };
    let on_both = Arch::ALL.into_iter().flat_map(|arch| [(arch, "standard"), (arch, "nvidia")]);
    on_both.chain([(Arch::Amd64, "neuron")]).map(image).collect()
}

/// The image id in a public SSM parameter. Every pinned release stands for the first.
pub(super) fn parameter(kubernetes: &str, latest: u32, name: &str) -> Option<String> {
    let rest = name.strip_prefix(&format!("/aws/service/eks/optimized-ami/{kubernetes}/amazon-linux-2023/"))?;
    let [arch, drivers, release, "image_id"] = rest.split('/').collect::<Vec<_>>()[..] else { return None };
    let image = release_of(kubernetes, if release == "recommended" { latest } else { 0 })
        .into_iter()
        .find(|image| image.ami.arch.ec2_name() == arch && image.drivers == drivers)?;
    let is_pinned = release.starts_with(&format!("amazon-eks-node-al2023-{arch}-{drivers}-{kubernetes}-v"));
    (release == "recommended" || is_pinned).then_some(image.ami.id)
}
