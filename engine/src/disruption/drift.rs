//! Whether a node is still what its pool and class would launch.

use crate::api::NodeClass;
use crate::model::hashes::{CLASS, POOL};
use crate::model::{Claim, Pool};
use crate::names;
use crate::offerings::Offerings;

const OTHER_GROUPS: &str = "SecurityGroupDrift";
const OTHER_SUBNET: &str = "SubnetDrift";

/// The value of [`names::NETWORK`] for an instance in this subnet and these security groups.
pub fn network<'a>(subnet: &str, groups: impl IntoIterator<Item = &'a String>) -> String {
    let mut groups: Vec<_> = groups.into_iter().map(String::as_str).collect();
    groups.sort_unstable();
    format!("{subnet} {}", groups.join(","))
}

/// The same, for one that the class would launch now.
pub fn network_of(subnet: &str, class: &NodeClass) -> String {
    network(subnet, class.status.security_groups.iter().map(|group| &group.id))
}

/// Whether the claim's drift can be judged again only once its network is recorded.
pub fn awaits_network(claim: &Claim) -> bool {
    claim.object.annotation(names::NETWORK).is_none()
        && claim.drift().is_some_and(|found| [OTHER_GROUPS, OTHER_SUBNET].contains(&found.reason.as_str()))
}

/// A class that is Ready, with its hash and what it offers.
pub struct Resolved<'a> {
    pub class: &'a NodeClass,
    pub hash: &'a str,
    pub offerings: &'a Offerings,
}

/// The reason and the message, if a launched claim has drifted from its pool.
pub fn from_pool(claim: &Claim, pool: &Pool) -> Option<(&'static str, String)> {
    if POOL.on(claim).is_some_and(|own| own != pool.hash) {
        return Some((POOL.reason, format!("the template of pool {} has changed", pool.name)));
    }
    let (key, unmet) =
        pool.requirements.iter().find(|(key, requirement)| !requirement.allows(claim.labels.get(key)))?;
    Some(("RequirementsDrifted", format!("pool {} asks for {key} {unmet}", pool.name)))
}

pub fn from_class(claim: &Claim, Resolved { class, hash, offerings }: &Resolved<'_>) -> Option<(&'static str, String)> {
    let (name, status) = (class.name(), &class.status);
    if CLASS.on(claim).is_some_and(|own| own != *hash) {
        return Some((CLASS.reason, format!("EC2NodeClass {name} has changed")));
    }
    let node_type = claim.labels.get(names::INSTANCE_TYPE).and_then(|kind| offerings.node_type(kind));
    let wanted = node_type.map(|kind| kind.image_id.as_str());
    let is_selected =
        |image: &str| wanted.map_or_else(|| status.amis.iter().any(|ami| ami.id == image), |wanted| wanted == image);
    if let Some(image) =
        claim.object.status.image_id.as_deref().filter(|image| !image.is_empty() && !is_selected(image))
    {
        return Some(("AMIDrift", format!("EC2NodeClass {name} no longer selects {image}")));
    }
    if let Some(id) = claim.labels.get(names::RESERVATION)
        && !status.capacity_reservations.iter().any(|own| own.id == id.as_str())
    {
        return Some(("CapacityReservationDrift", format!("EC2NodeClass {name} no longer selects {id}")));
    }
    if claim.labels.get(names::PLACEMENT_GROUP).map(|id| id.as_str())
        != offerings.placement_group.as_ref().map(|group| group.id.as_str())
    {
        return Some(("PlacementGroupDrift", format!("EC2NodeClass {name} selects another placement group")));
    }
    let recorded = claim.object.annotation(names::NETWORK);
    let subnet = recorded.and_then(|network| network.split(' ').next());
    if recorded.zip(subnet).is_some_and(|(recorded, subnet)| recorded != network_of(subnet, class)) {
        return Some((OTHER_GROUPS, format!("EC2NodeClass {name} selects other security groups")));
    }
    let has_subnet = match subnet {
        Some(id) => status.subnets.iter().any(|own| own.id == id),
        None => status.subnets.iter().any(|own| claim.labels.is(names::ZONE, &own.zone)),
    };
    (!has_subnet).then(|| (OTHER_SUBNET, format!("EC2NodeClass {name} no longer selects its subnet")))
}
