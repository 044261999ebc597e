//! The controller's picture of the cluster, put together again from its objects.

use fleetwright_actors::cluster::index::{Loader, WATCHED};
use fleetwright_actors::ports::cluster::{ClusterError, Key, Kind};
use fleetwright_actors::protocol::Terms;
use fleetwright_actors::protocol::bulletin::Bulletin;
use fleetwright_actors::settings::{Origin, Settings};
use fleetwright_engine::api::{ConditionStatus, Conditions, NodeClass};
use fleetwright_engine::catalog::Catalog;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{PoolEntry, Snapshot};
use fleetwright_engine::offerings::Offerings;
use fleetwright_engine::offerings::learned::Learned;
use fleetwright_engine::offerings::overlays::OverlaySet;
use fleetwright_engine::offerings::places::ReservationCapacity;
use fleetwright_engine::schedule::{Bidder, BidderInputs, Planner, RefusalReason};

use crate::commands::remote::Remote;
use crate::output;

/// Pods are most of a cluster, so no more are listed than the question needs.
pub enum Pods<'a> {
    All,
    On(&'a str),
    None,
}

pub struct World {
    pub snapshot: Snapshot,
}

impl World {
    pub async fn load(remote: &Remote, pods: Pods<'_>) -> anyhow::Result<Self> {
        Self::load_for(remote, pods, None).await
    }

    /// Under these settings' feature gates, or else under those of the controller that runs.
    pub async fn load_for(remote: &Remote, pods: Pods<'_>, settings: Option<&Settings>) -> anyhow::Result<Self> {
        let mut world = Self { snapshot: Snapshot::default() };
        for kind in WATCHED.into_iter().filter(|kind| *kind != Kind::VolumeAttachment) {
            let fields = match (kind, &pods) {
                (Kind::Pod, Pods::None) => continue,
                (Kind::Pod, Pods::On(node)) => Some(format!("spec.nodeName={node}")),
                _ => None,
            };
            world.add_all(remote, kind, fields).await?;
        }
        let features = settings.cloned().unwrap_or_else(|| world.settings(None)).features.clone();
        if features.node_overlay {
            world.add_all(remote, Kind::NodeOverlay, None).await?;
        }
        let gate = |(name, entry): (&Symbol, &PoolEntry)| (name.clone(), entry.clone().gated(features.static_capacity));
        world.snapshot.pools = world.snapshot.pools.iter().map(gate).collect();
        Ok(world)
    }

    async fn add_all(&mut self, remote: &Remote, kind: Kind, fields: Option<String>) -> anyhow::Result<()> {
        let mut loader = Loader(self.snapshot.clone());
        let add = |object| {
            if let Err(error) = loader.add(kind, &object) {
                output::tell(output::printable(&format!("notice: {} cannot be read: {error}", Key::of(kind, &object))));
            }
        };
        let (.., plural) = kind.names();
        match remote.list(kind, "", fields, add).await {
            Err(ClusterError::Refused { code: 403, .. }) if kind.as_context().is_some() => {
                output::tell(format_args!("notice: you may not list {plural}, so the answer leaves them out"));
            }
            Err(ClusterError::NotFound) => anyhow::bail!("the cluster has no CRD for {}", kind.name()),
            other => other.map_err(|error| anyhow::anyhow!("cannot list {plural}: {error}"))?,
        }
        self.snapshot = loader.0;
        Ok(())
    }

    pub fn bulletin(&self, pool: &Symbol) -> Option<Bulletin> {
        Bulletin::of(&self.snapshot.pools.get(pool)?.object)
    }

    /// As the controller has them for a pool, or for all.
    pub fn settings(&self, pool: Option<&Symbol>) -> Settings {
        let common = || {
            let any = self.snapshot.pools.keys().find_map(|pool| self.bulletin(pool))?;
            Some(any.settings.into_iter().filter(|entry| entry.origin != Origin::Annotation).collect())
        };
        let own = pool.and_then(|pool| self.bulletin(pool)).map(|bulletin| bulletin.settings);
        Settings::default().with(own.or_else(common).unwrap_or_default())
    }

    /// The pools as bidders, with the types and prices of the catalog.
    pub fn pools(&self, catalog: &Catalog) -> Option<Planner> {
        let (snapshot, sizing) = (&self.snapshot, self.settings(None).sizing());
        let subnets = snapshot.classes.values().flat_map(|class| &class.status.subnets);
        let zones = Vec::from_iter(subnets.map(|subnet| &subnet.zone));
        let market = match zones.iter().find_map(|zone| catalog.market(catalog.region_of(zone)?).ok()) {
            Some(market) => market,
            None if zones.is_empty() => Default::default(),
            None => {
                output::tell("notice: the catalog lacks the cluster's region, so no pool is asked; give --catalog");
                return None;
            }
        };
        let now = jiff::Timestamp::now();
        let market = Terms::new(&self.settings(None), &Default::default(), snapshot, now).added_to(market);
        let offerings_of = |class: &NodeClass, overlay_set: &OverlaySet| {
            let (mut learned, claims) = (Learned::default(), snapshot.claims().values());
            let typical = claims.filter(|claim| claim.class_name() == class.name() && claim.drift().is_none());
            learned
                .observe(typical.filter_map(|claim| Some((&**claim, &**snapshot.node_of(claim)?))), snapshot.storage());
            let uses_it = |entry: &PoolEntry| entry.object.spec.template.spec.node_class_ref.name == class.name();
            let mut users = snapshot.pools.iter().filter(|(_, entry)| uses_it(entry));
            let group = users.find_map(|(pool, _)| self.bulletin(pool)?.placement_group);
            Offerings::resolved(&market, class, sizing, &learned, overlay_set, group.as_ref())
        };
        Some(Planner::with(snapshot, &market, offerings_of, |name, supply| {
            let Some(ready) = snapshot.pools[name].object.status.conditions.get(Conditions::READY) else {
                return Err(RefusalReason::PoolHasNoStatus { pool: name.clone() });
            };
            if ready.status != ConditionStatus::True {
                return Err(RefusalReason::PoolNotReady { pool: name.clone(), why: ready.message.clone() });
            }
            let (pool, offerings) = supply?;
            let bulletin = self.bulletin(name).unwrap_or_default();
            let group = bulletin.placement_group.as_ref();
            let inputs = BidderInputs {
                reservations: ReservationCapacity::of(snapshot, &bulletin.reservations, group),
                exclusions: bulletin.unavailable,
                ..BidderInputs::new(now, self.settings(Some(name)).flexibility())
            };
            Ok(Bidder::new(snapshot, pool, offerings, inputs))
        }))
    }
}
