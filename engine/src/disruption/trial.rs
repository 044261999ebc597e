//! What it would take to do without some nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::candidates::Candidate;
use super::search::cost_of_new;
use super::{Move, RetainKind, RetainReason, Search};
use crate::commitments::CommitmentUse;
use crate::labels::Symbol;
use crate::model::{Claim, NamespacedName, Pod, PodClass, Snapshot, Usage};
use crate::names;
use crate::price::Price;
use crate::resources::Resources;
use crate::schedule::{Auction, Outcome, PlacementContext, Policy, Purchase, Refusal, RefusalReason};

/// How many times a plan is retried with spare room for the pods that kube-scheduler would strand.
const MOST_PADDINGS: usize = 4;

/// Whether new nodes have [room ahead](crate::schedule::Bidder::room_ahead), in a pool that is growing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RoomAhead {
    Buy,
    Omit,
}

pub(super) fn pods_of(nodes: &[&Candidate]) -> Vec<Arc<Pod>> {
    nodes.iter().flat_map(|node| &node.pods).cloned().collect()
}

/// Whether a pod of the node must share a host with another of them. Evicted pods are not steered, so in the gaps of other
/// nodes its partner may land where it has no room, and no new node would then help it.
fn has_follower(node: &Candidate, snapshot: &Snapshot) -> bool {
    let mut followers = node.pods.iter().filter(|pod| pod.class.host_affinity().is_some());
    followers.any(|pod| node.pods.iter().any(|other| snapshot.follows(&pod.class, other)))
}

/// Whether the new node is of another pool or capacity type than some old one.
fn changes_terms(old: &[&Candidate], new: &Purchase) -> bool {
    let capacity_type = new.node.capacity_type.name();
    old.iter().any(|own| own.pool.name != new.pool || !own.claim.labels.is(names::CAPACITY_TYPE, capacity_type))
}

impl Search<'_> {
    /// The use of the commitments without these nodes, and the credit that the fleet would lose.
    pub(super) fn commitments_without(&self, nodes: &[&Candidate]) -> (CommitmentUse, f64) {
        let mut commitments = self.group.commitments.clone();
        let credit = commitments.remove(nodes.iter().map(|node| &*node.claim));
        (commitments, credit)
    }

    /// What the whole fleet would cost less without these nodes. Were each priced by itself, every node of a fleet that is
    /// just over its commitments would look dear, and every node of one that is just under them would look free.
    pub(super) fn cost_of(&self, nodes: &[&Candidate]) -> Price {
        nodes.iter().map(|node| node.cost).sum::<Price>().less(self.commitments_without(nodes).1)
    }

    fn without(&self, nodes: &[&Candidate]) -> PlacementContext {
        let leaving = nodes.iter().map(|node| node.claim.name.clone()).collect();
        PlacementContext { leaving, closed: self.closed.clone(), ..self.input.placement_context.clone() }
    }

    /// The same, when new nodes would be up. The pods that are on their way now will have been bound by then.
    fn later_without(&self, nodes: &[&Candidate]) -> PlacementContext {
        PlacementContext { arrived: self.arriving.clone(), ..self.without(nodes) }
    }

    pub(super) fn as_move(&self, nodes: &[&Candidate], new: Vec<Purchase>, hosts: BTreeSet<String>) -> Option<Move> {
        Some(Move {
            cause: nodes.first()?.cause,
            old: nodes.iter().map(|node| node.claim.clone()).collect(),
            old_price: nodes.iter().map(|node| node.price).sum(),
            old_cost: self.cost_of(nodes),
            disruption_cost: nodes.iter().map(|node| node.disruption_cost).sum(),
            new,
            hosts,
            rescheduled: Vec::new(),
        })
    }

    /// The pods that kube-scheduler would find no place for, with these nodes gone and those bought.
    pub(super) fn stranded(&self, nodes: &[&Candidate], new: &[Purchase]) -> Vec<Arc<Pod>> {
        self.stranded_with(&[], nodes, new)
    }

    /// The same, with other pods looking for places too.
    pub(super) fn stranded_with(&self, others: &[Arc<Pod>], nodes: &[&Candidate], new: &[Purchase]) -> Vec<Arc<Pod>> {
        let context = if new.is_empty() { self.without(nodes) } else { self.later_without(nodes) };
        self.stranded_in(context, others, nodes, new)
    }

    fn stranded_in(
        &self,
        mut context: PlacementContext,
        others: &[Arc<Pod>],
        nodes: &[&Candidate],
        new: &[Purchase],
    ) -> Vec<Arc<Pod>> {
        let claim = |(at, purchase): (usize, &Purchase)| {
            let pool = &self.input.snapshot.pools.get(&purchase.pool)?.object;
            Some(Arc::new(Claim::of(purchase.node.to_claim(pool, &format!("new {at}"), &Default::default()))))
        };
        let claims = Vec::from_iter(new.iter().enumerate().filter_map(claim));
        let mut pods = [others, &pods_of(nodes)].concat();
        // Evicted pods may be bound to a buffer's room, and it must then be found elsewhere.
        for (claim, pod) in &self.virtual_pods {
            if context.leaving.contains(claim) {
                continue;
            }
            if !context.closed.contains(claim) {
                context.nominations.insert(pod.id.clone(), claim.clone());
                pods.push(pod.clone());
            } else if (self.group.doomed.contains(claim) || self.group.emptying.contains(claim))
                && self.would_attract(claim, nodes)
            {
                pods.push(pod.clone());
            }
        }
        let stranded = self.host_index().simulate_kube_scheduler(&pods, &context, &claims);
        let is_at_stake = |(claim, _): &(&Symbol, _)| {
            let is_staying = !context.leaving.contains(*claim);
            is_staying && self.would_attract(claim, nodes)
        };
        let at_stake = Vec::from_iter(self.awaited.iter().filter(is_at_stake));
        if !stranded.is_empty() || at_stake.is_empty() {
            return stranded;
        }
        // These pods would be first to the room that those of an earlier drain count on, so all must fit with it open.
        for (claim, awaited) in at_stake {
            context.closed.remove(claim);
            context.latecomers.extend(awaited.iter().map(|pod| pod.id.clone()));
            pods.extend(awaited.iter().filter(|pod| others.iter().all(|other| other.id != pod.id)).cloned());
        }
        self.host_index().simulate_kube_scheduler(&pods, &context, &claims)
    }

    /// Whether kube-scheduler could put a pod that consolidation evicts on the claim's node. It knows nothing of the
    /// node's coming end, nor of a buffer's room.
    fn would_attract(&self, claim: &Symbol, nodes: &[&Candidate]) -> bool {
        let snapshot = &self.input.snapshot;
        let Some(node) = snapshot.claims().get(claim).and_then(|claim| snapshot.node_of(claim)) else { return false };
        let real = snapshot.pods_on(&node.name).filter(|pod| !pod.is_virtual());
        let free = node.allocatable - real.map(|pod| pod.class.requests).sum();
        let mut evicted = nodes.iter().filter(|old| !old.cause.is_eventual()).flat_map(|old| &old.pods);
        evicted.any(|pod| {
            let PodClass { requests, placement, .. } = &*pod.class;
            let is_selected = placement.terms.iter().any(|term| term.matches(&node.labels));
            !pod.is_virtual() && requests.fits_in(&free) && placement.tolerates(&node.taints) && is_selected
        })
    }

    fn needs_a_new_node(&self, nodes: &[&Candidate]) -> bool {
        nodes.iter().any(|node| !node.cause.is_eventual() && has_follower(node, &self.input.snapshot))
    }

    /// The move that only removes the nodes, if that strands no pod.
    pub(super) fn deletion(&self, nodes: &[&Candidate]) -> Option<Move> {
        let is_safe = |_: &Move| !self.needs_a_new_node(nodes) && self.stranded(nodes, &[]).is_empty();
        let found = self.as_move(nodes, Vec::new(), BTreeSet::new()).filter(is_safe)?;
        Some(Move { rescheduled: pods_of(nodes), ..found })
    }

    /// What the pools would launch for the pods, were the nodes gone.
    pub(super) fn auction(
        &self,
        nodes: &[&Candidate],
        pods: &[Arc<Pod>],
        most_nodes: i64,
        ahead: RoomAhead,
    ) -> Outcome {
        let (snapshot, context) = (&self.input.snapshot, self.later_without(nodes));
        let freed = |pool: Option<&Symbol>| {
            let mut usage = Usage::default();
            let uncontested = nodes.iter().filter(|node| !self.group.contested.contains(&node.pool.name));
            for node in uncontested.filter(|node| pool.is_none_or(|pool| node.pool.name == *pool)) {
                usage.add_node(node.claim.capacity);
            }
            usage
        };
        let mut policy =
            Policy { headroom: self.input.policy.headroom.for_replacing(&freed(None)), ..self.input.policy };
        policy.headroom.nodes = policy.headroom.nodes.min(most_nodes);
        let mut auction = Auction::new(self.host_index().batch(pods, &context), snapshot, policy);
        let (demands, (commitments, _)) = (auction.demands(), self.commitments_without(nodes));
        for pool in snapshot.pools.keys() {
            let bid = match self.bids.get(pool) {
                Some(bid) if !demands.is_empty() => {
                    let mut bidder = bid.bidder().clone();
                    bidder.headroom = bidder.headroom.for_replacing(&freed(Some(pool))).each_min(&policy.headroom);
                    for node in nodes.iter().filter(|node| node.pool.name == *pool) {
                        bidder.mix.remove(&node.claim, &bidder.offerings);
                    }
                    bidder.commitments.clone_from(&commitments);
                    // The saving must hold whichever of its offerings EC2 picks.
                    bidder.flexibility.max_premium = 0.0;
                    if ahead == RoomAhead::Omit {
                        bidder.room_ahead = Default::default();
                    }
                    Ok(bidder.bid(&demands))
                }
                _ => Err(Refusal::lasting(RefusalReason::NoBid { pool: pool.clone() })),
            };
            auction.record_bid(pool, bid);
        }
        auction.run_to_end();
        let mut outcome = auction.finish();
        // No pod is waiting for it, so a spot node lists only its first choices. It had better fail to launch than put
        // a type over its share.
        for Purchase { pool, node, .. } in &mut outcome.purchases {
            if let Some(choice) = &node.spot_choice
                && self.bids[pool].bidder().pool.min_values.is_empty()
            {
                node.instance_types.retain(|kind| choice.types.iter().any(|own| own == kind.as_str()));
            }
        }
        outcome
    }

    /// The move that puts at most `most_nodes` new nodes in the place of these, at a cost of at most `ceiling`.
    pub(super) fn replacement(
        &self,
        nodes: &[&Candidate],
        ceiling: Option<Price>,
        most_nodes: i64,
        ahead: RoomAhead,
    ) -> Result<Move, RetainReason> {
        let mut pods = pods_of(nodes);
        for round in 0..=MOST_PADDINGS {
            let Outcome { existing, purchases, unschedulable, .. } = self.auction(nodes, &pods, most_nodes, ahead);
            if round == 0
                && let Some((pod, refusal)) = unschedulable.first()
            {
                let why = format!("pod {} could run nowhere else: {refusal}", pod.id);
                return Err(RetainReason::new(RetainKind::NoPlace, why));
            }
            if ceiling.is_some_and(|ceiling| cost_of_new(&purchases) > ceiling) {
                // Room ahead must not keep fallback nodes from a better pool or capacity type.
                let has_room_ahead = |new: &Purchase| self.bids[&new.pool].bidder().room_ahead != Resources::default();
                if ahead == RoomAhead::Buy
                    && purchases.iter().any(|new| has_room_ahead(new) && changes_terms(nodes, new))
                {
                    return self.replacement(nodes, ceiling, most_nodes, RoomAhead::Omit);
                }
                return Err(RetainReason::not_cheaper());
            }
            if purchases.is_empty() && self.needs_a_new_node(nodes) {
                let why = "some of its pods must share a host, and could be parted on other nodes";
                return Err(RetainReason::new(RetainKind::NoPlace, why));
            }
            let mut stranded = self.stranded_in(self.later_without(nodes), &[], nodes, &purchases);
            // The move is judged again when its nodes are up. If it only just works now, they may be bought in vain.
            if stranded.is_empty() && !purchases.is_empty() && nodes.iter().all(|node| !node.cause.is_eventual()) {
                let context = PlacementContext { is_second_guess: true, ..self.later_without(nodes) };
                stranded = self.stranded_in(context, &[], nodes, &purchases);
            }
            if stranded.is_empty() {
                if purchases.is_empty() && !self.arriving.is_empty() && !self.stranded(nodes, &[]).is_empty() {
                    let why = "its pods will have a place once some pending pods have been bound";
                    return Err(RetainReason::new(RetainKind::RecentlyChanged, why));
                }
                let hosts = existing.iter().map(|placed| placed.host.name().to_owned()).collect();
                return self.as_move(nodes, purchases, hosts).ok_or_else(RetainReason::not_cheaper);
            }
            let double = |pod: &Arc<Pod>| {
                let id = NamespacedName { name: format!("{} again {round}", pod.id.name).into(), ..pod.id.clone() };
                Arc::new(Pod { id, volumes: Vec::new(), ..Pod::clone(pod) })
            };
            // New nodes leave gaps of their own in which pods are stranded, so each round adds more spare room.
            pods.extend(stranded.iter().cycle().take(stranded.len() << round).map(double));
        }
        Err(RetainReason::new(RetainKind::NoPlace, "kube-scheduler would not find its pods the places that there are"))
    }
}
