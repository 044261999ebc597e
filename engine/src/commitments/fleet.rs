//! The cluster's on-demand instances, set against its commitments.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Coverage;
use crate::catalog::{CapacityType, Commitment, Market, Usage};
use crate::labels::{Labels, Symbol};
use crate::model::{Claim, Snapshot};
use crate::names;
use crate::price::Price;

/// Covered capacity is paid for already, yet counts as costing this share of its on-demand price. That is below spot
/// prices, and at zero no move would ever pack it.
const COVERED_SHARE: f64 = 0.1;

/// An on-demand instance, as far as commitments tell one from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instance {
    instance_type: Symbol,
    zone: Symbol,
    is_shared_linux: bool,
}

impl Instance {
    /// `None` for spot and for Capacity Blocks, which no commitment covers.
    pub fn with_labels<'a>(label: impl Fn(&'static str) -> Option<&'a Symbol>) -> Option<Self> {
        let is = |key, value: &str| label(key).is_some_and(|own| own.as_str() == value);
        let is_spot = is(names::CAPACITY_TYPE, CapacityType::Spot.name()) || is(names::EKS_CAPACITY_TYPE, "SPOT");
        if is_spot || is(names::RESERVATION_TYPE, names::CAPACITY_BLOCK) {
            return None;
        }
        Some(Self {
            instance_type: label(names::INSTANCE_TYPE)?.clone(),
            zone: label(names::ZONE).cloned().unwrap_or_default(),
            is_shared_linux: !is(names::OS, "windows") && !is(names::INSTANCE_TENANCY, names::DEDICATED),
        })
    }

    fn of_node(labels: &Labels) -> Option<Self> {
        Self::with_labels(|key| labels.get(key))
    }
}

/// A market's commitments, with the facts of it that they are applied by.
#[derive(Debug, Default)]
pub struct Commitments {
    all: Vec<Commitment>,
    /// By type, its on-demand price and its normalized size. Overlays do not change what AWS bills.
    types: BTreeMap<String, (Price, Option<f64>)>,
}

impl Commitments {
    pub fn of(market: &Market) -> Self {
        let types = market.types.iter().filter(|_| !market.commitments.is_empty());
        let types = types.map(|kind| (kind.name.clone(), (market.on_demand_price(kind), kind.normalized_size())));
        Self { all: market.commitments.clone(), types: types.collect() }
    }

    /// For each commitment, those of the numbered instances that it is for, each with how much of it one takes.
    pub(crate) fn rates(&self, instances: impl Iterator<Item = (usize, Instance)>) -> Vec<Vec<(usize, f64)>> {
        let instances = std::cell::LazyCell::new(|| Vec::from_iter(instances));
        let rate = |own: &Commitment, instance| own.rate(&self.usage(instance, 1)?, |name| self.size_of(name));
        let of = |own| instances.iter().filter_map(|(at, instance)| Some((*at, rate(own, instance)?))).collect();
        self.all.iter().map(of).collect()
    }

    fn size_of(&self, instance_type: &str) -> Option<f64> {
        self.types.get(instance_type)?.1
    }

    fn price_of(&self, instance_type: &str) -> Option<Price> {
        self.types.get(instance_type).map(|(price, _)| *price)
    }

    fn usage<'a>(&self, instance: &'a Instance, count: u32) -> Option<Usage<'a>> {
        let Instance { instance_type, zone, is_shared_linux } = instance;
        let price = self.price_of(instance_type)?.dollars();
        Some(Usage { instance_type, zone, is_shared_linux: *is_shared_linux, price, count: count.into() })
    }

    /// A claim that has no instance yet counts as the cheapest type that it lists.
    fn instance_of(&self, claim: &Claim) -> Option<Instance> {
        Instance::with_labels(|key| {
            let listed = || claim.requirements.listed(key)?.iter().min_by_key(|value| self.price_of(value));
            claim.labels.get(key).or_else(listed)
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct CommitmentUse {
    commitments: Arc<Commitments>,
    instances: BTreeMap<Instance, u32>,
    coverage: Coverage,
}

impl CommitmentUse {
    /// By the claims that `counts` picks, and by the nodes that have no claim.
    pub fn of(commitments: &Arc<Commitments>, snapshot: &Snapshot, counts: impl Fn(&Claim) -> bool) -> Self {
        let mut all = Self { commitments: commitments.clone(), ..Self::default() };
        if !all.is_empty() {
            let claims = snapshot.claims().values().filter(|claim| counts(claim));
            let others = snapshot.nodes().values().filter(|node| snapshot.claim_of(node).is_none());
            let others = others.filter_map(|node| Instance::of_node(&node.labels));
            all.add(claims.filter_map(|claim| commitments.instance_of(claim)).chain(others));
        }
        all
    }

    /// Whether it counts against these very commitments. For a moment after a change, pools may know different ones.
    pub fn is_of(&self, commitments: &Commitments) -> bool {
        self.commitments.all == commitments.all
    }

    /// Whether there are no commitments.
    pub fn is_empty(&self) -> bool {
        self.commitments.all.is_empty()
    }

    /// Each commitment, with how much of its [amount](Commitment::amount) is used.
    pub fn each(&self) -> impl Iterator<Item = (&Commitment, f64)> {
        self.commitments.all.iter().zip(self.coverage.used.iter().copied())
    }

    /// The positions of the commitments that have something left, in the order in which AWS applies them.
    pub fn unused(&self) -> Vec<usize> {
        let mut unused = Vec::from_iter((0..self.commitments.all.len()).filter(|at| self.left_of(*at) > 1e-6));
        unused.sort_by_key(|at| self.commitments.all[*at].turn());
        unused
    }

    /// Of the [amount](Commitment::amount) of the commitment at this position.
    pub fn left_of(&self, at: usize) -> f64 {
        self.commitments.all[at].amount() - self.coverage.used[at]
    }

    /// The on-demand price of the most usage that the commitments could still cover.
    pub fn idle(&self) -> f64 {
        let worth = |at: usize| match &self.commitments.all[at] {
            Commitment::ReservedInstances { instance_type, .. } => {
                self.commitments.price_of(instance_type).unwrap_or_default().dollars()
            }
            Commitment::InstanceSavingsPlan { discount, .. } => 1.0 / (1.0 - discount),
            Commitment::ComputeSavingsPlan { discount, discounts, .. } => {
                1.0 / (1.0 - discounts.values().copied().fold(*discount, f64::max))
            }
        };
        self.unused().into_iter().map(|at| self.left_of(at) * worth(at)).sum()
    }

    /// What comes off the cost of usage at this on-demand price, if it is all covered.
    pub fn credit_for(covered: f64) -> f64 {
        covered * (1.0 - COVERED_SHARE)
    }

    /// Counts more instances, and returns the [credit](Self::credit_for) that they bring the fleet.
    pub fn add(&mut self, instances: impl IntoIterator<Item = Instance>) -> f64 {
        if self.is_empty() {
            return 0.0;
        }
        instances.into_iter().for_each(|instance| *self.instances.entry(instance).or_default() += 1);
        self.apply()
    }

    /// Stops counting the claims, and returns the [credit](Self::credit_for) that the fleet loses with them.
    pub fn remove<'c>(&mut self, claims: impl IntoIterator<Item = &'c Claim>) -> f64 {
        if self.is_empty() {
            return 0.0;
        }
        for instance in claims.into_iter().filter_map(|claim| self.commitments.instance_of(claim)) {
            self.instances.entry(instance).and_modify(|count| *count = count.saturating_sub(1));
        }
        -self.apply()
    }

    /// The part of the fleet's [credit](Self::credit_for) that it would lose with these claims.
    pub fn credit_of<'c>(&self, claims: impl IntoIterator<Item = &'c Claim>) -> f64 {
        self.clone().remove(claims)
    }

    /// Returns by how much the credit has grown.
    fn apply(&mut self) -> f64 {
        let commitments = &*self.commitments;
        let usage = Vec::from_iter(self.instances.iter().filter_map(|(own, count)| commitments.usage(own, *count)));
        let coverage = Coverage::of(&commitments.all, &usage, |name| commitments.size_of(name));
        let before = std::mem::replace(&mut self.coverage, coverage).covered;
        Self::credit_for(self.coverage.covered - before)
    }
}
