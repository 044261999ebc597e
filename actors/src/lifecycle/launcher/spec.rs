//! Turns a claim into what is asked of EC2, and the launch templates that this names.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::labels::{Labels, Symbol};
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use fleetwright_engine::offerings::{OfferingSet, Offerings, Priced};
use fleetwright_engine::requirements::Requirements;
use fleetwright_engine::resources::Resource;

use super::addresses::Addresses;
use super::{Handles, LaunchRequest};
use crate::clients::Shape;
use crate::ports::template::LaunchTemplate;
use crate::protocol::ClassOfferings;
use crate::protocol::launch_record::{Choice, LaunchSpec};
use crate::user_data::UserDataError;

/// How long a launch counts against its subnet's free addresses.
const ALLOT_ADDRESSES_FOR: Duration = Duration::from_mins(3);
/// EC2's limit on the launch templates of one fleet.
const MOST_TEMPLATES: usize = 50;
/// EC2 refuses a request that is too large, at a size that it does not state. Sixty types in six zones are known to pass.
const MOST_OVERRIDES: usize = 360;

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

/// The offerings that the claim allows, that hold its requests, and that can be had.
pub fn available(claim: &Claim, class_offerings: &ClassOfferings) -> Result<OfferingSet, Unlaunchable> {
    let offerings = &class_offerings.offerings;
    let requests = offerings.overlay_set.extensions.fill(claim.requests, &claim.extended);
    let (mut fitting, allowed) = (offerings.none(), offerings.matching(&claim.requirements));
    fitting.extend(allowed.ones().filter(|at| requests.fits_in(&offerings.type_of(*at).allocatable)));
    if fitting.is_clear() {
        return Err(Unlaunchable::NoOffering);
    }
    let available = offerings.without(fitting, &class_offerings.exclusions);
    // A pool's claim names its types. One that a user has written may allow any.
    let mut wanted = offerings.without_unasked(available.clone(), std::iter::once(&claim.requirements), &requests);
    available.ones().filter(|at| !requests.fits_in(&offerings.type_of(*at).sustained)).for_each(|at| wanted.remove(at));
    Ok(if wanted.is_clear() { available } else { wanted })
}

pub fn prepare(
    handles: &Handles,
    addresses: &mut Addresses,
    LaunchRequest { claim, offerings: class_offerings, cluster }: &LaunchRequest,
    available: &OfferingSet,
    mut name_of: impl FnMut(LaunchTemplate) -> String,
) -> Result<LaunchSpec, Unlaunchable> {
    let (class, offerings) = (&class_offerings.class, &class_offerings.offerings);
    let mut ranked = offerings.ranked(available.ones(), claim.requests[Resource::Cpu]);
    let first = offerings.get(ranked.first().ok_or(Unlaunchable::Unavailable)?.at);
    ranked.retain(|own| offerings.get(own.at).has_terms_of(first));
    let mut alike = offerings.none();
    alike.extend(ranked.iter().map(|own| own.at));

    let subnets = subnets_for(handles, addresses, claim, class_offerings, &alike);
    ranked.retain(|own| subnets.contains_key(offerings.get(own.at).zone.as_str()));
    let has_priorities = steer(&mut ranked, offerings);
    let max_types = handles.settings.of_pool(claim.pool.as_ref()).pool.max_types;
    let (mut subnets_by_type, mut best_first) = (BTreeMap::<&Symbol, BTreeMap<String, String>>::new(), Vec::new());
    let mut overrides = 0;
    for Priced { at, .. } in ranked {
        let (name, zone) = (&offerings.type_of(at).name, offerings.get(at).zone.as_str());
        let is_new = !subnets_by_type.contains_key(name);
        if let Some(subnet) = subnets.get(zone)
            && overrides < MOST_OVERRIDES
            && (subnets_by_type.len() < max_types || !is_new)
        {
            let replaced = subnets_by_type.entry(name).or_default().insert(zone.to_owned(), subnet.clone());
            overrides += usize::from(replaced.is_none());
            best_first.extend(is_new.then_some(name));
        }
    }
    // Types share a template only if they share all that is in it.
    let (mut groups, wants_fabric) = (BTreeMap::<_, BTreeSet<String>>::new(), claim.requests[Resource::Efa] > 0);
    for name in &best_first {
        let Some((kind, subnets)) = offerings.node_type(name).zip(subnets_by_type.remove(name)) else { continue };
        let adapters = if wants_fabric { kind.capacity[Resource::Efa] } else { 0 };
        let key = (&kind.image_id, kind.capacity[Resource::Pods], adapters, subnets);
        if groups.len() < MOST_TEMPLATES || groups.contains_key(&key) {
            groups.entry(key).or_default().insert(kind.name.to_string());
        }
    }
    if groups.is_empty() {
        return Err(Unlaunchable::Unavailable);
    }

    let mut tags: Tags = handles.cluster_info.tags(class);
    tags.insert(names::NODE_POOL.to_owned(), claim.pool.as_deref().unwrap_or_default().to_owned());
    let (labels, taints) = (&own_labels(claim), &[&claim.taints[..], &claim.startup_taints].concat());
    let (capacity_type, pins) = (first.capacity_type, &first.pins);
    let has_enclaves = claim.extended.contains_key(&Symbol::from(names::ENCLAVE_SLOTS));
    let mut choices = Vec::new();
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
        let template = name_of(handles.templates.render(&shape, class, cluster)?);
        choices.push(Choice { template, image_id: image_id.to_string(), subnets, types: Vec::from_iter(types) });
    }
    Ok(LaunchSpec {
        capacity_type,
        tags,
        choices,
        pins: pins.to_map(),
        ranking: best_first.iter().filter(|_| has_priorities).map(ToString::to_string).collect(),
        context: class.spec.context.clone(),
        profile: class.status.instance_profile.clone(),
        class_hash: Some(class_offerings.hash.clone()),
    })
}

/// Makes EC2, which goes by its own prices, choose as the ranking does. Returns whether that takes priorities.
///
/// With priorities for spot, EC2 would ignore price altogether, so the types that only look cheaper are left out instead.
fn steer(ranked: &mut Vec<Priced>, offerings: &Offerings) -> bool {
    let (Some(best), price) = (ranked.first().copied(), |own: &Priced| offerings.get(own.at).price) else {
        return false;
    };
    if offerings.overlay_set.has_prices() {
        return true;
    }
    if offerings.get(best.at).capacity_type == CapacityType::Spot {
        ranked.retain(|own| price(own) > price(&best) || own.weighed <= best.weighed);
        return false;
    }
    ranked.windows(2).any(|pair| pair[0].weighed < pair[1].weighed && price(&pair[0]) >= price(&pair[1]))
}

/// For each zone of the offerings, its subnet with the most addresses left, of which the claim is then allotted some.
/// Zones that lack the addresses for its pods are left out, unless all do.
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
    let all = class_offerings.class.status.subnets.iter();
    let usable = all.filter(|own| is_wanted(&own.zone) && !class_offerings.full_subnets.contains(&own.id));
    let mut ranked = Vec::from_iter(usable.rev().map(|own| (left(&own.id), own)));
    ranked.sort_by_key(|(left, _)| *left);
    let least = if ranked.last().is_some_and(|(most, _)| *most >= needed) { needed } else { i64::MIN };
    let roomy = ranked.into_iter().filter(|(left, _)| *left >= least);
    let chosen = BTreeMap::from_iter(roomy.map(|(_, own)| (own.zone.clone(), own.id.clone())));
    addresses.allot(&claim.name, chosen.values().cloned().collect(), needed, now, ALLOT_ADDRESSES_FOR);
    chosen
}
