//! Starts the moves that a search has found.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetwright_engine::disruption::Move;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Replacement;
use fleetwright_engine::schedule::Purchase;

use tracing::{Instrument, Span};

use super::attempts::Attempt;
use super::{Disruption, telemetry};
use crate::env::Env;
use crate::pool::Message;
use crate::runtime::{Behavior, Ctx};

impl Disruption {
    /// The group's pools stay out of other searches until the new claims are planned.
    pub(super) fn carry_out(
        &mut self,
        key: Symbol,
        pools: BTreeSet<Symbol>,
        moves: Vec<Move>,
        ctx: &mut Ctx<'_, Self>,
    ) {
        let (deletions, replacements): (Vec<_>, Vec<_>) = moves.into_iter().partition(|found| found.new.is_empty());
        if !deletions.is_empty() {
            self.retire(deletions, ctx);
        }
        let env = self.env.clone();
        let buy = async move {
            futures::future::join_all(
                replacements.iter().map(|found| buy(&env, found).instrument(telemetry::decided(found))),
            )
            .await
        };
        ctx.perform(buy, move |actor, bought, ctx| {
            actor.searching.retain(|pool| !pools.contains(pool));
            for (id, attempt) in bought {
                actor.records.entry(key.clone()).or_default().note_purchase(&actor.env, id, attempt);
            }
            actor.wake(ctx);
        });
    }

    /// The budgets are counted again, since empty nodes may have been ordered while the search ran.
    fn retire(&mut self, deletions: Vec<Move>, ctx: &mut Ctx<'_, Self>) {
        let input = self.disruption_input();
        let mut allowances = input.allowances();
        let moves = input
            .snapshot
            .claims()
            .values()
            .filter(|new| !new.is_retiring())
            .filter_map(|new| new.replacement.as_ref());
        let replaced: BTreeMap<_, _> =
            moves.flat_map(|own| own.claims.iter().map(|old| (old.as_str(), own.traceparent.as_deref()))).collect();
        // A move with replacements was decided on when they were bought.
        let traces = Vec::from_iter(deletions.iter().map(|found| {
            let is_new = found.old.iter().any(|old| !replaced.contains_key(old.name.as_str()));
            is_new.then(|| self.env.tracer.traceparent(&telemetry::decided(found))).flatten()
        }));
        let all = deletions
            .iter()
            .zip(&traces)
            .flat_map(|(found, trace)| found.old.iter().map(move |old| (found.cause, old, trace)));
        for (cause, old, trace) in all {
            let claim = input
                .snapshot
                .claims()
                .get(&old.name)
                .filter(|claim| !claim.is_retiring() && !input.ordered.contains(&claim.name));
            let Some((claim, node)) = claim.and_then(|claim| Some((claim, input.snapshot.node_of(claim)?))) else {
                continue;
            };
            if claim
                .pool
                .as_ref()
                .and_then(|pool| allowances.get_mut(pool))
                .is_some_and(|allowance| allowance.take(cause, node.is_ready()))
            {
                self.order(
                    claim.clone(),
                    cause,
                    replaced.get(old.name.as_str()).copied().unwrap_or(trace.as_deref()),
                    ctx,
                );
            }
        }
    }
}

/// Returns the move's id too, if it got all the claims that it needs.
async fn buy(env: &Env, found: &Move) -> (Option<String>, Attempt) {
    let claims = found.old.iter().map(|claim| claim.name.to_string()).collect();
    let replacement = Arc::new(Replacement {
        id: env.random_name(10),
        cause: found.cause,
        claims,
        count: found.new.len(),
        traceparent: env.tracer.traceparent(&Span::current()),
    });
    let mut by_pool = BTreeMap::<_, Vec<Purchase>>::new();
    found.new.iter().for_each(|purchase| by_pool.entry(&purchase.pool).or_default().push(purchase.clone()));
    let mut bought = Vec::new();
    for (pool, purchases) in by_pool {
        let Some(address) = env.actors.pools.get(pool) else { break };
        let asked = address.ask(env.settings().provisioner.pack_deadline, |reply| {
            Message::Replace(purchases, replacement.clone(), reply)
        });
        bought.extend(asked.await.unwrap_or_default());
    }
    let is_whole = bought.len() == replacement.count;
    for old in found.old.iter().filter(|_| is_whole) {
        let names = Vec::from_iter(bought.iter().take(10).map(Symbol::as_str)).join(", ");
        let prices = format!(
            "{} nodes at {} an hour for {} at {}",
            found.new.len(),
            found.new_price(),
            found.old.len(),
            found.old_price
        );
        env.note(
            &old.object,
            "DisruptionLaunching",
            format!("{}: launching {names} first; {prices}", found.cause.name()),
        );
    }
    (is_whole.then(|| replacement.id.clone()), Attempt::new(found.cause, found.old.clone(), bought))
}
