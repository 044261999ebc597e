//! One replica's dealings with the Leases.
//!
//! Each replica renews a Lease of its own. A shard's Lease only names its holder, and lasts as long as that one's own
//! does, so the renewals do not grow with the shards. A replica that has lapsed comes back under another identity.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::error::decode;
use fleetwright_engine::names;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use serde_json::json;
use tokio::time::Instant;

use super::ownership::Peer;
use super::roll::{Roll, Sighting};
use super::shard::{Shard, deal};
use crate::env::{Election, Env};
use crate::kube::Kube;
use crate::meters;
use crate::ports::cluster::{Among, ClusterError, ClusterResult, Key, Kind, Part};
use crate::runtime::LeaseGuard;

/// It tells a Fleetwright leader from Karpenter.
const IDENTITY_PREFIX: &str = "fleetwright/";
const LEASE_PREFIX: &str = "fleetwright-replica-";

struct Identity {
    holder: String,
    lease: String,
}

impl Identity {
    fn new(env: &Env, election: &Election) -> Self {
        let own = env.random_name(10);
        Self { holder: format!("{IDENTITY_PREFIX}{}/{own}", election.host), lease: format!("{LEASE_PREFIX}{own}") }
    }
}

pub struct Member {
    env: Arc<Env>,
    election: Election,
    /// Its own, so that a renewal never queues behind a burst of claims.
    kube: Kube,
    roll: Roll,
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
    has_left: bool,
    /// The last holder of the leader Lease that was logged.
    last_leader: Option<String>,
}

impl Member {
    pub fn new(env: Arc<Env>, election: Election) -> Self {
        Self {
            kube: Kube::new(env.kube.cluster.clone(), env.live_settings.clone()),
            identity: Identity::new(&env, &election),
            roll: Roll::default(),
            former: None,
            presence: None,
            leadership: None,
            given_up: BTreeMap::new(),
            won: None,
            has_left: false,
            last_leader: None,
            env,
            election,
        }
    }

    fn key(&self, name: &str) -> Key {
        Key::namespaced(Kind::Lease, &self.election.namespace, name)
    }

    /// The Lease, if this replica holds it.
    fn own(&self, name: &str) -> Option<&Sighting> {
        self.roll.get(name).filter(|seen| seen.exists && seen.holder() == Some(&self.identity.holder))
    }

    /// Each replica's own Lease, in the same order for all.
    fn replicas(&self) -> impl Iterator<Item = (&String, &Sighting)> {
        self.roll.existing().filter(|(name, _)| name.starts_with(LEASE_PREFIX))
    }

    fn is_dead(&self, seen: &Sighting) -> bool {
        seen.holder().is_none_or(|holder| Some(holder) == self.former.as_deref()) || seen.has_expired()
    }

    fn living(&self) -> impl Iterator<Item = (&str, &Sighting)> {
        self.replicas().filter(|(_, seen)| !self.is_dead(seen)).filter_map(|(_, seen)| Some((seen.holder()?, seen)))
    }

    /// How long the next round may wait.
    pub fn pause(&self) -> Duration {
        let alone =
            self.own(&self.election.lease).filter(|_| self.replicas().count() == 1 && self.env.serves_all_shards());
        alone.map_or(self.env.settings().leases.poll_interval, Sighting::renewal_interval)
    }

    async fn look(&mut self) -> ClusterResult<()> {
        let asked_at = Instant::now();
        let listed = self.kube.list(Kind::Lease, Among::Namespace(&self.election.namespace)).await?;
        self.roll.take_list(&listed, asked_at);
        Ok(())
    }

    /// Names a holder, if the Lease is still as it was last seen.
    async fn put(&self, name: &str, holder: Option<&str>) -> ClusterResult<Option<Lease>> {
        let old = self.roll.get(name).filter(|seen| seen.exists);
        let metadata = ObjectMeta {
            name: Some(name.to_owned()),
            namespace: Some(self.election.namespace.clone()),
            ..Default::default()
        };
        let mut new = old.map_or(Lease { metadata, spec: None }, |seen| seen.lease.clone());
        let (spec, now) = (new.spec.get_or_insert_default(), Some(MicroTime(self.env.now())));
        if old.and_then(Sighting::holder) != holder {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.holder_identity, spec.renew_time) = (holder.map(str::to_owned), now);
        spec.lease_duration_seconds = self.env.settings().leases.duration.as_secs().try_into().ok();
        if name == self.identity.lease {
            new.metadata.annotations = self.env.digest.get().map(|digest| [(names::DIGEST.to_owned(), digest)].into());
        }
        let stored = match old {
            Some(seen) => self.kube.write(&self.key(name), Part::Main, &json!(seen.lease), &json!(new)).await?,
            None => Some(self.kube.create(Kind::Lease, &new).await?),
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
                Ok(lease) => lease.into_iter().for_each(|lease| self.roll.take(lease, Some(asked_at))),
                Err(ClusterError::Conflict(_)) => {}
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
        self.look().await?;
        self.review();
        // Before that it could not do the work that it would take from the others.
        if !self.env.is_ready() {
            return Ok(());
        }
        self.renew().await?;
        if self.presence.is_some() {
            // Its failure must not hold up the shards that are free already.
            let buried = self.bury().await;
            buried.and(self.share().await)?;
        }
        Ok(())
    }

    /// Renews its own Lease and the leader's, or takes that one if it is free.
    async fn renew(&mut self) -> ClusterResult<()> {
        let is_due = |seen: &Sighting| seen.changed_after.is_none_or(|at| at.elapsed() >= seen.renewal_interval());
        let leader = &self.election.lease;
        let is_free = self.roll.get(leader).is_none_or(|seen| self.is_dead(seen));
        let wanted = [
            self.own(&self.identity.lease).is_none_or(is_due).then_some(&self.identity.lease),
            self.own(leader).map_or(is_free && self.presence.is_some(), is_due).then_some(leader),
        ];
        let changes =
            Vec::from_iter(wanted.into_iter().flatten().map(|name| (name.clone(), Some(self.identity.holder.clone()))));
        self.put_all(&changes).await
    }

    /// Removes the dead replicas' Leases. Each is emptied first, on condition that it has not been renewed after all.
    async fn bury(&mut self) -> ClusterResult<()> {
        let dead = self.replicas().filter(|(_, seen)| self.is_dead(seen) && seen.holder().is_some());
        self.put_all(&Vec::from_iter(dead.map(|(name, _)| (name.clone(), None)))).await?;
        for name in
            Vec::from_iter(self.replicas().filter(|(_, seen)| seen.holder().is_none()).map(|(name, _)| name.clone()))
        {
            self.kube.delete(&self.key(&name), None).await?;
            self.roll.forget(&name);
        }
        Ok(())
    }

    fn holder_of(&self, shard: Shard) -> Option<&str> {
        self.roll.get(shard.lease()).and_then(Sighting::holder)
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
        let leader = self.roll.get(&self.election.lease);
        let holder = leader.filter(|seen| seen.exists).and_then(Sighting::holder).map(str::to_owned);
        let term = leader.and_then(|seen| seen.lease.spec.as_ref()?.lease_transitions);
        self.env.ownership.change(|ownership| ownership.leader_term = term);
        let is_ours = holder.as_ref().is_some_and(|holder| holder.starts_with(IDENTITY_PREFIX));
        // Karpenter cannot have the leader Lease before then.
        let until = present_until.min(leader.filter(|_| is_ours).and_then(Sighting::holds_until));

        let leads_until = until.filter(|_| self.own(&self.election.lease).is_some());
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
        let rival = holder.clone().filter(|_| !is_ours);
        self.env.hold(
            &BTreeMap::from_iter(held.filter_map(|shard| Some((shard, until?)))),
            self.living().map(peer).collect(),
            rival,
        );
        if let Some(leader) = holder.as_ref().filter(|_| holder != self.last_leader) {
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
        tracing::warn!(
            identity = self.identity.holder,
            "this replica's Lease has lapsed; it stops acting, and joins anew"
        );
        metrics::counter!(meters::LEASE_LAPSES).increment(1);
        self.resign();
        self.former = Some(std::mem::replace(&mut self.identity, Identity::new(&self.env, &self.election)).holder);
        self.env.list_again();
    }

    fn resign(&mut self) {
        [self.presence.take(), self.leadership.take(), self.won.take()]
            .into_iter()
            .flatten()
            .for_each(|held| _ = held.set_end(None));
        self.env.hold(&BTreeMap::new(), Vec::new(), None);
    }

    /// Hands over all that it holds.
    pub async fn leave(&mut self) -> ClusterResult<()> {
        self.has_left = true;
        self.resign();
        self.pass_leadership().await?;
        self.kube.delete(&self.key(&self.identity.lease), None).await?;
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
            if !self
                .roll
                .get(&self.election.lease)
                .filter(|seen| seen.exists)
                .and_then(Sighting::holder)
                .is_some_and(is_ours_to_pass)
            {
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
