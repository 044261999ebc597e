//! Why a node is retired, as its claim and its replacements record it.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::Claim;
use crate::api::DisruptionReason;

/// Why a node is retired of Fleetwright's own accord.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, EnumString, IntoStaticStr)]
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
    pub fn name(self) -> &'static str {
        self.into()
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

/// Why a node is retired, by choice or not. An order stores it as the reason of the condition `DisruptionReason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
pub enum EndCause<'a> {
    #[strum(disabled)]
    Voluntary(Cause),
    /// EC2 is about to end the instance.
    Interrupted,
    /// The node has been unhealthy for too long.
    Unhealthy,
    /// EC2 may end the instance soon.
    AtRisk,
    /// The node's first claim was lost.
    Orphaned,
    Expired,
    /// The claim was deleted without an order.
    Deleted,
    /// A reason that another controller has written.
    #[strum(disabled)]
    Other(&'a str),
}

impl<'a> EndCause<'a> {
    pub fn named(name: &'a str) -> Self {
        match name.parse() {
            Ok(cause) => Self::Voluntary(cause),
            Err(_) => name.parse().unwrap_or(Self::Other(name)),
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Voluntary(cause) => cause.name(),
            Self::Other(name) => name,
            fixed => fixed.into(),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_keeps_the_name_that_it_is_stored_under() {
        for (name, cause) in [
            ("Concentrated", EndCause::Voluntary(Cause::Concentrated)),
            ("AtRisk", EndCause::AtRisk),
            ("Voluntary", EndCause::Other("Voluntary")),
            ("Other", EndCause::Other("Other")),
        ] {
            assert_eq!((EndCause::named(name), cause.name()), (cause, name));
        }
    }
}
