//! Which nodes should go, and what should take their place.
//!
//! [`DisruptionInput::sweep`] is cheap, and finds the nodes that are empty or must go. A [`Survey`] sorts the rest into groups of
//! pools that share pods, and a [`Search`] looks for the moves in one group.

mod allowance;
mod brake;
mod candidates;
mod consolidation;
mod cost;
pub mod drift;
mod emptying;
mod handover;
mod load;
mod rates;
mod replacement;
mod retain_reason;
mod roll;
mod screen;
mod search;
mod spreads;
mod static_pool;
mod survey;
mod sweep;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

pub use self::allowance::Allowance;
pub use self::brake::Necessity;
pub use self::handover::Misfit;
pub use self::load::LoadHistory;
pub use self::replacement::Handover;
pub use self::retain_reason::{RetainKind, RetainReason};
pub use self::search::{Findings, Move, Search, SearchLimits};
pub use self::static_pool::{Surge, SurgeSize, by_dispensability};
pub use self::survey::{Group, Survey};
pub use self::sweep::Sweep;
use crate::labels::Symbol;
use crate::model::{Claim, Pool, Snapshot};
use crate::schedule::{PlacementContext, Policy};

/// A pool's settings for disruption.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolSettings {
    /// The share of the removed nodes' price that a move must save.
    pub min_savings: f64,
    pub stalled_after: Duration,
    /// A pod that outlives its grace period by this much no longer keeps its node.
    pub stuck_after: Duration,
    /// `None` is a share of the node's life.
    pub expiry_lead: Option<Duration>,
    pub replaces_spot_with_spot: bool,
    /// The share of its nodes that may be forced out at once.
    pub max_forced: f64,
    pub repairs_nodes: bool,
    /// With more than this share of nodes unhealthy, the fault is more likely in the cluster than in the nodes.
    pub max_unhealthy: f64,
    /// After this long with no pod arriving on a move's new nodes, the old nodes that are left are judged afresh.
    pub move_lapses_after: Duration,
}

/// Rounded up.
fn share_of(nodes: u64, share: f64) -> u64 {
    // Rounded first, since 20% of 15 is a little over 3 in floating point.
    ((nodes as f64 * share * 1e6).round() / 1e6).ceil() as u64
}

/// All that a decision rests on.
#[derive(Clone)]
pub struct DisruptionInput {
    /// With the planned claims.
    pub snapshot: Snapshot,
    pub placement_context: PlacementContext,
    pub policy: Policy,
    /// By pool.
    pub pool_settings: BTreeMap<Symbol, PoolSettings>,
    /// By claim: until when it is left alone, as pods may be on their way to it.
    pub spared: BTreeMap<Symbol, Timestamp>,
    /// Claims whose instances have failed their status checks for a while.
    pub impaired: BTreeSet<Symbol>,
    /// Claims with an order that the snapshot does not show yet.
    pub ordered: BTreeSet<Symbol>,
}

impl DisruptionInput {
    fn now(&self) -> Timestamp {
        self.placement_context.now
    }

    fn pool_of(&self, claim: &Claim) -> Option<&Arc<Pool>> {
        self.snapshot.pools.get(claim.pool.as_ref()?)?.parsed.as_ref().ok()
    }

    fn settings_of(&self, claim: &Claim) -> PoolSettings {
        claim.pool.as_ref().and_then(|pool| self.pool_settings.get(pool)).copied().unwrap_or_default()
    }

    pub fn is_leaving(&self, claim: &Claim) -> bool {
        claim.is_retiring() || self.ordered.contains(&claim.name)
    }
}

/// The earliest time at which an answer may change with nothing but time passing.
#[derive(Clone, Copy, Debug, Default)]
pub struct NextDeadline {
    now: Timestamp,
    pub at: Option<Timestamp>,
}

impl NextDeadline {
    fn new(now: Timestamp) -> Self {
        Self { now, at: None }
    }

    /// Whether the time has come. If not, it becomes the next deadline unless there is an earlier one.
    fn has_come(&mut self, time: Timestamp) -> bool {
        if time > self.now && time < Timestamp::MAX {
            self.at = Some(self.at.map_or(time, |at| at.min(time)));
        }
        time <= self.now
    }
}
