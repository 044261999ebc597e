//! One actor for each node class: what it can launch, how big that really is, and what is unavailable.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::catalog::{CapacityType, Market};
use fleetwright_engine::duration;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Snapshot, hashes};
use fleetwright_engine::names;
use fleetwright_engine::offerings::capacity::Sizing;
use fleetwright_engine::offerings::capacity_error::CapacityError;
use fleetwright_engine::offerings::learned::{Build, Learned};
use fleetwright_engine::offerings::overlays::OverlaySet;
use fleetwright_engine::offerings::places::{PlacementGroup, Reservation, ReservationCapacity};
use fleetwright_engine::offerings::{Exclusion, Offerings};
use fleetwright_engine::requirements::{Requirement, Requirements};
use fleetwright_engine::resources::Resource;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::node_class::{Readiness, readiness};
use crate::registry::PerObject;
use crate::runtime::{Behavior, Ctx, Throttle};
use crate::settings::{LogLevel, Settings};

/// What the other actors read.
pub struct ClassOfferings {
    /// The class, Ready, that the offerings were built from.
    pub class: Arc<NodeClass>,
    pub hash: String,
    pub offerings: Arc<Offerings>,
    pub exclusions: Vec<Exclusion>,
    pub full_subnets: BTreeSet<String>,
    /// The types and zones of recent spot interruptions.
    pub interrupted: BTreeSet<(Symbol, Symbol)>,
    pub reservations: Vec<Reservation>,
    /// What real nodes have shown, which the offerings allow for.
    pub learned: Learned,
}

impl ClassOfferings {
    pub fn reservations(&self, snapshot: &Snapshot) -> ReservationCapacity {
        ReservationCapacity::of(snapshot, &self.reservations, self.offerings.placement_group.as_ref())
    }

    /// Whether the claim was launched from the class as it is now, so that its node says what the next will be.
    pub fn is_typical(&self, claim: &Claim) -> bool {
        let kind = claim.labels.get(names::INSTANCE_TYPE).and_then(|name| self.offerings.node_type(name));
        kind.is_some_and(|kind| {
            [Resource::Pods, Resource::EphemeralStorage].iter().all(|r| kind.capacity[*r] == claim.capacity[*r])
        })
    }
}

/// Something that EC2 has run out of, in one subnet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shortage {
    #[serde(rename = "scarcity")]
    pub capacity_error: CapacityError,
    pub types: Vec<String>,
    pub zone: String,
    pub subnet: String,
    pub capacity_type: CapacityType,
    /// The reservation, placement and tenancy that were asked for.
    pub pins: BTreeMap<String, String>,
    pub cause: String,
}

impl Env {
    /// Shortages are the account's, so every class hears of them.
    pub fn report_shortages(&self, shortages: &[Shortage]) {
        let shortages: Arc<[_]> = shortages.into();
        for actor in self.actors.offerings.all().iter().filter(|_| !shortages.is_empty()) {
            if let Err(error) = actor.tell(shortages.clone()) {
                tracing::warn!(%error, "a shortage goes unrecorded");
            }
        }
    }
}

/// All that offerings are built from.
struct Basis {
    class: Arc<NodeClass>,
    market: Arc<Market>,
    sizing: Sizing,
    learned: Learned,
    placement_group: Option<PlacementGroup>,
    /// The class's own, and those of the pools that have another.
    overlay_sets: BTreeMap<Option<Symbol>, OverlaySet>,
}

impl Basis {
    fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.class, &other.class)
            && Arc::ptr_eq(&self.market, &other.market)
            && self.sizing == other.sizing
            && (&self.learned, &self.placement_group, &self.overlay_sets)
                == (&other.learned, &other.placement_group, &other.overlay_sets)
    }

    fn build(self) -> Built {
        let Self { class, market, sizing, learned, placement_group, overlay_sets } = &self;
        let mut offerings = BTreeMap::<_, Arc<Offerings>>::new();
        for (pool, overlay_set) in overlay_sets {
            let build = || {
                Arc::new(Offerings::resolved(market, class, *sizing, learned, overlay_set, placement_group.as_ref()))
            };
            let same = offerings.values().find(|other| other.overlay_set == *overlay_set).cloned();
            offerings.insert(pool.clone(), same.unwrap_or_else(build));
        }
        Built { basis: self, offerings }
    }
}

struct Built {
    basis: Basis,
    offerings: BTreeMap<Option<Symbol>, Arc<Offerings>>,
}

pub struct OfferingsActor {
    env: Arc<Env>,
    name: Symbol,
    built: Option<Built>,
    is_building: bool,
    reservations: Vec<Reservation>,
    shifted_zones: BTreeSet<String>,
    learned: Learned,
    /// What cannot be had, until when, and why.
    unavailable: BTreeMap<Requirements, (Timestamp, String)>,
    full_subnets: BTreeMap<String, Timestamp>,
    interrupted: BTreeMap<(Symbol, Symbol), Timestamp>,
    /// By build with a report: when a node last confirmed it, and how often it has lapsed.
    reports: BTreeMap<Build, (Option<Timestamp>, u32)>,
    corrections: Throttle,
}

impl PerObject for OfferingsActor {
    fn new(env: Arc<Env>, name: Symbol) -> Self {
        let (unavailable, full_subnets, interrupted, reports) = Default::default();
        Self {
            env,
            name,
            built: None,
            is_building: false,
            reservations: Vec::new(),
            shifted_zones: BTreeSet::new(),
            learned: Learned::default(),
            unavailable,
            full_subnets,
            interrupted,
            reports,
            corrections: Throttle::default(),
        }
    }

    fn mailbox(settings: &Settings) -> usize {
        settings.offerings.mailbox
    }
}

impl Behavior for OfferingsActor {
    const KIND: &'static str = "offerings";
    type Message = Arc<[Shortage]>;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().offerings.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (snapshot, now) = (self.env.snapshot(), self.env.now());
        let Some(class) = snapshot.classes.get(&self.name) else {
            self.env.offerings.retain(|(class, _), _| *class != self.name);
            return self.env.actors.offerings.leave(&self.name, ctx);
        };
        let (capacity, shifted) = (self.env.capacity_of(class), self.env.shifted_zones.get());
        let reservations = capacity.as_ref().map(|own| own.reservations.clone()).unwrap_or_default();
        if self.marks().any(|until| until <= now)
            || (&reservations, &shifted) != (&self.reservations, &self.shifted_zones)
        {
            (self.reservations, self.shifted_zones) = (reservations, shifted);
            self.unavailable.retain(|_, (until, _)| *until > now);
            self.full_subnets.retain(|_, until| *until > now);
            self.interrupted.retain(|_, until| *until > now);
            self.publish();
        }
        self.marks().min().into_iter().for_each(|next| ctx.wake_in(self.env.clock.until(next)));
        if let (Some(market), Some(overlays), Some(capacity)) =
            (self.env.market.get(), self.env.overlays.get(), capacity)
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
                    sizing: self.env.settings().sizing(),
                    learned: self.learned.clone(),
                    placement_group: capacity.placement_group,
                    overlay_sets,
                },
                ctx,
            );
        }
    }

    fn handle(&mut self, shortages: Arc<[Shortage]>, ctx: &mut Ctx<'_, Self>) {
        let until = self.env.clock.after(self.env.settings().offerings.unavailable_for);
        let Some(market) = self.env.market.get() else { return };
        let each = shortages.iter().flat_map(|shortage| shortage.types.iter().map(move |kind| (shortage, kind)));
        for (Shortage { capacity_error, zone, subnet, capacity_type, pins, cause, .. }, kind) in each {
            let labels = market.instance_type(kind).map(|kind| kind.labels()).unwrap_or_default().with(pins.iter());
            if let Some(scope) = capacity_error.scope(&labels, zone, *capacity_type) {
                let reason = format!("{cause} for {kind} ({capacity_type}) in {zone}, until {until:.0}");
                self.unavailable.insert(scope, (until, reason));
            } else if *capacity_error == CapacityError::Subnet {
                self.full_subnets.insert(subnet.clone(), until);
            } else if *capacity_error == CapacityError::Interruption {
                let until = self.env.clock.after(self.env.settings().offerings.avoid_interrupted_for);
                self.interrupted.insert((kind.into(), zone.into()), until);
            }
        }
        self.publish();
        self.wake(ctx);
    }
}

impl OfferingsActor {
    /// When each mark lapses.
    fn marks(&self) -> impl Iterator<Item = Timestamp> {
        self.unavailable
            .values()
            .map(|(until, _)| until)
            .chain(self.full_subnets.values())
            .chain(self.interrupted.values())
            .copied()
    }

    fn learn(&mut self, snapshot: &Snapshot, class: &NodeClass, ctx: &mut Ctx<'_, Self>) {
        let class_offerings = self.env.offerings_of(&self.name);
        let Some(current) = class_offerings.filter(|class_offerings| class_offerings.class.spec == class.spec) else {
            self.learned = Learned::default();
            return;
        };
        let claims = snapshot.claims().len().try_into().unwrap_or(u32::MAX);
        let pause = self.env.settings().offerings.look_interval_per_claim.saturating_mul(claims);
        if let Some(wait) = self.corrections.wait(&self.env.clock, pause) {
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
            let settings = &self.env.settings().offerings;
            let keep_for = settings
                .remember_sizes_for
                .saturating_mul(2u32.saturating_pow((*lapses).min(settings.size_doublings.into())));
            match duration::after(*gone_since.get_or_insert(self.env.now()), keep_for) {
                due if due <= self.env.now() => *lapses += u32::from(self.learned.forget(build)),
                due => ctx.wake_in(self.env.clock.until(due)),
            }
        }
    }

    fn build(&mut self, basis: Basis, ctx: &mut Ctx<'_, Self>) {
        if self.built.as_ref().is_some_and(|built| built.basis.is_same(&basis)) {
            return;
        }
        let env = self.env.clone();
        let job = move || basis.build();
        self.is_building = true;
        ctx.perform(async move { env.compute(job).await }, |actor, built, ctx| {
            (actor.built, actor.is_building) = (Some(built), false);
            actor.publish();
            actor.env.offerings_built.change(|count| *count += 1);
            actor.env.actors.provisioner.wake();
            actor.wake(ctx);
        });
    }

    fn publish(&self) {
        let Some(Built { basis: Basis { class, learned, .. }, offerings }) = &self.built else { return };
        let marked = self
            .unavailable
            .iter()
            .map(|(scope, (_, reason))| Exclusion { scope: scope.clone(), reason: reason.clone() });
        let subnets = &class.status.subnets;
        let is_full = |zone: &&String| {
            subnets.iter().all(|subnet| subnet.zone != **zone || self.full_subnets.contains_key(&subnet.id))
        };
        let full_zones: BTreeSet<_> = subnets.iter().map(|subnet| &subnet.zone).filter(is_full).collect();
        let crowded = full_zones.into_iter().map(|zone| Exclusion {
            scope: Requirements::from_iter([(&names::ZONE.into(), &Requirement::one_of([zone]))]),
            reason: format!("every subnet in {zone} is out of addresses"),
        });
        let shifted = self.shifted_zones.iter().map(|id| Exclusion {
            scope: Requirements::from_iter([(&names::ZONE_ID.into(), &Requirement::one_of([id]))]),
            reason: format!("a zonal shift is away from {id}"),
        });
        let (exclusions, earlier) =
            (Vec::from_iter(marked.chain(crowded).chain(shifted)), self.env.offerings_of(&self.name));
        for (pool, offerings) in offerings {
            let class_offerings = ClassOfferings {
                class: class.clone(),
                hash: hashes::class_hash(class),
                offerings: offerings.clone(),
                exclusions: exclusions.clone(),
                full_subnets: self.full_subnets.keys().cloned().collect(),
                interrupted: self.interrupted.keys().cloned().collect(),
                reservations: self.reservations.clone(),
                learned: learned.clone(),
            };
            self.env.offerings.insert((self.name.clone(), pool.clone()), Arc::new(class_offerings));
        }
        self.env.offerings.retain(|(class, pool), _| *class != self.name || offerings.contains_key(pool));
        if earlier.is_none_or(|earlier| !Arc::ptr_eq(&earlier.class, class)) {
            let snapshot = self.env.snapshot();
            let own = snapshot.claims().values().filter(|claim| claim.class_name() == class.name());
            own.for_each(|claim| self.env.actors.claims.wake(&claim.name));
        }
        self.env.offerings_published.change(|count| *count += 1);
        self.env.actors.disruption.wake();
        self.env.actors.pools.all().iter().for_each(|pool| pool.wake());
    }
}
