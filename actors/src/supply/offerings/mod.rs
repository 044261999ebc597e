//! One actor for each node class: what it can launch, how big that really is, and what is unavailable.

mod build;
mod shortages;
mod sizes;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Snapshot, hashes};
use fleetwright_engine::names;
use fleetwright_engine::offerings::Exclusion;
use fleetwright_engine::offerings::learned::Learned;
use fleetwright_engine::offerings::overlays::Overlays;
use fleetwright_engine::offerings::places::Reservation;
use fleetwright_engine::requirements::{Requirement, Requirements};

use self::build::{Basis, Built};
use self::shortages::Shortages;
use self::sizes::Sizes;
use crate::clients::{Computations, Offloaded};
use crate::ports::Clock;
use crate::protocol::{
    Change, Changes, ClassDetailsView, ClassOfferings, ClusterView, OfferingsByPool, Readiness, SettingsView,
    ShiftedZones, Shortage, readiness,
};
use crate::runtime::{Behavior, Ctx, EntryPublisher, LogLevelIn, Rounds, Subscriber, Throttle};

/// Each claim adds this to the least time between two looks at what all the nodes report.
const LOOK_INTERVAL_PER_CLAIM: Duration = Duration::from_micros(200);

pub struct Handles {
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub compute: Computations,
    pub market: Subscriber<Option<Arc<Market>>>,
    pub overlays: Subscriber<Option<Arc<Overlays>>>,
    pub shifted_zones: Subscriber<ShiftedZones>,
    pub class_details: ClassDetailsView,
    pub changes: Changes,
    pub published: EntryPublisher<OfferingsByPool>,
}

pub struct OfferingsActor {
    handles: Rc<Handles>,
    name: Symbol,
    built: Option<Arc<Built>>,
    /// A round learns from the nodes, and builds the offerings if anything has changed.
    rounds: Rounds,
    reservations: Vec<Reservation>,
    shifted_zones: ShiftedZones,
    sizes: Offloaded<Sizes>,
    shortages: Shortages,
    looks: Throttle,
}

impl OfferingsActor {
    pub fn new(handles: Rc<Handles>, name: Symbol) -> Self {
        Self {
            handles,
            name,
            built: None,
            rounds: Rounds::default(),
            reservations: Vec::new(),
            shifted_zones: ShiftedZones::default(),
            sizes: Offloaded::default(),
            shortages: Shortages::default(),
            looks: Throttle::default(),
        }
    }
}

impl Behavior for OfferingsActor {
    const KIND: &'static str = "offerings";
    const LOG_LEVEL: LogLevelIn = |settings| settings.offerings.log_level;
    type Message = Arc<[Shortage]>;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (snapshot, now) = (self.handles.view.snapshot(), self.handles.clock.now());
        let Some(class) = snapshot.classes.get(&self.name) else {
            self.handles.published.clear();
            return ctx.finish();
        };
        let (capacity, shifted) = (self.handles.class_details.capacity(class), self.handles.shifted_zones.get());
        let reservations = capacity.as_ref().map(|own| own.reservations.clone()).unwrap_or_default();
        if self.shortages.drop_lapsed(now) || (&reservations, &shifted) != (&self.reservations, &self.shifted_zones) {
            (self.reservations, self.shifted_zones) = (reservations, shifted);
            self.publish();
        }
        ctx.wake_at(self.shortages.next_lapse());
        if let (Some(market), Some(overlays), Some(capacity)) =
            (self.handles.market.get(), self.handles.overlays.get(), capacity)
            && readiness(class) == Readiness::Ready
            && self.rounds.begin()
        {
            let plain = overlays.overlay_set(&self.name, None);
            let pools = snapshot.valid_pools();
            let own = pools
                .filter(|pool| pool.class_name == self.name)
                .map(|pool| (Some(pool.name.clone()), overlays.overlay_set(&self.name, Some(pool))));
            let basis = Basis {
                class: class.clone(),
                market,
                sizing: self.handles.settings.get().sizing(),
                learned: Learned::default(),
                placement_group: capacity.placement_group,
                overlay_sets: own.filter(|(_, own)| *own != plain).chain([(None, plain.clone())]).collect(),
            };
            self.learn_and_build(snapshot, basis, ctx);
        }
    }

    fn handle(&mut self, shortages: Arc<[Shortage]>, ctx: &mut Ctx<'_, Self>) {
        let Some(market) = self.handles.market.get() else { return };
        for shortage in shortages.iter() {
            self.shortages.record(shortage, &market, self.handles.clock.now(), &self.handles.settings.get().offerings);
        }
        self.publish();
        self.wake(ctx);
    }
}

impl OfferingsActor {
    /// The class's own offerings, as they were last published.
    fn current(&self) -> Option<Arc<ClassOfferings>> {
        self.handles.published.get()?.remove(&None)
    }

    /// Fills in the basis's `learned`.
    fn learn_and_build(&mut self, snapshot: Snapshot, mut basis: Basis, ctx: &mut Ctx<'_, Self>) {
        let (handles, built) = (&self.handles, self.built.clone());
        let current = self.current().filter(|own| own.class.spec == basis.class.spec);
        let pause = LOOK_INTERVAL_PER_CLAIM.saturating_mul(snapshot.claims().len().try_into().unwrap_or(u32::MAX));
        let wait = if current.is_some() { self.looks.wait(&handles.clock, pause) } else { None };
        if let Some(wait) = wait {
            ctx.wake_in(wait);
        }
        let (keep_for, now) = (handles.settings.get().offerings.remember_sizes_for, handles.clock.now());
        let round = handles.compute.run_on(&self.sizes, move |sizes| {
            let mut lapses_at = None;
            match current {
                None => sizes.learned = Learned::default(),
                Some(_) if wait.is_some() => {}
                Some(current) => {
                    let is_typical =
                        |claim: &Claim| claim.class_name() == current.class.name() && current.is_typical(claim);
                    lapses_at = sizes.observe(&snapshot, is_typical, keep_for, now);
                }
            }
            basis.learned = sizes.learned.clone();
            let is_built = built.is_some_and(|built| built.basis.is_same(&basis));
            (lapses_at, if is_built { None } else { Some(basis.build()) })
        });
        ctx.perform(round, |actor, (lapses_at, built), ctx| {
            ctx.wake_at(lapses_at);
            let is_owed = actor.rounds.end() || built.is_some();
            if let Some(built) = built {
                actor.built = Some(Arc::new(built));
                actor.publish();
                actor.handles.changes.announce(Change::OfferingsBuilt);
            }
            if is_owed {
                actor.wake(ctx);
            }
        });
    }

    fn publish(&self) {
        let Some(Built { basis: Basis { class, learned, .. }, offerings }) = self.built.as_deref() else { return };
        let shifted = self.shifted_zones.0.iter().map(|id| Exclusion {
            scope: Requirements::from_iter([(names::ZONE_ID, Requirement::one_of([id]))]),
            reason: format!("a zonal shift is away from {id}"),
        });
        let exclusions = Vec::from_iter(self.shortages.exclusions(&class.status.subnets).chain(shifted));
        let is_of_new_version = self.current().is_none_or(|earlier| !Arc::ptr_eq(&earlier.class, class));
        let by_pool = offerings.iter().map(|(pool, offerings)| {
            let class_offerings = ClassOfferings {
                class: class.clone(),
                hash: hashes::class_hash(class),
                offerings: offerings.clone(),
                exclusions: exclusions.clone(),
                full_subnets: self.shortages.full_subnets(),
                interrupted: self.shortages.interrupted(),
                reservations: self.reservations.clone(),
                learned: learned.clone(),
            };
            (pool.clone(), Arc::new(class_offerings))
        });
        let by_pool = by_pool.collect();
        self.handles.published.update(|published| *published = by_pool);
        self.handles.changes.announce(Change::Offerings { class: self.name.clone(), is_of_new_version });
    }
}
