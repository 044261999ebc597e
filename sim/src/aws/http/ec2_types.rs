//! An instance type as DescribeInstanceTypes gives it.

use fleetwright_engine::catalog::{Device, InstanceType, PlacementStrategy};
use serde_json::{Value, json};

pub fn describe(kind: &InstanceType) -> Value {
    let thousandths = |amount: Option<u32>| amount.map(|amount| f64::from(amount) / 1000.0);
    let gpu = |gpu: &Device| json!({"gpus": [{"name": gpu.name, "manufacturer": gpu.manufacturer, "count": gpu.count, "memoryInfo": {"sizeInMiB": gpu.memory_mib}}]});
    let neuron = |chip: &Device| {
        json!({"neuronDevices": [{
            "name": chip.name,
            "count": chip.count,
            "coreInfo": {"count": chip.cores_each},
            "memoryInfo": {"sizeInMiB": chip.memory_mib},
        }]})
    };
    let cards = [kind.interfaces].into_iter().chain(kind.other_cards.iter().copied()).enumerate().map(|(at, interfaces)| {
        let bandwidth = if at == 0 { thousandths(kind.network_mbps) } else { None };
        json!({"networkCardIndex": at, "maximumNetworkInterfaces": interfaces, "baselineBandwidthInGbps": bandwidth})
    });
    let nvme = kind.local_nvme_gb.map(|size| (size, "required"));
    let disks = nvme.or(kind.other_disks_gb.map(|size| (size, "unsupported")));
    let placements = PlacementStrategy::ALL.into_iter().filter(|strategy| !kind.barred_placements.contains(strategy));
    json!({
        "instanceType": kind.name,
        "hypervisor": kind.hypervisor,
        "bareMetal": kind.hypervisor.is_none(),
        "supportedUsageClasses": kind.sold_as,
        "supportedVirtualizationTypes": ["hvm"],
        "processorInfo": {
            "supportedArchitectures": [kind.arch.ec2_name()],
            "manufacturer": kind.cpu_manufacturer,
            "supportedFeatures": kind.nests_machines.then_some(["nested-virtualization"]),
            "sustainedClockSpeedInGhz": thousandths(kind.clock_mhz),
        },
        "vCpuInfo": {"defaultVCpus": kind.vcpus},
        "memoryInfo": {"sizeInMiB": kind.memory_mib},
        "instanceStorageInfo": disks.map(|(size, nvme)| json!({"totalSizeInGB": size, "nvmeSupport": nvme})),
        "placementGroupInfo": {"supportedStrategies": placements.collect::<Vec<_>>()},
        "ebsInfo": kind.ebs_mbps.map(|mbps| json!({"ebsOptimizedSupport": "default", "ebsOptimizedInfo": {"maximumBandwidthInMbps": mbps}})),
        "networkInfo": {
            "maximumNetworkInterfaces": kind.interfaces + kind.other_cards.iter().sum::<u32>(),
            "ipv4AddressesPerInterface": kind.addresses_per_interface,
            "encryptionInTransitSupported": kind.encrypts_in_transit,
            "defaultNetworkCardIndex": 0,
            "networkCards": cards.collect::<Vec<_>>(),
            "enaSupport": if kind.lacks_ena { "unsupported" } else { "required" },
            "efaSupported": kind.efa_interfaces > 0,
            "efaInfo": (kind.efa_interfaces > 0).then(|| json!({"maximumEfaInterfaces": kind.efa_interfaces})),
        },
        "gpuInfo": kind.gpu.as_ref().map(gpu),
        "neuronInfo": kind.neuron.as_ref().map(neuron),
    })
}
