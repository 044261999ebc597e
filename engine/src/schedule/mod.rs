//! The scheduler.
//!
//! A [`Batch`] sorts pending pods into classes and places what it can on nodes that exist or are on their
//! way. An [`Auction`] awards the rest to pools, each of which bids and packs through its [`Bidder`]. The
//! actors do these steps by messages, and [`plan`] does them in a row.

mod auction;
mod batch;
mod bidder;
mod existing;
mod marks;
mod menu;
mod options;
mod pack;
mod refusal;
mod surprises;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use auction::{Auction, Award, Outcome, Purchase};
pub use batch::{Batch, Demand, Lot};
pub use bidder::{Bid, Bidder, Packing};
pub use existing::{Circumstances, Host, OfferingsByClass, Placed};
pub use options::{Flexibility, NewNode};
pub use surprises::Surprise;

use crate::labels::Symbol;
use crate::model::Snapshot;

/// What becomes of a batch of pending pods.
#[derive(Debug, Default)]
pub struct Plan {
    pub existing: Vec<Placed>,
    pub outcome: Outcome,
}

/// Decides for every pending pod in the snapshot. `bidders` has each pool's bidder, or why it has none.
pub fn plan(
    snapshot: &Snapshot,
    circumstances: &Circumstances,
    bidders: &BTreeMap<Symbol, Result<Bidder, String>>,
) -> Plan {
    let mut batch = Batch::new(snapshot, snapshot.homeless().cloned());
    let existing = batch.place_on_existing(snapshot, circumstances);
    let mut auction = Auction::new(batch, snapshot);
    let demands: Arc<[Demand]> = auction.demands();
    for (pool, bidder) in bidders {
        auction.record_bid(pool, bidder.as_ref().map(|bidder| bidder.bid(&demands)).map_err(Clone::clone));
    }
    // A pool can win twice, so each keeps account of what it has spent.
    let mut bidders: BTreeMap<_, _> = bidders.iter().filter_map(|(pool, b)| Some((pool, b.clone().ok()?))).collect();
    while let Some(award) = auction.next_award() {
        let packing = bidders.get_mut(&award.pool).map(|bidder| bidder.pack(&award.demands)).unwrap_or_default();
        auction.settle(&award, packing);
    }
    Plan { existing, outcome: auction.finish() }
}
