//! The Eviction API, and the PodDisruptionBudgets behind it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_actors::ports::cluster::{ClusterError, ClusterResult, Key, Kind};
use fleetwright_engine::error::decode;
use fleetwright_engine::labels::Labels;
use fleetwright_engine::requirements::Requirements;
use serde_json::{Value, json};

use super::workloads::{controller_of, replicas};
use super::{Store, Writer, is_deleting, is_ready};

/// A namespace's pods, by their labels.
type PodsByLabels = BTreeMap<Labels, Vec<(Key, Arc<Value>)>>;

fn labels_of(pod: &Value) -> Labels {
    let labels = pod["metadata"]["labels"].as_object().into_iter().flatten();
    labels.filter_map(|(key, value)| Some((key, value.as_str()?))).collect()
}

fn selector_of(budget: &Value) -> Option<Requirements> {
    Requirements::of_selector(&decode(&budget["spec"]["selector"]).ok()?).ok()
}

/// A number, or a percentage of `total` rounded up.
fn amount(given: &Value, total: usize) -> Option<usize> {
    let percent = || given.as_str()?.strip_suffix('%')?.parse::<usize>().ok();
    given.as_u64().map(|count| count as usize).or_else(|| Some(percent()?.saturating_mul(total).div_ceil(100)))
}

impl Store {
    pub fn evict(&mut self, key: &Key, uid: &str) -> ClusterResult<()> {
        let pod = self.get(key)?;
        if pod["status"]["phase"] == "Running" && !is_deleting(&pod) {
            let budgets = self.list(Kind::PodDisruptionBudget).filter(|(budget, _)| budget.namespace == key.namespace);
            let with_selector = budgets.filter_map(|(key, budget)| Some((key, &budget["spec"], selector_of(budget)?)));
            match &with_selector.filter(|(.., selector)| selector.matches(&labels_of(&pod))).collect::<Vec<_>>()[..] {
                [] => {}
                [(budget, spec, selector)] if !self.allows(budget, spec, selector, is_ready(&pod)) => {
                    let message = format!("the eviction would violate {budget}");
                    return Err(ClusterError::Refused { code: 429, message });
                }
                [_] => {}
                // The API server answers 500, even if both would allow it.
                _ => return Err(ClusterError::Unknown("the pod has more than one PodDisruptionBudget".to_owned())),
            }
        }
        self.delete(key, uid, None, Writer::Eviction)
    }

    fn allows(&self, budget: &Key, spec: &Value, selector: &Requirements, takes_a_healthy_pod: bool) -> bool {
        let (healthy, needed) = self.health(&self.pods_by_labels(&budget.namespace), spec, selector);
        healthy >= needed.saturating_add(takes_a_healthy_pod.into())
            || (!takes_a_healthy_pod && spec["unhealthyPodEvictionPolicy"] == "AlwaysAllow")
    }

    /// Brings the status of a namespace's budgets up to date.
    pub(super) fn review_budgets(&mut self, namespace: &str) {
        let budgets = self.list(Kind::PodDisruptionBudget).filter(|(key, _)| key.namespace == namespace);
        let budgets = Vec::from_iter(budgets.map(|(key, budget)| (key.clone(), budget.clone())));
        if budgets.is_empty() {
            return;
        }
        let pods = self.pods_by_labels(namespace);
        for (key, budget) in budgets {
            let Some(selector) = selector_of(&budget) else { continue };
            let (healthy, needed) = self.health(&pods, &budget["spec"], &selector);
            let status = json!({"currentHealthy": healthy, "desiredHealthy": needed, "expectedPods": healthy.max(needed), "disruptionsAllowed": healthy.saturating_sub(needed)});
            self.edit(&key, |budget| budget["status"] = status);
        }
    }

    fn pods_by_labels(&self, namespace: &str) -> PodsByLabels {
        let mut all = PodsByLabels::new();
        for (key, pod) in self.list(Kind::Pod).filter(|(key, _)| key.namespace == namespace) {
            all.entry(labels_of(pod)).or_default().push((key.clone(), pod.clone()));
        }
        all
    }

    /// How many of a budget's pods are healthy, and how many must be.
    fn health(&self, pods: &PodsByLabels, spec: &Value, selector: &Requirements) -> (usize, usize) {
        let covered = pods.iter().filter(|(labels, _)| selector.matches(labels)).flat_map(|(_, pods)| pods);
        let (mut healthy, mut expected) = (0, BTreeMap::new());
        for (key, pod) in covered {
            healthy += usize::from(is_ready(pod) && !is_deleting(pod));
            let owner = controller_of(key, pod).and_then(|owner| Some((replicas(&*self.get(&owner).ok()?), owner)));
            let (count, group) = owner.unwrap_or((1, key.clone()));
            expected.insert(group, count);
        }
        let expected = expected.values().sum();
        let by_unavailable = || Some(expected - amount(&spec["maxUnavailable"], expected)?.min(expected));
        (healthy, amount(&spec["minAvailable"], expected).or_else(by_unavailable).unwrap_or(0))
    }
}
