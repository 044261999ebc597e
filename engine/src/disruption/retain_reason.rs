//! Why a node stays, as its claim's condition `Retained` tells it.

use crate::model::Hold;

/// The message does not change while the cause does not, as each change is a write to the claim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RetainReason {
    pub kind: RetainKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
pub enum RetainKind {
    Blocked,
    Budget,
    DoNotDisrupt,
    Empty,
    Halted,
    LocalVolume,
    NoPlace,
    NoPrice,
    NodeNotReady,
    NotBalanced,
    NotCheaper,
    Paused,
    PodArriving,
    Policy,
    PoolNotReady,
    Queued,
    RecentlyChanged,
    Replacing,
    Settled,
    Static,
}

impl RetainKind {
    /// The condition's `reason`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl RetainReason {
    pub(super) fn new(kind: RetainKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(super) fn not_cheaper() -> Self {
        Self::new(RetainKind::NotCheaper, "no other place for its pods saves enough")
    }

    pub(super) fn not_worth_it() -> Self {
        Self::new(RetainKind::NotCheaper, "a saving would not last long enough to be worth moving its pods")
    }
}

impl From<Hold> for RetainReason {
    fn from(hold: Hold) -> Self {
        let kind = match hold {
            Hold::Data(_) => RetainKind::LocalVolume,
            Hold::BarePod(_) => RetainKind::Blocked,
            Hold::Provisioning(_) | Hold::Nominee(_) => RetainKind::PodArriving,
        };
        Self::new(kind, hold)
    }
}
