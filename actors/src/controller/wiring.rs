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
use super::shared::{Mailboxes, Shared, for_object, handles};
use super::{Controller, Election, Role, Wiring};
use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::clients::{Computations, Events, Kube, LaunchTemplates, Random};
use crate::cluster::{daemons, index, recorder};
use crate::leases::{self, Leases, Member, MemberHandles};
use crate::lifecycle::claim::evictions::Evicting;
use crate::lifecycle::{claim, instances, launcher};
use crate::protocol::{
    Change, Changes, ClassDetails, ClassDetailsView, ClusterView, InstancesClient, Leadership, OfferingsByPool,
    OfferingsView, Ownership, Planning, ReplicaReadiness, Reporter, Retirements, SettingsView, SyncState, Term,
};
use crate::runtime::{LeaseGuard, Mailbox, PublishedMap, Publisher, Supervisor};
use crate::settings::LiveSettings;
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

impl Controller {
    /// Starts the actors that run for as long as the process does. Must be called inside an actix system.
    pub fn start(wiring: Wiring) -> Self {
        let Wiring { cluster, cloud, compute, tracer, clock, seed, identity, role, settings, published_rates } = wiring;
        let is_shadow = matches!(role, Role::Shadow(_));
        let mail = Mailboxes::new(&settings.get());
        let mut kube = Kube::new(cluster.clone(), settings.clone());
        let mut aws = Aws::new(cloud, settings.clone(), seed);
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

        let cluster_info = ClusterInfo::new(identity, kube.clone(), aws.clone(), clock, settings.clone());
        let view = ClusterView::new(snapshot.subscribe(), sync_state.subscribe(), cluster);
        let planning = Planning {
            clock,
            settings: SettingsView { common: settings.clone(), by_pool: settings_by_pool.subscribe() },
            offerings: OfferingsView(offerings.subscribe()),
            overlays: overlays.subscribe(),
            shifted_zones: shifted_zones.subscribe(),
        };
        let shared = Arc::new(Shared {
            is_shadow,
            supervisor: Supervisor::new(settings.clone(), clock),
            compute: Computations::new(compute),
            random: Random::new(seed),
            events: Events((!is_shadow).then(|| mail.events.clone())),
            templates: LaunchTemplates {
                random: Random::new(!seed),
                aws: aws.clone(),
                cluster_info: cluster_info.clone(),
                settings: settings.clone(),
            },
            instances: InstancesClient {
                mailbox: mail.instances.clone(),
                aws: aws.clone(),
                cluster_info: cluster_info.clone(),
                settings: settings.clone(),
            },
            retirements: Retirements { kube: kube.clone(), tracer: tracer.clone() },
            reporter: Reporter {
                process: format!("{:x}", stable_hash(&seed.to_string())).into(),
                clock,
                offerings: planning.offerings.clone(),
                offerings_actors: mail.offerings.clone(),
                leadership: Leadership(term.subscribe()),
            },
            readiness: ReplicaReadiness {
                view: view.clone(),
                market: market.subscribe(),
                cluster_info: cluster_info.clone(),
            },
            settings: planning.settings.clone(),
            market: market.subscribe(),
            overlays: overlays.subscribe(),
            shifted_zones: shifted_zones.subscribe(),
            class_details: ClassDetailsView(class_details.subscribe()),
            spot_fallbacks: spot_fallbacks.subscribe(),
            ownership: ownership.subscribe(),
            leadership: Leadership(term.subscribe()),
            mail,
            kube,
            aws,
            cluster_info,
            clock,
            tracer,
            view,
            planning,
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
            let handles = handles!(shared => recorder::Handles { kube, clock, settings, random });
            shared.start(&mail.events, always, recorder::Recorder::new, handles);

            let handles = handles!(shared => launcher::Handles {
                kube, aws, clock, settings, view, cluster_info, templates, class_details, leadership, ownership,
                reporter, random, compute;
                spot_fallbacks,
            });
            shared.start(&mail.launcher, always, launcher::Launcher::new, handles);

            let handles = handles!(shared => instances::Handles { aws });
            shared.start(&mail.instances, always, instances::Instances::new, handles);

            let handles = handles!(shared => daemons::Handles {
                kube, clock, settings, view;
                index: shared.mail.index.clone(),
            });
            shared.start(&mail.daemons, always, daemons::DryRuns::new, handles);
        }

        let handles = handles!(shared => overlays::Handles {
            kube, clock, view, compute, market, leadership;
            changes: changes.clone(), overlays,
        });
        shared.start(&mail.overlays, always, overlays::OverlayActor::new, handles);

        let handles = handles!(shared => zonal_shift::Handles {
            aws, clock, settings, cluster_info;
            changes: changes.clone(), shifted_zones,
        });
        shared.start(&mail.zonal_shifts, always, zonal_shift::ZonalShifts::new, handles);

        let handles = handles!(shared => market::Handles { aws, clock, settings, view; changes: changes.clone(), published_rates, market });
        shared.start(&mail.market, always, market::MarketActor::new, handles);

        let handles = handles!(shared => index::Handles {
            kube, clock, settings, view, compute, events, tracer, reporter, leadership, ownership;
            changes: changes.clone(), snapshot, sync_state, settings_by_pool,
        });
        shared.start(&mail.index, always, index::Index::new, handles);

        let mut member = None;
        match role {
            Role::Replica(election) => member = Some(actors.start_leases(election, ownership)),
            Role::Alone => actors.route(Change::Elected(always.clone())),
            Role::Shadow(reports) => {
                let judge = handles!(shared => shadow::Judge { class_details, planning });
                let handles = handles!(shared => shadow::Handles { view, compute, market; judge, reports });
                shared.start(&mail.shadow, always, shadow::Shadow::new, handles);
            }
        }
        actix::spawn(follow(settings, Rc::downgrade(&actors)));
        Self { actors, member }
    }
}

async fn follow(mut settings: LiveSettings, actors: Weak<Actors>) {
    while settings.changed().await
        && let Some(actors) = actors.upgrade()
    {
        actors.settings_changed();
    }
}

impl Actors {
    fn start_leases(&self, election: Election, ownership: Publisher<Ownership>) -> Rc<Mutex<Member>> {
        let (shared, digest) = (&self.shared, Publisher::default());
        let handles = handles!(shared => MemberHandles {
            aws, clock, settings, readiness, random;
            kube: Kube::new(shared.kube.cluster.clone(), shared.settings.common.clone()),
            index: shared.mail.index.clone(), changes: self.changes.clone(), digest: digest.subscribe(), ownership,
        });
        let member = Rc::new(Mutex::new(Member::new(handles, election)));
        let observer = Observer(shared.clone());
        let handles = handles!(shared => leases::Handles {
            kube, settings, view, ownership;
            changes: self.changes.clone(), take_digest: Box::new(move || observer.clone().digest().boxed_local()),
            digest, member: member.clone(),
        });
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
        let handles = handles!(shared => claim::Handles {
            kube, aws, clock, settings, view, cluster_info, market, planning, leadership, ownership,
            instances, reporter, retirements, compute, events, tracer;
            launcher: shared.mail.launcher.clone(), room_search: self.room_search.clone(),
            evicting: self.evicting.publisher_of(name), all_evicting: self.evicting.subscribe(),
        });
        let create = for_object(claim::ClaimActor::new, handles, name);
        shared.mail.claims.start(&shared.supervisor, name, Mailbox::of::<claim::ClaimActor>(0), lease_guard, create);
    }

    /// A class has two actors: one resolves its selectors, and one keeps its offerings.
    pub fn wake_or_start_class(&self, name: &Symbol) {
        let (shared, always) = (&self.shared, LeaseGuard::default());
        if !shared.mail.classes.wake(name) {
            let handles = handles!(shared => node_class::Handles {
                kube, aws, clock, settings, view, events, cluster_info, templates, instances, retirements, market,
                leadership, compute;
                changes: self.changes.clone(), details: self.class_details.publisher_of(name),
            });
            let mailbox = Mailbox::of::<node_class::NodeClassActor>(0);
            let create = for_object(node_class::NodeClassActor::new, handles, name);
            shared.mail.classes.start(&shared.supervisor, name, mailbox, always.clone(), create);
        }
        if !shared.mail.offerings.wake(name) {
            let handles = handles!(shared => offerings::Handles {
                clock, settings, view, compute, market, overlays, shifted_zones, class_details;
                changes: self.changes.clone(), published: self.offerings.publisher_of(name),
            });
            let mailbox = Mailbox::of::<offerings::OfferingsActor>(shared.settings.get().offerings.mailbox);
            let create = for_object(offerings::OfferingsActor::new, handles, name);
            shared.mail.offerings.start(&shared.supervisor, name, mailbox, always, create);
        }
    }
}
