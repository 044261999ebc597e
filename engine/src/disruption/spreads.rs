//! Keeps a move from bringing together pods that prefer to be apart.
//!
//! For a trial, the preference becomes a rule that asks for no more than the pod has now. kube-scheduler scores the
//! preference above free room, so it takes the places that the trial has found, or better ones.

use std::sync::Arc;

use internment::ArcIntern;

use super::DisruptionInput;
use crate::labels::Symbol;
use crate::model::{Claim, Node, Pod, PodClass, Pool, Rule, Spread};
use crate::names;

/// A namespace with more pods is not searched for those that a spread counts, and is taken to have some.
const MOST_NEIGHBOURS: usize = 1000;

impl DisruptionInput {
    /// The pod with rules that keep it in its zone, and off a node with more of its like than it leaves.
    pub(super) fn keeping_spread(&self, pod: &Arc<Pod>, claim: &Claim, node: &Node, pool: &Pool) -> Arc<Pod> {
        if pod.class.preferences.is_empty() || self.policy.max_preference_premium.is_none() {
            return pod.clone();
        }
        let (snapshot, mut class) = (&self.snapshot, PodClass::clone(&pod.class));
        for wanted in pod.class.soft_spreads() {
            let is_selected = |other: &&Arc<Pod>| other.occupies() && snapshot.selects(&wanted.pods, other);
            if !is_selected(&pod) {
                continue;
            }
            // A spread over no more pods than its skew is met wherever they are.
            let has_company = || {
                let neighbours = || snapshot.pods_in(&pod.id.namespace).filter(|other| other.id != pod.id);
                neighbours().nth(MOST_NEIGHBOURS).is_some()
                    || neighbours().filter(is_selected).nth(wanted.max_skew as usize - 1).is_some()
            };
            if wanted.key.as_str() == names::HOSTNAME {
                let here = snapshot.pods_on(&node.name).filter(is_selected).count() as u32;
                let max_skew = here.max(wanted.max_skew);
                // Without `honors_taints`, the skew is the most that a host may have.
                class.rules.push(Rule::Spread(Spread { max_skew, honors_taints: false, ..wanted }));
            } else if has_future(&wanted.key, claim, node, pool)
                && (snapshot.siblings(pod).filter(is_selected).nth(wanted.max_skew as usize - 1).is_some()
                    || has_company())
            {
                class.placement =
                    ArcIntern::new(class.placement.pinned(std::slice::from_ref(&wanted.key), &node.labels));
            }
        }
        if class.placement != pod.class.placement {
            // The trial now sees the hosts of one domain only, and so cannot tell which host of a spread is the emptiest.
            for rule in &mut class.rules {
                if let Rule::Spread(spread) = rule
                    && spread.key.as_str() == names::HOSTNAME
                {
                    spread.honors_taints = false;
                }
            }
        }
        Arc::new(Pod { class: ArcIntern::new(class), ..Pod::clone(pod) })
    }
}

/// Whether the pool still launches in the node's domain. A node may have drifted because it does not.
fn has_future(key: &Symbol, claim: &Claim, node: &Node, pool: &Pool) -> bool {
    let is_allowed = match pool.requirements.get(key) {
        Some(requirement) => requirement.allows(node.labels.get(key)),
        None => names::is_offering_label(key),
    };
    let is_withdrawn =
        |reason: &str| ["RequirementsDrifted", "SubnetDrift", "CapacityReservationDrift"].contains(&reason);
    is_allowed && !claim.drift().is_some_and(|found| is_withdrawn(&found.reason))
}
