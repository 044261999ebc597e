//! Runs one auction, by messages to the pools.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Pod;
use fleetwright_engine::schedule::{Auction, Award, Bid, Demand, Packing, Purchase};
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use crate::env::Env;
use crate::pool::{Message, NoBid};
use crate::runtime::MailError;

pub struct Sale {
    pub claim: Symbol,
    pub purchase: Purchase,
}

pub struct Report {
    pub sales: Vec<Sale>,
    pub unschedulable: Vec<(Arc<Pod>, String)>,
    pub deferred: Vec<Arc<Pod>>,
    /// For each pool that was heard from or waited for, whether it bid in time.
    pub punctuality: Vec<(Symbol, bool)>,
}

enum Answer {
    Bid(Symbol, Result<Bid, NoBid>),
    Packed(Award, Packing, Vec<Symbol>),
}

/// `overdue` pools have been late so often that no pod waits for them beyond the deadline.
pub async fn run(env: Arc<Env>, mut auction: Auction, overdue: BTreeSet<Symbol>) -> Report {
    let demands = auction.demands();
    let mut answers = FuturesUnordered::<LocalBoxFuture<'_, Answer>>::new();
    for pool in auction.pools().filter(|_| !demands.is_empty()) {
        answers.push(ask_for_bid(&env, pool.clone(), demands.clone()).boxed_local());
    }
    let (mut claims, mut punctuality) = (Vec::new(), Vec::new());
    while let Some(answer) = answers.next().await {
        match answer {
            Answer::Bid(pool, bid) => {
                punctuality.push((pool.clone(), !matches!(bid, Err(NoBid::NotYet(_)))));
                match bid {
                    Ok(bid) => auction.record_bid(&pool, Ok(bid)),
                    Err(NoBid::NotYet(_)) if !overdue.contains(&pool) => auction.record_late(&pool),
                    Err(NoBid::NotYet(reason) | NoBid::Out(reason)) => auction.record_bid(&pool, Err(reason)),
                }
            }
            Answer::Packed(award, packing, names) => {
                auction.settle(&award, packing);
                claims.extend(names);
            }
        }
        if auction.is_sold_out() {
            break;
        }
        while let Some(award) = auction.next_award() {
            answers.push(hand_over(&env, award).boxed_local());
        }
    }
    let outcome = auction.finish();
    let sales = claims.into_iter().zip(outcome.purchases).map(|(claim, purchase)| Sale { claim, purchase }).collect();
    Report { sales, unschedulable: outcome.unschedulable, deferred: outcome.deferred, punctuality }
}

async fn ask_for_bid(env: &Env, pool: Symbol, demands: Arc<[Demand]>) -> Answer {
    let answer = match env.actors.pools.get(&pool) {
        Some(address) => address.ask(env.settings.provisioner.bid_deadline, |reply| Message::Bid(demands, reply)).await,
        None => Err(MailError::Down("pool")),
    };
    let bid = answer.unwrap_or_else(|error| Err(NoBid::NotYet(format!("pool {pool} did not bid: {error}"))));
    Answer::Bid(pool, bid)
}

async fn hand_over(env: &Env, award: Award) -> Answer {
    let answer = match env.actors.pools.get(&award.pool) {
        Some(address) => {
            address
                .ask(env.settings.provisioner.pack_deadline, |reply| Message::Award(award.demands.clone(), reply))
                .await
        }
        None => Err(MailError::Down("pool")),
    };
    let nothing = |error| {
        (Packing { nodes: Vec::new(), shortfall: format!("pool {} did not pack: {error}", award.pool) }, Vec::new())
    };
    let (packing, claims) = answer.unwrap_or_else(nothing);
    Answer::Packed(award, packing, claims)
}
