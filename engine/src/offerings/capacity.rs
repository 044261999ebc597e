//! How much of an instance is left for pods on AL2023.

use crate::api::NodeClassSpec;
use crate::catalog::{Arch, InstanceType};
use crate::quantity;
use crate::resources::{Resource, Resources};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
pub const ROOT_DEVICE: &str = "/dev/xvda";
pub const DEFAULT_ROOT_GIB: i64 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizing {
    /// The share of memory that the hypervisor and the kernel are expected to take.
    pub memory_overhead: f64,
    /// Network interfaces that carry no pods, as with the CNI's custom networking.
    pub reserved_interfaces: u32,
}

impl Default for Sizing {
    fn default() -> Self {
        Self { memory_overhead: 0.075, reserved_interfaces: 0 }
    }
}

impl Sizing {
    /// A node's capacity and its allocatable part. `reported_memory` replaces the estimate.
    pub fn of(
        &self,
        kind: &InstanceType,
        class: &NodeClassSpec,
        reported_memory: Option<i64>,
    ) -> (Resources, Resources) {
        let storage = ephemeral_storage(class);
        let pods = class.max_pods().map_or_else(|| kind.address_limited_pods(self.reserved_interfaces), i64::from);
        let capacity = kind
            .devices()
            .with(Resource::Cpu, i64::from(kind.vcpus) * 1000)
            .with(Resource::Memory, reported_memory.unwrap_or_else(|| self.estimated_memory(kind)))
            .with(Resource::Pods, pods)
            .with(Resource::EphemeralStorage, storage);

        // The image sizes its reservation by the interface limit, whatever maxPods says.
        let kubelet_mib = kind.address_limited_pods(0).saturating_mul(11).saturating_add(255);
        let reserved = Resources::default()
            .with(Resource::Cpu, reserved_millicores(kind.vcpus.into()))
            .with(Resource::Memory, kubelet_mib.saturating_mul(MIB))
            .with(Resource::EphemeralStorage, GIB);
        let eviction = Resources::default()
            .with(Resource::Memory, 100 * MIB)
            .with(Resource::EphemeralStorage, storage.saturating_add(9) / 10);
        let allocatable = (capacity - reserved - eviction).each_max(&Resources::default());
        (capacity, allocatable.with(Resource::EbsVolumes, ebs_attachments(kind)))
    }

    pub(super) fn estimated_memory(&self, kind: &InstanceType) -> i64 {
        let mib = i64::from(kind.memory_mib) - if kind.arch == Arch::Arm64 { 64 } else { 0 };
        (mib - (mib as f64 * self.memory_overhead).ceil() as i64) * MIB
    }
}

/// On the low side, until a node reports its own. Most Nitro types share 28 attachments among volumes, network
/// interfaces, local disks and accelerators.
fn ebs_attachments(kind: &InstanceType) -> i64 {
    let accelerators: i64 = [&kind.gpu, &kind.neuron].into_iter().flatten().map(|device| i64::from(device.count)).sum();
    if kind.hypervisor.as_deref() == Some("xen") { 38 } else { (25 - accelerators).max(1) }
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_millicores(cores: i64) -> i64 {
    60 * cores.min(1) + 10 * (cores - 1).clamp(0, 1) + 5 * (cores - 2).clamp(0, 2) + 5 * (cores - 4).max(0) / 2
}

fn ephemeral_storage(class: &NodeClassSpec) -> i64 {
    let devices = &class.block_device_mappings;
    let marked = devices.iter().filter(|device| device.root_volume == Some(true));
    let by_name = devices.iter().filter(|device| device.device_name.as_deref() == Some(ROOT_DEVICE));
    marked
        .chain(by_name)
        .find_map(|device| quantity::parse(device.ebs.as_ref()?.volume_size.as_ref()?, 0).ok())
        .unwrap_or(DEFAULT_ROOT_GIB * GIB)
}
