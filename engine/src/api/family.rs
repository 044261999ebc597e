//! What follows from a class's AMI family.

use super::{AmiFamily, BlockDeviceMapping, Ebs, NodeClassSpec, VolumeType};

impl AmiFamily {
    /// The family that an alias such as `al2023@latest` starts with. Custom has no alias.
    pub fn of_alias(name: &str) -> Option<Self> {
        name.parse().ok().filter(|family| *family != Self::Custom)
    }

    /// The year and the build of its Windows Server.
    pub fn windows(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Windows2019 => Some(("2019", "10.0.17763")),
            Self::Windows2022 => Some(("2022", "10.0.20348")),
            Self::Windows2025 => Some(("2025", "10.0.26100")),
            Self::AL2 | Self::AL2023 | Self::Bottlerocket | Self::Custom => None,
        }
    }

    /// The default volumes of its nodes, as device name and GiB. The last holds the pods' data.
    pub fn disks(self) -> &'static [(&'static str, i64)] {
        match self {
            Self::AL2 | Self::AL2023 => &[("/dev/xvda", 20)],
            // Its NVIDIA images for Kubernetes 1.37 fit no smaller root volume.
            Self::Bottlerocket => &[("/dev/xvda", 6), ("/dev/xvdb", 20)],
            Self::Windows2019 | Self::Windows2022 | Self::Windows2025 => &[("/dev/sda1", 50)],
            Self::Custom => &[],
        }
    }
}

impl NodeClassSpec {
    /// The family that decides the form of the user data.
    pub fn family(&self) -> AmiFamily {
        self.ami_family.or_else(|| AmiFamily::of_alias(self.alias()?.0)).unwrap_or(AmiFamily::Custom)
    }

    pub fn block_devices(&self) -> Vec<BlockDeviceMapping> {
        if !self.block_device_mappings.is_empty() {
            return self.block_device_mappings.clone();
        }
        let gp3 = Ebs { volume_type: Some(VolumeType::Gp3), encrypted: Some(true), ..Ebs::default() };
        let standard = |(name, gib): &(&str, i64)| {
            let ebs = Ebs { volume_size: Some(format!("{gib}Gi")), ..gp3.clone() };
            BlockDeviceMapping { device_name: Some((*name).to_owned()), ebs: Some(ebs), root_volume: None }
        };
        self.family().disks().iter().map(standard).collect()
    }
}
