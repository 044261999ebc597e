//! What all actors share: the ports, the settings, and what one actor publishes for the others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use dashmap::DashMap;
use fleetwright_engine::catalog::Market;
use fleetwright_engine::disruption::Surge;
use fleetwright_engine::labels::{Symbol, stable_hash};
use fleetwright_engine::model::{Cause, Claim, Headroom, NamespacedName, Snapshot};
use fleetwright_engine::offerings::overlays::Overlays;
use fleetwright_engine::price::Price;
use fleetwright_engine::schedule::{OfferingsByClass, PlacementContext, Policy};
use fleetwright_engine::spot::SpotChoice;
use jiff::Timestamp;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

use crate::aws::Aws;
use crate::identity::{ClusterIdentity, Match};
use crate::kube::Kube;
use crate::launch::addresses::Addresses;
use crate::node_class::Capacity;
use crate::observer::AuctionNote;
use crate::offerings::ClassOfferings;
use crate::ports::cloud::EksCluster;
use crate::ports::cluster::Kind;
use crate::ports::{Clock, Cloud, Cluster, Compute, Tracer};
use crate::registry::Registry;
use crate::replicas::Ownership;
use crate::settings::{LiveSettings, Settings};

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

#[derive(Clone)]
pub enum Role {
    Replica(Election),
    /// It acts on everything at once, and takes no Lease.
    Alone,
    /// It changes nothing, and sends here what it would do.
    Shadow(tokio::sync::mpsc::Sender<crate::shadow::Report>),
}

/// All that a controller is given.
#[derive(Clone)]
pub struct Wiring {
    pub cluster: Arc<dyn Cluster>,
    pub cloud: Arc<dyn Cloud>,
    pub compute: Arc<dyn Compute>,
    pub tracer: Arc<dyn Tracer>,
    pub clock: Clock,
    /// Names claims and launch batches, so no two lives of a controller may share one.
    pub seed: u64,
    pub identity: ClusterIdentity,
    pub role: Role,
    pub settings: Settings,
}

/// A value that one actor replaces and any may read.
#[derive(Default)]
pub struct Latest<T>(RwLock<T>);

impl<T> Latest<T> {
    pub fn get(&self) -> T
    where
        T: Clone,
    {
        self.read(T::clone)
    }

    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Returns whether that is a change.
    pub fn replace(&self, new: T) -> bool
    where
        T: PartialEq,
    {
        self.change(|held| std::mem::replace(held, new) != *held)
    }

    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        change(&mut self.0.write().unwrap_or_else(PoisonError::into_inner))
    }
}

pub struct Env {
    pub kube: Kube,
    pub aws: Aws,
    pub clock: Clock,
    pub identity: ClusterIdentity,
    pub live_settings: LiveSettings,
    pub tracer: Arc<dyn Tracer>,
    pub actors: Registry,
    pub role: Role,
    /// Tells this process's reports from those of other replicas.
    pub process: String,

    /// Written by the leases' actor.
    pub ownership: Latest<Ownership>,
    /// Written by the leases' actor: what goes on this replica's Lease.
    pub digest: Latest<Option<String>>,
    /// Written by the index: it has every change to a claim up to this resource version.
    pub latest_claim_version: Latest<Option<u128>>,
    /// Since when some watch has yet to list. Until they all have, an object's absence means nothing.
    pub unsynced_since: Latest<Option<Timestamp>>,
    /// Written by the index: some kind is being listed, so changes to it may be missing.
    pub is_listing: Latest<bool>,
    /// Raised when the watches are to start afresh.
    pub relists: Latest<u64>,
    /// Written by the index.
    pub view: Latest<Snapshot>,
    /// Written by the index: the settings of pools that override some.
    pub pool_settings: DashMap<Symbol, Arc<Settings>>,
    /// Written by the market actor.
    pub market: Latest<Option<Arc<Market>>>,
    /// Written by each node class's offerings actor: for the class, and for each pool that overlays single out.
    pub offerings: DashMap<(Symbol, Option<Symbol>), Arc<ClassOfferings>>,
    /// Written by each node class's actor.
    pub capacities: DashMap<Symbol, Capacity>,
    /// Written by the node classes' actors: the address of the Service kube-dns.
    pub cluster_dns: Latest<Option<String>>,
    /// Counted by the node classes' actors, and held by the claims.
    pub addresses: Latest<Addresses>,
    /// Written by the overlays' actor.
    pub overlays: Latest<Option<Arc<Overlays>>>,
    /// Written by the actor for zonal shifts, as zone ids.
    pub shifted_zones: Latest<BTreeSet<String>>,
    /// Written by the disruption actor: by static pool, the replacements that it is to launch.
    pub surges: Latest<BTreeMap<Symbol, Surge>>,
    /// Written by the provisioner: the virtual pods that have room, with the claim of their host if it has one.
    pub virtual_pod_hosts: Latest<imbl::OrdMap<NamespacedName, Option<Symbol>>>,
    /// Written by the provisioner: by buffer, why one of its pods last got no node.
    pub buffer_refusals: DashMap<NamespacedName, Arc<str>>,
    /// Raised by the offerings actors: how often offerings have been built anew.
    pub offerings_built: Latest<u64>,
    /// The same, counting also each change to what is unavailable.
    pub offerings_published: Latest<u64>,
    /// Written by the disruption actor: by pool, why nothing is disrupted in it.
    pub pauses: Latest<BTreeMap<Symbol, String>>,
    /// Written by the actor for status checks: the claims whose instances have failed theirs for a while.
    pub impaired: Latest<BTreeSet<Symbol>>,
    /// Written by the claims: the uids of pods whose eviction the index has yet to show.
    pub evicting: Latest<imbl::HashSet<String>>,
    /// Written by the claims: what a spot claim offers EC2 now that its first choice is unavailable.
    pub second_choices: DashMap<Symbol, SpotChoice>,
    /// Claims that a pool has decided on and the index has yet to see.
    pub planned: DashMap<Symbol, Arc<Claim>>,
    /// Written by the provisioner: when each claim was last promised a pod.
    pub nominated: DashMap<Symbol, Timestamp>,
    /// Written by the provisioner, the newest first.
    pub auctions: Latest<VecDeque<AuctionNote>>,
    /// Written by the disruption actor: what each node that its last survey found it could remove would go for.
    pub eligible: Latest<Vec<Cause>>,
    /// When each computation that is running began.
    pub computations: Latest<Vec<std::sync::Weak<Instant>>>,

    compute: Arc<dyn Compute>,
    rng: Mutex<Xoshiro256PlusPlus>,
    /// What EKS last said, and until when that serves.
    pub eks: Latest<Option<(Timestamp, Arc<EksCluster>)>>,
    /// Whether the API server is that of the EKS cluster.
    pub cluster_match: Latest<Match>,
}

impl Env {
    pub fn new(wiring: Wiring) -> Self {
        let Wiring { cluster, cloud, compute, tracer, clock, seed, identity, role, settings } = wiring;
        let settings = LiveSettings::new(settings);
        let (kube, aws) = (Kube::new(cluster, settings.clone()), Aws::new(cloud, settings.clone(), seed));
        let (kube, aws) =
            if matches!(role, Role::Shadow(_)) { (kube.read_only(), aws.read_only()) } else { (kube, aws) };
        Self {
            kube,
            aws,
            actors: Registry::new(&settings),
            role,
            process: format!("{:x}", stable_hash(&seed.to_string())),
            ownership: Latest::default(),
            digest: Latest::default(),
            latest_claim_version: Latest::default(),
            unsynced_since: Latest(RwLock::new(Some(clock.now()))),
            is_listing: Latest::default(),
            impaired: Latest::default(),
            cluster_match: Latest::default(),
            relists: Latest::default(),
            clock,
            identity,
            live_settings: settings,
            tracer,
            auctions: Latest::default(),
            eligible: Latest::default(),
            computations: Latest::default(),
            view: Latest::default(),
            pool_settings: DashMap::new(),
            market: Latest::default(),
            offerings: DashMap::new(),
            capacities: DashMap::new(),
            cluster_dns: Latest::default(),
            addresses: Latest::default(),
            overlays: Latest::default(),
            shifted_zones: Latest::default(),
            surges: Latest::default(),
            virtual_pod_hosts: Latest::default(),
            buffer_refusals: DashMap::new(),
            offerings_built: Latest::default(),
            offerings_published: Latest::default(),
            pauses: Latest::default(),
            evicting: Latest::default(),
            second_choices: DashMap::new(),
            planned: DashMap::new(),
            nominated: DashMap::new(),
            compute,
            rng: Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)),
            eks: Latest::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn is_shadow(&self) -> bool {
        matches!(self.role, Role::Shadow(_))
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced_since.read(Option::is_none)
    }

    /// Whether it has seen the whole cluster and the region's instance types, and the cluster is the right one.
    pub fn is_ready(&self) -> bool {
        self.is_synced() && self.market.read(Option::is_some) && !self.is_misdirected()
    }

    /// Whether the view is known to be behind the cluster. No node is retired on such a view.
    pub fn is_view_stale(&self) -> bool {
        !self.is_synced() || self.is_listing.get() || !self.kube.cluster.broken_watches().is_empty()
    }

    /// Whether it may be missing which pods wait, what was bought or what the limits are. Other kinds hold up no purchase.
    pub fn is_too_stale_to_buy(&self) -> bool {
        let broken = self.kube.cluster.broken_watches();
        [Kind::Pod, Kind::NodeClaim, Kind::NodePool].iter().any(|kind| broken.contains(kind))
    }

    /// Trusts nothing that the watches have shown, until they have listed again.
    pub fn list_again(&self) {
        self.unsynced_since.change(|since| _ = since.get_or_insert(self.now()));
        self.relists.change(|count| *count += 1);
        self.actors.index.wake();
    }

    /// What only the leader's actors write would be out of date by the time that this replica led again.
    pub fn forget_leaders_state(&self) {
        self.planned.clear();
        self.nominated.clear();
        self.buffer_refusals.clear();
        self.surges.change(BTreeMap::clear);
        self.pauses.change(BTreeMap::clear);
        self.impaired.change(BTreeSet::clear);
        self.virtual_pod_hosts.change(imbl::OrdMap::clear);
        self.eligible.change(Vec::clear);
        self.auctions.change(VecDeque::clear);
        self.view.change(|view| view.virtual_pods.clear());
    }

    pub fn snapshot(&self) -> Snapshot {
        self.view.get()
    }

    /// The snapshot as it will be once the planned claims exist, for deciding what more to buy.
    pub fn snapshot_with_planned(&self) -> Snapshot {
        let mut snapshot = self.snapshot();
        for planned in &self.planned {
            if !snapshot.claims().contains_key(planned.key()) {
                snapshot.set_claim(planned.key(), Some(planned.value().clone()));
            }
        }
        snapshot
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.live_settings.get()
    }

    pub fn settings_of(&self, pool: Option<&Symbol>) -> Arc<Settings> {
        pool.and_then(|pool| self.pool_settings.get(pool)).map_or_else(|| self.settings(), |own| own.clone())
    }

    pub fn offerings_of(&self, class: &str) -> Option<Arc<ClassOfferings>> {
        self.offerings.get(&(class.into(), None)).map(|class_offerings| class_offerings.clone())
    }

    /// The class's offerings as the pool has them.
    pub fn offerings_in(&self, class: &str, pool: Option<&Symbol>) -> Option<Arc<ClassOfferings>> {
        let own = self.offerings.get(&(class.into(), pool.cloned())).map(|class_offerings| class_offerings.clone());
        own.or_else(|| self.offerings_of(class))
    }

    pub fn offerings_for(&self, claim: &Claim) -> Option<Arc<ClassOfferings>> {
        self.offerings_in(claim.class_name(), claim.pool.as_ref())
    }

    /// Today's price of its instance, or else that at its launch.
    pub fn price_of(&self, claim: &Claim) -> Option<Price> {
        claim.provider_id()?;
        self.offerings_for(claim).and_then(|own| own.offerings.price_of(&claim.labels)).or(claim.launch_price())
    }

    /// What the cluster's limits leave.
    pub fn cluster_headroom(&self, snapshot: &Snapshot) -> Headroom {
        let limits = self.settings().provisioner.limits;
        let offerings_of =
            |class: &Symbol| self.offerings_of(class).map(|class_offerings| class_offerings.offerings.clone());
        if limits.is_limited() { limits.less(&snapshot.total_usage(offerings_of)) } else { limits }
    }

    pub fn policy(&self, snapshot: &Snapshot) -> Policy {
        Policy { headroom: self.cluster_headroom(snapshot), ..self.settings().policy() }
    }

    /// With no promises.
    pub fn placement_context(&self, snapshot: &Snapshot) -> PlacementContext {
        PlacementContext {
            now: self.now(),
            offerings: OfferingsByClass(
                self.offerings.iter().map(|entry| (entry.key().clone(), entry.offerings.clone())).collect(),
            ),
            extensions: self.overlays.get().map(|overlays| overlays.extensions.clone()).unwrap_or_default(),
            patience: snapshot
                .pools
                .keys()
                .map(|pool| (pool.clone(), self.settings_of(Some(pool)).patience()))
                .collect(),
            ..PlacementContext::default()
        }
    }

    /// Runs a job off the actors' thread. A panic in it becomes a panic of the actor that asked.
    pub async fn compute<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let ((done, result), began) = (tokio::sync::oneshot::channel(), Arc::new(Instant::now()));
        self.computations.change(|running| {
            running.retain(|other| other.strong_count() > 0);
            running.push(Arc::downgrade(&began));
        });
        self.compute.run(Box::new(move || {
            _ = done.send(job());
            drop(began);
        }));
        result.await.expect("the computation panicked")
    }

    /// Lower-case letters and digits, without vowels so that no word appears.
    pub fn random_name(&self, length: usize) -> String {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let mut rng = self.rng.lock().unwrap_or_else(PoisonError::into_inner);
        (0..length).map(|_| char::from(ALPHABET[rng.random_range(0..ALPHABET.len())])).collect()
    }
}
