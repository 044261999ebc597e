//! Which image an instance type boots.

use crate::api::{AmiFamily, AmiRequirement, AmiStatus, NodeClassSpec};
use crate::catalog::Arch;
use crate::error::FieldError;
use crate::labels::{Labels, Symbol};
use crate::names;
use crate::requirements::{Requirement, Requirements};

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub id: Symbol,
    pub requirements: Requirements,
}

impl Image {
    pub fn new(id: &str, needs: &[AmiRequirement]) -> Result<Self, FieldError> {
        let mut requirements = Requirements::default();
        for need in needs {
            requirements.add(&need.key, &Requirement::parse(&need.operator, Some(&need.values))?);
        }
        Ok(Self { id: id.into(), requirements })
    }

    pub fn from_status(status: &AmiStatus) -> Result<Self, FieldError> {
        Self::new(&status.id, &status.requirements)
    }
}

/// The first image that suits a type with these labels.
pub fn for_type<'a>(images: &'a [Image], labels: &Labels) -> Option<&'a Image> {
    images.iter().find(|image| image.requirements.matches(labels))
}

pub fn arch_requirement(arch: Arch) -> AmiRequirement {
    need(names::ARCH, "In", &[arch.label()])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Drivers {
    Standard,
    Nvidia,
    Neuron,
}

/// One of the EKS-optimized images that an alias stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    /// The SSM parameter that holds its id.
    pub parameter: String,
    pub requirements: Vec<AmiRequirement>,
}

fn need(key: &str, operator: &str, values: &[&str]) -> AmiRequirement {
    let values = values.iter().map(ToString::to_string).collect();
    AmiRequirement { key: key.into(), operator: operator.into(), values }
}

/// The images of an alias, for a Kubernetes version and the alias's version. Some of their parameters may not exist.
pub fn variants(family: AmiFamily, kubernetes: &str, version: &str) -> Vec<Variant> {
    let variant =
        |path: String, requirements| Variant { parameter: format!("/aws/service/{path}/image_id"), requirements };
    if let Some((year, build)) = family.windows() {
        let os = need(names::OS, "In", &["windows"]);
        let needs = vec![arch_requirement(Arch::Amd64), os, need(names::WINDOWS_BUILD, "In", &[build])];
        let path = format!("ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{kubernetes}");
        return vec![variant(path, needs)];
    }
    let on_both = Arch::ALL.into_iter().flat_map(|arch| [(arch, Drivers::Standard), (arch, Drivers::Nvidia)]);
    let linux = |(arch, drivers): (Arch, Drivers)| {
        let devices = match drivers {
            Drivers::Standard => {
                vec![need(names::GPU_COUNT, "DoesNotExist", &[]), need(names::ACCELERATOR_COUNT, "DoesNotExist", &[])]
            }
            Drivers::Nvidia => vec![need(names::GPU_COUNT, "Exists", &[])],
            Drivers::Neuron => vec![need(names::ACCELERATOR_COUNT, "Exists", &[])],
        };
        let path = linux_path(family, (arch, drivers), kubernetes, version)?;
        Some(variant(path, [vec![arch_requirement(arch)], devices].concat()))
    };
    on_both.chain([(Arch::Amd64, Drivers::Neuron)]).filter_map(linux).collect()
}

fn linux_path(family: AmiFamily, (arch, drivers): (Arch, Drivers), kubernetes: &str, version: &str) -> Option<String> {
    let (eks, machine) = (format!("eks/optimized-ami/{kubernetes}"), arch.ec2_name());
    let release = |name: String| {
        if version == "latest" { "recommended".to_owned() } else { format!("{name}-{kubernetes}-{version}") }
    };
    match family {
        AmiFamily::AL2023 => {
            let release = release(format!("amazon-eks-node-al2023-{machine}-{drivers}"));
            Some(format!("{eks}/amazon-linux-2023/{machine}/{drivers}/{release}"))
        }
        AmiFamily::AL2 => {
            let flavour = match (arch, drivers) {
                (Arch::Amd64, Drivers::Standard) => "",
                (Arch::Amd64, _) => "-gpu",
                (Arch::Arm64, Drivers::Standard) => "-arm64",
                (Arch::Arm64, _) => return None,
            };
            Some(format!("{eks}/amazon-linux-2{flavour}/{}", release(format!("amazon-eks{flavour}-node"))))
        }
        AmiFamily::Bottlerocket => {
            let flavour = if drivers == Drivers::Nvidia { "-nvidia" } else { "" };
            Some(format!("bottlerocket/aws-k8s-{kubernetes}{flavour}/{machine}/{}", version.trim_start_matches('v')))
        }
        _ => None,
    }
}

/// Stand-ins for the class's images, for planning without AWS.
pub(super) fn placeholders(class: &NodeClassSpec) -> Vec<Image> {
    let needs = match class.alias().and_then(|(family, _)| AmiFamily::of_alias(family)) {
        Some(family) => variants(family, "", "").into_iter().map(|variant| variant.requirements).collect(),
        None if class.family().windows().is_some() => vec![vec![arch_requirement(Arch::Amd64)]],
        None => Arch::ALL.map(|arch| vec![arch_requirement(arch)]).to_vec(),
    };
    needs.iter().filter_map(|needs| Image::new("ami-offline", needs).ok()).collect()
}
