//! The exceptions that the checks make. Each is for one pod, node or pool, has a cap, and is counted.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Promise;

/// Declares each allowance with its promise, so that none can go uncounted.
macro_rules! allowances {
    ($($name:ident: $promise:ident,)*) => {
        /// `docs/promises.md` says what each excuses, and its cap.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Allowance {
            $($name,)*
        }

        impl Allowance {
            pub const ALL: [(Self, Promise); [$(Self::$name),*].len()] = [$((Self::$name, Promise::$promise)),*];
        }
    };
}

allowances! {
    QueuedEvent: NoGlobalWait,
    DroppedEvent: NoGlobalWait,
    LostEvent: NoGlobalWait,
    UnknownAddress: NoGlobalWait,
    LatePodWatch: OneHome,
    SecondPurchase: OneHome,
    SpoiltPurchase: OneHome,
    FullPartner: Progress,
    NewRoom: Progress,
    BadBootWait: Progress,
    LostRefusal: Progress,
    Outage: NoLeak,
    EarlierLimit: Limits,
    Overshoot: Limits,
    LateBudgetWatch: Consent,
    StalledDrain: Consent,
    Expiry: FixedPoint,
    Roll: FixedPoint,
    LostNode: FixedPoint,
    Saving: FixedPoint,
    SpotSpread: FixedPoint,
    BadBoot: FixedPoint,
    Trial: FixedPoint,
    VainReplacement: FixedPoint,
    StrippedFinalizer: CrashOnly,
    CopiedFinalizer: Ownership,
    StalledEnding: NoHarm,
    ReturnedPod: NoHarm,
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
