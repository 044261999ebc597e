//! What an instance makes of its hardware and its user data. No formula here is the controller's.

use std::collections::BTreeMap;

use fleetwright_actors::ports::cloud::{self, EksCluster};
use fleetwright_engine::catalog::InstanceType;
use fleetwright_engine::quantity;
use serde_json::{Value, json};

use super::user_data;
use crate::aws::{CLUSTER_NAME, Machine, REGION, System};
use crate::faults::FaultKind;

/// Each tier's last core, and the millicores that the image reserves for each ten cores in it.
const CPU_TIERS: [(i64, i64); 4] = [(1, 600), (2, 100), (4, 50), (i64::MAX, 25)];

/// A node as its kubelet will register it.
pub struct Hardware {
    pub provider_id: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Value>,
    pub capacity: Value,
    pub allocatable: Value,
    /// What its device plugins report, once they run.
    pub devices: Vec<(&'static str, u32)>,
    /// How many EBS volumes it can attach.
    pub attachments: u32,
    /// The memory of a static pod that no manifest tells of, in KiB.
    pub static_pod_kib: Option<i64>,
}

/// What a kubelet leaves for pods.
pub struct Room {
    pub millicores: i64,
    pub memory_kib: i64,
    pub disk_bytes: i64,
    pub pods: i64,
}

impl Room {
    /// `config` is the kubelet's, and the memory and the disk are what it finds.
    pub fn left(kind: &InstanceType, system: System, config: &Value, memory_kib: i64, disk_bytes: i64) -> Self {
        let cores = i64::from(kind.vcpus);
        let addressed = i64::from(kind.interfaces) * (i64::from(kind.addresses_per_interface) - 1) + 2;
        let each_core = config["podsPerCore"].as_i64().filter(|count| *count > 0).unwrap_or(i64::MAX);
        let pods = config["maxPods"].as_i64().unwrap_or(addressed).min(each_core.saturating_mul(cores));
        let setting = |list: &str, name: &str, digits| quantity::parse(config[list][name].as_str()?, digits).ok();
        let reserved = |name, digits, usual: i64| {
            let for_system = setting("systemReserved", name, digits).unwrap_or(0);
            setting("kubeReserved", name, digits).unwrap_or(usual).saturating_add(for_system)
        };
        let tiers = CPU_TIERS.iter().scan(0, |below, (last, rate)| {
            Some((cores.min(*last) - std::mem::replace(below, *last)).max(0) * rate / 10)
        });
        let sized_for = if matches!(system, System::Al2 | System::Al2023) { addressed } else { pods.min(1 << 20) };
        let margin = setting("evictionHard", "memory.available", 0).unwrap_or(100 << 20);
        let reserved_kib = reserved("memory", 0, (255 + 11 * sized_for) << 20) / 1024;
        Self {
            millicores: (1000 * cores - reserved("cpu", 3, tiers.sum())).max(0),
            memory_kib: (memory_kib - reserved_kib - margin / 1024).max(0),
            disk_bytes: (disk_bytes - disk_bytes / 10 - (1 << 30)).max(0),
            pods,
        }
    }
}

impl Hardware {
    /// Fails with the reason why the instance would never become a node.
    pub fn boot(machine: &Machine, eks: &EksCluster) -> Result<Self, String> {
        let fault = |kind| machine.faults.iter().rfind(|fault| fault.kind == kind);
        if let Some(fault) = fault(FaultKind::NeverJoins).or(fault(FaultKind::NoAccessEntry)) {
            return Err(format!("the fault {:?} covers it", fault.kind));
        }
        let config = user_data::decode(machine.image.system, &machine.template.user_data)?;
        for (field, wanted) in [
            ("name", CLUSTER_NAME),
            ("apiServerEndpoint", &eks.endpoint),
            ("certificateAuthority", &eks.certificate_authority),
            ("cidr", &eks.service_cidr),
        ] {
            if config["cluster"][field] != wanted && (field != "cidr" || machine.image.system == System::Al2023) {
                return Err(format!("cluster.{field} in its user data is not this cluster's"));
            }
        }
        let (kind, kubelet) = (&machine.kind, &config["kubelet"]);
        let mut taints = kubelet["config"]["registerWithTaints"].as_array().cloned().unwrap_or_default();
        if fault(FaultKind::UnknownTaint).is_some() {
            taints.push(json!({"key": "example.com/unknown", "effect": "NoSchedule"}));
        }

        let (device, usual_gib) = machine.image.system.data_disk();
        let is_raid = config["instance"]["localStorage"]["strategy"] == "RAID0";
        let store = if is_raid { kind.local_nvme_gb.or(kind.other_disks_gb) } else { None };
        let volume = machine.template.disks.get(device).unwrap_or(&usual_gib).saturating_mul(1 << 30);
        let share = |kind| fault(kind).and_then(|fault| fault.percent).map(|percent| percent / 100.0);
        // The kernel keeps a share for its page tables, and a little for itself.
        let mib = (f64::from(kind.memory_mib) * 0.965 - 16.0) * (1.0 - share(FaultKind::SmallerNode).unwrap_or(0.0));
        let kib = (mib * 1024.0) as i64;
        let disk = store.map_or(volume, |gigabytes| i64::from(gigabytes) * 1_000_000_000);
        let room = Room::left(kind, machine.image.system, &kubelet["config"], kib, disk);
        let amounts = |millicores: i64, kib: i64, disk: i64| json!({"cpu": format!("{millicores}m"), "memory": format!("{kib}Ki"), "pods": room.pods.to_string(), "ephemeral-storage": disk.to_string()});
        Ok(Self {
            provider_id: cloud::provider_id(&machine.place.zone, &machine.id),
            labels: labels(machine, kubelet)?,
            taints,
            capacity: amounts(1000 * i64::from(kind.vcpus), kib, disk),
            allocatable: amounts(room.millicores, room.memory_kib, room.disk_bytes),
            devices: devices(machine),
            attachments: attachments(machine),
            static_pod_kib: share(FaultKind::UnknownDaemon).map(|share| (room.memory_kib as f64 * share) as i64),
        })
    }
}

fn labels(machine: &Machine, kubelet: &Value) -> Result<BTreeMap<String, String>, String> {
    let given = kubelet["labels"].as_object().into_iter().flatten();
    let mut given: Vec<_> = given.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect();
    let barred = ["node-role.kubernetes.io/", "node-restriction.kubernetes.io/"];
    if let Some((key, _)) = given.iter().find(|(key, _)| barred.iter().any(|prefix| key.starts_with(prefix))) {
        return Err(format!("a kubelet may not give itself the label {key}"));
    }
    let (name, kind, zone) = (&machine.node_name, machine.kind.name.as_str(), machine.place.zone.as_str());
    let (arch, mut os) = (machine.kind.arch.label(), "linux");
    if let System::Windows(build) = machine.image.system {
        os = "windows";
        given.push(("node.kubernetes.io/windows-build", build));
    }
    // The kubelet's own, the cloud controller's and the EBS driver's.
    let own = [
        ("kubernetes.io/hostname", name.as_str()),
        ("kubernetes.io/arch", arch),
        ("kubernetes.io/os", os),
        ("beta.kubernetes.io/arch", arch),
        ("beta.kubernetes.io/os", os),
        ("node.kubernetes.io/instance-type", kind),
        ("beta.kubernetes.io/instance-type", kind),
        ("topology.kubernetes.io/region", REGION),
        ("topology.kubernetes.io/zone", zone),
        ("failure-domain.beta.kubernetes.io/region", REGION),
        ("failure-domain.beta.kubernetes.io/zone", zone),
        ("topology.ebs.csi.aws.com/zone", zone),
    ];
    let zone_id = machine.zone_id.as_deref().map(|id| ("topology.k8s.aws/zone-id", id));
    Ok(given.into_iter().chain(own).chain(zone_id).map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
}

/// What is left of the slots that the root volume, the network interface, local disks and accelerators share.
fn attachments(machine: &Machine) -> u32 {
    let kind = &machine.kind;
    let others: u32 = kind.gpu.iter().chain(&kind.neuron).map(|device| device.count).sum::<u32>()
        + u32::from(kind.local_nvme_gb.is_some());
    if kind.hypervisor.as_deref() == Some("xen") { 39 } else { 26_u32.saturating_sub(others).max(1) }
}

/// NVIDIA and Neuron devices need the image with their drivers.
fn devices(machine: &Machine) -> Vec<(&'static str, u32)> {
    let mut all = Vec::from_iter(machine.kind.gpu.iter().filter_map(|gpu| match gpu.manufacturer.as_str() {
        "NVIDIA" if machine.image.drives_nvidia => Some(("nvidia.com/gpu", gpu.count)),
        "AMD" => Some(("amd.com/gpu", gpu.count)),
        "Habana" => Some(("habana.ai/gaudi", gpu.count)),
        _ => None,
    }));
    if machine.image.drives_neuron
        && let Some(chip) = &machine.kind.neuron
    {
        all.push(("aws.amazon.com/neuron", chip.count));
        all.push(("aws.amazon.com/neuroncore", chip.count * chip.cores_each.unwrap_or(0)));
    }
    let is_windows = matches!(machine.image.system, System::Windows(_));
    let networking = [
        ("vpc.amazonaws.com/efa", machine.template.fabric_adapters),
        ("vpc.amazonaws.com/pod-eni", machine.kind.branch_interfaces()),
        ("vpc.amazonaws.com/PrivateIPv4Address", if is_windows { machine.kind.addresses_per_interface - 1 } else { 0 }),
    ];
    all.extend(networking.into_iter().filter(|(_, count)| *count > 0));
    all
}
