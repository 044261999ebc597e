//! The scheduler.
//!
//! A [`Batch`] sorts pending pods into classes and places what it can on nodes that exist or are on their
//! way. An [`Auction`] awards the rest to pools, each of which bids and packs through its [`Bidder`]. The
//! actors do these steps by messages, and [`Offline`] does them in a row.

mod auction;
mod batch;
mod bidder;
mod existing;
mod marks;
mod menu;
mod offline;
mod options;
mod pack;
mod refusal;
mod surprises;

pub use auction::{Auction, Award, Outcome, Purchase};
pub use batch::{Batch, Demand, Lot};
pub use bidder::{Bid, Bidder, Packing};
pub use existing::{Circumstances, Host, OfferingsByClass, Placed};
pub use offline::{Offline, Plan};
pub use options::{Flexibility, NewNode};
pub use surprises::Surprise;
