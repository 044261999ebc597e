//! Turns a claim into an order for EC2, and the launch templates that the order names.

use std::collections::BTreeMap;

use fleetwright_engine::api::{BlockDeviceMapping, Ebs, NodeClass, VolumeType};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::labels::{Labels, Symbol};
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use fleetwright_engine::offerings::capacity::{DEFAULT_ROOT_GIB, ROOT_DEVICE};
use fleetwright_engine::requirements::Requirements;
use fleetwright_engine::resources::Resource;
use fleetwright_engine::taints::Taint;
use sha2::{Digest, Sha256};

use super::record::{Choice, Order};
use super::user_data::{self, Bootstrap};
use crate::env::Env;
use crate::offerings::Published;
use crate::ports::cloud::{EksCluster, LaunchTemplate};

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
    #[error("its user data has {0} bytes, and EC2 takes {max}", max = user_data::MAX_BYTES)]
    UserDataTooLong(usize),
}

/// The claim's labels, with a value for each custom requirement that they leave open.
pub fn own_labels(claim: &Claim) -> Labels {
    let custom: Requirements = claim.requirements.iter().filter(|(key, _)| !names::is_offering_label(key)).collect();
    custom.witness().with(claim.labels.iter()).with([(names::NODE_CLASS, claim.class_name())])
}

pub fn prepare(
    env: &Env,
    claim: &Claim,
    published: &Published,
    cluster: &EksCluster,
) -> Result<Prepared, Unlaunchable> {
    let (class, offerings) = (&published.class, &published.offerings);
    let mut fitting = offerings.none();
    fitting.extend(
        offerings
            .matching(&claim.requirements)
            .ones()
            .filter(|at| claim.requests.fits_in(&offerings.type_of(*at).allocatable)),
    );
    if fitting.is_clear() {
        return Err(Unlaunchable::NoOffering);
    }
    let available = env.keep_to_mix(claim, published, offerings.without(fitting, &published.exclusions));
    let capacity_type = offerings.get(available.minimum().ok_or(Unlaunchable::Unavailable)?).capacity_type;

    let max_types = env.settings_of(claim.pool.as_ref()).pool.max_types;
    let mut subnets_by_type = BTreeMap::<&Symbol, BTreeMap<String, String>>::new();
    for at in available.ones().filter(|at| offerings.get(*at).capacity_type == capacity_type) {
        let (name, zone) = (&offerings.type_of(at).name, offerings.get(at).zone.as_str());
        let subnet = class
            .status
            .subnets
            .iter()
            .find(|subnet| subnet.zone == zone && !published.full_subnets.contains(&subnet.id));
        if let Some(subnet) = subnet.filter(|_| subnets_by_type.len() < max_types || subnets_by_type.contains_key(name))
        {
            subnets_by_type.entry(name).or_default().insert(zone.to_owned(), subnet.id.clone());
        }
    }

    // The pod limit is in the user data, so types share a template only if they share it and their image.
    let mut groups = BTreeMap::<_, Vec<String>>::new();
    for (kind, subnets) in
        subnets_by_type.into_iter().filter_map(|(name, subnets)| Some((offerings.node_type(name)?, subnets)))
    {
        groups.entry((&kind.image_id, kind.capacity[Resource::Pods], subnets)).or_default().push(kind.name.to_string());
    }
    let mut tags = env.tags(class);
    tags.insert(names::NODE_POOL.to_owned(), claim.pool.as_deref().unwrap_or_default().to_owned());
    let mut prepared =
        Prepared { order: Order { capacity_type, tags, choices: Vec::new() }, templates: BTreeMap::new() };
    for ((image_id, max_pods, subnets), types) in groups {
        let user_data = bootstrap(env, claim, cluster, capacity_type, max_pods)?;
        let template = template(class, image_id, user_data, &prepared.order);
        let digest = Sha256::digest(serde_json::json!(template).to_string());
        let name = format!("karpenter.k8s.aws/{}", hex::encode(&digest[..12]));
        prepared.order.choices.push(Choice { template: name.clone(), image_id: image_id.to_string(), subnets, types });
        prepared.templates.insert(name, template);
    }
    Ok(prepared)
}

fn bootstrap(
    env: &Env,
    claim: &Claim,
    cluster: &EksCluster,
    terms: CapacityType,
    max_pods: i64,
) -> Result<String, Unlaunchable> {
    let labels = own_labels(claim).with([(names::CAPACITY_TYPE, terms.name()), (names::DO_NOT_SYNC_TAINTS, "true")]);
    let taints = [&claim.taints[..], &claim.startup_taints, &[Taint::unregistered()]].concat();
    let text =
        Bootstrap { cluster_name: &env.identity.name, cluster, labels: &labels, taints: &taints, max_pods }.render();
    if text.len() > user_data::MAX_BYTES { Err(Unlaunchable::UserDataTooLong(text.len())) } else { Ok(text) }
}

fn template(class: &NodeClass, image_id: &str, user_data: String, order: &Order) -> LaunchTemplate {
    let default_root = || BlockDeviceMapping {
        device_name: Some(ROOT_DEVICE.to_owned()),
        ebs: Some(Ebs {
            volume_size: Some(format!("{DEFAULT_ROOT_GIB}Gi")),
            volume_type: Some(VolumeType::Gp3),
            encrypted: Some(true),
            ..Ebs::default()
        }),
        root_volume: None,
    };
    let devices = &class.spec.block_device_mappings;
    LaunchTemplate {
        image_id: image_id.to_owned(),
        instance_profile: class.status.instance_profile.clone().unwrap_or_default(),
        security_group_ids: class.status.security_groups.iter().map(|group| group.id.clone()).collect(),
        user_data,
        block_devices: if devices.is_empty() { vec![default_root()] } else { devices.clone() },
        metadata_options: class.spec.metadata_options.clone(),
        detailed_monitoring: class.spec.detailed_monitoring.unwrap_or(false),
        tags: order.tags.clone(),
    }
}
