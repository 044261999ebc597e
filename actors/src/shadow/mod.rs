//! Shadow mode: says what would be launched and retired, while another controller does the work.
//!
//! That controller answers pending pods within seconds, and then there is nothing left to launch. So each of its
//! scale-ups is also played again, on the cluster as it was without the new claims.

mod judge;
mod report;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::catalog::Market;
use fleetwright_engine::duration::after;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Snapshot;
use jiff::Timestamp;
use metrics::gauge;
use tokio::sync::mpsc::Sender;

pub(crate) use self::judge::Judge;
pub use self::report::{Finding, Fleet, LikeNodes, Nodes, Offering, Report, Retirement, ScaleUp};
use crate::clients::compute::Computations;
use crate::ports::Clock;
use crate::protocol::cluster_view::ClusterView;
use crate::protocol::node_class::{Readiness, readiness};
use crate::protocol::offerings::OfferingsView;
use crate::runtime::{Behavior, Ctx, Subscriber};
use crate::settings::{LiveSettings, LogLevel};
use crate::telemetry::meters;

const READINESS_POLL: Duration = Duration::from_millis(500);
/// A scale-up is judged by then, even if some of its claims have no instance.
const LAUNCHED_WITHIN: Duration = Duration::from_secs(120);

/// Claims that the other controller has made in quick succession.
struct Wave {
    /// The cluster when the first of them appeared.
    snapshot: Snapshot,
    claims: Vec<Symbol>,
    began_at: Timestamp,
    ends_at: Timestamp,
}

impl Wave {
    /// Karpenter marks the nodes that it replaces before it makes the claims, which are then for pods that have a node.
    fn is_for_waiting_pods(&self, now: Timestamp) -> bool {
        let is_replacing = self.snapshot.claims().values().any(|claim| claim.order().is_some() && !claim.is_deleting());
        !is_replacing && self.snapshot.homeless(now).next().is_some()
    }
}

pub(crate) struct Handles {
    pub view: ClusterView,
    pub compute: Computations,
    pub market: Subscriber<Option<Arc<Market>>>,
    pub reports: Sender<Report>,
    pub judge: Judge,
    pub clock: Clock,
    pub settings: LiveSettings,
    pub offerings: OfferingsView,
}

pub(crate) struct Shadow {
    handles: Rc<Handles>,
    /// `None` until the cluster has been listed.
    known: Option<BTreeSet<Symbol>>,
    waves: Vec<Wave>,
    /// `None` while the fleet is being judged.
    next_look: Option<Timestamp>,
    last: Option<Fleet>,
}

impl Behavior for Shadow {
    const KIND: &'static str = "shadow";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.settings.get().shadow.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, snapshot, now) = (self.handles.clone(), self.handles.view.snapshot(), self.handles.clock.now());
        let mut ready = snapshot.classes.values().filter(|class| readiness(class) == Readiness::Ready);
        let is_built = self.known.is_some() || ready.all(|class| handles.offerings.of_class(class.name()).is_some());
        let Some(market) = handles.market.get().filter(|_| handles.view.is_synced() && is_built) else {
            return ctx.wake_in(READINESS_POLL);
        };
        self.notice_claims(&snapshot, now);
        let is_over = |wave: &mut Wave| {
            let mut claims = wave.claims.iter().filter_map(|name| snapshot.claims().get(name));
            wave.ends_at <= now
                && (claims.all(|claim| claim.provider_id().is_some()) || after(wave.ends_at, LAUNCHED_WITHIN) <= now)
        };
        for wave in Vec::from_iter(self.waves.extract_if(.., is_over)) {
            let claims = Vec::from_iter(wave.claims.iter().map_while(|name| snapshot.claims().get(name).cloned()));
            // A claim that failed is made again in a later wave.
            let is_whole =
                claims.len() == wave.claims.len() && claims.iter().all(|claim| claim.provider_id().is_some());
            if is_whole && wave.is_for_waiting_pods(now) {
                let (judge, market) = (handles.judge.clone(), market.clone());
                self.judge(ctx, move || Finding::ScaleUp(judge::scale_up(&judge, &market, wave.snapshot, &claims)));
            }
        }
        if self.next_look.take_if(|due| *due <= now).is_some() {
            let judge = handles.judge.clone();
            self.judge(ctx, move || Finding::Fleet(judge::fleet(&judge, &market, snapshot)));
        }
        let times = self.waves.iter().flat_map(|wave| [wave.ends_at, after(wave.ends_at, LAUNCHED_WITHIN)]);
        times
            .chain(self.next_look)
            .filter(|time| now < *time)
            .min()
            .inspect(|time| ctx.wake_in(handles.clock.until(*time)));
    }
}

impl Shadow {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, known: None, waves: Vec::new(), next_look: Some(Timestamp::MIN), last: None }
    }

    fn notice_claims(&mut self, snapshot: &Snapshot, now: Timestamp) {
        let present = BTreeSet::from_iter(snapshot.claims().keys().cloned());
        let pool_of = |name: &Symbol| snapshot.pools.get(snapshot.claims().get(name)?.pool.as_ref()?);
        let is_static = |name: &Symbol| pool_of(name).is_some_and(|pool| pool.object.spec.replicas.is_some());
        let new = Vec::from_iter(
            self.known.iter().flat_map(|known| present.difference(known)).filter(|name| !is_static(name)).cloned(),
        );
        self.known = Some(present);
        if new.is_empty() {
            return;
        }
        let settings = self.handles.settings.get();
        let ends_at = after(now, settings.shadow.scale_up_ends_after);
        match self.waves.last_mut().filter(|wave| now < wave.ends_at && now < after(wave.began_at, LAUNCHED_WITHIN)) {
            Some(wave) => {
                wave.claims.extend(new);
                wave.ends_at = ends_at;
                // Later claims may be for pods that have come since.
                for (id, pod) in snapshot
                    .pending()
                    .iter()
                    .filter(|(id, _)| !wave.snapshot.pending().contains_key(*id))
                    .collect::<Vec<_>>()
                {
                    wave.snapshot.set_pod(id, Some(pod.as_ref().clone()), now);
                }
            }
            None => self.waves.push(Wave { snapshot: snapshot.clone(), claims: new, began_at: now, ends_at }),
        }
    }

    fn judge(&self, ctx: &mut Ctx<'_, Self>, job: impl FnOnce() -> Finding + Send + 'static) {
        let handles = self.handles.clone();
        ctx.perform(handles.compute.run(job), |shadow, finding, ctx| {
            let is_news = shadow.note(&finding);
            if is_news && shadow.handles.reports.try_send(Report { at: shadow.handles.clock.now(), finding }).is_err() {
                tracing::warn!("a report is dropped, as nothing reads them");
            }
            shadow.wake(ctx);
        });
    }

    /// Returns whether the finding is news.
    fn note(&mut self, finding: &Finding) -> bool {
        match finding {
            // The claims cannot have been for these pods, unless Fleetwright lacks what they need.
            Finding::ScaleUp(own) if own.unschedulable == own.pods => false,
            Finding::ScaleUp(ScaleUp { observed, proposed, .. }) => {
                for (side, nodes) in [("observed", observed), ("proposed", proposed)] {
                    gauge!(meters::SHADOW_SCALE_UPS, "side" => side).increment(nodes.price_per_hour.dollars());
                }
                true
            }
            Finding::Fleet(fleet) => {
                let launch = fleet.launch.price_per_hour.dollars();
                for (part, dollars) in [
                    ("fleet", fleet.price_per_hour.dollars()),
                    ("launch", launch),
                    ("retire", fleet.difference_per_hour - launch),
                ] {
                    gauge!(meters::SHADOW_PRICE, "part" => part).set(dollars);
                }
                self.next_look = Some(self.handles.clock.after(self.handles.settings.get().shadow.interval));
                self.last.replace(fleet.clone()).as_ref() != Some(fleet)
            }
        }
    }
}
