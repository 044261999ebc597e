//! One SDK call for each method of the port.

use async_trait::async_trait;
use aws_sdk_ec2::operation::create_launch_template::builders::CreateLaunchTemplateFluentBuilder;
use aws_sdk_ec2::operation::run_instances::builders::RunInstancesFluentBuilder;
use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types::{self as ec2, ResourceType};
use fleetwright_actors::ports::Cloud;
use fleetwright_actors::ports::cloud::{
    Ami, CloudError, CloudResult, EksCluster, Filter, FleetRequest, FleetResult, Instance, InstanceHealth, Page,
    Parameter, Product, QueueMessage, SecurityGroup, Shift, SpotPrice, Subnet, Token, TypeInZone,
};
use fleetwright_actors::ports::template::LaunchTemplate;
use fleetwright_engine::api::{PlacementGroupSelector, ReservationStatus, Tags};
use fleetwright_engine::catalog::{Arch, InstanceType};
use fleetwright_engine::offerings::places::PlacementGroup;
use fleetwright_engine::price::Price;
use jiff::Timestamp;

use super::errors::{dry_run, failure, lacking};
use super::{Sdk, requests, responses, template};

/// A notice that is not dealt with in this many seconds is delivered again.
const VISIBILITY_SECONDS: i32 = 20;

fn page<A, T>(items: Option<Vec<A>>, next: Token, convert: impl FnMut(A) -> Option<T>) -> CloudResult<Page<T>> {
    Ok(Page { items: items.into_iter().flatten().filter_map(convert).collect(), next })
}

/// An unreadable instance is an error, as one that was passed over would read as gone.
fn instances(reservations: Option<Vec<ec2::Reservation>>) -> impl Iterator<Item = CloudResult<Instance>> {
    let listed = reservations.into_iter().flatten().flat_map(|reservation| reservation.instances).flatten();
    listed.map(|instance| responses::instance(instance).ok_or_else(|| lacking("an instance's state")))
}

fn invalid(error: impl ToString) -> CloudError {
    CloudError::refused("InvalidRequest", error)
}

impl Sdk {
    pub(super) fn template_call(&self, name: &str, template: &LaunchTemplate) -> CreateLaunchTemplateFluentBuilder {
        let call = self.ec2.create_launch_template().launch_template_name(name);
        let call = call.tag_specifications(requests::tag_specification(ResourceType::LaunchTemplate, &template.tags));
        call.launch_template_data(template::data(template, &self.region))
    }

    /// For the first override. A launch with interfaces takes its subnet on the first of them.
    pub(super) fn instance_dry_run(
        &self,
        request: &FleetRequest,
        interface: ec2::builders::InstanceNetworkInterfaceSpecificationBuilder,
    ) -> CloudResult<RunInstancesFluentBuilder> {
        let place = request.overrides.first().ok_or_else(|| invalid("there is nothing to launch"))?;
        let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface];
        Ok((self.ec2.run_instances().dry_run(true).min_count(1).max_count(1))
            .instance_type(place.instance_type.as_str().into())
            .network_interfaces(interface.device_index(0).subnet_id(&place.subnet_id).build())
            .set_tag_specifications(Some(tagged.map(|kind| requests::tag_specification(kind, &request.tags)).into())))
    }
}

#[async_trait]
impl Cloud for Sdk {
    fn region(&self) -> &str {
        &self.region
    }

    async fn describe_instance_types(&self, token: Token) -> CloudResult<Page<InstanceType>> {
        let filters = [
            Filter::new("supported-virtualization-type", ["hvm"]),
            Filter::new("processor-info.supported-architecture", Arch::ALL.map(Arch::ec2_name)),
        ];
        let call = self.ec2.describe_instance_types().set_filters(requests::filters(&filters));
        let answer = call.max_results(100).set_next_token(token).send().await.map_err(failure)?;
        page(answer.instance_types, answer.next_token, responses::instance_type)
    }

    async fn describe_instance_type_offerings(&self, token: Token) -> CloudResult<Page<TypeInZone>> {
        let call = self.ec2.describe_instance_type_offerings().location_type(ec2::LocationType::AvailabilityZone);
        let answer = call.max_results(1000).set_next_token(token).send().await.map_err(failure)?;
        page(answer.instance_type_offerings, answer.next_token, responses::offering)
    }

    async fn describe_spot_price_history(&self, at: Timestamp, token: Token) -> CloudResult<Page<SpotPrice>> {
        let call = self.ec2.describe_spot_price_history().start_time(DateTime::from_secs(at.as_second()));
        let call = call.product_descriptions("Linux/UNIX").product_descriptions("Linux/UNIX (Amazon VPC)");
        let answer = call.max_results(1000).set_next_token(token).send().await.map_err(failure)?;
        page(answer.spot_price_history, answer.next_token, responses::spot_price)
    }

    async fn get_products(&self, product: Product, token: Token) -> CloudResult<Page<(String, Price)>> {
        use aws_sdk_pricing::types::{Filter, FilterType};
        let mut call = self.pricing.get_products().service_code("AmazonEC2");
        for (field, value) in requests::product_terms(product, &self.region) {
            let term = Filter::builder().r#type(FilterType::TermMatch).field(field).value(value);
            call = call.filters(term.build().map_err(invalid)?);
        }
        let answer = call.max_results(100).set_next_token(token).send().await.map_err(failure)?;
        page(answer.price_list, answer.next_token, responses::product)
    }

    async fn describe_subnets(&self, filters: &[Filter], token: Token) -> CloudResult<Page<Subnet>> {
        let call = self.ec2.describe_subnets().set_filters(requests::filters(filters));
        let answer = call.max_results(500).set_next_token(token).send().await.map_err(failure)?;
        page(answer.subnets, answer.next_token, responses::subnet)
    }

    async fn describe_security_groups(&self, filters: &[Filter], token: Token) -> CloudResult<Page<SecurityGroup>> {
        let call = self.ec2.describe_security_groups().set_filters(requests::filters(filters));
        let answer = call.max_results(500).set_next_token(token).send().await.map_err(failure)?;
        page(answer.security_groups, answer.next_token, |group| {
            Some(SecurityGroup { id: group.group_id?, name: group.group_name.unwrap_or_default() })
        })
    }

    async fn describe_images(&self, filters: &[Filter], owners: &[String], token: Token) -> CloudResult<Page<Ami>> {
        let call = self.ec2.describe_images().set_filters(requests::filters(filters)).include_deprecated(true);
        let call = call.set_owners((!owners.is_empty()).then(|| owners.to_vec()));
        let answer = call.max_results(1000).set_next_token(token).send().await.map_err(failure)?;
        page(answer.images, answer.next_token, responses::image)
    }

    async fn get_parameter(&self, name: &str) -> CloudResult<Parameter> {
        let answer = self.ssm.get_parameter().name(name).send().await.map_err(failure)?;
        let read = |own: aws_sdk_ssm::types::Parameter| {
            Some(Parameter { value: own.value?, changed_at: responses::time(own.last_modified_date) })
        };
        answer.parameter.and_then(read).ok_or_else(|| lacking("the parameter's value"))
    }

    async fn describe_cluster(&self, name: &str) -> CloudResult<EksCluster> {
        let answer = self.eks.describe_cluster().name(name).send().await.map_err(failure)?;
        let read = |cluster: aws_sdk_eks::types::Cluster| {
            let network = cluster.kubernetes_network_config?;
            Some(EksCluster {
                arn: cluster.arn.unwrap_or_default(),
                endpoint: cluster.endpoint?,
                certificate_authority: cluster.certificate_authority?.data?,
                service_cidr: network.service_ipv4_cidr.or(network.service_ipv6_cidr)?,
                version: cluster.version?,
            })
        };
        let cluster = answer.cluster.and_then(read);
        cluster.ok_or_else(|| lacking("the cluster's endpoint, authority, service range or version"))
    }

    async fn get_zonal_shifts(&self, cluster_arn: &str) -> CloudResult<Vec<Shift>> {
        use aws_sdk_arczonalshift::types::{AppliedStatus, AutoshiftAppliedStatus};
        let answer =
            self.zonal_shift.get_managed_resource().resource_identifier(cluster_arn).send().await.map_err(failure)?;
        let mut shifts = Vec::new();
        for shift in answer.zonal_shifts().iter().filter(|shift| shift.applied_status == AppliedStatus::Applied) {
            if let Ok(expires) = Timestamp::from_second(shift.expiry_time.secs()) {
                shifts.push(Shift { zone_id: shift.away_from.clone(), expires });
            }
        }
        for shift in answer.autoshifts().iter().filter(|own| own.applied_status == AutoshiftAppliedStatus::Applied) {
            shifts.push(Shift { zone_id: shift.away_from.clone(), expires: Timestamp::MAX });
        }
        Ok(shifts)
    }

    async fn describe_capacity_reservations(
        &self,
        id: Option<&str>,
        filters: &[Filter],
        token: Token,
    ) -> CloudResult<Page<(ReservationStatus, u32)>> {
        let call = self.ec2.describe_capacity_reservations().set_filters(requests::filters(filters));
        // EC2 takes no page size beside ids.
        let call = if let Some(id) = id { call.capacity_reservation_ids(id) } else { call.max_results(1000) };
        let answer = call.set_next_token(token).send().await.map_err(failure)?;
        page(answer.capacity_reservations, answer.next_token, responses::reservation)
    }

    async fn describe_placement_group(&self, selector: &PlacementGroupSelector) -> CloudResult<Option<PlacementGroup>> {
        let [names, ids] = [&selector.name, &selector.id].map(|given| given.clone().map(|one| vec![one]));
        let call = self.ec2.describe_placement_groups().set_group_names(names).set_group_ids(ids);
        let answer = call.send().await.map_err(failure)?;
        Ok(answer.placement_groups.into_iter().flatten().find_map(responses::placement_group))
    }

    async fn get_instance_profile(&self, name: &str) -> CloudResult<Option<String>> {
        let answer = self.iam.get_instance_profile().instance_profile_name(name).send().await.map_err(failure)?;
        let profile = answer.instance_profile.ok_or_else(|| lacking("the profile"))?;
        Ok(profile.roles.into_iter().next().map(|role| role.role_name))
    }

    async fn list_instance_profiles(&self, path: &str, token: Token) -> CloudResult<Page<String>> {
        let answer =
            self.iam.list_instance_profiles().path_prefix(path).set_marker(token).send().await.map_err(failure)?;
        let next = if answer.is_truncated { answer.marker } else { None };
        // These are about to be deleted, so the prefix is not left to the server alone.
        let profiles = answer.instance_profiles.into_iter().filter(|profile| profile.path.starts_with(path));
        Ok(Page { items: profiles.map(|profile| profile.instance_profile_name).collect(), next })
    }

    async fn create_instance_profile(&self, name: &str, path: &str, tags: &Tags) -> CloudResult<()> {
        let mut call = self.iam.create_instance_profile().instance_profile_name(name).path(path);
        for (key, value) in tags {
            call = call.tags(aws_sdk_iam::types::Tag::builder().key(key).value(value).build().map_err(invalid)?);
        }
        call.send().await.map(drop).map_err(failure)
    }

    async fn add_role_to_instance_profile(&self, name: &str, role: &str) -> CloudResult<()> {
        let call = self.iam.add_role_to_instance_profile().instance_profile_name(name).role_name(role);
        call.send().await.map(drop).map_err(failure)
    }

    async fn remove_role_from_instance_profile(&self, name: &str, role: &str) -> CloudResult<()> {
        let call = self.iam.remove_role_from_instance_profile().instance_profile_name(name).role_name(role);
        call.send().await.map(drop).map_err(failure)
    }

    async fn delete_instance_profile(&self, name: &str) -> CloudResult<()> {
        self.iam.delete_instance_profile().instance_profile_name(name).send().await.map(drop).map_err(failure)
    }

    async fn create_launch_template(&self, name: &str, template: &LaunchTemplate) -> CloudResult<()> {
        self.template_call(name, template).send().await.map(drop).map_err(failure)
    }

    async fn describe_launch_templates(&self, filters: &[Filter], token: Token) -> CloudResult<Page<String>> {
        let call = self.ec2.describe_launch_templates().set_filters(requests::filters(filters));
        let answer = call.max_results(200).set_next_token(token).send().await.map_err(failure)?;
        page(answer.launch_templates, answer.next_token, |template| template.launch_template_name)
    }

    async fn delete_launch_template(&self, name: &str) -> CloudResult<()> {
        self.ec2.delete_launch_template().launch_template_name(name).send().await.map(drop).map_err(failure)
    }

    async fn create_fleet(&self, request: &FleetRequest) -> CloudResult<FleetResult> {
        let call = requests::fleet(self.ec2.create_fleet(), request).client_token(&request.client_token);
        let answer = call.send().await.map_err(failure)?;
        responses::fleet(request, answer.instances(), answer.errors())
    }

    async fn dry_run_fleet(&self, request: &FleetRequest) -> CloudResult<()> {
        dry_run(requests::fleet(self.ec2.create_fleet(), request).dry_run(true).send().await.map_err(failure))
    }

    async fn dry_run_instance(&self, request: &FleetRequest) -> CloudResult<()> {
        let name = request.overrides.first().map(|place| place.template.clone());
        let template = ec2::LaunchTemplateSpecification::builder().set_launch_template_name(name);
        let call = self.instance_dry_run(request, Default::default())?;
        let call = call.launch_template(template.version(requests::TEMPLATE_VERSION).build());
        dry_run(call.send().await.map_err(failure))
    }

    async fn create_tags(&self, instance: &str, tags: &Tags) -> CloudResult<()> {
        let call = self.ec2.create_tags().resources(instance).set_tags(requests::tags(tags));
        call.send().await.map(drop).map_err(failure)
    }

    async fn describe_instance_status(&self, filters: &[Filter], token: Token) -> CloudResult<Page<InstanceHealth>> {
        let call = self.ec2.describe_instance_status().set_filters(requests::filters(filters));
        let answer = call.max_results(1000).set_next_token(token).send().await.map_err(failure)?;
        page(answer.instance_statuses, answer.next_token, responses::health)
    }

    async fn describe_instances(&self, filters: &[Filter], token: Token) -> CloudResult<Page<Instance>> {
        let call = self.ec2.describe_instances().set_filters(requests::filters(filters));
        let answer = call.max_results(1000).set_next_token(token).send().await.map_err(failure)?;
        Ok(Page { items: instances(answer.reservations).collect::<CloudResult<_>>()?, next: answer.next_token })
    }

    async fn describe_instance(&self, id: &str) -> CloudResult<Instance> {
        let answer = self.ec2.describe_instances().instance_ids(id).send().await.map_err(failure)?;
        // EC2 may list nothing for an instance that ended long ago.
        let gone = || CloudError::refused("InvalidInstanceID.NotFound", format!("EC2 no longer has {id}"));
        instances(answer.reservations).next().ok_or_else(gone)?
    }

    async fn terminate_instances(&self, ids: &[String]) -> CloudResult<()> {
        self.ec2.terminate_instances().set_instance_ids(Some(ids.to_vec())).send().await.map(drop).map_err(failure)
    }

    async fn get_queue_url(&self, name: &str) -> CloudResult<String> {
        let answer = self.sqs.get_queue_url().queue_name(name).send().await.map_err(failure)?;
        answer.queue_url.ok_or_else(|| lacking("the queue's URL"))
    }

    async fn receive_messages(&self, queue_url: &str, wait_seconds: u32) -> CloudResult<Vec<QueueMessage>> {
        let call = self.sqs.receive_message().queue_url(queue_url).max_number_of_messages(10);
        let call =
            call.visibility_timeout(VISIBILITY_SECONDS).wait_time_seconds(wait_seconds.try_into().map_err(invalid)?);
        let messages = call.send().await.map_err(failure)?.messages.into_iter().flatten();
        let read = |message: aws_sdk_sqs::types::Message| {
            Some(QueueMessage { receipt: message.receipt_handle?, body: message.body.unwrap_or_default() })
        };
        Ok(messages.filter_map(read).collect())
    }

    async fn delete_message(&self, queue_url: &str, receipt: &str) -> CloudResult<()> {
        self.sqs.delete_message().queue_url(queue_url).receipt_handle(receipt).send().await.map(drop).map_err(failure)
    }
}
