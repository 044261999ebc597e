//! What a pool's actor can be asked and told.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::error::FieldError;
use fleetwright_engine::health::{Failure, Scope, Stage};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, NamespacedName, Replacement};
use fleetwright_engine::schedule::{Award, Bid, Demand, NodeMismatch, Packing, Purchase, RefusalReason};
use jiff::Timestamp;

use crate::runtime::{Directory, MailError, Reply};
use crate::settings::LiveSettings;

/// How long a winner has to pack.
const PACK_DEADLINE: Duration = Duration::from_mins(1);

pub enum PoolMessage {
    Bid(Arc<[Demand]>, Reply<Result<Bid, NoBid>>),
    /// With a pod of each demand.
    Award(Vec<Demand>, Vec<Option<NamespacedName>>, Reply<Accepted>),
    /// Nodes that were packed on the terms of its bid. The answer has the claims of those that it accepts.
    Replace(Vec<Purchase>, Arc<Replacement>, Reply<Vec<Symbol>>),
    Failed(Arc<Claim>, Failure),
    /// A claim that was made at that time has got through a stage.
    Passed(Stage, Scope, Timestamp),
    /// Why a replacement could not take the pods of its move.
    Mismatched(Arc<Claim>, Vec<NodeMismatch>),
}

/// Why a pool has no bid, or has not packed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NoBid {
    #[error("pool {pool} is static, and launches no node for a pod")]
    Static { pool: Symbol },
    #[error("pool {pool} is not Ready: {why}")]
    NotReady { pool: Symbol, why: Unready },
    #[error("pool {pool} waits for EC2NodeClass {class} to be resolved")]
    ClassUnresolved { pool: Symbol, class: Symbol },
    #[error("pool {pool} is taking in the size of a new node")]
    LearningSize { pool: Symbol },
    #[error("pool {pool} did not bid: {error}")]
    BidUnanswered { pool: Symbol, error: MailError },
    #[error("pool {pool} did not pack: {error}")]
    AwardUnanswered { pool: Symbol, error: MailError },
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unready {
    #[error("it is being deleted")]
    Deleting,
    #[error("{0}")]
    Invalid(FieldError),
    #[error("EC2NodeClass {0} does not exist")]
    ClassMissing(Symbol),
    /// With the message of the class's condition.
    #[error("EC2NodeClass {0} is not Ready: {1}")]
    ClassNotReady(Symbol, String),
}

impl NoBid {
    /// Whether the pool expects to be able to bid in a moment.
    pub fn is_late(&self) -> bool {
        !matches!(self, Self::Static { .. } | Self::NotReady { .. })
    }
}

impl From<NoBid> for RefusalReason {
    fn from(no_bid: NoBid) -> Self {
        match no_bid {
            NoBid::Static { pool } => Self::StaticPool { pool },
            NoBid::NotReady { pool, why } => Self::PoolNotReady { pool, why: why.to_string() },
            late => Self::Reported(late.to_string()),
        }
    }
}

/// The nodes of an award that a pool has planned claims for.
pub struct Accepted {
    pub packing: Packing,
    /// By node.
    pub claims: Vec<Symbol>,
}

impl Accepted {
    pub fn nothing(why: NoBid) -> Self {
        Self { packing: Packing::nothing(why.into()), claims: Vec::new() }
    }
}

/// Asks the pools, with deadlines.
#[derive(Clone)]
pub struct Pools {
    pub directory: Directory<PoolMessage>,
    pub settings: LiveSettings,
}

impl Pools {
    async fn ask<T>(
        &self,
        pool: &Symbol,
        deadline: Duration,
        message: impl FnOnce(Reply<T>) -> PoolMessage,
    ) -> Result<T, MailError> {
        self.directory.get(pool).ok_or(MailError::Down("pool"))?.ask(deadline, message).await
    }

    pub async fn bid(&self, pool: &Symbol, demands: Arc<[Demand]>) -> Result<Bid, NoBid> {
        let deadline = self.settings.get().provisioner.bid_deadline;
        let answer = self.ask(pool, deadline, |reply| PoolMessage::Bid(demands, reply)).await;
        answer.unwrap_or_else(|error| Err(NoBid::BidUnanswered { pool: pool.clone(), error }))
    }

    pub async fn award(&self, award: &Award) -> Accepted {
        let message = |reply| PoolMessage::Award(award.demands.clone(), award.examples.clone(), reply);
        let answer = self.ask(&award.pool, PACK_DEADLINE, message).await;
        answer.unwrap_or_else(|error| Accepted::nothing(NoBid::AwardUnanswered { pool: award.pool.clone(), error }))
    }

    /// Returns the claims that the pool has planned.
    pub async fn replace(&self, pool: &Symbol, purchases: Vec<Purchase>, replacement: Arc<Replacement>) -> Vec<Symbol> {
        let message = |reply| PoolMessage::Replace(purchases, replacement, reply);
        self.ask(pool, PACK_DEADLINE, message).await.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_told_what_the_pool_said_and_waits_only_for_a_pool_that_is_late() {
        let (pool, class) = (|| Symbol::from("a"), || Symbol::from("b"));
        for (no_bid, is_late) in [
            (NoBid::Static { pool: pool() }, false),
            (NoBid::NotReady { pool: pool(), why: Unready::ClassMissing(class()) }, false),
            (NoBid::ClassUnresolved { pool: pool(), class: class() }, true),
            (NoBid::BidUnanswered { pool: pool(), error: MailError::Late("pool") }, true),
        ] {
            assert_eq!((no_bid.is_late(), no_bid.to_string()), (is_late, RefusalReason::from(no_bid).to_string()));
        }
    }
}
