//! Starts the moves that a search has found.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_engine::disruption::{DisruptionInput, Findings, Group, Move};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Replacement};
use fleetwright_engine::schedule::Purchase;
use jiff::Timestamp;
use tracing::{Instrument, Span};

use super::attempts::Attempt;
use super::orders::Seen;
use super::{Disruption, Handles, telemetry};
use crate::runtime::{Behavior, Ctx};

/// A search that has ended.
pub struct Searched {
    /// That of the group's record.
    pub key: Symbol,
    pub input: Arc<DisruptionInput>,
    pub surveyed_at: Timestamp,
    pub group: Group,
    pub findings: Findings,
}

impl Disruption {
    /// The group's pools stay out of other searches until the new claims are planned.
    pub(super) fn carry_out(&mut self, mut searched: Searched, ctx: &mut Ctx<'_, Self>) {
        if searched.findings.moves.is_empty() {
            return self.start_moves(searched, ctx);
        }
        // Pods may have taken the moves' room while the search ran, and empty nodes their budgets.
        let seen = Seen { nominations: searched.surveyed_at, pods: self.handles.clock.now() };
        let (input, present, orders_given) = (self.gather_input(), self.handles.view.snapshot(), self.orders_given);
        let check = move || {
            searched.findings.moves.retain(|found| found.still_holds(&searched.input, &searched.group, &present));
            (Retirable::among(&searched.findings.moves, &input()), searched)
        };
        ctx.perform(self.handles.compute.run(check), move |actor, (retirable, searched), ctx| {
            if actor.orders_given != orders_given && searched.findings.moves.iter().any(is_deletion) {
                return actor.carry_out(searched, ctx);
            }
            actor.retire(&searched.findings.moves, retirable, seen, ctx);
            actor.start_moves(searched, ctx);
        });
    }

    /// Records the search, and buys the new nodes of its moves.
    fn start_moves(&mut self, Searched { key, group, mut findings, .. }: Searched, ctx: &mut Ctx<'_, Self>) {
        self.records.entry(key.clone()).or_default().note_search(&self.handles, &group, &findings);
        findings.moves.retain(|found| !is_deletion(found));
        let (handles, moves, pools) = (self.handles.clone(), findings.moves, group.pools);
        let buy = async move {
            let purchases = moves.iter().map(|found| buy(&handles, found).instrument(telemetry::decided(found)));
            futures::future::join_all(purchases).await
        };
        ctx.perform(buy, move |actor, bought, ctx| {
            actor.searching.retain(|pool| !pools.contains(pool));
            for (id, attempt) in bought {
                actor.records.entry(key.clone()).or_default().note_purchase(&actor.handles, id, attempt);
            }
            actor.wake(ctx);
        });
    }

    fn retire(&mut self, moves: &[Move], retirable: Retirable, seen: Seen, ctx: &mut Ctx<'_, Self>) {
        let Retirable { claims, replaced } = retirable;
        for found in moves.iter().filter(|found| is_deletion(found)) {
            // A move with replacements was decided on when they were bought.
            let is_new = found.old.iter().any(|old| !replaced.contains_key(old.name.as_str()));
            let trace = if is_new { self.handles.tracer.traceparent(&telemetry::decided(found)) } else { None };
            for claim in found.old.iter().filter_map(|old| claims.get(&old.name)) {
                let of_move = replaced.get(claim.name.as_str()).unwrap_or(&trace);
                self.order(claim.clone(), found.cause, seen, of_move.as_deref(), ctx);
            }
        }
    }
}

fn is_deletion(found: &Move) -> bool {
    found.new.is_empty()
}

/// The claims of some deletions that the budgets let go now.
struct Retirable {
    claims: BTreeMap<Symbol, Arc<Claim>>,
    /// The claims that have replacements, each with the trace of its move.
    replaced: BTreeMap<String, Option<String>>,
}

impl Retirable {
    fn among(moves: &[Move], input: &DisruptionInput) -> Self {
        let (snapshot, mut allowances) = (&input.snapshot, input.allowances());
        let mut claims = BTreeMap::new();
        let deletions = moves.iter().filter(|found| is_deletion(found));
        for (cause, old) in deletions.flat_map(|found| found.old.iter().map(|old| (found.cause, old))) {
            if let Some(claim) = snapshot.claims().get(&old.name)
                && !claim.is_retiring()
                && !input.ordered.contains(&claim.name)
                && let Some(node) = snapshot.node_of(claim)
                && let Some(allowance) = claim.pool.as_ref().and_then(|pool| allowances.get_mut(pool))
                && allowance.take(cause, node.is_ready())
            {
                claims.insert(claim.name.clone(), claim.clone());
            }
        }
        let staying = snapshot.claims().values().filter(|new| !new.is_retiring());
        let moves = staying.filter_map(|new| new.replacement.as_ref());
        let replaced = moves.flat_map(|own| own.claims.iter().map(|old| (old.clone(), own.traceparent.clone())));
        Self { claims, replaced: replaced.collect() }
    }
}

/// Returns the move's id too, if it got all the claims that it needs.
async fn buy(handles: &Handles, found: &Move) -> (Option<String>, Attempt) {
    let claims = found.old.iter().map(|claim| claim.name.to_string()).collect();
    let replacement = Arc::new(Replacement {
        id: handles.random.name(10),
        cause: found.cause,
        claims,
        count: found.new.len(),
        traceparent: handles.tracer.traceparent(&Span::current()),
    });
    let mut by_pool = BTreeMap::<_, Vec<Purchase>>::new();
    found.new.iter().for_each(|purchase| by_pool.entry(&purchase.pool).or_default().push(purchase.clone()));
    let mut bought = Vec::new();
    for (pool, purchases) in by_pool {
        bought.extend(handles.pools.replace(pool, purchases, replacement.clone()).await);
    }
    let is_whole = bought.len() == replacement.count;
    if is_whole {
        let names = Vec::from_iter(bought.iter().take(10).map(Symbol::as_str)).join(", ");
        let new = format!("{} nodes at {} an hour", found.new.len(), found.new_price());
        let prices = format!("{new} for {} at {}", found.old.len(), found.old_price);
        let message = format!("{}: launching {names} first; {prices}", found.cause.name());
        found.old.iter().for_each(|old| handles.events.note(&old.object, "DisruptionLaunching", &message));
    }
    (is_whole.then(|| replacement.id.clone()), Attempt::new(found.cause, found.old.clone(), bought))
}
