//! A launch template as the SDK's.

use aws_sdk_ec2::types::{self as ec2, CapacityReservationPreference as Preference, ResourceType};
use base64::prelude::{BASE64_STANDARD, Engine};
use fleetwright_actors::ports::template::{
    Addressing, Interface, InterfaceKind, LaunchTemplate, ReservationUse, ReservedMarket,
};
use fleetwright_engine::api::BlockDeviceMapping;
use fleetwright_engine::quantity;

use super::requests::tags;

/// The CRD spells its enums as EC2 does.
pub fn same_word<T: for<'a> From<&'a str>>(value: impl serde::Serialize) -> T {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

pub fn small(number: i64) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

pub fn data(template: &LaunchTemplate, region: &str) -> ec2::RequestLaunchTemplateData {
    let options = &template.metadata_options;
    let metadata = ec2::LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .http_endpoint(same_word(options.http_endpoint))
        // The isolated partitions refuse this field.
        .set_http_protocol_ipv6((!region.starts_with("us-iso")).then(|| same_word(options.http_protocol_ipv6)))
        .http_put_response_hop_limit(small(options.http_put_response_hop_limit))
        .http_tokens(same_word(options.http_tokens))
        // Where the account turns it on, no instance can have a tag with a slash.
        .instance_metadata_tags(ec2::LaunchTemplateInstanceMetadataTagsState::Disabled);
    let profile = ec2::LaunchTemplateIamInstanceProfileSpecificationRequest::builder().name(&template.instance_profile);
    let spot_request = template.is_spot.then_some(ResourceType::SpotInstancesRequest);
    let tagged = [ResourceType::NetworkInterface].into_iter().chain(spot_request).map(|kind| {
        ec2::LaunchTemplateTagSpecificationRequest::builder().resource_type(kind).set_tags(tags(&template.tags)).build()
    });
    let placement = ec2::LaunchTemplatePlacementRequest::builder()
        .tenancy(if template.is_dedicated { ec2::Tenancy::Dedicated } else { ec2::Tenancy::Default })
        .set_group_id(template.placement_group.clone())
        .set_partition_number(template.partition);
    let cpu = |switch| ec2::LaunchTemplateCpuOptionsRequest::builder().nested_virtualization(same_word(switch)).build();
    let disks = Vec::from_iter(template.block_devices.iter().map(block_device));
    let data = ec2::RequestLaunchTemplateData::builder()
        .image_id(&template.image_id)
        .iam_instance_profile(profile.build())
        .user_data(BASE64_STANDARD.encode(&template.user_data))
        .set_block_device_mappings((!disks.is_empty()).then_some(disks))
        .set_network_interfaces(Some(template.interfaces.iter().map(|own| interface(*own, template)).collect()))
        .metadata_options(metadata.build())
        .monitoring(ec2::LaunchTemplatesMonitoringRequest::builder().enabled(template.detailed_monitoring).build())
        .enclave_options(ec2::LaunchTemplateEnclaveOptionsRequest::builder().enabled(template.has_enclaves).build())
        .placement(placement.build())
        .set_cpu_options(template.nested_virtualization.map(cpu))
        .set_tag_specifications(Some(tagged.collect()));
    let (preference, id, market) = match &template.reservation {
        ReservationUse::Open => return data.build(),
        ReservationUse::None => (Preference::None, None, None),
        ReservationUse::Only(id, market) => (Preference::CapacityReservationsOnly, Some(id), *market),
    };
    let target = id.map(|id| ec2::CapacityReservationTarget::builder().capacity_reservation_id(id).build());
    let reservation = ec2::LaunchTemplateCapacityReservationSpecificationRequest::builder()
        .capacity_reservation_preference(preference)
        .set_capacity_reservation_target(target);
    let market = market.map(|market| {
        let kind = match market {
            ReservedMarket::CapacityBlock => ec2::MarketType::CapacityBlock,
            ReservedMarket::Interruptible => ec2::MarketType::InterruptibleCapacityReservation,
        };
        ec2::LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(kind).build()
    });
    data.capacity_reservation_specification(reservation.build()).set_instance_market_options(market).build()
}

fn interface(
    own: Interface,
    template: &LaunchTemplate,
) -> ec2::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
    let bare = ec2::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
        .set_network_card_index(own.card)
        .device_index(own.device)
        .set_interface_type(own.kind.map(same_word))
        .set_groups(Some(template.security_group_ids.clone()));
    if own.kind == Some(InterfaceKind::EfaOnly) {
        return bare.build();
    }
    let Addressing { is_public, is_ipv6, prefixes, connection_tracking } = &template.addressing;
    let tracking = connection_tracking.as_ref().map(|own| {
        ec2::ConnectionTrackingSpecificationRequest::builder()
            .set_tcp_established_timeout(own.tcp_established_timeout)
            .set_udp_stream_timeout(own.udp_stream_timeout)
            .set_udp_timeout(own.udp_timeout)
            .build()
    });
    let addressed = bare.set_associate_public_ip_address(*is_public).set_connection_tracking_specification(tracking);
    if *is_ipv6 {
        addressed.primary_ipv6(true).ipv6_address_count(1).set_ipv6_prefix_count(*prefixes)
    } else {
        addressed.set_ipv4_prefix_count(*prefixes)
    }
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
    let mapping = ec2::LaunchTemplateBlockDeviceMappingRequest::builder();
    mapping.set_device_name(device.device_name.clone()).set_ebs(ebs).build()
}
