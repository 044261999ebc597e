//! EC2's query protocol.

use axum::http::StatusCode;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use fleetwright_actors::ports::Cloud;
use fleetwright_actors::ports::cloud::{
    CloudError, CloudResult, FleetOverride, FleetRequest, Instance, InstanceState, Page,
};
use fleetwright_engine::catalog::CapacityType;
use serde_json::{Value, json};

use super::form::Form;
use super::{describe, ec2_types, unknown_action, xml};
use crate::aws::calls::{IMAGE_GIB, ROOT_DEVICE};
use crate::aws::{REGION, SimulatedAws, Template, account};

pub fn respond(action: &str, answer: CloudResult<Value>) -> Response {
    match answer {
        Ok(content) => xml::respond(StatusCode::OK, &format!("{action}Response"), &content, "item"),
        Err(error) => {
            let (status, code, message) = describe(error, (StatusCode::SERVICE_UNAVAILABLE, "RequestLimitExceeded"));
            xml::respond(status, "Response", &json!({"Errors": {"Error": {"Code": code, "Message": message}}}), "item")
        }
    }
}

fn set<T>(name: &str, page: Page<T>, item: impl Fn(T) -> Value) -> Value {
    json!({name: page.items.into_iter().map(item).collect::<Vec<_>>(), "nextToken": page.next})
}

pub async fn call(aws: &SimulatedAws, action: &str, form: &Form<'_>) -> CloudResult<Value> {
    if form.text("DryRun") == "true" {
        return Err(CloudError::refused("DryRunOperation", "The call would have been made"));
    }
    let token = form.get("NextToken");
    Ok(match action {
        "DescribeAvailabilityZones" => {
            aws.answer(action, |_, _| Ok(())).await?;
            let zones = aws
                .market
                .zones
                .iter()
                .map(|(name, zone)| json!({"zoneName": name, "zoneId": zone.id, "regionName": REGION}));
            json!({"availabilityZoneInfo": zones.collect::<Vec<_>>()})
        }
        "DescribeRegions" => json!({"regionInfo": [{"regionName": REGION}]}),
        "DescribeInstanceTypes" => {
            set("instanceTypeSet", aws.describe_instance_types(token).await?, |kind| ec2_types::describe(&kind))
        }
        "DescribeInstanceTypeOfferings" => set(
            "instanceTypeOfferingSet",
            aws.describe_instance_type_offerings(token).await?,
            |at| json!({"instanceType": at.instance_type, "locationType": "availability-zone", "location": at.zone}),
        ),
        "DescribeSpotPriceHistory" => {
            set("spotPriceHistorySet", aws.describe_spot_price_history(aws.clock.now(), token).await?, |entry| {
                json!({
                    "instanceType": entry.offering.instance_type,
                    "availabilityZone": entry.offering.zone,
                    "productDescription": "Linux/UNIX",
                    "spotPrice": format!("{:.6}", entry.price.dollars()),
                    "timestamp": entry.since,
                })
            })
        }
        "DescribeSubnets" => {
            set("subnetSet", aws.describe_subnets(&form.filters(("SubnetId", "subnet-id")), token).await?, |subnet| {
                json!({
                    "subnetId": subnet.id,
                    "availabilityZone": subnet.zone,
                    "availabilityZoneId": subnet.zone_id,
                    "availableIpAddressCount": subnet.free_addresses,
                })
            })
        }
        "DescribeSecurityGroups" => {
            let groups = aws.describe_security_groups(&form.filters(("GroupId", "group-id")), token).await?;
            set("securityGroupInfo", groups, |group| json!({"groupId": group.id, "groupName": group.name}))
        }
        "DescribeImages" => {
            let images =
                aws.describe_images(&form.filters(("ImageId", "image-id")), &form.values("Owner"), token).await?;
            set(
                "imagesSet",
                images,
                |ami| json!({"imageId": ami.id, "name": ami.name, "architecture": ami.arch.ec2_name(), "creationDate": ami.created, "imageState": "available"}),
            )
        }
        "CreateLaunchTemplate" => {
            let name = form.text("LaunchTemplateName");
            aws.store_template(&name, template(form)?).await?;
            json!({"launchTemplate": {"launchTemplateName": name, "latestVersionNumber": 1}})
        }
        "DescribeLaunchTemplates" => {
            let names = aws
                .describe_launch_templates(&form.filters(("LaunchTemplateName", "launch-template-name")), token)
                .await?;
            set("launchTemplates", names, |name| json!({"launchTemplateName": name}))
        }
        "DeleteLaunchTemplate" => {
            aws.delete_launch_template(&form.text("LaunchTemplateName")).await.map(|()| json!({}))?
        }
        "CreateFleet" => create_fleet(aws, form).await?,
        "DescribeInstances" => {
            let found = aws.describe_instances(&form.filters(("InstanceId", "instance-id")), token).await?;
            set("reservationSet", found, |found| json!({"ownerId": account::ID, "instancesSet": [instance(found)]}))
        }
        "TerminateInstances" => {
            let ids = form.values("InstanceId");
            aws.terminate_instances(&ids).await?;
            let changed =
                ids.iter().map(|id| json!({"instanceId": id, "currentState": state(InstanceState::ShuttingDown)}));
            json!({"instancesSet": changed.collect::<Vec<_>>()})
        }
        _ => return Err(unknown_action(action)),
    })
}

fn template(form: &Form<'_>) -> CloudResult<Template> {
    let data = form.part("LaunchTemplateData");
    let user_data = BASE64_STANDARD.decode(data.text("UserData"));
    let user_data =
        user_data.map_err(|_| CloudError::refused("InvalidUserData.Malformed", "The user data is not base64"))?;
    let root = data.parts("BlockDeviceMapping").into_iter().find(|device| device.text("DeviceName") == ROOT_DEVICE);
    Ok(Template {
        image_id: data.text("ImageId"),
        instance_profile: data.text("IamInstanceProfile.Name"),
        security_group_ids: data.values("SecurityGroupId"),
        user_data: String::from_utf8_lossy(&user_data).into_owned(),
        root_gib: root.and_then(|root| root.text("Ebs.VolumeSize").parse::<i32>().ok()).map_or(IMAGE_GIB, i64::from),
        tags: form.tags("launch-template"),
    })
}

async fn create_fleet(aws: &SimulatedAws, form: &Form<'_>) -> CloudResult<Value> {
    let target = form.part("TargetCapacitySpecification");
    let terms =
        CapacityType::named(&target.text("DefaultTargetCapacityType")).filter(|_| form.text("Type") == "instant");
    let terms = terms.ok_or_else(|| {
        CloudError::refused("InvalidParameterValue", "Only instant spot or on-demand fleets are served")
    })?;
    let mut overrides = Vec::new();
    for config in form.parts("LaunchTemplateConfigs") {
        overrides.extend(config.parts("Overrides").iter().map(|entry| FleetOverride {
            template: config.text("LaunchTemplateSpecification.LaunchTemplateName"),
            instance_type: entry.text("InstanceType"),
            zone: entry.text("AvailabilityZone"),
            subnet_id: entry.text("SubnetId"),
        }));
    }
    let request = FleetRequest {
        client_token: form.text("ClientToken"),
        count: target.text("TotalTargetCapacity").parse().unwrap_or(0),
        capacity_type: terms,
        overrides,
        tags: form.tags("instance"),
    };
    let result = aws.create_fleet(&request).await?;
    let place = |entry: &FleetOverride| json!({"overrides": {"instanceType": entry.instance_type, "subnetId": entry.subnet_id, "availabilityZone": entry.zone}});
    let instances = result.instances.iter().map(|(id, entry)| {
        json!({"instanceIds": [id], "instanceType": entry.instance_type, "lifecycle": terms, "launchTemplateAndOverrides": place(entry)})
    });
    let errors = result.errors.iter().map(|error| {
        json!({"errorCode": error.code, "errorMessage": error.message, "lifecycle": terms, "launchTemplateAndOverrides": error.tried.as_ref().map(place)})
    });
    Ok(json!({"fleetInstanceSet": instances.collect::<Vec<_>>(), "errorSet": errors.collect::<Vec<_>>()}))
}

fn state(state: InstanceState) -> Value {
    json!({"name": state, "code": InstanceState::ALL.iter().position(|known| *known == state).map(|at| 16 * at)})
}

/// It has no address, as nothing runs there.
fn instance(instance: Instance) -> Value {
    let is_spot = instance.capacity_type == CapacityType::Spot;
    json!({
        "instanceId": instance.id,
        "instanceType": instance.instance_type,
        "imageId": instance.image_id,
        "instanceState": state(instance.state),
        "launchTime": instance.launched_at,
        "placement": {"availabilityZone": instance.zone},
        "instanceLifecycle": is_spot.then_some("spot"),
        "spotInstanceRequestId": is_spot.then(|| format!("sir{}", &instance.id[1..])),
        "tagSet": instance.tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect::<Vec<_>>(),
    })
}
