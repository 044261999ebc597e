//! Keeps new pods off the nodes that are emptying by themselves, or that a move is about to replace.
//!
//! kube-scheduler gives each new pod the emptiest node, and so refills the very nodes that could soon go without an
//! eviction. A soft taint turns that around. It never makes a pod wait, as such a node is still used when no other has room.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{DisruptionInput, Handover};
use crate::api::NodeClaimStatus as Status;
use crate::commitments::CommitmentUse;
use crate::labels::Symbol;
use crate::model::{Node, Pool};
use crate::names;
use crate::resources::{Resource, Resources};

/// A node gets the taint below this share in use, and keeps it up to the higher one.
const TAINTED_BELOW: f64 = 0.5;
const KEPT_BELOW: f64 = 0.6;

fn share_in_use(node: &Node, free: &Resources) -> f64 {
    let used = |own: Resource| (node.allocatable[own] - free[own]) as f64 / node.allocatable[own].max(1) as f64;
    [Resource::Cpu, Resource::Memory].into_iter().chain(Resource::DEVICES).map(used).fold(0.0, f64::max)
}

impl DisruptionInput {
    /// The nodes whose taint must change, each with whether it should have it.
    pub(super) fn emptying_changes(
        &self,
        handovers: &[Handover],
        commitments: &CommitmentUse,
    ) -> Vec<(Arc<Node>, bool)> {
        let snapshot = &self.snapshot;
        // A move plans no pod for its own old nodes, though some of them may have to wait for the budget.
        let replaced = Vec::from_iter(handovers.iter().flat_map(|handover| &handover.old));
        let mut emptying = BTreeSet::new();
        for pool in snapshot.valid_pools() {
            let own = replaced.iter().filter(|claim| claim.pool.as_ref() == Some(&pool.name));
            let mut nodes = BTreeSet::from_iter(own.filter_map(|claim| Some(snapshot.node_of(claim)?.name.clone())));
            nodes.extend(self.emptying_in(pool, &nodes, commitments));
            if !nodes.is_empty() && !self.has_preferences(&pool.name) {
                emptying.append(&mut nodes);
            }
        }
        let is_own = |node: &&Arc<Node>| snapshot.claim_of(node).is_some_and(|claim| !self.is_leaving(claim));
        let is_wrong = |node: &&Arc<Node>| node.is_emptying != emptying.contains(&node.name);
        snapshot
            .nodes()
            .values()
            .filter(is_wrong)
            .filter(is_own)
            .map(|node| (node.clone(), !node.is_emptying))
            .collect()
    }

    /// kube-scheduler would weigh the taint above them.
    fn has_preferences(&self, pool: &Symbol) -> bool {
        let mut pods = self.snapshot.claims_of(pool).flat_map(|claim| self.snapshot.occupants_of(claim));
        pods.any(|pod| !pod.class.preferences.is_empty())
    }

    /// In each zone, the emptiest of the nodes that pods have left, as far as the others have room for their pods.
    fn emptying_in(&self, pool: &Pool, replaced: &BTreeSet<Symbol>, commitments: &CommitmentUse) -> Vec<Symbol> {
        let snapshot = &self.snapshot;
        if pool.consolidate_after.is_none() || pool.replicas.is_some() {
            return Vec::new();
        }
        let mut by_zone = BTreeMap::<_, Vec<_>>::new();
        for claim in snapshot.claims_of(&pool.name).filter(|own| own.is(Status::INITIALIZED) && !self.is_leaving(own)) {
            if let Some(node) = snapshot.node_of(claim).filter(|node| node.is_ready() && !replaced.contains(&node.name))
            {
                let free = snapshot.free_on(node);
                let has_shrunk = snapshot.bound_pods(&node.name).is_some_and(|own| own.last_large_departure.is_some());
                let limit = if node.is_emptying {
                    KEPT_BELOW
                } else if has_shrunk {
                    TAINTED_BELOW
                } else {
                    0.0
                };
                let used = share_in_use(node, &free);
                // A node that a commitment pays for is the best place for new pods.
                let is_paid_for =
                    || 2.0 * commitments.credit_of([&**claim]) > self.cost_of(claim).unwrap_or_default().dollars();
                let may_empty = used < limit && !claim.is_pinned(node) && !is_paid_for();
                by_zone.entry(node.labels.get(names::ZONE)).or_default().push((node, free, used, may_empty));
            }
        }
        let mut emptying = Vec::new();
        for mut nodes in by_zone.into_values() {
            let mut spare: Resources = nodes.iter().map(|(_, free, ..)| *free).sum();
            // Those that have the taint come first, or two nodes would hand it back and forth.
            nodes.sort_by(|a, b| b.0.is_emptying.cmp(&a.0.is_emptying).then(a.2.total_cmp(&b.2)));
            for (node, free, ..) in nodes.into_iter().filter(|(.., may_empty)| *may_empty) {
                let pods = snapshot.pods_on(&node.name).filter(|pod| pod.occupies());
                let requests: Resources = pods.map(|pod| pod.class.requests).sum();
                let requests = requests.with(Resource::EbsVolumes, 0);
                if requests.fits_beside(&free, &spare) && spare != free {
                    spare -= free + requests;
                    emptying.push(node.name.clone());
                }
            }
        }
        emptying
    }
}
