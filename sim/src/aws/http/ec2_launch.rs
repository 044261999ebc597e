//! The requests that launch instances.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use fleetwright_actors::ports::Cloud;
use fleetwright_actors::ports::cloud::{CloudError, CloudResult, FleetOverride, FleetRequest};
use fleetwright_actors::ports::template::ReservedMarket;
use fleetwright_engine::catalog::CapacityType;
use serde_json::{Value, json};

use super::form::Form;
use crate::aws::authorization::making;
use crate::aws::{SimulatedAws, Template};

pub fn template(form: &Form<'_>) -> CloudResult<Template> {
    Ok(Template { tags: form.tags("launch-template"), ..contents(&form.part("LaunchTemplateData"))? })
}

/// A template's data and a RunInstances call name their fields alike.
fn contents(data: &Form<'_>) -> CloudResult<Template> {
    let user_data = BASE64_STANDARD.decode(data.text("UserData"));
    let user_data =
        user_data.map_err(|_| CloudError::refused("InvalidUserData.Malformed", "The user data is not base64"))?;
    let (user_data, interfaces) = (String::from_utf8_lossy(&user_data).into_owned(), data.parts("NetworkInterface"));
    let disk = |device: &Form<'_>| {
        Some((device.get("DeviceName")?, device.text("Ebs.VolumeSize").parse::<i32>().ok()?.into()))
    };
    let mut fields = data.fields();
    fields.insert("UserData".to_owned(), user_data.clone());
    Ok(Template {
        image_id: data.text("ImageId"),
        instance_profile: data.text("IamInstanceProfile.Name"),
        security_group_ids: interfaces.first().unwrap_or(data).values("SecurityGroupId"),
        user_data,
        disks: data.parts("BlockDeviceMapping").iter().filter_map(disk).collect(),
        fabric_adapters: interfaces.iter().filter(|own| own.text("InterfaceType").starts_with("efa")).count() as u32,
        reservation: data.get("CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId"),
        placement_group: data.get("Placement.GroupId"),
        partition: data.text("Placement.PartitionNumber").parse().ok(),
        interface_tags: data.tags("network-interface"),
        spot_request_tags: data.tags("spot-instances-request"),
        fields: Arc::new(fields),
        ..Template::default()
    })
}

pub fn dry_run_passed() -> CloudError {
    CloudError::refused("DryRunOperation", "The call would have been made")
}

pub async fn run_instances(aws: &SimulatedAws, form: &Form<'_>) -> CloudResult<Value> {
    if form.text("DryRun") != "true" {
        return Err(CloudError::refused("Unsupported", "The simulated AWS launches only by CreateFleet"));
    }
    let name = form.get("LaunchTemplate.LaunchTemplateName");
    let stated = name.is_none().then(|| contents(form)).transpose()?;
    let subnet_id = form.get("NetworkInterface.1.SubnetId").unwrap_or_else(|| form.text("SubnetId"));
    let (template, instance_type) = (name.unwrap_or_default(), form.text("InstanceType"));
    let overrides = vec![FleetOverride { template, instance_type, subnet_id, ..FleetOverride::default() }];
    aws.state().authorize(making("ec2:RunInstances", "volume", &form.tags("volume")))?;
    let request = FleetRequest { overrides, tags: form.tags("instance"), ..FleetRequest::of(CapacityType::OnDemand) };
    aws.try_instance(&request, stated).await?;
    Err(dry_run_passed())
}

fn fleet_request(aws: &SimulatedAws, form: &Form<'_>) -> CloudResult<FleetRequest> {
    let target = form.part("TargetCapacitySpecification");
    let is_ranked = ["SpotOptions", "OnDemandOptions"]
        .iter()
        .any(|options| form.part(options).text("AllocationStrategy").ends_with("prioritized"));
    let mut overrides = Vec::new();
    for config in form.parts("LaunchTemplateConfigs") {
        overrides.extend(config.parts("Overrides").iter().map(|entry| {
            let subnet_id = entry.text("SubnetId");
            let of_subnet = || Some(aws.state().subnets.iter().find(|subnet| subnet.id == subnet_id)?.zone.to_owned());
            let priority = if is_ranked { entry.text("Priority").parse::<f64>().ok() } else { None };
            FleetOverride {
                priority: priority.map(|priority| (priority * 1e4) as u32),
                template: config.text("LaunchTemplateSpecification.LaunchTemplateName"),
                instance_type: entry.text("InstanceType"),
                zone: entry.get("AvailabilityZone").or_else(of_subnet).unwrap_or_default(),
                subnet_id,
            }
        }));
    }
    let is_reserved = overrides
        .first()
        .is_some_and(|entry| aws.state().templates.get(&entry.template).is_some_and(|own| own.reservation.is_some()));
    let (capacity_type, market) = match (form.text("Type").as_str(), target.text("DefaultTargetCapacityType").as_str())
    {
        ("instant", "spot") => (CapacityType::Spot, None),
        ("instant", "on-demand") => (if is_reserved { CapacityType::Reserved } else { CapacityType::OnDemand }, None),
        ("instant", "capacity-block") => (CapacityType::Reserved, Some(ReservedMarket::CapacityBlock)),
        ("instant", "reserved-capacity") => (CapacityType::Reserved, Some(ReservedMarket::Interruptible)),
        _ => {
            let message = "Only instant fleets of a known capacity type are served";
            return Err(CloudError::refused("InvalidParameterValue", message));
        }
    };
    aws.state()
        .authorize(["fleet", "volume"].iter().flat_map(|kind| making("ec2:CreateFleet", kind, &form.tags(kind))))?;
    let count = target.text("TotalTargetCapacity").parse().unwrap_or(0);
    Ok(FleetRequest {
        client_token: form.text("ClientToken"),
        count,
        capacity_type,
        overrides,
        tags: form.tags("instance"),
        market,
        context: form.get("Context"),
    })
}

pub async fn create_fleet(aws: &SimulatedAws, form: &Form<'_>) -> CloudResult<Value> {
    let request = fleet_request(aws, form)?;
    if form.text("DryRun") == "true" {
        return aws.dry_run_fleet(&request).await.and(Err(dry_run_passed()));
    }
    let result = aws.create_fleet(&request).await?;
    let lifecycle = if request.capacity_type == CapacityType::Spot { "spot" } else { "on-demand" };
    let place = |entry: &FleetOverride| {
        let image = aws.state().templates.get(&entry.template).map(|template| template.image_id.clone());
        json!({
            "launchTemplateSpecification": {"launchTemplateName": entry.template, "version": "1"},
            "overrides": {"instanceType": entry.instance_type, "subnetId": entry.subnet_id, "availabilityZone": entry.zone, "imageId": image},
        })
    };
    let instances = result.instances.iter().map(|(id, entry)| {
        json!({"instanceIds": [id], "instanceType": entry.instance_type, "lifecycle": lifecycle, "launchTemplateAndOverrides": place(entry)})
    });
    let errors = result.errors.iter().map(|error| {
        json!({"errorCode": error.code, "errorMessage": error.message, "lifecycle": lifecycle, "launchTemplateAndOverrides": error.tried.as_ref().map(place)})
    });
    Ok(json!({"fleetInstanceSet": instances.collect::<Vec<_>>(), "errorSet": errors.collect::<Vec<_>>()}))
}
