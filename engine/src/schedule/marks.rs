//! Anti-affinity by host name, reduced to two sets for each pod.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;

use crate::labels::{Labels, Symbol};
use crate::model::{AntiAffinity, PodClass};

/// The terms that a pod, or the pods on a node, hold and are selected by.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marks {
    holds: FixedBitSet,
    selected_by: FixedBitSet,
}

impl Marks {
    pub fn clashes(&self, other: &Self) -> bool {
        !self.holds.is_disjoint(&other.selected_by) || !other.holds.is_disjoint(&self.selected_by)
    }

    pub fn add(&mut self, other: &Self) {
        self.holds.union_with(&other.holds);
        self.selected_by.union_with(&other.selected_by);
    }

    /// How many pods with these marks can join a node that has `present`.
    pub fn room_beside(&self, present: &Self) -> u32 {
        match (self.clashes(present), self.clashes(self)) {
            (true, _) => 0,
            (false, true) => 1,
            (false, false) => u32::MAX,
        }
    }
}

/// The terms by host name that matter to one batch, in order.
#[derive(Debug, Default)]
pub struct Terms(Vec<AntiAffinity>);

impl Terms {
    pub fn new<'a>(terms: impl Iterator<Item = &'a AntiAffinity>) -> Self {
        Self(terms.filter(|term| term.is_by_host()).collect::<BTreeSet<_>>().into_iter().cloned().collect())
    }

    pub fn marks(&self, class: &PodClass, namespace: &Symbol, labels: &Labels) -> Marks {
        Marks {
            holds: class.anti_affinity.iter().filter_map(|term| self.0.binary_search(term).ok()).collect(),
            selected_by: (0..self.0.len()).filter(|at| self.0[*at].selects(namespace, labels)).collect(),
        }
    }
}
