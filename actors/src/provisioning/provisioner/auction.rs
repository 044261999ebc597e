//! Runs one auction, by messages to the pools.

use std::collections::BTreeSet;
use std::time::Duration;

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::schedule::{Auction, Award, Bid, Outcome, Refusal};
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::Handles;
use crate::protocol::provisioner::BidNote;
use crate::protocol::{Accepted, NoBid};

/// Bids that come this close together lead to one award for each pool, which packs better than several.
const GATHER_BIDS_FOR: Duration = Duration::from_millis(50);

pub struct Report {
    pub outcome: Outcome,
    /// By purchase.
    pub claims: Vec<Symbol>,
    /// For each pool that was heard from or waited for.
    pub bids: Vec<BidNote>,
}

enum Answer {
    Bid(Symbol, Result<Bid, NoBid>),
    Packed(Award, Accepted),
}

/// `overdue` pools have been late so often that no pod waits for them beyond the deadline.
pub async fn run(handles: &Handles, mut auction: Auction, overdue: BTreeSet<Symbol>) -> Report {
    let demands = auction.demands();
    let mut answers = FuturesUnordered::<LocalBoxFuture<'_, Answer>>::new();
    let asked = if demands.is_empty() { Vec::new() } else { auction.pools().cloned().collect() };
    for pool in asked {
        let demands = demands.clone();
        answers.push(async move { Answer::Bid(pool.clone(), handles.pools.bid(&pool, demands).await) }.boxed_local());
    }
    let (mut claims, mut bids) = (Vec::new(), Vec::new());
    while let Some(first) = answers.next().await {
        let patience = if matches!(first, Answer::Bid(..)) { GATHER_BIDS_FOR } else { Duration::ZERO };
        let more: Vec<_> = answers.by_ref().take_until(tokio::time::sleep(patience)).collect().await;
        let mut packed = Vec::new();
        for answer in std::iter::once(first).chain(more) {
            match answer {
                Answer::Bid(pool, bid) => {
                    bids.push(BidNote::of(&pool, &bid));
                    match bid {
                        Ok(bid) => auction.record_bid(&pool, Ok(bid)),
                        Err(why) if !why.is_late() => auction.record_bid(&pool, Err(Refusal::lasting(why.into()))),
                        Err(why) if overdue.contains(&pool) => {
                            auction.record_bid(&pool, Err(Refusal::for_now(why.into())));
                        }
                        Err(_) => auction.record_late(&pool),
                    }
                }
                Answer::Packed(award, Accepted { packing, claims: names }) => {
                    packed.push((award, packing));
                    claims.extend(names);
                }
            }
        }
        let advance = move || {
            packed.into_iter().for_each(|(award, packing)| auction.settle(&award, packing));
            (Vec::from_iter(std::iter::from_fn(|| auction.next_award())), auction)
        };
        let awards;
        (awards, auction) = handles.compute.run(advance).await;
        if auction.is_sold_out() {
            break;
        }
        for award in awards {
            let pack = async move {
                let accepted = handles.pools.award(&award).await;
                Answer::Packed(award, accepted)
            };
            answers.push(pack.boxed_local());
        }
    }
    Report { outcome: handles.compute.run(move || auction.finish()).await, claims, bids }
}
