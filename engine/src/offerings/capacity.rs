//! How much of an instance is left for pods.

use std::collections::BTreeMap;

use crate::api::{AmiFamily, Kubelet, NodeClassSpec};
use crate::catalog::{Arch, InstanceType};
use crate::price::Price;
use crate::quantity;
use crate::resources::{Resource, Resources};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
/// The disk of a custom image whose size is not stated.
const USUAL_DISK_GIB: i64 = 20;
/// The default `maxPods` on Windows, which does not depend on the number of network interfaces.
const WINDOWS_PODS: i64 = 110;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizing {
    /// The share of memory that the hypervisor and the kernel are expected to take.
    pub memory_overhead: f64,
    /// Network interfaces that carry no pods, as with the CNI's custom networking.
    pub reserved_interfaces: u32,
    /// What each node costs beside its instance and its volumes, such as licences by host.
    pub fixed_cost: Price,
}

impl Default for Sizing {
    fn default() -> Self {
        Self { memory_overhead: 0.075, reserved_interfaces: 0, fixed_cost: Price::default() }
    }
}

impl Sizing {
    /// A node's capacity and its allocatable part. `memory` replaces the estimate.
    pub fn of(&self, kind: &InstanceType, class: &NodeClassSpec, memory: Option<i64>) -> (Resources, Resources) {
        let (family, kubelet) = (class.family(), class.kubelet.clone().unwrap_or_default());
        let (storage, pods) = (ephemeral_storage(kind, class), self.pods(kind, class, &kubelet));
        let listed_efa = class.efa_only_interfaces().count() as i64;
        let efa = if class.network_interfaces.is_some() { listed_efa } else { kind.efa_interfaces.into() };
        let addresses = if family.windows().is_some() { i64::from(kind.addresses_per_interface) - 1 } else { 0 };
        let capacity = kind
            .devices()
            .with(Resource::Cpu, i64::from(kind.vcpus) * 1000)
            .with(Resource::Memory, memory.unwrap_or_else(|| self.estimated_memory(kind)))
            .with(Resource::Pods, pods)
            .with(Resource::EphemeralStorage, storage)
            .with(Resource::Efa, efa)
            .with(Resource::PodEni, kind.branch_interfaces().into())
            .with(Resource::PrivateAddress, addresses);

        // Amazon Linux sizes its reservation by the interface limit, whatever maxPods says.
        let is_by_interfaces = matches!(family, AmiFamily::AL2 | AmiFamily::AL2023 | AmiFamily::Custom);
        let kubelet_mib =
            if is_by_interfaces { kind.address_limited_pods(0) } else { pods }.saturating_mul(11).saturating_add(255);
        let usual = Resources::default()
            .with(Resource::Cpu, reserved_millicores(kind.vcpus.into()))
            .with(Resource::Memory, kubelet_mib.saturating_mul(MIB))
            .with(Resource::EphemeralStorage, GIB);
        let given = |base: Resources, list: &Option<BTreeMap<String, String>>| {
            base.overlaid(list.iter().flatten()).unwrap_or(base)
        };
        let reserved = given(usual, &kubelet.kube_reserved) + given(Resources::default(), &kubelet.system_reserved);
        let threshold = |signal: &str, of: i64| threshold(kubelet.eviction_hard.as_ref()?.get(signal)?, of);
        let min_memory = threshold("memory.available", capacity[Resource::Memory]).unwrap_or(100 * MIB);
        let min_disk = threshold("nodefs.available", storage).unwrap_or(storage.saturating_add(9) / 10);
        let eviction =
            Resources::default().with(Resource::Memory, min_memory).with(Resource::EphemeralStorage, min_disk);
        let allocatable = (capacity - reserved - eviction).each_max(&Resources::default());
        (capacity, allocatable.with(Resource::EbsVolumes, ebs_attachments(kind)))
    }

    fn pods(&self, kind: &InstanceType, class: &NodeClassSpec, kubelet: &Kubelet) -> i64 {
        let without_pods = class.efa_only_interfaces().filter(|own| own.network_card_index == 0).count() as u32;
        let most = match kubelet.max_pods {
            Some(count) => count.into(),
            None if class.family().windows().is_some() => WINDOWS_PODS,
            None => kind.address_limited_pods(self.reserved_interfaces.saturating_add(without_pods)),
        };
        // Bottlerocket has no such setting.
        let each_core = kubelet.pods_per_core.filter(|count| *count > 0 && class.family() != AmiFamily::Bottlerocket);
        each_core.map_or(most, |count| most.min(i64::from(count) * i64::from(kind.vcpus)))
    }

    pub(super) fn estimated_memory(&self, kind: &InstanceType) -> i64 {
        let mib = i64::from(kind.memory_mib) - if kind.arch == Arch::Arm64 { 64 } else { 0 };
        (mib - (mib as f64 * self.memory_overhead).ceil() as i64) * MIB
    }
}

/// A low estimate of the EBS volumes that a node can attach, until its CSINode reports the limit. Most Nitro types
/// share 28 attachments among volumes, network interfaces, local disks and accelerators.
fn ebs_attachments(kind: &InstanceType) -> i64 {
    let accelerators: i64 = kind.accelerators().map(|device| i64::from(device.count)).sum();
    if kind.hypervisor.as_deref() == Some("xen") { 38 } else { (25 - accelerators).max(1) }
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_millicores(cores: i64) -> i64 {
    60 * cores.min(1) + 10 * (cores - 1).clamp(0, 1) + 5 * (cores - 2).clamp(0, 2) + 5 * (cores - 4).max(0) / 2
}

/// An eviction threshold in bytes. 100% turns it off.
fn threshold(text: &str, capacity: i64) -> Option<i64> {
    let Some(percent) = text.strip_suffix('%') else { return quantity::parse(text, 0).ok() };
    percent.parse::<f64>().ok().map(|percent| (capacity as f64 * (percent % 100.0) / 100.0).ceil() as i64)
}

fn ephemeral_storage(kind: &InstanceType, class: &NodeClassSpec) -> i64 {
    if let Some(gigabytes) = class.instance_store_policy.and(kind.local_nvme_gb.or(kind.other_disks_gb)) {
        return i64::from(gigabytes) * 1_000_000_000;
    }
    let (devices, data_disk) = (&class.block_device_mappings, class.family().disks().last());
    let marked = devices.iter().filter(|device| device.root_volume == Some(true));
    let by_name =
        devices.iter().rfind(|device| data_disk.is_none_or(|(name, _)| device.device_name.as_deref() == Some(name)));
    let size = marked.chain(by_name).find_map(|own| quantity::parse(own.ebs.as_ref()?.volume_size.as_ref()?, 0).ok());
    size.unwrap_or(data_disk.map_or(USUAL_DISK_GIB, |(_, gib)| *gib) * GIB)
}
