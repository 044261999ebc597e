//! Pod classes: all that decides where a pod can run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use internment::ArcIntern;
use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec, ResourceRequirements};

use super::amounts;
use crate::error::FieldError;
use crate::labels::{self, Labels, Symbol};
use crate::requirements::{Requirement, Requirements};
use crate::resources::{Resource, Resources};
use crate::taints::{self, Taint, Toleration};
use crate::{names, quantity};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// Which nodes a pod accepts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Placement {
    /// A node must match one of these. Each includes the node selector.
    pub terms: Vec<Requirements>,
    pub tolerations: Vec<Toleration>,
}

impl Placement {
    fn of(spec: &PodSpec) -> Result<Self, FieldError> {
        let mut selector = Requirements::default();
        for (key, value) in spec.node_selector.iter().flatten() {
            selector.add(names::canonical(key), &Requirement::one_of([value]));
        }
        let node_affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let mut terms = Vec::new();
        match node_affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref()) {
            None => terms.push(selector),
            Some(required) => {
                for (at, term) in required.node_selector_terms.iter().enumerate() {
                    let path = format_args!("affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms[{at}]");
                    terms.extend(Requirements::of_term(term).map_err(|e| e.under(path))?.map(|t| t.and(&selector)));
                }
            }
        }
        let mut tolerations = BTreeSet::new();
        for (at, toleration) in spec.tolerations.iter().flatten().enumerate() {
            tolerations
                .insert(Toleration::from_core(toleration).map_err(|e| e.under(format_args!("tolerations[{at}]")))?);
        }
        Ok(Self { terms, tolerations: tolerations.into_iter().collect() })
    }

    pub fn tolerates(&self, taints: &[Taint]) -> bool {
        taints::blocking(taints, &self.tolerations).is_none()
    }
}

/// A required anti-affinity term: the pods that may not share a topology domain with its holder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AntiAffinity {
    pub topology_key: Symbol,
    /// `None` is every namespace.
    namespaces: Option<BTreeSet<Symbol>>,
    selector: Requirements,
}

impl AntiAffinity {
    /// `None` for a term without a selector, which matches no pod.
    fn of(term: &PodAffinityTerm, namespace: &Symbol, own: &Labels) -> Result<Option<Self>, FieldError> {
        let Some(selector) = &term.label_selector else { return Ok(None) };
        let mut selector = labels::selector(selector).map_err(|error| error.under("labelSelector"))?;
        for (keys, same) in [(&term.match_label_keys, true), (&term.mismatch_label_keys, false)] {
            for (key, value) in keys.iter().flatten().filter_map(|key| Some((key, own.get(key)?.clone()))) {
                selector.add(key, &if same { Requirement::one_of([value]) } else { Requirement::none_of([value]) });
            }
        }
        let listed: BTreeSet<_> = term.namespaces.iter().flatten().map(Symbol::from).collect();
        // A namespace selector is read as all namespaces, which keeps apart more pods than it must, never fewer.
        let namespaces = match term.namespace_selector {
            Some(_) => None,
            None if listed.is_empty() => Some([namespace.clone()].into()),
            None => Some(listed),
        };
        Ok(Some(Self { topology_key: (&term.topology_key).into(), namespaces, selector }))
    }

    pub fn selects(&self, namespace: &Symbol, labels: &Labels) -> bool {
        self.namespaces.as_ref().is_none_or(|listed| listed.contains(namespace)) && self.selector.matches(labels)
    }

    pub fn is_by_host(&self) -> bool {
        self.topology_key.as_str() == names::HOSTNAME
    }
}

/// Names a class across restarts.
pub type ClassKey = u64;

/// Pods of one class are interchangeable to the scheduler, unless another pod's anti-affinity tells them apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodClass {
    pub requests: Resources,
    pub placement: ArcIntern<Placement>,
    pub anti_affinity: Vec<AntiAffinity>,
    /// A hard constraint that the scheduler cannot honour. Such a pod is given no node.
    pub unsupported: Option<String>,
}

impl PodClass {
    pub fn of(spec: &PodSpec, namespace: &Symbol, labels: &Labels) -> Result<Self, FieldError> {
        let anti = spec.affinity.as_ref().and_then(|affinity| affinity.pod_anti_affinity.as_ref());
        let terms = anti.and_then(|anti| anti.required_during_scheduling_ignored_during_execution.as_ref());
        let mut anti_affinity = Vec::new();
        for (at, term) in terms.into_iter().flatten().enumerate() {
            let path = format_args!("affinity.podAntiAffinity.{REQUIRED}[{at}]");
            anti_affinity.extend(AntiAffinity::of(term, namespace, labels).map_err(|error| error.under(path))?);
        }
        Ok(Self {
            requests: requests(spec)?,
            placement: ArcIntern::new(Placement::of(spec)?),
            unsupported: unsupported(spec, &anti_affinity),
            anti_affinity,
        })
    }

    pub fn key(&self) -> ClassKey {
        let mut text = String::new();
        let amounts = self.requests.present().map(|(resource, amount)| format!("{}={amount}", resource.name()));
        let terms = self.placement.terms.iter().map(ToString::to_string);
        let tolerations = self.placement.tolerations.iter().map(ToString::to_string);
        let avoided = self.anti_affinity.iter().map(|term| format!("{}!{}", term.topology_key, term.selector));
        for part in amounts.chain(terms).chain(tolerations).chain(avoided) {
            _ = write!(text, "{part};");
        }
        labels::stable_hash(&text)
    }
}

/// A container's requests. As in the API server, a limit stands in for a request that is absent.
fn container_requests(resources: Option<&ResourceRequirements>) -> Result<Resources, FieldError> {
    let Some(resources) = resources else { return Ok(Resources::default()) };
    let limits = Resources::parse(amounts(&resources.limits)).map_err(|error| error.under("resources.limits"))?;
    limits.overlaid(amounts(&resources.requests)).map_err(|error| error.under("resources.requests"))
}

/// The most that the pod holds at any moment of its life.
fn requests(spec: &PodSpec) -> Result<Resources, FieldError> {
    let (mut running, mut peak) = (Resources::default(), Resources::default());
    for (at, init) in spec.init_containers.iter().flatten().enumerate() {
        let own =
            container_requests(init.resources.as_ref()).map_err(|e| e.under(format_args!("initContainers[{at}]")))?;
        peak = peak.each_max(&(running + own));
        if init.restart_policy.as_deref() == Some("Always") {
            running += own;
        }
    }
    for (at, container) in spec.containers.iter().enumerate() {
        running +=
            container_requests(container.resources.as_ref()).map_err(|e| e.under(format_args!("containers[{at}]")))?;
    }
    let mut total = running.each_max(&peak);
    if let Some(whole) = &spec.resources {
        let limits = Resources::parse(amounts(&whole.limits)).map_err(|error| error.under("resources.limits"))?;
        for (resource, limit) in limits.present() {
            if total[resource] == 0 {
                total[resource] = limit;
            }
        }
        total = total.overlaid(amounts(&whole.requests)).map_err(|error| error.under("resources.requests"))?;
    }
    let overhead = Resources::parse(amounts(&spec.overhead)).map_err(|error| error.under("overhead"))?;
    Ok((total + overhead).with(Resource::Pods, 1))
}

fn unsupported(spec: &PodSpec, anti_affinity: &[AntiAffinity]) -> Option<String> {
    let containers = || spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let asked: BTreeMap<_, _> = containers()
        .filter_map(|container| container.resources.as_ref())
        .flat_map(|resources| amounts(&resources.limits).chain(amounts(&resources.requests)))
        .filter(|(name, amount)| Resource::named(name).is_none() && quantity::parse(amount, 3) != Ok(0))
        .collect();
    if let Some(name) = asked.keys().next() {
        return Some(format!("the resource {name}"));
    }
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.pod_affinity.as_ref());
    let required = affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
    let mut ports = containers().flat_map(|container| container.ports.iter().flatten());
    let mut volumes = spec.volumes.iter().flatten();
    let mut spreads = spec.topology_spread_constraints.iter().flatten();
    [
        (spreads.any(|spread| spread.when_unsatisfiable != "ScheduleAnyway"), "a hard topology spread constraint"),
        (required.is_some_and(|terms| !terms.is_empty()), "required pod affinity"),
        (!anti_affinity.iter().all(AntiAffinity::is_by_host), "required pod anti-affinity other than by host name"),
        (
            ports.any(|port| spec.host_network == Some(true) || port.host_port.is_some_and(|port| port > 0)),
            "a host port",
        ),
        (
            volumes.any(|volume| {
                volume.persistent_volume_claim.is_some()
                    || volume.ephemeral.is_some()
                    || volume.aws_elastic_block_store.is_some()
            }),
            "a persistent volume",
        ),
        (spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()), "dynamic resource allocation"),
        (spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty()), "a scheduling gate"),
    ]
    .into_iter()
    .find_map(|(present, what)| present.then(|| what.to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn class(spec: Value) -> Result<PodClass, FieldError> {
        PodClass::of(&serde_json::from_value(spec).unwrap(), &"default".into(), &Labels::default())
    }

    fn cpu(amount: &str) -> Value {
        json!({"name": "c", "resources": {"requests": {"cpu": amount}}})
    }

    #[test]
    fn requests_are_the_peak_of_init_containers_sidecars_and_containers() {
        let mut sidecar = cpu("100m");
        sidecar["restartPolicy"] = json!("Always");
        for (init, expected) in [("200m", 610), ("2", 2110)] {
            let spec = json!({"initContainers": [sidecar, cpu(init)], "containers": [cpu("500m")], "overhead": {"cpu": "10m"}});
            assert_eq!(class(spec).unwrap().requests[Resource::Cpu], expected);
        }
    }

    #[test]
    fn a_limit_stands_in_for_a_missing_request_only() {
        let resources = json!({"requests": {"cpu": 0}, "limits": {"cpu": 2, "nvidia.com/gpu": 1}});
        let requests = class(json!({"containers": [{"name": "c", "resources": resources}]})).unwrap().requests;
        assert_eq!(requests, Resources::default().with(Resource::NvidiaGpu, 1).with(Resource::Pods, 1));
    }

    #[test]
    fn a_bad_quantity_is_named_by_its_path() {
        let error = class(json!({"containers": [cpu("1"), cpu("lots")]})).unwrap_err();
        assert_eq!(error.field, "containers[1].resources.requests.cpu");
    }

    /// Claims store these keys, so a release must find the same ones.
    #[test]
    fn the_key_depends_on_the_class_alone() {
        let spec =
            json!({"containers": [cpu("1")], "nodeSelector": {"a": "b"}, "tolerations": [{"operator": "Exists"}]});
        assert_eq!(class(spec).unwrap().key(), labels::stable_hash("cpu=1000;pods=1;a in [b];*;"));
    }
}
