//! Renders the launch template for a class and one kind of node, and keeps templates in EC2.

use fleetwright_engine::api::{AmiFamily, InterfaceType, NodeClass, Tags};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::labels::Labels;
use fleetwright_engine::names;
use fleetwright_engine::taints::Taint;

use crate::clients::Random;
use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudResult, EksCluster, Filter};
use crate::ports::template::{Addressing, Interface, InterfaceKind, LaunchTemplate, ReservationUse, ReservedMarket};
use crate::settings::{LiveSettings, Settings};
use crate::user_data::{Bootstrap, UserDataError};

const NAME_PREFIX: &str = "karpenter.k8s.aws/";
/// Karpenter's names end in 20 digits at most.
const NAME_LENGTH: usize = 24;
const TEMPLATE_NOT_FOUND: &str = "InvalidLaunchTemplateName.NotFoundException";

/// All by which two templates of one class differ.
#[derive(Clone)]
pub struct Shape<'a> {
    pub image_id: &'a str,
    pub max_pods: i64,
    pub capacity_type: CapacityType,
    /// Its reservation, placement and tenancy.
    pub pins: &'a Labels,
    pub labels: &'a Labels,
    pub taints: &'a [Taint],
    /// For pods that ask for them.
    pub fabric_adapters: i64,
    pub has_enclaves: bool,
    pub tags: &'a Tags,
}

pub fn reserved_market(pins: &Labels) -> Option<ReservedMarket> {
    let block = pins.is(names::RESERVATION_TYPE, names::CAPACITY_BLOCK).then_some(ReservedMarket::CapacityBlock);
    block.or(pins.is(names::RESERVATION_INTERRUPTIBLE, "true").then_some(ReservedMarket::Interruptible))
}

#[derive(Clone)]
pub struct LaunchTemplates {
    pub aws: Aws,
    pub cluster_info: ClusterInfo,
    pub settings: LiveSettings,
    pub random: Random,
}

impl LaunchTemplates {
    pub fn render(
        &self,
        shape: &Shape<'_>,
        class: &NodeClass,
        cluster: &EksCluster,
    ) -> Result<LaunchTemplate, UserDataError> {
        shape.template(&self.cluster_info, &self.settings.get(), class, cluster)
    }

    /// The policy does not allow a template to be read back, so one that was there already could hold anything. Under a name
    /// that cannot be foreseen, and that serves only once, there is none.
    pub fn new_name(&self) -> String {
        format!("{NAME_PREFIX}{}", self.random.name(NAME_LENGTH))
    }

    /// Whether each of the names is that of a template which a Fleetwright of this cluster has made for the class.
    pub async fn are_own(&self, class: &str, mut names: impl Iterator<Item = &String>) -> CloudResult<bool> {
        let listed = self.list(class).await?;
        Ok(names.all(|name| name.len() == NAME_PREFIX.len() + NAME_LENGTH && listed.contains(name)))
    }

    /// With a [new name](Self::new_name), which only an earlier attempt of this very call can have taken.
    pub async fn create(&self, name: &str, template: &LaunchTemplate) -> CloudResult<()> {
        let exists = "InvalidLaunchTemplateName.AlreadyExistsException";
        self.aws.ensure(Call::CreateLaunchTemplate, exists, |cloud| cloud.create_launch_template(name, template)).await
    }

    /// The names of one class's templates, or with `*` those of the whole cluster.
    pub async fn list(&self, class: &str) -> CloudResult<Vec<String>> {
        let Self { aws, cluster_info, .. } = self;
        let own = [Filter::tag(names::CLUSTER_NAME_TAG, cluster_info.name()), Filter::tag(names::NODE_CLASS, class)];
        let mut names =
            aws.list(Call::DescribeLaunchTemplates, |cloud, page| cloud.describe_launch_templates(&own, page)).await?;
        names.retain(|name| name.starts_with(NAME_PREFIX));
        Ok(names)
    }

    pub async fn delete(&self, names: &[String]) -> CloudResult<()> {
        for name in names {
            self.aws
                .ensure(Call::DeleteLaunchTemplate, TEMPLATE_NOT_FOUND, |cloud| cloud.delete_launch_template(name))
                .await?;
        }
        Ok(())
    }
}

impl Shape<'_> {
    fn template(
        &self,
        info: &ClusterInfo,
        settings: &Settings,
        class: &NodeClass,
        cluster: &EksCluster,
    ) -> Result<LaunchTemplate, UserDataError> {
        let (spec, pin) = (&class.spec, |key| self.pins.get(key).map(ToString::to_string));
        Ok(LaunchTemplate {
            image_id: self.image_id.to_owned(),
            instance_profile: class.status.instance_profile.clone().unwrap_or_default(),
            security_group_ids: class.status.security_groups.iter().map(|group| group.id.clone()).collect(),
            user_data: self.user_data(info, class, cluster)?,
            block_devices: spec.block_devices(),
            metadata_options: spec.metadata_options.clone(),
            detailed_monitoring: spec.detailed_monitoring.unwrap_or(false),
            interfaces: self.interfaces(class),
            addressing: Addressing {
                is_public: spec.associate_public_ip_address,
                is_ipv6: info.dns().as_ref().unwrap_or(&cluster.service_cidr).contains(':'),
                prefixes: spec.ip_prefix_count,
                connection_tracking: spec.connection_tracking.clone(),
            },
            placement_group: pin(names::PLACEMENT_GROUP),
            partition: pin(names::PARTITION).and_then(|number| number.parse().ok()),
            is_dedicated: self.pins.is(names::INSTANCE_TENANCY, names::DEDICATED),
            is_spot: self.capacity_type == CapacityType::Spot,
            reservation: match pin(names::RESERVATION) {
                Some(id) => ReservationUse::Only(id, reserved_market(self.pins)),
                None if settings.features.reserved_capacity => ReservationUse::None,
                None => ReservationUse::Open,
            },
            has_enclaves: self.has_enclaves,
            nested_virtualization: spec.cpu_options.as_ref().and_then(|options| options.nested_virtualization),
            tags: self.tags.clone(),
        })
    }

    fn user_data(&self, info: &ClusterInfo, class: &NodeClass, cluster: &EksCluster) -> Result<String, UserDataError> {
        let has_own_taints = (class.spec.family() != AmiFamily::Custom).then_some((names::DO_NOT_SYNC_TAINTS, "true"));
        let labels = &self.labels.with([(names::CAPACITY_TYPE, self.capacity_type.name())]).with(has_own_taints);
        let mut taints = self.taints.to_vec();
        if !taints.iter().any(|given| given.same_slot(&Taint::unregistered())) {
            taints.push(Taint::unregistered());
        }
        let (cluster_name, dns) = (info.name(), info.dns());
        Bootstrap { class, cluster_name, cluster, dns, labels, taints: &taints, max_pods: self.max_pods }.render()
    }

    fn interfaces(&self, class: &NodeClass) -> Vec<Interface> {
        match (class.spec.network_interfaces.as_deref().unwrap_or_default(), self.fabric_adapters as i32) {
            ([], 0) => vec![Interface { card: None, device: 0, kind: None }],
            // Only the first card has the primary interface.
            ([], cards) => (0..cards)
                .map(|card| Interface { card: Some(card), device: card.min(1), kind: Some(InterfaceKind::Efa) })
                .collect(),
            (own, _) => Vec::from_iter(own.iter().map(|own| Interface {
                card: Some(own.network_card_index),
                device: own.device_index,
                kind: Some(if own.interface_type == InterfaceType::EfaOnly {
                    InterfaceKind::EfaOnly
                } else {
                    InterfaceKind::Interface
                }),
            })),
        }
    }
}
