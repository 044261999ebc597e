//! The clients, the mailboxes and the reading ends of all published values, from which each actor gets its handles.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::offerings::overlays::Overlays;

use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::clients::compute::Computations;
use crate::clients::events::{Events, Told};
use crate::clients::kube::Kube;
use crate::clients::launch_templates::LaunchTemplates;
use crate::clients::random::Random;
use crate::cluster::daemons::DryRuns;
use crate::cluster::index::Index;
use crate::cluster::recorder::Recorder;
use crate::lifecycle::instances::Instances;
use crate::lifecycle::launcher::{Launcher, LauncherMessage};
use crate::ports::{Clock, Tracer};
use crate::protocol::cluster_view::{ClusterView, IndexMessage};
use crate::protocol::instances::{InstancesClient, InstancesMessage};
use crate::protocol::leadership::Leadership;
use crate::protocol::node_class::ClassDetailsView;
use crate::protocol::offerings::{OfferingsView, ShiftedZones, Shortage, SpotFallbacks};
use crate::protocol::ownership::Ownership;
use crate::protocol::planning::Planning;
use crate::protocol::readiness::ReplicaReadiness;
use crate::protocol::reports::Reporter;
use crate::protocol::retirement::Retirements;
use crate::protocol::settings_view::SettingsView;
use crate::runtime::{Behavior, Directory, LeaseGuard, Mailbox, Subscriber, Supervisor};
use crate::settings::Settings;
use crate::shadow::Shadow;
use crate::supply::overlays::OverlayActor;
use crate::supply::zonal_shift::ZonalShifts;

/// Each DaemonSet sends the index one letter at a time.
const INDEX_MAILBOX: usize = 4096;

/// Those that last as long as the process.
pub struct Mailboxes {
    pub index: Mailbox<IndexMessage>,
    pub events: Mailbox<Told>,
    pub launcher: Mailbox<LauncherMessage>,
    pub instances: Mailbox<InstancesMessage>,
    pub daemons: Mailbox<Infallible>,
    pub overlays: Mailbox<Infallible>,
    pub zonal_shifts: Mailbox<Infallible>,
    pub shadow: Mailbox<Infallible>,
    pub claims: Directory<Infallible>,
    pub classes: Directory<Infallible>,
    pub offerings: Directory<Arc<[Shortage]>>,
}

impl Mailboxes {
    pub fn new(settings: &Settings) -> Self {
        Self {
            index: Mailbox::of::<Index>(INDEX_MAILBOX),
            events: Mailbox::of::<Recorder>(settings.events.mailbox),
            launcher: Mailbox::of::<Launcher>(settings.launcher.mailbox),
            instances: Mailbox::of::<Instances>(settings.instances.mailbox),
            daemons: Mailbox::of::<DryRuns>(0),
            overlays: Mailbox::of::<OverlayActor>(0),
            zonal_shifts: Mailbox::of::<ZonalShifts>(0),
            shadow: Mailbox::of::<Shadow>(0),
            claims: Directory::default(),
            classes: Directory::default(),
            offerings: Directory::default(),
        }
    }
}

/// No actor sees this, and no value can be published through it.
pub struct Shared {
    pub is_shadow: bool,
    /// Tells this process's reports from those of other replicas.
    pub process: Arc<str>,
    pub supervisor: Supervisor,
    pub mail: Mailboxes,

    pub kube: Kube,
    pub aws: Aws,
    pub cluster_info: ClusterInfo,
    pub clock: Clock,
    pub compute: Computations,
    pub random: Random,
    pub tracer: Arc<dyn Tracer>,

    pub settings: SettingsView,
    pub view: ClusterView,
    pub market: Subscriber<Option<Arc<Market>>>,
    pub overlays: Subscriber<Option<Arc<Overlays>>>,
    pub shifted_zones: Subscriber<ShiftedZones>,
    pub class_details: ClassDetailsView,
    pub offerings: OfferingsView,
    pub spot_fallbacks: Subscriber<SpotFallbacks>,
    pub ownership: Subscriber<Ownership>,
    pub leadership: Leadership,
}

impl Shared {
    /// Starts an actor of which there is one.
    pub fn start<B: Behavior, H: 'static>(
        &self,
        mailbox: &Mailbox<B::Message>,
        lease_guard: &LeaseGuard,
        create: fn(Rc<H>) -> B,
        handles: H,
    ) {
        // They outlive a panic, and with them what the actor has published.
        let handles = Rc::new(handles);
        self.supervisor.start(mailbox, "", lease_guard.clone(), move || create(handles.clone()));
    }

    pub fn events(&self) -> Events {
        Events((!self.is_shadow).then(|| self.mail.events.clone()))
    }

    pub fn templates(&self) -> LaunchTemplates {
        LaunchTemplates {
            aws: self.aws.clone(),
            cluster_info: self.cluster_info.clone(),
            settings: self.settings.common.clone(),
        }
    }

    pub fn instances(&self) -> InstancesClient {
        InstancesClient {
            mailbox: self.mail.instances.clone(),
            aws: self.aws.clone(),
            cluster_info: self.cluster_info.clone(),
            settings: self.settings.common.clone(),
        }
    }

    pub fn retirements(&self) -> Retirements {
        Retirements { kube: self.kube.clone(), clock: self.clock, tracer: self.tracer.clone() }
    }

    pub fn reporter(&self) -> Reporter {
        Reporter {
            offerings_actors: self.mail.offerings.clone(),
            process: self.process.clone(),
            clock: self.clock,
            offerings: self.offerings.clone(),
            leadership: self.leadership.clone(),
        }
    }

    pub fn planning(&self) -> Planning {
        Planning {
            clock: self.clock,
            settings: self.settings.clone(),
            offerings: self.offerings.clone(),
            overlays: self.overlays.clone(),
            shifted_zones: self.shifted_zones.clone(),
        }
    }

    pub fn readiness(&self) -> ReplicaReadiness {
        ReplicaReadiness {
            view: self.view.clone(),
            market: self.market.clone(),
            cluster_info: self.cluster_info.clone(),
        }
    }
}

/// What makes an object's actor, at first and after each panic.
pub fn for_object<B, H>(create: fn(Rc<H>, Symbol) -> B, handles: H, name: &Symbol) -> impl Fn() -> B + use<B, H> {
    let (handles, name) = (Rc::new(handles), name.clone());
    move || create(handles.clone(), name.clone())
}
