//! A read-only window on a running controller, for its metrics, its probes and its live view. Any thread may use it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Cause, Claim, Snapshot};
use fleetwright_engine::offerings::{Exclusion, Offerings};
use fleetwright_engine::price::Price;
use fleetwright_engine::schedule::Bid;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::pool::NoBid;
use crate::provisioner;
use crate::replicas::{Digest, Shard};
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// Pods of one workload that wait for the same thing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitingPods {
    pub example: String,
    pub count: usize,
    pub state: String,
    pub reason: String,
}

/// The actors of one kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ActorKind {
    pub kind: String,
    pub count: usize,
    pub waiting: usize,
    /// The share of its mailbox that the fullest has filled.
    pub fullest: f64,
    /// The calls, waits and computations that they have under way.
    pub tasks: usize,
    pub handled: u64,
    pub restarts: u64,
}

fn by_kind(actors: impl Iterator<Item = ActorKind>) -> Vec<ActorKind> {
    let mut kinds = BTreeMap::<_, ActorKind>::new();
    for more in actors {
        let all = kinds.entry(more.kind.clone()).or_default();
        *all = ActorKind {
            count: all.count.saturating_add(more.count),
            waiting: all.waiting.saturating_add(more.waiting),
            fullest: all.fullest.max(more.fullest),
            tasks: all.tasks.saturating_add(more.tasks),
            handled: all.handled.saturating_add(more.handled),
            restarts: all.restarts.saturating_add(more.restarts),
            kind: more.kind,
        };
    }
    kinds.into_values().collect()
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaNote {
    pub name: String,
    pub is_self: bool,
    pub is_leader: bool,
    pub shards: usize,
}

#[derive(Clone)]
pub struct Observer(pub(crate) Arc<Env>);

impl Observer {
    /// Whether it has seen the whole cluster and the region's instance types once.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready()
    }

    pub fn is_misdirected(&self) -> bool {
        self.0.is_misdirected()
    }

    pub fn is_synced(&self) -> bool {
        self.0.is_synced()
    }

    pub fn unsynced_for(&self) -> Duration {
        self.0.unsynced_since.get().map_or(Duration::ZERO, |since| self.0.clock.since(since))
    }

    pub fn is_leading(&self) -> bool {
        self.0.is_leading()
    }

    pub fn is_shadow(&self) -> bool {
        self.0.is_shadow()
    }

    /// Those that this replica acts on.
    pub fn shards(&self) -> Vec<Shard> {
        self.0.shards_served()
    }

    /// Empty where no Leases are taken.
    pub fn replicas(&self) -> Vec<ReplicaNote> {
        let peers = self.0.ownership.read(|ownership| ownership.peers.clone()).into_iter();
        peers
            .map(|peer| ReplicaNote {
                name: peer.name,
                is_self: peer.is_self,
                is_leader: peer.is_leader,
                shards: peer.shards.len(),
            })
            .collect()
    }

    /// The holder of the leader Lease, if that is no replica of Fleetwright.
    pub fn rival(&self) -> Option<String> {
        self.0.ownership.read(|ownership| ownership.rival.clone())
    }

    /// The other replicas', or only the leader's.
    fn digests(&self, only_leader: bool) -> Vec<Digest> {
        self.0.ownership.read(|ownership| {
            let others = ownership.peers.iter().filter(|peer| !peer.is_self && (peer.is_leader || !only_leader));
            others.filter_map(|peer| serde_json::from_str(peer.digest.as_ref()?).ok()).collect()
        })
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
        self.0
            .offerings_in(class, pool)
            .map(|class_offerings| (class_offerings.offerings.clone(), class_offerings.exclusions.clone()))
    }

    /// Today's price of its instance, or else that at its launch.
    pub fn price_of(&self, claim: &Claim) -> Option<Price> {
        self.0.price_of(claim)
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
        self.digests(true).pop().map_or_else(|| self.0.auctions.get().into(), |digest| digest.auctions)
    }

    /// `None` if the provisioner does not answer.
    pub async fn waiting(&self) -> Option<Vec<WaitingPods>> {
        if !self.is_leading() {
            return self.digests(true).pop()?.waiting;
        }
        self.0
            .actors
            .provisioner
            .ask(self.0.settings().provisioner.bid_deadline, provisioner::Message::Waiting)
            .await
            .ok()
    }

    pub fn own_actors(&self) -> Vec<ActorKind> {
        by_kind(self.0.actors.supervisor.actors().into_iter().map(|stats| {
            let (waiting, capacity) = (stats.depth(), stats.capacity.load(Relaxed));
            ActorKind {
                kind: stats.kind.to_owned(),
                count: 1,
                waiting,
                fullest: if capacity > 0 { waiting as f64 / capacity as f64 } else { 0.0 },
                tasks: stats.tasks.load(Relaxed),
                handled: stats.handled.load(Relaxed),
                restarts: stats.restarts.load(Relaxed),
            }
        }))
    }

    /// Those of all replicas.
    pub fn actors(&self) -> Vec<ActorKind> {
        by_kind(self.digests(false).into_iter().flat_map(|digest| digest.actors).chain(self.own_actors()))
    }

    /// Pings the core actors, and says what has stalled. An actor is silent only since a call that it has not answered.
    pub fn stalls(&self) -> Vec<String> {
        let (actors, limits) = (&self.0.actors, &self.0.settings().probes);
        let (leads, acts) = (self.is_leading(), !self.is_shadow());
        let silences = [
            Some(("index", actors.index.ping())),
            leads.then(|| ("provisioner", actors.provisioner.ping())),
            leads.then(|| ("disruption", actors.disruption.ping())),
            acts.then(|| ("launcher", actors.launcher.ping())),
            acts.then(|| ("instances", actors.instances.ping())),
            (!acts).then(|| ("shadow", actors.shadow.ping())),
        ];
        let silent = silences.into_iter().flatten().filter(|(_, silence)| *silence > limits.actor_stalls_after);
        let longest =
            self.0.computations.read(|all| all.iter().filter_map(|began| Some(began.upgrade()?.elapsed())).max());
        let computing = longest.filter(|longest| *longest > limits.computation_stalls_after);
        silent
            .map(|(kind, silence)| format!("the {kind} actor has not answered for {} s", silence.as_secs()))
            .chain(computing.map(|longest| format!("a computation has run for {} s", longest.as_secs())))
            .collect()
    }
}
