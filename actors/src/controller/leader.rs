//! The actors and the values of one leadership. Nothing of them is carried into the next.

use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::labels::Symbol;

use super::shared::{Shared, for_object, handles};
use crate::disruption::{self, Disruption};
use crate::interruptions::{self, Interruptions, Responder, checks};
use crate::lifecycle::{garbage, tagger};
use crate::protocol::{Changes, Ledger, PlannedView, Pools, Term};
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

        let pending = handles!(shared => provisioner::pending::Handles {
            clock, settings, planning, events, tracer;
            placements, auctions,
        });
        let handles = handles!(shared => provisioner::Handles {
            settings, readiness, view, compute;
            planned: planned.clone(), pools: pools.clone(), changes: changes.clone(), pending: Arc::new(pending),
        });
        shared.start(&term.provisioner, lease_guard, provisioner::Provisioner::new, handles);

        let handles = handles!(shared => disruption::Handles {
            kube, clock, settings, view, cluster_info, planning, reporter, retirements, compute, events, random, tracer;
            planned: planned.clone(), placements: placed.clone(), pools, changes: changes.clone(),
            impaired: impaired.subscribe(), leading_since: term.since, status,
        });
        shared.start(&term.disruption, lease_guard, Disruption::new, handles);

        let usher = Mailbox::of::<usher::Usher>(0);
        let handles = handles!(shared => usher::Handles {
            kube, clock, settings, view, compute;
            provisioner: term.provisioner.clone(),
        });
        shared.start(&usher, lease_guard, usher::Usher::new, handles);

        let buffers = Mailbox::of::<buffers::Buffers>(0);
        let handles = handles!(shared => buffers::Handles {
            kube, clock, settings, view, compute;
            placements: placed, changes: changes.clone(), virtual_pods,
        });
        shared.start(&buffers, lease_guard, buffers::Buffers::new, handles);

        let tagger = Mailbox::of::<tagger::Tagger>(0);
        let handles = handles!(shared => tagger::Handles { kube, aws, clock, view, events, shifted_zones, compute });
        shared.start(&tagger, lease_guard, tagger::Tagger::new, handles);

        let responder = handles!(shared => Responder {
            kube, aws, clock, settings, view, events, instances, reporter, retirements, compute
        });
        let handles = checks::Handles { responder: responder.clone(), changes: changes.clone(), impaired };
        shared.start(&Mailbox::of::<checks::StatusChecks>(0), lease_guard, checks::StatusChecks::new, handles);

        let handles = handles!(shared => garbage::Handles {
            kube, aws, clock, settings, view, cluster_info, instances, compute;
            index: shared.mail.index.clone(),
        });
        shared.start(&Mailbox::of::<garbage::Collector>(0), lease_guard, garbage::Collector::new, handles);

        let handles = handles!(shared => interruptions::Handles { cluster_info; responder });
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
        let handles = handles!(shared => pool::Handles {
            kube, clock, settings, view, planning, spot_fallbacks, ownership, reporter, compute, events, random, tracer;
            planned: self.planned.clone(), disruption_status: term.disruption_status.clone(),
            provisioner: term.provisioner.clone(), changes: changes.clone(), mailbox: mailbox.clone(),
            ledger: self.ledger.of_pool(name),
        });
        let create = for_object(pool::PoolActor::new, handles, name);
        term.pools.start(&shared.supervisor, name, mailbox, term.lease_guard.clone(), create);
    }
}
