//! kube-scheduler's filters, written the slow and obvious way. They share nothing with the engine's scheduler.

use std::collections::{BTreeMap, BTreeSet};

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Node, Pod, PodSelector, Preference, Rule, Snapshot, Spread, VolumeNeeds};
use fleetwright_engine::taints::{Effect, Taint};

/// A topology key, and the values of it that matter.
type Domains = (Symbol, BTreeSet<Symbol>);

/// What the cluster as a whole means for one pod.
pub struct Filters<'a> {
    model: &'a Snapshot,
    pod: &'a Pod,
    volumes: VolumeNeeds,
    forbidden: Vec<Domains>,
    /// `None` allows any value of the key.
    required: Vec<(Symbol, Option<BTreeSet<Symbol>>)>,
}

/// What a pod's preferences make of the nodes. All have the same weight here.
pub struct Preferences<'a> {
    pod: &'a Pod,
    /// By topology key and domain, the pods there that attract it, less those that repel it.
    weights: BTreeMap<(&'a Symbol, &'a Symbol), i64>,
}

impl Preferences<'_> {
    /// kube-scheduler weighs these above the pod's own preferences.
    pub fn soft_taints(&self, node: &Node) -> usize {
        let steering = [node.is_reserved.then(Taint::reserved), node.is_emptying.then(Taint::emptying)];
        let soft = node
            .taints
            .iter()
            .chain(steering.iter().flatten())
            .filter(|taint| taint.effect == Effect::PreferNoSchedule);
        soft.filter(|taint| !self.pod.class.placement.tolerates_softly(taint)).count()
    }

    pub fn score(&self, node: &Node) -> i64 {
        let is_met = |own: &&Preference| matches!(own, Preference::Nodes(term) if term.matches(&node.labels));
        let of_pods = self.weights.iter().filter(|((key, domain), _)| node.labels.get(key) == Some(domain));
        of_pods.map(|(_, weight)| weight).sum::<i64>() + self.pod.class.preferences.iter().filter(is_met).count() as i64
    }
}

fn is_selected_by(node: &Node, pod: &Pod) -> bool {
    pod.class.placement.terms.iter().any(|term| term.matches(&node.labels))
}

impl<'a> Filters<'a> {
    /// `None` if no node will do.
    pub fn new(model: &'a Snapshot, pod: &'a Pod) -> Option<Self> {
        let volumes = model.storage().needs(pod).ok()?;
        let mut filters = Self { model, pod, volumes, forbidden: Vec::new(), required: Vec::new() };
        for claim in model.storage().exclusive_claims(pod) {
            if filters.bound().any(|(_, other)| model.storage().exclusive_claims(other).any(|theirs| theirs == claim)) {
                return None;
            }
        }
        for rule in &pod.class.rules {
            match rule {
                Rule::Avoid(key, pods) => {
                    filters.forbidden.push((key.clone(), filters.domains_with(key, std::slice::from_ref(pods))));
                }
                Rule::Join(keys, pods) => {
                    let found: Vec<_> = keys.iter().map(|key| (key.clone(), filters.domains_with(key, pods))).collect();
                    let is_first = found.iter().all(|(_, domains)| domains.is_empty())
                        && pods.iter().all(|pods| filters.selects(pods, pod));
                    let required = found.into_iter().map(|(key, domains)| (key, (!is_first).then_some(domains)));
                    filters.required.extend(required);
                }
                Rule::Spread(spread) => {
                    filters.required.push((spread.key.clone(), None));
                    filters.forbidden.push((spread.key.clone(), filters.crowded(spread)));
                }
            }
        }
        for holder in model.repelling() {
            let node = holder.node.as_ref().and_then(|name| model.nodes().get(name));
            for rule in &holder.class.rules {
                if let (Rule::Avoid(key, pods), Some(node)) = (rule, node)
                    && filters.selects(pods, pod)
                {
                    filters.forbidden.push((key.clone(), node.labels.get(key).cloned().into_iter().collect()));
                }
            }
        }
        Some(filters)
    }

    fn selects(&self, selector: &PodSelector, pod: &Pod) -> bool {
        selector.selects(&pod.id.namespace, &self.model.namespace_labels(&pod.id.namespace), &pod.labels)
    }

    fn bound(&self) -> impl Iterator<Item = (&'a Node, &'a Pod)> + use<'a> {
        let model = self.model;
        model.nodes().values().flat_map(move |node| model.pods_on(&node.name).map(move |pod| (&**node, &**pod)))
    }

    fn domains_with(&self, key: &Symbol, selectors: &[PodSelector]) -> BTreeSet<Symbol> {
        let selected = self.bound().filter(|(_, pod)| selectors.iter().all(|selector| self.selects(selector, pod)));
        selected.filter_map(|(node, _)| node.labels.get(key).cloned()).collect()
    }

    /// The domains in which one more pod would break the spread.
    fn crowded(&self, spread: &Spread) -> BTreeSet<Symbol> {
        let has_key =
            |node: &Node, rule: &Rule| !matches!(rule, Rule::Spread(other) if node.labels.get(&other.key).is_none());
        let mut counts = BTreeMap::<&Symbol, u32>::new();
        for node in self.model.nodes().values() {
            if self.pod.class.rules.iter().all(|rule| has_key(node, rule))
                && (!spread.honors_affinity || is_selected_by(node, self.pod))
                && (!spread.honors_taints || self.pod.class.placement.tolerates(&node.taints))
                && let Some(domain) = node.labels.get(&spread.key)
            {
                let staying = self.model.pods_on(&node.name).filter(|pod| pod.deleted_by.is_none());
                let counted = staying.filter(|pod| self.selects(&spread.pods, pod));
                *counts.entry(domain).or_default() += counted.count() as u32;
            }
        }
        let has_enough = counts.len() >= spread.min_domains as usize;
        let least = if has_enough { counts.values().copied().min().unwrap_or(0) } else { 0 };
        let own = u32::from(self.selects(&spread.pods, self.pod));
        let crowded = counts.into_iter().filter(|(_, count)| count + own - least > spread.max_skew);
        crowded.map(|(domain, _)| domain.clone()).collect()
    }

    pub fn preferences(&self) -> Preferences<'a> {
        let mut weights = BTreeMap::new();
        for preference in &self.pod.class.preferences {
            let (key, selectors, weight) = match preference {
                Preference::Pods(Rule::Spread(spread)) => (&spread.key, std::slice::from_ref(&spread.pods), -1),
                Preference::Pods(Rule::Avoid(key, pods)) => (key, std::slice::from_ref(pods), -1),
                Preference::Pods(Rule::Join(keys, all)) => (&keys[0], &all[..], 1),
                Preference::Nodes(_) => continue,
            };
            let selected = self.bound().filter(|(_, pod)| selectors.iter().all(|own| self.selects(own, pod)));
            for domain in selected.filter_map(|(node, _)| node.labels.get(key)) {
                *weights.entry((key, domain)).or_default() += weight;
            }
        }
        Preferences { pod: self.pod, weights }
    }

    /// All but the fit of the pod's requests.
    pub fn pass(&self, node: &Node) -> bool {
        let (pod, bound_pods) = (self.pod, || self.model.pods_on(&node.name));
        let is_in =
            |key: &Symbol, domains: &BTreeSet<Symbol>| node.labels.get(key).is_some_and(|own| domains.contains(own));
        let storage = self.model.storage();
        let has_room_to_attach = |(driver, more): (&Symbol, &u32)| {
            let limit = storage.limits.get(&node.name).and_then(|limits| limits.get(driver));
            let attached = || storage.attached(bound_pods().map(|other| &**other)).get(driver).copied().unwrap_or(0);
            limit.is_none_or(|limit| attached() + more <= *limit)
        };
        let taken_ports = || bound_pods().flat_map(|other| &other.class.ports);
        pod.class.placement.tolerates(&node.taints)
            && is_selected_by(node, pod)
            && self.required.iter().all(|(key, domains)| {
                domains.as_ref().map_or(node.labels.get(key).is_some(), |domains| is_in(key, domains))
            })
            && !self.forbidden.iter().any(|(key, domains)| is_in(key, domains))
            && !pod.class.ports.iter().any(|port| taken_ports().any(|taken| taken.clashes(port)))
            && self.volumes.places.iter().all(|terms| terms.iter().any(|term| term.matches(&node.labels)))
            && self.volumes.attachments.iter().all(has_room_to_attach)
    }
}
