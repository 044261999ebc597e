//! What a host is or will be, as far as it is known.

use std::sync::{Arc, LazyLock};

use internment::ArcIntern;

use crate::labels::{Labels, Symbol};
use crate::model::Placement;
use crate::names;
use crate::offerings::{OfferingSet, Offerings};
use crate::requirements::Requirements;
use crate::taints::Taint;

/// No label value can hold a space, so no selector names this host.
const UNNAMED: &str = "a new node";

/// The labels that a node gains on its way to Ready, whatever its offering.
pub(crate) static GAINED: LazyLock<Labels> = LazyLock::new(|| {
    Labels::from_iter([
        (names::REGISTERED, "true"),
        (names::INITIALIZED, "true"),
        (names::DO_NOT_SYNC_TAINTS, "true"),
        (names::HOSTNAME, UNNAMED),
        (names::NODE_NAME_FIELD, UNNAMED),
    ])
});

pub(crate) fn ready_labels(labels: &Labels) -> Labels {
    labels.with(GAINED.iter())
}

#[derive(Clone, Default)]
pub(crate) struct HostProfile {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// The offerings that EC2 may yet choose from, which decide the labels that `labels` lacks.
    choices: Option<(Arc<Offerings>, OfferingSet)>,
    /// The topology keys on which those differ.
    pub open_keys: Vec<Symbol>,
    /// For a node that is yet to be chosen for some pods: what they accept, which it will be.
    pub chosen_for: Option<ArcIntern<Placement>>,
}

impl HostProfile {
    pub fn new(labels: Labels, taints: Vec<Taint>) -> Self {
        Self { labels, taints, ..Self::default() }
    }

    /// Leaves the offering open. Of the topology `keys`, those on which all choices agree become labels.
    pub fn among(mut self, offerings: Arc<Offerings>, choices: OfferingSet, keys: &[Symbol]) -> Self {
        let mut agreed = Vec::new();
        for key in keys.iter().filter(|key| names::is_offering_label(key)) {
            let mut values = choices.ones().map(|at| offerings.label(at, key));
            match values.next() {
                Some(first) if values.all(|value| value == first) => {
                    agreed.extend(first.map(|value| (key.clone(), value.clone())));
                }
                _ => self.open_keys.push(key.clone()),
            }
        }
        self.labels = self.labels.with(agreed);
        Self { choices: Some((offerings, choices)), ..self }
    }

    fn meets(&self, term: &Requirements, offering: Option<(&Offerings, usize)>) -> bool {
        term.iter().all(|(key, requirement)| match offering {
            Some((offerings, at)) if names::is_offering_label(key) => requirement.allows(offerings.label(at, key)),
            _ => requirement.allows(self.labels.get(key)),
        })
    }

    /// For each thing that the host may turn out to be, whether the pod's selector and affinity accept it.
    fn verdicts<'a>(&'a self, placement: &'a Placement) -> impl Iterator<Item = bool> + 'a {
        let cares = |term: &Requirements| term.iter().any(|(key, _)| names::is_offering_label(key));
        let choices = match &self.choices {
            Some(choices) if placement.terms.iter().any(cares) => Some(choices),
            _ => None,
        };
        let open = choices.into_iter().flat_map(|(offerings, set)| set.ones().map(|at| Some((&**offerings, at))));
        let outcomes = open.chain(choices.is_none().then_some(None));
        outcomes.map(|offering| placement.terms.iter().any(|term| self.meets(term, offering)))
    }

    /// Whether the pod's selector and affinity accept the host, whatever it turns out to be.
    pub fn is_selected_by(&self, placement: &Placement) -> bool {
        self.chosen_for.as_deref().is_some_and(|own| own.terms == placement.terms)
            || self.verdicts(placement).all(|accepts| accepts)
    }

    pub fn suits(&self, placement: &Placement) -> bool {
        placement.tolerates(&self.taints) && self.is_selected_by(placement)
    }

    pub fn may_suit(&self, placement: &Placement) -> bool {
        placement.tolerates(&self.taints) && self.verdicts(placement).any(|accepts| accepts)
    }
}
