//! One replica's dealings with the Leases.
//!
//! Each replica renews a Lease of its own. A shard's Lease only names its holder, and lasts as long as that one's own
//! does, so the renewals do not grow with the shards. A replica that has lapsed comes back under another identity.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::error::decode;
use fleetwright_engine::names;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use serde_json::json;
use tokio::time::Instant;

use super::sightings::{Sighting, Sightings};
use crate::clients::aws::Aws;
use crate::clients::{Kube, Random};
use crate::ports::Clock;
use crate::ports::cluster::{Among, ClusterError, ClusterResult, Key, Kind, Part};
use crate::protocol::shard::{SHARDS, Shard, deal};
use crate::protocol::{Change, Changes, IndexMessage, Ownership, Peer, ReplicaReadiness, SettingsView};
use crate::runtime::{LeaseGuard, Mailbox, Publisher, Subscriber};
use crate::telemetry::meters;

/// It tells a Fleetwright leader from Karpenter.
const IDENTITY_PREFIX: &str = "fleetwright/";
const LEASE_PREFIX: &str = "fleetwright-replica-";

/// Where the replicas' Leases are.
#[derive(Clone, Debug)]
pub struct Election {
    pub namespace: String,
    /// The name of the leader's.
    pub lease: String,
    /// What this replica is called in them.
    pub host: String,
}

impl Election {
    /// Karpenter's, so that the two never act at once.
    pub const LEASE: &str = "karpenter-leader-election";
}

pub struct MemberHandles {
    /// Its own, so that a renewal never queues behind a burst of claims.
    pub kube: Kube,
    pub aws: Aws,
    pub clock: Clock,
    pub settings: SettingsView,
    pub readiness: ReplicaReadiness,
    pub index: Mailbox<IndexMessage>,
    pub random: Random,
    pub changes: Changes,
    pub digest: Subscriber<Option<String>>,
    pub ownership: Publisher<Ownership>,
}

struct Identity {
    holder: String,
    lease: String,
}

impl Identity {
    fn new(handles: &MemberHandles, election: &Election) -> Self {
        let own = handles.random.name(10);
        Self { holder: format!("{IDENTITY_PREFIX}{}/{own}", election.host), lease: format!("{LEASE_PREFIX}{own}") }
    }
}

pub struct Member {
    handles: MemberHandles,
    election: Election,
    sightings: Sightings,
    identity: Identity,
    /// Its last identity, of which it alone knows that it acts no more.
    former: Option<String>,
    /// `None` until it has joined.
    presence: Option<LeaseGuard>,
    leadership: Option<LeaseGuard>,
    /// By shard, the version of its Lease at which it was passed on. That write may land late.
    given_up: BTreeMap<Shard, String>,
    /// A leadership that has yet to be taken up.
    pub won: Option<LeaseGuard>,
    /// It has lapsed, and has yet to have the index list again.
    owes_relist: bool,
    has_left: bool,
    /// The last holder of the leader Lease that was logged.
    last_leader: Option<String>,
}

impl Member {
    pub fn new(handles: MemberHandles, election: Election) -> Self {
        Self {
            identity: Identity::new(&handles, &election),
            sightings: Sightings::default(),
            former: None,
            presence: None,
            leadership: None,
            given_up: BTreeMap::new(),
            won: None,
            owes_relist: false,
            has_left: false,
            last_leader: None,
            handles,
            election,
        }
    }

    fn key(&self, name: &str) -> Key {
        Key::namespaced(Kind::Lease, &self.election.namespace, name)
    }

    /// The Lease, if this replica holds it.
    fn own(&self, name: &str) -> Option<&Sighting> {
        self.sightings.get(name).filter(|seen| seen.exists && seen.holder() == Some(&self.identity.holder))
    }

    /// Each replica's own Lease, in the same order for all.
    fn replicas(&self) -> impl Iterator<Item = (&String, &Sighting)> {
        self.sightings.existing().filter(|(name, _)| name.starts_with(LEASE_PREFIX))
    }

    fn is_dead(&self, seen: &Sighting) -> bool {
        seen.holder().is_none_or(|holder| Some(holder) == self.former.as_deref()) || seen.has_expired()
    }

    fn living(&self) -> impl Iterator<Item = (&str, &Sighting)> {
        self.replicas().filter(|(_, seen)| !self.is_dead(seen)).filter_map(|(_, seen)| Some((seen.holder()?, seen)))
    }

    /// How long the next round may wait.
    pub fn pause(&self) -> Duration {
        match self.own(&self.election.lease) {
            Some(led) if self.replicas().count() == 1 && self.shards_served() == SHARDS => led.renewal_interval(),
            _ => self.handles.settings.get().leases.poll_interval,
        }
    }

    async fn look(&mut self) -> ClusterResult<()> {
        let asked_at = Instant::now();
        let listed = self.handles.kube.list(Kind::Lease, Among::Namespace(&self.election.namespace)).await?;
        self.sightings.take_list(&listed, asked_at);
        Ok(())
    }

    /// Names a holder, if the Lease is still as it was last seen.
    async fn put(&self, name: &str, holder: Option<&str>) -> ClusterResult<Option<Lease>> {
        let old = self.sightings.get(name).filter(|seen| seen.exists);
        let namespace = Some(self.election.namespace.clone());
        let metadata = ObjectMeta { name: Some(name.to_owned()), namespace, ..Default::default() };
        let mut new = old.map_or(Lease { metadata, spec: None }, |seen| seen.lease.clone());
        let (spec, now) = (new.spec.get_or_insert_default(), Some(MicroTime(self.handles.clock.now())));
        if old.and_then(Sighting::holder) != holder {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.holder_identity, spec.renew_time) = (holder.map(str::to_owned), now);
        spec.lease_duration_seconds = self.handles.settings.get().leases.duration.as_secs().try_into().ok();
        if name == self.identity.lease {
            new.metadata.annotations =
                self.handles.digest.get().map(|digest| [(names::DIGEST.to_owned(), digest)].into());
        }
        let stored = match old {
            Some(seen) => self.handles.kube.write(&self.key(name), Part::Main, &json!(seen.lease), &json!(new)).await?,
            None => Some(self.handles.kube.create(Kind::Lease, &new).await?),
        };
        Ok(stored.and_then(|lease| decode(&lease).ok()))
    }

    /// Makes the changes side by side. One that another replica has forestalled is no error: the next list shows it.
    async fn put_all(&mut self, changes: &[(String, Option<String>)]) -> ClusterResult<()> {
        let asked_at = Instant::now();
        let answers =
            futures::future::join_all(changes.iter().map(|(name, holder)| self.put(name, holder.as_deref()))).await;
        let mut result = Ok(());
        for answer in answers {
            match answer {
                Ok(Some(lease)) => self.sightings.take(lease, Some(asked_at)),
                Ok(None) | Err(ClusterError::Conflict(_)) => {}
                Err(error) => result = Err(error),
            }
        }
        if !changes.is_empty() && !self.has_left {
            self.review();
        }
        result
    }

    pub async fn round(&mut self) -> ClusterResult<()> {
        if self.presence.as_ref().is_some_and(|presence| !presence.holds()) {
            self.start_over();
        }
        self.relist_if_owed().await?;
        self.look().await?;
        self.review();
        self.relist_if_owed().await?;
        // Before that it could not do the work that it would take from the others.
        if !self.handles.readiness.is_ready() {
            return Ok(());
        }
        self.renew().await?;
        if self.presence.is_some() {
            // Its failure must not hold up the shards that are free already.
            let removed = self.remove_dead().await;
            removed.and(self.share().await)?;
        }
        Ok(())
    }

    async fn relist_if_owed(&mut self) -> ClusterResult<()> {
        if self.owes_relist {
            let asked = self.handles.index.ask(self.handles.settings.get().leases.duration, IndexMessage::Relist).await;
            asked.map_err(|error| ClusterError::Unknown(error.to_string()))?;
            self.owes_relist = false;
        }
        Ok(())
    }

    fn shards_served(&self) -> usize {
        self.handles.ownership.read(|ownership| ownership.shards_served().len())
    }

    /// Acts on these shards until these times, and on no others.
    fn serve(&self, shards: &BTreeMap<Shard, Instant>, peers: Vec<Peer>, rival: Option<String>) {
        self.handles.aws.share_among(peers.len());
        let (gained, has_lost_shards) = self.handles.ownership.update_with(|ownership| {
            (ownership.peers, ownership.rival) = (peers, rival);
            ownership.serve(shards)
        });
        if has_lost_shards || !gained.is_empty() {
            tracing::info!(shards = self.shards_served(), "this replica's shards have changed");
        }
        self.handles.changes.announce(Change::Leases { gained, has_lost_shards });
    }

    /// Renews its own Lease and the leader's, or takes that one if it is free.
    async fn renew(&mut self) -> ClusterResult<()> {
        let is_due = |seen: &Sighting| seen.changed_after.is_none_or(|at| at.elapsed() >= seen.renewal_interval());
        let leader = &self.election.lease;
        let is_free = self.sightings.get(leader).is_none_or(|seen| self.is_dead(seen));
        let wanted = [
            self.own(&self.identity.lease).is_none_or(is_due).then_some(&self.identity.lease),
            self.own(leader).map_or(is_free && self.presence.is_some(), is_due).then_some(leader),
        ];
        let changes =
            Vec::from_iter(wanted.into_iter().flatten().map(|name| (name.clone(), Some(self.identity.holder.clone()))));
        self.put_all(&changes).await
    }

    /// Removes the dead replicas' Leases. Each is emptied first, on condition that it has not been renewed after all.
    async fn remove_dead(&mut self) -> ClusterResult<()> {
        let dead = self.replicas().filter(|(_, seen)| self.is_dead(seen) && seen.holder().is_some());
        self.put_all(&Vec::from_iter(dead.map(|(name, _)| (name.clone(), None)))).await?;
        let emptied = self.replicas().filter(|(_, seen)| seen.holder().is_none());
        for name in Vec::from_iter(emptied.map(|(name, _)| name.clone())) {
            self.handles.kube.delete(&self.key(&name), None).await?;
            self.sightings.forget(&name);
        }
        Ok(())
    }

    fn holder_of(&self, shard: Shard) -> Option<&str> {
        self.sightings.get(shard.lease()).and_then(Sighting::holder)
    }

    fn version_of(&self, shard: Shard) -> Option<&String> {
        self.own(shard.lease())?.lease.metadata.resource_version.as_ref()
    }

    fn holds(&self, shard: Shard) -> bool {
        self.version_of(shard).is_some_and(|version| self.given_up.get(&shard) != Some(version))
    }

    /// Passes on the shards that are another's due, and takes those of its own due that are free.
    async fn share(&mut self) -> ClusterResult<()> {
        let (own, living) = (self.identity.holder.as_str(), Vec::from_iter(self.living().map(|(holder, _)| holder)));
        let is_taken = |holder| holder != own && self.replicas().any(|(_, seen)| seen.holder() == Some(holder));
        let (mut changes, mut given_up) = (Vec::new(), Vec::new());
        for (shard, due_to) in deal(&living, |shard| self.holder_of(shard)) {
            match self.version_of(shard) {
                Some(version) if due_to != own => given_up.push((shard, version.clone())),
                _ if due_to == own && !self.holds(shard) && !self.holder_of(shard).is_some_and(is_taken) => {}
                _ => continue,
            }
            changes.push((shard.lease().to_owned(), Some(due_to.to_owned())));
        }
        if !given_up.is_empty() {
            self.given_up.extend(given_up);
            self.review();
        }
        self.put_all(&changes).await
    }

    /// Brings the lease guards into line with the Leases.
    fn review(&mut self) {
        let present_until = self.own(&self.identity.lease).and_then(Sighting::holds_until);
        match &self.presence {
            Some(presence) if !presence.set_end(present_until) => return self.start_over(),
            Some(_) => {}
            None => self.presence = present_until.map(LeaseGuard::until).filter(LeaseGuard::holds),
        }
        let leader = self.sightings.get(&self.election.lease);
        let holder = leader.filter(|seen| seen.exists).and_then(Sighting::holder).map(str::to_owned);
        let term = leader.and_then(|seen| seen.lease.spec.as_ref()?.lease_transitions);
        self.handles.ownership.update(|ownership| ownership.leader_term = term);
        let is_ours = holder.as_ref().is_some_and(|holder| holder.starts_with(IDENTITY_PREFIX));
        // Karpenter cannot have the leader Lease before then.
        let until = if is_ours { present_until.min(leader.and_then(Sighting::holds_until)) } else { None };

        let leads_until = self.own(&self.election.lease).and(until);
        if !self.leadership.as_ref().is_some_and(|held| held.set_end(leads_until)) {
            self.leadership = leads_until.map(LeaseGuard::until).filter(LeaseGuard::holds);
            self.won.clone_from(&self.leadership);
        }
        let held = Shard::all().filter(|shard| self.holds(*shard));
        let holders = Vec::from_iter(Shard::all().map(|shard| (shard, self.holder_of(shard))));
        let peer = |(name, seen): (&str, &Sighting)| Peer {
            name: name.trim_start_matches(IDENTITY_PREFIX).to_owned(),
            is_self: name == self.identity.holder,
            is_leader: holder.as_deref() == Some(name),
            shards: holders.iter().filter(|(_, holder)| *holder == Some(name)).map(|(shard, _)| *shard).collect(),
            digest: seen.lease.metadata.annotations.as_ref().and_then(|all| all.get(names::DIGEST)).cloned(),
        };
        let rival = if is_ours { None } else { holder.clone() };
        let served = BTreeMap::from_iter(held.filter_map(|shard| Some((shard, until?))));
        self.serve(&served, self.living().map(peer).collect(), rival);
        if let Some(leader) = &holder
            && holder != self.last_leader
        {
            let lease = self.key(&self.election.lease);
            match is_ours {
                true => tracing::info!(leader, %lease, "a replica leads"),
                false => tracing::info!(leader, %lease, "another controller leads; waiting for it to stop"),
            }
        }
        self.last_leader = holder;
    }

    /// Its watches may be as far behind as its Lease was, so it lists everything again before it rejoins.
    fn start_over(&mut self) {
        let identity = &self.identity.holder;
        tracing::warn!(identity, "this replica's Lease has lapsed; it stops acting, and joins anew");
        metrics::counter!(meters::LEASE_LAPSES).increment(1);
        self.resign();
        self.former = Some(std::mem::replace(&mut self.identity, Identity::new(&self.handles, &self.election)).holder);
        self.owes_relist = true;
    }

    fn resign(&mut self) {
        for held in [self.presence.take(), self.leadership.take(), self.won.take()].into_iter().flatten() {
            held.set_end(None);
        }
        self.serve(&BTreeMap::new(), Vec::new(), None);
    }

    /// Hands over all that it holds.
    pub async fn leave(&mut self) -> ClusterResult<()> {
        self.has_left = true;
        self.resign();
        self.pass_leadership().await?;
        self.handles.kube.delete(&self.key(&self.identity.lease), None).await?;
        // Another replica that is leaving may have passed it to this one meanwhile.
        self.pass_leadership().await
    }

    /// While other replicas act, the leader Lease must not be free for a moment, or Karpenter could take it.
    async fn pass_leadership(&mut self) -> ClusterResult<()> {
        let mut named = vec![self.identity.holder.clone()];
        loop {
            self.look().await?;
            let others = || self.living().filter(|(holder, _)| *holder != self.identity.holder);
            // An heir may have left before it could see what it was given.
            let is_ours_to_pass =
                |holder: &str| named.iter().any(|own| own == holder) && others().all(|(other, _)| other != holder);
            let leader = self.sightings.get(&self.election.lease).filter(|seen| seen.exists);
            if !leader.and_then(Sighting::holder).is_some_and(is_ours_to_pass) {
                return Ok(());
            }
            // In a rolling restart, the newest is the one that stays.
            let heir = others().max_by_key(|(_, seen)| {
                let joined = seen.lease.spec.as_ref().and_then(|spec| spec.acquire_time.clone());
                (seen.changed_by.elapsed() < 2 * seen.renewal_interval(), joined)
            });
            let heir = heir.map(|(holder, _)| holder.to_owned());
            named.extend(heir.clone());
            self.put_all(&[(self.election.lease.clone(), heir)]).await?;
        }
    }
}
