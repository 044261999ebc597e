//! Why a node is retired by choice, as its claim and its replacements record it.

use serde::{Deserialize, Serialize};

use super::Claim;
use crate::api::DisruptionReason;

/// Why a node is retired of Fleetwright's own accord.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cause {
    Empty,
    Underutilized,
    /// Its spot type has more than its share.
    Concentrated,
    Drifted,
    /// It will expire within `expiryLead`.
    Expiring,
}

impl Cause {
    const ALL: [Self; 5] = [Self::Empty, Self::Underutilized, Self::Concentrated, Self::Drifted, Self::Expiring];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|cause| cause.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Underutilized => "Underutilized",
            Self::Concentrated => "Concentrated",
            Self::Drifted => "Drifted",
            Self::Expiring => "Expiring",
        }
    }

    /// The budgets that it draws on.
    pub fn budget(self) -> DisruptionReason {
        match self {
            Self::Empty => DisruptionReason::Empty,
            Self::Underutilized | Self::Concentrated => DisruptionReason::Underutilized,
            Self::Drifted | Self::Expiring => DisruptionReason::Drifted,
        }
    }

    /// Whether a `terminationGracePeriod` overrides its pods' protection. An expiry does so only once it has come.
    pub fn overrides_protection(self, claim: &Claim) -> bool {
        self == Self::Drifted && claim.grace_period.is_some()
    }

    /// Whether the node must go sooner or later.
    pub fn is_eventual(self) -> bool {
        self.budget() == DisruptionReason::Drifted
    }
}

/// Stored on each new claim of a move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replacement {
    pub id: String,
    pub cause: Cause,
    /// The claims that it replaces.
    pub claims: Vec<String>,
    /// How many new claims the move has.
    pub count: usize,
    /// The W3C context of the span that decided on the move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}
