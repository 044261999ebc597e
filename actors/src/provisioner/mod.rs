//! The provisioner: batches pending pods, keeps their promises of a node, and auctions those that have none.

mod auction;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::Conditions;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Pod, PodId, Snapshot};
use fleetwright_engine::schedule::{Auction, Batch, Circumstances, Placed};
use jiff::Timestamp;
use tracing::Instrument;

use self::auction::{Report, Sale};
use self::window::Window;
use crate::env::Env;
use crate::runtime::{Behavior, Ctx};

/// Looking over the pending pods is linear in their number, so a storm of changes gets a look only this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// A claim has failed, and the pods that were promised to it should hear why.
pub struct Setback {
    pub claim: Symbol,
    pub message: String,
}

/// What a pod was last told.
#[derive(Clone, Debug, PartialEq)]
enum Status {
    New,
    Promised(Symbol),
    /// It fits a node that is not Fleetwright's, or waits for a late pool.
    Waiting,
    Refused(String),
}

pub struct Provisioner {
    env: Arc<Env>,
    /// Each pod that needs a node, with its uid.
    pods: BTreeMap<PodId, (String, Status)>,
    /// Pods in an auction that is still running. Other batches go ahead without them.
    at_auction: BTreeSet<PodId>,
    is_placing: bool,
    window: Window,
    next_look: Timestamp,
    /// The generation and readiness of each pool at the last look.
    supply: Vec<(Symbol, Option<i64>, bool)>,
    /// By pool, the auctions in a row that it has been late for.
    lateness: BTreeMap<Symbol, usize>,
}

impl Behavior for Provisioner {
    const KIND: &'static str = "provisioner";
    type Message = Setback;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, now) = (self.env.clone(), self.env.now());
        if !env.is_synced() || env.market.read(Option::is_none) || self.is_placing {
            return;
        }
        if now < self.next_look {
            return ctx.wake_in(env.clock.until(self.next_look));
        }
        self.next_look = env.clock.after(LOOK_INTERVAL);
        let snapshot = env.outlook();
        self.look(&snapshot, now);
        match self.window.closes_at().filter(|_| !self.pods.is_empty()) {
            Some(due) if due <= now => self.start_batch(snapshot, ctx),
            Some(due) => ctx.wake_in(env.clock.until(due)),
            None => self.window = Window::default(),
        }
    }

    fn handle(&mut self, Setback { claim, message }: Setback, _: &mut Ctx<'_, Self>) {
        let (snapshot, promise) = (self.env.snapshot(), Status::Promised(claim));
        for pod in self.pods.iter().filter(|(_, (_, status))| *status == promise).filter_map(|(id, _)| snapshot.pod(id))
        {
            self.env.warn(&**pod, "FailedLaunch", &message);
        }
    }
}

impl Provisioner {
    pub fn new(env: Arc<Env>) -> Self {
        let (pods, at_auction, is_placing, window, next_look, supply, lateness) = Default::default();
        Self { env, pods, at_auction, is_placing, window, next_look, supply, lateness }
    }

    /// Brings the list of pods up to date, and opens the window for whatever calls for a batch.
    fn look(&mut self, snapshot: &Snapshot, now: Timestamp) {
        let settings = &self.env.settings.provisioner;
        let mut before = std::mem::take(&mut self.pods);
        for pod in snapshot.homeless() {
            let mut status =
                before.remove(&pod.id).filter(|(uid, _)| *uid == pod.uid).map(|(_, status)| status).unwrap_or_else(
                    || {
                        self.window.arrival(now, settings);
                        Status::New
                    },
                );
            if let Status::Promised(claim) = &status
                && snapshot.claims().get(claim).is_none_or(|claim| claim.is_retiring())
            {
                // These pods have waited out one window already.
                self.window.by(now);
                status = Status::New;
            }
            self.pods.insert(pod.id.clone(), (pod.uid.clone(), status));
        }
        let pools = snapshot.pools.iter().map(|(name, entry)| {
            (name.clone(), entry.object.metadata.generation, entry.object.status.conditions.is_true(Conditions::READY))
        });
        if std::mem::replace(&mut self.supply, pools.collect()) != self.supply {
            self.window.arrival(now, settings);
            self.lateness.retain(|pool, _| snapshot.pools.contains_key(pool));
        }
    }

    fn start_batch(&mut self, snapshot: Snapshot, ctx: &mut Ctx<'_, Self>) {
        let env = self.env.clone();
        self.window = Window::default();
        // What blocks a pod can change in ways that wake nobody: a mark lapses, a grace ends, a limit frees up.
        self.window.by(env.clock.after(env.settings.provisioner.retry_interval));
        let pods: Vec<_> = snapshot.homeless().filter(|pod| !self.at_auction.contains(&pod.id)).cloned().collect();
        let promise = |(id, (_, status)): (&PodId, &(String, Status))| match status {
            Status::Promised(claim) => Some((id.clone(), claim.clone())),
            _ => None,
        };
        let circumstances = Circumstances {
            now: env.now(),
            offerings: env.offerings.iter().map(|entry| (entry.key().clone(), entry.offerings.clone())).collect(),
            patience: snapshot
                .pools
                .keys()
                .map(|pool| (pool.clone(), env.settings_of(Some(pool)).patience()))
                .collect(),
            promises: self.pods.iter().filter_map(promise).collect(),
        };
        let _batch = tracing::info_span!("batch", pods = pods.len()).entered();
        let place = move || {
            let mut batch = Batch::new(&snapshot, pods);
            let placed = batch.place_on_existing(&snapshot, &circumstances);
            let unplaced: Vec<_> = batch.lots.iter().flat_map(|lot| &lot.pods).map(|pod| pod.id.clone()).collect();
            (placed, unplaced, Auction::new(batch, &snapshot))
        };
        self.is_placing = true;
        ctx.perform(async move { env.compute(place).await }, |provisioner, (placed, unplaced, auction), ctx| {
            provisioner.is_placing = false;
            provisioner.record_placements(placed);
            provisioner.start_auction(auction, unplaced, ctx);
        });
    }

    fn start_auction(&mut self, auction: Auction, pods: Vec<PodId>, ctx: &mut Ctx<'_, Self>) {
        self.at_auction.extend(pods.iter().cloned());
        let limit = self.env.settings.provisioner.late_rounds;
        let overdue =
            self.lateness.iter().filter(|(_, rounds)| **rounds >= limit).map(|(pool, _)| pool.clone()).collect();
        let run = auction::run(self.env.clone(), auction, overdue)
            .instrument(tracing::info_span!("auction", pods = pods.len()));
        ctx.perform(run, move |provisioner, report, ctx| {
            pods.iter().for_each(|id| _ = provisioner.at_auction.remove(id));
            provisioner.record_auction(report);
            provisioner.wake(ctx);
        });
        self.wake(ctx);
    }

    /// Sets a pod's status, and returns whether that is news.
    fn set_status(&mut self, pod: &Pod, status: Status) -> bool {
        let held = self.pods.get_mut(&pod.id).filter(|(uid, held)| *uid == pod.uid && *held != status);
        held.map(|(_, held)| *held = status).is_some()
    }

    fn record_placements(&mut self, placed: Vec<Placed>) {
        for Placed { host, pods } in placed {
            if let Some(claim) = &host.claim {
                self.env.nominated.insert(claim.clone(), self.env.now());
            }
            let kind = if host.node.is_some() { "node" } else { "NodeClaim" };
            for pod in pods {
                if self.set_status(&pod, host.claim.clone().map_or(Status::Waiting, Status::Promised)) {
                    self.env.note(&*pod, "Nominated", format!("The pod should schedule on {kind} {}", host.name()));
                }
            }
        }
    }

    fn record_auction(&mut self, Report { sales, unschedulable, deferred, punctuality }: Report) {
        let env = self.env.clone();
        for Sale { claim, purchase } in sales {
            let (pool, node) = (&purchase.pool, &purchase.node);
            let offering = format!("{} ({}) or the like", node.instance_types[0], node.capacity_type);
            tracing::info!(%claim, %pool, pods = purchase.pods.len(), price = %node.price, "claimed {offering}");
            for pod in &purchase.pods {
                self.set_status(pod, Status::Promised(claim.clone()));
                env.note(
                    &**pod,
                    "Nominated",
                    format!("The pod should schedule on NodeClaim {claim} of pool {pool}: {offering}"),
                );
            }
        }
        for (pod, reason) in unschedulable {
            if self.set_status(&pod, Status::Refused(reason.clone())) {
                env.warn(&*pod, "FailedScheduling", format!("No node can be launched for the pod: {reason}"));
            }
        }
        for pod in &deferred {
            self.set_status(pod, Status::Waiting);
            self.window.by(env.clock.after(env.settings.provisioner.bid_deadline));
        }
        for (pool, was_on_time) in punctuality {
            let rounds = self.lateness.entry(pool).or_default();
            *rounds = if was_on_time { 0 } else { *rounds + 1 };
        }
    }
}
