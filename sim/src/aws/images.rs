//! The EKS-optimized images, and the public parameters that name them.

use fleetwright_actors::ports::cloud::Ami;
use fleetwright_engine::catalog::Arch;

use super::account::id;

const FIRST_RELEASE: u32 = 20_260_101;
/// Amazon Linux 2 has no image for a later Kubernetes.
const LAST_WITH_AL2: &str = "1.32";

/// What reads the user data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Al2023,
    Al2,
    Bottlerocket,
    /// With its build.
    Windows(&'static str),
}

#[derive(Clone, Debug)]
pub struct Image {
    pub ami: Ami,
    pub system: System,
    pub drives_nvidia: bool,
    pub drives_neuron: bool,
    /// The SSM path of its latest release.
    latest_path: String,
    /// How the SSM path of any pinned release begins.
    pinned_path: String,
}

impl System {
    /// The device that holds the pods' data, and its GiB unless a template says otherwise.
    pub fn data_disk(self) -> (&'static str, i64) {
        match self {
            Self::Al2023 | Self::Al2 => ("/dev/xvda", 20),
            Self::Bottlerocket => ("/dev/xvdb", 20),
            Self::Windows(_) => ("/dev/sda1", 50),
        }
    }
}

impl Image {
    /// By device, the GiB of the snapshot that its volume starts from.
    pub(super) fn snapshots(&self) -> &'static [(&'static str, i64)] {
        match self.system {
            System::Al2023 | System::Al2 => &[("/dev/xvda", 20)],
            System::Bottlerocket => &[("/dev/xvda", 2), ("/dev/xvdb", 1)],
            System::Windows(_) => &[("/dev/sda1", 50)],
        }
    }
}

/// Those of every release up to this one.
pub(super) fn all(kubernetes: &str, latest: u32) -> Vec<Image> {
    (0..=latest).flat_map(|release| release_of(kubernetes, release)).collect()
}

fn release_of(kubernetes: &str, release: u32) -> Vec<Image> {
    let (mut all, date) = (Vec::new(), FIRST_RELEASE + release);
    let mut add = |system, arch, name: String, (drives_nvidia, drives_neuron), (latest_path, pinned_path)| {
        let created = jiff::Timestamp::from_second(1_767_225_600 + i64::from(release)).ok();
        let ami = Ami { id: id("ami", &name), name, arch, created, deprecated_from: None };
        all.push(Image { ami, system, drives_nvidia, drives_neuron, latest_path, pinned_path });
    };
    for arch in Arch::ALL {
        let (machine, is_x86) = (arch.ec2_name(), arch == Arch::Amd64);
        for drivers in ["standard", "nvidia", "neuron"].into_iter().filter(|drivers| is_x86 || *drivers != "neuron") {
            let stem = format!("amazon-eks-node-al2023-{machine}-{drivers}-{kubernetes}-v");
            let path = format!("eks/optimized-ami/{kubernetes}/amazon-linux-2023/{machine}/{drivers}/");
            let drives = (drivers == "nvidia", drivers == "neuron");
            add(System::Al2023, arch, format!("{stem}{date}"), drives, (format!("{path}recommended"), path + &stem));
        }
        for flavour in ["", "-nvidia"] {
            let name = format!("bottlerocket-aws-k8s-{kubernetes}{flavour}-{machine}-v1.{}.0-simulated", 50 + release);
            let path = format!("bottlerocket/aws-k8s-{kubernetes}{flavour}/{machine}/");
            let drives = (!flavour.is_empty(), flavour.is_empty());
            add(System::Bottlerocket, arch, name, drives, (format!("{path}latest"), path + "1."));
        }
    }
    for (arch, flavour) in [(Arch::Amd64, ""), (Arch::Amd64, "-gpu"), (Arch::Arm64, "-arm64")] {
        let stem = format!("amazon-eks{flavour}-node-{LAST_WITH_AL2}-v");
        let path = format!("eks/optimized-ami/{LAST_WITH_AL2}/amazon-linux-2{flavour}/");
        let drives = (flavour == "-gpu", flavour == "-gpu");
        add(System::Al2, arch, format!("{stem}{date}"), drives, (format!("{path}recommended"), path + &stem));
    }
    for (year, build) in [(2019, "10.0.17763"), (2022, "10.0.20348"), (2025, "10.0.26100")] {
        let stem = format!("Windows_Server-{year}-English-Core-EKS_Optimized-{kubernetes}");
        let path = format!("ami-windows-latest/{stem}");
        // Windows has no pinned releases, and no real path holds a space.
        add(System::Windows(build), Arch::Amd64, format!("{stem}-{date}"), (false, false), (path.clone(), path + " "));
    }
    all
}

/// The image id in a public SSM parameter. Every pinned release stands for the first.
pub(super) fn parameter(kubernetes: &str, latest: u32, name: &str) -> Option<String> {
    let name = name.strip_prefix("/aws/service/")?.strip_suffix("/image_id")?;
    let current = release_of(kubernetes, latest).into_iter().find(|image| name == image.latest_path);
    let is_pinned = |image: &Image| name.starts_with(&image.pinned_path);
    current.or_else(|| release_of(kubernetes, 0).into_iter().find(is_pinned)).map(|image| image.ami.id)
}
