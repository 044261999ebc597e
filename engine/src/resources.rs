//! Resources as a fixed-width vector of integers.

use std::collections::BTreeMap;
use std::ops::{Add, AddAssign, Index, IndexMut, Sub, SubAssign};

use strum::{IntoStaticStr, VariantArray};

use crate::error::FieldError;
use crate::quantity::{self, QuantityError};

/// The resources that an instance type can provide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Resource {
    Cpu,
    Memory,
    Pods,
    EphemeralStorage,
    #[strum(serialize = "nvidia.com/gpu")]
    NvidiaGpu,
    #[strum(serialize = "amd.com/gpu")]
    AmdGpu,
    #[strum(serialize = "aws.amazon.com/neuron")]
    Neuron,
    #[strum(serialize = "aws.amazon.com/neuroncore")]
    NeuronCore,
    #[strum(serialize = "habana.ai/gaudi")]
    Gaudi,
    /// Attached EBS volumes. They are in no Kubernetes resource list, as a node's limit is on its CSINode.
    #[strum(serialize = "EBS volumes")]
    EbsVolumes,
    #[strum(serialize = "vpc.amazonaws.com/efa")]
    Efa,
    /// Branch interfaces, for pods with security groups of their own.
    #[strum(serialize = "vpc.amazonaws.com/pod-eni")]
    PodEni,
    /// A pod's address on Windows.
    #[strum(serialize = "vpc.amazonaws.com/PrivateIPv4Address")]
    PrivateAddress,
    /// The spare slots that [`Extensions`](crate::extensions::Extensions) assigns to the resources of overlays.
    #[strum(serialize = "of an overlay's resource")]
    Extended0,
    #[strum(serialize = "of an overlay's resource")]
    Extended1,
    #[strum(serialize = "of an overlay's resource")]
    Extended2,
    #[strum(serialize = "of an overlay's resource")]
    Extended3,
}

impl Resource {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.as_array().expect("its own length");
    /// Those that a kubelet reports from the start.
    pub const BASIC: [Self; 4] = [Self::Cpu, Self::Memory, Self::Pods, Self::EphemeralStorage];
    pub const EXTENDED: [Self; 4] = [Self::Extended0, Self::Extended1, Self::Extended2, Self::Extended3];
    /// Those that many types have and few pods ask for. A node reports them only in a cluster that is set up for it.
    pub const OPTIONAL: [Self; 7] = [
        Self::Efa,
        Self::PodEni,
        Self::PrivateAddress,
        Self::Extended0,
        Self::Extended1,
        Self::Extended2,
        Self::Extended3,
    ];
    /// Those that a node reports only once a device plugin runs on it.
    pub const DEVICES: [Self; 5] = [Self::NvidiaGpu, Self::AmdGpu, Self::Neuron, Self::NeuronCore, Self::Gaudi];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|resource| resource.name() == name)
    }

    /// Reads a quantity in this resource's unit: millicores, bytes or pieces.
    pub fn parse(self, text: &str) -> Result<i64, QuantityError> {
        quantity::parse(text, if self == Self::Cpu { 3 } else { 0 })
    }

    pub fn format(self, amount: i64) -> String {
        match self {
            Self::Cpu => quantity::format_milli(amount),
            Self::Memory | Self::EphemeralStorage => quantity::format_bytes(amount),
            _ => amount.to_string(),
        }
    }

    /// An amount at a glance: cores for CPU, and bytes to two decimals of their unit.
    pub fn rounded(self, amount: i64) -> String {
        let units = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)];
        match (self, units.into_iter().find(|(_, bits)| amount >> bits > 0)) {
            (Self::Cpu, _) => (amount as f64 / 1000.0).to_string(),
            (Self::Memory | Self::EphemeralStorage, Some((unit, bits))) => {
                format!("{}{unit}", (amount as f64 / (1u64 << bits) as f64 * 100.0).round() / 100.0)
            }
            _ => amount.to_string(),
        }
    }

    /// As [`Self::describe`], rounded.
    pub fn describe_rounded(self, amount: i64) -> String {
        match self {
            Self::Memory | Self::EphemeralStorage => format!("{} of {}", self.rounded(amount), self.name()),
            _ => self.describe(amount),
        }
    }

    /// An amount as part of a sentence.
    pub fn describe(self, amount: i64) -> String {
        match self {
            Self::Cpu if amount == 1000 => "1 CPU".to_owned(),
            Self::Cpu => format!("{} CPUs", amount as f64 / 1000.0),
            Self::Memory | Self::EphemeralStorage => format!("{} of {}", self.format(amount), self.name()),
            Self::Pods => format!("{amount} pod slot{}", if amount == 1 { "" } else { "s" }),
            _ => format!("{amount} {}", self.name()),
        }
    }
}

/// An amount of each [`Resource`]. Arithmetic saturates, since the amounts come from users.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources([i64; Resource::ALL.len()]);

impl Resources {
    pub const UNLIMITED: Self = Self([i64::MAX; Resource::ALL.len()]);

    /// Reads a Kubernetes resource list. Names that are not a [`Resource`] are ignored.
    pub fn parse<'a>(list: impl IntoIterator<Item = (&'a String, &'a String)>) -> Result<Self, FieldError> {
        Self::default().overlaid(list.into_iter())
    }

    /// Overwrites the amounts that `list` names.
    pub fn overlaid<'a>(mut self, list: impl Iterator<Item = (&'a String, &'a String)>) -> Result<Self, FieldError> {
        for (name, text) in list {
            if let Some(resource) = Resource::named(name) {
                self[resource] = resource.parse(text).map_err(|error| FieldError::new(name, error))?;
            }
        }
        Ok(self)
    }

    /// A Kubernetes resource list of the amounts above zero.
    pub fn to_list<Q: From<String>>(&self) -> BTreeMap<String, Q> {
        let is_listed = |resource| resource != Resource::EbsVolumes && !Resource::EXTENDED.contains(&resource);
        let listed = self.present().filter(|(resource, _)| is_listed(*resource));
        listed.map(|(resource, amount)| (resource.name().to_owned(), resource.format(amount).into())).collect()
    }

    pub fn with(mut self, resource: Resource, amount: i64) -> Self {
        self[resource] = amount;
        self
    }

    pub fn present(&self) -> impl Iterator<Item = (Resource, i64)> + '_ {
        Resource::ALL.into_iter().map(|resource| (resource, self[resource])).filter(|(_, amount)| *amount > 0)
    }

    /// As in kube-scheduler, a resource that is not requested is ignored, even if `room` has less than none of it.
    pub fn fits_in(&self, room: &Self) -> bool {
        self.0.iter().zip(&room.0).all(|(need, room)| *need <= 0 || need <= room)
    }

    /// Whether it fits in what `taken` leaves of `room`.
    pub fn fits_beside(&self, taken: &Self, room: &Self) -> bool {
        (0..self.0.len()).all(|at| self.0[at] <= 0 || self.0[at] <= room.0[at].saturating_sub(taken.0[at]))
    }

    /// The total of GPUs and other accelerators.
    pub fn devices(&self) -> i64 {
        Resource::DEVICES.iter().fold(0, |sum, device| sum.saturating_add(self[*device]))
    }

    /// How many times `self` fits in `room`.
    pub fn times_in(&self, room: &Self) -> u32 {
        let times = self.0.iter().zip(&room.0).filter(|(need, _)| **need > 0).map(|(need, room)| room / need).min();
        times.unwrap_or(i64::MAX).clamp(0, u32::MAX.into()) as u32
    }

    pub fn times(&self, count: u32) -> Self {
        Self(self.0.map(|amount| amount.saturating_mul(count.into())))
    }

    /// Divides by `count`, rounding up.
    pub fn shared_by(&self, count: u32) -> Self {
        Self(self.0.map(|amount| (amount.max(0) as u64).div_ceil(count.max(1).into()) as i64))
    }

    pub fn each_max(&self, other: &Self) -> Self {
        self.zip(other, i64::max)
    }

    pub fn each_min(&self, other: &Self) -> Self {
        self.zip(other, i64::min)
    }

    fn zip(&self, other: &Self, combine: impl Fn(i64, i64) -> i64) -> Self {
        Self(std::array::from_fn(|at| combine(self.0[at], other.0[at])))
    }
}

impl Index<Resource> for Resources {
    type Output = i64;

    fn index(&self, resource: Resource) -> &i64 {
        &self.0[resource as usize]
    }
}

impl IndexMut<Resource> for Resources {
    fn index_mut(&mut self, resource: Resource) -> &mut i64 {
        &mut self.0[resource as usize]
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(&other, i64::saturating_add)
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(&other, i64::saturating_sub)
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl std::iter::Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overdrawn_resource_only_stops_those_who_ask_for_it() {
        let room = Resources::default().with(Resource::Cpu, 1000).with(Resource::Memory, -5);
        let cpu_only = Resources::default().with(Resource::Cpu, 300);
        assert!(cpu_only.fits_in(&room));
        assert_eq!(cpu_only.times_in(&room), 3);
        assert!(!cpu_only.with(Resource::Memory, 1).fits_in(&room));
        assert_eq!(cpu_only.with(Resource::Memory, 1).times_in(&room), 0);
    }

    #[test]
    fn rounded_amounts_take_the_largest_unit_that_they_fill() {
        let bytes = [0, 1023, 120 << 20, 7_388_446 << 10, 2 << 40].map(|amount| Resource::Memory.rounded(amount));
        assert_eq!(bytes, ["0", "1023", "120Mi", "7.05Gi", "2Ti"]);
    }

    #[test]
    fn sums_saturate() {
        assert_eq!(Resources::UNLIMITED + Resources::UNLIMITED.times(7), Resources::UNLIMITED);
    }
}
