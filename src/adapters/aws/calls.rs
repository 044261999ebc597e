//! One SDK call for each method of the port.

use async_trait::async_trait;
use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types::{self as ec2, ResourceType};
use fleetwright_actors::ports::Cloud;
use fleetwright_actors::ports::cloud::{
    Ami, CloudError, CloudResult, EksCluster, Filter, FleetRequest, FleetResult, Instance, LaunchTemplate, Page,
    Product, QueueMessage, SecurityGroup, SpotPrice, Subnet, Token, TypeInZone,
};
use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::{Arch, CapacityType, InstanceType};
use fleetwright_engine::price::Price;
use jiff::Timestamp;

use super::errors::{failure, lacking};
use super::{Sdk, requests, responses};

/// A notice that is not dealt with in this many seconds is delivered again.
const VISIBILITY_SECONDS: i32 = 20;

fn page<A, T>(items: Option<Vec<A>>, next: Token, convert: impl FnMut(A) -> Option<T>) -> CloudResult<Page<T>> {
    Ok(Page { items: items.into_iter().flatten().filter_map(convert).collect(), next })
}

fn invalid(error: impl ToString) -> CloudError {
    CloudError::refused("InvalidRequest", error)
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
            call = call.filters(
                Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build().map_err(invalid)?,
            );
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

    async fn get_parameter(&self, name: &str) -> CloudResult<String> {
        let answer = self.ssm.get_parameter().name(name).send().await.map_err(failure)?;
        answer.parameter.and_then(|parameter| parameter.value).ok_or_else(|| lacking("the parameter's value"))
    }

    async fn describe_cluster(&self, name: &str) -> CloudResult<EksCluster> {
        let answer = self.eks.describe_cluster().name(name).send().await.map_err(failure)?;
        let read = |cluster: aws_sdk_eks::types::Cluster| {
            let network = cluster.kubernetes_network_config?;
            Some(EksCluster {
                endpoint: cluster.endpoint?,
                certificate_authority: cluster.certificate_authority?.data?,
                service_cidr: network.service_ipv4_cidr.or(network.service_ipv6_cidr)?,
                version: cluster.version?,
            })
        };
        answer
            .cluster
            .and_then(read)
            .ok_or_else(|| lacking("the cluster's endpoint, authority, service range or version"))
    }

    async fn get_instance_profile(&self, name: &str) -> CloudResult<Option<String>> {
        let answer = self.iam.get_instance_profile().instance_profile_name(name).send().await.map_err(failure)?;
        let profile = answer.instance_profile.ok_or_else(|| lacking("the profile"))?;
        Ok(profile.roles.into_iter().next().map(|role| role.role_name))
    }

    async fn list_instance_profiles(&self, path: &str, token: Token) -> CloudResult<Page<String>> {
        let answer =
            self.iam.list_instance_profiles().path_prefix(path).set_marker(token).send().await.map_err(failure)?;
        // These are about to be deleted, so the prefix is not left to the server alone.
        page(Some(answer.instance_profiles), answer.marker.filter(|_| answer.is_truncated), |profile| {
            profile.path.starts_with(path).then_some(profile.instance_profile_name)
        })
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
        let call = self.ec2.create_launch_template().launch_template_name(name);
        let call = call.tag_specifications(requests::tag_specification(ResourceType::LaunchTemplate, &template.tags));
        call.launch_template_data(requests::template_data(template)).send().await.map(drop).map_err(failure)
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
        let target = ec2::TargetCapacitySpecificationRequest::builder()
            .total_target_capacity(request.count.try_into().map_err(invalid)?)
            .default_target_capacity_type(request.capacity_type.name().into());
        let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::Fleet];
        let call = (self.ec2.create_fleet().r#type(ec2::FleetType::Instant).client_token(&request.client_token))
            .target_capacity_specification(target.build())
            .set_launch_template_configs(Some(requests::fleet_configs(request)))
            .set_tag_specifications(Some(tagged.map(|kind| requests::tag_specification(kind, &request.tags)).into()));
        let call = match request.capacity_type {
            CapacityType::Spot => call.spot_options(
                ec2::SpotOptionsRequest::builder()
                    .allocation_strategy(ec2::SpotAllocationStrategy::PriceCapacityOptimized)
                    .build(),
            ),
            CapacityType::OnDemand => call.on_demand_options(
                ec2::OnDemandOptionsRequest::builder()
                    .allocation_strategy(ec2::FleetOnDemandAllocationStrategy::LowestPrice)
                    .build(),
            ),
        };
        let answer = call.send().await.map_err(failure)?;
        responses::fleet(request, answer.instances(), answer.errors())
    }

    async fn describe_instances(&self, filters: &[Filter], token: Token) -> CloudResult<Page<Instance>> {
        let call = self.ec2.describe_instances().set_filters(requests::filters(filters));
        let answer = call.max_results(1000).set_next_token(token).send().await.map_err(failure)?;
        let listed = answer.reservations.into_iter().flatten().flat_map(|reservation| reservation.instances).flatten();
        // An instance that was passed over would read as gone.
        let items =
            listed.map(responses::instance).collect::<Option<_>>().ok_or_else(|| lacking("an instance's state"))?;
        Ok(Page { items, next: answer.next_token })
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
