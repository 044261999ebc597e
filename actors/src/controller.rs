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
use crate::observer::Observer;
use crate::overlays::OverlayActor;
use crate::provisioner::Provisioner;
use crate::runtime::{Address, Behavior};
use crate::settings::Settings;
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
        start(&env, &env.actors.zonal_shifts, ZonalShifts::new);
        start(&env, &Address::new(0), StatusChecks::new);
        start(&env, &Address::new(0), MarketActor::new);
        start(&env, &Address::new(0), Collector::new);
        start(&env, &Address::new(0), Interruptions::new);
        start(&env, &env.actors.index, Index::new);
        Self(env)
    }

    /// Puts new settings in force. A wait that is under way may end as it was planned.
    pub fn reconfigure(&self, settings: Settings) {
        let Self(env) = self;
        env.actors.resize_mailboxes(&settings);
        env.live_settings.replace(settings);
        // The index works out each pool's settings first, and then wakes the actors that they concern.
        env.actors.index.wake();
        env.actors.zonal_shifts.wake();
    }

    pub fn observer(&self) -> Observer {
        Observer(self.0.clone())
    }

    pub fn is_ready(&self) -> bool {
        self.observer().is_ready()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.0.actors.supervisor.halt();
    }
}
