//! What only one replica knows, cut short enough to travel on its Lease.

use serde::{Deserialize, Serialize};

use crate::protocol::provisioner::{AuctionNote, WaitingPods};

const MOST_GROUPS: usize = 50;
const MOST_AUCTIONS: usize = 10;
const MOST_BIDS: usize = 5;
const REASON_CHARS: usize = 300;

/// The actors of one kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ActorKind {
    pub kind: String,
    pub count: usize,
    pub waiting: usize,
    /// The share of its mailbox that the fullest has filled.
    pub fullest: f64,
    /// The calls, waits and computations that they have under way.
    pub tasks: usize,
    pub handled: u64,
    pub restarts: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Digest {
    pub actors: Vec<ActorKind>,
    /// Only the leader has these.
    pub waiting: Option<Vec<WaitingPods>>,
    pub auctions: Vec<AuctionNote>,
}

impl Digest {
    pub fn new(actors: Vec<ActorKind>, waiting: Option<Vec<WaitingPods>>, auctions: Vec<AuctionNote>) -> Self {
        let mut digest = Self { actors, waiting, auctions };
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
