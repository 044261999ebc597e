//! The actors and the values of one leadership. Nothing of them is carried into the next.

use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::labels::Symbol;

use super::shared::{Shared, for_object};
use crate::disruption::{self, Disruption};
use crate::interruptions::{self, Interruptions, Responder, checks};
use crate::lifecycle::{garbage, tagger};
use crate::protocol::changes::Changes;
use crate::protocol::leadership::{PlannedView, Term};
use crate::protocol::ledger::Ledger;
use crate::protocol::pool::Pools;
use crate::provisioning::{buffers, pool, provisioner, usher};
use crate::runtime::{Directory, LeaseGuard, Mailbox, Publisher};

pub struct Leader {
    pub term: Arc<Term>,
    pub ledger: Ledger,
    pub usher: Mailbox<Infallible>,
    pub buffers: Mailbox<Infallible>,
    pub tagger: Mailbox<Infallible>,
    planned: PlannedView,
}

impl Leader {
    /// Starts all the leader's actors but the pools'. They end when the guard does.
    pub fn start(shared: &Shared, changes: &Changes, lease_guard: &LeaseGuard) -> Self {
        let ledger = Ledger::default();
        let placements = Publisher::default();
        let auctions = Publisher::default();
        let virtual_pods = Publisher::default();
        let status = Publisher::default();
        let impaired = Publisher::default();

        let term = Arc::new(Term {
            lease_guard: lease_guard.clone(),
            since: shared.clock.now(),
            ledger: ledger.view(),
            pools: Directory::default(),
            provisioner: Mailbox::of::<provisioner::Provisioner>(shared.settings.get().provisioner.mailbox),
            disruption: Mailbox::of::<Disruption>(0),
            auctions: auctions.subscribe(),
            disruption_status: status.subscribe(),
        });
        let planned =
            PlannedView { view: shared.view.clone(), ledger: ledger.view(), virtual_pods: virtual_pods.subscribe() };
        let pools = Pools { directory: term.pools.clone(), settings: shared.settings.common.clone() };
        let placed = placements.subscribe();

        let handles = provisioner::Handles {
            clock: shared.clock,
            settings: shared.settings.common.clone(),
            readiness: shared.readiness(),
            view: shared.view.clone(),
            planning: shared.planning(),
            offerings: shared.offerings.clone(),
            compute: shared.compute.clone(),
            events: shared.events(),
            tracer: shared.tracer.clone(),
            planned: planned.clone(),
            pools: pools.clone(),
            changes: changes.clone(),
            placements,
            auctions,
        };
        shared.start(&term.provisioner, lease_guard, provisioner::Provisioner::new, handles);

        let handles = disruption::Handles {
            kube: shared.kube.clone(),
            clock: shared.clock,
            settings: shared.settings.clone(),
            view: shared.view.clone(),
            cluster_info: shared.cluster_info.clone(),
            planning: shared.planning(),
            offerings: shared.offerings.clone(),
            reporter: shared.reporter(),
            retirements: shared.retirements(),
            compute: shared.compute.clone(),
            events: shared.events(),
            random: shared.random.clone(),
            tracer: shared.tracer.clone(),
            planned: planned.clone(),
            placements: placed.clone(),
            pools,
            changes: changes.clone(),
            impaired: impaired.subscribe(),
            leading_since: term.since,
            status,
        };
        shared.start(&term.disruption, lease_guard, Disruption::new, handles);

        let usher = Mailbox::of::<usher::Usher>(0);
        let handles = usher::Handles {
            kube: shared.kube.clone(),
            clock: shared.clock,
            settings: shared.settings.common.clone(),
            view: shared.view.clone(),
            provisioner: term.provisioner.clone(),
        };
        shared.start(&usher, lease_guard, usher::Usher::new, handles);

        let buffers = Mailbox::of::<buffers::Buffers>(0);
        let handles = buffers::Handles {
            kube: shared.kube.clone(),
            clock: shared.clock,
            settings: shared.settings.common.clone(),
            view: shared.view.clone(),
            placements: placed,
            changes: changes.clone(),
            virtual_pods,
        };
        shared.start(&buffers, lease_guard, buffers::Buffers::new, handles);

        let tagger = Mailbox::of::<tagger::Tagger>(0);
        let handles = tagger::Handles {
            kube: shared.kube.clone(),
            aws: shared.aws.clone(),
            clock: shared.clock,
            settings: shared.settings.common.clone(),
            view: shared.view.clone(),
            events: shared.events(),
            shifted_zones: shared.shifted_zones.clone(),
        };
        shared.start(&tagger, lease_guard, tagger::Tagger::new, handles);

        let responder = Responder {
            kube: shared.kube.clone(),
            aws: shared.aws.clone(),
            clock: shared.clock,
            settings: shared.settings.clone(),
            view: shared.view.clone(),
            events: shared.events(),
            instances: shared.instances(),
            reporter: shared.reporter(),
            retirements: shared.retirements(),
        };
        let handles = checks::Handles { responder: responder.clone(), changes: changes.clone(), impaired };
        shared.start(&Mailbox::of::<checks::StatusChecks>(0), lease_guard, checks::StatusChecks::new, handles);

        let handles = garbage::Handles {
            kube: shared.kube.clone(),
            aws: shared.aws.clone(),
            clock: shared.clock,
            settings: shared.settings.common.clone(),
            view: shared.view.clone(),
            cluster_info: shared.cluster_info.clone(),
            instances: shared.instances(),
            index: shared.mail.index.clone(),
        };
        shared.start(&Mailbox::of::<garbage::Collector>(0), lease_guard, garbage::Collector::new, handles);

        let handles = interruptions::Handles {
            aws: shared.aws.clone(),
            clock: shared.clock,
            settings: shared.settings.common.clone(),
            view: shared.view.clone(),
            cluster_info: shared.cluster_info.clone(),
            responder,
        };
        shared.start(&Mailbox::of::<Interruptions>(0), lease_guard, Interruptions::new, handles);

        Self { term, ledger, usher, buffers, tagger, planned }
    }

    pub fn wake_or_start_pool(&self, shared: &Shared, changes: &Changes, name: &Symbol) {
        let (term, capacity) = (&self.term, shared.settings.of_pool(Some(name)).pool.mailbox);
        if let Some(mailbox) = term.pools.get(name) {
            mailbox.set_capacity(capacity);
            return mailbox.wake();
        }
        let mailbox = Mailbox::of::<pool::PoolActor>(capacity);
        let handles = pool::Handles {
            kube: shared.kube.clone(),
            clock: shared.clock,
            settings: shared.settings.clone(),
            view: shared.view.clone(),
            planning: shared.planning(),
            offerings: shared.offerings.clone(),
            overlays: shared.overlays.clone(),
            spot_fallbacks: shared.spot_fallbacks.clone(),
            ownership: shared.ownership.clone(),
            reporter: shared.reporter(),
            compute: shared.compute.clone(),
            events: shared.events(),
            random: shared.random.clone(),
            tracer: shared.tracer.clone(),
            planned: self.planned.clone(),
            disruption_status: term.disruption_status.clone(),
            provisioner: term.provisioner.clone(),
            changes: changes.clone(),
            mailbox: mailbox.clone(),
            ledger: self.ledger.of_pool(name),
        };
        let create = for_object(pool::PoolActor::new, handles, name);
        term.pools.start(&shared.supervisor, name, mailbox, term.lease_guard.clone(), create);
    }
}
