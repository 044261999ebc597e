//! The scheduler.
//!
//! A [`Batch`] sorts pending pods into classes and places what it can on nodes that exist or are on their way. An
//! [`Auction`] awards the rest to pools, each of which bids and packs through its [`Bidder`]. The actors do these steps
//! by messages, and [`Offline`] does them in a row.

mod auction;
mod batch;
mod bidder;
mod claiming;
mod hosts;
mod layout;
mod ledger;
mod lot;
mod marks;
mod menu;
mod offline;
mod options;
mod pack;
mod partners;
mod rationing;
mod refusal;
mod roster;
mod scatter;
mod seating;
mod shelf;
mod site;
mod slack;
mod surprises;
mod tallies;
mod variety;
mod verdict;
mod workspace;

pub use auction::{Auction, Award, Outcome, Policy, Purchase};
pub use batch::Batch;
pub use bidder::{Bid, Bidder, Packing};
pub use hosts::{Circumstances, OfferingsByClass};
pub use layout::{Host, Placed};
pub use lot::{Demand, Lot};
pub use menu::may_serve;
pub use offline::Offline;
pub use options::{Flexibility, NewNode};
pub use refusal::Refusal;
pub use roster::Roster;
pub use surprises::Surprise;
pub use verdict::Verdict;
