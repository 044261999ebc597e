//! Runs one auction, by messages to the pools.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::schedule::{Auction, Award, Bid, Outcome, Refusal, RefusalReason};
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::Handles;
use crate::protocol::pool::{Accepted, NoBid};
use crate::protocol::provisioner::BidNote;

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
pub async fn run(handles: Rc<Handles>, mut auction: Auction, overdue: BTreeSet<Symbol>) -> Report {
    let demands = auction.demands();
    let mut answers = FuturesUnordered::<LocalBoxFuture<'_, Answer>>::new();
    for pool in auction.pools().filter(|_| !demands.is_empty()) {
        let (handles, pool, demands) = (&handles, pool.clone(), demands.clone());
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
                        Err(NoBid::NotYet(_)) if !overdue.contains(&pool) => auction.record_late(&pool),
                        Err(NoBid::NotYet(reason)) => {
                            auction.record_bid(&pool, Err(Refusal::for_now(RefusalReason::Reported(reason))));
                        }
                        Err(NoBid::Out(reason)) => {
                            auction.record_bid(&pool, Err(Refusal::lasting(RefusalReason::Reported(reason))));
                        }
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
            let pools = &handles.pools;
            answers.push(
                async move {
                    let accepted = pools.award(&award).await;
                    Answer::Packed(award, accepted)
                }
                .boxed_local(),
            );
        }
    }
    Report { outcome: handles.compute.run(move || auction.finish()).await, claims, bids }
}
