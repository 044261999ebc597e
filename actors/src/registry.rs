//! Where each actor can be reached.

use std::sync::Arc;

use dashmap::DashMap;
use fleetwright_engine::labels::Symbol;

use crate::buffers::Buffers;
use crate::claim::ClaimActor;
use crate::daemons::DryRuns;
use crate::disruption::Disruption;
use crate::env::Env;
use crate::events::Recorder;
use crate::index::Index;
use crate::instances::Instances;
use crate::launch::Launcher;
use crate::node_class::NodeClassActor;
use crate::offerings::OfferingsActor;
use crate::overlays::OverlayActor;
use crate::pool::PoolActor;
use crate::provisioner::Provisioner;
use crate::runtime::{Address, Behavior, Ctx, LeaseGuard, Supervisor};
use crate::settings::{LiveSettings, Settings};
use crate::shadow::Shadow;
use crate::tagger::Tagger;
use crate::usher::Usher;
use crate::zonal_shift::ZonalShifts;

pub struct Registry {
    pub supervisor: Supervisor,
    pub index: Address<Index>,
    pub provisioner: Address<Provisioner>,
    pub disruption: Address<Disruption>,
    pub usher: Address<Usher>,
    pub daemons: Address<DryRuns>,
    pub overlays: Address<OverlayActor>,
    pub buffers: Address<Buffers>,
    pub zonal_shifts: Address<ZonalShifts>,
    pub tagger: Address<Tagger>,
    pub launcher: Address<Launcher>,
    pub instances: Address<Instances>,
    pub events: Address<Recorder>,
    pub shadow: Address<Shadow>,
    pub pools: Family<PoolActor>,
    pub claims: Family<ClaimActor>,
    pub classes: Family<NodeClassActor>,
    pub offerings: Family<OfferingsActor>,
}

impl Registry {
    pub fn new(live: &LiveSettings) -> Self {
        let settings = live.get();
        Self {
            supervisor: Supervisor::new(live.clone()),
            index: Address::new(0),
            zonal_shifts: Address::new(0),
            provisioner: Address::new(settings.provisioner.mailbox),
            disruption: Address::new(0),
            usher: Address::new(0),
            daemons: Address::new(0),
            overlays: Address::new(0),
            buffers: Address::new(0),
            tagger: Address::new(0),
            launcher: Address::new(settings.launcher.mailbox),
            instances: Address::new(settings.instances.mailbox),
            events: Address::new(settings.events.mailbox),
            shadow: Address::new(0),
            pools: Family(DashMap::new()),
            claims: Family(DashMap::new()),
            classes: Family(DashMap::new()),
            offerings: Family(DashMap::new()),
        }
    }

    pub fn dismiss_lapsed(&self) {
        self.supervisor.dismiss_lapsed();
        self.pools.0.retain(|_, (_, lease_guard)| lease_guard.holds());
        self.claims.0.retain(|_, (_, lease_guard)| lease_guard.holds());
    }

    pub fn resize_mailboxes(&self, settings: &Settings) {
        self.provisioner.set_capacity(settings.provisioner.mailbox);
        self.launcher.set_capacity(settings.launcher.mailbox);
        self.instances.set_capacity(settings.instances.mailbox);
        self.events.set_capacity(settings.events.mailbox);
        self.offerings.all().iter().for_each(|own| own.set_capacity(settings.offerings.mailbox));
    }
}

/// An actor of which there is one for each object of a kind.
pub trait PerObject: Behavior {
    fn new(env: Arc<Env>, name: Symbol) -> Self;

    /// `None` if the object is not this replica's to serve.
    fn lease_guard(_env: &Env, _name: &Symbol) -> Option<LeaseGuard> {
        Some(LeaseGuard::default())
    }

    /// How many letters may wait. An actor that only wakes takes none.
    fn mailbox(_settings: &Settings) -> usize {
        0
    }
}

pub struct Family<B: Behavior>(DashMap<Symbol, (Address<B>, LeaseGuard)>);

impl<B: PerObject> Family<B> {
    pub fn get(&self, name: &Symbol) -> Option<Address<B>> {
        self.0.get(name).map(|entry| entry.0.clone())
    }

    /// In the order of their names.
    pub fn all(&self) -> Vec<Address<B>> {
        let mut all: Vec<_> = self.0.iter().map(|entry| (entry.key().clone(), entry.0.clone())).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all.into_iter().map(|(_, address)| address).collect()
    }

    pub fn wake(&self, name: &Symbol) {
        self.get(name).inspect(Address::wake);
    }

    pub fn wake_or_start(&self, env: &Arc<Env>, name: &Symbol) {
        if let Some(address) = self.get(name) {
            return address.wake();
        }
        let Some(lease_guard) = B::lease_guard(env, name) else { return };
        let address = Address::new(B::mailbox(&env.settings_of(Some(name))));
        self.0.insert(name.clone(), (address.clone(), lease_guard.clone()));
        let (shared, own) = (env.clone(), name.clone());
        env.actors.supervisor.start(&address, name, lease_guard, move || B::new(shared.clone(), own.clone()));
    }

    /// Called by an actor whose object is gone.
    pub fn leave(&self, name: &Symbol, ctx: &mut Ctx<'_, B>) {
        self.0.remove(name);
        ctx.finish();
    }
}
