//! A pod's affinity, anti-affinity, spread and host ports, both required and preferred.

use std::collections::BTreeSet;
use std::fmt;

use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::requests::is_sidecar;
use crate::error::{FieldError, FieldResult};
use crate::labels::{Labels, Symbol};
use crate::names;
use crate::requirements::{Requirement, Requirements};

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Some pods of some namespaces. The default selects none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodSelector {
    namespaces: BTreeSet<Symbol>,
    namespace_selector: Option<Requirements>,
    pub labels: Requirements,
}

impl PodSelector {
    pub fn selects(&self, namespace: &Symbol, namespace_labels: &Labels, labels: &Labels) -> bool {
        let by_labels = || self.namespace_selector.as_ref().is_some_and(|selector| selector.matches(namespace_labels));
        (self.namespaces.contains(namespace) || by_labels()) && self.labels.matches(labels)
    }
}

/// A topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spread {
    pub key: Symbol,
    pub pods: PodSelector,
    pub max_skew: u32,
    pub min_domains: u32,
    /// Whether only the nodes that the pod's selector and affinity accept make up its domains.
    pub honors_affinity: bool,
    /// Whether only the nodes whose taints it tolerates do.
    pub honors_taints: bool,
}

impl Spread {
    /// A spread with `maxSkew` 1, which is the nearest to an anti-affinity once there are more pods than domains.
    pub fn even(key: &Symbol, pods: &PodSelector) -> Self {
        let (key, pods) = (key.clone(), pods.clone());
        Self { key, pods, max_skew: 1, min_domains: 1, honors_affinity: true, honors_taints: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    /// Anti-affinity: no selected pod may be in the node's domain of this key. It also keeps those pods away from this
    /// one.
    Avoid(Symbol, PodSelector),
    /// Affinity: for each key, a pod in the node's domain that all the selectors select.
    Join(Vec<Symbol>, Vec<PodSelector>),
    Spread(Spread),
}

impl Rule {
    pub(super) fn key(&self) -> String {
        match self {
            Self::Avoid(key, pods) => format!("{key}!{}", pods.labels),
            Self::Join(keys, pods) => {
                keys.iter().zip(pods).map(|(key, pods)| format!("{key}&{}", pods.labels)).collect()
            }
            Self::Spread(spread) => format!("{}~{}~{}", spread.key, spread.max_skew, spread.pods.labels),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Preference {
    Nodes(Requirements),
    Pods(Rule),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    port: i32,
    protocol: Symbol,
    /// `None` is every address.
    address: Option<Symbol>,
}

impl HostPort {
    /// Those of the containers that keep running. On the host's network, every port is a host port.
    pub(super) fn all_of(spec: &PodSpec) -> Vec<Self> {
        let sidecars = spec.init_containers.iter().flatten().filter(|init| is_sidecar(init));
        let ports = spec.containers.iter().chain(sidecars).flat_map(|container| container.ports.iter().flatten());
        let on_host = ports.filter_map(|port| {
            let own = (spec.host_network == Some(true)).then_some(port.container_port);
            Some(Self {
                port: port.host_port.filter(|port| *port > 0).or(own)?,
                protocol: port.protocol.as_deref().unwrap_or("TCP").into(),
                address: port.host_ip.as_deref().filter(|address| !["", "0.0.0.0"].contains(address)).map(Symbol::from),
            })
        });
        on_host.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn clashes(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && self.address.as_ref().zip(other.address.as_ref()).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}/{}", self.address.as_deref().unwrap_or_default(), self.port, self.protocol)
    }
}

/// The label keys of a `matchLabelKeys` or a `mismatchLabelKeys`.
type Keys = Option<Vec<String>>;

/// The pod whose spec has the rules.
struct Holder<'a> {
    namespace: &'a Symbol,
    labels: &'a Labels,
}

impl Holder<'_> {
    /// The selector, narrowed to the pods that agree with the holder on `same` keys and differ on `other` keys.
    fn selector(&self, given: &LabelSelector, same: &Keys, other: &Keys) -> Result<Requirements, FieldError> {
        let mut selector = Requirements::of_selector(given).under("labelSelector")?;
        for (keys, agrees) in [(same, true), (other, false)] {
            for (key, value) in keys.iter().flatten().filter_map(|key| Some((key, self.labels.get(key)?.clone()))) {
                selector.add(key, &if agrees { Requirement::one_of([value]) } else { Requirement::none_of([value]) });
            }
        }
        Ok(selector)
    }

    fn term(&self, term: &PodAffinityTerm) -> Result<(Symbol, PodSelector), FieldError> {
        let key = topology_key(&term.topology_key)?;
        let Some(selector) = &term.label_selector else { return Ok((key, PodSelector::default())) };
        let namespace_selector = term.namespace_selector.as_ref().map(Requirements::of_selector).transpose();
        let mut pods = PodSelector {
            namespaces: term.namespaces.iter().flatten().map(Symbol::from).collect(),
            namespace_selector: namespace_selector.under("namespaceSelector")?,
            labels: self.selector(selector, &term.match_label_keys, &term.mismatch_label_keys)?,
        };
        if pods.namespaces.is_empty() && pods.namespace_selector.is_none() {
            pods.namespaces.insert(self.namespace.clone());
        }
        Ok((key, pods))
    }

    fn spread(&self, given: &TopologySpreadConstraint) -> Result<Spread, FieldError> {
        let positive = |field, number: i32| match number {
            1.. => Ok(number.unsigned_abs()),
            _ => Err(FieldError::new(field, "must be at least 1")),
        };
        let honors = |field, policy: &Option<String>, default| match policy.as_deref() {
            None => Ok(default),
            Some(known @ ("Honor" | "Ignore")) => Ok(known == "Honor"),
            Some(other) => Err(FieldError::new(field, format!("{other:?} is not Honor or Ignore"))),
        };
        let labels =
            given.label_selector.as_ref().map(|selector| self.selector(selector, &given.match_label_keys, &None));
        // Unlike in an affinity term, an empty selector counts no pod here.
        let pods = labels.transpose()?.filter(|labels| !labels.is_empty()).map(|labels| PodSelector {
            namespaces: [self.namespace.clone()].into(),
            namespace_selector: None,
            labels,
        });
        Ok(Spread {
            key: topology_key(&given.topology_key)?,
            pods: pods.unwrap_or_default(),
            max_skew: positive("maxSkew", given.max_skew)?,
            min_domains: positive("minDomains", given.min_domains.unwrap_or(1))?,
            honors_affinity: honors("nodeAffinityPolicy", &given.node_affinity_policy, true)?,
            honors_taints: honors("nodeTaintsPolicy", &given.node_taints_policy, false)?,
        })
    }
}

fn topology_key(key: &str) -> Result<Symbol, FieldError> {
    if key.is_empty() { Err(FieldError::new("topologyKey", "is required")) } else { Ok(names::canonical(key).into()) }
}

/// A pod's rules, and its preferences with the highest weight first.
pub(super) fn of(
    spec: &PodSpec,
    namespace: &Symbol,
    labels: &Labels,
) -> Result<(Vec<Rule>, Vec<Preference>), FieldError> {
    let (holder, affinity) = (Holder { namespace, labels }, spec.affinity.as_ref());
    let (mut rules, mut weighted) = (Vec::new(), Vec::new());
    let joins = affinity.and_then(|all| all.pod_affinity.as_ref()).map(|own| {
        let required = &own.required_during_scheduling_ignored_during_execution;
        (true, required, &own.preferred_during_scheduling_ignored_during_execution)
    });
    let avoids = affinity.and_then(|all| all.pod_anti_affinity.as_ref()).map(|own| {
        let required = &own.required_during_scheduling_ignored_during_execution;
        (false, required, &own.preferred_during_scheduling_ignored_during_execution)
    });
    for (attracts, required, preferred) in joins.into_iter().chain(avoids) {
        let field = if attracts { "affinity.podAffinity" } else { "affinity.podAntiAffinity" };
        let as_rules = |terms: Vec<(Symbol, PodSelector)>| match attracts {
            true if !terms.is_empty() => {
                let (keys, selectors) = terms.into_iter().unzip();
                vec![Rule::Join(keys, selectors)]
            }
            _ => terms.into_iter().map(|(key, pods)| Rule::Avoid(key, pods)).collect(),
        };
        let terms = required.iter().flatten().enumerate();
        let terms = terms.map(|(at, term)| holder.term(term).under(format_args!("{field}.{REQUIRED}[{at}]")));
        rules.extend(as_rules(terms.collect::<Result<_, _>>()?));
        for (at, given) in preferred.iter().flatten().enumerate() {
            let term = holder.term(&given.pod_affinity_term);
            let term = term.under(format_args!("{field}.{PREFERRED}[{at}].podAffinityTerm"))?;
            weighted.extend(as_rules(vec![term]).into_iter().map(|rule| (given.weight, Preference::Pods(rule))));
        }
    }
    for (at, given) in spec.topology_spread_constraints.iter().flatten().enumerate() {
        let under = |error: FieldError| error.under(format_args!("topologySpreadConstraints[{at}]"));
        let rule = Rule::Spread(holder.spread(given).map_err(under)?);
        match given.when_unsatisfiable.as_str() {
            "DoNotSchedule" => rules.push(rule),
            // It has no weight of its own, and kube-scheduler scores it like the heaviest affinity.
            "ScheduleAnyway" => weighted.push((100, Preference::Pods(rule))),
            _ => return Err(under(FieldError::new("whenUnsatisfiable", "must be DoNotSchedule or ScheduleAnyway"))),
        }
    }
    let of_nodes = affinity
        .and_then(|all| all.node_affinity.as_ref()?.preferred_during_scheduling_ignored_during_execution.as_ref());
    for (at, given) in of_nodes.into_iter().flatten().enumerate() {
        let term = Requirements::of_term(&given.preference)
            .under(format_args!("affinity.nodeAffinity.{PREFERRED}[{at}].preference"))?;
        weighted.extend(term.map(|term| (given.weight, Preference::Nodes(term))));
    }
    weighted.sort_by_key(|(weight, _)| std::cmp::Reverse(*weight));
    Ok((rules, weighted.into_iter().map(|(_, preference)| preference).collect()))
}
