//! Sorts the pools into groups that share no pods, and each group's nodes into those that may go and those that stay.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use super::candidates::Candidate;
use super::replacement::Handover;
use super::{Allowance, DisruptionInput, NextDeadline, RetainKind, RetainReason};
use crate::api::NodeClaimStatus as Status;
use crate::commitments::CommitmentUse;
use crate::duration;
use crate::labels::Symbol;
use crate::model::{Cause, Claim, Node, Pod, Pool};
use crate::price::Price;
use crate::resources::Resources;
use crate::schedule::may_serve;

/// An empty node that is unwanted within this time might be gone by the end of a search that counts on it.
const SEARCH_LASTS: Duration = Duration::from_secs(10);

pub struct Survey {
    pub groups: Vec<Group>,
    /// The nodes that should get the taint [`Taint::emptying`](crate::taints::Taint::emptying), or lose it.
    pub retainted: Vec<(Arc<Node>, bool)>,
    pub next_deadline: NextDeadline,
}

/// Pools among which some pod could move.
#[derive(Clone, Default)]
pub struct Group {
    pub pools: BTreeSet<Symbol>,
    /// Equal for two surveys that would find the same moves with the same bids.
    pub fingerprint: u64,
    /// Equal while its pools would launch the same nodes.
    pub input: u64,
    /// What its pods ask for in all, and what its nodes cost, less the credit for commitments.
    pub demand: Resources,
    pub price: Price,
    /// The demand, with that of the pods which are between two nodes or have none yet.
    pub load: Resources,
    /// An earlier move is still bringing up nodes or moving pods.
    pub is_busy: bool,
    /// By claim. A search adds the reasons for the candidates.
    pub retain_reasons: BTreeMap<Symbol, RetainReason>,
    pub(super) candidates: Vec<Candidate>,
    /// By the whole cluster, as it will be once the moves under way are done.
    pub(super) commitments: CommitmentUse,
    pub(super) handovers: Vec<Handover>,
    pub(super) allowances: BTreeMap<Symbol, Allowance>,
    /// Claims that pods should not be moved to.
    pub(super) closed: BTreeSet<Symbol>,
    /// Claims that must go sooner or later, candidates or not.
    pub(super) doomed: BTreeSet<Symbol>,
    /// Claims that pods have just left, and that may be consolidated once `consolidateAfter` has passed.
    pub(super) emptying: BTreeSet<Symbol>,
    /// Pools with a replacement that is so slow to start that the others no longer wait for it.
    pub(super) waiting: BTreeSet<Symbol>,
    /// Pools in which a replacement may not count on the share of a limit that its old nodes free, since pending pods
    /// would take the new nodes.
    pub(super) contested: BTreeSet<Symbol>,
}

impl Group {
    /// The cause for which each node that a search may remove would be retired.
    pub fn eligible(&self) -> impl Iterator<Item = Cause> {
        self.candidates.iter().map(|candidate| candidate.cause)
    }

    /// The moves that have old nodes left to retire.
    pub fn awaited(&self) -> impl Iterator<Item = &Handover> {
        self.handovers.iter().filter(|handover| !handover.old.is_empty())
    }

    pub fn has_work(&self) -> bool {
        self.awaited().any(|handover| handover.is_ready) || (!self.is_busy && !self.candidates.is_empty())
    }
}

impl DisruptionInput {
    pub fn survey(&self) -> Survey {
        let mut next_deadline = NextDeadline::new(self.now());
        let (allowances, handovers) = (self.allowances_with(&mut next_deadline), self.handovers(&mut next_deadline));
        let commitments = self.commitment_use(&handovers);
        let groups = self.pools_that_share_pods().into_iter().map(|pools| {
            let is_own = |claim: &Arc<Claim>| claim.pool.as_ref().is_some_and(|pool| pools.contains(pool));
            let handovers = handovers.iter().filter(|handover| handover.old.iter().chain(&handover.new).any(is_own));
            let allowances = allowances.iter().filter(|(pool, _)| pools.contains(pool));
            let mut group = Group {
                handovers: handovers.cloned().collect(),
                allowances: allowances.map(|(pool, own)| (pool.clone(), own.clone())).collect(),
                commitments: commitments.clone(),
                pools,
                ..Group::default()
            };
            self.fill_in(&mut group, &mut next_deadline);
            group.input = self.input_of(&group);
            group
        });
        Survey { groups: groups.collect(), retainted: self.emptying_changes(&handovers, &commitments), next_deadline }
    }

    fn commitment_use(&self, handovers: &[Handover]) -> CommitmentUse {
        let Some(offerings) = self.placement_context.offerings.0.values().next() else {
            return CommitmentUse::default();
        };
        let replaced = BTreeSet::from_iter(handovers.iter().flat_map(|own| &own.old).map(|claim| &claim.name));
        let stays = |claim: &Claim| !self.is_leaving(claim) && !replaced.contains(&claim.name);
        CommitmentUse::of(&offerings.commitments, &self.snapshot, stays)
    }

    fn pools_that_share_pods(&self) -> Vec<BTreeSet<Symbol>> {
        let mut groups: Vec<BTreeSet<Symbol>> = Vec::new();
        for pool in self.snapshot.valid_pools() {
            let pods = self.snapshot.claims_of(&pool.name).flat_map(|claim| self.snapshot.occupants_of(claim));
            let placements: HashSet<_> = pods.map(|pod| &pod.class.placement).collect();
            let others = self.snapshot.valid_pools().filter(|other| {
                other.name == pool.name || placements.iter().any(|placement| may_serve(other, placement))
            });
            let mut joined: BTreeSet<_> = others.map(|other| other.name.clone()).collect();
            let linked: Vec<_> = groups.extract_if(.., |group| !group.is_disjoint(&joined)).collect();
            joined.extend(linked.into_iter().flatten());
            groups.push(joined);
        }
        groups
    }

    /// The pools that could run some pending pod on a node like one of theirs.
    fn contested(&self, group: &Group) -> BTreeSet<Symbol> {
        let classes: HashSet<_> = self.snapshot.pending().values().map(|pod| &pod.class).collect();
        let is_contested = |pool: &&Arc<Pool>| {
            let sizes = self.snapshot.claims_of(&pool.name).map(|claim| claim.allocatable);
            let largest = sizes.fold(Resources::default(), |most, size| most.each_max(&size));
            classes.iter().any(|class| class.requests.fits_in(&largest) && may_serve(pool, &class.placement))
        };
        let own = self.snapshot.valid_pools().filter(|pool| group.pools.contains(&pool.name));
        let own = own.filter(|pool| pool.limits.is_limited() || self.policy.headroom.is_limited());
        own.filter(is_contested).map(|pool| pool.name.clone()).collect()
    }

    /// What the pending pods ask for that the group's pools may serve.
    fn pending_for(&self, group: &Group) -> Resources {
        let pools = Vec::from_iter(self.snapshot.valid_pools().filter(|pool| group.pools.contains(&pool.name)));
        let mut verdicts = HashMap::new();
        let is_served = |pod: &&Arc<Pod>| {
            let placement = &pod.class.placement;
            *verdicts.entry(placement.clone()).or_insert_with(|| pools.iter().any(|pool| may_serve(pool, placement)))
        };
        self.snapshot.pending().values().filter(is_served).map(|pod| pod.class.requests).sum()
    }

    fn input_of(&self, group: &Group) -> u64 {
        let mut print = DefaultHasher::new();
        for pool in self.snapshot.valid_pools().filter(|pool| group.pools.contains(&pool.name)) {
            self.snapshot.pools.get(&pool.name).map(|entry| entry.object.metadata.generation).hash(&mut print);
            if let Some(class) = self.snapshot.classes.get(&pool.class_name) {
                class.metadata.generation.hash(&mut print);
                class.status.amis.iter().for_each(|image| image.id.hash(&mut print));
            }
        }
        self.snapshot.daemons().iter().for_each(|daemon| daemon.class.hash(&mut print));
        print.finish()
    }

    fn fill_in(&self, group: &mut Group, next_deadline: &mut NextDeadline) {
        let (snapshot, mut print) = (&self.snapshot, DefaultHasher::new());
        group.contested = self.contested(group);
        group.load = self.pending_for(group);
        let engaged = group.handovers.iter().flat_map(|own| own.old.iter().chain(&own.new));
        let engaged: BTreeSet<_> = engaged.map(|claim| claim.name.clone()).collect();
        for handover in Vec::from_iter(group.awaited().cloned()) {
            let slow_from =
                |new: &Arc<Claim>| Some(duration::after(new.created()?, self.settings_of(new).stalled_after));
            if !handover.is_ready
                && handover.new.iter().filter_map(slow_from).max().is_some_and(|time| next_deadline.has_come(time))
            {
                group.waiting.extend(handover.old.iter().filter_map(|old| old.pool.clone()));
                group.closed.extend(handover.old.iter().chain(&handover.new).map(|claim| claim.name.clone()));
            } else {
                group.is_busy = true;
            }
        }
        for claim in group.pools.iter().flat_map(|pool| snapshot.claims_of(pool)) {
            let (name, node) = (&claim.name, snapshot.node_of(claim));
            let bound_pods = node.and_then(|node| snapshot.bound_pods(&node.name));
            let pod_changes = bound_pods.map(|bound| (bound.last_arrival, bound.last_departure, bound.pods.len()));
            (name, pod_changes, node.map(|node| (&node.taints, node.is_emptying))).hash(&mut print);
            let requests = snapshot.demand_on(claim);
            group.load += requests;
            if self.is_leaving(claim) {
                let is_moving = |pod: &Arc<Pod>| pod.is_drainable() && snapshot.blocker(pod, self.now()).is_none();
                // The snapshot may not show its order yet.
                group.closed.extend((!claim.is_retiring()).then(|| name.clone()));
                let is_by_choice = claim.cause().is_some() || !claim.is_retiring();
                group.is_busy |=
                    is_by_choice && claim.blocked_since().is_none() && snapshot.occupants_of(claim).any(is_moving);
                continue;
            }
            group.demand += requests;
            group.price = group.price + self.cost_of(claim).unwrap_or_default();
            let (Some(node), Some(pool), true) = (node, self.pool_of(claim), claim.is(Status::INITIALIZED)) else {
                group.closed.insert(name.clone());
                continue;
            };
            let cause = self.eventual_cause(claim, next_deadline);
            group.doomed.extend(cause.map(|_| name.clone()));
            let is_spared = self.spared.get(name).is_some_and(|until| !next_deadline.has_come(*until));
            let may_go = group.allowances.get(&pool.name).is_some_and(|own| own.left(Cause::Empty) > 0);
            let vacancy = if may_go && pool.replicas.is_none() { self.vacancy(pool, claim, node) } else { None };
            let is_going = vacancy.is_some_and(|own| own.unwanted_from <= duration::after(self.now(), SEARCH_LASTS));
            group.closed.extend((is_spared || is_going || !node.is_ready()).then(|| name.clone()));
            group.emptying.extend(self.is_emptying(claim, node, pool, next_deadline).then(|| name.clone()));
            let judged = match cause {
                _ if pool.replicas.is_some() => {
                    Err(RetainReason::new(RetainKind::Static, "its pool keeps a fixed number of nodes"))
                }
                _ if engaged.contains(name) => {
                    Err(RetainReason::new(RetainKind::Replacing, "it is part of a replacement that is under way"))
                }
                Some(_) if is_spared => {
                    Err(RetainReason::new(RetainKind::RecentlyChanged, "it is new, or pods are on their way to it"))
                }
                Some(cause) => self.candidate(claim, cause, next_deadline),
                None => self
                    .is_consolidatable(claim, node, pool, next_deadline)
                    .and_then(|()| self.candidate(claim, Cause::Underutilized, next_deadline)),
            };
            match (group.allowances.get(&pool.name).and_then(|own| own.pause.as_ref()), judged) {
                (Some(pause), _) => {
                    group.retain_reasons.insert(name.clone(), RetainReason::new(RetainKind::Paused, pause));
                }
                (None, Ok(candidate)) => group.candidates.push(candidate),
                (None, Err(retain_reason)) => _ = group.retain_reasons.insert(name.clone(), retain_reason),
            }
        }
        let staying = group.pools.iter().flat_map(|pool| snapshot.claims_of(pool)).filter(|own| !self.is_leaving(own));
        group.price = group.price.less(group.commitments.credit_of(staying.map(|claim| &**claim)));
        // Other groups draw on the same commitments.
        group.commitments.each().for_each(|(_, used)| used.to_bits().hash(&mut print));
        for (pool, allowance) in &group.allowances {
            let object = snapshot.pools.get(pool).map(|entry| &entry.object);
            (pool, object.map(|own| (own.metadata.generation, own.annotation(crate::names::POOL_CONFIG))))
                .hash(&mut print);
            [Cause::Underutilized, Cause::Drifted].map(|cause| allowance.left(cause)).hash(&mut print);
        }
        for node in snapshot.nodes().values().filter(|node| snapshot.claim_of(node).is_none()) {
            (&node.name, &node.taints, snapshot.bound_pods(&node.name).map(|bound_pods| bound_pods.last_departure))
                .hash(&mut print);
        }
        group.handovers.iter().for_each(|handover| (handover.is_ready, handover.old.len()).hash(&mut print));
        let Group { retain_reasons, closed, doomed, emptying, waiting, contested, is_busy, .. } = &*group;
        (snapshot.revision(), retain_reasons, closed, doomed, emptying, waiting, contested, is_busy).hash(&mut print);
        group.fingerprint = print.finish();
    }
}
