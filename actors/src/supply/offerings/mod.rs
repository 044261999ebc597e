//! One actor for each node class: what it can launch, how big that really is, and what is unavailable.

mod build;
mod shortages;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Snapshot, hashes};
use fleetwright_engine::offerings::Exclusion;
use fleetwright_engine::offerings::learned::{Build, Learned};
use fleetwright_engine::offerings::overlays::Overlays;
use fleetwright_engine::offerings::places::Reservation;
use fleetwright_engine::requirements::{Requirement, Requirements};
use fleetwright_engine::{duration, names};
use jiff::Timestamp;

use self::build::{Basis, Built};
use self::shortages::Shortages;
use crate::clients::compute::Computations;
use crate::ports::Clock;
use crate::protocol::changes::{Change, Changes};
use crate::protocol::cluster_view::ClusterView;
use crate::protocol::node_class::{ClassDetailsView, Readiness, readiness};
use crate::protocol::offerings::{ClassOfferings, OfferingsByPool, ShiftedZones, Shortage};
use crate::runtime::{Behavior, Ctx, EntryPublisher, Subscriber, Throttle};
use crate::settings::{LiveSettings, LogLevel};

/// How often `offerings.rememberSizesFor` doubles if a report comes back.
const MOST_DOUBLINGS: u32 = 8;
/// Each claim adds this to the least time between two looks at what all the nodes report.
const LOOK_INTERVAL_PER_CLAIM: Duration = Duration::from_micros(200);

pub struct Handles {
    pub clock: Clock,
    pub settings: LiveSettings,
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
    built: Option<Built>,
    is_building: bool,
    reservations: Vec<Reservation>,
    shifted_zones: ShiftedZones,
    learned: Learned,
    shortages: Shortages,
    /// By build with a report: when a node last confirmed it, and how often it has lapsed.
    reports: BTreeMap<Build, (Option<Timestamp>, u32)>,
    looks: Throttle,
}

impl OfferingsActor {
    pub fn new(handles: Rc<Handles>, name: Symbol) -> Self {
        Self {
            handles,
            name,
            built: None,
            is_building: false,
            reservations: Vec::new(),
            shifted_zones: ShiftedZones::default(),
            learned: Learned::default(),
            shortages: Shortages::default(),
            reports: BTreeMap::new(),
            looks: Throttle::default(),
        }
    }
}

impl Behavior for OfferingsActor {
    const KIND: &'static str = "offerings";
    type Message = Arc<[Shortage]>;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.settings.get().offerings.log_level
    }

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
        if let Some(next) = self.shortages.next_lapse() {
            ctx.wake_in(self.handles.clock.until(next));
        }
        if let (Some(market), Some(overlays), Some(capacity)) =
            (self.handles.market.get(), self.handles.overlays.get(), capacity)
            && readiness(class) == Readiness::Ready
            && !self.is_building
        {
            self.learn(&snapshot, class, ctx);
            let (plain, pools) = (
                overlays.overlay_set(&self.name, None),
                snapshot.pools.values().filter_map(|entry| entry.parsed.as_ref().ok()),
            );
            let own = pools
                .filter(|pool| pool.class_name == self.name)
                .map(|pool| (Some(pool.name.clone()), overlays.overlay_set(&self.name, Some(pool))));
            let overlay_sets = own.filter(|(_, own)| *own != plain).chain([(None, plain.clone())]).collect();
            self.build(
                Basis {
                    class: class.clone(),
                    market,
                    sizing: self.handles.settings.get().sizing(),
                    learned: self.learned.clone(),
                    placement_group: capacity.placement_group,
                    overlay_sets,
                },
                ctx,
            );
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

    fn learn(&mut self, snapshot: &Snapshot, class: &NodeClass, ctx: &mut Ctx<'_, Self>) {
        let Some(current) = self.current().filter(|own| own.class.spec == class.spec) else {
            self.learned = Learned::default();
            return;
        };
        let claims = snapshot.claims().len().try_into().unwrap_or(u32::MAX);
        let pause = LOOK_INTERVAL_PER_CLAIM.saturating_mul(claims);
        if let Some(wait) = self.looks.wait(&self.handles.clock, pause) {
            return ctx.wake_in(wait);
        }
        let own = snapshot
            .claims()
            .values()
            .filter(|claim| claim.class_name() == self.name.as_str() && current.is_typical(claim));
        let nodes = own.filter_map(|claim| Some((&**claim, &**snapshot.node_of(claim)?)));
        let present = self.learned.observe(nodes, snapshot.storage());
        present.iter().for_each(|build| self.reports.entry(build.clone()).or_default().0 = None);
        // A report that rules a type out would otherwise stand for good, as no node of it would be bought to correct it.
        for (build, (gone_since, lapses)) in self.reports.iter_mut().filter(|(build, _)| !present.contains(build)) {
            let settings = &self.handles.settings.get().offerings;
            let keep_for =
                settings.remember_sizes_for.saturating_mul(2u32.saturating_pow((*lapses).min(MOST_DOUBLINGS)));
            match duration::after(*gone_since.get_or_insert(self.handles.clock.now()), keep_for) {
                due if due <= self.handles.clock.now() => *lapses += u32::from(self.learned.forget(build)),
                due => ctx.wake_in(self.handles.clock.until(due)),
            }
        }
    }

    fn build(&mut self, basis: Basis, ctx: &mut Ctx<'_, Self>) {
        if self.built.as_ref().is_some_and(|built| built.basis.is_same(&basis)) {
            return;
        }
        let handles = self.handles.clone();
        let job = move || basis.build();
        self.is_building = true;
        ctx.perform(handles.compute.run(job), |actor, built, ctx| {
            (actor.built, actor.is_building) = (Some(built), false);
            actor.publish();
            actor.handles.changes.announce(Change::OfferingsBuilt);
            actor.wake(ctx);
        });
    }

    fn publish(&self) {
        let Some(Built { basis: Basis { class, learned, .. }, offerings }) = &self.built else { return };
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
