//! Pod classes: all that decides where a pod can run.

use std::collections::BTreeSet;
use std::fmt::Write;

use internment::ArcIntern;
use k8s_openapi::api::core::v1::PodSpec;

use super::requests;
use super::rules::{self, HostPort, PodSelector, Preference, REQUIRED, Rule, Spread};
use crate::error::{FieldError, FieldResult};
use crate::extensions::Extended;
use crate::hash::stable_hash;
use crate::labels::{Labels, Symbol};
use crate::names;
use crate::requirements::{Requirement, Requirements};
use crate::resources::{Resource, Resources};
use crate::taints::{self, Taint, Toleration};

/// Each volume's node affinity multiplies a pod's terms. Dropping those beyond this only narrows the choice of nodes.
const MOST_TERMS: usize = 64;

/// Which nodes a pod accepts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Placement {
    /// A node must match one of these. Each includes the node selector.
    pub terms: Vec<Requirements>,
    pub tolerations: Vec<Toleration>,
}

impl Placement {
    fn of(spec: &PodSpec) -> Result<Self, FieldError> {
        let labels = spec.node_selector.iter().flatten();
        let selector: Requirements =
            labels.map(|(key, value)| (names::canonical(key), Requirement::one_of([value]))).collect();
        let node_affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let mut terms = Vec::new();
        match node_affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref()) {
            None => terms.push(selector),
            Some(required) => {
                for (at, term) in required.node_selector_terms.iter().enumerate() {
                    let path = format_args!("affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms[{at}]");
                    terms.extend(Requirements::of_term(term).under(path)?.map(|t| t.and(&selector)));
                }
            }
        }
        let mut tolerations = BTreeSet::new();
        for (at, toleration) in spec.tolerations.iter().flatten().enumerate() {
            tolerations.insert(Toleration::from_core(toleration).under(format_args!("tolerations[{at}]"))?);
        }
        Ok(Self { terms, tolerations: tolerations.into_iter().collect() })
    }

    /// Accepts every node.
    pub fn anywhere() -> Self {
        Self { terms: vec![Requirements::default()], tolerations: vec![Toleration::everything()] }
    }

    pub fn tolerates(&self, taints: &[Taint]) -> bool {
        taints::blocking(taints, &self.tolerations).is_none()
    }

    /// Whether a toleration matches the taint. Unlike [`Self::tolerates`], this does not ignore `PreferNoSchedule`.
    pub fn tolerates_softly(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// Narrows it to the nodes that also match one of `alternatives`.
    pub fn within(&self, alternatives: &[Requirements]) -> Self {
        let pairs = self.terms.iter().flat_map(|term| alternatives.iter().map(|other| term.and(other)));
        let mut terms: Vec<_> = pairs.collect();
        terms.sort();
        terms.dedup();
        // Terms that no node can match are kept only if there is no other, so that a refusal can name one.
        if terms.iter().any(Requirements::is_satisfiable) {
            terms.retain(Requirements::is_satisfiable);
        }
        terms.truncate(MOST_TERMS.max(self.terms.len()));
        Self { terms, tolerations: self.tolerations.clone() }
    }

    /// Narrows it to the nodes whose values for these keys are as in `labels`.
    pub fn pinned(&self, keys: &[Symbol], labels: &Labels) -> Self {
        let pins = keys.iter().map(|key| (key, Requirement::among(&[labels.get(key).cloned()].into())));
        self.within(&[pins.collect()])
    }
}

/// A hash that identifies a pod class across restarts. It is stored on claims.
pub type ClassKey = u64;

/// Pods of one class are interchangeable to the scheduler, unless their volumes or other pods' rules tell them apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodClass {
    pub requests: Resources,
    pub extended: Extended,
    pub placement: ArcIntern<Placement>,
    pub priority: i32,
    pub rules: Vec<Rule>,
    pub ports: Vec<HostPort>,
    /// By weight, the highest first.
    pub preferences: Vec<Preference>,
    /// Why no node can be bought for such a pod, whatever the pools offer.
    pub obstacle: Option<String>,
}

impl PodClass {
    pub fn of(spec: &PodSpec, namespace: &Symbol, labels: &Labels) -> Result<Self, FieldError> {
        let (rules, preferences) = rules::of(spec, namespace, labels)?;
        Ok(Self {
            requests: requests::requests(spec)?,
            extended: requests::extended(spec),
            placement: ArcIntern::new(Placement::of(spec)?),
            priority: spec.priority.unwrap_or(0),
            ports: HostPort::all_of(spec),
            obstacle: obstacle(spec),
            rules,
            preferences,
        })
    }

    /// A pod that any node accepts, and that has no affinity or spread.
    pub fn everywhere(requests: Resources) -> Self {
        Self {
            requests,
            extended: Extended::default(),
            placement: ArcIntern::new(Placement::anywhere()),
            priority: 0,
            rules: Vec::new(),
            ports: Vec::new(),
            preferences: Vec::new(),
            obstacle: None,
        }
    }

    pub fn spreads(&self) -> impl Iterator<Item = &Spread> {
        self.rules.iter().filter_map(|rule| if let Rule::Spread(spread) = rule { Some(spread) } else { None })
    }

    /// Its preferred spreads and preferred anti-affinities, each as a spread.
    pub fn soft_spreads(&self) -> impl Iterator<Item = Spread> {
        self.preferences.iter().filter_map(|preference| match preference {
            Preference::Pods(Rule::Spread(spread)) => Some(spread.clone()),
            Preference::Pods(Rule::Avoid(key, pods)) => Some(Spread::even(key, pods)),
            _ => None,
        })
    }

    /// The selectors of its required pod affinity by host name, if it has one. Another pod on its node must match them
    /// all.
    pub fn host_affinity(&self) -> Option<&[PodSelector]> {
        self.rules.iter().find_map(|rule| match rule {
            Rule::Join(keys, selectors) if keys.iter().any(|key| key.as_str() == names::HOSTNAME) => {
                Some(&selectors[..])
            }
            _ => None,
        })
    }

    /// Whether it has a required spread over anything wider than a host, such as zones. A nomination cannot steer such
    /// a pod: the spread admits its pods only in a certain order, and kube-scheduler clears the nomination of one that
    /// it tries too soon.
    pub fn has_wide_spread(&self) -> bool {
        self.spreads().any(|spread| spread.key.as_str() != names::HOSTNAME)
    }

    /// A logarithmic measure of size: it rises by one as the larger of CPU and memory doubles, counting 4 GiB as one
    /// CPU. A pod that requests a device ranks above all that do not.
    pub fn size_rank(&self) -> u32 {
        let millicores = self.requests[Resource::Cpu].max(self.requests[Resource::Memory] >> 22).max(64);
        millicores.ilog2() + 64 * u32::from(Resource::DEVICES.iter().any(|device| self.requests[*device] > 0))
    }

    pub fn key(&self) -> ClassKey {
        let mut text = String::new();
        let amounts = self.requests.present().map(|(resource, amount)| format!("{}={amount}", resource.name()));
        let amounts = amounts.chain(self.extended.iter().map(|(name, amount)| format!("{name}={amount}")));
        let terms = self.placement.terms.iter().map(ToString::to_string);
        let tolerations = self.placement.tolerations.iter().map(ToString::to_string);
        let rules = self.rules.iter().map(Rule::key).chain(self.ports.iter().map(ToString::to_string));
        for part in amounts.chain(terms).chain(tolerations).chain(rules) {
            _ = write!(text, "{part};");
        }
        stable_hash(&text)
    }
}

fn obstacle(spec: &PodSpec) -> Option<String> {
    if let Some(gate) = spec.scheduling_gates.iter().flatten().next() {
        Some(format!("it waits for the scheduling gate {} to be lifted", gate.name))
    } else if spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()) {
        Some("it uses dynamic resource allocation, which Fleetwright does not support".to_owned())
    } else {
        None
    }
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
        assert_eq!(class(spec).unwrap().key(), stable_hash("cpu=1000;pods=1;a in [b];*;"));
    }
}
