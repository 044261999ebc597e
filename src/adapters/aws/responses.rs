//! The SDK's types as the port's. An item that lacks what makes it usable comes out as `None`.

use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types as ec2;
use fleetwright_actors::ports::cloud::{
    Ami, CloudResult, FleetError, FleetOverride, FleetRequest, FleetResult, Instance, InstanceHealth, InstanceState,
    SpotPrice, Subnet, TypeInZone,
};
use fleetwright_engine::api::{InstanceMatchCriteria, ReservationStatus, ReservationType};
use fleetwright_engine::catalog::{Arch, CapacityType, Device, InstanceType, PlacementStrategy};
use fleetwright_engine::offerings::places::PlacementGroup;
use fleetwright_engine::price::Price;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;

use super::errors::lacking;

fn count<N: TryInto<u32>>(number: Option<N>) -> Option<u32> {
    number?.try_into().ok()
}

pub fn time(time: Option<DateTime>) -> Option<Timestamp> {
    Timestamp::from_second(time?.secs()).ok()
}

fn price(dollars: &str) -> Option<Price> {
    dollars.parse::<f64>().ok()?.try_into().ok()
}

pub fn instance_type(info: ec2::InstanceTypeInfo) -> Option<InstanceType> {
    let (processor, network) = (info.processor_info()?, info.network_info()?);
    let cards = network.network_cards();
    let is_default = |card: &&ec2::NetworkCardInfo| card.network_card_index == network.default_network_card_index;
    let on_default_card = cards.iter().find(is_default).and_then(|card| card.maximum_network_interfaces);
    let gbps: f64 = cards.iter().filter_map(|card| card.baseline_bandwidth_in_gbps).sum();
    let disks_gb = count(info.instance_storage_info().and_then(|storage| storage.total_size_in_gb));
    let nvme = info.instance_storage_info().and_then(|storage| storage.nvme_support());
    let is_nvme = nvme.is_some_and(|support| support.as_str() != "unsupported");
    let ebs =
        info.ebs_info().filter(|ebs| ebs.ebs_optimized_support().is_some_and(|support| support.as_str() == "default"));
    let is_sold_as =
        |terms: &CapacityType| info.supported_usage_classes().iter().any(|class| class.as_str() == terms.name());
    let other_cards = cards.iter().filter(|card| !is_default(card));
    let placements = info.placement_group_info().map(ec2::PlacementGroupInfo::supported_strategies);
    let is_barred =
        |ours: &PlacementStrategy| placements.is_some_and(|all| all.iter().all(|aws| aws.as_str() != ours.name()));
    let features = processor.supported_features();
    Some(InstanceType {
        other_disks_gb: if is_nvme { None } else { disks_gb },
        other_cards: other_cards.map(|card| count(card.maximum_network_interfaces).unwrap_or(0)).collect(),
        efa_interfaces: count(network.efa_info().and_then(|efa| efa.maximum_efa_interfaces)).unwrap_or(0),
        lacks_ena: network.ena_support() == Some(&ec2::EnaSupport::Unsupported),
        nests_machines: features.contains(&ec2::SupportedAdditionalProcessorFeature::NestedVirtualization),
        barred_placements: PlacementStrategy::ALL.into_iter().filter(is_barred).collect(),
        name: info.instance_type()?.as_str().to_owned(),
        arch: processor.supported_architectures().iter().find_map(|arch| Arch::from_ec2(arch.as_str()))?,
        vcpus: count(info.v_cpu_info()?.default_v_cpus)?,
        memory_mib: count(info.memory_info()?.size_in_mib)?,
        interfaces: count(on_default_card.or(network.maximum_network_interfaces))?,
        addresses_per_interface: count(network.ipv4_addresses_per_interface)?,
        sold_as: CapacityType::SOLD.into_iter().filter(is_sold_as).collect(),
        hypervisor: info.hypervisor().map(|hypervisor| hypervisor.as_str().to_owned()),
        cpu_manufacturer: processor.manufacturer.clone(),
        clock_mhz: processor.sustained_clock_speed_in_ghz.map(|ghz| (ghz * 1000.0).round() as u32),
        encrypts_in_transit: network.encryption_in_transit_supported.unwrap_or(false),
        local_nvme_gb: if is_nvme { disks_gb } else { None },
        ebs_mbps: count(ebs.and_then(|ebs| ebs.ebs_optimized_info()?.maximum_bandwidth_in_mbps)),
        network_mbps: (gbps > 0.0).then(|| (gbps * 1000.0).round() as u32),
        gpu: info.gpu_info().and_then(|info| gpu(info.gpus().first()?)),
        neuron: info.neuron_info().and_then(|info| neuron(info.neuron_devices().first()?)),
    })
}

fn gpu(gpu: &ec2::GpuDeviceInfo) -> Option<Device> {
    Some(Device {
        name: gpu.name.clone()?,
        manufacturer: gpu.manufacturer.clone()?,
        count: count(gpu.count)?,
        memory_mib: count(gpu.memory_info().and_then(|memory| memory.size_in_mib)),
        cores_each: None,
    })
}

fn neuron(chip: &ec2::NeuronDeviceInfo) -> Option<Device> {
    Some(Device {
        name: chip.name.clone()?,
        manufacturer: "AWS".to_owned(),
        count: count(chip.count)?,
        memory_mib: count(chip.memory_info().and_then(|memory| memory.size_in_mib)),
        cores_each: count(chip.core_info().and_then(|cores| cores.count)),
    })
}

pub fn offering(offering: ec2::InstanceTypeOffering) -> Option<TypeInZone> {
    Some(TypeInZone { instance_type: offering.instance_type?.as_str().to_owned(), zone: offering.location? })
}

pub fn spot_price(entry: ec2::SpotPrice) -> Option<SpotPrice> {
    let instance_type = entry.instance_type?.as_str().to_owned();
    let offering = TypeInZone { instance_type, zone: entry.availability_zone? };
    Some(SpotPrice { offering, price: price(&entry.spot_price?)?, since: time(entry.timestamp)? })
}

/// One entry of the price list, which is JSON in a string. China's is in yuan, as its spot prices are.
pub fn product(entry: String) -> Option<(String, Price)> {
    let entry: Value = serde_json::from_str(&entry).ok()?;
    let terms = entry["terms"]["OnDemand"].as_object()?.values();
    let mut dimensions = terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|all| all.values());
    let hourly = dimensions.find_map(|dimension| {
        ["USD", "CNY"].iter().find_map(|currency| price(dimension["pricePerUnit"][currency].as_str()?))
    })?;
    Some((entry["product"]["attributes"]["instanceType"].as_str()?.to_owned(), hourly))
}

pub fn subnet(subnet: ec2::Subnet) -> Option<Subnet> {
    Some(Subnet {
        id: subnet.subnet_id?,
        zone: subnet.availability_zone?,
        zone_id: subnet.availability_zone_id,
        free_addresses: count(subnet.available_ip_address_count).unwrap_or(0),
    })
}

pub fn image(image: ec2::Image) -> Option<Ami> {
    Some(Ami {
        id: image.image_id?,
        name: image.name.unwrap_or_default(),
        arch: Arch::from_ec2(image.architecture?.as_str())?,
        created: image.creation_date.and_then(|date| date.parse().ok()),
        deprecated_from: image.deprecation_time.and_then(|date| date.parse().ok()),
    })
}

pub fn instance(instance: ec2::Instance) -> Option<Instance> {
    let is_spot = instance.spot_instance_request_id.is_some()
        || instance.instance_lifecycle == Some(ec2::InstanceLifecycleType::Spot);
    let tags = instance.tags.into_iter().flatten();
    Some(Instance {
        id: instance.instance_id?,
        instance_type: instance.instance_type?.as_str().to_owned(),
        zone: instance.placement?.availability_zone?,
        capacity_type: if is_spot { CapacityType::Spot } else { CapacityType::OnDemand },
        image_id: instance.image_id.unwrap_or_default(),
        state: InstanceState::named(instance.state?.name?.as_str())?,
        launched_at: time(instance.launch_time)?,
        subnet_id: instance.subnet_id.unwrap_or_default(),
        private_address: instance.private_ip_address.and_then(|address| address.parse().ok()),
        security_group_ids: instance.security_groups.into_iter().flatten().filter_map(|group| group.group_id).collect(),
        reservation: instance.capacity_reservation_id,
        state_reason: instance.state_reason.and_then(|reason| reason.message.or(reason.code)),
        tags: tags.filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default()))).collect(),
    })
}

pub fn reservation(own: ec2::CapacityReservation) -> Option<(ReservationStatus, u32)> {
    let is_open = own.instance_match_criteria == Some(ec2::InstanceMatchCriteria::Open);
    let is_block = own.reservation_type == Some(ec2::CapacityReservationType::CapacityBlock);
    let status = ReservationStatus {
        id: own.capacity_reservation_id?,
        availability_zone: own.availability_zone?,
        instance_type: own.instance_type?,
        instance_match_criteria: if is_open { InstanceMatchCriteria::Open } else { InstanceMatchCriteria::Targeted },
        owner_id: own.owner_id?,
        end_time: time(own.end_date).map(Time),
        reservation_type: if is_block { ReservationType::CapacityBlock } else { ReservationType::Default },
        interruptible: Some(own.interruptible.unwrap_or(false)),
        state: Default::default(),
    };
    Some((status, count(own.available_instance_count).unwrap_or(0)))
}

pub fn placement_group(group: ec2::PlacementGroup) -> Option<PlacementGroup> {
    if group.state != Some(ec2::PlacementGroupState::Available) {
        return None;
    }
    let strategy = group.strategy?;
    let strategy = PlacementStrategy::ALL.into_iter().find(|own| own.name() == strategy.as_str())?;
    Some(PlacementGroup { id: group.group_id?, strategy, partitions: count(group.partition_count).unwrap_or(0) })
}

pub fn health(status: ec2::InstanceStatus) -> Option<InstanceHealth> {
    let summaries = [status.instance_status(), status.system_status()];
    let checks = summaries.into_iter().flatten().flat_map(ec2::InstanceStatusSummary::details);
    let failed = checks.filter(|check| check.status == Some(ec2::StatusType::Failed));
    // An event that is over stays in the list for a week, with a mark in its description.
    let is_over = |event: &&ec2::InstanceStatusEvent| {
        event.description().is_some_and(|text| text.starts_with("[Completed]") || text.starts_with("[Canceled]"))
    };
    let coming = status.events().iter().filter(|event| !is_over(event));
    Some(InstanceHealth {
        impaired_since: failed.filter_map(|check| time(check.impaired_since)).min(),
        events: coming.filter_map(|event| time(event.not_before)).collect(),
        id: status.instance_id?,
    })
}

/// An instance that cannot be matched to the request makes the outcome unknown, so that it is looked up by its tag.
pub fn fleet(
    request: &FleetRequest,
    instances: &[ec2::CreateFleetInstance],
    errors: &[ec2::CreateFleetError],
) -> CloudResult<FleetResult> {
    // The answer names the template by id, and may name the subnet or the zone alone.
    let asked = |answer: Option<&ec2::LaunchTemplateAndOverridesResponse>| -> Option<FleetOverride> {
        let place = answer?.overrides()?;
        let is_it = |asked: &&FleetOverride| {
            place.instance_type().is_some_and(|kind| kind.as_str() == asked.instance_type)
                && (place.subnet_id() == Some(&asked.subnet_id) || place.availability_zone() == Some(&asked.zone))
        };
        request.overrides.iter().find(is_it).cloned()
    };
    let mut result = FleetResult::default();
    for group in instances {
        let place =
            asked(group.launch_template_and_overrides()).ok_or_else(|| lacking("where an instance was launched"))?;
        result.instances.extend(group.instance_ids().iter().map(|id| (id.clone(), place.clone())));
    }
    result.errors.extend(errors.iter().map(|error| FleetError {
        code: error.error_code().unwrap_or("Unknown").to_owned(),
        message: error.error_message().unwrap_or_default().to_owned(),
        tried: asked(error.launch_template_and_overrides()),
    }));
    Ok(result)
}
