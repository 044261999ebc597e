//! The account behind the [`Cloud`] port. The HTTP server goes through these too.

use std::time::Duration;

use async_trait::async_trait;
use fleetwright_actors::ports::Cloud;
use fleetwright_actors::ports::cloud::{
    Ami, CloudError, CloudResult, EksCluster, Filter, FleetRequest, FleetResult, Instance, InstanceHealth, Page,
    Parameter, Product, QueueMessage, SecurityGroup, Shift, SpotPrice, Subnet, Token, TypeInZone,
};
use fleetwright_actors::ports::template::LaunchTemplate;
use fleetwright_engine::api::{PlacementGroupSelector, ReservationStatus, Tags};
use fleetwright_engine::catalog::InstanceType;
use fleetwright_engine::offerings::places::PlacementGroup;
use fleetwright_engine::price::Price;
use jiff::Timestamp;

use super::filters::{Filters, page};
use super::instances::no_instance;
use super::policy::Request;
use super::{Image, SimulatedAws, account, capacity, images};
use crate::faults::{Fault, FaultKind};

fn check_queue(name_or_url: &str) -> CloudResult<()> {
    match name_or_url.rsplit('/').next() {
        Some(account::QUEUE_NAME) => Ok(()),
        _ => Err(CloudError::refused("QueueDoesNotExist", "There is no such queue")),
    }
}

fn offering(zone: &str, instance_type: &str) -> TypeInZone {
    TypeInZone { instance_type: instance_type.to_owned(), zone: zone.to_owned() }
}

#[async_trait]
impl Cloud for SimulatedAws {
    fn region(&self) -> &str {
        account::REGION
    }

    async fn describe_instance_types(&self, token: Token) -> CloudResult<Page<InstanceType>> {
        let types = self.market.types.iter().map(Some);
        let found = self.list("DescribeInstanceTypes", |_, _| page(types, &token, 100)).await?;
        Ok(Page { items: found.items.into_iter().cloned().collect(), next: found.next })
    }

    async fn describe_instance_type_offerings(&self, token: Token) -> CloudResult<Page<TypeInZone>> {
        self.list("DescribeInstanceTypeOfferings", |_, _| {
            let zones = self.market.zones.iter();
            page(zones.flat_map(|(name, zone)| zone.types.iter().map(|kind| Some(offering(name, kind)))), &token, 1000)
        })
        .await
    }

    async fn describe_spot_price_history(&self, at: Timestamp, token: Token) -> CloudResult<Page<SpotPrice>> {
        self.list("DescribeSpotPriceHistory", |_, _| {
            let all = self.market.zones.iter().flat_map(|(name, zone)| {
                zone.spot_prices
                    .iter()
                    .map(|(kind, price)| Some(SpotPrice { offering: offering(name, kind), price: *price, since: at }))
            });
            page(all, &token, 1000)
        })
        .await
    }

    async fn get_products(&self, product: Product, token: Token) -> CloudResult<Page<(String, Price)>> {
        self.list("GetProducts", |_, _| {
            let all = self.market.on_demand_prices.iter().map(|(kind, price)| {
                (kind.contains(".metal") == (product == Product::BareMetal)).then(|| (kind.clone(), *price))
            });
            page(all, &token, 100)
        })
        .await
    }

    async fn describe_subnets(&self, filters: &[Filter], token: Token) -> CloudResult<Page<Subnet>> {
        self.list("DescribeSubnets", |state, now| {
            let filters = Filters::new(filters, ["subnet-id", "availability-zone"])?;
            let describe = |own: &capacity::Subnet| {
                filters.pass([&own.id, own.zone], &own.tags).then(|| Subnet {
                    id: own.id.clone(),
                    zone: own.zone.to_owned(),
                    zone_id: self.market.zones.get(own.zone).and_then(|zone| zone.id.clone()),
                    free_addresses: state.free_in(own, now),
                })
            };
            page(state.subnets.iter().map(describe), &token, 2)
        })
        .await
    }

    async fn describe_security_groups(&self, filters: &[Filter], token: Token) -> CloudResult<Page<SecurityGroup>> {
        self.list("DescribeSecurityGroups", |_, _| {
            let (filters, group) = (Filters::new(filters, ["group-id", "group-name"])?, account::security_group());
            let passes = filters.pass([&group.id, &group.name], &account::discovery_tags(account::CLUSTER_NAME));
            page([passes.then_some(group)], &token, 1)
        })
        .await
    }

    async fn describe_images(&self, filters: &[Filter], owners: &[String], token: Token) -> CloudResult<Page<Ami>> {
        self.list("DescribeImages", |state, _| {
            let filters = Filters::new(filters, ["image-id", "name", "state"])?;
            let is_owned = owners.is_empty() || owners.iter().any(|owner| owner == "amazon");
            let shown = |Image { ami, .. }| {
                (is_owned && filters.pass([&ami.id, &ami.name, "available"], &Tags::new())).then_some(ami)
            };
            page(images::all(&self.cluster.version, state.release).into_iter().map(shown), &token, 3)
        })
        .await
    }

    async fn get_parameter(&self, name: &str) -> CloudResult<Parameter> {
        let missing = || CloudError::refused("ParameterNotFound", format!("There is no parameter {name}"));
        self.answer("GetParameter", |state, _| {
            let owner = if name.starts_with("/aws/") { "" } else { account::ID };
            let arn = format!("arn:aws:ssm:{}:{owner}:parameter/{}", account::REGION, name.trim_start_matches('/'));
            state.authorize([Request::new("ssm:GetParameter", arn)])?;
            let value = images::parameter(&self.cluster.version, state.release, name).ok_or_else(missing)?;
            Ok(Parameter { value, changed_at: Some(state.released_at) })
        })
        .await
    }

    async fn describe_cluster(&self, name: &str) -> CloudResult<EksCluster> {
        self.answer("DescribeCluster", |_, _| match name {
            account::CLUSTER_NAME => Ok(self.cluster.clone()),
            _ => Err(CloudError::refused("ResourceNotFoundException", format!("There is no cluster {name}"))),
        })
        .await
    }

    async fn get_zonal_shifts(&self, cluster_arn: &str) -> CloudResult<Vec<Shift>> {
        self.answer("GetManagedResource", |state, now| {
            let request = Request::new("arc-zonal-shift:GetManagedResource", "*");
            state.authorize([request.with("arc-zonal-shift:ResourceIdentifier", cluster_arn)])?;
            // A shift lasts three days at most, and is then extended.
            let latest = fleetwright_engine::duration::after(now, Duration::from_secs(3 * 86_400));
            let shifts = state.faults.iter().filter(|(fault, ends)| fault.kind == FaultKind::ZonalShift && now < *ends);
            let shift = |(fault, ends): &(Fault, Timestamp)| {
                let zone_id = self.market.zones.get(fault.scope.zone.as_ref()?)?.id.clone()?;
                Some(Shift { zone_id, expires: latest.min(*ends) })
            };
            Ok(shifts.filter_map(shift).collect())
        })
        .await
    }

    async fn describe_capacity_reservations(
        &self,
        id: Option<&str>,
        filters: &[Filter],
        token: Token,
    ) -> CloudResult<Page<(ReservationStatus, u32)>> {
        self.list("DescribeCapacityReservations", |state, now| state.describe_reservations(id, filters, &token, now))
            .await
    }

    async fn describe_placement_group(&self, selector: &PlacementGroupSelector) -> CloudResult<Option<PlacementGroup>> {
        let is_it = |group: &PlacementGroup| {
            selector.name == Some(capacity::group_name(group.strategy)) || selector.id.as_ref() == Some(&group.id)
        };
        let missing = || CloudError::refused("InvalidPlacementGroup.Unknown", "There is no such placement group");
        let found = capacity::placement_groups().into_iter().find(is_it).ok_or_else(missing);
        self.answer("DescribePlacementGroups", |_, _| found.map(Some)).await
    }

    async fn get_instance_profile(&self, name: &str) -> CloudResult<Option<String>> {
        self.answer("GetInstanceProfile", |state, _| state.role_of_profile(name)).await
    }

    async fn list_instance_profiles(&self, path: &str, token: Token) -> CloudResult<Page<String>> {
        self.list("ListInstanceProfiles", |state, _| {
            let names = state.profiles.iter().map(|(name, own)| own.path.starts_with(path).then(|| name.clone()));
            page(names, &token, 100)
        })
        .await
    }

    async fn create_instance_profile(&self, name: &str, path: &str, tags: &Tags) -> CloudResult<()> {
        self.answer("CreateInstanceProfile", |state, _| state.create_profile(name, path, tags)).await
    }

    async fn add_role_to_instance_profile(&self, name: &str, role: &str) -> CloudResult<()> {
        self.answer("AddRoleToInstanceProfile", |state, now| state.add_role(name, role, now)).await
    }

    async fn remove_role_from_instance_profile(&self, name: &str, role: &str) -> CloudResult<()> {
        self.answer("RemoveRoleFromInstanceProfile", |state, _| state.remove_role(name, role)).await
    }

    async fn delete_instance_profile(&self, name: &str) -> CloudResult<()> {
        self.answer("DeleteInstanceProfile", |state, _| state.delete_profile(name)).await
    }

    async fn create_launch_template(&self, name: &str, template: &LaunchTemplate) -> CloudResult<()> {
        self.store_template(name, template.into()).await
    }

    async fn describe_launch_templates(&self, filters: &[Filter], token: Token) -> CloudResult<Page<String>> {
        self.list("DescribeLaunchTemplates", |state, _| {
            let filters = Filters::new(filters, ["launch-template-name"])?;
            let names = state.templates.iter().map(|(name, own)| filters.pass([name], &own.tags).then(|| name.clone()));
            page(names, &token, 200)
        })
        .await
    }

    async fn delete_launch_template(&self, name: &str) -> CloudResult<()> {
        self.answer("DeleteLaunchTemplate", |state, _| {
            state.may_delete_template(name)?;
            state.templates.remove(name);
            Ok(())
        })
        .await
    }

    async fn dry_run_fleet(&self, request: &FleetRequest) -> CloudResult<()> {
        self.answer("CreateFleet", |state, now| state.check_fleet(request, now)).await
    }

    async fn dry_run_instance(&self, request: &FleetRequest) -> CloudResult<()> {
        self.try_instance(request, None).await
    }

    async fn create_tags(&self, instance: &str, tags: &Tags) -> CloudResult<()> {
        self.answer("CreateTags", |state, now| state.add_tags(instance, tags, now)).await
    }

    async fn describe_instance_status(&self, filters: &[Filter], token: Token) -> CloudResult<Page<InstanceHealth>> {
        self.list("DescribeInstanceStatus", |state, now| state.describe_health(filters, &token, now)).await
    }

    async fn create_fleet(&self, request: &FleetRequest) -> CloudResult<FleetResult> {
        self.launch_fleet(request).await
    }

    async fn describe_instances(&self, filters: &[Filter], token: Token) -> CloudResult<Page<Instance>> {
        self.list("DescribeInstances", |state, now| state.describe_instances(filters, &token, now)).await
    }

    async fn describe_instance(&self, id: &str) -> CloudResult<Instance> {
        self.answer("DescribeInstances", |state, now| {
            let found = state.describe_instances(&[Filter::new("instance-id", [id])], &None, now)?;
            found.items.into_iter().next().ok_or_else(|| no_instance(id))
        })
        .await
    }

    async fn terminate_instances(&self, ids: &[String]) -> CloudResult<()> {
        self.answer("TerminateInstances", |state, now| {
            state.terminate(ids, now).map(|()| self.queue_changed.notify_waiters())
        })
        .await
    }

    async fn get_queue_url(&self, name: &str) -> CloudResult<String> {
        self.answer("GetQueueUrl", |_, _| check_queue(name).map(|()| format!("/{}/{name}", account::ID))).await
    }

    async fn receive_messages(&self, queue_url: &str, wait_seconds: u32) -> CloudResult<Vec<QueueMessage>> {
        self.serve("ReceiveMessage", &[], async {
            check_queue(queue_url)?;
            Ok(self.long_poll(Duration::from_secs(wait_seconds.min(20).into())).await)
        })
        .await
    }

    async fn delete_message(&self, queue_url: &str, receipt: &str) -> CloudResult<()> {
        self.answer("DeleteMessage", |state, _| check_queue(queue_url).map(|()| state.queue.delete(receipt))).await
    }
}
