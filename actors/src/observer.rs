//! A read-only window on a running controller, for its metrics, its probes and its live view. Any thread may use it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::catalog::Market;
use fleetwright_engine::disruption::Cause;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Snapshot};
use fleetwright_engine::offerings::{Exclusion, Offerings};
use fleetwright_engine::price::Price;
use fleetwright_engine::schedule::Bid;
use jiff::Timestamp;
use serde::Serialize;

use crate::env::Env;
use crate::pool::NoBid;
use crate::provisioner;
use crate::runtime::Vitals;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BidOutcome {
    Priced,
    Refused,
    Late,
}

impl BidOutcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Priced => "priced",
            Self::Refused => "refused",
            Self::Late => "late",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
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
                bid.prices().find_map(Result::err).map(|own| own.reason.to_string()),
            ),
            Err(NoBid::NotYet(why) | NoBid::Out(why)) => (None, Some(why.clone())),
        };
        let outcome = match (bid, price_per_hour) {
            (Err(NoBid::NotYet(_)), _) => BidOutcome::Late,
            (_, Some(_)) => BidOutcome::Priced,
            (_, None) => BidOutcome::Refused,
        };
        Self { pool: pool.clone(), outcome, price_per_hour, refusal }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuctionNote {
    pub at: Timestamp,
    pub seconds: f64,
    pub pods: usize,
    pub nodes: usize,
    pub price_per_hour: Price,
    pub refused: usize,
    pub bids: Vec<BidNote>,
}

/// Pods of one workload that wait for the same thing.
#[derive(Clone, Debug, Serialize)]
pub struct WaitingPods {
    pub example: String,
    pub count: usize,
    pub state: &'static str,
    pub reason: String,
}

#[derive(Clone)]
pub struct Observer(pub(crate) Arc<Env>);

impl Observer {
    /// Whether it has seen the whole cluster and the region's instance types once.
    pub fn is_ready(&self) -> bool {
        self.is_synced() && self.0.market.read(Option::is_some)
    }

    pub fn is_synced(&self) -> bool {
        self.0.is_synced()
    }

    pub fn uptime(&self) -> Duration {
        self.0.clock.since(self.0.started_at)
    }

    pub fn cluster_name(&self) -> &str {
        &self.0.identity.name
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.snapshot()
    }

    pub fn settings(&self, pool: Option<&Symbol>) -> Arc<Settings> {
        self.0.settings_of(pool)
    }

    pub fn market(&self) -> Option<Arc<Market>> {
        self.0.market.get()
    }

    /// A class's offerings as a pool has them, and what is unavailable.
    pub fn offerings(&self, class: &str, pool: Option<&Symbol>) -> Option<(Arc<Offerings>, Vec<Exclusion>)> {
        self.0.offerings_in(class, pool).map(|published| (published.offerings.clone(), published.exclusions.clone()))
    }

    /// Today's price of its instance, or else that at its launch.
    pub fn price_of(&self, claim: &Claim) -> Option<Price> {
        claim.provider_id()?;
        self.0.offerings_for(claim).and_then(|own| own.offerings.price_of(&claim.labels)).or(claim.launch_price())
    }

    /// By Karpenter's name for the reason, how many nodes could be retired by choice, the budgets aside.
    pub fn eligible(&self, snapshot: &Snapshot) -> BTreeMap<&'static str, usize> {
        let reason = crate::disruption::reason_label;
        let empty = snapshot.claims().values().filter(|claim| claim.is_empty() && !claim.is_retiring()).count();
        let mut counts = BTreeMap::from([(reason(Cause::Drifted), 0), (reason(Cause::Underutilized), 0)]);
        self.0.eligible.get().into_iter().for_each(|cause| *counts.entry(reason(cause)).or_default() += 1);
        counts.insert(reason(Cause::Empty), empty);
        counts
    }

    pub fn auctions(&self) -> Vec<AuctionNote> {
        self.0.auctions.get().into()
    }

    /// `None` if the provisioner does not answer.
    pub async fn waiting(&self) -> Option<Vec<WaitingPods>> {
        self.0
            .actors
            .provisioner
            .ask(self.0.settings().provisioner.bid_deadline, provisioner::Message::Waiting)
            .await
            .ok()
    }

    /// Each actor, with the name of its object.
    pub fn actors(&self) -> Vec<(Arc<str>, Arc<Vitals>)> {
        self.0.actors.supervisor.actors()
    }

    /// Pings the core actors, and says what has stalled. An actor is silent only since a call that it has not answered.
    pub fn stalls(&self) -> Vec<String> {
        let (actors, limits) = (&self.0.actors, &self.0.settings().probes);
        let silences = [
            ("index", actors.index.ping()),
            ("provisioner", actors.provisioner.ping()),
            ("disruption", actors.disruption.ping()),
            ("launcher", actors.launcher.ping()),
            ("instances", actors.instances.ping()),
        ];
        let silent = silences.into_iter().filter(|(_, silence)| *silence > limits.actor_stalls_after);
        let longest =
            self.0.computations.read(|all| all.iter().filter_map(|began| Some(began.upgrade()?.elapsed())).max());
        let computing = longest.filter(|longest| *longest > limits.computation_stalls_after);
        silent
            .map(|(kind, silence)| format!("the {kind} actor has not answered for {} s", silence.as_secs()))
            .chain(computing.map(|longest| format!("a computation has run for {} s", longest.as_secs())))
            .collect()
    }
}
