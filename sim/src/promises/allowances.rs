//! The exceptions that the checks make. Each is for one pod, node or pool, has a cap, and is counted.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Promise;

/// `docs/promises.md` says what each excuses, and its cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Allowance {
    QueuedEvent,
    DroppedEvent,
    LostEvent,
    LatePodWatch,
    SecondPurchase,
    SpoiltPurchase,
    FullPartner,
    NewRoom,
    BadBootWait,
    LostRefusal,
    Outage,
    EarlierLimit,
    Overshoot,
    LateBudgetWatch,
    StalledDrain,
    Expiry,
    Roll,
    LostNode,
    Saving,
    SpotSpread,
    BadBoot,
    Trial,
    VainReplacement,
    StrippedFinalizer,
    CopiedFinalizer,
}

impl Allowance {
    pub const ALL: [(Self, Promise); 25] = [
        (Self::QueuedEvent, Promise::NoGlobalWait),
        (Self::DroppedEvent, Promise::NoGlobalWait),
        (Self::LostEvent, Promise::NoGlobalWait),
        (Self::LatePodWatch, Promise::OneHome),
        (Self::SecondPurchase, Promise::OneHome),
        (Self::SpoiltPurchase, Promise::OneHome),
        (Self::FullPartner, Promise::Progress),
        (Self::NewRoom, Promise::Progress),
        (Self::BadBootWait, Promise::Progress),
        (Self::LostRefusal, Promise::Progress),
        (Self::Outage, Promise::NoLeak),
        (Self::EarlierLimit, Promise::Limits),
        (Self::Overshoot, Promise::Limits),
        (Self::LateBudgetWatch, Promise::Consent),
        (Self::StalledDrain, Promise::Consent),
        (Self::Expiry, Promise::FixedPoint),
        (Self::Roll, Promise::FixedPoint),
        (Self::LostNode, Promise::FixedPoint),
        (Self::Saving, Promise::FixedPoint),
        (Self::SpotSpread, Promise::FixedPoint),
        (Self::BadBoot, Promise::FixedPoint),
        (Self::Trial, Promise::FixedPoint),
        (Self::VainReplacement, Promise::FixedPoint),
        (Self::StrippedFinalizer, Promise::CrashOnly),
        (Self::CopiedFinalizer, Promise::Ownership),
    ];
}

impl std::fmt::Display for Allowance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AllowanceUse {
    pub name: Allowance,
    pub promise: Promise,
    /// How many pods, claims, launches or drains it has excused.
    pub uses: usize,
    /// How near one use has come to the cap. `None` if there was none, or the cap is no amount.
    pub most_percent_of_cap: Option<u32>,
}

impl AllowanceUse {
    /// Adds the uses of another run.
    pub fn add(&mut self, other: &Self) {
        self.uses += other.uses;
        self.most_percent_of_cap = self.most_percent_of_cap.max(other.most_percent_of_cap);
    }

    pub fn row(&self) -> [String; 4] {
        let most = self.most_percent_of_cap.map(|percent| format!("{percent}%")).unwrap_or_default();
        [self.name.to_string(), self.promise.to_string(), self.uses.to_string(), most]
    }
}

#[derive(Default)]
pub(super) struct Allowances {
    /// A set, since a pod that waits is excused anew at every tick.
    excused: BTreeMap<Allowance, BTreeSet<String>>,
    most_percent_of_cap: BTreeMap<Allowance, u32>,
}

impl Allowances {
    /// Counts a use whose cap is a condition that the caller has tested.
    pub fn count(&mut self, allowance: Allowance, what: impl ToString) {
        self.excused.entry(allowance).or_default().insert(what.to_string());
    }

    /// Whether the amount is within the cap. If so, the use is counted.
    #[must_use]
    pub fn covers(&mut self, allowance: Allowance, what: impl ToString, amount: u64, cap: u64) -> bool {
        if amount > cap {
            return false;
        }
        self.count(allowance, what);
        let percent = (100.0 * amount as f64 / cap.max(1) as f64).ceil() as u32;
        let most = self.most_percent_of_cap.entry(allowance).or_default();
        *most = percent.max(*most);
        true
    }

    pub fn uses(&self) -> Vec<AllowanceUse> {
        let of = |(name, promise)| AllowanceUse {
            name,
            promise,
            uses: self.excused.get(&name).map_or(0, BTreeSet::len),
            most_percent_of_cap: self.most_percent_of_cap.get(&name).copied(),
        };
        Allowance::ALL.map(of).into()
    }
}
