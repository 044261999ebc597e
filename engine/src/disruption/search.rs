//! Looks for the next moves in one group of pools.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::candidates::Candidate;
use super::cost::NewRoom;
use super::{Allowance, DisruptionInput, Group, LoadHistory, Misfit, NextDeadline, RetainKind, RetainReason};
use crate::labels::Symbol;
use crate::model::{Cause, Claim, Pod, Snapshot};
use crate::price::Price;
use crate::resources::Resources;
use crate::schedule::{Batch, Bid, Bidder, HostIndex, Placed, PlacementContext, Purchase};

/// Nodes to retire, and the nodes to bring up first.
#[derive(Clone, Debug)]
pub struct Move {
    pub cause: Cause,
    pub old: Vec<Arc<Claim>>,
    pub old_price: Price,
    pub(super) old_cost: Price,
    pub new: Vec<Purchase>,
    /// The hosts that exist and are to take some of the pods.
    pub(super) hosts: BTreeSet<String>,
    /// The pods that are to find room on whichever nodes stay.
    pub(super) rescheduled: Vec<Arc<Pod>>,
    pub(super) disruption_cost: f64,
}

impl Move {
    pub fn new_price(&self) -> Price {
        self.new.iter().map(|purchase| purchase.node.price).sum()
    }

    /// Whether the room that it counts on is still there. A search takes time, and pods arrive meanwhile.
    pub fn still_holds(&self, searched: &DisruptionInput, group: &Group, present: &Snapshot) -> bool {
        let has_changed = |node: &Symbol| {
            let state = |snapshot: &Snapshot| {
                let last_arrival = snapshot.bound_pods(node).and_then(|bound_pods| bound_pods.last_arrival);
                (snapshot.nodes().contains_key(node), last_arrival)
            };
            state(&searched.snapshot) != state(present)
        };
        if self.hosts.iter().any(|host| has_changed(&host.into())) {
            return false;
        }
        // A move with new nodes is judged again when they are up.
        if !self.new.is_empty() || !searched.snapshot.nodes().keys().any(has_changed) {
            return true;
        }
        let on_old_nodes = self.old.iter().flat_map(|claim| present.occupants_of(claim));
        let newcomers =
            on_old_nodes.filter(|pod| searched.snapshot.pod(&pod.id).is_none_or(|was| was.node != pod.node));
        let pods = Vec::from_iter(self.rescheduled.iter().chain(newcomers).cloned());
        let mut closed = group.closed.clone();
        let ready = group.awaited().filter(|handover| handover.is_ready);
        ready.flat_map(|handover| &handover.new).for_each(|claim| _ = closed.remove(&claim.name));
        let leaving = self.old.iter().map(|claim| claim.name.clone()).collect();
        let context = PlacementContext { leaving, closed, ..searched.placement_context.clone() };
        pods.is_empty() || Batch::simulate_kube_scheduler(present, &pods, &context).is_empty()
    }

    pub(super) fn new_cost(&self) -> Price {
        cost_of_new(&self.new)
    }

    pub(super) fn new_room(&self) -> NewRoom {
        NewRoom { cost: self.new_cost(), allocatable: self.new.iter().map(|own| own.node.allocatable).sum() }
    }

    pub(super) fn saving(&self) -> f64 {
        self.old_cost.dollars() - self.new_cost().dollars()
    }
}

pub(super) fn cost_of_new(purchases: &[Purchase]) -> Price {
    purchases.iter().map(|purchase| purchase.node.cost).sum()
}

/// What a search must avoid, as learned from the moves that went wrong before.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SearchLimits {
    /// By pool, why none of its nodes may be replaced with new ones.
    pub halts: BTreeMap<Symbol, String>,
    /// The pools whose last replacement failed, so that one node is tried before more.
    pub cautious: BTreeSet<Symbol>,
    /// By claim, how often its replacement has failed. Such claims go last.
    pub failures: BTreeMap<Symbol, u32>,
    /// The claims for which so many replacements were bought in vain that no more are.
    pub given_up: BTreeSet<Symbol>,
    /// If set, no node is consolidated, and this is the message for their claims.
    pub rest: Option<String>,
    /// How many of the candidates earlier passes have looked into.
    pub offset: usize,
    pub history: LoadHistory,
}

#[derive(Default)]
pub struct Findings {
    pub moves: Vec<Move>,
    pub retain_reasons: BTreeMap<Symbol, RetainReason>,
    /// How many candidates were looked into, if that was not all that might be worth it.
    pub partial: Option<(usize, usize)>,
    pub misfits: Vec<Misfit>,
    /// The same search may find more later, as a pool's exclusions, corrections or room ahead lapse, or the load stays low.
    pub is_provisional: bool,
}

pub struct Search<'a> {
    pub(super) input: &'a DisruptionInput,
    pub(super) bids: &'a BTreeMap<Symbol, Bid>,
    pub(super) search_limits: &'a SearchLimits,
    pub(super) allowances: BTreeMap<Symbol, Allowance>,
    /// Claims that take no pods.
    pub(super) closed: BTreeSet<Symbol>,
    /// By closed claim, the pending pods that will be bound there.
    pub(super) arriving: Arc<BTreeMap<Symbol, Vec<Arc<Pod>>>>,
    /// By claim that is closed for their sake, the pods of earlier drains that count on its room.
    pub(super) awaited: BTreeMap<Symbol, Vec<Arc<Pod>>>,
    pub(super) group: &'a Group,
    pub(super) findings: Findings,
    /// The virtual pods that have room on claims which stay.
    pub(super) virtual_pods: Vec<(Symbol, Arc<Pod>)>,
    host_index: OnceCell<HostIndex<'a>>,
}

impl<'a> Search<'a> {
    /// The bids may be for no pods at all, as only their bidders are used.
    pub fn run(
        input: &'a DisruptionInput,
        group: &'a Group,
        bids: &'a BTreeMap<Symbol, Bid>,
        search_limits: &'a SearchLimits,
    ) -> Findings {
        let (allowances, closed) = (group.allowances.clone(), group.closed.clone());
        let (virtual_pods, (arriving, awaited, findings, host_index)) = (input.virtual_pods(), Default::default());
        let mut search = Self {
            input,
            bids,
            search_limits,
            allowances,
            closed,
            arriving,
            awaited,
            group,
            findings,
            virtual_pods,
            host_index,
        };
        let will_lapse =
            |own: &Bidder| own.is_provisional || !own.exclusions.is_empty() || own.room_ahead != Resources::default();
        search.findings.is_provisional = bids.values().map(Bid::bidder).any(will_lapse);
        let carried = input.carried();
        search.hand_over(&carried);
        if group.is_busy {
            return search.findings;
        }
        // kube-scheduler may be slow to bind a pending pod, whose room then still looks free.
        search.reserve_for(&Vec::from_iter(carried.iter().chain(input.snapshot.pending().values()).cloned()));
        let (eventual, rest): (Vec<_>, Vec<_>) =
            group.candidates.iter().partition(|candidate| candidate.cause.is_eventual());
        search.roll(&eventual, &group.doomed);
        match &search_limits.rest {
            _ if !search.findings.moves.is_empty() => {}
            Some(why) => search.keep(&rest, &RetainReason::new(RetainKind::Settled, why)),
            None => search.consolidate(&rest, &group.doomed),
        }
        search.findings
    }

    pub(super) fn host_index(&self) -> &HostIndex<'a> {
        self.host_index.get_or_init(|| HostIndex::new(&self.input.snapshot, &self.input.placement_context))
    }

    /// Why no new node may be bought in the place of this one.
    pub(super) fn halt(&self, own: &Candidate) -> Option<RetainReason> {
        if self.search_limits.given_up.contains(&own.claim.name) {
            let why = "its replacements went unused, so there are no more until its pods, the pool or its class change";
            return Some(RetainReason::new(RetainKind::Halted, why));
        }
        let waits = || RetainReason::new(RetainKind::Queued, "an earlier replacement in its pool is still starting");
        let halt = self.search_limits.halts.get(&own.pool.name).map(|why| RetainReason::new(RetainKind::Halted, why));
        halt.or_else(|| self.group.waiting.contains(&own.pool.name).then(waits))
    }

    /// Records that only `taken` of so many candidates were tried, so that later passes go on with the others.
    pub(super) fn note_partial(&mut self, taken: usize, of: usize) {
        let (earlier, of_earlier) = self.findings.partial.unwrap_or((taken, of));
        self.findings.partial = Some((taken.min(earlier), of.max(of_earlier)));
    }

    pub(super) fn keep(&mut self, candidates: &[&Candidate], retain_reason: &RetainReason) {
        self.findings
            .retain_reasons
            .extend(candidates.iter().map(|candidate| (candidate.claim.name.clone(), retain_reason.clone())));
    }

    /// As many of the candidates, from the first, as the budgets leave room for.
    pub(super) fn within_budget<'c>(&self, candidates: &[&'c Candidate]) -> Vec<&'c Candidate> {
        let mut allowances = self.allowances.clone();
        let is_ready = |candidate: &Candidate| self.input.snapshot.has_ready_node(&candidate.claim);
        let fits = |own: &&Candidate| {
            allowances.get_mut(&own.pool.name).is_some_and(|allowance| allowance.take(own.cause, is_ready(own)))
        };
        candidates.iter().copied().filter(fits).collect()
    }

    /// Sets aside those that no budget has room for.
    pub(super) fn with_any_budget<'c>(&mut self, candidates: &[&'c Candidate]) -> Vec<&'c Candidate> {
        let (open, barred): (Vec<_>, Vec<_>) =
            candidates.iter().partition(|own| !self.within_budget(&[own]).is_empty());
        self.keep(&barred, &RetainReason::new(RetainKind::Budget, "its pool's disruption budgets allow no more now"));
        open
    }

    pub(super) fn adopt(&mut self, found: Move) {
        for claim in &found.old {
            self.findings.retain_reasons.remove(&claim.name);
            self.closed.insert(claim.name.clone());
            if let Some(allowance) = claim.pool.as_ref().and_then(|pool| self.allowances.get_mut(pool)) {
                allowance.take(found.cause, true);
            }
        }
        self.findings.moves.push(found);
    }

    /// Closes the hosts that these pods will need.
    fn reserve_for(&mut self, pods: &[Arc<Pod>]) {
        let DisruptionInput { snapshot, placement_context, .. } = self.input;
        if pods.is_empty() {
            return;
        }
        let mut arriving = BTreeMap::new();
        for Placed { host, pods } in Batch::new(snapshot, pods, placement_context).placed() {
            let Some(claim) = host.claim else { continue };
            let (pending, carried): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod.node.is_none());
            arriving.extend((!pending.is_empty()).then(|| (claim.clone(), pending)));
            self.awaited.extend((!carried.is_empty()).then(|| (claim.clone(), carried)));
            self.closed.insert(claim);
        }
        self.arriving = Arc::new(arriving);
    }
}

impl DisruptionInput {
    fn virtual_pods(&self) -> Vec<(Symbol, Arc<Pod>)> {
        if self.snapshot.virtual_pods.is_empty() {
            return Vec::new();
        }
        let staying = self.snapshot.claims().values().filter(|claim| !self.is_leaving(claim));
        let virtual_pods = staying.flat_map(|claim| self.snapshot.occupants_of(claim).map(move |pod| (claim, pod)));
        virtual_pods.filter(|(_, pod)| pod.is_virtual()).map(|(claim, pod)| (claim.name.clone(), pod.clone())).collect()
    }

    /// The pods that will come off nodes which are leaving already.
    fn carried(&self) -> Vec<Arc<Pod>> {
        let (snapshot, mut next_deadline) = (&self.snapshot, NextDeadline::new(self.now()));
        let by_choice = snapshot.claims().values().filter(|claim| {
            let is_by_choice = claim.cause().is_some() || self.ordered.contains(&claim.name);
            is_by_choice && (claim.drain_deadline().is_some() || !self.has_stalled(claim, &mut next_deadline))
        });
        let staying = by_choice.flat_map(|claim| self.snapshot.occupants_of(claim)).filter(|pod| pod.will_return());
        let all = snapshot.departing(self.now()).map(|(_, pod)| pod).chain(staying);
        BTreeMap::from_iter(all.map(|pod| (&pod.id, pod))).into_values().cloned().collect()
    }
}
