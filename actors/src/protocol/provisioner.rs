//! What the provisioner can be asked and told, and what it publishes.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{NamespacedName, Pod};
use fleetwright_engine::price::Price;
use fleetwright_engine::schedule::Bid;
use imbl::OrdMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::NoBid;
use crate::runtime::Reply;

pub enum ProvisionerMessage {
    /// A claim has failed, and the pods that were nominated to it should hear why.
    LaunchFailed {
        claim: Symbol,
        message: String,
    },
    Waiting(Reply<Vec<WaitingPods>>),
    /// Asks for the pods that are nominated to these claims, each with its claim.
    Nominees(BTreeSet<Symbol>, Reply<Vec<(Symbol, Arc<Pod>)>>),
}

/// Where the provisioner has found room.
#[derive(Clone, Default)]
pub(crate) struct Placements {
    /// By claim, when a pod was last nominated to it.
    pub nominated_at: OrdMap<Symbol, Timestamp>,
    /// Those that have been through a batch.
    pub virtual_pods: OrdMap<NamespacedName, VirtualPlacement>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum VirtualPlacement {
    Claim(Symbol),
    /// On a node that is not Fleetwright's.
    OtherNode,
    Refused(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum BidOutcome {
    Priced,
    Refused,
    Late,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BidNote {
    pub pool: Symbol,
    pub outcome: BidOutcome,
    /// For the classes that it can serve, each by itself.
    pub price_per_hour: Option<Price>,
    /// For the first that it cannot.
    pub refusal: Option<String>,
}

impl BidNote {
    pub(crate) fn of(pool: &Symbol, bid: &Result<Bid, NoBid>) -> Self {
        let (price_per_hour, refusal) = match bid {
            Ok(bid) => (
                bid.prices().flatten().reduce(|a, b| a + b),
                bid.prices().find_map(Result::err).map(ToString::to_string),
            ),
            Err(why) => (None, Some(why.to_string())),
        };
        let outcome = match (bid, price_per_hour) {
            (Err(why), _) if why.is_late() => BidOutcome::Late,
            (_, Some(_)) => BidOutcome::Priced,
            (_, None) => BidOutcome::Refused,
        };
        Self { pool: pool.clone(), outcome, price_per_hour, refusal }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuctionNote {
    pub at: Timestamp,
    pub seconds: f64,
    pub pods: usize,
    pub nodes: usize,
    #[serde(deserialize_with = "sum_of_prices")]
    pub price_per_hour: Price,
    pub refused: usize,
    pub bids: Vec<BidNote>,
}

/// Unlike an instance's price, it may be zero.
fn sum_of_prices<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Price, D::Error> {
    f64::deserialize(input).map(|dollars| Price::try_from(dollars).unwrap_or_default())
}

/// In the order in which pods of one workload are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WaitState {
    New,
    #[serde(rename = "promised")]
    Nominated,
    Refused,
    Waiting,
}

/// Pods of one workload that wait for the same thing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitingPods {
    pub example: String,
    pub count: usize,
    pub state: WaitState,
    pub reason: String,
}
