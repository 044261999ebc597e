//! Which image an instance type boots.

use crate::api::{AmiRequirement, AmiStatus};
use crate::catalog::Arch;
use crate::error::FieldError;
use crate::labels::{Labels, Symbol};
use crate::names;
use crate::requirements::{Operator, Requirement, Requirements};

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub id: Symbol,
    pub requirements: Requirements,
}

impl Image {
    pub fn new(id: &str, needs: &[AmiRequirement]) -> Result<Self, FieldError> {
        let mut requirements = Requirements::default();
        for need in needs {
            requirements.add(&need.key, &Requirement::new(Operator::parse(&need.operator)?, &need.values)?);
        }
        Ok(Self { id: id.into(), requirements })
    }

    pub fn from_status(status: &AmiStatus) -> Result<Self, FieldError> {
        Self::new(&status.id, &status.requirements)
    }
}

/// The first image that suits a type with these labels. AL2023 does not boot on the first Graviton.
pub fn for_type<'a>(images: &'a [Image], labels: &Labels) -> Option<&'a Image> {
    images.iter().find(|image| image.requirements.matches(labels)).filter(|_| !labels.is(names::INSTANCE_FAMILY, "a1"))
}

pub fn arch_requirement(arch: Arch) -> AmiRequirement {
    AmiRequirement { key: names::ARCH.into(), operator: "In".into(), values: vec![arch.label().into()] }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drivers {
    Standard,
    Nvidia,
    Neuron,
}

/// One of the EKS-optimized AL2023 images that an alias stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant(pub Arch, pub Drivers);

impl Variant {
    pub const ALL: [Self; 5] = [
        Self(Arch::Amd64, Drivers::Standard),
        Self(Arch::Amd64, Drivers::Nvidia),
        Self(Arch::Amd64, Drivers::Neuron),
        Self(Arch::Arm64, Drivers::Standard),
        Self(Arch::Arm64, Drivers::Nvidia),
    ];

    /// The SSM parameter that holds the image's id, for a Kubernetes version and an alias version.
    pub fn parameter(self, kubernetes: &str, version: &str) -> String {
        let (arch, drivers) = (self.0.ec2_name(), format!("{:?}", self.1).to_lowercase());
        let release = match version {
            "latest" => "recommended".to_owned(),
            pinned => format!("amazon-eks-node-al2023-{arch}-{drivers}-{kubernetes}-{pinned}"),
        };
        format!("/aws/service/eks/optimized-ami/{kubernetes}/amazon-linux-2023/{arch}/{drivers}/{release}/image_id")
    }

    pub fn requirements(self) -> Vec<AmiRequirement> {
        let need =
            |key: &str, operator: &str| AmiRequirement { key: key.into(), operator: operator.into(), values: vec![] };
        let devices = match self.1 {
            Drivers::Standard => {
                vec![need(names::GPU_COUNT, "DoesNotExist"), need(names::ACCELERATOR_COUNT, "DoesNotExist")]
            }
            Drivers::Nvidia => vec![need(names::GPU_COUNT, "Exists")],
            Drivers::Neuron => vec![need(names::ACCELERATOR_COUNT, "Exists")],
        };
        [vec![arch_requirement(self.0)], devices].concat()
    }

    pub(super) fn placeholder(self) -> Image {
        Image::new("ami-offline", &self.requirements()).expect("constant requirements")
    }
}
