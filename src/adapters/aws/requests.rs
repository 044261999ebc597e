//! The port's types as the SDK's.

use std::collections::BTreeMap;

use aws_sdk_ec2::types as ec2;
use aws_sdk_ec2::types::ResourceType;
use base64::prelude::{BASE64_STANDARD, Engine};
use fleetwright_actors::ports::cloud::{Filter, FleetRequest, LaunchTemplate, Product};
use fleetwright_engine::api::{BlockDeviceMapping, Tags};
use fleetwright_engine::quantity;

pub fn filters(filters: &[Filter]) -> Option<Vec<ec2::Filter>> {
    let filter =
        |filter: &Filter| ec2::Filter::builder().name(&filter.name).set_values(Some(filter.values.clone())).build();
    (!filters.is_empty()).then(|| filters.iter().map(filter).collect())
}

fn tags(tags: &Tags) -> Option<Vec<ec2::Tag>> {
    Some(tags.iter().map(|(key, value)| ec2::Tag::builder().key(key).value(value).build()).collect())
}

pub fn tag_specification(resource: ResourceType, with: &Tags) -> ec2::TagSpecification {
    ec2::TagSpecification::builder().resource_type(resource).set_tags(tags(with)).build()
}

/// The CRD spells its enums as EC2 does.
fn same_word<T: for<'a> From<&'a str>>(value: impl serde::Serialize) -> T {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

fn small(number: i64) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

pub fn template_data(template: &LaunchTemplate) -> ec2::RequestLaunchTemplateData {
    let options = &template.metadata_options;
    let metadata = ec2::LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .http_endpoint(same_word(options.http_endpoint))
        .http_protocol_ipv6(same_word(options.http_protocol_ipv6))
        .http_put_response_hop_limit(small(options.http_put_response_hop_limit))
        .http_tokens(same_word(options.http_tokens));
    let profile = ec2::LaunchTemplateIamInstanceProfileSpecificationRequest::builder().name(&template.instance_profile);
    let interface_tags = ec2::LaunchTemplateTagSpecificationRequest::builder()
        .resource_type(ResourceType::NetworkInterface)
        .set_tags(tags(&template.tags));
    ec2::RequestLaunchTemplateData::builder()
        .image_id(&template.image_id)
        .iam_instance_profile(profile.build())
        .set_security_group_ids(Some(template.security_group_ids.clone()))
        .user_data(BASE64_STANDARD.encode(&template.user_data))
        .set_block_device_mappings(Some(template.block_devices.iter().map(block_device).collect()))
        .metadata_options(metadata.build())
        .monitoring(ec2::LaunchTemplatesMonitoringRequest::builder().enabled(template.detailed_monitoring).build())
        .tag_specifications(interface_tags.build())
        .build()
}

fn block_device(device: &BlockDeviceMapping) -> ec2::LaunchTemplateBlockDeviceMappingRequest {
    let ebs = device.ebs.as_ref().map(|ebs| {
        let bytes = ebs.volume_size.as_ref().and_then(|size| quantity::parse(size, 0).ok());
        ec2::LaunchTemplateEbsBlockDeviceRequest::builder()
            .set_volume_size(bytes.map(|bytes| small(bytes.saturating_add((1 << 30) - 1) >> 30)))
            .set_volume_type(ebs.volume_type.map(same_word))
            .set_iops(ebs.iops.map(small))
            .set_throughput(ebs.throughput.map(small))
            .set_encrypted(ebs.encrypted)
            .set_kms_key_id(ebs.kms_key_id.clone())
            .set_snapshot_id(ebs.snapshot_id.clone())
            .set_delete_on_termination(ebs.delete_on_termination)
            .set_volume_initialization_rate(ebs.volume_initialization_rate)
            .build()
    });
    ec2::LaunchTemplateBlockDeviceMappingRequest::builder()
        .set_device_name(device.device_name.clone())
        .set_ebs(ebs)
        .build()
}

pub fn fleet_configs(request: &FleetRequest) -> Vec<ec2::FleetLaunchTemplateConfigRequest> {
    let mut by_template = BTreeMap::<&str, Vec<_>>::new();
    for place in &request.overrides {
        let entry = ec2::FleetLaunchTemplateOverridesRequest::builder()
            .instance_type(place.instance_type.as_str().into())
            .availability_zone(&place.zone)
            .subnet_id(&place.subnet_id);
        by_template.entry(&place.template).or_default().push(entry.build());
    }
    let config = |(name, overrides): (&str, _)| {
        let template =
            ec2::FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(name).version("$Latest");
        ec2::FleetLaunchTemplateConfigRequest::builder()
            .launch_template_specification(template.build())
            .set_overrides(Some(overrides))
            .build()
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
