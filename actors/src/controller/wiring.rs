//! Gives each actor its handles. Whoever is given a publisher here is the one writer of that value.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use fleetwright_engine::hash::stable_hash;
use fleetwright_engine::labels::Symbol;
use futures::FutureExt;
use tokio::sync::Mutex;

use super::leader::Leader;
use super::observer::Observer;
use super::shared::{Mailboxes, Shared, for_object};
use super::{Controller, Election, Role, Wiring};
use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::clients::compute::Computations;
use crate::clients::kube::Kube;
use crate::clients::random::Random;
use crate::cluster::{daemons, index, recorder};
use crate::leases::{self, Leases, Member, MemberHandles};
use crate::lifecycle::claim::evictions::Evicting;
use crate::lifecycle::{claim, instances, launcher};
use crate::protocol::changes::{Change, Changes};
use crate::protocol::cluster_view::{ClusterView, SyncState};
use crate::protocol::leadership::{Leadership, Term};
use crate::protocol::node_class::{ClassDetails, ClassDetailsView};
use crate::protocol::offerings::{OfferingsByPool, OfferingsView};
use crate::protocol::ownership::Ownership;
use crate::protocol::settings_view::SettingsView;
use crate::runtime::{LeaseGuard, Mailbox, PublishedMap, Publisher, Supervisor};
use crate::settings::SettingsPublisher;
use crate::shadow;
use crate::supply::{market, node_class, offerings, overlays, zonal_shift};

/// What it takes to wake actors, and to start those that come and go.
pub struct Actors {
    pub shared: Arc<Shared>,
    pub changes: Changes,
    pub leader: RefCell<Option<Rc<Leader>>>,
    pub term: Publisher<Option<Arc<Term>>>,
    class_details: PublishedMap<ClassDetails>,
    offerings: PublishedMap<OfferingsByPool>,
    evicting: PublishedMap<Evicting>,
    room_search: Rc<Mutex<()>>,
}

/// Starts the actors that run for as long as the process does.
pub fn start(wiring: Wiring) -> Controller {
    let Wiring { cluster, cloud, compute, tracer, clock, seed, identity, role, settings } = wiring;
    let is_shadow = matches!(role, Role::Shadow(_));
    let (mail, settings) = (Mailboxes::new(&settings), SettingsPublisher::new(settings));
    let mut kube = Kube::new(cluster.clone(), settings.subscribe());
    let mut aws = Aws::new(cloud, settings.subscribe(), seed);
    if is_shadow {
        (kube, aws) = (kube.read_only(), aws.read_only());
    }

    let snapshot = Publisher::default();
    let sync_state = Publisher::new(SyncState { unsynced_since: Some(clock.now()), ..SyncState::default() });
    let settings_by_pool = Publisher::default();
    let market = Publisher::default();
    let overlays = Publisher::default();
    let shifted_zones = Publisher::default();
    let spot_fallbacks = Publisher::default();
    let term = Publisher::default();
    let ownership =
        Publisher::new(if matches!(role, Role::Alone) { Ownership::of_everything() } else { Ownership::default() });
    let class_details = PublishedMap::default();
    let offerings = PublishedMap::default();

    let shared = Arc::new(Shared {
        is_shadow,
        process: format!("{:x}", stable_hash(&seed.to_string())).into(),
        supervisor: Supervisor::default(),
        mail,
        cluster_info: ClusterInfo::new(identity, kube.clone(), aws.clone(), clock, settings.subscribe()),
        kube,
        aws,
        clock,
        compute: Computations::new(compute),
        random: Random::new(seed),
        tracer,
        settings: SettingsView { common: settings.subscribe(), by_pool: settings_by_pool.subscribe() },
        view: ClusterView::new(snapshot.subscribe(), sync_state.subscribe(), cluster),
        market: market.subscribe(),
        overlays: overlays.subscribe(),
        shifted_zones: shifted_zones.subscribe(),
        class_details: ClassDetailsView(class_details.subscribe()),
        offerings: OfferingsView(offerings.subscribe()),
        spot_fallbacks: spot_fallbacks.subscribe(),
        ownership: ownership.subscribe(),
        leadership: Leadership(term.subscribe()),
    });
    let actors = Rc::new_cyclic(|actors: &Weak<Actors>| {
        let actors = actors.clone();
        let route = move |change| {
            if let Some(actors) = actors.upgrade() {
                actors.route(change);
            }
        };
        Actors {
            shared: shared.clone(),
            changes: Changes::to(route),
            leader: RefCell::default(),
            term,
            class_details,
            offerings,
            evicting: PublishedMap::default(),
            room_search: Rc::default(),
        }
    });

    let (mail, changes, always) = (&shared.mail, &actors.changes, &LeaseGuard::default());
    if !is_shadow {
        let handles = recorder::Handles {
            kube: shared.kube.clone(),
            clock: shared.clock,
            settings: shared.settings.common.clone(),
            random: shared.random.clone(),
        };
        shared.start(&mail.events, always, recorder::Recorder::new, handles);

        let handles = launcher::Handles {
            kube: shared.kube.clone(),
            aws: shared.aws.clone(),
            clock: shared.clock,
            settings: shared.settings.clone(),
            view: shared.view.clone(),
            cluster_info: shared.cluster_info.clone(),
            templates: shared.templates(),
            class_details: shared.class_details.clone(),
            leadership: shared.leadership.clone(),
            ownership: shared.ownership.clone(),
            reporter: shared.reporter(),
            random: shared.random.clone(),
            spot_fallbacks,
        };
        shared.start(&mail.launcher, always, launcher::Launcher::new, handles);

        let handles = instances::Handles { aws: shared.aws.clone(), settings: shared.settings.common.clone() };
        shared.start(&mail.instances, always, instances::Instances::new, handles);

        let handles = daemons::Handles {
            kube: shared.kube.clone(),
            clock: shared.clock,
            settings: shared.settings.common.clone(),
            view: shared.view.clone(),
            index: shared.mail.index.clone(),
        };
        shared.start(&mail.daemons, always, daemons::DryRuns::new, handles);
    }

    let handles = overlays::Handles {
        kube: shared.kube.clone(),
        clock: shared.clock,
        settings: shared.settings.common.clone(),
        view: shared.view.clone(),
        compute: shared.compute.clone(),
        market: shared.market.clone(),
        leadership: shared.leadership.clone(),
        changes: changes.clone(),
        overlays,
    };
    shared.start(&mail.overlays, always, overlays::OverlayActor::new, handles);

    let handles = zonal_shift::Handles {
        aws: shared.aws.clone(),
        clock: shared.clock,
        settings: shared.settings.common.clone(),
        cluster_info: shared.cluster_info.clone(),
        changes: changes.clone(),
        shifted_zones,
    };
    shared.start(&mail.zonal_shifts, always, zonal_shift::ZonalShifts::new, handles);

    let handles = market::Handles {
        aws: shared.aws.clone(),
        clock: shared.clock,
        settings: shared.settings.common.clone(),
        changes: changes.clone(),
        market,
    };
    shared.start(&Mailbox::of::<market::MarketActor>(0), always, market::MarketActor::new, handles);

    let handles = index::Handles {
        kube: shared.kube.clone(),
        clock: shared.clock,
        settings: shared.settings.clone(),
        view: shared.view.clone(),
        events: shared.events(),
        tracer: shared.tracer.clone(),
        reporter: shared.reporter(),
        leadership: shared.leadership.clone(),
        ownership: shared.ownership.clone(),
        changes: changes.clone(),
        snapshot,
        sync_state,
        settings_by_pool,
    };
    shared.start(&mail.index, always, index::Index::new, handles);

    let mut member = None;
    match role {
        Role::Replica(election) => member = Some(actors.start_leases(election, ownership)),
        Role::Alone => actors.route(Change::Elected(always.clone())),
        Role::Shadow(reports) => {
            let judge = shadow::Judge {
                clock: shared.clock,
                settings: shared.settings.clone(),
                offerings: shared.offerings.clone(),
                class_details: shared.class_details.clone(),
                planning: shared.planning(),
            };
            let handles = shadow::Handles {
                clock: shared.clock,
                settings: shared.settings.common.clone(),
                view: shared.view.clone(),
                compute: shared.compute.clone(),
                market: shared.market.clone(),
                offerings: shared.offerings.clone(),
                judge,
                reports,
            };
            shared.start(&mail.shadow, always, shadow::Shadow::new, handles);
        }
    }
    Controller { actors, settings, member }
}

impl Actors {
    fn start_leases(&self, election: Election, ownership: Publisher<Ownership>) -> Rc<Mutex<Member>> {
        let (shared, digest) = (&self.shared, Publisher::default());
        let handles = MemberHandles {
            kube: Kube::new(shared.kube.cluster.clone(), shared.settings.common.clone()),
            aws: shared.aws.clone(),
            clock: shared.clock,
            settings: shared.settings.common.clone(),
            readiness: shared.readiness(),
            index: shared.mail.index.clone(),
            random: shared.random.clone(),
            changes: self.changes.clone(),
            digest: digest.subscribe(),
            ownership,
        };
        let member = Rc::new(Mutex::new(Member::new(handles, election)));
        let observer = Observer(shared.clone());
        let handles = leases::Handles {
            kube: shared.kube.clone(),
            settings: shared.settings.common.clone(),
            view: shared.view.clone(),
            ownership: shared.ownership.clone(),
            changes: self.changes.clone(),
            take_digest: Box::new(move || observer.clone().digest().boxed_local()),
            digest,
            member: member.clone(),
        };
        shared.start(&Mailbox::of::<Leases>(0), &LeaseGuard::default(), Leases::new, handles);
        member
    }

    /// Starts it only if the claim is this replica's to serve.
    pub fn wake_or_start_claim(&self, name: &Symbol) {
        let shared = &self.shared;
        if shared.mail.claims.wake(name) {
            return;
        }
        let Some(lease_guard) = shared.ownership.read(|own| own.lease_guard_for(name)) else { return };
        let handles = claim::Handles {
            kube: shared.kube.clone(),
            aws: shared.aws.clone(),
            clock: shared.clock,
            settings: shared.settings.clone(),
            view: shared.view.clone(),
            cluster_info: shared.cluster_info.clone(),
            market: shared.market.clone(),
            offerings: shared.offerings.clone(),
            planning: shared.planning(),
            leadership: shared.leadership.clone(),
            ownership: shared.ownership.clone(),
            instances: shared.instances(),
            reporter: shared.reporter(),
            retirements: shared.retirements(),
            compute: shared.compute.clone(),
            events: shared.events(),
            tracer: shared.tracer.clone(),
            launcher: shared.mail.launcher.clone(),
            room_search: self.room_search.clone(),
            evicting: self.evicting.publisher_of(name),
            all_evicting: self.evicting.subscribe(),
        };
        let create = for_object(claim::ClaimActor::new, handles, name);
        shared.mail.claims.start(&shared.supervisor, name, Mailbox::of::<claim::ClaimActor>(0), lease_guard, create);
    }

    /// A class has two actors: one resolves its selectors, and one keeps its offerings.
    pub fn wake_or_start_class(&self, name: &Symbol) {
        let (shared, always) = (&self.shared, LeaseGuard::default());
        if !shared.mail.classes.wake(name) {
            let handles = node_class::Handles {
                kube: shared.kube.clone(),
                aws: shared.aws.clone(),
                clock: shared.clock,
                settings: shared.settings.common.clone(),
                view: shared.view.clone(),
                events: shared.events(),
                cluster_info: shared.cluster_info.clone(),
                templates: shared.templates(),
                instances: shared.instances(),
                retirements: shared.retirements(),
                market: shared.market.clone(),
                leadership: shared.leadership.clone(),
                changes: self.changes.clone(),
                details: self.class_details.publisher_of(name),
            };
            let mailbox = Mailbox::of::<node_class::NodeClassActor>(0);
            let create = for_object(node_class::NodeClassActor::new, handles, name);
            shared.mail.classes.start(&shared.supervisor, name, mailbox, always.clone(), create);
        }
        if !shared.mail.offerings.wake(name) {
            let handles = offerings::Handles {
                clock: shared.clock,
                settings: shared.settings.common.clone(),
                view: shared.view.clone(),
                compute: shared.compute.clone(),
                market: shared.market.clone(),
                overlays: shared.overlays.clone(),
                shifted_zones: shared.shifted_zones.clone(),
                class_details: shared.class_details.clone(),
                changes: self.changes.clone(),
                published: self.offerings.publisher_of(name),
            };
            let mailbox = Mailbox::of::<offerings::OfferingsActor>(shared.settings.get().offerings.mailbox);
            let create = for_object(offerings::OfferingsActor::new, handles, name);
            shared.mail.offerings.start(&shared.supervisor, name, mailbox, always, create);
        }
    }
}
