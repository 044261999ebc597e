//! EC2's query protocol.

use axum::http::StatusCode;
use axum::response::Response;
use fleetwright_actors::ports::Cloud;
use fleetwright_actors::ports::cloud::{Ami, CloudResult, Instance, InstanceHealth, InstanceState, Page};
use fleetwright_engine::api::{PlacementGroupSelector, ReservationStatus};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::offerings::places::PlacementGroup;
use serde_json::{Value, json};

use super::form::Form;
use super::{describe, ec2_launch, ec2_types, unknown_action, xml};
use crate::aws::template::no_template;
use crate::aws::{REGION, SimulatedAws, account, capacity};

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

async fn dry_run(aws: &SimulatedAws, action: &str, form: &Form<'_>) -> CloudResult<()> {
    let name = form.text("LaunchTemplateName");
    aws.answer(action, |state, now| match action {
        "CreateLaunchTemplate" => state.may_store_template(&name, &ec2_launch::template(form)?),
        "DeleteLaunchTemplate" => state.may_delete_template(&name),
        "CreateTags" => {
            state.may_change("CreateTags", &form.text("ResourceId.1"), &form.tag_list("Tag"), now).map(drop)
        }
        "TerminateInstances" => {
            state.may_change("TerminateInstances", &form.text("InstanceId.1"), &Default::default(), now).map(drop)
        }
        _ => Ok(()),
    })
    .await
}

pub async fn call(aws: &SimulatedAws, action: &str, form: &Form<'_>) -> CloudResult<Value> {
    if form.text("DryRun") == "true" && !["CreateFleet", "RunInstances"].contains(&action) {
        return dry_run(aws, action, form).await.and(Err(ec2_launch::dry_run_passed()));
    }
    let token = form.get("NextToken");
    Ok(match action {
        "DescribeAvailabilityZones" => {
            aws.answer(action, |_, _| Ok(())).await?;
            let zone = |name, id| json!({"zoneName": name, "zoneId": id, "regionName": REGION});
            json!({"availabilityZoneInfo": Vec::from_iter(aws.market.zones.iter().map(|(name, own)| zone(name, &own.id)))})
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
            let subnets = aws.describe_subnets(&form.filters_and_ids("SubnetId", "subnet-id"), token).await?;
            set("subnetSet", subnets, |subnet| {
                json!({
                    "subnetId": subnet.id,
                    "availabilityZone": subnet.zone,
                    "availabilityZoneId": subnet.zone_id,
                    "availableIpAddressCount": subnet.free_addresses,
                })
            })
        }
        "DescribeSecurityGroups" => {
            let groups = aws.describe_security_groups(&form.filters_and_ids("GroupId", "group-id"), token).await?;
            set("securityGroupInfo", groups, |group| json!({"groupId": group.id, "groupName": group.name}))
        }
        "DescribeImages" => {
            let filters = form.filters_and_ids("ImageId", "image-id");
            set("imagesSet", aws.describe_images(&filters, &form.values("Owner"), token).await?, image)
        }
        "CreateLaunchTemplate" => {
            let name = form.text("LaunchTemplateName");
            aws.store_template(&name, ec2_launch::template(form)?).await?;
            json!({"launchTemplate": {"launchTemplateName": name, "latestVersionNumber": 1}})
        }
        "DescribeLaunchTemplates" => {
            let filters = form.filters_and_ids("LaunchTemplateName", "launch-template-name");
            let names = aws.describe_launch_templates(&filters, token).await?;
            if let Some(name) = form.values("LaunchTemplateName").iter().find(|name| !names.items.contains(name)) {
                return Err(no_template(name));
            }
            set("launchTemplates", names, |name| json!({"launchTemplateName": name}))
        }
        "DeleteLaunchTemplate" => {
            aws.delete_launch_template(&form.text("LaunchTemplateName")).await.map(|()| json!({}))?
        }
        "CreateFleet" => ec2_launch::create_fleet(aws, form).await?,
        "RunInstances" => ec2_launch::run_instances(aws, form).await?,
        "CreateTags" => {
            for id in form.values("ResourceId") {
                aws.create_tags(&id, &form.tag_list("Tag")).await?;
            }
            json!({"return": true})
        }
        "DescribeCapacityReservations" => {
            let id = form.get("CapacityReservationId.1");
            let found = aws.describe_capacity_reservations(id.as_deref(), &form.filters(), token).await?;
            set("capacityReservationSet", found, reservation)
        }
        "DescribePlacementGroups" => {
            let selector = PlacementGroupSelector { name: form.get("GroupName.1"), id: form.get("GroupId.1") };
            let found = aws.describe_placement_group(&selector).await?;
            json!({"placementGroupSet": Vec::from_iter(found.map(placement_group))})
        }
        "DescribeInstanceStatus" => {
            set("instanceStatusSet", aws.describe_instance_status(&form.filters(), token).await?, health)
        }
        "DescribeInstances" => {
            let found = match (&form.values("InstanceId")[..], &form.parts("Filter")[..]) {
                ([id], []) => Page { items: vec![aws.describe_instance(id).await?], next: None },
                _ => aws.describe_instances(&form.filters_and_ids("InstanceId", "instance-id"), token).await?,
            };
            // An unknown id fails the call if it is an argument, and not if it is in a filter.
            let mut ids = form.values("InstanceId").into_iter().filter(|id| !aws.is_bystander(id));
            ids.try_for_each(|id| aws.state().find(&id, aws.clock.now()).map(drop))?;
            let owned = |found| json!({"ownerId": account::ID, "instancesSet": [instance(aws, found)]});
            set("reservationSet", found, owned)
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

fn image(Ami { id, name, arch, created, .. }: Ami) -> Value {
    json!({"imageId": id, "name": name, "architecture": arch.ec2_name(), "creationDate": created, "imageState": "available"})
}

fn state(state: InstanceState) -> Value {
    json!({"name": state, "code": InstanceState::ALL.iter().position(|known| *known == state).map(|at| 16 * at)})
}

fn placement_group(PlacementGroup { id, strategy, partitions }: PlacementGroup) -> Value {
    let (name, partitions) = (capacity::group_name(strategy), (partitions > 0).then_some(partitions));
    json!({"groupId": id, "groupName": name, "state": "available", "strategy": strategy.name(), "partitionCount": partitions})
}

fn reservation((status, available): (ReservationStatus, u32)) -> Value {
    json!({
        "capacityReservationId": status.id,
        "ownerId": status.owner_id,
        "instanceType": status.instance_type,
        "availabilityZone": status.availability_zone,
        "availableInstanceCount": available,
        "instanceMatchCriteria": status.instance_match_criteria,
        "reservationType": status.reservation_type,
        "interruptible": status.interruptible,
        "endDate": status.end_time,
        "state": "active",
    })
}

fn health(InstanceHealth { id, impaired_since, events }: InstanceHealth) -> Value {
    let check = |since: Option<jiff::Timestamp>| {
        let (whole, detail) = if since.is_some() { ("impaired", "failed") } else { ("ok", "passed") };
        json!({"status": whole, "details": [{"name": "reachability", "status": detail, "impairedSince": since}]})
    };
    let events =
        Vec::from_iter(events.iter().map(|begins| json!({"code": "instance-retirement", "notBefore": begins})));
    json!({"instanceId": id, "instanceState": state(InstanceState::Running), "instanceStatus": check(impaired_since), "systemStatus": check(None), "eventsSet": events})
}

fn instance(aws: &SimulatedAws, instance: Instance) -> Value {
    let machine = aws.state().instances.iter().map(|record| &record.machine).find(|own| own.id == instance.id).cloned();
    let (machine, template) = (machine.as_deref(), machine.as_ref().map(|own| &own.template));
    let group = account::security_group();
    let is_spot = instance.capacity_type == CapacityType::Spot;
    json!({
        "instanceId": instance.id,
        "instanceType": instance.instance_type,
        "imageId": instance.image_id,
        "instanceState": state(instance.state),
        "stateReason": instance.state_reason.as_ref().map(|reason| json!({"code": reason.split(':').next(), "message": reason})),
        "privateIpAddress": instance.private_address,
        "launchTime": instance.launched_at,
        "placement": {
            "availabilityZone": instance.zone,
            "availabilityZoneId": machine.map(|own| &own.zone_id),
            "groupId": template.map(|own| &own.placement_group),
            "partitionNumber": template.map(|own| own.partition),
            "tenancy": template.and_then(|own| own.fields.get("Placement.Tenancy")),
        },
        "subnetId": machine.map(|own| &own.subnet_id),
        "groupSet": [{"groupId": group.id, "groupName": group.name}],
        "capacityReservationId": instance.reservation,
        "capacityReservationSpecification": instance.reservation.as_ref().map(|_| json!({"capacityReservationPreference": "capacity-reservations-only"})),
        "instanceLifecycle": is_spot.then_some("spot"),
        "spotInstanceRequestId": is_spot.then(|| format!("sir{}", &instance.id[1..])),
        "tagSet": instance.tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect::<Vec<_>>(),
    })
}
