//! An instance type as DescribeInstanceTypes gives it.

use fleetwright_engine::catalog::{Device, InstanceType};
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
    json!({
        "instanceType": kind.name,
        "hypervisor": kind.hypervisor,
        "bareMetal": kind.hypervisor.is_none(),
        "supportedUsageClasses": kind.sold_as,
        "supportedVirtualizationTypes": ["hvm"],
        "processorInfo": {
            "supportedArchitectures": [kind.arch.ec2_name()],
            "manufacturer": kind.cpu_manufacturer,
            "sustainedClockSpeedInGhz": thousandths(kind.clock_mhz),
        },
        "vCpuInfo": {"defaultVCpus": kind.vcpus},
        "memoryInfo": {"sizeInMiB": kind.memory_mib},
        "instanceStorageInfo": kind.local_nvme_gb.map(|size| json!({"totalSizeInGB": size, "nvmeSupport": "required"})),
        "ebsInfo": kind.ebs_mbps.map(|mbps| json!({"ebsOptimizedSupport": "default", "ebsOptimizedInfo": {"maximumBandwidthInMbps": mbps}})),
        "networkInfo": {
            "maximumNetworkInterfaces": kind.interfaces,
            "ipv4AddressesPerInterface": kind.addresses_per_interface,
            "encryptionInTransitSupported": kind.encrypts_in_transit,
            "defaultNetworkCardIndex": 0,
            "networkCards": [{
                "networkCardIndex": 0,
                "maximumNetworkInterfaces": kind.interfaces,
                "baselineBandwidthInGbps": thousandths(kind.network_mbps),
            }],
        },
        "gpuInfo": kind.gpu.as_ref().map(gpu),
        "neuronInfo": kind.neuron.as_ref().map(neuron),
    })
}
