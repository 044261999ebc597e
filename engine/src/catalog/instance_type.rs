//! The facts about an instance type that decide its nodes' labels and capacity.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::{IntoStaticStr, VariantArray};

use super::{CapacityType, tables};
use crate::api::AmiFamily;
use crate::labels::Labels;
use crate::names;
use crate::resources::{Resource, Resources};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.as_array().expect("its own length");

    pub fn label(self) -> &'static str {
        self.into()
    }

    pub fn ec2_name(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "arm64",
        }
    }

    pub fn from_ec2(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.ec2_name() == name)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceType {
    pub name: String,
    pub arch: Arch,
    pub vcpus: u32,
    pub memory_mib: u32,
    /// The network interfaces of the default card. Those of other cards give pods no addresses.
    pub interfaces: u32,
    pub addresses_per_interface: u32,
    pub sold_as: Vec<CapacityType>,
    /// Absent on bare metal.
    pub hypervisor: Option<String>,
    pub cpu_manufacturer: Option<String>,
    pub clock_mhz: Option<u32>,
    #[serde(default)]
    pub encrypts_in_transit: bool,
    pub local_nvme_gb: Option<u32>,
    pub ebs_mbps: Option<u32>,
    pub network_mbps: Option<u32>,
    pub gpu: Option<Device>,
    /// Inferentia and Trainium chips.
    pub neuron: Option<Device>,
    /// The instance store, where that is not NVMe.
    pub other_disks_gb: Option<u32>,
    /// How many interfaces each further network card takes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_cards: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub efa_interfaces: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks_ena: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub nests_machines: bool,
    /// The strategies of placement group that it cannot be launched in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub barred_placements: Vec<PlacementStrategy>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PlacementStrategy {
    Cluster,
    Partition,
    Spread,
}

impl PlacementStrategy {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.as_array().expect("its own length");

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub name: String,
    pub manufacturer: String,
    pub count: u32,
    pub memory_mib: Option<u32>,
    pub cores_each: Option<u32>,
}

impl InstanceType {
    pub fn family(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    pub fn size(&self) -> &str {
        self.name.split_once('.').map_or("", |(_, size)| size)
    }

    pub fn is_metal(&self) -> bool {
        self.size().starts_with("metal")
    }

    /// In the units by which a Reserved Instance covers other sizes of its family.
    pub fn normalized_size(&self) -> Option<f64> {
        match self.size() {
            "nano" => Some(0.25),
            "micro" => Some(0.5),
            "small" => Some(1.0),
            "medium" => Some(2.0),
            "large" => Some(4.0),
            "xlarge" => Some(8.0),
            _ if self.is_metal() => Some(2.0 * f64::from(self.vcpus)),
            size => {
                size.strip_suffix("xlarge")?.parse::<std::num::NonZeroU16>().ok().map(|own| 8.0 * f64::from(own.get()))
            }
        }
    }

    /// The leading letters and the number after them: `m` and `7` in m7i-flex, `u` and `1` in u-6tb1.
    pub(crate) fn category_and_generation(&self) -> Option<(&str, &str)> {
        let family = self.family();
        let (category, rest) = family.split_at(family.find(|c: char| !c.is_ascii_lowercase())?);
        let rest = rest.strip_prefix('-').and_then(|rest| rest.split_once("tb")).map_or(rest, |(_, after)| after);
        let generation = rest.split(|c: char| !c.is_ascii_digit()).next().filter(|digits| !digits.is_empty())?;
        Some((category, generation))
    }

    /// The most pods that the VPC CNI can give an address, plus two on the host's network (aws-node and kube-proxy).
    pub fn address_limited_pods(&self, reserved_interfaces: u32) -> i64 {
        match i64::from(self.interfaces.saturating_sub(reserved_interfaces)) {
            0 => 0,
            usable => usable.saturating_mul(self.addresses_per_interface.saturating_sub(1).into()).saturating_add(2),
        }
    }

    /// How many pods with security groups of their own it can run.
    pub fn branch_interfaces(&self) -> u32 {
        tables::BRANCH_INTERFACES.get(&self.name).copied().unwrap_or(0)
    }

    /// Its GPUs and its Neuron chips.
    pub fn accelerators(&self) -> impl Iterator<Item = &Device> {
        self.gpu.iter().chain(&self.neuron)
    }

    pub fn devices(&self) -> Resources {
        let mut devices = Resources::default();
        if let Some(gpu) = &self.gpu {
            match gpu.manufacturer.to_lowercase().as_str() {
                "nvidia" => devices[Resource::NvidiaGpu] = gpu.count.into(),
                "amd" => devices[Resource::AmdGpu] = gpu.count.into(),
                "habana" => devices[Resource::Gaudi] = gpu.count.into(),
                _ => {}
            }
        }
        if let Some(neuron) = &self.neuron {
            devices[Resource::Neuron] = neuron.count.into();
            devices[Resource::NeuronCore] = neuron.count.saturating_mul(neuron.cores_each.unwrap_or(0)).into();
        }
        devices
    }

    pub fn labels_with(&self, family: AmiFamily) -> Labels {
        let Some((_, build)) = family.windows() else { return self.labels() };
        self.labels().with([(names::OS, "windows"), (names::WINDOWS_BUILD, build)])
    }

    /// The well-known labels that every Linux node of this type has.
    pub fn labels(&self) -> Labels {
        let text = |text: &str| Some(text.to_lowercase().replace(' ', "-"));
        let number = |number: Option<u32>| number.map(|number| number.to_string());
        let (series, gpu, neuron) = (self.category_and_generation(), self.gpu.as_ref(), self.neuron.as_ref());
        // Pools were written against Karpenter's label, which follows the guide.
        let stated_mbps = tables::BANDWIDTHS.get(&self.name).copied().unwrap_or(self.network_mbps);
        let all = [
            (names::INSTANCE_TYPE, text(&self.name)),
            (names::ARCH, text(self.arch.label())),
            (names::OS, text("linux")),
            (names::INSTANCE_TENANCY, text("default")),
            (names::INSTANCE_FAMILY, text(self.family())),
            (names::INSTANCE_SIZE, text(self.size())),
            (names::INSTANCE_CATEGORY, series.and_then(|(category, _)| text(category))),
            (names::INSTANCE_GENERATION, series.and_then(|(_, generation)| text(generation))),
            (names::INSTANCE_CPU, number(Some(self.vcpus))),
            (names::INSTANCE_MEMORY, number(Some(self.memory_mib))),
            (names::INSTANCE_HYPERVISOR, text(self.hypervisor.as_deref().unwrap_or_default())),
            (names::INSTANCE_CPU_MANUFACTURER, self.cpu_manufacturer.as_deref().and_then(text)),
            (names::INSTANCE_CPU_CLOCK, number(self.clock_mhz)),
            (names::INSTANCE_ENCRYPTION, Some(self.encrypts_in_transit.to_string())),
            (names::INSTANCE_FLEX, Some(self.family().contains("-flex").to_string())),
            (names::INSTANCE_LOCAL_NVME, number(self.local_nvme_gb)),
            (names::INSTANCE_EBS_BANDWIDTH, number(self.ebs_mbps)),
            (names::INSTANCE_NETWORK_BANDWIDTH, number(stated_mbps)),
            (names::GPU_NAME, gpu.and_then(|gpu| text(&gpu.name))),
            (names::GPU_MANUFACTURER, gpu.and_then(|gpu| text(&gpu.manufacturer))),
            (names::GPU_COUNT, number(gpu.map(|gpu| gpu.count))),
            (names::GPU_MEMORY, number(gpu.and_then(|gpu| gpu.memory_mib))),
            (names::ACCELERATOR_NAME, neuron.and_then(|chip| text(&chip.name))),
            (names::ACCELERATOR_MANUFACTURER, neuron.and_then(|chip| text(&chip.manufacturer))),
            (names::ACCELERATOR_COUNT, number(neuron.map(|chip| chip.count))),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}
