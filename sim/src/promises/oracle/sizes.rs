//! Limits, and what an instance counts for against them.

use fleetwright_actors::settings::Settings;
use fleetwright_engine::catalog::{Arch, InstanceType};
use fleetwright_engine::resources::Resource;

use crate::promises::records::Amounts;

/// The limits for all pools together.
pub fn cluster_limits(settings: &Settings) -> Amounts {
    let limits = &settings.provisioner.limits;
    let all = Resource::ALL.map(|resource| (resource.name(), limits.resources[resource]));
    let given = all.into_iter().chain([("nodes", limits.nodes)]).filter(|(_, amount)| *amount < i64::MAX);
    given.map(|(name, amount)| (name.to_owned(), amount)).collect()
}

/// What the type has on paper.
pub fn nominal(kind: &InstanceType) -> Amounts {
    let mut size =
        vec![("nodes", 1), ("cpu", 1000 * i64::from(kind.vcpus)), ("memory", i64::from(kind.memory_mib) << 20)];
    if let Some(gpu) = &kind.gpu {
        let name = match gpu.manufacturer.as_str() {
            "AMD" => "amd.com/gpu",
            "Habana" => "habana.ai/gaudi",
            _ => "nvidia.com/gpu",
        };
        size.push((name, gpu.count.into()));
    }
    if let Some(chip) = &kind.neuron {
        size.push(("aws.amazon.com/neuron", chip.count.into()));
        size.push(("aws.amazon.com/neuroncore", i64::from(chip.count) * i64::from(chip.cores_each.unwrap_or(0))));
    }
    size.into_iter().map(|(name, amount)| (name.to_owned(), amount)).collect()
}

/// The bytes of memory that anyone can count on before a node of the type has reported its own: what
/// `offerings.vmMemoryOverhead` leaves, or the share that other nodes have reported if that is less.
pub fn least_memory(kind: &InstanceType, settings: &Settings, reported_share: Option<f64>) -> i64 {
    /// Graviton's kernels set this aside for contiguous allocations.
    const ARM_MIB: u32 = 64;
    let mib = kind.memory_mib.saturating_sub(if kind.arch == Arch::Arm64 { ARM_MIB } else { 0 });
    let share = reported_share.unwrap_or(1.0).min(1.0 - settings.offerings.vm_memory_overhead);
    ((f64::from(mib) * share) as i64 - 1).max(0) << 20
}

pub fn add(total: &mut Amounts, more: &Amounts) {
    for (name, amount) in more {
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*amount);
    }
}

/// The first limit that the total is over: its name, the total and the limit.
pub fn excess<'a>(total: &Amounts, limits: &'a Amounts) -> Option<(&'a str, i64, i64)> {
    limits.iter().find_map(|(name, limit)| {
        let amount = total.get(name).copied().unwrap_or(0);
        (amount > *limit).then_some((name.as_str(), amount, *limit))
    })
}

pub fn describe(name: &str, amount: i64) -> String {
    Resource::named(name).map_or_else(|| format!("{amount} {name}"), |resource| resource.describe(amount))
}
