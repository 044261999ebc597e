//! Starts the actors.

use std::sync::Arc;

use crate::buffers::Buffers;
use crate::daemons::DryRuns;
use crate::disruption::Disruption;
use crate::env::{Env, Wiring};
use crate::events::Recorder;
use crate::garbage::Collector;
use crate::index::Index;
use crate::instances::Instances;
use crate::interruptions::{Interruptions, StatusChecks};
use crate::launch::Launcher;
use crate::market::MarketActor;
use crate::overlays::OverlayActor;
use crate::provisioner::Provisioner;
use crate::runtime::{Address, Behavior};
use crate::tagger::Tagger;
use crate::zonal_shift::ZonalShifts;

/// A running controller. Dropping it stops every actor where it stands, which is always safe.
pub struct Controller(Arc<Env>);

impl Controller {
    /// Must be called inside an actix system. The index starts the actors that belong to one object each.
    pub fn start(wiring: Wiring) -> Self {
        fn start<B: Behavior>(env: &Arc<Env>, address: &Address<B>, create: fn(Arc<Env>) -> B) {
            let shared = env.clone();
            env.actors.supervisor.start(address, "", move || create(shared.clone()));
        }
        let env = Arc::new(Env::new(wiring));
        start(&env, &env.actors.events, Recorder::new);
        start(&env, &env.actors.launcher, Launcher::new);
        start(&env, &env.actors.instances, Instances::new);
        start(&env, &env.actors.provisioner, Provisioner::new);
        start(&env, &env.actors.disruption, Disruption::new);
        start(&env, &env.actors.daemons, DryRuns::new);
        start(&env, &env.actors.overlays, OverlayActor::new);
        start(&env, &env.actors.buffers, Buffers::new);
        start(&env, &env.actors.tagger, Tagger::new);
        start(&env, &Address::new(0), ZonalShifts::new);
        start(&env, &Address::new(0), StatusChecks::new);
        start(&env, &Address::new(0), MarketActor::new);
        start(&env, &Address::new(0), Collector::new);
        start(&env, &Address::new(0), Interruptions::new);
        start(&env, &Address::new(0), Index::new);
        Self(env)
    }

    /// Whether it has seen the whole cluster and the region's instance types once.
    pub fn is_ready(&self) -> bool {
        self.0.is_synced() && self.0.market.read(Option::is_some)
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.0.actors.supervisor.halt();
    }
}
