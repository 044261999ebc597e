//! A launch like those of a class, to try in a dry run.

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::catalog::{CapacityType, InstanceType, Market};
use fleetwright_engine::labels::Labels;
use fleetwright_engine::model::{Pool, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::offerings::images::{self, Image};

use crate::clients::{LaunchTemplates, Shape};
use crate::ports::cloud::{EksCluster, FleetOverride, FleetRequest};
use crate::ports::template::LaunchTemplate;
use crate::user_data::UserDataError;

pub struct Sample {
    pub template: LaunchTemplate,
    pub instance_type: String,
    /// One for each subnet, with no template named. There are none if no type is known to suit the class.
    pub requests: Vec<FleetRequest>,
}

impl Sample {
    pub(super) fn of(
        templates: &LaunchTemplates,
        class: &NodeClass,
        cluster: &EksCluster,
        snapshot: &Snapshot,
        market: Option<&Market>,
    ) -> Result<Self, UserDataError> {
        let pools = snapshot.pools.values().filter_map(|entry| entry.parsed.as_deref().ok());
        let pools = Vec::from_iter(pools.filter(|pool| pool.class_name.as_str() == class.name()));
        let (image_id, places) = market.and_then(|market| places(&pools, class, market)).unwrap_or_default();
        // A policy may allow no other tenancy.
        let mut tenancies = pools.iter().filter_map(|pool| pool.requirements.get(names::INSTANCE_TENANCY));
        let is_dedicated = tenancies.any(|tenancy| tenancy.allows(Some(&names::DEDICATED.into())));
        let pins: Labels = is_dedicated.then_some((names::INSTANCE_TENANCY, names::DEDICATED)).into_iter().collect();
        // A policy may ask for each tag of a real launch, or forbid it, and may take an empty value for none.
        let mut tags = templates.cluster_info.tags(class);
        tags.insert(names::NODE_POOL.to_owned(), pools.first().map_or(class.name(), |pool| &pool.name).to_owned());
        let shape = Shape {
            image_id: &image_id,
            max_pods: 110,
            capacity_type: CapacityType::OnDemand,
            pins: &pins,
            labels: &Labels::default(),
            taints: &[],
            fabric_adapters: 0,
            has_enclaves: false,
            tags: &tags,
        };
        let template = templates.render(&shape, class, cluster)?;
        tags.insert(names::LAUNCH.to_owned(), "dry-run".to_owned());
        let instance_type = places.first().map(|place| place.instance_type.clone()).unwrap_or_default();
        let request = |place| FleetRequest {
            count: 1,
            overrides: vec![place],
            tags: tags.clone(),
            context: class.spec.context.clone(),
            ..FleetRequest::of(CapacityType::OnDemand)
        };
        Ok(Self { template, instance_type, requests: places.into_iter().map(request).collect() })
    }

    pub fn requests_from(&self, template: &str) -> Vec<FleetRequest> {
        let mut requests = self.requests.clone();
        requests.iter_mut().flat_map(|own| &mut own.overrides).for_each(|place| place.template = template.to_owned());
        requests
    }
}

/// An image and the places for it. A policy may allow only some types, so one is taken that a pool would launch.
fn places(pools: &[&Pool], class: &NodeClass, market: &Market) -> Option<(String, Vec<FleetOverride>)> {
    let images = Vec::from_iter(class.status.amis.iter().filter_map(|ami| Image::from_status(ami).ok()));
    let mut types: Vec<&InstanceType> = market.types.iter().filter(|kind| kind.vcpus >= 2).collect();
    types.sort_by_key(|kind| (kind.name != "m5.large", kind.vcpus));
    types.into_iter().find_map(|kind| {
        let labels = kind.labels_with(class.spec.family());
        let allows = |pool: &&Pool| {
            pool.requirements.iter().all(|(key, own)| !names::is_type_label(key) || own.allows(labels.get(key)))
        };
        if !pools.is_empty() && !pools.iter().any(allows) {
            return None;
        }
        let image = images::for_type(&images, &labels)?;
        let is_sold_in = |zone: &str| market.price(kind, zone, CapacityType::OnDemand).is_some();
        let subnets = class.status.subnets.iter().filter(|subnet| is_sold_in(&subnet.zone));
        let places = subnets.map(|subnet| FleetOverride {
            instance_type: kind.name.clone(),
            zone: subnet.zone.clone(),
            subnet_id: subnet.id.clone(),
            ..FleetOverride::default()
        });
        Some((image.id.to_string(), Vec::from_iter(places))).filter(|(_, places)| !places.is_empty())
    })
}
