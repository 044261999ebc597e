//! Turns a claim into an order for EC2, and the launch templates that the order names.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::api::Tags;
use fleetwright_engine::labels::{Labels, Symbol};
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use fleetwright_engine::offerings::OfferingSet;
use fleetwright_engine::requirements::Requirements;
use fleetwright_engine::resources::Resource;

use super::Handles;
use super::addresses::Addresses;
use super::spot::keep_to_mix;
use crate::clients::launch_templates::Shape;
use crate::ports::cloud::EksCluster;
use crate::ports::template::LaunchTemplate;
use crate::protocol::launch_record::{Choice, Order};
use crate::protocol::offerings::ClassOfferings;
use crate::user_data::UserDataError;

/// How long a launch counts against its subnet's free addresses.
const HOLD_ADDRESSES_FOR: Duration = Duration::from_mins(3);

pub struct Prepared {
    pub order: Order,
    /// By name.
    pub templates: BTreeMap<String, LaunchTemplate>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unlaunchable {
    #[error("every offering that it allows is unavailable")]
    Unavailable,
    #[error("no type that it allows has an AMI, a subnet and room for its requests")]
    NoOffering,
    #[error("its user data: {0}")]
    UserData(#[from] UserDataError),
}

/// The claim's labels, with a value for each custom requirement that they leave open.
pub fn own_labels(claim: &Claim) -> Labels {
    let custom: Requirements = claim.requirements.iter().filter(|(key, _)| !names::is_offering_label(key)).collect();
    custom.witness().with(claim.labels.iter()).with([(names::NODE_CLASS, claim.class_name())])
}

pub fn prepare(
    handles: &Handles,
    addresses: &mut Addresses,
    claim: &Claim,
    class_offerings: &ClassOfferings,
    cluster: &EksCluster,
) -> Result<Prepared, Unlaunchable> {
    let (class, offerings) = (&class_offerings.class, &class_offerings.offerings);
    let (mut fitting, requests) =
        (offerings.none(), offerings.overlay_set.extensions.fill(claim.requests, &claim.extended));
    fitting.extend(
        offerings
            .matching(&claim.requirements)
            .ones()
            .filter(|at| requests.fits_in(&offerings.type_of(*at).allocatable)),
    );
    if fitting.is_clear() {
        return Err(Unlaunchable::NoOffering);
    }
    let available =
        keep_to_mix(handles, claim, class_offerings, offerings.without(fitting, &class_offerings.exclusions));
    let first = offerings.get(available.minimum().ok_or(Unlaunchable::Unavailable)?);
    let mut alike = offerings.none();
    alike.extend(available.ones().filter(|at| offerings.get(*at).has_terms_of(first)));

    let (subnets, max_types) = (
        subnets_for(handles, addresses, claim, class_offerings, &alike),
        handles.settings.of_pool(claim.pool.as_ref()).pool.max_types,
    );
    let (mut subnets_by_type, mut ranking) = (BTreeMap::<&Symbol, BTreeMap<String, String>>::new(), Vec::new());
    for at in alike.ones() {
        let (name, zone) = (&offerings.type_of(at).name, offerings.get(at).zone.as_str());
        if let Some(subnet) =
            subnets.get(zone).filter(|_| subnets_by_type.len() < max_types || subnets_by_type.contains_key(name))
        {
            subnets_by_type.entry(name).or_default().insert(zone.to_owned(), subnet.clone());
            ranking.extend(
                Some(name.to_string()).filter(|name| offerings.overlay_set.has_prices() && !ranking.contains(name)),
            );
        }
    }
    // Types share a template only if they share all that is in it.
    let (mut groups, wants_fabric) = (BTreeMap::<_, Vec<String>>::new(), claim.requests[Resource::Efa] > 0);
    for (kind, subnets) in
        subnets_by_type.into_iter().filter_map(|(name, subnets)| Some((offerings.node_type(name)?, subnets)))
    {
        let adapters = if wants_fabric { kind.capacity[Resource::Efa] } else { 0 };
        groups
            .entry((&kind.image_id, kind.capacity[Resource::Pods], adapters, subnets))
            .or_default()
            .push(kind.name.to_string());
    }
    if groups.is_empty() {
        return Err(Unlaunchable::Unavailable);
    }

    let mut tags: Tags = handles.cluster_info.tags(class);
    tags.insert(names::NODE_POOL.to_owned(), claim.pool.as_deref().unwrap_or_default().to_owned());
    let (labels, taints) = (&own_labels(claim), &[&claim.taints[..], &claim.startup_taints].concat());
    let (capacity_type, pins) = (first.capacity_type, &first.pins);
    let has_enclaves = claim.extended.contains_key(&Symbol::from(names::ENCLAVE_SLOTS));
    let (mut choices, mut templates) = (Vec::new(), BTreeMap::new());
    for ((image_id, max_pods, fabric_adapters, subnets), types) in groups {
        let shape = Shape {
            image_id,
            max_pods,
            capacity_type,
            pins,
            labels,
            taints,
            fabric_adapters,
            has_enclaves,
            tags: &tags,
        };
        let (name, template) = handles.templates.render(&shape, class, cluster)?;
        choices.push(Choice { template: name.clone(), image_id: image_id.to_string(), subnets, types });
        templates.insert(name, template);
    }
    let (context, profile) = (class.spec.context.clone(), class.status.instance_profile.clone());
    Ok(Prepared {
        order: Order {
            capacity_type,
            tags,
            choices,
            pins: pins.to_map(),
            ranking,
            context,
            profile,
            class_hash: Some(class_offerings.hash.clone()),
        },
        templates,
    })
}

/// For each zone of the offerings, its subnet with the most addresses left, on which the claim then has a hold. Zones
/// that lack the addresses for its pods are left out, unless all do.
fn subnets_for(
    handles: &Handles,
    addresses: &mut Addresses,
    claim: &Claim,
    class_offerings: &ClassOfferings,
    offerings: &OfferingSet,
) -> BTreeMap<String, String> {
    let (now, needed) = (handles.clock.now(), claim.requests[Resource::Pods].saturating_add(1));
    let is_wanted = |zone: &str| offerings.ones().any(|at| class_offerings.offerings.get(at).zone.as_str() == zone);
    let free = handles.class_details.free_addresses(&class_offerings.class);
    let left = |subnet: &String| addresses.left(subnet, free.get(subnet).copied(), &claim.name, now);
    let usable = class_offerings
        .class
        .status
        .subnets
        .iter()
        .filter(|own| is_wanted(&own.zone) && !class_offerings.full_subnets.contains(&own.id));
    let mut ranked = Vec::from_iter(usable.rev().map(|own| (left(&own.id), own)));
    ranked.sort_by_key(|(left, _)| *left);
    let least = if ranked.last().is_some_and(|(most, _)| *most >= needed) { needed } else { i64::MIN };
    let roomy = ranked.into_iter().filter(|(left, _)| *left >= least);
    let chosen = BTreeMap::from_iter(roomy.map(|(_, own)| (own.zone.clone(), own.id.clone())));
    addresses.hold(&claim.name, chosen.values().cloned().collect(), needed, now, HOLD_ADDRESSES_FOR);
    chosen
}
