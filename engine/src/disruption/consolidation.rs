//! Removes nodes whose pods fit elsewhere, and replaces nodes with cheaper ones.
//!
//! Only the nodes for which a move could be worth it get a trial, as far as the effort for one pass goes. Those that cost
//! most for each of their pods come first.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::candidates::{Candidate, disruption_cost};
use super::cost::{CostModel, NewRoom, room_of};
use super::screen::{Outlook, Screen};
use super::trial::RoomAhead;
use super::{Move, RetainKind, RetainReason, Search};
use crate::api::{ConsolidationPolicy, NodeClaimStatus as Status};
use crate::catalog::CapacityType;
use crate::commitments::CommitmentUse;
use crate::labels::Symbol;
use crate::model::{Cause, Claim, Node};
use crate::names;
use crate::offerings::NodeType;
use crate::price::Price;
use crate::resources::{Resource, Resources};
use crate::schedule::Purchase;
use crate::spot::Holdings;

/// The trials of one pass, times the nodes of the cluster, which each has to look through.
const EFFORT: usize = 200_000;
const TRIALS: std::ops::RangeInclusive<usize> = 12..=200;
/// How many nodes are tried together. A move beyond the budget retires its nodes a few at a time.
const SET_SIZES: [usize; 8] = [2, 3, 4, 6, 10, 20, 50, 100];
const MOST_BEYOND_BUDGET: usize = 6;
/// A mix of types can be a little cheaper than the best single one.
const ESTIMATE_MARGIN: f64 = 0.95;
/// A node is far emptier than another if its removal saves this many times as much for each pod that it moves.
const FAR_EMPTIER: f64 = 2.0;
/// Under the policy Balanced, a move's share of its pool's price must be this much of its share of the disruption cost.
const LEAST_BALANCE: f64 = 0.5;

impl<'a> Search<'a> {
    pub(super) fn consolidate(&mut self, candidates: &[&Candidate], doomed: &BTreeSet<Symbol>) {
        let affordable = self.with_any_budget(candidates);
        if affordable.is_empty() {
            return;
        }
        self.closed.extend(doomed.iter().cloned());
        self.keep(&affordable, &RetainReason::not_cheaper());
        let model = CostModel::of(self);
        let priced = |own: &&Candidate| Candidate {
            evictions_price: model.evictions_price(own),
            marginal_cost: self.cost_of(&[own]),
            ..Candidate::clone(own)
        };
        let priced = Vec::from_iter(affordable.iter().map(priced));
        let mut ranked = Vec::from_iter(&priced);
        ranked.sort_by(|a, b| cost_for_each_pod(b).total_cmp(&cost_for_each_pod(a)));
        let spared_room = self.spare_emptying_nodes(ranked[0]);

        let free = self.free_room();
        let elsewhere = |own: &Candidate| free - self.free_on(&own.claim);
        let could_save = |own: &&Candidate| {
            self.least_cost(&[own], &(own.requests - elsewhere(own)), &model) <= self.ceiling(&[own]).dollars()
        };
        let mut hopeful: Vec<_> = ranked.iter().copied().filter(could_save).collect();
        let trials = (EFFORT / self.input.snapshot.nodes().len().max(1)).clamp(*TRIALS.start(), *TRIALS.end());

        let mut crowded_out = BTreeSet::new();
        if hopeful.len() > trials {
            let screen = Screen::new(self);
            hopeful.retain(|own| match screen.outlook(own, self.ceiling(&[own]).less(-self.idle_credit(&[own]))) {
                Outlook::Removable => true,
                Outlook::Replaceable => crowded_out.insert(&own.claim.name),
                Outlook::Hopeless => false,
            });
        }
        let mut partial = None;
        if hopeful.len() > trials {
            // The most promising are tried in each pass, and the rest in turn.
            let (rest, taken) = (hopeful.len() - trials / 2, trials - trials / 2);
            hopeful[trials / 2..].rotate_left(self.search_limits.offset % rest);
            partial = Some((taken, rest));
        }
        let removable: Vec<_> = hopeful
            .iter()
            .copied()
            .filter(|own| !crowded_out.contains(&own.claim.name))
            .filter(|own| own.requests.with(Resource::EbsVolumes, 0).fits_in(&elsewhere(own)))
            .collect();

        if let Some((taken, of)) = partial {
            self.note_partial(taken, of);
        }
        self.delete_some(&removable, trials, &model);
        for list in [&mut ranked, &mut hopeful] {
            // kube-scheduler would send such pods to the spared nodes, and a new node would go unused.
            list.retain(|own| self.halt(own).is_none() && !own.requests.fits_in(&spared_room));
        }
        if self.findings.moves.is_empty() {
            hopeful.truncate(trials);
            self.replace_some(&ranked, &hopeful, &model);
        }
        if self.findings.moves.is_empty() {
            self.spread_spot(&ranked);
        }
        self.findings.is_provisional |= model.has_deferred.get();
    }

    fn free_on(&self, claim: &Claim) -> Resources {
        match self.input.snapshot.node_of(claim) {
            Some(node) if !self.closed.contains(&claim.name) => self.input.snapshot.free_on(node),
            _ => Resources::default(),
        }
    }

    pub(super) fn open_nodes(&self) -> impl Iterator<Item = &'a Arc<Node>> {
        let snapshot = &self.input.snapshot;
        snapshot.nodes().values().filter(|node| {
            snapshot.claim_of(node).is_none_or(|claim| !claim.is_retiring() && !self.closed.contains(&claim.name))
        })
    }

    fn free_room(&self) -> Resources {
        self.open_nodes().map(|node| self.input.snapshot.free_on(node)).sum()
    }

    /// The most that may be paid in the place of these nodes.
    fn ceiling(&self, nodes: &[&Candidate]) -> Price {
        let kept = |own: &&Candidate| own.cost.dollars() * (1.0 - self.input.settings_of(&own.claim).min_savings);
        let share = nodes.iter().map(kept).sum::<f64>() / nodes.iter().map(|own| own.cost.dollars()).sum::<f64>();
        let cost = self.cost_of(nodes).dollars();
        Price::near((cost * share).min(cost - 1e-6))
    }

    /// The most that commitments could take off the cost of new nodes in the place of these.
    fn idle_credit(&self, nodes: &[&Candidate]) -> f64 {
        CommitmentUse::credit_for(self.commitments_without(nodes).0.idle())
    }

    /// The least that so much room could cost in the place of these nodes.
    fn least_cost(&self, nodes: &[&Candidate], room: &Resources, model: &CostModel<'_>) -> f64 {
        let cost = model.rates.value(room) * ESTIMATE_MARGIN;
        cost - self.idle_credit(nodes).min(CommitmentUse::credit_for(cost))
    }

    /// Closes the nodes that wait out `consolidateAfter` since pods left them, and are far emptier than the best candidate.
    /// It disturbs less to wait and move their own pods than to fill them. Returns their free room.
    fn spare_emptying_nodes(&mut self, best: &Candidate) -> Resources {
        let (input, least_gain) = (self.input, FAR_EMPTIER * cost_for_each_pod(best));
        let mut room = Resources::default();
        for claim in self.group.emptying.iter().filter_map(|name| input.snapshot.claims().get(name)) {
            let credit = self.group.commitments.credit_of([&**claim]);
            let cost = input.cost_of(claim).unwrap_or_default().dollars() - credit;
            if cost / disruption_cost(input.snapshot.occupants_of(claim)) > least_gain {
                room += self.free_on(claim);
                self.closed.insert(claim.name.clone());
            }
        }
        room
    }

    /// Whether each pool with the policy Balanced gains enough for the pods that it has to move.
    fn is_balanced(&self, nodes: &[&Candidate], saving: f64) -> bool {
        let (input, snapshot) = (self.input, &self.input.snapshot);
        let pools: BTreeSet<_> = nodes
            .iter()
            .filter(|own| own.pool.policy == ConsolidationPolicy::Balanced)
            .map(|own| &own.pool.name)
            .collect();
        pools.into_iter().all(|pool| {
            let own: Vec<_> = nodes.iter().copied().filter(|own| own.pool.name == *pool).collect();
            let fleet =
                || snapshot.claims_of(pool).filter(|claim| claim.is(Status::INITIALIZED) && !claim.is_retiring());
            let price: Price = fleet().filter_map(|claim| input.cost_of(claim)).sum();
            let all_disruption_cost: f64 = fleet()
                .filter_map(|claim| snapshot.node_of(claim))
                .map(|node| disruption_cost(snapshot.pods_on(&node.name)))
                .sum();
            let saved = saving * self.cost_of(&own).dollars() / self.cost_of(nodes).dollars();
            saved / price.dollars()
                >= LEAST_BALANCE * own.iter().map(|own| own.disruption_cost).sum::<f64>() / all_disruption_cost
        })
    }

    /// Grows one set of nodes whose pods all fit on the others, by steps that halve when they fail.
    fn delete_some(&mut self, queue: &[&Candidate], trials: usize, model: &CostModel<'_>) {
        let (queue, too_dear): (Vec<_>, Vec<_>) = queue
            .iter()
            .copied()
            .partition(|own| model.pays(&[own], own.marginal_cost.dollars(), NewRoom::default(), Resources::default()));
        self.keep(&too_dear, &RetainReason::not_worth_it());
        let mut queue = &queue[..];
        let (mut set, mut found, mut step) = (Vec::new(), None, self.within_budget(queue).len());
        for _ in 0..trials {
            let more = self.within_budget(&[&set[..], &queue[..step.min(queue.len())]].concat());
            if queue.is_empty() {
                break;
            }
            let (mut taken, (mut commitments, _)) = (room_of(&set), self.commitments_without(&set));
            let pays = |own: &&Candidate| {
                let saving = own.cost.dollars() - commitments.remove([&*own.claim]);
                let pays = model.pays(&[own], saving, NewRoom::default(), taken) && self.is_balanced(&[own], saving);
                taken += own.claim.allocatable;
                pays
            };
            let is_worth_it = more.len() > set.len() && more[set.len()..].iter().all(pays);
            match is_worth_it.then(|| self.deletion(&more)).flatten() {
                Some(larger) => (set, found, queue) = (more, Some(larger), &queue[step.min(queue.len())..]),
                None if step > 1 => step /= 2,
                None => queue = &queue[1..],
            }
        }
        if let Some(found) = found {
            self.adopt(found);
        }
    }

    /// Whether it is a spot node that no other spot node may replace.
    fn keeps_its_spot(&self, own: &Candidate) -> bool {
        is_spot(own) && !self.input.settings_of(&own.claim).replaces_spot_with_spot
    }

    /// The move that replaces these nodes for less. Those that it would only swap for their like are left out of it.
    fn cheaper_than<'c>(&self, mut set: Vec<&'c Candidate>) -> Result<(Move, Vec<&'c Candidate>), RetainReason> {
        while !set.is_empty() {
            let found = self.replacement(&set, Some(self.ceiling(&set)), i64::MAX, RoomAhead::Buy)?;
            if found.new.iter().any(|new| new.node.capacity_type == CapacityType::Spot)
                && !found.new.iter().any(|new| new.node.is_committed)
                && set.iter().all(|own| self.keeps_its_spot(own))
            {
                return Err(RetainReason::new(RetainKind::Policy, "the feature gate SpotToSpotConsolidation is off"));
            }
            let before = set.len();
            for new in &found.new {
                if let Some(at) = set.iter().rposition(|old| is_like(&old.claim, new)) {
                    set.remove(at);
                }
            }
            if set.len() == before {
                let too_little = || {
                    RetainReason::new(
                        RetainKind::NotBalanced,
                        "what it would save is too little for the pods that would move",
                    )
                };
                return self.is_balanced(&set, found.saving()).then_some((found, set)).ok_or_else(too_little);
            }
        }
        Err(RetainReason::not_cheaper())
    }

    /// After a failure, one new node is tried alone. A move that loses one of several has bought the others in vain.
    fn is_cautious(&self, nodes: &[&Candidate]) -> bool {
        nodes.iter().any(|own| self.search_limits.cautious.contains(&own.pool.name))
    }

    fn replace_some(&mut self, ranked: &[&Candidate], hopeful: &[&Candidate], model: &CostModel<'_>) {
        // Small nodes can each be full, and still pay for their daemons many times over.
        let mut by_price = ranked.to_vec();
        by_price.sort_by_key(|own| own.cost);
        let most = self.within_budget(ranked).len().max(MOST_BEYOND_BUDGET).min(ranked.len());
        let sizes = || SET_SIZES.into_iter().filter(|size| *size < most).chain((most > 1).then_some(most.min(100)));
        let sets = hopeful
            .chunks(1)
            .chain([ranked, &by_price].into_iter().flat_map(|all| sizes().map(move |size| &all[..size])));
        let (mut options, free) = (Vec::new(), self.free_room());
        for set in sets {
            let elsewhere = free - set.iter().map(|own| self.free_on(&own.claim)).sum();
            let homeless =
                (set.iter().map(|own| own.requests).sum::<Resources>() - elsewhere).each_max(&Resources::default());
            // A move may buy the least room that it needs, or keep all the room and only pay less for it.
            let old_cost = self.cost_of(set).dollars();
            let could_pay = [homeless, room_of(set)].into_iter().any(|allocatable| {
                let cost = Price::near(self.least_cost(set, &allocatable, model));
                model.pays(set, old_cost, NewRoom { cost, allocatable }, Resources::default())
            });
            if !could_pay {
                continue;
            }
            let paying = |(found, set): (Move, Vec<_>)| {
                let pays = model.pays(&set, found.old_cost.dollars(), found.new_room(), Resources::default());
                pays.then_some((found, set)).ok_or_else(RetainReason::not_worth_it)
            };
            match self.cheaper_than(set.to_vec()).and_then(paying) {
                Ok((found, set)) if found.new.len() > 1 && self.is_cautious(&set) => {}
                Ok(option) => options.push(option),
                Err(retain_reason) if set.len() == 1 => self.keep(set, &retain_reason),
                Err(_) => {}
            }
        }
        options.sort_by(|(a, _), (b, _)| (b.saving() / b.disruption_cost).total_cmp(&(a.saving() / a.disruption_cost)));
        let (mut taken, mut given_up, mut are_commitments_taken) = (BTreeSet::new(), Resources::default(), false);
        for (found, set) in options {
            let touched = found
                .old
                .iter()
                .filter_map(|claim| claim.object.status.node_name.clone())
                .chain(found.hosts.iter().cloned());
            // Each spot move was planned against the present spot mix, which any of them changes.
            let spot = found
                .new
                .iter()
                .filter_map(|purchase| purchase.node.spot_choice.as_ref())
                .flat_map(|choice| choice.types.clone());
            // The same goes for the use of commitments.
            let is_committed = found.new.iter().any(|new| new.node.is_committed)
                || (!self.group.commitments.is_empty() && set.iter().any(|own| !is_spot(own)));
            let touched: BTreeSet<_> = touched.chain(spot).collect();
            let may_join = || {
                touched.is_disjoint(&taken)
                    && !self.is_cautious(&set)
                    && !(is_committed && are_commitments_taken)
                    && self.within_budget(&set).len() == set.len()
                    && model.pays(&set, found.old_cost.dollars(), found.new_room(), given_up)
            };
            if taken.is_empty() || may_join() {
                given_up += room_of(&set) - found.new_room().allocatable;
                taken.extend(touched);
                are_commitments_taken |= is_committed;
                self.adopt(found);
            }
        }
    }

    /// Moves one node off a spot type that has over its share, if another type will do.
    fn spread_spot(&mut self, ranked: &[&Candidate]) {
        for (pool, bid) in self.bids {
            let bidder = bid.bidder();
            let holdings = Holdings::of(&self.input.snapshot, pool, &bidder.offerings);
            let Some(kind) = holdings.concentrated(&bidder.flexibility.spot) else { continue };
            let of_kind = ranked.iter().filter(|own| {
                own.pool.name == *pool
                    && is_spot(own)
                    && !self.keeps_its_spot(own)
                    && own.claim.labels.is(names::INSTANCE_TYPE, kind)
            });
            let lessens = |other: &str| {
                let after = |own: &NodeType| holdings.of_type(&own.name) + own.capacity[Resource::Cpu];
                bidder.offerings.node_type(other).is_some_and(|own| after(own) < holdings.of_type(kind))
            };
            let is_better = |found: &Move| {
                found.new.iter().all(|new| new.node.spot_choice.is_some() && lessens(&new.node.instance_types[0]))
            };
            let mut options = of_kind.take(*TRIALS.start()).filter_map(|own| {
                let per_node = bidder.offerings.per_node_cost;
                let ceiling = bidder.flexibility.spot.ceiling(own.cost.less(per_node.dollars())) + per_node;
                self.replacement(&[own], Some(ceiling), i64::MAX, RoomAhead::Omit).ok()
            });
            if let Some(mut found) = options.find(is_better) {
                // EC2 may launch any of the listed types, and one that is over its share would just be moved again.
                for Purchase { node, .. } in &mut found.new {
                    node.spot_choice.iter_mut().for_each(|choice| choice.types.retain(|own| lessens(own)));
                    node.instance_types.retain(|own| lessens(own) || !bidder.pool.min_values.is_empty());
                }
                self.adopt(Move { cause: Cause::Concentrated, ..found });
            }
        }
    }
}

fn cost_for_each_pod(node: &Candidate) -> f64 {
    node.marginal_cost.dollars() / node.disruption_cost
}

fn is_spot(node: &Candidate) -> bool {
    node.claim.labels.is(names::CAPACITY_TYPE, CapacityType::Spot.name())
}

fn is_like(old: &Claim, Purchase { node, .. }: &Purchase) -> bool {
    old.labels.is(names::INSTANCE_TYPE, &node.instance_types[0])
        && old.labels.is(names::CAPACITY_TYPE, node.capacity_type.name())
}
