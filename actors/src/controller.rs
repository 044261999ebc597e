//! Starts the actors.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use crate::buffers::Buffers;
use crate::daemons::DryRuns;
use crate::disruption::Disruption;
use crate::env::{Env, Role, Wiring};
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
use crate::replicas::{Leases, Member};
use crate::runtime::{Address, Behavior, LeaseGuard};
use crate::settings::Settings;
use crate::shadow::Shadow;
use crate::tagger::Tagger;
use crate::usher::Usher;
use crate::zonal_shift::ZonalShifts;

/// After this long, the Leases are left to expire.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(5);

impl Env {
    fn start<B: Behavior>(
        self: &Arc<Self>,
        address: &Address<B>,
        lease_guard: &LeaseGuard,
        create: impl Fn(Arc<Env>) -> B + 'static,
    ) {
        let shared = self.clone();
        self.actors.supervisor.start(address, "", lease_guard.clone(), move || create(shared.clone()));
    }

    pub(crate) fn start_leaders_actors(self: &Arc<Self>, lease_guard: &LeaseGuard) {
        self.start(&self.actors.provisioner, lease_guard, Provisioner::new);
        self.start(&self.actors.disruption, lease_guard, Disruption::new);
        self.start(&self.actors.usher, lease_guard, Usher::new);
        self.start(&self.actors.buffers, lease_guard, Buffers::new);
        self.start(&self.actors.tagger, lease_guard, Tagger::new);
        self.start(&Address::new(0), lease_guard, StatusChecks::new);
        self.start(&Address::new(0), lease_guard, Collector::new);
        self.start(&Address::new(0), lease_guard, Interruptions::new);
    }
}

/// A running controller. Dropping it stops every actor where it stands, which is always safe.
pub struct Controller {
    env: Arc<Env>,
    member: Option<Arc<Mutex<Member>>>,
}

impl Controller {
    /// Must be called inside an actix system. The index starts the actors that belong to one object each.
    pub fn start(wiring: Wiring) -> Self {
        let (env, always, mut member) = (Arc::new(Env::new(wiring)), &LeaseGuard::default(), None);
        if !env.is_shadow() {
            env.start(&env.actors.events, always, Recorder::new);
            env.start(&env.actors.launcher, always, Launcher::new);
            env.start(&env.actors.instances, always, Instances::new);
            env.start(&env.actors.daemons, always, DryRuns::new);
        }
        env.start(&env.actors.overlays, always, OverlayActor::new);
        env.start(&env.actors.zonal_shifts, always, ZonalShifts::new);
        env.start(&Address::new(0), always, MarketActor::new);
        env.start(&env.actors.index, always, Index::new);
        match env.role.clone() {
            Role::Replica(election) => {
                let member = member.insert(Arc::new(Mutex::new(Member::new(env.clone(), election)))).clone();
                env.start(&Address::new(0), always, move |env| Leases::new(env, member.clone()));
            }
            Role::Alone => env.own_everything(),
            Role::Shadow(reports) => {
                env.start(&env.actors.shadow, always, move |env| Shadow::new(env, reports.clone()));
            }
        }
        Self { env, member }
    }

    /// Stops every actor, and hands the Leases over, so that no other replica has to wait for them to expire.
    pub async fn stop(self) {
        self.env.actors.supervisor.halt();
        let Some(member) = &self.member else { return };
        match tokio::time::timeout(HANDOVER_PATIENCE, async { member.lock().await.leave().await }).await {
            Ok(Ok(())) => tracing::info!("handed the Leases over"),
            Ok(Err(error)) => tracing::warn!(%error, "cannot hand the Leases over; they will expire"),
            Err(_) => tracing::warn!("handing the Leases over takes too long; they will expire"),
        }
    }

    /// Puts new settings in force. A wait that is under way may end as it was planned.
    pub fn reconfigure(&self, settings: Settings) {
        let env = &self.env;
        env.actors.resize_mailboxes(&settings);
        env.live_settings.replace(settings);
        // The index works out each pool's settings first, and then wakes the actors that they concern.
        env.actors.index.wake();
        env.actors.zonal_shifts.wake();
    }

    /// Has each actor of a kind panic, to try its supervision.
    pub fn inject_panic(&self, kind: &str) {
        self.env.actors.supervisor.inject_panic(kind);
    }

    /// How often an actor has panicked, drills aside.
    pub fn panics(&self) -> usize {
        self.env.actors.supervisor.panics()
    }

    pub fn observer(&self) -> Observer {
        Observer(self.env.clone())
    }

    pub fn is_ready(&self) -> bool {
        self.observer().is_ready()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.env.actors.supervisor.halt();
    }
}
