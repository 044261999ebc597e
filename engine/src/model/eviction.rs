//! What keeps a pod from being evicted.

use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use super::{NamespacedName, Pod, Snapshot};
use crate::error::{FieldError, FieldResult};
use crate::labels::Symbol;
use crate::names;
use crate::requirements::Requirements;

/// What a PodDisruptionBudget's status allows now.
#[derive(Clone, Debug, PartialEq)]
pub struct PodBudget {
    /// `None` selects no pod.
    selector: Option<Requirements>,
    allows_one: bool,
    allows_unready: bool,
}

impl PodBudget {
    pub(super) fn of(budget: PodDisruptionBudget) -> Result<Self, FieldError> {
        let (spec, status) = (budget.spec.unwrap_or_default(), budget.status.unwrap_or_default());
        let selector = spec.selector.as_ref().map(Requirements::of_selector).transpose().under("spec.selector")?;
        let (healthy, desired) = (status.current_healthy.unwrap_or(0), status.desired_healthy.unwrap_or(0));
        Ok(Self {
            selector,
            allows_one: status.disruptions_allowed.is_some_and(|allowed| allowed > 0),
            allows_unready: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
                || (desired > 0 && healthy >= desired),
        })
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Blocker {
    #[error("it has {}", names::DO_NOT_DISRUPT)]
    DoNotDisrupt,
    #[error("PodDisruptionBudget {0} allows no disruption")]
    Budget(Symbol),
    /// The API server refuses such an eviction, even if both would allow it.
    #[error("both PodDisruptionBudget {0} and {1} select it")]
    TwoBudgets(Symbol, Symbol),
}

impl Snapshot {
    /// What would stop the pod's eviction now.
    pub fn blocker(&self, pod: &Pod, now: Timestamp) -> Option<Blocker> {
        if pod.is_protected(now) {
            return Some(Blocker::DoNotDisrupt);
        }
        // The API server evicts a Pending pod without asking any budget.
        if !pod.has_started {
            return None;
        }
        let first = NamespacedName { namespace: pod.id.namespace.clone(), name: Symbol::default() };
        let in_namespace = self.pod_budgets.range(first..).take_while(|(id, _)| id.namespace == pod.id.namespace);
        let selects_pod = |selector: &Requirements| selector.matches(&pod.labels);
        let mut budgets = in_namespace.filter(|(_, budget)| budget.selector.as_ref().is_some_and(selects_pod));
        match (budgets.next()?, budgets.next()) {
            ((first, _), Some((second, _))) => Some(Blocker::TwoBudgets(first.name.clone(), second.name.clone())),
            ((_, budget), None) if budget.allows_one || (!pod.is_ready && budget.allows_unready) => None,
            ((id, _), None) => Some(Blocker::Budget(id.name.clone())),
        }
    }
}
