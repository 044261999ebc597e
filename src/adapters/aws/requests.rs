//! The port's types as the SDK's.

use std::collections::BTreeMap;

use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types::{
    self as ec2, DefaultTargetCapacityType as Target, FleetOnDemandAllocationStrategy as OnDemand, ResourceType,
    SpotAllocationStrategy as Spot,
};
use fleetwright_actors::ports::cloud::{Filter, FleetRequest, Product};
use fleetwright_actors::ports::template::ReservedMarket;
use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::CapacityType;

/// The one that this controller has made.
pub const TEMPLATE_VERSION: &str = "1";

pub fn filters(filters: &[Filter]) -> Option<Vec<ec2::Filter>> {
    let filter =
        |filter: &Filter| ec2::Filter::builder().name(&filter.name).set_values(Some(filter.values.clone())).build();
    (!filters.is_empty()).then(|| filters.iter().map(filter).collect())
}

pub fn tags(tags: &Tags) -> Option<Vec<ec2::Tag>> {
    Some(tags.iter().map(|(key, value)| ec2::Tag::builder().key(key).value(value).build()).collect())
}

pub fn tag_specification(resource: ResourceType, with: &Tags) -> ec2::TagSpecification {
    ec2::TagSpecification::builder().resource_type(resource).set_tags(tags(with)).build()
}

pub fn fleet(call: CreateFleetFluentBuilder, request: &FleetRequest) -> CreateFleetFluentBuilder {
    let is_ranked = request.overrides.iter().any(|place| place.priority.is_some());
    let (target, call) = match (request.capacity_type, request.market) {
        (_, Some(ReservedMarket::CapacityBlock)) => (Target::CapacityBlock, call),
        (_, Some(ReservedMarket::Interruptible)) => {
            let options = ec2::ReservedCapacityOptionsRequest::builder()
                .reservation_types(ec2::FleetReservationType::InterruptibleCapacityReservation);
            (Target::ReservedCapacity, call.reserved_capacity_options(options.build()))
        }
        (CapacityType::Spot, None) => {
            let strategy = if is_ranked { Spot::CapacityOptimizedPrioritized } else { Spot::PriceCapacityOptimized };
            (Target::Spot, call.spot_options(ec2::SpotOptionsRequest::builder().allocation_strategy(strategy).build()))
        }
        (CapacityType::OnDemand | CapacityType::Reserved, None) => {
            let strategy = if is_ranked { OnDemand::Prioritized } else { OnDemand::LowestPrice };
            let options = ec2::OnDemandOptionsRequest::builder().allocation_strategy(strategy);
            (Target::OnDemand, call.on_demand_options(options.build()))
        }
    };
    let target = ec2::TargetCapacitySpecificationRequest::builder()
        .total_target_capacity(request.count.try_into().unwrap_or(i32::MAX))
        .default_target_capacity_type(target);
    let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::Fleet];
    call.r#type(ec2::FleetType::Instant)
        .set_context(request.context.clone())
        .target_capacity_specification(target.build())
        .set_launch_template_configs(Some(fleet_configs(request)))
        .set_tag_specifications(Some(tagged.map(|kind| tag_specification(kind, &request.tags)).into()))
}

fn fleet_configs(request: &FleetRequest) -> Vec<ec2::FleetLaunchTemplateConfigRequest> {
    let mut by_template = BTreeMap::<&str, Vec<_>>::new();
    for place in &request.overrides {
        let entry = ec2::FleetLaunchTemplateOverridesRequest::builder()
            .instance_type(place.instance_type.as_str().into())
            .availability_zone(&place.zone)
            .set_priority(place.priority.map(f64::from))
            .subnet_id(&place.subnet_id);
        by_template.entry(&place.template).or_default().push(entry.build());
    }
    let config = |(name, overrides): (&str, _)| {
        let template = ec2::FleetLaunchTemplateSpecificationRequest::builder()
            .launch_template_name(name)
            .version(TEMPLATE_VERSION);
        let config = ec2::FleetLaunchTemplateConfigRequest::builder();
        config.launch_template_specification(template.build()).set_overrides(Some(overrides)).build()
    };
    by_template.into_iter().map(config).collect()
}

/// The fields and values that narrow the price list to one price for each type.
pub fn product_terms(product: Product, region: &str) -> [(&'static str, &str); 8] {
    let (tenancy, family) = match product {
        Product::Shared => ("Shared", "Compute Instance"),
        Product::BareMetal => ("Dedicated", "Compute Instance (bare metal)"),
    };
    [
        ("regionCode", region),
        ("serviceCode", "AmazonEC2"),
        ("operatingSystem", "Linux"),
        ("preInstalledSw", "NA"),
        ("capacitystatus", "Used"),
        ("marketoption", "OnDemand"),
        ("tenancy", tenancy),
        ("productFamily", family),
    ]
}
