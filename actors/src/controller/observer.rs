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
use serde::Serialize;

use super::shared::Shared;
use crate::protocol::Ownership;
use crate::protocol::digest::{ActorKind, Digest};
use crate::protocol::provisioner::{AuctionNote, ProvisionerMessage, WaitingPods};
use crate::protocol::shard::Shard;
use crate::settings::Settings;
use crate::telemetry::meters;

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
pub struct Observer(pub(super) Arc<Shared>);

impl Observer {
    /// Whether it has seen the whole cluster and the region's instance types once.
    pub fn is_ready(&self) -> bool {
        self.0.readiness.is_ready()
    }

    pub fn is_misdirected(&self) -> bool {
        self.0.cluster_info.is_misdirected()
    }

    pub fn is_synced(&self) -> bool {
        self.0.view.is_synced()
    }

    pub fn unsynced_for(&self) -> Duration {
        self.0.view.sync_state().unsynced_since.map_or(Duration::ZERO, |since| self.0.clock.since(since))
    }

    pub fn is_leading(&self) -> bool {
        self.0.leadership.is_leading()
    }

    pub fn is_shadow(&self) -> bool {
        self.0.is_shadow
    }

    /// Those that this replica acts on.
    pub fn shards(&self) -> Vec<Shard> {
        self.0.ownership.read(Ownership::shards_served)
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
        self.0.cluster_info.name()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.view.snapshot()
    }

    pub fn settings(&self, pool: Option<&Symbol>) -> Arc<Settings> {
        self.0.settings.of_pool(pool)
    }

    pub fn market(&self) -> Option<Arc<Market>> {
        self.0.market.get()
    }

    /// A class's offerings as a pool has them, and what is unavailable.
    pub fn offerings(&self, class: &str, pool: Option<&Symbol>) -> Option<(Arc<Offerings>, Vec<Exclusion>)> {
        let own = self.0.planning.offerings.of_pool(class, pool)?;
        Some((own.offerings.clone(), own.exclusions.clone()))
    }

    /// Today's price of its instance, or else that at its launch.
    pub fn price_of(&self, claim: &Claim) -> Option<Price> {
        self.0.planning.offerings.price_of(claim)
    }

    /// By Karpenter's name for the reason, how many nodes could be retired by choice, the budgets aside.
    pub fn eligible(&self, snapshot: &Snapshot) -> BTreeMap<&'static str, usize> {
        let reason = meters::reason_label;
        let empty = snapshot.claims().values().filter(|claim| claim.is_empty() && !claim.is_retiring()).count();
        let mut counts = BTreeMap::from([(reason(Cause::Drifted), 0), (reason(Cause::Underutilized), 0)]);
        let found = self.0.leadership.term().map(|term| term.disruption_status.read(|status| status.eligible.clone()));
        for cause in found.unwrap_or_default() {
            *counts.entry(reason(cause)).or_default() += 1;
        }
        counts.insert(reason(Cause::Empty), empty);
        counts
    }

    pub fn auctions(&self) -> Vec<AuctionNote> {
        match self.0.leadership.term() {
            Some(term) => term.auctions.get().into(),
            None => self.digests(true).pop().unwrap_or_default().auctions,
        }
    }

    /// `None` if the provisioner does not answer.
    pub async fn waiting(&self) -> Option<Vec<WaitingPods>> {
        let Some(term) = self.0.leadership.term() else { return self.digests(true).pop()?.waiting };
        term.provisioner.ask(self.0.settings.get().provisioner.bid_deadline, ProvisionerMessage::Waiting).await.ok()
    }

    /// What this replica tells the others.
    pub(super) async fn digest(self) -> Digest {
        let own = self.clone();
        let actors = self.0.compute.run(move || own.own_actors()).await;
        if !self.is_leading() {
            return Digest::new(actors, None, Vec::new());
        }
        Digest::new(actors, self.waiting().await, self.auctions())
    }

    pub fn own_actors(&self) -> Vec<ActorKind> {
        by_kind(self.0.supervisor.actors().into_iter().map(|stats| {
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
        let (mail, limits) = (&self.0.mail, &self.0.settings.get().probes);
        let (term, acts) = (self.0.leadership.term(), !self.is_shadow());
        let silences = [
            Some(("index", mail.index.ping())),
            term.as_ref().map(|term| ("provisioner", term.provisioner.ping())),
            term.as_ref().map(|term| ("disruption", term.disruption.ping())),
            acts.then(|| ("launcher", mail.launcher.ping())),
            acts.then(|| ("instances", mail.instances.ping())),
            (!acts).then(|| ("shadow", mail.shadow.ping())),
        ];
        let silent = silences.into_iter().flatten().filter(|(_, silence)| *silence > limits.actor_stalls_after);
        let computing = self.0.compute.longest().filter(|longest| *longest > limits.computation_stalls_after);
        silent
            .map(|(kind, silence)| format!("the {kind} actor has not answered for {} s", silence.as_secs()))
            .chain(computing.map(|longest| format!("a computation has run for {} s", longest.as_secs())))
            .collect()
    }
}
