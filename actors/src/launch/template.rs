//! The launch template for a class and one kind of node.

use fleetwright_engine::api::{AmiFamily, InterfaceType, NodeClass, Tags};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::labels::Labels;
use fleetwright_engine::names;
use fleetwright_engine::taints::Taint;
use sha2::{Digest, Sha256};

use crate::env::Env;
use crate::ports::cloud::EksCluster;
use crate::ports::template::{Addressing, Interface, InterfaceKind, LaunchTemplate, ReservationUse, ReservedMarket};
use crate::user_data::{Bootstrap, UserDataError};

pub const NAME_PREFIX: &str = "karpenter.k8s.aws/";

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

impl Shape<'_> {
    /// The name is the hash of the content.
    pub fn template(
        &self,
        env: &Env,
        class: &NodeClass,
        cluster: &EksCluster,
    ) -> Result<(String, LaunchTemplate), UserDataError> {
        let (spec, pin) = (&class.spec, |key| self.pins.get(key).map(ToString::to_string));
        let template = LaunchTemplate {
            image_id: self.image_id.to_owned(),
            instance_profile: class.status.instance_profile.clone().unwrap_or_default(),
            security_group_ids: class.status.security_groups.iter().map(|group| group.id.clone()).collect(),
            user_data: self.user_data(env, class, cluster)?,
            block_devices: spec.block_devices(),
            metadata_options: spec.metadata_options.clone(),
            detailed_monitoring: spec.detailed_monitoring.unwrap_or(false),
            interfaces: self.interfaces(class),
            addressing: Addressing {
                is_public: spec.associate_public_ip_address,
                is_ipv6: env.cluster_dns.get().as_ref().unwrap_or(&cluster.service_cidr).contains(':'),
                prefixes: spec.ip_prefix_count,
                connection_tracking: spec.connection_tracking.clone(),
            },
            placement_group: pin(names::PLACEMENT_GROUP),
            partition: pin(names::PARTITION).and_then(|number| number.parse().ok()),
            is_dedicated: self.pins.is(names::INSTANCE_TENANCY, names::DEDICATED),
            is_spot: self.capacity_type == CapacityType::Spot,
            reservation: match pin(names::RESERVATION) {
                Some(id) => ReservationUse::Only(id, reserved_market(self.pins)),
                None if env.settings().features.reserved_capacity => ReservationUse::None,
                None => ReservationUse::Open,
            },
            has_enclaves: self.has_enclaves,
            nested_virtualization: spec.cpu_options.as_ref().and_then(|options| options.nested_virtualization),
            tags: self.tags.clone(),
        };
        let digest = Sha256::digest(serde_json::json!(template).to_string());
        Ok((format!("{NAME_PREFIX}{}", hex::encode(&digest[..12])), template))
    }

    fn user_data(&self, env: &Env, class: &NodeClass, cluster: &EksCluster) -> Result<String, UserDataError> {
        let has_own_taints = (class.spec.family() != AmiFamily::Custom).then_some((names::DO_NOT_SYNC_TAINTS, "true"));
        let labels = &self.labels.with([(names::CAPACITY_TYPE, self.capacity_type.name())]).with(has_own_taints);
        let mut taints = self.taints.to_vec();
        taints.extend(Some(Taint::unregistered()).filter(|own| !self.taints.iter().any(|given| given.same_slot(own))));
        let (cluster_name, dns) = (&env.identity.name, env.cluster_dns.get());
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
