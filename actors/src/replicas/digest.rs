//! What only one replica knows, cut short enough to travel on its Lease.

use serde::{Deserialize, Serialize};

use crate::observer::{ActorKind, AuctionNote, Observer, WaitingPods};

const MOST_GROUPS: usize = 50;
const MOST_AUCTIONS: usize = 10;
const MOST_BIDS: usize = 5;
const REASON_CHARS: usize = 300;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Digest {
    pub actors: Vec<ActorKind>,
    /// Only the leader has these.
    pub waiting: Option<Vec<WaitingPods>>,
    pub auctions: Vec<AuctionNote>,
}

impl Digest {
    pub async fn of(observer: &Observer) -> Self {
        let mut digest = Self { actors: observer.own_actors(), ..Self::default() };
        if observer.is_leading() {
            (digest.waiting, digest.auctions) = (observer.waiting().await, observer.auctions());
        }
        let cut = |text: &mut String| *text = text.chars().take(REASON_CHARS).collect();
        if let Some(groups) = &mut digest.waiting {
            groups.truncate(MOST_GROUPS);
            groups.iter_mut().for_each(|group| cut(&mut group.reason));
        }
        digest.auctions.truncate(MOST_AUCTIONS);
        for auction in &mut digest.auctions {
            auction.bids.sort_by_key(|bid| bid.price_per_hour.is_none());
            auction.bids.truncate(MOST_BIDS);
            auction.bids.iter_mut().filter_map(|bid| bid.refusal.as_mut()).for_each(cut);
        }
        digest
    }
}
