//! The dry runs that only `doctor` makes. Each succeeds if the call would be allowed.

use aws_sdk_ec2::types as ec2;
use fleetwright_actors::ports::cloud::{CloudResult, FleetRequest};
use fleetwright_actors::ports::template::LaunchTemplate;
use fleetwright_engine::api::Tags;

use super::errors::{dry_run, failure};
use super::{Sdk, requests, template};

impl Sdk {
    pub async fn dry_run_create_template(&self, name: &str, template: &LaunchTemplate) -> CloudResult<()> {
        dry_run(self.template_call(name, template).dry_run(true).send().await.map_err(failure))
    }

    pub async fn dry_run_delete_template(&self, name: &str) -> CloudResult<()> {
        dry_run(
            self.ec2.delete_launch_template().dry_run(true).launch_template_name(name).send().await.map_err(failure),
        )
    }

    pub async fn dry_run_create_tags(&self, instance: &str, tags: &Tags) -> CloudResult<()> {
        let call = self.ec2.create_tags().dry_run(true).resources(instance).set_tags(requests::tags(tags));
        dry_run(call.send().await.map_err(failure))
    }

    pub async fn dry_run_terminate(&self, instance: &str) -> CloudResult<()> {
        dry_run(self.ec2.terminate_instances().dry_run(true).instance_ids(instance).send().await.map_err(failure))
    }

    /// RunInstances for the first override. It states what a policy may ask about, since to make a template is a change.
    pub async fn dry_run_launch(&self, template: &LaunchTemplate, request: &FleetRequest) -> CloudResult<()> {
        let options = &template.metadata_options;
        let metadata = ec2::InstanceMetadataOptionsRequest::builder()
            .http_endpoint(template::same_word(options.http_endpoint))
            .http_put_response_hop_limit(template::small(options.http_put_response_hop_limit))
            .http_tokens(template::same_word(options.http_tokens));
        let profile = Some(&template.instance_profile).filter(|name| !name.is_empty());
        let tenancy = if template.is_dedicated { ec2::Tenancy::Dedicated } else { ec2::Tenancy::Default };
        let interface = ec2::InstanceNetworkInterfaceSpecification::builder()
            .set_groups(Some(template.security_group_ids.clone()))
            .set_associate_public_ip_address(template.addressing.is_public);
        let disks = template::data(template, &self.region).block_device_mappings.into_iter().flatten().map(disk);
        let call = (self.instance_dry_run(request, interface)?.image_id(&template.image_id))
            .set_iam_instance_profile(
                profile.map(|name| ec2::IamInstanceProfileSpecification::builder().name(name).build()),
            )
            .metadata_options(metadata.build())
            .placement(ec2::Placement::builder().tenancy(tenancy).build())
            .set_block_device_mappings(Some(Vec::from_iter(disks)).filter(|disks| !disks.is_empty()));
        dry_run(call.send().await.map_err(failure))
    }
}

fn disk(own: ec2::LaunchTemplateBlockDeviceMappingRequest) -> ec2::BlockDeviceMapping {
    let ebs = own.ebs.map(|ebs| {
        ec2::EbsBlockDevice::builder()
            .set_volume_size(ebs.volume_size)
            .set_volume_type(ebs.volume_type)
            .set_iops(ebs.iops)
            .set_throughput(ebs.throughput)
            .set_encrypted(ebs.encrypted)
            .set_kms_key_id(ebs.kms_key_id)
            .set_snapshot_id(ebs.snapshot_id)
            .build()
    });
    ec2::BlockDeviceMapping::builder().set_device_name(own.device_name).set_ebs(ebs).build()
}
