//! What a pool's actor can be asked and told.

use std::sync::Arc;
use std::time::Duration;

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

#[derive(Clone, Debug)]
pub enum NoBid {
    /// The pool expects to be able to bid in a moment, and counts as late.
    NotYet(String),
    Out(String),
}

/// The nodes of an award that a pool has planned claims for.
pub struct Accepted {
    pub packing: Packing,
    /// By node.
    pub claims: Vec<Symbol>,
}

impl Accepted {
    pub fn nothing(shortfall: String) -> Self {
        Self { packing: Packing::nothing(RefusalReason::Reported(shortfall)), claims: Vec::new() }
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
        answer.unwrap_or_else(|error| Err(NoBid::NotYet(format!("pool {pool} did not bid: {error}"))))
    }

    pub async fn award(&self, award: &Award) -> Accepted {
        let message = |reply| PoolMessage::Award(award.demands.clone(), award.examples.clone(), reply);
        let answer = self.ask(&award.pool, PACK_DEADLINE, message).await;
        answer.unwrap_or_else(|error| Accepted::nothing(format!("pool {} did not pack: {error}", award.pool)))
    }

    /// Returns the claims that the pool has planned.
    pub async fn replace(&self, pool: &Symbol, purchases: Vec<Purchase>, replacement: Arc<Replacement>) -> Vec<Symbol> {
        let message = |reply| PoolMessage::Replace(purchases, replacement, reply);
        self.ask(pool, PACK_DEADLINE, message).await.unwrap_or_default()
    }
}
