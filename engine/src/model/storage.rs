//! Volumes: where they let a pod run, and how many a node can attach.

use std::collections::{BTreeMap, BTreeSet};

use imbl::{OrdMap, OrdSet};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec, PodSpec};
use k8s_openapi::api::storage::v1::{CSINode, CSINodeDriver, StorageClass};

use super::{NamespacedName, Node, Pod, put, reindex};
use crate::error::{FieldError, FieldResult};
use crate::labels::Symbol;
use crate::names;
use crate::requirements::{Requirement, Requirements};

const IN_TREE_EBS: &str = "kubernetes.io/aws-ebs";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// A volume in a pod's spec that bears on where it can run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PodVolume {
    Claim(Symbol),
    /// A claim that is made for the pod. Its name is the pod's between `prefix` and `suffix`.
    Template {
        prefix: Symbol,
        suffix: Symbol,
        class: Option<Symbol>,
    },
    /// An in-tree `awsElasticBlockStore` volume, by its id.
    Ebs(Symbol),
}

impl PodVolume {
    pub(super) fn all_of(spec: &PodSpec) -> Vec<Self> {
        let volumes = spec.volumes.iter().flatten().filter_map(|volume| {
            let claim = volume.persistent_volume_claim.as_ref().map(|claim| Self::Claim((&claim.claim_name).into()));
            let template = volume.ephemeral.as_ref().and_then(|own| own.volume_claim_template.as_ref());
            let template = template.map(|template| Self::template("", &format!("-{}", volume.name), &template.spec));
            claim.or(template).or_else(|| Some(Self::Ebs((&volume.aws_elastic_block_store.as_ref()?.volume_id).into())))
        });
        volumes.collect()
    }

    pub fn template(prefix: &str, suffix: &str, spec: &PersistentVolumeClaimSpec) -> Self {
        let class = spec.storage_class_name.as_ref().map(Symbol::from);
        Self::Template { prefix: prefix.into(), suffix: suffix.into(), class }
    }

    /// The PersistentVolumeClaim that it stands for in this pod.
    pub fn claim(&self, pod: &NamespacedName) -> Option<NamespacedName> {
        let name = match self {
            Self::Claim(name) => name.clone(),
            Self::Template { prefix, suffix, .. } => format!("{prefix}{}{suffix}", pod.name).into(),
            Self::Ebs(_) => return None,
        };
        Some(NamespacedName { namespace: pod.namespace.clone(), name })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct VolumeClaim {
    volume: Option<Symbol>,
    /// `None` asks for the default class.
    class: Option<Symbol>,
    /// The node that kube-scheduler has asked a volume for. It puts the claim's pods on no other meanwhile.
    selected_node: Option<Symbol>,
    is_exclusive: bool,
    /// It goes with its pod, or is being deleted, so nobody wants its data kept.
    is_scratch: bool,
    flaw: Option<VolumeFlaw>,
}

impl VolumeClaim {
    pub fn of(claim: PersistentVolumeClaim) -> Self {
        let spec = claim.spec.unwrap_or_default();
        let is_deleting = claim.metadata.deletion_timestamp.is_some();
        let is_lost = claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Lost"));
        let annotation = |key: &str| claim.metadata.annotations.as_ref()?.get(key);
        let old_class = annotation("volume.beta.kubernetes.io/storage-class");
        Self {
            volume: spec.volume_name.filter(|name| !name.is_empty()).map(Symbol::from),
            class: old_class.or(spec.storage_class_name.as_ref()).map(Symbol::from),
            selected_node: annotation(names::SELECTED_NODE).map(Symbol::from),
            is_exclusive: spec.access_modes.iter().flatten().any(|mode| mode == "ReadWriteOncePod"),
            is_scratch: is_deleting || claim.metadata.owner_references.iter().flatten().any(|own| own.kind == "Pod"),
            flaw: if is_deleting { Some(VolumeFlaw::Deleting) } else { is_lost.then_some(VolumeFlaw::Lost) },
        }
    }
}

/// Where a volume can be used and which driver attaches it, for one that exists or that a StorageClass will provision.
#[derive(Clone, Debug, PartialEq)]
struct Source {
    /// A node must match one of these.
    terms: Vec<Requirements>,
    driver: Option<Symbol>,
}

impl Source {
    fn only_on(mut self, node: Option<&Symbol>) -> Self {
        if let Some(name) = node.map(|node| Requirement::one_of([node.as_str()])) {
            self.terms.iter_mut().for_each(|term| term.add(names::NODE_NAME_FIELD, &name));
        }
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Volume {
    source: Source,
    /// Its StorageClass, if it is not bound to a claim.
    free_in: Option<Symbol>,
}

impl Volume {
    pub fn of(volume: PersistentVolume) -> Result<Self, FieldError> {
        let spec = volume.spec.unwrap_or_default();
        let mut by_label = Requirements::default();
        for (key, value) in volume.metadata.labels.iter().flatten() {
            if let key @ (names::ZONE | names::REGION) = names::canonical(key) {
                by_label.add(key, &Requirement::one_of(value.split("__")));
            }
        }
        let required = spec.node_affinity.and_then(|affinity| affinity.required);
        let mut terms = Vec::from_iter(required.is_none().then(|| by_label.clone()));
        for (at, term) in required.iter().flat_map(|required| &required.node_selector_terms).enumerate() {
            let term = Requirements::of_term(term)
                .under(format_args!("spec.nodeAffinity.required.nodeSelectorTerms[{at}]"))?;
            terms.extend(term.map(|term| term.and(&by_label)));
        }
        let driver =
            spec.csi.map(|csi| csi.driver.into()).or(spec.aws_elastic_block_store.map(|_| names::EBS_DRIVER.into()));
        let free_in = if spec.claim_ref.is_none() { spec.storage_class_name.map(Symbol::from) } else { None };
        Ok(Self { source: Source { terms, driver }, free_in })
    }

    /// The values in its affinity that may be a node's name. Drivers of local storage have labels of their own for that.
    fn host_names(&self) -> impl Iterator<Item = &Symbol> {
        let all = self.source.terms.iter().flat_map(Requirements::iter);
        let narrow = all.filter(|(key, _)| !key.ends_with("/zone") && !key.ends_with("/region"));
        narrow.filter_map(|(_, requirement)| requirement.listed()).flatten()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Class {
    /// `None` if it has no provisioner, and binds only volumes that exist.
    source: Option<Source>,
    waits_for_pod: bool,
    /// Of several defaults, the newest counts.
    default_since: Option<jiff::Timestamp>,
}

impl Class {
    pub fn of(class: &StorageClass) -> Self {
        let topologies = class.allowed_topologies.iter().flatten().map(|term| {
            let items = term.match_label_expressions.iter().flatten();
            items.map(|item| (names::canonical(&item.key), Requirement::one_of(&item.values))).collect::<Requirements>()
        });
        let terms = Some(Vec::from_iter(topologies)).filter(|terms| !terms.is_empty()).unwrap_or_else(anywhere);
        let driver = if class.provisioner == IN_TREE_EBS { names::EBS_DRIVER } else { &class.provisioner };
        let is_default = (class.metadata.annotations.iter().flatten())
            .any(|(key, value)| key.ends_with("kubernetes.io/is-default-class") && value == "true");
        Self {
            source: (driver != NO_PROVISIONER).then(|| Source { terms, driver: Some(driver.into()) }),
            waits_for_pod: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            default_since: is_default
                .then(|| class.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()),
        }
    }
}

fn anywhere() -> Vec<Requirements> {
    vec![Requirements::default()]
}

/// By driver, how many volumes a node can attach.
pub type AttachLimits = BTreeMap<Symbol, u32>;

pub(super) fn attach_limits(node: CSINode) -> AttachLimits {
    let limit = |driver: CSINodeDriver| Some((driver.name.into(), driver.allocatable?.count?.try_into().ok()?));
    node.spec.drivers.into_iter().filter_map(limit).collect()
}

/// What a pod's volumes ask of its node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VolumeNeeds {
    /// For each volume that only some nodes can use, the terms of which a node must match one.
    pub places: BTreeSet<Vec<Requirements>>,
    /// By driver, how many it attaches.
    pub attachments: BTreeMap<Symbol, u32>,
    /// Its claims that other pending pods have too, and whose volumes are yet to be made in one zone.
    pub shared: Vec<NamespacedName>,
}

/// Why kube-scheduler would put a pod with this PersistentVolumeClaim on no node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its PersistentVolumeClaim {claim} {flaw}")]
pub struct VolumeProblem {
    pub claim: Symbol,
    pub flaw: VolumeFlaw,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VolumeFlaw {
    #[error("does not exist")]
    Missing,
    #[error("is being deleted")]
    Deleting,
    #[error("has lost its volume")]
    Lost,
    #[error("is bound to PersistentVolume {0}, which does not exist")]
    MissingVolume(Symbol),
    #[error("is not bound, and has no StorageClass")]
    NoClass,
    #[error("is not bound, and its StorageClass {0} does not exist")]
    MissingClass(Symbol),
    #[error("is not bound yet, and StorageClass {0} does not wait for a pod")]
    ImmediateBinding(Symbol),
    #[error("is not bound, and StorageClass {0} has no free volume")]
    NoFreeVolume(Symbol),
}

#[derive(Clone, Debug, Default)]
pub struct Storage {
    claims: OrdMap<NamespacedName, VolumeClaim>,
    volumes: OrdMap<Symbol, Volume>,
    /// Each volume with the claim that is bound to it.
    bindings: OrdSet<(Symbol, NamespacedName)>,
    /// Each host's name with the volumes that name it.
    local_volumes: OrdSet<(Symbol, Symbol)>,
    /// Each node with the claims whose volumes are being made for it.
    selections: OrdSet<(Symbol, NamespacedName)>,
    pub(super) classes: OrdMap<Symbol, Class>,
    /// By node.
    pub limits: OrdMap<Symbol, AttachLimits>,
    /// By VolumeAttachment, its node and its volume.
    pub(super) attachments: OrdMap<Symbol, (Symbol, Symbol)>,
}

fn claims_of(pod: &Pod) -> impl Iterator<Item = NamespacedName> {
    pod.volumes.iter().filter_map(|volume| volume.claim(&pod.id))
}

fn first_with<'a>(pairs: &'a OrdSet<(Symbol, NamespacedName)>, name: &Symbol) -> Option<&'a NamespacedName> {
    let (own, claim) = pairs.range((name.clone(), NamespacedName::default())..).next()?;
    (own == name).then_some(claim)
}

impl Storage {
    /// Returns whether that changes anything.
    pub(super) fn set_claim(&mut self, id: &NamespacedName, claim: Option<VolumeClaim>) -> bool {
        let binding = |claim: &VolumeClaim| match &claim.volume {
            Some(volume) if !claim.is_scratch => Some((volume.clone(), id.clone())),
            _ => None,
        };
        let selection = |claim: &VolumeClaim| match &claim.selected_node {
            Some(node) if claim.volume.is_none() && claim.flaw.is_none() => Some((node.clone(), id.clone())),
            _ => None,
        };
        let (old, new) = (self.claims.get(id), claim.as_ref());
        reindex(&mut self.bindings, old.and_then(binding), new.and_then(binding));
        reindex(&mut self.selections, old.and_then(selection), new.and_then(selection));
        put(&mut self.claims, id, claim)
    }

    /// Returns whether that changes anything.
    pub(super) fn set_volume(&mut self, name: &Symbol, volume: Option<Volume>) -> bool {
        for host in self.volumes.get(name).into_iter().flat_map(Volume::host_names) {
            self.local_volumes.remove(&(host.clone(), name.clone()));
        }
        self.local_volumes.extend(volume.iter().flat_map(Volume::host_names).map(|host| (host.clone(), name.clone())));
        put(&mut self.volumes, name, volume)
    }

    /// A PersistentVolumeClaim whose data would be lost with the node.
    pub fn claim_stored_on(&self, node: &Node) -> Option<&NamespacedName> {
        let hosts = [Some(&node.name), node.labels.get(names::HOSTNAME)].into_iter().flatten();
        let mut volumes = hosts.flat_map(|host| {
            self.local_volumes.range((host.clone(), Symbol::default())..).take_while(move |(own, _)| own == host)
        });
        volumes.find_map(|(_, volume)| first_with(&self.bindings, volume))
    }

    /// A PersistentVolumeClaim whose volume is being made for the node.
    pub fn claim_awaited_on(&self, node: &Symbol) -> Option<&NamespacedName> {
        first_with(&self.selections, node)
    }

    /// Fails with the reason why kube-scheduler would put the pod on no node.
    pub fn needs(&self, pod: &Pod) -> Result<VolumeNeeds, VolumeProblem> {
        let mut needs = VolumeNeeds::default();
        for volume in pod.volumes.iter().collect::<BTreeSet<_>>() {
            let Source { terms, driver } = self.source(volume, &pod.id)?;
            needs.places.extend(Some(terms).filter(|terms| !terms.iter().any(Requirements::is_empty)));
            if let Some(driver) = driver {
                *needs.attachments.entry(driver).or_default() += 1;
            }
        }
        Ok(needs)
    }

    /// By driver, how many volumes these pods attach to one node. One that they share counts once.
    pub fn attached<'a>(&self, pods: impl Iterator<Item = &'a Pod>) -> BTreeMap<Symbol, u32> {
        let (mut seen, mut counts) = (BTreeSet::new(), BTreeMap::new());
        for (pod, volume) in pods.flat_map(|pod| pod.volumes.iter().map(move |volume| (&pod.id, volume))) {
            if seen.insert(volume.claim(pod).ok_or(volume))
                && let Ok(Source { driver: Some(driver), .. }) = self.source(volume, pod)
            {
                *counts.entry(driver).or_default() += 1;
            }
        }
        counts
    }

    /// A volume that is still attached to the node, although none of these pods uses it.
    pub fn left_attached<'a>(&self, node: &Symbol, pods: impl Iterator<Item = &'a Pod>) -> Option<&Symbol> {
        let in_use: BTreeSet<_> =
            pods.flat_map(claims_of).filter_map(|claim| self.claims.get(&claim)?.volume.as_ref()).collect();
        let mut attached = self.attachments.values().filter(|(own, _)| own == node).map(|(_, volume)| volume);
        attached.find(|volume| !in_use.contains(volume))
    }

    /// The pod's claims that only one pod may use.
    pub fn exclusive_claims<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = NamespacedName> + 'a {
        claims_of(pod).filter(|claim| self.claims.get(claim).is_some_and(|claim| claim.is_exclusive))
    }

    /// The pod's claims that have no volume yet.
    pub fn unbound_claims<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = NamespacedName> + 'a {
        claims_of(pod).filter(|claim| self.claims.get(claim).is_some_and(|claim| claim.volume.is_none()))
    }

    fn source(&self, volume: &PodVolume, pod: &NamespacedName) -> Result<Source, VolumeProblem> {
        let any_ebs = || Source { terms: anywhere(), driver: Some(names::EBS_DRIVER.into()) };
        let Some(id) = volume.claim(pod) else { return Ok(any_ebs()) };
        let found = match (self.claims.get(&id), volume) {
            (Some(VolumeClaim { flaw: Some(flaw), .. }), _) => Err(flaw.clone()),
            (Some(VolumeClaim { volume: Some(name), .. }), _) => {
                let bound = self.volumes.get(name).map(|volume| volume.source.clone());
                bound.ok_or_else(|| VolumeFlaw::MissingVolume(name.clone()))
            }
            (Some(claim), _) => {
                self.unbound(claim.class.as_ref()).map(|source| source.only_on(claim.selected_node.as_ref()))
            }
            // The claim is yet to be created. Manifests seldom include their cluster's StorageClasses, so an unknown
            // one is taken as EBS.
            (None, PodVolume::Template { class, .. }) if self.class(class.as_ref()).is_none() => Ok(any_ebs()),
            (None, PodVolume::Template { class, .. }) => self.unbound(class.as_ref()),
            (None, _) => Err(VolumeFlaw::Missing),
        };
        found.map_err(|flaw| VolumeProblem { claim: id.name, flaw })
    }

    fn class(&self, name: Option<&Symbol>) -> Option<(&Symbol, &Class)> {
        let defaults = || self.classes.iter().filter(|(_, class)| class.default_since.is_some());
        match name {
            Some(name) => self.classes.get_key_value(name),
            None => defaults().max_by_key(|(_, class)| class.default_since),
        }
    }

    fn unbound(&self, class: Option<&Symbol>) -> Result<Source, VolumeFlaw> {
        match (self.class(class), class.filter(|name| !name.is_empty())) {
            (None, None) => Err(VolumeFlaw::NoClass),
            (None, Some(name)) => Err(VolumeFlaw::MissingClass(name.clone())),
            (Some((name, Class { waits_for_pod: false, .. })), _) => Err(VolumeFlaw::ImmediateBinding(name.clone())),
            (Some((_, Class { source: Some(source), .. })), _) => Ok(source.clone()),
            (Some((name, _)), _) => {
                let free = self.volumes.values().filter(|volume| volume.free_in.as_ref() == Some(name));
                let terms = Vec::from_iter(free.flat_map(|volume| volume.source.terms.clone()));
                if terms.is_empty() {
                    return Err(VolumeFlaw::NoFreeVolume(name.clone()));
                }
                Ok(Source { terms, driver: None })
            }
        }
    }
}
